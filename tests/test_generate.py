"""Generated instances have the answers, margins and difficulty that they are said to have."""

import csv
from fractions import Fraction

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from flint import fmpq

import crownproof
from crownproof.cli import main
from crownproof.doubles import to_floats
from crownproof.generation import thin
from crownproof.generation.certify import certify
from crownproof.generation.formulas import assertions_in, closed, query_text, tightened
from crownproof.generation.generate import VARIANTS
from crownproof.generation.rounding import float32_error
from crownproof.instances import read_instances
from crownproof.net import Net, model_layers
from crownproof_check.cli import main as check_main
from crownproof_check.onnx_reader import read_network
from crownproof_check.operators import from_floats
from crownproof_check.vnnlib import read_query
from faulty_verifiers import FAULTY, hull

NAMES = [f"{kind}/{variant}" for kind, variants in VARIANTS.items() for variant in variants]


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """The sat and the unsat instance of each variant."""
    made = crownproof.generate(tmp_path_factory.mktemp("generated"), count=2 * len(NAMES), seed=1)
    return {
        f"{sat.kind}/{sat.variant}": (sat, unsat) for sat, unsat in zip(made[::2], made[1::2], strict=True)
    }


def read(instance):
    network = read_network(instance.network)
    return network, read_query(instance.query, network)


def in_onnxruntime(instance, points):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(instance.network, options)
    shape = session.get_inputs()[0].shape
    return np.array([session.run(None, {"x": x.reshape(shape)})[0].ravel() for x in points])


def points_of(instance, count):
    network, query = read(instance)
    inputs = network.layers[0].size
    return np.random.default_rng(0).uniform(*hull(query, inputs), (count, inputs)).astype(np.float32)


def test_the_folder_is_a_bundle_with_every_variant_and_its_answer(twins, capsys):
    folder = twins[NAMES[0]][0].network.parent.parent
    assert sorted(twins) == sorted(NAMES)
    assert [(sat.verdict, unsat.verdict, sat.fault + unsat.fault) for sat, unsat in twins.values()] == [
        ("sat", "unsat", "")
    ] * len(NAMES)
    assert check_main([str(folder), "--jobs", "1"]) == 0
    assert capsys.readouterr().out.startswith("valid")

    made = [each for pair in twins.values() for each in pair]
    listed = read_instances(folder / "instances.csv")
    assert [(each.network, each.query, each.timeout) for each in listed] == [
        (m.network, m.query, 60) for m in made
    ]
    rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert [
        (folder / r["vnnlib"], r["verdict"], Fraction(r["margin"]) if r["margin"] else None) for r in rows
    ] == [(each.query, each.verdict, each.margin) for each in made]
    assert sum((r["float32"], r["dialect"]) == ("same", "plain") for r in rows) > 0.7 * len(rows)


@pytest.mark.parametrize("name", NAMES)
def test_models_are_standard_and_onnxruntime_stays_within_the_error_bound(twins, name):
    instance = twins[name][0]
    model, (network, query), points = onnx.load(instance.network), read(instance), points_of(instance, 8)
    onnx.checker.check_model(model, full_check=True)
    exact = to_floats(network.evaluate_columns(from_floats(points.T).offset.reshape(-1, len(points)))).T
    floats = in_onnxruntime(instance, points)
    assert abs(floats - exact).max() <= float(float32_error(model, query))
    if instance.float32 == "differs":
        assert not floats.any()
        assert exact.min() > 1
    elif "twin-neurons" not in name:
        assert abs(floats - exact).max() < 1e-4


# Thin twins bracket their optimum themselves, and all attributes have their margin from the same lines.
@pytest.mark.parametrize(
    "name",
    [n for n in NAMES if n.startswith(("hidden/two", "cancellation/twin", "cancellation/abs", "queries"))]
    + ["attributes/residual", "attributes/max-pool"],
)
def test_the_margin_is_reached_and_not_passed(twins, name, tmp_path):
    instance = twins[name][name not in ("queries/empty-box", "queries/output-equality", "queries/two-ors")]
    network, assertions = read(instance)[0], assertions_in(instance.query.read_text())
    margin, verdicts = fmpq(*instance.margin.as_integer_ratio()), []
    for slack in (margin, margin + fmpq(1, 100)):
        shifted = [tightened(closed(form), slack) for form in assertions]
        (tmp_path / "q").write_text(query_text(network.layers[0].size, network.layers[-1].size, shifted))
        verdicts.append(certify(instance.network, tmp_path / "q", tmp_path / "proof", 600).verdict)
    assert verdicts == ["sat", "unsat"]


@pytest.mark.parametrize("name", ["hidden/spike", "hidden/tilted-spike"])
def test_sampling_and_gradient_ascent_miss_a_hidden_counterexample(twins, name):
    network, query = read(instance := twins[name][0])
    low, high = map(torch.from_numpy, hull(query, network.layers[0].size))
    x = torch.from_numpy(points_of(instance, 20_000)).double()
    net = Net(model_layers(network, x))
    best, x = net.forward(x)[-1].max(), x[:100]
    for step in range(50):
        y = net.forward(x.requires_grad_())[-1]
        (slope,) = torch.autograd.grad(y.sum(), x)
        best, x = max(best, y.max()), (x + slope.sign() / (4 + step)).clamp(low, high).detach()
    assert best < float(query.atoms[-1].constant) - 0.25


@pytest.mark.parametrize("bug", FAULTY)
def test_a_planted_bug_gives_a_wrong_answer(twins, bug):
    tool, name = FAULTY[bug]
    pairs = [(tool.run(each.network, each.query, 600).verdict, each.verdict) for each in twins[name]]
    assert {("sat", "unsat"), ("unsat", "sat")} & set(pairs)


def test_a_seed_gives_the_same_files_whatever_else_is_asked_for(twins, tmp_path):
    def contents(instances):
        return [(each.network.read_bytes(), each.query.read_bytes()) for each in instances]

    again, other = (
        crownproof.generate(tmp_path / str(seed), count=4, seed=seed, kinds="queries/nested")
        for seed in (1, 2)
    )
    assert contents(again[:2]) == contents(twins["queries/nested"])
    assert len(set(contents(again + other))) == 8


def test_a_construction_with_the_wrong_answer_is_reported_and_not_listed(tmp_path, monkeypatch, capsys):
    right = thin.VARIANTS["open-box"]

    def always_sat(draw):
        draw.sat = True
        return right(draw)

    monkeypatch.setitem(thin.VARIANTS, "open-box", always_sat)
    assert main(["generate", "--out", str(tmp_path), "--count", "2", "--kinds", "thin/open-box"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "generated 1, failed 1"
    assert lines[-2].endswith("0001-thin-open-box.vnnlib: built to be unsat, but the answer is sat")
    assert len(read_instances(tmp_path / "instances.csv")) == len(list(tmp_path.glob("certificates/*"))) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": ["thick"]}, "no kind 'thick'; the kinds are hidden, thin"),
        ({"kinds": ["thin/ice"]}, "thin has no variant 'ice'; it has corner-1e-2"),
        ({"count": 0}, "count must be a whole number"),
        ({"size": "vast"}, "no size 'vast'"),
        ({}, "this folder is not empty"),
    ],
)
def test_bad_requests_are_refused_and_nothing_is_lost(tmp_path, options, message):
    (tmp_path / "instances.csv").write_text("mine")
    with pytest.raises(crownproof.InputError, match=message):
        crownproof.generate(tmp_path, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
