"""Hidden counterexamples: a spike on a convex hill, whose slopes lead to the corners of the box."""

from functools import partial

import numpy as np
from flint import fmpq

from ..doubles import to_float
from .draws import Case, Draw, Layers, Variant, function_of, highest_corner, power_below
from .formulas import at_least, box
from .models import dense_model

STEEPNESS = 64  # the spike's foot lies within 1/64 of its tip, in the sum of the distances


def _spike(draw: Draw, tilted: bool = False, two_outputs: bool = False) -> Case:
    """The tip is 1 above the highest corner. The spike is steeper than the hill, so nothing is higher."""
    hill, (lower, upper) = draw.convex(), draw.corners()
    tip = draw.point(draw.inputs, -400, 400, 1024)
    alone = dense_model(hill)
    top = highest_corner(alone, lower, upper) + 1
    height = top - function_of(alone)(tip)
    slope = (abs(hill[2][0]) @ abs(hill[1][0]) @ abs(hill[0][0])).max()
    steepness = max(STEEPNESS, 2 ** int(slope).bit_length())
    # The tip's height is a float32 once the hill's share of it is rounded to one.
    rounded = fmpq((height * 256).ceil(), 256)
    top += rounded - height

    sides = np.vstack([np.eye(draw.inputs), *([draw.weights(2, draw.inputs)] if tilted else [])])
    sides = np.vstack([sides, -sides])
    spike: Layers = [
        (sides, -sides @ [to_float(value) for value in tip]),
        (np.full((1, len(sides)), -steepness), np.ones(1)),
        (np.array([[to_float(rounded)]]), np.zeros(1)),
    ]
    layers = _shuffled(draw, _summed(hill, spike))
    margin = draw.signed(fmpq(1, 2))
    if not two_outputs:
        return Case(dense_model(layers), [*box(lower, upper), at_least("Y_0", top - margin)], margin)
    grid = power_below(abs(top) + 1) / 2**12
    threshold = ((top - margin) / grid).floor() * grid
    weights, bias = layers[-1]
    layers[-1] = np.vstack([weights / 2, -weights / 2]), np.array([bias[0], to_float(threshold)])
    return Case(dense_model(layers), [*box(lower, upper), (">=", "Y_0", "Y_1")], top - threshold)


def _summed(first: Layers, second: Layers) -> Layers:
    """Two networks with two hidden layers, side by side."""
    (a, b, c), (d, e, f) = first, second
    middle = np.block([[b[0], np.zeros((len(b[0]), len(d[0])))], [np.zeros((len(e[0]), len(a[0]))), e[0]]])
    return [
        (np.vstack([a[0], d[0]]), np.append(a[1], d[1])),
        (middle, np.append(b[1], e[1])),
        (np.hstack([c[0], f[0]]), c[1] + f[1]),
    ]


def _shuffled(draw: Draw, layers: Layers) -> Layers:
    layers = list(layers)
    for k in range(len(layers) - 1):
        (weights, bias), (after, later) = layers[k : k + 2]
        order = draw.sample(range(len(bias)), len(bias))
        layers[k : k + 2] = (weights[order], bias[order]), (after[:, order], later)
    return layers


VARIANTS: dict[str, Variant] = {
    "spike": _spike,
    "tilted-spike": partial(_spike, tilted=True),
    "two-classes": partial(_spike, two_outputs=True),
}
