"""Resize and Upsample to the nearest entry, which are re-indexings. See `operators` for the conventions.

Runtimes find the places in floats. A model is refused if their rounding could change one.
"""

from collections.abc import Callable, Sequence

import numpy as np
from flint import fmpq, fmpz

from . import limits
from .affine import Builder, within_limit
from .operators import Value, distinct_axes, fixed, from_attribute, integers, move
from .rounding import DIGITS, nearest_number

HALF, SLACK = fmpq(1, 2), fmpq(1, 2**20)  # the slack is a share, worth 16 roundings
# Where entry i of m lies among the n that it is taken from, at scale s.
PLACES: dict[bytes, Callable[[int, int, int, fmpq], fmpq]] = {
    b"align_corners": lambda i, m, n, s: fmpq(i * (n - 1), max(m - 1, 1)),
    b"asymmetric": lambda i, m, n, s: i / s,
    b"half_pixel": lambda i, m, n, s: (i + HALF) / s - HALF,
    b"pytorch_half_pixel": lambda i, m, n, s: ((i + HALF) / s - HALF) * int(m > 1),
}
NEAREST: dict[bytes, Callable[[fmpq], fmpz]] = {
    b"ceil": lambda place: place.ceil(),
    b"floor": lambda place: place.floor(),
    b"round_prefer_ceil": lambda place: (place + HALF).floor(),
    b"round_prefer_floor": lambda place: (place - HALF).ceil(),
}


def upsample(
    graph: Builder, x: Value, given: Value | None = None, /, *, mode: bytes = b"", scales: object = None
) -> Value:
    factors = fixed(from_attribute(scales) if given is None else given, "scales")
    if min(factors.offset.rationals()) < 1:
        raise ValueError("runtimes disagree on scales below 1 before opset 11")
    return resize(
        graph, x, None, factors, coordinate_transformation_mode=b"asymmetric", nearest_mode=b"floor"
    )


def resize(
    graph: Builder, x: Value, region: Value | None = None, scales: Value | None = None,
    sizes: Value | None = None, /,
    *, axes: Sequence[int] = (), coordinate_transformation_mode: bytes = b"half_pixel",
    nearest_mode: bytes = b"round_prefer_floor", **for_other_modes: object,
) -> Value:  # fmt: skip
    chosen, mode = distinct_axes(x, axes or range(len(x.shape))), coordinate_transformation_mode
    factors = fixed(scales, "scales").offset.rationals() if scales is not None and scales.size else []
    lengths = [] if sizes is None else list(map(fmpq, integers(sizes)))
    if sorted([len(factors), len(lengths)]) != [0, len(chosen)] or min(factors or lengths) <= 0:
        raise ValueError("either scales or sizes must be given, with a positive entry for each axis")
    factors = factors or [m / x.shape[axis] for axis, m in zip(chosen, lengths, strict=True)]
    by_axis = dict(zip(chosen, factors, strict=True))
    scaled = [(n, by_axis.get(axis, fmpq(1))) for axis, n in enumerate(x.shape)]
    within_limit([max(int((n * s).floor()), 1) for n, s in scaled])
    picks = [_picks(n, s, mode, nearest_mode) for n, s in scaled]
    return move(graph, x, lambda i: i[np.ix_(*picks)])


def _picks(n: int, scale: fmpq, mode: bytes, rounding: bytes) -> Sequence[int]:
    """The entry that each one along an axis is taken from."""
    if scale == 1:
        return range(n)
    if (m := int((n * scale).floor())) > limits.RESIZED:
        raise ValueError(f"an axis of {m:,} entries is over the limit of {limits.RESIZED:,} for resizing")
    if m != n * scale and (mode == b"align_corners" or m in (0, 1, n) or n * scale * (1 + SLACK) >= m + 1):
        raise ValueError(f"runtimes disagree on the scale for an axis of {n} entries; give sizes instead")
    exact, picks = m * n < 2**DIGITS and nearest_number(scale) == scale, []
    for i in range(m):
        place = PLACES[mode](i, m, n, scale)
        low, pick, high = (
            min(max(int(NEAREST[rounding](place + side * SLACK * (abs(place) + 1))), 0), n - 1)
            for side in (-1, 0, 1)
        )
        if low != high and not (exact and place.q <= 2):
            raise ValueError(f"runtimes disagree on where entry {i} of {m} comes from, among {n}")
        picks.append(pick)
    return picks
