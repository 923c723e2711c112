"""A pod's page faults, read under its names."""

import json
import os
import time
from pathlib import Path

import pytest
from kube import NODE, create, eventually, get, run

FAULTS = "pmu_cgroup_page_faults_total"
PAGES = 50_000
# For the shell's forks and the start of each `spin`.
OVERHEAD = 1_000


def settled(exporter, pod):
    """The pod's series from a reading that began after this call."""
    time.sleep(0.2)  # Longer than min_read_interval.
    return exporter.scrape().select(FAULTS, namespace="default", pod=pod, container="work")


def total(exporter, pod, series):
    def read():
        samples = settled(exporter, pod)
        assert len(samples) == series
        return sum(sample.value for sample in samples)

    return eventually(read)


def as_static_pod(manifest):
    directory = Path(os.environ["STATIC_PODS"])
    # The kubelet passes over hidden files, so it never reads half of one.
    (directory / ".new").write_text(json.dumps(manifest))
    (directory / ".new").rename(directory / "pod.json")


@pytest.mark.parametrize(
    ("name", "resources", "submit", "parent"),
    [
        ("guaranteed", {"limits": {"cpu": "500m", "memory": "128Mi"}}, create, "/kubepods/pod"),
        ("burstable", {"requests": {"cpu": "10m"}}, create, "/kubepods/burstable/pod"),
        ("besteffort", {}, create, "/kubepods/besteffort/pod"),
        ("static", {}, as_static_pod, "/kubepods/besteffort/pod"),
    ],
    ids=["guaranteed", "burstable", "besteffort", "static"],
)
def test_a_known_number_of_faults(default, start_workload, name, resources, submit, parent):
    workload = start_workload(name, resources, submit)
    pod = f"{name}-{NODE}" if submit is as_static_pod else name
    before = total(default, pod, series=1)
    workload.fault(PAGES)
    [sample] = settled(default, pod)
    assert PAGES <= sample.value - before <= PAGES + OVERHEAD

    cgroup = Path(sample.labels["cgroup"])
    assert str(cgroup).startswith(parent)
    assert cgroup.name == sample.labels["container_id"]

    # The pod has two cgroups, its container's and its sandbox's, and one series.
    children = Path(f"/sys/fs/cgroup/unified{cgroup.parent}").iterdir()
    assert sum(child.is_dir() for child in children) == 2
    everything = [s.labels for s in default.scrape().select(FAULTS)]
    assert [labels for labels in everything if str(cgroup.parent) in labels["cgroup"]] == [sample.labels]


def test_a_restart_keeps_the_sum_whole(default, start_workload):
    workload = start_workload("restarted")
    workload.fault(PAGES)
    first = total(default, "restarted", series=1)
    assert first >= PAGES

    workload.restart()
    before = total(default, "restarted", series=2)
    assert before >= first
    workload.fault(PAGES)
    assert PAGES <= total(default, "restarted", series=2) - before <= PAGES + OVERHEAD

    uid = get("default", "pod", "restarted")["metadata"]["uid"]
    in_pod = [s.labels.get("pod") for s in default.scrape().select(FAULTS) if uid in s.labels["cgroup"]]
    assert in_pod == ["restarted", "restarted"]


def test_the_series_of_a_deleted_pod_end(default, exporter, start_workload):
    exporter.install({"config": {"cgroups": {"retention": "1s"}}})
    exporter.scrape()
    start_workload("deleted")
    total(exporter, "deleted", series=1)
    count = total(default, "deleted", series=1)
    uid = get("default", "pod", "deleted")["metadata"]["uid"]
    run("kubectl", "delete", "pod", "deleted")

    def are_gone():
        assert not [s for s in exporter.scrape().samples if uid in s.labels.get("cgroup", "")]

    eventually(are_gone)
    # The default retention is longer, and keeps the names.
    assert total(default, "deleted", series=1) >= count


def controller(version, kind, name, **spec):
    metadata = {"namespace": "default", "name": name}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def test_the_pods_of_real_controllers_have_their_workload(default):
    container = {"name": "work", "image": "localhost/toolbox:1"}
    pod = {"containers": [container], "terminationGracePeriodSeconds": 1}
    long_name = "a-name-so-long-that-kubernetes-cuts-the-hash-of-it"
    kinds = {"api": "Deployment", long_name: "Deployment", "db": "StatefulSet", "agent": "DaemonSet"}
    for name, kind in kinds.items():
        template = {"metadata": {"labels": {"app": name}}, "spec": pod}
        create(controller("apps/v1", kind, name, selector={"matchLabels": {"app": name}}, template=template))
    brief = {"containers": [{**container, "command": ["spin", "faults", "10000"]}], "restartPolicy": "Never"}
    job = {"completionMode": "Indexed", "completions": 1, "template": {"spec": brief}}
    create(controller("batch/v1", "Job", "render", **job))
    # Nothing scrapes while the Job's pod lives.
    run("kubectl", "wait", "--for=condition=Complete", "job/render", "--timeout=120s")

    def have_one_series_each():
        scrape = default.scrape()
        for name in *kinds, "render":
            samples = scrape.select(FAULTS, namespace="default", workload=name)
            assert [sample.labels.get("container") for sample in samples] == ["work"], name
        assert samples[0].value >= 10_000

    eventually(have_one_series_each)
    run("kubectl", "delete", "deployments,statefulsets,daemonsets,jobs", "--all", "--wait=false")
