"""Stages incidents under a real Prometheus, and holds its alerts against the truth."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import exporter
import trial
from catalogue import INCIDENTS
from cgroups import StagingError, wait_for
from record import Json, Truth
from stage import call, free_port, unwind_at_signals

RULES = Path(__file__).resolve().parents[2] / "deploy/rules"
# Nothing else in the rules is changed.
SCALED = {"[5m]": "[4s]", "interval: 1m": "interval: 1s", "for: 15m": "for: 3s", "15 * 60": "3"}
WATCHED_SECONDS = 14
CHOSEN = [
    "neighbour-steady",
    "neighbour-crowd",
    "own-threads-pool",
    "throttled-on-full-cpu",
    "io-reads-on-full-cpu",
    "memory-mapped",
    "kernel-inode-lock",
    "interrupts-flood",
    "control-downstream-rare",
    "control-downstream-often",
    "control-batch",
    "control-idle-class-hog",
    "control-hog-elsewhere",
]


def scaled(file: str, directory: str) -> str:
    text = (RULES / file).read_text()
    for shipped, short in SCALED.items():
        text = text.replace(shipped, short)
    Path(directory, file).write_text(text)
    return file


def api(url: str, path: str) -> Json:
    with exporter.WITHOUT_PROXY.open(f"{url}/api/v1/{path}", timeout=30) as response:
        return dict(json.load(response)["data"])


@contextmanager
def prometheus(target: str) -> Iterator[tuple[str, int]]:
    """The URL and the process id of one that scrapes the exporter at `target` each second."""
    address = f"127.0.0.1:{free_port()}"

    def is_ready() -> bool:
        try:
            return bool(api(f"http://{address}", "query?query=up")["result"])
        except OSError:
            return False

    with tempfile.TemporaryDirectory() as home:
        targets = [{"targets": [target.removeprefix("http://")]}]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [scaled(file, home) for file in ("recording.yaml", "alerts.yaml")],
            "scrape_configs": [{"job_name": "pmu-exporter", "static_configs": targets}],
        }
        Path(home, "prometheus.yml").write_text(json.dumps(config))
        flags = [f"--web.listen-address={address}", "--scrape.discovery-reload-interval=100ms"]
        # Debian's build has the system's paths as its defaults.
        flags += [f"--config.file={home}/prometheus.yml", f"--storage.tsdb.path={home}/data"]
        command = ["setpriv", "--pdeathsig=KILL", "prometheus", "--log.level=error", *flags]
        with subprocess.Popen(command) as process:
            try:
                wait_for(is_ready, "Prometheus")
                yield f"http://{address}", process.pid
            finally:
                process.kill()


def watch(name: str, seed: int, url: str, pid: int) -> tuple[Truth, list[Json]]:
    """Each alert about the victim that has fired at any time, as it was last."""
    fired: dict[str, Json] = {}
    with trial.staged(INCIDENTS[name], seed) as (stage, plan):
        # Rules that run each second would make Prometheus a true neighbour.
        call("taskset", "--all-tasks", "--cpu-list", "--pid", stage.aside, pid)
        truth = plan.truth(stage)
        for _ in range(WATCHED_SECONDS):
            stage.wait(1)
            for alert in api(url, "alerts")["alerts"]:
                if alert["state"] == "firing" and alert["labels"].get("cgroup") == truth["victim"]:
                    fired[json.dumps(alert["labels"])] = alert
        # Silence proves nothing unless the rules have run on the victim.
        rules = [rule for group in api(url, "rules")["groups"] for rule in group["rules"]]
        judged = api(url, "query?query=workload:pmu_wanted_seconds:rate5m")["result"]
        if errors := [rule["lastError"] for rule in rules if rule.get("lastError")]:
            raise StagingError(f"a rule failed: {errors[0]}")
        if not any(each["metric"].get("cgroup") == truth["victim"] for each in judged):
            raise StagingError("the rules did not see the victim")
    return truth, list(fired.values())


def is_right(truth: Truth, alerts: list[Json]) -> bool:
    """One alert for each true cause, with the culprit if there is one, and no other."""
    culprit = truth["guilty"][0] if truth["culprit_required"] else None
    expected = [(kind, culprit if kind == "neighbour" else None) for kind in truth["kinds"]]
    found = [(alert["labels"]["cause"], alert["labels"].get("behind")) for alert in alerts]
    return sorted(found, key=str) == sorted(expected, key=str)


def show(name: str, seed: int, url: str, pid: int) -> bool:
    try:
        truth, alerts = watch(name, seed, url, pid)
    except (StagingError, OSError, subprocess.TimeoutExpired) as error:
        print(f"{name}: FAILED: {error}", flush=True)
        return False
    grade = "right" if is_right(truth, alerts) else "WRONG"
    lines = [f"{a['labels']['alertname']}: {a['annotations']['description']}" for a in alerts]
    print(f"{name}: {grade}", *(lines or ["No alert."]), sep="\n  ", flush=True)
    return is_right(truth, alerts)


def main() -> int:
    parser = argparse.ArgumentParser("benches/incidents/alerts", add_help=False)
    parser.add_argument("--exporter", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=INCIDENTS, default=CHOSEN, metavar="NAME")
    options = parser.parse_args()
    unwind_at_signals()
    print("Scaled in the shipped rules:", ", ".join(f"`{a}` to `{b}`" for a, b in SCALED.items()))
    with exporter.serving(options.exporter.resolve()) as target, prometheus(target) as server:
        right = sum(show(name, options.seed, *server) for name in options.only)
    print(f"Right: {right} of {len(options.only)}.")
    return int(right < len(options.only))


if __name__ == "__main__":
    sys.exit(main())
