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
# What a data source takes for the scrape interval, unless it is told.
DATA_SOURCE_INTERVAL = "15s"


def panels(board: Any) -> Iterator[Any]:
    return (panel for panel in board["panels"] if panel["type"] != "row")


def seconds(duration: str) -> int:
    return int(duration[:-1]) * {"s": 1, "m": 60}[duration[-1]]


@dataclass(frozen=True)
class Viewer:
    """A dashboard that is open at a time. A variable that is not `chosen` has its default."""

    prometheus: Prometheus
    name: str
    at: float
    chosen: Mapping[str, str]
    # Up to an hour, the range is too short to widen a step.
    range_seconds: int = RANGE_SECONDS
    data_source_interval: str = DATA_SOURCE_INTERVAL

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
                (_name(panel, answer["refId"], series), series["points"][-1][1])
                for answer in self.answers(panel)
                for series in answer["series"]
                if not _is_filtered_out(panel, series["labels"])
            ]
            if panel["title"] in shown or len(dict(values)) < len(values):
                raise ValueError(f"{panel['title']} repeats a name: {values}")
            shown[panel["title"]] = dict(values)
        return shown

    def answers(self, panel: Any) -> list[dict[str, Any]]:
        return [self._ask(panel, target) for target in panel.get("targets", [])]

    def span(self) -> dict[str, float]:
        return {"start": self.at - self.range_seconds, "end": self.at}

    def value(self, name: str) -> str:
        if name in self.chosen:
            return self.chosen[name]
        (variable,) = (v for v in BOARDS[self.name]["templating"]["list"] if v["name"] == name)
        if "current" not in variable:
            return next(iter(self._options(variable)), "")
        value = variable["current"]["value"]
        return str(variable["allValue"] if value == "$__all" else value)

    def _intervals(self, panel: Any, target: Any) -> tuple[int, int]:
        """The step and `$__rate_interval`. Only a query's own interval stands for the scrape's."""
        least = seconds(self._interpolate(panel.get("interval", self.data_source_interval)))
        interval = max(least, self.range_seconds // panel.get("maxDataPoints", self.range_seconds))
        scrape = seconds(self._interpolate(target.get("interval", self.data_source_interval)))
        step = scrape if "interval" in target else interval
        return step, max(interval + scrape, 4 * scrape)

    def _ask(self, panel: Any, target: Any) -> dict[str, Any]:
        step, window = self._intervals(panel, target)
        text = target["expr"].replace("$__rate_interval", f"{window}s")
        query = self._interpolate(text.replace("$__range", f"{self.range_seconds}s"))
        if target["range"]:
            data = self.prometheus.api("query_range", {"query": query, "step": step, **self.span()})
        else:
            data = self.prometheus.api("query", {"query": query, "time": self.at})
        series = [
            {
                "labels": one["metric"],
                "legend": _legend(target, one["metric"]),
                "points": [(at, float(value)) for at, value in one.get("values") or [one["value"]]],
            }
            for one in data["result"]
        ]
        return {"refId": target["refId"], "step": step, "series": series}

    def _options(self, variable: Any) -> list[str]:
        selector, label = variable["query"].removeprefix("label_values(")[:-1].rsplit(", ", 1)
        parameters = {"match[]": self._interpolate(selector), **self.span()}
        return sorted(self.prometheus.api(f"label/{label}/values", parameters))

    def _interpolate(self, text: str) -> str:
        return re.sub(r"\$([a-z_]+)", lambda found: self.value(found[1]), text)


def _legend(target: Any, labels: Labels) -> str:
    legend = target.get("legendFormat", "value")
    return re.sub(r"{{(\w+)}}", lambda found: labels.get(found[1], ""), legend)


def _is_filtered_out(panel: Any, labels: Labels) -> bool:
    return any(
        labels.get(rule["fieldName"]) == rule["config"]["options"]["value"]
        for step in panel.get("transformations", [])
        for rule in step["options"].get("filters", [])
    )


def _name(panel: Any, ref: str, series: Any) -> str:
    if panel["type"] != "table":
        return " ".join(series["legend"].split())
    titles = panel["transformations"][-1]["options"]["renameByName"]
    cells = [series["labels"][label] for label in titles if label in series["labels"]]
    column = titles[f"Value #{ref}" if len(panel["targets"]) > 1 else "Value"]
    return " ".join([*" ".join(cells).split(), "|", column])
