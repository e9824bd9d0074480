"""`crownproof.verify` on queries whose answers are known by construction."""

import gzip
import json
from fractions import Fraction

import pytest
import torch

from builders import save_hard_problem, save_mlp, save_query, save_random_mlp
from conftest import EXAMPLES
from crownproof import InputError, verify
from crownproof.clock import OutOfTime
from crownproof_check.check import check

TWO_NEURONS, SQUARE = EXAMPLES / "two_neurons/model.onnx", [(0, 2), (0, 2)]
either_way = pytest.mark.parametrize("attack", [True, False])


def steps(proof, kind):
    return [step for step in json.loads(proof.read_text())["steps"] if step["step"] == kind]


@either_way
@pytest.mark.parametrize(
    ("model", "query", "verdict"),
    [
        ("two_neurons/model.onnx", "two_neurons/below_minimum.vnnlib", "unsat"),
        ("two_neurons/model.onnx", "two_neurons/at_minimum.vnnlib", "sat"),
        ("thermal/correction.onnx", "thermal/over_limit.vnnlib", "unsat"),
        ("thermal/correction_float32.onnx", "thermal/over_limit.vnnlib", "sat"),
        ("digits/model.onnx", "digits/fragile.vnnlib", "sat"),
    ],
)
def test_examples(model, query, verdict, attack):
    result = verify(EXAMPLES / query, network=EXAMPLES / model, attack=attack)
    assert (result.verdict, result.receipt.claim, result.refusals) == (verdict, verdict, ())
    assert (result.witness is not None) == (verdict == "sat")
    assert not result.vacuous


def test_many_inputs_are_proved_with_neuron_splits_and_beta(digits_proof):
    proof, model, query = digits_proof
    assert {step["layer"] for step in steps(proof, "split")} <= {1, 2}
    assert any("beta" in leaf and "alpha" in leaf for leaf in steps(proof, "leaf"))
    assert any("by" in lemma.get("lower", {}) for lemma in steps(proof, "lemma"))
    receipts = [check(proof, network=model, query=query, **how) for how in ({"jobs": 3}, {"reference": True})]
    assert receipts[0].steps == receipts[1].steps


@pytest.mark.parametrize("frontier_bytes", [2**30, 1])
def test_few_inputs_are_proved_with_input_splits_in_any_memory(tmp_path, frontier_bytes):
    model = save_random_mlp(tmp_path / "m.onnx", [3, 20, 20, 20, 1])
    query = save_query(tmp_path / "q.vnnlib", [(-1, 1)] * 3, 1, "(>= Y_0 1)")
    result = verify(query, network=model, proof=tmp_path / "p.json", frontier_bytes=frontier_bytes)
    assert (result.verdict, result.refusals, result.progress.closed) == ("unsat", (), pytest.approx(1))
    assert {step["layer"] for step in steps(result.proof, "split")} == {0}


@either_way
def test_a_witness_that_no_float_is(tmp_path, attack):
    model = save_mlp(tmp_path / "m.onnx", ([[3], [-3]], [-1, 1]), ([[1, 1]], [0]))
    query = save_query(tmp_path / "q.vnnlib", [(0, 1)], 1, "(<= Y_0 0)")
    witness = verify(query, network=model, attack=attack).witness
    assert (witness.inputs, witness.outputs, witness.is_float32) == ((Fraction(1, 3),), (0,), False)


def test_a_witness_that_float32_execution_loses(tmp_path):
    model = save_mlp(tmp_path / "m.onnx", ([[1]], [2**24]), ([[1]], [-(2**24)]))
    query = save_query(tmp_path / "q.vnnlib", [(0.25, 0.5)], 1, "(>= Y_0 0.25)")
    witness = verify(query, network=model).witness
    assert (witness.is_float32, witness.holds_in_float32) == (True, False)


def test_multipliers_that_no_grid_holds(tmp_path):
    model = save_mlp(tmp_path / "m.onnx", ([[1], [-3]], [1, 0]), ([[1, 1]], [-1]))  # x + relu(-3x)
    query = save_query(tmp_path / "q.vnnlib", [(-1, 1)], 1, "(< Y_0 0)")
    assert verify(query, network=model).verdict == "unsat"


@pytest.mark.parametrize(
    "inputs",
    [
        "(>= X_0 3)",
        "(> X_0 2)",
        "(> (+ X_0 X_1) 4)",
        "(and (or (< X_0 1) (< X_1 1)) (>= (+ X_0 X_1) 3))",
        "(< 1 0)",
    ],
)
@pytest.mark.parametrize("outputs", ["(<= Y_0 100)", "(>= Y_0 100)"])
def test_an_empty_input_set_is_vacuous(tmp_path, inputs, outputs):
    result = verify(save_query(tmp_path / "q.vnnlib", SQUARE, 1, inputs, outputs), network=TWO_NEURONS)
    assert (result.verdict, result.vacuous) == ("unsat", True)
    assert "vacuous" in str(result.receipt)


def test_disjunctions_are_not_multiplied_out(tmp_path):
    choices = [f"(or (<= Y_0 {i}) (>= Y_0 {-i}))" for i in range(60)]
    query = save_query(tmp_path / "q.vnnlib", SQUARE, 1, "(or (>= Y_0 5) (<= Y_0 -9))", *choices)
    result = verify(query, network=TWO_NEURONS)
    assert (result.verdict, result.receipt.steps["leaf"]) == ("unsat", 2)


def test_a_timeout_reports_what_was_reached(tmp_path):
    model, query = save_hard_problem(tmp_path)
    seen = []

    def expire_once_branching(progress):
        seen.append(progress)
        if progress.domains > 10:
            raise OutOfTime

    result = verify(query, network=model, proof=tmp_path / "p.json", on_progress=expire_once_branching)
    assert (result.verdict, result.receipt, result.proof) == ("timed-out", None, None)
    assert result.progress.open == seen[-1].open > 1
    assert result.progress.bound < 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["hard.onnx", "hard.vnnlib"]


def test_a_gz_name_compresses_the_proof(tmp_path):
    query = EXAMPLES / "two_neurons/below_minimum.vnnlib"
    proof = verify(query, network=TWO_NEURONS, proof=tmp_path / "p.json.gz").proof
    assert json.loads(gzip.decompress(proof.read_bytes()))["claim"] == "unsat"


def test_the_proof_never_replaces_an_input(tmp_path):
    query = save_query(tmp_path / "q.vnnlib", SQUARE, 1, "(>= Y_0 5)")
    before = query.read_text()
    with pytest.raises(InputError, match="overwrite"):
        verify(query, network=TWO_NEURONS, proof=query)
    assert query.read_text() == before


def test_torch_settings_are_left_as_they_were():
    before = torch.backends.cuda.matmul.fp32_precision, torch.get_rng_state()
    verify(EXAMPLES / "two_neurons/at_minimum.vnnlib", network=TWO_NEURONS)
    assert torch.backends.cuda.matmul.fp32_precision == before[0]
    assert torch.equal(torch.get_rng_state(), before[1])


@pytest.mark.parametrize("query", ["digits/robust", "digits/fragile", "two_neurons/below_minimum"])
@either_way
def test_every_tensor_is_made_on_the_chosen_device(query, attack):
    """A tensor made on the default device would be a meta tensor here, and could not be computed with."""
    query = EXAMPLES / f"{query}.vnnlib"
    with torch.device("meta"):
        result = verify(query, network=query.with_name("model.onnx"), device="cpu", attack=attack)
    assert result.receipt is not None


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(
    ("folder", "query", "verdict"),
    [("digits", "robust", "unsat"), ("digits", "fragile", "sat"), ("two_neurons", "below_minimum", "unsat")],
)
def test_cuda_certificates_pass_the_checker(folder, query, verdict):
    result = verify(
        EXAMPLES / folder / f"{query}.vnnlib", network=EXAMPLES / folder / "model.onnx", device="cuda"
    )
    assert (result.verdict, result.refusals) == (verdict, ())
