// The status page: asks the exporter for readings, and gives each section what was counted since the last one.

import { showProblems } from "./alerts.js";
import { get } from "./api.js";
import { showCgroups } from "./cgroups.js";
import { describeCpu } from "./cpu.js";
import { $ } from "./elements.js";
import { showEvents } from "./events.js";
import { showHeldBack } from "./held-back.js";
import { rememberHost, showHost } from "./host.js";
import { keepingFocus } from "./openers.js";
import { keepPolling } from "./polling.js";
import { chosenCgroup, showRatios } from "./ratios.js";
import { startSearch } from "./search.js";
import { showSummary } from "./summary.js";
import { showTime } from "./time.js";
import { showUncore } from "./uncore.js";
import { openedWorkload, showVerdict, startVerdicts } from "./verdict.js";
import { showWaits } from "./waits.js";

/** @import {Cgroups, Machine, Reading} from "./api.js" */

/** @type {Reading | undefined} What is shown. */
let latest;
/** A rate over all the time in which the tab was hidden would pass for a present one. */
let wasHidden = false;

/** @param {Reading} reading @param {string} name */
const scopeOf = ({ scopes }, name) => scopes.find(({ scope, events }) => scope === name && events.length > 0);

function showRates() {
  if (!latest) return;
  const [host, uncore] = /** @type {(Machine | undefined)[]} */ ([scopeOf(latest, "host"), scopeOf(latest, "uncore")]);
  const cgroups = /** @type {Cgroups | undefined} */ (scopeOf(latest, "cgroup"));
  for (const [id, scope] of Object.entries({ host, cgroups, uncore })) $(id).hidden = !scope;
  showHeldBack(latest.verdicts);
  if (host) showHost(host);
  if (cgroups) showCgroups(cgroups, latest);
  if (uncore) showUncore(uncore);
  showTime(cgroups);
  showWaits(cgroups);
  showRatios(latest.scopes);
}

async function update() {
  const start = latest && !wasHidden && { started: `${latest.started}`, since: `${latest.uptime}` };
  const opened = openedWorkload();
  /** @type {Reading} */
  const reading = await get(`interval?${new URLSearchParams({ ...start, ...chosenCgroup(), ...(opened && { opened }) })}`);
  // Requests within `min_read_interval` share a reading.
  if (reading.started !== latest?.started || reading.uptime !== latest.uptime) {
    latest = reading;
    rememberHost(/** @type {Machine | undefined} */ (scopeOf(reading, "host")), reading.seconds !== null);
    keepingFocus(showRates);
    showVerdict(reading.verdicts, opened);
    showEvents(reading.scopes);
  }
  wasHidden = false;
  showSummary(reading, latest.seconds);
  showProblems(reading);
  describeCpu(reading.started);
}

for (const menu of document.querySelectorAll("select")) menu.addEventListener("change", showRates);
document.addEventListener("visibilitychange", () => (wasHidden = true));
startSearch();
startVerdicts();
keepPolling(update);
