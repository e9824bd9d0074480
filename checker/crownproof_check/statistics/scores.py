"""Nonconformity scores: how badly each row's predictions fit its label."""

from dataclasses import dataclass

import numpy as np
from flint import fmpq

from ..exact import ONE, Exact, Index, Mask, concatenate, maximum
from .decimals import listing, near
from .evidence import Evidence
from .records import Score, distinct, need, number
from .table import Table

PREDICTIONS = {"given": 1, "absolute": 1, "normalised": 2, "quantile": 2}
FORMULAS = {
    "given": "the model's output",
    "absolute": "|label - prediction|",
    "normalised": "|label - prediction| / scale",
    "quantile": "max(lower - label, label - upper)",
    "lac": "1 - the label's probability",
    "aps": "the probabilities above the label's, plus its own",
}
ROLES = {
    "given": "score",
    "absolute": "prediction",
    "normalised": "prediction, scale",
    "quantile": "lower, upper",
}
ROLES |= dict.fromkeys(["lac", "aps"], "probabilities")
BATCH = 512


@dataclass(frozen=True)
class Scores:
    """top / bottom, where bottom is positive."""

    top: Exact
    bottom: Exact | None = None

    def __getitem__(self, rows: Index) -> "Scores":
        return Scores(self.top[rows], None if self.bottom is None else self.bottom[rows])

    def compare(self, threshold: fmpq) -> tuple[Mask, Mask]:
        """Which are below the threshold, and which are at most it."""
        excess = self.top - Exact.of([threshold]) * (ONE if self.bottom is None else self.bottom)
        return excess.negative(), ~excess.positive()


def predictions_of(score: Score, table: Table, evidence: Evidence) -> Exact:
    """One column for each row of the table."""
    values = table.numbers(score.columns)
    if score.model is None:
        return values
    network = evidence.network(score.model)
    need(len(values) == network.layers[0].size, "score.shape", "the model needs one column for each input")
    batches = [network.evaluate_columns(values[:, i : i + BATCH]) for i in range(0, len(table), BATCH)]
    return concatenate([batch.transpose() for batch in batches]).transpose()


def scores_of(score: Score, predictions: Exact, table: Table) -> Scores:
    count = PREDICTIONS.get(score.kind, len(set(score.classes)))
    fits = len(predictions) == count and len(score.classes) == (0 if score.kind in PREDICTIONS else count)
    fits &= (score.label is None) == (score.kind == "given")
    fits &= score.kind == "aps" or (
        score.uniform is None and not number(score.penalty) and not score.free_ranks
    )
    need(fits, "score.shape", f"these columns, classes and options do not make the score {score.kind}")
    distinct(*score.columns, score.label, score.uniform)
    if score.label is None:
        return Scores(predictions[0])
    if score.classes:
        uniform = ONE if score.uniform is None else table.numbers([score.uniform])[0]
        return Scores(class_scores(score, predictions, _classes(score.label, score.classes, table), uniform))
    label = table.numbers([score.label])[0]
    if score.kind == "quantile":
        return Scores(maximum(predictions[0] - label, label - predictions[1]))
    if score.kind == "absolute":
        return Scores(abs(label - predictions[0]))
    with table.faults():
        for row in np.flatnonzero(~predictions[1].positive())[:1]:
            raise ValueError(f"row {table.rows[row]}: the scale must be positive")
    return Scores(abs(label - predictions[0]), predictions[1])


def class_scores(score: Score, probabilities: Exact, labels: Index, uniform: Exact) -> Exact:
    own = probabilities[labels, np.arange(len(labels))]
    if score.kind == "lac":
        return ONE - own
    above = (probabilities - own).positive()
    late = Exact(1 + above.sum(axis=0) - score.free_ranks).relu()
    return probabilities.only(above).sum() + uniform * own + Exact.of([number(score.penalty)]) * late


def _classes(column: str, classes: list[str], table: Table) -> Index:
    labels, places = np.zeros(len(table), np.int64), {name: i for i, name in enumerate(classes)}
    for label, rows in table.groups(column).items():
        need(
            label in places, "score.class", f"row {table.rows[rows[0]]}: {label!r} is not one of the classes"
        )
        labels[rows] = places[label]
    return labels


def describe(score: Score) -> list[str]:
    if score.kind == "given" and not score.model:
        return [f"score = column {score.columns[0]!r}"]
    formula = FORMULAS[score.kind] + (f" times column {score.uniform!r}" if score.uniform else "")
    if number(score.penalty):
        formula += f", plus {near(number(score.penalty))} for each rank past {score.free_ranks}"
    source = (
        f"the model's exact outputs on {listing(score.columns)}" if score.model else listing(score.columns)
    )
    roles = ROLES[score.kind] + (f" of {listing(score.classes)}" if score.classes else "")
    return [f"score = {formula}", f"{roles}: {source}" + (f"; label: {score.label!r}" if score.label else "")]
