"""Every query of the dashboards, on a plain scrape of the real exporter."""

import math
import time
import unittest
from collections.abc import Mapping

from boards import BOARDS, Viewer
from harness import (
    CONTAINER,
    SERVICE,
    Server,
    cgroup_root,
    default_exporter,
    eventually,
    exporter,
    prometheus,
    scraping,
    take_faults,
)

WHY = "Events that are not counted"
FAULTY = "Exporters with a faulty event"
HARDWARE = ["cycles", "instructions", "branch_misses", "llc_misses"]
# The panels that have data without a PMU, apart from WHY.
FILLED: dict[str, set[str]] = {
    "fleet": {
        *("Nodes", "Without hardware events", "All nodes", "CPU time by namespace"),
        *("Context switches", "Page faults"),
    },
    "node": {
        *("CPUs", "Kernel activity", "Context switches by CPU (needs context-switches)"),
        *("Where the time goes", "Pods", "Services and other cgroups"),
    },
    "workloads": {
        *("Time of all workloads", "Waits over 25 ms", "Where the time goes"),
        *("Pods: CPU time", "Pods: all", "Services: CPU time", "Services: all"),
    },
    "neighbours": {"Who waits", "Its time", "Its wait", "Its waits over 25 ms"},
    "health": {
        *("Exporters", "Down", "Failed reloads", "Dropped cgroups", "Cgroups", "Read errors"),
        *("BPF map full", "Missed switches", "OTLP failures", "Read duration", "CPU", "Memory"),
        *("CPU at switches", "Descriptors", "Versions", "Engines"),
        *("Unattributed CPU time", "Evicted cgroups", "Paused", "Dropped log lines"),
        *("Lost waits", "Evicted pairs", "Unattributed share", FAULTY),
    },
}
# These have data on some such hosts.
MAY_BE_FILLED = {
    *("Behind whom", "Its time on a shared core", "Its use of its CPU limit"),
    "Approximate events",
}


def statuses_of(target: Server) -> set[tuple[str, str]]:
    statuses = (labels for name, labels, _ in target.scrape() if name == "pmu_event_status")
    return {(labels["event"], labels["status"]) for labels in statuses}


class RealExporter(unittest.TestCase):
    def test_software_events_fill_their_panels_and_the_rest_is_explained(self) -> None:
        root = self.enterContext(cgroup_root())
        target = self.enterContext(default_exporter(root))
        server = self.enterContext(prometheus(scraping(target)))
        every_status = statuses_of(target)
        statuses = {status for event, status in every_status if event in HARDWARE}

        def show() -> Mapping[str, Mapping[str, Mapping[str, float]]]:
            for cgroup in (SERVICE, CONTAINER):
                take_faults(root, cgroup, 100)
            now = int(time.time())
            shown = {name: Viewer(server, name, now, {}).shown() for name in BOARDS}
            for name, titles in FILLED.items():
                self.assertEqual({title for title in titles if not shown[name][title]}, set())
            for table, row in [
                ("Services: all", f"{SERVICE} {target.address}"),
                ("Pods: all", f"shop web {target.address}"),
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
            {"node": [], "instance": [target.address], "namespace": ["shop"]},
        )

        with self.subTest("without a PMU"):
            if "counting" in statuses:
                self.skipTest("this machine has a PMU")
            self.assertEqual(statuses, {"unsupported"})
            self.assertEqual(shown["fleet"]["Without hardware events"], {"value": 1})
            self.assertEqual(shown["health"][FAULTY], {"value": 0})
            lacking = {event for event, status in every_status if status != "counting"}
            for name, panels in shown.items():
                filled = {title for title, values in panels.items() if values}
                self.assertEqual(filled - MAY_BE_FILLED, {WHY, *FILLED[name]})
                self.assertEqual(panels[WHY], {f"{e} unsupported | Nodes": 1 for e in lacking})

    def test_defaults_that_the_engine_cannot_count_are_no_fault_and_no_part(self) -> None:
        root = self.enterContext(cgroup_root())
        target = self.enterContext(exporter({"cgroups": {"root": str(root), "engine": "perf"}}))
        server = self.enterContext(prometheus(scraping(target)))
        self.assertIn(("io_wait_seconds", "unsupported"), statuses_of(target))

        def shown(board: str, title: str) -> dict[str, float]:
            return Viewer(server, board, time.time(), {}).shown([title])[title]

        eventually(lambda: self.assertEqual(list(shown("neighbours", "Its time")), ["Running"]))
        self.assertEqual(shown("health", FAULTY), {"value": 0})
