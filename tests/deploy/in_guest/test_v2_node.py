"""The chart's pod on cgroup v2 alone, among cgroups that are named as the systemd driver names them."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from bundle import write_bundle

from chart import REPOSITORY, render
from scrape import Scrape

PAGES, INSTRUCTIONS = 2_000, 10_000_000
SYS_ADMIN_ALONE = {"sysAdmin": True, "securityContext": {"capabilities": {"add": []}}}
REFERENCE = yaml.safe_load((REPOSITORY / "config/reference.yaml").read_text())["cgroups"]
# Loading the BPF program is slow in the emulator, so only two of the pods do it.
PERF = {"engine": "perf"}
# The values, kernel.perf_event_paranoid, and whether the pod has CRI-O's seccomp profile.
PODS = {
    "default": ({}, 2, False),
    "sys-admin": ({"sysAdmin": True, "config": {"events": ["page-faults", "instructions:u"]}}, 3, True),
    "reference": ({"config": {"cgroups": REFERENCE | PERF | {"events": ["page-faults"]}}}, 2, False),
    "paranoid": ({"config": {"cgroups": PERF}}, 3, False),
    "cri-o-default": ({}, 2, True),
    "cri-o-sys-admin-alone": (SYS_ADMIN_ALONE | {"config": {"cgroups": PERF}}, 2, True),
    "own-root": ({"config": {"cgroups": PERF | {"root": "/sys/fs/cgroup"}}}, 2, False),
    "small": ({"resources": {"limits": {"memory": "24Mi"}}}, 2, False),
}
COUNTING = ["default", "sys-admin", "reference"]


class Pod:
    """A sandbox, and a container `work` whose tasks are in `below`."""

    def __init__(self, number, name, qos, runtime, below=""):
        uid = f"{number}" * 8 + "-0000-4000-8000-000000000000"
        parent = f"kubepods-{qos}.slice/kubepods-{qos}" if qos else "kubepods"
        pod = f"/kubepods.slice/{parent}-pod{uid.replace('-', '_')}.slice"
        self.name, self.id = name, f"{number}c" * 32
        self.scope = f"{pod}/{runtime}-{self.id}.scope"
        self.tasks = self.scope + below
        link = f"{name}_shop_work-{self.id}.log /var/log/pods/shop_{name}_{uid}/work/0.log"
        self.lines = f"{pod}/{runtime}-{f'{number}a' * 32}.scope - -\n{self.tasks} {link}\n"


WORKLOADS = [
    Pod(1, "guaranteed", "", "cri-containerd"),
    Pod(2, "burstable", "burstable", "cri-containerd"),
    # crun moves the tasks into a child of the scope.
    Pod(3, "besteffort", "besteffort", "crio", "/container"),
]
EXPORTER = Pod(4, "pmu-exporter", "burstable", "cri-containerd")


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What the guest's `steps` printed, by pod and part."""
    node, runtime = tmp_path_factory.mktemp("node"), Path(os.environ["PMU_RUNTIME"])
    profile = json.loads((runtime / "usr/share/containers/seccomp.json").read_text())
    (node / "image").mkdir()
    shutil.copy(os.environ["PMU_BINARY"], node / "image/pmu-exporter")
    shutil.copy(Path(__file__).with_name("steps"), node)
    (node / "containers").write_text("".join(pod.lines for pod in WORKLOADS))
    work = [
        f"{pod.tasks} {job}\n"
        for pod in WORKLOADS
        for job in (f"faults {PAGES}", f"instructions {INSTRUCTIONS}")
    ]
    for name, (values, paranoid, is_cri_o) in PODS.items():
        bundle = node / "pods" / name
        write_bundle(
            bundle, f"/node/pods/{name}", render(values), EXPORTER.scope, profile if is_cri_o else None
        )
        (bundle / "paranoid").write_text(str(paranoid))
        (bundle / "work").write_text("".join(work) if name in COUNTING else "")

    guest = [f"{REPOSITORY}/tests/rigs/x86-guest", "--cpu", "zen4", "--kernel", "6.1", "--cpus", "1"]
    files = ["--file", f"{node}:/node", "--file", f"{runtime}/usr/sbin/runc"]
    command = [*guest, *files, "--timeout", "600", "--", "/node/steps"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    parts = re.findall(r"^@@ (\S+) (\S+)\n(.*?)(?=^@@|\Z)", result.stdout, re.M | re.S)
    return {(name, part): text for name, part, text in parts}


def statuses(seen, name):
    samples = Scrape(seen[name, "metrics"]).select("pmu_event_status", event="page_faults")
    return {sample.labels["scope"]: sample.labels["status"] for sample in samples}


def test_the_pod_has_its_own_cgroup_and_the_nodes_read_only(seen):
    rows = [line.split() for line in seen["default", "mounts"].splitlines()]
    mounts = {row[4]: (row[3], row[5][:2], row[-3]) for row in rows if row[-3].startswith("cgroup")}
    assert mounts == {
        "/sys/fs/cgroup": (EXPORTER.scope, "ro", "cgroup2"),
        "/host/sys/fs/cgroup": ("/", "ro", "cgroup2"),
    }
    assert seen["default", "namespace"] != seen["node", "namespace"]


@pytest.mark.parametrize("name", COUNTING)
def test_each_container_has_its_own_work_under_its_names(seen, name):
    scrape = Scrape(seen[name, "metrics"])
    assert statuses(seen, name) == {"host": "counting", "cgroup": "counting"}, seen[name, "log"]
    for pod in WORKLOADS:
        sample = scrape.one("pmu_cgroup_page_faults_total", namespace="shop", pod=pod.name, container="work")
        assert (sample.labels["cgroup"], sample.labels["container_id"]) == (pod.scope, pod.id)
        assert PAGES <= sample.value <= PAGES * 1.01


@pytest.mark.parametrize("name", ["default", "sys-admin"])
def test_the_bpf_program_loads(seen, name):
    assert Scrape(seen[name, "metrics"]).one("pmu_exporter_engine_info").labels["engine"] == "bpf"


def test_a_hardware_event_is_counted(seen):
    scrape = Scrape(seen["sys-admin", "metrics"])
    for pod in WORKLOADS:
        count = scrape.one("pmu_cgroup_instructions_user_total", pod=pod.name).value
        assert INSTRUCTIONS <= count <= INSTRUCTIONS * 1.01


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("paranoid", "kernel.perf_event_paranoid is 3"),
        ("cri-o-default", "a seccomp profile refuses the call (perf_event_open: Operation not permitted"),
        ("cri-o-sys-admin-alone", "a seccomp profile refuses the call (perf_event_open: Function not impl"),
    ],
)
def test_a_pod_that_may_not_count_is_denied_and_names_the_value(seen, name, cause):
    assert statuses(seen, name) == {"host": "denied", "cgroup": "denied"}
    assert cause in seen[name, "log"]
    assert "--set sysAdmin=true" in seen[name, "log"]


def test_a_root_that_is_the_pods_own_cgroup_gets_a_warning(seen):
    warned = [name for name in PODS if "cgroups.root shows only" in seen[name, "log"]]
    assert warned == ["own-root"]
    assert not Scrape(seen["own-root", "metrics"]).select("pmu_cgroup_page_faults_total")


def test_the_pod_finds_its_memory_limit_through_its_namespace(seen):
    assert "with the BPF program, the exporter needs" in seen["small", "log"]
    assert statuses(seen, "small") == {"host": "counting", "cgroup": "counting"}
