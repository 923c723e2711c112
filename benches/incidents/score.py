"""Holds answers against the truth, and gives the table, the misses and the targets."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from baselines import BUSIEST, PRESSURE
from record import Json, Record, Truth

WHY = "`why`"
KIND_ALONE = "the same, on the kind alone"
LEAST_RIGHT = 0.95
MOST_ALARMS = 0.05


def is_guilty(culprit: dict[str, str], truth: Truth) -> bool:
    def fits(path: str) -> bool:
        if "cgroup" in culprit:
            return culprit["cgroup"] == path
        name = Path(path).name
        return name in (culprit.get("unit"), f"docker-{culprit.get('container_id')}.scope")

    return any(map(fits, truth["guilty"]))


def names_innocent(answer: Json, truth: Truth) -> bool:
    return any(c["culprit"] and not is_guilty(c["culprit"], truth) for c in answer["causes"])


def has_right_kinds(answer: Json, truth: Truth) -> bool:
    """The true ones are all listed, and one of them is first. A control has none."""
    kinds = [cause["kind"] for cause in answer["causes"]]
    if not truth["kinds"]:
        return not kinds and answer.get("verdict") != "refused"
    return set(truth["kinds"]) <= set(kinds) and kinds[0] in truth["kinds"]


def is_right(answer: Json, truth: Truth) -> bool:
    def has_right_culprit(cause: Json) -> bool:
        if cause["kind"] == "neighbour" and bool(cause["culprit"]) != truth["culprit_required"]:
            return False
        return not cause["culprit"] or is_guilty(cause["culprit"], truth)

    true_causes = [cause for cause in answer["causes"] if cause["kind"] in truth["kinds"]]
    return has_right_kinds(answer, truth) and all(map(has_right_culprit, true_causes))


def is_error(answer: Json, truth: Truth) -> bool:
    return not is_right(answer, truth) or names_innocent(answer, truth)


@dataclass(frozen=True)
class Tally:
    right: int
    incidents: int
    innocents: int
    alarms: int
    controls: int
    errors: int

    @staticmethod
    def of(
        answers: list[tuple[Json, Truth]], judge: Callable[[Json, Truth], bool] = is_right
    ) -> "Tally":
        incidents = [pair for pair in answers if pair[1]["kinds"]]
        controls = [answer for answer, truth in answers if not truth["kinds"]]
        return Tally(
            right=sum(judge(*pair) for pair in incidents),
            incidents=len(incidents),
            innocents=sum(names_innocent(*pair) for pair in answers),
            alarms=sum(bool(answer["causes"]) for answer in controls),
            controls=len(controls),
            errors=sum(not judge(*pair) or names_innocent(*pair) for pair in answers),
        )


def tallies(records: list[Record]) -> dict[str, Tally]:
    def of_baseline(name: str) -> list[tuple[Json, Truth]]:
        return [(record["baselines"][name], record["truth"]) for record in records]

    return {
        WHY: Tally.of([(record["answer"], record["truth"]) for record in records]),
        BUSIEST: Tally.of(of_baseline(BUSIEST)),
        PRESSURE: Tally.of(of_baseline(PRESSURE)),
        KIND_ALONE: Tally.of(of_baseline(PRESSURE), has_right_kinds),
    }


def targets(methods: dict[str, Tally]) -> dict[str, bool]:
    own, rival = methods[WHY], min(methods[BUSIEST].errors, methods[PRESSURE].errors)
    return {
        f"the first cause and its culprit right in {LEAST_RIGHT:.0%}": own.right
        >= LEAST_RIGHT * own.incidents,
        "no innocent ever named": not own.innocents,
        f"a cause given in at most {MOST_ALARMS:.0%} of the controls": own.alarms
        <= MOST_ALARMS * own.controls,
        "at most half the errors of the better baseline": 2 * own.errors <= rival,
    }


def part(count: int, whole: int) -> str:
    return f"{count} of {whole}" + (f" ({count / whole:.0%})" if whole else "")


def in_words(answer: Json, truth: Truth) -> str:
    def of_cause(cause: Json) -> str:
        share = f" {cause['share']:.0%}" if cause.get("share") is not None else ""
        if not cause["culprit"]:
            return f"{cause['kind']}{share}"
        who = "the guilty" if is_guilty(cause["culprit"], truth) else "AN INNOCENT"
        return f"{cause['kind']}{share} naming {who}"

    if answer["verdict"] == "refused":
        return f"refused: {answer['summary']}"
    return ", ".join(map(of_cause, answer["causes"])) or str(answer["verdict"])


def miss(record: Record) -> str:
    truth = record["truth"]
    expected = " and ".join(truth["kinds"]) or " or ".join(truth["verdicts"])
    said = in_words(record["answer"], truth)
    return f"{record['name']}, seed {record['seed']}: it is {expected}; `why` said {said}"


def section(heading: str, items: list[str]) -> list[str]:
    return ["", f"{heading}:", *(f"- {item}" for item in items)] if items else []


def report(records: list[Record], not_staged: list[str]) -> tuple[str, bool]:
    """Markdown, and whether all targets are met."""
    methods = tallies(records)
    goals = targets(methods)
    lines = [
        "| Method | First cause and culprit right | Innocents named "
        "| Controls given a cause | Errors |",
        "| --- | --- | --- | --- | --- |",
    ]
    for name, t in methods.items():
        cells = [
            name,
            part(t.right, t.incidents),
            t.innocents,
            part(t.alarms, t.controls),
            part(t.errors, len(records)),
        ]
        lines.append(f"| {' | '.join(map(str, cells))} |")

    truths = [record["truth"] for record in records]
    optional = sum(bool(truth["guilty"]) and "neighbour" not in truth["kinds"] for truth in truths)
    misses = [r for r in records if is_error(r["answer"], r["truth"])]
    odd = [
        r
        for r in records
        if r not in misses and r["answer"]["verdict"] not in r["truth"]["verdicts"]
    ]
    unknown = sum(r["answer"]["verdict"] == "unknown" and not r["truth"]["kinds"] for r in records)
    lines += [
        "",
        "Incidents with another workload behind a kind other than `neighbour`, "
        f"where naming it or nobody is right: {optional}.",
        f"Controls to which `why` said `unknown`: {unknown}.",
        *section("Misses", list(map(miss, misses))),
        *section("No cause given, but not the expected verdict", list(map(miss, odd))),
        *section("Not staged, and so not scored", not_staged),
        *section(
            "Targets", [f"{'met' if met else 'MISSED'}: {goal}" for goal, met in goals.items()]
        ),
    ]
    return "\n".join(lines), all(goals.values())
