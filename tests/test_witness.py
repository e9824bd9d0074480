"""`crownproof witness`: the formats that tools write, slacks, floating point, and repairs."""

import gzip
import json
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

from builders import save_mlp, save_model, save_query
from conftest import EXAMPLES
from crownproof import InputError, judge_witness
from crownproof.cli import main
from crownproof.differential.assignments import Malformed, read_assignment
from crownproof.differential.referee import Referee
from crownproof.display import assignment
from crownproof_check.check import check

MODEL, QUERY = EXAMPLES / "two_neurons/model.onnx", EXAMPLES / "two_neurons/at_minimum.vnnlib"


def judge(folder, text, *assertions, box=(0, 1), model=None):
    """On y = x, unless a model is given."""
    model = model or save_mlp(folder / "identity.onnx", ([[1]], [0]))
    return Referee(model, save_query(folder / "q.vnnlib", [box], 1, *assertions)).judge(text)


@pytest.mark.parametrize(
    "text",
    [
        "((X_0 2.0)\n (X_1 0.5)\n (Y_0 -7.0))\n",
        "sat ((X_0  2)(X_1\t5e-1)(Y_0 -7))",
        "sat\r\n(\r\n(X_1 +.5)\r\n(X_0 2.)\r\n(Y_0 -0.7E+01)\r\n",
        "(X_0 (/ 4 2))\r(X_1 1/2) ; (X_1 9)\r(Y_0 (- (/ 14.0 2)))",
        "sat\n((define-fun X_0 () Real\n 2.0) (define-fun X_1 () Real 0.5) (define-fun Y_0 () Real (- 7)))",
        "sat\nX real [1,2]\n2.0\n0.5\nY real [1]\n-7.0\n",
        "A float32 []\n2\nB float32 [1, 1]\n0.5\nH real [2]\n9\n9\nZ real [1]\n-7\n",
        "Network: m\n\nsat\nInput assignment:\n\tx0 = 2.000000\n\tx1 = 0.500000\n\nOutput:\n\ty0 = -7.0\n",
        "sat\ninput 0 = 2.0\ninput 1 = 0.5\noutput 0 = -7.0\n",
    ],
)
def test_formats(text):
    found = read_assignment(text, 2, 1)
    assert (list(map(str, found.inputs)), found.outputs) == (["2", "1/2"], {0: -7})


@given(st.lists(st.fractions(), min_size=1, max_size=4))
def test_our_own_output_is_read_exactly(point):
    found = read_assignment("\n".join(assignment(point, [Fraction(1)])), len(point), 1)
    assert [Fraction(str(value)) for value in found.inputs] == point


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "empty"),
        ("sat\n", "no input"),
        ("unsat\n((X_0 1)(X_1 1))", "it says unsat"),
        ("((X_0 1))", "X_1 is missing"),
        ("((X_0 1)(X_1 1)(X_2 1))", "it gives X_2"),
        ("((X_0 1)(X_1 1)(X_0 2))", "X_0 two values"),
        ("((X_0 1)\n(X_1 0.12", "line 2: X_1 is not in a closed pair"),
        ("X real [2]\n1\n", r"1 value\(s\) follow"),
        ("X real [3]\n1\n1\n1\n", "has 2 input"),
        ("x0 = 1\nx1 = 0,5\n", "X_1 is not a finite number"),
        ("(\0(\0X\0", "not UTF-8"),
        *(
            (f"((X_0 1)(X_1 {value}))", "X_1 is not a finite number")
            for value in ("nan", "-inf", "1e99999", "1 2", "(/ 1 0)", "1/0", "", "tensor([1.])", "1_0", "- 1")
        ),
    ],
)
def test_malformed(text, cause):
    with pytest.raises(Malformed, match=cause):
        read_assignment(text, 2, 1)


BOXES = "(or (and (<= X_0 0.25) (>= Y_0 0.2)) (and (>= X_0 0.5) (<= Y_0 0.6)))"


@pytest.mark.parametrize(
    ("x", "assertion", "valid", "inputs", "outputs"),
    [
        ("0.1", "(<= Y_0 0.1)", True, "0.1", "0"),
        ("0.1", "(< Y_0 0.1)", False, "0.1", "0"),
        ("0.10000000000000000001", "(<= Y_0 0.1)", False, "0.10000000000000000001", "-1e-20"),
        ("0.5", "(or (< Y_0 0.5) (>= Y_0 0.5) (> Y_0 0.5))", True, "0.5", "0"),
        ("0.5", "(or (<= Y_0 0.2) (and (>= Y_0 0.4) (>= Y_0 0.6)))", False, "0.5", "-0.1"),
        ("0.55", BOXES, True, "0.05", "0.05"),
        ("0.1", BOXES, False, "0.1", "-0.1"),
        ("0.45", BOXES, False, "-0.05", "0.15"),
        ("0.25", "(>= (+ Y_0 X_0) 1)", False, "0.25", "-0.5"),
    ],
)
def test_slacks(tmp_path, x, assertion, valid, inputs, outputs):
    found = judge(tmp_path, f"((X_0 {x}))", assertion)
    assert (found.valid, found.exact.output_slack.value) == (valid, Fraction(outputs))
    assert found.exact.input_slack.value == Fraction(inputs)
    assert (found.exact.input_slack.holds and found.exact.output_slack.holds) == valid


@pytest.mark.parametrize(
    ("claims", "match"),
    [("(Y_0 0.5)", True), ("(Y_0 0.50001)", True), ("(Y_0 0.6)", False), ("(Y_0 nan)", False), ("", False),
     ("(Y_0 0.5) (Y_1 0.5)", False)],
)  # fmt: skip
def test_claimed_outputs_do_not_decide(tmp_path, claims, match):
    found = judge(tmp_path, f"((X_0 0.5) {claims})")
    assert (found.valid, found.claims.match) == (True, match)


@pytest.mark.parametrize("runtime", ["onnxruntime", "reference"])
@pytest.mark.parametrize(("dtype", "absorbs"), [(np.float32, True), (np.float64, False)])
def test_the_model_is_run_as_it_is_written(tmp_path, monkeypatch, runtime, dtype, absorbs):
    if runtime == "reference":
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
    nodes = [helper.make_node("Add", ["x", "c"], ["z"]), helper.make_node("Sub", ["z", "c"], ["y"])]
    model = save_model(
        tmp_path / "m.onnx", nodes, {"x": [1, 1]}, {"c": np.array([2**24], dtype)}, dtype=dtype
    )
    found = judge(tmp_path, "((X_0 0.5) (Y_0 0))", "(<= Y_0 0.1)", model=model)
    assert (found.valid, found.floats.representable, found.floats.rounded.holds) == (False, True, False)
    assert (found.floats.run.holds, found.claims.match) == (absorbs, absorbs)
    assert found.floats.type == dtype.__name__
    assert runtime in found.floats.runtime


def test_rounding_the_input_and_the_query(tmp_path):
    found = judge(tmp_path, "((X_0 0.1))", "(<= Y_0 0.1)")  # the nearest float32 lies above a tenth
    assert (found.valid, found.floats.rounded.holds, found.floats.run.holds) == (True, False, False)
    assert found.floats.rounded_meets_rounded_query
    assert found.floats.run_meets_rounded_query
    huge = judge(tmp_path, "((X_0 1e400))", box=(0, "1e500"))
    assert huge.valid
    assert "overflows" in str(huge)


@pytest.mark.parametrize(
    ("x", "assertion", "how", "repaired"),
    [
        ("1.001", "(>= Y_0 0.5)", "clamped", 1),
        ("1.001", "(> Y_0 1)", None, None),
        ("0.45", BOXES, "clamped", 0.5),
        ("0.5", "(< X_0 0.5)", "clamped", 0.5 - 2**-41),
        ("0.2", "(or (and (>= X_0 0.25) (<= Y_0 0.3)) (>= Y_0 0.9))", "clamped", 0.25),
        ("0.1", "(> Y_0 0.1)", "rounded to float32", float(np.float32(0.1))),
    ],
)
def test_repairs(tmp_path, x, assertion, how, repaired):
    found = judge(tmp_path, f"((X_0 {x}))", assertion)
    assert not found.valid
    assert (found.repair and (found.repair.how, found.repair.reading.inputs)) == (how and (how, (repaired,)))


def test_the_command_writes_a_repair_and_its_certificate(tmp_path, capsys):
    (given := tmp_path / "ce.gz").write_bytes(gzip.compress(b"\xef\xbb\xbfsat\n((X_0 2.0001) (X_1 0.5))"))
    proof, repair = tmp_path / "proof.json.gz", tmp_path / "repair.txt"
    files = ["--network", str(MODEL), "--query", str(QUERY)]
    assert main(["witness", str(given), *files, "--proof", str(proof), "--repair", str(repair)]) == 1
    assert capsys.readouterr().out.startswith("invalid\nthe point breaks X_0 <= 2\n")
    assert check(proof, network=MODEL, query=QUERY).claim == "sat"
    assert main(["witness", str(repair), *files, "--json"]) == 0
    said = json.loads(capsys.readouterr().out)
    assert (said["valid"], said["exact"]["inputs"], said["exact"]["outputs"]) == (True, ["2", "1/2"], ["-7"])


def test_unusable_files(tmp_path):
    (empty := tmp_path / "empty").touch()
    found = judge_witness(empty, network=MODEL, query=QUERY, proof=tmp_path / "proof")
    assert (str(found), list(tmp_path.iterdir())) == ("invalid\nmalformed: the file is empty", [empty])
    with pytest.raises(InputError, match="No such file"):
        judge_witness(tmp_path / "missing", network=MODEL, query=QUERY)
    with pytest.raises(InputError, match="would overwrite"):
        judge_witness(empty, network=MODEL, query=QUERY, repair=empty)


def test_it_needs_no_torch(tmp_path):
    (tmp_path / "ce").write_text("((X_0 2) (X_1 0.5))")
    code = (
        "import sys, crownproof as c; f, m, q, p = sys.argv[1:];"
        "print(c.judge_witness(f, network=m, query=q, proof=p).valid, 'torch' in sys.modules)"
    )
    command = [sys.executable, "-c", code, tmp_path / "ce", MODEL, QUERY, tmp_path / "proof"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "True False\n"
