"""Every query of the dashboards, on a made-up fleet with known answers.

The fleet is scraped once a minute, and Grafana's data source takes it to be every 15 seconds.
"""

import unittest
from pathlib import Path

from boards import BOARDS, Viewer, panels
from harness import Prometheus, load
from made_up import END, FLEET, holding

HERE = Path(__file__).parent


class Fleet(unittest.TestCase):
    maxDiff = None

    def test_known_answers(self) -> None:
        answers = load(HERE / "answers.yaml")
        self.assertEqual(answers.keys(), BOARDS.keys())
        with holding(FLEET) as server:
            for name, views in answers.items():
                for view in views:
                    viewer = Viewer(server, name, END, view.get("chosen", {}))
                    with self.subTest(name, **viewer.chosen):
                        only = None if view is views[0] else view["panels"]
                        shown = {
                            title: {key: float(f"{value:.9g}") for key, value in values.items()}
                            for title, values in viewer.shown(only).items()
                        }
                        self.assertEqual(shown, view["panels"])
                        if view is views[0] or "options" in view:
                            self.assertEqual(viewer.options(), view["options"])

    def test_the_scrape_variable_sets_the_window_of_every_rate(self) -> None:
        def filled(server: Prometheus, scrape: str) -> set[tuple[str, str]]:
            chosen = {"instance": "intel:1", "scrape": scrape}
            boards = {name: Viewer(server, name, END, chosen).shown() for name in BOARDS}
            return {
                (name, title) for name in boards for title in boards[name] if boards[name][title]
            }

        of_rates = {
            (name, panel["title"])
            for name, board in BOARDS.items()
            for panel in panels(board)
            if all("$__rate_interval" in target["expr"] for target in panel["targets"])
        }
        with holding(FLEET, scrape=120) as server:
            too_short, right = filled(server, "15s"), filled(server, "2m")
        self.assertIn(("workloads", "Pods: IPC"), right)
        self.assertEqual(too_short, right - of_rates)
