"""The stacked graph and its rules, on real workloads and an exporter with the default events."""

import time
import unittest
from functools import partial
from pathlib import Path

from boards import Viewer
from harness import (
    CONTAINER,
    SERVICE,
    Prometheus,
    cgroup_root,
    eventually,
    exporter,
    limit,
    looping,
    prometheus,
    quick_rules,
    scraping,
    syncing,
)

WRITER, SLEEPER = "/system.slice/writer.service", "/system.slice/sleeper.service"
PARTS = {
    "running": "Running",
    "others": "Behind others",
    "self": "Behind itself",
    "throttled": "Throttled",
    "disk": "Disk",
    "memory": "Memory",
    "kernel": "Kernel",
    "host": "Host",
}


def victim(server: Prometheus, title: str, **chosen: str) -> dict[str, float]:
    viewer = Viewer(server, "neighbours", time.time(), {"scrape": "1s", **chosen}, 4, "1s")
    return viewer.shown([title])[title]


def recorded(server: Prometheus, level: str) -> dict[str, float]:
    samples = server.query(f"{level}:pmu_time_seconds:rate5m")
    return {PARTS[labels["part"]]: value for labels, value in samples}


class RealTime(unittest.TestCase):
    def assert_threads(self, parts: dict[str, float], threads: int) -> None:
        """A thread that never sleeps by choice has a second of parts in each second."""
        self.assertCountEqual(parts, PARTS.values())
        self.assertAlmostEqual(sum(parts.values()), threads, delta=0.05 * threads, msg=parts)

    def test_the_parts_of_threads_that_share_a_cpu_add_up(self) -> None:
        root = self.enterContext(cgroup_root())
        rules = self.enterContext(quick_rules("4s"))
        sums = {"aggregate": {"by": ["namespace", "workload", "unit"], "only": True}}
        targets = [
            self.enterContext(exporter({"cgroups": {"root": str(root), **keys}}))
            for keys in ({}, {"per_cpu": True}, sums)
        ]
        servers = [self.enterContext(prometheus(scraping(target, rules))) for target in targets]
        self.enterContext(looping(Path(f"{root}{CONTAINER}"), gives_way=True))
        for _ in range(2):
            self.enterContext(looping(Path(f"{root}{SERVICE}")))

        def check(server: Prometheus) -> None:
            for pod in (victim(server, "Its time", namespace="shop"), recorded(server, "pod")):
                self.assert_threads(pod, 1)
                self.assertGreater(pod["Behind others"], 0.8, pod)
            for node in (victim(server, "Its time"), recorded(server, "instance")):
                self.assert_threads(node, 3)
                # Whatever else has the CPU, one of the service's threads waits while one runs.
                self.assertAlmostEqual(node["Behind itself"] / node["Running"], 1, delta=0.1)
            drawn = victim(server, "Its waits over 25 ms", namespace="shop").values()
            ruled = [value for _, value in server.query("pod:pmu_long_waits:rate5m")]
            for long_waits in (sum(drawn), sum(ruled)):
                self.assertTrue(0 < long_waits < 1 / 0.025, long_waits)

        for server in servers:
            eventually(partial(check, server))

    def test_a_writer_is_on_the_disk_and_a_sleeper_nowhere(self) -> None:
        root = self.enterContext(cgroup_root())
        target = self.enterContext(exporter({"cgroups": {"root": str(root)}}))
        server = self.enterContext(prometheus(scraping(target)))
        self.enterContext(syncing(Path(f"{root}{WRITER}")))
        self.enterContext(looping(Path(f"{root}{SLEEPER}"), "exec sleep infinity"))

        def check() -> None:
            writer = victim(server, "Its time", cgroup=WRITER)
            self.assert_threads(writer, 1)
            self.assertGreater(writer["Disk"], 0.01, writer)
            self.assertEqual(writer["Memory"], 0)
            sleeper = victim(server, "Its time", cgroup=SLEEPER)
            self.assertEqual(sleeper, dict.fromkeys(PARTS.values(), 0))

        eventually(check)

    def test_a_service_at_its_limit_is_throttled(self) -> None:
        root = self.enterContext(cgroup_root())
        join = f"echo $$ >{limit(root, SERVICE, 0.02)}/cgroup.procs"
        config = {"events": [{"set": "time"}, "cpu-limit"], "cgroups": {"root": str(root)}}
        target = self.enterContext(exporter(config))
        server = self.enterContext(prometheus(scraping(target)))
        self.enterContext(looping(Path(f"{root}{SERVICE}"), f"{join}; while :; do :; done"))

        def check() -> None:
            parts = victim(server, "Its time", cgroup=SERVICE)
            self.assert_threads(parts, 1)
            self.assertGreater(parts["Throttled"], 0.4, parts)
            used = victim(server, "Its use of its CPU limit")
            self.assertEqual(list(used), [f"{SERVICE} on {target.address}"])
            self.assertAlmostEqual(sum(used.values()), 1, delta=0.2)

        eventually(check)
