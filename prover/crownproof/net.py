"""The checker's layers as torch tensors, with one more layer that holds the query's atoms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from crownproof_check.network import PADDING, Network, Term
from crownproof_check.query import Constraint

from .floats import to_float, to_floats

SMALL_MATRIX = 2**18
WINDOW_ENTRIES = 2**20


@dataclass(frozen=True)
class Dense:
    source: int
    weights: Tensor

    def forward(self, a: Tensor) -> Tensor:
        return a @ self.weights.T

    def backward(self, on_z: Tensor) -> Tensor:
        return on_z @ self.weights


@dataclass(frozen=True)
class Windowed:
    """A checker `Term` that is too sparse for a matrix. Padding reads place `source_size`."""

    source: int
    weights: Tensor
    reads: Tensor
    writes: Tensor
    source_size: int
    size: int

    def forward(self, a: Tensor) -> Tensor:
        return _windowed(self.weights, a, self.reads, self.writes, self.size)

    def backward(self, on_z: Tensor) -> Tensor:
        return _windowed(self.weights.T, on_z, self.writes, self.reads, self.source_size)


def _windowed(matrix: Tensor, values: Tensor, gather: Tensor, scatter: Tensor, size: int) -> Tensor:
    rows = values.reshape(-1, values.shape[-1])
    out = rows.new_empty(len(rows), size)
    step = WINDOW_ENTRIES // max(gather.numel(), scatter.numel()) + 1 if rows.is_cpu else len(rows) + 1
    for start in range(0, len(rows), step):
        columns = torch.nn.functional.pad(rows[start : start + step].T, (0, 0, 0, 1)).contiguous()
        product = matrix @ columns.index_select(0, gather.flatten()).view(len(gather), -1)
        sums = columns.new_zeros(size + 1, columns.shape[1])
        out[start : start + step] = sums.index_add_(0, scatter.flatten(), product.view(scatter.numel(), -1))[
            :-1
        ].T
    return out.view(*values.shape[:-1], size)


@dataclass(frozen=True)
class Layer:
    bias: Tensor
    maps: Sequence[Dense | Windowed] = ()
    relu: bool = False

    def forward(self, activations: Sequence[Tensor]) -> Tensor:
        z = self.bias.expand(*activations[0].shape[:-1], -1)
        for linear in self.maps:
            z = z + linear.forward(activations[linear.source])
        return z

    @cached_property
    def absolute(self) -> "Layer":
        maps = [type(linear)(**{**vars(linear), "weights": linear.weights.abs()}) for linear in self.maps]
        return Layer(self.bias.abs(), maps)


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
        for k, span in self.spans.items():
            self.relu[span] = layers[k].relu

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
            activations.append(zs[-1].relu() if layer.relu else zs[-1])
        return zs


def model_layers(network: Network, like: Tensor) -> list[Layer]:
    layers = []
    for layer in network.layers:
        maps: list[Dense | Windowed] = []
        matrices: dict[int, Tensor] = {}
        for term in layer.terms:
            size = network.layers[term.source].size
            windowed = _from_term(term, size, layer.size, like)
            if size * layer.size > max(SMALL_MATRIX, 4 * len(term.reads) * term.writes.size):
                maps.append(windowed)
            else:
                matrices[term.source] = matrices.get(term.source, 0) + _as_matrix(windowed)
        maps += [Dense(source, matrix) for source, matrix in matrices.items()]
        layers.append(Layer(torch.from_numpy(to_floats(layer.bias)[:, 0]).to(like), maps, layer.relu))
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


def _from_term(term: Term, source_size: int, size: int, like: Tensor) -> Windowed:
    reads = np.where(term.reads == PADDING, source_size, term.reads)
    reads_, writes = (torch.tensor(np.ascontiguousarray(i), device=like.device) for i in (reads, term.writes))
    weights = torch.from_numpy(to_floats(term.weights)).to(like).contiguous()
    return Windowed(term.source, weights, reads_, writes, source_size, size)


def _as_matrix(linear: Windowed) -> Tensor:
    places = linear.writes[:, None] * (linear.source_size + 1) + linear.reads[None]
    matrix = linear.weights.new_zeros(linear.size * (linear.source_size + 1))
    matrix.index_add_(0, places.flatten(), linear.weights[..., None].expand(places.shape).flatten())
    return matrix.view(linear.size, -1)[:, :-1].contiguous()
