"""With curves, errors and balls too, both checkers compute the same numbers, and those are true."""

import random
from fractions import Fraction

import pytest

import naive_checker
from conftest import LONG
from crownproof_check.context import Context
from crownproof_check.duties import evaluate
from crownproof_check.errors import InvalidCertificate
from crownproof_check.exact import rationals_only
from naive_checker import Refused, fractions
from random_curves import save_problem, some_lines
from test_corpus import CERTS
from test_naive_agreement import HAIR, all_verdicts, best, child_of, some_grid, some_step
from test_rules import records, refusal, rules_for

ON_OUTPUTS = "(< (+ Y_0 X_0) 0.7)"


def lines_step(rng, context, layer):
    """Its lines are level where the curve has no range, which is then refused."""
    if all(context.problem.layers[layer].curve.defined(*side) for side in context.boxes[layer].sides):
        return some_lines(rng, context, layer, some_grid(rng))
    return {"step": "lines", "layer": layer}


def next_step(rng, context, grids=None):
    """Missing hulls and boxes come first. Hints that weigh two balls are drawn again."""
    layers = context.problem.layers
    curved = [k for k in range(len(context.boxes)) if layers[k].curve]
    if bare := [k for k in curved if not context.boxes[k].hull]:
        return lines_step(rng, context, bare[0])
    if len(context.boxes) < len(layers):
        return {"step": "interval", "layer": len(context.boxes), "grid": some_grid(rng)}
    if curved and not grids and rng.random() < 0.15:
        return lines_step(rng, context, rng.choice(curved))
    try:
        return best(rng, context, grids) if grids or rng.random() < 0.5 else some_step(rng, context)
    except Refused as refused:
        if refused.args != ("mu.ball",):
            raise
        return next_step(rng, context, grids)


def numbers(box):
    """Those of the checker's box, as the naive one keeps them."""

    def rows(*columns):
        return list(zip(*map(fractions, columns), strict=True))

    hull = box.hull and (rows(box.hull.low, box.hull.high), rows(*box.hull.below), rows(*box.hull.above))
    return rows(box.lower, box.upper), box.grid, hull


class Both:
    """Follows one path in both checkers, and compares all that they derive."""

    def __init__(self, files):
        self.problem, self.rules = naive_checker.Problem(**files), rules_for(**files)
        (self.naive,) = naive_checker.open_contexts(self.problem, [])
        self.context = Context((self.rules.query.root,))

    def take(self, step, child):
        """Whether the step is valid. `child` chooses from the number of children."""
        try:
            children = self.naive.children(step)
        except Refused as refused:
            with pytest.raises(InvalidCertificate, match=refused.args[0]):
                self.rules.apply(*records([step]), self.context)
            return False
        contexts, duties = self.rules.apply(*records([step]), self.context)
        for duty in duties:
            bounds = [duty.sign * bound for bound in fractions(evaluate(self.rules.network, [duty]))]
            assert bounds == fractions(duty.values)
        self.naive, self.context = list(zip(children, contexts, strict=True))[child(len(children))]
        for (sides, grid, hull), box in zip(self.naive.boxes, self.context.boxes, strict=True):
            assert numbers(box) == (
                list(sides),
                grid,
                hull and tuple(list(map(tuple, part)) for part in hull),
            )
        return True


@pytest.mark.parametrize("seed", range(120 * LONG))
def test_each_box_hull_and_bound_is_the_same(tmp_path, seed):
    """Splits fall anywhere, so many intervals are crossed."""
    rng = random.Random(seed)
    files, _ = save_problem(rng, tmp_path, ON_OUTPUTS)
    with rationals_only(seed % 3 == 0):
        both = Both(files)
        for _ in range(len(both.problem.layers) + 10):
            if not both.take(next_step(rng, both.naive), rng.randrange):
                break


def test_an_error_takes_the_larger_end_of_a_crossed_interval():
    both = Both(
        {"network": CERTS / "problems/sum.onnx", "query": CERTS / "problems/sum-float32-above-1.vnnlib"}
    )
    split = {"step": "split", "layer": 0, "index": 0, "value": -9}
    for step in ({"step": "interval", "layer": 0}, split, {"step": "interval", "layer": 1}):
        assert both.take(step, lambda _: 0)


@pytest.mark.parametrize("seed", range(30 * LONG))
def test_no_box_or_hull_shuts_out_an_execution(tmp_path, seed):
    """The input is often on a face of the box and the surface of a ball, and each error is extreme."""
    rng = random.Random(f"true {seed}")
    files, point = save_problem(rng, tmp_path)
    both = Both(files)
    z = both.problem.evaluate(point, lambda bound: rng.choice([-bound, bound]))
    for _ in range(len(both.problem.layers) + 10):
        step = next_step(rng, both.naive)
        if not both.take(step, lambda _, step=step: child_of(step, z)):
            break
        for layer, values, (sides, _, hull) in zip(both.problem.layers, z, both.naive.boxes, strict=False):
            assert all(low <= value <= high for value, (low, high) in zip(values, sides, strict=True))
            for a, (own, other), (low, high), *lines in (
                zip(layer.outputs(values), naive_checker.paired(values), *hull, strict=True) if hull else ()
            ):
                below, above = (slope * own + across * other + offset for slope, across, offset in lines)
                assert max(low, below) <= a <= min(high, above)


def some_tree(rng, context, grids, depth):
    """Steps in pre-order. Each branch ends in a tightest lemma, and most have hulls of their own."""
    step = next_step(rng, context, None if depth else grids)
    children = context.children(step)
    if step["step"] == "lemma" and not depth:
        return [step, {"step": "leaf", "mu": {"at": [len(context.problem.atoms) - 1], "values": [1]}}]
    below = depth - (len(children) > 1)
    return [step, *(each for child in children for each in some_tree(rng, child, grids, below))]


@pytest.mark.parametrize("seed", range(8 * LONG))
def test_a_whole_tree_is_judged_alike_in_any_batches_and_shares(tmp_path, monkeypatch, seed):
    rng, steps = random.Random(f"tree {seed}"), None
    while not steps:
        files, _ = save_problem(rng, tmp_path, ON_OUTPUTS)
        (root,) = naive_checker.open_contexts(naive_checker.Problem(**files), [])
        try:
            steps = some_tree(rng, root, [some_grid(rng)], depth=2)
        except Refused as refused:
            if refused.args[0] not in ("curve.domain", "interval.range"):
                raise

    def refusals():
        jobs, capacity = rng.choice([1, 2, 3]), rng.choice([1, 2, 5, 999, 999])
        monkeypatch.setattr("crownproof_check.duties._capacity", lambda _: capacity)
        rules = rules_for(**files)
        return {(e.rule, e.step) for job in range(jobs) if (e := refusal(rules, steps, job, jobs))}

    assert refusals() == set()
    number = rng.choice([number - 1 for number, step in enumerate(steps) if step["step"] == "leaf"])
    values = steps[number]["lower"]["values"]
    values[-1] = str(Fraction(values[-1]) + HAIR)
    assert refusals() == {("lemma.bound", number)}


@pytest.mark.parametrize("seed", range(16 * LONG))
def test_a_witness_is_judged_alike(tmp_path, seed):
    """The threshold is the float32 nearest to the output, or lies further off."""
    rng = random.Random(f"witness {seed}")
    files, point = save_problem(rng, tmp_path)
    y = naive_checker.Problem(**files).evaluate(point)[-1][0]
    relation, shift = rng.choice(["<=", ">=", "<"]), rng.choice([0, 0, 1e-20, -1e-7, 1e-7, -0.1, 0.1])
    threshold = float(y) * (1 + shift) if abs(y) < 1e30 else 0
    text = files["query"].read_text().replace("(<= 1 0)", f"({relation} Y_0 {threshold:.60f})")
    files["query"].write_text(text)
    document = {"format": "crownproof", "version": 1, "claim": "sat", "arithmetic": files["arithmetic"]}
    document |= naive_checker.Problem(**files).digests | {"point": {"values": list(map(str, point))}}
    (found,) = all_verdicts(tmp_path / "witness.json", files, document | {"steps": []})
    if found == "sat" and files["arithmetic"] == "real":
        assert y >= threshold if relation == ">=" else y <= threshold
    assert found in ("sat", "point.witness", "curve.domain")
