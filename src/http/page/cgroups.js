// The section of the busiest cgroups, and of the work that is in none.

import { $, control, el, fill, table } from "./elements.js";
import { bar, eventTitle, figure, ratioFigure, whole } from "./figures.js";
import { valueOf } from "./formulas.js";
import { chooseEvent } from "./menus.js";
import { workload } from "./names.js";
import { busiestFirst, counted, highest } from "./rates.js";

/**
 * @import {Reading} from "./api.js"
 * @import {Interval, Rate, Series} from "./rates.js"
 */

export const BUSIEST = 15;

/** All of them, in this section's order. @param {Interval} interval */
export const shownCgroups = (interval) => busiestFirst(interval, interval.events.findIndex(({ name }) => name === control("cgroup-event").value));

/** Why the table has fewer cgroups than the reader may expect. @param {Series[]} all @param {Reading} reading */
function absences(all, { cgroups, cgroups_error }) {
  const [waiting, ended] = [cgroups?.waiting ?? 0, all.filter(({ ended }) => ended).length];
  const isNoneSelected = all.length === 0 && !waiting && !cgroups?.tracked && !cgroups?.dropped && !cgroups_error;
  const sentences = [
    isNoneSelected && "No cgroup is selected. cgroups.include says which are.",
    all.length > BUSIEST && `The busiest ${BUSIEST} of ${whole(all.length)}${ended ? `, of which ${whole(ended)} ended` : ""}.`,
    waiting && `${waiting === 1 ? "1 container waits" : `${whole(waiting)} containers wait`} for names from the kubelet's links in --path.container-logs.`,
    waiting && "Nothing that is counted meanwhile is lost.",
  ];
  return sentences.filter(Boolean).join(" ");
}

/** @param {Interval} interval @param {Reading} reading */
export function showCgroups(interval, reading) {
  const choice = chooseEvent("cgroup-event", interval, ["cycles", "task_clock_seconds"]);
  if (!choice) {
    fill($("cgroup-rates"));
    return fill($("cgroup-note"), "No event is counted per cgroup.");
  }
  const [cgroups, { unattributed }] = [shownCgroups(interval), interval];
  const top = highest([cgroups.at(0), unattributed].map((series) => series?.rates[choice.column]));
  // The sections of ratios and waits have the parts, and say more than their counts would.
  const ratios = interval.ratios.filter(({ part_of }) => !part_of);
  const ofShares = interval.ratios.filter(({ topdown, uneven, part_of }) => (topdown || part_of) && !uneven).map(({ events }) => events[0]);
  const others = counted(interval).filter(({ column }) => column !== choice.column && !ofShares.includes(column));
  /** @param {HTMLElement} name @param {Rate[]} rates @param {Series[]} parts */
  const line = (name, rates, parts) => [
    name,
    [bar(rates[choice.column], top), figure(rates[choice.column], choice.event)],
    ...ratios.map((ratio) => ratioFigure(ratio, valueOf(ratio, parts))),
    ...others.map(({ event, column }) => figure(rates[column], event)),
  ];
  const rows = cgroups.slice(0, BUSIEST).map((cgroup) => line(workload(cgroup), cgroup.rates, cgroup.parts));
  if (unattributed) {
    rows.push(line(el("div.name", el("em", "Unattributed"), el("small", "Tasks in no counted cgroup")), unattributed.rates, [unattributed]));
  }
  const titles = ["Cgroup", choice.name, ...ratios.map(({ title }) => title), ...others.map(({ event }) => eventTitle(event))];
  fill($("cgroup-rates"), table(titles, rows, 1));
  fill($("cgroup-note"), absences(cgroups, reading));
}
