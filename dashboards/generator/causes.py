"""The rules of src/diagnose as recording rules. tests/monitoring checks that they agree.

A workload is a pod, or a series that is in no pod. Its series here have only the labels of
WORKLOAD, and a loss that is not counted has no series.
"""

from collections.abc import Callable, Iterator

from promql import (
    IN_NO_POD,
    IN_POD,
    LONG_WAIT_SECONDS,
    NO_PODS,
    NODE,
    OTHER_NAMES,
    POD,
    View,
    call,
    label_replace,
    series,
)
from ratios import RATIOS, of_rule
from rule_parts import OF_POD, POD_LABELS, named, one_for_each, recent, rule
from thresholds import THRESHOLDS as T

WORKLOAD = f"{POD}, cgroup, {OTHER_NAMES}"
OF_OTHER = View(NO_PODS, f"by ({NODE}, cgroup, {OTHER_NAMES})", window="5m", is_paired=False)
BEHIND = "behind, behind_namespace, behind_pod, behind_workload"
NEIGHBOUR = f"{BEHIND}, behind_vm, behind_machine"

CPU = "workload:pmu_cpu_seconds:rate5m"
PAIRS = "workload_neighbour:pmu_wait_seconds:rate5m"
WITHIN = "workload:pmu_wait_within_seconds:rate5m"
WAKE_UPS = "workload:pmu_waits:rate5m"
BLOCKED = "workload:pmu_blocked_seconds:rate5m"
LOST = "workload:pmu_lost_seconds:rate5m"
WANTED = "workload:pmu_wanted_seconds:rate5m"
BUSY = "workload:pmu_busy:ratio_rate5m"
PAST = "workload:pmu_busy:median6h"
LARGE = "workload:pmu_large_loss_seconds:rate5m"
NOTABLE = "workload:pmu_notable_loss_seconds:rate5m"
CAUSE = "workload:pmu_cause:ratio_rate5m"
LABELS = "workload:pmu_labels:info"
CULPRIT = "workload:pmu_culprit:info"
SINCE = "workload:pmu_behind_neighbours_since:timestamp"

WAITS = ("neighbour", "own-threads", "throttled", "unexplained")
EACH_CAUSE = "ignoring (cause) group_left ()"


def of(metric: str, *causes: str) -> str:
    return series(metric, f'cause{"=~" if len(causes) > 1 else "="}"{"|".join(causes)}"')


def either(*expressions: str) -> str:
    return "\nor\n".join(expressions)


def counted(query: Callable[[View], str]) -> str:
    return call("", either(query(OF_POD), query(OF_OTHER)))


def rate(event: str) -> str:
    return counted(lambda view: view.rate(event))


def reused(of_pods: str, of_others: str) -> str:
    """Pods have a rule already, whose series cost less to read than the counters."""
    return call("", either(f"sum by ({POD}) ({of_pods})", of_others))


def time(part: str, event: str) -> str:
    return reused(f'pod:pmu_time_seconds:rate5m{{part="{part}"}}', OF_OTHER.rate(event))


def total(metric: str, *causes: str) -> str:
    return f"sum without (cause) ({of(metric, *causes) if causes else metric})"


def or_zero(expression: str) -> str:
    return call("", f"{expression} or 0 * {CPU}")


def as_cause(expression: str, cause: str) -> str:
    return label_replace(expression, "cause", cause, "", "")


def pair_rules() -> Iterator[str]:
    of_pods = call(f"sum without (cgroup, {OTHER_NAMES}) ", OF_POD.pair_waits())
    waits = named(either(of_pods, OF_OTHER.pair_waits()), "behind", "behind_")
    yield rule(PAIRS, call(f"sum by ({WORKLOAD}, {NEIGHBOUR}) ", waits))
    # To each of a pod's containers the others are neighbours, but not to the pod.
    itself = named(f"group by ({WORKLOAD}) ({PAIRS})", "behind")
    within = f"{PAIRS}\nand on ({WORKLOAD}, behind)\n{itself}"
    yield rule(WITHIN, call(f"sum without ({NEIGHBOUR}) ", within))


def time_rules() -> Iterator[str]:
    # An aggregate without a name is all that is left over.
    nameless = f"on (namespace, cgroup, {OTHER_NAMES}) vector(1)"
    yield rule(CPU, f"{rate('task_clock_seconds')}\nunless {nameless}")
    yield rule(WAKE_UPS, counted(View.waits))
    memory = time("memory", "memory_wait_seconds")
    yield rule(BLOCKED, f"{time('disk', 'io_wait_seconds')} > 0", cause="io")
    yield rule(BLOCKED, f"{memory}\n- {or_zero(rate('reclaim_time_seconds'))} > 0", cause="memory")
    # A disk that only brings back evicted pages is not at fault.
    io = total(BLOCKED, "io")
    rereading = f"{io} <= {total(BLOCKED, 'memory')} / {T['REREADING']}"
    wait = reused("pod:pmu_wait_seconds:rate5m", OF_OTHER.rate("run_queue_wait_seconds"))
    parts = total(LOST, "neighbour", "own-threads", "throttled")
    losses = {
        "neighbour": f"{time('others', 'run_queue_wait_others_seconds')}\n- {or_zero(WITHIN)}",
        "own-threads": f"{time('self', 'run_queue_wait_self_seconds')}\n+ {or_zero(WITHIN)}",
        "throttled": time("throttled", "run_queue_wait_throttled_seconds"),
        "unexplained": f"{wait}\n- {or_zero(parts)}",
        "io": f"({io} unless {rereading})",
        "memory": f"{memory}\n+ {or_zero(rereading)}",
        "kernel": time("kernel", "kernel_wait_seconds"),
        "interrupts": rate("interrupt_time_seconds"),
        "steal": rate("steal_time_seconds"),
    }
    for cause, seconds in losses.items():
        yield rule(LOST, f"{seconds} > 0", cause=cause)
    off_cpu = (or_zero(total(LOST, *WAITS, "kernel")), or_zero(total(BLOCKED)))
    yield rule(WANTED, "\n+ ".join((CPU, *off_cpu)))


def ratio(name: str) -> str:
    known = RATIOS[name]
    labels = (f'{label}="{value}"' for label, value in known.labels.items())
    return reused(series(known.record("pod"), *labels), OF_OTHER.ungraded_ratio(name))


def now_and_then(name: str) -> tuple[str, str]:
    now, then = (f'sum without (ratio) ({metric}{{ratio="{name}"}})' for metric in (BUSY, PAST))
    return now, then


def pmu_rules() -> Iterator[str]:
    cycles = reused("pod:pmu_cycles:rate5m", OF_OTHER.rate("cycles"))
    # This is for each second, so that a minute of the past means something too.
    yield rule(BUSY, f"{ratio('ipc')}\nand {cycles} >= {T['LEAST_CYCLES']:g}", ratio="ipc")
    for name in ("llc_mpki", "smt_shared"):
        yield rule(BUSY, f'{ratio(name)}\nand ignoring (ratio) {BUSY}{{ratio="ipc"}}', ratio=name)
    ipc, past_ipc = now_and_then("ipc")
    fall = f"(1 - {ipc} / {past_ipc} > {T['NOTABLE_CHANGE']})"
    shared, past_shared = now_and_then("smt_shared")
    lesser = f"{fall} < {shared}\nor {shared} and {fall}"
    more_shared = f"{shared} - {past_shared} >= {T['NOTABLE_SHARING']}"
    yield rule(LOST, f"{CPU} * {call('', lesser)}\nand {more_shared}", cause="shared-core")
    misses, past_misses = now_and_then("llc_mpki")
    rose = f"{misses} >= {T['NOTABLE_MISSES']} > {past_misses} * (1 + {T['NOTABLE_CHANGE']})"
    yield rule(LOST, f"{CPU} * {fall}\nand {rose}", cause="cache")
    yield rule(LOST, f"{CPU} * ({largest_stall()} >= {T['NOTABLE_STALL']})", cause="stalls")


def largest_stall() -> str:
    stalls = [part for part in of_rule("pmu_topdown") if part.name != "retiring"]
    slots = (as_cause(OF_OTHER.rate(part.events[0]), part.name) for part in stalls)
    of_others = call("max without (cause) ", either(*slots))
    of_others += f"\n/ ({OF_OTHER.rate('topdown_slots')} > 0)"
    of_pods = f'max by ({POD}) ({stalls[0].record("pod")}{{part!="retiring"}})'
    return call("", either(of_pods, of_others))


def large_losses() -> str:
    on_clock = T["NOTABLE_LOSS_ON_CLOCK"]

    def over(losses: str, share: float) -> str:
        return f"{losses} >= {on_clock}\n>= {EACH_CAUSE} {share} * {WANTED}"

    # A server is woken by its own packets, whose handlers hold nobody back.
    own = f"{T['OWN_INTERRUPT']} * {or_zero(WAKE_UPS)}"
    foreign = f"({of(LOST, 'interrupts')} - {EACH_CAUSE} {own})"
    large = either(
        over(f'{LOST}{{cause!="interrupts"}}', T["NOTABLE_LOSS"]),
        f"{LOST} and {over(foreign, T['NOTABLE_INTERRUPTS'])}",
    )
    queued = counted(lambda view: view.long_waits(T["QUEUED"]))
    wake_ups = (
        f"{of(LOST, 'neighbour', 'own-threads')}\n"
        f"< {EACH_CAUSE} {T['WAKE_UP']} * {WAKE_UPS}\n"
        f"and ignoring (cause) {T['QUEUED']} * {queued} < {on_clock}"
    )
    # The waits of many sleepers add up, however little each of them loses.
    brief = (
        f"{of(LOST, 'neighbour', 'own-threads')} < {EACH_CAUSE} {T['BRIEF_WAIT']} * {WAKE_UPS}\n"
        f"and ignoring (cause) {CPU} + {total(LOST, *WAITS)} < {T['BUSY']}"
    )
    assert T["STALL"] == LONG_WAIT_SECONDS, "the pods' rule of long waits cannot be reused"
    stalls = reused("pod:pmu_long_waits:rate5m", OF_OTHER.long_waits())
    largest = f"max without (cause) ({of(LOST, *WAITS)})"
    # Throttling comes in long waits by nature, so it need not be the largest part.
    to_blame = either(
        f"{of(LOST, *WAITS)} >= {EACH_CAUSE} {largest}",
        f"{of(LOST, 'throttled')} >= {EACH_CAUSE} {T['MINOR']} * {largest}",
    )
    stalled = f"{call('', to_blame)}\nand ignoring (cause) {stalls} >= {T['NOTABLE_STALLS']}"
    return either(f"{call('', large)}\nunless {call('', either(wake_ups, brief))}", stalled)


def notable_losses() -> str:
    """A workload that its limit holds back would gain nothing from an idle CPU."""
    behind, throttled = of(LARGE, "neighbour", "own-threads"), of(LARGE, "throttled")
    filling = either(
        f"{behind} < {EACH_CAUSE} {throttled}",
        f"{behind} and ignoring (cause) {throttled} and ignoring (cause) {at_limit()}",
    )
    others = f'{LARGE}{{cause!~"stalls|unexplained"}} unless {call("", filling)}'
    return f"{others}\nor ignoring (cause)\n{of(LARGE, 'stalls')}"


def at_limit() -> str:
    """In a pod, the container that is throttled most stands for all."""

    def used(event: str, matcher: str) -> str:
        return f"sum without (cpu) (rate(pmu_cgroup_{event}_seconds_total{{{matcher}}}[5m]))"

    def reached(matcher: str) -> str:
        return f"{used('task_clock', matcher)} >= {T['AT_LIMIT']} * pmu_cgroup_cpu_limit_cores"

    worst = f"topk by ({POD}) (1, {used('run_queue_wait_throttled', IN_POD)})"
    return reused(f"{reached(IN_POD)}\nand {worst}", OF_OTHER.sum(reached(IN_NO_POD)))


def culprit() -> str:
    """One pod or other workload, or else one workload's pods or one guest's services."""
    victims = label_replace(of(CAUSE, "neighbour"), "behind", "$1", "workload_name", "(.*)")
    foreign = f"{PAIRS}\nunless on ({WORKLOAD}, behind) {victims}"
    wholes = call("sum without (behind, behind_pod) ", foreign)
    wholes = named(wholes, "behind", "behind_", "workload, vm, machine")

    def largest(waits: str) -> str:
        # What is outside `cgroups.root` has no name.
        known = f"{call('', waits)} unless on (behind) vector(1)"
        heaviest = call(f"topk without ({NEIGHBOUR}) ", f"1,\n{known}")
        share = f"{T['CULPRIT_SHARE']} * {of(NOTABLE, 'neighbour')}"
        return f"{heaviest}\n>= ignoring (cause, {NEIGHBOUR}) group_left () {share}"

    found = f"{largest(foreign)}\nor ignoring ({NEIGHBOUR})\n{largest(wholes)}"
    return label_replace(f"{call('', found)} ^ 0", "culprit", "$1", "behind", "(.*)")


def labels() -> str:
    """Gives back the labels of the target and of `cgroups.labels`, by which alerts are routed."""
    series_of_others = recent("pmu_{}_task_clock_seconds_total", IN_NO_POD)
    of_others = one_for_each(WORKLOAD, "group", "core_type", series_of_others)
    return call("", either(POD_LABELS, of_others)) + f"\nand on ({WORKLOAD}) {CAUSE}"


def rules() -> Iterator[str]:
    yield from pair_rules()
    yield from time_rules()
    yield from pmu_rules()
    yield rule(LARGE, large_losses())
    yield rule(NOTABLE, notable_losses())
    major = f"{NOTABLE} >= {EACH_CAUSE} {T['MINOR']} * max without (cause) ({NOTABLE})"
    shares = call("clamp_max", f"({major})\n/ {EACH_CAUSE} {WANTED},\n1")
    yield rule(CAUSE, named(shares, "workload_name"))
    yield rule(LABELS, labels())
    yield rule(CULPRIT, culprit())
    behind = of(CAUSE, "neighbour")
    yield rule(SINCE, f"{SINCE} and {behind}\nor timestamp({behind})")


def past_rules() -> Iterator[str]:
    # The offset keeps a fall out of its own baseline. A sample is a busy minute.
    past = f"{BUSY}[6h] offset 30m"
    yield rule(PAST, f"quantile_over_time(0.5, {past})\nand count_over_time({past}) >= 60")
