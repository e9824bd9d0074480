"""The float engine: known bounds, the closed-form gradient, and the reduced net."""

import numpy as np
import pytest
import torch
from onnx import helper

from builders import save_mlp, save_model, save_random_mlp
from conftest import EXAMPLES
from crownproof.ascent import Duals, ascend
from crownproof.clock import Clock
from crownproof.maps import Convolution
from crownproof.net import Net, model_layers
from crownproof.neuron_splits import split_neurons
from crownproof.reduce import reduce
from crownproof.region import Region, interval_bounds
from crownproof.walk import relaxed_forward, walk
from crownproof_check.onnx_reader import read_network


def row(*values):
    return torch.tensor([values], dtype=torch.float64)


def ibp_region(model, low, high):
    net = Net(model_layers(read_network(model), low))
    region = Region(net, low, high, low.new_zeros(1, net.hidden), low.new_zeros(1, net.hidden))
    for k, span in net.spans.items():
        region.lower[:, span], region.upper[:, span] = interval_bounds(region, k)
    return region


@pytest.fixture
def two_neurons():
    return ibp_region(EXAMPLES / "two_neurons/model.onnx", row(0, 0), row(2, 2))


def test_ibp_and_crown(two_neurons):
    assert [float(end) for end in interval_bounds(two_neurons, 2)] == [-10, 8]
    assert [float(walk(two_neurons, {2: row(sign)}).value) for sign in (1, -1)] == pytest.approx([-8, -4])


@pytest.mark.parametrize(("alpha", "bound"), [(0, -10), (0.5, -7), (1, -8)])
def test_alpha(two_neurons, alpha, bound):
    assert float(Duals(row(1), row(1, alpha)).walk(two_neurons).value) == bound


def test_ascent_finds_alpha_and_beta(two_neurons):
    start = Duals(row(1), row(1, 1))
    assert float(ascend(two_neurons, start, 60, Clock(None))[0]) == pytest.approx(-7, abs=0.01)
    children, duals = split_neurons(two_neurons, start, row(0, 0), torch.tensor([1]))
    assert duals.walk(children).value.tolist() == [-10, -8]
    assert ascend(children, duals, 60, Clock(None))[0].tolist() == pytest.approx([-7, -7], abs=0.01)


def test_a_row_with_no_objective_finds_a_ray(tmp_path):
    """x > 1/2 and 3x <= 1 contradict each other, but only under unequal weights."""
    model = save_mlp(tmp_path / "m.onnx", ([[1], [3]], [-0.5, -1]), ([[1, 1]], [0]))
    root = ibp_region(model, row(-1), row(1))
    region = Region(root.net, root.low, root.high, row(0, -4), row(0.5, 0))
    start = Duals(row(0), row(0.5, 0.5), row(1, -1))
    bound, best, _ = ascend(region, start, 60, Clock(None))
    assert start.walk(region).value < 0 < bound
    assert best.theta[0].tolist() == pytest.approx([0.75, 0.25], abs=0.01)


def test_the_closed_form_gradient_is_autograds(tmp_path):
    low = -torch.ones(1, 4, dtype=torch.float64)
    region = ibp_region(save_random_mlp(tmp_path / "m.onnx", [4, 8, 8, 8, 2]), low, -low)
    random = torch.Generator().manual_seed(0)
    slope, shift, mu = (torch.rand(5, n, generator=random).double().requires_grad_() for n in (24, 24, 2))
    result = walk(region, {4: mu}, slope, shift)
    result.value.sum().backward()
    _, z, _, last = relaxed_forward(region, result, slope)
    assert torch.allclose(shift.grad, z)
    assert torch.allclose(mu.grad, last)
    assert torch.allclose(slope.grad, result.hidden_nu(region.net).clamp(min=0) * z)


def test_convolutions_and_their_reduction_compute_the_model(tmp_path):
    random = np.random.default_rng(0)
    weights = {n: random.normal(size=s).astype("f") for n, s in (("u", (4, 2, 3, 3)), ("v", (3, 4, 3, 3)))}
    nodes = [
        helper.make_node("Conv", ["x", "u"], ["z"], pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["z"], ["a"]),
        helper.make_node("Conv", ["a", "v"], ["y"], strides=[2, 2]),
    ]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [1, 2, 16, 16]}, weights)
    centre = torch.tensor(random.normal(size=(1, 512)))
    region = ibp_region(model, centre - 0.05, centre + 0.05)
    assert isinstance(region.net.layers[1].maps[0], Convolution)

    x = centre + torch.tensor(random.uniform(-0.05, 0.05, size=(6, 512)))
    u, v = (torch.tensor(weights[name]).double() for name in "uv")
    expected = torch.conv2d(torch.conv2d(x.view(6, 2, 16, 16), u, padding=1).relu(), v, stride=2).flatten(1)
    small, places = reduce(region, region.unstable[0], torch.arange(expected.shape[1]), Clock(None))
    assert 0 < len(places) < region.net.hidden / 2
    assert torch.allclose(region.net.forward(x)[-1], expected)
    assert torch.allclose(small.net.forward(x)[-1], expected)
