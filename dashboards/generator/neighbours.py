"""The dashboard that goes from a workload that waits to its neighbours."""

from dataclasses import replace

from common import IPC, NAMESPACE, SELECTED, TOP, not_counted, target_variables
from grafana import Column, Json, Panel, dashboard, graph, label_variable, linked, table
from promql import NOT_ROOT, TARGET, WAIT_PARTS, View, call, series

CHOSEN = ('namespace=~"$namespace"', 'pod=~"$pod"', 'cgroup=~"$cgroup"', NOT_ROOT)
VICTIM = View("cgroup", "", CHOSEN, targets=SELECTED)
WAITING = "pmu_cgroup_run_queue_wait_seconds_total"
CHOOSE = linked(
    "cgroup",
    "Its neighbours",
    "/d/pmu-neighbours?var-instance=${__data.fields.instance}&var-cgroup=${__value.raw}"
    "&${datasource:queryparam}&${__url_time_range}",
)
SUSPECT = " A neighbour that rises here while the victim's IPC falls is a suspect, and no more."


def who_waits() -> Panel:
    view = replace(VICTIM, grouping=f"by ({TARGET}, namespace, pod, container, cgroup)")
    columns = [
        Column("Wait", "none", view.rate("run_queue_wait_seconds")),
        Column("Share of its time", "percentunit", view.wait_share()),
        *(Column(name, "percentunit", view.wait_share(part)) for part, name in WAIT_PARTS.items()),
    ]
    description = (
        "Wait is in seconds per second. The shares are of the time in which it wanted a CPU. "
        "Click on a cgroup to make it the victim. Needs `set: contention`, and no PMU."
    )
    return table("Who waits", description, columns, empty="Needs set: contention", fields=[CHOOSE])


def behind_whom() -> Panel:
    def heaviest(labels: str, matcher: str) -> str:
        pairs = series("pmu_contention_wait_seconds_total", *CHOSEN, matcher, SELECTED)
        return f"topk($top, sum by ({labels}) (rate({pairs}[$__rate_interval])))"

    queries = {
        "{{behind_namespace}}/{{behind_pod}}": heaviest(
            "behind_namespace, behind_pod", 'behind_pod!=""'
        ),
        "{{behind_cgroup}}": heaviest("behind_cgroup", 'behind_pod=""'),
    }
    description = "Seconds of wait per second. Only a node's heaviest pairs have a series."
    return graph("Behind whom", description, "none", queries)


def suspects(title: str, description: str, unit: str, amount: str) -> Panel:
    """`amount` has `{}` for the matchers. It is shown for all that share a node with the victim."""
    on_its_node = f"and on ({TARGET}) {series(WAITING, *CHOSEN, SELECTED)}"

    def heaviest(labels: str, *matchers: str) -> str:
        selected = amount.format(series("", *matchers, SELECTED))
        return f"topk($top, {call(f'sum by ({labels}) ', f'{selected} {on_its_node}')})"

    queries = {
        "{{namespace}}/{{pod}}": heaviest("namespace, pod", 'container!=""'),
        "{{cgroup}}": heaviest("cgroup", 'pod=""', NOT_ROOT),
    }
    return graph(title, description + SUSPECT, unit, queries)


def rate(event: str) -> str:
    return f"rate(pmu_cgroup_{event}_total{{}}[$__rate_interval])"


def build() -> Json:
    in_namespace = series(WAITING, CHOSEN[0], SELECTED)
    in_pod = series(WAITING, *CHOSEN[:2], SELECTED)
    shares = {name: VICTIM.wait_share(part) for part, name in WAIT_PARTS.items()}
    return dashboard(
        "neighbours",
        "Which workloads wait for a CPU, behind whom, and who fills the cache and the memory bus.",
        [
            *target_variables(),
            NAMESPACE,
            label_variable("pod", "The victim, if it is a pod.", in_namespace),
            label_variable("cgroup", "The victim, if it is one container or service.", in_pod),
            TOP,
        ],
        [
            [not_counted(SELECTED)],
            [who_waits()],
            "The victim: the sum of what the variables select",
            [
                graph(
                    "Its wait",
                    "Shares of the time in which it wanted a CPU. What the parts leave of the "
                    "whole went to waking an idle CPU, or to kernel threads.",
                    "percentunit",
                    {"Whole wait": VICTIM.wait_share(), **shares},
                ),
                behind_whom(),
            ],
            [
                graph(
                    "Its time on a shared core",
                    "The share of its CPU time in which another cgroup ran on the core's other "
                    "thread. Empty without SMT.",
                    "percentunit",
                    {"Shared": VICTIM.smt_share()},
                ),
                graph("Its IPC", IPC, "none", {"IPC": VICTIM.ipc()}),
            ],
            "Suspects on its node",
            [
                suspects("Last-level cache misses", "Per second.", "sishort", rate("llc_misses")),
                suspects(
                    "Memory traffic",
                    "Needs `set: resctrl`.",
                    "binBps",
                    rate("memory_traffic_bytes"),
                ),
                suspects(
                    "Last-level cache occupancy",
                    "Needs `set: resctrl`.",
                    "bytes",
                    "pmu_cgroup_llc_occupancy_bytes{}",
                ),
            ],
        ],
    )
