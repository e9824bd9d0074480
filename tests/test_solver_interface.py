"""VNN-LIB 2.0 from end to end: its command line, its assignments, and properties of several networks."""

import json
from fractions import Fraction

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_node

import crownproof
from builders import save_mlp, save_model, save_query
from crownproof import api, cli, description
from crownproof.campaign.competition import result_text
from crownproof.display import as_json, as_text, remarks
from crownproof_check.check import check
from crownproof_check.errors import InvalidCertificate
from queries2 import MAXIMUM, MIRRORED, SAME_INPUT, box, network, save_pair, save_query2


@pytest.fixture
def command(capsys, monkeypatch):
    """Searches in this process, where torch is loaded already."""
    monkeypatch.setattr(api, "answer_in_subprocess", api.answer_here)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)

    def run(*arguments):
        try:
            status = cli.main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_name_version_and_capabilities(command):
    for arguments, answer in {
        "--name": "crownproof",
        "--version": crownproof.__version__,
        "supports --onnx-opset-versions": "7 29",
        "supports --onnx-element-types": "real float32",
        "supports --vnnlib-versions": "1.0 2.1",
        "supports --hidden-node-theories": "NH H",
        "supports --multiple-input-output-theories": "SIO MIO",
        "supports --multiple-inputs-output-theories": "SIO MIO",
        "supports --multiple-network-theories": "SNET MENET MINET MNET",
        "supports --multiple-node-comparison-theories": "SNC MNC",
        "supports --arithmetic-complexity-theories": "BND OUTC LIN POLY",
        "supports --optimised-disjunctive-reasoning": "true",
        "supports --serialise-assignments": "true",
    }.items():
        assert command(*arguments.split()) == (0, answer.replace(" ", "\n") + "\n", "")
    operators = set(command("supports", "--onnx-operators")[1].splitlines())
    assert {"Conv", "Relu", "Sigmoid real"} <= operators
    assert not {"Sigmoid", "Softmax", "Equal"} & operators
    assert command("supports")[:2] == (2, "")


def test_equivalence_is_proved_and_refuted(tmp_path):
    models = {"f": save_mlp(tmp_path / "f.onnx", *MAXIMUM), "g": save_mlp(tmp_path / "g.onnx", *MIRRORED)}
    query = save_pair(tmp_path / "q", SAME_INPUT, "(!= Y[0,0] V[0,0])")
    result = crownproof.verify(query, network=models, proof=tmp_path / "p.json")
    assert (result.verdict, result.vacuous, result.models) == ("unsat", False, models)

    models["g"] = save_mlp(tmp_path / "h.onnx", MIRRORED[0], ([[1 + 2**-20, 1]], [0]))
    with pytest.raises(InvalidCertificate, match="further models"):
        check(result.proof, network=models, query=query)
    witness = crownproof.verify(query, network=models).witness
    (a, b), y, same, v = (each.values for each in witness.tensors.values())
    assert (same, y, v) == ((a, b), (b,), (b + (b - a) / 2**20,))
    assert (witness.inputs, witness.outputs, a < b) == ((a, b, a, b), y + v, True)


def test_monotonicity_is_proved_and_refuted(tmp_path):
    claim = "(== X[0,1] U[0,1])", "(<= X[0,0] U[0,0])", "(> Y[0,0] V[0,0])"
    query = save_pair(tmp_path / "q", *claim, relation="equal-to f")
    result = crownproof.verify(query, network=save_mlp(tmp_path / "f.onnx", *MAXIMUM))
    assert (result.verdict, result.vacuous) == ("unsat", False)

    distance = save_mlp(tmp_path / "g.onnx", ([[1, -1], [-1, 1]], [0, 0]), ([[1, 1]], [0]))
    a, b, larger, same = crownproof.verify(query, network=distance).witness.inputs
    assert (b == same, a <= larger, abs(a - b) > abs(larger - b)) == (True, True, True)


def test_the_assignment_lists_each_tensor_as_it_is_declared(command, tmp_path):
    model = save_mlp(tmp_path / "m.onnx", ([[3, 0], [0, 1]], [0, 0]), ([[1, 1]], [0]))
    declared = network("f", "input X [1,2]", 'hidden H [1,2] "a0"', "output Y [1,1]")
    query = save_query2(tmp_path / "q", [declared], box("X[0,0] X[0,1]"), "(== H[0,0] 1)", "(== Y[0,0] 1.5)")
    status, out, errors = command("verify", query, "--network", f"f={model}")
    assert out == "sat\nX real [1,2]\n1/3\n0.5\nH real [1,2]\n1.0\n0.5\nY real [1,1]\n1.5\n"
    assert (status, "not a float32 point" in errors) == (0, True)

    status, out, errors = command(
        "verify", query, "--network", model, "--serialise-assignments", tmp_path / "a"
    )
    assert (status, out, "rounded to doubles" in errors) == (0, "sat\n", True)
    assert serialised(tmp_path / "a", np.float64) == {"X": [[1 / 3, 0.5]], "H": [[1, 0.5]], "Y": [[1.5]]}


def serialised(folder, kind):
    arrays = {path.stem: onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in folder.iterdir()}
    assert {array.dtype for array in arrays.values()} == {np.dtype(kind)}
    return {name: array.tolist() for name, array in arrays.items()}


def test_a_float32_assignment_is_what_a_runtime_computes(command, tmp_path, monkeypatch):
    model = save_model(
        tmp_path / "m.onnx", [make_node("Mul", ["x", "c"], ["y"])], {"x": []}, {"c": np.float32(0.3)}
    )
    declared = network("f", "input X []", "output Y []", kind="float32")
    query = save_query2(tmp_path / "q", [declared], box("X", 0.7, 0.7), "(> Y 0.2)")
    _, out, _ = command(
        "verify", query, "--network", model, "--json", "--serialise-assignments", tmp_path / "a"
    )
    x = np.array(0.7, np.float32)
    y = onnxruntime.InferenceSession(model).run(None, {"x": x})[0].item()
    assert serialised(tmp_path / "a", np.float32) == {"X": x.item(), "Y": y}
    witness = json.loads(out)["witness"]
    assert witness["tensors"]["Y"] == {"role": "output", "shape": [], "values": [str(Fraction(y))]}
    assert (witness["arithmetic"], witness["every_order"], witness["outputs_exact"]) == (
        "float32",
        True,
        True,
    )

    monkeypatch.setattr(description, "REPLAYED_PRODUCTS", 0)
    result = crownproof.verify(query, network=model)
    assert (result.witness.outputs, result.witness.outputs_exact) == ((Fraction(y),), False)
    assert as_text(result).split("\n")[:3] == ["sat", "X float32 []", "0.699999988079071044921875"]
    assert result_text(result) == as_text(result)


def test_a_witness_for_one_order_says_so(tmp_path):
    model = save_mlp(tmp_path / "m.onnx", ([[1, 1, 1]], [0]))
    query = save_query(tmp_path / "q", [(2**24, 2**24), (1, 1), (1, 1)], 1, f"(<= Y_0 {2**24})")
    result = crownproof.verify(query, network=model, arithmetic="float32")
    assert (result.witness.outputs, result.witness.every_order) == ((2**24,), False)
    assert as_text(result).endswith("from left to right; other orders may fail")
    assert ";" not in result_text(result)


def test_enclosed_outputs_are_marked(tmp_path):
    model = save_model(tmp_path / "m.onnx", [make_node("Tanh", ["x"], ["y"])], {"x": [1]}, {})
    result = crownproof.verify(save_query(tmp_path / "q", [(1, 1)], 1, "(> Y_0 0.5)"), network=model)
    assert float(result.witness.outputs[0]) == pytest.approx(np.tanh(1), abs=1e-15)
    assert json.loads(as_json(result))["witness"]["outputs_exact"] is False
    assert remarks(result.witness) == ["the outputs are the middle of an enclosure that satisfies the query"]


def test_errors_go_to_stderr(command, tmp_path):
    model, query = save_mlp(tmp_path / "f.onnx", *MAXIMUM), save_pair(tmp_path / "q")
    for options, cause in (
        (["--network", f"f={model}"], "takes --network f=MODEL --network g=MODEL"),
        (["--network", model, "--network", model], "NAME= of its own"),
        (["--network", model, "--serialise-assignments", query], "cannot write the assignment"),
    ):
        status, out, errors = command("verify", query, *options)
        assert (status, out, cause in errors) == (2, "", True)
