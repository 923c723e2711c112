"""The neighbours dashboard and its rules, on a pod that really waits behind a service."""

import time
import unittest
from pathlib import Path

from boards import Viewer
from harness import (
    CONTAINER,
    RULES,
    SERVICE,
    cgroup_root,
    eventually,
    exporter,
    load,
    looping,
    prometheus,
    quick_rules,
    scraping,
)


class RealNeighbour(unittest.TestCase):
    def test_the_dashboard_and_the_rule_name_it(self) -> None:
        root = self.enterContext(cgroup_root())
        config = {"events": [{"set": "contention"}], "cgroups": {"root": str(root)}}
        server = self.enterContext(prometheus(scraping(self.enterContext(exporter(config)))))
        for cgroup in (CONTAINER, SERVICE, SERVICE):
            self.enterContext(looping(Path(f"{root}{cgroup}")))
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

    def test_so_they_do_with_pods_selected_and_with_only_aggregates(self) -> None:
        root = self.enterContext(cgroup_root())
        of_pods: dict[str, object] = {"include": [str(Path(CONTAINER).parent), SERVICE]}
        sums = {"by": ["namespace", "workload", "unit"], "only": True}
        of_sums: dict[str, object] = {"aggregate": sums}
        rules = self.enterContext(quick_rules())
        servers = {}
        for neighbour, keys in {SERVICE: of_pods, Path(SERVICE).name: of_sums}.items():
            config = {"events": [{"set": "contention"}], "cgroups": {"root": str(root), **keys}}
            target = self.enterContext(exporter(config))
            servers[neighbour] = self.enterContext(prometheus(scraping(target, rules)))
        for cgroup in (CONTAINER, SERVICE):
            self.enterContext(looping(Path(f"{root}{cgroup}")))

        def check() -> None:
            for neighbour, server in servers.items():
                waits = server.query('pod:pmu_wait:ratio_rate5m{workload="web"}')
                self.assertEqual(len(waits), 1, neighbour)
                self.assertGreater(waits[0][1], 0.4)
                # The servers themselves are neighbours too.
                behind = server.query("pod_neighbour:pmu_wait:ratio_rate5m")
                shares = {labels.get("behind"): share for labels, share in behind}
                self.assertGreater(shares.get(neighbour, 0), 0.02, shares)
                shown = Viewer(server, "workloads", time.time(), {}).shown()
                self.assertEqual(len(shown["Pods: CPU time"]), 1, neighbour)

        eventually(check)
