"""The ONNX operators that are exact combinations of ReLUs. See `operators` for the conventions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from flint import fmpq

from .affine import Affine, Builder, scale
from .exact import ONE, Exact, Index
from .network import PADDING
from .operators import Value, fixed, from_attribute, move, neg, real, reduction

LEAK = fmpq(5368709, 2**29)  # the float32 nearest to 0.01
_DIFFERENCE = Exact.of([-1, 1]).reshape(1, 2)


def relu(graph: Builder, x: Value, /) -> Value:
    return graph.relu(real(x))


def abs_(graph: Builder, x: Value, /) -> Value:
    x = graph.settled(real(x))
    return graph.add(neg(graph, x), scale(graph.relu(x), ONE + ONE))


def leaky_relu(graph: Builder, x: Value, /, *, alpha: object = None) -> Value:
    return prelu(graph, x, Affine((), Exact.of([LEAK])) if alpha is None else from_attribute(alpha))


def prelu(graph: Builder, x: Value, slope: Value, /) -> Value:
    """slope * x + (1 - slope) * relu(x). That is x, or else the first summand alone, which is rounded."""
    x, slope = graph.settled(graph.factor(real(x))), graph.factor(fixed(slope, "the slope"))
    if np.broadcast_shapes(x.shape, slope.shape) != x.shape:
        raise ValueError(f"a slope of shape {slope.shape} does not fit shape {x.shape}")
    by_channel = slope.size > 1 and ((1,) * (len(x.shape) - len(slope.shape)) + slope.shape)[1:2] == (
        slope.size,
    )
    parts = [
        graph.scale_channels(part, factors)
        if by_channel
        else graph.multiply(part, Affine(slope.shape, factors))
        for part, factors in ((x, slope.offset), (graph.relu(x), ONE - slope.offset))
    ]
    return graph.rounded(graph.add(*parts))


def max_(graph: Builder, /, *parts: Value) -> Affine:
    def larger(a: Affine, b: Affine) -> Affine:
        if a.terms:
            a, b = graph.together(graph.settled(a), graph.settled(b))
            return graph.add(a, graph.relu(graph.add(b, neg(graph, a))))
        a, b = graph.together(a, b)  # b is used once and sealed at once, so it keeps its own error
        return graph.add(a, graph.relu(replace(b, offset=b.offset - a.offset)))

    return reduce(larger, sorted(map(real, parts), key=lambda part: len(part.terms)))


def min_(graph: Builder, /, *parts: Value) -> Affine:
    return neg(graph, max_(graph, *(neg(graph, part) for part in parts)))


def clip(
    graph: Builder, x: Value, low: Value | None = None, high: Value | None = None, /, **given: Any
) -> Value:
    """The lower bound comes last, so that the result is a view. If they cross, the upper one wins."""
    low, high = (from_attribute(given[n]) if n in given else end for n, end in (("min", low), ("max", high)))
    if any(end is not None and end.shape not in ((), (1,)) for end in (low, high)):
        raise ValueError("min and max must be scalars")
    low, high = (None if end is None else move(graph, end, np.squeeze) for end in (low, high))
    if high is not None:
        x, low = min_(graph, x, high), None if low is None else min_(graph, low, high)
    return real(x) if low is None else max_(graph, low, x)


def reduce_max(graph: Builder, x: Value, given: Value | None = None, /, **attributes: Any) -> Affine:
    shape, reads = reduction(x, given, **attributes)
    return tournament(graph, real(x), shape, reads.T)


def reduce_min(graph: Builder, x: Value, given: Value | None = None, /, **attributes: Any) -> Affine:
    return neg(graph, reduce_max(graph, neg(graph, x), given, **attributes))


def tournament(graph: Builder, x: Affine, shape: Sequence[int], taps: Index) -> Affine:
    """The largest entry of x in each row of taps, by max(a, b) = a + relu(b - a).

    The players of all rows stand in one line, which is the sum of `parts`. Each part is a view or a
    constant, so that only the ReLUs make layers.
    """
    parts = [graph.reindex(graph.as_view(x), taps[taps != PADDING])]
    counts = (taps != PADDING).sum(axis=1)
    while counts.max() > 1:
        seat = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)  # within its row
        stays, leaves = np.flatnonzero(seat % 2 == 0), np.flatnonzero(seat % 2)
        matches = np.arange(len(leaves))
        block = (_DIFFERENCE, np.stack([leaves - 1, leaves]), matches[None])
        gain = graph.relu(reduce(graph.add, [graph.linear(part, [block], matches.shape) for part in parts]))
        played = np.full(len(seat), PADDING)
        played[leaves - 1] = matches
        parts = [*(graph.reindex(part, stays) for part in parts), graph.reindex(gain, played[stays])]
        counts = (counts + 1) // 2
    return replace(reduce(graph.add, parts), shape=tuple(shape))
