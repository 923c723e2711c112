"""The recorded incidents, as two scrapes each, get the answer that their two readings get."""

import json
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from asking import END, Backfilled
from test_served_incidents import INCIDENTS, held_back
from timelines import BOUNDS, spelled

RECORDINGS = {f.stem: json.loads(f.read_text())["readings"] for f in INCIDENTS.glob("*.json")}


def scrape(job: str, reading: Any, at: float) -> Iterator[str]:
    def line(name: str, labels: Any, value: float) -> str:
        return f"{spelled(name, labels | {'job': job, 'instance': 'n1'})} {value} {at:.3f}\n"

    scope = next(scope for scope in reading["scopes"] if scope["scope"] == "cgroup")
    for index, event in enumerate(scope["events"]):
        status = {"event": event["name"], "scope": "cgroup", "status": event["status"]}
        yield line("pmu_event_status", status, 1)
        metric = f"pmu_cgroup_{event['name']}"
        for row in (row for row in scope["rows"] if row["counts"][index] is not None):
            if event["kind"] == "histogram":
                for bound, count in zip(BOUNDS, accumulate(row["buckets"][index]), strict=True):
                    yield line(f"{metric}_bucket", row["labels"] | {"le": bound}, count)
            else:
                name = metric if event["kind"] == "gauge" else f"{metric}_total"
                yield line(name, row["labels"], row["counts"][index] / event["counts_per_unit"])
    for pair in reading["contention"]:
        yield line("pmu_contention_wait_seconds_total", pair["labels"], pair["seconds"])


def causes(answers: Any) -> Any:
    return {
        answer["target"]: [
            (c["kind"], round(c["seconds"], 3), c["culprit"]) for c in answer["causes"]
        ]
        for answer in answers
    }


class Recorded(Backfilled):
    @classmethod
    def setUpClass(cls) -> None:
        lines = (
            line
            for job, readings in RECORDINGS.items()
            for reading in readings
            for line in scrape(job, reading, END - readings[1]["uptime"] + reading["uptime"])
        )
        cls.hold_text("".join(lines) + "# EOF\n")

    def test_the_same_workloads_have_the_same_causes_of_the_same_size(self) -> None:
        self.assertGreater(len(RECORDINGS), 30)
        for job, (first, second) in RECORDINGS.items():
            with self.subTest(job):
                window = round(1000 * (second["uptime"] - first["uptime"])) + 10
                stored = self.why(job, f"--duration={window}ms")["workloads"]
                # Prometheus has no rate of a series with one sample, and so does not pick that.
                known = json.dumps(first["scopes"])
                stored, live = (
                    [answer for answer in answers if json.dumps(answer["target"]) in known]
                    for answers in (stored, held_back([first, second]))
                )
                self.assertEqual(causes(stored), causes(live))
