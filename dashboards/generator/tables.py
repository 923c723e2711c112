"""Grafana's tables: a row for each set of labels, and a column for each query."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase

from grafana import Json, Panel, override, panel_model, query_target

# The value of every label in the row that only gives a query's frame its fields.
FILLER = "-"


@dataclass(frozen=True)
class Column:
    title: str
    unit: str
    query: str
    decimals: int = 2
    # Its values are as short as 12.34.
    narrow: bool = False

    def properties(self) -> Json:
        # Room for a value, and for the title with the arrow of a sorted column.
        width = max(0 if self.narrow else 90, 36 + 7 * len(self.title))
        decimals = 1 if self.unit == "percentunit" else self.decimals
        return {"unit": self.unit, "decimals": decimals, "noValue": "-", "custom.width": width}


@dataclass(frozen=True)
class Label:
    """A column of text. Those without a width share what the others leave, and wrap."""

    name: str
    title: str
    width: int | None = None
    # A title and a URL.
    link: tuple[str, str] | None = None
    # A sentence to show in place of each value.
    texts: Mapping[str, str] = field(default_factory=dict)

    def properties(self) -> Json:
        properties: Json = {"custom.width": self.width} if self.width else {}
        if self.link:
            properties["links"] = [{"title": self.link[0], "url": self.link[1]}]
        if self.texts:
            options = {value: {"text": text} for value, text in self.texts.items()}
            properties["mappings"] = [{"type": "value", "options": options}]
        return properties | {"custom.wrapText": True}


@dataclass(frozen=True)
class Rows:
    shown: Sequence[Label]
    # The other labels that a row may have.
    others: str = ""
    # Gives a query the labels that are shown.
    named: Callable[[str], str] = str

    def labels(self) -> list[str]:
        names = [label.name for label in self.shown] + re.findall(r"\w+", self.others)
        return list(dict.fromkeys(names))

    def only_in_links(self) -> list[str]:
        urls = " ".join(label.link[1] for label in self.shown if label.link)
        linked = re.findall(r"__data\.fields\.(\w+)", urls)
        return [name for name in self.labels()[len(self.shown) :] if name in linked]


def _merged(queries: Sequence[str], labels: Sequence[str]) -> tuple[list[str], list[Json]]:
    """The queries, and the transformations that make one table of their answers.

    `merge` keys on the labels that all answers have. If one lacks a label, as an empty one does,
    it takes quadratic time and can put a value in another's row. So each answer gets one series
    with every label, and that row is dropped afterwards.
    """
    filler = "absent({" + ", ".join(f'{label}="{FILLER}"' for label in labels) + "})"
    is_filler = {"fieldName": "instance", "config": {"id": "equal", "options": {"value": FILLER}}}
    drop = {"type": "exclude", "match": "any", "filters": [is_filler]}
    steps: list[Json] = [{"id": "merge", "options": {}}, {"id": "filterByValue", "options": drop}]
    return [f"{query}\nor {filler}" for query in queries], steps


def table(
    title: str,
    description: str,
    rows: Rows,
    columns: Sequence[Column],
    *,
    empty: str = "No data",
    height: int = 12,
    ascending: str = "",
) -> Panel:
    """It is sorted by the column `ascending`, or else by the first of `columns`, descending."""
    queries = [rows.named(column.query) for column in columns]
    steps: list[Json] = []
    values = ["Value"]
    if len(columns) > 1:
        queries, steps = _merged(queries, rows.labels())
        values = [f"Value #{ref}" for ref in ascii_uppercase]
    titles = {label.name: label.title for label in rows.shown}
    titles |= {value: column.title for value, column in zip(values, columns, strict=False)}
    hidden = rows.only_in_links()
    unused = [name for name in ("Time", *rows.labels()) if name not in (*titles, *hidden)]
    arrangement = {
        "excludeByName": dict.fromkeys(unused, True),
        "indexByName": {name: index for index, name in enumerate(titles)},
        "renameByName": titles,
    }
    steps.append({"id": "organize", "options": arrangement})

    overrides = [
        # Or else `empty` would stand for a missing label, in its cell and in links.
        override("byType", "string", {"noValue": None}),
        *(override("byName", label.title, label.properties()) for label in rows.shown),
        # The first is its name in Grafana's older table.
        *(
            override("byName", n, {"custom.hidden": True, "custom.hideFrom.viz": True})
            for n in hidden
        ),
        *(override("byName", column.title, column.properties()) for column in columns),
    ]
    options: Json = {
        "frameIndex": 0,
        "showHeader": True,
        "cellHeight": "sm",
        "sortBy": [{"displayName": ascending or columns[0].title, "desc": not ascending}],
    }
    custom = {"align": "auto", "cellOptions": {"type": "auto"}, "inspect": False, "minWidth": 100}
    defaults: Json = {"noValue": empty, "custom": custom}
    targets = [query_target(query, instant=True) | {"format": "table"} for query in queries]
    model = panel_model("table", title, description, targets, options, defaults, overrides)
    return Panel(model | {"transformations": steps}, height)
