"""The chart's pod under a real kubelet, containerd and systemd, on cgroup v2 alone."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from chart import REPOSITORY, only, pod_of, render
from scrape import Scrape

FILES = Path(os.environ["PMU_NODE_FILES"])
PAGES = 10_000
# For the shell and the start of `spin`, and for the end of runc's own start-up.
OVERHEAD = 2_000
TOOLBOX = "localhost/toolbox:1"
# By their class, the resources of the workloads and their place in the tree.
CLASSES = {
    "guaranteed": ({"limits": {"cpu": "500m", "memory": "128Mi"}}, "kubepods"),
    "burstable": ({"requests": {"cpu": "10m"}}, "kubepods-burstable.slice/kubepods-burstable"),
    "besteffort": ({}, "kubepods-besteffort.slice/kubepods-besteffort"),
}
CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{TOOLBOX}"
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ SystemdCgroup = true }}
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "systemd",
    "enableServer": False,
    "evictionHard": {"memory.available": "10Mi"},
    "fileCheckFrequency": "1s",
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
    "staticPodPath": "/node/static",
}


def static_pod(name, spec):
    # The guest's kernel has no veth.
    spec = spec | {"hostNetwork": True}
    metadata = {"namespace": "shop", "name": name}
    return json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def write_node(node):
    for directory in "config", "images", "workloads":
        (node / directory).mkdir()
    objects = render({"sysAdmin": True, "image": {"repository": "localhost/pmu-exporter", "tag": "test"}})
    pod = pod_of(objects)
    # A static pod can have no ConfigMap.
    [config] = [volume for volume in pod["volumes"] if volume.pop("configMap", None)]
    config["hostPath"] = {"path": "/node/config"}
    (node / "config/config.yaml").write_text(only("ConfigMap", objects)["data"]["config.yaml"])
    (node / "exporter.json").write_text(static_pod("pmu-exporter", pod))

    command = ["sh", "-c", f"spin faults {PAGES}; echo worked; exec sleep 9999"]
    for name, (resources, _) in CLASSES.items():
        container = {"name": "work", "image": TOOLBOX, "command": command, "resources": resources}
        (node / f"workloads/{name}.json").write_text(static_pod(name, {"containers": [container]}))
    (node / "containerd.toml").write_text(CONTAINERD)
    (node / "kubelet.json").write_text(json.dumps(KUBELET))
    shutil.copy(Path(__file__).with_name("kubelet-steps"), node)
    for image in FILES.glob("*.tar"):
        shutil.copy(image, node / "images")


def test_the_pods_of_each_class_are_counted_under_their_names(tmp_path):
    write_node(tmp_path)
    files = [f"{tmp_path}:/node", "/lib/systemd/systemd:/lib/systemd/systemd", *FILES.glob("bin/*")]
    guest = [f"{REPOSITORY}/tests/rigs/x86-guest", "--cpu", "zen4", "--kernel", "6.1", "--cpus", "1"]
    flags = ["--memory", "3072", "--timeout", "1200"]
    flags += [word for file in files for word in ("--file", str(file))]
    result = subprocess.run([*guest, *flags, "--", "/node/kubelet-steps"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    seen = dict(re.findall(r"^@@ (\S+)\n(.*?)(?=^@@|\Z)", result.stdout, re.M | re.S))
    print(result.stdout)

    assert len(set(seen["namespaces"].split())) == 2
    assert "Seccomp:\t2" in seen["status"]
    scrape = Scrape(seen["metrics"])
    assert scrape.one("pmu_exporter_engine_info").labels["engine"] == "bpf"
    for name, (_, parent) in CLASSES.items():
        sample = scrape.one(
            "pmu_cgroup_page_faults_total", namespace="shop", pod=f"{name}-x86-guest", container="work"
        )
        scope = f"cri-containerd-{sample.labels['container_id']}.scope"
        assert re.fullmatch(rf"/kubepods.slice/{parent}-pod\w+\.slice/{scope}", sample.labels["cgroup"])
        assert PAGES <= sample.value <= PAGES + OVERHEAD
