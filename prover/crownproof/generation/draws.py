"""Random parts of instances. Their numbers are short binary fractions, which floats hold exactly."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import prod
from random import Random

import numpy as np
import onnx
from flint import fmpq

from crownproof_check.exact import Array

from .formulas import Form, Point
from .models import network_of, outputs_at
from .options import SIZES, Size

Layers = list[tuple[Array, Array]]


@dataclass(frozen=True)
class Case:
    """`margin` is the greatest slack of the conditions on outputs, over the input set; None if that is empty.

    The slack of an `and` is the least of its parts', and that of an `or` the greatest.
    """

    model: onnx.ModelProto
    assertions: list[Form]
    margin: fmpq | None
    plain: bool = True  # only the forms of the competition's queries
    differs_in_float32: bool = False


class Draw(Random):
    """Twins get the same seed, so they differ only in `sat`."""

    def __init__(self, seed: str, size: Size, sat: bool) -> None:
        super().__init__(seed)
        self.inputs, self.width, self.sat = size.inputs, size.width, sat

    def signed(self, distance: fmpq) -> fmpq:
        """The margin of this twin."""
        return distance if self.sat else -distance

    def weights(self, *shape: int) -> Array:
        """Eighths from -1 to 1, none of them zero."""
        eighths = [self.randint(1, 8) * self.choice((-1, 1)) for _ in range(prod(shape))]
        return np.array([each / 8 for each in eighths]).reshape(shape)

    def point(self, count: int, low: int, high: int, unit: int = 8) -> list[fmpq]:
        return [fmpq(self.randint(low, high), unit) for _ in range(count)]

    def corners(self) -> tuple[Point, Point]:
        """Of a box that holds [-1/2, 1/2] on each side."""
        return self.point(self.inputs, -8, -4), self.point(self.inputs, 4, 8)

    def convex(self) -> Layers:
        """Two hidden layers. No weight after the first layer is negative, so the output is convex."""
        n, scale = self.width, 2 ** (self.width.bit_length() - 2)
        return [
            (self.weights(n, self.inputs), self.weights(n) / 2),
            (abs(self.weights(n, n)) / scale, -abs(self.weights(n))),
            (abs(self.weights(1, n)) / scale, self.weights(1)),
        ]

    def increasing(self) -> Layers:
        """One hidden layer, whose first neuron is always active, so that the output grows with each input."""
        bias = self.weights(self.width) / 2
        bias[0] = self.inputs
        return [
            (abs(self.weights(self.width, self.inputs)), bias),
            (abs(self.weights(1, self.width)), self.weights(1)),
        ]


Variant = Callable[[Draw], Case]


def always_small(variant: Variant) -> Variant:
    """For one that is about numbers or syntax, which more neurons only make slow to certify."""

    def capped(draw: Draw) -> Case:
        draw.inputs, draw.width = SIZES["small"]
        return variant(draw)

    return capped


def function_of(model: onnx.ModelProto) -> Callable[[Point], fmpq]:
    """The first output, exactly."""
    network = network_of(model)
    return lambda point: outputs_at(network, point)[0]


def highest_corner(model: onnx.ModelProto, lower: Point, upper: Point) -> fmpq:
    """Where the first output is convex, this is its maximum."""
    return max(map(function_of(model), product(*zip(lower, upper, strict=True))))


def power_below(value: fmpq) -> fmpq:
    """The greatest power of two that is not above this positive number."""
    power = fmpq(2) ** (value.p.bit_length() - value.q.bit_length())
    return power if power <= value else power / 2
