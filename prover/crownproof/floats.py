"""Crossings between the checker's exact numbers and floats."""

import math
import sys

import numpy as np
import torch
from flint import fmpq
from torch import Tensor

from crownproof_check.context import Box
from crownproof_check.exact import Array, Exact

VALUE_BITS = 30  # with coefficients of 29 bits, the checker's products stay in machine words
FINEST_GRID = 200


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


def to_rational(value: float) -> fmpq:
    return fmpq(*value.as_integer_ratio())


def round_down(values: Tensor, dtype: torch.dtype) -> Tensor:
    near = values.to(dtype)
    return torch.where(near > values, near.nextafter(near.new_tensor(-math.inf)), near)


def rounded_outward(lower: Tensor, upper: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    return round_down(lower, dtype), 0 - round_down(-upper, dtype)


def enclose(box: Box, like: Tensor) -> tuple[Tensor, Tensor]:
    """Floats outside the box, as rows. A bound keeps its sign, so both sides agree on what is stable."""
    sides = []
    for side in (box.coarse.lower, -box.coarse.upper):
        values = torch.from_numpy(to_floats(side)).to(like.device)
        values = torch.where(values.abs() < 2**53, values, values - values.abs() * 2**-50)
        sides.append(round_down(values, like.dtype)[None])
    return sides[0], 0 - sides[1]


def value_grid(size: float) -> int:
    """The grid for intervals whose ends are at most `size`."""
    return min(max(VALUE_BITS - math.frexp(size)[1], 0), FINEST_GRID) if math.isfinite(size) else 0


def floor_to_grid(values: Tensor, grid: int) -> Tensor:
    """The result is a float of the same type, since the grid either holds a float already or is coarser."""
    return ((values.double() * 2.0**grid).floor() * 2.0**-grid).to(values.dtype)
