"""`verify` on l1 and l2 balls, with thresholds beside an optimum that an independent oracle finds."""

from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import compress, pairwise, product
from unittest.mock import patch

import numpy as np
import pytest
import torch
import z3

import crownproof
from builders import save_mlp, save_query
from conftest import LONG
from crownproof import isolation
from random_problems import real
from stand_ins import CheckerHere

either_way = pytest.mark.parametrize("attack", [True, False])
either_norm = pytest.mark.parametrize("norm", [1, 2])
SUM = [([[1, 1]], [0])]


def verify(folder, layers, box, *assertions, **options):
    model = save_mlp(folder / "m.onnx", *layers)
    query = save_query(folder / "q.vnnlib", box, len(layers[-1][1]), *assertions)
    with patch.object(isolation, "CheckerProcess", CheckerHere):
        result = crownproof.verify(query, network=model, timeout=100, isolate=False, device="cpu", **options)
    assert result.refusals == ()
    return result


def ball(norm, centre, radius, start=0):
    entries = " ".join(f"(- X_{i} {Decimal(c):f})" for i, c in enumerate(centre, start))
    return f"(<= (norm{norm} {entries}) {radius})"


def greatest_in_l1(layers, centre, radius, planes):
    """Exactly, by z3."""
    xs, moves = z3.RealVector("x", len(centre)), z3.RealVector("m", len(centre))
    solver, values = z3.Optimize(), xs
    solver.add(
        [m >= side * (x - real(c)) for m, x, c in zip(moves, xs, centre, strict=True) for side in (1, -1)]
    )
    solver.add(z3.Sum(moves) <= real(radius))

    def affine(row, constant, variables):
        return z3.Sum([real(float(w)) * v for w, v in zip(row, variables, strict=True)]) + real(
            float(constant)
        )

    solver.add([affine(row, -limit, xs) <= 0 for row, limit in planes])
    for weights, bias in layers:
        zs = [affine(row, b, values) for row, b in zip(weights, bias, strict=True)]
        values = [z3.If(z > 0, z, 0) for z in zs]
    best = solver.maximize(zs[0])
    assert solver.check() == z3.sat
    return Fraction(str(best.value()))


def greatest_in_l2(layers, centre, radius, planes):
    """In doubles. Each neuron is off, on or at its kink, and each plane is tight or not. That leaves a linear
    function on a slice of the ball, whose best point is known.
    """
    points = []
    for states in product(range(3), repeat=sum(len(bias) for _, bias in layers[:-1])):
        matrix, offset, kinks, left = np.eye(len(centre)), centre, [], list(states)
        for weights, bias in layers[:-1]:
            matrix, offset, state = weights @ matrix, weights @ offset + bias, np.array(left[: len(bias)])
            kinks += zip(matrix[state == 2], -offset[state == 2], strict=True)
            matrix, offset, left = matrix * (state == 1)[:, None], offset * (state == 1), left[len(bias) :]
        for tight in product([False, True], repeat=len(planes)):
            face = [(0 * centre, 0), *kinks, *((a, b - a @ centre) for a, b in compress(planes, tight))]
            rows, limits = map(np.array, zip(*face, strict=True))
            inverse, slope = np.linalg.pinv(rows, 1e-10), (layers[-1][0] @ matrix)[0]
            nearest, slope = inverse @ limits, slope - inverse @ rows @ slope
            room = max(radius**2 - nearest @ nearest, 0) / (slope @ slope) if slope @ slope > 1e-20 else 0
            points.append(centre + nearest + slope * room**0.5)
    values = np.array(points)
    inside = np.linalg.norm(values - centre, axis=1) <= radius + 1e-13
    values = values[inside & np.all([values @ row <= limit + 1e-13 for row, limit in planes], axis=0)]
    for weights, bias in layers:
        zs = values @ weights.T + bias
        values = zs.clip(min=0)
    return Fraction(zs.max())


@cache
def random_problem(norm, inputs, cut, seed):
    """The layers, the assertions on the inputs, and the greatest output. Cuts are two sides and a slant."""
    random, radius = np.random.default_rng([norm, inputs, cut, seed]), 1.5
    sizes = [[inputs, 3, 2, 1], [inputs, 5, 1]][(seed + cut) % 2]

    def numbers(*shape):
        return np.round(random.normal(size=shape) * 2**10) / 2**10

    layers = [(numbers(rows, count), numbers(rows) / 2) for count, rows in pairwise(sizes)]
    centre, eye = numbers(inputs) / 4, np.eye(inputs)
    rows = [eye[0], -eye[1], numbers(inputs)] if cut else []
    planes = [(row, row @ centre + gap) for row, gap in zip(rows, [0.125, -0.25, 2], strict=False)]
    texts = [ball(norm, centre, radius)]
    for row, limit in planes:
        terms = " ".join(f"(* {Decimal(w):f} X_{i})" for i, w in enumerate(row))
        texts.append(f"(<= (+ {terms}) {Decimal(limit):f})")
    return layers, texts, (greatest_in_l1 if norm == 1 else greatest_in_l2)(layers, centre, radius, planes)


@either_norm
@either_way
@pytest.mark.parametrize("inputs", [3, 18])
@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize("seed", range(LONG))
def test_thresholds_beside_the_optimum(tmp_path, norm, inputs, cut, seed, attack):
    layers, texts, best = random_problem(norm, inputs, cut, seed)
    near = Fraction(1, 10 ** [3, 9][(seed + attack) % 2])
    cases = [(">=", best - near, "sat"), (">=", best + near, "unsat")]
    cases += [(">=", best, "sat"), (">", best, "unsat")] * (norm == 1 and not attack)
    for relation, value, verdict in cases:
        atom = f"({relation} (* {value.denominator} Y_0) {value.numerator})"
        if value != best:
            atom = f"({relation} Y_0 {Decimal(value.numerator) / value.denominator:f})"
        result = verify(tmp_path, layers, [None] * inputs, *texts, atom, attack=attack)
        assert (result.verdict, result.vacuous) == (verdict, False), (atom, result.reason)


@either_way
@pytest.mark.parametrize(
    ("atom", "verdict"),
    [
        (">= Y_0 5", "sat"),
        ("> Y_0 5", "unsat"),
        (f">= Y_0 5.{'0' * 40}1", "unsat"),
        (f"> Y_0 4.{'9' * 40}", "sat"),
    ],
)
@pytest.mark.parametrize("spare", [0, 1])
def test_l2_needs_no_margin(tmp_path, atom, verdict, attack, spare):
    """relu(3 x0 + 4 x1) is at most 5 on the unit ball. A spare input, outside the ball, may add nothing."""
    layers = [([[3, 4, 1][: 2 + spare]], [0]), ([[1]], [0])]
    box = [None, None, (-1, 0)][: 2 + spare]
    result = verify(tmp_path, layers, box, ball(2, [0, 0], 1), f"({atom})", attack=attack)
    assert result.verdict == verdict, result.reason
    if atom == ">= Y_0 5":
        assert result.witness.inputs[:2] == (Fraction(3, 5), Fraction(4, 5))


@either_way
@pytest.mark.parametrize(
    ("inputs", "empty"),
    [
        (f"(and {ball(1, [0, 0], 1)} (>= X_0 0.6) (>= X_1 0.6))", True),
        (f"(and {ball(1, [0, 0], 1)} (>= X_0 0.6) (>= X_1 0.4))", False),
        (f"(and {ball(1, [0, 0], 1)} (> X_0 0.6) (>= X_1 0.4))", True),
        (f"(and {ball(2, [0, 0], 1)} (>= X_0 0.6) (>= X_1 0.8000000000001))", True),
        (f"(and {ball(2, [0, 0], 1)} (>= X_0 0.6) (>= X_1 0.8))", False),
        (f"(and {ball(2, [0, 0], 1)} (>= X_0 0.6) (> X_1 0.8))", True),
        (f"(and {ball(2, [0, 0], 1)} (>= (+ (* 3 X_0) (* 4 X_1)) 5))", False),
        (f"(and {ball(2, [0, 0], 1)} (> (+ (* 3 X_0) (* 4 X_1)) 5))", True),
        (f"(and {ball(2, [0, 0], 1)} (= (+ X_0 X_1) 1.41421356237309))", False),
        (f"(and {ball(2, [0, 0], 1)} (= (+ X_0 X_1) 1.41421356237310))", True),
        (f"(and {ball(1, [0, 0], 1)} (>= (+ (* 3 X_0) X_1) 3))", False),
        (f"(and {ball(1, [0, 0], 1)} (> (+ X_0 X_1) 1))", True),
        (ball(1, ["0.1", 2], 0), False),
        (ball(2, ["0.1", 2], 0), False),
        (f"(and {ball(2, ['0.1', 2], 0)} (< (+ X_0 X_1) 2.1))", True),
        (f"(and (or {ball(2, [0, 0], 1)} {ball(1, [3, 3], 1)}) (>= (+ X_0 X_1) 7))", False),
        (f"(and (or {ball(2, [0, 0], 1)} {ball(1, [3, 3], 1)}) (> (+ X_0 X_1) 7))", True),
        (f"(and {ball(2, [0], 1)} (<= 0 X_1 1) (>= (+ X_0 X_1) 2))", False),
        (f"(and {ball(2, [0], 1)} (<= 0 X_1 1) (> (+ X_0 X_1) 2))", True),
        (f"(and {ball(2, [0, 0], 1)} {ball(2, ['1.5', '1.5'], 1)})", True),
        (f"(and {ball(2, [0, 0], 1)} {ball(2, ['1.4', '1.4'], 1)})", False),
        (f"(and {ball(1, [0, 0], 1)} {ball(1, [1, 1], 1)})", False),
        (f"(and {ball(1, [0, 0], 1)} {ball(1, [1, '1.000000000001'], 1)})", True),
    ],
)
def test_input_sets(tmp_path, inputs, empty, attack):
    result = verify(tmp_path, SUM, [None, None], inputs, "(>= Y_0 100)", attack=attack)
    assert (result.verdict, result.vacuous) == ("unsat", empty), result.reason


@pytest.mark.parametrize(("shift", "verdict"), [(-1e-8, "sat"), (1e-8, "unsat")])
@pytest.mark.parametrize(
    ("balls", "best"),
    [
        ([ball(1, [0] * 4, 7), ball(2, [0] * 4, 5)], 15),  # at (4, 3, 0, 0), on both
        ([ball(2, [0] * 4, 5), ball(1, [0] * 4, 7)], 15),
        ([ball(2, [0, 0], 1), ball(2, [0, 0], 2, start=2)], np.hypot(2.25, 2) + 2**0.5),
    ],
)
def test_two_balls(tmp_path, balls, best, shift, verdict):
    layers = [([[2.25, 2, 0.5, 0.5]], [0]), ([[1]], [0])]
    result = verify(tmp_path, layers, [None] * 4, *balls, f"(>= Y_0 {best + shift})", attack=False)
    assert result.verdict == verdict, result.reason


@pytest.mark.parametrize(("shift", "verdict"), [(-1e-6, "sat"), (1e-6, "unsat")])
def test_two_l2_balls_of_many_inputs(tmp_path, shift, verdict):
    row = np.random.default_rng(0).integers(-9, 10, 60)
    balls = ball(2, [0] * 30, 1), ball(2, [0] * 30, 3, start=30)
    atom = f"(>= Y_0 {np.linalg.norm(row[:30]) + 3 * np.linalg.norm(row[30:]) + shift})"
    assert verify(tmp_path, [([row], [0])], [None] * 60, *balls, atom).verdict == verdict


@either_norm
def test_every_tensor_is_made_on_the_chosen_device(tmp_path, norm):
    layers, texts, best = random_problem(norm, 18, True, 0)
    with torch.device("meta"):
        assert verify(tmp_path, layers, [None] * 18, *texts, f"(>= Y_0 {best + 1e-8})").verdict == "unsat"


def test_a_tangent_point_that_no_multipliers_exclude(tmp_path):
    """The input set is the point (3, 4), where x0 + x1 = 7. No finite weight on the ball shows that."""
    inputs = ball(2, [0, 0], 5), "(>= (+ (* 3 X_0) (* 4 X_1)) 25)"
    result = verify(tmp_path, SUM, [None, None], *inputs, "(> Y_0 7)")
    assert (result.verdict, "touch" in result.reason) == ("unknown", True)
