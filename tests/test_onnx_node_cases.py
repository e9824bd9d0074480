"""The node test cases that come with onnx, for each supported operator.

One float input at a time is the model's input, and the others become constants. An integer result is cast.
"""

from importlib import import_module

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case import node as node_cases

from builders import save_model
from crownproof_check.errors import InputError
from crownproof_check.support import OPERATORS
from test_onnx_reader import evaluate

for operator in OPERATORS:  # importing a module registers its cases; collect_testcases() imports all, slowly
    with np.errstate(all="ignore"):
        import_module(f"{node_cases.__name__}.{operator.lower().replace('batchn', 'batch_n')}")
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
REFUSED |= {
    "test_convtranspose_output_shape": "runtimes disagree|must be constant",
    "test_resize_downsample_scales_nearest": "runtimes disagree|must be constant",
}
CONSTANT_OPERANDS = {"BatchNormalization", "Conv", "ConvTranspose", "Pow", "PRelu", "Resize", "Upsample"}
ON_INTEGERS = {"Add", "Cast", "CastLike", "ConstantOfShape", "Div", "Equal", "Mul", "Shape", "Sub", "Where"}
FOUR_DIGITS = {"test_averagepool_2d_ceil_last_window_starts_on_pad"}  # its outputs are written no closer


def is_float(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype in (np.float32, np.float64)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def variants():
    for case in CASES:
        case.data_sets[0] = [list(map(as_array, values)) for values in case.data_sets[0]]
        inputs = case.data_sets[0][0]
        if all(isinstance(value, np.ndarray | np.generic) for value in inputs):  # no sequence or optional
            for place in [i for i, value in enumerate(inputs) if is_float(value)] or [None]:
                yield pytest.param(case, place, id=f"{case.name}-{place}")


def reason_to_refuse(case, place):
    """The words that the refusal must have, or None if the case must be read."""
    (inputs, outputs), node = case.data_sets[0], case.model.graph.node[0]
    if case.name in REFUSED:
        return REFUSED[case.name]
    given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if node.op_type == "MaxPool" and len(outputs) == 2:
        return "Indices"
    if node.op_type == "Gemm" and inputs[0].ndim != 2:  # allowed from opset 29
        return "not both matrices|no entries"
    if node.op_type == "Pow" and inputs[1].size > 1:
        return "exponent must be"
    if given.get("training_mode"):
        return "training_mode=1"
    if node.op_type == "Resize" and given.get("mode", b"nearest") != b"nearest":
        return "mode='(linear|cubic)'"
    if given.get("keep_aspect_ratio_policy", b"stretch") != b"stretch":
        return "keep_aspect_ratio_policy="
    if any(not is_float(value) and value.dtype.kind not in "iub" for value in [*inputs, *outputs]):
        return "type .* is not supported|attribute to="
    if "Cast" in node.op_type:
        return None if place == 0 else "a weight is|no entries"
    if not is_float(outputs[0]) and node.op_type not in ON_INTEGERS:
        return r"arithmetic on (u?int\d+|bool) tensors is not supported|no entries|must be constant"
    if any(is_float(value) and value.size == 0 for value in inputs) or any(v.size == 0 for v in outputs):
        return "no entries"
    if place and node.op_type in CONSTANT_OPERANDS:
        return "must be constant"
    if node.op_type == "Pad" and place == 2:
        return "constant_value must be constant"
    if node.op_type == "Dropout" and len(inputs) == 3 and inputs[2]:
        return "training mode"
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
    nodes, names = list(graph.node), [output.name for output in graph.output[:count]]
    if not is_float(outputs[0]):
        nodes, names = [*nodes, helper.make_node("Cast", names[:1], ["cast"], to=TensorProto.FLOAT)], ["cast"]
    if "Cast" in graph.node[0].op_type:  # these hold NaN, which is no real number
        point, outputs = (
            np.nan_to_num(point, posinf=0, neginf=0),
            [np.nan_to_num(outputs[0], posinf=0, neginf=0)],
        )
    path = save_model(
        tmp_path / "model.onnx", nodes, {name: point.shape}, constants,
        names, point.dtype, case.model.opset_import[0].version,
    )  # fmt: skip
    if reason := reason_to_refuse(case, place):
        with pytest.raises(InputError, match=reason):
            evaluate(path, {name: point})
    else:
        found = [float(value) for value in evaluate(path, {name: point})]
        expected = [float(y) for output in outputs[:count] for y in output.flat]
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-4 if case.name in FOUR_DIGITS else 1e-6)
