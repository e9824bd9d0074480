"""Writes the examples' models and queries."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper


def write_model(path: Path, layers: Sequence[tuple[ArrayLike, ArrayLike]], divisor: int = 1) -> None:
    """Dense layers (weights, bias) with ReLUs between them, and the result divided by `divisor`."""
    nodes, constants, value = [], {}, "x"

    def add(operator: str, *operands: str, **attributes: int) -> None:
        nonlocal value
        nodes.append(helper.make_node(operator, [value, *operands], [f"v{len(nodes)}"], **attributes))
        value = nodes[-1].output[0]

    for k, (weights, bias) in enumerate(layers):
        if k:
            add("Relu")
        constants |= {f"weights{k}": weights, f"bias{k}": bias}
        add("Gemm", f"weights{k}", f"bias{k}", transB=1)
    if divisor != 1:
        constants["divisor"] = divisor
        add("Div", "divisor")
    nodes[-1].output[0] = "y"
    graph = helper.make_graph(
        nodes,
        path.stem,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, np.shape(layers[0][0])[1]])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, np.shape(layers[-1][0])[0]])],
        [numpy_helper.from_array(np.array(array, np.float32), name) for name, array in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)


def write_query(
    path: Path, comment: str, box: Sequence[tuple[object, object]], outputs: int, bad: str
) -> None:
    """A query that asks for an input in the box at which `bad` holds."""
    lines = [f"; {comment}"]
    lines += [f"(declare-const X_{i} Real)" for i in range(len(box))]
    lines += [f"(declare-const Y_{i} Real)" for i in range(outputs)]
    lines += [f"(assert (and (>= X_{i} {low}) (<= X_{i} {high})))" for i, (low, high) in enumerate(box)]
    path.write_text("\n".join([*lines, f"(assert {bad})", ""]))
