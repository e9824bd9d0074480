"""The corpus's models and queries. A problem is named after its query, which starts with its model."""

import gzip
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_node

from builders import save_mlp, save_model, save_query
from naive_checker import Problem, open_contexts

from . import units

FOLDER = Path(__file__).resolve().parent.parent / "problems"
ABS = (([[1], [-1]], [0, 0]), ([[1, 1]], [0]))
# The largest bias is negative, and one weight is so large that its matrix is rounded to integers.
EXTREME = (([[0.3], [-0.7], [1.1]], [0.001, 0.3, -5]), ([[2**35, 0.3, -0.6], [0.4, -1.3, 1.7]], [0.1, -0.2]))
SPAN, SQUARE, NEGATIVE = [(-1, 2)], [(0, 2)] * 2, [(-2, -1)] * 3
PIECES = "(or (and (>= X_0 -1) (<= X_0 -0.5)) (and (>= X_0 1) (<= X_0 2)))"

# The atoms of a box come first, two for each input.
QUERIES = {
    "abs-below-0": (SPAN, "(< Y_0 0)"),
    "abs-at-most-0": (SPAN, "(<= Y_0 0)", "(< X_0 1)"),
    "abs-above-2": (SPAN, "(> Y_0 2)"),
    "abs-at-least-2": (SPAN, "(>= Y_0 2)"),
    "abs-at-least-4": (SPAN, "(>= Y_0 4)"),
    "abs-at-most-5": (SPAN, "(<= Y_0 5)"),
    "abs-equals-a-tenth": (SPAN, "(= Y_0 0.1)"),
    "abs-below-x": (SPAN, "(< Y_0 X_0)"),
    "abs-far-above-x": (SPAN, "(>= (- Y_0 X_0) 2)"),
    "abs-from-0-equals-a-tenth": ([(0, 2)], "(= Y_0 0.1)"),
    "abs-positive": ([(1, 2)], "(>= Y_0 1)"),
    "abs-positive-above-2": ([(1, 2)], "(> Y_0 2)"),
    "abs-outside": (SPAN, "(or (>= Y_0 4) (< Y_0 0) (> Y_0 2))"),
    "abs-outside-or-2": (SPAN, "(or (< Y_0 0) (>= Y_0 2))"),
    "abs-nested": (SPAN, "(or (and (>= X_0 1) (or (< Y_0 1) (> Y_0 2))) (< Y_0 0))"),
    "abs-nested-or-2": (SPAN, "(or (or (< Y_0 0) (> Y_0 2)) (>= Y_0 2))"),
    "abs-pieces-below-a-half": ([None], PIECES, "(< Y_0 0.5)"),
    "abs-pieces-at-most-a-half": ([None], PIECES, "(<= Y_0 0.5)"),
    "abs-upper-in-disjunct": ([None], "(>= X_0 -1)", "(or (<= X_0 2))", "(>= Y_0 2)"),
    "abs-lower-in-disjunct": ([None], "(<= X_0 2)", "(or (>= X_0 -1))", "(>= Y_0 2)"),
    "abs-repeated-bounds": ([(-5, 5)], "(> X_0 -1)", "(<= (* 3 X_0) 1)", "(>= X_0 -4)", "(> Y_0 1)"),
    "abs-crossed-box": ([(1, 0)], "(>= Y_0 0)"),
    "abs-false-atom": (SPAN, "(<= 1 0)"),
    "abs-open-and-empty": ([(1, 1)], "(< X_0 1)", "(>= Y_0 0)"),
    "example-below-minus-7": (SQUARE, "(< Y_0 -7)"),
    "example-at-most-minus-7": (SQUARE, "(<= Y_0 -7)"),
    "example-diagonal": (SQUARE, "(= X_0 X_1)", "(>= Y_0 -1)"),
    "example-beyond-the-corner": (SQUARE, "(>= (+ X_0 X_1) 5)", "(<= Y_0 0)"),
    "external-above-2": (SPAN, "(> Y_0 2)"),
    "packed-above-2": (SPAN, "(> Y_0 2)"),
    "extreme-ordered": (SPAN, "(< Y_1 Y_0)"),
    "extreme-large": ([(-0.3, 0.7)], "(>= Y_0 1e13)"),
    "convolution-large": ([(-0.3, 0.7), (-1, -0.5), (0.1, 0.2)] * 6, "(>= Y_0 50)"),
    "residual-large": ([(-1.1, 0.7), (-0.3, 0.9)], "(>= Y_0 50)"),
    "pools-large": ([(-0.3, 0.7), (-1, -0.5), (0.1, 0.2)] * 3, "(>= Y_0 50)"),
    "pieces-large": ([(-1.1, 0.7), (-0.3, 0.9)] * 2, "(>= Y_0 50)"),
    "maximum-below-the-first": (NEGATIVE, "(< Y_0 X_0)"),
    "maximum-at-most-the-first": (NEGATIVE, "(<= Y_0 X_0)"),
    "maximum-at-least-0": (NEGATIVE, "(>= Y_0 0)"),
    "maximum-is-the-last": (NEGATIVE, "(= Y_0 X_2)", "(> X_2 X_0)", "(> X_2 X_1)"),
    "average-above-1": ([(0, 1)] * 3, "(> Y_0 1)"),
    "average-at-least-1": ([(0, 1)] * 3, "(>= Y_0 1)"),
}


def paths(problem):
    model = problem.partition("-")[0]
    packed = ".gz" if model == "packed" else ""
    return FOLDER / f"{model}.onnx{packed}", FOLDER / f"{problem}.vnnlib{packed}"


@cache
def load(problem):
    return Problem(*paths(problem))


def corner(problem):
    (context,) = open_contexts(load(problem), [{"step": "interval", "layer": 0}])
    return [low for low, _ in context.boxes[0].sides]


def uneven(*shape):
    """Weights of both signs. The small ones have bits that rounding drops."""
    i = np.arange(np.prod(shape))
    return (((i * 7 + len(i)) % 11 - 4.7) / np.where(i % 3 == 1, 7000, 7)).astype(np.float32).reshape(shape)


def save_convolution(path):
    nodes = [
        make_node("Conv", ["x", "kernel", "bias"], ["z"], pads=[1] * 4, strides=[2, 2], group=2),
        make_node("Relu", ["z"], ["a"]),
        make_node("Flatten", ["a"], ["flat"]),
        make_node("MatMul", ["flat", "w"], ["y"]),
    ]
    constants = {"kernel": uneven(4, 1, 3, 3), "bias": uneven(4), "w": uneven(16, 1)}
    save_model(path, nodes, {"x": [1, 2, 3, 3]}, constants)


def save_residual(path):
    """Layer 2 has no ReLU, and layer 3 reads layers 1 and 2."""
    nodes = [
        make_node("Gemm", ["x", "w0", "b0"], ["z1"]),
        make_node("Relu", ["z1"], ["a1"]),
        make_node("MatMul", ["a1", "w1"], ["branch"]),
        make_node("Add", ["branch", "x"], ["z2"]),
        make_node("MatMul", ["z2", "w2"], ["mixed"]),
        make_node("Sub", ["mixed", "a1"], ["z3"]),
        make_node("Relu", ["z3"], ["a3"]),
        make_node("MatMul", ["a3", "w3"], ["sum"]),
        make_node("Div", ["sum", "three"], ["y"]),
    ]
    constants = {"w0": uneven(2, 3), "b0": uneven(3), "w1": uneven(3, 2), "w2": -uneven(2, 3)}
    save_model(path, nodes, {"x": [1, 2]}, constants | {"w3": uneven(3, 1), "three": np.float32(3)})


def save_pools(path):
    """The windows of both pools have 1, 2 and 4 taps outside the padding."""
    nodes = [
        make_node("Mul", ["x", "scale"], ["z"]),
        make_node("MaxPool", ["z"], ["most"], kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
        make_node("AveragePool", ["most"], ["mean"], kernel_shape=[2, 2], pads=[1, 1, 0, 0]),
        make_node("GlobalAveragePool", ["mean"], ["y"]),
    ]
    save_model(path, nodes, {"x": [1, 1, 3, 3]}, {"scale": uneven(3, 1)})


def save_pieces(path):
    """Each re-indexing that drops, repeats, pads or joins entries, and each sum."""
    nodes = [
        make_node("Split", ["x"], ["left", "right"], axis=1),
        make_node("Neg", ["right"], ["negated"]),
        make_node("Concat", ["negated", "row", "left"], ["rows"], axis=0),
        make_node("Relu", ["rows"], ["a"]),
        make_node("Pad", ["a", "pads", "tenth"], ["padded"]),
        make_node("Slice", ["padded", "last", "far", "first", "last"], ["reversed"]),
        make_node("Gather", ["reversed", "places"], ["picked"]),
        make_node("ReduceMean", ["picked"], ["means"], axes=[0]),
        make_node("ReduceSum", ["means"], ["y"]),
    ]
    lists = {"pads": [0, 1, 0, 0], "last": [-1], "far": [-9], "first": [0], "places": [0, 2, 2]}
    constants = {name: np.int64(values) for name, values in lists.items()}
    save_model(path, nodes, {"x": [1, 4]}, constants | {"row": uneven(1, 2), "tenth": np.float32(0.1)})


def write():
    save_pools(FOLDER / "pools.onnx")
    save_pieces(FOLDER / "pieces.onnx")
    for name, operator in (("maximum", "MaxPool"), ("average", "AveragePool")):
        node = make_node(operator, ["x"], ["y"], kernel_shape=[4], pads=[1, 0])
        save_model(FOLDER / f"{name}.onnx", [node], {"x": [1, 1, 3]}, {})
    save_mlp(FOLDER / "example.onnx", ([[1, 1], [-1, 2]], [1, 1]), ([[-2, 2]], [0]))
    save_mlp(FOLDER / "extreme.onnx", *EXTREME)
    save_convolution(FOLDER / "convolution.onnx")
    save_residual(FOLDER / "residual.onnx")
    plain = save_mlp(FOLDER / "abs.onnx", *ABS)
    (FOLDER / "packed.onnx.gz").write_bytes(gzip.compress(plain.read_bytes(), mtime=0))
    external = {"save_as_external_data": True, "location": "external.weights", "size_threshold": 0}
    onnx.save(onnx.load(plain), FOLDER / "external.onnx", **external)
    units.write(FOLDER, uneven)
    for problem, text in units.TEXTS.items():
        paths(problem)[1].write_text(text)
    for problem, (box, *assertions) in (QUERIES | units.QUERIES).items():
        path = save_query(paths(problem)[1], box, 2 if problem.startswith("extreme") else 1, *assertions)
        if path.suffix == ".gz":
            path.write_bytes(gzip.compress(path.read_bytes(), mtime=0))
