"""The point of a polytope that is nearest to a centre, in floats, by an interior-point method.

A step solves one equation for each row, and so is cheap however many inputs there are. HiGHS's quadratic
solver takes time cubic in their number.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from crownproof_check.exact import Array

from .clock import Clock
from .simplex import FloatsFailed, Program

STEPS = 80
DONE, USABLE = 1e-18, 1e-8  # mean products of a slack and its multiplier
TO_BOUNDARY = 0.99


@dataclass(frozen=True)
class Projection:
    """`duals` weigh the rows against half the squared distance. Constraints are numbered: the rows, the
    variables' upper bounds, and their lower bounds.
    """

    point: Array
    duals: Array
    active: list[int]


def project_floats(polytope: Program, centre: Array, counted: Array, clock: Clock) -> Projection:
    """`counted` has each variable's weight in the squared distance, from 0 to 1."""
    matrix, limit, lower, upper = polytope
    with np.errstate(all="ignore"):
        scale, fixed = (upper - lower)[counted > 0].max() or 1.0, upper == lower
        origin, unit = np.where(fixed, lower, centre), np.where((counted > 0) & ~fixed, scale, upper - lower)
        sizes = np.linalg.norm(matrix * unit, axis=1)
        sizes[sizes == 0] = 1
        ends = [np.where(fixed, 1, room / unit) for room in (upper - origin, origin - lower)]
        limits = np.concatenate([(limit - matrix @ origin) / sizes, *ends])
        point, slacks, weights = _follow_path(matrix * unit / sizes[:, None], limits, counted, clock)
    on_rows, above, below = np.split(weights, [len(limit), len(limit) + len(unit)])
    pushes = np.concatenate([on_rows, above - below, below - above])
    duals = np.where(on_rows > slacks[: len(limit)], on_rows, 0) * scale**2 / sizes
    return Projection(origin + unit * point, duals, np.flatnonzero(pushes > slacks).tolist())


def _follow_path(matrix: Array, limits: Array, counted: Array, clock: Clock) -> tuple[Array, Array, Array]:
    """The point nearest 0, and each constraint's slack and multiplier."""
    rows, count = matrix.shape

    def sides(point: Array) -> Array:
        return np.concatenate([matrix @ point, point, -point])

    def parts(each: Array) -> list[Array]:
        return np.split(each, [rows, rows + count])

    point, slacks, weights = np.zeros(count), abs(limits) + 1, 1 / (abs(limits) + 1)
    shrink, best, found = 0.25, USABLE, None
    with suppress(np.linalg.LinAlgError):
        for _ in range(STEPS):
            clock.check()
            (on_rows, above, below), excess = parts(weights), sides(point) + slacks - limits
            slope, gap = counted * point + on_rows @ matrix + above - below, slacks @ weights / len(limits)
            if (error := gap + (excess**2).max() + (slope**2).max()) < best:
                best, found = error, (point, slacks, weights)
            if not error > DONE:
                break
            stiff, push = parts(weights / slacks), parts((shrink * gap + weights * excess) / slacks - weights)
            give, force = 1 / (counted + stiff[1] + stiff[2]), push[2] - push[1] - slope
            gram = (matrix * give) @ matrix.T + np.diag(1 / stiff[0])
            change = np.linalg.solve(gram, push[0] / stiff[0] + matrix @ (give * force))
            move = give * (force - change @ matrix)
            changes = np.concatenate([change, push[1] + stiff[1] * move, push[2] - stiff[2] * move])
            losses = excess + sides(move)
            step = TO_BOUNDARY / max((losses / slacks).max(), (-changes / weights).max(), TO_BOUNDARY)
            point, slacks, weights = point + step * move, slacks - step * losses, weights + step * changes
            shrink = max((1 - step) ** 2, 0.02)
    if found is None:
        raise FloatsFailed
    return found
