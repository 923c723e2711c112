"""Real servers on loopback, and cgroups, that end with their `with` block."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml

REPO = Path(__file__).resolve().parents[2]
RULES = REPO / "deploy/rules"
SERVICE = "/system.slice/load.service"
POD_UID, CONTAINER_ID = "1" * 32, "c" * 64
CONTAINER = f"/kubepods/pod{POD_UID}/{CONTAINER_ID}"
PODS = {CONTAINER: "shop/web"}
PATIENCE_SECONDS = 120
CPU_V1 = Path("/sys/fs/cgroup/cpu")

T = TypeVar("T")
Labels = dict[str, str]

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def load(path: Path) -> Any:
    return yaml.safe_load(path.read_text())


def eventually(check: Callable[[], T]) -> T:
    """Repeats `check` until its assertions hold."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


@dataclass(frozen=True)
class Server:
    address: str

    def get(self, path: str) -> str:
        with _direct.open(f"http://{self.address}{path}", timeout=PATIENCE_SECONDS) as response:
            return str(response.read().decode())

    def scrape(self) -> list[tuple[str, Labels, float]]:
        lines = re.findall(r"^(\w+)(\{.*\})? (\S+)$", self.get("/metrics"), re.MULTILINE)
        return [
            (name, dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value))
            for name, labels, value in lines
        ]


class Prometheus(Server):
    def api(self, path: str, parameters: Mapping[str, object]) -> Any:
        try:
            answer = self.get(f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        except urllib.error.HTTPError as error:
            raise RuntimeError(f"{error.read().decode()} for {parameters}") from None
        return json.loads(answer)["data"]

    def query(self, query: str, at: float | None = None) -> list[tuple[Labels, float]]:
        result = self.api("query", {"query": query, "time": at or time.time()})["result"]
        return [(sample["metric"], float(sample["value"][1])) for sample in result]

    def assert_ready(self) -> None:
        try:
            self.get("/-/ready")
        except OSError as error:
            raise AssertionError(error) from None


@contextmanager
def listening(command: Sequence[str]) -> Iterator[str]:
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            [*command, "--web.listen-address=127.0.0.1:0"], stdout=log, stderr=log
        )

        def address() -> str:
            text = Path(log.name).read_text()
            if process.poll() is not None:
                raise RuntimeError(f"{command[0]} ended: {text}")
            found = re.search(r"(?i)listening.* address=(127\.0\.0\.1:[1-9]\d*)\s", text)
            assert found, text
            return found[1]

        try:
            yield eventually(address)
        finally:
            process.kill()
            process.wait()


@contextmanager
def prometheus(config: Mapping[str, object], history: str = "", *more: str) -> Iterator[Prometheus]:
    """`history` is OpenMetrics text that it holds from the start. `more` are further flags."""
    with tempfile.TemporaryDirectory() as directory:
        file, data, samples = (Path(directory, name) for name in ("config", "data", "samples"))
        file.write_text(json.dumps(config))
        if history:
            samples.write_text(history)
            backfill = ["promtool", "tsdb", "create-blocks-from", "openmetrics"]
            subprocess.run([*backfill, samples, data], check=True, stdout=subprocess.DEVNULL)
        flags = [f"--config.file={file}", f"--storage.tsdb.path={data}", *more]
        with listening(["prometheus", *flags, "--scrape.discovery-reload-interval=1s"]) as address:
            server = Prometheus(address)
            eventually(server.assert_ready)
            yield server


@contextmanager
def victoria_metrics(history: str = "", *more: str) -> Iterator[Prometheus]:
    """`history` is OpenMetrics text that it holds from the start. `more` are further flags."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        server = Prometheus(f"127.0.0.1:{probe.getsockname()[1]}")
    with tempfile.TemporaryDirectory() as data:
        flags = [f"-httpListenAddr={server.address}", f"-storageDataPath={data}", *more]
        process = subprocess.Popen([os.environ["VICTORIA_METRICS"], "-loggerLevel=ERROR", *flags])
        try:
            eventually(server.assert_ready)
            _direct.open(f"http://{server.address}/api/v1/import/prometheus", history.encode())
            server.get("/internal/force_flush")
            yield server
        finally:
            process.kill()
            process.wait()


def scraping(target: Server, *rule_files: str) -> dict[str, object]:
    """A plain scrape, with no `node` label."""
    return {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES / name) for name in rule_files],
        "scrape_configs": [{"job_name": "pmu", "static_configs": [{"targets": [target.address]}]}],
    }


@contextmanager
def quick_rules(window: str = "5m") -> Iterator[str]:
    """The path of recording rules that run more often than once a minute, over this window."""
    text = (RULES / "recording.yaml").read_text()
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text.replace("interval: 1m", "interval: 2s").replace("[5m]", f"[{window}]"))
        file.flush()
        yield file.name


@contextmanager
def exporter(config: Mapping[str, object], pods: Mapping[str, str] = PODS) -> Iterator[Server]:
    """It knows each cgroup of `pods` as the container `app` of that pod."""
    with tempfile.TemporaryDirectory() as directory:
        file, logs = Path(directory, "config"), Path(directory, "containers")
        file.write_text(json.dumps(config))
        logs.mkdir()
        for cgroup, name in pods.items():
            uid, container = cgroup.removeprefix("/kubepods/pod").split("/")
            namespace, pod = name.split("/")
            link = logs / f"{pod}_{namespace}_app-{container}.log"
            link.symlink_to(f"../pods/{namespace}_{pod}_{uid}/app/0.log")
        flags = [f"--config={file}", f"--path.container-logs={logs}"]
        with listening([os.environ["PMU_EXPORTER"], *flags]) as address:
            server = Server(address)
            # It listens before it counts, and answers once it does.
            server.scrape()
            yield server


@contextmanager
def default_exporter(root: Path) -> Iterator[Server]:
    """Pushes OTLP to a port that refuses it, so that every health metric exists."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        otlp = {"endpoint": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        with exporter({"cgroups": {"root": str(root)}, "otlp": otlp}) as server:
            yield server


@contextmanager
def node_exporter() -> Iterator[Server]:
    flags = ["--collector.disable-defaults", "--collector.perf"]
    with listening([os.environ["NODE_EXPORTER"], *flags]) as address:
        yield Server(address)


def resolve(cpu: str, events: Sequence[str]) -> list[dict[str, Any]]:
    command = [os.environ["PMU_EXPORTER"], "resolve", "--json", "--cpu", cpu, *events]
    return list(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout))


@contextmanager
def cgroup_root() -> Iterator[Path]:
    """A cgroup that holds SERVICE and CONTAINER."""
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    mount = next(fields[1] for fields in mounts if fields[2] == "cgroup2")
    root = Path(tempfile.mkdtemp(prefix="pmu-monitoring-", dir=mount))
    try:
        for cgroup in (SERVICE, CONTAINER):
            Path(f"{root}{cgroup}").mkdir(parents=True)
        yield root
    finally:
        for top in (root, CPU_V1 / root.name):
            for directory, _, _ in os.walk(top, topdown=False):
                Path(directory).rmdir()


def limit(root: Path, cgroup: str, cores: float) -> Path:
    """Returns the directory that a task must join for the limit to hold."""
    quota = round(100_000 * cores)
    if (CPU_V1 / "cpu.shares").exists():
        twin = Path(f"{CPU_V1 / root.name}{cgroup}")
        twin.mkdir(parents=True)
        (twin / "cpu.cfs_quota_us").write_text(str(quota))
        return twin
    own = Path(f"{root}{cgroup}")
    for parent in reversed(own.relative_to(root.parent).parents):
        (root.parent / parent / "cgroup.subtree_control").write_text("+cpu")
    (own / "cpu.max").write_text(str(quota))
    return own


@contextmanager
def looping(cgroup: Path, command: str = ":", *, gives_way: bool = False) -> Iterator[None]:
    """Repeats a shell command in the cgroup. All such loops share one CPU."""
    policy = ["chrt", "--idle", "0"] if gives_way else []
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *policy]
    script = f"echo $$ >$0/cgroup.procs; while :; do {command}; done"
    cgroup.mkdir(exist_ok=True)
    process = subprocess.Popen(
        ["timeout", str(PATIENCE_SECONDS), *pinned, "sh", "-c", script, cgroup]
    )
    try:
        yield
    finally:
        process.terminate()
        process.wait()


@contextmanager
def syncing(cgroup: Path) -> Iterator[None]:
    """One thread writes the same block to the disk again and again."""
    program = (
        "import os, sys\n"
        "file = os.open(sys.argv[1], os.O_WRONLY | os.O_DSYNC)\n"
        "while True: os.pwrite(file, bytes(1 << 16), 0)"
    )
    # /tmp may be in memory.
    with (
        tempfile.NamedTemporaryFile(dir="/var/tmp") as file,
        looping(cgroup, f"exec {sys.executable} -c '{program}' {file.name}"),
    ):
        yield


def take_faults(root: Path, cgroup: str, pages: int) -> None:
    """Takes at least this many page faults in the cgroup."""
    program = (
        "import mmap, pathlib, sys\n"
        "pathlib.Path(sys.argv[1]).write_text('0')\n"
        f"for _ in range({pages}): mmap.mmap(-1, 1)[0] = 1"
    )
    subprocess.run([sys.executable, "-c", program, f"{root}{cgroup}/cgroup.procs"], check=True)
