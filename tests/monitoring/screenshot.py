"""Draws a part of the neighbours dashboard, from a real exporter and workloads that share a CPU."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from boards import Viewer
from drawn import draw, scene
from harness import cgroup_root, exporter, prometheus, syncing

NAMES = ["shop/web", "shop/cart", "shop/search", "shop/db", "batch/etl"]
PODS = {f"/kubepods/pod{str(n) * 32}/{str(n) * 64}": name for n, name in enumerate(NAMES)}
WEB, CART, SEARCH, DB, ETL = PODS
WARM_UP_SECONDS, SECONDS = 12, 42
# A cgroup, the second in which its task starts, its length, and the share of a CPU that it wants.
TASKS = [
    (WEB, 0, 300, 0.2),
    (CART, 0, 300, 0.02),
    (SEARCH, 0, 300, 0.05),
    (DB, 0, 300, 0.1),
    ("/system.slice/backup.service", 19, 10, 0.7),
    (ETL, 35, 300, 1),
    (ETL, 44, 300, 1),
]
WORK = """
import pathlib, sys, time
start, length, share = map(float, sys.argv[2:])
time.sleep(start)
pathlib.Path(sys.argv[1]).write_text("0")
end = time.monotonic() + length
while time.monotonic() < end:
    done = time.process_time() + 0.05 * share
    while time.process_time() < done:
        pass
    time.sleep(0.05 * (1 - share))
"""


@contextmanager
def working(cgroup: Path, *schedule: float) -> Iterator[None]:
    cgroup.mkdir(parents=True, exist_ok=True)
    pinned = ["taskset", "-c", str(max(os.sched_getaffinity(0))), sys.executable]
    with subprocess.Popen(
        [*pinned, "-c", WORK, cgroup / "cgroup.procs", *map(str, schedule)]
    ) as task:
        try:
            yield
        finally:
            task.kill()


def main(picture: Path) -> None:
    with ExitStack() as stack:
        root = stack.enter_context(cgroup_root())
        # The end of a hold at 0 would be a spike at the start.
        config = {"cgroups": {"root": str(root), "start_at_zero": False}}
        target = stack.enter_context(exporter(config, PODS))
        job = {
            "job_name": "pmu",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [target.address], "labels": {"node": "localhost"}}],
        }
        server = stack.enter_context(prometheus({"scrape_configs": [job]}))
        for cgroup, *schedule in TASKS:
            stack.enter_context(working(Path(f"{root}{cgroup}"), *schedule))
        stack.enter_context(syncing(Path(f"{root}{DB}")))
        time.sleep(WARM_UP_SECONDS + SECONDS)
        chosen = {"scrape": "1s", "namespace": "shop"}
        viewer = Viewer(server, "neighbours", int(time.time()), chosen, SECONDS, "1s")
        drawing = scene(viewer, ["Who waits", "Its time", "Behind whom"], picture)
    draw([drawing])


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
