// Photographs the page of a real exporter, while small workloads run in cgroups made for it.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Exporter, launch, loadPaused, openTab } from "./harness.js";

const WIDTH = 1100;
const exporter = new Exporter([]);
const workloads = spawn("./workloads", ["./spin", exporter.root], { stdio: ["ignore", "pipe", "inherit"] });
const ended = once(workloads, "exit");
try {
  await Promise.race([once(workloads.stdout, "data"), ended]);
  exporter.configure({});
  await exporter.start();
  const browser = await launch();
  try {
    const { page } = await openTab(browser, exporter, { viewport: { width: WIDTH, height: 800 } });
    const poll = await loadPaused(page);
    for (const pause of [...Array(8).fill(500), 2000, 2000, 2000]) {
      await sleep(pause);
      await poll();
    }
    const last = await page.locator("#time").boundingBox();
    const clip = last ? { x: 0, y: 0, width: WIDTH, height: last.y + last.height + 10 } : undefined;
    await page.screenshot({ path: process.argv[2], fullPage: true, clip });
  } finally {
    await browser.close();
  }
} finally {
  workloads.kill();
  await ended;
  await exporter.remove();
}
