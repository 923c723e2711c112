"""Times `why --prometheus` and the recording rules on a backfilled fleet, and checks answers."""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import planted
from harness import RULES, Prometheus, eventually, listening, load

NODES_IN_A_BLOCK = 100
# Fewer are run once these seconds have passed.
ROUNDS, PATIENCE_SECONDS = 5, 30
COUNTERS = ("process_cpu_seconds_total", "prometheus_engine_query_samples_total")
Check = Callable[[Any], bool]


def is_ranked(answer: Any) -> bool:
    found = [
        (one["target"].rsplit("-", 2)[0], one["causes"][0]["kind"]) for one in answer["workloads"]
    ]
    expected = [(name, kind) for name, (_, kind) in planted.HELD_BACK.items()]
    blamed = [one["name"] for one in answer["neighbours"]]
    return sorted(found) == sorted(expected) and blamed == [planted.CULPRIT]


def is_ranked_by_rules(answer: Any) -> bool:
    return answer["used_rules"] and is_ranked(answer)


def has_cause(kind: str, node: int) -> Check:
    return lambda answer: (
        [cause["kind"] for cause in answer["causes"]] == [kind]
        and answer["node"] == planted.node_name(node)
    )


def has_suspect(answer: Any) -> bool:
    suspects = [one["suspect"] or {} for one in answer["replicas"]["outliers"]]
    return [f"{s.get('namespace')}/{s.get('workload')}" for s in suspects] == [planted.ANTAGONIST]


def is_well(answer: Any) -> bool:
    return not (
        answer["causes"] or answer["replicas"]["held_back"] or answer["replicas"]["outliers"]
    )


def questions(end: int) -> dict[str, tuple[list[str], Check]]:
    return {
        "a workload with a victim": (["shop/checkout"], has_cause("neighbour", 1)),
        "one with a slow replica": ([planted.SLOW_REPLICA], has_suspect),
        "its worst stretch in 1h": ([planted.LAST_NIGHT, "--duration=1h"], has_cause("io", 7)),
        "a release compared": (
            [planted.RELEASED, f"--compare={end - 2400}"],
            lambda answer: abs(answer["change"]["cpu_time"] - 2) < 0.05,
        ),
        "a DaemonSet": ([planted.DAEMON_SETS[0]], is_well),
        "the DaemonSet compared": (
            [planted.DAEMON_SETS[0], f"--compare={end - 2400}"],
            lambda answer: not answer["change"]["changed"],
        ),
        "the ranking": ([], is_ranked),
        "the ranking over 1h": (
            ["--duration=1h"],
            lambda answer: any(planted.LAST_NIGHT in one["name"] for one in answer["workloads"]),
        ),
    }


def backfill(home: Path, nodes: int, seed: int) -> int:
    """Returns the Unix time of its end. All of its hour is in one block of two hours."""
    if not (home / "end").exists():
        end, samples = (int(time.time()) // 7200 - 1) * 7200 + 3700, home / "samples"
        for first in range(0, nodes, NODES_IN_A_BLOCK):
            with samples.open("w") as file:
                for number in range(first, min(first + NODES_IN_A_BLOCK, nodes)):
                    file.writelines(planted.node(number, seed).text(end))
                file.write("# EOF\n")
            create = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "--quiet"]
            subprocess.run([*create, samples, home / "data"], check=True)
        samples.unlink()
        with serving("prometheus", home / "data", {}):
            while len(list((home / "data").glob("01*"))) > 1:
                time.sleep(1)
        (home / "end").write_text(str(end))
    return int((home / "end").read_text())


@contextmanager
def serving(program: str, data: Path, config: Mapping[str, object]) -> Iterator[Prometheus]:
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(config, file)
        file.flush()
        flags = [f"--config.file={file.name}", f"--storage.tsdb.path={data}"]
        with listening([program, *flags]) as address:
            server = Prometheus(address)
            eventually(server.assert_ready)
            yield server


def spent(server: Prometheus, *names: str) -> list[float]:
    own = server.scrape()
    return [sum(value for name, _, value in own if name == wanted) for wanted in names]


def ask(
    binary: Path, server: Prometheus, at: int, name: str, question: tuple[list[str], Check]
) -> bool:
    arguments, check = question
    why = [str(binary), "why", "--json", f"--prometheus={server.address}", f"--at={at}", *arguments]
    before = spent(server, *COUNTERS)
    rounds: list[list[float]] = []
    while len(rounds) < ROUNDS and sum(seconds for seconds, _ in rounds) < PATIENCE_SECONDS:
        outcome = subprocess.run(
            ["time", "-f%e %M", *why], capture_output=True, text=True, check=True
        )
        rounds.append([float(figure) for figure in outcome.stderr.splitlines()[-1].split()])
    cpu, samples = (
        (b - a) / len(rounds) for a, b in zip(before, spent(server, *COUNTERS), strict=True)
    )
    seconds, kibibytes = zip(*rounds, strict=True)
    is_right = check(json.loads(outcome.stdout))
    print(
        f"  {name:30} {statistics.median(seconds):5.2f} s (at most {max(seconds):5.2f})"
        f" {max(kibibytes) / 1024:4.0f} MiB; the server {cpu:5.2f} CPU s"
        + (f", {samples:,.0f} samples" if samples else "")
        + ("" if is_right else "  WRONG"),
        flush=True,
    )
    return is_right


def record(program: str, data: Path, end: int) -> None:
    """Runs all recording rules once, in their order, as of just after the backfill's end."""
    groups = load(RULES / "recording.yaml")["groups"]
    rules = [rule for group in groups for rule in group["rules"]]
    with tempfile.NamedTemporaryFile("w") as file:
        group = {"name": "all", "interval": "10s", "query_offset": f"{int(time.time()) - end}s"}
        json.dump({"groups": [group | {"rules": rules}]}, file)
        file.flush()
        with serving(program, data, {"rule_files": [file.name]}) as server:
            while (
                not (loaded := server.api("rules", {})["groups"]) or not loaded[0]["evaluationTime"]
            ):
                time.sleep(0.5)
            done = loaded[0]["rules"]
            held = ("prometheus_tsdb_head_series", "process_resident_memory_bytes")
            cpu, samples, series, memory = spent(server, *COUNTERS, *held)
    print(
        f"One round of the recording rules: {loaded[0]['evaluationTime']:.0f} s, {cpu:.0f} CPU s, "
        f"{samples:,.0f} samples, {series:,.0f} series, {memory / 2**30:.1f} GiB"
    )
    for group in groups:
        own, done = done[: len(group["rules"])], done[len(group["rules"]) :]
        errors = {rule["lastError"] for rule in own if rule.get("lastError")}
        print(f"  {group['name']:30} {sum(rule['evaluationTime'] for rule in own):5.1f} s", *errors)


def main() -> int:
    parser = argparse.ArgumentParser("benches/fleet/run", add_help=False)
    parser.add_argument("--exporter", type=Path, required=True)
    parser.add_argument("--nodes", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    if options.nodes < 200:
        parser.error("it takes 200 nodes to have three replicas on each CPU model")
    newer, results = f"{os.environ['PROMETHEUS_3']}/prometheus", []
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        home = options.keep or scratch
        home.mkdir(exist_ok=True)
        end = backfill(home, options.nodes, options.seed)
        asked = questions(end)
        data = shutil.copytree(home / "data", scratch / "copy")
        for program in ("prometheus", newer):
            version = subprocess.check_output([program, "--version"], stderr=subprocess.STDOUT)
            print("Prometheus", re.findall(r"\d+\.\d+", version.decode())[0])
            with serving(program, data, {}) as server:
                results += [ask(options.exporter, server, end, *each) for each in asked.items()]
        record(newer, data, end)
        with serving(newer, data, {}) as server:
            name = "the ranking, with the rules"
            results.append(ask(options.exporter, server, end + 20, name, ([], is_ranked_by_rules)))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
