"""Whether a victim was slowed, by the latency of its own operations and nothing else."""

from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

# The mean latency with a cause, over that without it. Between these two, nothing is proven.
SLOWED = 1.3
UNHARMED = 1.15


class Operation(NamedTuple):
    end: float
    seconds: float


class Span(NamedTuple):
    start: float
    end: float


@dataclass(frozen=True)
class Pace:
    per_second: float
    mean: float
    p99: float

    @staticmethod
    def during(span: Span, operations: list[Operation]) -> "Pace":
        length = span.end - span.start
        ended = sum(span.start < end <= span.end for end, _ in operations)
        times = sorted(
            took for end, took in operations if end > span.start and end - took < span.end
        )
        # An operation that never ends is in no log.
        times = times or [length]
        return Pace(ended / length, fmean(times), times[len(times) * 99 // 100])


def slowdown(with_cause: Pace, without: Pace, slack: float) -> float:
    return (with_cause.mean + slack) / (without.mean + slack)


def objection(is_control: bool, ratio: float, without: list[Pace]) -> str | None:
    """Why the incident does not count as staged."""
    if not all(pace.per_second for pace in without):
        return "the victim did no work even without the cause"
    if is_control and ratio > UNHARMED:
        return f"the control was slowed, to {ratio:.2f} times its latency"
    if not is_control and ratio < SLOWED:
        return f"the victim had only {ratio:.2f} times its latency"
    return None
