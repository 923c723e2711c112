"""Grafana's dashboard JSON: panels, variables and layout."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

Json = dict[str, object]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
GRID_WIDTH = 24
TAG = "pmu-exporter"


@dataclass(frozen=True)
class Panel:
    model: Json
    height: int = 8
    # A share of its line.
    weight: int = 1


@dataclass(frozen=True)
class Column:
    title: str
    unit: str
    query: str


def _panel(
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


def _over_time(queries: Mapping[str, str]) -> list[Json]:
    return [
        {"expr": query, "legendFormat": legend, "range": True} for legend, query in queries.items()
    ]


def _why_empty(queries: Mapping[str, str]) -> str:
    """Names the events that all of a panel's queries need."""
    text = queries.values()
    if all("pmu_coverage_" in query for query in text):
        return "No hardware event is counted here"
    if all("pmu_contention_" in query for query in text):
        return "No wait behind a neighbour. Needs set: contention"
    needs = [
        set(re.findall(r"pmu_(?:host|cgroup)_(\w+?)(?:_seconds)?(?:_total)?\b", q)) for q in text
    ]
    events = ", ".join(sorted(set.intersection(*needs))).replace("_", "-")
    return f"No data. Needs {events}: see 'Events that are not counted'" if events else "No data"


def _override(matcher: str, field: str, properties: Json) -> Json:
    return {
        "matcher": {"id": matcher, "options": field},
        "properties": [{"id": key, "value": value} for key, value in properties.items()],
    }


def graph(
    title: str,
    description: str,
    unit: str,
    queries: Mapping[str, str],
    *,
    shares: bool = False,
    empty: str = "",
) -> Panel:
    """`queries` maps legends to PromQL. `shares` stacks the parts of a whole."""
    options: Json = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    custom: Json = {"fillOpacity": 0, "showPoints": "never"}
    if shares:
        custom |= {"fillOpacity": 70, "stacking": {"mode": "normal"}, "axisSoftMax": 1}
    defaults: Json = {
        "unit": unit,
        "min": 0,
        "noValue": empty or _why_empty(queries),
        "color": {"mode": "palette-classic"},
        "custom": custom,
    }
    return Panel(_panel("timeseries", title, description, _over_time(queries), options, defaults))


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
    defaults: Json = {"unit": unit, "noValue": _why_empty(queries)}
    model = _panel("heatmap", title, description, _over_time(queries), options, defaults)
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
    target: Json = {"expr": query, "instant": True, "range": False}
    return Panel(_panel("stat", title, description, [target], options, defaults), height=4)


def table(
    title: str,
    description: str,
    columns: Sequence[Column],
    *,
    empty: str = "No data",
    fields: Sequence[Json] = (),
) -> Panel:
    """A row for each set of labels, sorted by the first column. `fields` are more overrides."""
    targets: list[Json] = [
        {"expr": column.query, "format": "table", "instant": True, "range": False}
        for column in columns
    ]
    # Grafana adds the query's letter only where there are several.
    names = [f"Value #{ref}" for ref in ascii_uppercase] if len(columns) > 1 else ["Value"]
    overrides = [_override("byRegexp", ".*", {"noValue": "-"}), *fields]
    overrides += [_override("byName", column.title, {"unit": column.unit}) for column in columns]
    options: Json = {
        "frameIndex": 0,
        "showHeader": True,
        "cellHeight": "sm",
        "sortBy": [{"displayName": columns[0].title, "desc": True}],
    }
    custom = {"align": "auto", "cellOptions": {"type": "auto"}, "inspect": False, "minWidth": 100}
    defaults: Json = {"noValue": empty, "custom": custom}
    titles = {name: column.title for name, column in zip(names, columns, strict=False)}
    steps = [
        {"id": "merge", "options": {}},
        {
            "id": "organize",
            "options": {"excludeByName": {"Time": True, "job": True}, "renameByName": titles},
        },
    ]
    model = _panel("table", title, description, targets, options, defaults, overrides)
    return Panel(model | {"transformations": steps})


def spelled_out(label: str, texts: Mapping[str, str]) -> Json:
    """Shows a sentence in place of each value of a table's label."""
    mapping = {"type": "value", "options": {key: {"text": text} for key, text in texts.items()}}
    return _override("byName", label, {"mappings": [mapping], "custom.minWidth": 640})


def linked(label: str, title: str, url: str) -> Json:
    return _override("byName", label, {"links": [{"title": title, "url": url}]})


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


def choice_variable(name: str, description: str, values: Sequence[str], default: str) -> Json:
    return {
        "type": "custom",
        "name": name,
        "label": name.capitalize(),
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
        "templating": {"list": [source | {"query": "prometheus"}, *variables]},
        "panels": _lay_out(lines),
    }
