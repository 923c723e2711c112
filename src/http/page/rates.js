// Turns two readings into what was counted between them. It touches no element.

/**
 * @import {Labels, PmuEvent, Ratio, Reading, Row, Scope} from "./api.js"
 *
 * @typedef {number | null | undefined} Rate Null if not counted; undefined until there are two readings.
 *   A gauge has its level in place of a rate.
 * @typedef {{labels: Labels, ended: boolean, rates: Rate[]}} Series
 * @typedef {{scope: string, events: PmuEvent[], ratios: Ratio[], series: Map<string, Series>, unattributed: Series | undefined,
 *   coverage: Map<string, number[] | undefined>}} Interval What a scope counted between two readings.
 * @typedef {{cgroup: string, behind: Labels, rate: number}} Wait Seconds a second that `cgroup` waited behind another.
 * @typedef {{seconds: number | undefined, intervals: Interval[], waits: Wait[]}} Rates
 * @typedef {{seconds: number, includes: (time: number) => boolean}} Span From one reading to the next.
 */

/** A reload may give an old name to another event. @param {PmuEvent} event */
export const identity = (event) => JSON.stringify([event.name, event.input, event.counts_per_unit]);

/** @param {{labels: Labels}} row */
const keyOf = ({ labels }) => JSON.stringify(labels);

/** @param {Rate[]} rates */
export const known = (rates) => rates.filter((rate) => typeof rate === "number");

/** @param {Rate[]} rates */
export const highest = (rates) => known(rates).reduce((a, b) => Math.max(a, b), 0);

/** A sum that lacks a part would be too low, so it waits. @param {Rate[]} rates @returns {Rate} */
export function total(rates) {
  if (rates.includes(undefined)) return undefined;
  return rates.every((rate) => rate === null) ? null : known(rates).reduce((a, b) => a + b, 0);
}

/** @param {PmuEvent} event */
export const isCounting = ({ status }) => status === "counting" || status === "partial";

/** The events that are worth a column, with their places in a row. @param {Interval} interval */
export const counted = ({ events, series }) =>
  events
    .map((event, column) => ({ event, column }))
    .filter(({ event, column }) => isCounting(event) || [...series.values()].some(({ rates }) => rates[column] !== null));

/** @template T @param {Iterable<T>} items @param {(item: T) => string} key */
export function grouped(items, key) {
  /** @type {Map<string, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const group = groups.get(key(item));
    if (group) group.push(item);
    else groups.set(key(item), [item]);
  }
  return groups;
}

/**
 * Gives a function that finds what a row's totals were at the start of the span, in the row's own order.
 * @param {Scope} now
 * @param {Scope | undefined} before
 * @param {Span | undefined} span
 * @returns {(row: Row) => {counts: Rate[], coverage: (number[] | null | undefined)[]}}
 */
function startsOf(now, before, span) {
  const oldRows = new Map(before && [...before.rows, ...before.unattributed].map((row) => [keyOf(row), row]));
  const oldEvents = before?.events.map(identity) ?? [];
  const events = now.events.map((event) => oldEvents.indexOf(identity(event)));
  const groups = now.groups.map((group) => before?.groups.indexOf(group) ?? -1);
  return (row) => {
    const old = oldRows.get(keyOf(row));
    if (old?.since === row.since) return { counts: events.map((i) => old.counts[i]), coverage: groups.map((i) => old.coverage[i]) };
    // A brief job has done all its work by its first reading.
    const isNew = now.scope === "cgroup" && span?.includes(row.since);
    return isNew ? { counts: events.map(() => 0), coverage: groups.map(() => [0, 0]) } : { counts: [], coverage: [] };
  };
}

/**
 * @param {Scope} now
 * @param {Scope | undefined} before
 * @param {Span | undefined} span
 * @returns {Interval}
 */
function subtract(now, before, span) {
  const { scope, events, ratios, groups } = now;
  const startOf = startsOf(now, before, span);
  /** @type {Interval["coverage"]} */
  const coverage = new Map(groups.map((group) => [group, undefined]));
  /** @param {Row} row @returns {Series} */
  const seriesOf = (row) => {
    const start = startOf(row);
    groups.forEach((group, i) => {
      const [first, last] = [start.coverage[i], row.coverage[i]];
      if (first && last) coverage.set(group, (coverage.get(group) ?? [0, 0]).map((time, j) => time + last[j] - first[j]));
    });
    const rates = row.counts.map((count, i) => {
      const [first, { kind, counts_per_unit }] = [start.counts[i], events[i]];
      if (count === null) return null;
      if (kind === "gauge") return count / counts_per_unit;
      return span && typeof first === "number" && first <= count ? (count - first) / counts_per_unit / span.seconds : undefined;
    });
    return { labels: row.labels, ended: row.ended, rates };
  };
  const series = new Map(now.rows.map((row) => [keyOf(row), seriesOf(row)]));
  return { scope, events, ratios, series, unattributed: now.unattributed.map(seriesOf).at(0), coverage };
}

/** @param {Reading} now @param {Reading} before @param {Span} span @returns {Wait[]} */
function waitsBetween(now, before, span) {
  const oldPairs = new Map(before.contention.map((pair) => [keyOf(pair), pair]));
  return now.contention.flatMap((pair) => {
    const old = oldPairs.get(keyOf(pair));
    // An old pair that has only just been given a series brings its earlier wait with it.
    const first = old?.since === pair.since ? old.seconds : span.includes(pair.since) ? 0 : undefined;
    if (first === undefined || pair.seconds <= first) return [];
    const behind = Object.entries(pair.labels).flatMap(([name, value]) => (name.startsWith("behind_") ? [[name.replace("behind_", ""), value]] : []));
    return [{ cgroup: pair.labels.cgroup, behind: Object.fromEntries(behind), rate: (pair.seconds - first) / span.seconds }];
  });
}

/** @param {Reading} now @param {Reading} [before] @returns {Rates} */
export function between(now, before) {
  if (before?.started !== now.started || before.uptime >= now.uptime) {
    return { seconds: undefined, intervals: now.scopes.map((scope) => subtract(scope, undefined, undefined)), waits: [] };
  }
  /** @type {Span} */
  const span = { seconds: now.uptime - before.uptime, includes: (time) => before.time < time && time <= now.time };
  const intervals = now.scopes.map((scope) => subtract(scope, before.scopes.find((old) => old.scope === scope.scope), span));
  return { seconds: span.seconds, intervals, waits: waitsBetween(now, before, span) };
}

/** One series for each cgroup, which under `per_cpu` has a row for each CPU. @param {Interval} interval @param {number} column */
export function busiestFirst({ series, events }, column) {
  const cgroups = [...grouped(series.values(), ({ labels }) => labels.cgroup).values()].map((parts) => ({
    ...parts[0],
    parts,
    rates: events.map((_, i) => total(parts.map((row) => row.rates[i]))),
  }));
  /** Those that are gone, and did nothing, come last. @param {Series} cgroup */
  const weight = ({ rates, ended }) => rates[column] || (ended ? -2 : (rates[column] ?? -1));
  return cgroups.sort((a, b) => weight(b) - weight(a));
}
