"""The graph that the rules see: layers z = bias + sum of linear terms, and a = relu(z) or z."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from flint import fmpq

from .exact import Exact, Index, Mask, lazy, products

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
        width = a.num.shape[1]
        shares = self.weights @ a.padded()[self.reads].reshape(len(self.reads), -1)
        return Exact.zeros(size, width).replace(self.writes.ravel(), shares.reshape(self.writes.size, width))

    def backward(self, on_z: Exact, size: int) -> Exact:
        """Each column of coefficients on z, as coefficients on a, which has `size` rows."""
        return self.backward_rows(on_z, np.arange(len(on_z)), np.arange(size))

    def backward_rows(self, on_z: Exact, rows: Index, wanted: Index) -> Exact:
        """The coefficients on a[wanted], given those on z[rows]. The rest of z has none."""
        place = np.full(max(self.writes.max(), rows.max(initial=0)) + 1, -1)
        place[rows] = np.arange(len(rows))
        if self.weights.num.size == 1 == self.overlap:  # a skip connection: there is nothing to add up
            writer = np.full(max(self.reads.max(), wanted.max(initial=0)) + 2, -1)
            writer[self.reads[0]] = place[self.writes[0]]
            return on_z.padded()[writer[wanted]] * self.weights
        groups: dict[tuple[int, ...], dict[int, Exact]] = defaultdict(dict)
        for number, variable in enumerate(wanted.tolist()):
            if reader := self._readers.get(variable):
                groups[reader[0]][number] = reader[1]
        written = place[self.writes.T]
        blocks = [(list(group.values()), written.take(at, axis=0).ravel()) for at, group in groups.items()]
        order = [number for group in groups.values() for number in group]
        found = products(blocks, on_z)
        if order == list(range(len(wanted))):
            return found
        return Exact.zeros(len(wanted), on_z.num.shape[1]).replace(order, found)

    @lazy
    def _readers(self) -> dict[int, tuple[tuple[int, ...], Exact]]:
        """For each variable read: the positions that read it, and its columns of weights there as one row."""
        position, column = np.nonzero(self.reads.T != PADDING)
        variables = self.reads[column, position]
        order = variables.argsort(kind="stable")
        read, starts = np.unique(variables[order], return_index=True)
        positions, columns = tuple(position[order].tolist()), tuple(column[order].tolist())
        spans = [slice(*ends) for ends in pairwise([*starts.tolist(), len(order)])]
        transposed = self.weights.transpose()
        rows = {at: transposed[list(at)].reshape(1, -1) for at in {columns[span] for span in spans}}
        return {
            i: (positions[span], rows[columns[span]]) for i, span in zip(read.tolist(), spans, strict=True)
        }

    def read_for(self, written: Mask) -> Index:
        """The variables that are read at any position that writes one of these."""
        reads = self.reads[:, written[self.writes].any(axis=0)]
        return np.extract(reads != PADDING, reads)

    @lazy
    def overlap(self) -> int:
        """The most times that one entry is read, and at least 1."""
        return int(np.bincount(self.reads[self.reads != PADDING]).max(initial=1))

    @lazy
    def rereads(self) -> int:
        """The most times that one position reads one entry. It is 1 unless a was broadcast."""
        places = self.reads * self.reads.shape[1] + np.arange(self.reads.shape[1])
        return int(np.unique(places[self.reads != PADDING], return_counts=True)[1].max(initial=1))

    @lazy
    def absolute(self) -> Term:
        return replace(self, weights=abs(self.weights))

    @lazy
    def rounded(self) -> tuple[Term, fmpq]:
        """This term with weights short enough for machine words, and the most that any has moved."""
        gain = max(abs(self.weights).sum().rationals()) * self.overlap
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

    @lazy
    def windowed(self) -> bool:
        return bool(self.positions.any())

    @lazy
    def positions(self) -> Index:
        """Where the first term writes each variable. This only orders the work."""
        positions = np.zeros(self.size, np.int64)
        for term in self.terms[:1]:
            positions[term.writes] = np.arange(term.writes.shape[1])
        return positions

    def activation(self, z: Exact) -> Exact:
        return z.relu() if self.relu else z

    @lazy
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

    def warm_up(self) -> None:
        """Round and convert the weights now, which the first steps would otherwise do."""
        for layer in self.layers:
            for term in layer.terms:
                a = Exact.zeros(self.layers[term.source].size, 1)
                term.absolute.forward(a, layer.size)
                term.rounded[0].backward(term.forward(a, layer.size), len(a))

    def evaluate(self, point: Exact) -> Exact:
        return self.evaluate_columns(point.reshape(-1, 1)).reshape(-1)

    def evaluate_columns(self, points: Exact) -> Exact:
        values = [points]
        for layer in self.layers[1:]:
            bias = layer.bias.repeat(np.array(points.num.shape[1:]))
            z = sum((term.forward(values[term.source], layer.size) for term in layer.terms), bias)
            values.append(layer.activation(z))
        return values[-1]


def _rounded(values: Exact, gain: fmpq, bits: int) -> tuple[Exact, fmpq]:
    """`values` rounded to nearest on a grid on which `gain` takes at most `bits` bits, and half a unit."""
    grid = max(0, bits - 1 - gain.p.bit_length() + gain.q.bit_length())
    half = fmpq(1, 2 ** (grid + 1))
    return (values + Exact.of([half])).floor(grid), half
