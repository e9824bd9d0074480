"""The node test cases that come with onnx, for each supported operator.

One float input at a time is the model's input, and the others become constants.
"""

from importlib import import_module

import numpy as np
import pytest
from onnx.backend.test.case import node as node_cases

from builders import save_model
from crownproof_check.errors import InputError
from crownproof_check.onnx_reader import OPERATORS
from test_onnx_reader import evaluate

for operator in OPERATORS:  # importing a module registers its cases; collect_testcases() imports all, slowly
    import_module(f"{node_cases.__name__}.{operator.lower()}")
CASES = [
    case
    for case in node_cases._NodeTestCases
    if "_expanded" not in case.name and case.model.graph.node[0].op_type in OPERATORS
]
REFUSED = {  # onnxruntime computes something else than these cases expect
    "test_averagepool_1d_dilations_same_lower": "auto_pad with dilations",
    "test_averagepool_1d_dilations_same_upper": "auto_pad with dilations",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "what ceil_mode adds",
}
FOUR_DIGITS = {"test_averagepool_2d_ceil_last_window_starts_on_pad"}  # its outputs are written no closer


def is_float(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype in (np.float32, np.float64)


def variants():
    for case in CASES:
        inputs = case.data_sets[0][0]
        if all(isinstance(value, np.ndarray | np.generic) for value in inputs):  # no sequence or optional
            for place in [i for i, value in enumerate(inputs) if is_float(value)] or [None]:
                yield pytest.param(case, place, id=f"{case.name}-{place}")


def reason_to_refuse(case, place):
    """The words that the refusal must have, or None if the case must be read."""
    (inputs, outputs), node = case.data_sets[0], case.model.graph.node[0]
    if case.name in REFUSED:
        return REFUSED[case.name]
    if node.op_type == "MaxPool" and len(outputs) == 2:
        return "Indices"
    if not is_float(outputs[0]):
        return r"arithmetic on u?int\d+ tensors is not supported"
    if any(is_float(value) and value.size == 0 for value in inputs):
        return "has no entries"
    if any(value.size == 0 for value in outputs):
        return "no entries"
    if node.op_type == "Pad" and place == 2:
        return "constant_value must be constant"
    if node.op_type == "Gemm" and inputs[0].ndim != 2:  # allowed from opset 29
        return "not both matrices"
    if node.op_type == "Dropout" and len(inputs) == 3 and inputs[2]:
        return "training mode"
    if place == 1:
        return {"Div": "the divisor must be constant", "Conv": "the kernel must be constant"}.get(
            node.op_type
        )
    return None


def test_each_operator_has_cases():
    assert {case.model.graph.node[0].op_type for case in CASES} == OPERATORS.keys()


@pytest.mark.parametrize(("case", "place"), list(variants()))
def test_case(case, place, tmp_path):
    (inputs, outputs), graph = case.data_sets[0], case.model.graph
    constants = {declared.name: value for declared, value in zip(graph.input, inputs, strict=True)}
    name = "unused" if place is None else graph.input[place].name
    point = constants.pop(name, np.float32([0]))
    count = 1 if graph.node[0].op_type == "Dropout" else len(outputs)  # a mask is no float tensor
    path = save_model(
        tmp_path / "model.onnx", graph.node, {name: point.shape}, constants,
        [output.name for output in graph.output[:count]], point.dtype, case.model.opset_import[0].version,
    )  # fmt: skip
    if reason := reason_to_refuse(case, place):
        with pytest.raises(InputError, match=reason):
            evaluate(path, {name: point})
    else:
        found = [float(value) for value in evaluate(path, {name: point})]
        expected = [y for output in outputs[:count] for y in output.flat]
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-4 if case.name in FOUR_DIGITS else 1e-6)
