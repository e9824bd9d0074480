"""Wrong answers shrink to a few neurons, and stay wrong and clear."""

import gzip
import shlex
import sys
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import onnx
import pytest
from flint import fmpq
from onnx import helper, numpy_helper

import crownproof
from builders import save_mlp, save_model, save_query, save_random_mlp
from crownproof.cli import main
from crownproof.differential.referee import Referee
from crownproof.differential.tools import Answer, Tool
from crownproof.generation.fault import Fault
from crownproof.generation.formulas import assertions_in, box
from crownproof.generation.models import dense_model
from crownproof.generation.pruning import Pruner
from crownproof.generation.specimen import Specimen
from crownproof_check.cli import main as check_main
from faulty_verifiers import FAULTY, Misreader


@dataclass(frozen=True)
class Always(Tool):
    def answer(self, space, timeout):
        return Answer(self.name)


@pytest.mark.parametrize(
    ("bug", "twin", "inputs", "relus", "weights"),
    [
        ("sampling", 0, 1, 3, 10),
        ("transB", 1, 2, 0, 9),
        ("dilations", 0, 9, 0, 7),
        ("strict", 1, 1, 0, 2),
        ("disjuncts", 0, 1, 0, 2),
    ],
)
def test_a_planted_bug_shrinks_to_a_few_neurons(tmp_path, bug, twin, inputs, relus, weights):
    tool, name = FAULTY[bug]
    given = crownproof.generate(tmp_path / "given", count=twin + 1, kinds=name, seed=1)[twin]
    found = crownproof.shrink(given.query, network=given.network, tool=tool, out=tmp_path / "small")
    assert found.finished
    assert found.after.inputs <= inputs < found.before.inputs
    assert found.after.relus <= relus < found.before.relus
    assert found.after.weights <= weights
    assert (found.margin, found.beyond_float32) == ((Fraction(1, 100), True) if given.margin else (0, False))
    assert check_main([str(tmp_path / "small"), "--expect", given.verdict, "--jobs", "1"]) == 0
    assert {tool.run(found.network, found.query, 600).verdict, given.verdict} == {"sat", "unsat"}
    onnx.checker.check_model(found.network, full_check=True)


def test_a_clear_wrong_answer_does_not_become_a_matter_of_rounding(tmp_path):
    """Any satisfiable query would do for this tool. With the threshold rounded, this one is met by 0."""
    model = save_mlp(tmp_path / "m.onnx", ([[1]], [0]))
    query = save_query(tmp_path / "q.vnnlib", [(1, 1)], 1, "(>= Y_0 0.75)")
    found = crownproof.shrink(query, network=model, tool=Always("unsat"), out=tmp_path / "out")
    referee = Referee(found.network, found.query)
    assert referee.checked([referee.query.atoms[0].box_side()[2]])[0].output_slack.value >= Fraction(1, 100)


def test_a_step_is_refused_if_its_answer_differs_in_float32(tmp_path):
    """Both models are x over the reals. In float32 the second is 0."""
    assertions, point = [*box([fmpq(1, 4)], [fmpq(1, 2)]), (">=", "Y_0", "0.125")], [fmpq(1, 2)]
    clear, other, absorbed = (
        Specimen(dense_model([([[1]], [shift]), ([[1]], [-shift])]), assertions, point, fmpq(0))
        for shift in (1, 0, 2**30)
    )
    fault = Fault(Always("unsat"), 600, tmp_path)
    fault.establish(clear)
    assert fault.shown_by(other)
    assert not fault.shown_by(absorbed)
    fault.bounded = False  # as for a model too large for the error bound to say anything
    assert not fault.shown_by(absorbed)


def test_a_foreign_model_shrinks_with_its_weight_files_and_constants(tmp_path):
    """In float64, with two inputs and outputs, a symbolic batch, a pool, a residual and gzipped files."""
    random, node = np.random.default_rng(0), helper.make_node
    nodes = [
        node("Conv", ["image", "k"], ["c"], pads=[1, 1, 1, 1]),
        node("Relu", ["c"], ["r"]),
        node("Add", ["r", "image"], ["s"]),
        node("MaxPool", ["s"], ["p"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Constant", [], ["shape"], value=numpy_helper.from_array(np.array([-1, 8]))),
        node("Reshape", ["p", "shape"], ["f"]),
        node("MatMul", ["f", "w"], ["m"]),
        node("Sub", ["other", "m"], ["y"]),
        node("Relu", ["y"], ["z"]),
    ]
    constants = {"k": random.normal(size=(2, 2, 3, 3)), "w": random.normal(size=(8, 3))}
    inputs = {"image": ["N", 2, 4, 4], "other": ["N", 3]}
    path = save_model(tmp_path / "m.onnx", nodes, inputs, constants, ("y", "z"), np.float64)
    onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=0, location="weights")
    query = save_query(tmp_path / "q", [(0, 1)] * 35, 6, "(or (>= Y_3 (+ Y_4 1e9)) (<= Y_1 (+ Y_2 1000)))")
    (tmp_path / "q.gz").write_bytes(gzip.compress(query.read_bytes()))
    found = crownproof.shrink(tmp_path / "q.gz", network=path, tool=Always("unsat"), out=tmp_path / "out")
    assert found.before[:3] == (35, 6, 59)
    assert found.after[:3] == (1, 1, 0)
    assert check_main([str(tmp_path / "out"), "--jobs", "1"]) == 0


def test_removing_inputs_and_neurons_keeps_the_outputs_at_the_point(tmp_path):
    point = [fmpq(k, 4) for k in range(4)]
    model = onnx.load(save_random_mlp(tmp_path / "m.onnx", [4, 5, 6, 3]))
    specimen = Specimen(model, box(point, point), point, fmpq(0))
    pruner = Pruner(specimen)
    assert list(map(pruner.length, pruner.axes())) == [3, 6, 5, 4]
    for axis in pruner.axes():
        smaller = pruner.without([axis], range(2))
        assert smaller.sizes.weights < specimen.sizes.weights
        kept = specimen.outputs[-len(smaller.outputs) :]
        assert list(map(float, smaller.outputs)) == pytest.approx(list(map(float, kept)), abs=1e-6)


def test_spellings_survive_the_removal_of_an_input(tmp_path):
    text = "(assert (<= (- 1) X_0 1)) ; (assert no)\n"
    text += "(assert (or (<= 1e0 X_1) (> (+ X_0 X_1) Y_0)))(assert (= X_0 0))"
    model = onnx.load(save_mlp(tmp_path / "m.onnx", ([[0, 1]], [0])))
    specimen = Specimen(model, assertions_in(text), [fmpq(1, 2), fmpq(1)], fmpq(0))
    smaller = Pruner(specimen).without([("x", 1)], [0])
    assert smaller.text().splitlines()[2:] == ["(assert (or (<= 1e0 X_0) (> (+ 0.5 X_0) Y_0)))"]


@pytest.fixture
def problem(tmp_path):
    model = save_random_mlp(tmp_path / "m.onnx", [2, 3, 1])
    return {"network": model, "query": save_query(tmp_path / "q", [(0, 1)] * 2, 1, "(>= Y_0 -100)")}


def test_an_interrupt_keeps_the_smallest_instance_so_far(tmp_path, problem):
    def interrupt(sizes):
        raise KeyboardInterrupt

    found = crownproof.shrink(**problem, tool=Always("unsat"), out=tmp_path / "out", on_progress=interrupt)
    assert (found.steps, found.finished) == (1, False)
    assert sum(found.after) < sum(found.before)
    assert check_main([str(tmp_path / "out"), "--jobs", "1"]) == 0


def test_with_no_budget_the_instance_is_written_as_it_came(tmp_path, problem):
    found = crownproof.shrink(**problem, tool=Always("unsat"), out=tmp_path / "out", budget=1e-12)
    assert (found.steps, found.finished) == (0, False)
    assert found.query.read_bytes() == problem["query"].read_bytes()


@pytest.mark.parametrize(
    ("tool", "message"),
    [(Misreader("it"), "it is right: the query is sat"), (Always("unknown"), "gave no verdict")],
)
def test_an_answer_that_is_not_wrong_is_not_shrunk(tmp_path, problem, tool, message):
    with pytest.raises(crownproof.InputError, match=message):
        crownproof.shrink(**problem, tool=tool, out=tmp_path / "out")
    assert not any((tmp_path / "out").iterdir())


def test_the_command(tmp_path, problem, capsys):
    def run(word):
        tool = f"liar={shlex.quote(sys.executable)} -S -c 'print(\"{word}\")' {{onnx}} {{vnnlib}}"
        files = [str(problem["query"]), "--network", str(problem["network"]), "--out", str(tmp_path / "out")]
        return main(["shrink", *files, *(["--tool", tool] if word else [])]), capsys.readouterr()

    status, said = run("")
    assert (status, said.err) == (
        2,
        "crownproof: name exactly one tool, with --tool, --scripts or --solver\n",
    )
    status, said = run("sat")
    assert (status, said.out) == (1, "not wrong\nliar is right: the query is sat\n")
    status, said = run("unsat")
    lines = said.out.splitlines()
    assert (status, lines[0]) == (0, "shrunk")
    assert "fault       liar answers unsat, and the certificate shows sat" in lines
    assert "relus       3 -> 0" in lines
