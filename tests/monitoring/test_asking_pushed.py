"""A real exporter pushes OTLP into real servers, each of which names things in its own way."""

import time
import unittest
from contextlib import ExitStack

from asking import run, why
from harness import (
    CONTAINER,
    Prometheus,
    cgroup_root,
    eventually,
    exporter,
    limit,
    looping,
    prometheus,
    victoria_metrics,
)

PROMOTED = ["k8s.namespace.name", "k8s.pod.name", "k8s.container.name"]
# What Prometheus is told, and the exporter's `resources`.
TRANSLATIONS: list[tuple[dict[str, object], str]] = [
    ({}, "node"),
    ({"translation_strategy": "NoUTF8EscapingWithSuffixes"}, "node"),
    ({"translation_strategy": "NoTranslation"}, "node"),
    ({"promote_resource_attributes": PROMOTED}, "workload"),
]


class Pushed(unittest.TestCase):
    def test_a_throttled_pod_is_found_under_each_translation_once_it_is_gone(self) -> None:
        def receiver(otlp: dict[str, object]) -> Prometheus:
            return self.enterContext(prometheus({"otlp": otlp}, "", "--web.enable-otlp-receiver"))

        route = "/api/v1/otlp"
        servers = [(receiver(otlp), route, resources) for otlp, resources in TRANSLATIONS]
        servers.append((self.enterContext(victoria_metrics()), "/opentelemetry", "node"))
        nameless = receiver({})
        with ExitStack() as stack:
            root = stack.enter_context(cgroup_root())
            quota = limit(root, CONTAINER, 0.05)
            stack.enter_context(looping(root / CONTAINER[1:], f"echo $$ >{quota}/cgroup.procs"))
            for server, path, resources in [*servers, (nameless, route, "workload")]:
                otlp = {"endpoint": f"http://{server.address}{path}", "interval": "1s"}
                config = {"cgroups": {"root": str(root)}, "otlp": otlp | {"resources": resources}}
                stack.enter_context(exporter(config))
            time.sleep(4)
        for server, name in [*((s, "shop/web") for s, _, _ in servers), (nameless, "web")]:
            with self.subTest(server.address):
                # VictoriaMetrics takes a moment to show new series.
                asked = ["why", name, "--prometheus", server.address, "--duration=1m"]
                eventually(lambda asked=asked: self.assertIn("held-back", run(*asked).stdout))  # type: ignore[misc]
                answer = why(server, name, "--duration=1m")
                self.assertIn("throttled", [cause["kind"] for cause in answer["causes"]], answer)
                self.assertEqual(answer["cgroups"], [CONTAINER])
                self.assertIn("limit of 0.05 cores", " ".join(answer["findings"]))
                (ranked,) = why(server, "--duration=1m")["workloads"]
                self.assertEqual(ranked["cgroups"], [CONTAINER])
