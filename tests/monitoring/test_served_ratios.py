"""The rule of every ratio, on the counts on which `stat` and the status page are tested."""

import json
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Iterator
from typing import Any

from harness import REPO, RULES

sys.path.append(str(REPO / "dashboards/generator"))
from ratios import RATIOS

CASES = json.loads((REPO / "tests/ratios/cases.json").read_text())
POD = {"cgroup": "/job", "namespace": "shop", "pod": "web", "container": "app"}


def selector(metric: str, labels: dict[str, str]) -> str:
    return metric + "{" + ", ".join(f'{name}="{value}"' for name, value in labels.items()) + "}"


def scrapes(case: Any) -> Iterator[dict[str, str]]:
    for scope, labels in {"host": {}, "cgroup": POD}.items():
        for event, rate in case["rates"].items():
            counter = selector(f"pmu_{scope}_{event}_total", labels | case["labels"])
            yield {"series": counter, "values": f"0+{60 * rate}x6"}
            about = {"scope": scope, "event": event}
            status = "partial" if event in case["partial"] else "counting"
            for info in (
                selector("pmu_event_info", about | {"fidelity": "exact"}),
                selector("pmu_event_status", about | {"status": status}),
            ):
                yield {"series": info, "values": "1+0x6"}


def expectations(case: Any) -> Iterator[dict[str, object]]:
    values = case["ratios"] | case["ratios_of_workloads"]
    for level in ("instance", "pod"):
        for name, ratio in RATIOS.items():
            if level == "instance" and ratio.is_for_workloads and name != "frequency":
                continue
            recorded, value = selector(ratio.record(level), ratio.labels), values.get(name)
            # promtool compares exactly.
            near = f"abs({recorded} - {value}) <= 1e-9 * {value}"
            yield {
                "expr": f"count({recorded if value is None else near})",
                "eval_time": "6m",
                "exp_samples": [] if value is None else [{"labels": "{}", "value": 1}],
            }


class SharedCases(unittest.TestCase):
    def test_each_rule_has_their_value_or_no_series(self) -> None:
        self.assertEqual({*CASES[0]["ratios"], *CASES[0]["ratios_of_workloads"]}, RATIOS.keys())
        tests = [
            {
                "name": case["name"],
                "interval": "1m",
                "input_series": list(scrapes(case)),
                "promql_expr_test": list(expectations(case)),
            }
            for case in CASES
        ]
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump({"rule_files": [str(RULES / "recording.yaml")], "tests": tests}, file)
            file.flush()
            command = ["promtool", "test", "rules", file.name]
            outcome = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(outcome.returncode, 0, outcome.stdout + outcome.stderr)
