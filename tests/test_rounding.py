"""The float32 enclosures against executions written elsewhere, and the replay against a plain loop."""

from itertools import product

import numpy as np
import pytest
import torch
from onnx import TensorProto
from onnx.helper import make_node
from torch.nn import functional as F

from builders import save_model
from conftest import LONG
from crownproof_check import rounding
from crownproof_check.errors import InputError, InvalidCertificate
from crownproof_check.exact import Exact
from executions import ORDERS, Execution
from test_onnx_reader import holds, rationals, read_float32, run_onnxruntime

EXECUTIONS = [Execution(order, *flags) for order in ORDERS for flags in product((False, True), repeat=3)]
ATTRIBUTES = {
    "Gemm": {"alpha": 0.3, "beta": -1.7}, "Conv": {"strides": [1, 2]}, "ConvTranspose": {"strides": [2, 1]},
    "AveragePool": {"kernel_shape": [3, 2]}, "MaxPool": {"kernel_shape": [2, 2]}, "ReduceMean": {"axes": [1]},
    "LeakyRelu": {"alpha": 0.1}, "BatchNormalization": {"epsilon": 1e-3},
}  # fmt: skip
SHAPES = {
    "x": (2, 7), "image": (1, 2, 4, 4), "W": (7, 7), "b": (7,), "c": (2, 7), "s": (), "t": (),
    "K": (2, 2, 2, 2), "k": (2,), "variance": (7,), "column": (7, 3),
}  # fmt: skip
INPUTS = ("x", "image", "column")
# Each node's result is `_` for the next one, and `#n` later on. Then comes the same in torch.
MODELS = {
    "MatMul x W; Add _ b; Sub _ c; Add _ x": lambda x, W, b, c: torch.addmm(b - c + x, x, W),
    "Gemm x W b; Relu _; MatMul _ W": lambda x, W, b: torch.addmm(b, x, W, alpha=0.3, beta=-1.7).relu() @ W,
    "Add x c; Sub _ c; Mul _ s; MatMul _ W; Div _ t": lambda x, c, s, W, t: (x + c - c) * s @ W / t,
    "Sum c b x c": lambda c, b, x: c + x + c + b,
    "Add c b; Sub _ c; Mul _ x": lambda c, b, x: (c + b - c) * x,
    "MatMul c W; Add _ x": lambda c, W, x: torch.addmm(x, c, W),
    "Add x b; MatMul _ column": lambda x, b, column: (x + b) @ column,
    "Add x b; Mul _ _; Mul x #0; Sub _ #1": lambda x, b: x * (x + b) - (x + b) ** 2,
    "Abs x; Add _ variance; Reciprocal _; Div c #1; Add _ #2":
        lambda x, variance, c: c / (d := x.abs() + variance) + 1 / d,
    "Mul x b; ReduceMean _; Sub x _; ReduceSum _": lambda x, b: (x - (x * b).mean(1, True)).sum(),
    "Conv image K k; MaxPool _": lambda image, K, k: F.max_pool2d(F.conv2d(image, K, k, (1, 2)), 2, 1),
    "ConvTranspose image K k; AveragePool _":
        lambda image, K, k: F.avg_pool2d(F.conv_transpose2d(image, K, k, (2, 1)), (3, 2), 1),
    "Sub x c; BatchNormalization _ b b b variance":
        lambda x, c, b, variance: F.batch_norm(x - c, b, variance, b, b, eps=1e-3),
    "MatMul x W; LeakyRelu _; Add _ b": lambda x, W, b: F.leaky_relu(x @ W, 0.1) + b,
    "PRelu x b": lambda x, b: F.prelu(x, b),
    "MatMul x W; Abs _; Add x c; Max _ #1; Min _ #0":
        lambda x, W, c: (x + c).maximum((x @ W).abs()).minimum(x @ W),
    "MatMul x W; Clip _ s t; Add _ c": lambda x, W, s, t, c: (x @ W).clamp(s, t) + c,
}  # fmt: skip
EXPONENTS = {  # of the inputs, and of the constants
    "ordinary": ((-1, 1), (-1, 1)),
    "spread": ((-24, 4), (-12, 4)),
    "subnormal": ((-140, -120), (-4, 4)),
    "underflowing": ((-100, -90), (-32, -28)),
}


class Model:
    def __init__(self, folder, text, tensors):
        self.nodes, self.tensors, steps = [], {}, [step.split() for step in text.split(";")]
        for n, (operator, *names) in enumerate(steps):
            self.tensors |= {name: np.array(tensors[name], np.float32) for name in names if name in tensors}
            names = [f"#{n - 1}" if name == "_" else name for name in names]
            output = "y" if n == len(steps) - 1 else f"#{n}"
            self.nodes.append(make_node(operator, names, [output], **ATTRIBUTES.get(operator, {})))
        self.feeds = {name: array for name, array in self.tensors.items() if name in INPUTS}
        constants = {name: array for name, array in self.tensors.items() if name not in INPUTS}
        shapes = {name: array.shape for name, array in self.feeds.items()}
        self.path = save_model(folder / "model.onnx", self.nodes, shapes, constants)
        self.point = Exact.of(rationals(self.feeds.values()))
        self.network = read_float32(self.path, len(self.point), self.run(Execution()).size)

    def run(self, execution):
        return execution.run(self.nodes, self.tensors)

    def escapes(self):
        ends = self.network.enclose(self.point)
        return [each for each in EXECUTIONS if not holds(ends, rationals([self.run(each)]))]


def random_tensors(seed, exponents):
    rng, tensors = np.random.default_rng(seed), {}
    for name, shape in SHAPES.items():
        powers = rng.uniform(*exponents[name not in INPUTS], shape)
        tensors[name] = rng.choice([-1, 1], shape) * 2**powers
    return tensors | {"variance": abs(tensors["variance"])}


@pytest.mark.parametrize("sizes", EXPONENTS)
@pytest.mark.parametrize("text", MODELS)
def test_each_execution_is_enclosed(text, sizes, tmp_path):
    for seed in range(LONG):
        model = Model(tmp_path, text, random_tensors(seed, EXPONENTS[sizes]))
        assert model.escapes() == []
        results = [run_onnxruntime(model.path, model.feeds, optimise) for optimise in (False, True)]
        results.append([MODELS[text](**{name: torch.tensor(a) for name, a in model.tensors.items()}).numpy()])
        ends = model.network.enclose(model.point)
        assert [holds(ends, rationals(result)) for result in results] == [True] * 3
        if "BatchNormalization" in text:
            with pytest.raises(InputError, match="no order"):
                model.network.replay(model.point)
        else:
            assert model.network.replay(model.point).rationals() == rationals([model.run(Execution())])


TINY = 2.0**-24 * (1 - 2.0**-20)  # adding it to 1 changes nothing
WORST = {
    "MatMul x W": {"x": [[1] + [TINY] * 40], "W": np.ones((41, 1))},
    "MatMul x W; Add _ b": {"x": np.full((1, 40), TINY), "W": np.ones((40, 1)), "b": [1]},
    "Sum c c c c b x": {"c": [TINY], "b": [1], "x": [TINY]},
    "Add c c; Add _ c; Add _ b; Add _ x": {"c": [TINY], "b": [1], "x": [TINY]},
    "Add x b": {"x": [1], "b": [TINY]},
    "Mul x b": {"x": [1 + 2**-12], "b": [1 + 2**-12]},
    "Mul x x": {"x": [1 + 2**-12]},
    "PRelu x b": {"x": [-1 - 2**-12], "b": [1 + 2**-12]},
    "ReduceSum x": {"x": [[1] + [TINY] * 40]},
}


@pytest.mark.parametrize("size", [1, 2**31])
@pytest.mark.parametrize("text", WORST)
def test_half_the_error_is_too_little(text, size, tmp_path, monkeypatch):
    scaled = ("x",) if "Mul x b" in text or "PRelu" in text else ("x", "b", "c")
    tensors = {name: np.multiply(array, size if name in scaled else 1) for name, array in WORST[text].items()}
    if text == "Mul x x":
        tensors["x"] = tensors["x"] / (2**16 if size > 1 else 1)
    assert not Model(tmp_path, text, tensors).escapes()
    monkeypatch.setattr(rounding.AnyOrder, "digits", rounding.DIGITS + 1)
    assert Model(tmp_path, text, tensors).escapes()


def test_an_error_for_each_operator_is_too_little(tmp_path, monkeypatch):
    plain = rounding.AnyOrder.sum
    monkeypatch.setattr(rounding.AnyOrder, "sum", lambda graph, x, y: plain(graph, graph.settled(x), y))
    escapes = Model(tmp_path, text := "MatMul x W; Add _ b", WORST[text]).escapes()
    assert escapes
    assert all(each.chained for each in escapes)


def test_onnxruntime_leaves_the_enclosure_when_it_folds_a_batch_norm_into_a_long_sum(tmp_path):
    """FLOAT32.md gives this example of what is not covered."""
    tensors = {"x": np.ones((1, 8192)), "W": np.full((8192, 4), 0.9 * 2.0**-32)}
    tensors |= {name: [value] * 4 for name, value in {"gain": 1, "b": 1, "mean": 0, "variance": 1}.items()}
    model = Model(tmp_path, "MatMul x W; BatchNormalization _ gain b mean variance", tensors)
    ends = model.network.enclose(model.point)
    results = [run_onnxruntime(model.path, model.feeds, optimise) for optimise in (False, True)]
    assert [holds(ends, rationals(result)) for result in results] == [True, False]


def test_less_for_underflow_is_too_little(tmp_path, monkeypatch):
    monkeypatch.setitem(ATTRIBUTES, "Gemm", {"alpha": 2.0**32, "beta": 1.0})
    tensors = {"x": np.full((1, 40), 2.0**-126 - 2.0**-149), "W": np.full((40, 1), 2.0**32), "b": [0]}
    assert not Model(tmp_path, "Gemm x W b", tensors).escapes()
    monkeypatch.setattr(rounding, "UNDERFLOW", rounding.UNDERFLOW + 7)
    assert {each.flushed for each in Model(tmp_path, "Gemm x W b", tensors).escapes()} == {True}


@pytest.mark.parametrize(
    "step", ["Relu _", "Abs _", "Max _ c", "Min c _", "Max _ x", "Min x _", "Clip _ s t"]
)
def test_a_selection_adds_no_error(step, tmp_path):
    def errors(text):
        layers = Model(tmp_path, text, random_tensors(0, EXPONENTS["ordinary"])).network.layers
        return [
            ([part.rationals() for part in layer.error], len(layer.terms)) for layer in layers if layer.error
        ]

    assert errors(f"MatMul x W; Add _ b; {step}") == errors("MatMul x W; Add _ b")
    assert errors(step.replace("_", "x")) == []


@pytest.mark.parametrize(
    ("text", "tensors", "message"),
    [
        ("Mul x s", {"s": 2.0**33}, r"at most 2\^32"),
        ("Div x s", {"s": 2.0**-33}, r"at most 2\^32"),
        ("PRelu x s", {"s": 2.0**33}, r"at most 2\^32"),
        ("MatMul x W", {"W": [[2.0**33]]}, r"at most 2\^32"),
        ("Add x s; Sub _ s", {"s": 2.0**127}, r"at most 2\^120"),
        ("Max x s; Sub _ s", {"s": 2.0**127}, r"at most 2\^120"),
    ],
)
def test_constants_that_could_overflow_are_refused(text, tensors, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Model(tmp_path, text, {"x": [[1]]} | tensors)


def test_a_constant_that_could_overflow_is_refused_beside_a_rounded_tensor(tmp_path):
    nodes = [
        make_node("Add", ["x", "x"], ["sum"]),
        make_node("Concat", ["sum", "huge"], ["both"], axis=0),
        make_node("Add", ["both", "both"], ["y"]),
    ]
    path = save_model(tmp_path / "model.onnx", nodes, {"x": [1]}, {"huge": np.float32([2.0**127])})
    with pytest.raises(InputError, match=r"at most 2\^120"):
        read_float32(path, 1, 2)


def test_values_that_could_overflow_have_no_enclosure(tmp_path):
    model = Model(tmp_path, "Add x x; Mul _ s", {"x": [2.0**31], "s": 3})
    with pytest.raises(InvalidCertificate, match=r"2\^32"):
        model.network.enclose(model.point)


def test_all_that_float32_lacks_is_in_one_message(tmp_path):
    nodes = [make_node("Tanh", ["x"], ["a"]), make_node("Cast", ["a"], ["y"], to=TensorProto.DOUBLE)]
    with pytest.raises(InputError, match=r"\(Tanh\) in float32; unsupported attribute to='DOUBLE'"):
        read_float32(save_model(tmp_path / "model.onnx", nodes, {"x": [1]}, {}), 1, 1)


def test_rounding_to_nearest_agrees_with_numpy():
    rng = np.random.default_rng(0)
    values = rng.integers(-(2**26), 2**26, 3000) * 2.0 ** rng.integers(-180, 101, 3000)  # many are ties
    assert rounding.nearest(Exact.of(rationals([values]))).rationals() == rationals([np.float32(values)])
