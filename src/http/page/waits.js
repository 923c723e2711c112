// The section of the cgroups that wait for a CPU, and of the neighbours that had it.

import { $, el, fill, table } from "./elements.js";
import { bar, figure, ratioFigure, whole } from "./figures.js";
import { valueOf } from "./formulas.js";
import { workload, workloadName } from "./names.js";
import { busiestFirst, counted, grouped, highest } from "./rates.js";

/** @import {Interval, Wait} from "./rates.js" */

const MOST_CGROUPS = 10;
const MOST_NEIGHBOURS = 3;
/** Less would be shown as 0.000 s/s. */
const LEAST_WAIT = 0.0005;
/** The whole wait, or else the part of it that the config has. */
const WAIT_EVENTS = ["", "_others", "_throttled", "_self"].map((part) => `run_queue_wait${part}_seconds`);

/** @param {Wait[]} waits @param {import("./api.js").PmuEvent} event */
function neighbours(waits, event) {
  const heaviest = waits.filter(({ rate }) => rate >= LEAST_WAIT).sort((a, b) => b.rate - a.rate).slice(0, MOST_NEIGHBOURS);
  return heaviest.map(({ behind, rate }) =>
    el("div.name.neighbour", el("span", behind.cgroup ? workloadName(behind) : "Outside cgroups.root"), " ", figure(rate, event)));
}

/** @param {Interval | undefined} interval Of the cgroups. @param {Wait[]} waits */
export function showWaits(interval, waits) {
  const choices = interval ? counted(interval) : [];
  const choice = WAIT_EVENTS.map((name) => choices.find(({ event }) => event.name === name)).find(Boolean);
  $("waits").hidden = !choice;
  if (!interval || !choice) return;
  const { event, column } = choice;
  const all = busiestFirst(interval, column);
  const waiting = all.filter(({ rates }) => rates[column]);
  const [top, byCgroup] = [highest(waiting.map(({ rates }) => rates[column])), grouped(waits, ({ cgroup }) => cgroup)];
  const ratios = interval.ratios.filter(({ name, part_of }) => name === "wait" || part_of === "wait");
  const hasPairs = choices.some(({ event }) => event.name === "run_queue_wait_others_seconds");
  const rows = waiting.slice(0, MOST_CGROUPS).map((cgroup) => [
    workload(cgroup),
    [bar(cgroup.rates[column], top), figure(cgroup.rates[column], event)],
    ...ratios.map((ratio) => ratioFigure(ratio, valueOf(ratio, cgroup.parts))),
    ...(hasPairs ? [neighbours(byCgroup.get(cgroup.labels.cgroup) ?? [], event)] : []),
  ]);
  const titles = ["Cgroup", event.name === WAIT_EVENTS[0] ? "Waited" : event.name, ...ratios.map(({ title }) => title), ...(hasPairs ? ["Behind whom"] : [])];
  fill($("wait-rates"), table(titles, rows, 1));
  const hasRates = all.some(({ rates }) => typeof rates[column] === "number");
  const sentences = [
    rows.length === 0 && (hasRates ? "No cgroup has waited." : "There are no rates yet."),
    waiting.length > rows.length && `The ${rows.length} that waited longest, of ${whole(waiting.length)}.`,
    rows.length > 0 && ratios.length > 0 && "A percentage is of the time in which the cgroup wanted a CPU.",
  ];
  fill($("wait-note"), sentences.filter(Boolean).join(" "));
}
