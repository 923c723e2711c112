"""The alert of each cause, and each rule that clears a workload, on made-up counts."""

import unittest
from collections.abc import Iterator, Sequence

from harness import Labels
from steady import MINUTES, Series, check, counter, exactly, firing, gauge, histogram

Rate = float | Sequence[float]

NEIGHBOUR = "PmuPodWaitsBehindNeighbour"
ITSELF = "PmuWorkloadWaitsBehindItself"
THROTTLED = "PmuWorkloadThrottled"
MEMORY = "PmuWorkloadLacksMemory"
DISK = "PmuWorkloadWaitsForDisk"
STALLS = "PmuWorkloadStalls"


def container(pod: str, name: str = "app") -> Labels:
    names = {"namespace": "shop", "pod": pod, "workload": pod.split("-")[0], "container": name}
    return {"cgroup": f"/{pod}/{name}", **names}


def unit(name: str) -> Labels:
    return {"cgroup": f"/{name}.service", "unit": f"{name}.service"}


WEB, HOG, GUEST = container("web-0"), unit("hog"), {"machine": "box"}
# Each with its scope and its name in an alert.
VICTIMS = [
    ("cgroup", WEB, "shop/web-0"),
    ("cgroup", unit("db"), "/db.service"),
    ("cgroup", {"cgroup": "/docker/1f", "container_id": "1f", "cpu": "3"}, "/docker/1f"),
    ("aggregate", {"namespace": "shop", "workload": "web"}, "shop/web"),
    ("aggregate", {"vm": "mail"}, "mail"),
]


def timed(
    labels: Labels,
    cpu: Rate,
    *,
    scope: str = "cgroup",
    behind: Sequence[tuple[Labels, Rate]] = (),
    waits: Sequence[float] = (),
    limit: float = 0,
    **seconds: float,
) -> Iterator[Series]:
    """An event that is not given has no series, but for the wait and its three parts."""
    parts = {part: seconds.pop(part, 0) for part in ("others", "self", "throttled")}
    rates: dict[str, Rate] = {f"run_queue_wait_{part}": rate for part, rate in parts.items()}
    rates |= {"task_clock": cpu, "run_queue_wait": sum(parts.values()) + seconds.pop("rest", 0)}
    for event, rate in (rates | seconds).items():
        yield counter(f"pmu_{scope}_{event}_seconds_total", labels, rate)
    for neighbour, rate in behind:
        pair = labels | {f"behind_{name}": value for name, value in neighbour.items()}
        yield counter("pmu_contention_wait_seconds_total", pair, rate)
    if waits:
        yield from histogram(f"pmu_{scope}_run_queue_latency_seconds", labels, waits)
    if limit:
        yield gauge("pmu_cgroup_cpu_limit_cores", labels, limit)


def behind_hog(seconds: float) -> dict[str, object]:
    return {"others": seconds, "behind": [(HOG, seconds)]}


# For each case, the arguments of `timed` and the alerts that fire, with their culprits.
CASES: dict[str, tuple[dict[str, object], dict[str, str]]] = {
    "beside a hog": ({"cpu": 0.5, **behind_hog(0.5)}, {NEIGHBOUR: "/hog.service"}),
    "many threads": ({"cpu": 2, "self": 6}, {ITSELF: ""}),
    "limited": ({"cpu": 0.2, "throttled": 0.8}, {THROTTLED: ""}),
    "syncing": ({"cpu": 0.1, "io_wait": 0.8}, {DISK: ""}),
    "reclaiming": ({"cpu": 0.5, "memory_wait": 0.4, "reclaim_time": 0.3}, {MEMORY: ""}),
    "rereading": ({"cpu": 0.1, "memory_wait": 0.1, "io_wait": 0.7}, {MEMORY: ""}),
    "syncing, with reclaim": (
        {"cpu": 0.2, "memory_wait": 0.1, "reclaim_time": 0.1, "io_wait": 0.7},
        {DISK: ""},
    ),
    "locked": ({"cpu": 0.5, "kernel_wait": 0.4}, {"PmuWorkloadBlockedInKernel": ""}),
    "flooded": ({"cpu": 1, "interrupt_time": 0.6}, {"PmuWorkloadInterrupted": ""}),
    "stolen": ({"cpu": 1, "steal_time": 0.4}, {"PmuWorkloadCpuStolen": ""}),
    "two causes": ({"cpu": 0.3, "throttled": 0.3, "io_wait": 0.4}, {THROTTLED: "", DISK: ""}),
    "a minor cause": ({"cpu": 0.05, "kernel_wait": 0.15, "io_wait": 0.8}, {DISK: ""}),
    "its own packets": ({"cpu": 1, "interrupt_time": 0.25}, {}),
    "a packet for each wake-up": (
        {"cpu": 0.8, "interrupt_time": 0.4, "waits": [30000, 0, 0, 0, 0]},
        {},
    ),
    "throttled in rare bursts": (
        {"cpu": 2, "throttled": 0.03, "rest": 0.05, "waits": [20, 0, 0, 1, 0]},
        {THROTTLED: ""},
    ),
    "a healthy batch": ({"cpu": 1, **behind_hog(0.03)}, {}),
    "a slow downstream beside a batch": ({"cpu": 0.0015, **behind_hog(0.002)}, {}),
    "an unexplained wait": ({"cpu": 0.5, "rest": 0.3}, {}),
    "SCHED_IDLE": ({"cpu": 0.6, **behind_hog(0.1), "waits": [9000, 1, 0, 0, 0]}, {}),
    "many sleepers": ({"cpu": 0.1, **behind_hog(0.1), "waits": [600, 1, 0, 0, 0]}, {}),
    "brief waits while busy": (
        {"cpu": 0.6, **behind_hog(0.1), "waits": [600, 1, 0, 0, 0]},
        {NEIGHBOUR: "/hog.service"},
    ),
    "a stall in each second": (
        {"cpu": 2, **behind_hog(0.06), "waits": [20, 0, 0, 1, 0]},
        {NEIGHBOUR: "/hog.service"},
    ),
    "throttled beside a filler": (
        {"cpu": 0.2, "throttled": 0.5, **behind_hog(0.3)},
        {THROTTLED: ""},
    ),
    "a crowd": (
        {"cpu": 0.25, "others": 0.75, "behind": [(unit(name), 0.25) for name in "abc"]},
        {NEIGHBOUR: ""},
    ),
    "no pairs": ({"cpu": 0.5, "others": 0.5}, {NEIGHBOUR: ""}),
    "a hog outside the root": (
        {"cpu": 0.5, "others": 0.5, "behind": [({"cgroup": ""}, 0.5)]},
        {NEIGHBOUR: ""},
    ),
    "a pod's containers": (
        {"cpu": 0.25, "others": 0.75, "behind": [(container("etl-0", n), 0.25) for n in "abc"]},
        {NEIGHBOUR: "shop/etl-0"},
    ),
    "a guest's services": (
        {"cpu": 0.25, "others": 0.75, "behind": [(unit(n) | GUEST, 0.25) for n in "abc"]},
        {NEIGHBOUR: "box"},
    ),
    "a workload's pods": (
        {"cpu": 0.25, "others": 0.75, "behind": [(container(f"etl-{n}"), 0.25) for n in "012"]},
        {NEIGHBOUR: "shop/etl"},
    ),
}


def staged(case: str, labels: Labels, scope: str = "cgroup") -> Iterator[Series]:
    return timed(labels, scope=scope, **CASES[case][0])  # type: ignore[arg-type]


def described(name: str, labels: Labels, summary: str, description: str, minute: int) -> object:
    annotations = {"summary": summary, "description": description}
    alert = {"exp_labels": labels | {"severity": "info"}, "exp_annotations": annotations}
    return {"alertname": name, "eval_time": f"{minute}m", "exp_alerts": [alert]}


class Time(unittest.TestCase):
    def test_each_kind_of_workload_gets_the_alerts_of_its_causes_and_no_others(self) -> None:
        series: list[Series] = []
        queries = []
        for case, (_, alerts) in CASES.items():
            expected = []
            for node, (scope, labels, name) in enumerate(VICTIMS):
                series += staged(case, labels | {"job": case, "instance": str(node)}, scope)
                expected += [
                    {"alertname": alert, "workload_name": name, "behind": culprit}
                    for alert, culprit in alerts.items()
                ]
            queries.append(
                exactly(firing("alertname, workload_name, behind", f'job="{case}"'), expected)
            )
        check(series, [*queries, exactly(firing("job"), [], minute=15)])

    def test_what_is_summed_and_what_is_left_out(self) -> None:
        def on(node: str, labels: Labels) -> Labels:
            return labels | {"instance": node}

        proxy, whole = container("web-0", "proxy"), WEB | {"cgroup": "/web-0", "container": ""}
        series = [
            *timed(on("sidecar", WEB), 0.5, others=0.5, behind=[(proxy, 0.5)]),
            *timed(on("sidecar", proxy), 0.5, others=0.5, behind=[(WEB, 0.5)]),
            *timed(on("diluted", WEB), 4),
            *timed(on("diluted", proxy), 0.05, throttled=0.05),
            *timed(on("nested", WEB), 0.1, io_wait=0.02),
            *timed(on("nested", whole), 0.1, io_wait=0.02),
            *staged("syncing", on("both", unit("db"))),
            *staged("syncing", on("both", {"unit": "db.service"}), "aggregate"),
            *staged("syncing", on("nameless", {}), "aggregate"),
            *timed(on("at its limit", WEB), 0.2, throttled=0.3, others=0.5, limit=0.2),
            *timed(on("below its limit", WEB), 0.2, throttled=0.3, others=0.5, limit=0.4),
        ]
        series += timed(on("at its limit", proxy), 0.01, limit=1)
        series += timed(on("a unit at its limit", HOG), 0.2, throttled=0.3, others=0.5, limit=0.2)
        expected = [
            ("a unit at its limit", THROTTLED),
            ("sidecar", ITSELF),
            ("both", DISK),
            ("at its limit", THROTTLED),
            ("below its limit", THROTTLED),
            ("below its limit", NEIGHBOUR),
        ]
        alerts = [{"instance": node, "alertname": alert} for node, alert in expected]
        check(series, [exactly(firing("instance, alertname"), alerts)])

    def test_an_alert_keeps_the_users_labels_and_speaks_in_the_workloads_terms(self) -> None:
        pod = {"instance": "n1", "node": "n1", "region": "eu", "tenant": "x"}
        odd = {"instance": "n2:9000", "region": "eu", "cgroup": "/it's\\x2d"}
        hog = container("etl-0") | {"tenant": "y"}
        series = [
            *timed(WEB | pod, 0.5, others=0.5, behind=[(hog, 0.5)]),
            *staged("limited", odd),
        ]
        names = {"namespace": "shop", "pod": "web-0", "workload": "web"}
        culprit = {"behind": "shop/etl-0", "behind_namespace": "shop", "behind_pod": "etl-0"}
        culprit |= {"behind_workload": "etl", "behind_tenant": "y"}
        of_pod = described(
            NEIGHBOUR,
            pod | names | culprit | {"cause": "neighbour", "workload_name": "shop/web-0"},
            "A workload waits for a CPU that a neighbour has.",
            "shop/web-0 loses 50% of the time in which it wants to work to waiting behind "
            "shop/etl-0. Raise its CPU request, or limit or move that neighbour. For the "
            f"evidence, run: pmu-exporter why 'shop/web-0' --prometheus URL --at {60 * MINUTES}",
            MINUTES,
        )
        of_other = described(
            THROTTLED,
            odd | {"cause": "throttled", "workload_name": odd["cgroup"]},
            "A CPU limit holds a workload back.",
            "/it's\\x2d loses 80% of the time in which it wants to work to throttling. Raise or "
            "remove its cpu.max limit, or an ancestor's. For the evidence, run: pmu-exporter why "
            f"'/it'\\''s\\x2d' --prometheus URL --at {60 * MINUTES} --match 'instance=n2:9000'",
            MINUTES,
        )
        check(series, [], [of_pod, of_other])

    def test_an_aggregate_waits_behind_others_and_not_behind_its_own_pods(self) -> None:
        api, etl = ({"namespace": "shop", "workload": name} for name in ("api", "etl"))
        series = timed(api, 0.1, scope="aggregate", others=0.9, behind=[(etl, 0.4), (api, 0.5)])
        culprit = {"behind": "shop/etl", "behind_namespace": "shop", "behind_workload": "etl"}
        alerts = [{"alertname": NEIGHBOUR, **culprit}, {"alertname": ITSELF}]
        check(series, [exactly(firing(", ".join(["alertname", "behind_pod", *culprit])), alerts)])

    def test_hogs_in_turn_neither_delay_the_alert_nor_repeat_it(self) -> None:
        turns, db = "a" * 8 + "b" * 12 + "a" * 8 + "b" * 8, unit("db") | {"instance": "n:1"}
        series = [
            counter(f"pmu_cgroup_{event}_seconds_total", db, [0.5] * len(turns))
            for event in ("task_clock", "run_queue_wait", "run_queue_wait_others")
        ]
        for hog in "ab":
            pair = db | {"behind_cgroup": f"/{hog}"}
            rates = [0.5 * (turn == hog) for turn in turns]
            series.append(counter("pmu_contention_wait_seconds_total", pair, rates))
        named = dict.fromkeys(range(17, 22), "/b") | dict.fromkeys(range(23, 37), "")
        queries = [exactly(firing("behind"), [{"behind": b}], m) for m, b in named.items()]
        told = described(
            NEIGHBOUR,
            db | {"cause": "neighbour", "workload_name": "/db.service"},
            "A workload waits for a CPU that a neighbour has.",
            "/db.service loses 50% of the time in which it wants to work to waiting behind /a. "
            "Raise its CPUWeight, or limit or move that neighbour. For the evidence, run: "
            "pmu-exporter why '/db.service' --prometheus URL --at 1620 --match 'instance=n:1'",
            27,
        )
        check(series, queries, [told])


class Counters(unittest.TestCase):
    def test_a_fall_in_ipc_is_set_against_the_workloads_own_past(self) -> None:
        past, since = 95, 25
        # IPC, misses in 1,000 instructions and the share on a shared core, then and now; cycles.
        cases = {
            "cache": ((2, 1), (2, 8), (0, 0), 3e9, "PmuWorkloadMissesCache"),
            "shared": ((2, 1), (2, 2), (0.1, 0.9), 3e9, "PmuWorkloadSharesCore"),
            "unknown": ((2, 1), (2, 2), (0.9, 0.9), 3e9, "PmuPodIpcFell"),
            "always so": ((1, 1), (8, 8), (0, 0.9), 3e9, ""),
            "idle": ((2, 1), (2, 8), (0, 0.9), 1e6, ""),
        }
        series, expected = [], []
        for case, (ipc, mpki, shared, cycles, alert) in cases.items():
            for labels in (WEB | {"job": case}, unit("db") | {"job": case}):
                rates = {
                    "task_clock_seconds": (1, 1),
                    "smt_shared_time_seconds": shared,
                    "cycles": (cycles, cycles),
                    "instructions": tuple(cycles * each for each in ipc),
                    "llc_misses": tuple(
                        cycles * i * m / 1000 for i, m in zip(ipc, mpki, strict=True)
                    ),
                }
                for event, (then, now) in rates.items():
                    minutes = [then] * past + [now] * since
                    series.append(counter(f"pmu_cgroup_{event}_total", labels, minutes))
                if alert and (alert != "PmuPodIpcFell" or "pod" in labels):
                    expected.append({"job": case, "alertname": alert, "pod": labels.get("pod", "")})
            about = {"job": case, "scope": "cgroup", "event": "llc_misses", "fidelity": "exact"}
            series.append(gauge("pmu_event_info", about, 1) | {"values": f"1+0x{past + since}"})
        check(series, [exactly(firing("job, alertname, pod"), expected, past + since)])

    def test_stalls_are_a_cause_only_when_nothing_else_is(self) -> None:
        series: list[Series] = []
        expected = []
        for case, backend, throttled, alert in [
            ("stalled", 0.7, 0, STALLS),
            ("also throttled", 0.7, 0.2, THROTTLED),
            ("tuned", 0.2, 0, ""),
        ]:
            for labels in (WEB | {"job": case}, unit("db") | {"job": case}):
                series += timed(labels, 1, throttled=throttled)
                slots = {"": 1, "_backend_bound": backend, "_retiring": 1 - backend}
                for part, share in slots.items():
                    series.append(counter(f"pmu_cgroup_topdown{part}_slots_total", labels, share))
                expected += [{"job": case, "alertname": alert, "pod": labels.get("pod", "")}]
            about = {"job": case, "scope": "cgroup", "event": "topdown_slots", "fidelity": "exact"}
            series.append(gauge("pmu_event_info", about, 1))
        fired = [labels for labels in expected if labels["alertname"]]
        check(series, [exactly(firing("job, alertname, pod"), fired)])
