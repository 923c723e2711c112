"""What people do without the exporter, from the kernel's files. They answer in its form."""

import time
from dataclasses import dataclass

from cgroups import Cgroup
from record import Json

BUSIEST = "busiest other cgroup"
PRESSURE = "highest PSI or throttling"
# Under these, a baseline says that nothing is to blame.
BUSY_CORES = 0.25
NOTABLE_PRESSURE = 0.1


@dataclass(frozen=True)
class Sample:
    time: float
    used: dict[str, float]
    """The CPU time of each of the others."""
    stalled: dict[str, float]

    @staticmethod
    def take(victim: Cgroup, workloads: list[Cgroup]) -> "Sample":
        used = {other.path: other.cpu_seconds() for other in workloads if other is not victim}
        stalled = {name: victim.pressure_seconds(name) for name in ("cpu", "io", "memory")}
        return Sample(time.time(), used, stalled | {"throttled": victim.throttled_seconds()})


def answers(before: Sample, after: Sample) -> dict[str, Json]:
    def rates(first: dict[str, float], last: dict[str, float]) -> dict[str, float]:
        return {
            key: round((last[key] - first[key]) / (after.time - before.time), 4) for key in last
        }

    return {
        BUSIEST: busiest(rates(before.used, after.used)),
        PRESSURE: highest_pressure(rates(before.stalled, after.stalled)),
    }


def busiest(cores: dict[str, float]) -> Json:
    busy = sorted((path for path in cores if cores[path] >= BUSY_CORES), key=cores.__getitem__)
    causes = [{"kind": "neighbour", "culprit": {"cgroup": path}} for path in busy[-1:]]
    return {"causes": causes, "figures": cores}


def highest_pressure(stalled: dict[str, float]) -> Json:
    # The kernel counts throttling as CPU pressure too, and thrashing as io pressure.
    shares = {
        "throttled": stalled["throttled"],
        "memory": stalled["memory"],
        "neighbour": stalled["cpu"] - stalled["throttled"],
        "io": stalled["io"] - stalled["memory"],
    }
    kinds = sorted(shares, key=lambda kind: -shares[kind])
    causes = [{"kind": kind, "culprit": None} for kind in kinds if shares[kind] >= NOTABLE_PRESSURE]
    return {"causes": causes, "figures": stalled}
