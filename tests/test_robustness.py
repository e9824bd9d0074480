"""`crownproof robust` and `radius`, on a classifier whose radii are known, and the readers of their data."""

import json
import os
from fractions import Fraction

import numpy as np
import pytest
import torch
from flint import fmpq

import crownproof
from builders import save_mlp
from crownproof.cli import main
from crownproof.questions.classifier import Threat
from crownproof.questions.samples import read_samples
from crownproof_check.bundle import audit_bundle
from crownproof_check.check import check
from crownproof_check.exact import Exact

# Class 0 has 3 x0 + 4 x1 and class 1 has 1. From (1/2, 1/2) the margin is 5/2.
WEIGHTS, BIAS = [[3, 4], [0, 0]], [0, 1]
RADII = {"inf": Fraction(5, 14), "1": Fraction(5, 8), "2": Fraction(1, 2)}
POINTS, LABELS = [[0.5, 0.5], [0.25, 0.25], [0, 0], [0, 0.25], [1, 1]], [0, 0, 0, 0, 0]


@pytest.fixture
def model(tmp_path):
    return save_mlp(tmp_path / "model.onnx", ([[1, 0], [0, 1], [-1, 0], [0, -1]], [0] * 4),
                    (np.hstack([WEIGHTS, np.negative(WEIGHTS)]), BIAS))  # fmt: skip


def test_a_data_set_gets_verdicts_accuracies_and_a_bundle(model, tmp_path, capsys):
    np.savez(data := tmp_path / "data.npz", x=np.float32(POINTS), y=LABELS)
    command = ["robust", str(data), f"--network={model}", "--radius=5/14", f"--out={tmp_path / 'out'}"]
    assert main(command) == 0
    assert capsys.readouterr().out.splitlines()[:9] == [
        "1 robust, 2 not robust, 2 misclassified, 0 unknown",
        "clean accuracy       60.00%  3 of 5",
        "certified accuracy   20.00%  1 of 5",
        "upper bound          20.00%  1 of 5 have no known counterexample",
        "input 0, class 0: not robust",  # by a tie, at the very corner
        "input 1, class 0: not robust",
        "input 2, class 0: misclassified",
        "input 3, class 0: misclassified",  # by a tie
        "input 4, class 0: robust",
    ]
    audit = audit_bundle(tmp_path / "out")
    assert audit.valid
    assert [each.status for each in audit.outcomes] == ["sat"] * 4 + ["unsat"]

    assert main([*command, "--json"]) == 0  # from the bundle
    said = json.loads(capsys.readouterr().out)
    assert said["certified_accuracy"] == "1/5"
    assert said["inputs"][0]["counterexample"] == ["1/7", "1/7"]
    last = said["inputs"][-1]
    assert check(last["proof"], network=model, query=last["query"]).claim == "unsat"


def test_a_ball_is_taken_exactly(model):
    found = crownproof.robust(model, [["0.5001", "0.5"], ["0.5", "0.5"]], 0, radius=RADII["1"], norm=1)
    assert [each.verdict for each in found.inputs] == ["robust", "not robust"]
    assert found.inputs[0].proof is None


def test_clipping_narrows_the_ball(model, capsys, tmp_path):
    (data := tmp_path / "one.csv").write_text("0.5\n0.5\n")
    assert main(["robust", str(data), f"--network={model}", "--radius=9", "--clip", "0.25", "1"]) == 0
    assert capsys.readouterr().out.startswith("robust\nno labels were given")


@pytest.mark.parametrize("norm", ["inf", "2"])
def test_the_radius_is_bracketed_with_a_certificate_at_each_end(model, norm, tmp_path):
    found = crownproof.radius(model, POINTS, 0, index=0, norm=norm, tolerance="0.01", out=tmp_path / "out")
    assert found.converged
    assert found.lower < RADII[norm] <= found.upper <= found.lower + Fraction(1, 100)
    x0, x1 = found.counterexample
    assert 3 * x0 + 4 * x1 <= 1
    for side, claim in (("lower", "unsat"), ("upper", "sat")):
        assert check(found.proofs[side], network=model, query=found.queries[side]).claim == claim
    assert audit_bundle(tmp_path / "out").valid


@pytest.mark.parametrize(("norm", "square"), [("inf", 4), ("l1", 9), (2, 5)])
def test_distances_are_never_too_small(norm, square):
    assert (
        0
        <= Threat.of(norm, None).distance(Exact.of([1, 0]), Exact.of([0, 2])) ** 2 - square
        < fmpq(1, 10**15)
    )


def test_a_misclassified_input_has_radius_zero(model, tmp_path, capsys):
    np.save(data := tmp_path / "x.npy", POINTS[0])
    assert main(["radius", str(data), f"--network={model}", "--label=1", f"--out={tmp_path / 'out'}"]) == 0
    assert capsys.readouterr().out.startswith("0 0\nmisclassified")
    assert [each.status for each in audit_bundle(tmp_path / "out").outcomes] == ["sat"]


def test_the_deadline_holds_while_torch_loads(model, tmp_path, monkeypatch):
    (tmp_path / "slow_to_load.py").write_text("import time\ntime.sleep(20)\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr("crownproof.questions.bracketing.PRELOAD", "slow_to_load")
    found = crownproof.radius(model, POINTS[0], timeout=0.5)
    assert (found.lower, found.upper, found.reason) == (None, None, "no closer within 0.5 s")


def test_a_module_whose_class_holds_on_the_whole_range():
    module = torch.nn.Linear(2, 2)
    module.weight.data, module.bias.data = torch.tensor(WEIGHTS).float(), torch.tensor(BIAS).float()
    found = crownproof.radius(module, torch.tensor([0.5, 0.5]), clip=("0.25", 1))
    assert (found.label, found.lower, found.upper, found.converged) == (0, Fraction(3, 4), None, True)


def read(data, labels=None, columns=None, shape=(1, 2)):
    samples = read_samples(data, labels, columns)
    count, size = samples.count(shape), int(np.prod(shape))
    points = [[Fraction(str(v)) for v in samples.point(i, size).rationals()] for i in range(count)]
    return points, samples.classes(count, 3)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("label,a,b\n2,0.1,1\n0,-3,0.5\n", {}),
        ("\ufeffA;B;Target\r\n0,1;1;2\r\n-3;0,5;0\r\n", {}),
        (",a,b,y\n0,0.1,1,2.0\n1,-3,0.5,0.0\n", {}),
        ("2,0.1,1\n0,-3,0.5\n", {"labels": "1"}),
        ("name,x,y,kind\np,0.1,1,2\nq,-3,0.5,0\n", {"labels": "Kind", "columns": "x,y"}),
        ("x,y\n0.1,1\n-3,0.5\n", {"labels": [2, 0]}),
    ],
)
def test_tables_are_read_exactly(text, options, tmp_path):
    (path := tmp_path / "data.csv").write_bytes(text.encode())
    assert read(path, **options) == ([[Fraction(1, 10), 1], [-3, Fraction(1, 2)]], [2, 0])


def test_arrays_and_files_of_labels(tmp_path):
    points, tenth = np.float32([[0.1, 1], [2, 3]]), Fraction(float(np.float32(0.1)))
    np.save(tmp_path / "x.npy", np.asfortranarray(points.astype(">f4")))
    np.savez_compressed(tmp_path / "both.npz", x_test=points, y_test=[2, 0], x_train=points + 1)
    (tmp_path / "y.csv").write_text("label\n2\n0\n")
    wanted = [[tenth, 1], [2, 3]], [2, 0]
    assert read(tmp_path / "x.npy", tmp_path / "y.csv") == wanted
    assert read(tmp_path / "both.npz", "y_test", "x_test") == wanted
    assert read({"images": torch.tensor(points), "labels": torch.tensor([2, 0])}) == wanted
    assert read(tmp_path / "both.npz", columns="x_test") == wanted
    assert read(tmp_path / "both.npz", columns="x_train")[1] is None
    assert read({"x_val": points, "y_val": [2, 0]}) == wanted
    assert read(points, np.eye(3)[[2, 0]]) == wanted
    assert read(points, torch.tensor(1))[1] == [1, 1]
    assert read(np.uint8([[1, 2], [3, 255]]), shape=(1, 1, 2, 2)) == ([[1, 2, 3, 255]], None)


@pytest.mark.parametrize(
    ("inputs", "labels", "options", "message"),
    [
        ([[1, 2, 3]], 0, {}, r"shape \[1, 3\], but the model takes 2"),
        ([[1, 2], [3, np.nan]], 0, {}, r"entry \[1, 1\] is nan"),
        ([[1j, 2]], 0, {}, "integers or floats"),
        (np.zeros((0, 2)), 0, {}, "no numbers"),
        (POINTS, [0, 1], {}, r"5 input\(s\), but 2 label"),
        (POINTS, [0], {}, r"5 input\(s\), but 1 label"),
        (POINTS, [[0.5, 0.5]] * 5, {}, "input 0 is a row, but not a one-hot one"),
        (POINTS, 2, {}, "classes are 0 to 1"),
        (POINTS, -1, {}, "classes are 0 to 1"),
        (POINTS, 0.5, {}, "is 1/2"),
        (POINTS, "kind", {}, "neither a file, nor a column"),
        ({"a": POINTS, "b": POINTS}, 0, {}, "name the inputs' with --columns"),
        (POINTS, 0, {"radius": -1}, "must be positive or zero"),
        (POINTS, 0, {"radius": "8/0"}, "must be a number"),
        (POINTS, 0, {"norm": 0}, "inf, 1 or 2"),
        (POINTS, 0, {"clip": (1, 0)}, "the lower one first"),
        (POINTS, 0, {"clip": (0, 0.5)}, "input 4 is outside the range to clip to: entry 0 is 1"),
    ],
)
def test_bad_input(model, inputs, labels, options, message):
    with pytest.raises(crownproof.InputError, match=message):
        crownproof.robust(model, inputs, labels, **{"radius": 1} | options)


def test_bad_files_and_models(model, tmp_path):
    with pytest.raises(crownproof.InputError, match="put the axes in the model's order"):
        read(np.zeros((7, 4, 4, 3)), shape=(1, 3, 4, 4))
    (tmp_path / "cut.npz").write_bytes(b"PK\x03\x04 and no more")
    with pytest.raises(crownproof.InputError, match=r"not a usable \.npy or \.npz"):
        read(tmp_path / "cut.npz")
    np.savetxt(tmp_path / "spaced.txt", POINTS)
    with pytest.raises(crownproof.InputError, match="by commas, not spaces"):
        read(tmp_path / "spaced.txt")
    torch.save(torch.zeros(2), tmp_path / "x.pt")
    with pytest.raises(crownproof.InputError, match=r"tensors with numpy\.savez"):
        read(tmp_path / "x.pt")
    with pytest.raises(TypeError, match="state_dict"):
        crownproof.robust(torch.nn.Linear(2, 2).state_dict(), POINTS, radius=1)
    (tmp_path / "bare.csv").write_text("1,0.5,0.5\n0,0.25,0.5\n")
    with pytest.raises(crownproof.InputError, match="name it with --labels"):
        read(tmp_path / "bare.csv")
    with pytest.raises(crownproof.InputError, match="one for each class"):
        crownproof.robust(save_mlp(tmp_path / "one.onnx", ([[1, 1]], [0])), POINTS, radius=1)
    with pytest.raises(crownproof.InputError, match="choose one with --index"):
        crownproof.radius(model, POINTS)
