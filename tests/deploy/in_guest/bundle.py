"""Turns the chart's pod into a bundle for runc, as a kubelet and its runtime do on cgroup v2."""

import json

from chart import only, pod_of

SAFE = ["nosuid", "noexec", "nodev"]
# The cgroup mount is the container's own, since it has a cgroup namespace.
RUNTIME_MOUNTS = [
    {"destination": "/proc", "type": "proc", "source": "proc", "options": SAFE},
    {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["nosuid", "mode=755"]},
    {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": [*SAFE, "ro"]},
    {"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup", "options": [*SAFE, "ro"]},
]


def seccomp_for(profile, capabilities):
    """Keeps those rules of a containers/common profile that apply to these capabilities."""

    def applies(rule):
        includes, excludes = rule.get("includes", {}), rule.get("excludes", {})
        return (
            "amd64" in includes.get("arches", ["amd64"])
            and "amd64" not in excludes.get("arches", [])
            and set(includes.get("caps", [])) <= set(capabilities)
            and not set(excludes.get("caps", [])) & set(capabilities)
        )

    rules = [rule for rule in profile["syscalls"] if applies(rule)]
    return {key: profile[key] for key in ("defaultAction", "defaultErrnoRet")} | {"syscalls": rules}


def write_bundle(directory, guest_directory, objects, cgroup, profile):
    """`profile` stands for the runtime's default one. Without it there is no filter."""
    pod = pod_of(objects)
    [container] = pod["containers"]
    security = container["securityContext"]
    assert security["capabilities"]["drop"] == ["ALL"]
    assert pod["securityContext"] == {"seccompProfile": {"type": "RuntimeDefault"}}
    capabilities = [f"CAP_{name}" for name in security["capabilities"]["add"]]

    (directory / "config").mkdir(parents=True)
    for name, text in only("ConfigMap", objects)["data"].items():
        (directory / "config" / name).write_text(text)
    sources = {
        volume["name"]: f"{guest_directory}/config" if "configMap" in volume else volume["hostPath"]["path"]
        for volume in pod["volumes"]
    }
    mounts = [
        {
            "destination": mount["mountPath"],
            "type": "bind",
            "source": sources[mount["name"]],
            "options": ["rbind", "rprivate", "ro" if mount.get("readOnly") else "rw"],
        }
        for mount in container["volumeMounts"]
    ]
    shared = {"pid": pod.get("hostPID"), "ipc": pod.get("hostIPC"), "network": pod.get("hostNetwork")}
    namespaces = ["mount", "uts", "cgroup", *(kind for kind, is_shared in shared.items() if not is_shared)]
    mebibytes = int(container["resources"]["limits"]["memory"].removesuffix("Mi"))
    spec = {
        "ociVersion": "1.0.2",
        "root": {"path": "/node/image", "readonly": security["readOnlyRootFilesystem"]},
        "process": {
            "args": ["/pmu-exporter", *container["args"]],
            "cwd": "/",
            "user": {"uid": security["runAsUser"], "gid": 0},
            "noNewPrivileges": not security["allowPrivilegeEscalation"],
            "capabilities": dict.fromkeys(["bounding", "effective", "permitted"], capabilities),
        },
        "mounts": RUNTIME_MOUNTS + mounts,
        "linux": {
            "cgroupsPath": cgroup,
            "namespaces": [{"type": kind} for kind in namespaces],
            "resources": {"memory": {"limit": mebibytes << 20}},
            "readonlyPaths": ["/proc/sys"],
            "seccomp": profile and seccomp_for(profile, capabilities),
        },
    }
    (directory / "config.json").write_text(json.dumps(spec))
