"""Units that are not piecewise linear: their ranges, and the lines that bound them.

Sigmoid, tanh and atan are only ever enclosed, in Arb's balls. A comparison of balls is true only if it is
true of all their points, so each test here is written to accept on `True` alone.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from flint import arb, ctx, fmpq

from . import limits
from .errors import InvalidCertificate
from .exact import Array, Exact, Index, Mask, maximum, minimum

GRID, PRECISION = 64, 128
KEPT = 32  # recent results, by their arrays' identity: a box passes on the ends that a step leaves alone
S_SHAPED = {"sigmoid": (0, 1), "tanh": (-1, 1), "atan": (-2, 2)}  # the asymptotes, or numbers beyond them
_ONE = arb(1)
_arb, _exp, _tanh, _atan, _acosh = (
    np.frompyfunc(f, 1, 1) for f in (arb, arb.exp, arb.tanh, arb.atan, arb.acosh)
)
_middle = np.frompyfunc(lambda ball: int(ball.mid().floor().unique_fmpz() or 0), 1, 1)


class Line(NamedTuple):
    """slope * z + across * (the partner's z) + offset, for each variable. Only a product has partners."""

    slope: Exact
    across: Exact
    offset: Exact


class Hull(NamedTuple):
    """Each a lies from `low` to `high`, and between the two lines."""

    low: Exact
    high: Exact
    below: Line
    above: Line


def partners(values: Exact) -> Exact:
    """The two halves of a product's layer, exchanged."""
    return values[np.roll(np.arange(len(values)), len(values) // 2)]


@dataclass(frozen=True)
class Curve:
    """a = sigmoid(z), tanh(z), atan(z), z^exponent ("power"), or z times its partner ("product")."""

    name: str
    exponent: int = 0

    def range(self, low: Exact, high: Exact) -> tuple[Exact, Exact]:
        """Bounds on a, for vectors of bounds on z."""
        if self.name in S_SHAPED:
            return _beyond(self, low, -1), _beyond(self, high, 1)
        longest = limits.CONSTANT_BITS // abs(self.exponent or 2)
        if max(low.height(), high.height()) > longest:  # as they are stored; lowest terms decide
            low, high = (Exact.of(end.rationals()) for end in (low, high))
            if max(z.height_bits() for end in (low, high) for z in end.rationals()) > longest:
                raise InvalidCertificate(
                    "curve.domain", f"a value may grow beyond {limits.CONSTANT_BITS:,} bits"
                )
        if self.name == "product":
            values = [x * partners(y) for x in (low, high) for y in (low, high)]
        else:
            ends = [end.rationals() for end in (low, high, minimum(low.relu(), high))]
            if self.exponent < 0 and not all(map(all, ends)):
                raise InvalidCertificate("curve.domain", "a divisor's interval holds 0")
            values = [Exact.of([z**self.exponent for z in end]) for end in ends]
        return reduce(minimum, values), reduce(maximum, values)

    def bounded_by(self, line: Line, sign: int, at: Index, low: Exact, high: Exact) -> Mask:
        """For each variable in `at`, whether sign * (a - its line) >= 0 throughout the box."""
        if self.name == "product":  # it is affine in each operand, so it is least at a corner
            gaps = [
                (x * (y - line.slope) - line.across * y - line.offset) * Exact.of([sign])
                for x in (low[at], high[at])
                for y in (partners(low)[at], partners(high)[at])
            ]
            return ~reduce(minimum, gaps).negative()
        with ctx.workprec(PRECISION):
            (first, at_first), (last, at_last) = (_graph(self, end)[:, at] for end in (low, high))
            k, c = _balls(line.slope), _balls(line.offset)
            clear = np.greater_equal if sign > 0 else np.less_equal
            holds: Mask = clear(at_first, k * first + c) & clear(at_last, k * last + c)
            turning, t = self.turns(line.slope, k)
            for z in (-t, t):
                inside = ~((z < first[turning]) | (z > last[turning]))
                i = turning[inside]
                holds[i] &= clear(self.of(z[inside]), k[i] * z[inside] + c[i])
        return holds

    def of(self, z: Array) -> Array:
        """The curve at each ball. Either form of the sigmoid is right, but only one cannot overflow."""
        if self.name == "sigmoid":
            small = np.asarray(_exp(np.where(negative := z < arb(0), z, -z)))
            return np.asarray(np.where(negative, small, np.array(_ONE)) / (small + _ONE))
        return (
            z**self.exponent if self.exponent else np.asarray(_tanh(z) if self.name == "tanh" else _atan(z))
        )

    def turns(self, slopes: Exact, balls: Array) -> tuple[Index, Array]:
        """The slopes that the derivative ever equals, and for each a t: it does so nowhere but at -t or t."""
        if n := self.exponent:
            at = np.flatnonzero((slopes.num != 0) | (n > 0))
            return at, abs(balls[at] / arb(n)) ** (_ONE / (n - 1))
        steepest = Exact.of([fmpq(1, 4) if self.name == "sigmoid" else 1])
        at = np.flatnonzero(slopes.positive() & ~(slopes - steepest).positive())
        if self.name == "sigmoid":
            return at, _acosh(_ONE / 2 / balls[at] - _ONE)
        if self.name == "tanh":
            return at, _acosh(arb(2) / balls[at] - _ONE) / arb(2)
        return at, (_ONE / balls[at] - _ONE) ** (_ONE / 2)


@lru_cache(KEPT)
def _graph(curve: Curve, points: Exact) -> Array:
    """Two rows of balls: the points, and the curve there."""
    with ctx.workprec(PRECISION):
        return np.stack([z := _balls(points), curve.of(z)])


@lru_cache(KEPT)
def _beyond(curve: Curve, points: Exact, sign: int) -> Exact:
    """One unit of the grid beyond the nearest point of the grid. The value at 0 is exact."""
    with ctx.workprec(PRECISION):
        units = _graph(curve, points)[1] * arb(2**GRID)
        nearest = _middle(units + _ONE / 2)
        if not (abs(units - nearest) < _ONE).all():
            raise InvalidCertificate("curve.domain", f"{curve.name} cannot be enclosed at an interval's end")
    bottom, top = (level << GRID for level in S_SHAPED[curve.name])
    return Exact((nearest + sign * (points.num != 0)).clip(bottom, top), 2**GRID)


def _balls(values: Exact) -> Array:
    return np.asarray(_arb(values.num) / arb(values.den))


PRODUCT = Curve("product")
