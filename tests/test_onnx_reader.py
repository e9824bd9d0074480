"""The ONNX reader against onnxruntime. The data are small dyadic numbers, so float32 is exact.

Each model is read over the reals, and also in float32, where it is both enclosed and replayed.
"""

import gzip
import hashlib
from math import prod

import numpy as np
import onnx
import onnxruntime
import pytest
from flint import fmpq
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes
from onnx import helper, numpy_helper

from builders import save_model, save_query
from conftest import examples
from crownproof_check.exact import Exact
from crownproof_check.onnx_reader import read_network
from crownproof_check.problem import read_problem
from crownproof_check.support import OPERATORS, REAL_ONLY

OPSETS = range(7, 26)
SHAPES = array_shapes(min_dims=0, max_dims=4, max_side=3)
PAIRS = mutually_broadcastable_shapes(num_shapes=2, max_dims=4, max_side=3)
SIZES = st.integers(1, 3)
WINDOWS = {"AveragePool", "Conv", "ConvTranspose", "MaxPool", "Resize"}
INEXACT = {"Atan", "BatchNormalization", "Sigmoid", "Tanh"}
DIVISORS = (-4, -1, 0.5, 1, 2)


def rationals(arrays):
    return [fmpq(*float(entry).as_integer_ratio()) for array in arrays for entry in np.ravel(array)]


def run_onnxruntime(path, feeds, optimise=False):
    options = onnxruntime.SessionOptions()
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).run(None, feeds)


def evaluate(path, feeds):
    """The outputs over the reals. Where they are only enclosed, their lower bounds, which must be close."""
    network, point = read_network(path, enclosed=True), Exact.of(rationals(feeds.values()))
    if network.piecewise_linear:
        return network.evaluate(point).rationals()
    low, high = (end.rationals() for end in network.enclose(point))
    assert all(0 <= b - a <= (1 + abs(a)) / 2**50 for a, b in zip(low, high, strict=True))
    return low


def read_float32(path, inputs, outputs):
    query = save_query(path.with_suffix(".vnnlib"), [(0, 1)] * inputs, outputs)
    return read_problem(query, path, "float32")[0]


def holds(ends, values):
    low, high = (end.rationals() for end in ends)
    return all(a <= y <= b for a, y, b in zip(low, values, high, strict=True))


class Graph:
    """A model under construction. Float constants are kept as float32, and converted on saving."""

    def __init__(self, draw):
        self.draw, self.rng = draw, np.random.default_rng(draw(st.integers(0, 2**32)))
        self.opset = draw(st.sampled_from(OPSETS))
        self.nodes, self.inputs, self.feeds, self.constants = [], {}, {}, {}
        self.exact_constants = self.pick(False, True)  # no weight is computed, so float32 can read them all
        self.stand_ins = {}  # constants and nodes that onnxruntime gets in place of those of the same name

    def pick(self, *options):
        return self.draw(st.sampled_from(options))

    def some(self, **attributes):
        """Each attribute, drawn from its strategy or left out."""
        return self.draw(st.fixed_dictionaries({}, optional=attributes))

    def random(self, shape, values=range(-3, 4)):
        return np.array(self.rng.choice(values, shape), np.float32)

    def node(self, operator, *inputs, **attributes):
        self.nodes.append(helper.make_node(operator, inputs, [name := f"v{len(self.nodes)}"], **attributes))
        return name

    def input(self, shape):
        name, declared = f"x{len(self.inputs)}", list(shape)
        if declared[:1] == [1]:
            declared[0] = self.pick(1, "batch", None)
        self.inputs[name], self.feeds[name] = declared, self.random(shape)
        return name

    def initialiser(self, array):
        self.constants[name := f"c{len(self.constants)}"] = array
        return name

    def constant(self, shape, values=range(-3, 4)):
        """An initialiser, maybe listed as an input too, or a subgraph that no input reaches."""
        array = self.random(shape, values)
        match self.pick("initialiser", "listed", "transposed", *["sum"] * (not self.exact_constants)):
            case "transposed":
                return self.node("Transpose", self.initialiser(array.T))
            case "sum":
                part = self.random(shape)
                rest = self.initialiser(np.array(array - part.clip(0)))
                return self.node("Add", self.node("Relu", self.initialiser(part)), rest)
            case kind:
                name = self.initialiser(array)
                if kind == "listed":
                    self.inputs[name] = list(shape)
                return name

    def integers(self, values):
        array = np.array(values, np.int64)
        if self.opset >= 12 and len(values) and self.pick(False, True):
            return self.node("Constant", value_ints=values)
        if self.opset >= 9 and self.pick(False, True):
            return self.node("Constant", value=numpy_helper.from_array(array))
        return self.initialiser(array)

    def variable(self, shape):
        """A tensor that depends on an input, in each of the forms that the reader treats differently."""
        match self.pick("input", "relu", "shifted", "transposed", "broadcast", "sum", "joined"):
            case "relu":
                return self.node("Relu", self.input(shape))
            case "shifted":
                return self.node("Sub", self.input(shape), self.constant(shape))
            case "transposed":
                return self.node("Transpose", self.input(shape[::-1]))
            case "broadcast":
                return self.node("Add", self.input(shape[1:]), self.constant(shape))
            case "sum":
                x = self.input(shape)
                return self.node("Sub", self.node("Add", x, self.constant(shape)), self.node("Relu", x))
            case "joined" if shape and shape[0] > 1:
                parts = self.constant((1, *shape[1:])), self.input((shape[0] - 1, *shape[1:]))
                return self.node("Concat", *self.draw(st.permutations(parts)), axis=0)
        return self.input(shape)

    def operand(self, shape):
        return self.pick(self.variable, self.variable, self.constant)(shape)

    def multiple(self, x, factor):
        """x times a factor that makes its averages whole numbers."""
        return self.node("Mul", x, self.initialiser(np.array(factor, np.float32)))

    def factors(self, left, right):
        """Two operands, of which often one is constant."""
        first, second = self.draw(st.permutations([self.operand, self.pick(self.constant, self.variable)]))
        return first(left), second(right)

    def divisor(self, shape):
        if self.pick(False, True):
            return self.constant(shape, DIVISORS)
        name = self.input(shape)
        self.feeds[name] = self.random(shape, DIVISORS)
        return name

    def since(self, opset):
        self.opset = max(self.opset, opset)

    def save(self, path, outputs, dtype=np.float32, stand_ins=False):
        swap = self.stand_ins if stand_ins else {}
        constants = {name: swap.get(name, array) for name, array in self.constants.items()}
        constants = {name: a.astype(dtype) if a.dtype.kind == "f" else a for name, a in constants.items()}
        nodes = [swap.get(node.output[0], node) for node in self.nodes]
        return save_model(path, nodes, self.inputs, constants, outputs, dtype, self.opset)

    def reference(self, folder, *outputs):
        """onnxruntime lacks some float64 kernels, so it always runs the float32 model."""
        return run_onnxruntime(self.save(folder / "reference.onnx", outputs, stand_ins=True), self.feeds)

    def confirm(self, folder, *outputs):
        if not self.feeds:
            outputs = (*outputs, self.node("Relu", self.input((2,))))
        model = self.save(folder / "model.onnx", outputs, dtype := self.pick(np.float32, np.float64))
        found, expected = evaluate(model, self.feeds), rationals(self.reference(folder, *outputs))
        operators = {node.op_type for node in self.nodes}
        if operators & INEXACT:
            assert list(map(float, found)) == pytest.approx(list(map(float, expected)), rel=1e-5, abs=1e-5)
        else:
            assert found == expected
        if dtype == np.float32 and self.exact_constants and operators.isdisjoint(REAL_ONLY):
            point = Exact.of(rationals(self.feeds.values()))
            network = read_float32(model, len(point), len(expected))
            assert holds(network.enclose(point), expected)
            assert operators & INEXACT or network.replay(point).rationals() == expected


def add_or_sub(graph, operator):
    shapes = graph.draw(PAIRS).input_shapes
    return graph.node(operator, *map(graph.operand, shapes))


def mul_or_div(graph, operator):
    left, right = graph.draw(PAIRS).input_shapes
    if operator == "Mul":
        return graph.node(operator, *graph.factors(left, right))
    return graph.node(operator, graph.operand(left), graph.divisor(right))


def unary(graph, operator):
    return graph.node(operator, graph.operand(graph.draw(SHAPES)))


def reciprocal(graph, operator):
    return graph.node(operator, graph.divisor(graph.draw(SHAPES)))


def power(graph, operator):
    (left, right), n = graph.draw(PAIRS).input_shapes, graph.pick(2, 3, 0, 1, -1, -2, 4)
    x = graph.divisor(left) if n < 0 else graph.operand(left)
    kind = graph.pick(np.float32, np.int64) if graph.opset >= 12 else np.float32
    return graph.node(operator, x, graph.initialiser(np.full(right, n, kind)))


def batch_normalization(graph, operator):
    shape = graph.draw(array_shapes(min_dims=2, max_dims=4, max_side=3))
    rest = [graph.constant(shape[1:2], values) for values in (DIVISORS, DIVISORS, DIVISORS, (0.75, 1, 3))]
    return graph.node(operator, graph.operand(shape), *rest, **graph.some(epsilon=st.just(0.25)))


def several(graph, operator):
    graph.since(8)
    shapes = graph.draw(mutually_broadcastable_shapes(num_shapes=graph.pick(2, 1, 3), max_dims=3, max_side=3))
    return graph.node(operator, *map(graph.operand, shapes.input_shapes))


def leaky_relu(graph, operator):
    return graph.node(
        operator, graph.operand(graph.draw(SHAPES)), alpha=graph.pick(0.25, 0.0, 1.0, -0.5, 3.0)
    )


def prelu(graph, operator):
    shape = graph.draw(SHAPES)
    tail = [graph.pick(n, 1) for n in shape[graph.pick(*range(len(shape) + 1)) :]]
    slope = graph.constant(graph.pick(tuple(tail), (*shape[1:2], *[1] * (len(shape) - 2))), (0, *DIVISORS))
    return graph.node(operator, graph.operand(shape), slope)


def clip(graph, operator):
    x = graph.operand(graph.draw(SHAPES))
    if graph.opset < 11:
        return graph.node(operator, x, min=graph.pick(-1.0, 0.0, None), max=graph.pick(0.0, 1.5, None))
    return graph.node(operator, x, *(graph.operand(()) if graph.pick(True, False) else "" for _ in range(2)))


def expand(graph, operator):
    graph.since(8)
    left, right = graph.draw(PAIRS).input_shapes
    return graph.node(operator, graph.operand(left), graph.integers(list(right)))


def tile(graph, operator):
    shape = graph.draw(SHAPES.filter(len))
    return graph.node(operator, graph.operand(shape), graph.integers([graph.pick(1, 2) for _ in shape]))


def where(graph, operator):
    graph.since(9)
    mask, *shapes = graph.draw(
        mutually_broadcastable_shapes(num_shapes=3, max_dims=3, max_side=3)
    ).input_shapes
    return graph.node(
        operator, graph.initialiser(np.array(graph.random(mask) > 0)), *map(graph.operand, shapes)
    )


def shape_arithmetic(graph, operator):
    """Integers from a shape, through each operation on them, to floats that are added to a variable."""
    graph.since(15)
    shape = graph.draw(array_shapes(min_dims=2, max_dims=4, max_side=3))
    n = graph.node(
        "Shape",
        graph.operand(shape),
        **graph.pick({}, {"start": -1}, {"start": -9, "end": -1}, {"start": 1, "end": 9}),
    )
    for step in graph.draw(st.permutations(["Add", "Sub", "Mul", "Div"])):
        n = graph.node(step, n, graph.integers([graph.pick(-3, -2, 2, 5)]))
    fill = graph.pick(None, numpy_helper.from_array(np.float32([-2])))
    floats = graph.node("ConstantOfShape", graph.integers([2, 1]), value=fill)
    same = graph.node("Equal", n, graph.node("Cast", floats, to=onnx.TensorProto.INT64))
    n = graph.node("Where", same, graph.integers([7]), n)
    n = graph.node("Cast", n, to=getattr(onnx.TensorProto, graph.pick("INT32", "BOOL", "FLOAT")))
    x = graph.node("Cast", graph.variable((1,)), to=onnx.TensorProto.FLOAT)
    return graph.node("Add", x, graph.node("CastLike", n, x))


def conv_transpose(graph, operator):
    rank, group, channels, filters = graph.pick(2, 1, 2, 3), *(graph.pick(1, 2) for _ in range(3))
    kernel, strides, dilations, sizes = ([graph.draw(SIZES) for _ in range(rank)] for _ in range(4))
    extra = [graph.pick(*range(stride)) for stride in strides]
    axes = zip(sizes, strides, kernel, dilations, extra, strict=True)
    full = [(n - 1) * s + (k - 1) * d + 1 + e for n, s, k, d, e in axes]
    totals = [graph.pick(*range(min(m, 4))) for m in full]
    before = [graph.pick(*range(total + 1)) for total in totals]
    same = graph.pick("SAME_UPPER", "SAME_LOWER")
    forms = [{"pads": [*before, *np.subtract(totals, before).tolist()]}, {}, {"auto_pad": "VALID"}]
    if graph.opset >= 11:
        if all(m - t >= (n - 1) * s + 1 for m, t, n, s in zip(full, totals, sizes, strides, strict=True)):
            forms += [
                {"output_shape": np.subtract(full, totals).tolist(), "auto_pad": graph.pick(None, same)}
            ]
        forms += [{"auto_pad": same}] * (not any(extra) and all(full >= np.multiply(sizes, strides)))
    x = graph.operand((graph.pick(1, 2), group * channels, *sizes))
    w = graph.constant((group * channels, filters, *kernel))
    bias = [graph.operand((group * filters,))] * graph.pick(0, 1)
    attributes = graph.pick(*forms) | graph.some(kernel_shape=st.just(kernel))
    return graph.node(
        operator,
        x,
        w,
        *bias,
        group=group,
        strides=strides,
        dilations=dilations,
        output_padding=extra,
        **attributes,
    )


def resize(graph, operator):
    shape = graph.draw(array_shapes(min_dims=1, max_dims=4, max_side=4))
    graph.opset = graph.pick(7, 9) if operator == "Upsample" else max(graph.opset, 10)
    scales = [graph.pick(1, 2, 3, *[1.5, 0.5][: 1 + (graph.opset > 10)] * (n % 2 == 0)) for n in shape]
    x = graph.operand(shape)
    if graph.opset == 7:
        return graph.node(operator, x, scales=list(map(float, scales)))
    if graph.opset < 11:
        return graph.node(operator, x, graph.initialiser(np.float32(scales)))
    modes = st.sampled_from(["align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel"])
    ties = st.sampled_from(["ceil", "floor", "round_prefer_ceil", "round_prefer_floor"])
    attributes = graph.some(mode=st.just("nearest"), coordinate_transformation_mode=modes, nearest_mode=ties)
    axes = range(len(shape))
    if graph.opset >= 18 and graph.pick(False, True):
        axes = attributes["axes"] = some_axes(graph, len(shape))
    none = graph.initialiser(np.float32([])) if graph.opset < 13 else ""
    if graph.pick(False, True):
        return graph.node(operator, x, none, graph.initialiser(np.float32(scales)[axes]), **attributes)
    return graph.node(
        operator, x, none, none, graph.integers([int(shape[a] * scales[a]) for a in axes]), **attributes
    )


def matmul(graph, operator):
    signature = "(m?,k),(k,n?)->(m?,n?)"
    shapes = graph.draw(mutually_broadcastable_shapes(signature=signature, max_dims=2, max_side=3))
    return graph.node(operator, *graph.factors(*shapes.input_shapes))


def gemm(graph, operator):
    m, k, n = (graph.draw(SIZES) for _ in range(3))
    scales, flags = st.sampled_from([1.0, 0.0, -2.0, 0.25]), st.integers(0, 1)
    attributes = graph.some(alpha=scales, beta=scales, transA=flags, transB=flags)
    left, right = (
        (k, m) if attributes.get("transA") else (m, k),
        (n, k) if attributes.get("transB") else (k, n),
    )
    if graph.opset >= 11 and graph.pick(False, False, True):
        addend = graph.pick([], [""])
    else:
        addend = [graph.operand(graph.pick((m, n), (n,), (1, n), (m, 1), (1, 1), (1,), ()))]
    return graph.node(operator, *graph.factors(left, right), *addend, **attributes)


def conv(graph, operator):
    rank, group, channels, filters = graph.pick(2, 1, 2, 3), *(graph.draw(SIZES) for _ in range(3))
    per_axis = st.lists(SIZES, min_size=rank, max_size=rank)
    kernel, mode = graph.draw(per_axis), graph.pick(None, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    strides = st.tuples(*(st.integers(1, k + 2) for k in kernel))  # SAME_* refuses longer ones
    attributes = graph.some(strides=strides, dilations=per_axis, kernel_shape=st.just(kernel))
    attributes |= {"auto_pad": mode} if mode else {}
    attributes |= {"group": group} if group > 1 else graph.some(group=st.just(1))
    if mode in (None, "NOTSET"):
        attributes |= graph.some(pads=st.lists(st.integers(0, 3), min_size=2 * rank, max_size=2 * rank))
    dilations, pads = attributes.get("dilations", [1] * rank), attributes.get("pads", [0] * 2 * rank)
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    same = mode in ("SAME_UPPER", "SAME_LOWER")
    least = [1 if same else max(1, span - sum(pads[axis::rank])) for axis, span in enumerate(spans)]
    sizes = [size + graph.draw(st.integers(0, 6 - rank)) for size in least]

    x = graph.operand((graph.pick(1, 2), group * channels, *sizes))
    w = graph.initialiser(weights := graph.random((group * filters, channels, *kernel)))
    bias = graph.pick([], [""]) if graph.pick(False, True) else [graph.operand((group * filters,))]
    y = graph.node(operator, x, w, *bias, **attributes)
    if same:  # onnxruntime refuses dilations here, so it gets the kernel with zeros between its taps
        spread = np.zeros((*weights.shape[:2], *spans), np.float32)
        spread[:, :, *(slice(None, None, step) for step in dilations)] = weights
        plain = attributes | {"dilations": [1] * rank, "kernel_shape": spans}
        graph.stand_ins |= {w: spread, y: helper.make_node(operator, [x, w, *bias], [y], **plain)}
    return y


def flatten(graph, operator):
    shape = graph.draw(array_shapes(max_dims=4, min_side=2, max_side=3))
    axis = graph.pick(*range(-len(shape) if graph.opset >= 11 else 0, len(shape) + 1), None)
    return graph.node(operator, graph.operand(shape), axis=axis)


def reshape(graph, operator):
    shape = graph.draw(SHAPES)
    target = graph.draw(st.permutations([*shape, 1]))
    cut = graph.draw(st.integers(1, len(target)))
    target = [prod(target[:cut]), *target[cut:]]
    attributes = graph.some(allowzero=st.integers(0, 1)) if graph.opset >= 14 else {}
    if not attributes.get("allowzero"):
        target = [graph.pick(n, 0) if (n,) == shape[axis : axis + 1] else n for axis, n in enumerate(target)]
    if graph.pick(False, True):
        target[graph.pick(*range(len(target)))] = -1
    return graph.node(operator, graph.operand(shape), graph.integers(target), **attributes)


def transpose(graph, operator):
    shape = graph.draw(SHAPES.filter(len))
    return graph.node(operator, graph.operand(shape), **graph.some(perm=st.permutations(range(len(shape)))))


def squeeze_or_unsqueeze(graph, operator):
    narrow = graph.draw(array_shapes(min_dims=0, max_dims=3, max_side=3))
    rank = len(narrow) + (count := graph.pick(1, 2))
    axes = graph.draw(st.permutations(range(rank)))[:count]
    x = graph.operand(np.expand_dims(np.empty(narrow), axes).shape if operator == "Squeeze" else narrow)
    if operator == "Squeeze" and graph.pick(False, False, True):
        return graph.node(operator, x)
    if graph.opset >= 11:
        axes = [graph.pick(axis, axis - rank) for axis in axes]
    if graph.opset >= 13:
        return graph.node(operator, x, graph.integers(axes))
    y = graph.node(operator, x, axes=axes)
    if graph.opset < 11:  # onnxruntime then infers a wrong shape from unsorted axes
        graph.stand_ins[y] = helper.make_node(operator, [x], [y], axes=sorted(axes))
    return y


def constant(graph, operator):
    kind = graph.pick("value", "value_float", "value_floats") if graph.opset >= 12 else "value"
    shape = graph.draw(SHAPES) if kind == "value" else () if kind == "value_float" else (graph.draw(SIZES),)
    array = graph.random(shape, DIVISORS)
    value = numpy_helper.from_array(array) if kind == "value" else array.tolist()
    return graph.node(operator, **{kind: value})


def dropout(graph, operator):
    x = graph.operand(graph.draw(SHAPES))
    if graph.opset < 12:
        return graph.node(operator, x, **graph.some(ratio=st.just(0.25)))
    ratio, training = graph.initialiser(np.array(0.25, np.float32)), graph.initialiser(np.array(False))
    extra = graph.pick([], [ratio], [ratio, training], ["", training])
    y = graph.node(operator, x, *extra, **graph.some(seed=SIZES))
    graph.nodes[-1].output.extend(graph.pick([], ["mask"]))
    return y


def some_axes(graph, rank, least=1):
    """Distinct axes in any order, each counted from either end."""
    axes = graph.draw(st.permutations(range(rank)))[: graph.draw(st.integers(min(least, rank), rank))]
    return [graph.pick(axis, axis - rank) if graph.opset >= 11 else axis for axis in axes]


def pool(graph, operator):
    rank, mode = graph.pick(2, 1, 2, 3), graph.pick(None, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    same, per_axis = mode in ("SAME_UPPER", "SAME_LOWER"), st.lists(SIZES, min_size=rank, max_size=rank)
    kernel, flags = graph.draw(per_axis), st.integers(0, 1)
    optional = {"strides": st.tuples(*(st.integers(1, k if same else k + 1) for k in kernel))}
    if graph.opset >= 10 and mode != "VALID":
        optional["ceil_mode"] = flags
    if graph.opset >= (10 if operator == "MaxPool" else 19) and not same:
        optional["dilations"] = per_axis
    if operator == "AveragePool" or graph.opset >= 8:
        optional["count_include_pad" if operator == "AveragePool" else "storage_order"] = flags
    if mode in (None, "NOTSET"):
        optional["pads"] = st.tuples(*(st.integers(0, k - 1) for k in kernel * 2))
    attributes = graph.some(**optional)
    sizes = []
    for axis, k in enumerate(kernel):
        stride, dilation = (attributes.get(name, [1] * rank)[axis] for name in ("strides", "dilations"))
        (before, after), span = attributes.get("pads", [0] * 2 * rank)[axis::rank], (k - 1) * dilation + 1
        size = (1 if same else max(min(dilation, span), span - before - after)) + graph.pick(*range(6 - rank))
        while attributes.get("ceil_mode") and not same and (extra := (span - before - size - after) % stride):
            if graph.opset >= 22 if after + extra >= span else not attributes.get("count_include_pad"):
                break
            size += 1  # runtimes disagree on the window that ceil_mode would add
        sizes.append(size)
    x = graph.operand((graph.pick(1, 2), graph.pick(1, 2), *sizes))
    if operator == "AveragePool":
        x = graph.multiple(x, 216)
    return graph.node(operator, x, kernel_shape=kernel, auto_pad=mode, **attributes)


def global_pool(graph, operator):
    shape = graph.draw(array_shapes(min_dims=3, max_dims=5, max_side=3))
    return graph.node(operator, graph.multiple(graph.operand(shape), prod(shape)))


def reduction(graph, operator):
    shape = graph.draw(SHAPES)
    x, axes = graph.multiple(graph.operand(shape), prod(shape)), some_axes(graph, len(shape), least=0)
    attributes = graph.some(keepdims=st.integers(0, 1))
    if graph.opset < (13 if operator == "ReduceSum" else 18):
        return graph.node(operator, x, axes=axes or None, **attributes)
    given = [graph.integers(axes)] if axes or graph.pick(False, True) else []
    return graph.node(operator, x, *given, **attributes, **graph.some(noop_with_empty_axes=st.integers(0, 1)))


def slice_(graph, operator):
    shape = graph.draw(array_shapes(max_dims=3, max_side=5))
    axes, cuts = some_axes(graph, len(shape)), []
    for n in (shape[axis] for axis in axes):
        step = graph.pick(1, 2, -1, -2, 7) if graph.opset >= 10 else 1
        first = graph.pick(*range(n))
        ends = [*range(first + 1, n + 2), 2**63 - 1] if step > 0 else [*range(first), -n - 1, -(2**63)]
        end = graph.pick(*ends)
        beyond = [-n - 2] * (first == 0) + [n + 2] * (first == n - 1 and step < 0)
        cuts.append((graph.pick(first, first - n, *beyond), graph.pick(end, end - n * (0 <= end < n)), step))
    x, (starts, ends, steps) = graph.operand(shape), map(list, zip(*cuts, strict=True))
    implied = axes == list(range(len(axes))) and graph.pick(False, True)
    if graph.opset < 10:
        return graph.node(operator, x, starts=starts, ends=ends, axes=None if implied else axes)
    rest = ["" if implied else graph.integers(axes), *([graph.integers(steps)] * (set(steps) != {1}))]
    return graph.node(operator, x, graph.integers(starts), graph.integers(ends), *rest)


def along_an_axis(graph):
    """An axis, its sizes in several parts, and a function from such a size to a shape."""
    shape = graph.draw(SHAPES.filter(len))
    axis, sizes = some_axes(graph, len(shape))[0], graph.draw(st.lists(SIZES, min_size=1, max_size=3))
    return axis, sizes, lambda size: (*shape[:axis], size, *shape[axis:][1:])


def concat(graph, operator):
    axis, sizes, shape = along_an_axis(graph)
    return graph.node(operator, *(graph.operand(shape(size)) for size in sizes), axis=axis)


def split(graph, operator):
    axis, sizes, shape = along_an_axis(graph)
    if graph.pick(False, True):
        last = min(sizes[0], sizes[-1]) if graph.opset >= 18 else sizes[0]
        if -(-(length := sizes[0] * (len(sizes) - 1) + last) // len(sizes)) != sizes[0]:
            length = sizes[0] * len(sizes)
        count = len(sizes) if graph.opset >= 18 else None
        y = graph.node(operator, graph.operand(shape(length)), axis=axis, num_outputs=count)
    elif graph.opset >= 13:
        y = graph.node(operator, graph.operand(shape(sum(sizes))), graph.integers(sizes), axis=axis or None)
    else:
        y = graph.node(operator, graph.operand(shape(sum(sizes))), split=sizes, axis=axis or None)
    graph.nodes[-1].output.extend(f"{y}part{i}" for i in range(1, len(sizes)))
    return graph.pick(*graph.nodes[-1].output)


def gather(graph, operator):
    axis, (n, *_), shape = along_an_axis(graph)
    places = graph.random(graph.draw(SHAPES)[:2], range(-n if graph.opset >= 11 else 0, n))
    places = graph.initialiser(places.astype(graph.pick(np.int64, np.int32)))
    return graph.node(operator, graph.operand(shape(n)), places, axis=axis or None)


def pad(graph, operator):
    shape = graph.draw(array_shapes(max_dims=3, max_side=4))
    mode = graph.pick(None, "constant", "edge", "reflect", *["wrap"] * (graph.opset >= 19))
    named = graph.opset >= 18 and graph.pick(False, True)
    axes, widths = some_axes(graph, len(shape)) if named else range(len(shape)), []
    for n in (shape[axis] for axis in axes):
        before = graph.draw(st.integers(1 - n, n + 1))
        after = graph.draw(st.integers(1 - n - min(before, 0), n + 1))
        most = n + min(before, 0) + min(after, 0) - 1 if mode == "reflect" else n + 1
        widths.append((min(before, most), min(after, most)))
    x, pads = graph.operand(shape), [width[side] for side in (0, 1) for width in widths]
    if graph.opset < 11:
        return graph.node(operator, x, pads=pads, mode=mode, value=graph.pick(None, 0.0, -2.5))
    fill = graph.constant(()) if graph.pick(False, True) else ""
    rest = [graph.integers(axes)] if named else []
    return graph.node(operator, x, graph.integers(pads), fill, *rest, mode=mode)


CASES = {
    "Add": add_or_sub, "Sub": add_or_sub, "Mul": mul_or_div, "Div": mul_or_div, "Relu": unary,
    "Identity": unary, "MatMul": matmul, "Gemm": gemm, "Conv": conv, "Flatten": flatten, "Reshape": reshape,
    "Transpose": transpose, "Squeeze": squeeze_or_unsqueeze, "Unsqueeze": squeeze_or_unsqueeze,
    "Constant": constant, "Dropout": dropout, "Neg": unary, "MaxPool": pool, "AveragePool": pool,
    "GlobalAveragePool": global_pool, "ReduceSum": reduction, "ReduceMean": reduction,
    "Slice": slice_, "Concat": concat, "Split": split, "Gather": gather, "Pad": pad, "Abs": unary,
    "Sigmoid": unary, "Tanh": unary, "Atan": unary, "Reciprocal": reciprocal, "Pow": power, "Sum": several,
    "BatchNormalization": batch_normalization, "Max": several, "Min": several, "LeakyRelu": leaky_relu,
    "PRelu": prelu, "Clip": clip, "Expand": expand, "Tile": tile, "Where": where, "Shape": shape_arithmetic,
    "ConvTranspose": conv_transpose, "Resize": resize, "Upsample": resize, "GlobalMaxPool": global_pool,
    "ReduceMax": reduction, "ReduceMin": reduction,
}  # fmt: skip


def confirm_operator(folder, data, operator):
    """Outputs are flattened, so a second one is added that comes out right only if the shape is."""
    graph = Graph(data.draw)
    y = CASES[operator](graph, operator)
    (result,) = graph.reference(folder, y)
    same_rank = graph.node("Transpose", y, perm=range(result.ndim)) if result.ndim else y
    graph.confirm(folder, y, graph.node("Add", same_rank, graph.initialiser(np.zeros_like(result))))


def test_each_operator_is_tried():
    assert OPERATORS.keys() - CASES.keys() == {"Cast", "CastLike", "ConstantOfShape", "Equal"}  # with Shape


@pytest.mark.parametrize("operator", sorted(CASES.keys() - WINDOWS))
@examples(30)
@given(data=st.data())
def test_operator(operator, tmp_path, data):
    confirm_operator(tmp_path, data, operator)


@pytest.mark.parametrize("operator", sorted(WINDOWS))
@examples(120)
@given(data=st.data())
def test_operator_with_windows(operator, tmp_path, data):
    confirm_operator(tmp_path, data, operator)


@examples(100)
@given(data=st.data())
def test_graph_with_shared_values_and_several_outputs(tmp_path, data):
    graph = Graph(data.draw)
    n = data.draw(SIZES)
    shape = (1, n, n, n)
    values = [graph.input(shape) for _ in range(graph.pick(1, 2))]
    for _ in range(data.draw(st.integers(2, 6))):
        x = graph.pick(*reversed(values))
        operators = "Relu", "Add", "Sub", "Mul", "MatMul", "Conv", "Transpose", "MaxPool", "Concat"
        operators += "Abs", "Max", "Min"
        match operator := graph.pick(*operators):
            case "Relu" | "Abs":
                y = graph.node(operator, x)
            case "MaxPool":
                y = graph.node(operator, x, kernel_shape=[2, 3], pads=[1, 1, 0, 1])
            case "Concat":
                joined = graph.node(operator, x, graph.pick(*values), axis=(axis := graph.pick(1, 2, 3)))
                y = graph.node(
                    "Gather", joined, graph.integers(graph.rng.integers(2 * n, size=n).tolist()), axis=axis
                )
            case "Add" | "Sub" | "Max" | "Min":
                y = graph.node(operator, x, graph.pick(*values))
            case "Mul":
                y = graph.node(operator, graph.constant(graph.pick((), (n,), (n, 1, 1), shape)), x)
            case "MatMul":
                y = graph.node(operator, *data.draw(st.permutations([x, graph.constant((n, n))])))
            case "Conv":
                w = graph.constant((n, n, 2, 1), (-1, 0, 1))
                y = graph.node(operator, x, w, graph.constant((n,)), pads=[1, 0, 0, 0])
            case _:
                y = graph.node(operator, x, perm=[0, *data.draw(st.permutations([1, 2, 3]))])
        values.append(y)
    others = data.draw(st.lists(st.sampled_from(values[:-1]), unique=True, max_size=2))
    graph.confirm(tmp_path, *data.draw(st.permutations([values[-1], *others])))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(data=st.data())
def test_each_stored_float_has_its_exact_value(dtype, tmp_path, data):
    floats = st.floats(allow_nan=False, allow_infinity=False, width=np.finfo(dtype).bits)
    weights = np.array(data.draw(st.lists(floats, min_size=1, max_size=6)), dtype)
    node, feeds = helper.make_node("Mul", ["x", "w"], ["y"]), {"x": np.ones(1, dtype)}
    path = save_model(tmp_path / "model.onnx", [node], {"x": [1]}, {"w": weights}, dtype=dtype)
    assert evaluate(path, feeds) == rationals([weights]) == rationals(run_onnxruntime(path, feeds))


@pytest.fixture
def stored(tmp_path):
    """A saved model, its inputs, and what onnxruntime makes of them."""
    nodes = [helper.make_node("MatMul", ["x", "w"], ["z"]), helper.make_node("Add", ["z", "b"], ["y"])]
    constants = {"w": np.float32([[1, 2, 3], [-4, 5, 0.5]]), "b": np.float32([7, -8, 9])}
    path = save_model(tmp_path / "model.onnx", nodes, {"x": [1, 2]}, constants)
    feeds = {"x": np.float32([[3, -2]])}
    return path, feeds, rationals(run_onnxruntime(path, feeds))


@pytest.mark.parametrize(("one_file", "names"), [(True, ["weights.bin"]), (False, ["w", "b"])])
def test_external_weights(stored, one_file, names):
    path, feeds, expected = stored
    onnx.save(
        onnx.load(path), path, save_as_external_data=True,
        all_tensors_to_one_file=one_file, location="weights.bin", size_threshold=0,
    )  # fmt: skip
    assert evaluate(path, feeds) == expected
    digests = {name: hashlib.sha256(path.with_name(name).read_bytes()).hexdigest() for name in names}
    assert read_network(path).external == digests


def test_weights_in_typed_fields(stored):
    path, feeds, expected = stored
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        tensor.float_data.extend(numpy_helper.to_array(tensor).ravel())
        tensor.ClearField("raw_data")
    onnx.save(model, path)
    assert evaluate(path, feeds) == expected


def test_gzip_changes_neither_function_nor_digest(stored):
    path, feeds, expected = stored
    (packed := path.with_suffix(".onnx.gz")).write_bytes(gzip.compress(path.read_bytes()))
    assert evaluate(packed, feeds) == expected
    assert read_network(packed).digest == hashlib.sha256(path.read_bytes()).hexdigest()
