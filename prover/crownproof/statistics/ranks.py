"""The rank that conformal prediction asks for, and the exact score of that rank."""

from collections import Counter

import numpy as np
from flint import fmpq

from crownproof_check.statistics.conformal import covers
from crownproof_check.statistics.scores import Scores

from ..doubles import to_floats
from .numbers import least

NEAR = 2**-48  # doubles are much nearer than this to the scores
RANGE = 1e100


def rank_of(samples: int, alpha: fmpq, doubt: fmpq) -> int:
    return least(lambda rank: covers(rank, samples, alpha, doubt), 1, samples + 1)


def score_of_rank(scores: Scores, rank: int) -> fmpq | None:
    """Doubles narrow it down to a few candidates, unless they overflow or underflow."""
    top, bottom = scores.top, scores.bottom
    if rank > len(top):
        return None
    below, rows = 0, np.arange(len(top))
    over, under = to_floats(top), 1.0 if bottom is None else to_floats(bottom)
    if np.max(abs(over)) < RANGE and 1 / RANGE < np.min(under) <= np.max(under) < RANGE:
        rough = over / under
        pivot = np.partition(rough, rank - 1)[rank - 1]
        margin = abs(pivot) * NEAR + 1 / RANGE
        low = rough < pivot - margin
        below, rows = int(low.sum()), np.flatnonzero(~low & (rough <= pivot + margin))
    bottoms = [1] * len(rows) if bottom is None else bottom.num[rows].tolist()
    unit = fmpq(1 if bottom is None else bottom.den, top.den)
    pairs = Counter(zip(top.num[rows].tolist(), bottoms, strict=True))
    ordered = sorted((unit * p / q, count) for (p, q), count in pairs.items())
    score: fmpq = ordered[np.searchsorted(np.cumsum([count for _, count in ordered]), rank - below)][0]
    return score
