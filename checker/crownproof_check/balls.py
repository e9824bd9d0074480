"""l1 and l2 balls of inputs, and what a linear form pays over a box when one has a weight."""

from collections.abc import Sequence
from dataclasses import dataclass

from flint import fmpq

from .exact import Exact, Index, minimum, where


@dataclass(frozen=True, eq=False)
class Ball:
    """The sum of |x[at] - centre|^norm is at most radius^norm. No input occurs twice."""

    norm: int
    at: Index
    centre: Exact
    radius: fmpq

    def holds(self, inputs: Sequence[fmpq]) -> bool:
        moves = zip(self.at.tolist(), self.centre.rationals(), strict=True)
        return sum((abs(inputs[i] - c) ** self.norm for i, c in moves), fmpq(0)) <= self.radius**self.norm

    def payment(self, nu: Exact, weight: Exact, low: Exact, high: Exact, grid: int | None) -> Exact:
        """For each column, the least nu * x + weight * (the ball's constraint). Weights are positive."""
        centre = self.centre.floor(grid).reshape(-1, 1)
        radius = self.radius if grid is None else self.radius + fmpq(len(centre), 2**grid)
        low, high = low - centre, high - centre
        constant = (nu * centre).sum() - weight * Exact.of([radius**self.norm])
        if self.norm == 1:
            nearest = minimum(low.relu(), high)
            move = where((nu - weight).positive(), low, where((nu + weight).negative(), high, nearest))
            return constant + (nu * move).sum() + weight * abs(move).sum()
        twice = weight + weight
        rises, falls = (nu + twice * low).positive(), (nu + twice * high).negative()
        move, free = where(rises, low, high).only(rises | falls), nu.only(~rises & ~falls)
        at_ends = (nu * move).sum() + weight * (move * move).sum()
        return constant + at_ends - (free * free).sum() / (twice + twice)
