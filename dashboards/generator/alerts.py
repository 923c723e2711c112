"""One alert for each cause, at the end of deploy/rules/alerts.yaml."""

from dataclasses import dataclass
from textwrap import fill, indent

from causes import BEHIND, CAUSE, CULPRIT, LABELS, SINCE, WORKLOAD, of
from promql import call

MARK = "  # dashboards/generator/generate.py writes all below this line.\n"
MINUTES = 15
NEIGHBOUR_ALERT = "PmuPodWaitsBehindNeighbour"
# The name is in single quotes for a shell. With the time, it still explains a resolved alert.
WHY = (
    """pmu-exporter why '{{ reReplaceAll "'" "'\\\\''" $labels.workload_name }}' """
    '--prometheus {{ or $externalURL "URL" }} '
    '--at {{ query "time()" | first | value | printf "%.0f" }}'
    "{{ if not $labels.pod }} --match 'instance={{ $labels.instance }}'{{ end }}"
)


@dataclass(frozen=True)
class Alert:
    name: str
    cause: str
    summary: str
    # What it loses the time to.
    loss: str
    remedy: str


def setting(pod: str, container: str, unit: str, cgroup: str) -> str:
    """In the terms of whatever runs the workload."""
    by_label = {"namespace": pod, "container_id": container, "unit": unit}
    choices = " else ".join(
        f"if $labels.{label} }}}}{word}{{{{" for label, word in by_label.items()
    )
    return f"{{{{ {choices} else }}}}{cgroup}{{{{ end }}}}"


WEIGHT = setting("CPU request", "--cpu-shares", "CPUWeight", "cpu.weight")
LIMIT = setting("CPU limit", "--cpus limit", "CPUQuota", "cpu.max limit")
MEMORY = setting("memory limit", "--memory limit", "MemoryMax", "memory.max")
CORES = setting("the static CPU manager", "--cpuset-cpus", "AllowedCPUs", "cpuset.cpus")
OR_ABOVE = "{{ if not $labels.namespace }}, or an ancestor's{{ end }}"

ALERTS = [
    Alert(
        NEIGHBOUR_ALERT,
        "neighbour",
        "A workload waits for a CPU that a neighbour has.",
        'waiting behind {{ or $labels.culprit "several neighbours" }}',
        f"Raise its {WEIGHT}, or limit or move "
        "{{ if $labels.culprit }}that neighbour{{ else }}them{{ end }}.",
    ),
    Alert(
        "PmuWorkloadWaitsBehindItself",
        "own-threads",
        "A workload has more busy threads than CPUs.",
        "waiting behind its own threads",
        "Give it more CPUs, or start fewer threads.",
    ),
    Alert(
        "PmuWorkloadThrottled",
        "throttled",
        "A CPU limit holds a workload back.",
        "throttling",
        f"Raise or remove its {LIMIT}{OR_ABOVE}.",
    ),
    Alert(
        "PmuWorkloadWaitsForDisk",
        "io",
        "A workload waits for storage.",
        "a disk or a network file system",
        "Give it faster or less busy storage, or raise its I/O limit.",
    ),
    Alert(
        "PmuWorkloadLacksMemory",
        "memory",
        "A workload is held up for lack of memory.",
        "a lack of memory",
        f"Raise its {MEMORY}{OR_ABOVE}, or free some of the host's memory.",
    ),
    Alert(
        "PmuWorkloadBlockedInKernel",
        "kernel",
        "A workload is blocked in the kernel.",
        "being blocked in the kernel, as on a lock",
        "See where its threads in state D block, in /proc/PID/task/*/stack.",
    ),
    Alert(
        "PmuWorkloadInterrupted",
        "interrupts",
        "Interrupt handlers take a workload's CPU.",
        "interrupt handlers",
        "Find the busy ones in /proc/interrupts and /proc/softirqs, and steer them to other CPUs.",
    ),
    Alert(
        "PmuWorkloadCpuStolen",
        "steal",
        "The hypervisor takes a workload's CPU.",
        "the hypervisor",
        "Move the virtual machine to a quieter host, or give it dedicated CPUs.",
    ),
    Alert(
        "PmuWorkloadSharesCore",
        "shared-core",
        "A workload's IPC has fallen on a shared core.",
        "other work on its core's second thread",
        f"Give it whole cores, with {CORES}.",
    ),
    Alert(
        "PmuWorkloadMissesCache",
        "cache",
        "A workload's IPC has fallen, and it misses the cache more.",
        "more cache misses than it used to have",
        "See if its own data has grown; if not, move it away from heavy users of memory.",
    ),
    Alert(
        "PmuWorkloadStalls",
        "stalls",
        "A workload's code stalls the CPU.",
        "stalls of the pipeline",
        "Find the code that stalls, with a profiler such as perf record.",
    ),
]


def labelled(causes: str, labels: str) -> str:
    return f"{causes}\n* on ({WORKLOAD}) group_right (cause, workload_name) {labels}"


def behind_neighbours() -> str:
    """With `for`, a change of the labels that name the culprit would start the wait again.

    An alert that fires never takes another culprit's labels, so that two hogs in turn make no run
    of alerts. It only gives them up once they are wrong. Its description has the present culprit.
    """
    lasting = f"{of(CAUSE, 'neighbour')} and time() - {SINCE} >= {MINUTES} * 60"
    firing = f'ALERTS{{alertname="{NEIGHBOUR_ALERT}"}}'
    each, pair = f"on ({WORKLOAD})", f"on ({WORKLOAD}, behind)"
    # This rule of a pair of pods also has the neighbour's labels of `cgroups.labels`.
    of_pair = f"pod_neighbour:pmu_wait:ratio_rate5m ^ 0 * {pair} group_left (culprit) {CULPRIT}"
    with_culprit = (
        f"{of_pair}\nor {each} {LABELS} * {each} group_left (culprit, {BEHIND}) {CULPRIT}"
    )
    labels = (
        f"{call('', with_culprit)}\nunless {each} ({firing} unless {pair} {CULPRIT})\n"
        f"or {each} {LABELS} * {each} group_left (culprit) {CULPRIT}\n"
        f"or {each} {LABELS}"
    )
    return labelled(f"({lasting})", call("", labels))


def render(alert: Alert) -> str:
    if alert.name == NEIGHBOUR_ALERT:
        # An empty label is no part of the alert, but its description can still read it.
        expression, wait, labels = behind_neighbours(), "", '  culprit: ""\n'
    else:
        expression, wait, labels = (
            labelled(of(CAUSE, alert.cause), LABELS),
            f"for: {MINUTES}m\n",
            "",
        )
    description = (
        "{{ $labels.workload_name }} loses {{ $value | humanizePercentage }} of the time in which "
        f"it wants to work to {alert.loss}. {alert.remedy} "
        f"For the evidence, run: {WHY}"
    )
    lines = fill(description, 88, break_long_words=False, break_on_hyphens=False)
    body = (
        f"expr: |\n{indent(expression, '  ')}\n{wait}"
        f"labels:\n  severity: info\n{labels}"
        f"annotations:\n  summary: {alert.summary}\n  description: >-\n{indent(lines, '    ')}\n"
    )
    return f"- alert: {alert.name}\n{indent(body, '  ')}"


def renewed(text: str) -> str:
    group = "  - name: pmu-exporter.cause-alerts\n    rules:\n"
    rules = indent("\n".join(map(render, ALERTS)), " " * 6)
    return text[: text.index(MARK)] + MARK + group + rules
