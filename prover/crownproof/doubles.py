"""Crossings between the checker's exact numbers and Python's. They need no torch."""

import sys
from fractions import Fraction

import numpy as np
from flint import fmpq

from crownproof_check.exact import Array, Exact


def to_float(value: fmpq) -> float:
    """The nearest double, or the largest one."""
    try:
        return int(value.p) / int(value.q)
    except OverflowError:
        return sys.float_info.max if value > 0 else -sys.float_info.max


def to_floats(array: Exact) -> Array:
    try:
        return array.num.astype(np.float64) / float(array.den)
    except OverflowError:
        return np.array([to_float(value) for value in array.rationals()]).reshape(array.num.shape)


def to_fraction(value: fmpq) -> Fraction:
    return Fraction(int(value.p), int(value.q))


def to_rational(value: float) -> fmpq:
    return fmpq(*value.as_integer_ratio())
