"""What is known at a node of the proof tree. Contexts are immutable, so no step sees another's path."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from .exact import Exact, Index, maximum, minimum
from .query import Clause, Constraint


@dataclass(frozen=True, eq=False)
class Box:
    """A closed interval for each z of one layer."""

    lower: Exact
    upper: Exact
    grid: int | None

    @cached_property
    def coarse(self) -> Box:
        """The box rounded outward to its grid."""
        return Box(self.lower.floor(self.grid), self.upper.ceil(self.grid), self.grid)

    def above(self, at: Index, values: Exact) -> Box:
        return Box(self.lower.replace(at, maximum(self.lower[at], values)), self.upper, self.grid)

    def below(self, at: Index, values: Exact) -> Box:
        return Box(self.lower, self.upper.replace(at, minimum(self.upper[at], values)), self.grid)


class PathSplit(NamedTuple):
    """The side taken at split number `depth` of a path, and the split before it."""

    constraint: Constraint
    depth: int
    earlier: PathSplit | None


class Context(NamedTuple):
    clauses: tuple[Clause, ...]  # the query's root, and the disjuncts taken on the way here
    boxes: tuple[Box, ...] = ()  # for the first layers, in order
    last_split: PathSplit | None = None

    def with_box(self, layer: int, box: Box) -> Context:
        return Context(self.clauses, (*self.boxes[:layer], box, *self.boxes[layer + 1 :]), self.last_split)

    def with_split(self, constraint: Constraint) -> Context:
        depth = self.last_split.depth + 1 if self.last_split else 0
        return Context(self.clauses, self.boxes, PathSplit(constraint, depth, self.last_split))
