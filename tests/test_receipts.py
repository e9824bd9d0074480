"""A receipt, or a bundle's audit, leaves out nothing that would change an auditor's mind."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.helper import make_node

import crownproof
from builders import save_mlp, save_model, save_query
from crownproof_check.bundle import audit_bundle
from crownproof_check.check import check
from crownproof_check.errors import InputError
from crownproof_check.problem import read_problem
from crownproof_check.shards import check_shard, join_shards
from queries2 import box, network, save_query2


def save_proof(query, models, claim, point, steps=(), arithmetic=None):
    model, question = read_problem(query, models, arithmetic)
    head = {"format": "crownproof", "version": 1, "claim": claim, "arithmetic": model.arithmetic}
    digests = {"network": model.digest, "external": model.external, "others": model.others}
    rest = {"query": question.digest, "point": point and {"values": point}, "steps": list(steps)}
    (path := query.with_suffix(".json")).write_text(json.dumps(head | digests | rest))
    return path


def receipt(query, models, *proof, arithmetic=None):
    path = save_proof(query, models, *proof, arithmetic=arithmetic)
    return check(path, network=models, query=query, arithmetic=arithmetic)


def intervals(count):
    return [{"step": "interval", "layer": k} for k in range(count)]


def leaf(atom):
    return {"step": "leaf", "mu": {"at": [atom], "values": [1]}}


def save_offset(path, weight_file, value=1):
    """y = x + a Constant node, whose value is in a weight file."""
    constant = make_node("Constant", [], ["c"], value=numpy_helper.from_array(np.float32([value]), "c"))
    (path.parent / weight_file).parent.mkdir(parents=True, exist_ok=True)
    save_model(path, [constant, make_node("Add", ["x", "c"], ["y"])], {"x": [1]}, {})
    onnx.save(
        onnx.load(path), path, save_as_external_data=True,
        location=weight_file, size_threshold=0, convert_attribute=True,
    )  # fmt: skip
    return path


def test_the_usual_test_for_nan_cannot_be_refuted_without_the_model(tmp_path):
    model = save_model(tmp_path / "m.onnx", [make_node("Div", ["x", "x"], ["y"])], {"x": [1]}, {})
    query = save_query(tmp_path / "q.vnnlib", [(0, 0)], 1, "(!= Y_0 Y_0)")
    steps = [*intervals(1), {"step": "cases", "disjunction": 0}, leaf(2), leaf(3)]
    with pytest.raises(InputError, match=r"line 5: .*NaN"):
        receipt(query, model, "unsat", None, steps, arithmetic="float32")
    assert receipt(query, model, "unsat", None, steps).claim == "unsat"


@pytest.mark.parametrize(
    ("assertion", "caveat"),
    [("(<= (+ X_0 X_0) -5)", True), ("(<= Y_0 -5)", False)],
)
def test_a_receipt_says_what_it_left_out_of_the_input_set(tmp_path, assertion, caveat):
    model = save_model(tmp_path / "m.onnx", [make_node("Identity", ["x"], ["y"])], {"x": [1]}, {})
    query = save_query(tmp_path / "q.vnnlib", [(0, 1)], 1, assertion)
    found = receipt(query, model, "unsat", [0], [*intervals(2), leaf(2)], arithmetic="float32")
    assert (found.vacuous, "may still be vacuous" in found.statement) == (False, caveat)


def test_a_receipt_says_what_each_name_stands_for(tmp_path):
    nodes = [make_node("Relu", ["x"], ["h"]), make_node("Add", ["h", "k"], ["y"])]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [1], "k": [1]}, {"k": np.float32([7])})
    f = network("f", "input U [1]", "input X [1] initialized", 'hidden Y [1] "h"', "output Z [1]")
    g = network("g", "input A [1]", "input B [1]", "output C [1]", relation="equal-to f")
    query = save_query2(tmp_path / "q.vnnlib", [f, g], box("X[0] U[0] A[0] B[0]"), "(> Y[0] 0)")
    found = receipt(query, model, "unsat", [0, 0, 0], [*intervals(4), leaf(1)])
    assert "may still be vacuous" in found.statement
    assert found.networks == [
        "f: input U [1], initialized X [1], hidden Y [1] from 'h', output Z [1]",
        "g, equal to f: input A [1], input B [1], output C [1]",
    ]
    assert all(line in str(found) for line in found.networks)


def test_a_witness_of_one_run_claims_no_other(tmp_path):
    model = save_mlp(tmp_path / "m.onnx", ([[2**-140]], [0]))
    for assertion, replayed in (("(> Y_0 0)", True), ("(> Y_0 -1)", False)):
        query = save_query(tmp_path / "q.vnnlib", [(0, 1)], 1, assertion)
        text = str(receipt(query, model, "sat", [1], arithmetic="float32"))
        assert ("left to right" in text, "flushed to zero or not" in text) == (replayed, not replayed)


def test_the_weight_files_of_two_models_cannot_share_a_line(tmp_path):
    models = {"f": save_offset(tmp_path / "f.onnx", "g/w"), "g": save_offset(tmp_path / "g.onnx", "w", 2)}
    networks = [network(name, f"input {name}x [1]", f"output {name}y [1]") for name in models]
    about = {"query": save_query2(tmp_path / "q.vnnlib", networks, box("fx[0] gx[0]")), "network": models}
    proof = save_proof(about["query"], models, "sat", [0, 0])
    found = join_shards([check_shard(proof, **about, index=0, count=1)], proof, **about)
    assert len(set(found.digests.values())) == 5


def test_a_bundle_lists_the_weight_file_of_a_constant_node(tmp_path):
    model, query = save_offset(tmp_path / "m.onnx", "w"), save_query(tmp_path / "q.vnnlib", [(0, 1)], 1)
    crownproof.add_to_bundle(tmp_path / "b", save_proof(query, model, "sat", [0]), network=model, query=query)
    assert audit_bundle(tmp_path / "b").valid
    manifest = json.loads((tmp_path / "b/manifest.json").read_text())
    manifest["subject"] = [each for each in manifest["subject"] if not each["name"].endswith("/w")]
    (tmp_path / "b/manifest.json").write_text(json.dumps(manifest))
    assert "the weight file w is not among" in audit_bundle(tmp_path / "b").outcomes[0].fault
