"""The ONNX operators that make curves, and BatchNormalization. See `operators` for the conventions."""

from flint import fmpq

from . import limits
from .affine import Affine, Builder, drifted, scale
from .curves import Curve
from .exact import ONE, Exact
from .operators import Value, fixed, from_attribute, real

EPSILON = fmpq(2748779, 2**38)  # the float32 nearest to 1e-5


def sigmoid(graph: Builder, x: Value, /) -> Value:
    return graph.curve(real(x), Curve("sigmoid"))


def tanh(graph: Builder, x: Value, /) -> Value:
    return graph.curve(real(x), Curve("tanh"))


def atan(graph: Builder, x: Value, /) -> Value:
    return graph.curve(real(x), Curve("atan"))


def pow_(graph: Builder, x: Value, y: Value, /) -> Value:
    given = fixed(y, "the exponent").offset.rationals() if isinstance(y, Affine) else y.ravel().tolist()
    n = fmpq(given[0])
    if len(set(given)) > 1 or n.q != 1 or abs(n) > limits.POWER:
        raise ValueError(f"the exponent must be one integer, from -{limits.POWER} to {limits.POWER}")
    x, _ = graph.together(real(x), Affine(y.shape, Exact.zeros(len(given))))
    if n == 0:
        return Affine(x.shape, Exact.zeros(x.size) + ONE)
    return x if n == 1 else graph.curve(x, Curve("power", int(n.p)))


def batch_normalization(
    graph: Builder, x: Value, gain: Value, bias: Value, mean: Value, variance: Value, /,
    *, epsilon: object = None, **for_training: object,
) -> Value:  # fmt: skip
    """(x - mean) * gain / sqrt(variance + epsilon) + bias, by channel. The root is rounded if it must be."""
    parts = [graph.factor(fixed(each, "each parameter")) for each in (gain, bias, mean, variance)]
    if len(x.shape) < 2 or any(part.shape != x.shape[1:2] for part in parts):
        raise ValueError(f"shape {x.shape} needs parameters with one entry for each channel")
    gains, biases, means, variances = (part.offset for part in parts)
    added = Exact.of([EPSILON]) if epsilon is None else graph.factor(from_attribute(epsilon)).offset
    roots, exact = zip(*map(_inverse_root, (variances + added).rationals()), strict=True)
    by_channel = (-1, *[1] * (len(x.shape) - 2))
    graph.factor(Affine(parts[0].shape, Exact.of(roots)))
    factors = gains * Exact.of(roots)

    def spread(values: Exact) -> Affine:
        return graph.reindex(Affine(parts[0].shape, values), parts[0].index.reshape(by_channel))

    scaled = graph.scale_channels(graph.factor(real(x)), factors)
    centred = graph.add(drifted(scaled, 0), drifted(scale(spread(means * factors), -ONE), 0))
    return graph.sum(graph.approximate(centred, all(exact)), spread(biases))


def _inverse_root(value: fmpq) -> tuple[fmpq, bool]:
    """r with r <= 1 / sqrt(value) <= r * (1 + 2^-64), and whether it is exact."""
    if value <= 0:
        raise ValueError("variance + epsilon must be positive")
    if (value.p * value.q).is_square():
        return fmpq(value.q, (value.p * value.q).isqrt()), True
    grid = Builder.digits + max(value.p.bit_length() - value.q.bit_length() + 2, 0) // 2 + 1
    return fmpq((4**grid / value).floor().isqrt(), 2**grid), False
