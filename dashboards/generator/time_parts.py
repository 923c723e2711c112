"""The parts of a workload's time in data/time.txt, which the exporter reads too."""

import re
from dataclasses import dataclass
from pathlib import Path

FILE = Path(__file__).resolve().parents[2] / "data/time.txt"


@dataclass(frozen=True)
class Term:
    sign: str
    event: str
    is_optional: bool


@dataclass(frozen=True)
class Part:
    name: str
    # It is added, and the part has a series only where it has one.
    first: str
    rest: tuple[Term, ...]
    title: str
    meaning: str

    @property
    def needs(self) -> list[str]:
        return [self.first, *(term.event for term in self.rest if not term.is_optional)]


def _parse(line: str) -> Part:
    name, formula, prose = line.split(maxsplit=2)
    found = re.fullmatch(r"(\w+)((?:[+-]\w+\??)*)", formula)
    if not found:
        raise ValueError(f"data/time.txt: {formula} is not a sum that starts with a needed term")
    terms = re.findall(r"([+-])(\w+)(\??)", found[2])
    rest = tuple(Term(sign, event, bool(mark)) for sign, event, mark in terms)
    title, meaning = prose.split(": ", 1)
    return Part(name, found[1], rest, title, meaning)


PARTS = [_parse(line) for line in FILE.read_text().splitlines() if line and line[0] != "#"]
WAITS = [part for part in PARTS if part.name != "running"]
