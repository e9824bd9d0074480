"""The ONNX operators that make constants, or choose by them. See `operators` for the conventions."""

import numpy as np
from onnx import helper

from .affine import Affine, Builder, within_limit
from .exact import ZERO, Array, Exact
from .network import PADDING
from .operators import Value, fixed, from_attribute, integers, move, real, whole
from .rounding import DIGITS
from .shapes import expand


def constant(graph: Builder, /, **attributes: Value) -> Value:
    ((name, value),) = attributes.items()
    if name.startswith("value_float"):
        return from_attribute(value)
    return np.array(value, dtype=np.int64) if name.startswith("value_int") else value


def constant_of_shape(graph: Builder, shape: Value, /, *, value: Value | None = None) -> Value:
    entry = Affine((), ZERO) if value is None else move(graph, value, lambda i: i.reshape(()))
    return expand(graph, entry, np.array(integers(shape), np.int64))


def shape_(graph: Builder, x: Value, /, *, start: int = 0, end: int | None = None) -> Value:
    return np.array(x.shape[start:end], np.int64)


def cast(graph: Builder, x: Value, /, *, to: int, **for_float8: object) -> Value:
    return cast_like(graph, x, np.zeros(0, helper.tensor_dtype_to_np_dtype(to)))


def cast_like(graph: Builder, x: Value, like: Value, /, **for_float8: object) -> Value:
    """Only a cast to bool may change a value. Over the reals, float32 and float64 are one type."""
    if not isinstance(like, Affine) and like.dtype.kind != "f":
        return np.asarray(_entries(x) != 0) if like.dtype == bool else whole(_entries(x), like.dtype)
    if isinstance(x, Affine):
        return x
    if not x.size or np.any(abs(_entries(x)) > 2**DIGITS):
        raise ValueError("a tensor has no entries, or an integer that is too large for an exact cast")
    return Affine(x.shape, Exact(x.astype(np.int64).ravel()))


def _entries(x: Value) -> Array:
    if isinstance(x, Affine):
        return np.array(fixed(x, "the operand").offset.rationals(), object).reshape(x.shape)
    return x.astype(object)


def equal(graph: Builder, x: Value, y: Value, /) -> Value:
    within_limit(np.broadcast_shapes(x.shape, y.shape))
    return np.asarray(_entries(x) == _entries(y))


def where(graph: Builder, condition: Value, x: Value, y: Value, /) -> Value:
    if isinstance(condition, Affine) or condition.dtype != bool:
        raise ValueError("the condition must be constant and boolean")
    shape = within_limit(np.broadcast_shapes(condition.shape, x.shape, y.shape))
    if not isinstance(x, Affine) and not isinstance(y, Affine):
        return np.where(condition, x, y)
    mask = np.broadcast_to(condition, shape)
    parts = [
        graph.reindex(v, np.where(at, v.index, PADDING)) for v, at in ((real(x), mask), (real(y), ~mask))
    ]
    return graph.add(*parts)
