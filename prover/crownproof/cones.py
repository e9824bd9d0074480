"""Programs whose first variables, the inputs, must also lie in a ball.

An l1 ball is one more row. For an l2 ball, the rows' nearest point to the centre decides: it is rational,
and so are its multipliers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from crownproof_check.balls import Ball
from crownproof_check.exact import Array, Index

from .clock import Clock
from .doubles import to_float, to_floats
from .interior import Projection, project_floats
from .simplex import Program, Solution

BALANCINGS, BALANCED = 40, 1e-9

Solve = Callable[[Program, Clock], Solution]
Project = Callable[[Program, Array, Array, Clock], Projection]


class Optimum(NamedTuple):
    """A point whose last variable is its margin, and weights for the rows and for the ball."""

    point: Array
    duals: Array
    kappa: Any = 0


@dataclass(frozen=True)
class Cone:
    """A ball, in floats or in rationals. Its g is the checker's."""

    norm: int
    at: Index
    centre: Array
    radius: Any

    @staticmethod
    def of(ball: Ball, exact: bool) -> "Cone":
        centre = np.array(ball.centre.rationals(), dtype=object) if exact else to_floats(ball.centre)
        return Cone(ball.norm, ball.at, centre, ball.radius if exact else to_float(ball.radius))

    def g(self, point: Array) -> Any:
        return (abs(point[self.at] - self.centre) ** self.norm).sum() - self.radius**self.norm

    def tangent(self, point: Array, count: int) -> Array:
        """Exactly: a row over (`count` variables, 1) that is nowhere above g, and meets it at the point."""
        move, row = point[self.at] - self.centre, np.full(count + 1, fmpq(0))
        row[self.at] = 2 * move if self.norm == 2 else [fmpq((d > 0) - (d < 0)) for d in move]
        row[-1] = self.g(point) - row[self.at] @ point[self.at]
        return row

    def lifted(self, program: Program, margin: int) -> Program:
        """For l1: each input becomes a move up from the centre, and moves down come before all variables."""
        matrix, limit, lower, upper = program
        count, zero = len(self.at), self.radius * 0
        low, high = lower[self.at] - self.centre, upper[self.at] - self.centre
        lower, upper = (
            np.append(np.maximum(zero, -high), lower),
            np.append(np.maximum(zero, -low), upper),
        )
        lower[count + self.at], upper[count + self.at] = np.maximum(zero, low), np.maximum(zero, high)
        row = np.full(len(lower), zero)
        row[:count] = row[count + self.at] = zero + 1
        lower[-1], row[-1] = lower[-1] - row @ upper, zero + margin
        wider = np.vstack([np.column_stack([-matrix[:, self.at], matrix]), row])
        limit = np.append(limit - matrix[:, self.at] @ self.centre, self.radius)
        return Program(wider, limit, lower, upper)

    def lowered(self, solution: Solution) -> Optimum:
        point = solution.point[len(self.at) :].copy()
        point[self.at] += self.centre - solution.point[: len(self.at)]
        return Optimum(point, solution.duals[:-1], solution.duals[-1])


def optimum(program: Program, cone: Cone | None, solve: Solve, clock: Clock, margin: int = 1) -> Optimum:
    """The best margin in an l1 ball, whose row has this much of it. An l2 ball is ignored."""
    if cone and cone.norm == 1:
        return cone.lowered(solve(cone.lifted(program, margin), clock))
    solution = solve(program, clock)
    return Optimum(solution.point, solution.duals)


def within_ball(
    program: Program, best: Optimum, cone: Cone | None, project: Project, clock: Clock
) -> Optimum:
    """Draw the best point into an l2 ball, with a share of its margin.

    If the rows have no point inside, the result is their nearest, and minus its multipliers' bound.
    """
    if cone is None or cone.norm == 1 or best.point[-1] < 0 or cone.g(best.point) < 0:
        return best
    polytope = _without_margin(program)
    centre, counted = (polytope.lower + polytope.upper) / 2, np.zeros(len(polytope.lower), bool)
    centre[cone.at], counted[cone.at] = cone.centre, True
    nearest = project(polytope, centre, counted, clock)
    point, duals, least = nearest.point, 2 * nearest.duals, cone.g(nearest.point)
    if least >= 0:
        slopes, total = duals @ polytope.matrix[:, ~counted], duals.sum() or 0 * least + 1
        to_ends = [slopes * (point - end)[~counted] for end in (polytope.lower, polytope.upper)]
        margin = (np.maximum(*to_ends).sum() - least) / total
        return Optimum(np.append(point, margin), duals / total, 1 / total)
    share = least / (least - cone.g(best.point)) / 2  # g is convex, so it keeps half of its room
    if isinstance(share, fmpq):
        share = fmpq(1, 2 ** (share.q.bit_length() - share.p.bit_length() + 1))
    start = np.append(point, 0)
    return Optimum(start + (best.point - start) * share, best.duals)


def balanced(program: Program, cones: Sequence[Cone], clock: Clock) -> Array:
    """In floats: the rows' point whose greatest distance from the l2 balls' centres, in radii, is least.

    Each round projects in a weighted sum of the distances, and moves weight to the longest (Lawson's method).
    """
    polytope, weights = _without_margin(program), np.ones(len(cones))
    for _ in range(BALANCINGS):
        counted, pull = np.zeros((2, len(polytope.lower)))
        for cone, weight in zip(cones, weights / weights.max(), strict=True):
            counted[cone.at] += weight
            pull[cone.at] += weight * cone.centre
        centre = np.divide(pull, counted, out=(polytope.lower + polytope.upper) / 2, where=counted > 0)
        point = project_floats(polytope, centre, counted, clock).point
        radii = np.array([np.linalg.norm(point[c.at] - c.centre) / (c.radius or np.inf) for c in cones])
        if radii.max() - weights @ radii / weights.sum() <= BALANCED:
            break
        weights *= radii.clip(min=BALANCED) / radii.max()
    return point


def _without_margin(program: Program) -> Program:
    return Program(program.matrix[:, :-1], program.limit, program.lower[:-1], program.upper[:-1])
