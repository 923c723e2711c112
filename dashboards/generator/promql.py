"""The PromQL that the recording rules and the dashboards share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from textwrap import indent

TARGET = "job, instance, node"
# Where rules run over several clusters, a node's name can repeat.
NODE = f"{TARGET}, cluster"
# An aggregate has a `workload` and no `pod`, and stands in for its pods.
POD_NAME = "namespace, pod, workload"
POD = f"{NODE}, {POD_NAME}"
OTHER_NAMES = "vm, machine, slurm_job, nomad_task, nomad_alloc, uid, unit"
HOST_PLACE = "cpu, core, package, core_type, numa_node, l3"
IN_POD = 'namespace!=""'
IN_NO_POD = 'namespace=""'
# The root cgroup holds the idle task, so its task-clock is wall time.
NOT_ROOT = 'cgroup!="/"'

MISSES = {
    "llc_misses": "Last-level cache",
    "l2_cache_misses": "L2 cache",
    "l1d_cache_misses": "L1 data cache",
    "l1i_cache_misses": "L1 instruction cache",
    "tlb_data_misses": "Data TLB",
    "tlb_instruction_misses": "Instruction TLB",
    "branch_misses": "Branch",
}
TOPDOWN = {
    "retiring": "Retiring",
    "bad_speculation": "Bad speculation",
    "frontend_bound": "Front-end bound",
    "backend_bound": "Back-end bound",
}
WAIT_PARTS = {"others": "Behind others", "self": "Behind itself", "throttled": "Throttled"}


def call(function: str, argument: str) -> str:
    if "\n" in argument:
        argument = "\n" + indent(argument, "  ") + "\n"
    return f"{function}({argument})"


def series(metric: str, *matchers: str) -> str:
    listed = ", ".join(filter(None, matchers))
    return f"{metric}{{{listed}}}" if listed else metric


def prefixed(prefix: str, labels: str) -> str:
    return ", ".join(prefix + label for label in labels.split(", "))


def _relabel(function: str, query: str, *arguments: str) -> str:
    return call(function, f"{query},\n" + ", ".join(f'"{argument}"' for argument in arguments))


def label_join(query: str, label: str, separator: str, sources: str) -> str:
    return _relabel("label_join", query, label, separator, *sources.split(", "))


def label_replace(query: str, label: str, value: str, source: str, pattern: str) -> str:
    return _relabel("label_replace", query, label, value, source, pattern)


def _counter(event: str) -> str:
    return f"pmu_{{}}_{event}_total"


@dataclass(frozen=True)
class Source:
    """Series that are taken only where no earlier source has one with the same labels `per`.

    Without `per`, they add to the earlier ones.
    """

    scope: str
    matchers: tuple[str, ...] = ()
    per: str = NODE


Sources = tuple[Source, ...]
HOST: Sources = (Source("host"),)
UNCORE: Sources = (Source("uncore"),)
# gVisor and Kata work in the sandbox. A pod's own cgroup can include the others, so it comes last.
POD_CGROUPS: Sources = (
    Source("cgroup", ('container!=""', IN_POD)),
    Source("cgroup", ('container=""', 'container_id!=""', IN_POD), per=""),
    Source("cgroup", ('container=""', 'container_id=""', IN_POD), POD),
)
# Aggregates repeat the cgroups' work, so they serve only a node without series of cgroups.
PODS: Sources = (*POD_CGROUPS, Source("aggregate", (IN_POD,)))
# Enough for a ratio, which a cgroup that counts twice only weights more.
CGROUPS: Sources = (Source("cgroup", (NOT_ROOT,)), Source("aggregate"))
WITH_ROOT: Sources = (Source("cgroup"), Source("aggregate"))
# For a sum over pods and all else.
ALL_WORK: Sources = (
    *POD_CGROUPS,
    Source("cgroup", (IN_NO_POD, NOT_ROOT), POD),
    Source("aggregate"),
)


@dataclass(frozen=True)
class View:
    """Which series to take, and how to sum them."""

    sources: Sources
    grouping: str
    matchers: tuple[str, ...] = ()
    window: str = "$__rate_interval"
    targets: str = ""

    @property
    def scope(self) -> str:
        return self.sources[0].scope

    def each(self, term: Callable[[Source], str]) -> str:
        """The terms of all sources, without those that an earlier one stands for."""
        first, *rest = self.sources
        others = ((f"or on ({s.per})\n" if s.per else "or\n") + term(s) for s in rest)
        return "\n".join([term(first), *others])

    def select(self, source: Source, metric: str) -> str:
        """`metric` has `{}` for the scope."""
        return series(metric.format(source.scope), *source.matchers, *self.matchers, self.targets)

    def rates(self, event: str) -> str:
        return self.each(lambda source: self._rate(source, _counter(event)))

    def rate(self, event: str) -> str:
        return self.sum(self.rates(event))

    def occupancies(self) -> str:
        return self.each(lambda source: self.select(source, "pmu_{}_llc_occupancy_bytes"))

    def pair_waits(self) -> str:
        """One metric has the pairs of cgroups, or else those of aggregates."""
        view = replace(self, sources=tuple(s for s in self.sources if s.scope == "cgroup"))
        return view.each(lambda source: view._rate(source, "pmu_contention_wait_seconds_total"))

    def ratio(self, numerator: str, denominator: str) -> str:
        """Sums only the CPUs or cgroups that had both events at every scrape of the window."""

        def paired(source: Source, event: str) -> str:
            above, below = (self._range(source, _counter(e)) for e in (numerator, denominator))
            both = f"and count_over_time({above})\n  == count_over_time({below})"
            return f"{self._rate(source, _counter(event))}\n{both}"

        return self._quotient(
            self.each(lambda source: paired(source, numerator)),
            self.each(lambda source: paired(source, denominator)),
        )

    def ipc(self) -> str:
        return self.ratio("instructions", "cycles")

    def frequency(self) -> str:
        return self.ratio("cycles", "task_clock_seconds")

    def relative_frequency(self) -> str:
        return self._graded("cycles", "ref_cycles")

    def mpki(self, event: str) -> str:
        return "1000 * " + self._graded(event, "instructions")

    def branch_miss_ratio(self) -> str:
        return self._graded("branch_misses", "branches")

    def topdown(self, part: str) -> str:
        return self._graded(f"topdown_{part}_slots", "topdown_slots")

    def smt_share(self) -> str:
        return self.ratio("smt_shared_time_seconds", "task_clock_seconds")

    def runnable(self) -> str:
        """Seconds per second in which tasks ran or waited to. It leaves out what is 0."""
        events = [_counter(f"{event}_seconds") for event in ("run_queue_wait", "task_clock")]
        both = self.each(lambda source: "\n+ ".join(self._rate(source, e) for e in events))
        return f"({self.sum(both)} > 0)"

    def wait_share(self, part: str = "") -> str:
        event = "_".join(filter(None, ["run_queue_wait", part, "seconds"]))
        return f"{self.rate(event)}\n/\n{self.runnable()}"

    def coverage(self) -> str:
        def time(name: str) -> str:
            metric = f"pmu_coverage_{{}}_{name}_seconds_total"
            return self.each(lambda source: self._rate(source, metric))

        return self._quotient(time("running"), time("enabled"))

    def sum(self, expression: str) -> str:
        return call(f"sum {self.grouping} ", expression)

    def _graded(self, numerator: str, denominator: str) -> str:
        """The ratio with a `fidelity` label: `exact` only if both events are, on every PMU."""

        def grade(fidelity: str) -> str:
            events = f'scope="{self.scope}", event=~"{numerator}|{denominator}"'
            info = series("pmu_event_info", events, f'fidelity="{fidelity}"', self.targets)
            return f"group by ({TARGET}, fidelity) ({info})"

        worst = f"{grade('approximate')}\nor on ({TARGET})\n{grade('exact')}"
        join = call(f"* on ({TARGET}) group_left (fidelity) ", worst)
        return f"{self.ratio(numerator, denominator)}\n{join}"

    def _rate(self, source: Source, metric: str) -> str:
        return f"rate({self._range(source, metric)})"

    def _quotient(self, above: str, below: str) -> str:
        return f"{self.sum(above)}\n/\n({self.sum(below)} > 0)"

    def _range(self, source: Source, metric: str) -> str:
        # A whole dashboard range is anchored, so that a ranking is the same at every step.
        anchor = " @ end()" if self.window == "$__range" else ""
        return f"{self.select(source, metric)}[{self.window}]{anchor}"
