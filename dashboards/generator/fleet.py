"""The fleet dashboard."""

from dataclasses import replace

from common import (
    COVERAGE,
    EXPORTERS,
    FREQUENCY,
    IN_NAMESPACE,
    IPC,
    LLC_CAVEAT,
    MPKI,
    NAMESPACE,
    NODE_LEGEND,
    NODE_LINK,
    SELECTED,
    TOP,
    Subjects,
    not_counted,
    target_variables,
)
from grafana import Column, Json, dashboard, stat, table
from promql import CGROUPS, HOST, PODS, TARGET, series

NODES = Subjects(HOST, TARGET, NODE_LEGEND)
NAMESPACES = Subjects(PODS, "namespace", "{{namespace}}", (IN_NAMESPACE,))


def build() -> Json:
    host = NODES.view
    cgroups = replace(host, sources=CGROUPS)
    hardware = series("pmu_event_info", 'pmu!~"software|tracepoint", scope!="uncore"', SELECTED)
    counted = series("pmu_event_status", 'status=~"counting|partial"', SELECTED)
    counting = f"{hardware} and on ({TARGET}, scope, event) {counted}"
    without = f"count({EXPORTERS} unless on ({TARGET}) ({counting})) or 0 * count({EXPORTERS})"
    cpus = series("pmu_cpu_info", SELECTED)
    columns = [
        *NODES.hardware_columns(),
        Column("Frequency", "hertz", cgroups.ratio("frequency")),
        Column("Switches/s", "sishort", host.rate("context_switches")),
        Column("CPUs", "none", f"count by ({TARGET}) ({cpus})"),
    ]
    return dashboard(
        "fleet",
        "CPU performance counters of every node.",
        [*target_variables(), NAMESPACE, TOP],
        [
            [
                stat("Nodes", "Exporters that answer their scrapes.", f"count({EXPORTERS})"),
                stat("Without hardware events", "Nodes that count no event of a PMU.", without),
                replace(not_counted(SELECTED), weight=6),
            ],
            [table("All nodes", "The present rates. " + LLC_CAVEAT, columns, fields=[NODE_LINK])],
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
