"""The panels that say where a workload's time goes."""

from dataclasses import replace

from common import VICTIM_COLUMN, Subjects
from grafana import Panel, graph
from promql import LONG_WAIT_SECONDS, View
from tables import Column, Rows, table
from time_parts import PARTS

# Those of the status page, which the colour-blind can tell apart.
_COLOURS = {
    "running": "#2fb98c",
    "others": "#f07a35",
    "self": "#f0e442",
    "throttled": "#d98fb8",
    "disk": "#8fd0f5",
    "memory": "#8f86f0",
    "kernel": "#c9a15a",
    "host": "#a9afbb",
}
COLOURS = {part.title: _COLOURS[part.name] for part in PARTS}
UNIT = "In thread-seconds per second, so 1 is one thread all the time. Sleep is left out."
LONG = f"{1000 * LONG_WAIT_SECONDS:g} ms"
LONG_WAITS = (
    f"Single waits for a CPU of over {LONG}, per second. A few of them hurt latency, though they "
    "are little of the time."
)


def stack(title: str, whose: str, view: View) -> Panel:
    meanings = "".join(f"\n- **{part.title}:** {part.meaning}." for part in PARTS)
    description = (
        f"{whose} {UNIT} A part that is not counted is missing. Some kernels cannot tell all of "
        f"Memory apart: see 'Approximate events' on the health dashboard.\n{meanings}"
    )
    panel = graph(
        title,
        description,
        "none",
        {part.title: view.time(part) for part in PARTS},
        stacked=True,
        axis="Thread-seconds per second",
        colours=COLOURS,
        empty="No workload is counted here. Needs the default events, or set: time",
    )
    return replace(panel, height=10)


def time_table(cgroups: Subjects) -> Panel:
    """It has no row for a whole pod, since a limit that cgroups share cannot be summed."""
    view = cgroups.view
    # The parts leave room for only one column of text.
    rows = Rows([VICTIM_COLUMN], f"{cgroups.labels}, where", cgroups.named)
    columns = [
        Column("Held back", "none", view.held_back(), narrow=True),
        *(Column(part.title, "none", view.time(part), narrow=True) for part in PARTS),
    ]
    columns.insert(2, Column("CPU limit", "none", view.cpu_limit(), narrow=True))
    description = (
        f"{UNIT} Held back is the sum of the counted parts but Running. The CPU limit is in cores, "
        "and may be an ancestor's. Click on a name to see its past."
    )
    return table("Where the time goes", description, rows, columns, height=10)
