"""The ONNX operators that only move, drop or repeat entries. See `operators` for the conventions."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from .affine import Affine, Builder, join, within_limit
from .network import PADDING
from .operators import Value, distinct_axes, fixed, from_attribute, integers, move, real


def flatten(graph: Builder, x: Value, /, *, axis: int = 1) -> Value:
    if abs(axis) > len(x.shape):
        raise ValueError(f"axis {axis} is out of range")
    return move(graph, x, lambda i: i.reshape(prod(x.shape[:axis]), -1))


def reshape(graph: Builder, x: Value, shape: Value, /, *, allowzero: int = 0) -> Value:
    sizes = [x.shape[axis] if n == 0 and not allowzero else n for axis, n in enumerate(integers(shape))]
    if any(n < -1 for n in sizes):
        raise ValueError(f"{sizes} is not a shape")
    return move(graph, x, lambda i: i.reshape(sizes))


def transpose(graph: Builder, x: Value, /, *, perm: Sequence[int] | None = None) -> Value:
    return move(graph, x, lambda i: i.transpose(perm))


def squeeze(
    graph: Builder, x: Value, given: Value | None = None, /, *, axes: Sequence[int] | None = None
) -> Value:
    chosen = axes if given is None else given
    if chosen is not None and not integers(chosen):
        raise ValueError("runtimes disagree on an empty list of axes")
    return move(graph, x, lambda i: i.squeeze(None if chosen is None else integers(chosen)))


def unsqueeze(graph: Builder, x: Value, given: Value | None = None, /, *, axes: Sequence[int] = ()) -> Value:
    return move(graph, x, lambda i: np.expand_dims(i, integers(axes if given is None else given)))


def expand(graph: Builder, x: Value, shape: Value, /) -> Value:
    wide = within_limit(np.broadcast_shapes(x.shape, integers(shape)))
    return move(graph, x, lambda i: np.broadcast_to(i, wide))


def tile(graph: Builder, x: Value, repeats: Value, /) -> Value:
    if len(counts := integers(repeats)) != len(x.shape):
        raise ValueError("repeats must have one entry for each axis")
    within_limit([*x.shape, *counts])
    return move(graph, x, lambda i: np.tile(i, counts))


def slice_(
    graph: Builder, x: Value, given_starts: Value | None = None, given_ends: Value | None = None,
    given_axes: Value | None = None, steps: Value | None = None, /,
    *, starts: Sequence[int] = (), ends: Sequence[int] = (), axes: Sequence[int] | None = None,
) -> Value:  # fmt: skip
    firsts = integers(starts if given_starts is None else given_starts)
    stops = integers(ends if given_ends is None else given_ends)
    named = axes if given_axes is None else given_axes
    chosen = distinct_axes(x, range(len(firsts)) if named is None else integers(named))
    strides = (1,) * len(firsts) if steps is None else integers(steps)
    if not len(firsts) == len(stops) == len(chosen) == len(strides):
        raise ValueError("starts, ends, axes and steps must be equally long")
    cuts = [slice(None)] * len(x.shape)
    for axis, first, stop, stride in zip(chosen, firsts, stops, strides, strict=True):
        cuts[axis] = slice(max(first, -x.shape[axis]), stop, stride)  # ONNX clamps a start to the first entry
        if not range(x.shape[axis])[cuts[axis]]:  # onnxruntime runs backwards to an end of 2^63 - 1 instead
            raise ValueError(f"the slice has no entries on axis {axis}")
    return move(graph, x, lambda i: i[tuple(cuts)])


def split(
    graph: Builder, x: Value, given: Value | None = None, /,
    *, outputs: int, axis: int = 0, split: Sequence[int] | None = None, num_outputs: int | None = None,
) -> list[Value]:  # fmt: skip
    (axis,), named = distinct_axes(x, [axis]), split if given is None else given
    if num_outputs is not None and (named is not None or num_outputs != outputs):
        raise ValueError("num_outputs must count the outputs, and cannot be used together with split")
    length, each = x.shape[axis], -(-x.shape[axis] // outputs)
    last = each if num_outputs is None else length - each * (outputs - 1)
    sizes = [each] * (outputs - 1) + [last] if named is None else list(integers(named))
    if len(sizes) != outputs or sum(sizes) != length or min(sizes) < 1:
        raise ValueError(f"sizes {sizes} do not split {length} entries into {outputs} non-empty parts")
    x = graph.as_view(x) if isinstance(x, Affine) else x
    return [gather(graph, x, np.arange(*ends), axis=axis) for ends in pairwise(accumulate([0, *sizes]))]


def gather(graph: Builder, x: Value, places: Value, /, *, axis: int = 0) -> Value:
    if isinstance(places, Affine) or places.dtype.kind != "i":
        raise ValueError("indices must be constant signed integers")
    (axis,) = distinct_axes(x, [axis])
    within_limit([*x.shape[:axis], *places.shape, *x.shape[axis + 1 :]])
    return move(graph, x, lambda i: i.take(places, axis))


def concat(graph: Builder, /, *parts: Value, axis: int) -> Value:
    within_limit([sum(part.size for part in parts)])
    if not any(isinstance(part, Affine) for part in parts):
        return np.concatenate([np.asarray(part) for part in parts], axis)
    tensors, starts = list(map(real, parts)), accumulate([0, *(part.size for part in parts[:-1])])
    places = [start + part.index for start, part in zip(starts, tensors, strict=True)]
    return graph.reindex(join(tensors), np.concatenate(places, axis))


def pad(
    graph: Builder, x: Value, given: Value | None = None, fill: Value | None = None,
    axes: Value | None = None, /,
    *, mode: bytes = b"constant", pads: Sequence[int] = (), value: object = None,
) -> Value:  # fmt: skip
    x, amounts = real(x), integers(pads if given is None else given)
    chosen = distinct_axes(x, range(len(x.shape)) if axes is None else integers(axes))
    if len(amounts) != 2 * len(chosen):
        raise ValueError(f"pads must have {2 * len(chosen)} entries")
    widths, kept = [(0, 0)] * len(x.shape), [slice(None)] * len(x.shape)
    for axis, before, after in zip(chosen, amounts[: len(chosen)], amounts[len(chosen) :], strict=True):
        first, stop = max(-before, 0), x.shape[axis] + min(after, 0)  # negative pads crop first
        widths[axis], kept[axis] = (max(before, 0), max(after, 0)), slice(first, stop)
        if stop <= first:
            raise ValueError(f"negative pads leave no entries on axis {axis}")
        if mode == b"reflect" and max(before, after) >= stop - first:
            raise ValueError(f"runtimes disagree on reflecting more entries than axis {axis} has")
    index = x.index[tuple(kept)]
    within_limit([n + sum(width) for n, width in zip(index.shape, widths, strict=True)])
    index = np.pad(index + 1, widths, mode.decode()) - 1  # type: ignore[call-overload]  # new zeros: PADDING
    if fill is None and value is None:
        return graph.reindex(x, index)
    filler = fixed(from_attribute(value) if fill is None else fill, "constant_value")
    if filler.size != 1:
        raise ValueError("constant_value must have one entry")
    return graph.add(graph.reindex(x, index), graph.reindex(filler, np.where(index == PADDING, 0, PADDING)))
