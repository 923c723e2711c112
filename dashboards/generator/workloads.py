"""The dashboard of pods, services and containers."""

from common import (
    COVERAGE,
    IPC,
    MPKI,
    NAMESPACE,
    SELECTED,
    TOP,
    Subjects,
    not_counted,
    other_cgroups,
    pods,
    target_variables,
    workload_table,
)
from grafana import Json, Panel, dashboard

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
            subjects.busiest_graph(f"{kind}: IPC", IPC, "none", view.ipc()),
            subjects.busiest_graph(
                f"{kind}: coverage", COVERAGE, "percentunit", subjects.coverage()
            ),
        ],
        [
            subjects.top_graph(
                f"{kind}: last-level cache misses", NEIGHBOUR, "sishort", "llc_misses"
            ),
            subjects.busiest_graph(
                f"{kind}: last-level cache MPKI", MPKI, "none", view.mpki("llc_misses")
            ),
            subjects.top_graph(
                f"{kind}: CPU time", "CPUs kept busy. Needs no PMU.", "none", "task_clock_seconds"
            ),
        ],
        [workload_table(f"{kind}: all", description, subjects)],
    ]


def build() -> Json:
    return dashboard(
        "workloads",
        "Which pods, services and containers use the CPUs and the caches.",
        [*target_variables(), NAMESPACE, TOP],
        [
            [not_counted(SELECTED)],
            "Pods",
            *section("Pods", "The sum of each pod's containers.", pods()),
            "systemd services, and containers outside Kubernetes",
            *section("Services", "Each counted cgroup that is in no pod.", other_cgroups()),
        ],
    )
