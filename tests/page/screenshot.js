// Photographs the page of a real exporter, while small workloads run in cgroups made for it.

import { CONTAINER, Exporter, launch, loadPaused, openTab } from "./harness.js";

const [BUILD, QUEUE] = ["/system.slice/build.service", "/system.slice/queue.service"];
const exporter = new Exporter([CONTAINER, BUILD, QUEUE]);
try {
  exporter.configure({
    events: ["cycles", "instructions", { set: "contention" }, "context-switches", "page-faults"],
  });
  await exporter.start();
  const browser = await launch();
  try {
    const { page } = await openTab(browser, exporter, { viewport: { width: 1100, height: 800 } });
    const poll = await loadPaused(page);
    for (let i = 0; i < 30; i++) {
      const wave = 1.2 + Math.sin(i / 2.5);
      await Promise.all([
        exporter.spin("cpu", 150, CONTAINER),
        exporter.spin("faults", 10000, BUILD),
        exporter.spin("pingpong", Math.round(4000 * wave), QUEUE),
      ]);
      await poll();
    }
    const last = await page.locator("#waits").boundingBox();
    const clip = last ? { x: 0, y: 0, width: 1100, height: last.y + last.height + 10 } : undefined;
    await page.screenshot({ path: process.argv[2], fullPage: true, clip });
  } finally {
    await browser.close();
  }
} finally {
  await exporter.remove();
}
