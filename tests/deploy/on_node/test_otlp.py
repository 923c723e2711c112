"""A push from the pod to a receiver on its node."""

import gzip
import threading
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from kube import NODE, NODE_IP, create_secret, eventually
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest


class Receiver(ThreadingHTTPServer):
    pushes: list[tuple[Message, ExportMetricsServiceRequest]]


class Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        self.server.pushes.append((self.headers, ExportMetricsServiceRequest.FromString(body)))
        self.send_response(200)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture
def receiver():
    with Receiver((NODE_IP, 0), Handler) as server:
        server.pushes = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def strings(attributes):
    return {attribute.key: attribute.value.string_value for attribute in attributes}


def test_a_push_names_the_node_and_carries_the_secret_header(exporter, receiver):
    create_secret(exporter.namespace, "otlp", {"headers": "x-api-key=letmein"})
    otlp = {
        "endpoint": f"http://$(NODE_IP):{receiver.server_port}",
        "headersSecret": {"name": "otlp"},
        "resourceAttributes": {"k8s.cluster.name": "one, two"},
    }
    exporter.install({"otlp": otlp, "config": {"otlp": {"interval": "1s"}}})

    def push_with_its_own_pod():
        assert receiver.pushes
        headers, request = receiver.pushes[-1]
        [resource] = request.resource_metrics
        metrics = [metric for scope in resource.scope_metrics for metric in scope.metrics]
        points = [p for m in metrics if m.name == "pmu.cgroup.page_faults" for p in m.sum.data_points]
        assert exporter.pod["metadata"]["name"] in [strings(p.attributes).get("k8s.pod.name") for p in points]
        return headers, strings(resource.resource.attributes)

    headers, attributes = eventually(push_with_its_own_pod)
    assert headers["x-api-key"] == "letmein"
    assert {
        "k8s.node.name": NODE,
        "host.name": NODE,
        "k8s.cluster.name": "one, two",
    }.items() <= attributes.items()
