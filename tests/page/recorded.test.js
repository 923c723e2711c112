// The page, on what the exporter answered under the kernel's own drivers. `record` makes the recordings.
// On the emulated CPUs an instruction takes two cycles and a nanosecond, and `record-in-guest` has the work.

import assert from "node:assert/strict";
import { cells } from "./harness.js";
import { replay } from "./replay.js";
import { PHONE, assertNear, overflow, parseRate, record, scenario, text } from "./scenario.js";

const NO_WORK = { config: { events: ["page-faults"], cgroups: { enabled: false } }, cgroups: [] };

scenario("a hybrid CPU: IPC, partial events and each type of core", NO_WORK, async (page) => {
  const { seconds, next } = await replay(page, "hybrid");
  const web = await record(page, "cgroup-rates", "web.service");
  assert.equal(web.IPC, "0.500");
  assertNear(parseRate(web.instructions) * seconds, 200e6);
  assertNear(parseRate(web.cycles) * seconds, 400e6);
  assert(parseRate(web["fp_operations (partial)"]) > 0);
  assert.match(await text(page, "#summary"), /4 of 4 count\s+2 only in part/);
  assert.match(await text(page, "#pmus"), /cpu_atom.*cpu_core/s);
  assert.match((await record(page, "event-table", "cycles")).Code, /^cpu_\w+ 0x\w+\ncpu_\w+ 0x\w+$/);
  const [, status] = (await cells(page, "event-table")).find(([name, , scope]) => name === "fp-operations" && scope === "cgroup") ?? [];
  assert.match(await text(page, `#reasons li >> nth=${Number(status?.match(/^partial (\d)$/)?.[1]) - 1}`), /cpu_atom.*no definition/);

  // Only the E-cores count the host's misses, which must not be set against the instructions of all cores.
  /** @param {string} label */
  const ratiosOf = async (label) => {
    await page.selectOption("#ratio-subject", { label });
    return (await cells(page, "ratio-table")).map(([, value]) => value);
  };
  assert.deepEqual(await ratiosOf("All CPUs"), ["0.500", "3.00"]);
  assert.deepEqual(await ratiosOf("All CPUs (cpu_atom)"), ["0.500", "3.00"]);
  assert.deepEqual(await ratiosOf("All CPUs (cpu_core)"), ["0.500", "–"]);
  await page.selectOption("#host-event", { label: "llc_misses (partial)" });
  assert.match(await text(page, "#host-note"), /without the 9 of 18 that are not counted/);
  assert.deepEqual(await page.locator(".heat .absent").allInnerTexts(), ["0", "2", "4", "6", "8", "10", "12", "14", "16"]);

  await next();
  assert(await page.locator("#heat").isHidden());
  assert.deepEqual(await page.locator("#lines strong").allInnerTexts(), ["…", "not counted"]);
  assert.deepEqual(await page.locator("#lines .note").allInnerTexts(), ["All CPUs (cpu_atom)", "All CPUs (cpu_core)"]);
});

scenario("the heat map of 18 CPUs gives its figures to a finger and to the keys", { ...NO_WORK, tab: { ...PHONE, hasTouch: true } }, async (page) => {
  const { seconds, again } = await replay(page, "hybrid");
  const [map, readout] = [page.getByRole("listbox"), () => text(page, "#heat-readout strong")];
  assert.equal(await map.getByRole("option").count(), 18);
  assert.match(await readout(), /^CPU 4 \(cpu_core\): /, "the busiest");
  assertNear(parseRate(await readout()) * seconds, 200e6);
  await map.getByRole("option", { name: "CPU 17 " }).tap();
  assert.match(await readout(), /^CPU 17 \(cpu_atom\): /);
  assertNear(parseRate(await readout()) * seconds, 100e6);

  await page.locator("#host-view").focus();
  await page.keyboard.press("Tab");
  /** @param {string} key @returns The CPU that is then chosen. */
  const press = async (key) => {
    await page.keyboard.press(key);
    const name = String(await map.getByRole("option", { selected: true }).getAttribute("aria-label"));
    assert.equal(await readout(), name);
    return Number(name.split(" ")[1]);
  };
  assert.deepEqual([await press("ArrowLeft"), await press("Home"), await press("ArrowLeft"), await press("ArrowRight")], [16, 0, 0, 1]);
  const [from, to] = [1, await press("ArrowDown")].map((cpu) => map.getByRole("option").nth(cpu).boundingBox());
  assert.deepEqual([(await to)?.x, Number((await to)?.y) > Number((await from)?.y)], [(await from)?.x, true]);
  await again();
  assert.equal(await press("ArrowUp"), 1, "a poll keeps the focus and the choice");
  assert.equal(await overflow(page), 0);
});

scenario("multiplexed groups have their coverage, and two cgroups wait behind each other", NO_WORK, async (page) => {
  const { seconds } = await replay(page, "multiplexed");
  for (const event of ["cycles", "r01"]) {
    const shares = (await record(page, "event-table", event)).Coverage.split("\n").map(parseFloat);
    shares.forEach((share) => assertNear(share, 50, 0.2));
  }
  assert.equal((await record(page, "event-table", "task-clock")).Coverage, "never multiplexed");
  for (const [own, other] of [["web.service", "batch.service"], ["batch.service", "web.service"]]) {
    const counts = await record(page, "cgroup-rates", own);
    assert.deepEqual([counts.IPC, counts.Frequency.endsWith(" GHz")], ["0.500", true]);
    assertNear(parseRate(counts.instructions) * seconds, 300e6);
    const waits = await record(page, "wait-rates", own);
    assertNear(parseFloat(waits.Wait), 50);
    assertNear(parseFloat(waits["Behind others"]), 50);
    assert.equal(waits.Throttled, "0%");
    const [neighbour, wait] = waits["Behind whom"].split("\n");
    assert.equal(neighbour, other);
    assertNear(parseFloat(wait) * seconds, 0.3);
  }
  assert.equal((await record(page, "cgroup-rates", "Unattributed")).IPC, "0.500");
});

scenario("starved events have a cause, and no figure", NO_WORK, async (page) => {
  await replay(page, "starved");
  const starved = (await cells(page, "event-table")).filter(([name]) => name === "r01");
  assert.deepEqual(starved.map((row) => row.slice(1, 4)), [["starved 1", "host", "not counted"], ["starved 2", "cgroup", "not counted"]]);
  assert.match(await text(page, "#reasons li >> nth=1"), /another program holds them.*r01, r02, r03/s);
  assert.match(await text(page, "#summary"), /3 of 6 count/);
  assert.deepEqual(await page.locator("#host-event option").allInnerTexts(), ["task_clock_seconds"]);
  const [web, idle] = [await record(page, "cgroup-rates", "web.service"), await record(page, "cgroup-rates", "batch.service")];
  assert.deepEqual([web.IPC, idle.IPC, idle.cycles, web.r01], ["0.500", "–", "0 /s", undefined]);
});
