"""An invented fleet with a PMU, in which a few pods have an incident."""

import random
from collections.abc import Iterator
from dataclasses import replace

from timelines import LONG_AGO, Cgroup, Labels, Node, container, with_pmu, work

PODS_ON_A_NODE = 30
DAEMON_SETS = ("kube-system/kube-proxy", "kube-system/cilium", "logging/fluent-bit")
CPU_TYPES = {"sapphirerapids": 1.0, "zen4": 1.2, "icelakex": 0.8}
SUFFIX = "bcdfghjklmnpqrstvwxz2456789"
# Each has a replica on every twentieth node. That on the node of this number has the incident.
HELD_BACK = {
    "shop/checkout": (1, "neighbour"),
    "shop/search": (2, "throttled"),
    "shop/orders-db": (3, "io"),
    "shop/catalog": (4, "memory"),
    "shop/pricing": (5, "cache"),
    "shop/mailer": (6, "kernel"),
}
# These are held back by nothing at the end.
LAST_NIGHT, SLOW_REPLICA, RELEASED = "shop/cart", "shop/ranker", "shop/gateway"
NUMBERS = {name: number for name, (number, _) in HELD_BACK.items()}
NUMBERS |= {LAST_NIGHT: 7, SLOW_REPLICA: 8, RELEASED: 9}
CULPRIT, ANTAGONIST = "batch/encoder", "batch/scanner"


def pod(name: str, chance: random.Random) -> Labels:
    suffixes = ("".join(chance.choices(SUFFIX, k=length)) for length in (10, 5))
    return container("-".join((name, *suffixes)), name.split("/")[1])


def usual(name: str, speed: float, chance: random.Random) -> Cgroup:
    """Most pods are light. A few wait enough to be looked at, and too little to be held back."""
    traits = random.Random(name)
    cpu = 1.0 if name in NUMBERS else min(traits.lognormvariate(-2.5, 1.5), 6)
    cpu *= chance.uniform(0.8, 1.2)
    lost = {part: cpu * chance.uniform(0, 0.05) for part in ("others", "io", "interrupt", "steal")}
    ipc = traits.uniform(0.7, 2.2) * speed * chance.gauss(1, 0.02)
    phases = [(LONG_AGO, with_pmu(work(cpu, **lost), ipc))]
    behind = {"cgroup": "/"} if chance.random() < 0.3 else None
    return Cgroup(pod(name, chance), phases, limit=8, behind=behind, noise=0.05)


def incident(name: str, cgroup: Cgroup, chance: random.Random) -> Iterator[Cgroup]:
    healthy = cgroup.phases[0]
    ipc = healthy[1]["instructions"] / healthy[1]["cycles"]
    if name == SLOW_REPLICA:
        bursts = [(at * 240.0, at % 3 != 0) for at in range(-15, 0)]
        slowed = [(at, with_pmu(work(1), ipc * (0.55 if on else 0.8))) for at, on in bursts]
        yield replace(cgroup, phases=slowed, born=-3590)
        scans = [(at, with_pmu(work(4 if on else 1), 0.4, mpki=20)) for at, on in bursts]
        yield Cgroup(pod(ANTAGONIST, chance), scans, noise=0.05)
    elif name == LAST_NIGHT:
        stuck = with_pmu(work(0.4, io=0.6), ipc)
        yield replace(cgroup, phases=[healthy, (-2700, stuck), (-2100, healthy[1])])
    else:
        kind, culprit = HELD_BACK[name][1], pod(CULPRIT, chance)
        loss = {"others" if kind == "neighbour" else kind: 0.5}
        is_cache = kind == "cache"
        rates = with_pmu(work(1), ipc / 2, 8) if is_cache else with_pmu(work(0.5, **loss), ipc)
        limit = 0.5 if kind == "throttled" else 8
        behind = culprit if kind == "neighbour" else None
        yield replace(cgroup, phases=[healthy, (-900, rates)], limit=limit, behind=behind)
        if behind:
            yield Cgroup(culprit, [(LONG_AGO, with_pmu(work(6), 2))], born=-900, noise=0.05)


def released(cgroup: Cgroup, chance: random.Random) -> Iterator[Cgroup]:
    """Half an hour ago, a new pod took over, which does twice the work."""
    doubled = {event: 2 * rate for event, rate in cgroup.phases[0][1].items()}
    yield replace(cgroup, ended=-1800, gone=-1500)
    yield replace(cgroup, labels=pod(RELEASED, chance), phases=[(LONG_AGO, doubled)], born=-1800)


def node(number: int, seed: int) -> Node:
    chance = random.Random(f"{seed} {number}")
    cpu_type = list(CPU_TYPES)[number % len(CPU_TYPES)]
    names = [*DAEMON_SETS, *(name for name, own in NUMBERS.items() if own == number % 20)]
    while len(names) < PODS_ON_A_NODE:
        # A few deployments have hundreds of replicas, and most have a handful.
        index = int(5000 * chance.random() ** 2)
        names.append(f"team-{index % 80}/service-{index}")
    cgroups: list[Cgroup] = []
    for name in names:
        cgroup = usual(name, CPU_TYPES[cpu_type], chance)
        if name == RELEASED:
            cgroups += released(cgroup, chance)
        else:
            cgroups += incident(name, cgroup, chance) if NUMBERS.get(name) == number else [cgroup]
    host = node_name(number)
    target = {"job": "pmu-exporter", "instance": host, "node": host}
    return Node(target, cgroups, cpu_type, scrape=60, lag=chance.uniform(0, 60))


def node_name(number: int) -> str:
    return f"ip-10-0-{number // 250}-{number % 250}.eu-central-1.compute.internal"
