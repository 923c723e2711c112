"""Stages an incident, proves it, and gathers the answers."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import baselines
import exporter
import proof
from baselines import Sample
from causes import Cause
from incident import Incident, Plan
from proof import Pace, Span
from record import Json, Record, trimmed
from stage import Stage

SETTLING_SECONDS = 0.3


@dataclass(frozen=True)
class Timing:
    without: float
    window: float
    options: tuple[str, ...]
    """Those that give `why` that window."""


FULL = Timing(2, 5, ())
SHORT = Timing(1, 3, ("--duration", "3s"))


@contextmanager
def prepared(incident: Incident, seed: int) -> Iterator[tuple[Stage, Plan]]:
    """The victim and the bystander run, and no cause yet."""
    stage = Stage(incident.name, seed)
    with stage.scope():
        # This process and its helpers stay out of the victim's way.
        allowed = os.sched_getaffinity(0)
        stage.defer(lambda: os.sched_setaffinity(0, allowed))
        os.sched_setaffinity(0, {stage.aside})
        stage.root.make()
        plan = incident.script(stage)
        if plan.beside:
            plan.beside.apply()
        yield stage, plan


@contextmanager
def applied(stage: Stage, causes: Sequence[Cause]) -> Iterator[None]:
    with stage.scope():
        for cause in causes:
            cause.apply()
        stage.wait(SETTLING_SECONDS)
        yield


@contextmanager
def staged(incident: Incident, seed: int) -> Iterator[tuple[Stage, Plan]]:
    """Keeps an incident going, for up to an hour. Pass the time with `stage.wait`."""
    with prepared(incident, seed) as (stage, plan), applied(stage, plan.causes):
        yield stage, plan


def timed_wait(stage: Stage, seconds: float) -> Span:
    start = time.time()
    stage.wait(seconds)
    return Span(start, time.time())


def run(incident: Incident, seed: int, binary: Path | None, timing: Timing = FULL) -> Record:
    """Without a binary, there is only the proof. Each incident has an exporter of its own."""
    with ExitStack() as stack:
        url = stack.enter_context(exporter.serving(binary)) if binary else ""
        stage, plan = stack.enter_context(prepared(incident, seed))
        victim, truth = plan.victim, plan.truth(stage)
        readings: list[bytes] = []
        samples: list[Sample] = []
        answer: Json = {}

        # `why` reads through a relay, so that the baselines and the record have its very window.
        def read() -> bytes:
            readings.append(exporter.status(url))
            samples.append(Sample.take(victim.cgroup, stage.workloads))
            return readings[-1]

        # Each cause is left out in turn.
        spans = []
        for cause in plan.causes:
            with applied(stage, [other for other in plan.causes if other is not cause]):
                spans.append(timed_wait(stage, timing.without))

        with applied(stage, plan.causes):
            start = time.time()
            if binary:
                with exporter.relay(read) as relay:
                    answer = exporter.why(
                        binary,
                        victim.cgroup.typed,
                        relay,
                        *timing.options,
                        meanwhile=lambda: stage.wait(timing.window),
                    )
                    # After a refusal, there is still a window to score the others on.
                    while len(readings) < 2:
                        read()
            else:
                stage.wait(timing.window)
            window = Span(start, time.time())

        operations = victim.operations()
        with_causes = Pace.during(window, operations)
        without = [Pace.during(span, operations) for span in spans]
        ratio = min(proof.slowdown(with_causes, pace, victim.slack) for pace in without)
        return {
            "name": incident.name,
            "seed": seed,
            "held_out": incident.held_out,
            "target": victim.cgroup.typed,
            "truth": truth,
            "proof": {
                "slowdown": ratio,
                "with": asdict(with_causes),
                "without": list(map(asdict, without)),
            },
            "not_staged": proof.objection(not truth["kinds"], ratio, without),
            "baselines": baselines.answers(samples[0], samples[-1]) if samples else {},
            "answer": answer,
            "readings": [trimmed(json.loads(text), stage.root.path) for text in readings],
        }
