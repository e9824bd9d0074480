"""`verify` on operators that the reader rewrites, against z3 on formulas that are written without it."""

from fractions import Fraction
from functools import reduce
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
import z3
from onnx.helper import make_node

import crownproof
from builders import save_model, save_query
from crownproof import isolation
from stand_ins import CheckerHere
from verdicts import naive_verdict

ZERO = z3.RealVal(0)


def largest(*terms):
    return reduce(lambda a, b: z3.If(a >= b, a, b), terms)


def mean(*terms):
    return sum(terms) / len(terms)


# The nodes lead from z, of shape (1, 1, 5), to p. The function does the same for a list of five terms.
CASES = {
    "MaxPool": (
        [make_node("MaxPool", ["z"], ["p"], kernel_shape=[3], strides=[2], pads=[1, 1])],
        lambda z: [largest(*z[:2]), largest(*z[1:4]), largest(*z[3:])],
    ),
    "MaxPool-dilated": (
        [make_node("MaxPool", ["z"], ["p"], kernel_shape=[2], dilations=[3], strides=[2], ceil_mode=1)],
        lambda z: [largest(z[0], z[3]), z[2]],
    ),
    "AveragePool": (
        [
            make_node("Relu", ["z"], ["a"]),
            make_node("AveragePool", ["a"], ["p"], kernel_shape=[3], strides=[2], auto_pad="SAME_UPPER"),
        ],
        lambda z: [mean(*(largest(t, ZERO) for t in window)) for window in (z[:2], z[1:4], z[3:])],
    ),
    "Pad-MaxPool-GlobalAveragePool": (
        [
            make_node("Pad", ["z", "pads"], ["padded"]),
            make_node("MaxPool", ["padded"], ["most"], kernel_shape=[2], strides=[2]),
            make_node("GlobalAveragePool", ["most"], ["p"]),
        ],
        lambda z: [mean(largest(ZERO, z[0]), largest(*z[1:3]), largest(*z[3:]))],
    ),
    "Split-Neg-Concat-Gather-Slice": (
        [
            make_node("Split", ["z", "sizes"], ["left", "right"], axis=2),
            make_node("Neg", ["left"], ["negated"]),
            make_node("Relu", ["right"], ["a"]),
            make_node("Concat", ["a", "negated"], ["joined"], axis=2),
            make_node("Gather", ["joined", "places"], ["picked"], axis=2),
            make_node("Slice", ["picked", "last", "far", "last", "last"], ["p"]),
        ],
        lambda z: [largest(z[4], ZERO), -z[1], largest(z[2], ZERO), largest(z[2], ZERO)],
    ),
    "ReduceSum-ReduceMean": (
        [
            make_node("Relu", ["z"], ["a"]),
            make_node("ReduceSum", ["a", "last"], ["sum"]),
            make_node("ReduceMean", ["z"], ["mean"]),
            make_node("Concat", ["sum", "mean"], ["p"], axis=2),
        ],
        lambda z: [sum(largest(t, ZERO) for t in z), mean(*z)],
    ),
}
LONGER = {
    "LeakyRelu-PRelu-Abs-ReduceMin": (
        [
            make_node("LeakyRelu", ["z"], ["a"], alpha=0.25),
            make_node("PRelu", ["a", "slopes"], ["b"]),
            make_node("ReduceMin", ["b"], ["least"]),
            make_node("Abs", ["least"], ["p"]),
        ],
        lambda z: [z3.Abs(-largest(*(-z3.If(t < 0, t * k / 4, t) for t, k in zip(z, SLOPES, strict=True))))],
    ),
    "Split-Clip-Max-Min": (
        [
            make_node("Split", ["z", "parts"], ["a", "b", "c"], axis=2),
            make_node("Clip", ["a", "low", "high"], ["clipped"]),
            make_node("Max", ["clipped", "b"], ["most"]),
            make_node("Min", ["most", "c"], ["p"]),
        ],
        lambda z: [-largest(-largest(z3.If(z[i] > 2, 2, z[i]), ZERO - 1, z[2 + i]), -z[4]) for i in (0, 1)],
    ),
    "Relu-Resize-ConvTranspose": (
        [
            make_node("Relu", ["z"], ["a"]),
            make_node("Resize", ["a", "", "", "longer"], ["twice"]),
            make_node("ConvTranspose", ["twice", "kernel"], ["p"], strides=[2], pads=[7, 11]),
        ],
        lambda z: [-2 * (a := largest(z[1], ZERO)), largest(z[2], ZERO) + 3 * a, -2 * largest(z[2], ZERO)],
    ),
}
LISTS = {"pads": [0, 0, 1, 0, 0, 0], "sizes": [2, 3], "places": [0, 0, -1, 2], "last": [-1], "far": [-9]}
LISTS |= {"parts": [2, 2, 1], "longer": [1, 1, 10]}
SLOPES = [2, -1, 0, 1, 3]
FLOATS = {"slopes": SLOPES, "low": -1, "high": 2, "kernel": [[[1, -2, 3]]]}


def dot(weights, terms):
    return sum(int(weight) * term for weight, term in zip(weights, terms, strict=True))


def highest(y, box):
    """The maximum of y, which a plain solver confirms."""
    optimiser, solver = z3.Optimize(), z3.Solver()
    optimiser.add(box)
    optimiser.maximize(y)
    assert optimiser.check() == z3.sat
    top = optimiser.model().eval(y, model_completion=True)
    assert solver.check(*box, y > top) == z3.unsat
    return Fraction(top.as_fraction())


@pytest.mark.parametrize(("case", "inputs"), [*product(CASES, [2, 12]), *product(LONGER, [2])])
def test_the_maximum_is_reached_and_not_exceeded(case, inputs, tmp_path):
    (nodes, function), random = (CASES | LONGER)[case], np.random.default_rng(inputs)
    first, x = random.integers(-3, 4, (inputs, 5)), z3.RealVector("x", inputs)
    pooled = function([dot(column, x) for column in first.T])
    last = np.array([2, -3, 1, -1][: len(pooled)])
    y = dot(last, pooled)
    top = highest(y, [bound for entry in x for bound in (entry >= -1, entry <= 2)])

    nodes = [make_node("MatMul", ["x", "first"], ["z"]), *nodes, make_node("MatMul", ["p", "w"], ["y"])]
    constants = {name: np.int64(values) for name, values in LISTS.items()}
    constants |= {name: np.float32(values) for name, values in (FLOATS | {"first": first, "w": last}).items()}
    model = save_model(tmp_path / "model.onnx", nodes, {"x": [1, 1, inputs]}, constants)
    for relation, expected in ((">=", "sat"), (">", "unsat")):
        atom = f"({relation} (* {top.denominator} Y_0) {top.numerator})"
        query = save_query(tmp_path / "query.vnnlib", [(-1, 2)] * inputs, 1, atom)
        with patch.object(isolation, "CheckerProcess", CheckerHere):
            result = crownproof.verify(
                query, network=model, timeout=60, isolate=False, device="cpu", proof=tmp_path / "proof.json"
            )
        assert result.verdict == expected == naive_verdict(result.proof, network=model, query=query)
