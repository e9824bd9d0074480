"""The ONNX operators that slide a window over images. See `operators` for the conventions."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from flint import fmpq
from numpy.lib.stride_tricks import sliding_window_view

from .affine import Affine, Builder, indices, within_limit
from .exact import Exact, Index
from .network import PADDING
from .operators import Value, add, fixed, move, real, reduce_mean
from .piecewise import reduce_max, tournament


class _Geometry:
    """The attributes that convolutions and pools share, with the padding before and after each axis."""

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
    totals = [(n - 1) // s * s + span - n for n, span, s in zip(sizes, spans, strides, strict=True)]
    if min(totals) < -2:
        raise ValueError("runtimes disagree on auto_pad when a stride is this much longer than the kernel")
    return _halves(mode, [max(total, 0) for total in totals])


def _halves(mode: bytes, totals: Sequence[int]) -> list[tuple[int, int]]:
    return [(t // 2, t - t // 2) if mode == b"SAME_UPPER" else (t - t // 2, t // 2) for t in totals]


def _kernel(w: Value, kernel_shape: Sequence[int]) -> Affine:
    if tuple(kernel_shape or w.shape[2:]) != w.shape[2:]:
        raise ValueError(f"a kernel of shape {w.shape} does not fit kernel_shape")
    return fixed(w, "the kernel")


def conv(
    graph: Builder, x: Value, w: Value, b: Value | None = None, /,
    *, group: int = 1, kernel_shape: Sequence[int] = (), **geometry: Any,
) -> Value:  # fmt: skip
    x, w = real(x), _kernel(w, kernel_shape)
    return _convolve(graph, x, w, b, group, _Geometry(x, w.shape[2:], **geometry).windows())


def conv_transpose(
    graph: Builder, x: Value, w: Value, b: Value | None = None, /,
    *, opset: int, group: int = 1, kernel_shape: Sequence[int] = (), auto_pad: bytes = b"NOTSET",
    output_padding: Sequence[int] = (), output_shape: Sequence[int] = (), **geometry: Any,
) -> Value:  # fmt: skip
    """A convolution in which tap t of pixel p reads the pixel i with i * stride + t * dilation = p + pad."""
    x, w = real(x), _kernel(w, kernel_shape)
    at = _Geometry(x, w.shape[2:], auto_pad=b"NOTSET" if auto_pad == b"NOTSET" else b"VALID", **geometry)
    rank, extra = len(at.sizes), output_padding or [0] * len(at.sizes)
    if {len(extra), len(output_shape or extra)} != {rank}:
        raise ValueError("output_padding and output_shape must have one entry for each axis")
    axes = list(zip(at.sizes, at.strides, at.spans, extra, strict=True))
    if min(map(min, at.padding)) < 0 or not all(0 <= e < s for _, s, _, e in axes):
        raise ValueError("pads must not be negative, and output_padding must be from 0 to below the stride")
    full = within_limit([(n - 1) * s + span + e for n, s, span, e in axes])
    if output_shape or auto_pad.startswith(b"SAME"):
        wanted = output_shape or [n * s for n, s, _, _ in axes]
        totals = [m - n for m, n in zip(full, wanted, strict=True)]
        mixed = any(geometry.get("pads", ())) if output_shape else any(extra)
        if mixed or min(totals) < 0 or (opset < 11 and any(total % 2 for total in totals)):
            raise ValueError("runtimes disagree on the pads for this output_shape or auto_pad")
        at.padding = _halves(auto_pad, totals)
    pixels = [m - sum(pads) for m, pads in zip(full, at.padding, strict=True)]
    if min(pixels) < 1:
        raise ValueError("pads leave no entries")
    if group < 1 or w.shape[0] != x.shape[1] or w.shape[0] % group:
        raise ValueError(f"shapes {x.shape} and {w.shape} do not make {group} group(s)")
    within_limit([*x.shape[:2], *pixels, *w.shape[2:]])
    grid, places = np.ix_(*map(np.arange, (*pixels, *w.shape[2:]))), []
    for axis, (n, stride, _, _) in enumerate(axes):
        i, rest = divmod(grid[axis] + at.padding[axis][0] - grid[rank + axis] * at.dilations[axis], stride)
        places.append(np.where((rest == 0) & (i >= 0) & (i < n), i, n))
    padded = np.pad(x.index, [(0, 0)] * 2 + [(0, 1)] * rank, constant_values=PADDING)
    windows = padded.reshape(*x.shape[:2], -1)[:, :, np.ravel_multi_index(places, padded.shape[2:])]
    by_output = w.index.reshape(group, -1, *w.shape[1:]).swapaxes(1, 2)
    w = graph.reindex(w, by_output.reshape(-1, *by_output.shape[2:]))
    return _convolve(graph, x, w, b, group, windows)


def _convolve(graph: Builder, x: Affine, w: Affine, b: Value | None, group: int, windows: Index) -> Value:
    rank = len(x.shape) - 2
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
    at = _Geometry(x, kernel_shape, **geometry)
    for axis, (before, after) in enumerate(at.padding):
        n, span, stride = at.sizes[axis], at.spans[axis], at.strides[axis]
        overhang = (span - before - n - after) % stride  # of the window that only ceil_mode has
        if at.mode.startswith(b"SAME") and (overhang or at.dilations[axis] > 1):
            raise ValueError("runtimes disagree on auto_pad with dilations, or with entries left over")
        if at.mode == b"VALID" and ceil_mode and overhang:
            raise ValueError("runtimes disagree on auto_pad=VALID with ceil_mode")
        if not 0 <= min(before, after) <= max(before, after) < kernel_shape[axis]:
            raise ValueError("pads must not be negative, and must be smaller than the kernel")
        if ceil_mode and (after + overhang < span or opset < 22):  # from 22 on, none starts after the input
            if overhang and counts_padding:
                raise ValueError("runtimes disagree on whether count_include_pad counts what ceil_mode adds")
            at.padding[axis] = (before, after + overhang)
    windows = at.windows()
    taps = windows.reshape(-1, prod(kernel_shape))
    if (taps == PADDING).all(axis=1).any():
        raise ValueError("runtimes disagree on a window that holds only padding; see pads and ceil_mode")
    return windows.shape[: len(x.shape)], taps


def average_pool(graph: Builder, x: Value, /, *, count_include_pad: int = 0, **attributes: Any) -> Value:
    counts_padding = count_include_pad == 1
    shape, taps = _pool(real(x), counts_padding, **attributes)
    divisors, blocks = ((taps != PADDING) | counts_padding).sum(axis=1), []
    for divisor in np.unique(divisors).tolist():
        weights, at = Exact.of([fmpq(1, divisor)] * taps.shape[1]), np.flatnonzero(divisors == divisor)
        blocks.append((weights.reshape(1, -1), taps[at].T, at[None]))
    return graph.rounded(graph.sums(real(x), blocks, shape))


def max_pool(graph: Builder, x: Value, /, *, storage_order: int = 0, **attributes: Any) -> Value:
    """Only the Indices output has a `storage_order`."""
    return tournament(graph, real(x), *_pool(real(x), False, **attributes))


def _pixel_axes(x: Value) -> range:
    if len(x.shape) < 3:
        raise ValueError(f"shape {x.shape} has no axis to pool")
    return range(2, len(x.shape))


def global_average_pool(graph: Builder, x: Value, /) -> Value:
    return reduce_mean(graph, x, axes=_pixel_axes(x))


def global_max_pool(graph: Builder, x: Value, /) -> Value:
    return reduce_max(graph, x, axes=_pixel_axes(x))
