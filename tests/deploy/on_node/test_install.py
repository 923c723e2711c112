"""The plain manifests, a change of config, and the choice of nodes."""

import json
import shutil

from exporter import IMAGE, Exporter
from kube import REPOSITORY, create, eventually, get, run

RELOADED = "pmu_exporter_config_last_reload_successful"


def test_the_manifests_apply_through_kustomize(tmp_path):
    shutil.copytree(REPOSITORY / "deploy/kubernetes", tmp_path / "base")
    image = {"name": "pmu-exporter", "newName": IMAGE["repository"], "newTag": IMAGE["tag"]}
    (tmp_path / "kustomization.yaml").write_text(json.dumps({"resources": ["base"], "images": [image]}))
    run("kubectl", "apply", "-k", tmp_path)
    exporter = Exporter("pmu-exporter")
    eventually(lambda: exporter.scrape().one("pmu_cgroup_page_faults_total", namespace="pmu-exporter"))
    run("kubectl", "delete", "-k", tmp_path, "--wait=false")


def test_an_upgrade_of_the_config_reloads_the_running_pod(exporter):
    exporter.install({"config": {"events": ["page-faults"], "host": {"by": "host"}}})
    before = exporter.scrape()
    assert not before.select("pmu_host_minor_faults_total")

    exporter.install({"config": {"events": ["page-faults", "minor-faults"], "host": {"by": "host"}}})
    eventually(lambda: exporter.scrape().one("pmu_host_minor_faults_total"))
    after = exporter.scrape()
    assert after.one(RELOADED).value == 1
    assert after.one("pmu_host_page_faults_total").value > before.one("pmu_host_page_faults_total").value

    def has_refused():
        assert exporter.scrape().one(RELOADED).value == 0

    exporter.install({"config": {"events": ["no-such-event"]}})
    eventually(has_refused)
    assert exporter.scrape().select("pmu_host_minor_faults_total")
    assert exporter.ready_pod()["status"]["containerStatuses"] == exporter.pod["status"]["containerStatuses"]


def test_no_pod_goes_to_fargate_or_a_virtual_node(exporter, request):
    def node(name, labels, taint):
        metadata = {"name": name, "labels": {"kubernetes.io/os": "linux", "pretend": "yes", **labels}}
        spec = {"taints": [{"key": taint, "effect": "NoSchedule"}]}
        return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec}

    request.addfinalizer(lambda: run("kubectl", "delete", "nodes", "--selector", "pretend"))
    create(
        node("fargate", {"eks.amazonaws.com/compute-type": "fargate"}, "eks.amazonaws.com/compute-type"),
        node("virtual", {"type": "virtual-kubelet"}, "virtual-kubelet.io/provider"),
    )

    def wants(pods):
        assert get(exporter.namespace, "daemonsets")["items"][0]["status"]["desiredNumberScheduled"] == pods

    exporter.install({"excludeNodes": None})
    eventually(lambda: wants(3))
    exporter.install({})
    eventually(lambda: wants(1))
