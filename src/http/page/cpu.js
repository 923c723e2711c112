// The section that describes the CPU and its PMUs.

import { Refusal, get, messageOf } from "./api.js";
import { $, el, fact, fill, grouped, prose, table } from "./elements.js";

/** @import {Info} from "./api.js" */

/** @type {number | undefined} The start of the process whose description is shown. */
let describedStart;

/** @param {Info} info */
function showInfo({ cpu, pmus, perf_event_paranoid, notes }) {
  const facts = [
    fact("Processor", cpu.brand),
    fact("Type", cpu.type),
    fact("ID", cpu.id),
    fact("Online CPUs", cpu.online),
    fact("Hypervisor", cpu.hypervisor),
    fact("perf_event_paranoid", perf_event_paranoid?.toString()),
  ];
  fill($("cpu-facts"), el("dl", ...facts), ...notes.map((note) => el("p.note", note)));
  // A server has a hundred uncore PMUs that differ in a number alone.
  const families = grouped(pmus, (pmu) => (pmu.class === "uncore" ? pmu.name.replace(/_\d+$/, "_*") : pmu.name));
  const rows = [...families].map(([family, members]) => {
    const [pmu] = members;
    const kinds = pmu.counters.map(({ kind, disposition }) => (disposition === "free" ? kind : `${kind} (${disposition})`));
    return [
      members.length > 1 ? `${family} (${members.length})` : pmu.name,
      pmu.class,
      prose([...new Set(members.map(({ cpus }) => cpus ?? "all"))].join(",")),
      [...new Set(kinds)].map((kind) => `${kinds.filter((other) => other === kind).length} ${kind}`).join(", "),
      prose(pmu.capabilities.join(", ")),
    ];
  });
  fill($("pmus"), table(["PMU", "Class", "CPUs", "Counters", "Capabilities"], rows));
}

/** The rates are of use without it, so its failure stays in this section. */
async function load() {
  try {
    showInfo(await get("info"));
  } catch (error) {
    fill($("cpu-facts"), el("p.alert", `The CPU's description cannot be loaded. ${messageOf(error)}`));
    // Right after each reading, a rate limit might refuse it every time.
    if (error instanceof Refusal && error.retryAfterMs) setTimeout(load, error.retryAfterMs);
    else describedStart = undefined;
  }
  $("cpu").hidden = false;
}

/** Asks once for each process. @param {number} started */
export function describeCpu(started) {
  if (started === describedStart) return;
  describedStart = started;
  load();
}
