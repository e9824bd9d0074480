"""ONNX's arithmetic operators over the reals. The others are in `shapes` and `windows`.

Inputs are positional parameters, and attributes keyword ones. An operator raises ValueError for
anything that it does not define.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from flint import fmpq

from .affine import Affine, Builder, indices, scale, within_limit
from .curves import Curve
from .exact import ONE, Array, Exact

Value = Affine | Array  # integer and boolean tensors stay numpy arrays: they only describe shapes


def from_floats(array: Array) -> Affine:
    """The exact values of stored floats, taken from their bits."""
    if array.size == 0:
        raise ValueError("a tensor has no entries")
    digits, width = np.finfo(array.dtype).nmant, np.finfo(array.dtype).nexp
    stored = array.ravel().view(f"i{array.itemsize}")
    used = stored != 0  # large matrices are often mostly zeros
    bits = stored[used].astype(np.int64)
    fraction, field = bits & (2**digits - 1), (bits >> digits) & (2**width - 1)
    if (special := field == 2**width - 1).any():
        raise ValueError(f"a weight is {'NaN' if fraction[special].any() else 'infinite'}")
    mantissa = np.where(bits < 0, -1, 1) * np.where(field > 0, fraction + 2**digits, fraction)
    exponent = np.maximum(field, 1) - (2 ** (width - 1) - 1) - digits
    least = int(exponent.min(initial=0, where=mantissa != 0))
    exponent = np.where(mantissa == 0, least, exponent)
    kind = np.int64 if int(exponent.max(initial=least)) - least + digits < 62 else object
    num = np.zeros(array.size, kind)
    num[used] = mantissa.astype(kind) << (exponent - least).astype(kind)
    return Affine(array.shape, Exact(num, 2**-least))


def from_attribute(value: object) -> Affine:
    return from_floats(np.array(value, dtype=np.float64))


def real(x: Value) -> Affine:
    if not isinstance(x, Affine):
        raise ValueError(f"arithmetic on {x.dtype} tensors is not supported")
    return x


def fixed(x: Value, role: str) -> Affine:
    if real(x).terms:
        raise ValueError(f"{role} must be constant, and known exactly")
    return real(x)


def integers(x: Value | Sequence[int]) -> tuple[int, ...]:
    if isinstance(x, Affine):
        raise ValueError("shapes and axes must be constant integers")
    return tuple(int(entry) for entry in x)


def distinct_axes(x: Value, axes: Sequence[int]) -> list[int]:
    """Each axis counted from the front."""
    rank = len(x.shape)
    if not all(-rank <= axis < rank for axis in axes) or len({axis % rank for axis in axes}) < len(axes):
        raise ValueError(f"axes {list(axes)} repeat, or are out of range for shape {x.shape}")
    return [axis % rank for axis in axes]


def flag(name: str, value: int) -> bool:
    if value not in (0, 1):
        raise ValueError(f"{name} must be 0 or 1")
    return value == 1


def move(graph: Builder, x: Value, how: Callable[[Array], Array]) -> Value:
    """Re-indexing: numpy moves the indices of x's entries."""
    moved = np.asarray(how(x.index if isinstance(x, Affine) else x))
    return graph.reindex(x, moved) if isinstance(x, Affine) else moved


def add(graph: Builder, x: Value, y: Value, /) -> Value:
    return graph.sum(real(x), real(y))


def neg(graph: Builder, x: Value, /) -> Value:
    return scale(real(x), -ONE)


def sub(graph: Builder, x: Value, y: Value, /) -> Value:
    return add(graph, x, neg(graph, y))


def mul(graph: Builder, x: Value, y: Value, /) -> Value:
    return graph.product(real(x), real(y))


def div(graph: Builder, x: Value, y: Value, /) -> Value:
    """Two roundings, since a runtime may multiply by the reciprocal."""
    return graph.product(real(x), graph.curve(real(y), Curve("power", -1)), 2)


def relu(graph: Builder, x: Value, /) -> Value:
    return graph.relu(real(x))


def matmul(graph: Builder, x: Value, y: Value, /) -> Affine:
    x, y = real(x), real(y)
    left, right = x.index, y.index
    if not x.shape or not y.shape or x.shape[-1] != y.shape[-2:][0]:
        raise ValueError(f"cannot multiply shapes {x.shape} and {y.shape}")
    rows, cols = x.shape[-2:-1], y.shape[1:][-1:]  # empty for a vector
    left, right = left if rows else left[None], right if cols else right[:, None]
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    left, right = (
        np.broadcast_to(i, within_limit(batch + i.shape[-2:])).reshape(-1, *i.shape[-2:])
        for i in (left, right)
    )
    out = indices(batch + rows + cols).reshape(-1, prod(rows), prod(cols))
    if y.terms:
        x, y = y, fixed(x, "one factor")
        blocks = [(y.offset[i], j, k) for i, j, k in zip(left, right, out, strict=True)]
    else:
        blocks = [(y.offset[j.T], i.T, k.T) for i, j, k in zip(left, right, out, strict=True)]
    return graph.sums(x, blocks, batch + rows + cols)


def gemm(
    graph: Builder, x: Value, y: Value, c: Value | None = None, /,
    *, alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0,
) -> Value:  # fmt: skip
    if len(x.shape) != 2 or len(y.shape) != 2:
        raise ValueError(f"shapes {x.shape} and {y.shape} are not both matrices")
    x, y = move(graph, x, np.transpose) if transA else x, move(graph, y, np.transpose) if transB else y
    product = matmul(graph, x, y)
    if alpha != 1:  # it stays in one sum with the addend
        product = graph.rounded(scale(product, graph.factor(from_attribute(alpha)).offset))
    if c is None:
        return product
    addend = graph.broadcast(real(c), product.shape)
    return graph.sum(product, addend if beta == 1 else graph.product(addend, from_attribute(beta)))


def reduce_sum(
    graph: Builder, x: Value, given: Value | None = None, /,
    *, axes: Sequence[int] = (), keepdims: int = 1, noop_with_empty_axes: int = 0,
) -> Affine:  # fmt: skip
    x, keep, chosen = real(x), flag("keepdims", keepdims), integers(axes if given is None else given)
    if flag("noop_with_empty_axes", noop_with_empty_axes) and not chosen:
        return x
    summed = distinct_axes(x, chosen or range(len(x.shape)))
    shape = tuple(1 if axis in summed else n for axis, n in enumerate(x.shape) if keep or axis not in summed)
    reads = np.moveaxis(x.index, sorted(summed), range(len(summed))).reshape(-1, prod(shape))
    ones = Exact(np.ones((1, len(reads)), np.int64))
    return graph.sums(x, [(ones, reads, indices(shape).reshape(1, -1))], shape)


def reduce_mean(graph: Builder, x: Value, given: Value | None = None, /, **attributes: Any) -> Value:
    total = reduce_sum(graph, x, given, **attributes)
    return graph.rounded(scale(total, Exact.of([fmpq(total.size, x.size)])), 2)


def constant(graph: Builder, /, **attributes: object) -> Value:
    ((name, value),) = attributes.items()
    if name in ("value_float", "value_floats"):
        return from_attribute(value)
    if name in ("value_int", "value_ints"):
        return np.array(value, dtype=np.int64)
    if name == "value" and isinstance(value, Affine | np.ndarray):
        return value
    raise ValueError(f"attribute {name!r} is not supported")


def identity(graph: Builder, x: Value, /) -> Value:
    return x


def dropout(
    graph: Builder, x: Value, rate: Value | None = None, training: Value | None = None, /,
    *, ratio: float = 0.5, seed: int = 0,
) -> list[Value]:  # fmt: skip
    if isinstance(training, Affine) or (training is not None and training.any()):
        raise ValueError("training mode is random; export the model in evaluation mode")
    return [x, np.ones(x.shape, dtype=bool)]  # the mask keeps everything
