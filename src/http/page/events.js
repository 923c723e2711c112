// The section of the configured events: their status, native codes and coverage.

import { isCounting } from "./api.js";
import { $, el, fill, grouped, table, titled } from "./elements.js";
import { bar, threeDigits } from "./figures.js";

/** @import {Placement, PmuEvent, Scope} from "./api.js" */

const WITHOUT_SHARE = { whole: "never multiplexed", pending: "…" };

/** @param {PmuEvent} event @param {Scope["coverage"][number]} share */
function coverageOf(event, share) {
  if (typeof share === "number") return el("div", bar(share, 1), `${threeDigits.format(100 * share)}%`);
  return el("div", el("span.absent", share === "idle" ? share : isCounting(event) ? WITHOUT_SHARE[share] : "not counted"));
}

/** @param {Scope[]} all */
export function showEvents(all) {
  // Scopes in which an event fares alike share a row.
  /** @type {Map<string, {event: PmuEvent, scopes: {scope: string, share: Scope["coverage"][number]}[]}>} */
  const alike = new Map();
  /** @type {Map<string, Set<string>>} */
  const reasons = new Map();
  for (const { scope, events, coverage } of all) {
    for (const [i, event] of events.entries()) {
      const key = JSON.stringify(event);
      alike.set(key, { event, scopes: [...(alike.get(key)?.scopes ?? []), { scope, share: coverage[i] }] });
      if (event.reason) reasons.set(event.reason, (reasons.get(event.reason) ?? new Set()).add(event.input));
    }
  }
  const byInput = grouped(alike.values(), ({ event }) => event.input);
  const rows = [...byInput.values()].flat().map(({ event, scopes }) => {
    /** @param {(placement: Placement) => string | null} part @param {string} tag */
    const lines = (part, tag = "div") => [...new Set(event.placements.map(part))].map((text) => text && titled(el(tag, text), text));
    const coverages = scopes.map(({ share }) => coverageOf(event, share));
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
