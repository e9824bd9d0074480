"""A query: linear atoms under nested `and` and `or`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import and_
from typing import NamedTuple

from flint import fmpq

Variable = tuple[int, int]  # layer, index


class Constraint(NamedTuple):
    """constant + sum of coefficient * variable, which is < 0 if strict and <= 0 if not."""

    terms: dict[Variable, fmpq]  # may be shared with other constraints
    constant: fmpq
    strict: bool

    @property
    def on_inputs(self) -> bool:
        return all(layer == 0 for layer, _ in self.terms)

    def box_side(self) -> tuple[int, bool, fmpq] | None:
        """If this bounds a single input: its index, whether from above, and the bound."""
        if len(self.terms) != 1:
            return None
        (((layer, index), coefficient),) = self.terms.items()
        return None if layer else (index, coefficient.p > 0, -self.constant / coefficient)

    def holds(self, values: Mapping[int, Sequence[fmpq]]) -> bool:
        total = sum((c * values[layer][index] for (layer, index), c in self.terms.items()), self.constant)
        return total < 0 if self.strict else total <= 0


@dataclass(eq=False)
class Clause:
    """A conjunction of atoms and of disjunctions, each given by its number in the query."""

    atoms: set[int] = field(default_factory=set)
    disjunctions: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Query:
    root: Clause
    atoms: list[Constraint]
    disjunctions: list[list[Clause]]
    digest: str

    def holds(self, true: Callable[[Constraint], bool], clause: Clause | None = None) -> bool:
        """Whether the query, or one clause of it, holds when its atoms are judged by `true`."""
        clause = self.root if clause is None else clause
        return all(true(self.atoms[atom]) for atom in clause.atoms) and all(
            any(self.holds(true, disjunct) for disjunct in self.disjunctions[number])
            for number in clause.disjunctions
        )

    def bounded(self, clause: Clause) -> set[tuple[int, bool]]:
        """The pairs (input, from above) that every way of satisfying the clause bounds."""
        sides = {side[:2] for atom in clause.atoms if (side := self.atoms[atom].box_side())}
        for number in clause.disjunctions:
            sides |= reduce(and_, map(self.bounded, self.disjunctions[number]))
        return sides
