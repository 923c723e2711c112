"""The dashboard of pods, services, guests, jobs and users."""

from collections.abc import Callable

from common import (
    COVERAGE,
    IPC,
    MPKI,
    NAMESPACE,
    NO_GUESTS,
    SELECTED,
    TOP,
    Subjects,
    guests,
    not_counted,
    other_cgroups,
    pods,
    target_variables,
    workload_table,
)
from grafana import Json, Panel, dashboard, graph

NEIGHBOUR = (
    "Per second. A noisy neighbour rises here while the IPC of others on its node falls. "
    "AMD and Arm count fewer kinds of miss than Intel, so choose one node to compare."
)


def section(kind: str, description: str, subjects: Subjects) -> list[list[Panel]]:
    view = subjects.view
    return [
        [
            subjects.top_graph(
                f"{kind}: cycles", "Unhalted cycles per second.", "sishort", "cycles"
            ),
            subjects.busiest_graph(f"{kind}: IPC", IPC, "none", view.ratio("ipc")),
            subjects.busiest_graph(
                f"{kind}: coverage", COVERAGE, "percentunit", subjects.coverage()
            ),
        ],
        [
            subjects.top_graph(
                f"{kind}: last-level cache misses", NEIGHBOUR, "sishort", "llc_misses"
            ),
            subjects.busiest_graph(
                f"{kind}: last-level cache MPKI", MPKI, "none", view.ratio("llc_mpki")
            ),
            subjects.top_graph(
                f"{kind}: CPU time", "CPUs kept busy. Needs no PMU.", "none", "task_clock_seconds"
            ),
        ],
        [workload_table(f"{kind}: all", description, subjects)],
    ]


def guest_graphs() -> list[Panel]:
    def each_kind(
        title: str, description: str, unit: str, query: Callable[[Subjects], str]
    ) -> Panel:
        queries = {kind.legend: query(kind) for kind in guests()}
        description += " Each includes the services inside it. Top applies to each kind."
        return graph(
            f"Guests, jobs and users: {title}", description, unit, queries, empty=NO_GUESTS
        )

    return [
        each_kind(
            "CPU time",
            "CPUs kept busy. Needs no PMU.",
            "none",
            lambda kind: kind.top_rate("task_clock_seconds"),
        ),
        each_kind("IPC", IPC, "none", lambda kind: kind.top(kind.view.ratio("ipc"))),
        each_kind(
            "last-level cache misses",
            NEIGHBOUR,
            "sishort",
            lambda kind: kind.top_rate("llc_misses"),
        ),
    ]


def build() -> Json:
    return dashboard(
        "workloads",
        "Which pods, services, guests, jobs and users use the CPUs and the caches.",
        [*target_variables(), NAMESPACE, TOP],
        [
            [not_counted(SELECTED)],
            "Pods",
            *section(
                "Pods", "Each pod, or each workload of a node that has only aggregates.", pods()
            ),
            "systemd services, and other cgroups outside Kubernetes",
            *section("Services", "Each counted cgroup that is in no pod.", other_cgroups()),
            "VMs, machines, jobs and users",
            guest_graphs(),
        ],
    )
