"""The dashboard of the exporter itself."""

from dataclasses import replace

from common import (
    COVERAGE,
    EVENT_COLUMN,
    EXPORTERS,
    NODE_LEGEND,
    SELECTED,
    Subjects,
    not_counted,
    target_variables,
)
from grafana import Json, Panel, dashboard, graph, stat
from names import node_named
from promql import ALL_WORK, HOST, TARGET, UNCORE, WITH_ROOT, series
from tables import Column, Label, Rows, table

UNATTRIBUTED = (
    "of tasks that are in no published cgroup, such as kernel threads and dropped cgroups. "
    "Idle time is left out. Empty under the `perf` engine, which cannot know it."
)
STATE_COLOURS = {"tracked": "green", "waiting": "yellow", "ended": "blue", "dropped": "red"}


def own(metric: str, *matchers: str) -> str:
    return series(metric, *matchers, SELECTED)


def rate(metric: str) -> str:
    return f"rate({own(metric)}[$__rate_interval])"


def by_node(title: str, description: str, unit: str, query: str) -> Panel:
    return graph(title, description, unit, {NODE_LEGEND: node_named(query)}, of_subjects=True)


def of_exporters(query: str) -> str:
    """Other jobs have `process_*` too."""
    return f"{query} and on ({TARGET}) {EXPORTERS}"


def unattributed_share() -> str:
    rest = f"sum by ({TARGET}) ({rate('pmu_unattributed_task_clock_seconds_total')})"
    published = Subjects(ALL_WORK, TARGET, NODE_LEGEND).view.rate("task_clock_seconds")
    # A node without any cgroup has it all in the remainder.
    return f"{rest}\n/\n(({rest} + {published} or {rest}) > 0)"


def faults() -> Panel:
    statuses = own("pmu_event_status", 'status=~"denied|starved|failed"')
    panel = stat(
        "Exporters with a faulty event",
        "An event is denied, starved or failed. One that is `unsupported` is no fault: the default "
        "events are meant for hosts that differ.",
        f"count(group by ({TARGET}) ({statuses})) or 0 * count({EXPORTERS})",
        alarming=True,
    )
    return replace(panel, weight=2)


def build() -> Json:
    seen = f"last_over_time({EXPORTERS}[$__range])"
    down = f"sum(1 - {own('up')} and on ({TARGET}) {seen})"
    reloads = f"sum(1 - {own('pmu_exporter_config_last_reload_successful')})"
    dropped = own("pmu_exporter_cgroups", 'state="dropped"')
    versions = f"count by (version) ({EXPORTERS})"
    engines = f"count by (engine) ({own('pmu_exporter_engine_info')})"
    approximate = own("pmu_event_info", 'fidelity="approximate"')
    natives = f"count by (event, native) (group by ({TARGET}, event, native) ({approximate}))"
    coverage = {
        f"{NODE_LEGEND} {sources[0].scope}": node_named(
            Subjects(sources, TARGET, NODE_LEGEND).coverage()
        )
        for sources in (HOST, WITH_ROOT, UNCORE)
    }
    descriptors = f"{own('process_open_fds')} / ({own('process_max_fds')} > 0)"
    return dashboard(
        "health",
        "Whether the exporters count what they were asked to, and what that costs.",
        target_variables(),
        [
            [
                stat("Exporters", "Exporters that answer their scrapes.", f"count({EXPORTERS})"),
                stat(
                    "Down",
                    "Targets that answered in this time range, and do not now.",
                    down,
                    alarming=True,
                ),
                faults(),
                stat(
                    "Failed reloads",
                    "Exporters that refused a new config, and run the old one.",
                    reloads,
                    alarming=True,
                ),
                stat(
                    "Dropped cgroups",
                    "Past `cgroups.limit` or the descriptor limit, so not counted.",
                    f"sum({dropped})",
                    alarming=True,
                ),
            ],
            [not_counted(SELECTED)],
            "Counting",
            [
                graph("Coverage", COVERAGE, "percentunit", coverage, of_subjects=True),
                graph(
                    "Cgroups",
                    "Selected cgroups. An ended one stays for `cgroups.retention`.",
                    "none",
                    {"{{state}}": f"sum by (state) ({own('pmu_exporter_cgroups')})"},
                    colours=STATE_COLOURS,
                ),
            ],
            [
                table(
                    "Approximate events",
                    "Their native events depart from the portable meaning. "
                    "`pmu-exporter resolve` says how.",
                    Rows([EVENT_COLUMN, Label("native", "Native event")]),
                    [Column("Nodes", "none", natives, decimals=0)],
                    empty="None",
                    height=6,
                ),
            ],
            [
                by_node(
                    "Unattributed CPU time",
                    f"The CPU time, in CPUs, {UNATTRIBUTED}",
                    "none",
                    rate("pmu_unattributed_task_clock_seconds_total"),
                ),
                by_node(
                    "Unattributed share",
                    f"The share of all tasks' CPU time that is {UNATTRIBUTED}",
                    "percentunit",
                    unattributed_share(),
                ),
                by_node(
                    "Unattributed cycles",
                    f"The cycles per second {UNATTRIBUTED}",
                    "sishort",
                    rate("pmu_unattributed_cycles_total"),
                ),
            ],
            [
                by_node(
                    "Evicted cgroups",
                    "Ended cgroups per second that lost their series before `cgroups.retention` "
                    "had passed. Raise `cgroups.limit` to keep more of them.",
                    "short",
                    rate("pmu_exporter_cgroups_evicted_total"),
                ),
                by_node(
                    "Paused",
                    "The share of the time in which counters were closed, so that new ones could "
                    "be opened. Work in that time is not counted.",
                    "percentunit",
                    rate("pmu_exporter_paused_seconds_total"),
                ),
                by_node(
                    "Read errors",
                    "Groups that were found stopped and opened anew, per second.",
                    "short",
                    rate("pmu_exporter_read_errors_total"),
                ),
            ],
            [
                by_node(
                    "BPF map full",
                    "Updates per second that became unattributed work. Above 0, cgroup counts "
                    "are too low.",
                    "short",
                    rate("pmu_exporter_bpf_map_full_total"),
                ),
                by_node(
                    "Missed switches",
                    "Switches between cgroups that the kernel did not report, per second.",
                    "short",
                    rate("pmu_exporter_bpf_missed_switches_total"),
                ),
                by_node(
                    "Lost waits",
                    "Waits for a CPU per second of which a part could not be measured.",
                    "short",
                    rate("pmu_exporter_bpf_lost_waits_total"),
                ),
            ],
            [
                by_node(
                    "Evicted pairs",
                    "Light pairs of cgroups per second that lost their wait to make room. The "
                    "cgroups' own waits stay complete.",
                    "short",
                    rate("pmu_exporter_bpf_evicted_pairs_total"),
                ),
                graph(
                    "Cgroups under resctrl",
                    "Only monitored cgroups have traffic and occupancy. Empty without "
                    "`set: resctrl`.",
                    "none",
                    {"{{state}}": f"sum by (state) ({own('pmu_exporter_resctrl_cgroups')})"},
                ),
            ],
            [
                by_node(
                    "Dropped log lines",
                    "Log lines per second that were dropped because stderr was full or closed.",
                    "short",
                    rate("pmu_exporter_log_lines_dropped_total"),
                ),
                by_node(
                    "OTLP failures",
                    "Failed pushes per second. Empty where OTLP is off.",
                    "short",
                    rate("pmu_exporter_otlp_failures_total"),
                ),
            ],
            "Cost",
            [
                by_node(
                    "Read duration",
                    "How long one reading of all counters took.",
                    "s",
                    own("pmu_exporter_read_duration_seconds"),
                ),
                by_node(
                    "CPU",
                    "The exporter's share of one CPU, without its work at context switches.",
                    "percentunit",
                    of_exporters(rate("process_cpu_seconds_total")),
                ),
                by_node(
                    "CPU at switches",
                    "What its BPF programs take from the workloads, as a share of one CPU.",
                    "percentunit",
                    rate("pmu_exporter_switch_overhead_seconds_total"),
                ),
            ],
            [
                by_node(
                    "Memory",
                    "Resident, without BPF maps.",
                    "bytes",
                    of_exporters(own("process_resident_memory_bytes")),
                ),
                by_node(
                    "Descriptors",
                    "The share of the limit that is open.",
                    "percentunit",
                    of_exporters(descriptors),
                ),
            ],
            [
                table(
                    "Versions",
                    "The releases that run.",
                    Rows([Label("version", "Version")]),
                    [Column("Nodes", "none", versions, decimals=0)],
                    height=6,
                ),
                table(
                    "Engines",
                    "How cgroups are counted. `perf` costs descriptors for each one.",
                    Rows([Label("engine", "Engine")]),
                    [Column("Nodes", "none", engines, decimals=0)],
                    height=6,
                ),
            ],
        ],
    )
