"""All that is kept of one incident on one seed, as `--out` saves it."""

import json
from pathlib import Path
from typing import Any, TypedDict

Json = dict[str, Any]


class Truth(TypedDict):
    verdicts: list[str]
    kinds: list[str]
    """Empty for a control."""
    victim: str
    guilty: list[str]
    innocent: list[str]
    culprit_required: bool
    """Of a `neighbour` cause. Otherwise a crowd is guilty, and none of it may be named."""


class Record(TypedDict):
    name: str
    seed: int
    held_out: bool
    target: str
    truth: Truth
    proof: Json
    not_staged: str | None
    baselines: dict[str, Json]
    answer: Json
    readings: list[Json]


def save(record: Record, directory: Path) -> None:
    """A line for each field."""
    directory.mkdir(parents=True, exist_ok=True)
    lines = [f'"{k}":{json.dumps(v, separators=(",", ":"))}' for k, v in record.items()]
    file = directory / f"{record['name']}-{record['seed']}.json"
    file.write_text("{" + ",\n".join(lines) + "}\n")


def load(directory: Path) -> list[Record]:
    return [json.loads(file.read_text()) for file in sorted(directory.glob("*.json"))]


def only(document: Json, *keys: str) -> Json:
    return {key: document[key] for key in keys if document.get(key) not in (None, [])}


def trimmed(status: Json, root: str) -> Json:
    """What `why` reads of /api/v1/status, for the cgroups below `root`."""

    def is_own(path: str) -> bool:
        return Path(path).is_relative_to(root)

    def are_own(labels: dict[str, str]) -> bool:
        return is_own(labels["cgroup"]) and is_own(labels.get("behind_cgroup", ""))

    scope = next(scope for scope in status["scopes"] if scope["scope"] == "cgroup")
    of_event = ("name", "kind", "bounds", "setting", "unit", "counts_per_unit", "status", "reason")
    kept = only(scope, "scope", "groups", "ratios", "unattributed") | {
        "events": [only(event, *of_event) for event in scope["events"]],
        "rows": [row for row in scope["rows"] if is_own(row["labels"]["cgroup"])],
    }
    return only(status, "time", "started", "uptime", "series_include_inner") | {
        "scopes": [kept],
        "contention": [pair for pair in status["contention"] if are_own(pair["labels"])],
    }
