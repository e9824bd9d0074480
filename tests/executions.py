"""Runs a model in float32 with numpy, in a chosen order of summation. It shares no code with the reader.

A sum stays a stack of exact summands until something other than an addition needs its value.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from onnx.helper import get_attribute_value
from torch.nn import functional as F


def by_key(key):
    def order(summands, add):
        return reduce(add, np.take_along_axis(summands, key(summands).argsort(0, kind="stable"), 0))

    return order


def pairwise(summands, add):
    half = len(summands) // 2
    return add(pairwise(summands[:half], add), pairwise(summands[half:], add)) if half else summands[0]


ORDERS = {
    "forwards": lambda summands, add: reduce(add, summands),
    "backwards": lambda summands, add: reduce(add, summands[::-1]),
    "small first": by_key(np.abs),
    "large first": by_key(lambda summands: -np.abs(summands)),
    "cancelling last": by_key(np.negative),
    "pairwise": pairwise,
}


@dataclass(frozen=True)
class Execution:
    """By default, the one that FLOAT32.md fixes for witnesses."""

    order: str = "forwards"
    chained: bool = False  # Adds and Subs join the sums that they follow
    fused: bool = False  # products are not rounded, and a division multiplies by the reciprocal
    flushed: bool = False

    def round(self, values):
        values = np.asarray(values).astype(np.float32).astype(np.float64)
        return values * (np.abs(values) >= 2.0**-126) if self.flushed else values

    def total(self, summands):
        return self.round(ORDERS[self.order](summands, lambda a, b: self.round(a + b)))

    def products(self, values):
        return np.array(values) if self.fused else self.round(values)

    def quotients(self, x, y):
        return self.products(x * self.round(1 / y)) if self.fused else self.round(x / y)

    def joined(self, *stacks):
        stacks = stacks if self.chained else [self.total(stack)[None] for stack in stacks]
        return np.stack(np.broadcast_arrays(*(summand for stack in stacks for summand in stack)))

    def run(self, nodes, tensors):
        stacks = {
            name: array[None] if array.dtype.kind == "i" else self.round(array)[None]
            for name, array in tensors.items()
        }
        for node in nodes:
            given = {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}
            stacks[node.output[0]] = self.apply(node.op_type, [stacks[name] for name in node.input], **given)
        return self.total(stacks["y"])

    def apply(self, operator, stacks, **given):
        x, *rest = map(self.total, stacks)
        match operator:
            case "Add" | "Sum":
                return self.joined(*stacks)
            case "Sub":
                return self.joined(stacks[0], -stacks[1])
            case "Mul":
                return self.products(x * rest[0])[None]
            case "Div":
                return self.quotients(x, rest[0])[None]
            case "Reciprocal":
                return self.round(1 / x)[None]
            case "MatMul":
                return self.products(x.T[:, :, None] * rest[0][:, None, :])
            case "Gemm":
                product = self.apply("MatMul", stacks[:2])
                product = self.products(
                    (product if self.chained else self.total(product)[None]) * given["alpha"]
                )
                return self.joined(product, self.products(rest[1] * given["beta"])[None])
            case "Conv" | "ConvTranspose":
                return self.joined(
                    self.products(taps(operator, x, rest[0], **given)), stacks[2][..., None, None]
                )
            case "AveragePool":
                return self.quotients(windows(x, given["kernel_shape"]), np.prod(given["kernel_shape"]))
            case "ReduceMean":
                return self.quotients(self.total(x.T[..., None]), x.shape[1])[None]
            case "ReduceSum":
                return x.reshape(-1, 1, 1)
            case "BatchNormalization":
                gain, bias, mean, variance = rest
                factor = self.round(
                    gain * self.round(1 / self.round(self.round(variance + given["epsilon"]) ** 0.5))
                )
                return self.joined(
                    *(self.products(each)[None] for each in (x * factor, -mean * factor, bias))
                )
            case "LeakyRelu" | "PRelu":
                return np.where(x < 0, self.products(x * (rest[0] if rest else given["alpha"])), x)[None]
            case "MaxPool":
                return windows(x, given["kernel_shape"]).max(0)[None]
        selections = {
            "Relu": lambda x: x.clip(0),
            "Abs": np.abs,
            "Max": np.maximum,
            "Min": np.minimum,
            "Clip": np.clip,
        }
        return selections[operator](x, *rest)[None]


def windows(x, kernel):
    view = np.lib.stride_tricks.sliding_window_view(x, kernel, (2, 3))
    return np.moveaxis(view.reshape(*view.shape[:4], -1), -1, 0)


def taps(operator, x, w, strides):
    """The exact products for each input channel and tap: torch convolves with that part of w alone."""
    convolve, channels = (F.conv2d, 1) if operator == "Conv" else (F.conv_transpose2d, 0)
    shape = [1 if axis == 1 - channels else n for axis, n in enumerate(w.shape)]
    masks = np.eye(np.prod(shape)).reshape(-1, *shape)
    return np.array(
        [convolve(torch.tensor(x), torch.tensor(w * mask), stride=strides).numpy() for mask in masks]
    )
