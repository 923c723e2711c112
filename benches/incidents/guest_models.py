"""The emulated CPUs, and the rates at which their counters show a given state of the pipeline."""

from collections.abc import Callable
from dataclasses import dataclass

Rates = dict[int, float]
"""For each native code, its events in 1,000 instructions."""


@dataclass(frozen=True)
class Pipeline:
    """It holds for all tasks of a guest. The shares are of the slots."""

    cycles: float
    misses: float
    frontend: float = 0.15
    backend: float = 0.25
    speculation: float = 0.1

    @property
    def retiring(self) -> float:
        return 1 - self.frontend - self.backend - self.speculation


def sapphire_rapids(state: Pipeline) -> Rates:
    """Its top-down register is fixed in the emulator, so it stages no stalls."""
    return {0x3C: state.cycles, 0x412E: state.misses}


def skylake(state: Pipeline) -> Rates:
    slots = 4 * state.cycles
    return sapphire_rapids(state) | {
        0x2C2: slots * state.retiring,
        # Each cycle of recovery stands for four slots of bad speculation.
        0x10D: slots * state.speculation / 8,
        0x10E: slots * (state.retiring + state.speculation / 2),
        0x19C: slots * state.frontend,
        0x400019C: state.cycles * state.frontend * 0.7,
        # The cycles that stall, and those of them that wait for memory.
        0x40004A3: state.cycles * state.backend,
        0x140014A3: state.cycles * state.backend * 0.9,
    }


def zen4(state: Pipeline) -> Rates:
    slots = 6 * state.cycles
    return {
        0x76: state.cycles,
        0x5C44: state.misses,
        0xC1: slots * state.retiring,
        0x7AA: slots * (state.retiring + state.speculation),
        0x1000001A0: slots * state.frontend,
        0x1060001A0: state.cycles * state.frontend * 0.7,
        0x100001EA0: slots * state.backend,
        # The cycles that retire nothing, and those of them that wait for a load.
        0x2D6: state.cycles * state.backend,
        0xA2D6: state.cycles * state.backend * 0.9,
    }


RATES: dict[str, Callable[[Pipeline], Rates]] = {
    "sapphirerapids": sapphire_rapids,
    "skylake": skylake,
    "zen4": zen4,
}
