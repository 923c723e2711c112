"""What is done to a victim. Nothing happens until a cause is applied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from cgroups import Cgroup
from devices import FLOODED_ADDRESS, Disk, filtered_network
from stage import Stage, call
from victims import FIO, FIO_START_SECONDS

BURN = ("actor", "burn=10000")


@dataclass(frozen=True)
class Cause:
    kind: str | None
    """None for what a control has in place of a cause."""
    apply: Callable[[], object]
    guilty: Sequence[Cgroup] = ()


def stress(workers: int = 1) -> tuple[object, ...]:
    return ("stress-ng", "--cpu", workers, "--cpu-method", "int64")


def bystander(stage: Stage) -> Cause:
    """A workload on another CPU than the victim's. It may be busier than a hog, or less busy."""
    cgroup, percent = stage.workload(), stage.between(40, 100)

    def apply() -> None:
        # Or it would hold up the victim's clients.
        if stage.far == stage.aside:
            cgroup.make_idle()
        stage.start(cgroup, stage.far, *bursts(percent, every_ms=100))

    return Cause(None, apply)


def filler(stage: Stage) -> Cause:
    """A busy workload on the victim's CPU, which has what the victim leaves."""
    return harmless(hog(stage))


def idle_filler(stage: Stage) -> Cause:
    cgroup = stage.workload()

    def apply() -> None:
        cgroup.make_idle()
        stage.start(cgroup, stage.near, "chrt", "--idle", 0, *BURN)

    return Cause(None, apply)


def hog(
    stage: Stage,
    *command: object,
    weight: int = 100,
    realtime: bool = False,
    cpu: int | None = None,
) -> Cause:
    cgroup = stage.workload()

    def apply() -> None:
        cgroup.weigh(weight)
        stage.start(
            cgroup, stage.near if cpu is None else cpu, *(command or BURN), realtime=realtime
        )

    return Cause("neighbour", apply, [cgroup])


def bursts(busy_ms: int, every_ms: int) -> tuple[object, ...]:
    return ("actor", f"-p{every_ms * 1000}", f"burn={busy_ms * 1000}")


def own_workers(stage: Stage, victim: Cgroup, *command: object) -> Cause:
    return Cause("own-threads", lambda: stage.start(victim, stage.near, *command))


def cpu_limit(cgroup: Cgroup, percent: int) -> Cause:
    return Cause("throttled", lambda: cgroup.limit_cpu(percent / 100))


def greedy_sibling(stage: Stage, parent: Cgroup) -> Cause:
    """It uses up the parent's limit, from another CPU."""
    cgroup = stage.workload(parent)
    return Cause("throttled", lambda: stage.start(cgroup, stage.far, *BURN), [cgroup])


def memory_limit(cgroup: Cgroup, mib: int) -> Cause:
    return Cause("memory", lambda: cgroup.limit_memory(mib))


def write_limit(cgroup: Cgroup, disk: Disk, iops: int) -> Cause:
    return Cause("io", lambda: cgroup.limit_io(disk.device, "write", "iops", iops))


def read_limit(cgroup: Cgroup, disk: Disk, iops: int) -> Cause:
    return Cause("io", lambda: cgroup.limit_io(disk.device, "read", "iops", iops))


def slow_reads(cgroup: Cgroup, disk: Disk, mib_per_second: int) -> Cause:
    return Cause("io", lambda: cgroup.limit_io(disk.device, "read", "bps", mib_per_second << 20))


def disk_hog(stage: Stage, disk: Disk, *options: str) -> Cause:
    """It writes with fio."""
    cgroup = stage.workload()
    job = ["--name=writer", f"--directory={disk.directory}", "--rw=write", "--bs=1M", "--size=128M"]

    def apply() -> None:
        stage.start(cgroup, stage.far, *FIO, *job, *options)
        stage.wait(FIO_START_SECONDS)

    return Cause("io", apply, [cgroup])


def inode_holder(stage: Stage, disk: Disk, name: str, iops: int) -> Cause:
    """It holds the file's lock during each of its slow writes."""
    cgroup = stage.workload()

    def apply() -> None:
        cgroup.limit_io(disk.device, "write", "iops", iops)
        stage.start(cgroup, stage.far, "actor", f"direct={disk.directory / name}")

    return Cause("kernel", apply, [cgroup])


def freeze(stage: Stage, own: Disk) -> Cause:
    """As for a snapshot. Only for a disk from `own_ext4`."""

    def apply() -> None:
        stage.defer(lambda: call("fsfreeze", "--unfreeze", own.directory))
        call("fsfreeze", "--freeze", own.directory)

    return Cause("kernel", apply)


def flood(stage: Stage, rules: int, packets: int, every_us: int) -> Cause:
    """Another workload's packets, which are filtered on the victim's CPU."""
    cgroup, inside = stage.workload(), filtered_network(stage, rules)
    sender = [*inside, "actor", f"-p{every_us}", f"{packets}*send={FLOODED_ADDRESS}"]
    return Cause("interrupts", lambda: stage.start(cgroup, stage.aside, *sender), [cgroup])


def harmless(cause: Cause) -> Cause:
    return Cause(None, cause.apply)


def together(*causes: Cause) -> Cause:
    """One cause, of the kind of the first."""
    guilty = [cgroup for cause in causes for cgroup in cause.guilty]
    return Cause(causes[0].kind, lambda: [cause.apply() for cause in causes], guilty)


def arriving(stage: Stage, cause: Cause, after_ms: int) -> Cause:
    return replace(cause, apply=lambda: stage.later(after_ms / 1000, cause.apply))


def leaving(stage: Stage, cause: Cause, after_ms: int) -> Cause:
    """Its cgroup goes with it."""

    def apply() -> None:
        cause.apply()
        for cgroup in cause.guilty:
            stage.later(after_ms / 1000, cgroup.remove)

    return replace(cause, apply=apply)


def gone(stage: Stage, cause: Cause) -> Cause:
    """It has come, and has left after a second."""

    def apply() -> None:
        with stage.scope():
            cause.apply()
            stage.wait(1)

    return Cause(None, apply)
