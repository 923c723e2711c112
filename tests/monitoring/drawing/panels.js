// Draws prepared panels with Grafana's components, on a grid of Grafana's measures.

import { dateTime, getFieldDisplayValues, outerJoinDataFrames, ThemeContext } from "@grafana/data";
import { BigValue, GlobalStyles, PanelChrome, TimeSeries } from "@grafana/ui";
import { TableNG } from "@grafana/ui/unstable";
import { createElement as h } from "react";

const [COLUMNS, CELL_HEIGHT, GAP] = [24, 30, 8];

function Message({ theme, text }) {
  const style = { display: "grid", placeItems: "center", height: "100%", textAlign: "center" };
  return h("div", { style: { ...style, color: theme.colors.text.secondary, fontSize: theme.typography.size.lg } }, text);
}

// The package's own join forgets the names, and with them the colours. The application's keeps them.
const preparePlotFrame = (frames) => outerJoinDataFrames({ frames, keepOriginIndices: true, keepDisplayNames: true });

const BODIES = {
  timeseries: ({ frames, options }, shared) =>
    h(TimeSeries, { ...shared, frames: frames.filter(({ length }) => length > 0), options, legend: options.legend, timeZone: "utc", preparePlotFrame }),
  table: ({ frames, options, fieldConfig }, shared) =>
    h(TableNG, { ...shared, data: frames[0], sortBy: options.sortBy, cellHeight: options.cellHeight, noValue: fieldConfig.defaults.noValue }),
  stat({ frames, options, fieldConfig }, shared) {
    const [{ display }] = getFieldDisplayValues({ ...options, data: frames, fieldConfig, theme: shared.theme, replaceVariables: String });
    return h(BigValue, { ...shared, ...options, value: display });
  },
  heatmap: ({ frames }, { theme }) => h(Message, { theme, text: `${frames.length} rows. Grafana's heat map is not on npm.` }),
};

function Body({ panel, ...shared }) {
  const hasContents = panel.frames.some((frame) => (panel.type === "table" ? frame.fields.length : frame.length) > 0);
  if (hasContents) return BODIES[panel.type](panel, shared);
  return h(Message, { theme: shared.theme, text: panel.fieldConfig.defaults.noValue ?? "No data" });
}

function Panel({ panel, pageWidth, theme, timeRange }) {
  const { x, y, w, h: rows } = panel.gridPos;
  const [across, down] = [(pageWidth - GAP) / COLUMNS, CELL_HEIGHT + GAP];
  const size = { width: Math.round(w * across) - GAP, height: rows * down - GAP };
  const style = { position: "absolute", left: GAP + Math.round(x * across), top: GAP + y * down, ...size };
  if (panel.type === "row") return h("h5", { style: { ...style, margin: 0, padding: 4 } }, panel.title);
  const chrome = { ...size, title: panel.title, description: panel.description, padding: panel.type === "table" ? "none" : "md" };
  const body = (width, height) => h(Body, { panel, width, height, theme, timeRange });
  return h("div", { id: `panel-${panel.id}`, style }, h(PanelChrome, chrome, body));
}

export const heightOf = (panels) => GAP + (CELL_HEIGHT + GAP) * Math.max(...panels.map(({ gridPos }) => gridPos.y + gridPos.h));

export function Dashboard({ panels, scene, theme }) {
  const raw = { from: dateTime(1000 * scene.from), to: dateTime(1000 * scene.to) };
  const shared = { pageWidth: scene.width, theme, timeRange: { ...raw, raw } };
  const drawn = panels.map((panel) => h(Panel, { key: panel.id, panel, ...shared }));
  return h(ThemeContext.Provider, { value: theme }, h(GlobalStyles), ...drawn);
}
