"""How an incident is declared, and the truth that follows from that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from causes import Cause
from record import Truth
from stage import Stage
from victims import Victim


class Plan:
    """A victim that is running, and what is to be done to it."""

    def __init__(
        self,
        victim: Victim,
        *causes: Cause,
        beside: Cause | None = None,
        verdicts: Sequence[str] = ("held-back",),
    ) -> None:
        self.victim = victim
        self.causes = causes
        self.beside = beside
        """An innocent, which runs both with the causes and without them."""
        self.verdicts = verdicts

    def truth(self, stage: Stage) -> Truth:
        guilty = [cgroup for cause in self.causes for cgroup in cause.guilty]
        others = [cgroup for cgroup in stage.workloads if cgroup is not self.victim.cgroup]
        hogs = [hog for cause in self.causes if cause.kind == "neighbour" for hog in cause.guilty]
        return {
            "verdicts": list(self.verdicts),
            "kinds": [cause.kind for cause in self.causes if cause.kind],
            "victim": self.victim.cgroup.path,
            "guilty": [cgroup.path for cgroup in guilty],
            "innocent": [cgroup.path for cgroup in others if cgroup not in guilty],
            "culprit_required": len(hogs) == 1,
        }


Script = Callable[[Stage], Plan]


@dataclass(frozen=True)
class Incident:
    name: str
    script: Script
    held_out: bool
    """The rules are never tuned on it."""
    ci: bool


def declare(
    catalogue: dict[str, Incident], *, held_out: bool = False, ci: bool = False
) -> Callable[[Script], Script]:
    def add(script: Script) -> Script:
        name = script.__name__.replace("_", "-")
        catalogue[name] = Incident(name, script, held_out, ci)
        return script

    return add
