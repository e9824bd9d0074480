"""The scenario solver finds the lexicographic optimum, or names the condition that fails."""

from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
import sympy

from conftest import LONG
from crownproof import InputError, NoClaim, scenario
from crownproof.statistics import vertices

LINE = {"x": [-1] * 40, "bound": -np.arange(40)}  # x >= 0, 1, ..., 39
FAR = 10**6


def by_brute_force(rows, objective):
    """The least vertex in a box that is larger than any real one."""
    size = len(objective)
    rows = [*rows, *([*(sign * np.eye(size, dtype=int)[j]), FAR] for j in range(size) for sign in (1, -1))]
    rows, best = np.unique(np.array(rows), axis=0), None
    for basis in map(np.array, combinations(rows, size)):
        if det := round(np.linalg.det(basis[:, :-1])):
            whole = np.rint(np.linalg.solve(basis[:, :-1], basis[:, -1]) * abs(det)).astype(int)
            if (rows[:, :-1] @ whole <= rows[:, -1] * abs(det)).all():
                key = [Fraction(int(value), abs(det)) for value in (objective @ whole, *whole)]
                best = min(best or key, key)
    return best


@pytest.mark.parametrize("guided", [True, False])
def test_degenerate_programs_against_brute_force(guided, monkeypatch):
    if not guided:
        monkeypatch.setattr(vertices.Solver, "guess", lambda *_: None)
    random, seen = np.random.default_rng(guided), set()
    for _ in range(120 * LONG):
        size = random.integers(1, 4)
        rows, objective = (
            random.integers(-2, 3, (random.integers(4, 9), size + 1)),
            random.integers(-1, 2, size),
        )
        rows[:, -1] += 1
        best = by_brute_force(rows.tolist(), objective)
        if best and max(map(abs, best[1:])) < 1000:
            found = scenario(rows, minimise=objective.tolist(), beta=0.5)
            assert [found.value, *found.design.values()] == best
            seen.add("solved")
        else:
            cause = "infeasible" if not best else "unbounded" if best[0] < -1000 else "tie-break"
            with pytest.raises(NoClaim, match=cause):
                scenario(rows, minimise=objective.tolist(), beta=0.5)
            seen.add(cause)
    assert seen == {"solved", "infeasible", "unbounded", "tie-break"}


@pytest.mark.parametrize("size", ["1e-300", "1", "1e400"])
def test_differences_that_floats_cannot_see(size):
    mantissa, exponent = "-1." + "0" * 30, size[1:]
    bounds = [f"{mantissa}{digit}{exponent}" for digit in (1, 3, 2)]
    found = scenario({"x": [-1] * 3, "bound": bounds}, minimise="x", beta=0.5)
    assert (found.design["x"], found.active) == (-Fraction(bounds[1]), [1])


def test_many_rows_agree_with_an_exact_solve_of_the_active_ones():
    rows = np.random.default_rng(0).integers(-999, 1000, (3000, 6))
    rows[:, -1] = abs(rows[:, -1]) + 1000
    found = scenario(rows, maximise=[1, 2, 3, 4, 5], beta=1e-6)
    basis = sympy.Matrix(rows[found.active])
    assert list(basis[:, :-1].solve(basis[:, -1])) == list(found.design.values())
    assert min(basis[:, :-1].T.solve(sympy.Matrix([1, 2, 3, 4, 5]))) > 0


def test_discarding():
    found = scenario(LINE, minimise="x", beta=0.01, discard=3)
    assert (found.design, found.discarded, found.active) == ({"x": 36}, [37, 38, 39], [36])


def test_rows_of_one_sample_count_once():
    found = scenario(LINE | {"sample": np.arange(40) // 2}, minimise="x", beta=0.01, discard=1)
    assert (found.design, found.discarded, found.checked.record.samples) == ({"x": 37}, [19], 20)


def test_wait_and_judge_pays_for_each_active_sample():
    twice = {"x": [-1] * 40, "bound": [-5, -5, *[0] * 38]}
    one, two = (scenario(data, minimise="x", beta=0.01, wait_and_judge=True) for data in (LINE, twice))
    assert (len(one.active), len(two.active)) == (1, 2)
    assert one.epsilon < two.epsilon


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (LINE, {"epsilon": 0.01}, "too few for 1 variable.* need 459"),
        (LINE, {"discard": 40}, "too few"),
        (LINE, {"subject_to": "x <= 3"}, "infeasible"),
        (LINE, {"subject_to": "x >= 50", "discard": 1}, "hold it in place"),
        ({"x": [-1] * 40, "bound": [1] * 40}, {"discard": 2}, "tied samples"),
        ({"x": [-1] * 40, "bound": [1] * 40}, {"wait_and_judge": True}, "40 of the 40 samples are active"),
        (LINE | {"y": [0] * 40}, {}, "tie-break fails; try bounding 'y' from below"),
    ],
)
def test_no_claim_names_the_condition(data, options, cause):
    with pytest.raises(NoClaim, match=cause):
        scenario(data, minimise="x", beta=0.01, **options)


@pytest.mark.parametrize(
    ("objective", "constraints", "design"),
    [
        ("x + Gain 2", ["gain 2 >= 1/3"], [39, Fraction(1, 3)]),
        ("2*x - 0.5 gain 2", ["-1 <= gain 2 <= x + 1e1"], [39, 49]),
        ("1,1", ["2 gain 2 = x", ([-1, 0], -40)], [40, 20]),
    ],
)
def test_expressions(objective, constraints, design):
    data = {"x": LINE["x"], "Gain 2": [0] * 40, "bound": LINE["bound"]}
    assert (
        list(scenario(data, minimise=objective, subject_to=constraints, beta=0.1).design.values()) == design
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minimise": "z"}, "cannot read 'z'"),
        ({"minimise": "x x"}, "cannot read 'x'"),
        ({"minimise": "x + 1"}, "constant"),
        ({"minimise": "0,5"}, "2 coefficient"),
        ({"minimise": "x", "subject_to": "x < 1"}, "must use"),
        ({"minimise": "x", "subject_to": "x >="}, "cannot read"),
        ({"minimise": "x", "maximise": "x"}, "one objective"),
        ({"minimise": "x", "discard": 1, "wait_and_judge": True}, "no guarantee"),
    ],
)
def test_bad_programs(options, message):
    with pytest.raises(InputError, match=message):
        scenario(LINE, beta=0.1, **options)


def test_an_unnamed_index_that_repeats(tmp_path):
    (tmp_path / "t.csv").write_text(",x,bound\n0,-1,1\n0,-1,2\n1,-1,3\n1,-1,4\n")
    with pytest.raises(InputError, match="name it `sample`"):
        scenario(tmp_path / "t.csv", minimise="x", beta=0.5)
