"""What one incident runs on: its draws, CPUs, cgroups, files and processes, and their removal."""

import os
import random
import sched
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cgroups import Cgroup, StagingError

Process = subprocess.Popen[bytes]

ALLOWED_CPUS = sorted(os.sched_getaffinity(0))
STOPPING_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
SCRATCH = Path(os.environ.get("TMPDIR", "/var/tmp"))
NOBODY = 65534
# A change of user clears the signal that ends a process with its parent.
AS_NOBODY = (
    "setpriv",
    f"--reuid={NOBODY}",
    f"--regid={NOBODY}",
    "--clear-groups",
    "--pdeathsig=KILL",
)
NAMES = (
    "alder amber aspen basil birch cedar coral delta ember fjord flint hazel heron indigo juniper "
    "kestrel larch lotus maple nectar onyx opal pearl quartz raven sable tansy umber violet willow"
)


def unwind_at_signals() -> None:
    """Makes them end the program through its clean-up, which a second one cannot disturb."""

    def stop(number: int, _frame: object) -> None:
        for each in STOPPING_SIGNALS:
            signal.signal(each, signal.SIG_IGN)
        raise SystemExit(128 + number)

    for number in STOPPING_SIGNALS:
        signal.signal(number, stop)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    """Without a connection, which the server would have to spend a thread on."""
    return f"0100007F:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()


def call(*command: object, text: str = "") -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, input=text, capture_output=True, text=True, cwd="/", timeout=120)
    if done.returncode:
        raise StagingError(f"{shlex.join(words)}: {done.stderr.strip()}")
    return done.stdout.strip()


def core_of(cpu: int) -> str:
    return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()


class Stage:
    """Use it inside `scope()`."""

    def __init__(self, name: str, seed: int) -> None:
        if len(ALLOWED_CPUS) < 2:
            raise StagingError("it takes two CPUs")
        self.random = random.Random(f"{name} {seed}")
        self._names = self.random.sample(NAMES.split(), k=len(NAMES.split()))
        self._scopes: list[ExitStack] = []
        self._timers = sched.scheduler()
        self._started: list[tuple[Process, str, Path]] = []

        self.near, *others = self.random.sample(ALLOWED_CPUS, k=len(ALLOWED_CPUS))
        """The victim's CPU."""
        others.sort(key=lambda cpu: core_of(cpu) == core_of(self.near))
        self.far = others[0]
        """For the busy workloads that are not in its way."""
        self.aside = others[:2][-1]
        """For clients and downstreams. With two CPUs, it is `far`."""

        self.id = f"incident-{os.urandom(3).hex()}"
        self.root = Cgroup(f"{self.id}.slice", None, self.defer)
        self.workloads: list[Cgroup] = []

    @contextmanager
    def scope(self) -> Iterator[None]:
        """At its end, all that was done on the stage within it is undone, the last first."""
        self._scopes.append(ExitStack())
        try:
            yield
        finally:
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING_SIGNALS)
            try:
                self._scopes.pop().close()
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def defer(self, undo: Callable[[], object]) -> None:
        self._scopes[-1].callback(undo)

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        """It happens during `wait`."""
        self._timers.enter(seconds, 0, action)

    def wait(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, self._timers.run(blocking=False) or left))
        self.check()

    def check(self) -> None:
        """A program that has failed would leave another incident than the one declared."""
        for process, name, output in self._started:
            if process.poll() not in (None, 0, -signal.SIGKILL):
                raise StagingError(f"{name} failed: {output.read_text().strip()[-300:]}")

    def between(self, low: int, high: int) -> int:
        return self.random.randint(low, high)

    def slice(self) -> Cgroup:
        return Cgroup(f"{self._names.pop()}.slice", self.root, self.defer)

    def workload(self, parent: Cgroup | None = None) -> Cgroup:
        """A service or a container, whose name tells nothing of its role."""
        word, container = self._names.pop(), self.random.randbytes(32).hex()
        name, typed = self.random.choice(
            [
                (f"{word}.service", f"{word}.service"),
                (f"{word}.service", word),
                (f"docker-{container}.scope", container[:12]),
            ]
        )
        self.workloads.append(Cgroup(name, parent or self.root, self.defer, typed))
        return self.workloads[-1]

    def directory(self, inside: Path = Path("/dev/shm")) -> Path:
        path = Path(tempfile.mkdtemp(prefix=f"{self.id}-", dir=inside))
        self.defer(lambda: shutil.rmtree(path))
        path.chmod(0o755)
        return path

    def start(self, cgroup: Cgroup, cpu: int, *command: object, realtime: bool = False) -> Process:
        joins = [f"echo $$ >{shlex.quote(str(file))}" for file in cgroup.entrances(realtime)]
        words = ["setpriv", "--pdeathsig=KILL", "taskset", "-c", cpu]
        words += ["chrt", "--fifo", 1] if realtime else []
        script = " && ".join([*joins, 'exec "$@"'])
        home = self.directory()
        with (home / "output").open("w") as output:
            process = subprocess.Popen(
                ["sh", "-c", script, "sh", *map(str, [*words, *command])],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=output,
                cwd=home,
                start_new_session=True,
            )
        self.defer(lambda: _kill(process))
        self._started.append((process, " ".join(map(str, command)), home / "output"))
        return process

    def run(self, cgroup: Cgroup, *command: object) -> None:
        """To its end. The pages that it caches are charged to the cgroup."""
        self.start(cgroup, self.near, *command).wait(120)
        self.check()


def _kill(process: Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
