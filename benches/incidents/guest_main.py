"""Boots the guests and scores their answers. `guest` prepares for it, and explains the options."""

import argparse
import json
import random
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import record
import score
from guest_catalogue import MACHINES, TOP_DOWN, Incident, Machine, Scene, draw_units, draw_well
from guest_models import RATES
from record import Json, Record

HERE = Path(__file__).parent
RIG = HERE / "../../tests/rigs/x86-guest"
CAVEAT = (
    "The slowdowns are modelled, not real: the emulator's counters follow given rates. "
    f"The exporter has no config, except that `stalls` needs top-down: `{TOP_DOWN}`."
)


@dataclass(frozen=True)
class Boot:
    machine: Machine
    cpu: str
    seed: int
    incidents: list[Incident]


def parse() -> argparse.Namespace:
    names = [incident.name for machine in MACHINES for incident in machine.incidents]
    parser = argparse.ArgumentParser("benches/incidents/guest", add_help=False, allow_abbrev=False)
    parser.add_argument("--exporter", type=Path, required=True)
    parser.add_argument("--seed", type=int, nargs="+", default=[1])
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    if not options.exporter.is_file():
        parser.error("--exporter takes the exporter's binary")
    if options.jobs < 1:
        parser.error("--jobs takes a positive number")
    return options


def run(boot: Boot, binary: Path) -> list[Record]:
    """If the guest fails, the incidents that it has not come to are not staged."""
    machine, cpu, seed = boot.machine, boot.cpu, boot.seed
    draws = random.Random(f"{machine.slowed.__name__} {cpu} {seed}")
    well = draw_well(draws)
    slow = machine.slowed(well, draws)
    units = dict(zip(machine.incidents, draw_units(draws), strict=False))
    scenes = {i: Scene(random.Random(f"{i.name} {cpu} {seed}"), units[i]) for i in boot.incidents}
    script = [". /stage.sh", f"serve {shlex.quote(machine.config) if machine.config else ''}"]
    for incident, scene in scenes.items():
        incident.play(scene)
        script += scene.script()

    command = [str(RIG), "--cpu", cpu, "--cpus", "4", "--timeout", "600"]
    command += ["--smt"] if machine.has_smt else []
    command += ["--file", f"{binary}:/exporter", "--file", f"{HERE}/guest_stage.sh:/stage.sh"]
    for option, state in [("--rate", well), ("--moved-rate", slow)]:
        for code, rate in RATES[cpu](state).items():
            command += [option, f"{code:#x}={rate:.3f}"]
    guest = subprocess.run(
        [*command, "--", "sh", "-c", "\n".join(script)], stdout=subprocess.PIPE, text=True
    )
    answers = map(json.loads, guest.stdout.splitlines())

    def record_of(incident: Incident, scene: Scene) -> Record:
        answer: Json = next(answers, {})
        suspect = None if incident.is_control else scene.suspect
        return {
            "name": f"{incident.name}-on-{cpu}",
            "seed": seed,
            "held_out": False,
            "target": scene.victim,
            "truth": machine.truth(incident, scene),
            "proof": {"well": vars(well), "slow": vars(slow), "suspect": suspect},
            "not_staged": None if answer else f"the guest ended with status {guest.returncode}",
            "baselines": {},
            "answer": answer,
            "readings": [],
        }

    return [record_of(*pair) for pair in scenes.items()]


def has_right_suspect(result: Record) -> bool:
    suspects = [cause["suspect"] or {} for cause in result["answer"]["causes"]]
    return any(labels.get("unit") == result["proof"]["suspect"] for labels in suspects)


def has_wrong_suspect(result: Record) -> bool:
    """A name in a note counts too, since people act on it."""
    innocents = {Path(path).name for path in result["truth"]["innocent"]}
    said = json.dumps(result["answer"])
    return any(unit in said for unit in innocents - {result["proof"]["suspect"]})


def is_miss(result: Record) -> bool:
    answer, truth = result["answer"], result["truth"]
    return score.is_error(answer, truth) or answer["verdict"] not in truth["verdicts"]


def table(by_kind: dict[str, list[Record]]) -> list[str]:
    lines = [
        "| Kind | First cause right | Culprits named | Heavy neighbours suspected "
        "| Others suspected | Controls given a cause |",
        "| --- | --- | --- | --- | --- | --- |",
    ]
    for kind, records in by_kind.items():
        tally = score.Tally.of([(r["answer"], r["truth"]) for r in records])
        heavy = [r for r in records if r["proof"]["suspect"]]
        found = sum(map(has_right_suspect, heavy))
        cells = [
            f"`{kind}`",
            score.part(tally.right, tally.incidents),
            tally.innocents,
            score.part(found, len(heavy)),
            sum(map(has_wrong_suspect, records)),
            score.part(tally.alarms, tally.controls),
        ]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return lines


def main() -> int:
    options = parse()
    boots = [
        Boot(machine, cpu, seed, chosen)
        for seed in options.seed
        for machine in MACHINES
        if (chosen := [each for each in machine.incidents if each.name in options.only])
        for cpu in machine.cpus
    ]
    by_kind: dict[str, list[Record]] = {}
    not_staged = []
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = pool.map(lambda boot: run(boot, options.exporter), boots)
        for boot, results in zip(boots, outcomes, strict=True):
            for result in results:
                title = f"{result['name']}, seed {result['seed']}"
                if result["not_staged"]:
                    not_staged.append(f"{title}: {result['not_staged']}")
                    continue
                print(f"{title}: {result['answer']['summary']}", file=sys.stderr)
                by_kind.setdefault(boot.machine.kind, []).append(result)
                if options.out:
                    record.save(result, options.out)

    records = [result for results in by_kind.values() for result in results]
    wrongly = [f"{r['name']}, seed {r['seed']}" for r in records if has_wrong_suspect(r)]
    faults = [
        *score.section("Misses", [score.miss(r) for r in records if is_miss(r)]),
        *score.section("A wrong suspect", wrongly),
        *score.section("Not staged, and so not scored", not_staged),
    ]
    print(*table(by_kind), "", CAVEAT, *faults, sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
