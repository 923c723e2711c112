// What the page says when something is wrong with the exporter, or on the way to it.

import assert from "node:assert/strict";
import { get } from "node:http";
import { INTERVAL, delayOf, eventually, fire, loadPaused } from "./harness.js";
import { CONFIG, PHONE, pollUntil, scenario, serve, text } from "./scenario.js";

/** The hash of `secret`. */
const SECRET = "$2b$04$sY47FjOu5SzTGAOPQPx.RO9FOz5D2H6LoWy0A5LwMQuS4gngpkdlG";

scenario("a typo in the config is in view, and so are dropped cgroups and OTLP", { tab: PHONE }, async (page, exporter, t) => {
  const endpoint = await serve(t, (_, response) => response.writeHead(400).end());
  const poll = await loadPaused(page);
  await page.locator("#search").scrollIntoViewIfNeeded();
  exporter.configure({ ...CONFIG, "<i>": 1 });
  await pollUntil(page, poll, "#problems", /saved but not in use.*<i>/s);
  const { y, height } = (await page.locator("#problems").boundingBox()) ?? assert.fail();
  assert((await page.evaluate(() => scrollY)) > PHONE.viewport.height);
  assert(y >= 0 && y + height < PHONE.viewport.height, `${y} and ${height}`);
  await page.locator("#problems summary").click();
  await poll();
  assert.equal(await text(page, "#problems"), "--config is saved but not in use.");

  exporter.configure({ ...CONFIG, host: { by: "core" }, cgroups: { ...CONFIG.cgroups, limit: 2 }, otlp: { endpoint, interval: "1s" } });
  await pollUntil(page, poll, "body", /last OTLP push failed.*400.*Dropped cgroups: 5.*cgroups.limit, 2, is reached.*failing.*package \d+, core \d/s);
  assert.doesNotMatch(await text(page, "#problems"), /not in use/);
});

for (const [name, options, tile, problem] of /** @type {[string, object, string, RegExp][]} */ ([
  ["a missing root", { config: { cgroups: { root: "/sys/fs/cgroup/no/such/root" } } }, "failing", /^No cgroup is counted.\s+cannot open cgroups.root/],
  ["no privilege", { launcher: ["./spin", "seccomp", "1"] }, "failing", /^No cgroup is counted.*perf_event_open.*CAP_PERFMON/s],
  ["the config", { config: { cgroups: { enabled: false } } }, "off", /^$/],
])) {
  scenario(`cgroups are ${tile} because of ${name}`, options, async (page) => {
    await loadPaused(page);
    assert.match(await text(page, "#summary"), new RegExp(`Cgroups\\s+${tile}`));
    assert.match(await text(page, "#problems"), problem);
    assert.doesNotMatch(await text(page, "main"), /No cgroup is selected/);
  });
}

scenario("a lost exporter is noticed, by the page's own timer", { expected: /net::ERR_/ }, async (page, exporter) => {
  await page.goto("/");
  await page.locator("#cpu").waitFor();
  await page.locator("#lost").waitFor({ state: "hidden" });
  await exporter.stop();
  await page.getByRole("alert").getByText("cannot be reached").waitFor();
  await exporter.start();
  await page.locator("#lost").waitFor({ state: "hidden" });
});

scenario("a frozen exporter is named within two seconds", {}, async (page, exporter) => {
  const poll = await loadPaused(page);
  const opacity = () => page.locator("#host").evaluate((section) => getComputedStyle(section).opacity);
  exporter.signal("SIGSTOP");
  const polled = poll();
  assert.equal(await delayOf(page, "markAsLate"), 2000);
  await fire(page, "markAsLate");
  assert.match(await text(page, "#lost"), /^The exporter does not answer/);
  assert.equal(await opacity(), "0.5");
  exporter.signal("SIGCONT");
  await polled;
  assert.deepEqual([await page.locator("#lost").isHidden(), await opacity()], [true, "1"]);
});

scenario("a changed password is named", { web: { basic_auth_users: { reader: SECRET } }, expected: /401/ }, async (page, exporter) => {
  const poll = await loadPaused(page, `http://reader:secret@${exporter.address}/`);
  exporter.configureWeb({ basic_auth_users: { other: SECRET } });
  await pollUntil(page, poll, "#lost", /password is no longer accepted/);
  assert((await delayOf(page, "poll")) > 10000);
});

scenario("a password in the URL works, and a hidden tab is quiet", { web: { basic_auth_users: { reader: SECRET } } }, async (page, exporter) => {
  const poll = await loadPaused(page, `http://reader:secret@${exporter.address}/`);
  await poll();
  const rates = await text(page, "#lines");
  assert.match(rates, /\d [kM]?\/s/);
  let requests = 0;
  page.on("request", (request) => (requests += Number(INTERVAL.test(request.url()))));
  /** @param {boolean} value */
  const setHidden = (value) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      for (let i = 0; i < 3; i++) document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  await setHidden(true);
  await poll();
  await setHidden(false);
  await delayOf(page, "poll");
  assert.equal(requests, 1);
  assert.match(await text(page, "#summary"), /none yet/);
});

const LIMITED = { web: { rate_limit: { interval: "1h", burst: 3 } }, expected: /429/ };
scenario("under a rate limit it waits as told, and takes nothing from the scraper", LIMITED, async (page) => {
  const poll = await loadPaused(page);
  assert.match(await text(page, "#cpu-facts"), /Online CPUs/);
  await poll();
  assert((await delayOf(page, "poll")) > 1800 * 1000);
  assert.match(await text(page, "#pace"), /rate limit.*every \d{4} s/);
  const statuses = [];
  for (let i = 0; i < 4; i++) statuses.push((await page.request.get("/metrics")).status());
  assert.deepEqual(statuses, [200, 200, 200, 429]);
});

scenario("a proxy's refusals are named, and its limit doubles the pause", { expected: /status of \d+/ }, async (page) => {
  const poll = await loadPaused(page);
  /** @param {number} status @returns The pause, and the alert. */
  const refused = async (status) => {
    await page.route(INTERVAL, (route) => route.fulfill({ status, contentType: "text/html", body: "<p>Sign in" }), { times: 1 });
    await poll();
    return `${await delayOf(page, "poll")} ${await text(page, "#lost")}`;
  };
  assert.equal(await refused(429), "4000 ");
  assert.match(await refused(429), /^8000 There are too many requests/);
  await pollUntil(page, poll, "#pace", /^$/);
  assert.match(await refused(502), /^2000 A proxy cannot reach the exporter \(HTTP 502\)/);
  assert.match(await refused(200), /^2000 The answer is not the exporter's/);
});

// The browser may ask for the wrong files before it has run the page's first script.
scenario("a proxy's prefix works with and without its last slash", { expected: /^http:..127.0.0.1:|404/ }, async (page, exporter, t) => {
  const proxy = await serve(t, ({ url = "" }, response) => {
    if (!url.startsWith("/nodes/a")) return response.writeHead(404).end();
    const path = url.replace(/^\/nodes\/a\/?/, "/");
    const upstream = get(`http://${exporter.address}${path}`, (answer) => answer.pipe(response.writeHead(Number(answer.statusCode), answer.headers)));
    upstream.on("error", () => response.destroy());
  });
  for (const [given, shown] of [["/nodes/a", "/nodes/a/"], ["/nodes/a?b=c#d", "/nodes/a/?b=c#d"], ["/nodes/a/", "/nodes/a/"]]) {
    await loadPaused(page, proxy + given);
    await eventually(() => assert.equal(page.url(), proxy + shown));
    assert.match(await text(page, "#summary"), /7 tracked/);
    assert.equal(await page.locator("#summary").evaluate((tiles) => getComputedStyle(tiles).display), "grid");
    assert.equal(await page.getByText("Metrics").evaluate((link) => Reflect.get(link, "href")), `${proxy}/nodes/a/metrics`);
  }
});
