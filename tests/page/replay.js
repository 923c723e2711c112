// Shows the page what the server derives from readings that are recorded or made up.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { INTERVAL, loadPaused } from "./harness.js";

/**
 * @typedef {{labels: Record<string, string>, since: number, ended: boolean, counts: (number | null)[], coverage: number[][]}} Row
 * @typedef {{scope: string, events: {name: string}[], ratios: import("./api.js").Ratio[], rows: Row[], unattributed: Row[]}} Scope
 * @typedef {{started: number, uptime: number, scopes: Scope[]}} Status An answer of `/api/v1/status`.
 */

/**
 * Answers the page as an exporter would whose readings `read` gives. Without one, the answer is a proxy's error.
 * @param {import("playwright-core").Page} page
 * @param {() => {started: number, uptime: number} | undefined} read
 */
export async function deriveFrom(page, read) {
  const given = new Map();
  await page.route(INTERVAL, (route) => {
    const [now, query] = [structuredClone(read()), new URL(route.request().url()).searchParams];
    if (!now) return route.fulfill({ status: 503 });
    const input = JSON.stringify([given.get(`${query.get("started")} ${query.get("since")}`), now, query.get("cgroup"), query.get("opened")]);
    given.set(`${now.started} ${now.uptime}`, now);
    return route.fulfill({ json: { ...now, ...JSON.parse(execFileSync(String(process.env.OVERVIEW), { input, encoding: "utf8" })) } });
  });
}

/**
 * Plays it up to the reading after the work, which took `seconds`.
 * @param {import("playwright-core").Page} page
 * @param {string} machine
 */
export async function replay(page, machine) {
  /** @type {{info: object, statuses: Status[]}} */
  const { info, statuses } = JSON.parse(fs.readFileSync(`recordings/${machine}.json`, "utf8"));
  let position = 0;
  await page.route("**/info", (route) => route.fulfill({ json: info }));
  await deriveFrom(page, () => statuses[position]);
  const again = await loadPaused(page);
  const next = () => {
    position++;
    return again();
  };
  await next();
  return { seconds: statuses[1].uptime - statuses[0].uptime, next, again };
}
