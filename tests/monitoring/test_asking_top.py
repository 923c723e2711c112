"""`top --prometheus` in a real terminal."""

import os
import subprocess
import tempfile
from dataclasses import replace

from asking import END, Backfilled
from harness import eventually
from timelines import LONG_AGO, Cgroup, Node, container, service, with_pmu, work

WELL = with_pmu(work(1), 1.5)
HOG = container("batch/hog-0", "hog")
SLOW = [(LONG_AGO, WELL), (-300, with_pmu(work(0.4, others=0.6), 1.5))]
DAEMON = Cgroup(service("cron\x1b[2J"), [(LONG_AGO, with_pmu(work(0.25), 1))])
NODES = [
    Node({"instance": "n1"}, [Cgroup(container("shop/web-0", "web"), SLOW, behind=HOG), DAEMON]),
    Node({"instance": "n2"}, [Cgroup(container("shop/web-1", "web"), SLOW[:1]), DAEMON]),
]


class Top(Backfilled):
    @classmethod
    def setUpClass(cls) -> None:
        # A pair of servers has each node.
        pair = [replace(n, target=n.target | {"r": r}, since=-700) for n in NODES for r in "ab"]
        cls.hold({"fleet": pair})

    def tmux(self, *arguments: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *arguments]
        return subprocess.check_output(command, text=True, env=os.environ | {"TZ": "UTC"})

    def shows(self, keys: str, *patterns: str) -> None:
        def check() -> None:
            screen = self.tmux("capture-pane", "-p")
            for pattern in patterns:
                self.assertRegex(screen, pattern)
            self.assertNotIn("Asking", screen)

        self.tmux("send-keys", *keys.split())
        eventually(check)

    def test_it_opens_a_workload_to_its_pods_and_their_verdicts_and_steps_in_time(self) -> None:
        self.socket = self.enterContext(tempfile.TemporaryDirectory()) + "/tmux"
        top = f"{os.environ['PMU_EXPORTER']} top --prometheus {self.server.address} --at {END}"
        self.tmux("new-session", "-d", "-x", "150", "-y", "30", f"{top}; echo status $?; sleep 60")
        self.addCleanup(self.tmux, "kill-server")
        daemon = r"\n cron\\u\{1b\}\[2J.service +- +50.0 +1 "
        self.shows("", r"\n>shop/web +60% neighbour batch/hog-0/app +140.0 +1.50 ", daemon)
        self.shows("[", r"\n>shop/web +- +200.0 ")
        self.shows("] Enter", r">web-0 on n1 +60% neighbour batch/hog-0", r"web-1 on n2 +running")
        self.shows("Enter", "Held back by a neighbour: batch/hog-0/app", "1 of 2 is held back")
        self.shows("[", "Running. It gets the CPU time")
        self.shows("Escape", r"web-0 on n1 +running")
        self.shows("Escape", r"\n>shop/web +- +200.0 ")
        self.shows("Down Enter", r"n1 +asleep +25.0 ", r"n2 +asleep +25.0 ")
        self.shows("Down Enter", r"Asleep. This host", "On n2, from")
        self.shows("Escape", r">n2")
        self.shows("Escape", "shop/web")
        self.shows("{", "no workload has two samples")
        self.shows("} ?", "Step back and forth")
        self.shows("q", "status 0")
