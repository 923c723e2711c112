"""The migration configs and rules, on the real exporter's software events."""

import os
import re
import unittest
from pathlib import Path

from harness import (
    CONTAINER,
    REPO,
    RULES,
    Server,
    cgroup_root,
    eventually,
    exporter,
    load,
    node_exporter,
    prometheus,
    scraping,
    take_faults,
)

PAGES = 5000
SOFTWARE = re.compile(r"node_perf_(\w+_faults|context_switches|cpu_migrations)_total")


def by_cpu(server: Server, metric: str) -> dict[str, float]:
    """Of the host, or of CONTAINER."""
    return {
        labels["cpu"]: value
        for name, labels, value in server.scrape()
        if name == metric and labels.get("cgroup", CONTAINER) == CONTAINER
    }


class NodeExporter(unittest.TestCase):
    config = load(REPO / "config/node-exporter.yaml")
    rules = load(RULES / "node-exporter.yaml")["groups"][0]["rules"]

    def test_the_rules_give_its_series(self) -> None:
        root = self.enterContext(cgroup_root())
        ours = self.enterContext(exporter(self.config))
        server = self.enterContext(prometheus(scraping(ours, "node-exporter.yaml")))
        with node_exporter() as peer:
            theirs = [(name, labels) for name, labels, _ in peer.scrape() if SOFTWARE.match(name)]
        self.assertEqual(len({name for name, _ in theirs}), 5)
        target = {"job": "pmu", "instance": ours.address}
        # node_exporter counts only as many CPUs as it may run on.
        wanted = [{"__name__": name, **target, **labels} for name, labels in theirs]

        take_faults(root, CONTAINER, PAGES)
        before = by_cpu(ours, "pmu_host_page_faults_total")
        self.assertGreaterEqual(sum(before.values()), PAGES)

        def check() -> None:
            recorded = [labels for labels, _ in server.query('{__name__=~"node_perf_.+"}')]
            self.assertEqual([labels for labels in wanted if labels not in recorded], [])
            faults = server.query("node_perf_page_faults_total")
            after = by_cpu(ours, "pmu_host_page_faults_total")
            for labels, value in faults:
                self.assertTrue(before[labels["cpu"]] <= value <= after[labels["cpu"]])

        eventually(check)

    def test_the_config_counts_what_the_rules_read(self) -> None:
        with exporter(self.config) as ours:
            events = [labels for name, labels, _ in ours.scrape() if name == "pmu_event_status"]
        metrics = [f"pmu_{labels['scope']}_{labels['event']}_total" for labels in events]
        self.assertCountEqual([rule["expr"] for rule in self.rules], metrics)

    def test_its_binary_holds_the_hardware_names(self) -> None:
        binary = Path(os.environ["NODE_EXPORTER"]).read_bytes()
        for rule in self.rules:
            name = rule["record"].removeprefix("node_perf_")
            # These came with 1.10, and Debian 12 has 1.5.
            if not name.startswith("cache_tlb_data_"):
                self.assertTrue(name.encode() in binary, name)


class Cadvisor(unittest.TestCase):
    def test_the_rules_give_a_cgroups_counts(self) -> None:
        root = self.enterContext(cgroup_root())
        config = load(REPO / "config/cadvisor.yaml")
        config["cgroups"]["root"] = str(root)
        ours = self.enterContext(exporter(config))
        server = self.enterContext(prometheus(scraping(ours, "cadvisor.yaml")))
        take_faults(root, CONTAINER, PAGES)

        def recorded(metric: str) -> dict[str, float]:
            names = f'id="{CONTAINER}", namespace="shop", pod="web", container="app"'
            samples = server.query(f'{metric}{{{names}, event="page_faults"}}')
            return {labels["cpu"]: value for labels, value in samples}

        def check() -> None:
            counts = by_cpu(ours, "pmu_cgroup_page_faults_total")
            self.assertGreaterEqual(sum(counts.values()), PAGES)
            self.assertEqual(recorded("container_perf_events_total"), counts)
            self.assertEqual(
                recorded("container_perf_events_scaling_ratio"), dict.fromkeys(counts, 1)
            )

        eventually(check)
