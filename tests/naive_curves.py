"""The naive checker's curves, written from certs/SPEC.md alone, with mpmath in the place of Arb."""

from fractions import Fraction
from typing import NamedTuple

import mpmath

mp = mpmath.mp.clone()
mp.prec = 1000
FUNCTIONS = {"sigmoid": mp.sigmoid, "tanh": mp.tanh, "atan": mp.atan}
CLAMPS = {"sigmoid": (0, 1), "tanh": (-1, 1), "atan": (-2, 2)}
FLAT = 300  # beyond it sigmoid and tanh move by less than 2^-400, and 1000 bits would round them to 1
UNIT = Fraction(1, 2**64)


def approximate(function, value):
    result = function(mp.mpf(value.numerator) / value.denominator)
    mantissa, exponent = abs(result).man_exp
    return (-1 if result < 0 else 1) * int(mantissa) * Fraction(2) ** int(exponent)


def clamp(value, low, high):
    return Fraction(min(max(value, low), high))


def partner(i, size):
    return (i + size // 2) % size


class Curve(NamedTuple):
    name: str
    exponent: int

    def f(self, z, other=None):
        """Exact for a power or a product, and otherwise good to 400 bits."""
        if self.name == "product":
            return z * other
        if self.name == "power":
            return Fraction(z) ** self.exponent
        return approximate(FUNCTIONS[self.name], z if self.name == "atan" else clamp(z, -FLAT, FLAT))

    def defined(self, low, high):
        bits = max(part.bit_length() for end in (low, high) for part in end.as_integer_ratio())
        small = self.name in FUNCTIONS or bits * abs(self.exponent or 2) <= 2**17
        return small and (self.exponent >= 0 or 0 not in (low, high, clamp(0, low, high)))

    def range(self, side, other):
        if self.name in FUNCTIONS:
            return tuple(
                clamp(round(self.f(z) / UNIT) * UNIT + (margin if z else 0), *CLAMPS[self.name])
                for z, margin in zip(side, (-UNIT, UNIT), strict=True)
            )
        if self.name == "power":
            values = [self.f(z) for z in (*side, clamp(0, *side))]
        else:
            values = [z * w for z in side for w in other]
        return min(values), max(values)

    def turn(self, k):
        """The t of the specification, if there is one."""
        n = self.exponent
        match self.name:
            case "sigmoid" if 0 < k <= Fraction(1, 4):
                return approximate(mp.acosh, 1 / (2 * k) - 1)
            case "tanh" if 0 < k <= 1:
                return approximate(mp.acosh, 2 / k - 1) / 2
            case "atan" if 0 < k <= 1:
                return approximate(mp.sqrt, 1 / k - 1)
            case "power" if n > 1:
                return approximate(lambda x: mp.root(x, n - 1), abs(k) / n)
            case "power" if k:
                return approximate(lambda x: mp.root(x, 1 - n), abs(n / k))
        return None

    def gaps(self, side, other, slope, across):
        """a - slope * z - across * z' at each point where a line is compared with the curve."""
        if self.name == "product":
            return [z * w - slope * z - across * w for z in side for w in other]
        t = self.turn(Fraction(slope))
        inside = [] if t is None else [z for z in (-t, t) if side[0] <= z <= side[1]]
        return [self.f(z) - slope * z for z in (*side, *inside)]
