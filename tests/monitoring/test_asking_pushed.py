"""A real exporter pushes OTLP into real servers, each of which names things in its own way."""

import time
import unittest
from contextlib import ExitStack
from dataclasses import replace

from asking import Backfilled, why
from harness import (
    CONTAINER,
    cgroup_root,
    exporter,
    limit,
    looping,
    victoria_metrics,
)
from test_stored_past import NODE, POD, through_otlp
from timelines import Labels

ONLY_OF_NODE = [
    "-opentelemetry.promoteAllResourceAttributes=false",
    "-opentelemetry.promoteResourceAttributes=host.name",
]
# VictoriaMetrics's flags, the exporter's `resources`, and the name that the pod then has.
TRANSLATIONS = [
    ([], "node", "shop/web"),
    (["-opentelemetry.convertMetricNamesToPrometheus"], "node", "shop/web"),
    (["-opentelemetry.usePrometheusNaming"], "workload", "shop/web"),
    (["-opentelemetry.usePrometheusNaming", *ONLY_OF_NODE], "workload", "web"),
]


class Pushed(unittest.TestCase):
    def test_a_throttled_pod_is_found_under_each_translation_once_it_is_gone(self) -> None:
        servers = [
            (self.enterContext(victoria_metrics("", *flags)), resources, name)
            for flags, resources, name in TRANSLATIONS
        ]
        with ExitStack() as stack:
            root = stack.enter_context(cgroup_root())
            quota = limit(root, CONTAINER, 0.05)
            stack.enter_context(looping(root / CONTAINER[1:], f"echo $$ >{quota}/cgroup.procs"))
            for server, resources, _ in servers:
                otlp = {"endpoint": f"http://{server.address}/opentelemetry", "interval": "1s"}
                config = {"cgroups": {"root": str(root)}, "otlp": otlp | {"resources": resources}}
                stack.enter_context(exporter(config))
            time.sleep(4)
        for server, resources, name in servers:
            with self.subTest(servers.index((server, resources, name))):
                server.get("/internal/force_flush")
                answer = why(server, name, "--duration=1m")
                self.assertIn("throttled", [cause["kind"] for cause in answer["causes"]], answer)
                self.assertEqual(answer["cgroups"], [CONTAINER])
                self.assertIn("limit of 0.05 cores", " ".join(answer["findings"]))
                (ranked,) = why(server, "--duration=1m")["workloads"]
                self.assertEqual(ranked["cgroups"], [CONTAINER])


def with_dots(own: Labels, target: Labels) -> Labels:
    labels = through_otlp(own, target).items()
    return {name.replace("_", ".") if "k8s" in name else name: value for name, value in labels}


class Untranslated(Backfilled):
    """Debian builds Prometheus without its receiver, so these are only its names."""

    def test_prometheus_3_is_asked_for_names_with_dots(self) -> None:
        def rename(name: str) -> str:
            return name.removesuffix("_total").replace("_", ".", 2)

        self.hold({"dots": [replace(NODE, relabel=with_dots, rename=rename)]})
        self.assert_cause(self.why("dots", POD), "neighbour", 0.6, "hog")
        self.assertEqual(
            [a["name"] for a in self.why("dots")["workloads"]], ["cron-d.service", POD]
        )
