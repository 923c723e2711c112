// The status page: asks the exporter for readings, and shows what was counted between them.

import { $, control, el, fact, fill, prose, shaded, svg, table, titled } from "./elements.js";
import { ratioFigure, ratioTable, valueOf } from "./ratios.js";

/**
 * @typedef {import("./elements.js").Child} Child
 * @typedef {import("./ratios.js").Ratio} Ratio
 * @typedef {Record<string, string>} Labels
 * @typedef {{pmu: string, group: string, native: string, config: string, departure: string | null}} Placement
 * @typedef {{input: string, name: string, kind: string, unit: string, counts_per_unit: number, status: string,
 *   reason: string | null, placements: Placement[]}} PmuEvent
 * @typedef {{labels: Labels, counts: (number | null)[], coverage: (number[] | null)[]}} Row
 * @typedef {{scope: string, events: PmuEvent[], groups: string[], ratios: Ratio[], rows: Row[]}} Scope
 * @typedef {{version: string, time: number, engine: string | null, scopes: Scope[],
 *   cgroups: {tracked: number, ended: number, dropped: number} | null, reload_errors: Labels,
 *   otlp: {endpoint: string, protocol: string, failures: number, error: string | null} | null}} Reading
 * @typedef {{name: string, class: string, cpus: string | null, capabilities: string[],
 *   counters: {kind: string, disposition: string}[]}} Pmu
 * @typedef {{cpu: {id: string, type: string, brand: string | null, hypervisor: string | null, online: string},
 *   pmus: Pmu[], perf_event_paranoid: number | null, notes: string[]}} Info
 * @typedef {{name: string, aliases: string[], code: string | null, description: string}} Entry
 *
 * @typedef {number | null | undefined} Rate Null if not counted; undefined until there are two readings.
 *   A gauge has its level in place of a rate.
 * @typedef {{labels: Labels, rates: Rate[]}} Series
 * @typedef {{scope: string, events: PmuEvent[], ratios: Ratio[], series: Map<string, Series>,
 *   coverage: Map<string, number[] | undefined>}} Interval What a scope counted between two readings.
 */

const POLL_MS = 2000;
const PATIENCE_MS = 20000;
const HISTORY = 30;
const MOST_SPARKLINES = 16;
const MOST_CGROUPS = 15;
const MOST_RESULTS = 50;

// Rates

/** A reload may give an old name to another event. @param {PmuEvent} event */
const identity = (event) => JSON.stringify([event.name, event.input, event.counts_per_unit]);

/** @param {Labels} labels */
const keyOf = (labels) => JSON.stringify(labels);

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @param {Rate[]} rates */
const known = (rates) => rates.filter((rate) => typeof rate === "number");

/** @param {Rate[]} rates */
const highest = (rates) => known(rates).reduce((a, b) => Math.max(a, b), 0);

/**
 * @param {Scope} now
 * @param {Scope | undefined} before
 * @param {number} seconds
 * @returns {Interval} With a negative rate where a total went down.
 */
function subtract(now, before, seconds) {
  const oldRows = new Map(before?.rows.map((row) => [keyOf(row.labels), row]));
  const oldEvents = before?.events.map(identity) ?? [];
  const columns = now.events.map((event) => oldEvents.indexOf(identity(event)));
  /** @type {Interval} */
  const interval = {
    scope: now.scope,
    events: now.events,
    ratios: now.ratios,
    series: new Map(),
    coverage: new Map(now.groups.map((group) => [group, undefined])),
  };
  for (const { labels, counts, coverage } of now.rows) {
    const key = keyOf(labels);
    const old = oldRows.get(key);
    const rates = counts.map((count, i) => {
      if (count === null) return null;
      if (now.events[i].kind === "gauge") return count / now.events[i].counts_per_unit;
      const start = old?.counts[columns[i]];
      return typeof start === "number" ? (count - start) / now.events[i].counts_per_unit / seconds : undefined;
    });
    interval.series.set(key, { labels, rates });
    now.groups.forEach((group, i) => {
      const [end, start] = [coverage[i], before && old?.coverage[before.groups.indexOf(group)]];
      if (!end || !start || end.some((time, j) => time < start[j])) return;
      const times = interval.coverage.get(group) ?? [0, 0];
      interval.coverage.set(group, times.map((time, j) => time + end[j] - start[j]));
    });
  }
  return interval;
}

/**
 * @param {Reading} now
 * @param {Reading} [before]
 * @returns {Interval[]}
 */
function between(now, before) {
  const seconds = before ? now.time - before.time : 0;
  const oldScopes = before && seconds > 0 ? before.scopes : [];
  const intervals = now.scopes.map((scope) => subtract(scope, oldScopes.find((old) => old.scope === scope.scope), seconds));
  // A total that fell means a new start, so those that rose cannot be trusted either.
  const fell = intervals.some(({ series }) => [...series.values()].some(({ rates }) => known(rates).some((rate) => rate < 0)));
  return fell ? between(now) : intervals;
}

/** A sum that lacks a part would be too low, so it waits. @param {Rate[]} rates @returns {Rate} */
function total(rates) {
  if (rates.includes(undefined)) return undefined;
  return rates.every((rate) => rate === null) ? null : sum(known(rates));
}

// Figures

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
/** @type {Labels} */
const PER_SECOND = { "": "/s", seconds: "s/s", bytes: "B/s", joules: "W" };

/** @param {Rate} rate @param {PmuEvent} event */
function spell(rate, { unit, kind }) {
  if (rate === null) return "not counted";
  if (rate === undefined) return "…";
  const rounded = Number(rate.toPrecision(3));
  const power = unit === "seconds" ? 0 : Math.max(0, Math.min(5, Math.floor(Math.log10(rounded) / 3)));
  const digits = unit === "seconds" ? rate.toFixed(3) : threeDigits.format(rounded / 1000 ** power);
  const ending = PER_SECOND[unit] ?? `${unit}/s`;
  return `${digits} ${["", "k", "M", "G", "T", "P"][power]}${kind === "gauge" ? ending.replace(/\/s$/, "") : ending}`;
}

/** @param {Rate} rate @param {PmuEvent} event */
const figure = (rate, event) => el(typeof rate === "number" ? "span" : "span.absent", spell(rate, event));

/** @param {number} seconds Since 1970. */
const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString();

/** @param {PmuEvent} event */
const counts = ({ status }) => status === "counting" || status === "partial";

/** The events that are worth a column, with their places in a row. @param {Interval} interval */
const counted = ({ events, series }) =>
  events
    .map((event, column) => ({ event, column }))
    .filter(({ event, column }) => counts(event) || [...series.values()].some(({ rates }) => rates[column] !== null));

/**
 * Offers the counted events in a menu, and returns the chosen one.
 * @param {string} id
 * @param {Interval} interval
 * @param {string[]} favourites
 */
function choose(id, interval, favourites) {
  const [menu, choices] = [control(id), counted(interval)];
  const wanted = [menu.value, ...favourites].map((name) => choices.find(({ event }) => event.name === name));
  const choice = wanted.find(Boolean) ?? choices.at(0);
  fill(menu, ...choices.map(({ event }) => Object.assign(el("option", event.name), { value: event.name })));
  if (choice && menu.value !== choice.event.name) menu.value = choice.event.name;
  menu.disabled = !choice;
  return choice;
}

// Sections

/** @param {Reading} reading */
function showSummary({ version, time, engine, cgroups, otlp, reload_errors, scopes }) {
  const events = scopes.flatMap((scope) => scope.events);
  /** @param {PmuEvent[]} some */
  const distinct = (some) => new Set(some.map((event) => event.name)).size;
  fill($("version"), version);
  fill(
    $("summary"),
    fact("Events", `${distinct(events.filter(counts))} of ${distinct(events)} count`, `read at ${clock(time)}`),
    fact("Cgroups", cgroups ? `${cgroups.tracked} tracked` : "off", cgroups && `${cgroups.ended} ended, ${cgroups.dropped} dropped`),
    fact("Cgroup engine", engine),
    fact("OTLP push", otlp ? (otlp.error ? "failing" : "on") : "off", otlp && `${otlp.endpoint} (${otlp.protocol}), ${otlp.failures} failed`),
  );
  const problems = [
    ...Object.entries(reload_errors).map(([file, cause]) => [`${file} is saved but not in use. `, cause]),
    otlp?.error && ["The last OTLP push failed. ", otlp.error],
    cgroups?.dropped && [`Dropped cgroups: ${cgroups.dropped}. `, "They are selected but not counted; see cgroups.limit and the log."],
  ];
  fill($("problems"), ...problems.map((problem) => (problem ? el("p.alert", el("strong", problem[0]), problem[1]) : null)));
}

/** Oldest first, with a gap for each missing rate. @param {Rate[]} rates @param {number} top */
function sparkline(rates, top) {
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

/** @param {Labels} labels */
function place({ cpu, package: socket, core, l3, numa_node, core_type }) {
  const named = [["CPU", cpu], ["NUMA node", numa_node], ["package", socket], ["L3 cache", l3], ["core", core]].filter(([, id]) => id);
  const parts = named.map((part) => part.join(" "));
  return {
    long: (parts.join(", ") || "All CPUs") + (core_type ? ` (${core_type})` : ""),
    short: named.map(([, id]) => id).join(":") || core_type || "all",
  };
}

/** @param {Interval} host */
function showHost(host) {
  // The host's task-clock includes idle time, so it is flat.
  const choice = choose("host-event", host, ["instructions", "cycles", "context_switches"]);
  if (!choice) return fill($("host-rates"), el("p.note", "No event is counted on the host."));
  const { event, column } = choice;
  const view = control("host-view");
  if (!viewIsChosen) view.value = host.series.size > MOST_SPARKLINES ? "heat" : "lines";
  const isHeat = view.value === "heat";
  const shown = isHeat ? [host] : past;
  const columns = shown.map((interval) => interval?.events.map(identity).indexOf(identity(event)) ?? -1);
  const rows = [...host.series].map(([key, { labels, rates }]) => ({
    ...place(labels),
    rate: rates[column],
    trail: shown.map((interval, i) => interval?.series.get(key)?.rates[columns[i]]),
  }));
  const everyRate = rows.flatMap((row) => row.trail);
  const top = highest(everyRate);
  const items = rows.map(({ long, short, rate, trail }) => {
    if (!isHeat) return el("li", el("span.note", long), el("strong", figure(rate, event)), sparkline(trail, top));
    const cell = typeof rate === "number" ? shaded(el("li", short), rate, top) : el("li.absent", short);
    return titled(cell, `${long}: ${spell(rate, event)}`);
  });
  const scale = known(everyRate).length > 0 && el("span", " · Scale: 0", isHeat ? el("span.ramp") : " to ", spell(top, event));
  const legend = el("p.note", `Total: ${spell(total(rows.map((row) => row.rate)), event)}`, scale);
  fill($("host-rates"), el(`ul.${view.value}`, ...items), legend);
}

/** @param {Labels} labels */
function workloadName({ namespace, pod, container, unit, container_id, vm, machine, slurm_job, nomad_task, uid }) {
  const around = [vm ? `VM ${vm}` : machine, slurm_job && `job ${slurm_job}`, nomad_task, uid && `user ${uid}`];
  return [...around, namespace, pod, container, unit].filter(Boolean).join(" / ") || container_id?.slice(0, 12);
}

/** @param {Labels} labels */
function workload(labels) {
  const name = workloadName(labels);
  return name ? [prose(name), prose(labels.cgroup, "small")] : prose(labels.cgroup);
}

/** Under `per_cpu` a cgroup has a row for each CPU. @param {Interval} interval @param {number} column */
function busiestFirst({ series, events }, column) {
  /** @type {Map<string, Series[]>} */
  const byPath = new Map();
  for (const row of series.values()) {
    const siblings = byPath.get(row.labels.cgroup) ?? [];
    siblings.push(row);
    byPath.set(row.labels.cgroup, siblings);
  }
  const cgroups = [...byPath.values()].map((parts) => ({
    labels: parts[0].labels,
    parts,
    rates: events.map((_, i) => total(parts.map((row) => row.rates[i]))),
  }));
  return cgroups.sort((a, b) => (b.rates[column] ?? -1) - (a.rates[column] ?? -1));
}

/** @param {Interval} interval */
function showCgroups(interval) {
  const choice = choose("cgroup-event", interval, ["cycles", "task_clock_seconds"]);
  if (!choice) {
    fill($("cgroup-rates"));
    return fill($("cgroup-note"), "No event is counted per cgroup.");
  }
  const cgroups = busiestFirst(interval, choice.column);
  const top = cgroups.at(0)?.rates[choice.column] ?? 0;
  // The section of ratios has the parts, and says more than their counts would.
  const ratios = interval.ratios.filter(({ part_of }) => !part_of);
  const ofShares = interval.ratios.filter(({ topdown, uneven }) => topdown && !uneven).map(({ events }) => events[0]);
  const others = counted(interval).filter(({ column }) => column !== choice.column && !ofShares.includes(column));
  const rows = cgroups.slice(0, MOST_CGROUPS).map(({ labels, parts, rates }) => {
    const rate = rates[choice.column];
    return [
      workload(labels),
      [typeof rate === "number" && shaded(el("span.bar"), rate, top), figure(rate, choice.event)],
      ...ratios.map((ratio) => ratioFigure(ratio, valueOf(ratio, parts))),
      ...others.map(({ event, column }) => figure(rates[column], event)),
    ];
  });
  const titles = ["Cgroup", choice.event.name, ...ratios.map(({ title }) => title), ...others.map(({ event }) => event.name)];
  fill($("cgroup-rates"), table(titles, rows, 1));
  fill(
    $("cgroup-note"),
    cgroups.length === 0 && "No cgroup is selected. cgroups.include says which are.",
    cgroups.length > rows.length && `The busiest ${rows.length} of ${cgroups.length}.`,
  );
}

/** What the menu of the ratios offers: the host, the uncore and the busiest cgroups. @param {Interval} interval */
function subjectsOf(interval) {
  const { scope, events, ratios, series } = interval;
  if (scope !== "cgroup") return [{ key: scope, name: scope === "host" ? "All CPUs" : "Uncore", ratios, rows: [...series.values()] }];
  const column = events.findIndex(({ name }) => name === control("cgroup-event").value);
  const offered = busiestFirst(interval, column).filter(({ labels }, i) => i < MOST_CGROUPS || labels.cgroup === control("ratio-subject").value);
  const subjects = offered.map(({ labels, parts }) => ({ key: labels.cgroup, name: workloadName(labels) || labels.cgroup, ratios, rows: parts }));
  // By name, or the menu would move under the pointer.
  return subjects.sort((a, b) => a.name.localeCompare(b.name));
}

/** @param {Interval[]} intervals */
function showRatios(intervals) {
  const menu = control("ratio-subject");
  const subjects = intervals.filter(({ ratios }) => ratios.length > 0).flatMap(subjectsOf);
  const chosen = subjects.find(({ key }) => key === menu.value) ?? subjects.at(0);
  $("ratios").hidden = !chosen;
  if (!chosen) return;
  fill(menu, ...subjects.map(({ key, name }) => Object.assign(el("option", name), { value: key })));
  if (menu.value !== chosen.key) menu.value = chosen.key;
  fill($("ratio-table"), ratioTable(chosen.ratios, chosen.rows));
}

/** @param {Interval} interval */
function showUncore(interval) {
  // A list, not a grid: each PMU has few of the events.
  const rows = counted(interval).flatMap(({ event, column }) =>
    [...interval.series.values()]
      .filter(({ rates }) => rates[column] !== null)
      .map(({ labels, rates }) => [event.name, labels.pmu, labels.package, figure(rates[column], event)]),
  );
  fill($("uncore-rates"), table(["Event", "PMU", "Package", "Rate"], rows, 3) || el("p.note", "No uncore event is counted."));
}

/** @param {PmuEvent} event @param {Interval} interval @returns {Child[]} */
function coverageOf(event, { coverage }) {
  const groups = [...new Set(event.placements.map(({ group }) => group))].filter((group) => coverage.has(group));
  if (groups.length === 0) return [el("span.absent", counts(event) ? "never multiplexed" : "not counted")];
  const times = groups.map((group) => coverage.get(group));
  const [enabled, running] = [0, 1].map((i) => total(times.map((pair) => pair?.[i])));
  if (typeof enabled !== "number" || typeof running !== "number") return [el("span.absent", counts(event) ? "…" : "not counted")];
  if (enabled === 0) return [el("span.absent", "idle")];
  return [shaded(el("span.bar"), running, enabled), `${threeDigits.format((100 * running) / enabled)}%`];
}

/** @param {Interval[]} intervals */
function showEvents(intervals) {
  // Scopes in which an event fares alike share a row.
  /** @type {Map<string, {event: PmuEvent, scopes: Interval[]}>} */
  const alike = new Map();
  /** @type {Map<string, Set<string>>} */
  const reasons = new Map();
  for (const interval of intervals) {
    for (const event of interval.events) {
      const key = JSON.stringify(event);
      alike.set(key, { event, scopes: [...(alike.get(key)?.scopes ?? []), interval] });
      if (event.reason) reasons.set(event.reason, (reasons.get(event.reason) ?? new Set()).add(event.input));
    }
  }
  const rows = [...alike.values()].map(({ event, scopes }) => {
    /** @param {(placement: Placement) => string | null} part @param {string} tag */
    const lines = (part, tag = "div") => [...new Set(event.placements.map(part))].map((text) => text && titled(el(tag, text), text));
    const coverages = scopes.map((interval) => el("div", ...coverageOf(event, interval)));
    const differ = coverages.some((node) => !node.isEqualNode(coverages[0]));
    if (differ) coverages.forEach((node, i) => node.append(el("span.note", ` ${scopes[i].scope}`)));
    return [
      titled(el("div", event.input), `In metrics: ${event.name}`),
      [el(`span.status.${event.status}`, event.status), event.reason && el("sup", ` ${[...reasons.keys()].indexOf(event.reason) + 1}`)],
      scopes.map(({ scope }) => scope).join(", "),
      [...lines((p) => p.native, "div.prose"), ...lines((p) => p.departure && `Approximate: ${p.departure}`, "div.prose.note")],
      el("code", ...lines((p) => `${p.pmu} ${p.config}`)),
      lines((p) => p.group),
      differ ? coverages : coverages[0],
    ];
  });
  fill($("event-table"), table(["Event", "Status", "Scope", "Native event", "Code", "Group", "Coverage"], rows));
  fill($("reasons"), ...[...reasons].map(([reason, inputs]) => el("li", reason, el("small", [...inputs].join(", ")))));
  $("events").hidden = false;
}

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
  /** @type {Map<string, Pmu[]>} */
  const families = new Map();
  for (const pmu of pmus) {
    const family = pmu.class === "uncore" ? pmu.name.replace(/_\d+$/, "_*") : pmu.name;
    families.set(family, [...(families.get(family) ?? []), pmu]);
  }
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

// Talking to the exporter

/** @type {Reading | undefined} The reading that the next one is compared with. */
let baseline;
/** @type {Interval[]} */
let latest = [];
/** @type {(Interval | undefined)[]} The host's last intervals, for the sparklines. */
let past = [];
/** @type {Promise<Entry[]> | undefined} */
let catalog;
let viewIsChosen = false;
let hasInfo = false;
let isPolling = false;
let timer = 0;

/** @param {string} name */
async function get(name) {
  // `fetch` refuses a relative URL on a page whose own URL holds a password.
  const url = new URL(`api/v1/${name}`, location.origin + location.pathname);
  const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

/** @param {unknown} error */
const causeOf = (error) => (error instanceof Error ? error.message : String(error));

function showRates() {
  /** @type {[string, string, (interval: Interval) => void][]} */
  const sections = [["host", "host", showHost], ["cgroup", "cgroups", showCgroups], ["uncore", "uncore", showUncore]];
  for (const [scope, id, show] of sections) {
    const interval = latest.find((other) => other.scope === scope && other.events.length > 0);
    $(id).hidden = !interval;
    if (interval) show(interval);
  }
  showRatios(latest);
}

/** @param {Reading} reading */
function accept(reading) {
  showSummary(reading);
  // Requests within `min_read_interval` share a reading.
  if (reading.time === baseline?.time) return;
  latest = between(reading, baseline);
  past = [...(baseline ? past : []), latest.find(({ scope }) => scope === "host")].slice(-HISTORY);
  baseline = reading;
  showRates();
  showEvents(latest);
}

async function poll() {
  if (isPolling || document.hidden) return;
  clearTimeout(timer);
  isPolling = true;
  try {
    accept(await get("status"));
    $("lost").hidden = true;
    if (!hasInfo) await loadInfo();
  } catch (error) {
    // It may come back as a new process.
    baseline = undefined;
    hasInfo = false;
    fill($("lost"), el("strong", "The exporter cannot be reached"), ` (${causeOf(error)}). Any figures below are old. Trying again.`);
    $("lost").hidden = false;
  }
  isPolling = false;
  timer = window.setTimeout(poll, POLL_MS);
}

/** The rates are of use without it, so its failure stays in its section. */
async function loadInfo() {
  try {
    showInfo(await get("info"));
    hasInfo = true;
  } catch (error) {
    fill($("cpu-facts"), el("p.alert", `The CPU's description cannot be loaded (${causeOf(error)}).`));
  }
  $("cpu").hidden = false;
}

/** @param {Entry[]} entries */
function showResults(entries) {
  const query = control("query").value.trim().toLowerCase();
  const words = query.split(/\s+/);
  /** Lower is better: the very name, then words of a name, then words anywhere. @param {Entry} entry */
  const rank = ({ name, aliases, code, description }) => {
    const names = [name, ...aliases].map((text) => text.toLowerCase());
    const texts = [names.join(" "), [...names, code, description].join(" ").toLowerCase()];
    return [names.includes(query), ...texts.map((text) => words.every((word) => text.includes(word)))].indexOf(true);
  };
  const ranked = query ? entries.map((entry) => ({ entry, rank: rank(entry) })) : [];
  const found = ranked.filter((match) => match.rank >= 0).sort((a, b) => a.rank - b.rank);
  const rows = found.slice(0, MOST_RESULTS).map(({ entry }) => [
    [el("code", entry.name), prose(entry.aliases.join(", "), "small")],
    el("code", entry.code),
    prose(entry.description),
  ]);
  fill($("results"), table(["Event", "Code", "Description"], rows));
  const cut = found.length > rows.length ? `; these are the first ${rows.length}` : "";
  fill($("found"), query && `${found.length} of ${entries.length} events match${cut}.`);
}

async function search() {
  try {
    if (!catalog) fill($("found"), "Loading the events…");
    showResults(await (catalog ??= get("catalog")));
  } catch (error) {
    catalog = undefined;
    fill($("found"), `The events cannot be loaded (${causeOf(error)}). Type to try again.`);
  }
}

$("query").addEventListener("input", search);
$("host-view").addEventListener("change", () => (viewIsChosen = true));
for (const menu of document.querySelectorAll("select")) menu.addEventListener("change", showRates);
document.addEventListener("visibilitychange", () => {
  // A restart may have gone unseen in the meantime.
  baseline = undefined;
  poll();
});
poll();
