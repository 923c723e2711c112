"""The benchmark's command line. `run` prepares for it, and explains the options."""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import exporter
import record
import score
import trial
from catalogue import INCIDENTS
from cgroups import StagingError
from record import Record
from stage import unwind_at_signals


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benches/incidents/run", add_help=False, allow_abbrev=False)
    parser.add_argument("--exporter", type=Path)
    parser.add_argument("--seed", type=int, nargs="+")
    parser.add_argument("--only", nargs="+", choices=INCIDENTS, metavar="NAME")
    parser.add_argument("--split", choices=["tune", "report", "all"], default="all")
    parser.add_argument("--ci", action="store_true")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--out", type=Path)
    mode.add_argument("--replay", type=Path)
    mode.add_argument("--proof-only", action="store_true")
    options = parser.parse_args()
    if not options.proof_only and not (options.exporter and options.exporter.is_file()):
        parser.error("--exporter takes the exporter's binary")
    return options


def chosen(options: argparse.Namespace) -> list[str]:
    return [
        name
        for name, incident in INCIDENTS.items()
        if name in (options.only or INCIDENTS)
        and options.split in ("all", "report" if incident.held_out else "tune")
        and (incident.ci or not options.ci)
    ]


def replayed(options: argparse.Namespace, binary: Path) -> Iterator[Record]:
    for saved in record.load(options.replay):
        if saved["name"] in chosen(options) and (not options.seed or saved["seed"] in options.seed):
            saved["answer"] = exporter.replay(binary, saved)
            yield saved


def live(options: argparse.Namespace, binary: Path | None, failures: list[str]) -> Iterator[Record]:
    timing = trial.SHORT if options.ci else trial.FULL
    for seed in options.seed or [1]:
        for name in chosen(options):
            start = time.monotonic()
            try:
                result = trial.run(INCIDENTS[name], seed, binary, timing)
            except (StagingError, OSError, subprocess.TimeoutExpired) as error:
                failures.append(f"{name}, seed {seed}: {error}")
                print(failures[-1], file=sys.stderr)
                continue
            if options.out:
                record.save(result, options.out)
            print(progress(result, time.monotonic() - start), file=sys.stderr)
            yield result


def progress(result: Record, seconds: float) -> str:
    proof, answer, truth = result["proof"], result["answer"], result["truth"]
    latency = f"{proof['with']['mean'] * 1000:9.2f} ms, {proof['slowdown']:7.2f} times"
    if result["not_staged"] or not answer:
        outcome = "not staged" if result["not_staged"] else "staged"
    else:
        grade = "WRONG" if score.is_error(answer, truth) else "right"
        outcome = f"{grade}: {score.in_words(answer, truth)}"
    return f"{result['name']:28} seed {result['seed']} {seconds:3.0f} s {latency}  {outcome}"


def main() -> int:
    options = parse()
    unwind_at_signals()
    failures: list[str] = []
    with nullcontext() if options.proof_only else exporter.public_copy(options.exporter) as binary:
        records = list(
            replayed(options, binary)
            if binary and options.replay
            else live(options, binary, failures)
        )
    staged = [each for each in records if not each["not_staged"]]
    unproven = [each for each in records if each["not_staged"]]
    not_staged = failures + [f"{r['name']}, seed {r['seed']}: {r['not_staged']}" for r in unproven]
    if options.proof_only or not staged:
        print(f"Staged: {len(staged)}.", *score.section("Not staged", not_staged), sep="\n")
        return int(bool(not_staged) or not staged)
    text, is_met = score.report(staged, not_staged)
    print(text)
    # A noisy machine can spoil a control, but none of the causes that CI stages.
    is_broken = options.ci and (failures or any(each["truth"]["kinds"] for each in unproven))
    return int(bool(is_broken) or not is_met)


if __name__ == "__main__":
    sys.exit(main())
