"""The operators and attributes that can be read, and the one message that names all others in a model."""

from collections.abc import Callable, Iterator, Sequence

import onnx

from . import constants, nonlinear, operators, piecewise, resize, shapes, windows
from .operators import Value

OPSETS = range(7, 30)  # before these, Add and Gemm broadcast differently, and Dropout is random by default
DOMAINS = ("", "ai.onnx")
OPERATORS: dict[str, Callable[..., Value | list[Value]]] = {
    "Abs": piecewise.abs_,
    "Add": operators.add,
    "Atan": nonlinear.atan,
    "AveragePool": windows.average_pool,
    "BatchNormalization": nonlinear.batch_normalization,
    "Cast": constants.cast,
    "CastLike": constants.cast_like,
    "Clip": piecewise.clip,
    "Concat": shapes.concat,
    "Constant": constants.constant,
    "ConstantOfShape": constants.constant_of_shape,
    "Conv": windows.conv,
    "ConvTranspose": windows.conv_transpose,
    "Div": operators.div,
    "Dropout": operators.dropout,
    "Equal": constants.equal,
    "Expand": shapes.expand,
    "Flatten": shapes.flatten,
    "Gather": shapes.gather,
    "Gemm": operators.gemm,
    "GlobalAveragePool": windows.global_average_pool,
    "GlobalMaxPool": windows.global_max_pool,
    "Identity": operators.identity,
    "LeakyRelu": piecewise.leaky_relu,
    "MatMul": operators.matmul,
    "Max": piecewise.max_,
    "MaxPool": windows.max_pool,
    "Min": piecewise.min_,
    "Mul": operators.mul,
    "Neg": operators.neg,
    "PRelu": piecewise.prelu,
    "Pad": shapes.pad,
    "Pow": nonlinear.pow_,
    "Reciprocal": operators.reciprocal,
    "ReduceMax": piecewise.reduce_max,
    "ReduceMean": operators.reduce_mean,
    "ReduceMin": piecewise.reduce_min,
    "ReduceSum": operators.reduce_sum,
    "Relu": piecewise.relu,
    "Reshape": shapes.reshape,
    "Resize": resize.resize,
    "Shape": constants.shape_,
    "Sigmoid": nonlinear.sigmoid,
    "Slice": shapes.slice_,
    "Split": shapes.split,
    "Squeeze": shapes.squeeze,
    "Sub": operators.sub,
    "Sum": operators.sum_,
    "Tanh": nonlinear.tanh,
    "Tile": shapes.tile,
    "Transpose": shapes.transpose,
    "Unsqueeze": shapes.unsqueeze,
    "Upsample": resize.upsample,
    "Where": constants.where,
}
REAL_ONLY = ("Atan", "Pow", "Sigmoid", "Tanh")  # in floats, each library has its own error for these
TYPE_NAMES = {number: name.encode() for name, number in onnx.TensorProto.DataType.items()}
# The values that an attribute may have, where not all are supported.
CHOICES: dict[str, Sequence[object]] = {
    **dict.fromkeys(["ceil_mode", "count_include_pad", "keepdims", "noop_with_empty_axes"], (0, 1)),
    **dict.fromkeys(["antialias", "exclude_outside", "training_mode"], (0,)),
    **dict.fromkeys(["sparse_value", "value_string", "value_strings"], ()),
    "auto_pad": (b"NOTSET", b"SAME_LOWER", b"SAME_UPPER", b"VALID"),
    "coordinate_transformation_mode": tuple(resize.PLACES),
    "keep_aspect_ratio_policy": (b"stretch",),
    "mode": (b"nearest",),
    "Pad.mode": (b"constant", b"edge", b"reflect", b"wrap"),
    "nearest_mode": tuple(resize.NEAREST),
    "spatial": (1,),
    "to": b"BOOL DOUBLE FLOAT INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64".split(),
}


def describe(number: int, node: onnx.NodeProto) -> str:
    return f"node {node.name or number!r} ({f'{node.domain}.{node.op_type}'.removeprefix('.')})"


def refusal(nodes: Sequence[onnx.NodeProto], opset: int, arithmetic: str) -> str:
    """Each thing that is unsupported, with the first node that has it. Empty if there is none."""
    missing: dict[str, str] = {}
    others: dict[tuple[str, str], str] = {}
    read = {name for node in nodes for name in node.input if name}
    for number, node in enumerate(nodes):
        name, place = node.op_type, describe(number, node)
        if node.domain not in DOMAINS or name not in OPERATORS:
            missing.setdefault(name, place)
        elif name in REAL_ONLY and arithmetic != "real":
            missing.setdefault(name, f"{place} in {arithmetic}")
        elif opset in OPSETS and not onnx.defs.has(name, opset):
            missing.setdefault(name, f"{place} in opset {opset}")
        elif opset in OPSETS:
            for fault in _faults(node, opset, arithmetic, read):
                others.setdefault((name, fault), f"unsupported {fault} at {place}")
    first = [f"unsupported operator at {', '.join(missing.values())}"] if missing else []
    hint = ["in place of a final softmax, export the logits"] * bool({"Softmax", "LogSoftmax"} & set(missing))
    return "; ".join([*first, *others.values(), *hint])


def _faults(node: onnx.NodeProto, opset: int, arithmetic: str, read: set[str]) -> Iterator[str]:
    known = onnx.defs.get_schema(node.op_type, opset).attributes
    for attribute in node.attribute:
        name = attribute.name
        choices = CHOICES.get(f"{node.op_type}.{name}", CHOICES.get(name))
        value = attribute.s if attribute.type == attribute.STRING else attribute.i
        value = TYPE_NAMES.get(attribute.i, value) if name == "to" else value
        if name not in known or choices == ():
            yield f"attribute {name!r}"
        elif choices and (value not in choices or (value == b"DOUBLE" and arithmetic != "real")):
            yield f"attribute {name}={repr(value).removeprefix('b')}"
    if node.op_type in ("BatchNormalization", "MaxPool") and any(node.output[1:]):
        yield "output Indices" if node.op_type == "MaxPool" else "outputs of training mode"
    if node.op_type in ("Concat", "Max", "Min", "Sum") and not all(node.input):
        yield "operand with no name"
    if node.op_type == "Dropout" and opset < 12 and read.intersection(node.output[1:]):
        yield "use of the mask before opset 12"  # the standard leaves it open, and onnxruntime gives zeros
