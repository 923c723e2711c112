"""The dashboards as Grafana's packages draw them in Chromium, from a real Prometheus's answers."""

import os
import re
import unittest
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import parse_qsl, urlsplit

from boards import BOARDS, Viewer
from drawn import draw, scene
from harness import Prometheus
from made_up import END, FLEET, HARDWARE, SOFTWARE, WAITS, cluster, holding, node_name

NODES, PODS_ON_EACH = 3, 4
SCENES = {
    "fleet": FLEET,
    "cluster": cluster(NODES, PODS_ON_EACH, SOFTWARE | WAITS | HARDWARE),
    "no-pmu": cluster(NODES, PODS_ON_EACH, SOFTWARE),
    # Only an aggregate without a label has cycles, so that column's answer has the fewest labels.
    "uneven": {
        'job="pmu", instance="sums:1"': {
            'pmu_aggregate_task_clock_seconds_total{unit="db.service"}': 2,
            "pmu_aggregate_task_clock_seconds_total": 1,
            "pmu_aggregate_cycles_total": 500,
        }
    },
}


class Drawn(unittest.TestCase):
    maxDiff = None
    servers: ClassVar[dict[str, Prometheus]]
    # By scene and dashboard, and then by title.
    seen: ClassVar[dict[tuple[str, str], dict[str, Any]]]

    @classmethod
    def setUpClass(cls) -> None:
        cls.servers = {name: cls.enterClassContext(holding(SCENES[name])) for name in SCENES}
        pictures = os.environ.get("PICTURES")
        scenes = {}
        for name, server in cls.servers.items():
            for board in ["workloads"] if name == "uneven" else BOARDS:
                chosen = {"instance": "intel:1"} if (name, board) == ("fleet", "node") else {}
                picture = Path(pictures, f"{board}-{name}.png") if pictures else None
                scenes[name, board] = scene(Viewer(server, board, END, chosen), picture=picture)
        drawings = draw(list(scenes.values()))
        cls.seen = {key: one["panels"] for key, one in zip(scenes, drawings, strict=True)}

    def panels(self, *types: str) -> Iterator[tuple[tuple[str, str, str], Any]]:
        for key, panels in self.seen.items():
            for title, panel in panels.items():
                if not types or panel["type"] in types:
                    yield (*key, title), panel

    def test_every_panel_is_drawn_with_data(self) -> None:
        filled = {place[1:] for place, panel in self.panels() if not panel["isEmpty"]}
        empty = {place[1:] for place, _ in self.panels()} - filled
        self.assertEqual(empty, {("node", "Guests, jobs and users")}, "that node has no guest")
        for place, panel in self.panels("timeseries", "table"):
            self.assertEqual(not panel.get("lines", panel.get("rows")), panel["isEmpty"], place)

    def test_no_text_is_cut_and_no_column_is_off_the_screen(self) -> None:
        self.assertEqual({place: p["cut"] for place, p in self.panels() if p["cut"]}, {})
        self.assertEqual([place for place, p in self.panels("table") if p["overhang"]], [])

    def test_no_row_and_no_legend_names_a_node_twice(self) -> None:
        names = [" ".join(row) for _, table in self.panels("table") for row in table["rows"]]
        names += [line["name"] for _, graph in self.panels("timeseries") for line in graph["lines"]]
        self.assertEqual({name.count(node_name(0)) for name in names}, {0, 1})

    def test_a_node_or_a_workload_has_one_colour_on_a_dashboard(self) -> None:
        for board, subjects in {"fleet": NODES, "workloads": NODES * PODS_ON_EACH}.items():
            self.assertGreaterEqual(len(self.colours("cluster", board)), subjects)
        for name, board in self.seen:
            changing = {n: c for n, c in self.colours(name, board).items() if len(c) > 1}
            self.assertEqual(changing, {}, (name, board))

    def colours(self, name: str, board: str) -> dict[str, set[str]]:
        colours = defaultdict(set)
        for panel in self.seen[name, board].values():
            for line in panel.get("lines", []):
                colours[re.sub(r" \((exact|approximate)\)", "", line["name"])].add(line["colour"])
        return colours

    def test_an_approximate_line_is_dashed(self) -> None:
        lines = self.seen["cluster", "fleet"]["Last-level cache MPKI"]["lines"]
        self.assertEqual(
            {line["name"]: line["isDashed"] for line in lines},
            {node_name(0): False, node_name(1): True, node_name(2): False},
        )

    def test_the_levels_of_top_down_share_a_colour_only_for_the_same_share(self) -> None:
        node = self.seen["fleet", "node"]
        shares = defaultdict(set)
        for line in node["Top-down"]["lines"] + node["Top-down, level 2"]["lines"]:
            shares[line["colour"]].add(line["name"].replace(", not split", ""))
        self.assertEqual([len(names) for names in shares.values()], [1] * 9)

    def test_each_part_of_the_time_has_a_colour_of_its_own_on_every_dashboard(self) -> None:
        stacks = {
            "workloads": "Time of all workloads",
            "node": "Where the time goes",
            "neighbours": "Its time",
        }
        colours = defaultdict(set)
        for board, title in stacks.items():
            for name in ("fleet", "cluster", "no-pmu"):
                for line in self.seen[name, board][title]["lines"]:
                    self.assertTrue(line["isStacked"])
                    colours[line["name"]].add(line["colour"])
        self.assertEqual([len(of_part) for of_part in colours.values()], [1] * 8)
        self.assertEqual(len(set.union(*colours.values())), 8)

    def test_a_panel_that_lacks_a_pmu_says_what_it_needs(self) -> None:
        for board in ("fleet", "node", "workloads", "neighbours"):
            for title, panel in self.seen["no-pmu", board].items():
                if panel["isEmpty"]:
                    with self.subTest(title):
                        self.assertRegex(panel["text"], r"(?i)needs |no (hardware event|VM)")

    def test_a_fault_is_listed_above_what_is_only_unsupported(self) -> None:
        rows = self.seen["fleet", "health"]["Events that are not counted"]["rows"]
        self.assertEqual([row[1].split(":")[0] for row in rows], ["starved", "unsupported"])

    def test_a_tooltip_does_not_give_that_text_for_a_gap(self) -> None:
        lines = [line for _, graph in self.panels("timeseries") for line in graph["lines"]]
        self.assertEqual({line["inGaps"] for line in lines}, {None})

    def test_merging_columns_compares_each_row_with_only_one(self) -> None:
        self.assertEqual(
            self.seen["no-pmu", "workloads"]["Pods: all"]["length"], NODES * PODS_ON_EACH
        )
        crowded = {place: table["mostRowsWithOneKey"] for place, table in self.panels("table")}
        self.assertEqual({place: most for place, most in crowded.items() if most > 1}, {})

    def test_a_value_stays_in_its_own_row(self) -> None:
        table = self.seen["uneven", "workloads"]["Services: all"]
        rows = [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]
        self.assertEqual([row["Cycles/s"] for row in rows], ["-", "500.00"])

    def test_a_table_has_these_cells(self) -> None:
        table = self.seen["fleet", "workloads"]["Pods: all"]
        self.assertEqual(
            list(zip(table["columns"], table["rows"][0], strict=True)),
            [
                *(("Namespace", "shop"), ("Pod or workload", "web"), ("Node", "intel")),
                *(("CPUs", "0.800"), ("Cycles/s", "2.00 G"), ("IPC", "3.00"), ("LLC MPKI", "0.20")),
                *(("Coverage", "75.0%"), ("Faults/s", "30.00")),
            ],
        )

    def follow(self, url: str) -> Viewer:
        self.assertNotIn("$", url)
        parts = urlsplit(url)
        fields = parse_qsl(parts.query, keep_blank_values=True)
        chosen = {key[4:]: value for key, value in fields if key.startswith("var-")}
        self.assertLessEqual({"datasource", "scrape"}, chosen.keys())
        (board,) = (name for name in BOARDS if parts.path == f"/d/{BOARDS[name]['uid']}")
        return Viewer(self.servers["fleet"], board, END, chosen)

    def test_a_click_on_a_node_opens_that_node(self) -> None:
        table = self.seen["fleet", "fleet"]["All nodes"]
        links = {row[0]: urls for row, urls in zip(table["rows"], table["links"], strict=True)}
        for node, ipc in {"intel": 2, "amd:1": 1.5}.items():
            (url,) = links[node]
            self.assertAlmostEqual(self.follow(url).shown(["IPC"])["IPC"]["IPC"], ipc)

    def test_a_click_on_one_that_waits_makes_it_alone_the_victim(self) -> None:
        table = self.seen["fleet", "neighbours"]["Who waits"]
        self.assertEqual(len(table["rows"]), 6)
        for row, (url, *_) in zip(table["rows"], table["links"], strict=True):
            shown = self.follow(url).shown(["Who waits"])["Who waits"]
            self.assertEqual({cell.split(" | ")[0] for cell in shown}, {" ".join(row[:3]).strip()})

    def test_a_click_in_the_table_of_time_stacks_the_time_of_that_row(self) -> None:
        table = self.seen["fleet", "workloads"]["Where the time goes"]
        self.assertEqual(
            [row[0] for row in table["rows"][:2]], ["shop/web/app", "ci/api on sums:1"]
        )
        for row, (url,) in zip(table["rows"][:3], table["links"], strict=False):
            cells = dict(zip(table["columns"], row, strict=True))
            parts = cells.keys() - {"Name", "Held back", "CPU limit"}
            stack = self.follow(url).shown(["Its time"])["Its time"]
            self.assertEqual(stack.keys(), {part for part in parts if cells[part] != "-"})
            for part, value in stack.items():
                self.assertAlmostEqual(value, float(cells[part]), delta=0.006)
