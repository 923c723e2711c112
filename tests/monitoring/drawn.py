"""Hands dashboards and their answers to the page in drawing/, which Grafana's packages draw."""

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from boards import BOARDS, Viewer

# What a laptop's screen leaves for the panels.
WIDTH = 1280
PATIENCE_SECONDS = 600


def scene(viewer: Viewer, only: Sequence[str] = (), picture: Path | None = None) -> dict[str, Any]:
    """With `only`, it has the panels of those titles, and closes the gaps between them."""
    board = BOARDS[viewer.name]
    panels = [panel for panel in board["panels"] if not only or panel["title"] in only]
    lines = {panel["gridPos"]["y"]: panel["gridPos"]["h"] for panel in panels}

    def placed(at: Any) -> Any:
        return at | {"y": sum(height for y, height in lines.items() if y < at["y"])}

    choices = [v["name"] for v in board["templating"]["list"] if v["type"] == "custom"]
    return {
        "panels": [
            panel | {"gridPos": placed(panel["gridPos"]), "answers": viewer.answers(panel)}
            for panel in panels
        ],
        "variables": {"datasource": "prometheus"} | {name: viewer.value(name) for name in choices},
        "from": viewer.span()["start"],
        "to": viewer.span()["end"],
        "width": WIDTH,
        "picture": picture and str(picture),
    }


def draw(scenes: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each scene: the `seconds` that it took, and what its `panels` show, by title."""
    done = subprocess.run(
        ["node", os.environ["DRAW"]],
        input=json.dumps(scenes).encode(),
        stdout=subprocess.PIPE,
        timeout=PATIENCE_SECONDS,
        check=True,
    )
    return list(json.loads(done.stdout))
