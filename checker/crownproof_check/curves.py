"""Units that are not piecewise linear: their ranges, and the lines that bound them.

Sigmoid, tanh and atan are only ever enclosed, in Arb's balls. A comparison of balls is true only if it is
true of all their points, so each test here is written to accept on `True` alone.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from flint import arb, ctx, fmpq

from . import limits
from .errors import InvalidCertificate
from .exact import Exact, Index, Mask, maximum, minimum

GRID, PRECISION = 64, 128
S_SHAPED: dict[str, Callable[[arb], arb]] = {
    "sigmoid": lambda z: 1 / (1 + (-z).exp()),
    "tanh": arb.tanh,
    "atan": arb.atan,
}
ASYMPTOTES = {"sigmoid": (0, 1), "tanh": (-1, 1), "atan": (-2, 2)}  # or numbers beyond them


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
            with ctx.workprec(PRECISION):
                return self._beyond(low, -1), self._beyond(high, 1)
        if self.name == "product":
            values = [x * partners(y) for x in (low, high) for y in (low, high)]
        else:
            nearest_zero = minimum(low.relu(), high)
            if self.exponent < 0 and not (nearest_zero.num != 0).all():
                raise InvalidCertificate("curve.domain", "a divisor's interval holds 0")
            values = [
                Exact.of([z**self.exponent for z in end.rationals()]) for end in (low, high, nearest_zero)
            ]
        if max(each.height() for each in values) > limits.CONSTANT_BITS:
            raise InvalidCertificate("curve.domain", f"a value grows beyond {limits.CONSTANT_BITS:,} bits")
        return reduce(minimum, values), reduce(maximum, values)

    def _beyond(self, points: Exact, sign: int) -> Exact:
        """One unit of the grid beyond the nearest point of the grid. The value at 0 is exact."""
        function, (bottom, top), units = S_SHAPED[self.name], ASYMPTOTES[self.name], []
        for z in points.rationals():
            value = function(arb(z)) * 2**GRID
            nearest = ((2 * value.mid() + 1) / 2).mid().floor().unique_fmpz()
            if nearest is None or not abs(value - nearest) < 1:
                raise InvalidCertificate(
                    "curve.domain", f"{self.name} cannot be enclosed at an interval's end"
                )
            units.append(min(max(int(nearest) + (sign if z else 0), bottom << GRID), top << GRID))
        return Exact(np.array(units, dtype=object), 2**GRID)

    def bounded_by(self, line: Line, sign: int, at: Index, low: Exact, high: Exact) -> Mask:
        """For each variable in `at`, whether sign * (a - its line) >= 0 throughout the box."""
        if self.name == "product":  # it is affine in each operand, so it is least at a corner
            gaps = [
                (x * (y - line.slope) - line.across * y - line.offset) * Exact.of([sign])
                for x in (low[at], high[at])
                for y in (partners(low)[at], partners(high)[at])
            ]
            return ~reduce(minimum, gaps).negative()
        function = S_SHAPED.get(self.name, lambda z: z**self.exponent)

        def holds(slope: fmpq, offset: fmpq, first: fmpq, last: fmpq) -> bool:
            points, k, c = [arb(first), arb(last)], arb(slope), arb(offset)
            if (turn := self._turn(slope)) is not None:
                points += [z for z in (-turn, turn) if not (z < points[0] or z > points[1])]
            return all(function(z) >= k * z + c if sign > 0 else function(z) <= k * z + c for z in points)

        with ctx.workprec(PRECISION):
            columns = (part.rationals() for part in (line.slope, line.offset, low[at], high[at]))
            return np.array(list(map(holds, *columns)))

    def _turn(self, slope: fmpq) -> arb | None:
        """t such that the derivative equals the slope nowhere but at -t or t; None if it never does."""
        n = self.exponent
        if self.name == "power" and n > 1:
            return arb(abs(slope) / n).root(n - 1) if slope else arb(0)
        if self.name == "power":
            return arb(abs(n / slope)).root(1 - n) if slope else None
        if not 0 < slope <= (fmpq(1, 4) if self.name == "sigmoid" else 1):
            return None
        if self.name == "atan":
            return arb(1 / slope - 1).sqrt()
        return arb(1 / (2 * slope) - 1).acosh() if self.name == "sigmoid" else arb(2 / slope - 1).acosh() / 2


PRODUCT = Curve("product")
