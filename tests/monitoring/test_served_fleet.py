"""Every query of the dashboards, on a made-up fleet with known answers."""

import time
import unittest
from pathlib import Path

from boards import BOARDS, RANGE_SECONDS, Viewer
from harness import load, prometheus

HERE = Path(__file__).parent


def history(end: int) -> str:
    times = range(end - 2 * RANGE_SECONDS, end + 1, 30)
    lines = []
    for target, samples in load(HERE / "fleet.yaml").items():
        for series, value in samples.items():
            name, _, own = series.rstrip("}").partition("{")
            labels = f"{target}, {own}".rstrip(", ").replace(", ", ",")
            for at in times:
                sample = value * (at - times[0]) if name.endswith("_total") else value
                lines.append(f"{name}{{{labels}}} {sample} {at}\n")
    return "".join(lines) + "# EOF\n"


class Fleet(unittest.TestCase):
    maxDiff = None

    def test_known_answers(self) -> None:
        answers = load(HERE / "answers.yaml")
        self.assertEqual(answers.keys(), BOARDS.keys())
        end = int(time.time()) - 86400
        with prometheus({}, history(end)) as server:
            for name, views in answers.items():
                for view in views:
                    viewer = Viewer(server, name, end, view.get("chosen", {}))
                    with self.subTest(name, **viewer.chosen):
                        only = None if view is views[0] else view["panels"]
                        shown = {
                            title: {key: float(f"{value:.9g}") for key, value in values.items()}
                            for title, values in viewer.shown(only).items()
                        }
                        self.assertEqual(shown, view["panels"])
                        if view is views[0] or "options" in view:
                            self.assertEqual(viewer.options(), view["options"])
