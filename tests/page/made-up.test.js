// Readings that no rig gives: 512 CPUs, a clock that steps, and gauges.

import assert from "node:assert/strict";
import { cells, loadPaused } from "./harness.js";
import { deriveFrom } from "./replay.js";
import { PHONE, overflow, row, scenario, text } from "./scenario.js";

/** A made-up hybrid machine with 512 CPUs, `age` seconds after its exporter started. @param {number} time @param {number} age */
function madeUp(time, age, started = 1) {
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
    labels, since: 0, ended: false, counts: rates.map((rate) => rate && rate * age), coverage: [[age * 1e9, age * 25e7 + 1e9]],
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
    version: "0", time, started, uptime: age, min_read_interval: 0, engine: "bpf", reload_errors: {}, otlp: null,
    cgroups: { tracked: 1, waiting: 0, ended: 0, dropped: 0 }, contention: [],
    scopes: [
      { scope: "host", events, groups: ["cycles"], ratios: [ipc], rows: cpus },
      { scope: "cgroup", events, groups: ["cycles"], ratios: [ipc], rows: cgroups },
      { scope: "uncore", events: [energy], groups: ["cycles"], ratios: [], rows: [counted({ pmu: "power", package: "1" }, [95000])] },
    ].map((scope) => ({ ...scope, unattributed: [] })),
  };
}

scenario("made-up hardware, and readings that give no rate", { tab: PHONE, expected: /503/ }, async (page) => {
  /** @type {ReturnType<typeof madeUp> | undefined} */
  let json = madeUp(1000, 10);
  await deriveFrom(page, () => json);
  const poll = await loadPaused(page);
  /** @param {ReturnType<typeof madeUp> | undefined} reading @returns The cgroup's figures after it. */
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
    "25%", "cpu_core.cycles\ncpu_atom.cycles", "cpu_core 0x3c\ncpu_atom 0x3c", "cycles",
  ]);
  assert.deepEqual(await page.locator("#reasons li").allInnerTexts(), ["grant CAP_PERFMON\na, b"]);

  assert.deepEqual(await feed(madeUp(1002, 12)), RIGHT, "the same reading");
  assert.deepEqual(await feed(madeUp(900, 14)), RIGHT, "the clock went back");
  assert.deepEqual(await feed(madeUp(4500, 16)), RIGHT, "the clock went forward");
  await feed(undefined);
  assert.match(await text(page, "#lost"), /HTTP 503/);
  assert.deepEqual(await feed(madeUp(4504, 20)), RIGHT, "the same process, after a gap");
  assert.deepEqual(await feed(madeUp(4506, 1, 2)), NONE, "a restart");
  assert.deepEqual(await feed(madeUp(4508, 3, 2)), RIGHT);
  assert.deepEqual(await feed(madeUp(4510, 5000, 3)), NONE, "an older process, behind the same address");
  const reloaded = madeUp(4512, 5002, 3);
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
  await deriveFrom(page, () => json);
  const poll = await loadPaused(page);
  json = withGauge(12, 2e6);
  await poll();
  assert.deepEqual((await row(page, "cgroup-rates", "/job")).slice(1), ["2 G/s", "1.50", "3 G/s", "4 MB"]);
});

scenario("counts from before the last reading are no rate of this interval", {}, async (page) => {
  let json = madeUp(1000, 10);
  await deriveFrom(page, () => json);
  const poll = await loadPaused(page);
  json = madeUp(1002, 12);
  const { rows } = json.scopes[1];
  // One has waited for its names, and one began while the clock was ahead.
  const starts = { "/new": 1001, "/named": 990, "/ahead": 5000 };
  rows.push(...Object.entries(starts).map(([cgroup, since]) => ({ ...rows[0], labels: { cgroup }, since })));
  await poll();
  const rates = await Promise.all(Object.keys(starts).map(async (cgroup) => (await row(page, "cgroup-rates", cgroup))[1]));
  assert.deepEqual(rates, ["6 G/s", "…", "…"]);
});
