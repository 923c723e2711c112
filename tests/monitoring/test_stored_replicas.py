"""A workload against its own past and against its replicas, and the fleet."""

import random
from collections.abc import Sequence
from dataclasses import replace

from asking import END, Backfilled
from timelines import LONG_AGO, Cgroup, Node, Phases, Rates, container, service, with_pmu, work

WELL = with_pmu(work(1), 1.5)
EARLIER = ("--compare", END - 600)
BURSTS = [(60.0 * minute, minute % 3 == 0) for minute in range(-15, 0)]


def pod(name: str, phases: Phases) -> Cgroup:
    return Cgroup(container(f"shop/{name}", name.split("-")[0]), phases, noise=0.05)


def node(number: int, *cgroups: Cgroup, cpu_type: str = "zen4") -> Node:
    target = {"instance": f"n{number}"}
    return Node(target, cgroups, cpu_type, scrape=30, lag=number % 30, since=-960)


def release(before: Rates, after: Rates, cpu_type: str = "zen4") -> list[Node]:
    """Two pods give way to two others, on other nodes."""
    old = [replace(pod(f"web-{n}", [(LONG_AGO, before)]), ended=-500, gone=-200) for n in (0, 1)]
    new = [replace(pod(f"web-{n}", [(LONG_AGO, after)]), born=-500) for n in (2, 3)]
    types = ["zen4", "zen4", cpu_type, cpu_type]
    return [node(n, one, cpu_type=types[n]) for n, one in enumerate(old + new)]


def replicas(count: int, first: Phases = (), *beside: Cgroup, rates: Rates = WELL) -> list[Node]:
    """Their IPCs differ by a few percent, and every fourth has a far slower CPU."""
    chance = random.Random(count)
    nodes = [node(0, pod("web-0", first or [(LONG_AGO, rates)]), *beside)]
    for number in range(1, count):
        is_old = number % 4 == 3
        speed = chance.gauss(1, 0.03) * (0.6 if is_old else 1)
        own = [(LONG_AGO, {**rates, "instructions": rates["instructions"] * speed})]
        nodes.append(node(number, pod(f"web-{number}", own), cpu_type="skx" if is_old else "zen4"))
    return nodes


def topdown(rates: Rates, backend: float) -> Rates:
    slots = 6 * rates["cycles"]
    parts = {"backend_bound": backend, "frontend_bound": 0.1, "bad_speculation": 0.05}
    counts = {f"topdown_{name}_slots": share * slots for name, share in parts.items()}
    return {**rates, **counts, "topdown_slots": slots}


def scanner(name: str, bursts: Sequence[tuple[float, bool]]) -> Cgroup:
    return pod(name, [(at, with_pmu(work(3 if on else 0.5), 0.5)) for at, on in bursts])


SLOWED = [(at, with_pmu(work(1), 0.8 if on else 1.1)) for at, on in BURSTS]
BUSY = pod("busy-0", [(LONG_AGO, with_pmu(work(6), 2))])
OUT_OF_STEP = scanner("cron-0", [(at, at % 240 == 0) for at, _ in BURSTS])
HOG = container("batch/hog-0", "hog")
TWIN = container("shop/hog-0", "hog")
SCENARIOS = {
    "doubled": release(WELL, with_pmu(work(2), 1.5)),
    "doubled-vm": release(work(1), work(2, io=0.1)),
    "new-cpu": release(
        topdown(WELL, 0.2), topdown(with_pmu(work(1.8), 1, mpki=4, hertz=2.5e9), 0.35), "skx"
    ),
    "same": [node(1, *(replace(pod(f"w{n}", [(LONG_AGO, WELL)]), noise=0.2) for n in range(20)))],
    "equal": replicas(24),
    "outlier": replicas(12, SLOWED, scanner("scan-0", BURSTS), BUSY, OUT_OF_STEP),
    "no-antagonist": replicas(3, [(LONG_AGO, with_pmu(work(1), 1, mpki=6))], BUSY, OUT_OF_STEP),
    "unloaded": replicas(3, [(LONG_AGO, with_pmu(work(0.1), 0.9))]),
    "one-slow": replicas(12, [(LONG_AGO, WELL), (-400, with_pmu(work(0.5, io=0.5), 1.5))]),
    "was-slow": replicas(
        12, [(LONG_AGO, WELL), (-800, with_pmu(work(0.5, kernel=0.5), 1.5)), (-500, WELL)]
    ),
    "all-slow": replicas(12, rates=with_pmu(work(0.5, throttled=0.5), 1.5)),
    "sleepers": [
        node(n, Cgroup(service("ntp"), [(LONG_AGO, work(0.01, io=0.01))])) for n in range(9)
    ],
    "plain-cgroups": [
        node(1, *(Cgroup({"cgroup": f"/{n}"}, [(LONG_AGO, work(1, io=1))]) for n in range(40)))
    ],
    "undivided": [
        node(1, pod("a-0", [(LONG_AGO, {"task_clock_seconds": 1, "run_queue_wait_seconds": 1})]))
    ],
    "twins": [node(1, replace(pod("hog-1", [(LONG_AGO, work(1, others=1))]), behind=TWIN))],
    "no-waits": [node(1, pod("a-0", [(LONG_AGO, {"task_clock_seconds": 1})]))],
    "outage": [replace(node(1, BUSY), gaps=[(-230, 0)])],
    "fleet": [
        node(1, replace(pod("a-0", [(LONG_AGO, work(0.7, others=0.3))]), behind=HOG), BUSY),
        node(
            2, replace(pod("b-0", [(LONG_AGO, work(2, others=2))]), behind=HOG | {"pod": "hog-1"})
        ),
        node(3, replace(pod("c-0", [(LONG_AGO, work(0.1, others=0.9))]), behind=service("backup"))),
        node(
            4, replace(pod("fine-0", [(LONG_AGO, work(4, others=0.1))]), behind=service("innocent"))
        ),
        node(5, pod("spiky-0", [(LONG_AGO, work(1, throttled=0.04, stalls=1))])),
        node(6, pod("cold-0", [(LONG_AGO, WELL), (-400, with_pmu(work(1), 0.9, mpki=5))])),
        node(7, pod("stalled-0", [(LONG_AGO, topdown(WELL, 0.7))])),
        node(8, pod("robbed-0", [(LONG_AGO, work(1, steal=0.2))])),
    ],
}


class Replicas(Backfilled):
    @classmethod
    def setUpClass(cls) -> None:
        cls.hold(SCENARIOS)

    def test_a_release_that_doubles_the_work_reads_2_across_pods_and_nodes(self) -> None:
        for target in ("web", "shop/web-2"):
            change = self.why("doubled", target, *EARLIER)["change"]
            for name, ratio in {"cpu_time": 2, "instructions": 2, "ipc": 1, "frequency": 1}.items():
                self.assertAlmostEqual(change[name], ratio, delta=0.04 * ratio, msg=name)
            self.assertEqual(change["changed"], ["cpu_time", "instructions"])
        self.assertIn("may be more traffic", self.text("doubled", "web", *EARLIER))

    def test_without_a_pmu_it_gives_the_times_alone(self) -> None:
        change = self.why("doubled-vm", "web", *EARLIER)["change"]
        self.assertAlmostEqual(change["cpu_time"], 2, delta=0.08)
        self.assertEqual(
            [change[name] for name in ("instructions", "ipc", "frequency")], [None] * 3
        )
        self.assertEqual(change["changed"], ["cpu_time", "io_wait_seconds"])
        self.assertAlmostEqual(change["waits"]["io_wait_seconds"]["now"], 0.2, delta=0.01)

    def test_a_slower_cpu_is_split_into_ipc_and_frequency_with_what_moved(self) -> None:
        change = self.why("new-cpu", "web", *EARLIER)["change"]
        self.assertAlmostEqual(change["ipc"], 1 / 1.5, delta=0.01)
        self.assertAlmostEqual(change["frequency"], 2.5 / 3, delta=0.001)
        product = change["instructions"] / change["ipc"] / change["frequency"]
        self.assertAlmostEqual(change["cpu_time"], product)
        self.assertNotIn("instructions", change["changed"])
        self.assertEqual([one["name"] for one in change["ratios"]], ["backend_bound", "llc_mpki"])
        self.assertIn("It ran on zen4, and now runs on skx.", change["findings"])

    def test_noise_is_no_change(self) -> None:
        changes = [self.why("same", f"w{n}", *EARLIER)["change"] for n in range(20)]
        self.assertGreater(max(abs(change["cpu_time"] - 1) for change in changes), 0.1)
        self.assertEqual([change["changed"] for change in changes], [[]] * 20)
        self.assertIn("There is no change:", changes[0]["summary"])

    def test_a_comparison_needs_samples_in_both_windows(self) -> None:
        self.assertIn(
            "must have run for", self.text("same", "w1", *EARLIER, "--duration=1m", status=1)
        )
        refusal = self.text("doubled", "web", "--compare", END - 3000, status=1)
        self.assertIn("--compare: shop/web has no samples from", refusal)

    def test_the_replica_with_a_lower_ipc_is_found_and_its_antagonist_is_only_a_suspect(
        self,
    ) -> None:
        for target in ("web", "web-0"):
            answer = self.why("outlier", target)
            (outlier,) = answer["replicas"]["outliers"]
            self.assertEqual((outlier["name"], outlier["node"]), ("shop/web-0", "n0"))
            self.assertEqual(outlier["suspect"]["pod"], "scan-0")
            self.assertAlmostEqual(outlier["usual_ipc"], 1.5, delta=0.05)
            self.assertIn("The workloads on its node use", " ".join(outlier["evidence"]))
            self.assertEqual(
                (answer["verdict"], answer["causes"], answer["node"]), ("unknown", [], "n0")
            )
        self.assertEqual(self.why("outlier", "web-1")["verdict"], "running")

    def test_no_neighbour_is_suspected_for_being_busy(self) -> None:
        (outlier,) = self.why("no-antagonist", "web")["replicas"]["outliers"]
        self.assertIsNone(outlier["suspect"])
        self.assertIn("Last-level cache MPKI: 6.0, against 0.5.", outlier["evidence"])

    def test_no_replica_stands_out_for_its_cpu_model_its_load_or_chance(self) -> None:
        for job, count in {"equal": 24, "unloaded": 3}.items():
            answer = self.why(job, "web")
            expected = {"count": count, "compared": count, "held_back": [], "outliers": []}
            self.assertEqual((answer["verdict"], answer["replicas"]), ("running", expected))

    def test_one_replica_is_not_hidden_by_the_others_nor_do_their_waits_add_up(self) -> None:
        answer = self.why("one-slow", "web")
        self.assert_cause(answer, "io", 0.5)
        self.assertEqual([one["name"] for one in answer["replicas"]["held_back"]], ["shop/web-0"])
        self.assertIn("All 12 are held back (throttled)", self.text("all-slow", "web"))
        self.assertIn(
            "1 of 12 is held back: shop/web-0", self.text("was-slow", "web", "--duration=1h")
        )
        sleepers = self.why("sleepers", "ntp")
        self.assertEqual((sleepers["verdict"], sleepers["replicas"]["count"]), ("asleep", 9))

    def test_the_fleet_is_ranked_by_share_and_its_neighbours_by_what_they_cost(self) -> None:
        ranking = self.why("fleet")
        found = [(a["name"], a["node"], a["causes"][0]["kind"]) for a in ranking["workloads"]]
        expected = [
            ("shop/c-0", "n3", "neighbour"),
            ("shop/stalled-0", "n7", "stalls"),
            ("shop/b-0", "n2", "neighbour"),
            ("shop/cold-0", "n6", "cache"),
            ("shop/a-0", "n1", "neighbour"),
            ("shop/robbed-0", "n8", "steal"),
            ("shop/spiky-0", "n5", "throttled"),
        ]
        self.assertEqual(found, expected)
        neighbours = [(one["name"], one["victims"]) for one in ranking["neighbours"]]
        self.assertEqual(neighbours, [("batch/hog", 2), ("backup.service", 1)])
        self.assertAlmostEqual(ranking["neighbours"][0]["seconds"], 2.3 * 270, delta=25)
        self.assertEqual((ranking["nodes"], ranking["cgroups"], ranking["warnings"]), (8, 9, []))
        twins = self.why("twins")
        self.assertEqual((len(twins["workloads"]), twins["neighbours"]), (1, []))
        self.assertEqual(len(self.why("plain-cgroups")["workloads"]), 40)
        self.assertIn("Nothing is held back, of 24 cgroups on 24 nodes", self.text("equal"))
        self.assertIn("More replicas may be held back of shop/web", self.text("all-slow"))

    def test_what_cannot_be_told_of_the_fleet_is_no_all_clear(self) -> None:
        for job, reason in {
            "undivided": "shop/a-0: unknown. It waits for a CPU, but for whom is not counted.",
            "no-waits": "1 of the nodes do not count waits",
            "outage": "Only 30s of the window has samples.",
        }.items():
            text = self.text(job)
            self.assertTrue(text.startswith("Nothing was seen to be held back"), text)
            self.assertIn(reason, text)
