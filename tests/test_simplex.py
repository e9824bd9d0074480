"""The exact simplex method proves its own optimum, with or without HiGHS."""

import numpy as np
import pytest
from flint import fmpq

from crownproof import simplex
from crownproof.clock import Clock


def exact(integers, noise):
    values = [fmpq(int(n)) + fmpq(int(e), 10**30) for n, e in zip(integers.flat, noise.flat, strict=True)]
    return np.array(values, dtype=object).reshape(integers.shape)


@pytest.mark.parametrize("highs", [True, False])
@pytest.mark.parametrize("seed", range(40))
def test_primal_and_dual_values_meet(seed, highs, monkeypatch):
    """Small integers make ties, and noise far below a double's precision misleads HiGHS about them."""
    if not highs:
        monkeypatch.setattr(simplex, "HIGHS_LARGEST", 0)
    random, (rows, count) = np.random.default_rng(seed), (seed % 7 + 1, seed % 5 + 2)
    data = exact(
        random.integers(-2, 3, (rows, count + 1)), random.integers(-1, 2, (rows, count + 1)) * (seed % 2)
    )
    matrix, limit = data[:, :-1], data[:, -1]
    matrix[:, -1] = fmpq(1)
    lower, upper = np.array([fmpq(-1)] * (count - 1) + [fmpq(-50)]), np.array([fmpq(1)] * count)
    solution = simplex.solve_exactly(simplex.Program(matrix, limit, lower, upper), Clock(None))

    assert (matrix @ solution.point <= limit).all()
    assert ((lower <= solution.point) & (solution.point <= upper)).all()
    assert (solution.duals >= 0).all()
    rest = np.eye(count, dtype=int).astype(object)[-1] - solution.duals @ matrix
    assert solution.point[-1] == solution.duals @ limit + np.maximum(rest * lower, rest * upper).sum()
