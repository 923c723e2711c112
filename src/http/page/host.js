// The section of the host's rates, as sparklines or as a heat map.

import { $, control, el, fill } from "./elements.js";
import { figure, spell } from "./figures.js";
import { showHeatMap } from "./heat-map.js";
import { chooseEvent } from "./menus.js";
import { place } from "./names.js";
import { highest, identity, known, total } from "./rates.js";
import { sparkline } from "./sparkline.js";

/** @import {Interval} from "./rates.js" */

const HISTORY = 30;
const MOST_SPARKLINES = 16;

/** @type {(Interval | undefined)[]} Oldest first. */
let past = [];
let isViewChosen = false;
$("host-view").addEventListener("change", () => (isViewChosen = true));

/** @param {Interval | undefined} host @param {boolean} followsOn Whether it begins where the last one ended. */
export function rememberHost(host, followsOn) {
  past = [...(followsOn ? past : []), host].slice(-HISTORY);
}

/** @param {Interval} host */
export function showHost(host) {
  // The host's task-clock includes idle time, so it is flat.
  const choice = chooseEvent("host-event", host, ["instructions", "cycles", "context_switches"]);
  const view = control("host-view");
  if (!isViewChosen) view.value = host.series.size > MOST_SPARKLINES ? "heat" : "lines";
  const isHeat = view.value === "heat";
  $("heat").hidden = !choice || !isHeat;
  $("lines").hidden = !choice || isHeat;
  if (!choice) return fill($("host-note"), "No event is counted on the host.");
  const { event, column } = choice;
  const shown = isHeat ? [host] : past;
  const columns = shown.map((interval) => interval?.events.map(identity).indexOf(identity(event)) ?? -1);
  const rows = [...host.series].map(([key, { labels, rates }]) => ({
    ...place(labels),
    rate: rates[column],
    trail: shown.map((interval, i) => interval?.series.get(key)?.rates[columns[i]]),
  }));
  const everyRate = rows.flatMap((row) => row.trail);
  const top = highest(everyRate);
  if (isHeat) {
    showHeatMap(rows.map(({ long, short, rate }) => ({ short, rate, text: `${long}: ${spell(rate, event)}` })), top);
  } else {
    fill($("lines"), ...rows.map(({ long, rate, trail }) => el("li", el("span.note", long), el("strong", figure(rate, event)), sparkline(trail, top))));
  }
  const uncounted = rows.filter(({ rate }) => rate === null).length;
  fill(
    $("host-note"),
    `Total: ${spell(total(rows.map((row) => row.rate)), event)}`,
    uncounted > 0 && `, without the ${uncounted} of ${rows.length} that ${uncounted === 1 ? "is" : "are"} not counted`,
    known(everyRate).length > 0 && el("span", " · Scale: 0", isHeat ? el("span.ramp") : " to ", spell(top, event)),
  );
}
