"""Series that rise steadily, and the shipped rules run over them by promtool."""

import json
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from harness import RULES, Labels, load

Series = dict[str, str]
FILES = [RULES / "recording.yaml", RULES / "alerts.yaml"]
GROUPS = [group["name"] for file in FILES for group in load(file)["groups"]]
BOUNDS = (0.001, 0.005, 0.025, 0.1)
# A rate's whole window, and then an alert's 15 minutes.
MINUTES = 21


def selector(metric: str, labels: Mapping[str, str]) -> str:
    listed = (f"{name}={json.dumps(value)}" for name, value in labels.items() if value)
    return metric + "{" + ", ".join(listed) + "}"


def counter(metric: str, labels: Labels, rate: float | Sequence[float]) -> Series:
    """`rate` is per second: one for all the time, or one for each minute."""
    rates = rate if isinstance(rate, Sequence) else [rate] * MINUTES
    totals = accumulate((60 * rate for rate in rates), initial=0.0)
    return {"series": selector(metric, labels), "values": " ".join(f"{t:f}" for t in totals)}


def gauge(metric: str, labels: Labels, level: float) -> Series:
    return {"series": selector(metric, labels), "values": f"{level:f}+0x{MINUTES}"}


def histogram(metric: str, labels: Labels, rates: Sequence[float]) -> Iterator[Series]:
    """`rates` has one for each bucket alone, and the last is that above BOUNDS."""
    for bound, rate in zip(BOUNDS, accumulate(rates), strict=False):
        yield counter(f"{metric}_bucket", labels | {"le": str(bound)}, rate)
    yield counter(f"{metric}_count", labels, sum(rates))


def exactly(expression: str, samples: Iterable[Labels], minute: int = MINUTES) -> object:
    """Expects the value 1 with each of these sets of labels, and no other series."""
    expected = [{"labels": selector("", labels), "value": 1} for labels in samples]
    return {"expr": expression, "eval_time": f"{minute}m", "exp_samples": expected}


def firing(labels: str, *matchers: str) -> str:
    listed = ", ".join(('alertstate="firing"', *matchers))
    return f"count by ({labels}) (ALERTS{{{listed}}})"


def check(
    series: Iterable[Series], queries: Sequence[object], alerts: Sequence[object] = ()
) -> None:
    test = {
        "interval": "1m",
        "input_series": list(series),
        "promql_expr_test": queries,
        "alert_rule_test": alerts,
    }
    with tempfile.NamedTemporaryFile("w") as file:
        files = list(map(str, FILES))
        json.dump({"rule_files": files, "group_eval_order": GROUPS, "tests": [test]}, file)
        file.flush()
        command = ["promtool", "test", "rules", file.name]
        outcome = subprocess.run(command, capture_output=True, text=True, check=False)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
