// The section of the ratios, for one subject at a time.

import { shortened, shownCgroups, workload } from "./cgroups.js";
import { $, control, el, fill, table, titled } from "./elements.js";
import { bar, ratioFigure } from "./figures.js";
import { choose } from "./menus.js";

/**
 * @import {Cgroups, Line, Machine, Ratio} from "./api.js"
 * @typedef {{key: string, name: string, ratios: Ratio[], values: Line["ratios"], cgroup?: Line}} Subject
 */

/** @type {Subject | undefined} */
let chosen;

/** Asks the exporter for the cgroup that is chosen, which need not stay among the busiest. */
export const chosenCgroup = () => chosen?.cgroup && { cgroup: chosen.cgroup.id };

/** A line for each ratio, with a part indented under its whole. @param {Subject} subject */
function ratioTable({ ratios, values }) {
  const lines = ratios.map((ratio, i) => {
    const value = values[i];
    const isPart = ratios.some(({ name }) => name === ratio.part_of);
    return [
      el(isPart ? "div.part" : "div", ratio.title),
      [ratio.unit === "share" && bar(value, 1), ratioFigure(ratio, value)],
      titled(el(ratio.meaning ? "div.note" : "div.prose.note", ratio.meaning ?? ratio.formula), `${ratio.name} = ${ratio.formula}`),
    ];
  });
  return table(["Ratio", "Value", "Meaning"], lines);
}

/** The whole, and each type of core of a hybrid CPU. @param {Machine} machine @returns {Subject[]} */
const partsOfMachine = ({ scope, ratios, wholes }) =>
  wholes.map(([type, values]) =>
    type ? { key: `${scope} ${type}`, name: `All CPUs (${type})`, ratios, values } : { key: scope, name: scope === "host" ? "All CPUs" : "Uncore", ratios, values });

/** The busiest, the one that is chosen, and the remainder. @param {Cgroups} scope @returns {Subject[]} */
function cgroupsOnOffer(scope) {
  const { ratios, cgroups, unattributed } = scope;
  const picked = Object.values(cgroups).filter(({ labels }) => labels.cgroup === control("ratio-subject").value);
  const subjects = [...new Set([...shownCgroups(scope), ...picked])].map((cgroup) => {
    const name = shortened(cgroup.name) + (cgroup.ended ? " (ended)" : "");
    return { key: cgroup.labels.cgroup, name, ratios, values: cgroup.ratios, cgroup };
  });
  // By name, or the menu would move under the pointer.
  subjects.sort((a, b) => a.name.localeCompare(b.name));
  return unattributed ? [...subjects, { key: "unattributed", name: "Unattributed", ratios, values: unattributed.ratios }] : subjects;
}

/** @param {(Machine | Cgroups)[]} scopes */
export function showRatios(scopes) {
  const withRatios = scopes.filter(({ ratios }) => ratios.length > 0);
  chosen = choose("ratio-subject", withRatios.flatMap((scope) => ("wholes" in scope ? partsOfMachine(scope) : cgroupsOnOffer(scope))));
  $("ratios").hidden = !chosen;
  // A closed menu cuts a long name short.
  fill($("ratio-name"), chosen?.cgroup && workload(chosen.cgroup));
  fill($("ratio-table"), chosen && ratioTable(chosen));
}
