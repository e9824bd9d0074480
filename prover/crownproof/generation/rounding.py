"""A bound on how far a model's outputs in float32 lie from those over the reals.

With k roundings on the way, each of relative size u at most, the error is at most k u / (1 - k u) times
what the model gives when nothing cancels: the standard bound for sums in any order, barring underflow.
"""

from copy import deepcopy
from math import prod

import onnx
from flint import fmpq
from onnx import numpy_helper

from crownproof_check.onnx_reader import FLOATS
from crownproof_check.query import Query

from .models import constants, network_of, outputs_at, set_values, shapes

UNIT = fmpq(1, 2**24)
LARGEST = fmpq(2**127)
ON_INPUTS = 2  # roundings, to the float32 beside an input on either side
SUMS = {"AveragePool", "Conv", "Gemm", "GlobalAveragePool", "MatMul", "ReduceMean", "ReduceSum"}
ONE_ROUNDING = {"Add", "Div", "Mul", "Sub"}
WITHOUT_SIGNS = {"Neg": "Identity", "Sub": "Add"}


def float32_error(model: onnx.ModelProto, query: Query) -> fmpq:
    """The most that rounding moves the two sides of any atom on the outputs against each other."""
    network = network_of(_without_signs(model))
    reach = [fmpq(0)] * network.layers[0].size
    for index, _, bound in filter(None, (atom.box_side() for atom in query.atoms)):
        reach[index] = max(reach[index], abs(bound))
    sizes = reach, outputs_at(network, reach)
    largest = max(
        (
            sum((abs(c) * sizes[layer > 0][i] for (layer, i), c in atom.terms.items()), abs(atom.constant))
            for atom in query.atoms
            if not atom.on_inputs
        ),
        default=fmpq(0),
    )
    share = _roundings(model) * UNIT
    return largest * share / (1 - share) if share < 1 else LARGEST


def _roundings(model: onnx.ModelProto) -> int:
    """No sum has more terms than its smallest factor has entries."""
    known, count = shapes(model), ON_INPUTS
    for node in model.graph.node:
        if node.op_type in SUMS:
            factors = node.input[: 1 if node.op_type.startswith("Reduce") else 2]
            count += 3 + min(prod(known.get(name, [2**24])) for name in factors)
        count += 2 * (node.op_type in ONE_ROUNDING)  # one is for a constant that is stored in float64
    return count


def _without_signs(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = deepcopy(model)
    for node in copy.graph.node:
        node.op_type = WITHOUT_SIGNS.get(node.op_type, node.op_type)
        for attribute in node.attribute:
            attribute.floats[:] = [abs(value) for value in attribute.floats]
            if attribute.HasField("f"):
                attribute.f = abs(attribute.f)
    for tensor in constants(copy).values():
        if tensor.data_type in FLOATS:
            set_values(tensor, abs(numpy_helper.to_array(tensor)))
    return copy
