"""Invented nodes whose cgroups change over time, as the text that a server would have scraped.

Each time is in seconds from the end of the history, and so below 0.
"""

import hashlib
import json
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

Labels = dict[str, str]
# For each event, its rise in a second.
Rates = Mapping[str, float]
# Each lasts from its time to the next one's.
Phases = Sequence[tuple[float, Rates]]

LONG_AGO = -3 * 86400.0
BOUNDS = ("0.001", "0.005", "0.025", "0.1", "+Inf")
LATENCY = "run_queue_latency_seconds"


def work(cpu: float, *, stalls: float = 0, **lost: float) -> dict[str, float]:
    """Thread-seconds a second on a CPU, and `lost` to others, self, throttled, io and so on."""
    waits = {part: lost.pop(part, 0.0) for part in ("others", "self", "throttled")}
    rates = {f"run_queue_wait_{part}_seconds": seconds for part, seconds in waits.items()}
    rates |= {"task_clock_seconds": cpu, "run_queue_wait_seconds": sum(waits.values()) + cpu / 200}
    rates |= {f"{part}_wait_seconds": lost.pop(part, 0.0) for part in ("io", "memory", "kernel")}
    for part in ("reclaim", "interrupt", "steal", "smt_shared"):
        rates[f"{part}_time_seconds"] = lost.pop(part, 0.0)
    assert not lost, lost
    # A wait behind others is a time slice, and all others are wake-ups.
    brief, sliced = 500 * cpu, 250 * sum(waits.values())
    counts = (brief, brief + sliced, brief + sliced, *[brief + sliced + stalls] * 2)
    return rates | dict(zip(BOUNDS, counts, strict=True))


def with_pmu(rates: Rates, ipc: float, mpki: float = 0.5, hertz: float = 3e9) -> dict[str, float]:
    cycles = rates["task_clock_seconds"] * hertz
    instructions = cycles * ipc
    misses = instructions * mpki / 1000
    return {**rates, "cycles": cycles, "instructions": instructions, "llc_misses": misses}


def container(name: str, workload: str, own: str = "app", life: int = 0) -> Labels:
    """`name` is a pod's, after its namespace. Each `life` of a container has another id."""
    uid, identifier = (hashlib.sha256(t.encode()).hexdigest() for t in (name, f"{name}{own}{life}"))
    namespace, pod = name.split("/")
    return {
        "cgroup": f"/kubepods/burstable/pod{uid[:32]}/{identifier}",
        "namespace": namespace,
        "pod": pod,
        "workload": workload,
        "container": own,
        "container_id": identifier,
    }


def service(name: str) -> Labels:
    return {"cgroup": f"/system.slice/{name}.service", "unit": f"{name}.service"}


@dataclass
class Cgroup:
    labels: Labels
    phases: Phases
    born: float = LONG_AGO
    # Its series stay until `gone`.
    ended: float = 1
    gone: float = 1
    limit: float | None = None
    # Who has all of its wait behind others.
    behind: Labels | None = None
    # The standard deviation of its load from scrape to scrape, and five times that of its IPC.
    noise: float = 0


@dataclass
class Node:
    target: Labels
    cgroups: Sequence[Cgroup]
    cpu_type: str = "sapphirerapids"
    scrape: float = 15
    # Before the end, for the last scrape.
    lag: float = 7
    since: float = -3600
    # Of the exporter.
    restarts: Sequence[float] = ()
    gaps: Sequence[tuple[float, float]] = ()
    # For so many scrapes a new series is held at 0.
    hold: int = 2
    # Of the server's clock.
    skew: float = 0
    scope: str = "cgroup"
    # Gives the stored labels from the exporter's and the target's.
    relabel: Callable[[Labels, Labels], Labels] = lambda own, target: target | own
    rename: Callable[[str], str] = str
    gauges: Mapping[str, float] = field(default_factory=dict)

    def times(self) -> list[float]:
        count = int((-self.lag - self.since) / self.scrape) + 1
        times = (-self.lag - self.scrape * n for n in reversed(range(count)))
        return [at for at in times if not any(start <= at <= end for start, end in self.gaps)]

    def series(self) -> Iterator[tuple[str, Labels, Sequence[float], Sequence[float]]]:
        """Each with its name, its own labels, its times and its values."""
        times = self.times()
        events = {e for cgroup in self.cgroups for e in cgroup.phases[0][1] if e not in BOUNDS}
        gauges: list[tuple[str, Labels, float]] = [
            ("pmu_event_status", {"event": event, "scope": "cgroup", "status": status}, 1)
            for event in sorted(events | {"cycles", "instructions"})
            for status in ["counting" if event in events else "unsupported"]
        ]
        gauges.append(("pmu_cpu_info", {"cpu": "0", "cpu_type": self.cpu_type}, 1))
        gauges += [(name, {}, value) for name, value in self.gauges.items()]
        for name, labels, value in gauges:
            yield name, labels, times, [value] * len(times)
        for cgroup in self.cgroups:
            yield from self._series_of(cgroup, [t for t in times if cgroup.born < t <= cgroup.gone])

    def _series_of(
        self, cgroup: Cgroup, times: list[float]
    ) -> Iterator[tuple[str, Labels, Sequence[float], Sequence[float]]]:
        labels, prefix = cgroup.labels, f"pmu_{self.scope}_"
        for event, totals in self._totals(cgroup, times).items():
            if event in BOUNDS:
                yield f"{prefix}{LATENCY}_bucket", labels | {"le": event}, times, totals
            else:
                yield f"{prefix}{event}_total", labels, times, totals
            if event == "+Inf":
                yield f"{prefix}{LATENCY}_count", labels, times, totals
            if event == "run_queue_wait_others_seconds" and cgroup.behind is not None:
                behind = {f"behind_{name}": value for name, value in cgroup.behind.items()}
                yield "pmu_contention_wait_seconds_total", labels | behind, times, totals
        alive = [at for at in times if at < cgroup.ended]
        for name, value in (("cpu_weight", 100), ("cpu_limit_cores", cgroup.limit)):
            if value and self.scope == "cgroup":
                yield prefix + name, labels, alive, [value] * len(alive)

    def _totals(self, cgroup: Cgroup, times: list[float]) -> dict[str, list[float]]:
        chance = random.Random(json.dumps(cgroup.labels))
        starts = [cgroup.born, *(at for at in self.restarts if at > cgroup.born), 1.0]
        bounds = [LONG_AGO, *(at for at, _ in cgroup.phases[1:]), cgroup.ended]
        totals: dict[str, list[float]] = {event: [] for event in cgroup.phases[0][1]}
        for start, stop in pairwise(starts):
            spans = list(pairwise([start, *(at for at in times if start < at <= stop)]))
            loads = [1.0, *(chance.gauss(1, cgroup.noise) for _ in spans[1:])]
            paces = [1.0, *(chance.gauss(1, cgroup.noise / 5) for _ in spans[1:])]
            # For each phase, the seconds that each span has of it.
            seconds = [
                [
                    max(0, min(b, last, cgroup.ended) - max(a, first)) * load
                    for (a, b), load in zip(spans, loads, strict=False)
                ]
                for first, last in pairwise(bounds)
            ]
            held = min(self.hold, len(spans)) if start > self.since else 0
            for event, own in totals.items():
                rates = [rates[event] for _, rates in cgroup.phases]
                rises = [rates[0] * part for part in seconds[0]]
                for rate, parts in zip(rates[1:], seconds[1:], strict=True):
                    rises = [rise + rate * part for rise, part in zip(rises, parts, strict=True)]
                if event == "instructions":
                    rises = [rise * pace for rise, pace in zip(rises, paces, strict=False)]
                own += [0.0] * held + list(accumulate(rises))[held:]
        return totals

    def text(self, end: int) -> Iterator[str]:
        """As OpenMetrics, where `end` is the Unix time of 0."""
        stamps = {at: f" {end + at + self.skew:.3f}\n" for at in self.times()}
        for name, own, times, values in self.series():
            start = spelled(self.rename(name), self.relabel(own, self.target))
            digits = ".6f" if "seconds_total" in name or "cores" in name else ".0f"
            samples = zip(values, times, strict=True)
            yield "".join([f"{start} {value:{digits}}{stamps[at]}" for value, at in samples])


def spelled(name: str, labels: Labels) -> str:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") + '"'

    pairs = [f"{quoted(key) if '.' in key else key}={quoted(text)}" for key, text in labels.items()]
    if "." in name:
        return "{" + ",".join([quoted(name), *pairs]) + "}"
    return name + "{" + ",".join(pairs) + "}"


def history(nodes: Sequence[Node], end: int) -> str:
    """What several of `nodes` say of one target is in it once."""
    return "".join(dict.fromkeys(part for node in nodes for part in node.text(end))) + "# EOF\n"
