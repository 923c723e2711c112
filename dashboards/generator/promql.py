"""The PromQL that the recording rules and the dashboards share."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from textwrap import indent

from ratios import RATIOS
from time_parts import WAITS, Part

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
# Its series can hold the whole node, so it is no workload.
NOT_ROOT = 'cgroup!="/"'
# A series with one of these labels has the counts of one kind of core.
ONE_CORE = "cpu, core, core_type"
LATENCY = "pmu_{}_run_queue_latency_seconds"
# One of the histogram's bounds.
LONG_WAIT_SECONDS = 0.025


def call(function: str, argument: str) -> str:
    if "\n" in argument:
        argument = "\n" + indent(argument, "  ") + "\n"
    return f"{function}({argument})"


def series(metric: str, *matchers: str) -> str:
    listed = ", ".join(filter(None, matchers))
    return f"{metric}{{{listed}}}" if listed else metric


def prefixed(prefix: str, labels: str) -> str:
    return ", ".join(prefix + label for label in labels.split(", "))


@dataclass(frozen=True)
class Relabel:
    function: str
    arguments: tuple[str, ...]


def joined(label: str, separator: str, sources: str) -> Relabel:
    return Relabel("label_join", (label, separator, *sources.split(", ")))


def replaced(label: str, value: str, source: str, pattern: str) -> Relabel:
    return Relabel("label_replace", (label, value, source, pattern))


def relabelled(query: str, *steps: Relabel) -> str:
    """It indents only once, because a dashboard must fit in a Kubernetes annotation."""
    opening = "".join(f"{step.function}(" for step in reversed(steps))
    lines = (", ".join(f'"{argument}"' for argument in step.arguments) for step in steps)
    return f"{opening}\n" + indent(f"{query},\n" + "),\n".join(lines), "  ") + "\n)"


def label_join(query: str, label: str, separator: str, sources: str) -> str:
    return relabelled(query, joined(label, separator, sources))


def label_replace(query: str, label: str, value: str, source: str, pattern: str) -> str:
    return relabelled(query, replaced(label, value, source, pattern))


def _counter(event: str) -> str:
    return f"pmu_{{}}_{event}_total"


def _terms(node: ast.expr) -> list[str]:
    match node:
        case ast.Name(event):
            return [event]
        case ast.BinOp(left, ast.Add(), right):
            return _terms(left) + _terms(right)
    raise ValueError(f"data/ratios.txt: {ast.unparse(node)} is not a sum of events")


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
NO_PODS: Sources = (Source("cgroup", (IN_NO_POD, NOT_ROOT)), Source("aggregate", (IN_NO_POD,)))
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
    # Both sides of a ratio cover the same work, at all times and on any CPU. That doubles its text.
    is_paired: bool = True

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

    def graded_rate(self, event: str) -> str:
        return f"{self.rate(event)}\n{self._fidelity([event])}"

    def occupancies(self) -> str:
        return self.each(lambda source: self.select(source, "pmu_{}_llc_occupancy_bytes"))

    def pair_waits(self) -> str:
        """One metric has the pairs of cgroups, or else those of aggregates."""
        view = self._of_cgroups()
        return view.each(lambda source: view._rate(source, "pmu_contention_wait_seconds_total"))

    def ratio(self, name: str) -> str:
        """The ratio of this name in data/ratios.txt."""
        ratio = RATIOS[name]
        value = self.ungraded_ratio(name)
        return f"{value}\n{self._fidelity(ratio.events)}" if ratio.is_graded else value

    def ungraded_ratio(self, name: str) -> str:
        """Without `fidelity`, which would split a table's row."""
        return self._formula(RATIOS[name].formula, RATIOS[name].events)

    def runnable(self) -> str:
        """Seconds per second in which tasks ran or waited to. It leaves out what is 0."""
        wait = RATIOS["wait"]
        assert isinstance(wait.formula, ast.BinOp)
        return self._divisor(wait.formula.right, wait.events)

    def time(self, part: Part) -> str:
        """Thread-seconds per second in this part of data/time.txt."""
        return self.sum(self._time(part))

    def held_back(self) -> str:
        """The sum of the parts that are counted, without running."""
        # Without a label of its own, `or` would keep only a cgroup's first part.
        parts = (label_replace(self._time(part), "part", part.name, "", "") for part in WAITS)
        return self.sum("\nor\n".join(parts))

    def waits(self) -> str:
        """Waits for a CPU per second."""
        return self.sum(self.each(lambda source: self._rate(source, f"{LATENCY}_count")))

    def long_waits(self, seconds: float = LONG_WAIT_SECONDS) -> str:
        """Those that took over `seconds`, which is one of the histogram's bounds."""

        def longer(source: Source) -> str:
            short = replace(source, matchers=(*source.matchers, f'le="{seconds}"'))
            every = self._rate(source, f"{LATENCY}_count")
            return f"{every}\n- ignoring (le) {self._rate(short, f'{LATENCY}_bucket')}"

        # Two rates that are extrapolated differently can leave less than 0.
        return self.sum(call("clamp_min", f"{self.each(longer)},\n0"))

    def cpu_limit(self) -> str:
        """In cores. It is right only where the grouping keeps cgroups apart."""

        def limit(source: Source) -> str:
            metric = "pmu_{}_cpu_limit_cores"
            if self.window == "$__range":
                return f"last_over_time({self._range(source, metric)})"
            return self.select(source, metric)

        return call(f"min {self.grouping} ", self._of_cgroups().each(limit))

    def coverage(self) -> str:
        def time(name: str) -> str:
            metric = f"pmu_coverage_{{}}_{name}_seconds_total"
            return self.each(lambda source: self._rate(source, metric))

        return f"{self.sum(time('running'))}\n/\n({self.sum(time('enabled'))} > 0)"

    def sum(self, expression: str) -> str:
        return call(f"sum {self.grouping} ", expression)

    def _of_cgroups(self) -> "View":
        return replace(self, sources=tuple(s for s in self.sources if s.scope == "cgroup"))

    def _time(self, part: Part) -> str:
        if not part.rest:
            return self.rates(part.first)
        # Once for each scope and not for each source, since a dashboard must stay small.
        scopes = dict.fromkeys(source.scope for source in self.sources)
        sums = "\nor\n".join(self._signed_sum(Source(scope), part) for scope in scopes)
        taken = f"{call('', sums)}\nand {call('', self.rates(part.first))}"
        # A task's time can be added on one CPU and subtracted on another.
        return call("clamp_min", call("sum without (cpu) ", taken) + ",\n0")

    def _signed_sum(self, source: Source, part: Part) -> str:
        first = self._rate(source, _counter(part.first))
        lines = [first]
        for term in part.rest:
            rate = self._rate(source, _counter(term.event))
            lines.append(
                f"{term.sign} " + (f"({rate} or 0 * {first})" if term.is_optional else rate)
            )
        # A term that began within the window would subtract too little.
        if len(part.needs) > 1:
            lines.append(f"and {self._scraped_alike(source, part.needs)}")
        return "\n".join(lines)

    def _scraped_alike(self, source: Source, events: list[str]) -> str:
        scrapes = (f"count_over_time({self._range(source, _counter(e))})" for e in events)
        return "\n  == ".join(scrapes)

    def _formula(self, node: ast.expr, events: list[str]) -> str:
        """`events` are all those of the ratio to which `node` belongs."""
        match node:
            case ast.Constant(int() | float() as number):
                return str(number)
            case ast.BinOp(left, ast.Mult(), right):
                return f"{self._formula(left, events)} * {self._factor(right, events)}"
            case ast.BinOp(left, ast.Div(), right):
                return f"{self._formula(left, events)}\n/\n{self._divisor(right, events)}"
        return self._paired_sum(_terms(node), events)

    def _factor(self, node: ast.expr, events: list[str]) -> str:
        text = self._formula(node, events)
        return call("", text) if isinstance(node, ast.BinOp) else text

    def _divisor(self, node: ast.expr, events: list[str]) -> str:
        return f"({self._formula(node, events)} > 0)"

    def _paired_sum(self, terms: list[str], events: list[str]) -> str:
        """Sums only the CPUs or cgroups that had all `events` at every scrape of the window."""
        if not self.is_paired:
            return " + ".join(map(self.rate, terms))

        def paired(source: Source) -> str:
            rates = "\n+ ".join(self._rate(source, _counter(term)) for term in terms)
            return f"{rates}\nand {self._scraped_alike(source, events)}"

        # If only some events are partial, a sum over CPUs has other work on each side.
        partial = self._about("pmu_event_status", events, 'status="partial"')
        uneven = f"count by ({NODE}) ({partial}) < {len(events)}"
        rows = self.each(paired)
        rows = call("", rows) if len(self.sources) > 1 else rows
        return self.sum(f"{rows}\nunless on ({NODE}, {ONE_CORE})\n{uneven}")

    def _fidelity(self, events: list[str]) -> str:
        """Adds the label: `exact` only if all events are, on every PMU."""

        def grade(fidelity: str) -> str:
            info = self._about("pmu_event_info", events, f'fidelity="{fidelity}"')
            return f"group by ({TARGET}, fidelity) ({info})"

        worst = f"{grade('approximate')}\nor on ({TARGET})\n{grade('exact')}"
        return call(f"* on ({TARGET}) group_left (fidelity) ", worst)

    def _about(self, metric: str, events: list[str], matcher: str) -> str:
        which = f'scope="{self.scope}", event=~"{"|".join(events)}"'
        return series(metric, which, matcher, self.targets)

    def _rate(self, source: Source, metric: str) -> str:
        return f"rate({self._range(source, metric)})"

    def _range(self, source: Source, metric: str) -> str:
        # A whole dashboard range is anchored, so that a ranking is the same at every step.
        anchor = " @ end()" if self.window == "$__range" else ""
        return f"{self.select(source, metric)}[{self.window}]{anchor}"
