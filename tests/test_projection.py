"""The exact projection proves its own optimum, with or without a guess from floats."""

import numpy as np
import pytest
from flint import fmpq

from crownproof import interior, simplex
from crownproof.clock import Clock
from crownproof.projection import project_exactly
from test_simplex import exact


@pytest.mark.parametrize("guess", [True, False])
@pytest.mark.parametrize("seed", range(60))
def test_the_multipliers_bound_meets_the_distance(seed, guess, monkeypatch):
    """All rows pass through or near one point, so many are dependent and many are tight."""
    if not guess:
        monkeypatch.setattr(interior, "STEPS", 0)
    random, (rows, count) = np.random.default_rng(seed), (seed % 9, seed % 5 + 1)

    def numbers(low, high, *shape):
        return exact(random.integers(low, high + 1, shape), random.integers(0, 2, shape) * (seed % 2))

    matrix, inside, centre = numbers(-2, 2, rows, count), numbers(-1, 1, count), numbers(-4, 4, count)
    limit = matrix @ inside + numbers(0, 1, rows)
    lower, upper = inside - numbers(0, 2, count), inside + numbers(0, 2, count)
    counted = (np.arange(count) == 0) | (random.random(count) < (1 if seed % 3 else 0.5))
    polytope = simplex.Program(matrix, limit, lower, upper)
    found = project_exactly(polytope, centre, counted, Clock(None))

    if guess and seed % 2 == 0:
        near = interior.project_floats(polytope.in_floats(), centre.astype(float), counted, Clock(None))
        assert near.point[counted] == pytest.approx(found.point[counted].astype(float), abs=1e-3)
    assert (matrix @ found.point <= limit).all()
    assert ((lower <= found.point) & (found.point <= upper)).all()
    assert (found.duals >= 0).all()
    slopes = found.duals @ matrix
    ends = np.where(slopes > 0, lower, upper)
    least = np.where(counted, np.minimum(np.maximum(centre - slopes, lower), upper), ends)
    bound = sum((least - centre)[counted] ** 2) / 2 + slopes @ least - found.duals @ limit
    gap = sum((found.point - centre)[counted] ** 2) / 2 - bound
    assert gap == 0 if counted.all() else 0 <= gap < fmpq(1, 2**100)
