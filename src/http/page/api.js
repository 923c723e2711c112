// The exporter's JSON, and how to ask for it.

/**
 * @typedef {Record<string, string>} Labels
 * @typedef {{pmu: string, group: string, native: string, config: string, departure: string | null}} Placement
 * @typedef {{input: string, name: string, kind: string, unit: string, counts_per_unit: number, status: string,
 *   reason: string | null, placements: Placement[]}} PmuEvent
 * @typedef {{name: string, title: string, meaning: string | null, unit: string, formula: string, events: number[],
 *   part_of: string | null, topdown: boolean, uneven: boolean}} Ratio
 * @typedef {number | "pending" | null} Rate Null if not counted. A gauge has its level in place of a rate.
 * @typedef {{id: string, labels: Labels, name: string, short_name: string, ended: boolean, rates: Rate[], ratios: (number | null)[],
 *   allowance?: string, longest_wait?: string}} Line
 * @typedef {{name: string, title: string, meaning: string}} TimePart
 * @typedef {{rates: (number | null)[], shares: (number | null)[], scale: number, complete: boolean}} TimeBar
 * @typedef {{scope: string, events: PmuEvent[], counted: number[], coverage: (number | "whole" | "pending" | "idle")[], ratios: Ratio[]}} Scope
 * @typedef {Scope & {rows: Line[], totals: Rate[], wholes: [string, Line["ratios"]][]}} Machine
 * @typedef {Scope & {cgroups: Record<number, Line>, unattributed: Line | null, busiest: number[][], all: number, ended: number,
 *   time: {parts: TimePart[], counted: string[], most: [number, TimeBar][], unattributed: TimeBar | null} | null, shown_elsewhere: number[],
 *   waiting: {event: number, all: number | null, longest: [number, [string, number][]][]} | null}} Cgroups
 * @typedef {Pick<Line, "id" | "name" | "labels" | "ended">} Named
 * @typedef {{kind: string, seconds: number, share: number, evidence: string[], remedy: string}} Cause
 * @typedef {Named & {verdict: string, summary: string, causes: Cause[], notes: string[], next: string | null,
 *   not_seen: string[], bar: TimeBar, allowance: string | null}} Verdict
 * @typedef {{seconds: number, parts: TimePart[], workloads: Record<string, Verdict>, held_back: string[], unknown: string[],
 *   counts: Partial<Record<string, number>>, refusal: string | null}} Verdicts
 * @typedef {{version: string, time: number, started: number, uptime: number, seconds: number | null, min_read_interval: number,
 *   engine: string | null, engine_fallback_reason: string | null, scopes: (Machine | Cgroups)[], verdicts: Verdicts | null,
 *   cgroups: {tracked: number, waiting: number, ended: number, dropped: number} | null,
 *   cgroups_error: string | null, cgroups_drop_reason: string | null, reload_errors: Labels,
 *   otlp: {endpoint: string, protocol: string, failures: number, error: string | null, warning?: string | null} | null}} Reading
 * @typedef {{name: string, class: string, cpus: string | null, capabilities: string[],
 *   counters: {kind: string, disposition: string}[]}} Pmu
 * @typedef {{cpu: {id: string, type: string, brand: string | null, hypervisor: string | null, online: string},
 *   pmus: Pmu[], perf_event_paranoid: number | null, notes: string[]}} Info
 * @typedef {{name: string, aliases: string[], code: string | null, description: string, available: boolean,
 *   reason: string | null}} Entry
 * @typedef {{total: number, available: number, events: Entry[], hint: string | null}} Found
 */

const PATIENCE_MS = 20000;

/** An answer other than the JSON. Its message is a sentence for people. */
export class Refusal extends Error {
  /** @param {Response} response */
  constructor({ status, headers }) {
    /** @type {Record<number, string>} */
    const known = {
      200: "The answer is not the exporter's; a proxy may want you to sign in",
      401: "The user name or password is no longer accepted; reload the page to sign in",
      403: "A proxy forbids the request",
      429: "There are too many requests for the rate limit",
    };
    const other = status >= 502 && status <= 504 ? "A proxy cannot reach the exporter" : "The exporter answers with an error";
    super(`${known[status] ?? other} (HTTP ${status}).`);
    this.status = status;
    this.retryAfterMs = 1000 * (Number(headers.get("Retry-After")) || 0);
  }
}

/** Whatever it throws has a sentence as its message. @param {string} path */
export async function get(path) {
  // `fetch` refuses a relative URL on a page whose own URL holds a password.
  const url = new URL(`api/v1/${path}`, location.origin + location.pathname);
  try {
    // With this header, a password that has changed is refused at once, and the browser shows no dialog.
    const headers = { "X-Requested-With": "status page" };
    const response = await fetch(url, { headers, cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!response.ok || !response.headers.get("Content-Type")?.includes("json")) throw new Refusal(response);
    return await response.json();
  } catch (error) {
    if (error instanceof Refusal) throw error;
    const isTimeout = error instanceof Error && error.name === "TimeoutError";
    throw new Error(isTimeout ? "The exporter does not answer." : `The exporter cannot be reached (${messageOf(error)}).`, { cause: error });
  }
}

/** @param {PmuEvent} event */
export const isCounting = ({ status }) => status === "counting" || status === "partial";

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
