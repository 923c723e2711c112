// The section of the uncore's rates.

import { $, el, fill, table } from "./elements.js";
import { figure } from "./figures.js";

/** @param {import("./api.js").Machine} uncore */
export function showUncore({ events, counted, rows: lines }) {
  // A list, not a grid: each PMU has few of the events.
  const rows = counted.flatMap((column) =>
    lines
      .filter(({ rates }) => rates[column] !== null)
      .map(({ labels, rates }) => [events[column].name, labels.pmu, labels.package, figure(rates[column], events[column])]),
  );
  fill($("uncore-rates"), table(["Event", "PMU", "Package", "Rate"], rows, 3) || el("p.note", "No uncore event is counted."));
}
