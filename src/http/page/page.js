// The status page: asks the exporter for readings, and gives each section what was counted between them.

import { showProblems } from "./alerts.js";
import { get } from "./api.js";
import { showCgroups } from "./cgroups.js";
import { describeCpu } from "./cpu.js";
import { $ } from "./elements.js";
import { showEvents } from "./events.js";
import { rememberHost, showHost } from "./host.js";
import { keepPolling } from "./polling.js";
import { between } from "./rates.js";
import { showRatios } from "./ratios.js";
import { startSearch } from "./search.js";
import { showSummary } from "./summary.js";
import { showUncore } from "./uncore.js";
import { showWaits } from "./waits.js";

/**
 * @import {Reading} from "./api.js"
 * @import {Interval, Rates} from "./rates.js"
 */

/** @type {(Rates & {reading: Reading}) | undefined} What is shown. */
let latest;
/** A rate over all the time in which the tab was hidden would pass for a present one. */
let wasHidden = false;

function showRates() {
  if (!latest) return;
  const { reading, intervals, waits } = latest;
  /** @param {string} scope */
  const of = (scope) => intervals.find((interval) => interval.scope === scope && interval.events.length > 0);
  /** @type {[string, Interval | undefined, (interval: Interval, reading: Reading) => void][]} */
  const sections = [["host", of("host"), showHost], ["cgroups", of("cgroup"), showCgroups], ["uncore", of("uncore"), showUncore]];
  for (const [id, interval, show] of sections) {
    $(id).hidden = !interval;
    if (interval) show(interval, reading);
  }
  showWaits(of("cgroup"), waits);
  showRatios(intervals);
}

/** @param {Reading} reading */
function accept(reading) {
  const before = latest?.reading;
  // Requests within `min_read_interval` share a reading.
  if (!latest || reading.started !== before?.started || reading.uptime !== before.uptime) {
    latest = { reading, ...between(reading, wasHidden ? undefined : before) };
    rememberHost(latest.intervals.find(({ scope }) => scope === "host"), latest.seconds !== undefined);
    showRates();
    showEvents(latest.intervals);
  }
  wasHidden = false;
  showSummary(reading, latest.seconds);
  showProblems(reading);
  describeCpu(reading.started);
}

for (const menu of document.querySelectorAll("select")) menu.addEventListener("change", showRates);
document.addEventListener("visibilitychange", () => (wasHidden = true));
startSearch();
keepPolling(async () => accept(await get("status")));
