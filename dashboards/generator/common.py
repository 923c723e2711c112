"""The variables and panels that several dashboards have."""

from dataclasses import dataclass, replace

from grafana import (
    Column,
    Json,
    Panel,
    choice_variable,
    graph,
    label_variable,
    linked,
    spelled_out,
    table,
)
from promql import CONTAINERS, NOT_ROOT, TARGET, View, call, series

SELECTED = 'node=~"$node", instance=~"$instance"'
IN_NAMESPACE = (CONTAINERS, 'namespace=~"$namespace"')
# A plain scrape has no `node`.
NODE_LEGEND = "{{node}} {{instance}}"
EXPORTERS = series("pmu_exporter_build_info", SELECTED)

IPC = "Instructions retired per cycle. Compare it only with its own past, or on one type of CPU."
MPKI = (
    "Misses per thousand instructions. An approximate event departs from the portable meaning on "
    "that CPU, so do not compare it across CPU types."
)
LLC_CAVEAT = "LLC MPKI is approximate on AMD and Arm: compare it only on one type of CPU."
FREQUENCY = "Cycles per second of CPU time in the counted cgroups. Idle time is left out."
COVERAGE = (
    "The share of the time that the worst-served group of events had counters. Below 100% the "
    "figures beside it are estimates."
)
STATUSES = {
    "unsupported": "unsupported: the CPU lacks it. If cycles is too, this is a VM without a PMU",
    "denied": "denied: needs CAP_PERFMON, or CAP_SYS_ADMIN where perf_event_paranoid is above 2",
    "starved": "starved: others hold the counters, or its group needs more than there are",
    "partial": "partial: counted on some CPUs only",
    "failed": "failed: the exporter's log says why",
}

TOP = choice_variable("top", "How many series a ranked graph shows.", ["5", "10", "20", "50"], "10")
NAMESPACE = label_variable(
    "namespace",
    "Narrows the panels about pods.",
    '{__name__=~"pmu_cgroup_(cycles|task_clock_seconds)_total", ' + SELECTED + "}",
)
NODE_LINK = linked(
    "instance",
    "Node dashboard",
    "/d/pmu-node?var-instance=${__value.raw}&${datasource:queryparam}&${__url_time_range}",
)


def target_variables(*, multi: bool = True) -> list[Json]:
    on_node = 'pmu_exporter_build_info{node=~"$node"}'
    return [
        label_variable("node", "Leave it at All without a node label.", "pmu_exporter_build_info"),
        label_variable("instance", "The exporter's address.", on_node, multi=multi),
    ]


def not_counted(targets: str) -> Panel:
    statuses = series("pmu_event_status", 'status!="counting"', targets)
    nodes = f"count by (event, status) (group by ({TARGET}, event, status) ({statuses}))"
    panel = table(
        "Events that are not counted",
        "Why panels are empty. Most virtual machines have no PMU, and count only software events. "
        "An event that is missing and not listed here is not in the exporter's config. "
        "`pmu-exporter doctor` on the node gives the cause and the remedy.",
        [Column("Nodes", "none", nodes)],
        empty="No configured event has a problem",
        fields=[spelled_out("status", STATUSES)],
    )
    return replace(panel, height=6, weight=3)


@dataclass(frozen=True)
class Subjects:
    """Nodes, pods or the like: what a graph has a line for, and a table a row."""

    scope: str
    labels: str
    legend: str
    matchers: tuple[str, ...] = ()
    targets: str = SELECTED

    @property
    def view(self) -> View:
        return View(self.scope, f"by ({self.labels})", self.matchers, targets=self.targets)

    def coverage(self) -> str:
        groups = replace(self.view, grouping=f"by ({self.labels}, group)")
        return call(f"min by ({self.labels}) ", groups.coverage())

    def ungraded(self, query: str) -> str:
        """Without `fidelity`, which would split a table's row."""
        return call(f"max by ({self.labels}) ", query)

    def top(self, query: str, event: str = "cycles") -> str:
        """Keeps those with the most of an event over the dashboard's range."""
        amount = replace(self.view, window="$__range").rate(event)
        return f"{query}\nand on ({self.labels}) topk($top, {amount})"

    def top_graph(self, title: str, description: str, unit: str, event: str) -> Panel:
        return graph(
            title, description, unit, {self.legend: self.top(self.view.rate(event), event)}
        )

    def busiest_graph(self, title: str, description: str, unit: str, query: str) -> Panel:
        legend = self.legend + (" ({{fidelity}})" if "fidelity" in query else "")
        description += " Shows those with the most cycles."
        return graph(title, description, unit, {legend: self.top(query)})

    def hardware_columns(self) -> list[Column]:
        return [
            Column("Cycles/s", "sishort", self.view.rate("cycles")),
            Column("IPC", "none", self.view.ipc()),
            Column("LLC MPKI", "none", self.ungraded(self.view.mpki("llc_misses"))),
            Column("Coverage", "percentunit", self.coverage()),
        ]


def pods(targets: str = SELECTED) -> Subjects:
    return Subjects(
        "cgroup", f"{TARGET}, namespace, pod", "{{namespace}}/{{pod}}", IN_NAMESPACE, targets
    )


def other_cgroups(targets: str = SELECTED) -> Subjects:
    legend = "{{cgroup}} on " + NODE_LEGEND
    return Subjects("cgroup", f"{TARGET}, cgroup", legend, ('pod=""', NOT_ROOT), targets)


def workload_table(title: str, description: str, subjects: Subjects) -> Panel:
    columns = [
        Column("CPUs", "none", subjects.view.rate("task_clock_seconds")),
        *subjects.hardware_columns(),
        Column("Faults/s", "sishort", subjects.view.rate("page_faults")),
    ]
    description += " CPUs and faults need no PMU. " + LLC_CAVEAT
    return table(title, description, columns, fields=[NODE_LINK])
