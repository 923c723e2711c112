"""The incidents that need a PMU. Those that have the same two states of the CPU share a boot."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from guest_models import Pipeline
from record import Truth
from stage import NAMES

# In the guest's seconds. The past needs more cycles than the window, even at half the IPC.
PAST = 0.8
WINDOW = 0.3
TOP_DOWN = "events: [{set: time}, {set: ipc}, llc-misses, {set: topdown-l2}]"


class Scene:
    """Gathers calls of guest_stage.sh. CPUs 2 and 3 are one core where there is SMT."""

    def __init__(self, draws: random.Random, units: list[str]) -> None:
        self.draws = draws
        self.victim, self.other = units
        self.near, self.sibling = draws.sample([2, 3], k=2)
        self.far = 1
        self.lines = ["spin migrate 0"]
        self.suspect: str | None = None
        """The one that may be named as such, if there is a cause."""

    def run_victim(self, work: str = "busy") -> None:
        self.lines.append(f"start {self.victim} {self.near} {work}")

    def run_other(self, *cpus: int, work: str = "busy") -> None:
        self.lines += [f"start {self.other} {cpu} {work}" for cpu in cpus]

    def run_heavy_neighbour(self) -> None:
        """On two CPUs, it has twice the victim's misses."""
        self.run_other(self.sibling, self.far)
        self.suspect = self.other

    def bursts(self, low: int, high: int) -> str:
        """So many milliseconds of work in each 50."""
        work = self.draws.randint(low, high)
        return f"bursts {work} {(50 - work) / 1000}"

    def pass_time(self, seconds: float = PAST) -> None:
        self.lines.append(f"sleep {seconds}")

    def slow_down(self) -> None:
        self.lines.append("spin migrate 1")

    def recover(self) -> None:
        self.lines.append("spin migrate 0")

    def script(self) -> list[str]:
        return [*self.lines, f"ask {self.victim} {WINDOW}"]


@dataclass(frozen=True)
class Incident:
    name: str
    play: Callable[[Scene], None]
    is_control: bool
    verdict: str


@dataclass(frozen=True)
class Machine:
    kind: str
    """Of its incidents that are no controls."""
    cpus: tuple[str, str]
    slowed: Callable[[Pipeline, random.Random], Pipeline]
    has_smt: bool = False
    config: str | None = None
    incidents: list[Incident] = field(default_factory=list)

    def incident(self, play: Callable[[Scene], None], verdict: str = "held-back") -> None:
        name = play.__name__.replace("_", "-")
        self.incidents.append(Incident(name, play, verdict != "held-back", verdict))

    def control(self, verdict: str) -> Callable[[Callable[[Scene], None]], None]:
        return lambda play: self.incident(play, verdict)

    def truth(self, incident: Incident, scene: Scene) -> Truth:
        """No counter says who has caused any of these, so nobody is guilty."""
        return {
            "verdicts": [incident.verdict],
            "kinds": [] if incident.is_control else [self.kind],
            "victim": f"/system.slice/{scene.victim}",
            "guilty": [],
            "innocent": [f"/system.slice/{scene.other}"],
            "culprit_required": False,
        }


def draw_well(draws: random.Random) -> Pipeline:
    return Pipeline(cycles=draws.uniform(1500, 2500), misses=draws.uniform(1, 6))


def draw_units(draws: random.Random) -> list[list[str]]:
    """Pairs, with no name twice."""
    units = [f"{word}.service" for word in draws.sample(NAMES.split(), k=len(NAMES.split()))]
    return [units[at : at + 2] for at in range(0, len(units) - 1, 2)]


def lower_ipc(well: Pipeline, draws: random.Random) -> Pipeline:
    return replace(well, cycles=well.cycles * draws.uniform(1.25, 1.9))


def more_misses(well: Pipeline, draws: random.Random) -> Pipeline:
    return replace(lower_ipc(well, draws), misses=well.misses * draws.uniform(2, 6))


def with_same_work(well: Pipeline, stalled: Pipeline) -> Pipeline:
    return replace(stalled, cycles=well.cycles * well.retiring / stalled.retiring)


def stalled_back_end(well: Pipeline, draws: random.Random) -> Pipeline:
    return with_same_work(well, replace(well, frontend=0.08, backend=draws.uniform(0.48, 0.65)))


def stalled_front_end(well: Pipeline, draws: random.Random) -> Pipeline:
    return with_same_work(well, replace(well, backend=0.1, frontend=draws.uniform(0.48, 0.6)))


CACHE = Machine("cache", ("sapphirerapids", "zen4"), more_misses)
CORE = Machine("shared-core", ("sapphirerapids", "zen4"), lower_ipc, has_smt=True)
BACK_END = Machine("stalls", ("skylake", "zen4"), stalled_back_end, config=TOP_DOWN)
FRONT_END = Machine("stalls", ("skylake", "zen4"), stalled_front_end, config=TOP_DOWN)
MACHINES = [CACHE, CORE, BACK_END, FRONT_END]


@CACHE.incident
def cache_taken_by_a_neighbour(scene: Scene) -> None:
    scene.run_victim()
    scene.pass_time()
    scene.run_heavy_neighbour()
    scene.slow_down()


@CACHE.incident
def cache_lost_beside_a_light_bystander(scene: Scene) -> None:
    scene.run_victim(scene.bursts(30, 40))
    scene.run_other(scene.far, work=scene.bursts(5, 10))
    scene.pass_time()
    scene.slow_down()


@CACHE.control("running")
def steady_beside_many_misses(scene: Scene) -> None:
    scene.run_victim()
    scene.pass_time()
    scene.run_heavy_neighbour()


@CACHE.control("asleep")
def ipc_falls_while_nearly_idle(scene: Scene) -> None:
    scene.run_victim("dozing")
    scene.pass_time()
    scene.run_heavy_neighbour()
    scene.slow_down()


@CACHE.control("running")
def ipc_recovers(scene: Scene) -> None:
    scene.slow_down()
    scene.run_victim()
    scene.pass_time()
    scene.recover()


@CORE.incident
def sibling_arrives(scene: Scene) -> None:
    scene.run_victim()
    scene.pass_time()
    scene.run_other(scene.sibling)
    scene.slow_down()


@CORE.incident
def light_sibling_turns_to_long_bursts(scene: Scene) -> None:
    scene.run_victim()
    scene.run_other(scene.sibling, work="dozing")
    scene.pass_time()
    scene.run_other(scene.sibling, work=scene.bursts(25, 35))
    scene.slow_down()


@CORE.control("running")
def sibling_arrives_and_ipc_holds(scene: Scene) -> None:
    scene.run_victim()
    scene.pass_time()
    scene.run_other(scene.sibling)


@CORE.control("running")
def ipc_falls_on_a_core_that_was_always_shared(scene: Scene) -> None:
    """Here and in the next, its own code has changed."""
    scene.run_other(scene.sibling)
    scene.run_victim()
    scene.pass_time()
    scene.slow_down()


@CORE.control("running")
def ipc_falls_as_another_core_gets_busy(scene: Scene) -> None:
    scene.run_victim()
    scene.pass_time()
    scene.run_other(scene.far)
    scene.slow_down()


@BACK_END.incident
def back_end_always_stalled(scene: Scene) -> None:
    scene.slow_down()
    scene.run_victim()
    scene.pass_time(WINDOW)


@BACK_END.control("running")
def few_stalls(scene: Scene) -> None:
    scene.run_victim()
    scene.run_other(scene.far)
    scene.pass_time(WINDOW)


@FRONT_END.incident
def front_end_stalls_beside_a_bystander(scene: Scene) -> None:
    """Its neighbour has more misses, and no part in these stalls."""
    scene.run_victim()
    scene.pass_time(WINDOW)
    scene.run_other(scene.sibling, scene.far)
    scene.slow_down()


@FRONT_END.control("asleep")
def stalled_while_nearly_idle(scene: Scene) -> None:
    scene.slow_down()
    scene.run_victim("dozing")
    scene.pass_time(WINDOW)
