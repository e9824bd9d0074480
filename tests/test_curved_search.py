"""The prover on networks with curves: its lines, and verdicts on both sides of a known optimum."""

import json
from fractions import Fraction

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx.helper import make_node

from builders import save_model, save_query, save_random_mlp
from crownproof import bounds, curve_lemmas, solve, verify
from crownproof.curves import Bend, function_of
from crownproof_check.curves import Curve
from crownproof_check.exact import Exact
from crownproof_check.problem import read_problem
from queries2 import SAME_INPUT, save_pair
from random_curves import NEVER, save_problem
from random_problems import seeded

CURVES = [Curve(name) for name in ("sigmoid", "tanh", "atan", "product")]
CURVES += [Curve("power", n) for n in (2, 3, 4, -1, -2)]
UNITS = {  # from z and v to a
    "sigmoid": [make_node("Sigmoid", ["z"], ["a"])],
    "tanh": [make_node("Tanh", ["z"], ["a"])],
    "atan": [make_node("Atan", ["z"], ["a"])],
    "cube": [make_node("Pow", ["z", "three"], ["a"])],
    "product": [make_node("Relu", ["v"], ["r"]), make_node("Mul", ["z", "r"], ["a"])],
    "quotient": [
        make_node("Mul", ["v", "v"], ["s"]),
        make_node("Add", ["s", "three"], ["d"]),
        make_node("Div", ["z", "d"], ["a"]),
    ],
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("curve", CURVES, ids=str)
def test_a_line_of_any_slope_holds_and_touches(curve, dtype):
    torch.manual_seed(0)
    function, (low, shift) = function_of(curve), torch.randn(2, 8, 40, dtype=dtype) * 3
    low = low.abs() + 0.2 if curve.exponent < 0 else low
    high = low + 10 ** (torch.rand_like(low) * 4 - 3)
    shares = torch.rand(3000, *low.shape, dtype=torch.float64).mul(1.2).sub(0.1).clamp(0, 1)
    z = low.double().lerp(high.double(), shares)
    for above in (False, True):
        lines = Bend.of(function, low, high).lines(function, torch.tensor(above), shift / 30, final=True)
        gaps = (function.value(z) - function.summed(lines.slope * z) - lines.offset) * (-1 if above else 1)
        assert gaps.min() >= 0
        assert gaps.amin(0).max() < 1e-4 * function.value(z).abs().max()


def save_curved(path, unit, inputs, width, seed):
    random = np.random.default_rng(seed)
    shapes = {"p": (inputs, width), "q": (inputs, width), "b": (width,), "w": (width, 1)}
    constants = {name: np.float32(random.normal(size=shape)) for name, shape in shapes.items()}
    if inputs > 2:  # it is then a function of the sums of each half of the inputs
        for name in "pq":
            constants[name] = np.repeat(constants[name][:2], inputs // 2, axis=0) * 2 / inputs
    nodes = [make_node("Gemm", ["x", "p", "b"], ["z"]), make_node("MatMul", ["x", "q"], ["v"])]
    nodes += [*UNITS[unit], make_node("MatMul", ["a", "w"], ["y"])]
    return save_model(path, nodes, {"x": ["n", inputs]}, constants | {"three": np.float32(3)})


def extremes(model, inputs):
    grid = np.stack(np.meshgrid(*[np.linspace(-2, 2, 301, dtype=np.float32)] * 2), -1).reshape(-1, 2)
    (y,) = onnxruntime.InferenceSession(model).run(None, {"x": np.repeat(grid, inputs // 2, axis=1)})
    return float(y.min()), float(y.max())


def steps(result):
    return json.loads(result.proof.read_text())["steps"]


@pytest.mark.parametrize(("inputs", "margin"), [(2, 0.003), (32, 0.02)])
@pytest.mark.parametrize("unit", UNITS)
def test_verdicts_on_both_sides_of_the_minimum(unit, inputs, margin, tmp_path):
    model = save_curved(
        tmp_path / "model.onnx", unit, inputs, 3 if unit in ("product", "quotient") else 6, seed=2
    )
    least, greatest = extremes(model, inputs)
    for side, verdict in ((1, "sat"), (-1, "unsat")):
        bound = least + side * margin * (greatest - least)
        query = save_query(tmp_path / "q.vnnlib", [(-2, 2)] * inputs, 1, f"(<= Y_0 {bound:.8f})")
        result = verify(query, network=model, proof=tmp_path / "p.json", timeout=100, isolate=False)
        assert (result.verdict, result.refusals) == (verdict, ())
    split = {step["layer"] for step in steps(result) if step["step"] == "split"}
    assert split == {0} if inputs == 2 else 0 not in split
    assert split or unit in ("sigmoid", "cube")


@seeded(10)
def test_random_curves_errors_and_balls(tmp_path, rng):
    """The threshold lies a little to each side of the output at a point of the input set."""
    files, point = save_problem(rng, tmp_path)
    network, _ = read_problem(**files)
    low, high = (float(end.rationals()[0]) for end in network.enclose(Exact.of(point)))
    text = files["query"].read_text().replace(f"(assert {NEVER})", "")
    near = [
        f"(assert (<= {float(x - Fraction(1, 2**20))} X_{i} {float(x + Fraction(1, 2**20))}))"
        for i, x in enumerate(point)
    ]
    margin = 0.01 * (1 + abs(high)) + high - low
    for extra, bound, verdict in (([], low - margin, "sat"), (near, high + margin, "unsat")):
        files["query"].write_text("\n".join([text, *extra, f"(assert (>= Y_0 {bound}))"]))
        result = verify(**files)
        assert (result.verdict, result.refusals) == (verdict, ())


@pytest.mark.parametrize("ball", [False, True])
def test_lemmas_beyond_a_curve_get_lines_of_their_own(ball, tmp_path, monkeypatch):
    model = onnx.load(path := save_random_mlp(tmp_path / "model.onnx", [20, 12, 12, 12, 12, 1]))
    for node in model.graph.node[1::4]:
        node.op_type = "Tanh"
    onnx.save(model, path)
    within = [f"(<= (norm2 {' '.join(f'X_{i}' for i in range(20))}) 1)"] * ball
    query = save_query(tmp_path / "q.vnnlib", [(-0.3, 0.3)] * 20, 1, *within)
    tuned = bounds(query, network=path)
    monkeypatch.setattr(curve_lemmas, "MOST_LINES", 0)
    plain = bounds(query, network=path)
    assert tuned.method == plain.method == "alpha-crown"
    assert tuned.upper[0] - tuned.lower[0] < 0.99 * (plain.upper[0] - plain.lower[0])


def save_with_sigmoid(path):
    model = onnx.load(save_random_mlp(path, [20, 12, 12, 1]))
    model.graph.node[-1].output[0] = "logit"
    model.graph.node.append(make_node("Sigmoid", ["logit"], ["y"]))
    onnx.save(model, path)
    return path


def test_a_curves_range_needs_no_search(tmp_path):
    query = save_query(tmp_path / "q.vnnlib", [(-500, 500)] * 20, 1, "(or (> Y_0 1) (< Y_0 0))")
    result = verify(query, network=save_with_sigmoid(tmp_path / "model.onnx"))
    assert (result.verdict, result.refusals, result.receipt.steps["leaf"]) == ("unsat", (), 2)


def test_relus_before_a_curve_get_optimised_lemmas(tmp_path):
    path = save_with_sigmoid(tmp_path / "model.onnx")
    query = save_query(tmp_path / "q.vnnlib", [(-1, 1)] * 20, 1, "(>= Y_0 0.611)")
    result = verify(query, network=path, proof=tmp_path / "p.json")
    assert (result.verdict, result.refusals) == ("unsat", ())
    assert any("by" in step.get("upper", {}) for step in steps(result) if step["step"] == "lemma")


def save_ratio(path, scale=1):
    """x^2 / (x^2 - x + 1/2), with both scaled. Its greatest value is 2, at 1."""
    nodes = [
        make_node("Mul", ["x", "x"], ["s"]),
        make_node("Sub", ["s", "x"], ["t"]),
        make_node("Add", ["t", "half"], ["u"]),
        make_node("Mul", ["s", "scale"], ["top"]),
        make_node("Mul", ["u", "scale"], ["bottom"]),
        make_node("Div", ["top", "bottom"], ["y"]),
    ]
    return save_model(path, nodes, {"x": [1]}, {"half": np.float32(0.5), "scale": np.float32(scale)})


@pytest.mark.parametrize("scale", [1, 2**20, 2**-20])
@pytest.mark.parametrize(("bound", "verdict"), [(2.01, "unsat"), (1.99, "sat")])
def test_a_divisor_whose_first_interval_holds_zero(scale, bound, verdict, tmp_path):
    query = save_query(tmp_path / "q.vnnlib", [(-3, 4)], 1, f"(>= Y_0 {bound})")
    result = verify(query, network=save_ratio(tmp_path / "model.onnx", scale), timeout=100, isolate=False)
    assert (result.verdict, result.refusals) == (verdict, ())


def test_a_divisor_that_can_be_zero_is_named(tmp_path):
    model = save_model(tmp_path / "m.onnx", [make_node("Div", ["x", "x"], ["y"])], {"x": [1]}, {})
    result = verify(save_query(tmp_path / "q.vnnlib", [(-1, 2)], 1, "(>= Y_0 5)"), network=model)
    assert result.verdict == "unknown"
    assert "divisor" in result.reason


def test_no_margin_on_a_curve_ends_undecided(tmp_path):
    nodes = [make_node("Tanh", ["x"], ["t"]), make_node("Sub", ["t", "x"], ["y"])]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [1]}, {})
    query = save_query(tmp_path / "q.vnnlib", [(0, 1)], 1, "(> Y_0 0)")
    result = verify(query, network=model, timeout=100, isolate=False)
    assert result.verdict == "unknown"
    assert result.reason.startswith("undecided")


@pytest.mark.parametrize(("last", "verdict"), [(2.01, "unsat"), (1.99, "sat")])
def test_many_boxes(last, verdict, tmp_path):
    ends = [(k / 4, k / 4 + 0.3) for k in range(-8, 12)]
    bounds = [last if low == 0.75 else 2.01 for low, _ in ends]
    boxes = [f"(and (>= X_0 {a}) (<= X_0 {b}) (>= Y_0 {y}))" for (a, b), y in zip(ends, bounds, strict=True)]
    query = save_query(tmp_path / "q.vnnlib", [None], 1, f"(or {' '.join(boxes)})")
    result = verify(query, network=save_ratio(tmp_path / "model.onnx"), timeout=100, isolate=False)
    assert (result.verdict, result.refusals) == (verdict, ())


def test_boxes_that_need_splits_are_searched_side_by_side(tmp_path, monkeypatch):
    nodes = [
        make_node("Tanh", ["x"], ["t"]),
        make_node("Mul", ["t", "x"], ["p"]),
        make_node("Sub", ["p", "x"], ["y"]),
    ]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [1]}, {})  # its least value is -0.27846
    boxes = [f"(and (>= X_0 {k / 100}) (<= X_0 0.99))" for k in range(12)]
    query = save_query(tmp_path / "q.vnnlib", [None], 1, f"(or {' '.join(boxes)})", "(<= Y_0 -0.279)")
    alone = []
    monkeypatch.setattr(solve, "_search", lambda *arguments: alone.append(arguments))
    result = verify(query, network=model, proof=tmp_path / "p.json")
    assert (result.verdict, alone) == ("unsat", [])
    assert sum(step["step"] == "split" for step in steps(result)) >= len(boxes)


def test_equated_inputs_do_not_hide_the_bound(tmp_path):
    nodes = [make_node("MatMul", ["x", "w"], ["z"]), make_node("Tanh", ["z"], ["y"])]
    models = {
        name: save_model(tmp_path / f"{name}.onnx", nodes, {"x": [1, 2]}, {"w": np.float32([[2], [weight]])})
        for name, weight in (("f", -2), ("g", -2.01))
    }
    query, seen = save_pair(tmp_path / "q.vnnlib", SAME_INPUT, "(> (- Y[0,0] V[0,0]) 0.03)"), []
    result = verify(query, network=models, timeout=100, isolate=False, on_progress=seen.append)
    assert (result.verdict, result.refusals) == ("unsat", ())
    assert max(each.bound for each in seen if each.bound is not None) < 0
