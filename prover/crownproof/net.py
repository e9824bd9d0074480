"""The checker's layers as torch tensors, with one more layer that holds the query's atoms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from crownproof_check.exact import Exact
from crownproof_check.network import Network, Term
from crownproof_check.query import Constraint

from .curves import Function, function_of
from .doubles import to_float, to_floats
from .maps import Dense, Map, from_term


@dataclass(frozen=True)
class Layer:
    bias: Tensor
    maps: Sequence[Map] = ()
    relu: bool = False
    curve: Function | None = None
    error: "Error | None" = None

    def activation(self, z: Tensor) -> Tensor:
        return z.relu() if self.relu else self.curve.value(z) if self.curve else z

    def forward(self, activations: Sequence[Tensor]) -> Tensor:
        z = self.bias.expand(*activations[0].shape[:-1], -1)
        for linear in self.maps:
            z = z + linear.forward(activations[linear.source])
        return z

    @cached_property
    def absolute(self) -> "Layer":
        maps = [replace(linear, weights=linear.weights.abs()) for linear in self.maps]
        return Layer(self.bias.abs(), maps)


@dataclass(frozen=True)
class Error:
    """How far each z may lie from its bias and maps, given the largest |a| of the layers before it."""

    base: Tensor
    share: Tensor
    sizes: Layer

    def forward(self, sizes: Sequence[Tensor]) -> Tensor:
        return self.base + self.share * self.sizes.forward(sizes)


class Net:
    """Layer 0 is the input and the last layer is the objective. Those between are `hidden`.

    A hidden vector holds one entry for each variable of the hidden layers; `spans[k]` is layer k's part.
    """

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers, self.last, self.like = list(layers), len(layers) - 1, layers[0].bias
        sizes = [len(layer.bias) for layer in layers[1:-1]]
        self.spans = {k: slice(*ends) for k, ends in enumerate(pairwise(accumulate([0, *sizes])), 1)}
        self.hidden = sum(sizes)
        self.relu = self.like.new_zeros(self.hidden, dtype=torch.bool)
        self.curved = {k: layer.curve for k, layer in enumerate(layers) if layer.curve}
        self.bent = torch.zeros_like(self.relu)
        for k, span in self.spans.items():
            self.relu[span], self.bent[span] = layers[k].relu, k in self.curved

    @cached_property
    def weight_count(self) -> int:
        return sum(linear.weights.numel() for layer in self.layers for linear in layer.maps)

    def locate(self, place: int) -> tuple[int, int]:
        """The layer and index of a place in a hidden vector."""
        return next((k, place - span.start) for k, span in self.spans.items() if place < span.stop)

    def forward(self, x: Tensor) -> list[Tensor]:
        """z for each layer."""
        zs, activations = [x], [x]
        for layer in self.layers[1:]:
            zs.append(layer.forward(activations))
            activations.append(layer.activation(zs[-1]))
        return zs

    def output(self, x: Tensor) -> Tensor:
        """The last layer's z alone, with fewer copies."""
        activations = [x]
        for layer in self.layers[1:]:
            parts = [linear.forward(activations[linear.source]) for linear in layer.maps]
            z = reduce(Tensor.add_, [*parts, layer.bias]) if parts else layer.bias.repeat(len(x), 1)
            activations.append(z.relu_() if layer.relu else layer.activation(z))
        return activations[-1]


def model_layers(network: Network, like: Tensor) -> list[Layer]:
    def floats(column: Exact) -> Tensor:
        return torch.from_numpy(to_floats(column)[:, 0]).to(like)

    def maps(terms: Sequence[Term], size: int) -> list[Map]:
        found: list[Map] = []
        matrices: dict[int, Tensor] = {}
        for term in terms:
            linear = from_term(term, network.layers[term.source].size, size, like)
            if isinstance(linear, Dense):
                matrices[term.source] = matrices.get(term.source, 0) + linear.weights
            else:
                found.append(linear)
        return [*found, *(Dense(source, matrix) for source, matrix in matrices.items())]

    layers = []
    for layer in network.layers:
        bias, error, curve = floats(layer.bias), None, function_of(layer.curve) if layer.curve else None
        if layer.error:
            sizes = Layer(torch.zeros_like(bias), maps([term.ceiling for term in layer.terms], layer.size))
            error = Error(floats(layer.error.base), floats(layer.error.share), sizes)
        layers.append(Layer(bias, maps(layer.terms, layer.size), layer.relu, curve, error))
    return layers


def atom_layer(atoms: Sequence[Constraint], layers: Sequence[Layer]) -> Layer:
    """A layer whose z are the atoms' left sides: an atom holds where its z is negative."""
    like, sources = layers[0].bias, {0: np.zeros((len(atoms), len(layers[0].bias)))} if not atoms else {}
    for row, atom in enumerate(atoms):
        for (layer, index), coefficient in atom.terms.items():
            if layer not in sources:
                sources[layer] = np.zeros((len(atoms), len(layers[layer].bias)))
            sources[layer][row, index] = to_float(coefficient)
    bias = torch.from_numpy(np.array([to_float(atom.constant) for atom in atoms])).to(like)
    return Layer(
        bias, [Dense(source, torch.from_numpy(matrix).to(like)) for source, matrix in sources.items()]
    )
