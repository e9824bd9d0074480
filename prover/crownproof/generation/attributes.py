"""Odd attributes. The query asks whether the outputs stay near their values at the centre of a small box.

A tool that misreads the model computes other values there, and so gets both twins wrong.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

from flint import fmpq

from crownproof_check.exact import Exact
from crownproof_check.network import Network

from .draws import Case, Draw, Variant
from .formulas import Point, any_of, at_least, at_most, box
from .models import Graph, network_of, outputs_at

Front = Callable[[Draw], Graph]

WINDOW = fmpq(1, 16)
TRIES = 12  # halvings of a box, before another centre is drawn


def _case(draw: Draw, front: Front) -> Case:
    graph = front(draw)
    value = graph.nodes[-1].output[0]
    if len(shape := graph.shape_of(value)) != 2 or shape[0] != 1:
        value = graph.add("Flatten", value, axis=int(shape[0] == 1))
    scale = 2 ** (prod(shape).bit_length() // 2)
    hidden = draw.weights(draw.width, prod(shape)) / scale, abs(draw.weights(draw.width))
    graph.dense(value, [hidden, (draw.weights(2, draw.width), draw.weights(2))])
    model = graph.model()
    network = network_of(model)
    centre, radius, spread = _linear_box(draw, network)
    bounds = box([x - radius for x in centre], [x + radius for x in centre])
    outputs = [(f"Y_{i}", y) for i, y in enumerate(outputs_at(network, centre))]
    if draw.sat:
        inside = [atom for y, at in outputs for atom in (at_least(y, at - WINDOW), at_most(y, at + WINDOW))]
        return Case(model, [*bounds, *inside], WINDOW)
    outside = [[atom] for y, at in outputs for atom in (at_most(y, at - WINDOW), at_least(y, at + WINDOW))]
    return Case(model, [*bounds, any_of(*outside)], spread - WINDOW)


def _linear_box(draw: Draw, network: Network) -> tuple[Point, fmpq, fmpq]:
    """The centre and radius of a box on which no ReLU bends, and the farthest that an output moves on it."""
    while True:
        centre = draw.point(network.layers[0].size, -64, 64, 64)
        for halvings in range(TRIES):
            spread = _spread(network, centre, radius := fmpq(1, 64 * 2**halvings))
            if spread is not None and spread <= WINDOW / 2:
                return centre, radius, spread


def _spread(network: Network, centre: Point, radius: fmpq) -> fmpq | None:
    """Each layer is its value at the centre, in column 0, and at one step along each input, in the others."""
    n = len(centre)
    steps = [x + radius * (column == i + 1) for i, x in enumerate(centre) for column in range(n + 1)]
    values = [Exact.of(steps).reshape(n, n + 1)]
    for layer in network.layers[1:]:
        bias = layer.bias[:, [0] * (n + 1)]
        z = sum((term.forward(values[term.source], layer.size) for term in layer.terms), bias)
        reach = abs(z - z[:, [0] * (n + 1)]).transpose().sum().reshape(-1)
        if layer.relu and (reach - abs(z[:, 0])).positive().any():
            return None
        values.append(layer.activation(z))
    return max(reach.rationals())


def _constant(draw: Draw, graph: Graph, *shape: int) -> str:
    return graph.constant(draw.weights(*shape))


def _gemm(draw: Draw, bias: tuple[int, ...] = (), **attributes: Any) -> Graph:
    """The matrices are square, so a tool that ignores a transposition meets no error."""
    graph = Graph(1, 9) if "transA" in attributes or bias else Graph(1, draw.inputs)
    x, n = "x", graph.shape[1]
    if "transA" in attributes or bias:
        x, n = graph.add("Reshape", x, graph.integers(3, 3)), 3
    graph.add("Gemm", x, _constant(draw, graph, n, n), _constant(draw, graph, *bias or [n]), **attributes)
    return graph


def _conv(draw: Draw, shape: tuple[int, ...], kernel: tuple[int, ...], **attributes: Any) -> Graph:
    graph = Graph(1, *shape)
    weights = _constant(draw, graph, 2, shape[0] // attributes.get("group", 1), *kernel)
    graph.add(
        "Relu", graph.add("Conv", "x", weights, _constant(draw, graph, 2), kernel_shape=kernel, **attributes)
    )
    return graph


def _mixed_conv(draw: Draw) -> Graph:
    kernel, strides, dilations = (tuple(draw.choices((1, 2, 2), k=2)) for _ in range(3))
    pads, group = draw.choices((0, 1), k=4), draw.randint(1, 2)
    return _conv(draw, (2, 3, 4), kernel, strides=strides, dilations=dilations, pads=pads, group=group)


def _constant_first(draw: Draw, operator: str) -> Graph:
    graph = Graph(1, n := draw.inputs)
    if operator == "MatMul":
        graph.add(operator, _constant(draw, graph, n, n), graph.add("Transpose", "x", perm=[1, 0]))
    else:
        graph.add(operator, _constant(draw, graph, n), "x")
    return graph


def _broadcast(draw: Draw) -> Graph:
    """Every side has the same length, so only the rule for broadcasting says which constant goes where."""
    graph = Graph(1, 2, 2, 2)
    value = graph.add("Sub", "x", _constant(draw, graph, 2, 1, 1))
    value = graph.add("Div", value, graph.constant([[0.5], [-2.0]]))
    graph.add("Mul", value, graph.constant([0.75, -1.5]))
    return graph


def _residual(draw: Draw) -> Graph:
    graph = Graph(1, n := draw.inputs)
    value = "x"
    for operator in ("Add", "Sub"):
        branch = graph.add("MatMul", value, _constant(draw, graph, n, n))
        branch = graph.add("Relu", graph.add("Add", branch, _constant(draw, graph, n)))
        value = graph.add(operator, value, branch)
    return graph


def _transposed_weights(draw: Draw) -> Graph:
    graph = Graph(1, n := draw.inputs)
    graph.add("MatMul", "x", graph.add("Transpose", _constant(draw, graph, n, n)))
    return graph


def _split_concat(_: Draw) -> Graph:
    """Unequal parts change places, and one changes sign."""
    graph = Graph(1, 2, 3)
    first = graph.add("Split", "x", graph.integers(1, 2), axis=-1)
    graph.nodes[-1].output.append("rest")
    graph.add("Concat", "rest", graph.add("Neg", first), axis=-1)
    return graph


def _node(shape: tuple[int, ...], operator: str, *operands: list[int], **attributes: Any) -> Front:
    def front(_: Draw) -> Graph:
        graph = Graph(1, *shape)
        graph.add(operator, "x", *(graph.integers(*operand) for operand in operands), **attributes)
        return graph

    return front


FRONTS: dict[str, Front] = {
    "gemm-trans-b": partial(_gemm, transB=1),
    "conv-dilations": partial(_conv, shape=(1, 3, 6), kernel=(2, 2), dilations=[2, 2], strides=[3, 3]),
    "gemm-alpha-beta": partial(_gemm, alpha=-1.5, beta=2.5),
    "conv-pads": partial(_conv, shape=(1, 3, 3), kernel=(2, 2), pads=[1, 0, 0, 1]),
    "constant-minus-input": partial(_constant_first, operator="Sub"),
    "conv-strides": partial(_conv, shape=(1, 4, 4), kernel=(2, 2), strides=[1, 2]),
    "residual": _residual,
    "channels-last": _node((2, 2, 2), "Transpose", perm=[0, 3, 1, 2]),
    "conv-groups": partial(_conv, shape=(2, 3, 3), kernel=(2, 2), group=2),
    "broadcast": _broadcast,
    "conv-same-upper": partial(_conv, shape=(1, 3, 3), kernel=(2, 2), auto_pad="SAME_UPPER"),
    "conv-same-lower": partial(_conv, shape=(1, 3, 3), kernel=(2, 2), auto_pad="SAME_LOWER"),
    "gemm-trans-a": partial(_gemm, transA=1),
    "gemm-column-bias": partial(_gemm, bias=(3, 1)),
    "constant-times-input": partial(_constant_first, operator="MatMul"),
    "transposed-weights": _transposed_weights,
    "conv-1d": partial(_conv, shape=(2, 5), kernel=(3,), pads=[2, 0], strides=[2]),
    "conv-mixed": _mixed_conv,
    "reshape-zero": _node((2, 2, 2), "Reshape", [0, 0, -1]),
    "max-pool": _node((1, 3, 3), "MaxPool", kernel_shape=[2, 2], strides=[2, 2], pads=[1, 0, 0, 1]),
    "max-pool-ceil": _node((1, 3, 3), "MaxPool", kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
    "max-pool-dilations": _node((1, 3, 6), "MaxPool", kernel_shape=[2, 2], dilations=[2, 2], strides=[3, 3]),
    "average-pool": _node((1, 2, 3), "AveragePool", kernel_shape=[2, 2], pads=[1, 1, 0, 0]),
    "average-pool-with-pads": _node(
        (1, 2, 3), "AveragePool", kernel_shape=[2, 2], pads=[0, 1, 1, 0], count_include_pad=1
    ),
    "global-average-pool": _node((2, 2, 2), "GlobalAveragePool"),
    "slice-backwards": _node((8,), "Slice", [-2], [-100], [1], [-2]),
    "gather": _node((3, 3), "Gather", [-1, 0, 0], axis=2),
    "split-concat": _split_concat,
    "reduce-sum": _node((2, 2, 2), "ReduceSum", [-2], keepdims=0),
    "reduce-mean": _node((2, 2, 2), "ReduceMean", axes=[1]),
    "pad-reflect": _node((1, 2, 3), "Pad", [0, 0, 0, 2, 0, 0, 1, 0], mode="reflect"),
}
VARIANTS: dict[str, Variant] = {name: partial(_case, front=front) for name, front in FRONTS.items()}
