"""Turns batches of tensors into certificate records."""

from itertools import pairwise

import numpy as np
import torch
from flint import fmpq
from torch import Tensor

from crownproof_check.certificate import Number, Numbers, Sparse
from crownproof_check.exact import Exact

JSON_LIMIT = 2**53


def number(value: fmpq | int) -> Number:
    return int(value.numerator) if value.denominator == 1 and abs(fmpq(value)) < JSON_LIMIT else str(value)


def numbers(values: Exact) -> Numbers:
    """Integers on one scale where that is possible, and fractions otherwise."""
    values = Exact.of(values.rationals())
    scale = values.den.bit_length() - 1
    if values.words and values.den == 2**scale and scale <= 1000 and abs(values.num).max() < JSON_LIMIT:
        return Numbers(values=values.num.tolist(), scale=scale)
    return Numbers(values=[number(value) for value in values.rationals()])


def exact_sparse(entries: dict[int, fmpq]) -> Sparse | None:
    return Sparse(list(entries), values=[number(value) for value in entries.values()]) if entries else None


def ragged(
    mask: Tensor, values: Tensor, scale: int, at: Tensor | None = None
) -> list[tuple[list[int], list[Number]]]:
    """For each row, where the mask is set (or `at` there), and the values there in units of 2^-scale."""
    rows, places = mask.nonzero(as_tuple=True)
    units = (values[rows, places].double() * 2.0**scale).cpu().numpy()
    small = abs(units).max(initial=0) < JSON_LIMIT
    listed: list[Number] = units.astype(np.int64).tolist() if small else [number(int(unit)) for unit in units]
    where = (places if at is None else at.expand(mask.shape)[rows, places]).tolist()
    ends = [0, *mask.sum(1).cumsum(0).tolist()]
    return [(where[start:end], listed[start:end]) for start, end in pairwise(ends)]


def sparse_rows(mask: Tensor, values: Tensor, scale: int, at: Tensor | None = None) -> list[Sparse | None]:
    return [
        Sparse(where, values=units, scale=scale) if where else None
        for where, units in ragged(mask, values, scale, at)
    ]


def quantise(values: Tensor, scale: int) -> Tensor:
    return torch.round(values * 2.0**scale) * 2.0**-scale
