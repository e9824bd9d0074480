"""Gaussian noise that anyone can reproduce from a seed, in integers."""

import hashlib
from functools import cache
from typing import Literal

import numpy as np
from flint import ctx, fmpq
from numpy.typing import NDArray

from ..exact import Index
from .tails import normal

STEPS = 256  # in one standard deviation
REACH = 1600  # steps on each side; the tail beyond has less than one word's share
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
    """2^32 Phi((j + 1/2) / STEPS), to the nearest integer, for j from -REACH to REACH - 1."""
    with ctx.workprec(128):
        shares = [normal(fmpq(2 * j + 1, 2 * STEPS)) * 2**32 + fmpq(1, 2) for j in range(-REACH, 0)]
        low = np.array([int(str(share.floor().unique_fmpz())) for share in shares])
    return np.append(low, 2**32 - low[::-1])


def steps(uniform: NDArray[np.uint32] | Index) -> Index:
    """A normal draw for each word, rounded to a whole number of steps."""
    return cuts().searchsorted(uniform, side="right") - REACH
