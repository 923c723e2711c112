// Shows the page a recording in place of the exporter's answers.

import fs from "node:fs";
import { loadPaused } from "./harness.js";

/**
 * Plays it up to the reading after the work, which took `seconds`.
 * @param {import("playwright-core").Page} page
 * @param {string} machine
 */
export async function replay(page, machine) {
  /** @type {{info: object, statuses: import("./api.js").Reading[]}} */
  const { info, statuses } = JSON.parse(fs.readFileSync(`recordings/${machine}.json`, "utf8"));
  let position = 0;
  await page.route("**/info", (route) => route.fulfill({ json: info }));
  await page.route("**/status", (route) => route.fulfill({ json: statuses[position] }));
  const again = await loadPaused(page);
  const next = () => {
    position++;
    return again();
  };
  await next();
  return { seconds: statuses[1].uptime - statuses[0].uptime, next, again };
}
