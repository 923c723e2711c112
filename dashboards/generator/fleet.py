"""The fleet dashboard."""

from dataclasses import replace

from causes import CAUSE, CULPRIT, WORKLOAD
from common import (
    COVERAGE,
    EXPORTERS,
    FREQUENCY,
    IN_NAMESPACE,
    IPC,
    LLC_CAVEAT,
    MPKI,
    NAMESPACE,
    NODE_COLUMN,
    NODE_LEGEND,
    SELECTED,
    TOP,
    VICTIM_COLUMN,
    Subjects,
    not_counted,
    target_variables,
)
from grafana import Json, Panel, dashboard, stat
from names import WHERE, node_named
from promql import CGROUPS, HOST, PODS, TARGET, joined, relabelled, series
from tables import Column, Label, Rows, table

# The values of `pmu` for what the kernel counts by itself.
NO_HARDWARE = "software|tracepoint|scheduler|cgroupfs"
NODES = Subjects(HOST, TARGET, NODE_LEGEND)
NAMESPACES = Subjects(PODS, "namespace", "{{namespace}}", (IN_NAMESPACE,), named=str)


def held_back() -> Panel:
    def named(query: str) -> str:
        return relabelled(query, *WHERE, joined("name", "", "workload_name"))

    causes = series(CAUSE, IN_NAMESPACE, SELECTED)
    behind = series(CAUSE, 'cause="neighbour"', IN_NAMESPACE, SELECTED)
    shares = (
        f"{behind} * on ({WORKLOAD}) group_left (culprit) {CULPRIT}\n"
        f"or ignoring (culprit) {causes} * 1"
    )
    shown = [VICTIM_COLUMN, NODE_COLUMN, Label("cause", "Cause", 130), Label("culprit", "Culprit")]
    description = (
        "The causes that matter, over five minutes, as `pmu-exporter why` and the alerts judge "
        "them. The share is of the time in which the workload wanted to work."
    )
    return table(
        "Held back now",
        description,
        Rows(shown, WORKLOAD, named),
        [Column("Share", "percentunit", shares)],
        empty="No workload is held back. This panel needs the recording rules",
        height=7,
    )


def build() -> Json:
    host = NODES.view
    cgroups = replace(host, sources=CGROUPS)
    hardware = series("pmu_event_info", f'pmu!~"{NO_HARDWARE}", scope!="uncore"', SELECTED)
    counted = series("pmu_event_status", 'status=~"counting|partial"', SELECTED)
    counting = f"{hardware} and on ({TARGET}, scope, event) {counted}"
    without = f"count({EXPORTERS} unless on ({TARGET}) ({counting})) or 0 * count({EXPORTERS})"
    cpus = series("pmu_cpu_info", SELECTED)
    rows = Rows([NODE_COLUMN], TARGET, node_named)
    columns = [
        *NODES.hardware_columns(),
        Column("Frequency", "hertz", cgroups.ratio("frequency")),
        Column("Switches/s", "sishort", host.rate("context_switches")),
        Column("CPUs", "none", f"count by ({TARGET}) ({cpus})", decimals=0),
    ]
    return dashboard(
        "fleet",
        "CPU performance counters of every node.",
        [*target_variables(), NAMESPACE, TOP],
        [
            [
                stat("Nodes", "Exporters that answer their scrapes.", f"count({EXPORTERS})"),
                stat("Without hardware events", "Nodes that count no event of a PMU.", without),
            ],
            [held_back()],
            [not_counted(SELECTED)],
            [table("All nodes", "The present rates. " + LLC_CAVEAT, rows, columns)],
            "Busiest nodes",
            [
                NODES.top_graph("Cycles", "Unhalted cycles per second.", "sishort", "cycles"),
                NODES.busiest_graph("IPC", IPC, "none", host.ratio("ipc")),
                NODES.busiest_graph("Coverage", COVERAGE, "percentunit", NODES.coverage()),
            ],
            [
                NODES.busiest_graph("Last-level cache MPKI", MPKI, "none", host.ratio("llc_mpki")),
                NODES.busiest_graph("Branch MPKI", MPKI, "none", host.ratio("branch_mpki")),
                NODES.busiest_graph(
                    "Effective frequency", FREQUENCY, "hertz", cgroups.ratio("frequency")
                ),
            ],
            "Namespaces",
            [
                NAMESPACES.top_graph(
                    "CPU time by namespace",
                    "CPUs kept busy. Needs no PMU.",
                    "none",
                    "task_clock_seconds",
                ),
                NAMESPACES.top_graph(
                    "Cycles by namespace", "Unhalted cycles per second.", "sishort", "cycles"
                ),
                NAMESPACES.busiest_graph(
                    "Coverage by namespace", COVERAGE, "percentunit", NAMESPACES.coverage()
                ),
            ],
            "Software events",
            [
                NODES.top_graph(
                    "Context switches", "Per second. Needs no PMU.", "sishort", "context_switches"
                ),
                NODES.top_graph(
                    "Page faults", "Per second. Needs no PMU.", "sishort", "page_faults"
                ),
            ],
        ],
    )
