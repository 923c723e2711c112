"""The dashboards against Grafana's published types."""

import copy
import itertools
import json
import os
import unittest
from pathlib import Path
from typing import Any

from jsonschema import Draft7Validator

from boards import BOARDS, panels

DEFINITIONS = json.loads(Path(os.environ["GRAFANA_SCHEMA"]).read_text())["definitions"]
NAMES = ["fleet", "node", "workloads", "neighbours", "health"]


def faults(board: Any) -> list[str]:
    parts = [("Root", board)]
    for panel in panels(board):
        kind = panel["type"].capitalize()
        parts.append((f"{kind}Options", panel["options"]))
        if "custom" in panel["fieldConfig"]["defaults"]:
            parts.append((f"{kind}Custom", panel["fieldConfig"]["defaults"]["custom"]))
    return [
        f"{name} {error.json_path}: {error.message}"
        for name, part in parts
        for error in Draft7Validator(
            {"$ref": f"#/definitions/{name}", "definitions": DEFINITIONS}
        ).iter_errors(part)
    ]


class Schema(unittest.TestCase):
    def test_accepts_the_dashboards(self) -> None:
        found = {name: faults(board) for name, board in BOARDS.items()}
        self.assertEqual(found, {name: [] for name in NAMES})

    def test_rejects_a_broken_one(self) -> None:
        for kind, path, value in [
            ("table", "gridPos.w", "wide"),
            ("table", "gridpos", {}),
            ("table", "fieldConfig.defaults.custom.align", "middle"),
            ("heatmap", "options.color.mode", "rainbow"),
            ("timeseries", "options.legend", {}),
            ("timeseries", "fieldConfig.defaults.color.mode", "loud"),
        ]:
            with self.subTest(path):
                board = copy.deepcopy(BOARDS["node"])
                part = next(panel for panel in panels(board) if panel["type"] == kind)
                *parents, key = path.split(".")
                for parent in parents:
                    part = part[parent]
                part[key] = value
                self.assertTrue(faults(board))

    def test_panels_tile_the_grid(self) -> None:
        for name, board in BOARDS.items():
            cells = [
                cell
                for at in (panel["gridPos"] for panel in board["panels"])
                for cell in itertools.product(
                    range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"])
                )
            ]
            height = max(y for _, y in cells) + 1
            self.assertEqual(sorted(cells), list(itertools.product(range(24), range(height))), name)
