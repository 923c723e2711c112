// The script of the page: `show` draws a scene, and answers with what is then to be seen.
/* global document, performance, requestAnimationFrame, window */

import { createTheme } from "@grafana/data";
import { createElement } from "react";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";
import { observe } from "./observe.js";
import { Dashboard, heightOf } from "./panels.js";
import { prepare } from "./prepare.js";

const theme = createTheme({ colors: { mode: "dark" } });
const nextFrame = () => new Promise(requestAnimationFrame);
const root = createRoot(document.getElementById("dashboard"));
const render = (panels, scene) => flushSync(() => root.render(createElement(Dashboard, { panels, scene, theme })));

/** A graph is drawn only after its legend was measured. */
const isDrawn = ({ id, type, frames }) =>
  type !== "timeseries" || frames.every(({ length }) => length === 0) || document.querySelector(`#panel-${id} canvas`);

window.show = async (json) => {
  const scene = JSON.parse(json);
  // Tables measure their text, so the font must be there first.
  render([], scene);
  await Promise.all([400, 500].map((weight) => document.fonts.load(`${weight} 14px Inter`)));

  const start = performance.now();
  const panels = await Promise.all(scene.panels.map((panel) => (panel.type === "row" ? panel : prepare(panel, scene, theme))));
  render(panels, scene);
  do await nextFrame();
  while (!panels.every(isDrawn));
  await nextFrame();
  const seconds = (performance.now() - start) / 1000;

  const seen = panels.filter(({ type }) => type !== "row").map((panel) => [panel.title, observe(panel)]);
  return { seconds, height: heightOf(panels), panels: Object.fromEntries(seen) };
};
