// The tiles at the top of the page.

import { isCounting } from "./api.js";
import { $, fact, fill } from "./elements.js";
import { threeDigits, whole } from "./figures.js";

/** @import {PmuEvent, Reading} from "./api.js" */

/** @param {PmuEvent[]} events */
const distinct = (events) => new Set(events.map(({ name }) => name)).size;

/** @param {Reading} reading */
function cgroupsTile({ cgroups, cgroups_error }) {
  const others = Object.entries(cgroups ?? {}).filter(([state, count]) => state !== "tracked" && count > 0);
  const value = cgroups_error ? "failing" : cgroups ? `${whole(cgroups.tracked)} tracked` : "off";
  return fact("Cgroups", value, others.map(([state, count]) => `${whole(count)} ${state}`).join(", "));
}

/** @param {Reading} reading @param {number | null} seconds Those that the rates cover. */
function ratesTile({ time, min_read_interval }, seconds) {
  if (seconds) return fact("Rates", `over ${threeDigits.format(seconds)} s`, `read at ${new Date(time * 1000).toLocaleTimeString()}`);
  const limit = `, and min_read_interval allows one every ${threeDigits.format(min_read_interval)} s`;
  return fact("Rates", "none yet", `They need a second reading${min_read_interval > 2 ? limit : ""}.`);
}

/** @param {Reading} reading @param {number | null} seconds */
export function showSummary(reading, seconds) {
  const { version, engine, engine_fallback_reason, otlp, scopes } = reading;
  const events = scopes.flatMap((scope) => scope.events);
  const partial = distinct(events.filter(({ status }) => status === "partial"));
  fill($("version"), version);
  fill(
    $("summary"),
    fact("Events", `${distinct(events.filter(isCounting))} of ${distinct(events)} count`, partial > 0 && `${partial} only in part`),
    ratesTile(reading, seconds),
    cgroupsTile(reading),
    fact("Cgroup engine", engine, engine_fallback_reason),
    fact("OTLP push", otlp ? (otlp.error ? "failing" : "on") : "off", otlp && `${otlp.endpoint} (${otlp.protocol}), ${otlp.failures} failed`),
  );
}
