"""Invented targets, for hardware and sizes that a test machine lacks."""

import hashlib
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from boards import RANGE_SECONDS
from harness import Prometheus, load, prometheus

# From a target's labels to its series and their values. A counter's value is its rate.
Targets = Mapping[str, Mapping[str, float]]

FLEET: Targets = load(Path(__file__).with_name("fleet.yaml"))
END = int(time.time()) - 86400
# Prometheus's default.
SCRAPE_SECONDS = 60
WORKLOADS = [
    ("shop", "checkout"),
    ("monitoring", "kube-prometheus-stack-kube-state-metrics"),
    ("ingress-nginx", "ingress-nginx-controller"),
    ("kube-system", "coredns"),
]
# In a second of CPU time.
SOFTWARE: dict[str, float] = {"task_clock_seconds": 1, "page_faults": 900, "context_switches": 4000}
WAITS = {f"run_queue_wait{part}_seconds": 0.1 for part in ("_others", "_self", "_throttled")}
WAITS |= {"run_queue_wait_seconds": 0.4, "io_wait_seconds": 0.3, "memory_wait_seconds": 0.2}
WAITS |= {"kernel_wait_seconds": 0.1, "interrupt_time_seconds": 0.02}
COUNTERS = ("_total", "_count", "_bucket")
HARDWARE = {"cycles": 3e9, "instructions": 4e9, "llc_misses": 5e6, "branch_misses": 9e6}


def _history(targets: Targets, scrape: int, seconds: int) -> str:
    # A scrape seldom falls on a step. If it did, Prometheus 2 would find two in a minute.
    times = range(END - seconds - 7, END, scrape)
    lines = []
    for target, samples in targets.items():
        for series, value in samples.items():
            name, _, own = series.rstrip("}").partition("{")
            labels = f"{target}, {own}".rstrip(", ").replace(", ", ",")
            # It has counted for a while, so that a rate is extrapolated over its whole window.
            for at in times:
                sample = value * (at - times[0] + seconds) if name.endswith(COUNTERS) else value
                lines.append(f"{name}{{{labels}}} {sample} {at}\n")
    return "".join(lines) + "# EOF\n"


@contextmanager
def holding(
    targets: Targets, scrape: int = SCRAPE_SECONDS, seconds: int = 2 * RANGE_SECONDS
) -> Iterator[Prometheus]:
    """A Prometheus that scraped them for so many seconds before END."""
    with prometheus({}, _history(targets, scrape, seconds)) as server:
        yield server


def _counts(scope: str, labels: str, rates: Mapping[str, float]) -> dict[str, float]:
    """Each rate is scaled by a factor of its own, so that each ranking has another order."""
    counts = {}
    for event, rate in rates.items():
        factor = 0.4 + hashlib.sha256(f"{event}{labels}".encode()).digest()[0] / 255
        counts[f"pmu_{scope}_{event}_total{{{labels}}}"] = factor * rate
    return counts


def _node(number: int, pods: int, rates: Mapping[str, float]) -> dict[str, float]:
    series: dict[str, float] = {
        "up": 1,
        'pmu_exporter_build_info{version="1.0.0"}': 1,
        'pmu_cpu_info{cpu="0", cpu_type="sapphirerapids"}': 1,
        "pmu_exporter_read_duration_seconds": 0.004,
    }
    for event in HARDWARE:
        about = f'event="{event}", scope="host"'
        status = "counting" if event in rates else "unsupported"
        series[f'pmu_event_status{{{about}, status="{status}"}}'] = 1
        fidelity = "approximate" if event == "llc_misses" and number % 2 else "exact"
        for scope in ("host", "cgroup") if event in rates else ():
            info = f'event="{event}", scope="{scope}", pmu="cpu", fidelity="{fidelity}"'
            series[f"pmu_event_info{{{info}}}"] = 1
    series |= _counts("host", f'cpu="0", package="{number}"', rates)
    unit = "systemd-journald.service"
    series |= _counts("cgroup", f'cgroup="/system.slice/{unit}", unit="{unit}"', rates)
    for index in range(pods):
        namespace, workload = WORKLOADS[index % len(WORKLOADS)]
        uid = hashlib.sha256(f"{number} {index}".encode()).hexdigest()
        pod = f"{workload}-{uid[:10]}-{uid[-5:]}"
        labels = (
            f'cgroup="/kubepods/burstable/pod{uid[:32]}/{uid}", container="app", '
            f'namespace="{namespace}", workload="{workload}", pod="{pod}"'
        )
        series |= _counts("cgroup", labels, rates)
        if "run_queue_wait_seconds" in rates:
            latency = "pmu_cgroup_run_queue_latency_seconds"
            series[f"{latency}_count{{{labels}}}"] = 500 + int(uid[:2], 16) / 50
            series[f'{latency}_bucket{{{labels}, le="0.025"}}'] = 500
            series[f"pmu_cgroup_cpu_limit_cores{{{labels}}}"] = 2
        for kind in ("enabled", "running") if "cycles" in rates else ():
            series[f'pmu_coverage_cgroup_{kind}_seconds_total{{group="cycles", {labels}}}'] = 1
    return series


def node_name(number: int) -> str:
    return f"ip-10-0-{100 + number}-217.eu-central-1.compute.internal"


def cluster(nodes: int, pods_on_each: int, rates: Mapping[str, float]) -> Targets:
    """It has the chart's target labels, and names as long as a cloud's."""
    return {
        f'job="pmu", instance="{node_name(n)}", node="{node_name(n)}"': _node(
            n, pods_on_each, rates
        )
        for n in range(nodes)
    }
