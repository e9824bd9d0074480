"""Two more ways to read a model: as any execution in float32, and as one that is fixed bit for bit."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np
from flint import fmpq

from . import limits
from .affine import Affine, Block, Builder, drifted, view
from .exact import Exact
from .network import PADDING, Error

DIGITS, LEAST, OVERFLOW = 24, 149, 128  # a float32 has 24 bits, is a multiple of 2^-149 and is below 2^128
UNDERFLOW = 56  # for each rounding, all that is flushed to zero changes the result by at most 2^-56
LARGEST_SUM = 120  # the magnitudes of the constants in one sum add up to at most 2^120
SCALE_ROUNDINGS = 10  # in working out and applying the scale of a BatchNormalization


def _nearest(top: int, bottom: int) -> int:
    """top / bottom rounded to the nearest float32, with ties to even, in units of 2^-149."""
    quarters, rest = divmod(abs(top) << LEAST + 2, bottom)
    shift = max(quarters.bit_length() - DIGITS, 2)
    quarters |= rest > 0  # so that what was not a tie does not become one
    units = (quarters + (1 << shift - 1) - 1 + (quarters >> shift & 1)) >> shift << shift - 2
    if units >> LEAST + OVERFLOW:
        raise ValueError("a value overflows float32")
    return units if top > 0 else -units


_each_nearest = np.frompyfunc(lambda num, den: _nearest(int(num.numerator), int(num.denominator) * den), 2, 1)


def nearest(values: Exact) -> Exact:
    return Exact(_each_nearest(values.num.astype(object), np.array([values.den], object)), 2**LEAST)


def nearest_number(value: fmpq) -> fmpq:
    return fmpq(_nearest(int(value.p), int(value.q)), 2**LEAST)


class AnyOrder(Builder):
    """Each layer is a sum of products of exact values, and its error covers every order of summation."""

    arithmetic, digits = "float32", DIGITS

    def factor(self, x: Affine) -> Affine:
        if not x.terms:
            _within_range(x.offset)
        return self.layer(x) if x.terms and (x.drift or not x.is_view or (x.offset.num != 0).any()) else x

    def rounded(self, x: Affine, count: int = 1) -> Affine:
        """A result is never a constant, since it is not known exactly. It gets a term that reads nothing."""
        return drifted(replace(x, terms=x.terms or view(0, np.full(x.shape, PADDING)).terms), count)

    def approximate(self, x: Affine, exact: bool) -> Affine:
        return self.rounded(x, SCALE_ROUNDINGS)

    def sum(self, x: Affine, y: Affine) -> Affine:
        return self.rounded(self.add(drifted(x, 0), drifted(y, 0)))

    def sums(self, x: Affine, blocks: Sequence[Block], shape: tuple[int, ...]) -> Affine:
        counts = np.ones(prod(shape), np.int64)
        for weights, reads, writes in blocks:
            _within_range(weights)
            counts[writes] += len(reads)
        return drifted(self.linear(self.factor(x) if x.terms else self.layer(x), blocks, shape), counts)

    def error(self, x: Affine) -> Error | None:
        if (error := super().error(x)) is None or x.drift is None:
            return None
        if (x.drift.sizes - Exact.of([2**LARGEST_SUM])).positive().any():
            raise ValueError(f"in float32, the constants in a sum must add up to at most 2^{LARGEST_SUM}")
        return Error(error.share, error.base + Exact(x.drift.counts.reshape(-1, 1), 2**UNDERFLOW))


def _within_range(factors: Exact) -> None:
    if (abs(factors) - Exact.of([limits.FLOAT32_RANGE])).positive().any():
        raise ValueError("in float32, constant factors and the reciprocals of divisors must be at most 2^32")


class LeftToRight(Builder):
    """For constant inputs. Each product is rounded, and each sum is rounded as it grows from the left."""

    arithmetic = "float32"

    def rounded(self, x: Affine, count: int = 1) -> Affine:
        return Affine(x.shape, nearest(x.offset))

    def approximate(self, x: Affine, exact: bool) -> Affine:
        raise ValueError("no order of operations is fixed for it")

    def sums(self, x: Affine, blocks: Sequence[Block], shape: tuple[int, ...]) -> Affine:
        values, result = x.offset.reshape(-1, 1).padded().reshape(-1), Exact.zeros(prod(shape))
        for weights, reads, writes in blocks:
            taps, total = values[reads], result[writes]
            for c in np.flatnonzero((taps.num != 0).any(axis=1)).tolist():
                total = nearest(total + nearest(weights[:, [c]] * taps[[c]]))
            result = result.replace(writes, total)
        return Affine(shape, result)
