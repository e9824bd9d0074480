"""A query: linear atoms and balls under nested `and` and `or`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_
from typing import NamedTuple

import numpy as np
from flint import fmpq

from .balls import Ball

Variable = tuple[int, int]  # layer, index
Values = Mapping[int, Sequence[fmpq]]  # by layer


class Constraint(NamedTuple):
    """constant + sum of coefficient * variable, which is < 0 if strict and <= 0 if not."""

    terms: dict[Variable, fmpq]  # may be shared with other constraints
    constant: fmpq
    strict: bool
    ball: Ball | None = None  # then the atom says that the input is in it, and has no terms

    @property
    def on_inputs(self) -> bool:
        return not self.terms or max(self.terms)[0] == 0

    def box_side(self) -> tuple[int, bool, fmpq] | None:
        """If this bounds a single input: its index, whether from above, and the bound."""
        if len(self.terms) != 1:
            return None
        (((layer, index), coefficient),) = self.terms.items()
        return None if layer else (index, coefficient.p > 0, -self.constant / coefficient)

    def holds(self, values: Values, upper: Values | None = None) -> bool:
        """With `upper`: whether it holds for all values from `values` up to those."""
        if self.ball:
            return self.ball.holds(values[0])
        total = self.constant
        for (layer, index), c in self.terms.items():
            total += c * (upper if upper and c > 0 else values)[layer][index]
        return total < 0 if self.strict else total <= 0


class Tensor(NamedTuple):
    """A declared tensor, whose entries in row-major order are the variables `at` of a layer."""

    name: str
    role: str  # input, initialized, hidden or output
    shape: tuple[int, ...]
    layer: int
    at: Sequence[int]
    node: str = ""  # a hidden one's name in the model
    network: str = ""  # in 2.0
    model: str = ""  # the network whose file that one runs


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
    tensors: Sequence[Tensor] = ()
    version: int = 1
    computed: Mapping[int, str] = field(default_factory=dict)  # the text of such variables of the last layer

    def add(self, clause: Clause, atom: Constraint) -> None:
        clause.atoms.add(len(self.atoms))
        self.atoms.append(atom)

    def either(self, clause: Clause, count: int) -> list[Clause]:
        """Add a disjunction of so many new clauses."""
        clause.disjunctions.add(len(self.disjunctions))
        self.disjunctions.append([Clause() for _ in range(count)])
        return self.disjunctions[-1]

    @property
    def outputs(self) -> list[Variable]:
        return [(t.layer, index) for t in self.tensors if t.role == "output" for index in t.at]

    def name(self, variable: Variable) -> str:
        """As the query first spells it."""
        for tensor in self.tensors:
            if tensor.layer == variable[0] and variable[1] in tensor.at:
                return self.entry(tensor, tensor.at.index(variable[1]))
        return self.computed.get(variable[1], f"term_{variable[1]}")

    def entry(self, tensor: Tensor, place: int) -> str:
        at = ",".join(map(str, np.unravel_index(place, tensor.shape)))
        return f"{tensor.name}_{at}" if self.version == 1 else f"{tensor.name}[{at}]".removesuffix("[]")

    def beyond(self, lower: Sequence[fmpq], upper: Sequence[fmpq]) -> "Query":
        """The query for an input of this one's input set, at which some output is out of these bounds."""

        def kept(clause: Clause) -> Clause:
            return Clause(
                {atom for atom in clause.atoms if self.atoms[atom].on_inputs}, {*clause.disjunctions}
            )

        disjunctions = [list(map(kept, disjuncts)) for disjuncts in self.disjunctions]
        query = replace(self, root=kept(self.root), atoms=list(self.atoms), disjunctions=disjunctions)
        sides = iter(query.either(query.root, 2 * len(lower)))
        for output, low, high in zip(self.outputs, lower, upper, strict=True):
            query.add(next(sides), Constraint({output: fmpq(1)}, -low, True))
            query.add(next(sides), Constraint({output: fmpq(-1)}, high, True))
        return query

    def holds(self, true: Callable[[Constraint], bool], clause: Clause | None = None) -> bool:
        """Whether the query, or one clause of it, holds when its atoms are judged by `true`."""
        clause = self.root if clause is None else clause
        return all(true(self.atoms[atom]) for atom in clause.atoms) and all(
            any(self.holds(true, disjunct) for disjunct in self.disjunctions[number])
            for number in clause.disjunctions
        )

    def bounded(self, clause: Clause) -> set[tuple[int, bool]]:
        """The pairs (input, from above) that every way of satisfying the clause bounds."""
        singles = (terms.items() for atom in clause.atoms if len(terms := self.atoms[atom].terms) == 1)
        sides = {(index, c.p > 0) for (((layer, index), c),) in singles if not layer}
        for number in clause.disjunctions:
            sides |= reduce(and_, map(self.bounded, self.disjunctions[number]))
        return sides
