// The section of the busiest cgroups, and of the work that is in none.

import { $, control, el, fill, table, titled } from "./elements.js";
import { bar, eventTitle, figure, highest, ratioFigure, whole } from "./figures.js";
import { chooseEvent } from "./menus.js";

/** @import {Cgroups, Line, Named, Reading} from "./api.js" */

/** A pod's three names fit. A cgroup's path may be kilobytes long. */
const LONGEST_NAME = 400;

/** Names that are alike differ at their ends, so the middle goes. @param {string} text */
export function shortened(text) {
  return text.length > LONGEST_NAME ? `${text.slice(0, LONGEST_NAME / 4)}…${text.slice(-LONGEST_NAME / 2)}` : text;
}

/** As much of its path's end as fits. A pod has none. @param {Named} workload */
export const pathOf = ({ name, labels }) => labels.cgroup !== undefined && name !== labels.cgroup && el("small.path", el("bdi", labels.cgroup));

/** Its whole name, which opens its verdict. @param {Named} workload */
export const opener = ({ id, name }) => Object.assign(el("button.opener", shortened(name)), { type: "button", value: id, ariaHasPopup: "dialog" });

/** Its name, and below that its path. @param {Named} named */
export function workload(named) {
  const { name, labels, ended } = named;
  return titled(el("div.name", opener(named), ended && " ", ended && el("span.status.ended", "ended"), pathOf(named)), labels.cgroup ?? name);
}

export const remainder = () => el("div.name", el("em", "Unattributed"), el("small", "Tasks in no counted cgroup"));

/** The busiest by the event that is chosen. @param {Cgroups} scope */
export const shownCgroups = ({ events, busiest, cgroups }) =>
  busiest[events.findIndex(({ name }) => name === control("cgroup-event").value)]?.map((number) => cgroups[number]) ?? [];

/** Why the table has fewer cgroups than the reader may expect. @param {number} shown @param {Cgroups} scope @param {Reading} reading */
function absences(shown, { all, ended }, { cgroups, cgroups_error }) {
  const waiting = cgroups?.waiting ?? 0;
  const isNoneSelected = all === 0 && !waiting && !cgroups?.tracked && !cgroups?.dropped && !cgroups_error;
  const sentences = [
    isNoneSelected && "No cgroup is selected. cgroups.include says which are.",
    all > shown && `The busiest ${shown} of ${whole(all)}${ended ? `, of which ${whole(ended)} ended` : ""}.`,
    waiting && `${waiting === 1 ? "1 container waits" : `${whole(waiting)} containers wait`} for names from the kubelet's links in --path.container-logs.`,
    waiting && "Nothing that is counted meanwhile is lost.",
  ];
  return sentences.filter(Boolean).join(" ");
}

/** @param {Cgroups} scope @param {Reading} reading */
export function showCgroups(scope, reading) {
  const choice = chooseEvent("cgroup-event", scope, ["cycles", "task_clock_seconds"]);
  if (!choice) {
    fill($("cgroup-rates"));
    return fill($("cgroup-note"), "No event is counted per cgroup.");
  }
  const [cgroups, { unattributed }] = [shownCgroups(scope), scope];
  const top = highest([cgroups.at(0), unattributed].map((series) => series?.rates[choice.column]));
  // The sections of ratios and waits have the parts, and say more than their counts would.
  const ratios = [...scope.ratios.entries()].filter(([, { part_of }]) => !part_of);
  const ofShares = scope.ratios.filter(({ topdown, uneven, part_of }) => (topdown || part_of) && !uneven).map(({ events }) => events[0]);
  const others = scope.counted.filter((column) => column !== choice.column && ![...ofShares, ...scope.shown_elsewhere].includes(column));
  /** @param {HTMLElement} name @param {Line} line */
  const cells = (name, { rates, ratios: values }) => [
    name,
    [bar(rates[choice.column], top), figure(rates[choice.column], choice.event)],
    ...ratios.map(([i, ratio]) => ratioFigure(ratio, values[i])),
    ...others.map((column) => figure(rates[column], scope.events[column])),
  ];
  const rows = cgroups.map((cgroup) => cells(workload(cgroup), cgroup));
  if (unattributed) rows.push(cells(remainder(), unattributed));
  const titles = ["Cgroup", choice.name, ...ratios.map(([, { title }]) => title), ...others.map((column) => eventTitle(scope.events[column]))];
  fill($("cgroup-rates"), table(titles, rows, 1));
  fill($("cgroup-note"), absences(cgroups.length, scope, reading));
}
