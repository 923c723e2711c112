"""The dashboard of one node."""

from dataclasses import replace

from common import (
    COVERAGE,
    FREQUENCY,
    IPC,
    MPKI,
    NAMESPACE,
    NO_GUESTS,
    THIS_NODE,
    Subjects,
    guests,
    not_counted,
    other_table,
    pod_table,
    target_variables,
)
from grafana import FIDELITY, Json, Panel, dashboard, graph, heat_map
from promql import (
    ALL_WORK,
    CGROUPS,
    HOST,
    HOST_PLACE,
    TARGET,
    UNCORE,
    View,
    call,
    label_join,
    label_replace,
    series,
)
from ratios import RATIOS, Ratio, of_rule, parts_of
from tables import Column, Label, Rows, table
from time_panels import stack

WHOLE = View(HOST, f"by ({TARGET})", targets=THIS_NODE)
PLACES = Subjects(HOST, HOST_PLACE, "{{place}}", targets=THIS_NODE)
WORK = replace(WHOLE, sources=CGROUPS)
MEMORY = replace(WHOLE, sources=UNCORE)
TRAFFIC = {
    "memory_read_bytes": "Read",
    "memory_write_bytes": "Written",
    "memory_read_write_bytes": "Read and written",
}
NO_TRAFFIC = "No data. Needs set: memory-bandwidth, and memory controllers that can be counted"
HUES = {
    "retiring": "green",
    "bad_speculation": "red",
    "frontend_bound": "purple",
    "backend_bound": "blue",
    "smt_contention": "yellow",
}
SOFTWARE = {
    "context_switches": "Context switches",
    "cpu_migrations": "CPU migrations",
    "page_faults": "Page faults",
}


def cpu_table() -> Panel:
    count = Column(
        "Count", "none", f"count by (cpu_type) ({series('pmu_cpu_info', THIS_NODE)})", decimals=0
    )
    rows = Rows([Label("cpu_type", "Type")])
    return table("CPUs", "The CPU types of this node.", rows, [count], height=6)


def cpu_map(title: str, description: str, unit: str, query: str) -> Panel:
    # Which of these labels a series has depends on `host.by`.
    joined = label_join(query, "place", "/", "numa_node, package, core, l3, cpu")
    trimmed = label_replace(joined, "place", "$1$2", "place", "/*([^/]*)/*?(/[^/]+)?/*")
    description += (
        " A row is a CPU, a package/core, a package/L3 cache, a NUMA node or a package, as"
        " `host.by` has it."
    )
    return heat_map(title, description, unit, PLACES.legend, trimmed)


def lines(ratios: list[Ratio]) -> dict[str, str]:
    return {r.title.removesuffix(" MPKI") + FIDELITY: WHOLE.ratio(r.name) for r in ratios}


def unsplit(whole: Ratio) -> str:
    """What its counted parts leave of a share. There is none where all of them are counted."""
    share = WHOLE.ratio(whole.name)
    parts = [WHOLE.ungraded_ratio(part.name) for part in parts_of(whole.name)]
    # Of two parts, at most one is counted wherever the result is kept.
    assert len(parts) == 2
    one, both = (call("", f"\n{operator}\n".join(parts)) for operator in ("or", "and"))
    rest = call("clamp_min", f"{share}\n- on ({TARGET}) group_left ()\n{one},\n0")
    return call("", f"{rest}\nor\n{share}") + f"\nunless on ({TARGET})\n{both}"


def level_2() -> dict[str, str]:
    queries: dict[str, str] = {}
    for whole in of_rule("pmu_topdown"):
        if parts := parts_of(whole.name):
            queries |= lines(parts)
            queries[f"{whole.title}, not split{FIDELITY}"] = unsplit(whole)
        else:
            queries |= lines([whole])
    return queries


def top_down_colours() -> dict[str, str]:
    """A share has one hue in both graphs, and its parts have shades of it."""
    colours = {}
    for whole in of_rule("pmu_topdown"):
        hue = HUES[whole.name]
        colours[f"{whole.title}(, not split)?"] = hue
        for part, shade in zip(parts_of(whole.name), ("dark", "super-light"), strict=False):
            colours[part.title] = f"{shade}-{hue}"
    return colours


def memory_traffic() -> list[Panel]:
    description = "What the memory controllers moved. Needs `set: memory-bandwidth`."
    directions = {name + FIDELITY: MEMORY.graded_rate(event) for event, name in TRAFFIC.items()}
    packages = replace(MEMORY, grouping=f"by ({TARGET}, package)")
    return [
        graph(
            "Memory traffic",
            description + " Some CPUs have only the sum.",
            "binBps",
            directions,
            empty=NO_TRAFFIC,
        ),
        graph(
            "Memory traffic by package",
            description + " Reads and writes together.",
            "binBps",
            {"Package {{package}}" + FIDELITY: packages.graded_rate("memory_read_write_bytes")},
            empty=NO_TRAFFIC,
        ),
    ]


def build() -> Json:
    groups = replace(WHOLE, grouping="by (group)")
    software = {name: WHOLE.rate(event) for event, name in SOFTWARE.items()}
    return dashboard(
        "node",
        "CPU performance counters of one node.",
        [*target_variables(multi=False), NAMESPACE],
        [
            [
                cpu_table(),
                not_counted(THIS_NODE),
            ],
            "Whole node",
            [
                stack(
                    "Where the time goes",
                    "The sum of this node's workloads.",
                    replace(WHOLE, sources=ALL_WORK),
                )
            ],
            [
                graph("IPC", IPC, "none", {"IPC": WHOLE.ratio("ipc")}),
                graph(
                    "Effective frequency",
                    FREQUENCY,
                    "hertz",
                    {"Frequency": WORK.ratio("frequency")},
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
                    "Top-down",
                    "Where the issue slots go. Needs `set: topdown` or `set: topdown-l2`. The "
                    "parts need not reach 100%: some CPUs lack one, or leave out the sibling "
                    "thread's slots.",
                    "percentunit",
                    lines(of_rule("pmu_topdown")),
                    stacked=True,
                    colours=top_down_colours(),
                ),
                graph(
                    "Top-down, level 2",
                    "The same slots by their cause. Needs `set: topdown-l2`. What this CPU or "
                    "this config does not split stays under its name of level 1. On a hybrid CPU, "
                    "a part that one type of core lacks is a share of the other type's slots.",
                    "percentunit",
                    level_2(),
                    stacked=True,
                    colours=top_down_colours(),
                ),
            ],
            [
                graph(
                    "Misses per thousand instructions",
                    MPKI + " `set: cache` and `set: tlb` add lines.",
                    "none",
                    lines(of_rule("pmu_mpki")),
                ),
                graph(
                    "Branch miss ratio",
                    "The share of branches that were mispredicted. Needs `set: branches`.",
                    "percentunit",
                    {"Mispredicted ({{fidelity}})": WHOLE.ratio("branch_miss")},
                ),
            ],
            [
                graph(
                    "Remote reads",
                    "The share of the reads from memory that another NUMA node served. "
                    "Needs `set: numa`.",
                    "percentunit",
                    lines([RATIOS["remote_read"]]),
                ),
                graph(
                    "Contested loads per thousand instructions",
                    "Loads that found their line modified in another core's cache, as with a "
                    "contended lock or false sharing. Needs `set: sharing`.",
                    "none",
                    lines([RATIOS["contested_pki"]]),
                ),
            ],
            memory_traffic(),
            "By CPU",
            [
                cpu_map(
                    "Cycles by CPU",
                    "Unhalted cycles per second.",
                    "sishort",
                    PLACES.view.rate("cycles"),
                ),
                cpu_map("IPC by CPU", IPC, "none", PLACES.view.ratio("ipc")),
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
            [pod_table("Pods", "The pods on this node.", THIS_NODE)],
            [other_table("Services and other cgroups", "What is in no pod.", THIS_NODE)],
            [
                graph(
                    "Guests, jobs and users",
                    "CPUs kept busy, with the services inside each. Needs no PMU.",
                    "none",
                    {
                        kind.legend: kind.view.rate("task_clock_seconds")
                        for kind in guests(THIS_NODE)
                    },
                    of_subjects=True,
                    empty=NO_GUESTS,
                )
            ],
        ],
    )
