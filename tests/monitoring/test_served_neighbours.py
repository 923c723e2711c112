"""The neighbours dashboard and its rules, on a pod that really waits behind a service."""

import os
import subprocess
import time
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from boards import Viewer
from harness import (
    CONTAINER,
    PATIENCE_SECONDS,
    RULES,
    SERVICE,
    cgroup_root,
    eventually,
    exporter,
    load,
    prometheus,
    scraping,
)


@contextmanager
def hog(cgroup: Path) -> Iterator[None]:
    process = subprocess.Popen(["timeout", str(PATIENCE_SECONDS), "sh", "-c", BUSY, cgroup])
    try:
        yield
    finally:
        process.terminate()
        process.wait()


BUSY = (
    f"taskset -pc {min(os.sched_getaffinity(0))} $$ >/dev/null; "
    "echo $$ >$0/cgroup.procs; while :; do :; done"
)


class RealNeighbour(unittest.TestCase):
    def test_the_dashboard_and_the_rule_name_it(self) -> None:
        root = self.enterContext(cgroup_root())
        config = {"events": [{"set": "contention"}], "cgroups": {"root": str(root)}}
        server = self.enterContext(prometheus(scraping(self.enterContext(exporter(config)))))
        for cgroup in (CONTAINER, SERVICE, SERVICE):
            self.enterContext(hog(Path(f"{root}{cgroup}")))
        groups = load(RULES / "recording.yaml")["groups"]
        rules = {rule["record"]: rule["expr"] for group in groups for rule in group["rules"]}

        # Whatever else runs on that CPU, the service has it twice as long as the pod.
        def check() -> None:
            now = time.time()
            shown = Viewer(server, "neighbours", now, {"pod": "web"}).shown()
            self.assertIn(SERVICE, shown["Behind whom"])
            ran = 1 - shown["Its wait"].get("Whole wait", 1)
            waits = server.query(rules["pod_neighbour:pmu_wait:ratio_rate5m"], now)
            shares = {labels.get("behind"): share for labels, share in waits}
            self.assertAlmostEqual(shares.get(SERVICE, -1), 2 * ran, delta=0.2 * ran)

        eventually(check)
