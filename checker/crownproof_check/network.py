"""The graph that the rules see: layers z = bias + sum of linear terms, and a = relu(z) or z."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from flint import fmpq

from .exact import Exact, Index, concatenate

PADDING = -1
WEIGHT_BITS = 33
BIAS_BITS = 32


@dataclass(frozen=True, eq=False)
class Term:
    """z[writes[r, p]] += weights[r, c] * a[reads[c, p]] for all r, c and p, where a is layer `source`.

    A matrix product has one position p, and a convolution one for each pixel. `PADDING` reads zero.
    No place occurs twice in `writes`.
    """

    source: int
    weights: Exact
    reads: Index
    writes: Index

    def forward(self, a: Exact, size: int) -> Exact:
        """This term's share of z, which has `size` rows, for each column of `a`."""
        padded = concatenate([a, Exact.zeros(1, a.num.shape[1])])
        return _apply(self.weights, padded, self.reads, self.writes, size)

    def backward(self, on_z: Exact, size: int) -> Exact:
        """Each column of coefficients on z, as coefficients on a, which has `size` rows."""
        return _apply(self._transposed, on_z, self.writes, self.reads, size)

    @cached_property
    def _transposed(self) -> Exact:
        return self.weights.transpose()

    @cached_property
    def rereads(self) -> int:
        """The most times that one position reads one entry. It is 1 unless a was broadcast."""
        places = self.reads * self.reads.shape[1] + np.arange(self.reads.shape[1])
        return int(np.unique(places[self.reads != PADDING], return_counts=True)[1].max(initial=1))

    @cached_property
    def absolute(self) -> Term:
        return replace(self, weights=abs(self.weights))

    @cached_property
    def rounded(self) -> tuple[Term, fmpq]:
        """This term with weights short enough for machine words, and the most that any has moved."""
        gain = max(abs(self.weights).sum().rationals()) * _overlap(self.reads)
        weights, error = _rounded(self.weights, gain, WEIGHT_BITS)
        return replace(self, weights=weights), error


@dataclass(frozen=True, eq=False)
class Layer:
    """`bias` is a column. Layer 0 is the input and has no terms. The last layer is the output."""

    bias: Exact
    terms: tuple[Term, ...] = ()
    relu: bool = False

    @property
    def size(self) -> int:
        return len(self.bias)

    def activation(self, z: Exact) -> Exact:
        return z.relu() if self.relu else z

    @cached_property
    def rounded_bias(self) -> tuple[Exact, fmpq]:
        return _rounded(self.bias, abs(self.bias).max().rationals()[0], BIAS_BITS)


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Layer, ...]
    digest: str
    external: dict[str, str] = field(default_factory=dict)  # digests of weight files, by name

    @property
    def output(self) -> int:
        return len(self.layers) - 1

    def evaluate(self, point: Exact) -> Exact:
        values = [point.reshape(-1, 1)]
        for layer in self.layers[1:]:
            z = sum((term.forward(values[term.source], layer.size) for term in layer.terms), layer.bias)
            values.append(layer.activation(z))
        return values[-1].reshape(-1)


def _apply(matrix: Exact, values: Exact, gather: Index, scatter: Index, size: int) -> Exact:
    """out[scatter[i, p]] += matrix[i, j] * values[gather[j, p]], in each column of `values`."""
    width = values.num.shape[1]
    gathered = values[gather].reshape(len(gather), -1)
    if scatter.shape == (size, 1) and (scatter[:, 0] == np.arange(size)).all():
        return matrix @ gathered
    live = np.flatnonzero((gathered.num != 0).any(axis=0))  # a receptive field is mostly zeros
    position, column = np.divmod(live, width)
    places = np.where(scatter == PADDING, size, scatter)[:, position] * width + column
    # What lands on padding is summed in one more row, which is dropped.
    sums = (matrix @ gathered[:, live]).scatter(places, (size + 1) * width, _overlap(scatter))
    return sums.reshape(size + 1, width)[:size]


def _overlap(index: Index) -> int:
    """The most times that any one place occurs in `index`, and at least 1."""
    return int(np.bincount(index[index != PADDING]).max(initial=1))


def _rounded(values: Exact, gain: fmpq, bits: int) -> tuple[Exact, fmpq]:
    """`values` rounded to nearest on a grid on which `gain` takes at most `bits` bits, and half a unit."""
    grid = max(0, bits - 1 - gain.p.bit_length() + gain.q.bit_length())
    half = fmpq(1, 2 ** (grid + 1))
    return (values + Exact.of([half])).floor(grid), half
