"""ONNX operators over the reals. Inputs are positional parameters, and attributes keyword ones.

An operator raises ValueError for anything that it does not define.
"""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .affine import Affine, Builder, indices, scale, within_limit
from .exact import ONE, Array, Exact
from .network import PADDING

Value = Affine | Array  # integer and boolean tensors stay numpy arrays: they only describe shapes


def from_floats(array: Array) -> Affine:
    """The exact values of stored floats, taken from their bits."""
    if array.size == 0:
        raise ValueError("a tensor has no entries")
    digits, width = np.finfo(array.dtype).nmant, np.finfo(array.dtype).nexp
    bits = array.ravel().view(f"i{array.itemsize}").astype(np.int64)
    fraction, field = bits & (2**digits - 1), (bits >> digits) & (2**width - 1)
    if (special := field == 2**width - 1).any():
        raise ValueError(f"a weight is {'NaN' if fraction[special].any() else 'infinite'}")
    mantissa = np.where(bits < 0, -1, 1) * np.where(field > 0, fraction + 2**digits, fraction)
    exponent = np.maximum(field, 1) - (2 ** (width - 1) - 1) - digits
    least = int(exponent.min(initial=0, where=mantissa != 0))
    exponent = np.where(mantissa == 0, least, exponent)
    kind = np.int64 if int(exponent.max()) - least + digits < 62 else object
    return Affine(array.shape, Exact(mantissa.astype(kind) << (exponent - least).astype(kind), 2**-least))


def _real(x: Value) -> Affine:
    if not isinstance(x, Affine):
        raise ValueError(f"arithmetic on {x.dtype} tensors is not supported")
    return x


def _constant(x: Value, role: str) -> Affine:
    if _real(x).terms:
        raise ValueError(f"{role} must be constant")
    return _real(x)


def _integers(x: Value | Sequence[int]) -> tuple[int, ...]:
    if isinstance(x, Affine):
        raise ValueError("shapes and axes must be constant integers")
    return tuple(int(entry) for entry in x)


def _move(graph: Builder, x: Value, move: Callable[[Array], Array]) -> Value:
    return graph.reindex(x, move(x.index)) if isinstance(x, Affine) else move(x)


def add(graph: Builder, x: Value, y: Value, /) -> Value:
    return graph.add(_real(x), _real(y))


def sub(graph: Builder, x: Value, y: Value, /) -> Value:
    return graph.add(_real(x), scale(_real(y), -ONE))


def mul(graph: Builder, x: Value, y: Value, /) -> Value:
    if _real(y).terms:
        x, y = y, x
    return graph.multiply(_real(x), _constant(y, "one factor"))


def div(graph: Builder, x: Value, y: Value, /) -> Value:
    divisors = _constant(y, "the divisor").offset.rationals()
    if not all(divisors):
        raise ValueError("division by zero")
    return graph.multiply(_real(x), Affine(y.shape, Exact.of([1 / divisor for divisor in divisors])))


def relu(graph: Builder, x: Value, /) -> Value:
    return graph.relu(_real(x))


def matmul(graph: Builder, x: Value, y: Value, /) -> Affine:
    x, y = _real(x), _real(y)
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
        x, y = y, _constant(x, "one factor")
        blocks = [(y.offset[i], j, k) for i, j, k in zip(left, right, out, strict=True)]
    else:
        blocks = [(y.offset[j.T], i.T, k.T) for i, j, k in zip(left, right, out, strict=True)]
    return graph.linear(x, blocks, batch + rows + cols)


def gemm(
    graph: Builder, x: Value, y: Value, c: Value | None = None, /,
    *, alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0,
) -> Value:  # fmt: skip
    if len(x.shape) != 2 or len(y.shape) != 2:
        raise ValueError(f"shapes {x.shape} and {y.shape} are not both matrices")
    product = matmul(graph, transpose(graph, x) if transA else x, transpose(graph, y) if transB else y)
    product = scale(product, from_floats(np.array(alpha)).offset)
    if c is None:
        return product
    addend = graph.broadcast(_real(c), product.shape)
    return graph.add(product, scale(addend, from_floats(np.array(beta)).offset))


def conv(
    graph: Builder, x: Value, w: Value, b: Value | None = None, /,
    *, auto_pad: bytes = b"NOTSET", dilations: Sequence[int] = (), group: int = 1,
    kernel_shape: Sequence[int] = (), pads: Sequence[int] = (), strides: Sequence[int] = (),
) -> Value:  # fmt: skip
    x, w = _real(x), _constant(w, "the kernel")
    rank, kernel = len(x.shape) - 2, w.shape[2:]
    if rank < 1 or len(kernel) != rank or tuple(kernel_shape or kernel) != kernel:
        raise ValueError(f"a kernel of shape {w.shape} does not fit shape {x.shape} or kernel_shape")
    if group < 1 or x.shape[1] != w.shape[1] * group or w.shape[0] % group:
        raise ValueError(f"shapes {x.shape} and {w.shape} do not make {group} group(s)")
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    if len(strides) != rank or min(*strides, *dilations) < 1:
        raise ValueError("strides and dilations must be positive, one for each axis")
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]

    padding = _padding(auto_pad, pads, x.shape[2:], spans, strides)
    within_limit([*x.shape[:2], *(n + sum(pad) for n, pad in zip(x.shape[2:], padding, strict=True))])
    padded = np.pad(x.index, [(0, 0), (0, 0), *padding], constant_values=PADDING)
    windows = sliding_window_view(padded, spans, axis=tuple(range(2, 2 + rank)))
    windows = windows[:, :, *(slice(None, None, step) for step in (*strides, *dilations))]
    shape = (x.shape[0], w.shape[0], *windows.shape[2 : 2 + rank])
    within_limit(windows.shape)
    # From (image, channel, pixel..., tap...) to (channel, tap..., image, pixel...).
    reads = np.moveaxis(windows, [1, *range(-rank, 0)], range(rank + 1)).reshape(group, prod(w.shape[1:]), -1)
    writes = indices(shape).swapaxes(0, 1).reshape(group, w.shape[0] // group, -1)
    weights = w.offset.reshape(group, w.shape[0] // group, -1)
    result = graph.linear(x, [(weights[g], reads[g], writes[g]) for g in range(group)], shape)
    if b is None:
        return result
    if b.shape != w.shape[:1]:
        raise ValueError(f"the bias has shape {b.shape}, not {w.shape[:1]}")
    return add(graph, result, _move(graph, b, lambda i: i.reshape(-1, *[1] * rank)))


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


def flatten(graph: Builder, x: Value, /, *, axis: int = 1) -> Value:
    if abs(axis) > len(x.shape):
        raise ValueError(f"axis {axis} is out of range")
    return _move(graph, x, lambda i: i.reshape(prod(x.shape[:axis]), -1))


def reshape(graph: Builder, x: Value, shape: Value, /, *, allowzero: int = 0) -> Value:
    sizes = [x.shape[axis] if n == 0 and not allowzero else n for axis, n in enumerate(_integers(shape))]
    if any(n < -1 for n in sizes):
        raise ValueError(f"{sizes} is not a shape")
    return _move(graph, x, lambda i: i.reshape(sizes))


def transpose(graph: Builder, x: Value, /, *, perm: Sequence[int] | None = None) -> Value:
    return _move(graph, x, lambda i: i.transpose(perm))


def squeeze(
    graph: Builder, x: Value, given: Value | None = None, /, *, axes: Sequence[int] | None = None
) -> Value:
    chosen = axes if given is None else given
    if chosen is not None and not _integers(chosen):
        raise ValueError("runtimes disagree on an empty list of axes")
    return _move(graph, x, lambda i: i.squeeze(None if chosen is None else _integers(chosen)))


def unsqueeze(graph: Builder, x: Value, given: Value | None = None, /, *, axes: Sequence[int] = ()) -> Value:
    return _move(graph, x, lambda i: np.expand_dims(i, _integers(axes if given is None else given)))


def constant(graph: Builder, /, **attributes: object) -> Value:
    ((name, value),) = attributes.items()
    if name in ("value_float", "value_floats"):
        return from_floats(np.array(value, dtype=np.float64))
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
) -> Value:  # fmt: skip
    if isinstance(training, Affine) or (training is not None and training.any()):
        raise ValueError("training mode is random; export the model in evaluation mode")
    return x


OPERATORS: dict[str, Callable[..., Value]] = {
    "Add": add,
    "Constant": constant,
    "Conv": conv,
    "Div": div,
    "Dropout": dropout,
    "Flatten": flatten,
    "Gemm": gemm,
    "Identity": identity,
    "MatMul": matmul,
    "Mul": mul,
    "Relu": relu,
    "Reshape": reshape,
    "Squeeze": squeeze,
    "Sub": sub,
    "Transpose": transpose,
    "Unsqueeze": unsqueeze,
}
