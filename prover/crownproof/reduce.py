"""A smaller net for a region: stable neurons are linear there, so they are multiplied out."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import torch
from torch import Tensor

from .ascent import Duals
from .clock import Clock
from .hardware import side_by_side
from .maps import Dense
from .net import Layer, Net
from .region import Region
from .walk import walk

T = TypeVar("T")
FORM_ENTRIES = 2**19


def in_chunks(task: Callable[[slice], T], net: Net, count: int, clock: Clock) -> list[T]:
    """The task's results for equal runs of `count` forms, each few enough to walk at once."""
    most = max(64, FORM_ENTRIES // (net.hidden + len(net.like))) * (1 if net.like.is_cpu else 256)
    runs = -(-count // most)
    runs += runs > 1 and runs % 2  # an even number, for two cores

    def timed(run: int) -> T:
        clock.check()
        return task(slice(count * run // runs, count * (run + 1) // runs))

    return side_by_side(timed, range(runs))


def one_hot(index: Tensor, layer: Layer, values: Tensor | None = None) -> Tensor:
    zeros = layer.bias.new_zeros(*index.shape, len(layer.bias))
    return (
        zeros.scatter_(-1, index[..., None], 1)
        if values is None
        else zeros.scatter_(-1, index[..., None], values[..., None].to(zeros))
    )


class Reduction:
    """Keeps some ReLUs of a net, layer by layer. All others must be stable in the region."""

    def __init__(self, net: Net, clock: Clock) -> None:
        self.full, self.clock = net, clock
        self.layers = [net.layers[0]]
        self.kept = {0: torch.arange(len(net.like), device=net.like.device)}

    @property
    def places(self) -> Tensor:
        """Where the kept neurons lie in the full net's hidden vector."""
        parts = [rows + self.full.spans[k].start for k, rows in self.kept.items() if k]
        return torch.cat([self.kept[0][:0], *parts])

    def express(self, region: Region, k: int, rows: Tensor) -> Layer:
        """These z of layer k, as an affine function of the inputs and of the kept neurons' outputs."""
        lower, upper = region.lower.clone(), region.upper.clone()
        lower[:, self.places] = upper[:, self.places] = 0  # the walk stops at a dead neuron
        zero = torch.zeros_like(region.low)
        linear = Region(self.full, zero, zero, lower, upper)
        bias = zero.new_empty(len(rows))
        matrices = {j: zero.new_zeros(len(rows), len(kept)) for j, kept in self.kept.items() if len(kept)}

        def fill(part: slice) -> None:
            result = walk(linear, {k: one_hot(rows[part], self.full.layers[k])})
            bias[part] = result.value
            for j in matrices.keys() & result.nu.keys():
                matrices[j][part] = result.nu[j][:, self.kept[j]]

        in_chunks(fill, self.full, len(rows), self.clock)
        return Layer(bias, [Dense(j, matrix) for j, matrix in matrices.items() if matrix.any()], True)

    def keep(self, rows: Tensor, layer: Layer, chosen: Tensor | slice = slice(None)) -> None:
        """Add the next layer: the chosen ones of the rows that `express` gave."""
        self.kept[len(self.layers)] = rows[chosen]
        maps = [Dense(linear.source, linear.weights[chosen]) for linear in layer.maps]
        self.layers.append(Layer(layer.bias[chosen], maps, True))

    def region(self, region: Region, objective: Layer) -> Region:
        """The region in the reduced net that ends with `objective`."""
        net = Net([*self.layers, Layer(objective.bias, objective.maps)])
        return replace(
            region, net=net, lower=region.lower[:, self.places], upper=region.upper[:, self.places]
        )


def reduce(region: Region, keep: Tensor, objectives: Tensor, clock: Clock) -> tuple[Region, Tensor]:
    """The region in a net of the neurons in the mask `keep`, and their places in the hidden vector."""
    reduction = Reduction(region.net, clock)
    for k, span in region.net.spans.items():
        rows = keep[span].nonzero()[:, 0]
        reduction.keep(rows, reduction.express(region, k, rows))
    return reduction.region(region, reduction.express(region, region.net.last, objectives)), reduction.places


def spread(values: Tensor, places: Tensor, background: Tensor) -> Tensor:
    """Hidden vectors of a reduced net as vectors of the full one."""
    return background.expand(len(values), -1).index_copy(1, places, values)


def spread_duals(duals: Duals, places: Tensor, full: Net) -> Duals:
    zero = duals.theta.new_zeros(1, full.hidden)
    sign = None if duals.sign is None else spread(duals.sign, places, zero)
    cuts = None if duals.cuts is None else duals.cuts.at(places)
    return Duals(duals.mu, spread(duals.theta, places, zero), sign, duals.gamma, cuts)
