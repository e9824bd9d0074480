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
from verdicts import naive_verdict, verdict

HAIR = Fraction(1, 2**3000)
OUT_OF_REACH = "(<= Y_0 -1e90)"  # the last atom of each query, which only the leaves use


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


def some_grid(rng):
    return rng.choice([None, None, 0, 3, 12, 24, 30, 45, 70])


def some_number(rng, signed=True):
    return Fraction(rng.randint(-9 if signed else 0, 9), rng.choice([1, 1, 4, 3, 2**40]))


def some_sparse(rng, indices, signed):
    at = rng.sample(indices, rng.randint(1, min(3, len(indices))))
    return {"at": at, "values": [str(some_number(rng, signed)) for _ in at], "scale": rng.choice([0, 0, 2])}


def some_multipliers(rng, context):
    chosen = {}
    for name, count in (("mu", len(context.problem.atoms) - 1), ("beta", len(context.splits))):
        if count and rng.random() < 0.5:
            chosen[name] = some_sparse(rng, range(count), signed=False)
    for name, chance in (("alpha", 0.4), ("lambda", 0.1)):
        chosen[name] = {
            str(k): some_sparse(rng, range(len(box.sides)), signed=True)
            for k, box in enumerate(context.boxes)
            if rng.random() < chance
        }
    return chosen


def some_step(rng, context):
    """A step to come before the lemma that is tested."""
    layer = rng.randrange(len(context.boxes))
    index = rng.randrange(len(context.boxes[layer].sides))
    kind = rng.choice(["split", "split", "interval", "lemma"])
    if kind == "split":
        value = rng.choice([0, sum(context.boxes[layer].sides[index]) / 2, some_number(rng)])
        return {"step": kind, "layer": layer, "index": index, "value": str(value)}
    return (
        {"step": kind, "layer": layer, "grid": some_grid(rng)} if kind == "interval" else best(rng, context)
    )


def best(rng, context):
    """A lemma in which each bound is the tightest that the naive checker accepts."""
    layer, grid = rng.randrange(len(context.boxes)), some_grid(rng)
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


def all_verdicts(path, files, document):
    path.write_text(json.dumps(document))
    return {naive_verdict(path, **files), verdict(path, **files), verdict(path, **files, reference=True)}


@pytest.mark.parametrize("build", [dense, residual, convolution])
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
    steps = [{"step": "interval", "layer": k, "grid": some_grid(rng)} for k in range(len(problem.layers))]
    (context,) = naive_checker.open_contexts(problem, steps)
    for _ in range(rng.randint(0, 3)):
        steps.append(some_step(rng, context))
        context = context.children(steps[-1])[0]
    lemma = best(rng, context)
    leaf = {"step": "leaf", "mu": {"at": [len(problem.atoms) - 1], "values": [1]}}
    steps += [lemma] + [leaf] * (1 + len(context.splits))
    document = {"format": "crownproof", "version": 1, "claim": "unsat", **problem.digests}
    document |= {"point": {"values": [f"{low}/10" for low in lows]}, "steps": steps}
    assert all_verdicts(tmp_path / "tight.json", files, document) == {"unsat"}

    for side, hair in (("lower", HAIR), ("upper", -HAIR)):
        values = lemma[side]["values"]
        for i, value in enumerate(values):
            values[i] = str(Fraction(value) + hair)
            assert all_verdicts(tmp_path / "too-tight.json", files, document) == {"lemma.bound"}
            values[i] = value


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
