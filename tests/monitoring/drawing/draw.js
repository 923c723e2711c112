// Reads a list of scenes from stdin, draws each in Chromium, and prints what they show.
// A scene with a `picture` is also photographed to that path.
/* global console, process, URL, window */

import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import { launch } from "./harness.js";

const PAGE = `<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="bundle.css">
<div id="dashboard"></div><script src="bundle.js"></script>`;
const FONTS = { "Inter-Regular.woff2": 400, "Inter-Medium.woff2": 500 };

/** Answers from files, so that the page needs no server. */
function serve(route) {
  const { pathname } = new URL(route.request().url());
  const [weight, icon] = [FONTS[pathname.split("/").at(-1)], pathname.split("/img/")[1]];
  if (pathname === "/") return route.fulfill({ contentType: "text/html", body: PAGE });
  let path = `.${pathname}`;
  if (weight) path = `${process.env.GRAFANA_MODULES}/@fontsource/inter/files/inter-latin-${weight}-normal.woff2`;
  if (icon) path = `${process.env.GRAFANA_MODULES}/@grafana/ui/dist/public/img/${icon}`;
  return route.fulfill({ path: new URL(path, import.meta.url).pathname });
}

const scenes = await json(process.stdin);
const browser = await launch();
try {
  const page = await browser.newPage({ locale: "en-GB" });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => ["error", "warning"].includes(message.type()) && faults.push(message.text()));
  await page.route("**", serve);
  await page.goto("http://dashboard.invalid/");
  const seen = [];
  for (const scene of scenes) {
    await page.setViewportSize({ width: scene.width, height: 800 });
    // One string crosses to the page much faster than its objects do.
    const shown = await page.evaluate((text) => window.show(text), JSON.stringify(scene));
    assert.deepEqual(faults, []);
    if (scene.picture) {
      await page.setViewportSize({ width: scene.width, height: shown.height });
      await page.waitForLoadState("networkidle");
      await page.screenshot({ path: scene.picture });
    }
    seen.push(shown);
  }
  console.log(JSON.stringify(seen));
} finally {
  await browser.close();
}
