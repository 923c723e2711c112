"""Turns a PodMonitor or ServiceMonitor into a scrape config, as the Prometheus Operator does.

Debian's Prometheus has no Kubernetes discovery, so the targets are looked up here.
"""

import base64
import re

from kube import get


def snake_case(settings):
    return {re.sub("[A-Z]", lambda m: "_" + m[0].lower(), key): value for key, value in settings.items()}


def select(namespace, labels):
    selector = ",".join(f"{key}={value}" for key, value in labels.items())
    return get(namespace, "pods", "--selector", selector)["items"]


def discover(monitor, service, port_name):
    """The targets, with the labels that the operator sets before a monitor's own relabelings."""
    namespace, wanted = monitor["metadata"]["namespace"], monitor["spec"]["selector"]["matchLabels"]
    if service:
        assert wanted.items() <= service["metadata"]["labels"].items()
        [port_name] = [port["targetPort"] for port in service["spec"]["ports"] if port["name"] == port_name]
        wanted = service["spec"]["selector"]
    for pod in select(namespace, wanted):
        [container] = pod["spec"]["containers"]
        [port] = [port["containerPort"] for port in container["ports"] if port["name"] == port_name]
        labels = {
            "__meta_kubernetes_pod_node_name": pod["spec"]["nodeName"],
            "job": (service or pod)["metadata"]["labels"][monitor["spec"]["jobLabel"]],
            "namespace": namespace,
            "pod": pod["metadata"]["name"],
            "container": container["name"],
        }
        yield {"targets": [f"{pod['status']['podIP']}:{port}"], "labels": labels}


def enforce_namespace(config, namespace):
    """What `enforcedNamespaceLabel` and `overrideHonorLabels` add, both of which OpenShift sets."""
    last = {"target_label": "namespace", "replacement": namespace}
    relabelings = {key: [*config.get(key, []), last] for key in ("relabel_configs", "metric_relabel_configs")}
    return config | relabelings | {"honor_labels": False}


def scrape_config(objects, directory):
    """`objects` are a release's, by kind. The secrets that the monitor names are written to `directory`."""
    monitor = objects.get("PodMonitor") or objects["ServiceMonitor"]
    namespace = monitor["metadata"]["namespace"]
    [endpoint] = monitor["spec"]["podMetricsEndpoints" if "PodMonitor" in objects else "endpoints"]

    def secret(reference):
        return base64.b64decode(
            get(namespace, "secret", reference["name"])["data"][reference["key"]]
        ).decode()

    def file(reference):
        path = directory / reference["key"]
        path.write_text(secret(reference))
        return str(path)

    config = {
        "job_name": monitor["kind"],
        "scheme": endpoint["scheme"],
        "scrape_interval": endpoint["interval"],
        "honor_labels": endpoint.get("honorLabels", False),
        "static_configs": list(discover(monitor, objects.get("Service"), endpoint["port"])),
        "relabel_configs": [snake_case(rule) for rule in endpoint["relabelings"]],
        "basic_auth": {key: secret(value) for key, value in endpoint.get("basicAuth", {}).items()} or None,
    }
    if tls := endpoint.get("tlsConfig"):
        config["tls_config"] = {"server_name": tls["serverName"], "ca_file": file(tls["ca"]["secret"])}
        if "cert" in tls:
            config["tls_config"] |= {
                "cert_file": file(tls["cert"]["secret"]),
                "key_file": file(tls["keySecret"]),
            }
    return config
