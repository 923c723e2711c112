"""Prints how long the browser takes from Prometheus's answers to a drawn table of 10,000 pods."""

import statistics

from boards import Viewer
from drawn import draw, scene
from made_up import END, HARDWARE, SOFTWARE, cluster, holding

TITLE = "Pods: all"
ROUNDS = 5


def main() -> None:
    for case, rates in {"without a PMU": SOFTWARE, "with a PMU": SOFTWARE | HARDWARE}.items():
        with holding(cluster(100, 100, rates), seconds=300) as server:
            table = scene(Viewer(server, "workloads", END, {}), [TITLE])
        # A browser for each round, so that none profits from the one before.
        rounds = [draw([table])[0] for _ in range(ROUNDS)]
        times = [one["seconds"] for one in rounds]
        print(
            f"{rounds[0]['panels'][TITLE]['length']} pods {case}: "
            f"{statistics.median(times):.2f} s, from {min(times):.2f} to {max(times):.2f}"
        )


if __name__ == "__main__":
    main()
