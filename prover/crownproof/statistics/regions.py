"""Prediction intervals and sets, in doubles. Rounding only ever makes them larger."""

from collections.abc import Sequence

import numpy as np

from crownproof_check.errors import InputError
from crownproof_check.exact import Array, Mask
from crownproof_check.statistics.records import Score, number
from crownproof_check.statistics.scores import PREDICTIONS, ROLES

from ..doubles import to_float

ROUNDING = 2.0**-50


def intervals(kind: str, predictions: Sequence[Array], threshold: Array) -> tuple[Array, Array]:
    if kind not in PREDICTIONS:
        raise InputError(f"the score `{kind}` gives sets, not intervals")
    if kind == "given":
        raise InputError("intervals need a calibration on predictions and labels, not on given scores")
    if len(predictions) != PREDICTIONS[kind]:
        raise InputError(f"the score `{kind}` takes: {ROLES[kind]}")
    low = high = predictions[0]
    if kind == "quantile":
        high = predictions[1]
    if kind == "normalised":
        if not (predictions[1] > 0).all():
            raise InputError("each scale must be positive")
        threshold = np.nextafter(threshold * predictions[1], np.inf)
    return -_sum_up(-low, threshold), _sum_up(high, threshold)


def _sum_up(a: Array, b: Array) -> Array:
    """a + b, rounded up. Subtracting the larger term again is exact, and shows which way it was rounded."""
    with np.errstate(invalid="ignore"):
        total = a + b
        return np.where((total - a < b) | (total - b < a), np.nextafter(total, np.inf), total)


def sets(score: Score, probabilities: Array, uniform: Array | None, limits: Array) -> Mask:
    count = len(score.classes)
    if not count:
        raise InputError(f"sets need a calibration on class probabilities, not the score `{score.kind}`")
    if probabilities.shape[-1] != count:
        raise InputError(f"each row needs {count} probabilities, not {probabilities.shape[-1]}")
    if (uniform is None) != (score.uniform is None):
        raise InputError(
            "give each row a fresh `uniform` if the calibration had that column, and not otherwise"
        )
    scores, size = 1 - probabilities, 1 + abs(probabilities)
    if score.kind == "aps":
        order = np.argsort(-probabilities, axis=-1)
        falling = np.take_along_axis(probabilities, order, -1)
        fresh = np.diff(falling, axis=-1, prepend=np.inf) < 0
        above = np.maximum.accumulate(np.where(fresh, np.arange(count), 0), axis=-1)  # tied classes share it
        sums = np.insert(falling.cumsum(-1), 0, 0, axis=-1)
        own = falling * (1 if uniform is None else uniform[..., None])
        late = to_float(number(score.penalty)) * np.maximum(above + 1 - score.free_ranks, 0)
        scores = np.take_along_axis(np.take_along_axis(sums, above, -1) + own + late, order.argsort(-1), -1)
        size = count * (abs(falling) + abs(own) + late / count).sum(-1, keepdims=True)
    return np.asarray(scores <= limits + ROUNDING * size)
