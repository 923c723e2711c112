import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import { after, before, test } from "node:test";
import { CONTAINER, Exporter, cells, eventually, launch, loadPaused, openTab } from "./harness.js";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("node:test").TestContext} Context */

const SERVICE = "/system.slice/load.service";
const HOSTILE = ["/<script>", "/<img src=x onerror=alert(1)>", `/"'&amp;\\x2d`, `/${"w".repeat(255)}`];
const CONTROL = "/a\u001b[31m\u202eb";
const CONFIG = {
  // No PMU has the last two, on any machine.
  events: ["task-clock", "page-faults", "context-switches", "absent_a/event=1/", "absent_b/event=1/"],
  cgroups: { include: [SERVICE, CONTAINER, "/*"], exclude: ["/system.slice", "/kubepods"] },
};
const PHONE = { viewport: { width: 360, height: 740 } };

/** @type {import("playwright-core").Browser} */
let browser;
before(async () => void (browser = await launch()));
after(() => browser.close());

/**
 * An exporter and a tab of its own. The test fails if the tab has a fault that `expected` does not match.
 * @param {string} name
 * @param {{config?: object, flags?: string[], tab?: object, expected?: RegExp}} options
 * @param {(page: Page, exporter: Exporter, t: Context) => Promise<void>} body
 */
function scenario(name, { config, flags = [], tab, expected }, body) {
  test(name, async (t) => {
    const exporter = new Exporter([SERVICE, CONTAINER, CONTROL, ...HOSTILE]);
    t.after(() => exporter.remove());
    exporter.configure({ ...CONFIG, ...config });
    await exporter.start(...flags);
    const { page, faults } = await openTab(browser, exporter, tab);
    try {
      await body(page, exporter, t);
    } finally {
      await page.close();
    }
    assert.deepEqual(faults.filter((fault) => !expected?.test(fault)), []);
  });
}

/** @param {Page} page @param {string} selector */
const text = (page, selector) => page.locator(selector).innerText();

/** @param {Page} page @param {string} id @param {string} start */
const row = async (page, id, start) =>
  (await cells(page, id)).find(([first]) => first.startsWith(start)) ?? assert.fail(`no row for ${start}`);

/** @param {Page} page */
const overflow = (page) => page.evaluate(() => document.documentElement.scrollWidth - innerWidth);

/** @param {string} shown Such as `1.2 k/s`. */
function parseRate(shown) {
  const [, digits, prefix] = shown.match(/([\d.]+) ([kMG]?)\/s/) ?? assert.fail(`no rate in ${shown}`);
  return Number(digits) * 1000 ** ["", "k", "M", "G"].indexOf(prefix);
}

/** Polls, and returns the time of the reading. @param {Page} page @param {() => Promise<void>} poll */
async function timed(page, poll) {
  const [response] = await Promise.all([page.waitForResponse("**/status"), poll()]);
  return Number((await response.json()).time);
}

for (const [by, label, per_cpu] of /** @type {const} */ ([["cpu", /^CPU \d/, false], ["host", /^All CPUs/, true]])) {
  const config = { host: { by }, cgroups: { ...CONFIG.cgroups, per_cpu } };
  scenario(`rates are right by ${by}, with per_cpu ${per_cpu}`, { config }, async (page, exporter) => {
    const poll = await loadPaused(page);
    assert.match(await text(page, "#host li >> nth=0"), label);
    assert.deepEqual((await row(page, "cgroup-rates", "load.service")).slice(1), ["…", "…", "…"]);
    assert.doesNotMatch(await text(page, "#host-rates"), /\/s/);
    await page.selectOption("#cgroup-event", "page_faults");
    await page.selectOption("#host-event", "page_faults");
    const start = await timed(page, poll);
    await Promise.all([exporter.spin("faults", 20000, CONTAINER), exporter.spin("faults", 10000, SERVICE)]);
    const seconds = (await timed(page, poll)) - start;
    const [first, second] = await cells(page, "cgroup-rates");
    assert.match(first[0], /^shop \/ web \/ app\n/);
    assert.match(second[0], /^load\.service\n/);
    for (const [shown, faults] of /** @type {const} */ ([[first[1], 20000], [second[1], 10000]])) {
      assert(Math.abs((parseRate(shown) * seconds) / faults - 1) < 0.05, `${shown} over ${seconds} s`);
    }
    assert(parseRate(await text(page, "#host-rates > p")) * seconds > 28500);
  });
}

scenario("every section, and the search", { flags: ["--web.telemetry-path=/m"] }, async (page) => {
  let catalogs = 0;
  page.on("request", (request) => (catalogs += Number(request.url().endsWith("/catalog"))));
  await loadPaused(page);
  const info = await (await page.request.get("/api/v1/info")).json();
  assert((await text(page, "#cpu-facts")).includes(info.cpu.id));
  assert.equal((await row(page, "pmus", "software"))[1], "software");
  assert.match(await text(page, "#summary"), /3 of 5 count.*7 tracked.*engine\s+(bpf|perf)\s+OTLP push\s+off/s);
  assert.deepEqual(await row(page, "event-table", "page-faults"), [
    "page-faults", "counting", "host, cgroup", "page-faults", "software 0x2", "task_clock_seconds", "never multiplexed",
  ]);
  const absent = await row(page, "event-table", "absent_a");
  assert.deepEqual([absent[1], absent[6]], ["unsupported 1", "not counted"]);
  assert.match(await text(page, "#reasons li >> nth=0"), /PMU.*absent_a/s);
  const links = await page.locator("nav a").evaluateAll((all) => all.map((a) => String(a.getAttribute("href"))));
  assert.deepEqual(links, ["./m", "-/ready", "api/v1/events"]);
  for (const link of links) assert((await page.request.get(link)).ok(), link);

  assert.equal(catalogs, 0);
  await page.getByLabel("Search", { exact: true }).pressSequentially("Page-Faults");
  await eventually(async () => assert.match((await cells(page, "results"))[0][0], /^page-faults/));
  await page.fill("#query", "<b>no such event");
  await page.getByText(/^0 of \d+ events match/).waitFor();
  assert.deepEqual([catalogs, await cells(page, "results")], [1, []]);
});

scenario("hostile names stay text, on a phone, in both schemes", { tab: PHONE }, async (page) => {
  await loadPaused(page);
  const names = (await cells(page, "cgroup-rates")).map(([name]) => name);
  for (const name of [...HOSTILE, "/a\\u{1b}[31m\\u{202e}b"]) assert(names.includes(name), `${name} in ${names}`);
  assert.equal(await page.locator("body script, img").count(), 0);
  assert.equal(await overflow(page), 0);
  assert((await page.locator("#cgroup-rates table").evaluate((table) => table.clientWidth)) < 800);
  for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
    await page.emulateMedia({ colorScheme });
    const colours = await page.locator("body").evaluate((body) => [getComputedStyle(body).backgroundColor, getComputedStyle(body).color]);
    const isBright = colours.map((colour) => Number(colour.match(/\d+/)) > 128);
    assert.deepEqual(isBright, [colorScheme === "light", colorScheme === "dark"]);
  }
});

scenario("reloads, dropped cgroups and OTLP", {}, async (page, exporter, t) => {
  const collector = createServer((_, response) => response.writeHead(400).end());
  t.after(() => collector.close().closeAllConnections());
  await once(collector.listen(0, "127.0.0.1"), "listening");
  const endpoint = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (collector.address()).port}`;
  const poll = await loadPaused(page);
  /** @param {RegExp} pattern */
  const shows = (pattern) => eventually(async () => assert.match(await poll().then(() => text(page, "main")), pattern));
  exporter.configure({ ...CONFIG, "<i>": 1 });
  await shows(/saved but not in use.*<i>/);
  exporter.configure({ ...CONFIG, host: { by: "core" }, cgroups: { ...CONFIG.cgroups, limit: 2 }, otlp: { endpoint, interval: "1s" } });
  await shows(/last OTLP push failed.*400.*Dropped cgroups: 5.*failing.*package \d+, core \d/s);
  assert.doesNotMatch(await text(page, "#problems"), /not in use/);
});

scenario("a lost exporter is noticed, by the page's own timer", { expected: /net::ERR_/ }, async (page, exporter) => {
  await page.goto("/");
  await page.locator("#cpu").waitFor();
  assert(await page.locator("#lost").isHidden());
  await exporter.stop();
  await page.getByRole("alert").getByText("cannot be reached").waitFor();
  await exporter.start();
  await page.locator("#lost").waitFor({ state: "hidden" });
});

fs.writeFileSync("web.yaml", 'basic_auth_users: {reader: "$2b$04$sY47FjOu5SzTGAOPQPx.RO9FOz5D2H6LoWy0A5LwMQuS4gngpkdlG"}');
scenario("a password in the URL works, and a hidden tab is quiet", { flags: ["--web.config.file=web.yaml"] }, async (page, exporter) => {
  const poll = await loadPaused(page, `http://reader:secret@${exporter.address}/`);
  await poll();
  const rates = await text(page, "#host-rates");
  assert.match(rates, /\d [kM]?\/s/);
  /** @param {boolean} value @returns How many requests three changes of visibility start. */
  const setHidden = (value) =>
    page.evaluate((value) => {
      let requests = 0;
      window.fetch = () => new Promise(() => requests++);
      Object.defineProperty(document, "hidden", { value, configurable: true });
      for (let i = 0; i < 3; i++) document.dispatchEvent(new Event("visibilitychange"));
      return requests;
    }, value);
  assert.deepEqual([await setHidden(true), await setHidden(false)], [0, 1]);
});

/** A made-up hybrid machine with 512 CPUs, whose totals are those of `age` seconds. @param {number} time @param {number} age */
function madeUp(time, age) {
  /** @param {string} name @param {object} [rest] */
  const event = (name, rest) => ({
    input: name, name, unit: "", counts_per_unit: 1, status: "counting", reason: null,
    placements: ["cpu_core", "cpu_atom"].map((pmu) => ({ pmu, group: "cycles", native: `${pmu}.${name}`, config: "0x3c", departure: null })),
    ...rest,
  });
  const denied = { status: "denied", reason: "grant CAP_PERFMON", placements: [] };
  const events = [event("cycles"), event("instructions"), event("a", denied), event("b", denied)];
  /** @param {object} labels @param {(number | null)[]} rates */
  const counted = (labels, rates) => ({
    labels, counts: rates.map((rate) => rate && rate * age), coverage: [[age * 1e9, age * 25e7 + 1e9]],
  });
  const cpus = Array.from({ length: 512 }, (_, cpu) =>
    counted({ cpu: `${cpu}`, core_type: cpu < 256 ? "core" : "atom" }, [2e9, cpu === 7 ? null : (cpu + 1) * 1e6, null, null]));
  const cgroups = ["0", "1"].map((cpu, i) => counted({ cgroup: "/job", cpu }, [1e9, (i + 1) * 1e9, null, null]));
  const ipc = {
    name: "ipc", title: "IPC", meaning: null, unit: "plain", formula: "instructions / cycles", events: [1, 0],
    steps: [{ event: 0 }, { event: 1 }, "/"], part_of: null, topdown: false, workloads_only: false, uneven: false,
  };
  const energy = event("energy", { unit: "joules", counts_per_unit: 1000 });
  return {
    version: "0", time, engine: "bpf", cgroups: { tracked: 1, ended: 0, dropped: 0 }, reload_errors: {}, otlp: null,
    scopes: [
      { scope: "host", events, groups: ["cycles"], ratios: [ipc], rows: cpus },
      { scope: "cgroup", events, groups: ["cycles"], ratios: [ipc], rows: cgroups },
      { scope: "uncore", events: [energy], groups: ["cycles"], ratios: [], rows: [counted({ pmu: "power", package: "1" }, [95000])] },
    ],
  };
}

scenario("made-up hardware, and readings that give no rate", { tab: PHONE, expected: /503/ }, async (page) => {
  /** @type {object | undefined} */
  let json = madeUp(1000, 10);
  await page.route("**/status", (route) => route.fulfill(json ? { json } : { status: 503 }));
  const poll = await loadPaused(page);
  /** @param {object | undefined} reading @returns The cgroup's figures after it. */
  const feed = async (reading) => {
    json = reading;
    await poll();
    return (await row(page, "cgroup-rates", "/job")).slice(1);
  };
  const [RIGHT, NONE] = [["2 G/s", "1.50", "3 G/s"], ["…", "–", "…"]];
  assert.deepEqual(await feed(madeUp(1002, 12)), RIGHT);
  assert.equal(await page.locator(".heat li").count(), 512);
  assert.equal(await page.locator(".heat li").nth(300).getAttribute("title"), "CPU 300 (atom): 301 M/s");
  assert.equal(await page.locator(".heat li.absent").getAttribute("title"), "CPU 7 (core): not counted");
  assert.equal(await overflow(page), 0);
  // (1 + 2 + ... + 512 - 8) million instructions, in the cycles of the 511 CPUs that count both.
  assert.deepEqual(await cells(page, "ratio-table"), [["IPC", "0.128", "instructions / cycles"]]);
  assert.deepEqual(await cells(page, "uncore-rates"), [["energy", "power", "1", "95 W"]]);
  assert.deepEqual((await row(page, "event-table", "cycles")).slice(3), [
    "cpu_core.cycles\ncpu_atom.cycles", "cpu_core 0x3c\ncpu_atom 0x3c", "cycles", "25%",
  ]);
  assert.deepEqual(await page.locator("#reasons li").allInnerTexts(), ["grant CAP_PERFMON\na, b"]);

  assert.deepEqual(await feed(madeUp(1002, 12)), RIGHT, "the same reading");
  assert.deepEqual(await feed(madeUp(1004, 1)), NONE, "a restart");
  assert.deepEqual(await feed(madeUp(1006, 3)), RIGHT);
  assert.deepEqual(await feed(madeUp(900, 5)), NONE, "the clock went back");
  await feed(undefined);
  assert.match(await text(page, "#lost"), /HTTP 503/);
  assert.deepEqual(await feed(madeUp(904, 5000)), NONE, "another process, after a gap");
  const reloaded = madeUp(906, 5002);
  reloaded.scopes[1].events = reloaded.scopes[1].events.map((event) => ({ ...event, input: `other-${event.input}` }));
  assert.deepEqual(await feed(reloaded), NONE, "old names for other events");
  await page.selectOption("#host-view", "lines");
  assert.match(await text(page, ".lines li >> nth=511"), /CPU 511 \(atom\)\s+512 M\/s/);
});

scenario("a gauge is shown as it stands, and its fall is no restart", {}, async (page) => {
  /** @param {number} age @param {number} level */
  const withGauge = (age, level) => {
    const reading = madeUp(1000 + age, age);
    const cgroups = reading.scopes[1];
    cgroups.events = cgroups.events.with(2, { ...cgroups.events[0], ...{ name: "held", input: "held", kind: "gauge", unit: "bytes" } });
    for (const { counts } of cgroups.rows) counts[2] = level;
    return reading;
  };
  let json = withGauge(10, 9e6);
  await page.route("**/status", (route) => route.fulfill({ json }));
  const poll = await loadPaused(page);
  json = withGauge(12, 2e6);
  await poll();
  assert.deepEqual((await row(page, "cgroup-rates", "/job")).slice(1), ["2 G/s", "1.50", "3 G/s", "4 MB"]);
});

/**
 * @typedef {Record<string, number>} Figures
 * @typedef {{name: string, labels: Record<string, string>, rates: Figures, partial: string[], ratios: Figures, ratios_of_workloads: Figures}} Case
 * @type {Case[]} The tests of `stat` and of the recording rules read these too.
 */
const CASES = JSON.parse(fs.readFileSync("cases.json", "utf8"));

/** A software event can have any name, so the real exporter sends the ratios of hardware. @param {string[]} names */
const eventsNamed = (names) => names.map((name) => ({ event: "page-faults", name }));

/**
 * Shows the page two readings of the real exporter, with the counts of a case in place of its own.
 * @param {Page} page
 * @param {Pick<Case, "labels" | "rates" | "partial">} known
 * @returns {Promise<import("./page.js").Scope[]>}
 */
async function showCase(page, { labels, rates, partial }) {
  const json = await eventually(async () => {
    /** @type {import("./page.js").Reading} */
    const reading = await (await page.request.get("/api/v1/status")).json();
    assert.deepEqual(reading.scopes[0].events.map(({ name }) => name), Object.keys(rates));
    return reading;
  });
  json.scopes = json.scopes.filter(({ scope }) => scope !== "uncore");
  /** @param {number} age */
  const advance = (age) => {
    json.time = age;
    const counts = Object.values(rates).map((rate) => rate * age);
    for (const scope of json.scopes) {
      /** @type {Record<string, string>[]} */
      const places = scope.scope === "host" ? [{}] : [{ cgroup: "/job" }, { cgroup: "/" }];
      scope.rows = places.map((place) => ({ labels: { ...labels, ...place }, counts, coverage: [] }));
      // No software event is ever partial.
      for (const ratio of scope.ratios) ratio.uneven = new Set(ratio.events.map((i) => partial.includes(scope.events[i].name))).size > 1;
    }
  };
  advance(8);
  await page.route("**/status", (route) => route.fulfill({ json }));
  const poll = await loadPaused(page);
  advance(12);
  await poll();
  return json.scopes;
}

/** @param {string} shown Such as `1.25`, `37.0%` or `3.20 GHz`. */
const parseRatio = (shown) => Number((parseFloat(shown) * (shown.endsWith("%") ? 0.01 : shown.endsWith("GHz") ? 1e9 : 1)).toPrecision(9));

for (const known of CASES) {
  scenario(`ratios: ${known.name}`, { config: { events: eventsNamed(Object.keys(known.rates)) } }, async (page) => {
    const ratios = (await showCase(page, known)).flatMap((scope) => scope.ratios);
    const ofWorkload = { ...known.ratios, ...known.ratios_of_workloads };
    for (const [subject, expected] of Object.entries({ "host": known.ratios, "/": known.ratios, "/job": ofWorkload })) {
      await page.selectOption("#ratio-subject", subject);
      const shown = (await cells(page, "ratio-table")).filter(([, value]) => value !== "–");
      const named = shown.map(([title, value]) => [ratios.find((ratio) => ratio.title === title)?.name, value]);
      assert.deepEqual(named.map(([name]) => name).sort(), Object.keys(expected).sort(), subject);
      // The page shows three digits.
      for (const [name, value] of named) {
        assert.equal(parseRatio(String(value)), Number(expected[String(name)].toPrecision(3)), `${name} of ${subject}`);
      }
    }
  });
}

scenario("level 2 is under its level 1, on a phone", { config: { events: eventsNamed(Object.keys(CASES[0].rates)) }, tab: PHONE }, async (page) => {
  await showCase(page, CASES[0]);
  const lines = (await cells(page, "ratio-table")).map(([title, value]) => `${title} ${value}`).join(", ");
  assert.match(lines, /Back-end bound 49.0%, Memory bound 37.0%, Core bound 12.0%, SMT contention 6.00%/);
  assert.equal(await page.locator("#ratio-table .part").count(), 8);
  const columns = await page.locator("#cgroup-rates th").allInnerTexts();
  assert(columns.includes("Back-end bound") && !columns.some((title) => /memory.bound/i.test(title)), String(columns));
  assert.equal(await overflow(page), 0);
});

const OWN = { config: { events: eventsNamed(["a", "b"]), ratios: { net: "max(a, b) - 3 * b", per_second: "a", none: "min(1, a / (b - b))" } } };
scenario("the user's ratios are shown, as text", OWN, async (page) => {
  const [host] = await showCase(page, { labels: {}, rates: { a: 10, b: 4 }, partial: [] });
  assert.deepEqual(await cells(page, "ratio-table"), [
    ["net", "-2.00", "max(a, b) - 3 * b"], ["per_second", "10.0", "a"], ["none", "–", "min(1, a / (b - b))"],
  ]);
  Object.assign(host.ratios[0], { title: HOSTILE[0], formula: HOSTILE[1] });
  await loadPaused(page);
  assert.deepEqual((await cells(page, "ratio-table"))[0], [HOSTILE[0], "–", HOSTILE[1]]);
  assert.equal(await page.locator("body script, img").count(), 0);
});
