// A small chart of the recent past.

import { svg } from "./elements.js";

/** @import {Rate} from "./api.js" */

/** Oldest first, with a gap for each missing rate. @param {(Rate | undefined)[]} rates @param {number} top */
export function sparkline(rates, top) {
  const step = 100 / Math.max(1, rates.length - 1);
  /** @type {string[][][]} */
  const runs = [];
  rates.forEach((rate, i) => {
    if (typeof rate !== "number") return;
    if (typeof rates[i - 1] !== "number") runs.push([]);
    runs.at(-1)?.push([100 - (rates.length - 1 - i) * step, 100 - (top > 0 ? (100 * rate) / top : 0)].map((n) => n.toFixed(1)));
  });
  const chart = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" });
  chart.append(
    svg("path", { d: runs.map((run) => `M${run[0][0]},100L${run.join(" ")}V100Z`).join("") }),
    svg("path", { class: "stroke", d: runs.map((run) => `M${run[0]}L${run.join(" ")}`).join("") }),
  );
  return chart;
}
