// What the page shows of real work in real cgroups.

import assert from "node:assert/strict";
import { CONTAINER, cells, containerPath, loadPaused } from "./harness.js";
import { CONFIG, HOSTILE, PHONE, SERVICE, assertNear, overflow, parseRate, pollUntil, record, row, scenario, text, timed } from "./scenario.js";

/** The default selection. */
const WORKLOADS = { events: ["page-faults"], cgroups: { engine: "bpf" } };

for (const [by, label, per_cpu] of /** @type {const} */ ([["cpu", /^CPU \d/, false], ["host", /^All CPUs/, true]])) {
  const config = { host: { by }, cgroups: { ...CONFIG.cgroups, per_cpu } };
  scenario(`rates are right by ${by}, with per_cpu ${per_cpu}`, { config }, async (page, exporter) => {
    const poll = await loadPaused(page);
    assert.match(await text(page, "#host li >> nth=0"), label);
    assert.deepEqual((await row(page, "cgroup-rates", "load.service")).slice(1), ["…", "…", "…"]);
    assert.doesNotMatch(await text(page, "#lines"), /\/s/);
    await page.selectOption("#cgroup-event", "page_faults");
    await page.selectOption("#host-event", "page_faults");
    const start = await timed(page, poll);
    await Promise.all([exporter.spin("faults", 20000, CONTAINER), exporter.spin("faults", 10000, SERVICE)]);
    const seconds = (await timed(page, poll)) - start;
    const [first, second] = await cells(page, "cgroup-rates");
    assert.match(first[0], /^shop \/ web \/ app\n/);
    assert.match(second[0], /^load\.service\n/);
    for (const [shown, faults] of /** @type {const} */ ([[first[1], 20000], [second[1], 10000]])) {
      assertNear(parseRate(shown) * seconds, faults);
    }
    assert(parseRate(await text(page, "#host-note")) * seconds > 28500);
  });
}

scenario("every section", { flags: ["--web.telemetry-path=/m"] }, async (page) => {
  await loadPaused(page);
  const info = await (await page.request.get("/api/v1/info")).json();
  assert((await text(page, "#cpu-facts")).includes(info.cpu.id));
  assert.equal((await row(page, "pmus", "software"))[1], "software");
  assert.match(await text(page, "#summary"), /3 of 5 count.*7 tracked.*engine\s+(bpf|perf)\s+OTLP push\s+off/s);
  assert.deepEqual(await row(page, "event-table", "page-faults"), [
    "page-faults", "counting", "host, cgroup", "never multiplexed", "page-faults", "software 0x2", "task_clock_seconds",
  ]);
  const absent = await row(page, "event-table", "absent_a");
  assert.deepEqual([absent[1], absent[3]], ["unsupported 1", "not counted"]);
  assert.match(await text(page, "#reasons li >> nth=0"), /PMU.*absent_a/s);
  assert(await page.locator("#waits").isHidden());
  assert(await page.locator("#time").isHidden(), "CPU time alone is no account");
  const links = await page.locator("nav a").evaluateAll((all) => all.map((a) => String(a.getAttribute("href"))));
  assert.deepEqual(links, ["./m", "-/ready", "api/v1/events"]);
  for (const link of links) assert((await page.request.get(link)).ok(), link);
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

scenario("a brief job is on top, ended cgroups say so, and the rest is unattributed", { config: WORKLOADS, cgroups: [SERVICE, "/stray"] }, async (page, exporter) => {
  const doomed = Array.from({ length: 1500 }, (_, i) => `/old.slice/${i}.service`);
  doomed.forEach((cgroup) => exporter.addCgroup(cgroup));
  const poll = await loadPaused(page);
  await pollUntil(page, poll, "#cgroup-note", /of 1,501\.$/);
  await exporter.removeCgroup("/old.slice");
  await pollUntil(page, poll, "#cgroup-note", /of 1,501, of which 1,500 ended/);
  const start = await timed(page, poll);
  exporter.addCgroup("/brief.service");
  await Promise.all([exporter.spin("faults", 20000, "/brief.service"), exporter.spin("faults", 10000, "/stray")]);
  await exporter.removeCgroup("/brief.service");
  const seconds = (await timed(page, poll)) - start;
  const rows = await cells(page, "cgroup-rates");
  assert.deepEqual(rows.slice(0, 2).map(([name]) => name.split("\n")[0]), ["brief.service ended", "load.service"]);
  assertNear(parseRate(rows[0][1]) * seconds, 20000);
  assert.equal(rows.filter(([name]) => name.includes(" ended")).length, 14);
  assert(parseRate((await row(page, "cgroup-rates", "Unattributed"))[1]) * seconds > 9500);
});

const TWINS = ["11111111", "22222222"].map((id) => containerPath("abcdef01", id));
scenario("containers wait for their names, and on a phone are then told apart", { config: WORKLOADS, cgroups: [], tab: PHONE }, async (page, exporter) => {
  const poll = await loadPaused(page);
  assert.match(await text(page, "#cgroup-note"), /^No cgroup is selected/);
  TWINS.forEach((cgroup) => exporter.addCgroup(cgroup));
  await poll();
  assert.match(await text(page, "#cgroup-note"), /^2 containers wait for names/);
  assert.match(await text(page, "#summary"), /2 waiting/);

  const pod = "checkout-service-canary-eu-central-7d9f8b6c54-x2k9q";
  TWINS.forEach((cgroup, i) => exporter.nameContainer(cgroup, "payments-production", pod, `worker-${i}`));
  await pollUntil(page, poll, "#cgroup-rates", /worker-0.*worker-1|worker-1.*worker-0/s);
  /** Whether the end of an element's text can be seen. @param {Element} element */
  const showsEnd = (element) => {
    const [range, own] = [new Range(), /** @type {Text} */ (element.firstChild)];
    range.setStart(own, own.length - 1);
    range.setEnd(own, own.length);
    const { x, y, width, height } = range.getBoundingClientRect();
    return document.elementFromPoint(x + width / 2, y + height / 2) === element;
  };
  await page.locator("#cgroups").scrollIntoViewIfNeeded();
  for (const i of [0, 1]) {
    const name = page.locator("#cgroup-rates .name", { hasText: `worker-${i}` });
    assert.deepEqual([await name.locator("button").evaluate(showsEnd), await name.locator("bdi").evaluate(showsEnd)], [true, true]);
  }
  assert.equal(await overflow(page), 0);
});

scenario("a change of host.by leaves no old tile", {}, async (page, exporter) => {
  const poll = await loadPaused(page);
  await poll();
  exporter.configure({ ...CONFIG, host: { by: "host" } });
  await pollUntil(page, poll, "#lines", /^All CPUs\s+[\d.]+ [kM]?\/s$/);
  assert.equal((await record(page, "event-table", "page-faults")).Status, "counting");
});

scenario("with a long min_read_interval, it says why there are no rates", { config: { min_read_interval: "1h" } }, async (page) => {
  const poll = await loadPaused(page);
  await poll();
  assert.match(await text(page, "#summary"), /Rates\s+none yet\s+They need a second reading, and min_read_interval allows one every 3,600 s/);
});

scenario("the cgroup whose ratios are shown stays, though others become busier", { config: { ...WORKLOADS, ratios: { twice: "2 * page_faults" } }, cgroups: ["/z.service"] }, async (page, exporter) => {
  const poll = await loadPaused(page);
  await page.selectOption("#ratio-subject", "/z.service");
  const others = Array.from({ length: 16 }, (_, i) => `/${i}.service`);
  others.forEach((cgroup) => exporter.addCgroup(cgroup));
  await Promise.all(others.map((cgroup) => exporter.spin("faults", 100, cgroup)));
  await poll();
  assert.doesNotMatch(await text(page, "#cgroup-rates"), /z\.service/);
  assert.match(await text(page, "#ratio-name"), /^z\.service/);
  assert.deepEqual(await cells(page, "ratio-table"), [["twice", "0", "2 * page_faults"]]);
});
