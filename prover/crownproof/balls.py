"""An l1 or l2 ball of inputs, in floats: the least value of a linear form over it and a box."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from crownproof_check.certificate import Sparse, rational
from crownproof_check.query import Clause, Query

from .curves import BITS
from .doubles import to_float, to_floats
from .steps import number

NEWTON_STEPS, CLOSE = 24, 1e-4


class Least(NamedTuple):
    """The bound, the ball's multiplier (as a column), and the input at which it is attained."""

    value: Tensor
    kappa: Tensor
    point: Tensor


def first_ball(query: Query, clauses: Iterable[Clause]) -> int | None:
    """The number of the ball atom that the bounds use. A form can weigh only one."""
    return min((n for clause in clauses for n in clause.atoms if query.atoms[n].ball), default=None)


@dataclass(frozen=True)
class Ball:
    atom: int
    norm: int
    inside: Tensor  # 1 for each input that the norm takes
    centre: Tensor
    radius: float

    @staticmethod
    def of(query: Query, atom: int, like: Tensor, grid: int | None = None) -> "Ball":
        """With a grid, it is as large as the checker takes it to be."""
        ball, (inside, centre) = query.atoms[atom].ball, like.new_zeros(2, len(like))
        assert ball is not None
        inside[ball.at], centre[ball.at] = 1, like.new_tensor(to_floats(ball.centre))
        radius = to_float(ball.radius) + (0 if grid is None else math.ldexp(len(ball.at), -grid))
        return Ball(atom, ball.norm, inside, centre, radius)

    def size(self, moves: Tensor) -> Tensor:
        return (moves * self.inside).norm(self.norm, dim=-1, keepdim=True)  # type: ignore[no-any-return]

    def least(self, nu: Tensor, low: Tensor, high: Tensor) -> Least:
        low, high = low - self.centre, high - self.centre
        corner = torch.where(nu < 0, high, torch.where(nu > 0, low, low.relu().minimum(high)))
        kappa, move = (self._l1 if self.norm == 1 else self._l2)(nu * self.inside, corner, low, high)
        move = torch.where(self.inside > 0, move, corner)
        gain = (nu * (move - corner)).sum(-1, keepdim=True)
        gain += kappa * (self.size(move) ** self.norm - self.radius**self.norm)
        helps = (gain > 0) & gain.isfinite()
        value = (nu * (corner + self.centre)).sum(-1) + torch.where(helps, gain, 0)[..., 0]
        return Least(value, torch.where(helps, kappa, 0), torch.where(helps, move, corner) + self.centre)

    def _l1(self, nu: Tensor, corner: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """A knapsack: the radius is spent on the steepest inputs, and kappa is the slope of the last."""
        nearest = low.relu().minimum(high)
        left, way = self.radius - self.size(nearest), (corner - nearest) * self.inside
        slopes, order = nu.abs().sort(-1, descending=True)
        room = way.abs().gather(-1, order)
        before = room.cumsum(-1) - room
        kappa = (slopes * (before + room > left)).amax(-1, keepdim=True)
        kappa = torch.where(left < 0, 1024 * (1 + kappa), kappa)  # the box misses the ball
        spent = torch.zeros_like(way).scatter_(-1, order, (left - before).relu().minimum(room))
        return kappa, nearest + spent * way.sign()

    def _l2(self, nu: Tensor, corner: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """The move is -nu * sqrt(s), cut to the box. Its squared size is piecewise linear in s."""
        squares, target = nu * nu, self.radius**2
        low, high = low * self.inside, high * self.inside
        s = (target / squares.sum(-1, keepdim=True).clamp(min=1e-12)).clamp(min=1e-30)
        binds = self.size(corner) > self.radius
        for step in range(NEWTON_STEPS + 1):
            move = (free := nu * -s.sqrt()).clamp(low, high)
            lack = target - (move * move).sum(-1, keepdim=True)
            if step == NEWTON_STEPS or (nu.is_cpu and not (binds & (lack.abs() > CLOSE * target)).any()):
                break
            rate = (squares * (move == free)).sum(-1, keepdim=True).clamp(min=1e-30)
            s = (s + lack / rate).clamp(s / 16, s * 64).clamp(1e-30, 1e30)
        return 0.5 * s.rsqrt(), move

    def within(self, points: Tensor, anchor: Tensor) -> Tensor:
        """Each point, drawn towards an `anchor` in the ball until it lies in it too."""
        size, base = self.size(points - self.centre), self.size(anchor - self.centre)
        share = ((self.radius - base) / (size - base)).nan_to_num(0).clamp(0, 1)
        return anchor.lerp(points, torch.where((size > self.radius) & (self.inside > 0), share, 1))

    def weighed(self, mu: Sparse | None, kappa: float) -> Sparse | None:
        """mu, with this weight on the ball too."""
        if not kappa:
            return mu
        scale = min(max(BITS[self.centre.dtype][0] - math.frexp(kappa)[1], mu.scale if mu else 0), 1000)
        at, values = (mu.at, [rational(v) * 2 ** (scale - mu.scale) for v in mu.values]) if mu else ([], [])
        units = round(math.ldexp(kappa, scale))
        return Sparse([*at, self.atom], values=[*map(number, values), number(units)], scale=scale)
