"""What the chart renders, without a cluster."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from chart import CHART, KUBERNETES, REPOSITORY, only, render, template

SECRET_KEY = {"name": "scraper", "key": "user"}
MONITOR = {
    "enabled": True,
    "labels": {"release": "prometheus"},
    "interval": "15s",
    "scrapeTimeout": "5s",
    "tlsConfig": {"serverName": "pmu-exporter"},
    "basicAuth": {"username": SECRET_KEY, "password": SECRET_KEY},
    "relabelings": [{"targetLabel": "cluster", "replacement": "one"}],
    "metricRelabelings": [{"action": "labeldrop", "regex": "unit"}],
}
EVERYTHING = {
    "image": {"repository": "example.org/pmu-exporter", "tag": 20260101, "pullPolicy": "Always"},
    "imagePullSecrets": [{"name": "pull"}],
    "config": {
        "events": ["cycles:u", {"set": "ipc"}],
        "cgroups": {"limit": 1000000},
        "otlp": {"resources": "workload", "max_request_bytes": 4000000},
    },
    "sysAdmin": True,
    "seLinuxType": "pmu_t",
    "openshift": True,
    "tracefs": True,
    "resctrl": True,
    "hostPID": True,
    "otlp": {"endpoint": "http://$(NODE_IP):4317", "protocol": "grpc", "headersSecret": {"name": "otlp"}},
    "webConfig": {"existingSecret": "web", "tls": True},
    "serviceMonitor": MONITOR,
    "prometheusRule": {"enabled": True},
    "dashboards": {"enabled": True, "annotations": {"grafana_folder": "PMU"}},
    "affinity": {"podAntiAffinity": {}},
    "priorityClassName": "system-node-critical",
    "serviceAccountName": "pmu",
    "serviceAccount": {"create": True},
    "podAnnotations": {"prometheus.io/port": 10910},
    "podLabels": {"tier": 1, "app.kubernetes.io/name": "other"},
    "extraArgs": ["--log.level=debug"],
    "extraEnv": [{"name": "OTEL_SERVICE_NAME", "value": "pmu"}],
    "extraVolumes": [{"name": "ca", "secret": {"secretName": "ca"}}],
    "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
}


def validate(objects):
    # The operator's and OpenShift's resources have no schema there.
    custom = ("monitoring.coreos.com/", "security.openshift.io/")
    built_in = [item for item in objects if not item["apiVersion"].startswith(custom)]
    assert built_in
    for item in built_in:
        kubernetes_validate.validate(item, KUBERNETES, strict=True)


@pytest.mark.parametrize("values", [{}, EVERYTHING, {"config": None, "resources": None}])
def test_the_objects_fit_the_kubernetes_schema(values):
    validate(render(values, "--namespace", "123"))


@pytest.mark.parametrize("name", ["namespace.yaml", "pmu-exporter.yaml"])
def test_the_plain_manifests_fit_the_kubernetes_schema(name):
    validate(list(yaml.safe_load_all((REPOSITORY / "deploy/kubernetes" / name).read_text())))


def test_values_reach_the_pod_unchanged():
    objects = render(EVERYTHING)
    spec = only("DaemonSet", objects)["spec"]
    assert spec["selector"]["matchLabels"].items() <= spec["template"]["metadata"]["labels"].items()
    assert spec["template"]["spec"]["containers"][0]["image"] == "example.org/pmu-exporter:20260101"
    [config] = [item["data"]["config.yaml"] for item in objects if "config.yaml" in item.get("data", {})]
    assert yaml.safe_load(config) == EVERYTHING["config"]
    # Helm reads numbers as floats, and 4e+06 would be no whole number to the exporter.
    assert "max_request_bytes: 4000000\n" in config


@pytest.mark.parametrize("is_on", [False, True])
def test_resctrl_gets_what_it_needs_only_when_asked(is_on):
    pod = only("DaemonSet", render({"resctrl": is_on, "hostPID": is_on}))["spec"]["template"]["spec"]
    [container] = pod["containers"]
    assert pod.get("hostPID", False) == is_on
    added = container["securityContext"]["capabilities"]["add"]
    assert added == ["PERFMON", "BPF"] + ["DAC_OVERRIDE"] * is_on
    assert ("--path.resctrl=/host/sys/fs/resctrl" in container["args"]) == is_on
    assert ({"name": "resctrl", "mountPath": "/host/sys/fs/resctrl"} in container["volumeMounts"]) == is_on
    assert ("/sys/fs/resctrl" in str(pod["volumes"])) == is_on


def test_a_change_of_config_leaves_the_daemonset_alone():
    assert only("DaemonSet", render({})) == only("DaemonSet", render({"config": {"cpus": "0"}}))


@pytest.mark.parametrize(("version", "is_there"), [("1.30.9", False), ("1.31.0-gke.1", True)])
def test_recursive_read_only_waits_for_a_kubernetes_that_has_it(version, is_there):
    assert ("recursiveReadOnly" in str(render({}, "--kube-version", version))) == is_there


@pytest.mark.parametrize(
    ("value", "kind", "list_name"),
    [("podMonitor", "PodMonitor", "podMetricsEndpoints"), ("serviceMonitor", "ServiceMonitor", "endpoints")],
)
def test_a_monitor_takes_its_settings(value, kind, list_name):
    monitor = only(kind, render({value: MONITOR, "webConfig": EVERYTHING["webConfig"]}))
    [endpoint] = monitor["spec"][list_name]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert endpoint["scheme"] == "https"
    assert endpoint["relabelings"][-1:] == MONITOR["relabelings"]
    for key in "interval", "scrapeTimeout", "tlsConfig", "basicAuth", "metricRelabelings":
        assert endpoint[key] == MONITOR[key]


def test_the_rules_and_dashboards_come_through_whole():
    objects = render(EVERYTHING)
    files = [REPOSITORY / f"deploy/rules/{name}.yaml" for name in ("recording", "alerts")]
    groups = [group for file in files for group in yaml.safe_load(file.read_text())["groups"]]
    assert only("PrometheusRule", objects)["spec"]["groups"] == groups

    maps = [item for item in objects if item["metadata"]["labels"].get("grafana_dashboard") == "1"]
    shipped = {name: json.loads(text) for item in maps for name, text in item["data"].items()}
    sources = (REPOSITORY / "dashboards").glob("*.json")
    assert shipped
    assert shipped == {f"pmu-exporter-{file.name}": json.loads(file.read_text()) for file in sources}


def test_the_packaged_chart_holds_the_linked_files_and_no_others(tmp_path):
    subprocess.run(["helm", "package", CHART, "--destination", tmp_path], check=True)
    [package] = tmp_path.iterdir()
    assert list(yaml.safe_load_all(template(EVERYTHING, chart=package).stdout)) == render(EVERYTHING)
    with tarfile.open(package) as archive:
        packed = {Path(item.name).name for item in archive if item.isfile() and "/files/" in item.name}
    dashboards = {file.name for file in (REPOSITORY / "dashboards").glob("*.json")}
    assert packed == {"alerts.yaml", "recording.yaml", *dashboards}


@pytest.mark.parametrize(
    ("value", "link"), [("dashboards", "files/dashboards"), ("prometheusRule", "files/rules")]
)
def test_a_checkout_without_symbolic_links_is_refused_with_the_cause(tmp_path, value, link):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    shutil.rmtree(chart / link)
    (chart / link).write_text(str((CHART / link).readlink()))
    assert template({}, chart=chart).returncode == 0
    result = template({value: {"enabled": True}}, chart=chart)
    assert result.returncode != 0
    assert f"{link} must be a symbolic link" in result.stderr


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"sysadmin": True}, "sysadmin"),
        ({"sysAdmin": "false"}, "sysAdmin"),
        ({"otlp": {"protocol": "http/json"}}, "protocol"),
        ({"podMonitor": {"enabled": True}, "serviceMonitor": {"enabled": True}}, "not both"),
        ({"webConfig": {"tls": True}}, "existingSecret"),
        ({"excludeNodes": {"type": "virtual-kubelet"}}, "excludeNodes"),
    ],
)
def test_bad_values_are_refused(values, complaint):
    result = template(values)
    assert result.returncode != 0
    assert complaint in result.stderr
