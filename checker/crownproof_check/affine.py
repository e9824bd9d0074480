"""Tensors as affine functions of earlier layers. The ONNX reader computes with these."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from operator import add
from typing import NamedTuple

import numpy as np
from flint import fmpq

from . import limits
from .curves import PRODUCT, S_SHAPED, Curve
from .exact import Exact, Index, concatenate
from .network import PADDING, Error, Layer, Term

Block = tuple[Exact, Index, Index]  # weights, reads and writes, as in a `Term`
_COPY = Exact.of([1]).reshape(1, 1)
CHANNELS = 64  # in one diagonal matrix


class Drift(NamedTuple):
    """Each summand of an entry has been rounded at most `counts` times. `sizes` sums the |constant| ones."""

    counts: Index
    sizes: Exact


@dataclass(frozen=True, eq=False)
class Affine:
    """The tensor whose flattened entries are offset + the sum of the terms. A constant has no terms."""

    shape: tuple[int, ...]
    offset: Exact
    terms: tuple[Term, ...] = ()
    drift: Drift | None = None  # the true entries may differ by so many roundings

    def __post_init__(self) -> None:
        if len(self.terms) > limits.TERMS:
            raise ValueError(f"a tensor is the sum of over {limits.TERMS:,} terms")

    @property
    def size(self) -> int:
        return len(self.offset)

    @property
    def index(self) -> Index:
        return indices(self.shape)

    @property
    def is_view(self) -> bool:
        """Whether each entry, in order, is one entry of a layer or padding, plus a constant."""
        copies = len(self.terms) == 1 and self.terms[0].weights is _COPY
        return copies and np.array_equal(self.terms[0].writes[0], np.arange(self.size))


def within_limit(shape: Sequence[int]) -> tuple[int, ...]:
    if prod(shape) > limits.TENSOR_ENTRIES:
        raise ValueError(f"shape {tuple(shape)} is over the limit of {limits.TENSOR_ENTRIES:,} entries")
    return tuple(shape)


def indices(shape: Sequence[int]) -> Index:
    return np.arange(prod(within_limit(shape))).reshape(shape)


def view(source: int, index: Index, offset: Exact | None = None) -> Affine:
    term = Term(source, _COPY, index.reshape(1, -1), np.arange(index.size).reshape(1, -1))
    return Affine(index.shape, Exact.zeros(index.size) if offset is None else offset, (term,))


def drifted(x: Affine, counts: Index | int) -> Affine:
    """x after so many more roundings."""
    before = _drift(x)
    return replace(x, drift=Drift(before.counts + counts, before.sizes))


def _drift(x: Affine) -> Drift:
    return x.drift or Drift(np.zeros(x.size, np.int64), abs(x.offset))


class Builder:
    """Makes a layer for each unit, and wherever two linear maps would otherwise be multiplied out.

    An operator does its own arithmetic with `sum`, `sums`, `product`, `factor` and `rounded`, which the
    builders in `rounding` replace. The other methods are exact, and serve to rewrite an operator.
    """

    arithmetic, digits = "real", 64

    def __init__(self, inputs: int) -> None:
        self.layers = [Layer(Exact.zeros(inputs, 1))]

    def sum(self, x: Affine, y: Affine) -> Affine:
        return self.rounded(self.add(x, y))

    def sums(self, x: Affine, blocks: Sequence[Block], shape: tuple[int, ...]) -> Affine:
        return self.linear(x, blocks, shape)

    def product(self, x: Affine, y: Affine, count: int = 1) -> Affine:
        if x.terms and y.terms:
            if x is y:
                return self.rounded(self.curve(x, Curve("power", 2)), count)
            return self.rounded(self.pairs(*self.together(x, y)), count)
        x, y = (y, x) if y.terms else (x, y)
        return self.rounded(self.multiply(self.factor(x), self.factor(y)), count)

    def factor(self, x: Affine) -> Affine:
        """x, ready to be multiplied."""
        return x

    def rounded(self, x: Affine, count: int = 1) -> Affine:
        """x, as the result of so many operations."""
        return x

    def approximate(self, x: Affine, exact: bool) -> Affine:
        """x, whose summands each have a factor that is within a share 2^-64 of the true one, or exact."""
        x = x if exact else drifted(x, 1)
        return x if x.terms else self.layer(x)

    def error(self, x: Affine) -> Error | None:
        """n roundings move a summand by at most the share n / (2^digits - n)."""
        if x.drift is None or not x.drift.counts.any():
            return None
        if x.drift.counts.max() > limits.ROUNDINGS:
            raise ValueError(f"a sum has over {limits.ROUNDINGS:,} roundings")
        counts = Exact(x.drift.counts.reshape(-1, 1))
        share = -(-counts).floor(self.digits + 8, Exact.of([2**self.digits]) - counts)
        return Error(share, share * x.drift.sizes.reshape(-1, 1))

    def layer(self, x: Affine, relu: bool = False, curve: Curve | None = None) -> Affine:
        self.layers.append(Layer(x.offset.reshape(-1, 1), x.terms, relu, curve, self.error(x)))
        return view(len(self.layers) - 1, x.index)

    def curve(self, x: Affine, curve: Curve) -> Affine:
        if x.terms or curve.name in S_SHAPED:
            return self.layer(x, curve=curve)
        if curve.exponent < 0 and not (x.offset.num != 0).all():
            raise ValueError("division by zero")
        return Affine(x.shape, Exact.of([entry**curve.exponent for entry in x.offset.rationals()]))

    def relu(self, x: Affine) -> Affine:
        return self.layer(x, relu=True) if x.terms else Affine(x.shape, x.offset.relu())

    def pairs(self, x: Affine, y: Affine) -> Affine:
        """The products of two variables of one shape."""
        return self.reindex(self.layer(join([x, y]), curve=PRODUCT), x.index)

    def settled(self, x: Affine) -> Affine:
        """x with no drift, so that it has one value however often it is used."""
        return self.layer(x) if x.drift else x

    def as_view(self, x: Affine) -> Affine:
        """x as a view or a constant, with no drift."""
        return self.layer(x) if x.drift or (x.terms and not x.is_view) else x

    def reindex(self, x: Affine, index: Index) -> Affine:
        """The tensor of the shape of `index`, whose entries are those of x at `index`. `PADDING` is zero."""
        if not index.size:
            raise ValueError("a tensor has no entries")
        flat = index.ravel()
        kept = flat != PADDING
        offset = x.offset[flat].only(kept)
        drift = x.drift and Drift(x.drift.counts[flat] * kept, x.drift.sizes[flat].only(kept))
        if not x.terms:
            return Affine(index.shape, offset, (), drift)
        if x.is_view:
            reads = np.append(x.terms[0].reads, PADDING)[index]
            return replace(view(x.terms[0].source, reads, offset), drift=drift)
        if not np.array_equal(np.sort(flat), np.arange(x.size)):
            return self.reindex(self.layer(x), index)
        moved = np.argsort(flat)
        return Affine(index.shape, offset, tuple(replace(t, writes=moved[t.writes]) for t in x.terms), drift)

    def linear(self, x: Affine, blocks: Sequence[Block], shape: tuple[int, ...]) -> Affine:
        """The sum of the blocks applied to x. They read x's flattened entries."""
        x, offset = self.as_view(x), Exact.zeros(prod(shape), 1)
        if (x.offset.num != 0).any():
            shares = (Term(0, *block).forward(x.offset.reshape(-1, 1), len(offset)) for block in blocks)
            offset = sum(shares, offset)
        terms = [
            Term(term.source, weights, np.append(term.reads, PADDING)[reads], writes)
            for term in x.terms
            for weights, reads, writes in blocks
        ]
        return Affine(shape, offset.reshape(-1), tuple(terms))

    def broadcast(self, x: Affine, shape: tuple[int, ...]) -> Affine:
        return x if x.shape == shape else self.reindex(x, np.broadcast_to(x.index, within_limit(shape)))

    def together(self, x: Affine, y: Affine) -> tuple[Affine, Affine]:
        shape = np.broadcast_shapes(x.shape, y.shape)
        return self.broadcast(x, shape), self.broadcast(y, shape)

    def add(self, x: Affine, y: Affine) -> Affine:
        x, y = self.together(x, y)
        drift = Drift(*map(add, _drift(x), _drift(y))) if x.drift or y.drift else None
        return Affine(x.shape, x.offset + y.offset, x.terms + y.terms, drift)

    def multiply(self, x: Affine, constant: Affine) -> Affine:
        shape = np.broadcast_shapes(x.shape, constant.shape)
        x = self.broadcast(x, shape)
        if constant.size == 1:
            return scale(x, constant.offset)
        factors = self.broadcast(constant, shape).offset
        if not x.terms:
            return Affine(shape, x.offset * factors)
        places: dict[fmpq, list[int]] = defaultdict(list)
        for place, factor in enumerate(factors.rationals()):
            places[factor].append(place)
        blocks = [(Exact.of([f]).reshape(1, 1), np.array([at]), np.array([at])) for f, at in places.items()]
        return self.linear(x, blocks, shape)

    def scale_channels(self, x: Affine, factors: Exact) -> Affine:
        """x times one factor for each place on its second axis: if it can, by scaling the rows of each W."""
        places = x.index.swapaxes(0, 1).reshape(len(factors), -1)
        channel = np.empty(x.size, np.int64)
        channel[places] = np.arange(len(factors))[:, None]
        if all((channel[term.writes] == channel[term.writes[:, :1]]).all() for term in x.terms):
            terms = [
                replace(t, weights=short_enough(t.weights * factors[channel[t.writes[:, :1]]]))
                for t in x.terms
            ]
            drift = x.drift and Drift(x.drift.counts, x.drift.sizes * abs(factors[channel]))
            return Affine(x.shape, x.offset * factors[channel], tuple(terms), drift)
        runs = [np.arange(len(factors))[at : at + CHANNELS] for at in range(0, len(factors), CHANNELS)]
        blocks = [(Exact(np.eye(len(r), dtype=np.int64)) * factors[r], places[r], places[r]) for r in runs]
        return self.linear(x, blocks, x.shape)

    def finish(self, outputs: Sequence[Affine]) -> tuple[Layer, ...]:
        """All layers, ending in one that holds the outputs one after another."""
        self.layer(join(outputs))
        return tuple(self.layers)


def join(parts: Sequence[Affine]) -> Affine:
    """The vector of their flattened entries, one part after another."""
    terms: list[Term] = []
    start = 0
    for part in parts:
        terms += [replace(term, writes=term.writes + start) for term in part.terms]
        start += part.size
    drift = None
    if any(part.drift for part in parts):
        counts, sizes = zip(*map(_drift, parts), strict=True)
        drift = Drift(np.concatenate(counts), concatenate(sizes))
    return Affine((start,), concatenate([part.offset for part in parts]), tuple(terms), drift)


def scale(x: Affine, factor: Exact) -> Affine:
    if factor.rationals() == [1]:
        return x
    terms = tuple(replace(term, weights=short_enough(term.weights * factor)) for term in x.terms)
    drift = x.drift and Drift(x.drift.counts, x.drift.sizes * abs(factor))
    return Affine(x.shape, x.offset * factor, terms, drift)


def short_enough(constants: Exact) -> Exact:
    if constants.height() > limits.CONSTANT_BITS:
        raise ValueError(f"a constant grows beyond {limits.CONSTANT_BITS:,} bits")
    return constants
