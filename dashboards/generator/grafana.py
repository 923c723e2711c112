"""Grafana's dashboard JSON: panels, variables and layout."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

Json = dict[str, object]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
GRID_WIDTH = 24
TAG = "pmu-exporter"
FIDELITY = " ({{fidelity}})"


@dataclass(frozen=True)
class Panel:
    model: Json
    height: int = 8
    # A share of its line.
    weight: int = 1


def panel_model(
    kind: str,
    title: str,
    description: str,
    targets: Sequence[Json],
    options: Json,
    defaults: Json,
    overrides: Sequence[Json] = (),
) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": DATASOURCE,
        "targets": [
            {"refId": ref, "datasource": DATASOURCE, **target}
            for ref, target in zip(ascii_uppercase, targets, strict=False)
        ],
        "options": options,
        "fieldConfig": {"defaults": defaults, "overrides": list(overrides)},
    }


def query_target(query: str, *, instant: bool = False) -> Json:
    # `$__rate_interval` spans four of this interval. A panel's own would not change that.
    return {"expr": query, "interval": "$scrape", "instant": instant, "range": not instant}


def _over_time(queries: Mapping[str, str]) -> list[Json]:
    return [query_target(query) | {"legendFormat": legend} for legend, query in queries.items()]


def _needed_events(queries: Mapping[str, str]) -> str:
    """Those that all of a panel's queries need."""
    metric = r"pmu_(?:host|cgroup|uncore)_(\w+?)(?:_seconds|_cores)?(?:_total|_count|_bucket)?\b"
    needs = [set(re.findall(metric, query)) for query in queries.values()]
    return ", ".join(sorted(set.intersection(*needs))).replace("_", "-")


def _why_empty(queries: Mapping[str, str]) -> str:
    if all("pmu_coverage_" in query for query in queries.values()):
        return "No hardware event is counted here"
    if all("pmu_contention_" in query for query in queries.values()):
        return "No wait behind a neighbour. Needs the default events, or set: time"
    events = _needed_events(queries)
    return f"No data. Needs {events}: see 'Events that are not counted'" if events else "No data"


def override(matcher: str, field: str, properties: Json) -> Json:
    return {
        "matcher": {"id": matcher, "options": field},
        "properties": [{"id": key, "value": value} for key, value in properties.items()],
    }


def _dashed_if_approximate(legend: str) -> list[Json]:
    """A colour follows the whole name, so the fidelity moves from there to the line's style."""
    name = re.sub(r"{{(\w+)}}", r"${__field.labels.\1}", legend.removesuffix(FIDELITY))
    dashes = {"fill": "dash", "dash": [10, 10]}
    return [
        override("byRegexp", r".* \(approximate\)", {"custom.lineStyle": dashes}),
        override(
            "byType", "number", {"displayName": name, "custom.axisLabel": "Dashed: approximate"}
        ),
    ]


def graph(
    title: str,
    description: str,
    unit: str,
    queries: Mapping[str, str],
    *,
    of_subjects: bool = False,
    stacked: bool = False,
    colours: Mapping[str, str] | None = None,
    empty: str = "",
    axis: str = "",
) -> Panel:
    """`queries` maps legends to PromQL. `stacked` is for the parts of a whole.

    The lines `of_subjects` are nodes or workloads. Each has a colour by its name, since its place
    differs from graph to graph. Other lines may have `colours`, by a pattern for their name.
    """
    options: Json = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    custom: Json = {"fillOpacity": 0, "showPoints": "never", "lineWidth": 2}
    # Or else a tooltip would give the text of an empty panel for each line that has a gap.
    overrides = [override("byType", "number", {"noValue": None})]
    if stacked:
        # An outline would show the colour of a part that is 0.
        custom |= {"fillOpacity": 85, "lineWidth": 0, "stacking": {"mode": "normal"}}
    if stacked and unit == "percentunit":
        custom["axisSoftMax"] = 1
    if axis:
        # As a default, it would label the axis of time too.
        overrides.append(override("byType", "number", {"custom.axisLabel": axis}))
    for name, colour in (colours or {}).items():
        fixed = {"mode": "fixed", "fixedColor": colour}
        overrides.append(override("byRegexp", rf"{name}( \(\w+\))?", {"color": fixed}))
    if of_subjects and any(legend.endswith(FIDELITY) for legend in queries):
        (legend,) = queries
        overrides += _dashed_if_approximate(legend)
    defaults: Json = {
        "unit": unit,
        "min": 0,
        "noValue": empty or _why_empty(queries),
        "color": {"mode": "palette-classic-by-name" if of_subjects else "palette-classic"},
        "custom": custom,
    }
    targets = _over_time(queries)
    model = panel_model("timeseries", title, description, targets, options, defaults, overrides)
    return Panel(model, height=10 if of_subjects else 8)


def heat_map(title: str, description: str, unit: str, legend: str, query: str) -> Panel:
    """A row for each series."""
    options: Json = {
        "calculate": False,
        "rowsFrame": {"layout": "unknown"},
        "cellGap": 1,
        "cellValues": {"unit": unit},
        "color": {
            "mode": "scheme",
            "scheme": "Viridis",
            "steps": 64,
            "min": 0,
            "reverse": False,
            "exponent": 0.5,
            "fill": "dark-orange",
        },
        "exemplars": {"color": "red"},
        "legend": {"show": True},
        "showValue": "never",
        "tooltip": {"mode": "single"},
        "yAxis": {"axisPlacement": "left"},
    }
    queries = {legend: query}
    # Grafana drops a heat map's text for no data, so the title says what it needs.
    title += f" (needs {_needed_events(queries) or 'a hardware event'})"
    model = panel_model("heatmap", title, description, _over_time(queries), options, {"unit": unit})
    return Panel(model | {"maxDataPoints": 120}, height=10)


def stat(title: str, description: str, query: str, *, alarming: bool = False) -> Panel:
    """A present count. An `alarming` one turns red above 0."""
    options: Json = {
        "reduceOptions": {"calcs": ["lastNotNull"]},
        "orientation": "auto",
        "colorMode": "value" if alarming else "none",
        "graphMode": "none",
        "justifyMode": "auto",
        "textMode": "value",
        "wideLayout": True,
        "showPercentChange": False,
        "percentChangeColorMode": "standard",
    }
    steps = [{"color": "green", "value": None}, {"color": "red", "value": 1}]
    defaults: Json = {
        "unit": "none",
        "decimals": 0,
        "color": {"mode": "thresholds"},
        "thresholds": {"mode": "absolute", "steps": steps},
    }
    target = query_target(query, instant=True)
    return Panel(panel_model("stat", title, description, [target], options, defaults), height=4)


def label_variable(label: str, description: str, selector: str, *, multi: bool = True) -> Json:
    variable: Json = {
        "type": "query",
        "name": label,
        "label": label.capitalize(),
        "description": description,
        "datasource": DATASOURCE,
        "query": f"label_values({selector}, {label})",
        "refresh": 2,
        "sort": 1,
        "multi": multi,
        "includeAll": multi,
    }
    if multi:
        # Unlike a list of the values, this also matches a series that lacks the label.
        variable |= {"allValue": ".*", "current": {"text": "All", "value": "$__all"}}
    return variable


def choice_variable(
    name: str, label: str, description: str, values: Sequence[str], default: str
) -> Json:
    return {
        "type": "custom",
        "name": name,
        "label": label,
        "description": description,
        "query": ",".join(values),
        "current": {"text": default, "value": default},
        "options": [{"text": v, "value": v, "selected": v == default} for v in values],
    }


def _lay_out(lines: Sequence[str | Sequence[Panel]]) -> list[Json]:
    placed: list[Json] = []
    y = 0
    for line in lines:
        if isinstance(line, str):
            row: Json = {"type": "row", "title": line, "collapsed": False, "panels": []}
            line = [Panel(row, height=1)]
        height = max(panel.height for panel in line)
        share = GRID_WIDTH // sum(panel.weight for panel in line)
        x = 0
        for panel in line:
            position = {"x": x, "y": y, "w": share * panel.weight, "h": height}
            placed.append({"id": len(placed) + 1, **panel.model, "gridPos": position})
            x += position["w"]
        y += height
    return placed


def dashboard(
    name: str, description: str, variables: Sequence[Json], lines: Sequence[str | Sequence[Panel]]
) -> Json:
    """Each line is a heading, or panels side by side."""
    source = {"type": "datasource", "name": "datasource", "label": "Data source"}
    scrape = choice_variable(
        "scrape",
        "Scrape interval",
        "How often the exporters are scraped. A rate spans four of these. If it is too short, "
        "rates are empty; if it is too long, they are only smoother.",
        ["5s", "15s", "30s", "1m", "2m"],
        "1m",
    )
    siblings = {
        "type": "dashboards",
        "title": "PMU",
        "tags": [TAG],
        "asDropdown": False,
        "includeVars": False,
        "keepTime": True,
        "targetBlank": False,
        "icon": "dashboard",
        "tooltip": "",
    }
    return {
        "uid": f"pmu-{name}",
        "title": f"PMU / {name.capitalize()}",
        "description": description,
        "tags": [TAG],
        "schemaVersion": 39,
        "editable": True,
        "graphTooltip": 1,
        "time": {"from": "now-1h", "to": "now"},
        "refresh": "1m",
        "links": [siblings],
        "templating": {"list": [source | {"query": "prometheus"}, *variables, scrape]},
        "panels": _lay_out(lines),
    }
