"""The table of the built-in ratios in docs/ratios.md."""

import ast
import re

from ratios import RATIOS, Ratio

COLUMN_ENDINGS = {"-": "", "share": "_%", "hertz": "_hertz"}


def row(ratio: Ratio) -> str:
    name = ("↳ " if ratio.part_of else "") + f"`{ratio.name}{COLUMN_ENDINGS[ratio.unit]}`"
    labels = "".join(f'{{{label}="{value}"}}' for label, value in ratio.labels.items())
    rule = f"`{ratio.rule}{labels}`" + (", with `fidelity`" if ratio.is_graded else "")
    return f"| {name} | {ratio.meaning} | `{ast.unparse(ratio.formula)}` | {rule} |\n"


def renewed(page: str) -> str:
    """Replaces the rows of the page's first table."""
    rows = "".join(map(row, RATIOS.values()))
    return re.sub(r"(?<=--- \|\n)(\|.*\n)*", lambda _: rows, page, count=1)
