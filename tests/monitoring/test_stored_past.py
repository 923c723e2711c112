"""One workload in the past, however it was stored."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

from asking import END, Backfilled, run, seconds
from timelines import LONG_AGO, Cgroup, Labels, Node, container, service, work

POD = "shop/web-7d9f8b6c54-x2k9q"
WEB, HOG = container(POD, "web"), container("batch/hog-0", "hog")
WELL, SLOW = work(1), work(0.4, others=0.6)
VICTIM = Cgroup(WEB, [(LONG_AGO, WELL), (-600, SLOW)], behind=HOG)
DAEMON = Cgroup(service("cron-d"), [(LONG_AGO, work(0.2, io=0.8))])
ODD = 'a"b\\x2d.*} or vector(1) \n\x1b[2J\ufffdff'
OWN_POD = {"namespace": "monitoring", "pod": "pmu-exporter-x2k9q", "container": "pmu-exporter"}
ATTRIBUTES = {"namespace": "k8s_namespace_name", "pod": "k8s_pod_name"}
ATTRIBUTES |= {"container": "k8s_container_name"}
NODE = Node({"instance": "n1"}, [VICTIM, DAEMON], since=-1800)


def exported(own: Labels, target: Labels) -> Labels:
    return target | {f"exported_{n}" if n in target else n: value for n, value in own.items()}


def through_otlp(own: Labels, target: Labels) -> Labels:
    return target | {ATTRIBUTES.get(name, name): value for name, value in own.items()}


def summed(cgroup: Cgroup) -> Cgroup:
    def kept(labels: Labels) -> Labels:
        return {name: labels[name] for name in ("namespace", "workload") if name in labels}

    return replace(cgroup, labels=kept(cgroup.labels), behind=cgroup.behind and kept(cgroup.behind))


def node(*cgroups: Cgroup, **target: str) -> Node:
    return replace(NODE, cgroups=cgroups or NODE.cgroups, target=NODE.target | target)


def on_cpu(cpu: str) -> Cgroup:
    halves = [(at, {e: rate / 2 for e, rate in rates.items()}) for at, rates in VICTIM.phases]
    return Cgroup(WEB | {"cpu": cpu}, halves)


# In each, it has lost 60% to the hog for ten minutes, and was seen for at least so many seconds.
ALIKE: dict[str, tuple[float, list[Node]]] = {
    "plain": (285, [node()]),
    "restart": (225, [replace(NODE, restarts=[-150])]),
    "restart-unheld": (270, [replace(NODE, restarts=[-150], hold=0)]),
    "long-restart": (150, [replace(NODE, restarts=[-120], gaps=[(-190, -110)])]),
    "new-address": (
        225,
        [
            replace(node(instance="10.0.0.1:10910"), gaps=[(-200, 0)]),
            replace(node(instance="10.0.0.2:10910"), since=-200, restarts=[-199]),
        ],
    ),
    "gap": (285, [replace(NODE, gaps=[(-220, -100)])]),
    "container-restart": (
        285,
        [
            node(
                replace(VICTIM, ended=-150),
                replace(VICTIM, labels=container(POD, "web", life=1), born=-150),
            )
        ],
    ),
    "begins": (120, [node(replace(VICTIM, born=-130), DAEMON)]),
    "begins-unheld": (135, [replace(node(replace(VICTIM, born=-142), DAEMON), hold=0)]),
    "pair": (
        255,
        [
            replace(node(replica="a"), gaps=[(-200, 0)]),
            replace(node(replica="b"), lag=1, skew=3, gaps=[(-500, -250)]),
        ],
    ),
    "pair-in-full": (285, [node(prometheus_replica="a"), replace(node(other="b"), lag=1)]),
    "exported": (285, [replace(node(**OWN_POD), relabel=exported)]),
    "honored": (285, [node(**OWN_POD)]),
    "otlp": (285, [replace(NODE, relabel=through_otlp, hold=0)]),
    "aggregates": (285, [replace(node(summed(VICTIM), summed(DAEMON)), scope="aggregate")]),
    "aggregates-too": (285, [node(), replace(node(summed(VICTIM)), scope="aggregate")]),
    "each-minute": (240, [replace(NODE, scrape=60)]),
}
NIGHT = [
    (LONG_AGO, WELL),
    (-9 * 3600, work(0.8, io=0.2)),
    (-8 * 3600, WELL),
    (-5 * 3600, SLOW),
    (-5 * 3600 + 1200, WELL),
]
WHOLE_POD = {name: WEB[name] for name in ("namespace", "pod", "workload")}
WHOLE_POD |= {"cgroup": WEB["cgroup"].rsplit("/", 1)[0]}
OTHERS = {
    "night": [replace(node(replace(VICTIM, phases=NIGHT, noise=0.05)), since=-43200, scrape=60)],
    "gone": [replace(node(replace(VICTIM, ended=-420, gone=-120), DAEMON), gaps=[(-60, 0)])],
    "outage": [replace(node(Cgroup(WEB, [(LONG_AGO, WELL)])), gaps=[(-260, 0)])],
    "per-cpu": [node(on_cpu("0"), on_cpu("1"))],
    "nested": [
        replace(
            node(VICTIM, replace(VICTIM, labels=WHOLE_POD)),
            gauges={"pmu_exporter_series_include_inner": 1},
        )
    ],
    "odd": [node(replace(DAEMON, labels={"cgroup": f"/{ODD}"}), DAEMON, instance='n"1|.*')],
    "namesakes": [node(VICTIM, Cgroup(container("test/web-0", "web"), [(LONG_AGO, WELL)]))],
    "held": [replace(node(replace(VICTIM, born=-60), DAEMON), scrape=5, hold=20, since=-400)],
    "fast": [replace(node(), scrape=0.5, since=-900)],
}


class Past(Backfilled):
    @classmethod
    def setUpClass(cls) -> None:
        cls.hold({job: [replace(n) for n in nodes] for job, (_, nodes) in ALIKE.items()} | OTHERS)

    def test_the_verdict_does_not_depend_on_how_the_samples_were_stored(self) -> None:
        for job, (seen, _) in ALIKE.items():
            with self.subTest(job):
                answer = self.why(job, POD)
                self.assert_cause(answer, "neighbour", 0.6, "hog")
                self.assertLessEqual(seen, answer["seconds"], answer)
                self.assertLessEqual(answer["seconds"], 300)
                lost = answer["causes"][0]["seconds"] / answer["seconds"]
                # The step in which a pod begins is longer than its part of that.
                self.assertTrue((0.54 if "begins" in job else 0.599) <= lost <= 0.601, answer)
                self.assertIsNone(answer["replicas"])

    def test_the_ranking_does_not_either_and_a_service_is_in_no_pod(self) -> None:
        for job, (_, nodes) in ALIKE.items():
            with self.subTest(job):
                ranking = self.why(job)
                found = {(a["name"], a["causes"][0]["kind"]) for a in ranking["workloads"]}
                expected = {("shop/web" if job == "aggregates" else POD, "neighbour")}
                if DAEMON in nodes[0].cgroups:
                    expected.add(("cron-d.service", "io"))
                self.assertEqual(found, expected)
                self.assertEqual([one["name"] for one in ranking["neighbours"]], ["batch/hog"])

    def test_each_name_that_why_takes_finds_the_node(self) -> None:
        pod, identifier = POD.split("/")[1], WEB["container_id"]
        names = [pod, "web", "shop/web", "deploy/web", f"pod/{pod}", f"{POD}/app", f"{pod}/app"]
        names += ["app", identifier[:12], f"containerd://{identifier}", WEB["cgroup"]]
        for job in ("plain", "exported", "otlp"):
            for name in names:
                with self.subTest(job=job, name=name):
                    answer = self.why(job, name)
                    self.assertEqual((answer["node"], answer["cgroups"]), ("n1", [WEB["cgroup"]]))
        for name in ("cron-d", "cron-d.service", "system.slice/cron-d.service"):
            self.assert_cause(self.why("exported", name), "io", 0.8)
        self.assertIn("shop/web, test/web", self.text("namesakes", "web", status=1))
        self.assertEqual(self.why("namesakes", "test/web")["verdict"], "running")
        self.assertIn("did you mean shop/web?", self.text("plain", "webb", status=1))
        self.assertIn("no process ids", self.text("plain", "pid:7", status=1))
        self.assertIn("no workload fits --match", self.text("none", "web", status=1))

    def test_work_counts_once_in_series_of_cpus_and_in_nested_ones(self) -> None:
        for job in ("per-cpu", "nested"):
            lost = self.why(job, "web")["causes"][0]["seconds"]
            self.assertAlmostEqual(lost, 0.6 * 285, delta=0.1, msg=job)

    def test_a_name_stays_text_in_a_query_and_on_a_terminal(self) -> None:
        self.assertEqual(self.why("odd", ODD)["cgroups"], [f"/{ODD}"])
        self.assertEqual(len(self.why("odd")["workloads"]), 2)
        self.assertNotIn("\x1b", self.text("odd", ODD) + self.text("odd"))
        for name in (".*", "cron.d", 'x"} or {job="odd'):
            self.assertIn("no counted cgroup", self.text("odd", name, status=1))

    def test_it_says_when_the_cause_began_and_that_it_goes_on(self) -> None:
        for job, scrape in {"plain": 15, "restart": 15, "fast": 3}.items():
            course = self.why(job, "web")["course"]
            self.assertAlmostEqual(seconds(course["began"]), -600, delta=scrape, msg=job)
            self.assertIsNone(course["ended"])
        self.assertRegex(self.text("plain", "web"), r"It began at .*:\n +\S+ ▁{20,}[▂-▆]?▇{10,} ")
        self.assertEqual(self.why("plain", "web", at=-600)["verdict"], "running")
        self.assertIsNone(self.why("begins", "web")["course"]["began"])

    def test_a_long_window_is_judged_by_its_worst_stretch(self) -> None:
        answer = self.why("night", "web", "--duration=12h")
        self.assert_cause(answer, "neighbour", 0.6, "hog")
        self.assertAlmostEqual(seconds(answer["course"]["began"]), -5 * 3600, delta=60)
        self.assertAlmostEqual(seconds(answer["course"]["ended"]), -5 * 3600 + 1200, delta=60)
        self.assertAlmostEqual(answer["seconds"], 1200, delta=60)
        self.assert_cause(self.why("night", "web", "--duration=6h", at=-6 * 3600), "io", 0.2)
        calm = self.why("night", "web", "--duration=4h")
        self.assertEqual((calm["verdict"], calm["searched"]), ("running", None))
        (ranked,) = self.why("night", "--duration=12h")["workloads"]
        self.assertEqual(ranked["window"], answer["window"])

    def test_a_pod_that_is_gone_is_found_at_its_time_and_at_no_other(self) -> None:
        answer = self.why("gone", POD, at=-300)
        self.assert_cause(answer, "neighbour", 0.6, "hog")
        self.assertAlmostEqual(answer["seconds"], 180, delta=15)
        self.assertIn("It ran from", self.text("gone", POD, status=1))
        self.assertIn("It has some from about", self.text("gone", POD, at=-3000, status=1))

    def test_too_few_samples_never_give_a_verdict_of_health(self) -> None:
        for target in (["web"], []):
            refusal = self.text("each-minute", *target, "--duration=45s", status=1)
            self.assertIn("Scrapes are 1m apart, so --duration must be at least 3m", refusal)
            self.text("each-minute", *target, "--duration=3m")
        self.assertIn("holds new ones at 0", self.text("held", "web", status=1))
        answer = self.why("outage", "web")
        self.assertEqual(answer["verdict"], "unknown")
        self.assertIn("For 4m22s of the window there are no samples", " ".join(answer["notes"]))
        self.assertIn("For 45s of the window", self.text("restart", "web"))
        self.assertNotIn("of the window", self.text("begins", "web") + self.text("gap", "web"))

    def test_a_local_time_is_that_of_the_zone_which_the_answer_prints(self) -> None:
        zone = timezone(timedelta(hours=5, minutes=30))
        end, last = (datetime.fromtimestamp(at, UTC).astimezone(zone) for at in (END, END - 7))
        asked = ["web", "--prometheus", self.server.address, "--match", 'job="plain"']
        for at in (f"{end:%H:%M:%S}", f"{end:%F %T}", end.isoformat()):
            text = run("why", *asked, "--at", at, TZ="IST-5:30").stdout
            self.assertIn(f"{last:%H:%M:%S} IST.", text.splitlines()[1], at)
