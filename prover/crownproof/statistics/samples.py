"""How many samples a guarantee needs."""

from collections.abc import Callable

from flint import fmpq

from crownproof_check import limits
from crownproof_check.errors import InputError
from crownproof_check.statistics.conformal import covers
from crownproof_check.statistics.scenario import a_priori
from crownproof_check.statistics.tails import hoeffding_holds

from .numbers import Number, least, level, whole


def scenario_samples(*, epsilon: Number, beta: Number, dimension: int, discard: int = 0) -> int:
    """The least number of samples with which a design breaks at most `epsilon`, with confidence 1 - beta."""
    risk, doubt = level(epsilon, "epsilon"), level(beta, "beta")
    d, k = whole(dimension, "the dimension", 1), whole(discard, "the number to discard", 0)
    if k * d > limits.SAMPLES // 2**10:
        raise InputError("the dimension and the number to discard are too large")
    return _fewest(lambda samples: a_priori(samples, d, k, risk, doubt))


def hoeffding_samples(*, tolerance: Number, alpha: Number, attempts: int = 1) -> int:
    """The trials after which the true rate is at least the observed one less `tolerance`, in each attempt."""
    gap, share = level(tolerance, "the tolerance"), level(alpha, "alpha") / whole(attempts, "attempts", 1)
    return _fewest(lambda trials: hoeffding_holds(gap, trials, share))


def conformal_samples(*, alpha: Number, confidence: Number | None = None, steps: int = 1) -> int:
    """The least number of rows that gives a finite threshold, at each of `steps` under a union bound."""
    count = whole(steps, "the number of steps", 1)
    return enough(level(alpha, "alpha") / count, doubt_of(confidence) / count)


def doubt_of(confidence: Number | None) -> fmpq:
    return fmpq(0) if confidence is None else 1 - level(confidence, "the confidence")


def enough(alpha: fmpq, doubt: fmpq) -> int:
    return _fewest(lambda samples: covers(samples, samples, alpha, doubt))


def _fewest(holds: Callable[[int], bool]) -> int:
    high = 1
    while not holds(high):
        if (high := 2 * high) > limits.SAMPLES:
            raise InputError(f"these levels need more than {limits.SAMPLES:,} samples")
    return least(holds, high // 2 + 1, high)
