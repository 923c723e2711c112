"""The metrics that rules and dashboards name, against what the exporter publishes."""

import json
import re
import unittest

from boards import BOARDS
from harness import REPO, RULES, cgroup_root, default_exporter, load, resolve

SERVER_CPUS = ["skylakex", "sapphirerapids", "zen2", "zen4", "neoverse-n1", "neoverse-v2"]
EVENT = r"pmu_(?:host|cgroup|aggregate|unattributed|uncore)_(\w+?)(?:_total|_count|_bucket)?\b"
# An idle host with the defaults lacks these. tests/e2e has both, and test_served_neighbours.py
# the first.
OPT_IN = {"pmu_contention_wait_seconds_total", "pmu_exporter_resctrl_cgroups"}


def rules(pattern: str) -> list[dict[str, str]]:
    groups = [group for path in RULES.glob(pattern) for group in load(path)["groups"]]
    return [rule for group in groups for rule in group["rules"]]


def named() -> set[str]:
    text = json.dumps(BOARDS) + " ".join(rule["expr"] for rule in rules("*.yaml"))
    # Not part of a recorded name, nor the start of a regular expression.
    return set(re.findall(r"(?<![:\w])(?:pmu|process)_\w+(?![\w(.:])", text.replace("\\n", " ")))


def events(text: str) -> dict[str, str]:
    """From a metric's <name> to the event."""
    spelled = {"_seconds": "", "_cores": "", "_user": ":u", "_kernel": ":k"}
    ending = f"({'|'.join(spelled)})$"
    names = re.findall(EVENT, text)
    return {name: re.sub(ending, lambda found: spelled[found[1]], name) for name in names}


class Names(unittest.TestCase):
    def test_each_event_resolves_to_that_metric(self) -> None:
        wanted = events(" ".join(named()))
        self.assertIn("topdown_slots", wanted)
        answers = [answer for cpu in SERVER_CPUS for answer in resolve(cpu, list(wanted.values()))]
        self.assertEqual({a["metric"] for a in answers if a["status"] == "ok"}, wanted.keys())

    def test_every_other_metric_is_published(self) -> None:
        with cgroup_root() as root, default_exporter(root) as server:
            published = {name for name, _, _ in server.scrape()}
        # Only a host with a PMU publishes these.
        coverage = r"pmu_coverage_(host|cgroup|aggregate|uncore)_(enabled|running)_seconds_total"
        others = {name for name in named() if not re.fullmatch(f"{EVENT}|{coverage}", name)}
        self.assertIn("pmu_exporter_cgroups", others)
        self.assertEqual(others - published, OPT_IN)

    def test_a_rule_without_a_fidelity_label_uses_exact_events(self) -> None:
        # The causes compare a workload only with itself.
        ratios = [rule for rule in rules("recording.yaml") if "workload:" not in rule["record"]]
        plain = [rule["expr"] for rule in ratios if "fidelity" not in rule["expr"]]
        wanted = list(events(" ".join(plain)).values())
        for cpu in SERVER_CPUS:
            self.assertEqual({a["fidelity"] for a in resolve(cpu, wanted)}, {"exact"}, cpu)


class Size(unittest.TestCase):
    def test_kubectl_can_apply_the_rules_and_each_dashboard(self) -> None:
        """It keeps a copy of an object as JSON in an annotation, which holds 256 KiB."""
        recorded = [load(RULES / name) for name in ("recording.yaml", "alerts.yaml")]
        boards = [(REPO / f"dashboards/{name}.json").read_text() for name in BOARDS]
        for contents in [recorded, *boards]:
            self.assertLess(len(json.dumps(contents)), 240 << 10)
