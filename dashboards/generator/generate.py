#!/usr/bin/env python3
"""Writes the dashboards, the recording rules, the alerts of the causes and the table of ratios."""

import argparse
import json
import sys
from pathlib import Path

import alerts
import fleet
import health
import neighbours
import node
import ratio_table
import recording
import workloads

REPOSITORY = Path(__file__).resolve().parents[2]


def outputs() -> dict[str, str]:
    files = {"deploy/rules/recording.yaml": recording.render()}
    partly = {"deploy/rules/alerts.yaml": alerts.renewed, "docs/ratios.md": ratio_table.renewed}
    files |= {name: renewed((REPOSITORY / name).read_text()) for name, renewed in partly.items()}
    for board in (fleet, node, workloads, neighbours, health):
        # With a wider indent, the largest would not fit in a Kubernetes annotation.
        files[f"dashboards/{board.__name__}.json"] = json.dumps(board.build(), indent=1) + "\n"
    return files


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--check", action="store_true", help="write nothing; fail if a file is stale"
    )
    check = parser.parse_args().check
    status = 0
    for name, text in outputs().items():
        path = REPOSITORY / name
        if not check:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            print(f"{name} is stale: run dashboards/generator/generate.py", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
