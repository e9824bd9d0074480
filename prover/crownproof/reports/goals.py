"""The goal structure: what each goal says, and what is folded together. templates/goals.html draws it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

from crownproof_check.claims import PROVED

from .findings import Item, Requirement

T = TypeVar("T")
REQUIREMENTS, ENTRIES = 16, 4  # with more than this, those that are alike share a node
ALIKE = 3  # but only if there are this many


@dataclass(frozen=True)
class Claim:
    """A goal for one entry, or for several that have the same answer."""

    items: list[Item]

    @property
    def verdict(self) -> str:
        return self.items[0].verdict

    @property
    def text(self) -> str:
        first, count = self.items[0], len(self.items)
        if self.verdict in ("statistical", "conditional"):
            return first.receipt.guarantees[0] if count == 1 else f"The guarantees of {count:,} records hold"
        if first.entry.verdict in PROVED or (first.entry.queries and not first.entry.data):
            names = [name.rpartition("/")[2] for name in first.entry.queries]
            where = " in float32" * (first.entry.arithmetic == "float32")
            if first.entry.verdict == "bounds":
                sets = f"the input set of {names[0]}" if names and count == 1 else f"{count:,} input set(s)"
                return f"The outputs are within their bounds on {sets}{where}"
            return (
                f"No input satisfies {', '.join(names) if count == 1 else f'any of {count:,} queries'}{where}"
            )
        return f"{first.entry.name if count == 1 else f'Each of {count:,} entries'} supports its requirement"

    @property
    def evidence(self) -> str:
        first, count = self.items[0], len(self.items)
        noun = {"violated": "counter\xadexample", "holds": "proof", "bounded": "proof"}.get(
            self.verdict, "record"
        )
        return f"{count:,} checked {noun}s" if count > 1 else f"Checked {noun}, {first.label}"


@dataclass(frozen=True)
class Goal:
    """A goal for one requirement, or for several that have the same verdict."""

    requirements: list[Requirement]
    claims: list[Claim]


def goals_of(requirements: list[Requirement]) -> list[Goal]:
    goals = []
    for alike in _fold(requirements, REQUIREMENTS, lambda each: each.verdict):
        items = [item for each in alike for item in each.items]
        claims = _fold(items, ENTRIES * (len(alike) == 1), lambda item: (item.verdict, item.answer))
        goals.append(Goal(alike, list(map(Claim, claims))))
    return goals


def runs(items: Sequence[Item]) -> list[tuple[Item, Item]]:
    """The first and the last of each run of consecutive entries."""
    ordered = enumerate(sorted(items, key=lambda item: item.number))
    groups = ([item for _, item in run] for _, run in groupby(ordered, lambda each: each[1].number - each[0]))
    return [(run[0], run[-1]) for run in groups]


def _fold(things: list[T], most: int, kind: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for place, thing in enumerate(things):
        groups.setdefault(kind(thing) if len(things) > most else place, []).append(thing)
    return [
        part for each in groups.values() for part in ([each] if len(each) >= ALIKE else [[t] for t in each])
    ]
