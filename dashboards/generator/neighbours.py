"""The dashboard that goes from a workload that waits to its neighbours."""

from collections.abc import Callable
from dataclasses import replace

from common import (
    IN_NAMESPACE,
    IPC,
    NAMESPACE,
    NAMESPACE_COLUMN,
    NODE_COLUMN,
    SELECTED,
    TOP,
    VICTIM_COLUMN,
    cgroups,
    not_counted,
    target_variables,
)
from grafana import Json, Panel, dashboard, graph, label_variable
from names import cgroup_named, of_other, of_pod
from promql import (
    ALL_WORK,
    CGROUPS,
    IN_NO_POD,
    IN_POD,
    NOT_ROOT,
    OTHER_NAMES,
    POD_NAME,
    PODS,
    TARGET,
    View,
    call,
    prefixed,
    relabelled,
    series,
)
from ratios import parts_of
from tables import Column, Rows, table
from time_panels import COLOURS, LONG, LONG_WAITS, stack

CHOSEN = (IN_NAMESPACE, 'workload=~"$workload"', 'pod=~"$pod"', 'cgroup=~"$cgroup"')
VICTIM = View(ALL_WORK, "", CHOSEN, targets=SELECTED)
EACH_CGROUP = cgroups(*CHOSEN)
WAITING = '__name__=~"pmu_(cgroup|aggregate)_run_queue_wait_seconds_total"'
OTHERS = f"cgroup, {OTHER_NAMES}"
SUSPECT = " A neighbour that rises here while the victim's IPC falls is a suspect, and no more."


def heaviest(labels: str, amounts: str) -> str:
    return call("topk", "$top,\n" + call(f"sum by ({labels}) ", amounts))


def who_waits() -> Panel:
    view = EACH_CGROUP.view
    rows = Rows([NAMESPACE_COLUMN, VICTIM_COLUMN, NODE_COLUMN], EACH_CGROUP.labels, cgroup_named)
    columns = [
        Column("Wait", "none", view.rate("run_queue_wait_seconds"), decimals=3),
        Column("Share of its time", "percentunit", view.ratio("wait")),
        *(Column(part.title, "percentunit", view.ratio(part.name)) for part in parts_of("wait")),
    ]
    description = (
        "Wait is in seconds per second. The shares are of the time in which it wanted a CPU. "
        "Click on a name to make it the victim. Needs no PMU."
    )
    empty = "No data. Needs run-queue-wait: see 'Events that are not counted'"
    return table("Who waits", description, rows, columns, empty=empty, height=8)


def use_of_limit() -> Panel:
    def used(view: View) -> str:
        return f"{view.rate('task_clock_seconds')}\n/\n{view.cpu_limit()}"

    description = (
        "Each cgroup's CPU time, as a share of the tightest limit on it or an ancestor. Bursts are "
        "throttled well below 100%, and so are cgroups that share an ancestor's limit."
    )
    return graph(
        "Its use of its CPU limit",
        description,
        "percentunit",
        {EACH_CGROUP.legend: EACH_CGROUP.ranked(used(EACH_CGROUP.view), used)},
        of_subjects=True,
        empty="It has no CPU limit, or needs the event cpu-limit",
    )


def behind_whom() -> Panel:
    def behind(labels: str, matcher: str) -> str:
        pairs = replace(VICTIM, matchers=(*CHOSEN, f"behind_{matcher}")).pair_waits()
        return heaviest(prefixed("behind_", labels), pairs)

    queries = {
        "{{behind_namespace}}/{{name}}": relabelled(behind(POD_NAME, IN_POD), *of_pod("behind_")),
        "{{name}}": relabelled(behind(OTHERS, IN_NO_POD), *of_other("behind_")),
    }
    description = "Seconds of wait per second. Only a node's heaviest pairs have a series."
    return graph("Behind whom", description, "none", queries, of_subjects=True)


def suspects(title: str, description: str, unit: str, amounts: Callable[[View], str]) -> Panel:
    """Shows the `amounts` of all that share a node with the victim."""
    victims = series("", WAITING, *CHOSEN, NOT_ROOT, SELECTED)

    def near(labels: str, view: View) -> str:
        return heaviest(labels, f"{call('', amounts(view))}\nand on ({TARGET}) {victims}")

    pods = View(PODS, "", targets=SELECTED)
    others = View(CGROUPS, "", (IN_NO_POD,), targets=SELECTED)
    queries = {
        "{{namespace}}/{{name}}": relabelled(near(POD_NAME, pods), *of_pod()),
        "{{name}}": relabelled(near(OTHERS, others), *of_other()),
    }
    return graph(title, description + SUSPECT, unit, queries, of_subjects=True)


def rates(event: str) -> Callable[[View], str]:
    return lambda view: view.rates(event)


def build() -> Json:
    in_namespace, in_workload, in_pod = (
        series("", WAITING, *CHOSEN[:depth], SELECTED) for depth in (1, 2, 3)
    )
    shares = {part.title: VICTIM.ratio(part.name) for part in parts_of("wait")}
    return dashboard(
        "neighbours",
        "Which workloads wait for a CPU, behind whom, and who fills the cache and the memory bus.",
        [
            *target_variables(),
            NAMESPACE,
            label_variable("workload", "The victim, if it is a workload's pods.", in_namespace),
            label_variable("pod", "The victim, if it is a pod.", in_workload),
            label_variable("cgroup", "The victim, if it is one container, service or VM.", in_pod),
            TOP,
        ],
        [
            [not_counted(SELECTED)],
            [who_waits()],
            "The victim: the sum of what the variables select",
            [stack("Its time", "What the victim's threads did.", VICTIM), behind_whom()],
            [
                graph(
                    "Its wait",
                    "Shares of the time in which it wanted a CPU. What the parts leave of the "
                    "whole went to waking an idle CPU, or to kernel threads.",
                    "percentunit",
                    {"Whole wait": VICTIM.ratio("wait"), **shares},
                    colours={"Whole wait": "text"} | {title: COLOURS[title] for title in shares},
                ),
                use_of_limit(),
            ],
            [
                graph(
                    f"Its waits over {LONG}",
                    LONG_WAITS,
                    "none",
                    {"Waits per second": VICTIM.long_waits()},
                ),
                graph(
                    "Its time on a shared core",
                    "The share of its CPU time in which another cgroup ran on the core's other "
                    "thread. Empty without SMT.",
                    "percentunit",
                    {"Shared": VICTIM.ratio("smt_shared")},
                ),
                graph("Its IPC", IPC, "none", {"IPC": VICTIM.ratio("ipc")}),
            ],
            "Suspects on its node",
            [suspects("Last-level cache misses", "Per second.", "sishort", rates("llc_misses"))],
            [
                suspects(
                    "Memory traffic",
                    "Needs `set: resctrl`.",
                    "binBps",
                    rates("memory_traffic_bytes"),
                ),
                suspects(
                    "Last-level cache occupancy",
                    "Needs `set: resctrl`.",
                    "bytes",
                    View.occupancies,
                ),
            ],
        ],
    )
