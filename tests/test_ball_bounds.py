"""`Ball.least` against the checker's exact payment, and against a search over the ball's multiplier."""

import numpy as np
import pytest
import torch
from flint import fmpq

from crownproof.balls import Ball
from crownproof.doubles import to_float, to_rational
from crownproof_check import balls
from crownproof_check.exact import Exact
from crownproof_check.query import Clause, Constraint, Query

GRID, ROWS = 28, 64


def dual(ball, nu, low, high, kappa):
    """In doubles: the least of nu . x + kappa * g(x) over the box, from each input's candidate minimisers."""
    centre, inside = ball.centre.double().numpy(), ball.inside.numpy()
    vertex = centre - (nu / (2 * kappa) if ball.norm == 2 else 0 * nu)
    points = np.stack(np.broadcast_arrays(low, high, vertex.clip(low, high)))
    values = nu * points + kappa * inside * abs(points - centre) ** ball.norm
    return values.min(0).sum(-1) - kappa[:, 0] * ball.radius**ball.norm


def best_dual(*problem):
    """It is concave in kappa, so a ternary search finds its top, which is the least value on the set."""
    small, large = np.full((ROWS, 1), -30.0), np.full((ROWS, 1), 12.0)
    for _ in range(70):
        left, right = (2 * small + large) / 3, (small + 2 * large) / 3
        rises = (dual(*problem, np.exp(left)) <= dual(*problem, np.exp(right)) + 1e-13)[:, None]
        small, large = np.where(rises, left, small), np.where(rises, large, right)
    return dual(*problem, np.exp(small))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("inputs", [1, 3, 40])
@pytest.mark.parametrize("boxes", ["around", "pixels", "anywhere"])
@pytest.mark.parametrize("whole", [True, False])
def test_the_bound_is_the_best_and_the_checker_confirms_it(dtype, norm, inputs, boxes, whole):
    random, at = np.random.default_rng([norm, inputs]), np.arange(0, inputs, 1 if whole else 2)
    centre, radius = random.integers(0, 11, inputs), fmpq(3, 10) * inputs ** (2 - norm)
    exact = balls.Ball(norm, at, Exact(centre[at], 10), radius)
    query = Query(Clause(), [Constraint({}, fmpq(0), False, exact)], [], "")
    ball = Ball.of(query, 0, torch.zeros(inputs, dtype=dtype), GRID)
    ends = np.sort(random.normal(size=(2, ROWS, inputs)), 0) * 4 ** random.uniform(-2, 1, (ROWS, 1))
    low, high = {
        "around": centre / 10 + np.array([[[-1.001]], [[1.001]]]) * to_float(radius),
        "pixels": np.array([0, 1])[:, None, None] * np.ones(inputs),
        "anywhere": centre / 10 + ends * to_float(radius) / inputs ** (1 / norm),
    }[boxes]
    nu = random.normal(size=(ROWS, inputs)) * random.choice([0, 1e-3, 1, 1, 30], (ROWS, inputs))
    tensors = [torch.tensor(part, dtype=dtype) for part in (nu, low, high)]
    value, kappa, point = (part.double().numpy() for part in ball.least(*tensors))
    nu, low, high = (part.double().numpy() for part in tensors)
    low, high = np.broadcast_to(low, nu.shape), np.broadcast_to(high, nu.shape)

    rounding = 4 * torch.finfo(dtype).eps * (abs(nu) * np.maximum(abs(low), abs(high))).sum(1)
    nearest = (centre / 10).clip(low, high) - centre / 10
    meets = np.linalg.norm(nearest[:, at], norm, axis=1) < ball.radius
    assert (value >= best_dual(ball, nu, low, high) - rounding - 1e-10)[meets].all()
    assert (value > (nu * (nearest + centre / 10)).sum(1))[~meets].all()
    assert (abs((nu * point).sum(1) - value) <= 1e-4 * abs(nu).sum(1) + rounding)[meets].all()
    assert ((low - 1e-6 <= point) & (point <= high + 1e-6)).all()
    assert (np.linalg.norm((point - centre / 10)[:, at], norm, axis=1) < ball.radius * 1.0001)[meets].all()

    corners = np.minimum(nu * low, nu * high)
    for row in range(0, ROWS, 4):
        parts = (nu[row, at], kappa[row], low[row, at], high[row, at])
        own, weight, *sides = (Exact.of(list(map(to_rational, part))).reshape(-1, 1) for part in parts)
        paid = corners[row, at].sum()
        if kappa[row]:
            paid = to_float(exact.payment(own, weight.reshape(-1), *sides, GRID).rationals()[0])
        assert value[row] - rounding[row] <= paid + np.delete(corners[row], at).sum()
