// Puts a panel's frames through Grafana's transformations, defaults and overrides.
// Grafana's application fills the registries for those. It is not on npm, so this file does.

import * as grafana from "@grafana/data";
import { framesOf } from "./frames.js";

const { FieldConfigProperty, PanelPlugin } = grafana;
const always = () => true;
const isNumber = (field) => field.type === "number";
const option = (path, more) => ({ id: path, path, name: path, process: grafana.identityOverrideProcessor, shouldApply: always, ...more });

grafana.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(grafana.standardTransformers))].map((step) => ({ id: step.id, name: step.id, transformation: () => step })),
);
grafana.standardFieldConfigEditorRegistry.setInit(() => [
  option("displayName", { process: grafana.displayNameOverrideProcessor, settings: { expandTemplateVars: true } }),
  option("noValue", { process: grafana.stringOverrideProcessor }),
  ...["min", "max", "decimals"].map((path) => option(path, { shouldApply: isNumber })),
  ...["unit", "color", "thresholds", "mappings", "links"].map((path) => option(path)),
]);

/** `custom` has the type's own field options, with their defaults. */
function plugin(custom, disableStandardOptions) {
  const useCustomConfig = (builder) =>
    Object.entries(custom).forEach(([path, defaultValue]) => builder.addCustomEditor(option(path, { defaultValue })));
  return new PanelPlugin(null).useFieldConfig({ useCustomConfig, disableStandardOptions });
}

const unset = (...paths) => Object.fromEntries(paths.map((path) => [path, undefined]));
const PLUGINS = {
  timeseries: plugin({
    drawStyle: "line",
    lineWidth: 1,
    ...unset("lineStyle", "fillOpacity", "showPoints", "stacking", "axisSoftMax", "axisLabel"),
  }),
  table: plugin(unset("align", "cellOptions", "inspect", "width", "minWidth", "wrapText", "hideFrom.viz")),
  stat: plugin({}),
  // Of the standard options, a heat map takes only these two.
  heatmap: plugin({}, Object.values(FieldConfigProperty).filter((id) => id !== "links" && id !== "unit")),
};

/** Fills in `${...}` from the field, from the table's row, or from the dashboard. */
function replacer({ variables, from, to }) {
  return (text, scoped) =>
    text.replace(/\$\{([^}]+)\}/g, (whole, name) => {
      const { field, frame, rowIndex } = scoped?.__dataContext?.value ?? {};
      const last = name.split(".").at(-1);
      if (name.startsWith("__field.labels.")) return field.labels?.[last] ?? "";
      if (name.startsWith("__data.fields.")) {
        return encodeURIComponent(grafana.getFieldDisplayValuesProxy({ frame, rowIndex })[last]?.text ?? whole);
      }
      if (name === "__value.raw") return encodeURIComponent(field.values[rowIndex]);
      if (name === "__url_time_range") return `from=${1000 * from}&to=${1000 * to}`;
      const [variable, format] = name.split(":");
      return format === "queryparam" && variable in variables ? `var-${variable}=${variables[variable]}` : whole;
    });
}

export async function prepare(panel, scene, theme) {
  const steps = panel.transformations ?? [];
  // Grafana would skip it without a word.
  steps.forEach(({ id }) => grafana.standardTransformersRegistry.get(id));
  const plugin = PLUGINS[panel.type];
  const { options, fieldConfig } = grafana.getPanelOptionsWithDefaults({
    plugin,
    currentOptions: panel.options,
    currentFieldConfig: panel.fieldConfig,
  });
  const received = framesOf(panel);
  const data = await new Promise((next, error) => grafana.transformDataFrame(steps, received).subscribe({ next, error }));
  const { fieldConfigRegistry } = plugin;
  const replaceVariables = replacer(scene);
  const frames = grafana.applyFieldOverrides({ data, fieldConfig, fieldConfigRegistry, replaceVariables, theme, timeZone: "utc" });
  grafana.cacheFieldDisplayNames(frames);
  return { ...panel, options, fieldConfig, received, frames };
}
