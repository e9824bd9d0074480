"""What a verdict alone does not show: places and messages, batches, and the sharing of steps among jobs."""

import gc
import json
from pathlib import Path

import msgspec
import numpy as np
import pytest
from flint import fmpq

import naive_checker
from builders import save_mlp
from crownproof_check import duties, exact, limits
from crownproof_check.certificate import Step
from crownproof_check.check import check, check_witness
from crownproof_check.context import INDICES, PHASE, Context, place
from crownproof_check.errors import InvalidCertificate
from crownproof_check.exact import Exact, rationals_only
from crownproof_check.network import PADDING, Term
from crownproof_check.problem import read_problem
from crownproof_check.rules import Rules
from crownproof_check.tree import check_share
from test_corpus import CERTS, ROWS, ask
from verdicts import verdict

ROW = {Path(row["certificate"]).name.removesuffix(".json"): row for row in ROWS}
ABS = {"network": CERTS / "problems/abs.onnx", "query": CERTS / "problems/abs-above-2.vnnlib"}
BOXES = [{"step": "interval", "layer": layer} for layer in range(3)]
LEAF = {"step": "leaf", "mu": {"at": [2], "values": [1]}}


def rules_for(network, query, arithmetic=None):
    return Rules(*read_problem(query, network, arithmetic))


def records(steps):
    return msgspec.json.decode(json.dumps(steps), type=list[Step])


def refusal(rules, steps, *share):
    try:
        check_share(rules, records(steps), *share)
    except InvalidCertificate as error:
        return error
    return None


@pytest.mark.parametrize(
    ("name", "step", "words"),
    [
        ("lemma.bound-second-of-two", 3, "variable 1 of layer 1 is claimed <= -3, but is only shown <= 1"),
        (
            "lemma.bound-circle-on-one-side",
            1,
            "variable 0 of layer 0 is claimed >= 2, but is only shown >= 0",
        ),
        ("lemma.bound-one-unit-too-tight", 3, "claimed <= ~1.9999999999990905, but is only shown <= 2"),
        ("lines.bound-tanh-lower-middle", 3, "variable 0 of layer 1 is not below its curve"),
        ("lines.bound-tanh-upper-middle", 3, "variable 0 of layer 1 is not above its curve"),
        ("lines.bound-product-partner", 3, "variable 1 of layer 1"),
        ("leaf.bound-example-without-beta", 4, "the bound is -3;"),
        ("leaf.bound-lemma-out-of-scope", 7, "the bound is -1;"),
        ("tree.short-missing-branch", 5, "a branch is open"),
        ("tree.surplus-branch", 6, "complete"),
        ("cases.scope-no-such-disjunction", 3, "no disjunction 0"),
        ("mu.scope-another-disjunct", 5, "atom 2"),
        ("weight.sign-tiny", 3, "the multiplier ~-6.2"),
        ("mu.inputs-ray", 3, "this is a ray"),
        ("mu.inputs-no-point", 3, "no point of the input set"),
        ("empty.crossed-another-variable", 5, "[-2, 1] is not empty"),
        ("point.witness-strict", None, "the point breaks Y_0"),
        ("point.witness-just-outside-the-box", None, "the point breaks X_0"),
        ("point.witness-no-disjunct", None, "the point meets no disjunct"),
    ],
)
def test_a_refusal_says_where_and_why(name, step, words):
    with pytest.raises(InvalidCertificate) as raised:
        ask(check, ROW[name])
    assert raised.value.step == step
    assert words in raised.value.detail


def test_the_receipt_counts_each_step_once():
    for jobs in (1, 2):
        assert ask(check, ROW["example"], jobs=jobs).steps == {"interval": 3, "split": 1, "leaf": 2}


@pytest.mark.parametrize("collecting", [False, True])
def test_a_refusal_leaves_the_garbage_collector_as_it_was(collecting):
    try:
        (gc.enable if collecting else gc.disable)()
        assert ask(verdict, ROW["mu.inputs-ray"]) == "mu.inputs"
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_there_must_be_a_job():
    with pytest.raises(ValueError, match="jobs must be"):
        ask(check, ROW["example"], jobs=0)


def test_only_the_reference_mode_does_without_words(monkeypatch):
    products, packed = [], exact._packed_products
    monkeypatch.setattr(exact, "_packed_products", lambda *args: products.append(args) or packed(*args))
    assert ask(verdict, ROW["example"], reference=True) == "unsat"
    assert not products
    assert ask(verdict, ROW["example"]) == "unsat"
    assert products


@pytest.mark.parametrize("name", ["residual-cuts-middle-grid", "extreme-exact"])
def test_warming_up_changes_no_verdict(monkeypatch, name):
    monkeypatch.setattr(Path, "is_fifo", lambda _: True)
    assert ask(verdict, ROW[name]) == "unsat"


def test_a_witness_gives_its_outputs():
    rules = rules_for(ABS["network"], CERTS / "problems/abs-at-most-5.vnnlib")
    assert check_witness(rules.network, rules.query, Exact.of([fmpq(-1, 3)])) == [fmpq(1, 3)]


# Cuts


def one(index, value):
    return {"at": [index], "values": [value]}


BIT_IS_ONE = {"step": "cut", "name": 7, "phase": {"1": one(0, -1)}, "value": -1}


@pytest.mark.parametrize(
    ("before", "rule"),
    [
        ([{"step": "split", "layer": 1, "index": 0}, LEAF], None),
        ([{"step": "split", "layer": 1, "index": 0, "value": -1, "scale": 30}, LEAF], "leaf.bound"),
        ([{"step": "split", "layer": 1, "index": 1}, LEAF], "leaf.bound"),
        ([{"step": "conflict", "name": 0, "phases": [[1, 0, True], [1, 0, True]]}], None),
        ([{"step": "conflict", "name": 0, "phases": [[1, 0, False]]}], "leaf.bound"),
        ([{"step": "conflict", "name": 0, "phases": [[2, 0, True]]}], "cut.relu"),
    ],
)
def test_only_a_split_at_zero_or_above_fixes_a_bit(before, rule):
    steps = [*BOXES, *before, BIT_IS_ONE, {"step": "ray", "gamma": one(7, 1)}, LEAF]
    error = refusal(rules_for(**ABS), steps + [LEAF] * (before[0]["step"] == "conflict"))
    assert (error and error.rule) == rule


@pytest.mark.parametrize(("name", "rule"), [(3, None), (2, "gamma.scope")])
def test_a_conflict_leaves_a_cut_on_the_other_phase(name, rule):
    """The conflict says that the bit is 1, so z is at least 0."""
    by = {"gamma": one(name, 9), "lambda": {"1": one(0, 0)}}
    lemma = {"step": "lemma", "layer": 1, "lower": one(0, 0) | {"by": [by]}}
    steps = [*BOXES, {"step": "conflict", "name": 3, "phases": [[1, 0, False]]}, LEAF, lemma, LEAF]
    error = refusal(rules_for(**ABS), steps)
    assert (error and error.rule) == rule


def last_children(steps):
    rules = rules_for(**ABS)
    contexts = [Context((rules.query.root,))]
    for step in records(steps):
        contexts, _ = rules.apply(step, contexts[0])
    return contexts


def test_a_conflict_narrows_the_box_of_its_first_child_only():
    conflict = {"step": "conflict", "name": 0, "phases": [[1, 0, True], [1, 1, False]]}
    boxes = [child.boxes[1] for child in last_children([*BOXES, conflict])]
    sides = [(box.lower.rationals(), box.upper.rationals()) for box in boxes]
    assert sides == [([0, -2], [2, 0]), ([-1, -2], [2, 1])]


@pytest.mark.parametrize(("layers", "top"), [([], 0), ([0, 2, 1], 2)])
def test_a_cut_reaches_to_its_last_layer(layers, top):
    cut = {"step": "cut", "name": 0, "z": {layer: one(0, 0) for layer in layers}}
    assert [child.cuts[0].top for child in last_children([*BOXES, cut])] == [top, top]


def test_each_split_in_beta_must_be_on_the_path():
    leaf = LEAF | {"beta": {"at": [0, 1], "values": [0, 0]}}
    steps = [*BOXES, {"step": "split", "layer": 1, "index": 0}, leaf, LEAF]
    assert refusal(rules_for(**ABS), steps).rule == "beta.scope"


# Jobs


def test_a_lemma_without_multipliers_is_divided_among_jobs(monkeypatch):
    monkeypatch.setattr("crownproof_check.tree.SHARED_BOUNDS", 1)
    steps = [*BOXES, {"step": "lemma", "layer": 1, "lower": {"at": [0, 1], "values": [-1, -1]}}, LEAF]
    errors = [refusal(rules_for(**ABS), steps, job, 3) for job in range(3)]
    assert [error and error.rule for error in errors] == [None, "lemma.bound", None]


@pytest.mark.parametrize("jobs", [1, 2, 3, 5])
def test_each_step_is_confirmed_by_exactly_one_job(jobs, monkeypatch):
    """The tree is long enough for runs of several steps."""
    shares = []
    monkeypatch.setattr(
        "crownproof_check.tree.discharge", lambda _, owed: shares.append([n for n, _ in owed])
    )
    steps = [*BOXES, *[{"step": "split", "layer": 1, "index": 0}, LEAF] * 160, LEAF]
    for job in range(jobs):
        assert refusal(rules_for(**ABS), steps, job, jobs) is None
    leaves = [number for number, step in enumerate(steps) if step == LEAF]
    assert sorted(number for share in shares for number in share) == leaves
    assert all(shares)


@pytest.mark.parametrize("jobs", [2, 3])
def test_the_shares_together_refuse_what_one_job_does(jobs):
    for name in ("leaf.bound-lemma-out-of-scope", "mu.scope-another-disjunct", "lemma.bound-proves-itself"):
        row = ROW[name]
        rules = rules_for(CERTS / row["model"], CERTS / row["query"])
        steps = naive_checker.read_json(CERTS / row["certificate"])["steps"]
        found = {str(error) for job in range(jobs) if (error := refusal(rules, steps, job, jobs))}
        assert found == {str(refusal(rules, steps))}


def test_a_step_is_applied_once_in_a_job(monkeypatch):
    applied, apply = [], Rules.apply
    monkeypatch.setattr(Rules, "apply", lambda *args: applied.append(args[1]) or apply(*args))
    steps = [*BOXES, *[{"step": "split", "layer": 1, "index": 0}] * 5, *[LEAF] * 6]
    for job in range(3):
        applied.clear()
        check_share(rules_for(**ABS), records(steps), job, 3)
        assert len(applied) == len(set(map(id, applied))) > 0


# Batches


@pytest.fixture
def batch_widths(monkeypatch):
    widths, walk = [], duties.lower_bounds

    def recording(network, forms, grid):
        widths.append(len(forms.owners))
        return walk(network, forms, grid)

    monkeypatch.setattr(duties, "lower_bounds", recording)
    return widths


@pytest.mark.parametrize("wrong", [None, 0, 34, 35, 69])
def test_a_lemma_wider_than_a_batch(tmp_path, monkeypatch, batch_widths, wrong):
    """z_i = x + i for x in [-1, 2]. Bound i has weight i on x <= 2, which costs it 3 i."""
    monkeypatch.setattr(duties, "WALK_ENTRIES", 1)
    network = save_mlp(tmp_path / "wide.onnx", ([[1]] * 70, range(70)), ([[0] * 70], [0]))
    lower = {
        "at": list(range(70)),
        "values": [i - 1 - 3 * i + (i == wrong) for i in range(70)],
        "by": [{"mu": {"at": [1], "values": [i]}} for i in range(70)],
    }
    rules = rules_for(network, ABS["query"])
    steps = [*BOXES, {"step": "lemma", "layer": 1, "lower": lower}, LEAF]
    error = refusal(rules, steps)
    if wrong is None:
        assert error is None
        assert batch_widths == [35, 35, 1]
    else:
        assert (error.rule, error.step) == ("lemma.bound", 3)
        assert error.detail.startswith(f"variable {wrong} of layer 1")
    for jobs in (2, 3, 71):
        found = [str(error) for job in range(jobs) if (error := refusal(rules, steps, job, jobs))]
        assert found == [str(refusal(rules, steps))] * (wrong is not None)


def test_many_leaves_share_a_batch(monkeypatch, batch_widths):
    monkeypatch.setattr(duties, "WALK_ENTRIES", 80)
    steps = [*BOXES, *[{"step": "split", "layer": 1, "index": 0}] * 89, *[LEAF] * 90]
    assert refusal(rules_for(**ABS), steps) is None
    assert batch_widths == [40, 40, 10]


@pytest.mark.parametrize("wrong", [None, *range(5)])
def test_no_duty_is_lost_when_too_many_batches_are_open(monkeypatch, batch_widths, wrong):
    monkeypatch.setattr(duties, "OPEN_BATCHES", 2)
    lemmas = [
        {"step": "lemma", "layer": 0, "grid": grid, "lower": {"at": [0], "values": [-1 + (i == wrong)]}}
        for i, grid in enumerate([0, 1, 1, 2, 2])
    ]
    error = refusal(rules_for(**ABS), [*BOXES, *lemmas, LEAF])
    if wrong is None:
        assert error is None
        assert batch_widths == [1, 1, 1, 1, 2]
    else:
        assert (error.rule, error.step) == ("lemma.bound", 3 + wrong)


# Terms


@pytest.mark.parametrize(
    ("reads", "most"),
    [
        ([[0, 1], [1, 0]], 1),
        ([[0, 0], [1, 1]], 1),
        ([[1, 0]], 1),
        ([[0, 1], [0, 2], [0, 1]], 3),
        ([[PADDING, 0], [PADDING, 1]], 1),
        ([[PADDING], [PADDING]], 1),
    ],
)
def test_rereads_counts_within_a_position_and_without_padding(reads, most):
    reads = np.array(reads)
    assert Term(0, Exact.zeros(1, len(reads)), reads, np.arange(reads.shape[1])[None]).rereads == most


def test_a_term_that_reads_only_padding_is_rounded_as_if_it_read_once():
    weights, writes = Exact.of([5]).reshape(1, 1), np.array([[0]])
    errors = [Term(0, weights, np.array([[read]]), writes).rounded[1] for read in (0, PADDING)]
    assert errors == [fmpq(1, 2**31)] * 2


def test_a_term_whose_writes_are_partly_in_order():
    term = Term(0, Exact.of([1, 2, 3]).reshape(3, 1), np.array([[0]]), np.array([[0], [2], [1]]))
    assert term.forward(Exact.of([1]).reshape(1, 1), 3).rationals() == [1, 3, 2]


# Arithmetic


def test_the_product_of_a_single_long_row_does_not_overflow():
    row, column = Exact.of([2**62] * 4).reshape(1, 4), Exact.of([1] * 4).reshape(4, 1)
    assert (row @ column).rationals() == [2**64]


def test_sixths_are_not_on_grid_three():
    assert Exact.of([fmpq(1, 6)]).floor(3).rationals() == [fmpq(1, 8)]
    assert Exact.of([fmpq(1, 6)]).ceil(3).rationals() == [fmpq(2, 8)]


def test_a_sum_of_more_entries_than_half_a_word_can_count():
    """A product stands in for the sum, whose entries would not fit in memory."""
    entry = count = 2**32 - 1
    assert Exact.of([entry])._added(lambda num: num * count, count).rationals() == [entry * count]


def test_each_place_has_a_word_of_its_own():
    """A layer takes at least four bytes of the model."""
    assert limits.TENSOR_ENTRIES < INDICES
    assert place(limits.MODEL_BYTES // 4, INDICES, PHASE) < exact.WORD


def test_words_are_used_except_inside_rationals_only():
    assert Exact.of([1]).words
    with rationals_only():
        assert not Exact.of([1]).words


# Observers


def test_an_observer_is_told_of_confirmed_bounds_and_of_no_others():
    told = []

    class Listener(duties.Observer):
        def begin(self, proof, query):
            told.append(proof.query == query.digest)

        def confirmed(self, batch, bounds):
            told.append(([step for step, _ in batch], list(map(str, bounds.rationals()))))

    token = duties.OBSERVER.set(Listener())
    try:
        assert ask(verdict, ROW["leaf-zero-and-strict"]) == "unsat"
        assert told == [True, ([3], ["0"])]
        told.clear()
        assert refusal(rules_for(**ABS), [*BOXES, {"step": "leaf"}]).rule == "leaf.bound"
        assert told == []
    finally:
        duties.OBSERVER.reset(token)
