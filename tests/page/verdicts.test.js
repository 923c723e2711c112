// The section of what is held back, and the verdict that a workload's name opens.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { containerPath, eventually, loadPaused } from "./harness.js";
import { deriveFrom } from "./replay.js";
import { HOSTILE, PHONE, overflow, scenario, text } from "./scenario.js";

/** @import {Page} from "playwright-core" */

const TIME = { events: [{ set: "time" }], cgroups: {} };
const COUNTERS = ["task_clock", "run_queue_wait", "run_queue_wait_others", "run_queue_wait_self", "run_queue_wait_throttled", "io_wait", "memory_wait", "kernel_wait"];

/** A busy workload's rates, for the counters above. @param {number} share */
const throttled = (share) => [1 - share, share, 0, 0, share, 0, 0, 0];

/**
 * Loads the page, and returns a function that shows it two more seconds of these cgroups.
 * @param {Page} page
 * @returns {Promise<(rates: Record<string, number[]>) => Promise<void>>}
 */
async function madeUp(page) {
  const events = COUNTERS.map((name) => ({ input: name, name: `${name}_seconds`, kind: "counter", unit: "seconds", counts_per_unit: 1, status: "counting", placements: [] }));
  /** @type {{labels: {cgroup: string}, counts: number[]}[]} */
  let rows = [];
  let age = 10;
  await deriveFrom(page, () => ({ version: "0", time: age, started: 1, uptime: age, min_read_interval: 0, reload_errors: {}, scopes: [{ scope: "cgroup", events, rows }] }));
  const poll = await loadPaused(page);
  return (cgroups) => {
    /** @param {string} cgroup */
    const before = (cgroup) => rows.find(({ labels }) => labels.cgroup === cgroup)?.counts ?? [];
    rows = Object.entries(cgroups).map(([cgroup, rates]) => ({ labels: { cgroup }, counts: rates.map((rate, i) => (before(cgroup)[i] ?? 0) + 2 * rate) }));
    age += 2;
    return poll();
  };
}

/** @param {Page} page */
const listed = (page) => page.locator("#held-back-list .opener").allInnerTexts();

/** Its section, and its text if it is a button. @param {Page} page */
const focused = (page) =>
  page.evaluate(() => [document.activeElement?.closest("main > section, dialog")?.id, document.activeElement?.closest("button")?.textContent]);

const [APP, PROXY] = ["11111111", "22222222"].map((id) => containerPath("abcdef01", id));
scenario("a pod behind a hog leads the page, and stays open until it has recovered and ended", { config: TIME, cgroups: ["/hog.service", "/idle.service"] }, async (page, exporter) => {
  for (const [cgroup, name] of [[APP, "app"], [PROXY, "proxy"]]) {
    exporter.nameContainer(cgroup, "shop", "cart", name);
    exporter.addCgroup(cgroup);
  }
  const poll = await loadPaused(page);
  assert.match(await text(page, "main > section >> nth=0"), /^Held back now\s+Measuring/);
  /** Slowly, since the readings that the exporter keeps are few. @param {string} selector @param {RegExp} pattern */
  const until = (selector, pattern) => eventually(async () => assert.match(await sleep(400).then(poll).then(() => text(page, selector)), pattern));
  // So many that the hog has most of the wait, whatever else runs on that CPU.
  const hogs = [APP, PROXY, ...Array(8).fill("/hog.service")].map((cgroup) => exporter.hog(cgroup));
  await until("#held-back-list", /^shop \/ cart\s+Held back by a neighbour: hog\.service.*\s+\d+% lost/m);
  assert.deepEqual((await listed(page)).sort(), ["hog.service", "shop / cart"]);

  await page.locator("#held-back").getByRole("button", { name: "shop / cart" }).press("Enter");
  assert.match(await text(page, "#verdict"), /^shop \/ cart\s+Close\s+Held back by a neighbour.*Behind others \d.*behind hog\.service.*Remedy: Raise its CPU request.*Not seen/s);
  assert(await page.locator("#verdict").getByRole("img").isVisible());
  await Promise.all(hogs.map((end) => end()));
  await until("#verdict-body", /^Asleep\..*Next: /s);
  await until("#held-back-state", /^No workload is held back\.$/);
  await exporter.removeCgroup("/kubepods");
  await until("#verdict", /It has ended\. This was its last verdict\.\s+Asleep/);
  assert.deepEqual(await focused(page), ["verdict", "Close"]);
  await page.keyboard.press("Escape");
  await eventually(async () => assert.deepEqual(await focused(page), ["held-back", undefined]));
});

scenario("without the waits it cannot tell, and says why", {}, async (page) => {
  await (await loadPaused(page))();
  assert.match(await text(page, "#held-back"), /Cannot tell whether.*7 workloads have no verdict.*waits for a CPU were not counted.*`set: time` is not in the config/s);
  await page.locator("#cgroups").getByRole("button", { name: "load.service" }).click();
  assert.match(await text(page, "#verdict-body"), /^Unknown\./);
});

scenario("without cgroups it cannot tell either", { config: { cgroups: { enabled: false } } }, async (page) => {
  await (await loadPaused(page))();
  assert.equal(await text(page, "#held-back-state"), "Cannot tell: the exporter counts no cgroups.");
});

scenario("the ten worst are listed, and the focus follows a name", {}, async (page) => {
  const show = await madeUp(page);
  const crowd = Object.fromEntries(Array.from({ length: 40 }, (_, i) => [`/c${i}`, throttled(0.3 + i / 100)]));
  await show({ ...crowd, "/own": throttled(0.9) });
  assert.deepEqual(await listed(page), ["/own", ...[39, 38, 37, 36, 35, 34, 33, 32, 31].map((i) => `/c${i}`)]);
  assert.match(await text(page, "#held-back-list li >> nth=0"), /Held back by a CPU limit\.\s+90% lost, 1\.80 s/);
  assert.match(await text(page, "#held-back-note"), /^31 more are held back\./);
  await page.locator("#held-back").getByRole("button", { name: "/own" }).focus();
  await show({ ...crowd, "/own": throttled(0.655) });
  assert.deepEqual([(await listed(page)).indexOf("/own"), await focused(page)], [4, ["held-back", "/own"]]);

  await page.keyboard.press("Space");
  await show({ ...crowd, "/own": COUNTERS.map(() => 0) });
  assert.match(await text(page, "#verdict-body"), /^Asleep/, "it is in no table now");
  await show(crowd);
  assert.match(await text(page, "#verdict"), /It has ended, or is not counted\. This was its last verdict\.\s+Asleep/);
});

scenario("every table opens a verdict, in which hostile names stay text, on a phone", { tab: PHONE, expected: /503/ }, async (page) => {
  const show = await madeUp(page);
  await show(Object.fromEntries(HOSTILE.map((name) => [name, throttled(0.5)])));
  assert.equal(await overflow(page), 0);
  for (const [i, section] of ["held-back", "time", "cgroups", "waits"].entries()) {
    await page.locator(`#${section}`).getByRole("button", { name: HOSTILE[i], exact: true }).click();
    assert.deepEqual([await text(page, "#verdict-name"), await text(page, ".first-line")], [HOSTILE[i], "Held back by a CPU limit."]);
    assert.equal(await page.locator("#verdict").evaluate((dialog) => dialog.scrollWidth - dialog.clientWidth), 0);
    await page.getByRole("button", { name: "Close" }).click();
    await eventually(async () => assert.deepEqual(await focused(page), [section, HOSTILE[i]]));
  }
  assert.equal(await page.locator("body script, img").count(), 0);

  await page.keyboard.press("Enter");
  assert(await page.locator("#verdict-old").isHidden());
  await page.route("**/interval?*", (route) => route.fulfill({ status: 503 }));
  await show({});
  assert(await page.locator("#verdict-old").isVisible());
});
