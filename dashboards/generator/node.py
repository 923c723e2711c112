"""The dashboard of one node."""

from dataclasses import replace

from common import (
    COVERAGE,
    FREQUENCY,
    IPC,
    MPKI,
    NAMESPACE,
    NO_GUESTS,
    Subjects,
    guests,
    not_counted,
    other_cgroups,
    pods,
    target_variables,
    workload_table,
)
from grafana import Column, Json, Panel, dashboard, graph, heat_map, table
from promql import (
    CGROUPS,
    HOST,
    HOST_PLACE,
    MISSES,
    TARGET,
    TOPDOWN,
    View,
    label_join,
    label_replace,
    series,
)

THIS = 'node=~"$node", instance="$instance"'
WHOLE = View(HOST, f"by ({TARGET})", targets=THIS)
PLACES = Subjects(HOST, HOST_PLACE, "{{place}}", targets=THIS)
WORK = replace(WHOLE, sources=CGROUPS)
SOFTWARE = {
    "context_switches": "Context switches",
    "cpu_migrations": "CPU migrations",
    "page_faults": "Page faults",
}


def cpu_map(title: str, description: str, unit: str, query: str) -> Panel:
    # Which of these labels a series has depends on `host.by`.
    joined = label_join(query, "place", "/", "numa_node, package, core, l3, cpu")
    trimmed = label_replace(joined, "place", "$1$2", "place", "/*([^/]*)/*?(/[^/]+)?/*")
    description += (
        " A row is a CPU, a package/core, a package/L3 cache, a NUMA node or a package, as"
        " `host.by` has it."
    )
    return heat_map(title, description, unit, PLACES.legend, trimmed)


def build() -> Json:
    cpus = f"count by (cpu_type) ({series('pmu_cpu_info', THIS)})"
    groups = replace(WHOLE, grouping="by (group)")
    topdown = {name + " ({{fidelity}})": WHOLE.topdown(part) for part, name in TOPDOWN.items()}
    misses = {name + " ({{fidelity}})": WHOLE.mpki(event) for event, name in MISSES.items()}
    software = {name: WHOLE.rate(event) for event, name in SOFTWARE.items()}
    return dashboard(
        "node",
        "CPU performance counters of one node.",
        [*target_variables(multi=False), NAMESPACE],
        [
            [
                replace(
                    table("CPUs", "The CPU types of this node.", [Column("Count", "none", cpus)]),
                    height=6,
                ),
                not_counted(THIS),
            ],
            "Whole node",
            [
                graph("IPC", IPC, "none", {"IPC": WHOLE.ipc()}),
                graph(
                    "Top-down",
                    "Where the issue slots go. Needs `set: topdown`. The parts need not reach "
                    "100%: some CPUs lack one, or leave out the sibling thread's slots.",
                    "percentunit",
                    topdown,
                    shares=True,
                ),
                graph(
                    "Coverage",
                    "The share of the time that each group of events had counters. Below 100% "
                    "the figures beside it are estimates.",
                    "percentunit",
                    {"{{group}}": groups.coverage()},
                ),
            ],
            [
                graph(
                    "Misses per thousand instructions",
                    MPKI + " `set: cache` and `set: tlb` add lines.",
                    "none",
                    misses,
                ),
                graph(
                    "Branch miss ratio",
                    "The share of branches that were mispredicted. Needs `set: branches`.",
                    "percentunit",
                    {"Mispredicted ({{fidelity}})": WHOLE.branch_miss_ratio()},
                ),
                graph("Effective frequency", FREQUENCY, "hertz", {"Frequency": WORK.frequency()}),
            ],
            "By CPU",
            [
                cpu_map(
                    "Cycles by CPU",
                    "Unhalted cycles per second.",
                    "sishort",
                    PLACES.view.rate("cycles"),
                ),
                cpu_map("IPC by CPU", IPC, "none", PLACES.view.ipc()),
                cpu_map("Coverage by CPU", COVERAGE, "percentunit", PLACES.coverage()),
            ],
            "Software events",
            [
                graph("Kernel activity", "Per second. Needs no PMU.", "sishort", software),
                cpu_map(
                    "Context switches by CPU",
                    "Per second. Needs no PMU.",
                    "sishort",
                    PLACES.view.rate("context_switches"),
                ),
            ],
            "Workloads",
            [workload_table("Pods", "The pods on this node.", pods(THIS))],
            [
                workload_table(
                    "Services and other cgroups", "What is in no pod.", other_cgroups(THIS)
                )
            ],
            [
                graph(
                    "Guests, jobs and users",
                    "CPUs kept busy, with the services inside each. Needs no PMU.",
                    "none",
                    {kind.legend: kind.view.rate("task_clock_seconds") for kind in guests(THIS)},
                    empty=NO_GUESTS,
                )
            ],
        ],
    )
