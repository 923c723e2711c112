"""The alerts against `why`, on the recorded incidents: both must find the same causes."""

import json
import os
import subprocess
import threading
import unittest
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from harness import REPO, Labels
from steady import Series, check, counter, exactly, firing, gauge, histogram

INCIDENTS = Path(os.environ.get("INCIDENTS", REPO / "tests/incidents"))


def held_back(readings: list[Any]) -> Any:
    """What `why` says without a target, to an exporter that gives these readings."""
    bodies = (json.dumps(reading).encode() for reading in readings)

    class Exporter(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(next(bodies))

    with HTTPServer(("127.0.0.1", 0), Exporter) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        options = ["--json", "--duration=10ms", f"--url=127.0.0.1:{server.server_port}"]
        try:
            answer = subprocess.check_output([os.environ["PMU_EXPORTER"], "why", *options])
        finally:
            server.shutdown()
    return json.loads(answer)["workloads"]


def name_of(labels: Labels) -> str:
    """As in an alert's `behind`."""
    names = (labels.get(name) for name in ("pod", "workload", "cgroup", "vm", "machine"))
    return "/".join(filter(None, (labels.get("namespace"), next(filter(None, names), None))))


def scrapes(job: str, first: Any, second: Any) -> Iterator[Series]:
    """The interval between two readings, again and again."""
    seconds = second["uptime"] - first["uptime"]
    old, new = (next(s for s in r["scopes"] if s["scope"] == "cgroup") for r in (first, second))

    def earlier(row: Any, rows: list[Any]) -> Any:
        return next((each for each in rows if each["labels"] == row["labels"]), None)

    for row in new["rows"]:
        labels, before = row["labels"] | {"job": job}, earlier(row, old["rows"])
        for index, (event, count) in enumerate(zip(new["events"], row["counts"], strict=True)):
            metric, unit = f"pmu_cgroup_{event['name']}", event["counts_per_unit"]
            start = before["counts"][index] if before else 0
            if count is None:
                continue
            if event["kind"] == "gauge":
                yield gauge(metric, labels, count / unit)
            elif start is None:
                continue
            elif event["kind"] == "histogram":
                ends = row["buckets"][index]
                starts = before["buckets"][index] if before else [0] * len(ends)
                rates = [(b - a) / seconds for a, b in zip(starts, ends, strict=True)]
                yield from histogram(metric, labels, rates)
            else:
                yield counter(f"{metric}_total", labels, (count - start) / unit / seconds)
    for pair in second["contention"]:
        before = earlier(pair, first["contention"])
        rise = pair["seconds"] - (before["seconds"] if before else pair["seconds_before"])
        labels = pair["labels"] | {"job": job}
        yield counter("pmu_contention_wait_seconds_total", labels, rise / seconds)


class Recorded(unittest.TestCase):
    def test_each_workload_has_an_alert_for_each_cause_with_the_same_culprit(self) -> None:
        series: list[Series] = []
        queries, kinds = [], set()
        for file in sorted(INCIDENTS.glob("*.json")):
            readings = json.loads(file.read_text())["readings"]
            series += scrapes(file.stem, *readings)
            expected = [
                {
                    "workload_name": answer["target"],
                    "cause": cause["kind"],
                    "behind": name_of(cause["culprit"] or {}),
                }
                for answer in held_back(readings)
                for cause in answer["causes"]
            ]
            kinds |= {labels["cause"] for labels in expected}
            alerts = firing("workload_name, cause, behind", f'job="{file.stem}"')
            queries.append(exactly(alerts, expected))
        self.assertLessEqual({"neighbour", "throttled", "io", "memory"}, kinds)
        check(series, queries)
