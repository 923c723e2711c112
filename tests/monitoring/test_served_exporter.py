"""Every query of the dashboards, on a plain scrape of the real exporter."""

import math
import time
import unittest
from collections.abc import Mapping

from boards import BOARDS, Viewer
from harness import (
    CONTAINER,
    SERVICE,
    cgroup_root,
    default_exporter,
    eventually,
    prometheus,
    scraping,
    take_faults,
)

WHY = "Events that are not counted"
HARDWARE = ["cycles", "instructions", "branch_misses", "llc_misses"]
# The panels that have data without a PMU, apart from WHY.
FILLED: dict[str, set[str]] = {
    "fleet": {
        *("Nodes", "Without hardware events", "All nodes", "CPU time by namespace"),
        *("Context switches", "Page faults"),
    },
    "node": {
        *("CPUs", "Kernel activity", "Context switches by CPU (needs context-switches)"),
        *("Pods", "Services and other cgroups"),
    },
    "workloads": {"Pods: CPU time", "Pods: all", "Services: CPU time", "Services: all"},
    "neighbours": set(),
    "health": {
        *("Exporters", "Down", "Failed reloads", "Dropped cgroups", "Cgroups", "Read errors"),
        *("BPF map full", "Missed switches", "OTLP failures", "Read duration", "CPU", "Memory"),
        *("Descriptors", "Versions", "Engines"),
        *("Unattributed CPU time", "Evicted cgroups", "Paused", "Dropped log lines"),
        *("Lost waits", "Evicted pairs", "Unattributed share"),
    },
}


class RealExporter(unittest.TestCase):
    def test_software_events_fill_their_panels_and_the_rest_is_explained(self) -> None:
        root = self.enterContext(cgroup_root())
        exporter = self.enterContext(default_exporter(root))
        server = self.enterContext(prometheus(scraping(exporter)))
        statuses = {
            labels["status"]
            for name, labels, _ in exporter.scrape()
            if name == "pmu_event_status" and labels["event"] in HARDWARE
        }

        def show() -> Mapping[str, Mapping[str, Mapping[str, float]]]:
            for cgroup in (SERVICE, CONTAINER):
                take_faults(root, cgroup, 100)
            now = int(time.time())
            shown = {name: Viewer(server, name, now, {}).shown() for name in BOARDS}
            for name, titles in FILLED.items():
                self.assertEqual({title for title in titles if not shown[name][title]}, set())
            for table, row in [
                ("Services: all", f"{SERVICE} {exporter.address}"),
                ("Pods: all", f"shop web {exporter.address}"),
            ]:
                cells = shown["workloads"][table].items()
                faults = [n for key, n in cells if key.startswith(row) and key.endswith("Faults/s")]
                self.assertGreater(sum(faults), 0)
            return shown

        shown = eventually(show)
        for name, panels in shown.items():
            for title, values in panels.items():
                self.assertTrue(all(map(math.isfinite, values.values())), (name, title, values))
        self.assertEqual(shown["fleet"]["Nodes"], {"value": 1})
        self.assertEqual(
            shown["health"]["Cgroups"], {"tracked": 2, "waiting": 0, "ended": 0, "dropped": 0}
        )
        self.assertEqual(
            Viewer(server, "workloads", time.time(), {}).options(),
            {"node": [], "instance": [exporter.address], "namespace": ["shop"]},
        )

        with self.subTest("without a PMU"):
            if "counting" in statuses:
                self.skipTest("this machine has a PMU")
            self.assertEqual(statuses, {"unsupported"})
            self.assertEqual(shown["fleet"]["Without hardware events"], {"value": 1})
            for name, panels in shown.items():
                self.assertEqual(
                    {t for t, values in panels.items() if values}, {WHY, *FILLED[name]}
                )
                self.assertEqual(panels[WHY], {f"{e} unsupported | Nodes": 1 for e in HARDWARE})
