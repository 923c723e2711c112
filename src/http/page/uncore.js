// The section of the uncore's rates.

import { $, el, fill, table } from "./elements.js";
import { figure } from "./figures.js";
import { counted } from "./rates.js";

/** @import {Interval} from "./rates.js" */

/** @param {Interval} interval */
export function showUncore(interval) {
  // A list, not a grid: each PMU has few of the events.
  const rows = counted(interval).flatMap(({ event, column }) =>
    [...interval.series.values()]
      .filter(({ rates }) => rates[column] !== null)
      .map(({ labels, rates }) => [event.name, labels.pmu, labels.package, figure(rates[column], event)]),
  );
  fill($("uncore-rates"), table(["Event", "PMU", "Package", "Rate"], rows, 3) || el("p.note", "No uncore event is counted."));
}
