"""Removes entries along one axis of a tensor, and the matching entries of every tensor that is tied to it.

That is how an input, an output, a neuron, a channel or a row of pixels goes. The ties are a guess for
unusual graphs: a model that comes out malformed is refused when it is read.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from itertools import chain
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from crownproof_check.exact import Array

from .formulas import Point
from .models import constants, set_values
from .specimen import Specimen

Axis = tuple[str, int]
Drop = list[int]
Drops = dict[Axis, Drop]
Shapes = dict[str, list[int]]
Tie = tuple[Axis, Axis, Callable[[Drop], Drop] | None]  # None ties entry to entry, in both directions

ELEMENTWISE = {"Add", "Div", "Dropout", "Identity", "Mul", "Neg", "Relu", "Sub"}
WINDOWS = {"AveragePool", "Conv", "GlobalAveragePool", "MaxPool"}
RESHAPES = {"Flatten", "Reshape", "Squeeze", "Unsqueeze"}


class Pruner:
    def __init__(self, specimen: Specimen) -> None:
        self.specimen, self.shapes = specimen, specimen.shapes
        self.ties: dict[Axis, list[tuple[Axis, Callable[[Drop], Drop] | None]]] = defaultdict(list)
        for node in specimen.model.graph.node:
            if all(name in self.shapes for name in [*node.input, *node.output] if name):
                for first, second, how in _ties(node, self.shapes):
                    if self.length(first) > 1 and self.length(second) > 1:
                        self.ties[first].append((second, how))
                        self.ties[second] += [(first, None)] * (how is None)

    def length(self, axis: Axis) -> int:
        return self.shapes[axis[0]][axis[1]]

    def axes(self) -> list[Axis]:
        """One for each set of tied axes, from the outputs back."""
        graph, seen, found = self.specimen.model.graph, set[Axis](), []
        for name in [*input_names(graph), *(name for node in graph.node for name in node.output)]:
            for axis in ((name, k) for k, n in enumerate(self.shapes.get(name, [])) if n > 1):
                if axis not in seen:
                    seen |= self._spread(axis, [self.length(axis) - 1]).keys()
                    found.append(axis)
        return found[::-1]

    def without(self, axes: Sequence[Axis], entries: Sequence[int]) -> Specimen | None:
        drops = {tied: drop for axis in axes for tied, drop in self._spread(axis, list(entries)).items()}
        if any(len(drop) == self.length(each) for each, drop in drops.items()):
            return None
        model = deepcopy(self.specimen.model)
        graph, tensors = model.graph, constants(model)
        for node in graph.node:
            self._fold(node, model, drops)
        for name, tensor in tensors.items():
            if any(each == name for each, _ in drops):
                set_values(tensor, _pruned(numpy_helper.to_array(tensor), name, drops))
        for node in graph.node:
            if node.op_type == "Reshape" and node.input[1] in tensors:
                shape = numpy_helper.to_array(tensors[node.input[1]]).tolist()
                shape = [n - len(drops.get((node.output[0], k), [])) * (n > 0) for k, n in enumerate(shape)]
                set_values(tensors[node.input[1]], np.array(shape))
        for value in chain(graph.input, graph.output, graph.value_info):
            for k, dimension in enumerate(value.type.tensor_type.shape.dim):
                if dimension.dim_value:
                    dimension.dim_value -= len(drops.get((value.name, k), []))
        return tidied(self.specimen, model, drops)

    def _spread(self, start: Axis, entries: Drop) -> Drops:
        drops, waiting = {start: entries}, [start]
        while waiting:
            for other, how in self.ties[axis := waiting.pop()]:
                if other not in drops:
                    drops[other] = how(drops[axis]) if how else drops[axis]
                    waiting.append(other)
        return drops

    def _fold(self, node: onnx.NodeProto, model: onnx.ModelProto, drops: Drops) -> None:
        """What the removed entries gave to this node at the point goes into its bias, if it has one."""
        if node.op_type not in ("Conv", "Gemm", "MatMul") or node.input[0] not in self.specimen.values:
            return
        graph, tensors, options = model.graph, constants(model), attributes(node)
        added = (each.input for each in graph.node if each.op_type == "Add" and node.output[0] in each.input)
        bias = next((tensors[name] for name in chain(node.input[2:], *added) if name in tensors), None)
        if bias is None or node.input[1] not in tensors:
            return
        x, weights = self.specimen.values[node.input[0]], numpy_helper.to_array(tensors[node.input[1]])
        if node.op_type == "Conv":
            along, weights = 1, weights.reshape(*weights.shape[:2], -1).sum(2).T
        else:
            along, weights = (
                0 if options.get("transA") else x.ndim - 1,
                weights.T if options.get("transB") else weights,
            )
        gone, old = drops.get((node.input[0], along)), numpy_helper.to_array(bias)
        if gone and weights.shape == (x.shape[along], old.size) and options.get("beta", 1):
            mean = np.moveaxis(x, along, 0).reshape(x.shape[along], -1).mean(1, dtype=np.float64)
            share = mean[gone] @ weights[gone] * options.get("alpha", 1) / options.get("beta", 1)
            set_values(bias, old + share.reshape(old.shape))


def input_names(graph: onnx.GraphProto) -> list[str]:
    given = {tensor.name for tensor in graph.initializer}
    return [each.name for each in graph.input if each.name not in given]


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def tidied(old: Specimen, model: onnx.ModelProto, drops: Drops | None = None, fresh: Point = ()) -> Specimen:
    """The specimen with this model in place of its own, less whatever no output depends on."""
    graph, live = model.graph, {output.name for output in model.graph.output}
    for node in reversed(graph.node):
        if live.intersection(node.output):
            live.update(node.input, node.output)
    for place in reversed(range(len(graph.node))):
        if not live.intersection(graph.node[place].output):
            del graph.node[place]
    for listed in (graph.initializer, graph.input, graph.value_info):
        for place in reversed(range(len(listed))):
            if listed[place].name not in live:
                del listed[place]

    def kept(before: list[str], after: list[str]) -> list[int]:
        found, start = [], 0
        for name in before:
            places = start + np.arange(prod(old.shapes[name])).reshape(old.shapes[name])
            found += _pruned(places, name, drops or {}).ravel().tolist() * (name in after)
            start += places.size
        return found

    before, after = ([output.name for output in each.output] for each in (old.model.graph, graph))
    return old.with_model(
        model, kept(input_names(old.model.graph), input_names(graph)), kept(before, after), fresh
    )


def _pruned(array: Array, name: str, drops: Drops) -> Array:
    for k in range(array.ndim):
        array = np.delete(array, drops.get((name, k), []), k)
    return array


def _ties(node: onnx.NodeProto, shapes: Shapes) -> Iterator[Tie]:
    if not node.input:
        return
    x, out, options = node.input[0], node.output[0], attributes(node)
    rank = len(shapes[out])

    def aligned(names: Sequence[str], skip: int = 0) -> Iterator[Tie]:
        """From the last axis, as in broadcasting."""
        for name in filter(None, names):
            for back in range(skip + 1, min(len(shapes[name]), rank) + 1):
                if shapes[name][-back] == shapes[out][-back]:
                    yield (name, len(shapes[name]) - back), (out, rank - back), None

    if node.op_type in ("Gemm", "MatMul"):
        w, last, end = node.input[1], len(shapes[x]) - 1, len(shapes[node.input[1]]) - 1
        rows, inner = (1, 0) if options.get("transA") else (last - 1, last)
        depth, columns = (1, 0) if options.get("transB") else (max(end - 1, 0), end)
        yield (x, inner), (w, depth), None
        yield from [((x, rows), (out, rank - 1 - bool(end)), None)] * bool(last)
        yield from [((w, columns), (out, rank - 1), None)] * bool(end)
        yield from chain(aligned(node.input[:2], skip=2), aligned(node.input[2:]))
    elif node.op_type in WINDOWS:
        if node.op_type == "Conv":
            yield from (((name, 0), (out, 1), None) for name in filter(None, node.input[1:]))
            yield from [((x, 1), (node.input[1], 1), None)] * (options.get("group", 1) == 1)
        else:
            yield (x, 1), (out, 1), None
        for k, stride in enumerate(options.get("strides", [1] * (rank - 2)), 2):
            yield (x, k), (out, k), partial(_border, stride=stride, length=shapes[out][k])
    elif node.op_type == "Transpose":
        yield from (
            ((x, old), (out, k), None) for k, old in enumerate(options.get("perm", range(rank)[::-1]))
        )
    elif node.op_type in RESHAPES:
        yield from _reshaped(x, out, shapes)
    elif node.op_type in ELEMENTWISE or len(shapes[x]) == rank:  # the others may keep some axes as they are
        yield from aligned(node.input if node.op_type in ELEMENTWISE | {"Concat"} else [x])


def _border(drop: Drop, stride: int, length: int) -> Drop:
    """The windows that go with these rows of pixels, if they lie at an edge."""
    count = min(len(drop) // stride, length)
    return list(range(count) if drop[:1] == [0] else range(length - count, length))


def _reshaped(first: str, second: str, shapes: Shapes) -> Iterator[Tie]:
    """An axis is tied to one that spans the same steps in memory, or to a longer one that it is a part of."""
    for part, whole in ((first, second), (second, first)):
        for i, n in enumerate(shapes[part]):
            for j, m in enumerate(shapes[whole]):
                inner, rest = divmod(prod(shapes[part][i + 1 :]), prod(shapes[whole][j + 1 :]))
                if not rest and m % (inner * n) == 0:
                    yield (part, i), (whole, j), None if m == n else partial(_within, inner=inner, n=n, m=m)


def _within(drop: Drop, inner: int, n: int, m: int) -> Drop:
    return [int(j) for j in np.flatnonzero(np.isin(np.arange(m) // inner % n, drop))]
