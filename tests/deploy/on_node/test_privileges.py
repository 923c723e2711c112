"""What the exporter's pod may do, read from the kernel."""

import json
import os
import urllib.error
from pathlib import Path

import pytest
from kube import create, eventually, run

SYS_ADMIN, PERFMON, BPF = 1 << 21, 1 << 38, 1 << 39


def mounts(exporter):
    """The mount points, each with whether it is writable."""
    rows = [line.split() for line in (exporter.process / "mountinfo").open()]
    return {row[4]: "rw" in row[5].split(",") for row in rows}


def assert_counts_with_bpf(exporter):
    scrape = exporter.scrape()
    assert scrape.one("pmu_exporter_engine_info").labels["engine"] == "bpf"
    for scope in "host", "cgroup":
        assert scrape.one("pmu_event_status", event="page_faults", scope=scope).labels["status"] == "counting"


def test_the_default_pod_is_confined_and_counts_with_bpf(default):
    assert int(default.status("CapBnd"), 16) == PERFMON | BPF
    assert (default.status("NoNewPrivs"), default.status("Seccomp")) == ("1", "2")
    for namespace in "pid", "net", "ipc":
        assert os.readlink(default.process / "ns" / namespace) != os.readlink(f"/proc/self/ns/{namespace}")
    writable = mounts(default)
    assert not any(writable[point] for point in ["/", "/host/sys/fs/cgroup", "/var/log/containers"])
    assert not [point for point in writable if "serviceaccount" in point or "tracing" in point]
    assert_counts_with_bpf(default)


def test_the_logs_are_out_of_reach(default):
    root = default.process / "root"
    links = list((root / "var/log/containers").glob(f"{default.pod['metadata']['name']}_*"))
    assert links
    for link in links:
        log = link.readlink()
        assert log.is_file()
        assert not (root / log.relative_to("/")).exists()
    assert os.listdir(root / "var/log") == ["containers"]


def test_sys_admin_alone_is_enough(exporter):
    exporter.install({"sysAdmin": True, "securityContext": {"capabilities": {"add": []}}})
    assert int(exporter.status("CapBnd"), 16) == SYS_ADMIN
    assert_counts_with_bpf(exporter)


def test_one_hierarchy_is_wholly_read_only_and_tracefs_gives_tracepoints(exporter):
    if not Path("/sys/kernel/tracing").is_mount():
        run("mount", "-t", "tracefs", "tracefs", "/sys/kernel/tracing")
    config = {"events": ["page-faults", "sched:sched_switch"]}
    exporter.install({"cgroupPath": "/sys/fs/cgroup/unified", "tracefs": True, "config": config})
    from_host = {point: writable for point, writable in mounts(exporter).items() if point.startswith("/host")}
    assert from_host == {"/host/sys/fs/cgroup": False, "/host/sys/kernel/tracing": False}
    assert_counts_with_bpf(exporter)
    assert exporter.scrape().select("pmu_host_sched_sched_switch_total")


def test_a_denied_pod_rolls_out_and_says_why(exporter):
    exporter.install({"securityContext": {"capabilities": {"add": []}}})
    run("kubectl", "rollout", "status", "--namespace", exporter.namespace, "daemonset", "--timeout=120s")
    scrape = exporter.scrape()
    assert scrape.one("pmu_event_status", event="page_faults", scope="host").labels["status"] == "denied"
    assert not scrape.select("pmu_host_page_faults_total")
    with pytest.raises(urllib.error.HTTPError, match="503"):
        exporter.fetch("/-/ready")

    def has_logged_the_remedy():
        assert "--set sysAdmin=true" in exporter.log()

    eventually(has_logged_the_remedy)


def test_only_the_pods_own_account_may_use_the_scc(exporter):
    """This cluster has no SCCs, so only the other objects are created."""
    objects = exporter.render({"openshift": True, "sysAdmin": True})
    scc = objects.pop("SecurityContextConstraints")["metadata"]["name"]
    create(*objects.values())
    assert int(exporter.status("CapBnd"), 16) == SYS_ADMIN | PERFMON | BPF
    assert not [point for point in mounts(exporter) if "serviceaccount" in point]
    assert_counts_with_bpf(exporter)

    def may_use(account):
        resource = {"group": "security.openshift.io", "resource": "securitycontextconstraints", "name": scc}
        spec = {
            "user": f"system:serviceaccount:{exporter.namespace}:{account}",
            "resourceAttributes": {"namespace": exporter.namespace, "verb": "use", **resource},
        }
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
        answer = run("kubectl", "create", "--output", "json", "-f", "-", stdin=json.dumps(review))
        return json.loads(answer)["status"]["allowed"]

    assert may_use(exporter.pod["spec"]["serviceAccountName"])
    assert not may_use("default")
