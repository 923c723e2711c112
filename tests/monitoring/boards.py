"""Reads the dashboards, and asks their queries as Grafana would."""

import json
import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from harness import REPO, Labels, Prometheus

BOARDS: dict[str, Any] = {
    path.stem: json.loads(path.read_text()) for path in (REPO / "dashboards").glob("*.json")
}
RANGE_SECONDS = 600


def panels(board: Any) -> Iterator[Any]:
    return (panel for panel in board["panels"] if panel["type"] != "row")


@dataclass(frozen=True)
class Viewer:
    """A dashboard that is open at a time. A variable that is not `chosen` has its default."""

    prometheus: Prometheus
    name: str
    at: float
    chosen: Mapping[str, str]

    def options(self) -> dict[str, list[str]]:
        variables = BOARDS[self.name]["templating"]["list"]
        return {v["name"]: self._options(v) for v in variables if v["type"] == "query"}

    def shown(self, only: Container[str] | None = None) -> dict[str, dict[str, float]]:
        """Each panel's last values: by legend, or in a table by labels and column."""
        shown: dict[str, dict[str, float]] = {}
        for panel in panels(BOARDS[self.name]):
            if only is not None and panel["title"] not in only:
                continue
            values = [
                (_name(panel, target, labels), value)
                for target in panel["targets"]
                for labels, value in self._ask(target)
            ]
            if panel["title"] in shown or len(dict(values)) < len(values):
                raise ValueError(f"{panel['title']} repeats a name: {values}")
            shown[panel["title"]] = dict(values)
        return shown

    def _ask(self, target: Any) -> list[tuple[Labels, float]]:
        query = self._interpolate(target["expr"])
        if not target["range"]:
            return self.prometheus.query(query, self.at)
        parameters = {"query": query, "step": 60, **self._span()}
        result = self.prometheus.api("query_range", parameters)["result"]
        return [(series["metric"], float(series["values"][-1][1])) for series in result]

    def _options(self, variable: Any) -> list[str]:
        selector, label = variable["query"].removeprefix("label_values(")[:-1].rsplit(", ", 1)
        parameters = {"match[]": self._interpolate(selector), **self._span()}
        return sorted(self.prometheus.api(f"label/{label}/values", parameters))

    def _span(self) -> dict[str, float]:
        return {"start": self.at - RANGE_SECONDS, "end": self.at}

    def _interpolate(self, query: str) -> str:
        return re.sub(r"\$([a-z_]+)", lambda found: self._value(found[1]), query)

    def _value(self, name: str) -> str:
        given = {"__rate_interval": "5m", "__range": f"{RANGE_SECONDS}s", **self.chosen}
        if name in given:
            return given[name]
        (variable,) = (v for v in BOARDS[self.name]["templating"]["list"] if v["name"] == name)
        if "current" not in variable:
            return next(iter(self._options(variable)), "")
        value = variable["current"]["value"]
        return str(variable["allValue"] if value == "$__all" else value)


def _name(panel: Any, target: Any, labels: Labels) -> str:
    if panel["type"] == "table":
        columns = panel["transformations"][-1]["options"]
        field = f"Value #{target['refId']}" if len(panel["targets"]) > 1 else "Value"
        cells = [labels[key] for key in sorted(labels) if key not in columns["excludeByName"]]
        return " ".join([*cells, "|", columns["renameByName"][field]])
    legend = target.get("legendFormat", "value")
    return " ".join(re.sub(r"{{(\w+)}}", lambda found: labels.get(found[1], ""), legend).split())
