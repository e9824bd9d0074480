"""The linear maps between layers, each in the form that torch computes fastest."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import isqrt

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from crownproof_check.network import PADDING, Term

from .doubles import to_floats

TINY_MATRIX, SMALL_MATRIX = 2**14, 2**18
WINDOW_ENTRIES = 2**20
LARGE_PRODUCT = 2**23  # from here on oneDNN repays its set-up; on AMD processors it is twice as fast as MKL
HAS_ONEDNN: bool = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
LARGEST_STRIDE = 4
POOL_OVERLAP = 4  # reads for each variable of the source, up to which all windows are gathered at once


@dataclass(frozen=True)
class Dense:
    source: int
    weights: Tensor

    def forward(self, a: Tensor) -> Tensor:
        return _by_onednn(a, self._for_forward) if self._is_large(a) else a @ self.weights.T

    def backward(self, on_z: Tensor) -> Tensor:
        return _by_onednn(on_z, self._for_backward) if self._is_large(on_z) else on_z @ self.weights

    def _is_large(self, rows: Tensor) -> bool:
        count = rows.shape[:-1].numel()
        large = count >= 8 and count * self.weights.numel() >= LARGE_PRODUCT
        return large and rows.is_cpu and rows.dtype == torch.float32 and HAS_ONEDNN

    @cached_property
    def _for_forward(self) -> Tensor:
        return self.weights.to_mkldnn()

    @cached_property
    def _for_backward(self) -> Tensor:
        return self.weights.T.to_mkldnn()


def _by_onednn(rows: Tensor, matrix: Tensor) -> Tensor:
    return functional.linear(rows.flatten(0, -2).to_mkldnn(), matrix).to_dense().view(*rows.shape[:-1], -1)


@dataclass(frozen=True)
class Scaled:
    """The source times one number, as in a residual connection."""

    source: int
    weights: Tensor

    def forward(self, a: Tensor) -> Tensor:
        return a * self.weights

    backward = forward


@dataclass(frozen=True)
class Shifted:
    """The source times one number, with so many zeros before and after it, as in a concatenation."""

    source: int
    weights: Tensor
    before: int
    after: int

    def forward(self, a: Tensor) -> Tensor:
        return functional.pad(a * self.weights, (self.before, self.after))

    def backward(self, on_z: Tensor) -> Tensor:
        return on_z[..., self.before : on_z.shape[-1] - self.after] * self.weights


@dataclass(frozen=True)
class RowWise:
    """One matrix applied to each row of a tensor."""

    source: int
    weights: Tensor

    def forward(self, a: Tensor) -> Tensor:
        return (a.reshape(-1, self.weights.shape[1]) @ self.weights.T).view(*a.shape[:-1], -1)

    def backward(self, on_z: Tensor) -> Tensor:
        return (on_z.reshape(-1, len(self.weights)) @ self.weights).view(*on_z.shape[:-1], -1)


@dataclass(frozen=True)
class Convolution:
    """Of one image, with a square kernel, and the same stride and padding on both axes."""

    source: int
    weights: Tensor
    image: tuple[int, int]
    stride: int
    padding: int

    def forward(self, a: Tensor) -> Tensor:
        images = a.reshape(-1, self.weights.shape[1], *self.image)
        return torch.conv2d(images, self.weights, None, self.stride, self.padding).view(*a.shape[:-1], -1)

    def backward(self, on_z: Tensor) -> Tensor:
        reach = [side + 2 * self.padding - self.weights.shape[2] for side in self.image]
        images = on_z.reshape(-1, len(self.weights), *(side // self.stride + 1 for side in reach))
        filters, channels, kernel, _ = self.weights.shape
        if channels == 1 and kernel**2 <= filters:  # torch's kernel is two to six times slower here
            taps = self.weights.flatten(1).T @ images.flatten(2)
            spread = functional.fold(taps, self.image, kernel, 1, self.padding, self.stride)
        else:
            unread = [side % self.stride for side in reach]
            spread = torch.conv_transpose2d(images, self.weights, None, self.stride, self.padding, unread)
        return spread.view(*on_z.shape[:-1], -1)


@dataclass(frozen=True)
class Pooled:
    """One row of weights, with a position for each variable in order. Padding reads place `source_size`."""

    source: int
    weights: Tensor
    reads: Tensor
    source_size: int

    def forward(self, a: Tensor) -> Tensor:
        taps = functional.pad(a, (0, 1)).gather(-1, self.reads.flatten().expand(*a.shape[:-1], -1))
        return (self.weights @ taps.view(*a.shape[:-1], *self.reads.shape))[..., 0, :]

    def backward(self, on_z: Tensor) -> Tensor:
        shares = (on_z[..., None, :] * self.weights.T).flatten(-2)
        sums = on_z.new_zeros(*on_z.shape[:-1], self.source_size + 1)
        return sums.scatter_add_(-1, self.reads.flatten().expand(shares.shape), shares)[..., :-1]


@dataclass(frozen=True)
class Windowed:
    """Any checker `Term`. Padding reads place `source_size`."""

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

    def matrix(self) -> Tensor:
        places = self.writes[:, None] * (self.source_size + 1) + self.reads[None]
        matrix = self.weights.new_zeros(self.size * (self.source_size + 1))
        matrix.index_add_(0, places.flatten(), self.weights[..., None].expand(places.shape).flatten())
        return matrix.view(self.size, -1)[:, :-1].contiguous()


def _windowed(matrix: Tensor, values: Tensor, gather: Tensor, scatter: Tensor, size: int) -> Tensor:
    rows = values.reshape(-1, values.shape[-1])
    out = rows.new_empty(len(rows), size)
    step = WINDOW_ENTRIES // max(gather.numel(), scatter.numel()) + 1 if rows.is_cpu else len(rows) + 1
    for start in range(0, len(rows), step):
        columns = functional.pad(rows[start : start + step].T, (0, 0, 0, 1)).contiguous()
        shares = matrix @ columns.index_select(0, gather.flatten()).view(len(gather), -1)
        sums = columns.new_zeros(size + 1, columns.shape[1])
        sums.index_add_(0, scatter.flatten(), shares.view(scatter.numel(), -1))
        out[start : start + step] = sums[:-1].T
    return out.view(*values.shape[:-1], size)


Map = Dense | Scaled | Shifted | RowWise | Convolution | Pooled | Windowed


def from_term(term: Term, source_size: int, size: int, like: Tensor) -> Map:
    weights = torch.from_numpy(to_floats(term.weights)).to(like).contiguous()
    in_order = np.array_equal(term.writes.ravel(), np.arange(size))
    if in_order and np.array_equal(term.reads, np.arange(source_size)[:, None]):
        return Dense(term.source, weights)
    if source_size * size > TINY_MATRIX and np.array_equal(term.reads.T.ravel(), np.arange(source_size)):
        if np.array_equal(term.writes.T.ravel(), np.arange(size)) and min(weights.shape) > 1:
            return RowWise(term.source, weights)
        before = int(term.writes[0, 0])
        if weights.numel() == 1 and source_size < size and np.array_equal(term.writes, term.reads + before):
            return Shifted(term.source, weights[0], before, size - source_size - before)
    reads = np.where(term.reads == PADDING, source_size, term.reads)
    gather, scatter = (
        torch.tensor(np.ascontiguousarray(i), device=like.device) for i in (reads, term.writes)
    )
    windowed = Windowed(term.source, weights, gather, scatter, source_size, size)
    if source_size * size <= max(SMALL_MATRIX, 4 * len(term.reads) * term.writes.size):
        return Dense(term.source, windowed.matrix())
    if in_order and source_size == size and np.array_equal(term.reads, term.writes) and weights.numel() == 1:
        return Scaled(term.source, weights[0])
    if in_order and len(weights) == 1 and reads.size <= POOL_OVERLAP * source_size:
        return Pooled(term.source, weights, gather, source_size)
    return (in_order and _as_convolution(term, source_size, weights)) or windowed


def _as_convolution(term: Term, source_size: int, weights: Tensor) -> Convolution | None:
    """Try the geometries that fit the term's sizes, and keep one whose windows are exactly the term's."""
    taps, positions = term.reads.shape
    for kernel in range(isqrt(taps), 0, -1):
        channels = taps // kernel**2
        if taps % kernel**2 or source_size % channels:
            continue
        plane = source_size // channels
        images = [(height, plane // height) for height in range(1, plane + 1) if plane % height == 0]
        for image, stride, padding in product(images, range(1, LARGEST_STRIDE + 1), range(kernel)):
            rows, columns = ((side + 2 * padding - kernel) // stride + 1 for side in image)
            if rows > 0 and rows * columns == positions:
                places = torch.from_numpy(np.arange(1.0, source_size + 1)).view(1, channels, *image)
                windows = functional.unfold(places, kernel, 1, padding, stride)[0].numpy()
                if np.array_equal(np.where(windows == 0, PADDING, windows - 1), term.reads):
                    kernels = weights.view(-1, channels, kernel, kernel)
                    return Convolution(term.source, kernels, image, stride, padding)
    return None
