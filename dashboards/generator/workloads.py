"""The dashboard of pods, services, guests, jobs and users."""

from collections.abc import Callable

from common import (
    COVERAGE,
    IN_NAMESPACE,
    IPC,
    MPKI,
    NAMESPACE,
    NO_GUESTS,
    SELECTED,
    TOP,
    Subjects,
    cgroups,
    guests,
    not_counted,
    other_cgroups,
    other_table,
    pod_table,
    pods,
    target_variables,
)
from grafana import Json, Panel, dashboard, graph
from promql import ALL_WORK, View
from time_panels import LONG, LONG_WAITS, stack, time_table

NEIGHBOUR = (
    "Per second. A noisy neighbour rises here while the IPC of others on its node falls. "
    "AMD and Arm count fewer kinds of miss than Intel, so choose one node to compare."
)


def time_graphs() -> list[Panel]:
    everything = View(ALL_WORK, "", (IN_NAMESPACE,), targets=SELECTED)
    each = cgroups(IN_NAMESPACE)
    long_waits = {each.legend: each.ranked(each.view.long_waits(), View.long_waits)}
    return [
        stack("Time of all workloads", "The sum of what the variables select.", everything),
        graph(
            f"Waits over {LONG}",
            LONG_WAITS,
            "none",
            long_waits,
            of_subjects=True,
            axis="Per second",
        ),
    ]


def graphs(kind: str, subjects: Subjects) -> list[list[Panel]]:
    """Two to a line, which leaves a legend room for a long name."""
    view = subjects.view
    return [
        [
            subjects.top_graph(
                f"{kind}: CPU time", "CPUs kept busy. Needs no PMU.", "none", "task_clock_seconds"
            ),
            subjects.top_graph(
                f"{kind}: cycles", "Unhalted cycles per second.", "sishort", "cycles"
            ),
        ],
        [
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
        ],
    ]


def guest_graphs() -> list[list[Panel]]:
    def each_kind(
        title: str, description: str, unit: str, query: Callable[[Subjects], str]
    ) -> Panel:
        queries = {kind.legend: query(kind) for kind in guests()}
        description += " Each includes the services inside it. Top applies to each kind."
        title = f"Guests, jobs and users: {title}"
        return graph(title, description, unit, queries, of_subjects=True, empty=NO_GUESTS)

    return [
        [
            each_kind(
                "CPU time",
                "CPUs kept busy. Needs no PMU.",
                "none",
                lambda kind: kind.top_rate("task_clock_seconds"),
            )
        ],
        [
            each_kind("IPC", IPC, "none", lambda kind: kind.top(kind.view.ratio("ipc"))),
            each_kind(
                "last-level cache misses",
                NEIGHBOUR,
                "sishort",
                lambda kind: kind.top_rate("llc_misses"),
            ),
        ],
    ]


def build() -> Json:
    return dashboard(
        "workloads",
        "Which pods, services, guests, jobs and users are held back, and which use the CPUs and "
        "the caches.",
        [*target_variables(), NAMESPACE, TOP],
        [
            [not_counted(SELECTED)],
            "Time",
            time_graphs(),
            [time_table(cgroups(IN_NAMESPACE))],
            "Pods",
            *graphs("Pods", pods()),
            [
                pod_table(
                    "Pods: all", "Each pod, or each workload of a node that has only aggregates."
                )
            ],
            "systemd services, and other cgroups outside Kubernetes",
            *graphs("Services", other_cgroups()),
            [other_table("Services: all", "Each counted cgroup that is in no pod.")],
            "VMs, machines, jobs and users",
            *guest_graphs(),
        ],
    )
