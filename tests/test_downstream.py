"""Curves, balls, float32, several networks and output bounds, in the commands that use a certificate."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from onnx.helper import make_node

import crownproof
from builders import save_mlp, save_model, save_query
from crownproof.differential.translation import translated
from crownproof_check.bundle import audit_bundle
from crownproof_check.cli import main as check_main
from crownproof_check.errors import InputError, InvalidCertificate
from crownproof_check.problem import read_problem
from queries2 import MAXIMUM, MIRRORED, SAME_INPUT, box, network, save_pair, save_query2

ROWS = {
    "max.onnx,high.vnnlib": "unsat",
    "max.onnx,ball.vnnlib": "sat",
    "tanh.onnx,ball.vnnlib": "sat",
    "tanh.onnx,high.vnnlib": "unsat",
    "max.onnx,float32.vnnlib": "float32 sat",
    "g=mirrored.onnx f=max.onnx,same.vnnlib": "unsat",
    "f=max.onnx g=tanh.onnx,same.vnnlib": "sat",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    save_mlp(folder / "max.onnx", *MAXIMUM)
    save_mlp(folder / "mirrored.onnx", *MIRRORED)
    nodes = [make_node("MatMul", ["x", "w"], ["z"]), make_node("Tanh", ["z"], ["y"])]
    save_model(folder / "tanh.onnx", nodes, {"x": [1, 2]}, {"w": np.float32([[1], [1]])})
    save_query(folder / "high.vnnlib", [(0, 1)] * 2, 1, "(> Y_0 1.5)")
    save_query(folder / "ball.vnnlib", [None] * 2, 1, "(<= (norm2 X_0 X_1) 1)", "(> Y_0 0.5)")
    save_pair(folder / "same.vnnlib", SAME_INPUT, "(!= Y[0,0] V[0,0])")
    for kind in ("real", "float32"):
        declared = network("f", "input A [1,2]", "output B [1,1]", kind=kind)
        save_query2(folder / f"{kind}.vnnlib", [declared], box("A[0,0] A[0,1]"), "(> B[0,0] 0.5)")
    (folder / "all.csv").write_text("\n".join(ROWS))
    (folder / "one.csv").write_text("max.onnx,high.vnnlib")
    return folder


def save_bounds(files, path):
    """The interval of the last layer is [0, 2]. Atoms 5 and 6 leave it."""
    model, query = read_problem(files / "high.vnnlib", files / "max.onnx")
    steps = [{"step": "interval", "layer": k} for k in range(3)] + [{"step": "cases", "disjunction": 0}]
    steps += [{"step": "leaf", "mu": {"at": [n], "values": [1]}} for n in (5, 6)]
    numbers = {"point": {"values": [0, 0]}, "lower": {"values": [-1]}, "upper": {"values": [2]}}
    head = {"format": "crownproof", "version": 1, "network": model.digest, "query": query.digest}
    path.write_text(json.dumps(head | numbers | {"claim": "bounds", "steps": steps}))
    return path


@pytest.fixture(scope="module")
def bundle(files):
    """Bounds on the first row's files, all rows, and the first again in float32."""
    out, bounds = files / "bundle", save_bounds(files, files / "bounds.json")
    crownproof.add_to_bundle(out, bounds, network=files / "max.onnx", query=files / "high.vnnlib")
    crownproof.run(files / "all.csv", out=out, jobs=2)
    shutil.copy(out / "results.csv", files)
    crownproof.run(files / "one.csv", out=out, arithmetic="float32")
    return out


def test_a_campaign_marks_float32_and_resumes(files, bundle):
    statuses = [each.status for each in audit_bundle(bundle).outcomes]
    assert statuses == ["bounds", *ROWS.values(), "float32 unsat"]
    rows = list(csv.DictReader((files / "results.csv").read_text("utf-8-sig").splitlines()))
    assert [row["verdict"] for row in rows] == list(ROWS.values())
    assert rows[5]["model"] == "g=models/mirrored.onnx f=models/max.onnx"
    before, tallies = (bundle / "manifest.json").read_bytes(), []
    crownproof.run(files / "all.csv", out=bundle, on_progress=tallies.append)
    assert [each.counts for each in tallies] == [{"unsat": 3, "sat": 4}]
    assert (bundle / "manifest.json").read_bytes() == before


@pytest.mark.parametrize(
    ("place", "change", "fault"),
    [
        (8, {"arithmetic": "real"}, "rule arithmetic"),
        (1, {"arithmetic": "float32"}, "rule arithmetic"),
        (5, {"arithmetic": "real"}, "A is float32"),
        (6, {"network_names": ["f", "g"]}, "rule digest"),
        (6, {"network_names": []}, "rule bundle.claim"),
        (6, {"network_names": ["f", "f"]}, "rule bundle.claim"),
        (1, {"network_names": ["f", "g"]}, "rule bundle.claim"),
        (0, {"verdict": "unsat"}, "rule expect"),
    ],
)
def test_a_manifest_cannot_misstate_what_a_claim_is_about(bundle, tmp_path, place, change, fault):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["predicate"]["entries"] = [manifest["predicate"]["entries"][place] | change]
    (copy / "manifest.json").write_text(json.dumps(manifest))
    audit = audit_bundle(copy)
    assert (audit.valid, fault in audit.outcomes[0].fault) == (False, True)


def test_an_auditor_can_insist_on_an_arithmetic(bundle, capsys):
    assert check_main([str(bundle), "--arithmetic", "real", "--jobs", "1"]) == 1
    assert capsys.readouterr().out.count("it is about float32, not real") == 2


def test_a_report_draws_each_kind(bundle, tmp_path):
    found = crownproof.report(bundle, out=tmp_path / "r.html")
    assert [(each.verdict, each.answer) for each in found.items[::8]] == [
        ("bounded", "valid bounds"),
        ("holds", "valid unsat in float32"),
    ]
    page = (tmp_path / "r.html").read_text()
    cards = [re.sub("<[^>]*>", "", each) for each in page.split("<article")[1:]]
    assert "could not be drawn" not in page
    assert "compute over the reals" not in page
    for place, words in (
        (0, "-1 &lt;= Y_0 &lt;= 2"), (0, "2 leaves"), (2, "an l2 ball"), (3, "the middle of an enclosure"),
        (5, "A[0,1]"), (5, "B[0,0]"), (7, "V[0,0]"),
    ):  # fmt: skip
        assert words in cards[place]


@pytest.mark.parametrize(
    ("place", "marked", "told", "fault"),
    [
        (8, "float32", None, "rule arithmetic"),
        (8, "float32", "float32", None),
        (8, "float32", "real", "rule expect"),
        (1, "real", None, None),
        (1, "float32", None, "must be marked real"),
    ],
)
def test_a_gate_takes_no_arithmetic_from_the_manifest(bundle, tmp_path, place, marked, told, fault):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["predicate"]["entries"] = [manifest["predicate"]["entries"][place] | {"arithmetic": marked}]
    (copy / "manifest.json").write_text(json.dumps(manifest))
    (outcome,) = audit_bundle(copy, expect="unsat", arithmetic=told).outcomes
    assert fault in outcome.fault if fault else outcome.fault is None


def test_one_certificate_is_added_reported_and_sharded(files, bundle, tmp_path):
    entries = [each.entry for each in audit_bundle(bundle).outcomes]
    for entry, arithmetic in ((entries[6], None), (entries[8], "float32")):
        proof, about = bundle / entry.evidence, {"network": entry.models(bundle), "arithmetic": arithmetic}
        about["query"] = bundle / entry.queries[0]
        added = crownproof.add_to_bundle(tmp_path / "b", proof, **about)
        assert (added.arithmetic, added.network_names) == (entry.arithmetic, entry.network_names)
        assert crownproof.report(proof, **about, out=tmp_path / "r.html").verdict == "valid unsat"
        assert crownproof.check_in_shards(proof, **about, shards=2).model_arithmetic == entry.arithmetic
    assert audit_bundle(tmp_path / "b").valid
    del about["arithmetic"]
    with pytest.raises(InputError, match="about float32 arithmetic, not real"):
        crownproof.add_to_bundle(tmp_path / "b", proof, **about)
    with pytest.raises(InvalidCertificate, match="about float32 arithmetic, not real"):
        crownproof.check_in_shards(proof, **about, shards=1)


def judged(files, tmp_path, model, query, text):
    (tmp_path / "found").write_text(text)
    about = {"network": files / model, "query": files / query, "proof": tmp_path / "p.json"}
    return crownproof.judge_witness(tmp_path / "found", **about)


def test_witness_judges_curves_balls_and_named_tensors(files, tmp_path):
    assert judged(files, tmp_path, "tanh.onnx", "ball.vnnlib", "((X_0 0.6) (X_1 0.8))").valid
    outside = judged(files, tmp_path, "tanh.onnx", "ball.vnnlib", "((X_0 1) (X_1 0.5))")
    assert str(outside.exact.input_slack) == "-0.25 at an l2 ball of radius 1 in 2 input(s)"
    assert (outside.valid, outside.floats.excuse, outside.repair) == (False, None, None)
    low = judged(files, tmp_path, "tanh.onnx", "ball.vnnlib", "((X_0 0.25) (X_1 0.25) (Y_0 0.4621))")
    assert (low.valid, low.claims.match, low.cause) == (False, True, "the point breaks Y_0 > 0.5")
    assert judged(files, tmp_path, "max.onnx", "real.vnnlib", "sat\nA real [1,2]\n1/3\n0.75\n").valid


def test_witness_refuses_what_it_cannot_judge(files, tmp_path):
    tie = save_query(tmp_path / "tie", [(0, 1)] * 2, 1, "(>= Y_0 0.76159415595576488811945)")  # tanh(1)
    copies = save_pair(tmp_path / "copies", SAME_INPUT, relation="equal-to f")
    for model, query, cause in (
        ("tanh.onnx", tie, "can only be enclosed"),
        ("max.onnx", "float32.vnnlib", "needs a `real` query on one network"),
        ("max.onnx", copies, "needs a `real` query on one network"),
    ):
        with pytest.raises(InputError, match=cause):
            judged(files, tmp_path, model, query, "((X_0 1) (X_1 0))")
    with pytest.raises(InputError, match="no norms"):
        translated(files / "max.onnx", files / "ball.vnnlib", "f")


def test_diff_settles_curves_and_leaves_float32_alone(files, bundle, tmp_path):
    rows = ["tanh.onnx,ball.vnnlib", "max.onnx,float32.vnnlib"]
    (files / "two.csv").write_text("\n".join(rows))
    (tmp_path / "said.csv").write_text("onnx,vnnlib,result\n" + "\n".join(f"{row},unsat" for row in rows))
    out, results = shutil.copytree(bundle, tmp_path / "out"), {"tool": tmp_path / "said.csv"}
    curved, floats = (
        case.findings[0] for case in crownproof.diff(files / "two.csv", results=results, out=out).cases
    )
    assert (curved.outcome, floats.outcome) == ("wrong", "unsettled")
    assert "the query is float32" in floats.detail
    with pytest.raises(InputError, match="row 6 has several models"):
        crownproof.diff(files / "all.csv", results=results)


def test_exact_evaluation_refuses_by_cause(files, bundle, tmp_path):
    table, liar = {"a": [0.0] * 20, "b": [1.0] * 20, "label": [0.5] * 20}, crownproof.Template("t", ["true"])
    with pytest.raises(InputError, match="piecewise linear"):
        crownproof.conformal(table, alpha=0.1, network=files / "tanh.onnx")
    for model, query, cause in (
        ("tanh.onnx", "high.vnnlib", "piecewise linear"),
        ("max.onnx", "ball.vnnlib", "with no norm"),
        ("max.onnx", "real.vnnlib", r"VNN-LIB 1\.0"),
    ):
        with pytest.raises(InputError, match=cause):
            crownproof.shrink(files / query, network=files / model, tool=liar, out=tmp_path / "small")
    scores = crownproof.conformal(list(range(20)), alpha=0.1)
    entries = [each.entry for each in audit_bundle(bundle).outcomes]
    for place, cause in ((0, "is not `unsat`"), (4, "piecewise linear"), (6, "one model"), (8, "the reals")):
        about = {"network": bundle / entries[place].networks[0], "query": bundle / entries[place].queries[0]}
        with pytest.raises(InputError, match=cause):
            crownproof.combine([scores, bundle / entries[place].evidence], budget=0.1, at_most=99, **about)
