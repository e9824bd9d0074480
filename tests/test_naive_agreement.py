"""The checker and the naive one compute the same bounds, to the last bit."""

import json
import random
from fractions import Fraction

import numpy as np
import pytest
from onnx.helper import make_node

import naive_checker
from builders import save_mlp, save_model, save_query
from conftest import LONG
from random_problems import random_model
from test_rules import refusal, rules_for
from verdicts import naive_verdict, verdict

HAIR = Fraction(1, 2**3000)
OUT_OF_REACH = "(<= Y_0 -1e900)"  # the last atom of each query, which only the leaves use
NAMES = [0, 1, 7]  # of cuts: few, so that some are replaced


def weights(rng, *shape):
    """Floats of very different sizes, so that rounding them changes them."""
    size = 2.0 ** rng.choice([-20, -3, 0, 0, 0, 2, 35])
    values = [rng.gauss(0, size) * rng.choice([0, 1, 1, 1, 1, 2**-14]) for _ in range(np.prod(shape))]
    return np.array(values, np.float32).reshape(shape)


def dense(rng, path):
    widths = [rng.randint(1, 3) for _ in range(rng.randint(2, 4))]
    shapes = zip(widths[1:], widths, strict=False)
    save_mlp(path, *((weights(rng, rows, columns), weights(rng, rows)) for rows, columns in shapes))
    return widths[0], widths[-1]


def residual(rng, path):
    """Skip connections, a layer with no ReLU, and weights that are not dyadic."""
    nodes = [
        make_node("Gemm", ["x", "w0", "b0"], ["z"]),
        make_node("Relu", ["z"], ["a"]),
        make_node("MatMul", ["a", "w1"], ["m"]),
        make_node("Add", ["m", "x"], ["sum"]),
        make_node("MatMul", ["sum", "w2"], ["n"]),
        make_node("Div", ["n", "three"], ["third"]),
        make_node("Sub", ["third", "a"], ["v"]),
        make_node("Relu", ["v"], ["r"]),
        make_node("Mul", ["x", "factors"], ["scaled"]),
        make_node("Add", ["r", "scaled"], ["y"]),
    ]
    constants = {name: weights(rng, 2, 2) for name in ("w0", "w1", "w2")}
    constants |= {"b0": weights(rng, 2), "factors": weights(rng, 2), "three": np.float32(3)}
    save_model(path, nodes, {"x": [1, 2]}, constants)
    return 2, 2


def convolution(rng, path):
    stride, groups = rng.choice([1, 2]), rng.choice([1, 2])
    nodes = [
        make_node("Conv", ["x", "k", "b"], ["z"], pads=[0, 1, 0, 1], strides=[1, stride], group=groups),
        make_node("Relu", ["z"], ["a"]),
        make_node("Flatten", ["a"], ["flat"]),
        make_node("MatMul", ["flat", "w"], ["y"]),
    ]
    constants = {"k": weights(rng, 2, 2 // groups, 1, 3), "b": weights(rng, 2)}
    save_model(path, nodes, {"x": [1, 2, 1, 3]}, constants | {"w": weights(rng, 6 if stride == 1 else 4, 1)})
    return 6, 1


def block(rng, path):
    """Two convolutions and a skip, a transposition, and a broadcast that reads each entry twice."""
    first = {"pads": [1, 0, 0, 1], "dilations": [1, rng.choice([1, 2])], "group": rng.choice([1, 2])}
    nodes = [
        make_node("Conv", ["x", "k0", "b0"], ["z"], **first),
        make_node("Relu", ["z"], ["a"]),
        make_node("Conv", ["a", "k1"], ["m"], pads=[0, 1, 1, 0]),
        make_node("Sub", ["m", "a"], ["sum"]),
        make_node("Transpose", ["sum"], ["turned"], perm=[0, 1, 3, 2]),
        make_node("Relu", ["turned"], ["r"]),
        make_node("Conv", ["r", "k2"], ["n"], strides=[2, 2], pads=[0, 0, 1, 1]),
        make_node("Flatten", ["n"], ["flat"]),
        make_node("MatMul", ["flat", "w"], ["one"]),
        make_node("Add", ["one", "b1"], ["y"]),
    ]
    shapes = {"k0": (2, 2 // first["group"], 2, 2), "b0": (2,), "k1": (2, 2, 2, 2), "k2": (1, 2, 2, 2)}
    shapes |= {"w": (2 if first["dilations"][1] == 2 else 4, 1), "b1": (2,)}
    save_model(path, nodes, {"x": [1, 2, 3, 3]}, {name: weights(rng, *s) for name, s in shapes.items()})
    return 18, 2


def any_graph(rng, path):
    model = random_model(rng)
    model.save(path)
    return model.size, len(model.names("Y"))


def whole(rng, path):
    """Small integers, so that integer inputs often put a ReLU exactly at its kink."""
    widths = [rng.randint(1, 2) for _ in range(rng.randint(3, 4))]
    layers = [
        ([rng.choices([-1, 0, 1, 2], k=columns) for _ in range(rows)], rng.choices([-1, 0, 0, 1], k=rows))
        for rows, columns in zip(widths[1:], widths, strict=False)
    ]
    save_mlp(path, *layers)
    return widths[0], widths[-1]


def some_grid(rng):
    return rng.choice([None, None, 0, 3, 12, 24, 30, 45, 70])


def some_number(rng, signed=True):
    return Fraction(rng.randint(-9 if signed else 0, 9), rng.choice([1, 1, 4, 3, 2**40]))


def some_sparse(rng, indices, signed):
    at = rng.sample(indices, rng.randint(1, min(3, len(indices))))
    return {"at": at, "values": [str(some_number(rng, signed)) for _ in at], "scale": rng.choice([0, 0, 2])}


def some_layered(rng, context, chance, relu_only=False):
    return {
        str(k): some_sparse(rng, range(len(box.sides)), signed=True)
        for k, box in enumerate(context.boxes)
        if rng.random() < chance and (context.problem.layers[k].relu or not relu_only)
    }


def some_multipliers(rng, context):
    chosen = {"alpha": some_layered(rng, context, 0.4), "lambda": some_layered(rng, context, 0.1)}
    for name, indices, chance in [
        ("mu", range(len(context.problem.atoms) - 1), 0.5),
        ("beta", range(len(context.splits)), 0.5),
        ("gamma", list(context.cuts), 0.8),
    ]:
        if indices and rng.random() < chance:
            chosen[name] = some_sparse(rng, indices, signed=False)
    return chosen


def some_cut(rng, context):
    parts = {"z": some_layered(rng, context, 0.2), "a": some_layered(rng, context, 0.4, relu_only=True)}
    parts |= {"phase": some_layered(rng, context, 0.8, relu_only=True), "scale": rng.choice([0, 0, 3])}
    return {"step": "cut", "name": rng.choice(NAMES), "value": str(some_number(rng)), **parts}


def some_conflict(rng, context):
    layers = enumerate(context.problem.layers)
    relus = [[k, index] for k, layer in layers if layer.relu for index in range(len(layer.bias))]
    phases = [[*rng.choice(relus), rng.random() < 0.5] for _ in range(rng.randint(0, 3) if relus else 0)]
    return {"step": "conflict", "name": rng.choice(NAMES), "phases": phases}


def some_step(rng, context):
    """A step to come before the lemma that is tested."""
    layer = rng.randrange(len(context.boxes))
    index = rng.randrange(len(context.boxes[layer].sides))
    kind = rng.choice(["split", "split", "interval", "lemma", "cut", "cut", "conflict", "conflict"])
    if kind in ("cut", "conflict"):
        return (some_cut if kind == "cut" else some_conflict)(rng, context)
    if kind == "split":
        value = rng.choice([0, sum(context.boxes[layer].sides[index]) / 2, some_number(rng)])
        return {"step": kind, "layer": layer, "index": index, "value": str(value)}
    return (
        {"step": kind, "layer": layer, "grid": some_grid(rng)} if kind == "interval" else best(rng, context)
    )


def best(rng, context, grids=None):
    """A lemma in which each bound is the tightest that the naive checker accepts."""
    layer, grid = rng.randrange(len(context.boxes)), rng.choice(grids) if grids else some_grid(rng)
    lemma, size = {"step": "lemma", "layer": layer, "grid": grid}, len(context.boxes[layer].sides)
    for side in ("lower", "upper"):
        at = rng.sample(range(size), rng.randint(1, min(size, 3)))
        by = [some_multipliers(rng, context) for _ in at] if rng.random() < 0.7 else None
        lemma[side] = {
            "at": at,
            "values": list(map(str, context.tightest(layer, side, at, by, grid))),
            "by": by,
        }
    return lemma


def proof(problem, point, path, last):
    """A certificate that follows `path`, a list of (step, child), to `last`. Leaves close the rest."""
    leaf = {"step": "leaf", "mu": {"at": [len(problem.atoms) - 1], "values": [1]}}
    steps = [each for step, child in path for each in [step, *[leaf] * child]]
    steps += [last, *[leaf] * len(naive_checker.open_contexts(problem, steps))]
    document = {"format": "crownproof", "version": 1, "claim": "unsat", **problem.digests}
    return document | {"point": {"values": list(map(str, point))}, "steps": steps}


def first_boxes(rng, problem):
    """The path that gives each layer a box, and its context."""
    steps = [{"step": "interval", "layer": k, "grid": some_grid(rng)} for k in range(len(problem.layers))]
    return [(step, 0) for step in steps], naive_checker.open_contexts(problem, steps)[0]


def all_verdicts(path, files, document):
    path.write_text(json.dumps(document))
    return {naive_verdict(path, **files), verdict(path, **files), verdict(path, **files, reference=True)}


@pytest.mark.parametrize("build", [dense, residual, convolution, whole])
@pytest.mark.parametrize("seed", range(30 * LONG))
def test_the_tightest_lemma_is_the_same(tmp_path, build, seed):
    rng = random.Random(f"{build.__name__} {seed}")
    files = {"network": tmp_path / "model.onnx", "query": tmp_path / "query.vnnlib"}
    inputs, outputs = build(rng, files["network"])
    lows = [rng.randint(-30, 10) for _ in range(inputs)]
    box = [(low / 10, (low + rng.choice([0, 1, 15, 40])) / 10) for low in lows]
    atoms = ["(< (+ Y_0 (* 0.3 X_0)) 0.7)", f"(>= Y_{outputs - 1} -2)", OUT_OF_REACH]
    save_query(files["query"], box, outputs, *atoms)

    problem = naive_checker.Problem(**files)
    path, context = first_boxes(rng, problem)
    for _ in range(rng.randint(0, 5)):
        step = some_step(rng, context)
        child, context = rng.choice(list(enumerate(context.children(step))))
        path.append((step, child))
    lemma = best(rng, context)
    document = proof(problem, [Fraction(low, 10) for low in lows], path, lemma)
    assert all_verdicts(tmp_path / "tight.json", files, document) == {"unsat"}

    for side, hair in (("lower", HAIR), ("upper", -HAIR)):
        values = lemma[side]["values"]
        for i, value in enumerate(values):
            values[i] = str(Fraction(value) + hair)
            assert all_verdicts(tmp_path / "too-tight.json", files, document) == {"lemma.bound"}
            values[i] = value


def some_tree(rng, context, grids, depth):
    """Steps in pre-order. Each node has a tightest lemma, so that many contexts share each batch."""
    steps = [best(rng, context, grids)]
    if not depth:
        atom = len(context.problem.atoms) - 1
        return [*steps, {"step": "leaf", "mu": {"at": [atom], "values": [1]}}]
    (context,) = context.children(steps[0])
    steps.append(some_step(rng, context))
    for child in context.children(steps[-1]):
        steps += some_tree(rng, child, grids, depth - 1)
    return steps


@pytest.mark.parametrize("build", [residual, block, any_graph, whole])
@pytest.mark.parametrize("seed", range(4 * LONG))
def test_a_whole_tree_is_judged_alike_in_any_batches_and_shares(tmp_path, monkeypatch, build, seed):
    rng = random.Random(f"tree {build.__name__} {seed}")
    files = {"network": tmp_path / "model.onnx", "query": tmp_path / "query.vnnlib"}
    inputs, outputs = build(rng, files["network"])
    lows = [rng.randint(-20, 10) for _ in range(inputs)]
    box = [(low / 10, (low + rng.choice([0, 1, 25])) / 10) for low in lows]
    save_query(files["query"], box, outputs, "(< (+ Y_0 (* 0.3 X_0)) 0.7)", OUT_OF_REACH)
    problem, rules = naive_checker.Problem(**files), rules_for(**files)
    path, context = first_boxes(rng, problem)
    steps = [*(step for step, _ in path), *some_tree(rng, context, [some_grid(rng)], depth=3)]

    def refusals():
        jobs, capacity = rng.choice([1, 2, 3]), rng.choice([1, 2, 5, 999, 999])
        monkeypatch.setattr("crownproof_check.tree.SHARED_BOUNDS", rng.choice([1, 4, 99]))
        monkeypatch.setattr("crownproof_check.duties._capacity", lambda _: capacity)
        return {(e.rule, e.step) for job in range(jobs) if (e := refusal(rules, steps, job, jobs))}

    assert refusals() == set()
    # Only the last lemma of a path is changed, since a later one's walk would change with it.
    lemmas = [number - 1 for number, step in enumerate(steps) if step["step"] == "leaf"]
    for number in rng.sample(lemmas, min(3, len(lemmas))):
        side, hair = rng.choice([("lower", HAIR), ("upper", -HAIR)])
        values = steps[number][side]["values"]
        i, before = rng.randrange(len(values)), list(values)
        values[i] = str(Fraction(values[i]) + hair)
        assert refusals() == {("lemma.bound", number)}
        values[:] = before


def weighted_sum(cut, z):
    """A cut's sum at the values z of each layer, from the definitions of a and b."""
    units = {"z": lambda value: value, "a": lambda value: max(value, 0), "phase": lambda value: value > 0}
    return sum(
        coefficient * unit(z[layer][index])
        for part, unit in units.items()
        for layer, row in naive_checker.hints(cut, part).items()
        for index, coefficient in row.items()
    )


def child_of(step, z):
    """The child that the specification says has this input."""
    match step["step"]:
        case "split":
            return int(z[step["layer"]][step["index"]] > Fraction(step["value"]))
        case "cut":
            return int(weighted_sum(step, z) <= Fraction(step["value"]) / 2 ** step["scale"])
        case "conflict":
            return int(any((z[layer][index] > 0) != active for layer, index, active in step["phases"]))
    return 0


@pytest.mark.parametrize("seed", range(60 * LONG))
def test_no_bound_shuts_out_an_input_of_the_context(tmp_path, seed):
    """The path follows one input, which lies on many of its cuts, kinks and faces."""
    rng = random.Random(seed)
    files = {"network": tmp_path / "model.onnx", "query": tmp_path / "query.vnnlib"}
    inputs, outputs = whole(rng, files["network"])
    point = rng.choices([-1, 0, 0, 1], k=inputs)
    box = [(x - rng.choice([0, 0, 1]), x + rng.choice([0, 1, 2])) for x in point]
    save_query(files["query"], box, outputs, OUT_OF_REACH)

    problem = naive_checker.Problem(**files)
    z = problem.evaluate(list(map(Fraction, point)))
    path, context = first_boxes(rng, problem)
    for _ in range(8):
        step = some_step(rng, context)
        if step["step"] == "cut" and rng.random() < 0.7:
            step |= {"value": str(weighted_sum(step, z)), "scale": 0}
        path.append((step, child_of(step, z)))
        context = context.children(step)[path[-1][1]]
    lemma = best(rng, context)
    for values, box in zip(z, context.children(lemma)[0].boxes, strict=True):
        assert all(low <= value <= high for value, (low, high) in zip(values, box.sides, strict=True))

    document = proof(problem, point, path, lemma)
    assert all_verdicts(tmp_path / "true.json", files, document) == {"unsat"}
    side, hair = rng.choice([("lower", HAIR), ("upper", -HAIR)])
    lemma[side]["values"][0] = str(z[lemma["layer"]][lemma[side]["at"][0]] + hair)
    assert all_verdicts(tmp_path / "false.json", files, document) == {"lemma.bound"}


@pytest.mark.parametrize("seed", range(4 * LONG))
def test_the_provers_certificates_pass_the_naive_checker(tmp_path, seed):
    import crownproof

    rng = np.random.default_rng(seed)
    layers = [(rng.normal(size=shape), rng.normal(size=shape[0]) / 4) for shape in ((5, 2), (5, 5), (1, 5))]
    network = save_mlp(tmp_path / "model.onnx", *layers)
    values = np.stack(np.meshgrid(*[np.linspace(-1, 1, 201)] * 2), -1).reshape(-1, 2)
    for matrix, bias in layers[:-1]:
        values = np.maximum(values @ matrix.T + bias, 0)
    values = values @ layers[-1][0].T + layers[-1][1]
    margin = 0.02 * np.ptp(values) + 1e-3

    for claim, threshold in (("unsat", values.min() - margin), ("sat", values.min() + margin)):
        either = f"(or (<= Y_0 {threshold:.6f}) (> Y_0 {values.max() + margin:.6f}))"
        query = save_query(tmp_path / f"{claim}.vnnlib", [(-1, 1)] * 2, 1, either)
        crownproof.verify(query, network=network, proof=tmp_path / f"{claim}.json", device="cpu")
        assert naive_verdict(tmp_path / f"{claim}.json", network=network, query=query) == claim
