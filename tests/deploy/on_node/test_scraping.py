"""The monitors and the probes, against a real Prometheus."""

import json
import ssl
import subprocess
import urllib.error
import urllib.parse
import urllib.request

import pytest
from kube import NODE, eventually
from monitors import enforce_namespace, scrape_config

# The node has a network namespace to itself, so the port is free.
ADDRESS = "127.0.0.1:9090"
MONITOR = {"enabled": True, "interval": "1s"}


def query(expression):
    """The labels of each series in the answer, which must have one."""
    url = f"http://{ADDRESS}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
    with urllib.request.urlopen(url, timeout=60) as response:
        result = json.load(response)["data"]["result"]
    assert result, f"nothing for {expression}"
    return [series["metric"] for series in result]


@pytest.fixture
def start_prometheus(tmp_path_factory):
    directory, servers = tmp_path_factory.mktemp("prometheus"), []

    def start(objects, enforced_namespace=None):
        config, rules = directory / "prometheus.yaml", directory / "rules.yaml"
        job = scrape_config(objects, directory)
        groups = objects["PrometheusRule"]["spec"]["groups"] if "PrometheusRule" in objects else []
        if enforced_namespace:
            job = enforce_namespace(job, enforced_namespace)
            for rule in (rule for group in groups for rule in group["rules"]):
                rule.setdefault("labels", {})["namespace"] = enforced_namespace
        rules.write_text(json.dumps({"groups": [group | {"interval": "1s"} for group in groups]}))
        config.write_text(json.dumps({"scrape_configs": [job], "rule_files": [str(rules)]}))
        flags = [f"--config.file={config}", f"--web.listen-address={ADDRESS}", "--log.level=warn"]
        servers.append(subprocess.Popen(["prometheus", *flags, f"--storage.tsdb.path={directory}/data"]))

    yield start
    for server in servers:
        server.kill()
        server.wait()


@pytest.mark.parametrize("monitor", ["podMonitor", "serviceMonitor"])
def test_target_labels_do_not_clash_with_ours(default, start_workload, start_prometheus, monitor):
    start_prometheus(default.render({monitor: MONITOR}))
    pod = start_workload(monitor.lower()).name

    [labels] = eventually(lambda: query(f'pmu_cgroup_page_faults_total{{pod="{pod}"}}'))
    assert {"namespace": "default", "container": "work", "node": NODE}.items() <= labels.items()
    assert not [name for name in labels if name.startswith("exported_")]
    for labels in query("pmu_host_page_faults_total"):
        assert labels.keys() == {"__name__", "cpu", "instance", "job", "node"}
        assert labels["instance"] == labels["node"]
        assert (labels["job"], labels["node"]) == ("pmu-exporter", NODE)


def test_a_workloads_namespace_outlives_an_enforced_one(exporter, start_workload, start_prometheus):
    exporter.install({"config": {"events": ["page-faults", {"set": "contention"}]}})
    exporter.scrape()
    values = {"podMonitor": MONITOR, "prometheusRule": {"enabled": True}, "exportedNamespace": True}
    start_prometheus(exporter.render(values), enforced_namespace=exporter.namespace)
    pod = start_workload("enforced").name

    wanted = {"namespace": exporter.namespace, "exported_namespace": "default", "pod": pod}
    for name in "pmu_cgroup_page_faults_total", "pod:pmu_wait_seconds:rate5m":
        [labels] = eventually(lambda name=name: query(f'{name}{{pod="{pod}"}}'))
        assert wanted.items() <= labels.items()
        assert [key for key in labels if key.startswith("exported_")] == ["exported_namespace"]
    assert not [labels for labels in query("pmu_host_page_faults_total") if "exported_namespace" in labels]


@pytest.mark.parametrize("clients", ["passwords", "certificates"])
def test_a_locked_endpoint_is_probed_and_scraped(exporter, web_secret, start_prometheus, clients):
    def key(name):
        return {"name": "web", "key": name}

    needs_certificate = clients == "certificates"
    tls = {"serverName": "server", "ca": {"secret": key("ca.crt")}}
    if needs_certificate:
        web_secret("client_auth_type: RequireAndVerifyClientCert, client_ca_file: ca.crt")
        tls |= {"cert": {"secret": key("client.crt")}, "keySecret": key("client.key")}
    else:
        web_secret("")
    exporter.install(
        {"webConfig": {"existingSecret": "web", "tls": True, "clientCertificates": needs_certificate}}
    )

    # The pod is ready, so this probe passes.
    [container] = exporter.pod["spec"]["containers"]
    action = "tcpSocket" if needs_certificate else "httpGet"
    assert container["livenessProbe"][action] == container["readinessProbe"][action]

    login = {"username": key("username"), "password": key("password")}
    start_prometheus(exporter.render({"podMonitor": {**MONITOR, "tlsConfig": tls, "basicAuth": login}}))
    eventually(lambda: query("pmu_host_page_faults_total"))

    stranger = ssl.create_default_context()
    stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    with pytest.raises(OSError) as refusal:
        exporter.fetch("/metrics", stranger)
    # Without a certificate it gets no HTTP answer at all.
    status = refusal.value.code if isinstance(refusal.value, urllib.error.HTTPError) else None
    assert status == (None if needs_certificate else 401)
