"""An l1 or l2 ball of inputs, in floats: the least value of a linear form over it and a box."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from crownproof_check.certificate import Sparse, rational
from crownproof_check.query import Clause, Query

from .curves import BITS
from .doubles import to_float, to_floats
from .steps import number

NEWTON_STEPS = 24
CLOSE = 512  # roundings. A squared size this near its target costs about the square of that in the bound
ROUNDINGS = 4  # in a size
STEEP = 1024  # times a form's slope: the multiplier that shows that a box misses the ball
HUGE = 1e30


class Least(NamedTuple):
    """The bound, the ball's multiplier (as a column), and the input at which it is attained."""

    value: Tensor
    kappa: Tensor
    point: Tensor


def first_ball(query: Query, clauses: Iterable[Clause]) -> int | None:
    """The number of the ball atom that the bounds use. A form can weigh only one."""
    return min((n for clause in clauses for n in clause.atoms if query.atoms[n].ball), default=None)


def _corner(nu: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Where the form is least on the box, and of those points the nearest to 0."""
    return nu.sign().mul_(-torch.finfo(nu.dtype).max).clamp_(low, high)


def _squared(moves: Tensor) -> Tensor:
    return (moves * moves).sum(-1, keepdim=True)


@dataclass(frozen=True)
class Ball:
    atom: int
    norm: int
    inside: Tensor  # 1 for each input that the norm takes
    centre: Tensor
    radius: float

    @staticmethod
    def of(query: Query, atom: int, like: Tensor, grid: int | None = None) -> "Ball":
        """With a grid, it holds the ball that the checker takes, whatever floats round."""
        ball, (inside, centre) = query.atoms[atom].ball, like.new_zeros(2, len(like))
        assert ball is not None
        precise = torch.from_numpy(to_floats(ball.centre.floor(grid)))
        inside[ball.at], centre[ball.at], radius = 1, precise.to(like), to_float(ball.radius)
        if grid is not None:
            moved = float((precise - precise.to(like.dtype)).norm(ball.norm))
            radius += math.ldexp(len(ball.at), -grid) + moved
            radius *= 1 + ROUNDINGS * torch.finfo(like.dtype).eps
        return Ball(atom, ball.norm, inside, centre, radius)

    @cached_property
    def whole(self) -> bool:
        return bool(self.inside.all())

    def size(self, moves: Tensor) -> Tensor:
        return self._size(moves * self.inside)

    def _size(self, moves: Tensor) -> Tensor:
        return moves.abs().sum(-1, keepdim=True) if self.norm == 1 else _squared(moves).sqrt_()

    def least(self, nu: Tensor, low: Tensor, high: Tensor) -> Least:
        """The value is that of the multiplier, so it is a bound even where that is not the best."""
        start, own, low, high = self.centre, nu, low - self.centre, high - self.centre
        if not self.whole:
            start = start + _corner(nu, low, high) * (1 - self.inside)
            own, low, high = nu * self.inside, low * self.inside, high * self.inside
        nearest = low.relu().minimum(high)
        kappa, move, size = (self._l1 if self.norm == 1 else self._l2)(own, nearest, low, high)
        value = (nu * move).sum(-1) + (nu @ start if self.whole else (nu * start).sum(-1))
        value += (kappa * (size - self.radius**self.norm))[..., 0]
        return Least(value, kappa.nan_to_num(0, 0), move.add_(start))

    def _l1(self, nu: Tensor, nearest: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A knapsack: the radius is spent on the steepest inputs, and kappa is the slope of the last."""
        left, way = self.radius - self._size(nearest), _corner(nu, low - nearest, high - nearest)
        slopes, inputs = way.sign().mul_(nu).neg_(), nu.shape[-1]
        count = 1 + 3 * self.radius / (float((high - low).mean()) + 1 / HUGE) if nu.is_cpu else inputs
        count = int(count) if count < inputs else inputs
        while True:  # the few steepest are usually enough
            steepest, order = slopes.topk(count)
            moves = way.gather(-1, order)
            after = (room := moves.abs()).cumsum(-1)
            if count == inputs or not ((after[..., -1:] <= left) & (steepest[..., -1:] > 0)).any():
                break
            count = min(4 * count, inputs)
        kappa = (steepest * (after > left)).amax(-1, keepdim=True)
        kappa = torch.where(left < 0, STEEP * (1 + kappa), kappa)
        spent = (left - (after - room)).relu_().minimum(room)
        move = nearest.expand_as(way).scatter_add(-1, order, spent.copysign(moves))
        return kappa, move, self.radius - left + spent.sum(-1, keepdim=True)

    def _l2(self, nu: Tensor, nearest: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The move is -nu * sqrt(s), cut to the box. Its squared size is piecewise linear in s, and
        Newton's method, kept within a bracket, brings that to the squared radius.
        """
        target, squares = self.radius**2, nu * nu
        close, total = CLOSE * torch.finfo(nu.dtype).eps * target, squares.sum(-1, keepdim=True)
        misses = _squared(nearest) > target
        s = torch.where(misses, target / (STEEP**2 * (1 + total)), target / total).nan_to_num(0)
        s, free = s.clamp(1 / HUGE, HUGE), torch.empty_like(nu)
        below, above, moving = torch.zeros_like(s), torch.full_like(s, torch.inf), ~misses
        for step in range(NEWTON_STEPS + 1):
            move = torch.mul(nu, -s.sqrt(), out=free).clamp(low, high)
            lack = target - (size := _squared(move))
            moving = moving & (lack.abs() > close)
            if step == NEWTON_STEPS or (nu.is_cpu and not moving.any()):
                break
            rate = torch.eq(move, free, out=free).mul_(squares).sum(-1, keepdim=True)
            below, above = torch.where(lack > 0, s, below), torch.where(lack > 0, above, s)
            new = (s + lack / rate).clamp(s / 64, s * 64)
            new = torch.where((below < new) & (new < above), new, below.sqrt() * above.sqrt())
            if step == 0:  # where the box's corner is in the ball, the ball gets no weight
                idle = _squared(_corner(nu, low, high)) <= target
                s, moving = torch.where(idle & moving, HUGE, s), moving & ~idle
            s = torch.where(moving, new.clamp(1 / HUGE, HUGE), s)
        return torch.where(s < HUGE, 0.5 * s.rsqrt(), 0), move, size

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
