"""Each fast form of a linear map computes what the checker's term does."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from onnx import helper

from builders import save_model
from crownproof import maps
from crownproof.doubles import to_floats
from crownproof_check.exact import Exact
from crownproof_check.onnx_reader import read_network


def assert_same_map(network, term, kind):
    source, size = network.layers[term.source].size, network.layers[-1].size
    linear = maps.from_term(term, source, size, torch.empty(0, dtype=torch.float64))
    assert type(linear) is kind
    random = np.random.default_rng(0)
    a, on_z = (random.integers(-9, 9, (n, 6)) for n in (source, size))
    for ours, theirs, given, length in (
        (linear.forward, term.forward, a, size),
        (linear.backward, term.backward, on_z, source),
    ):
        result = ours(torch.tensor(given.T).double().reshape(2, 3, -1))
        assert np.allclose(result.reshape(6, -1).T, to_floats(theirs(Exact(given), length)))


@pytest.mark.parametrize(
    ("image", "kernel", "attributes", "kind"),
    [
        ((8, 8), (3, 3), {"pads": [1] * 4}, maps.Convolution),
        ((12, 9), (4, 4), {"pads": [1] * 4, "strides": [2, 2]}, maps.Convolution),
        ((9, 13), (2, 2), {"strides": [3, 3]}, maps.Convolution),
        ((8, 10), (1, 1), {"strides": [2, 2]}, maps.Convolution),
        ((12, 12), (3, 3), {"dilations": [2, 2]}, maps.Windowed),
        ((10, 10), (3, 2), {}, maps.Windowed),
        ((10, 10), (3, 3), {"pads": [1, 0, 0, 1]}, maps.Windowed),
        ((10, 10), (3, 3), {"strides": [1, 2]}, maps.Windowed),
        ((4, 4), (3, 3), {}, maps.Dense),
    ],
)
def test_convolutions(tmp_path, monkeypatch, image, kernel, attributes, kind):
    monkeypatch.setattr(maps, "SMALL_MATRIX", 0)
    weights = {"w": np.random.default_rng(0).normal(size=(3, 4, *kernel)).astype("f")}
    nodes = [helper.make_node("Conv", ["x", "w"], ["y"], **attributes)]
    network = read_network(save_model(tmp_path / "m.onnx", nodes, {"x": [1, 4, *image]}, weights))
    assert_same_map(network, network.layers[-1].terms[0], kind)


@pytest.mark.parametrize("attributes", [{}, {"pads": [1] * 4, "strides": [3, 3]}])
def test_a_convolution_of_one_channel(tmp_path, monkeypatch, attributes):
    monkeypatch.setattr(maps, "SMALL_MATRIX", 0)
    weights = {"w": np.random.default_rng(0).normal(size=(5, 1, 2, 2)).astype("f")}
    nodes = [helper.make_node("Conv", ["x", "w"], ["y"], **attributes)]
    network = read_network(save_model(tmp_path / "m.onnx", nodes, {"x": [1, 1, 9, 10]}, weights))
    assert_same_map(network, network.layers[-1].terms[0], maps.Convolution)


@pytest.mark.parametrize(("operator", "counted"), [("MaxPool", None), ("AveragePool", 1)])
def test_pools(tmp_path, monkeypatch, operator, counted):
    monkeypatch.setattr(maps, "SMALL_MATRIX", 0)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "count_include_pad": counted}
    nodes = [helper.make_node(operator, ["x"], ["y"], **window)]
    network = read_network(save_model(tmp_path / "m.onnx", nodes, {"x": [1, 2, 9, 10]}, {}))
    for k, layer in enumerate(network.layers):
        for term in layer.terms:
            assert_same_map(replace(network, layers=network.layers[: k + 1]), term, maps.Pooled)


def test_a_residual_connection(tmp_path):
    nodes = [helper.make_node("Relu", ["x"], ["a"]), helper.make_node("Sub", ["a", "x"], ["y"])]
    network = read_network(save_model(tmp_path / "m.onnx", nodes, {"x": [1, 600]}, {}))
    for term in network.layers[-1].terms:
        assert_same_map(network, term, maps.Scaled)


def test_a_matrix_on_each_row(tmp_path):
    weights = {"w": np.random.default_rng(0).normal(size=(50, 60)).astype("f")}
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    network = read_network(save_model(tmp_path / "m.onnx", nodes, {"x": [1, 3, 50]}, weights))
    assert_same_map(network, network.layers[-1].terms[0], maps.RowWise)


def test_a_concatenation(tmp_path):
    nodes = [
        helper.make_node("Neg", ["x"], ["a"]),
        helper.make_node("Concat", ["x", "a", "x"], ["y"], axis=1),
    ]
    network = read_network(save_model(tmp_path / "m.onnx", nodes, {"x": [1, 100]}, {}))
    for term in network.layers[-1].terms:
        assert_same_map(network, term, maps.Shifted)


def test_large_products():
    random = torch.Generator().manual_seed(0)
    weights, a, on_z = (torch.randn(s, generator=random) for s in ((300, 700), (4, 16, 700), (64, 300)))
    linear = maps.Dense(0, weights)
    assert torch.allclose(linear.forward(a), a @ weights.T, atol=1e-3)
    assert torch.allclose(linear.backward(on_z), on_z @ weights, atol=1e-3)
