"""The point of a polytope that is nearest to a centre, exactly, from the face that floats suggest."""

from dataclasses import dataclass

import numpy as np
from flint import fmpq, fmpq_mat

from crownproof_check.exact import Array, Exact

from .clock import Clock
from .doubles import to_floats
from .interior import Projection, project_floats
from .simplex import FloatsFailed, Program, solve_square

LOOSE = 2**128  # a variable that the distance leaves out counts this much less than the others


def project_exactly(polytope: Program, centre: Array, counted: Array, clock: Clock) -> Projection:
    """Goldfarb and Idnani's dual method. It keeps the nearest point of a face with no negative multiplier,
    and pushes on a broken constraint until that holds. The distance grows each time, so no face recurs.
    """
    width = polytope.upper - polytope.lower
    give = np.where(counted, 0 * width + 1, LOOSE * width**2 / (sum(width[counted] ** 2) or 1)) * (width != 0)
    faces = _Faces(polytope, np.where(width != 0, centre, polytope.lower), give)
    try:
        active = project_floats(polytope.in_floats(), to_floats(Exact(centre)), counted, clock).active
    except FloatsFailed:
        active = []
    while True:
        clock.check()
        try:
            point, weights = faces.nearest(active, centre * 0)
        except ZeroDivisionError:  # the guessed constraints are not independent
            active = [number for number in active if number >= len(polytope.limit)]
            continue
        if (weights >= 0).all():
            break
        active = [number for number, weight in zip(active, weights, strict=True) if weight >= 0]

    while (excess := faces.excess(point)).max() > 0:
        broken, push = int(excess.argmax()), fmpq(0)
        normal, lack = faces.normal(broken), excess.max()
        while lack:
            clock.check()
            pushed, shifted = faces.nearest(active, normal * (push + 1))
            move, change = pushed - point, shifted - weights
            rate = -(normal @ move)
            stops = [(weights[i] / -change[i], i) for i in np.flatnonzero(change < 0).tolist()]
            step, dropped = min([*stops, (lack / rate, -1)] if rate else stops)
            point, weights, push = point + move * step, weights + change * step, push + step
            lack -= rate * step
            if lack:
                active, weights = active[:dropped] + active[dropped + 1 :], np.delete(weights, dropped)
        active, weights = [*active, broken], np.array([*weights, push])
    found = dict(zip(active, weights, strict=True))
    duals = np.array([found.get(row, fmpq(0)) for row in range(len(polytope.limit))], dtype=object)
    return Projection(point, duals, active)


@dataclass(frozen=True)
class _Faces:
    """The objective is the sum of (y - centre)^2 / (2 * give). A variable with no give is fixed."""

    polytope: Program
    centre: Array
    give: Array

    def excess(self, point: Array) -> Array:
        """Each constraint's left side less its limit."""
        matrix, limit, lower, upper = self.polytope
        on_rows = _product(matrix, point[:, None])[:, 0] - limit
        return np.concatenate([on_rows, point - upper, lower - point])

    def normal(self, number: int) -> Array:
        below, index = divmod(number - len(self.polytope.limit), len(self.give))
        if below < 0:
            return np.asarray(self.polytope.matrix[number])
        return np.asarray(np.eye(1, len(self.give), index, object)[0] * (1 - 2 * below))

    def nearest(self, active: list[int], force: Array) -> tuple[Array, Array]:
        """Where the objective plus force . y is least with these constraints tight, and their multipliers."""
        (matrix, limit, lower, upper), numbers = self.polytope, np.array(active, dtype=np.int64)
        is_row = numbers < len(limit)
        rows, (below, held) = numbers[is_row], divmod(numbers[~is_row] - len(limit), len(lower))
        give, tight = self.give.copy(), matrix[rows]
        give[held] = fmpq(0)
        point = self.centre - give * force
        point[held] = np.where(below, lower[held], upper[held])
        free = give != 0
        gram = _product(tight[:, free] * give[free], tight[:, free].T)
        on_rows = solve_square(gram, list(_product(tight, point[:, None])[:, 0] - limit[rows]))
        pull = _product(on_rows[None], tight)[0]
        point -= give * pull
        slopes = (point - self.centre)[held] / self.give[held] + (force + pull)[held]
        weights = np.empty(len(active), dtype=object)
        weights[is_row], weights[~is_row] = on_rows, np.where(below, slopes, -slopes)
        return point, weights


def _product(left: Array, right: Array) -> Array:
    first, second = (fmpq_mat(len(side), side.shape[1], side.ravel().tolist()) for side in (left, right))
    return np.array((first * second).entries(), dtype=object).reshape(len(left), right.shape[1])
