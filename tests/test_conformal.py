"""Thresholds, intervals, sets and regions, against plain fractions."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from conftest import EXAMPLES
from crownproof import InputError, NoClaim, conformal, plan, trajectory
from crownproof_check.statistics.check import check_record

FLOATS = st.floats(allow_nan=False, allow_infinity=False)


def exact_threshold(result):
    return Fraction(result.checked.record.thresholds[0].threshold)


@given(st.lists(st.tuples(FLOATS, FLOATS, FLOATS.filter(lambda scale: scale > 0)), min_size=3))
def test_the_threshold_is_the_exact_order_statistic(rows):
    result = conformal(dict(zip(["prediction", "label", "scale"], np.array(rows).T, strict=True)), alpha=0.25)
    scores = sorted(abs(Fraction(p) - Fraction(y)) / Fraction(s) for p, y, s in rows)
    assert exact_threshold(result) == scores[math.ceil((len(rows) + 1) * 0.75) - 1] <= result.threshold


def test_scores_that_round_to_one_double():
    scores = [Decimal(f"1.{digit:030}") for digit in (5, 1, 9, 3, 7)]
    result = conformal(scores, alpha=0.5)
    assert (exact_threshold(result), result.threshold) == (Fraction(scores[0]), math.nextafter(1, 2))
    assert result.answer == "1.0000000000000000001"


@given(st.floats(-1e300, 1e300), st.floats(0, 1e300))
def test_intervals_are_rounded_outward_by_one_place_at_most(prediction, residual):
    result = conformal({"prediction": [0.0], "label": [residual]}, alpha=0.5)
    (low,), (high,) = result.intervals(prediction)
    assert Fraction(low) <= Fraction(prediction) - Fraction(residual) < math.nextafter(low, math.inf)
    assert Fraction(high) >= Fraction(prediction) + Fraction(residual) > math.nextafter(high, -math.inf)


def test_intervals_of_each_score():
    columns = {
        "label": [1, 2, 7],
        "prediction": [0, 0, 0],
        "scale": [1, 1, 2],
        "lower": [0] * 3,
        "upper": [3] * 3,
    }
    assert np.allclose(conformal(columns, alpha=0.25, score="normalised").intervals([10], [2]), [[3], [17]])
    assert np.array_equal(conformal(columns, alpha=0.5, score="quantile").intervals([0], [5]), [[1], [4]])
    with pytest.raises(InputError, match="suit the scores normalised and quantile"):
        conformal(columns, alpha=0.5)


def test_groups():
    columns = {"prediction": [0] * 7, "label": [1, 2, 3, 10, 20, 30, 5], "site": [*"AAABBBC"]}
    result = conformal(columns, alpha=0.25, group="Site")
    assert result.thresholds == {"a": 3, "b": 30, "c": math.inf}
    assert result.answer == "inf\n'a': 3\n'b': 30\n'c': inf (3 samples would be enough; there are 1)"
    assert result.intervals([0, 0, 0], group=["B", "a", "new"])[1].tolist() == [30, 3, math.inf]
    for options in ({}, {"group": ["a", "b"]}):
        with pytest.raises(InputError, match=r"group|one entry for each row"):
            result.intervals(np.zeros((2, 1)), **options)


@pytest.mark.parametrize(
    "options", [{"score": "lac"}, {"score": "aps"}, {"score": "raps", "penalty": 0.25, "free_ranks": 1}]
)
@pytest.mark.parametrize("randomised", [False, True])
def test_sets_hold_the_classes_within_the_threshold(options, randomised):
    random = np.random.default_rng(0)
    rows, labels = random.multinomial(16, [0.25] * 4, 60) / 16, random.integers(0, 4, 60)
    extra = {"uniform": random.integers(0, 9, 60) / 8} if randomised and options["score"] != "lac" else {}
    result = conformal({"p": rows, "label": labels, **extra}, alpha=0.5, **options)

    def score(row, label, u):
        above = row[row > row[label]]
        late = options.get("penalty", 0) * max(len(above) + 1 - options.get("free_ranks", 0), 0)
        return 1 - row[label] if options["score"] == "lac" else above.sum() + u * row[label] + late

    draws = extra.get("uniform", np.ones(60))
    scores = np.array([[score(row, k, u) for k in range(4)] for row, u in zip(rows, draws, strict=True)])
    assert result.threshold == np.sort(scores[np.arange(60), labels])[30]
    assert np.array_equal(result.sets(rows, **extra), scores <= result.threshold)


@pytest.mark.parametrize(
    ("header", "labels"),
    [("p_cat,p_dog", ["Cat", "Dog"]), ("cat,dog", ["cat", "dog"]), ("p1,p2", [1, 2]), ("p_cat,p_dog", [0, 1]),
     ("0,1", [0.0, 1.0]), ("prob_1,prob_0", [1, 0])],
)  # fmt: skip
def test_classes_by_name_or_by_place(header, labels, tmp_path):
    (tmp_path / "t.csv").write_text(f"{header},label\n0.9,0.1,{labels[0]}\n0.2,0.8,{labels[1]}\n")
    assert conformal(tmp_path / "t.csv", alpha=0.5).answer == "0.2"


def test_predictions_from_a_model(tmp_path):
    model = EXAMPLES / "thermal/correction.onnx"  # 0.2, 0.3 and 0 at these inputs
    result = conformal({"x": ["0", "0.1", "0.4"], "y": ["0.25", "0.1", "0.1"]}, alpha=0.25, network=model)
    data = result.save(tmp_path / "r.json.gz")
    assert (result.answer, data) == ("0.2", [tmp_path / "r.data.npy"])
    assert check_record(tmp_path / "r.json.gz", data=data, network=model) == result.receipt


def test_tensors_and_single_columns():
    columns = {"y_pred": torch.zeros(3, 1, requires_grad=True), "y_true": torch.tensor([[1], [-3], [2]])}
    assert conformal(columns, alpha=0.25).threshold == 3


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([1, None], {}, "row 2"),
        (np.ma.array([1, 2], mask=[0, 1]), {}, "masked"),
        ([], {}, "no rows"),
        ([[1, 2], [3]], {}, "not an array"),
        (np.ones((3, 2)), {}, "needs a column `score`"),
        ({"score": [1], "other": [1, 2]}, {}, "one length"),
        ({"prediction": [1], "label": [1], "scale": [0]}, {}, "row 1: the scale must be positive"),
        ({"x_pred": [1], "y_pred": [1], "x_true": [1], "y_true": [1]}, {}, "could be the"),
        ({"p": [[2, -1]], "label": [0]}, {}, "softmax"),
        ({"p": [[0.5, 0.5]], "label": [2]}, {}, "row 1: the label '2' is none of the classes"),
        ({"p": [[0.5, 0.5]], "label": [0]}, {"score": "raps"}, "needs a penalty"),
        ([1], {"alpha": 10}, "between 0 and 1"),
        ([1], {"alpha": "5%"}, "a number such as"),
        ([1], {"alpha": "1e-999999999"}, "too small"),
    ],
)
def test_bad_data(data, options, message):
    with pytest.raises(InputError, match=message):
        conformal(data, **{"alpha": 0.5} | options)


ERRORS = np.arange(1, 10)[:, None, None] * np.array([[3, 4], [6, 8]])  # 5 i and 10 i from the forecast


def test_regions():
    walks = {"prediction": np.ones_like(ERRORS), "label": ERRORS + 1}
    assert trajectory(walks, alpha=0.4).radii == [40, 80]
    assert trajectory(walks, alpha=0.4, method="joint").radii == [60, 60]
    assert trajectory(walks, alpha=0.4, method="joint", scales=[1, 2]).radii == [30, 60]
    assert trajectory(walks, alpha=0.1).answer == "inf\n19 trajectories would be enough; there are 9"
    assert trajectory({"prediction": [[[1, 1]]], "label": [[[0, 0]]]}, alpha=0.5).answer == "1.41421356238"


def test_axes_pair_up_by_name_and_steps_go_by_value(tmp_path):
    text = "trajectory,step,x_pred,y_pred,y_true,x_true\na,10,0,100,108,6\na,2,0,100,104,3\n"
    (tmp_path / "t.csv").write_text(text)
    tube = trajectory(tmp_path / "t.csv", alpha=0.5, method="joint", scales=[1, 2])
    assert (tube.steps, tube.answer) == (["2", "10"], "5 10")
    (tmp_path / "t.csv").write_text(text + "b,2,0,0,0,0\n")
    with pytest.raises(InputError, match="trajectory 'b' has step '10' 0 times"):
        trajectory(tmp_path / "t.csv", alpha=0.5)


def test_plans():
    tube = trajectory({"prediction": ERRORS * 0, "label": ERRORS}, alpha=0.4)
    path = {"position": [[41, 0], [0, 81]], "forecast": np.zeros((2, 2))}
    assert plan(path, tube=tube, clearance=1).receipt.claim == "plan"
    assert plan([20, 40], tube=tube, lipschitz=0.5).receipt.claim == "plan"
    for data, options in ((path, {"clearance": "1.000001"}), ([20, 39], {"lipschitz": 0.5})):
        with pytest.raises(NoClaim, match="at step"):
            plan(data, tube=tube, **options)
    with pytest.raises(InputError, match="one row for each of the steps"):
        plan([20], tube=tube, lipschitz=0.5)
