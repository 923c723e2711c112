"""The PromQL that the recording rules and the dashboards share."""

from dataclasses import dataclass
from textwrap import indent

TARGET = "job, instance, node"
HOST_PLACE = "cpu, core, package, core_type"
# A pod's own cgroup has no `container`, and would count its containers a second time.
CONTAINERS = 'container!=""'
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


@dataclass(frozen=True)
class View:
    """Which series of a scope to take, and how to sum them."""

    scope: str
    grouping: str
    matchers: tuple[str, ...] = ()
    window: str = "$__rate_interval"
    targets: str = ""

    def rate(self, event: str) -> str:
        return self._sum(self._rate(event))

    def ratio(self, numerator: str, denominator: str) -> str:
        """Sums only the CPUs or cgroups that had both events at every scrape of the window."""
        above, below = (
            self._range(f"pmu_{self.scope}_{event}_total") for event in (numerator, denominator)
        )
        paired = f"and count_over_time({above})\n  == count_over_time({below})"
        return self._quotient(f"rate({above})\n{paired}", f"rate({below})\n{paired}")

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
        wait, ran = (self._rate(f"{event}_seconds") for event in ("run_queue_wait", "task_clock"))
        return f"({self._sum(f'{wait} + {ran}')} > 0)"

    def wait_share(self, part: str = "") -> str:
        event = "_".join(filter(None, ["run_queue_wait", part, "seconds"]))
        return f"{self.rate(event)}\n/\n{self.runnable()}"

    def coverage(self) -> str:
        running, enabled = (
            f"rate({self._range(f'pmu_coverage_{self.scope}_{time}_seconds_total')})"
            for time in ("running", "enabled")
        )
        return self._quotient(running, enabled)

    def _graded(self, numerator: str, denominator: str) -> str:
        """The ratio with a `fidelity` label: `exact` only if both events are, on every PMU."""

        def grade(fidelity: str) -> str:
            events = f'scope="{self.scope}", event=~"{numerator}|{denominator}"'
            info = series("pmu_event_info", events, f'fidelity="{fidelity}"', self.targets)
            return f"group by ({TARGET}, fidelity) ({info})"

        worst = f"{grade('approximate')}\nor on ({TARGET})\n{grade('exact')}"
        join = call(f"* on ({TARGET}) group_left (fidelity) ", worst)
        return f"{self.ratio(numerator, denominator)}\n{join}"

    def _rate(self, event: str) -> str:
        return f"rate({self._range(f'pmu_{self.scope}_{event}_total')})"

    def _quotient(self, above: str, below: str) -> str:
        return f"{self._sum(above)}\n/\n({self._sum(below)} > 0)"

    def _range(self, metric: str) -> str:
        selector = series(metric, *self.matchers, self.targets)
        # A whole dashboard range is anchored, so that a ranking is the same at every step.
        return f"{selector}[{self.window}]" + (" @ end()" if self.window == "$__range" else "")

    def _sum(self, expression: str) -> str:
        return call(f"sum {self.grouping} ", expression)
