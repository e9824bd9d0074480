"""Gaussian noise that anyone can reproduce from a seed, in integers."""

import hashlib
from functools import cache
from typing import Literal

import numpy as np
from flint import ctx, fmpq
from numpy.typing import NDArray

from ..exact import Index
from .tails import normal

CELLS = 256  # in one standard deviation
REACH = 1664  # cells on each side; the tail beyond has less than half a word's share
FINE = 2**16  # steps in a cell
STEPS = CELLS * FINE
Stage = Literal["selection", "votes"]


def words(seed: str, stage: Stage, size: int, start: int, count: int) -> NDArray[np.uint32]:
    """`size` uniform words for each of the samples from `start` on, as rows."""
    key, pairs = hashlib.sha256(f"{stage}:{seed}".encode()).digest(), (size + 1) // 2
    state = {"state": int.from_bytes(key[:16], "little"), "inc": int.from_bytes(key[16:], "little") | 1}
    generator = np.random.PCG64DXSM(0)
    generator.state = generator.state | {"state": state}  # type: ignore[assignment]
    raw = generator.advance(start * pairs).random_raw((count, pairs))
    return np.asarray(raw, "<u8").view("<u4")[:, :size]


@cache
def cuts() -> Index:
    """2^32 Phi(j / CELLS), to the nearest integer, for j from -REACH to REACH."""
    with ctx.workprec(128):
        shares = [normal(fmpq(j, CELLS)) * 2**32 + fmpq(1, 2) for j in range(-REACH, 1)]
        low = np.array([int(str(share.floor().unique_fmpz())) for share in shares])
    return np.append(low, 2**32 - low[-2::-1])


def steps(uniform: NDArray[np.uint32] | Index) -> Index:
    """A normal draw for each word, in steps: the word's cell, and its place among that cell's words."""
    cell = cuts().searchsorted(uniform, side="right") - 1
    first, count = cuts()[cell], np.diff(cuts())[cell]
    return np.asarray((cell - REACH) * FINE + (2 * (uniform - first) + 1) * FINE // (2 * count))
