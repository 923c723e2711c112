"""The variables and panels that several dashboards have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from grafana import FIDELITY, Json, Panel, choice_variable, graph, label_variable
from names import (
    cgroup_named_in_fleet,
    node_named,
    other_named,
    pod_named,
    pod_named_in_fleet,
)
from promql import (
    CGROUPS,
    IN_NO_POD,
    OTHER_NAMES,
    POD_NAME,
    PODS,
    TARGET,
    Sources,
    View,
    call,
    series,
)
from tables import Column, Label, Rows, table

SELECTED = 'node=~"$node", instance=~"$instance"'
IN_NAMESPACE = 'namespace=~"$namespace"'
THIS_NODE = 'node=~"$node", instance="$instance"'
NODE_LEGEND = "{{where}}"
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
NO_GUESTS = "No VM, machine, job or user has this event counted"
STATUSES = {
    "unsupported": "unsupported: no fault, the host cannot count it. No cycles means no PMU",
    "denied": "denied: needs CAP_PERFMON, or CAP_SYS_ADMIN where perf_event_paranoid is above 2",
    "starved": "starved: others hold the counters, or its group needs more than there are",
    "partial": "partial: counted on some CPUs only",
    "unproven": "unproven: it has not counted yet, which may well be right",
    "failed": "failed: the exporter's log says why",
}

TOP = choice_variable(
    "top", "Top", "How many series a ranked graph shows.", ["5", "10", "20", "50"], "10"
)
NAMESPACE = label_variable(
    "namespace",
    "Narrows the panels about pods.",
    '{__name__=~"pmu_(cgroup|aggregate)_(cycles|task_clock_seconds)_total", ' + SELECTED + "}",
)
# What a link hands on to the next dashboard.
KEPT = "${datasource:queryparam}&${scrape:queryparam}&${__url_time_range}"
NODE_URL = "/d/pmu-node?var-instance=${__data.fields.instance}&" + KEPT
NODE_COLUMN = Label("where", "Node", link=("Node dashboard", NODE_URL))
NAMESPACE_COLUMN = Label("namespace", "Namespace", width=140)
EVENT_COLUMN = Label("event", "Event", width=240)
CGROUP_LABELS = f"{TARGET}, {POD_NAME}, container, cgroup, {OTHER_NAMES}"
_VICTIM = ("instance", "namespace", "workload", "pod", "cgroup")
VICTIM_URL = (
    "/d/pmu-neighbours?" + "".join(f"var-{n}=${{__data.fields.{n}}}&" for n in _VICTIM) + KEPT
)
VICTIM_COLUMN = Label("name", "Name", link=("Its time and its neighbours", VICTIM_URL))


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
        "Many kernels cannot tell the time of interrupts or of the hypervisor. "
        "An event that is missing and not listed here is not in the exporter's config. "
        "`pmu-exporter doctor` on the node gives the cause and the remedy.",
        Rows([EVENT_COLUMN, Label("status", "Status", texts=STATUSES)]),
        [Column("Nodes", "none", nodes, decimals=0)],
        empty="No configured event has a problem",
        height=6,
        # The alphabet puts the faults above the many that are only unsupported.
        ascending="Status",
    )
    return replace(panel, weight=3)


@dataclass(frozen=True)
class Subjects:
    """Nodes, pods or the like: what a graph has a line for, and a table a row."""

    sources: Sources
    labels: str
    legend: str
    matchers: tuple[str, ...] = ()
    targets: str = SELECTED
    # Gives a query the labels that the legend needs.
    named: Callable[[str], str] = node_named

    @property
    def view(self) -> View:
        return View(self.sources, f"by ({self.labels})", self.matchers, targets=self.targets)

    def coverage(self) -> str:
        groups = replace(self.view, grouping=f"by ({self.labels}, group)")
        return call(f"min by ({self.labels}) ", groups.coverage())

    def ranked(self, query: str, amount: Callable[[View], str]) -> str:
        """Keeps those with the largest amount over the dashboard's range."""
        ranking = call("topk", "$top,\n" + amount(replace(self.view, window="$__range")))
        return self.named(f"{query}\nand on ({self.labels}) {ranking}")

    def top(self, query: str, event: str = "cycles") -> str:
        return self.ranked(query, lambda view: view.rate(event))

    def top_rate(self, event: str) -> str:
        return self.top(self.view.rate(event), event)

    def top_graph(self, title: str, description: str, unit: str, event: str) -> Panel:
        return graph(
            title, description, unit, {self.legend: self.top_rate(event)}, of_subjects=True
        )

    def busiest_graph(self, title: str, description: str, unit: str, query: str) -> Panel:
        legend = self.legend + (FIDELITY if "fidelity" in query else "")
        description += " Shows those with the most cycles."
        return graph(title, description, unit, {legend: self.top(query)}, of_subjects=True)

    def hardware_columns(self) -> list[Column]:
        return [
            Column("Cycles/s", "sishort", self.view.rate("cycles")),
            Column("IPC", "none", self.view.ratio("ipc")),
            Column("LLC MPKI", "none", self.view.ungraded_ratio("llc_mpki")),
            Column("Coverage", "percentunit", self.coverage()),
        ]


def _on_node(targets: str) -> str:
    return "" if targets == THIS_NODE else f" on {NODE_LEGEND}"


def pods(targets: str = SELECTED) -> Subjects:
    labels, legend = f"{TARGET}, {POD_NAME}", "{{namespace}}/{{name}}"
    return Subjects(PODS, labels, legend, (IN_NAMESPACE,), targets, pod_named_in_fleet)


def other_cgroups(targets: str = SELECTED) -> Subjects:
    labels, legend = f"{TARGET}, cgroup, {OTHER_NAMES}", "{{name}}" + _on_node(targets)
    return Subjects(CGROUPS, labels, legend, (IN_NO_POD,), targets, other_named)


def cgroups(*matchers: str) -> Subjects:
    """Each container by itself, and all that is in no pod."""
    return Subjects(CGROUPS, CGROUP_LABELS, "{{name}}", matchers, named=cgroup_named_in_fleet)


def guests(targets: str = SELECTED) -> list[Subjects]:
    """Guests, jobs and users, each with all the cgroups inside it."""
    kinds = [
        ("vm", "VM {{vm}}", 'vm!=""'),
        # A Proxmox container has both labels.
        ("machine", "Machine {{machine}}", 'machine!="", vm=""'),
        ("slurm_job", "Slurm job {{slurm_job}}", 'slurm_job!=""'),
        ("nomad_task, nomad_alloc", "Nomad task {{nomad_task}} {{nomad_alloc}}", 'nomad_task!=""'),
        # A guest's users are not the host's.
        ("uid", "User {{uid}}", 'uid!="", machine="", vm=""'),
    ]
    return [
        Subjects(CGROUPS, f"{TARGET}, {labels}", name + _on_node(targets), (matcher,), targets)
        for labels, name, matcher in kinds
    ]


def _workload_table(
    title: str,
    description: str,
    subjects: Subjects,
    names: Sequence[Label],
    named: Callable[[str], str],
) -> Panel:
    node = [] if subjects.targets == THIS_NODE else [NODE_COLUMN]
    rows = Rows([*names, *node], f"{subjects.labels}, where", named)
    columns = [
        Column("CPUs", "none", subjects.view.rate("task_clock_seconds"), decimals=3),
        *subjects.hardware_columns(),
        Column("Faults/s", "sishort", subjects.view.rate("page_faults")),
    ]
    return table(title, f"{description} CPUs and faults need no PMU. {LLC_CAVEAT}", rows, columns)


def pod_table(title: str, description: str, targets: str = SELECTED) -> Panel:
    names = [NAMESPACE_COLUMN, Label("name", "Pod or workload")]
    return _workload_table(title, description, pods(targets), names, pod_named)


def other_table(title: str, description: str, targets: str = SELECTED) -> Panel:
    names = [Label("name", "Name")]
    return _workload_table(title, description, other_cgroups(targets), names, other_named)
