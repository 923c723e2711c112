"""What the modules that write recording rules share."""

import re
from textwrap import indent

from promql import (
    NODE,
    OTHER_NAMES,
    POD,
    PODS,
    View,
    call,
    joined,
    prefixed,
    relabelled,
    replaced,
    series,
)

OF_POD = View(PODS, f"by ({POD})", window="5m")
NAMES = f"pod, workload, cgroup, {OTHER_NAMES}"
POD_LABELS = "pod:pmu_labels:info"


def rule(name: str, expression: str, **labels: str) -> str:
    text = f"- record: {name}\n"
    if labels:
        text += "  labels:\n" + "".join(f"    {key}: {value}\n" for key, value in labels.items())
    # Without these spaces, all rules fit in a Kubernetes annotation.
    tight = re.sub(r"^( +)\1", r"\1", expression.replace(", ", ","), flags=re.MULTILINE)
    return text + "  expr: |\n" + indent(tight, "    ") + "\n"


def recent(metric: str, *matchers: str) -> str:
    """The series of cgroups, or else of aggregates, that a rate can still see."""

    def last(scope: str) -> str:
        name = metric.format(scope)
        selector = (
            series("", f'__name__=~"{name}"', *matchers) if "|" in name else series(name, *matchers)
        )
        return f"last_over_time({selector}[5m])"

    return f"{last('cgroup')}\nor on ({NODE})\n{last('aggregate')}"


def one_for_each(key: str, operator: str, inside: str, expression: str) -> str:
    """One series for each `key`. It has the labels of unknown name only where they all agree."""
    whole = call(f"{operator} without (cpu, {inside}) ", expression)
    agree = call(f"count by ({key}) ", whole) + " == 1"
    bare = call(f"{operator} by ({key}) ", expression)
    return f"{whole}\nand on ({key})\n{agree}\nor on ({key})\n{bare}"


def named(expression: str, label: str, prefix: str = "", names: str = NAMES) -> str:
    """Sets `label` to the first of `names` that a series has, after its namespace if any."""
    return relabelled(
        expression,
        joined(label, r"\n", prefixed(prefix, names)),
        replaced(label, "$1", label, r"(?s)\n*([^\n]*).*"),
        joined(label, "/", f"{prefix}namespace, {label}"),
        replaced(label, "$1", label, "/(.*)"),
    )
