"""Tensors as affine functions of earlier layers. The ONNX reader computes with these."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from flint import fmpq

from . import limits
from .exact import Exact, Index, concatenate
from .network import PADDING, Layer, Term

Block = tuple[Exact, Index, Index]  # weights, reads and writes, as in a `Term`
_COPY = Exact.of([1]).reshape(1, 1)


@dataclass(frozen=True, eq=False)
class Affine:
    """The tensor whose flattened entries are offset + the sum of the terms. A constant has no terms."""

    shape: tuple[int, ...]
    offset: Exact
    terms: tuple[Term, ...] = ()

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


class Builder:
    """Makes a layer for each ReLU, and wherever two linear maps would otherwise be multiplied out."""

    def __init__(self, inputs: int) -> None:
        self.layers = [Layer(Exact.zeros(inputs, 1))]

    def layer(self, x: Affine, relu: bool = False) -> Affine:
        self.layers.append(Layer(x.offset.reshape(-1, 1), x.terms, relu))
        return view(len(self.layers) - 1, x.index)

    def relu(self, x: Affine) -> Affine:
        return self.layer(x, relu=True) if x.terms else Affine(x.shape, x.offset.relu())

    def as_view(self, x: Affine) -> Affine:
        """x as a view or a constant."""
        return self.layer(x) if x.terms and not x.is_view else x

    def reindex(self, x: Affine, index: Index) -> Affine:
        """The tensor of the shape of `index`, whose entries are those of x at `index`. `PADDING` is zero."""
        if not index.size:
            raise ValueError("a tensor has no entries")
        flat = index.ravel()
        offset = x.offset[flat].only(flat != PADDING)
        if not x.terms:
            return Affine(index.shape, offset)
        if x.is_view:
            return view(x.terms[0].source, np.append(x.terms[0].reads, PADDING)[index], offset)
        if not np.array_equal(np.sort(flat), np.arange(x.size)):
            return self.reindex(self.layer(x), index)
        moved = np.argsort(flat)
        return Affine(index.shape, offset, tuple(replace(t, writes=moved[t.writes]) for t in x.terms))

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

    def add(self, x: Affine, y: Affine) -> Affine:
        shape = np.broadcast_shapes(x.shape, y.shape)
        x, y = self.broadcast(x, shape), self.broadcast(y, shape)
        return Affine(shape, x.offset + y.offset, x.terms + y.terms)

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
    return Affine((start,), concatenate([part.offset for part in parts]), tuple(terms))


def scale(x: Affine, factor: Exact) -> Affine:
    if factor.rationals() == [1]:
        return x
    terms = tuple(replace(term, weights=short_enough(term.weights * factor)) for term in x.terms)
    return Affine(x.shape, x.offset * factor, terms)


def short_enough(constants: Exact) -> Exact:
    if constants.height() > limits.CONSTANT_BITS:
        raise ValueError(f"a constant grows beyond {limits.CONSTANT_BITS:,} bits")
    return constants
