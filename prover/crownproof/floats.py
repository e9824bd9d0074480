"""Tensors of floats, rounded in a chosen direction."""

import math

import torch
from torch import Tensor

from crownproof_check.context import Box

from .doubles import to_floats

VALUE_BITS = 30  # with coefficients of 29 bits, the checker's products stay in machine words
FINEST_GRID = 200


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
