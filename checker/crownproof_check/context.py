"""What is known at a node of the proof tree. Contexts are immutable, so no step sees another's path."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from flint import fmpq
from msgspec import Struct

from .curves import Hull
from .exact import Exact, Index, lazy
from .query import Clause, Constraint

Z, A, PHASE = PARTS = range(3)  # of a variable: z itself, a = relu(z), and the bit [z > 0]
INDICES = 2**32  # more than a layer has


def place(layer: Any, index: Any, part: int) -> Any:
    """One number for a part of a variable; likewise for arrays of them."""
    return (layer * len(PARTS) + part) * INDICES + index


class Box(Struct, frozen=True, eq=False, dict=True):
    """A closed interval for each z of one layer, and for a curved layer perhaps bounds on each a."""

    lower: Exact
    upper: Exact
    grid: int | None
    hull: Hull | None = None

    @lazy
    def coarse(self) -> Box:
        """The box rounded outward to its grid."""
        return Box(self.lower.floor(self.grid), self.upper.ceil(self.grid), self.grid)

    def above(self, at: Index, values: Exact) -> Box:
        return Box(self.lower.replace(at, values, np.maximum), self.upper, self.grid, self.hull)

    def below(self, at: Index, values: Exact) -> Box:
        return Box(self.lower, self.upper.replace(at, values, np.minimum), self.grid, self.hull)


class Premise(Struct, frozen=True, eq=False):
    """constant + sum of coefficients[i] * (what places[i] names), which is < 0 if strict and <= 0 if not."""

    places: Index  # the `place` of each coefficient; they may repeat
    coefficients: Exact
    constant: fmpq
    strict: bool
    top: int  # the last layer in `places`, or 0

    @staticmethod
    def of(atom: Constraint) -> Premise:
        places = np.array([place(*variable, Z) for variable in atom.terms], np.int64)
        top = max((layer for layer, _ in atom.terms), default=0)
        return Premise(places, Exact.of(list(atom.terms.values())), atom.constant, atom.strict, top)

    def negated(self) -> Premise:
        """What holds wherever this does not."""
        return Premise(self.places, -self.coefficients, -self.constant, not self.strict, self.top)


class PathSplit(Struct, frozen=True, eq=False):
    """The side taken at split number `depth` of a path, and the split before it."""

    premise: Premise
    active: int | None  # the place of the phase bit, if this side says that it is 1
    depth: int
    earlier: PathSplit | None


class Context(Struct, frozen=True, eq=False):
    clauses: tuple[Clause, ...]  # the query's root, and the disjuncts taken on the way here
    boxes: tuple[Box, ...] = ()  # for the first layers, in order
    last_split: PathSplit | None = None
    cuts: Mapping[int, Premise] = {}

    def with_box(self, layer: int, box: Box) -> Context:
        boxes = (*self.boxes[:layer], box, *self.boxes[layer + 1 :])
        return Context(self.clauses, boxes, self.last_split, self.cuts)

    def with_split(self, side: Premise, active: int | None) -> Context:
        split = PathSplit(side, active, self.last_split.depth + 1 if self.last_split else 0, self.last_split)
        return Context(self.clauses, self.boxes, split, self.cuts)

    def with_cut(self, name: int, cut: Premise) -> Context:
        return Context(self.clauses, self.boxes, self.last_split, {**self.cuts, name: cut})

    def splits(self) -> Iterator[PathSplit]:
        """From the last to the first."""
        split = self.last_split
        while split:
            yield split
            split = split.earlier
