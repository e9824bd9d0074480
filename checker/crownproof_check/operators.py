"""ONNX's arithmetic operators over the reals. `support` lists all the others.

Inputs are positional parameters, and attributes keyword ones. An operator raises ValueError for
anything that it does not define, other than the attributes that `support` has refused.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from flint import fmpq

from .affine import Affine, Builder, indices, scale, within_limit
from .curves import Curve
from .exact import ONE, Array, Exact, Index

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
        raise ValueError(
            f"arithmetic on {x.dtype} tensors is not supported" if x.size else "a tensor has no entries"
        )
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


def whole(numbers: Array, kind: np.dtype[Any]) -> Array:
    """An integer tensor with exactly these entries."""
    span = np.iinfo(kind)
    if any(n.denominator != 1 or not span.min <= n <= span.max for n in numbers.flat):
        raise ValueError(f"a result is not a whole number in the range of {kind}")
    return np.array([int(n) for n in numbers.flat], kind).reshape(numbers.shape)


def _on_integers(x: Value, y: Value, how: Callable[[int, int], int]) -> Array:
    if isinstance(x, Affine) or isinstance(y, Affine) or x.dtype != y.dtype or x.dtype.kind not in "iu":
        kinds = ["float" if isinstance(each, Affine) else each.dtype for each in (x, y)]
        raise ValueError(f"arithmetic between {kinds[0]} and {kinds[1]} tensors is not supported")
    within_limit(np.broadcast_shapes(x.shape, y.shape))
    return whole(np.asarray(np.frompyfunc(how, 2, 1)(x.astype(object), y.astype(object)), object), x.dtype)


def move(graph: Builder, x: Value, how: Callable[[Array], Array]) -> Value:
    """Re-indexing: numpy moves the indices of x's entries."""
    moved = np.asarray(how(x.index if isinstance(x, Affine) else x))
    return graph.reindex(x, moved) if isinstance(x, Affine) else moved


def add(graph: Builder, x: Value, y: Value, /) -> Value:
    if isinstance(x, Affine) and isinstance(y, Affine):
        return graph.sum(x, y)
    return _on_integers(x, y, int.__add__)


def sum_(graph: Builder, /, *parts: Value) -> Value:
    shape = np.broadcast_shapes(*(part.shape for part in parts))  # first, so that it all stays one sum
    return reduce(graph.sum, [graph.broadcast(real(part), shape) for part in parts])


def neg(graph: Builder, x: Value, /) -> Affine:
    return scale(real(x), -ONE)


def sub(graph: Builder, x: Value, y: Value, /) -> Value:
    return add(graph, x, neg(graph, y)) if isinstance(y, Affine) else _on_integers(x, y, int.__sub__)


def mul(graph: Builder, x: Value, y: Value, /) -> Value:
    if isinstance(x, Affine) and isinstance(y, Affine):
        return graph.product(x, y)
    return _on_integers(x, y, int.__mul__)


def div(graph: Builder, x: Value, y: Value, /) -> Value:
    """Two roundings, since a runtime may multiply by the reciprocal. Integers are rounded towards 0."""
    if isinstance(x, Affine) and isinstance(y, Affine):
        return graph.product(x, graph.curve(y, Curve("power", -1)), 2)
    return _on_integers(x, y, lambda a, b: abs(a) // abs(b) * (-1 if a * b < 0 else 1))


def reciprocal(graph: Builder, x: Value, /) -> Value:
    return graph.rounded(graph.curve(real(x), Curve("power", -1)))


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
    if x.terms and y.terms:
        within_limit([*out.shape, x.shape[-1]])
        left, right = np.broadcast_arrays(
            left.transpose(2, 0, 1)[..., None], right.swapaxes(0, 1)[:, :, None]
        )
        products = graph.pairs(graph.reindex(x, left), graph.reindex(y, right))
        return _totals(graph, products, batch + rows + cols, products.index.reshape(len(left), -1))
    if y.terms:
        x, y = y, x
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


def reduction(
    x: Value, given: Value | None = None, /,
    *, axes: Sequence[int] = (), keepdims: int = 1, noop_with_empty_axes: int = 0,
) -> tuple[tuple[int, ...], Index]:  # fmt: skip
    """The result's shape, and for each of its entries a column of those of x."""
    chosen = integers(axes if given is None else given)
    gone = distinct_axes(x, chosen if chosen or noop_with_empty_axes else range(len(x.shape)))
    shape = tuple(1 if axis in gone else n for axis, n in enumerate(x.shape) if keepdims or axis not in gone)
    return shape, np.moveaxis(real(x).index, sorted(gone), range(len(gone))).reshape(-1, prod(shape))


def _totals(graph: Builder, x: Affine, shape: tuple[int, ...], reads: Index) -> Affine:
    ones = Exact(np.ones((1, len(reads)), np.int64))
    return graph.sums(x, [(ones, reads, indices(shape).reshape(1, -1))], shape)


def reduce_sum(graph: Builder, x: Value, given: Value | None = None, /, **attributes: Any) -> Affine:
    if attributes.get("noop_with_empty_axes") and (given is None or not given.size):
        return real(x)
    return _totals(graph, real(x), *reduction(x, given, **attributes))


def reduce_mean(graph: Builder, x: Value, given: Value | None = None, /, **attributes: Any) -> Value:
    total = reduce_sum(graph, x, given, **attributes)
    return graph.rounded(scale(total, Exact.of([fmpq(total.size, x.size)])), 2)


def identity(graph: Builder, x: Value, /) -> Value:
    return x


def dropout(
    graph: Builder, x: Value, rate: Value | None = None, training: Value | None = None, /,
    *, ratio: float = 0.5, seed: int = 0,
) -> list[Value]:  # fmt: skip
    if isinstance(training, Affine) or (training is not None and training.any()):
        raise ValueError("training mode is random; export the model in evaluation mode")
    return [x, np.ones(x.shape, dtype=bool)]  # the mask keeps everything
