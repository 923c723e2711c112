// The section of the configured events: their status, native codes and coverage.

import { $, el, fill, table, titled } from "./elements.js";
import { bar, threeDigits } from "./figures.js";
import { grouped, isCounting, total } from "./rates.js";

/**
 * @import {Placement, PmuEvent} from "./api.js"
 * @import {Child} from "./elements.js"
 * @import {Interval} from "./rates.js"
 */

/** @param {PmuEvent} event @param {Interval} interval @returns {Child[]} */
function coverageOf(event, { coverage }) {
  const groups = [...new Set(event.placements.map(({ group }) => group))].filter((group) => coverage.has(group));
  if (groups.length === 0) return [el("span.absent", isCounting(event) ? "never multiplexed" : "not counted")];
  const times = groups.map((group) => coverage.get(group));
  const [enabled, running] = [0, 1].map((i) => total(times.map((pair) => pair?.[i])));
  if (typeof enabled !== "number" || typeof running !== "number") return [el("span.absent", isCounting(event) ? "…" : "not counted")];
  if (enabled === 0) return [el("span.absent", "idle")];
  return [bar(running, enabled), `${threeDigits.format((100 * running) / enabled)}%`];
}

/** @param {Interval[]} intervals */
export function showEvents(intervals) {
  // Scopes in which an event fares alike share a row.
  /** @type {Map<string, {event: PmuEvent, scopes: Interval[]}>} */
  const alike = new Map();
  /** @type {Map<string, Set<string>>} */
  const reasons = new Map();
  for (const interval of intervals) {
    for (const event of interval.events) {
      const key = JSON.stringify(event);
      alike.set(key, { event, scopes: [...(alike.get(key)?.scopes ?? []), interval] });
      if (event.reason) reasons.set(event.reason, (reasons.get(event.reason) ?? new Set()).add(event.input));
    }
  }
  const byInput = grouped(alike.values(), ({ event }) => event.input);
  const rows = [...byInput.values()].flat().map(({ event, scopes }) => {
    /** @param {(placement: Placement) => string | null} part @param {string} tag */
    const lines = (part, tag = "div") => [...new Set(event.placements.map(part))].map((text) => text && titled(el(tag, text), text));
    const coverages = scopes.map((interval) => el("div", ...coverageOf(event, interval)));
    const differ = coverages.some((node) => !node.isEqualNode(coverages[0]));
    if (differ) coverages.forEach((node, i) => node.append(el("span.note", ` ${scopes[i].scope}`)));
    return [
      titled(el("div", event.input), `In metrics: ${event.name}`),
      [el(`span.status.${event.status}`, event.status), event.reason && el("sup", ` ${[...reasons.keys()].indexOf(event.reason) + 1}`)],
      scopes.map(({ scope }) => scope).join(", "),
      differ ? coverages : coverages[0],
      [...lines((p) => p.native, "div.prose.native"), ...lines((p) => p.departure && `Approximate: ${p.departure}`, "div.prose.note")],
      el("code", ...lines((p) => `${p.pmu} ${p.config}`, "div.prose")),
      lines((p) => p.group),
    ];
  });
  fill($("event-table"), table(["Event", "Status", "Scope", "Coverage", "Native event", "Code", "Group"], rows));
  fill($("reasons"), ...[...reasons].map(([reason, inputs]) => el("li", reason, el("small", [...inputs].join(", ")))));
  $("events").hidden = false;
}
