// The section of the host's rates, as sparklines or as a heat map.

import { $, control, el, fill } from "./elements.js";
import { figure, highest, spell } from "./figures.js";
import { showHeatMap } from "./heat-map.js";
import { chooseEvent } from "./menus.js";
import { sparkline } from "./sparkline.js";

/** @import {Machine, PmuEvent} from "./api.js" */

const HISTORY = 30;
const MOST_SPARKLINES = 16;

/** @type {{events: string[], rates: Map<string, import("./api.js").Rate[]>}[]} Oldest first. */
let past = [];
let isViewChosen = false;
$("host-view").addEventListener("change", () => (isViewChosen = true));

/** A reload may give an old name to another event. @param {PmuEvent} event */
const identity = (event) => JSON.stringify([event.name, event.input, event.counts_per_unit]);

/** @param {Machine | undefined} host @param {boolean} followsOn Whether it begins where the last one ended. */
export function rememberHost(host, followsOn) {
  const now = { events: host?.events.map(identity) ?? [], rates: new Map(host?.rows.map(({ id, rates }) => [id, rates])) };
  past = [...(followsOn ? past : []), now].slice(-HISTORY);
}

/** @param {Machine} host */
export function showHost(host) {
  // The host's task-clock includes idle time, so it is flat.
  const choice = chooseEvent("host-event", host, ["instructions", "cycles", "context_switches"]);
  const view = control("host-view");
  if (!isViewChosen) view.value = host.rows.length > MOST_SPARKLINES ? "heat" : "lines";
  const isHeat = view.value === "heat";
  $("heat").hidden = !choice || !isHeat;
  $("lines").hidden = !choice || isHeat;
  if (!choice) return fill($("host-note"), "No event is counted on the host.");
  const { event, column } = choice;
  const shown = isHeat ? past.slice(-1) : past;
  const columns = shown.map(({ events }) => events.indexOf(identity(event)));
  const rows = host.rows.map((row) => ({ ...row, rate: row.rates[column], trail: shown.map(({ rates }, i) => rates.get(row.id)?.[columns[i]]) }));
  const everyRate = rows.flatMap((row) => row.trail);
  const top = highest(everyRate);
  if (isHeat) {
    showHeatMap(rows.map(({ name, short_name, rate }) => ({ short: short_name, rate, text: `${name}: ${spell(rate, event)}` })), top);
  } else {
    fill($("lines"), ...rows.map(({ name, rate, trail }) => el("li", el("span.note", name), el("strong", figure(rate, event)), sparkline(trail, top))));
  }
  const uncounted = rows.filter(({ rate }) => rate === null).length;
  fill(
    $("host-note"),
    `Total: ${spell(host.totals[column], event)}`,
    uncounted > 0 && `, without the ${uncounted} of ${rows.length} that ${uncounted === 1 ? "is" : "are"} not counted`,
    everyRate.some((rate) => typeof rate === "number") && el("span", " · Scale: 0", isHeat ? el("span.ramp") : " to ", spell(top, event)),
  );
}
