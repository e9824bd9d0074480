"""`crownproof bounds`: known values, z3's exact ranges, and certificates that recheck."""

import json
import math
import tempfile
from contextlib import nullcontext
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import torch
from onnx import helper

import crownproof
from builders import save_hard_problem, save_mlp, save_model, save_query
from conftest import EXAMPLES
from crownproof.cli import main
from crownproof.questions import extremes
from crownproof_check.check import check
from crownproof_check.errors import InvalidCertificate
from random_problems import Atom, random_problem, seeded

METHODS = ("ibp", "crown", "alpha-crown", "bab")
TWO_NEURONS = EXAMPLES / "two_neurons/model.onnx", EXAMPLES / "two_neurons/below_minimum.vnnlib"


@pytest.fixture(autouse=True)
def _check_in_this_process(monkeypatch):
    """That spares each call a start of Python. The command's tests still get a process of their own."""

    def checker(request):
        def receipt(claim):
            named = {"network": request.network, "query": request.query, "arithmetic": request.arithmetic}
            return msgspec.to_builtins(check(request.draft, expect=claim, **named))

        return nullcontext(SimpleNamespace(receipt=receipt))

    monkeypatch.setattr("crownproof.isolation.CheckerProcess", checker)


def ranges(model, query, method, **options):
    found = crownproof.bounds(query, network=model, method=method, **options)
    assert (found.status, found.converged, found.receipt.claim) == ("bounded", True, "bounds"), found.reason
    return list(zip(found.lower, found.upper, strict=True))


def assert_just_outside(found, wanted, slack=1e-6):
    for (low, high), (least, most) in zip(found, wanted, strict=True):
        assert least - slack <= low <= least <= most <= high <= most + slack


@pytest.mark.parametrize(
    ("method", "wanted", "slack"),
    [("ibp", (-10, 8), 0), ("crown", (-8, 4), 1e-6), ("alpha-crown", (-7, 4), 1e-6), ("bab", (-7, 4), 1e-4)],
)
def test_two_neurons(method, wanted, slack):
    assert_just_outside(ranges(*TWO_NEURONS, method), [wanted], slack)


@pytest.mark.parametrize(("method", "wanted"), [("ibp", ("-0.6", "0.6")), ("bab", ("0", "0.3"))])
def test_the_thermal_correction(method, wanted, tmp_path):
    query = save_query(tmp_path / "q.vnnlib", [("-0.3", "0.4")], 1)
    options = {"tolerance": "1e-6"} if method == "bab" else {}
    found = ranges(EXAMPLES / "thermal/correction.onnx", query, method, **options)
    assert_just_outside(found, [tuple(map(Fraction, wanted))])


@pytest.mark.parametrize(
    ("atom", "method", "wanted"),
    [
        ("(<= (norm2 (- X_0 1) (- X_1 2)) 0.2)", "ibp", ("-4.4", "-1.6")),
        ("(<= (norm2 (- X_0 1) (- X_1 2)) 0.2)", "crown", ("-4", "-2")),
        ("(<= (norm1 (- X_0 1) (- X_1 2)) 0.2)", "crown", ("-3.8", "-2.2")),
        ("(and (<= 0 X_0 1) (<= 0 X_1 1) (<= X_0 X_1))", "crown", ("-2", "5")),
        ("(and (<= 0 X_0 1) (<= 0 X_1 1) (<= X_0 X_1))", "bab", ("-2", "2")),
        ("(or (and (<= 0 X_0 1) (= X_1 0)) (and (<= 1 X_0 0) (= X_1 9)) (and (= X_0 0) (= X_1 1)))",
         "crown", ("-2", "5")),
    ],
)  # fmt: skip
def test_input_sets(atom, method, wanted, tmp_path):
    model = save_mlp(tmp_path / "m.onnx", ([[3, -4]], [2]))
    query = save_query(tmp_path / "q.vnnlib", [None, None], 1, atom, "(>= Y_0 100)")
    assert_just_outside(ranges(model, query, method), [tuple(map(Fraction, wanted))], 1e-4)


def textbook_crown(layers, low, high):
    """Each layer's bounds by a backward pass, with the lower slope 1 where u > -l and 0 elsewhere."""
    known = []
    for weights, bias in layers:
        forms, constant = np.vstack([weights, -weights]), np.concatenate([bias, -bias])
        for (below, above), (earlier, offset) in reversed(list(zip(known, layers, strict=False))):
            chord = above.clip(0) / (above.clip(0) - below.clip(None, 0))
            constant = constant - forms.clip(None, 0) @ (chord * below.clip(None, 0))
            forms = forms.clip(0) * (above > -below) + forms.clip(None, 0) * chord
            forms, constant = forms @ earlier, constant + forms @ offset
        least, most = np.split(constant + forms.clip(0) @ low + forms.clip(None, 0) @ high, 2)
        known.append((least, -most))
    return list(zip(*known[-1], strict=True))


def test_crown_is_the_published_one_on_a_deep_network(tmp_path):
    random, sizes = np.random.default_rng(0), [4, 12, 12, 12, 12, 3]
    layers = [(random.normal(size=(n, m)) / m**0.5, random.normal(size=n) / 4) for m, n in pairwise(sizes)]
    model = save_mlp(tmp_path / "m.onnx", *layers, dtype=np.float64)
    found = ranges(model, save_query(tmp_path / "q.vnnlib", [(-0.5, 0.5)] * 4, 3), "crown")
    wanted = textbook_crown(layers, np.full(4, -0.5), np.full(4, 0.5))
    assert np.array(found, float) == pytest.approx(np.array(wanted), abs=1e-6)


@seeded(4)
def test_random_problems_against_z3(rng):
    problem, tolerance = random_problem(rng), Fraction(1, 1000)

    def reaches(name, relation, value):
        return problem.satisfiable(_Always(Atom({name: 1}, relation, value)), inputs_only=True)

    with tempfile.TemporaryDirectory() as folder:
        model, query = problem.save(Path(folder))
        if not problem.satisfiable(inputs_only=True):
            assert crownproof.bounds(query, network=model).status == "vacuous"
            return
        found = [ranges(model, query, method) for method in METHODS[:3]]
        found.append(ranges(model, query, "bab", tolerance=tolerance))
    for name, ends in zip(problem.model.names("Y"), zip(*found, strict=True), strict=True):
        low, high = ends[-1]
        assert not reaches(name, "<", low)
        assert not reaches(name, ">", high)
        assert reaches(name, "<=", low + tolerance)
        assert reaches(name, ">=", high - tolerance)
        for before, after in pairwise(ends):
            slack = max(map(abs, before)) / 10**6 + Fraction(1, 10**6)
            assert after[0] >= before[0] - slack
            assert after[1] <= before[1] + slack


class _Always:
    """An atom on the outputs that is kept when the query's own are dropped."""

    def __init__(self, atom):
        self.encode = lambda model, _: atom.encode(model)


@pytest.mark.parametrize("method", METHODS)
def test_a_curved_network(method, tmp_path):
    nodes = [helper.make_node("Tanh", ["x"], ["t"]), helper.make_node("Sub", ["x", "t"], ["y"])]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [1, 1]}, {})
    found = ranges(model, save_query(tmp_path / "q.vnnlib", [(-1, 2)], 1), method)
    exact, intervals = (math.tanh(1) - 1, 2 - math.tanh(2)), (-1 - math.tanh(2), 2 + math.tanh(1))
    slack = {"ibp": 1e-6, "crown": 1, "alpha-crown": 0.01, "bab": 1e-4}[method]
    assert_just_outside(found, [intervals if method == "ibp" else exact], slack)


def test_a_divisor_that_intervals_cannot_keep_from_zero(tmp_path):
    nodes = [
        helper.make_node("Relu", ["x"], ["r"]),
        helper.make_node("Sub", ["r", "x"], ["zero"]),
        helper.make_node("Add", ["zero", "one"], ["d"]),
        helper.make_node("Div", ["x", "d"], ["y"]),
    ]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [1, 1]}, {"one": np.float32([1])})
    ((low, high),) = ranges(model, save_query(tmp_path / "q.vnnlib", [(0, 2)], 1), "ibp")
    assert low <= 0
    assert 2 <= high <= 5


def test_float32_bounds_are_wider_and_only_check_as_such(tmp_path):
    (model, query), proof = TWO_NEURONS, tmp_path / "proof.json.gz"
    ((low, high),) = ranges(model, query, "bab", arithmetic="float32", proof=proof)
    assert -7.0001 <= low < -7.000001
    assert 4.000001 < high <= 4.0001
    assert check(proof, network=model, query=query, arithmetic="float32").claim == "bounds"
    with pytest.raises(InvalidCertificate, match="arithmetic"):
        check(proof, network=model, query=query)


def test_short_of_time_it_gives_better_bounds_than_the_root(tmp_path, monkeypatch):
    model, query = save_hard_problem(tmp_path)
    ((low, high),), run = ranges(model, query, "alpha-crown"), extremes.Search.run

    def late(search, budget):
        if search.job.progress.domains > 50:
            monkeypatch.setattr(search.job.clock, "start", min(search.job.clock.start, began - 900))
        return run(search, budget)

    began = crownproof.clock.Clock(None).start
    monkeypatch.setattr(extremes.Search, "run", late)
    found = crownproof.bounds(query, network=model, method="bab", timeout=1000, isolate=False)
    assert (found.status, found.method, found.converged) == ("bounded", "bab", False)
    assert low < found.lower[0] < found.upper[0] < high
    assert found.gap > 1
    assert "1000 s" in found.reason


def test_a_failed_search_leaves_the_bounds_that_were_checked_before(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise crownproof.clock.OutOfTime

    monkeypatch.setattr(extremes.Search, "run", fail)
    (model, query), proof = save_hard_problem(tmp_path), tmp_path / "proof.json"
    found = crownproof.bounds(query, network=model, method="bab", proof=proof)
    assert (found.status, found.method, found.converged) == ("bounded", "alpha-crown", False)
    assert check(proof, network=model, query=query).bounds == found.receipt.bounds


def test_the_command_prints_what_the_certificate_claims(tmp_path, capsys):
    model = save_mlp(tmp_path / "m.onnx", ([[1], [-3]], [0, 0]))
    query, proof = save_query(tmp_path / "q.vnnlib", [("(/ 1 3)", 1)], 2), tmp_path / "proof.json"
    assert main(["bounds", str(query), f"--network={model}", "--method=crown", f"--proof={proof}"]) == 0
    output = capsys.readouterr()
    printed = [tuple(map(Fraction, line.split(" "))) for line in output.out.splitlines()]
    assert_just_outside(printed, [(Fraction(1, 3), 1), (-3, -1)])
    assert not output.err
    assert check(proof, network=model, query=query, expect="bounds")
    document = json.loads(proof.read_text())
    for side, claimed in zip(("lower", "upper"), zip(*printed, strict=True), strict=True):
        scale = 2 ** document[side].get("scale", 0)
        assert tuple(Fraction(value) / scale for value in document[side]["values"]) == claimed
    document["upper"] = {"values": [1, "-1000001/1000000"]}
    proof.write_text(json.dumps(document))
    with pytest.raises(InvalidCertificate, match=r"leaf\.bound"):
        check(proof, network=model, query=query)


def test_an_empty_input_set(tmp_path):
    query = save_query(tmp_path / "q.vnnlib", [(0, 1), (0, 1)], 1, "(> (+ X_0 X_1) 2)")
    found = crownproof.bounds(query, network=TWO_NEURONS[0], proof=tmp_path / "proof.json")
    assert (found.status, found.lower, found.upper) == ("vacuous", (), ())
    assert check(found.proof, network=TWO_NEURONS[0], query=query).vacuous


def test_no_time_gives_no_numbers_and_no_proof(tmp_path, capsys):
    (model, query), proof = TWO_NEURONS, tmp_path / "proof.json"
    assert main(["bounds", str(query), f"--network={model}", "--timeout=0.001", f"--proof={proof}"]) == 1
    assert capsys.readouterr().out.startswith("timed-out\n")
    assert not proof.exists()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "lp"}, ValueError, "method must be one of"),
        ({"method": "bab", "tolerance": 0}, crownproof.InputError, "tolerance must be positive"),
        ({"method": "ibp", "tolerance": 1}, crownproof.InputError, "is for the method bab"),
        ({"timeout": 0}, ValueError, "positive number of seconds"),
        ({"proof": TWO_NEURONS[1]}, crownproof.InputError, "would overwrite"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        crownproof.bounds(TWO_NEURONS[1], network=TWO_NEURONS[0], **options)


def test_a_torch_module(tmp_path):
    module = torch.nn.Linear(2, 1)
    module.weight.data, module.bias.data = torch.tensor([[3.0, -4.0]]), torch.tensor([2.0])
    found = crownproof.bounds(TWO_NEURONS[1], network=module, method="ibp", proof=tmp_path / "proof.json")
    assert (found.lower, found.upper) == ((-6,), (8,))
    assert check(found.proof, network=found.models, query=TWO_NEURONS[1]).claim == "bounds"


def test_several_networks_as_json(tmp_path, capsys):
    (query := tmp_path / "q.vnnlib").write_text("""(vnnlib-version <2.0>)
        (declare-network f (declare-input A real [1,1]) (declare-output F real [1,1]))
        (declare-network g (declare-input B real [1,1]) (declare-output G real [1,2]))
        (assert (<= 1.0 A[0,0])) (assert (<= A[0,0] 2.0)) (assert (== A[0,0] B[0,0]))""")
    f, g = save_mlp(tmp_path / "f.onnx", ([[2]], [0])), save_mlp(tmp_path / "g.onnx", ([[-1], [0.5]], [0, 0]))
    assert main(["bounds", str(query), f"--network=f={f}", f"--network=g={g}", "--method=ibp", "--json"]) == 0
    said = json.loads(capsys.readouterr().out)
    assert (said["lower"], said["upper"]) == (["2", "-2", "0.5"], ["4", "-1", "1"])
    assert said["receipt"]["claim"] == "bounds"
