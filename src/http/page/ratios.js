// The section of the ratios, for one subject at a time.

import { BUSIEST, shownCgroups } from "./cgroups.js";
import { $, control, el, fill, table, titled } from "./elements.js";
import { bar, ratioFigure } from "./figures.js";
import { valueOf } from "./formulas.js";
import { choose } from "./menus.js";
import { workload, workloadName } from "./names.js";
import { grouped } from "./rates.js";

/**
 * @import {Ratio} from "./api.js"
 * @import {Interval, Series} from "./rates.js"
 * @typedef {{key: string, name: string, ratios: Ratio[], rows: Series[], cgroup?: Series}} Subject
 */

/** A line for each ratio, with a part indented under its whole. @param {Subject} subject */
function ratioTable({ ratios, rows }) {
  const lines = ratios.map((ratio) => {
    const value = valueOf(ratio, rows);
    const isPart = ratios.some(({ name }) => name === ratio.part_of);
    return [
      el(isPart ? "div.part" : "div", ratio.title),
      [ratio.unit === "share" && bar(value, 1), ratioFigure(ratio, value)],
      titled(el(ratio.meaning ? "div.note" : "div.prose.note", ratio.meaning ?? ratio.formula), `${ratio.name} = ${ratio.formula}`),
    ];
  });
  return table(["Ratio", "Value", "Meaning"], lines);
}

/** The whole, and each type of core of a hybrid CPU. @param {Interval} interval @returns {Subject[]} */
function partsOfMachine({ scope, ratios, series }) {
  const rows = [...series.values()];
  const types = [...grouped(rows.filter(({ labels }) => labels.core_type), ({ labels }) => labels.core_type)];
  return [
    { key: scope, name: scope === "host" ? "All CPUs" : "Uncore", ratios, rows },
    ...types.map(([type, rows]) => ({ key: `${scope} ${type}`, name: `All CPUs (${type})`, ratios, rows })),
  ];
}

/** The busiest, the one that is chosen, and the remainder. @param {Interval} interval @returns {Subject[]} */
function cgroupsOnOffer(interval) {
  const { ratios, unattributed } = interval;
  const offered = shownCgroups(interval).filter(({ labels }, i) => i < BUSIEST || labels.cgroup === control("ratio-subject").value);
  const subjects = offered.map((cgroup) => {
    const name = workloadName(cgroup.labels) + (cgroup.ended ? " (ended)" : "");
    return { key: cgroup.labels.cgroup, name, ratios, rows: cgroup.parts, cgroup };
  });
  // By name, or the menu would move under the pointer.
  subjects.sort((a, b) => a.name.localeCompare(b.name));
  return unattributed ? [...subjects, { key: "unattributed", name: "Unattributed", ratios, rows: [unattributed] }] : subjects;
}

/** @param {Interval[]} intervals */
export function showRatios(intervals) {
  const withRatios = intervals.filter(({ ratios }) => ratios.length > 0);
  const chosen = choose("ratio-subject", withRatios.flatMap((interval) => (interval.scope === "cgroup" ? cgroupsOnOffer : partsOfMachine)(interval)));
  $("ratios").hidden = !chosen;
  // A closed menu cuts a long name short.
  fill($("ratio-name"), chosen?.cgroup && workload(chosen.cgroup));
  fill($("ratio-table"), chosen && ratioTable(chosen));
}
