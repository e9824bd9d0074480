"""Numbers of very different sizes: terms that cancel, that vanish in tolerances, or that are absorbed."""

from functools import partial

import numpy as np
from flint import fmpq

from .draws import Case, Draw, Variant, always_small, function_of, highest_corner
from .formulas import at_least, at_most, box
from .models import Graph, dense_model

MARGIN = fmpq(1, 4)


def _twin_neurons(draw: Draw, bits: int) -> Case:
    """Two pairs of equal neurons enter the output with large weights of opposite signs."""
    ((weights, bias), (out, offset)), (lower, upper) = draw.increasing(), draw.corners()
    rows, shifts = draw.weights(2, draw.inputs), draw.weights(2) / 4
    hidden = np.vstack([rows, weights, rows]), np.concatenate([shifts, bias, shifts])
    model = dense_model([hidden, ([[2**bits, -(2**bits), *out[0], -(2**bits), 2**bits]], offset)])
    margin = draw.signed(MARGIN)
    return Case(model, [*box(lower, upper), at_least("Y_0", function_of(model)(upper) - margin)], margin)


def _rescaled(draw: Draw, bits: int, by_inputs: bool = False) -> Case:
    """Powers of two move between layers, or from the box to the weights. Floats follow this exactly."""
    (first, second, last), (lower, upper) = draw.convex(), draw.corners()
    factor = 2.0**bits
    if by_inputs:
        lower, upper = ([side / 2**bits for side in corner] for corner in (lower, upper))
        first = first[0] * factor, first[1]
    else:
        first, second = (first[0] * factor, first[1] * factor), (second[0] / factor, second[1])
    model, margin = dense_model([first, second, last]), draw.signed(MARGIN)
    top = highest_corner(model, lower, upper)
    return Case(model, [*box(lower, upper), at_least("Y_0", top - margin)], margin)


def _absorbed(draw: Draw, bits: int) -> Case:
    """relu(f + 2^bits) - 2^bits is f over the reals, where it lies above 1, and 0 in float32."""
    (hidden, (out, _)), (lower, upper) = draw.increasing(), draw.corners()
    graph = Graph(1, draw.inputs)
    value, large = graph.dense("x", [hidden, (out, [1])]), graph.constant([2.0**bits])
    graph.add("Sub", graph.add("Relu", graph.add("Add", value, large)), large)
    model = graph.model()
    low, high = map(function_of(model), (lower, upper))
    atom = at_least("Y_0", high - MARGIN) if draw.sat else at_most("Y_0", low - MARGIN)
    return Case(model, [*box(lower, upper), atom], draw.signed(MARGIN), differs_in_float32=True)


_VARIANTS: dict[str, Variant] = {
    "twin-neurons": partial(_twin_neurons, bits=10),
    "tiny-neurons": partial(_rescaled, bits=-24),
    "narrow-box": partial(_rescaled, bits=24, by_inputs=True),
    "absorbed-in-float32": partial(_absorbed, bits=34),
    "huge-neurons": partial(_rescaled, bits=36),
    "huge-twin-neurons": partial(_twin_neurons, bits=24),
    "absorbed-in-float64": partial(_absorbed, bits=63),
}
VARIANTS = {name: always_small(variant) for name, variant in _VARIANTS.items()}
