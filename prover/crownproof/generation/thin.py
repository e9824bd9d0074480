"""Thin margins: a threshold just beside an optimum that is known exactly, or on it."""

from collections.abc import Callable
from functools import partial

import numpy as np
import onnx
from flint import fmpq

from ..doubles import to_float
from .draws import Case, Draw, Variant, highest_corner
from .formulas import Form, at_least, box, number
from .models import dense_model

BENDS = 3  # directions in which the ridge falls away

Landscape = tuple[onnx.ModelProto, list[Form], fmpq]  # the model, the box, and the maximum of Y_0 there


def _corner(draw: Draw) -> Landscape:
    model, (lower, upper) = dense_model(draw.convex()), draw.corners()
    return model, box(lower, upper), highest_corner(model, lower, upper)


def _ridge(draw: Draw) -> Landscape:
    """Y_0 is the top less ReLUs that all vanish along a ridge through the box.

    One of them is also added, and taken away again, so that no single bound shows the maximum.
    """
    peak, top = draw.point(draw.inputs, -24, 24, 64), draw.point(1, -16, 16)[0]
    rows = draw.weights(BENDS, draw.inputs)
    rows = np.vstack([rows, -rows.sum(0), rows[0]])
    costs = np.append(-abs(draw.weights(BENDS + 1)), 1 / 2)
    costs[0] -= 1 / 2
    hidden = rows, -rows @ [to_float(value) for value in peak]
    return dense_model([hidden, ([costs], [to_float(top)])]), box(*draw.corners()), top


def _near(draw: Draw, landscape: Callable[[Draw], Landscape], digits: int) -> Case:
    model, bounds, top = landscape(draw)
    margin = draw.signed(fmpq(1, 10**digits))
    return Case(model, [*bounds, at_least("Y_0", top - margin)], margin)


def _touching(draw: Draw, landscape: Callable[[Draw], Landscape]) -> Case:
    model, bounds, top = landscape(draw)
    return Case(model, [*bounds, (">=" if draw.sat else ">", "Y_0", number(top))], fmpq(0), plain=draw.sat)


def _open_box(draw: Draw) -> Case:
    """The output reaches its threshold only at a corner that the strict bound leaves out."""
    model, (lower, upper) = dense_model(draw.increasing()), draw.corners()
    bounds = [("<=" if draw.sat else "<", "X_0", number(upper[0])), *box(lower, upper)[1:]]
    top = highest_corner(model, lower, upper)
    return Case(model, [*bounds, at_least("Y_0", top)], fmpq(0), plain=draw.sat)


VARIANTS: dict[str, Variant] = {
    "corner-1e-2": partial(_near, landscape=_corner, digits=2),
    "ridge-1e-2": partial(_near, landscape=_ridge, digits=2),
    "corner-strict": partial(_touching, landscape=_corner),
    "corner-1e-3": partial(_near, landscape=_corner, digits=3),
    "ridge-1e-3": partial(_near, landscape=_ridge, digits=3),
    "ridge-1e-6": partial(_near, landscape=_ridge, digits=6),
    "corner-1e-4": partial(_near, landscape=_corner, digits=4),
    "ridge-strict": partial(_touching, landscape=_ridge),
    "corner-1e-9": partial(_near, landscape=_corner, digits=9),
    "open-box": _open_box,
    "ridge-1e-12": partial(_near, landscape=_ridge, digits=12),
}
