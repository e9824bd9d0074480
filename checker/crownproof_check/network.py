"""The graph that the rules see: layers z = bias + sum of linear terms, and a = f(z)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from flint import fmpq

from . import limits
from .curves import Curve
from .errors import InvalidCertificate
from .exact import ZERO, Exact, Index, Mask, concatenate, lazy, maximum, products

PADDING = -1
WEIGHT_BITS = 33
BIAS_BITS = 32
CEILING_BITS = 24
HALF = Exact.of([fmpq(1, 2)])
Ends = tuple[Exact, Exact]  # lower and upper bounds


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

    @lazy
    def ceiling(self) -> Term:
        """This term with |weights|, rounded up to few bits."""
        sizes = abs(self.weights)
        grid = _grid(max(sizes.transpose().sum().rationals()), CEILING_BITS)
        return replace(self, weights=sizes.ceil(grid))


class Error(NamedTuple):
    """Columns. Each z is within base + share * (each term's `ceiling` on |a|) of the bias plus the terms."""

    share: Exact
    base: Exact


@dataclass(frozen=True, eq=False)
class Layer:
    """`bias` is a column. Layer 0 is the input and has no terms. The last layer is the output."""

    bias: Exact
    terms: tuple[Term, ...] = ()
    relu: bool = False
    curve: Curve | None = None  # with neither, a = z
    error: Error | None = None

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
        """For a layer that is not curved."""
        return z.relu() if self.relu else z

    def range(self, low: Exact, high: Exact) -> Ends:
        return self.curve.range(low, high) if self.curve else (self.activation(low), self.activation(high))

    @lazy
    def rounded_bias(self) -> tuple[Exact, fmpq]:
        return _rounded(self.bias, abs(self.bias).max().rationals()[0], BIAS_BITS)


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Layer, ...]
    digest: str
    external: dict[str, str] = field(default_factory=dict)  # digests of weight files, by name
    others: dict[str, str] = field(default_factory=dict)  # digests of further models and their weight files
    arithmetic: str = "real"
    replay: Callable[[Exact], Exact] | None = None  # in float32: the last layer, run from left to right

    @lazy
    def piecewise_linear(self) -> bool:
        """Whether it is made of sums and ReLUs alone, with no error."""
        return not any(layer.curve or layer.error for layer in self.layers)

    @lazy
    def curved(self) -> list[int]:
        return [k for k, layer in enumerate(self.layers) if layer.curve]

    @lazy
    def moved(self) -> list[list[fmpq]]:
        """For each layer, a bound on how far rounding moves its bias, and then each term's weights."""

        def charged(values: Exact, half: fmpq) -> fmpq:
            whole = values.rationals()[0].q == 1 if values.num.size == 1 else not (values.num != 0).any()
            return fmpq(0) if self.curved and whole else half  # products' operands differ greatly in size

        return [
            [
                charged(layer.bias, layer.rounded_bias[1]),
                *(charged(t.weights, t.rounded[1]) for t in layer.terms),
            ]
            for layer in self.layers
        ]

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

    def interval(self, k: int, known: Sequence[Ends]) -> Ends:
        """Bounds on layer k's z, from those on the z of the layers before it."""
        layer = self.layers[k]
        ranges = {j: self.layers[j].range(*known[j]) for j in {term.source for term in layer.terms}}
        if self.arithmetic != "real":
            ends = concatenate([ZERO, *(end for j, each in ranges.items() for end in (*known[j], *each))])
            if abs(ends).reshape(-1, 1).max().rationals()[0] > limits.FLOAT32_RANGE:
                raise InvalidCertificate("interval.range", f"layer {k} reads values that may exceed 2^32")
        centre, radius = layer.bias, layer.error.base if layer.error else Exact.zeros(layer.size, 1)
        for term in layer.terms:
            low, high = (end.reshape(-1, 1) for end in ranges[term.source])
            centre = centre + term.forward((high + low) * HALF, layer.size)
            if ((width := high - low).num != 0).any():
                radius = radius + term.absolute.forward(width * HALF, layer.size)
            if layer.error:
                sizes = term.ceiling.forward(maximum(abs(low), abs(high)), layer.size)
                radius = radius + layer.error.share * sizes
        return (centre - radius).reshape(-1), (centre + radius).reshape(-1)

    def enclose(self, point: Exact) -> Ends:
        """Bounds on the last layer at this input."""
        known = [(point, point)]
        for k in range(1, len(self.layers)):
            known.append(self.interval(k, known))
        return known[-1]

    def evaluate(self, point: Exact) -> Exact:
        return self.evaluate_columns(point.reshape(-1, 1)).reshape(-1)

    def evaluate_columns(self, points: Exact) -> Exact:
        if not self.piecewise_linear:
            raise TypeError("this network can only be enclosed")
        values = [points]
        for layer in self.layers[1:]:
            bias = layer.bias.repeat(np.array(points.num.shape[1:]))
            z = sum((term.forward(values[term.source], layer.size) for term in layer.terms), bias)
            values.append(layer.activation(z))
        return values[-1]


def _grid(gain: fmpq, bits: int) -> int:
    """A grid on which `gain` takes at most `bits` bits."""
    return int(max(0, bits - 1 - gain.p.bit_length() + gain.q.bit_length()))


def _rounded(values: Exact, gain: fmpq, bits: int) -> tuple[Exact, fmpq]:
    """`values` rounded to nearest on that grid, and half a unit of it."""
    half = fmpq(1, 2 ** ((grid := _grid(gain, bits)) + 1))
    return (values + Exact.of([half])).floor(grid), half
