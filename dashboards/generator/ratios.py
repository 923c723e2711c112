"""The ratios of data/ratios.txt, which the exporter reads too."""

import ast
from dataclasses import dataclass
from pathlib import Path

FILE = Path(__file__).resolve().parents[2] / "data/ratios.txt"


def names_in(formula: ast.expr) -> list[str]:
    """Each once, in the order in which they first appear."""
    names = (node for node in ast.walk(formula) if isinstance(node, ast.Name))
    return list(dict.fromkeys(node.id for node in sorted(names, key=lambda n: n.col_offset)))


@dataclass(frozen=True)
class Ratio:
    name: str
    unit: str
    part_of: str | None
    is_for_workloads: bool
    formula: ast.expr
    rule: str
    labels: dict[str, str]
    # It has a `fidelity` label.
    is_graded: bool
    title: str
    meaning: str

    @property
    def events(self) -> list[str]:
        return names_in(self.formula)

    def record(self, level: str) -> str:
        return f"{level}:{self.rule}:ratio_rate5m"


def _parse(line: str) -> Ratio:
    name, unit, part_of, subjects, formula, rule_and_labels, prose = line.split(maxsplit=6)
    rule, *labels = rule_and_labels.split(",")
    title, meaning = prose.split(": ", 1)
    return Ratio(
        name=name,
        unit=unit,
        part_of=None if part_of == "-" else part_of,
        is_for_workloads=subjects == "workloads",
        formula=ast.parse(formula, mode="eval").body,
        rule=rule,
        labels=dict(label.split("=") for label in labels if label != "fidelity"),
        is_graded="fidelity" in labels,
        title=title,
        meaning=meaning,
    )


_LINES = [line for line in FILE.read_text().splitlines() if line and not line.startswith("#")]
RATIOS = {ratio.name: ratio for ratio in map(_parse, _LINES)}


def of_rule(rule: str) -> list[Ratio]:
    return [ratio for ratio in RATIOS.values() if ratio.rule == rule]


def parts_of(name: str) -> list[Ratio]:
    return [ratio for ratio in RATIOS.values() if ratio.part_of == name]
