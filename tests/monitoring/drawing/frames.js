// Turns Prometheus's answers into the frames that Grafana's data source hands to a panel.

const time = (values, interval) => ({ name: "Time", type: "time", config: { interval }, values });
const number = (name, values) => ({ name, type: "number", config: {}, values });
const frame = (refId, fields) => ({ refId, fields, length: fields[0]?.values.length ?? 0 });

function seriesFrames({ refId, step, series }) {
  if (series.length === 0) return [frame(refId, [])];
  return series.map(({ labels, legend, points }) => {
    const value = { ...number("Value", points.map(([, y]) => y)), labels, config: { displayNameFromDS: legend } };
    return frame(refId, [time(points.map(([x]) => 1000 * x), 1000 * step), value]);
  });
}

/** It has a field for each label that any of its own series has, and so none if it has no series. */
function tableFrame({ refId, series }, isAlone) {
  if (isAlone && series.length === 0) return frame(refId, []);
  const names = new Set(series.flatMap(({ labels }) => Object.keys(labels).sort()));
  return frame(refId, [
    time(series.map(({ points }) => 1000 * points[0][0])),
    ...[...names].map((name) => ({ name, type: "string", config: {}, values: series.map(({ labels }) => labels[name] ?? "") })),
    number(isAlone ? "Value" : `Value #${refId}`, series.map(({ points }) => points[0][1])),
  ]);
}

export function framesOf({ targets, answers }) {
  return answers.flatMap((answer, index) =>
    targets[index].format === "table" ? tableFrame(answer, answers.length === 1) : seriesFrames(answer),
  );
}
