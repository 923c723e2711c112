// The section of each cgroup's time.

import assert from "node:assert/strict";
import { cells, loadPaused } from "./harness.js";
import { deriveFrom } from "./replay.js";
import { CONFIG, PHONE, SERVICE, overflow, record, scenario, text, timed } from "./scenario.js";

/** @import {Page} from "playwright-core" */

const COUNTERS = ["task_clock", "run_queue_wait", "run_queue_wait_others", "run_queue_wait_self", "run_queue_wait_throttled",
  "io_wait", "memory_wait", "kernel_wait", "reclaim_time", "steal_time"];
const CONTENTION = 5;
const RATES = {
  "/mixed": [0.3, 0.2, 0.1, 0.06, 0.04, 0.2, 0.12, 0.03, 0.05, 0.05],
  "/crowded": [1, 3, 0, 3, 0, 0, 0, 0, 0, 0],
  "/light": [0.001, 0.003, 0.003, 0, 0, 0, 0, 0, 0, 0],
  "/hung": [0, 0, 0, 0, 0, 1, 0, 0, 0, 0],
  "/asleep": [0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
};

/** Shows two seconds of so many of the counters, with a histogram and a limit. @param {Page} page @param {number} counters */
async function show(page, counters) {
  /** @param {string} name @param {object} [rest] */
  const event = (name, rest) => ({ input: name, name, kind: "counter", unit: "seconds", counts_per_unit: 1e9, status: "counting", placements: [], ...rest });
  const events = [
    ...COUNTERS.slice(0, counters).map((name) => event(`${name}_seconds`)),
    event("run_queue_latency_seconds", { kind: "histogram", bounds: [1e6, 5e6, 25e6, 1e8] }),
    event("cpu_limit_cores", { kind: "gauge", unit: "cores" }),
  ];
  let age = 10;
  /** @param {[string, number[]]} entry */
  const row = ([cgroup, rates]) => ({
    labels: { cgroup }, since: 0,
    counts: [...[...rates.slice(0, counters), rates[1]].map((rate) => Math.round(rate * age * 1e9)), cgroup === "/mixed" ? 5e8 : null],
    buckets: events.map(({ kind }) => (kind === "histogram" ? [age, 0, 0, cgroup === "/mixed" ? age : 0, 7] : [])),
  });
  await deriveFrom(page, () => ({
    version: "0", time: age, started: 1, uptime: age, min_read_interval: 0, reload_errors: {},
    scopes: [{ scope: "cgroup", events, rows: Object.entries(RATES).map(row) }],
  }));
  const poll = await loadPaused(page);
  assert.match(await text(page, "#time-note"), /^There are no rates yet/);
  age += 2;
  await poll();
}

/** @param {Page} page @param {string} cgroup */
const barOf = (page, cgroup) => page.locator("#time-parts tr", { hasText: cgroup }).getByRole("img");

/** Each part's letter, and the percentage of the bar that it covers on the screen. @param {Page} page @param {string} cgroup */
const drawn = (page, cgroup) =>
  barOf(page, cgroup).evaluate((bar) =>
    [...bar.children].map((part) => `${part.textContent}${Math.round((100 * part.getBoundingClientRect().width) / bar.getBoundingClientRect().width)}`).join(" "));

scenario("the time is a bar, figures and words, on a phone", { tab: PHONE }, async (page) => {
  await show(page, COUNTERS.length);
  const rows = await cells(page, "time-parts");
  assert.deepEqual(rows.map(([name]) => name), ["/crowded", "/hung", "/mixed", "/light", "/asleep"]);
  assert.match(rows[2][1], /\nCPU limit 0\.5 cores$/);
  assert.deepEqual(rows[2].slice(2), ["20.0%", "10.0%", "6.0%", "4.0%", "20.0%", "12.0%", "3.0%", "5.0%"]);
  const bars = await Promise.all(["/mixed", "/crowded", "/hung", "/asleep"].map((cgroup) => drawn(page, cgroup)));
  assert.deepEqual(bars, ["R20 O10 S6 T4 D20 M12 K3 H5", "R25 S75", "D100", ""]);
  assert.equal(await barOf(page, "/light").getAttribute("aria-label"), "Of its time awake: Running 25.0%, Behind others 75.0%");
  assert.match(await text(page, "#time-note"), /What is blank is sleep\.$/);
  assert.deepEqual(await page.locator("#cgroup-rates th").allInnerTexts(), ["Cgroup", "task_clock_seconds"]);
  assert.equal((await record(page, "wait-rates", "/mixed")).Waited, "0.200 s/s\nlongest 25 to 100 ms");
  assert.equal(await overflow(page), 0);
  const { x, width } = (await barOf(page, "/hung").boundingBox()) ?? assert.fail();
  const frame = (await page.locator("#time-parts").boundingBox()) ?? assert.fail();
  assert(x + width <= frame.x + frame.width, "the bar needs no scrolling");
  assert.match(await text(page, "#time-legend"), /^R\s*Running\s+O\s*Behind others/);
});

scenario("time that is not counted does not pass for sleep", {}, async (page) => {
  await show(page, CONTENTION);
  assert.doesNotMatch(await text(page, "#time-parts thead"), /Disk/);
  assert.equal(await barOf(page, "/hung").getAttribute("aria-label"), "Asleep, or in a part that is not counted");
  assert.match(await barOf(page, "/hung").evaluate((bar) => getComputedStyle(bar).backgroundImage), /gradient/);
  assert.match(await text(page, "#time-note"), /has more\. What is hatched .* Not counted: disk, memory, kernel\./);
});

const REAL = { config: { events: [{ set: "time" }], cgroups: { ...CONFIG.cgroups, per_cpu: true } } };
scenario("real work is running time, summed over the CPUs", REAL, async (page, exporter) => {
  const poll = await loadPaused(page);
  const start = await timed(page, poll);
  await Promise.all([exporter.spin("cpu", 300, SERVICE), exporter.spin("cpu", 300, SERVICE)]);
  const seconds = (await timed(page, poll)) - start;
  const [[name, , running, ...others]] = await cells(page, "time-parts");
  assert.match(name, /^load\.service/);
  assert(Math.abs((parseFloat(running) / 100) * seconds - 0.6) < 0.1, `${running} of ${seconds} s`);
  assert.deepEqual(others.map((figure) => figure.endsWith("%")), Array(7).fill(true));
});
