"""Split conformal prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from flint import fmpq
from numpy.typing import ArrayLike

from crownproof_check.errors import InputError
from crownproof_check.exact import Array, Exact, Mask
from crownproof_check.onnx_reader import read_network
from crownproof_check.statistics.decimals import up
from crownproof_check.statistics.evidence import Evidence
from crownproof_check.statistics.records import Conformal, Threshold, number
from crownproof_check.statistics.scores import predictions_of, scores_of
from crownproof_check.statistics.table import Table, key

from . import regions
from .claim import HEAD, Claim, checked
from .data import Data, File, array_of, named, table_of
from .numbers import Number, float_up, level, spell
from .ranks import rank_of, score_of_rank
from .samples import doubt_of, enough
from .score_choice import choose_score


@dataclass(frozen=True)
class Calibration(Claim):
    """Floats are rounded up. The record has the exact thresholds."""

    threshold: float  # the largest of `thresholds`
    thresholds: dict[str, float]  # by group, in lower case; "" if there are no groups
    needed: int  # rows that a finite threshold takes

    @property
    def _record(self) -> Conformal:
        assert isinstance(self.checked.record, Conformal)
        return self.checked.record

    @property
    def answer(self) -> str:
        def shown(each: Threshold) -> str:
            return up(number(each.threshold)) if each.threshold else "inf"

        stated, short = self._record.thresholds, f"{self.needed} samples would be enough"
        worst = max(stated, key=lambda each: (each.threshold is None, number(each.threshold or "0")))
        if self._record.group is None:
            return shown(worst) + ("" if worst.threshold else f"\n{short}; there are {worst.samples}")
        lines = [
            f"{e.group!r}: {shown(e)}" + ("" if e.threshold else f" ({short}; there are {e.samples})")
            for e in stated
        ]
        return "\n".join([shown(worst), *lines])

    def intervals(self, *predictions: ArrayLike, group: ArrayLike | None = None) -> tuple[Array, Array]:
        """The lower and upper ends, rounded outward.

        Pass the prediction; or the prediction and its scale; or the lower and upper quantile.
        """
        arrays = [_floats(each) for each in predictions]
        _match(*arrays, group)
        return regions.intervals(self._record.score.kind, arrays, self._thresholds_for(group))

    def sets(
        self, probabilities: ArrayLike, *, uniform: ArrayLike | None = None, group: ArrayLike | None = None
    ) -> Mask:
        """For each row of probabilities, which classes are in its set."""
        score = self._record.score
        _match(_floats(probabilities)[..., 0], uniform, group)
        by_class = score.label is not None and self._record.group == score.label
        limits = self._thresholds_for(score.classes) if by_class else self._thresholds_for(group)[..., None]
        return regions.sets(
            score, _floats(probabilities), None if uniform is None else _floats(uniform), limits
        )

    def _thresholds_for(self, group: ArrayLike | None) -> Array:
        """A group that was not calibrated has an infinite threshold."""
        if (group is None) != (self._record.group is None):
            raise InputError("give each row's group if the calibration had groups, and not otherwise")
        labels, places = np.unique(
            np.asarray("" if group is None else group).astype(str), return_inverse=True
        )
        return np.asarray(np.array([self.thresholds.get(key(label), np.inf) for label in labels])[places])


def _match(*arrays: Any) -> None:
    """A column beside a vector would be broadcast, and pair each row with every other."""
    if len(shapes := set(map(np.shape, arrays)) - {(), (1,)}) > 1:
        raise InputError(f"the arrays must have one entry for each row, but their shapes are {shapes}")


def _floats(values: ArrayLike) -> Array:
    array = array_of(values, "a prediction").astype(np.float64)
    if not np.isfinite(array).all():
        raise InputError("a prediction is not a finite number")
    return array


def _refuse_improbable(table: Table, columns: list[str]) -> None:
    """Logits would give a sound threshold too, but not the score that was asked for."""
    values = table.numbers(columns)
    outside = values.negative() | (values - Exact.of([fmpq(1001, 1000)])).positive()
    for row, column in np.argwhere(outside.T)[:1]:
        where = f"{table.source}: row {table.rows[row]}, column {columns[column]!r}"
        raise InputError(f"{where} is not a probability from 0 to 1; for logits, take the softmax first")


def conformal(
    data: Data, *, alpha: Number, score: str | None = None, confidence: Number | None = None,
    group: str | None = None, columns: str | Sequence[str] | None = None, label: str | None = None,
    network: File | None = None, penalty: Number | None = None, free_ranks: int | None = None,
) -> Calibration:  # fmt: skip
    """The threshold that a new row's score stays within, with probability at least 1 - alpha.

    `data` is a file, an array of scores, or a mapping from column names to arrays. With `confidence`, the
    guarantee holds for these very data, with that confidence. `group` names a column to calibrate by.
    With `network`, the columns are its inputs and its exact outputs are the predictions.
    """
    risk, doubt, table = level(alpha, "alpha"), doubt_of(confidence), table_of(data)
    model = None if network is None else read_network(Path(network))
    evidence = Evidence([table], [model] if model else [])
    chosen, group = (
        choose_score(table, score, columns, label, model, penalty, free_ranks),
        group and named([group])[0],
    )
    scores, groups = scores_of(chosen, predictions_of(chosen, table, evidence), table), table.groups(group)
    if chosen.classes and not model:
        _refuse_improbable(table, chosen.columns)
    ranks = {size: rank_of(size, risk, doubt) for size in set(map(len, groups.values()))}
    found: dict[str, fmpq | None] = {
        name: score_of_rank(scores[rows], ranks[len(rows)]) for name, rows in groups.items()
    }
    stated = [
        Threshold(
            group=name,
            samples=len(groups[name]),
            rank=ranks[len(groups[name])],
            threshold=None if value is None else spell(value),
        )
        for name, value in found.items()
    ]
    record = Conformal(
        **HEAD, data=table.digest, alpha=spell(risk), confidence=spell(1 - doubt) if doubt else None,
        score=chosen, group=group, thresholds=stated,
    )  # fmt: skip
    floats = {name: float_up(value) for name, value in found.items()}
    accepted = checked(record, evidence, [Path(network)] if network else [])
    return Calibration(accepted, max(floats.values()), floats, enough(risk, doubt))
