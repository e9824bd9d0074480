"""Exact leaves pay for the layers' errors, and a margin inside them ends the search."""

from decimal import Decimal
from unittest.mock import patch

import numpy as np
import pytest
from onnx.helper import make_node

import crownproof
from builders import save_model, save_query, save_random_mlp
from conftest import LONG
from crownproof import isolation, witness
from crownproof_check.context import Box
from crownproof_check.exact import Exact
from crownproof_check.problem import read_problem
from stand_ins import CheckerHere
from test_ball_queries import ball, either_norm, either_way, random_problem
from test_ball_queries import verify as verify_mlp

WITHIN = "the margin is within the rounding errors"


def verify(folder, nodes, constants, box, *assertions, **options):
    constants = {name: np.array(value, np.float32) for name, value in constants.items()}
    model = save_model(folder / "m.onnx", nodes, {"x": [1, len(box)]}, constants)
    query = save_query(folder / "q.vnnlib", box, 1, *assertions)
    with patch.object(isolation, "CheckerProcess", CheckerHere):
        result = crownproof.verify(query, network=model, timeout=100, isolate=False, device="cpu", **options)
    assert result.refusals == ()
    return result


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize(("atom", "verdict"), [("(< Y_0 0)", "unsat"), ("(<= Y_0 0)", "sat")])
def test_a_relu_is_not_negative_whatever_the_errors(tmp_path, atom, verdict, normalised):
    last = make_node("BatchNormalization", ["z", "s", "b", "b", "s"], ["v"])
    nodes = [
        make_node("MatMul", ["x", "w"], ["z"]),
        last if normalised else make_node("Add", ["z", "b"], ["v"]),
        make_node("Relu", ["v"], ["y"]),
    ]
    constants, arithmetic = {"w": [[0.3], [-0.7]], "b": [0.1], "s": [3]}, "real" if normalised else "float32"
    result = verify(tmp_path, nodes, constants, [(-1, 1)] * 2, atom, attack=False, arithmetic=arithmetic)
    assert result.verdict == verdict, result.reason


@either_way
@pytest.mark.parametrize(("gap", "verdict"), [("1e-15", "unsat"), ("-1e-15", "sat"), ("1e-25", "unknown")])
def test_batch_normalisation_costs_almost_no_margin(tmp_path, gap, verdict, attack):
    """y = (relu(x0 + x1) + relu(x0 - x1)) / sqrt(2), whose greatest value is sqrt(2)."""
    nodes = [
        make_node("MatMul", ["x", "w"], ["z"]),
        make_node("BatchNormalization", ["z", "one", "zero", "zero", "one"], ["v"], epsilon=1.0),
        make_node("Relu", ["v"], ["a"]),
        make_node("MatMul", ["a", "sum"], ["y"]),
    ]
    constants = {"w": [[1, 1], [1, -1]], "one": [1, 1], "zero": [0, 0], "sum": [[1], [1]]}
    atom = f"(>= Y_0 {Decimal(2).sqrt() + Decimal(gap)})"
    result = verify(tmp_path, nodes, constants, [(-1, 1)] * 2, atom, attack=attack)
    assert (result.verdict, result.reason) == (verdict, WITHIN if verdict == "unknown" else None)


@either_norm
@pytest.mark.parametrize("inputs", [3, 18])
@pytest.mark.parametrize("seed", range(LONG))
def test_float32_margins_around_the_errors(tmp_path, norm, inputs, seed):
    """As the margin shrinks, proofs give way to `unknown`, never to a refusal or a long search."""
    layers, (inside,), best = random_problem(norm, inputs, False, seed)
    options, verdicts = {"arithmetic": "float32", "attack": False}, []
    for gap in (2e-3, 2e-5, 1e-6, -1e-4):
        result = verify_mlp(tmp_path, layers, [None] * inputs, inside, f"(>= Y_0 {best + gap})", **options)
        assert result.reason in (None, WITHIN)
        assert result.progress.domains < 1000
        verdicts.append(result.verdict)
    assert (verdicts[0], verdicts[-1]) == ("unsat", "sat")
    assert verdicts == sorted(verdicts, key=["unsat", "unknown", "sat"].index)


def test_only_an_exact_leaf_has_room_for_the_errors(tmp_path):
    """y = x + 1 errs by at most about 3 * 2^-24 * 2. The threshold is the next float32 above that."""
    atoms = {2 + 2**-21: "unsat", 2 + 2**-22: "unknown", 2: "sat"}
    for limit, verdict in atoms.items():
        result = verify_mlp(tmp_path, [([[1]], [1])], [(0, 1)], f"(>= Y_0 {limit})", arithmetic="float32")
        assert result.verdict == verdict


@pytest.mark.parametrize("inputs", ["(<= -1 X_0 1)", ball(1, [0], 1), ball(2, [0], 1)])
def test_the_weight_moves_to_the_atom_with_smaller_errors(tmp_path, inputs):
    """Both outputs are x. The first has the larger margin, but passes through 2^16 and so loses it."""
    layers = [([[1], [1]], [2**16, 2]), ([[1, 0], [0, 1]], [-(2**16), -2])]
    atoms = "(>= Y_0 1.001)", "(>= Y_1 1.00001)"
    assert verify_mlp(tmp_path, layers, [None], inputs, *atoms, arithmetic="float32").verdict == "unsat"


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_hopeless_points_of_a_large_network_are_not_run_exactly(tmp_path, arithmetic):
    model = save_random_mlp(tmp_path / "m.onnx", [2, 70, 70, 1])
    network, _ = read_problem(save_query(tmp_path / "q.vnnlib", [(-1, 1)] * 2, 1), model)
    corners = [Exact.of([x, y]) for x in (-1, 1) for y in (-1, 1)]
    values, points = zip(*sorted((network.evaluate(p).rationals()[0], p) for p in corners), strict=True)
    atom = f"(>= Y_0 {float(values[2] + values[3]) / 2})"
    network, query = read_problem(
        save_query(tmp_path / "q.vnnlib", [(-1, 1)] * 2, 1, atom), model, arithmetic
    )
    witnesses = witness.Witnesses(network, query, Box(Exact.of([-1, -1]), Exact.of([1, 1]), None))
    with patch.object(witness, "check_witness", wraps=witness.check_witness) as exactly:
        for point in points[:3]:
            witnesses.offer(point)
        with pytest.raises(witness.Found):
            witnesses.offer(points[-1])
    assert exactly.call_count == 2


@pytest.mark.parametrize("boxes", ["(<= -2 X_0 1)", "(or (<= 0 X_0 1) (<= -2 X_0 -1))"])
def test_a_domain_in_doubt_does_not_hide_a_witness(tmp_path, boxes):
    """y = |x|. At x = 1 the margin is within the errors, and at x = -2 it is clear."""
    layers, atom = [([[1], [-1]], [0, 0]), ([[1, 1]], [0])], "(> Y_0 1)"
    result = verify_mlp(tmp_path, layers, [None], boxes, atom, arithmetic="float32", attack=False)
    assert result.witness.inputs[0] < -1


def test_an_input_set_with_no_float32_point(tmp_path):
    inputs = ball(2, [0, 0], 5), "(>= X_0 3.5)", "(> X_1 3.5)", "(< X_1 3.5000002384185791015625)"
    result = verify_mlp(tmp_path, [([[1, 1]], [0])], [None] * 2, *inputs, "(>= Y_0 0)", arithmetic="float32")
    assert (result.verdict, "no float32 point" in result.reason) == ("unknown", True)
