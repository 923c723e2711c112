"""The programs that `why` is asked about. Each runs on the near CPU, and has its latency logged."""

import atexit
import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cgroups import Cgroup, wait_for
from devices import Disk
from proof import Operation
from stage import AS_NOBODY, NOBODY, SCRATCH, Process, Stage, call, free_port, is_listening

Log = Callable[[], list[Operation]]

COMPILE = f"run=cc -O2 -S -o /dev/null '{Path(__file__).with_name('actor.c')}'"
FIO = ("fio", "--thread", "--time_based", "--runtime=1h")
FIO_START_SECONDS = 0.4
# About 15 MiB each.
PGBENCH_SCALE = 8


@dataclass(frozen=True)
class Victim:
    cgroup: Cgroup
    operations: Log
    """It may end the load, so it is called last."""
    slack: float = 0
    """Seconds that are added to both latencies before they are compared."""


def rows(directory: Path, separator: str = " ") -> Iterator[list[str]]:
    for file in directory.iterdir():
        # The last line may be half written.
        yield from (line.split(separator) for line in file.read_text().split("\n")[:-1])


def logged_actor(stage: Stage, cgroup: Cgroup, cpu: int, *words: object) -> Log:
    logs = stage.directory()
    stage.start(cgroup, cpu, "actor", "-l", logs / "log", *words)
    return lambda: [Operation(int(end) / 1e6, int(took) / 1e6) for end, took in rows(logs)]


def serve(stage: Stage, cgroup: Cgroup, cpu: int, port: int, *command: object) -> None:
    server = stage.start(cgroup, cpu, *command)
    wait_for(lambda: is_listening(port) or server.poll() is not None, f"port {port}")
    stage.check()


def probe(stage: Stage, port: int, request: str, pause_us: int = 2000) -> Log:
    """A client of a server, with the weight not to wait behind the others."""
    cgroup = stage.workload()
    cgroup.weigh(10_000)
    return logged_actor(stage, cgroup, stage.aside, f"-w{pause_us}", f"-r{request}", f"ask={port}")


def small(stage: Stage, *words: object, cgroup: Cgroup | None = None) -> Victim:
    """The words are those of actor.c."""
    cgroup = cgroup or stage.workload()
    return Victim(cgroup, logged_actor(stage, cgroup, stage.near, *words))


def batch(stage: Stage) -> Victim:
    return small(stage, "burn=5000")


def service(stage: Stage, cgroup: Cgroup | None = None) -> Victim:
    """It has 200 requests a second, which take a fifth to a third of a CPU."""
    return small(stage, "-p5000", f"burn={stage.between(1000, 1600)}", cgroup=cgroup)


def compiler(stage: Stage) -> Victim:
    return small(stage, COMPILE)


def caller(stage: Stage, downstream_ms: int, threads: int = 1) -> Victim:
    """It does little but wait for another service."""
    port, delay = free_port(), f"sleep={downstream_ms * 1000}"
    serve(stage, stage.workload(), stage.aside, port, "actor", f"-t{threads}", f"-s{port}", delay)
    return small(stage, f"-t{threads}", f"burn={stage.between(50, 200)}", f"ask={port}")


def idle_server(stage: Stage) -> Victim:
    """Only a health check calls it, to which a few milliseconds are nothing."""
    cgroup, port = stage.workload(), free_port()
    serve(stage, cgroup, stage.near, port, "actor", f"-s{port}", "burn=100")
    return Victim(cgroup, probe(stage, port, "?", pause_us=400_000), slack=0.05)


def redis(stage: Stage, clients: int = 1, durable_on: Disk | None = None) -> Victim:
    cgroup, port = stage.workload(), free_port()
    options: list[object] = ["--bind", "127.0.0.1", "--port", port, "--save", ""]
    if durable_on:
        options += ["--dir", durable_on.directory, "--appendonly", "yes", "--appendfsync", "always"]
    serve(stage, cgroup, stage.near, port, "redis-server", *options)
    if clients == 1:
        return Victim(cgroup, probe(stage, port, "INCR n\r\n", pause_us=0))
    crowd = ["-p", port, "-c", clients, "-n", 2_000_000_000, "-q", "-t", "get"]
    stage.start(stage.workload(), stage.aside, "redis-benchmark", *crowd)
    return Victim(cgroup, probe(stage, port, "INCR n\r\n"))


def nginx(stage: Stage, cgroup: Cgroup | None = None, files_on: Disk | None = None) -> Victim:
    """Under wrk. It compresses a page, or else reads 128 MiB of files at random."""
    cgroup, load, port = cgroup or stage.workload(), stage.workload(), free_port()
    home = stage.directory()
    site = files_on.directory if files_on else home
    files, size = (512, 256 << 10) if files_on else (1, 16 << 10)
    (home / "all").write_text(stage.random.randbytes(size // 2).hex() * files)
    stage.run(cgroup, "split", f"--bytes={size}", "-d", "-a3", home / "all", f"{site}/p")
    call("sync", *site.glob("p*"))
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (home / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {home}/pid; error_log stderr;
        events {{}}
        http {{
            access_log off; keepalive_requests 1000000000;
            gzip {"off" if files_on else "on"}; gzip_types *;
            {" ".join(f"{name}_temp_path {home};" for name in temporary)}
            server {{ listen 127.0.0.1:{port}; root {site}; }}
        }}""")
    (home / "wrk.lua").write_text(f"""
        wrk.headers["Accept-Encoding"] = "gzip"
        function request() return wrk.format(nil, ("/p%03d"):format(math.random({files}) - 1)) end
        """)
    serve(stage, cgroup, stage.near, port, "nginx", "-e", "stderr", "-c", home / "nginx.conf")
    wrk = ["wrk", "-t1", "-c8", "-d1h", "-s", home / "wrk.lua", f"http://127.0.0.1:{port}"]
    stage.start(load, stage.aside, *wrk)
    return Victim(cgroup, probe(stage, port, "HEAD /p000 HTTP/1.1\r\nHost: localhost\r\n\r\n"))


@cache
def pgbench_database() -> Path:
    """It is made once, and copied for each incident."""
    home = Path(tempfile.mkdtemp(prefix="incident-database-", dir=SCRATCH))
    atexit.register(shutil.rmtree, home)
    os.chown(home, NOBODY, NOBODY)
    data = home / "data"
    call(*AS_NOBODY, "initdb", "--no-sync", "--no-locale", "--wal-segsize=1", "-Ubench", data)
    control = [*AS_NOBODY, "pg_ctl", "-D", data, "-l", home / "log"]
    options = f"-k {home} -h '' -F -c wal_level=minimal -c max_wal_senders=0"
    try:
        call(*control, "-o", options, "start")
        call("pgbench", "-h", home, "-Ubench", "-i", "-IdtGvp", f"-s{PGBENCH_SCALE}", "postgres")
    finally:
        call(*control, "stop")
    return data


def postgres(stage: Stage, disk: Disk, script: str) -> Victim:
    """Under one of pgbench's scripts. Its own cache is small, so it reads through the kernel's."""
    cgroup, logs = stage.workload(), stage.directory()
    data, sockets = disk.directory / "data", stage.directory()
    os.chown(sockets, NOBODY, NOBODY)
    stage.run(cgroup, "cp", "-a", "--reflink=never", pgbench_database(), data)
    call("sync", "--file-system", data)
    settings = ["shared_buffers=8MB", "autovacuum=off", "bgwriter_lru_maxpages=0"]
    server = ["postgres", "-D", data, "-k", sockets, "-h", "", *(f"-c{s}" for s in settings)]
    process = stage.start(cgroup, stage.near, *AS_NOBODY, *server)
    # If it were killed, it would leave its shared memory behind.
    stage.defer(lambda: signal_and_wait(process, signal.SIGQUIT))
    lock = data / "postmaster.pid"
    wait_for(lambda: process.poll() or (lock.exists() and "ready" in lock.read_text()), "postgres")
    options = [
        "-h",
        sockets,
        "-Ubench",
        "-n",
        "-T3600",
        f"-b{script}",
        "-l",
        f"--log-prefix={logs}/log",
    ]
    client = stage.start(stage.workload(), stage.aside, "pgbench", *options, "postgres")

    def operations() -> list[Operation]:
        # To pgbench this says that its time is up.
        signal_and_wait(client, signal.SIGALRM)
        return [Operation(int(r[4]) + int(r[5]) / 1e6, int(r[2]) / 1e6) for r in rows(logs)]

    return Victim(cgroup, operations)


def fio_reader(stage: Stage, disk: Disk, *options: str) -> Victim:
    """It reads single pages at random, past the cache."""
    cgroup, logs = stage.workload(), stage.directory()
    job = ["--name=reader", f"--filename={disk.file(32)}", "--rw=randread", "--direct=1"]
    log = [
        f"--write_lat_log={logs}/log",
        "--log_unix_epoch=1",
        "--disable_clat=1",
        "--disable_slat=1",
    ]
    process = stage.start(cgroup, stage.near, *FIO, *job, *log, *options)
    stage.wait(FIO_START_SECONDS)

    def operations() -> list[Operation]:
        signal_and_wait(process, signal.SIGINT)
        return [Operation(int(r[0]) / 1e3, int(r[1]) / 1e9) for r in rows(logs, ",")]

    return Victim(cgroup, operations)


def signal_and_wait(process: Process, number: int) -> None:
    process.send_signal(number)
    process.wait(30)
