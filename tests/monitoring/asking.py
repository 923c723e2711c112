"""Runs `why --prometheus` against a server that holds a made-up past."""

import json
import os
import subprocess
import time
import unittest
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar

from harness import Server, prometheus, victoria_metrics
from timelines import Node, history

# No block of Prometheus's ends in the last hour, so that a backfill of that is read once.
END = (int(time.time()) // 7200 - 1) * 7200 + 7000


def run(*arguments: object, **environment: str) -> subprocess.CompletedProcess[str]:
    """Through no proxy but one that the test names."""
    kept = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    return subprocess.run(
        [os.environ["PMU_EXPORTER"], *map(str, arguments)],
        capture_output=True,
        text=True,
        env=kept | {"TZ": "UTC"} | environment,
        check=False,
    )


def why(server: Server, *arguments: object) -> Any:
    outcome = run("why", "--json", "--prometheus", server.address, *arguments)
    assert outcome.returncode == 0, outcome.stderr
    return json.loads(outcome.stdout)


def seconds(text: str) -> float:
    """From the end of the history."""
    return datetime.fromisoformat(text).timestamp() - END


class Backfilled(unittest.TestCase):
    """The nodes of each scenario have its name as their `job`."""

    server: ClassVar[Server]

    @classmethod
    def hold_text(cls, text: str) -> None:
        is_victoria = os.environ.get("SERVER") == "victoria-metrics"
        cls.server = cls.enterClassContext(
            victoria_metrics(text) if is_victoria else prometheus({}, text)
        )

    @classmethod
    def hold(cls, scenarios: Mapping[str, Sequence[Node]]) -> None:
        for job, nodes in scenarios.items():
            for node in nodes:
                node.target = {"job": job} | node.target
        cls.hold_text(history([node for nodes in scenarios.values() for node in nodes], END))

    def why(self, job: str, *arguments: object, at: float = 0) -> Any:
        return why(self.server, "--match", f"job={job}", "--at", END + at, *arguments)

    def text(self, job: str, *arguments: object, at: float = 0, status: int = 0) -> str:
        """Its stdout, or after a failure its stderr."""
        asked = ["--prometheus", self.server.address, "--match", f"job={job}", "--at", END + at]
        outcome = run("why", *asked, *arguments)
        self.assertEqual(outcome.returncode, status, outcome)
        self.assertTrue(status == 0 or not outcome.stdout, outcome)
        return outcome.stderr if status else outcome.stdout

    def assert_cause(self, answer: Any, kind: str, share: float, culprit: str = "") -> None:
        """`culprit` is a workload."""
        self.assertEqual([cause["kind"] for cause in answer["causes"]], [kind], answer)
        (cause,) = answer["causes"]
        self.assertAlmostEqual(cause["share"], share, delta=0.02, msg=answer)
        self.assertEqual((cause["culprit"] or {}).get("workload", ""), culprit, answer)
