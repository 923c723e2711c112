"""What legends and tables call a node or a workload: PromQL that sets `where` and `name`."""

from promql import OTHER_NAMES, Relabel, joined, prefixed, relabelled, replaced

# A plain scrape has no `node`, and under the chart `instance` repeats it.
WHERE = (joined("where", "", "instance"), replaced("where", "$1", "node", "(.+)"))
KINDS = {
    "vm": "VM",
    "machine": "Machine",
    "slurm_job": "Slurm job",
    "nomad_task": "Nomad task",
    "uid": "User",
}


def of_pod(prefix: str = "") -> tuple[Relabel, ...]:
    """The pod, or for an aggregate the workload."""
    return joined("name", "", f"{prefix}workload"), replaced("name", "$1", f"{prefix}pod", "(.+)")


def of_other(prefix: str = "") -> tuple[Relabel, ...]:
    """The names and the path of what is in no pod."""
    return (
        *(
            replaced(prefix + key, f"{kind} $1", prefix + key, "(.+)")
            for key, kind in KINDS.items()
        ),
        # A path has the unit already.
        replaced(f"{prefix}unit", "", f"{prefix}cgroup", ".+"),
        joined("name", " ", prefixed(prefix, f"{OTHER_NAMES}, cgroup")),
        # A Proxmox container is both.
        replaced("name", "$1$2", "name", "(VM [^ ]+) Machine [^ ]+(.*)"),
        replaced("name", "$1", "name", " *(.*?) *"),
        replaced("name", "other", "name", ""),
    )


def node_named(query: str) -> str:
    return relabelled(query, *WHERE)


def pod_named(query: str) -> str:
    return relabelled(query, *WHERE, *of_pod())


def pod_named_in_fleet(query: str) -> str:
    """With the node of an aggregate, since a workload runs on many."""
    on_node = joined("name", " on ", "workload, where")
    return relabelled(query, *WHERE, on_node, replaced("name", "$1", "pod", "(.+)"))


def other_named(query: str) -> str:
    return relabelled(query, *WHERE, *of_other())


def cgroup_named(query: str) -> str:
    """A container is `pod/container`."""
    return relabelled(
        query,
        *WHERE,
        *of_other(),
        replaced("name", "$1", "workload", "(.+)"),
        joined("container", "/", "pod, container"),
        replaced("name", "$1", "container", "([^/].*?)/?"),
    )


def cgroup_named_in_fleet(query: str) -> str:
    """With its namespace, and with its node unless it is in a pod."""
    return relabelled(
        cgroup_named(query),
        joined("name", "/", "namespace, name"),
        replaced("name", "$1", "name", "/(.*)"),
        replaced("where", "", "pod", ".+"),
        joined("name", " on ", "name, where"),
        replaced("name", "$1", "name", "(.*) on "),
    )
