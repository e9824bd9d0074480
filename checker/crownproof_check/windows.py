"""The ONNX operators that slide a window over images. See `operators` for the conventions."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from flint import fmpq
from numpy.lib.stride_tricks import sliding_window_view

from .affine import Affine, Builder, indices, within_limit
from .exact import Exact, Index
from .network import PADDING
from .operators import Value, add, fixed, flag, move, real, reduce_mean

_DIFFERENCE = Exact.of([-1, 1]).reshape(1, 2)


class _Geometry:
    """The attributes that Conv and the pools share, with the padding before and after each axis."""

    def __init__(
        self, x: Affine, kernel: Sequence[int],
        *, auto_pad: bytes = b"NOTSET", dilations: Sequence[int] = (), pads: Sequence[int] = (),
        strides: Sequence[int] = (),
    ) -> None:  # fmt: skip
        self.x, self.sizes, rank = x, x.shape[2:], len(kernel)
        if rank < 1 or rank != len(self.sizes) or min(kernel) < 1:
            raise ValueError(f"a kernel of shape {tuple(kernel)} does not fit shape {x.shape}")
        self.strides, self.dilations = strides or [1] * rank, dilations or [1] * rank
        if not len(self.strides) == len(self.dilations) == rank or min(*self.strides, *self.dilations) < 1:
            raise ValueError("strides and dilations must be positive, one for each axis")
        self.spans = [(k - 1) * d + 1 for k, d in zip(kernel, self.dilations, strict=True)]
        self.mode, self.padding = auto_pad, _padding(auto_pad, pads, self.sizes, self.spans, self.strides)

    def windows(self) -> Index:
        """The entry of x, or `PADDING`, at each (image, channel, pixel..., tap...)."""
        widths = [(0, 0), (0, 0), *self.padding]
        within_limit([n + sum(width) for n, width in zip(self.x.shape, widths, strict=True)])
        padded = np.pad(self.x.index, widths, constant_values=PADDING)
        windows = sliding_window_view(padded, self.spans, axis=tuple(range(2, padded.ndim)))
        windows = windows[:, :, *(slice(None, None, step) for step in (*self.strides, *self.dilations))]
        within_limit(windows.shape)
        return windows


def _padding(
    mode: bytes, pads: Sequence[int], sizes: Sequence[int], spans: Sequence[int], strides: Sequence[int]
) -> list[tuple[int, int]]:
    rank = len(sizes)
    if mode == b"NOTSET" and pads:
        if len(pads) != 2 * rank:
            raise ValueError(f"pads must have {2 * rank} entries")
        return list(zip(pads[:rank], pads[rank:], strict=True))
    if any(pads):
        raise ValueError("pads and auto_pad cannot be used together")
    if mode in (b"NOTSET", b"VALID"):
        return [(0, 0)] * rank
    if mode not in (b"SAME_UPPER", b"SAME_LOWER"):
        raise ValueError(f"unknown auto_pad {mode.decode(errors='replace')!r}")
    totals = [(n - 1) // s * s + span - n for n, span, s in zip(sizes, spans, strides, strict=True)]
    if min(totals) < -2:
        raise ValueError("runtimes disagree on auto_pad when a stride is this much longer than the kernel")
    totals = [max(total, 0) for total in totals]
    return [(t // 2, t - t // 2) if mode == b"SAME_UPPER" else (t - t // 2, t // 2) for t in totals]


def conv(
    graph: Builder, x: Value, w: Value, b: Value | None = None, /,
    *, group: int = 1, kernel_shape: Sequence[int] = (), **geometry: Any,
) -> Value:  # fmt: skip
    x, w = real(x), fixed(w, "the kernel")
    rank, kernel = len(x.shape) - 2, w.shape[2:]
    if tuple(kernel_shape or kernel) != kernel:
        raise ValueError(f"a kernel of shape {w.shape} does not fit kernel_shape")
    windows = _Geometry(x, kernel, **geometry).windows()
    if group < 1 or x.shape[1] != w.shape[1] * group or w.shape[0] % group:
        raise ValueError(f"shapes {x.shape} and {w.shape} do not make {group} group(s)")
    shape = (x.shape[0], w.shape[0], *windows.shape[2 : 2 + rank])
    # From (image, channel, pixel..., tap...) to (channel, tap..., image, pixel...).
    reads = np.moveaxis(windows, [1, *range(-rank, 0)], range(rank + 1)).reshape(group, prod(w.shape[1:]), -1)
    writes = indices(shape).swapaxes(0, 1).reshape(group, w.shape[0] // group, -1)
    weights = w.offset.reshape(group, w.shape[0] // group, -1)
    result = graph.sums(x, [(weights[g], reads[g], writes[g]) for g in range(group)], shape)
    if b is None:
        return result
    if b.shape != w.shape[:1]:
        raise ValueError(f"the bias has shape {b.shape}, not {w.shape[:1]}")
    return add(graph, result, move(graph, b, lambda i: i.reshape(-1, *[1] * rank)))


def _pool(
    x: Affine, counts_padding: bool,
    *, opset: int, kernel_shape: Sequence[int], ceil_mode: int = 0, **geometry: Any,
) -> tuple[tuple[int, ...], Index]:  # fmt: skip
    """The result's shape, and a row of taps for each of its entries."""
    at, ceil = _Geometry(x, kernel_shape, **geometry), flag("ceil_mode", ceil_mode)
    for axis, (before, after) in enumerate(at.padding):
        n, span, stride = at.sizes[axis], at.spans[axis], at.strides[axis]
        overhang = (span - before - n - after) % stride  # of the window that only ceil_mode has
        if at.mode.startswith(b"SAME") and (overhang or at.dilations[axis] > 1):
            raise ValueError("runtimes disagree on auto_pad with dilations, or with entries left over")
        if at.mode == b"VALID" and ceil and overhang:
            raise ValueError("runtimes disagree on auto_pad=VALID with ceil_mode")
        if not 0 <= min(before, after) <= max(before, after) < kernel_shape[axis]:
            raise ValueError("pads must not be negative, and must be smaller than the kernel")
        if ceil and (after + overhang < span or opset < 22):  # from 22 on, no window starts after the input
            if overhang and counts_padding:
                raise ValueError("runtimes disagree on whether count_include_pad counts what ceil_mode adds")
            at.padding[axis] = (before, after + overhang)
    windows = at.windows()
    taps = windows.reshape(-1, prod(kernel_shape))
    if (taps == PADDING).all(axis=1).any():
        raise ValueError("runtimes disagree on a window that holds only padding; see pads and ceil_mode")
    return windows.shape[: len(x.shape)], taps


def average_pool(graph: Builder, x: Value, /, *, count_include_pad: int = 0, **attributes: Any) -> Value:
    counts_padding = flag("count_include_pad", count_include_pad)
    shape, taps = _pool(real(x), counts_padding, **attributes)
    divisors, blocks = ((taps != PADDING) | counts_padding).sum(axis=1), []
    for divisor in np.unique(divisors).tolist():
        weights, at = Exact.of([fmpq(1, divisor)] * taps.shape[1]), np.flatnonzero(divisors == divisor)
        blocks.append((weights.reshape(1, -1), taps[at].T, at[None]))
    return graph.rounded(graph.sums(real(x), blocks, shape))


def global_average_pool(graph: Builder, x: Value, /) -> Value:
    if len(x.shape) < 3:
        raise ValueError(f"shape {x.shape} has no axis to pool")
    return reduce_mean(graph, x, axes=range(2, len(x.shape)))


def max_pool(graph: Builder, x: Value, /, *, storage_order: int = 0, **attributes: Any) -> Value:
    """A tournament in each window, by max(a, b) = a + relu(b - a). Only Indices has a `storage_order`.

    The players of all windows stand in one row, which is the sum of `parts`. Each part is a view or a
    constant, so that only the ReLUs make layers.
    """
    shape, taps = _pool(real(x), False, **attributes)
    parts = [graph.reindex(graph.as_view(real(x)), taps[taps != PADDING])]
    counts = (taps != PADDING).sum(axis=1)
    while counts.max() > 1:
        seat = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)  # within its window
        stays, leaves = np.flatnonzero(seat % 2 == 0), np.flatnonzero(seat % 2)
        matches = np.arange(len(leaves))
        block = (_DIFFERENCE, np.stack([leaves - 1, leaves]), matches[None])
        gain = graph.relu(reduce(graph.add, [graph.linear(part, [block], matches.shape) for part in parts]))
        played = np.full(len(seat), PADDING)
        played[leaves - 1] = matches
        parts = [*(graph.reindex(part, stays) for part in parts), graph.reindex(gain, played[stays])]
        counts = (counts + 1) // 2
    return move(graph, reduce(graph.add, parts), lambda i: i.reshape(shape))
