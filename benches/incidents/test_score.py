"""The scoring and the proof, on answers and latencies that are written out."""

import unittest

import baselines
import proof
import score
from proof import Operation, Pace, Span
from record import Json, Truth


def truth(*kinds: str, guilty: str = "", required: bool = False) -> Truth:
    return {
        "verdicts": [],
        "kinds": list(kinds),
        "victim": "/v.service",
        "guilty": [f"/{name}.service" for name in guilty],
        "innocent": ["/i.service"],
        "culprit_required": required,
    }


def answer(*causes: str, verdict: str = "held-back") -> Json:
    """Each is KIND or KIND:CULPRIT."""
    parts = [cause.partition(":") for cause in causes]
    listed = [{"kind": k, "culprit": {"unit": f"{c}.service"} if c else None} for k, _, c in parts]
    return {"verdict": verdict, "causes": listed}


class Scoring(unittest.TestCase):
    def check(self, known: Truth, right: list[str], wrong: list[str]) -> None:
        for causes in right + wrong:
            with self.subTest(causes):
                self.assertEqual(score.is_error(answer(*causes.split()), known), causes in wrong)

    def test_a_single_hog_must_be_named_and_come_first(self) -> None:
        known = truth("neighbour", guilty="g", required=True)
        wrong = ["", "neighbour", "neighbour:i", "io neighbour:g", "neighbour:g io:i"]
        self.check(known, ["neighbour:g", "neighbour:g io"], wrong)

    def test_one_of_a_crowd_is_wrong_but_not_innocent(self) -> None:
        known = truth("neighbour", guilty="gh")
        self.check(known, ["neighbour"], ["neighbour:g"])
        self.assertFalse(score.names_innocent(answer("neighbour:g"), known))

    def test_the_workload_behind_another_kind_may_be_named(self) -> None:
        self.check(truth("io", guilty="g"), ["io", "io:g"], ["io:i", "neighbour:g"])

    def test_two_causes_must_both_be_listed(self) -> None:
        known = truth("neighbour", "io", guilty="g", required=True)
        wrong = ["io", "neighbour:g", "io neighbour", "kernel io neighbour:g"]
        self.check(known, ["io neighbour:g", "neighbour:g io"], wrong)

    def test_a_control_takes_no_cause_and_no_refusal(self) -> None:
        self.check(truth(), [""], ["io"])
        self.assertTrue(score.is_error(answer(verdict="refused"), truth()))

    def test_each_target_is_missed_just_past_its_bound(self) -> None:
        def met(own: score.Tally) -> list[bool]:
            rival = score.Tally(0, 20, 0, 0, 20, errors=4)
            methods = {score.WHY: own, baselines.BUSIEST: rival, baselines.PRESSURE: rival}
            return list(score.targets(methods).values())

        self.assertEqual(met(score.Tally(19, 20, 0, 1, 20, errors=2)), [True] * 4)
        self.assertEqual(met(score.Tally(18, 20, 1, 2, 20, errors=3)), [False] * 4)


class Baselines(unittest.TestCase):
    def test_both_can_say_nothing(self) -> None:
        calm = dict.fromkeys(["cpu", "io", "memory", "throttled"], 0.05)
        self.assertEqual(baselines.highest_pressure(calm)["causes"], [])
        self.assertEqual(baselines.busiest({"/a": 0.2})["causes"], [])

    def test_pressure_that_is_counted_twice_goes_to_its_source(self) -> None:
        stalled = {"cpu": 0.72, "throttled": 0.7, "io": 0.25, "memory": 0.2}
        kinds = [cause["kind"] for cause in baselines.highest_pressure(stalled)["causes"]]
        self.assertEqual(kinds, ["throttled", "memory"])


class Proof(unittest.TestCase):
    def test_a_victim_that_hangs_is_slowed_and_one_that_never_worked_is_not_staged(self) -> None:
        operations = [Operation(end / 10, 0.1) for end in range(1, 20)]
        before, after = (Pace.during(span, operations) for span in (Span(0, 2), Span(3, 8)))
        self.assertAlmostEqual(proof.slowdown(after, before, slack=0), 50)
        self.assertIsNone(proof.objection(False, 50, [before]))
        self.assertIsNotNone(proof.objection(True, 50, [before]))
        self.assertIsNotNone(proof.objection(True, 1, [after]))
