"""A cgroup of v2, mirrored at the same path in those hierarchies of v1 that hold a controller."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Literal

Defer = Callable[[Callable[[], object]], None]

PERIOD_US = 100_000
V1_NAMES = {"cpu": "cpu", "memory": "memory", "io": "blkio"}


class StagingError(Exception):
    """This host cannot stage the incident."""


def wait_for(condition: Callable[[], object], what: str, seconds: float = 20) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise StagingError(f"timed out waiting for {what}")
        time.sleep(0.01)


@cache
def mounts() -> dict[str, Path]:
    """Under "" is v2, and under a controller's name in v2 is its hierarchy of v1, if it has one."""
    found: dict[str, Path] = {}
    for line in Path("/proc/mounts").read_text().splitlines():
        _, point, kind, options, *_ = line.split()
        if kind == "cgroup2":
            found.setdefault("", Path(point))
        for name, old_name in V1_NAMES.items():
            if kind == "cgroup" and old_name in options.split(","):
                found.setdefault(name, Path(point))
    if "" not in found:
        raise StagingError("cgroup v2 is not mounted")
    return found


def fields(file: Path) -> dict[str, int]:
    return {name: int(value) for name, value in map(str.split, file.read_text().splitlines())}


class Cgroup:
    """It is made when first used. That and each setting are undone through `defer`."""

    def __init__(self, name: str, parent: "Cgroup | None", defer: Defer, typed: str = "") -> None:
        self.path: str = f"{parent.path if parent else ''}/{name}"
        self.parent = parent
        self.typed = typed or name
        """What a person would call it."""
        self._defer = defer
        self._exists = False
        self._last_cpu_seconds = 0.0

    def directory(self, controller: str = "") -> Path:
        return mounts().get(controller, mounts()[""]) / self.path[1:]

    def _directories(self) -> set[Path]:
        return {self.directory(controller) for controller in mounts()}

    def make(self) -> None:
        if self._exists:
            return
        if self.parent:
            self.parent.make()
        self._enable_controllers()
        self._exists = True
        self._defer(self.remove)
        for directory in self._directories():
            directory.mkdir()

    def _enable_controllers(self) -> None:
        above = self.directory().parent
        control = above / "cgroup.subtree_control"
        offered = (above / "cgroup.controllers").read_text().split()
        for name in set(V1_NAMES).intersection(offered).difference(control.read_text().split()):
            control.write_text(f"+{name}")
            if not self.parent:
                self._defer(partial(_disable_unless_used, control, name))

    def remove(self) -> None:
        """Kills what runs in it."""
        if self._exists:
            with suppress(FileNotFoundError):
                wait_for(lambda: not self._kill(), f"the end of {self.path}")
                self.cpu_seconds()
            wait_for(self._remove_directories, f"the removal of {self.path}")
            self._exists = False

    def _kill(self) -> bool:
        pids = (self.directory() / "cgroup.procs").read_text().split()
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        return bool(pids)

    def _remove_directories(self) -> bool:
        for directory in self._directories():
            with suppress(OSError):
                directory.rmdir()
        return not any(directory.exists() for directory in self._directories())

    def entrances(self, realtime: bool) -> list[Path]:
        """The files to which a process writes its id to join."""
        self.make()
        directories = self._directories()
        if realtime and "cpu" in mounts():
            # A new group of v1 has no real-time budget.
            directories = directories - {self.directory("cpu")} | {mounts()["cpu"]}
        return [directory / "cgroup.procs" for directory in directories]

    def _set(
        self, controller: str, v2: tuple[str, object, object], v1: tuple[str, object, object]
    ) -> None:
        """Each is a file, its value, and its default."""
        self.make()
        name, value, default = v1 if controller in mounts() else v2
        file = self.directory(controller) / name
        file.write_text(str(value))
        self._defer(lambda: self._exists and file.write_text(str(default)))

    def limit_cpu(self, cores: float) -> None:
        quota = round(cores * PERIOD_US)
        self._set("cpu", ("cpu.max", quota, "max"), ("cpu.cfs_quota_us", quota, -1))

    def weigh(self, weight: int) -> None:
        self._set("cpu", ("cpu.weight", weight, 100), ("cpu.shares", weight * 1024 // 100, 1024))

    def make_idle(self) -> None:
        self.make()
        if (self.directory("cpu") / "cpu.idle").exists():
            self._set("cpu", ("cpu.idle", 1, 0), ("cpu.idle", 1, 0))
        else:
            self.weigh(1)

    def limit_memory(self, mib: int) -> None:
        size = mib << 20
        self._set("memory", ("memory.max", size, "max"), ("memory.limit_in_bytes", size, -1))

    def limit_io(
        self, device: str, way: Literal["read", "write"], unit: Literal["iops", "bps"], rate: int
    ) -> None:
        key = f"{device} {way[0]}{unit}"
        self._set(
            "io",
            ("io.max", f"{key}={rate}", f"{key}=max"),
            (f"blkio.throttle.{way}_{unit}_device", f"{device} {rate}", f"{device} 0"),
        )

    def cpu_seconds(self) -> float:
        """Before it is made this is 0, and after its removal the last total."""
        with suppress(OSError):
            self._last_cpu_seconds = fields(self.directory() / "cpu.stat")["usage_usec"] / 1e6
        return self._last_cpu_seconds

    def throttled_seconds(self) -> float:
        """By its own limit and those of its ancestors."""
        stat = fields(self.directory("cpu") / "cpu.stat")
        own = stat.get("throttled_usec", 0) / 1e6 + stat.get("throttled_time", 0) / 1e9
        return own + (self.parent.throttled_seconds() if self.parent else 0)

    def pressure_seconds(self, resource: str) -> float:
        some = (self.directory() / f"{resource}.pressure").read_text().splitlines()[0]
        return int(some.rpartition("total=")[2]) / 1e6


def _disable_unless_used(control: Path, controller: str) -> None:
    with suppress(OSError):
        control.write_text(f"-{controller}")
