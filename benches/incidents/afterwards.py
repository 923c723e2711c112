"""Stages incidents while real servers scrape, and asks those once all else is gone."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import exporter
import trial
from alerts import api
from catalogue import INCIDENTS
from cgroups import StagingError, wait_for
from record import Json
from stage import call, free_port, unwind_at_signals

SCRAPE_SECONDS = 0.5
# The exporter holds a new series at 0 for two scrapes, and for two minutes after an irregular one.
SETTLING_SECONDS, LONGEST_HOLD_SECONDS = 2, 120


@dataclass(frozen=True)
class Live:
    name: str
    target: str
    end: float
    answer: Json


def has(url: str, query: str) -> bool:
    return bool(api(url, f"query?query={quote(query)}")["result"])


@contextmanager
def server(program: str, target: str) -> Iterator[tuple[str, int]]:
    """The URL and the process id of one that scrapes this address."""
    address = f"127.0.0.1:{free_port()}"

    def has_scraped() -> bool:
        try:
            return has(f"http://{address}", "up[1m]")
        except OSError:
            return False

    with tempfile.TemporaryDirectory() as home:
        job = {"job_name": "pmu", "scrape_interval": f"{1000 * SCRAPE_SECONDS:.0f}ms"}
        config = {"scrape_configs": [job | {"static_configs": [{"targets": [target]}]}]}
        Path(home, "config").write_text(json.dumps(config))
        if "victoria" in program:
            flags = [f"-httpListenAddr={address}", "-loggerLevel=ERROR"]
            flags += [f"-promscrape.config={home}/config", f"-storageDataPath={home}/data"]
        else:
            flags = [f"--web.listen-address={address}", "--log.level=error"]
            flags += [f"--config.file={home}/config", f"--storage.tsdb.path={home}/data"]
        with subprocess.Popen(["setpriv", "--pdeathsig=KILL", program, *flags]) as process:
            try:
                time.sleep(6)
                wait_for(has_scraped, program)
                yield f"http://{address}", process.pid
            finally:
                process.kill()


def watch(name: str, seed: int, binary: Path, address: str, servers: list[tuple[str, int]]) -> Live:
    """Each incident has an exporter of its own."""
    with exporter.serving(binary, address) as url, trial.staged(INCIDENTS[name], seed) as staged:
        stage, plan = staged
        for _, pid in servers:
            call("taskset", "--all-tasks", "--cpu-list", "--pid", stage.aside, pid)
        stage.wait(SETTLING_SECONDS)
        own = f"{{cgroup={json.dumps(plan.truth(stage)['victim'])}}}"
        held = f"pmu_cgroup_task_clock_seconds_total{own} == 0"
        held += f" or pmu_contention_wait_seconds_total{own} == 0"
        for _ in range(LONGEST_HOLD_SECONDS):
            if not has(servers[0][0], held):
                break
            stage.wait(1)
        target, start = plan.victim.cgroup.typed, time.time()
        answer = exporter.why(binary, target, url, meanwhile=lambda: stage.wait(trial.FULL.window))
        stage.wait(SCRAPE_SECONDS)
        return Live(name, target, start + trial.FULL.window, answer)


def causes(answer: Json) -> list[str]:
    return [f"{c['kind']} {(c['culprit'] or {}).get('cgroup', '')}" for c in answer["causes"]]


def are_alike(one: Json, other: Json) -> bool:
    """The windows differ by a scrape, so of two causes of like size either may be first."""
    has_first = (set(causes(a)[:1]) <= set(causes(b)) for a, b in ((one, other), (other, one)))
    return one["verdict"] == other["verdict"] and all(has_first)


def main() -> int:
    parser = argparse.ArgumentParser("benches/incidents/run", add_help=False)
    parser.add_argument("--afterwards", action="store_true")
    parser.add_argument("--exporter", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=INCIDENTS, default=INCIDENTS, metavar="NAME")
    options = parser.parse_args()
    unwind_at_signals()
    programs = {"Prometheus 2": "prometheus", "Prometheus 3": os.environ["PROMETHEUS_3"]}
    programs["VictoriaMetrics"] = os.environ["VICTORIA_METRICS"]
    address, watched = f"127.0.0.1:{free_port()}", []
    with ExitStack() as stack:
        binary = stack.enter_context(exporter.public_copy(options.exporter))
        servers = {name: stack.enter_context(server(p, address)) for name, p in programs.items()}
        for name in options.only:
            try:
                live = watch(name, options.seed, binary, address, list(servers.values()))
                watched.append(live)
                print(f"{name}:", live.answer["summary"], flush=True)
            except (StagingError, OSError, subprocess.TimeoutExpired) as error:
                print(f"{name}: FAILED: {error}", flush=True)
        # VictoriaMetrics takes a moment to show new samples.
        time.sleep(10)
        alike = dict.fromkeys(servers, 0)
        for title, (url, _) in servers.items():
            for live in watched:
                window = (f"--at={live.end:.3f}", f"--duration={trial.FULL.window}s")
                answer = exporter.why(binary, live.target, url, *window, flag="--prometheus")
                alike[title] += are_alike(answer, live.answer)
                if not are_alike(answer, live.answer):
                    print(f"{title} differs on {live.name}. Live:", *live.answer["findings"])
                    print(" ", answer["summary"], *answer.get("findings", []))
            print(f"{title}: {alike[title]} of {len(watched)} as they were live.")
    return int(not watched or min(alike.values()) < len(watched))


if __name__ == "__main__":
    sys.exit(main())
