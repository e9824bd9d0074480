"""What the corpus's index cannot state: a second model, the caller's arithmetic, and a witness's values."""

import json
from hashlib import sha256

import onnx
import pytest
from flint import fmpq

from builders import save_mlp
from crownproof_check.check import check, check_witness
from crownproof_check.errors import InvalidCertificate
from crownproof_check.exact import Exact
from crownproof_check.problem import read_problem
from test_corpus import CERTS
from test_naive_agreement import all_verdicts

PAIR = """(vnnlib-version <2.0>)
(declare-network f (declare-input X real [1,1]) (declare-output Y real [1,1]))
(declare-network g (declare-input U real [1,1]) (declare-output V real [1,1]))
(assert (and (>= X[0,0] 0.0) (<= X[0,0] 1.0) (== X[0,0] U[0,0]) (< Y[0,0] V[0,0])))
"""


def digest(path):
    return sha256(path.read_bytes()).hexdigest()


def stored(name):
    return json.loads((CERTS / f"valid/{name}.json").read_text())


def test_each_further_model_and_weight_file_is_named(tmp_path):
    f, g = (save_mlp(tmp_path / f"{n}.onnx", ([[n]], [0])) for n in (1, 2))
    onnx.save(onnx.load(g), g, save_as_external_data=True, location="g.bin", size_threshold=0)
    (query := tmp_path / "pair.vnnlib").write_text(PAIR)
    others = {"g": digest(g), "g/g.bin": digest(tmp_path / "g.bin")}
    document = {"format": "crownproof", "version": 1, "claim": "sat", "point": {"values": [1]}, "steps": []}
    document |= {"network": digest(f), "query": digest(query)}

    def verdicts(others, **models):
        files = {"network": {"f": f, "g": g} | models, "query": query}
        return all_verdicts(tmp_path / "proof.json", files, document | {"others": others})

    assert verdicts(others) == {"sat"}
    assert verdicts(others, g=f) == verdicts(others, f=g, g=f) == {"digest"}
    for wrong in ({}, {"g": others["g"]}, others | {"g": digest(f)}, others | {"g/g.bin": digest(f)}):
        assert verdicts(wrong) == {"digest"}


@pytest.mark.parametrize(
    ("name", "query", "stated", "asked", "expected"),
    [
        ("leaf-positive", "abs-at-least-4", "float32", "float32", "unsat"),
        ("leaf-positive", "abs-at-least-4", "real", "real", "unsat"),
        ("leaf-positive", "abs-at-least-4", "float32", None, "arithmetic"),
        ("leaf-positive", "abs-at-least-4", "real", "float32", "arithmetic"),
        ("leaf-zero-and-strict", "abs-above-2", "float32", "float32", "leaf.bound"),
        ("sat-decimal", "abs-equals-a-tenth", "float32", "float32", "point.float32"),
    ],
)
def test_the_arithmetic_is_the_callers(tmp_path, name, query, stated, asked, expected):
    files = {"network": CERTS / "problems/abs.onnx", "query": CERTS / f"problems/{query}.vnnlib"}
    document = stored(name) | {"arithmetic": stated}
    assert all_verdicts(tmp_path / "proof.json", files | {"arithmetic": asked}, document) == {expected}


def test_a_point_that_overflows_is_not_a_float32(tmp_path):
    files = {"network": CERTS / "problems/sum.onnx", "query": CERTS / "problems/sum-float32-huge.vnnlib"}
    document = stored("float32-sat-out-of-range") | {"point": {"values": [str(2**128), 0]}}
    assert all_verdicts(tmp_path / "proof.json", files, document) == {"point.float32"}


@pytest.mark.parametrize(
    ("name", "query", "order"),
    [("any-order", "at-least-a-half", "in any order"), ("left-to-right", "at-most-1", "from left to right")],
)
def test_the_receipt_says_which_executions_a_witness_is_for(name, query, order):
    files = {"network": CERTS / "problems/sum.onnx", "query": CERTS / f"problems/sum-float32-{query}.vnnlib"}
    assert order in check(CERTS / f"valid/float32-sat-{name}.json", **files).statement


def judged(model, query, *point):
    problem = read_problem(CERTS / f"problems/{model}-{query}.vnnlib", CERTS / f"problems/{model}.onnx")
    return check_witness(*problem, Exact.of(point))


def test_a_witness_gives_the_middle_of_its_enclosure():
    assert judged("sum", "float32-at-least-a-half", 1, fmpq(1, 2**28)) == [1 + fmpq(1, 2**28)]
    with pytest.raises(InvalidCertificate, match="not a float32"):
        judged("sum", "float32-at-least-a-half", 1, fmpq(1, 10**9))


def test_a_refused_witness_is_told_what_it_breaks():
    with pytest.raises(InvalidCertificate, match="breaks an l2 ball of radius 5 in 2 input"):
        judged("plane", "disc-at-least-25", 4, 4)


def test_a_network_with_curves_has_no_exact_value():
    network, _ = read_problem(CERTS / "problems/tanh-large.vnnlib", CERTS / "problems/tanh.onnx")
    with pytest.raises(TypeError, match="only be enclosed"):
        network.evaluate(Exact.of([1]))
