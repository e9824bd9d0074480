"""Compares split conformal prediction with MAPIE and crepes: python benchmarks/conformal_peers.py

It needs `pip install mapie crepes`. Each tool gets the same doubles and the same decimal level. The judge is
the definition, computed here in fractions: the threshold is the ceil((n + 1)(1 - alpha))-th smallest score,
and a region holds each label whose score is at most that. Interval ends may differ from it by rounding.
`Refuses (infinite)` is an error where the threshold is infinite. The status is 1 if crownproof is ever wrong.
With --time, each tool calibrates on 10^6 residuals instead.
"""

import argparse
import logging
import math
import time
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass
from fractions import Fraction
from importlib.metadata import version
from itertools import product

import numpy as np
from crepes import ConformalClassifier, ConformalRegressor
from crepes.extras import hinge
from mapie.classification import SplitConformalClassifier
from mapie.conformity_scores import ResidualNormalisedScore
from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

import crownproof

SIZES = [5, 9, 10, 19, 20, 39, 50, 99, 100, 149, 199, 500, 999, 1000]
ALPHAS = ["0.01", "0.05", "0.059", "0.1", "0.18", "0.2", "0.25", "0.3", "0.45", "0.5", "0.7"]
ROLES = {"absolute": ["prediction"], "normalised": ["prediction", "scale"], "quantile": ["lower", "upper"]}
SCORES = [*ROLES, "absolute by group", "lac", "lac by class"]
VERDICTS = ["right", "too large", "too small", "refuses", "refuses (infinite)"]
CLASSES, NEW, ROUNDING = np.arange(3), 20, 1e-12


@dataclass(frozen=True)
class Case:
    score: str
    by: str  # "group", "class" or ""
    alpha: str
    old: dict[str, np.ndarray]
    new: dict[str, np.ndarray]

    @property
    def confidence(self) -> float:
        """As a user would type it: 0.3, and not 1 - 0.7."""
        return float(1 - Fraction(self.alpha))


def make_case(name: str, size: int, alpha: str) -> Case:
    """Each group or class has `size` rows. Sets are also asked for just around every calibration score."""
    rng, (score, _, by) = (
        np.random.default_rng([size, *Fraction(alpha).as_integer_ratio()]),
        name.partition(" by "),
    )
    rows = size * (len(CLASSES) if by else 1)
    labels = np.arange(rows) % len(CLASSES)
    if score == "lac":
        own = (rng.choice(2**19, rows, replace=False) * 2 + 1) / 2**20  # so that doubles add them exactly
        around = np.concatenate([own - 2**-21, own + 2**-21])
        new = probabilities(around, np.tile(labels, 2))
        return Case(score, by, alpha, {"p": probabilities(own, labels), "label": labels}, {"p": new})
    old = regression(rng, rows) | {"group": labels}
    return Case(score, by, alpha, old, regression(rng, NEW) | {"group": np.arange(NEW) % len(CLASSES)})


def probabilities(own: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.where(labels[:, None] == CLASSES, own[:, None], (1 - own[:, None]) / 2)


def regression(rng: np.random.Generator, rows: int) -> dict[str, np.ndarray]:
    centre, scale = rng.normal(size=rows), rng.uniform(0.5, 2, rows)
    columns = {"prediction": centre, "scale": scale, "lower": centre - scale, "upper": centre + scale}
    return columns | {"label": rng.normal(centre, scale)}


def by_definition(case: Case) -> np.ndarray:
    old, new = (
        {name: np.vectorize(Fraction)(c.astype(object)) for name, c in t.items()}
        for t in (case.old, case.new)
    )
    if case.score == "lac":
        groups = case.old["label"]
        scores = 1 - old["p"][np.arange(len(groups)), groups]
    elif case.score == "quantile":
        groups, scores = old["group"], np.maximum(old["lower"] - old["label"], old["label"] - old["upper"])
    else:
        groups, scores = old["group"], abs(old["label"] - old["prediction"])
        scores = scores / old["scale"] if case.score == "normalised" else scores

    def threshold(group: int) -> Fraction | float:
        ordered = [*sorted(scores[groups == group] if case.by else scores), math.inf]
        return ordered[math.ceil(len(ordered) * (1 - Fraction(case.alpha))) - 1]

    limits = np.array([threshold(group) for group in CLASSES])
    if case.score == "lac":
        return 1 - new["p"] <= limits
    reach = limits[case.new["group"]] * (new["scale"] if case.score == "normalised" else 1)
    low, high = (new["lower"], new["upper"]) if case.score == "quantile" else [new["prediction"]] * 2
    return np.column_stack([low - reach, high + reach])


def by_crownproof(case: Case) -> np.ndarray:
    group = {"": None, "group": "group", "class": "label"}[case.by]
    found = crownproof.conformal(case.old, alpha=case.alpha, score=case.score, group=group)
    if case.score == "lac":
        return found.sets(case.new["p"])
    predictions = [case.new[role] for role in ROLES[case.score]]
    return np.column_stack(found.intervals(*predictions, group=case.new["group"] if group else None))


def by_crepes(case: Case) -> np.ndarray | None:
    old, new = case.old, case.new
    if case.score == "quantile":
        return None
    if case.score == "lac":
        scores, bins = hinge(old["p"], CLASSES, old["label"]), old["label"] if case.by else None
        fitted, options = ConformalClassifier().fit(scores, bins), {"confidence": case.confidence}
        columns = [
            fitted.predict_set(column, np.full(len(column), label), smoothing=False, **options)
            for label, column in enumerate(hinge(new["p"]).T)
        ]
        return np.column_stack(columns).astype(bool)

    def extras(table: dict[str, np.ndarray]) -> tuple[np.ndarray | None, np.ndarray | None]:
        return table["scale"] if case.score == "normalised" else None, table["group"] if case.by else None

    fitted = ConformalRegressor().fit(old["label"] - old["prediction"], *extras(old))
    return fitted.predict_int(new["prediction"], *extras(new), confidence=case.confidence)


class Column(RegressorMixin, BaseEstimator):
    """A fitted model whose prediction is one of its inputs."""

    fitted_ = True

    def __init__(self, place: int) -> None:
        self.place = place

    def fit(self, x: np.ndarray, y: np.ndarray) -> "Column":
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        return x[:, self.place]

    def __sklearn_is_fitted__(self) -> bool:
        return True


class Probabilities(ClassifierMixin, Column):
    classes_ = CLASSES

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return x

    def predict(self, x: np.ndarray) -> np.ndarray:
        return x.argmax(axis=1)


def by_mapie(case: Case) -> np.ndarray | None:
    if case.by:
        return None
    options = {"confidence_level": case.confidence, "prefit": True}
    if case.score == "lac":
        fitted = SplitConformalClassifier(Probabilities(0), conformity_score="lac", **options)
        return fitted.conformalize(case.old["p"], case.old["label"]).predict_set(case.new["p"])[1][..., 0]
    old, new = (np.column_stack([t[role] for role in ROLES[case.score]]) for t in (case.old, case.new))
    if case.score == "quantile":
        fitted = ConformalizedQuantileRegressor([Column(0), Column(1), Column(0)], **options)
        settings = {"symmetric_correction": True}
    else:
        score = "absolute" if case.score == "absolute" else ResidualNormalisedScore(Column(1), prefit=True)
        fitted, settings = SplitConformalRegressor(Column(0), conformity_score=score, **options), {}
    fitted.conformalize(old, case.old["label"])
    return fitted.predict_interval(new, allow_infinite_bounds=True, **settings)[1][..., 0]


TOOLS = {"crownproof": by_crownproof, "MAPIE": by_mapie, "crepes": by_crepes}


def judge(found: np.ndarray, exact: np.ndarray, slack: float) -> str:
    """A region that is too small voids the guarantee. One that is too large only wastes it."""
    if found.dtype == bool:
        small, large = (exact & ~found).any(), (found & ~exact).any()
    else:
        ours, true = found * [-1, 1], exact * [-1, 1]
        small, large = (ours + slack < true).any(), (ours - ROUNDING > true).any()
    return "too small" if small else "too large" if large else "right"


def compare() -> int:
    cases: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    reasons: Counter[str] = Counter()
    for score, size, alpha in product(SCORES, SIZES, ALPHAS):
        exact = by_definition(case := make_case(score, size, alpha))
        for tool, run in TOOLS.items():
            try:
                if (found := run(case)) is None:
                    continue
                verdict = judge(found, exact, 0 if tool == "crownproof" else ROUNDING)
            except ValueError as error:
                reasons[f"{tool}: {' '.join(str(error).split())}"] += 1
                verdict = "refuses (infinite)" if (size + 1) * Fraction(alpha) < 1 else "refuses"
            cases[score, tool][verdict].append(f"({size}, {alpha})")

    print(
        "| Score | Tool | "
        + " | ".join(map(str.capitalize, VERDICTS))
        + " |\n|---|---|"
        + "--:|" * len(VERDICTS)
    )
    for (score, tool), found in cases.items():
        print(f"| {score} | {tool} | " + " | ".join(str(len(found[each])) for each in VERDICTS) + " |")
    print("\nThe (n, alpha) at which a tool departs from the definition:")
    for ((score, tool), found), verdict in product(cases.items(), VERDICTS[1:-1]):
        if found[verdict]:
            print(f"{score}, {tool}, {verdict}: {' '.join(found[verdict])}")
    print("\nRefusals:", *(f"{count} from {reason}" for reason, count in reasons.items()), sep="\n")
    return int(any(cases[score, "crownproof"][each] for score in SCORES for each in VERDICTS[1:]))


def measure(rows: int, repeats: int = 5) -> None:
    """From arrays of predictions and labels to the first intervals. Only crownproof checks a record too."""
    rng = np.random.default_rng(0)
    old, new = ({name: regression(rng, n)[name] for name in ("prediction", "label")} for n in (rows, NEW))
    case = Case("absolute", "", "0.1", old, new)
    print(f"| Tool | Seconds on {rows:,} residuals, median of {repeats} | Threshold |\n|---|--:|--:|")
    for tool, run in TOOLS.items():
        seconds = []
        for _ in range(repeats):
            start, (low, high) = time.perf_counter(), run(case)[0]
            seconds.append(time.perf_counter() - start)
        print(f"| {tool} | {np.median(seconds):.3f} | {(high - low) / 2:.9f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("--time", action="store_true", help="time the calibration instead")
    parser.add_argument("--rows", type=int, default=10**6, help="residuals to time; default 10^6")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    print(f"crownproof {crownproof.__version__}, MAPIE {version('mapie')}, crepes {version('crepes')}\n")
    raise SystemExit(measure(args.rows) if args.time else compare())
