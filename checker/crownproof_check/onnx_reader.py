"""Reads an ONNX file as the function that it denotes over the reals."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from . import files, limits, operators, shapes, windows
from .affine import Affine, Builder, indices, short_enough, view
from .errors import InputError
from .network import Network
from .operators import Value, from_floats

OPSETS = range(7, 30)  # before these, Add and Gemm broadcast differently, and Dropout is random by default
DOMAINS = ("", "ai.onnx")
FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
OPERATORS: dict[str, Callable[..., Value | list[Value]]] = {
    "Add": operators.add,
    "AveragePool": windows.average_pool,
    "Concat": shapes.concat,
    "Constant": operators.constant,
    "Conv": windows.conv,
    "Div": operators.div,
    "Dropout": operators.dropout,
    "Flatten": shapes.flatten,
    "Gather": shapes.gather,
    "Gemm": operators.gemm,
    "GlobalAveragePool": windows.global_average_pool,
    "Identity": operators.identity,
    "MatMul": operators.matmul,
    "MaxPool": windows.max_pool,
    "Mul": operators.mul,
    "Neg": operators.neg,
    "Pad": shapes.pad,
    "ReduceMean": operators.reduce_mean,
    "ReduceSum": operators.reduce_sum,
    "Relu": operators.relu,
    "Reshape": shapes.reshape,
    "Slice": shapes.slice_,
    "Split": shapes.split,
    "Squeeze": shapes.squeeze,
    "Sub": operators.sub,
    "Transpose": shapes.transpose,
    "Unsqueeze": shapes.unsqueeze,
}


def read_network(path: Path) -> Network:
    tiny = np.ones(1, dtype=np.int32).view(np.float32)  # protobuf hands over float32 fields as doubles
    if tiny.astype(np.float64).astype(np.float32).view(np.int32) != 1:
        raise InputError(
            f"{path}: cannot be read exactly while this process flushes subnormal floats to zero"
        )
    data = bytes(files.content(path, limits.MODEL_BYTES))
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        if b"(declare-" in data:
            raise InputError(f"{path}: this is a VNN-LIB query, not a model; are the two swapped?")
        raise InputError(f"{path}: not an ONNX model, or one that is cut short")
    reader = _Reader(path)
    outputs = reader.run(model)
    return Network(reader.graph.finish(outputs), files.digest(data), reader.external)


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.values: dict[str, Value] = {}
        self.external: dict[str, str] = {}
        self.weight_files: dict[str, bytes] = {}
        self.standard = onnx.checker.C.CheckerContext()

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, IndexError, KeyError, OverflowError, MemoryError) as error:
            raise InputError(f"{self.path}: {place}: {error}") from error
        except onnx.checker.ValidationError as error:
            raise InputError(f"{self.path}: {place}: {str(error).splitlines()[0]}") from error

    def run(self, model: onnx.ModelProto) -> list[Affine]:
        self.refuse_unsupported(model)
        users = {output.name: "the outputs" for output in model.graph.output}
        for number, node in reversed(list(enumerate(model.graph.node))):
            users |= dict.fromkeys(node.input, _describe(number, node))
        for tensor in model.graph.initializer:
            if tensor.name in users:
                with self.at(f"tensor {tensor.name!r} of {users[tensor.name]}"):
                    self.define(tensor.name, self.tensor(tensor))
        self.define_inputs(model.graph)
        for number, node in enumerate(model.graph.node):
            with self.at(_describe(number, node)):
                self.apply(node)
        outputs = []
        for output in model.graph.output:
            with self.at(f"output {output.name!r}"):
                if not isinstance(value := self.value(output.name), Affine):
                    raise ValueError("it is not a float tensor")
                outputs.append(value)
        return outputs

    def refuse_unsupported(self, model: onnx.ModelProto) -> None:
        unsupported: dict[str, str] = {}
        for number, node in enumerate(model.graph.node):
            if node.domain not in DOMAINS or node.op_type not in OPERATORS:
                unsupported.setdefault(node.op_type, _describe(number, node))
        if unsupported:
            raise InputError(f"{self.path}: unsupported operator at {', '.join(unsupported.values())}")
        versions = {entry.version for entry in model.opset_import if entry.domain in DOMAINS}
        if len(versions) != 1 or min(versions) not in OPSETS:
            raise InputError(f"{self.path}: the ONNX opset must be one of {OPSETS[0]} to {OPSETS[-1]}")
        self.standard.ir_version, self.standard.opset_imports = onnx.IR_VERSION, {"": min(versions)}
        if model.graph.sparse_initializer or any(function.domain in DOMAINS for function in model.functions):
            raise InputError(f"{self.path}: sparse initialisers and redefined operators are not supported")

    def define_inputs(self, graph: onnx.GraphProto) -> None:
        """Layer 0 holds the inputs one after another. An input that has an initialiser is a constant."""
        start, constants = 0, {tensor.name for tensor in graph.initializer}
        for declared in graph.input:
            if declared.name not in constants:
                with self.at(f"input {declared.name!r}"):
                    shape = _input_shape(declared.type.tensor_type)
                    self.define(declared.name, view(0, start + indices(shape)))
                    start += prod(shape)
        if not start:
            raise InputError(f"{self.path}: the model has no input")
        self.graph = Builder(start)

    def apply(self, node: onnx.NodeProto) -> None:
        operator = OPERATORS[node.op_type]
        inputs = [self.value(name) if name else None for name in node.input]
        attributes = {attribute.name: self.attribute(attribute) for attribute in node.attribute}
        node.domain = ""
        onnx.checker.check_node(node, self.standard)  # operands and attributes, against this opset's schema
        if node.op_type == "Split":
            attributes["outputs"] = len(node.output)
        if node.op_type in ("AveragePool", "MaxPool"):
            attributes["opset"] = self.standard.opset_imports[""]
        if node.op_type == "MaxPool" and any(node.output[1:]):
            raise ValueError("the Indices output is not supported")
        results = operator(self.graph, *inputs, **attributes)
        for name, result in zip(
            node.output, results if isinstance(results, list) else [results], strict=False
        ):
            if isinstance(result, Affine):
                short_enough(result.offset)
            if name:
                self.define(name, result)

    def define(self, name: str, value: Value) -> None:
        if name in self.values:
            raise ValueError(f"{name!r} is defined twice")
        self.values[name] = value

    def value(self, name: str) -> Value:
        if name not in self.values:
            raise ValueError(f"{name!r} is not defined before this point")
        return self.values[name]

    def attribute(self, attribute: onnx.AttributeProto) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        return self.tensor(value) if isinstance(value, onnx.TensorProto) else value

    def tensor(self, tensor: onnx.TensorProto) -> Value:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor.raw_data = self.external_bytes({entry.key: entry.value for entry in tensor.external_data})
            tensor.data_location = onnx.TensorProto.DEFAULT
        array = onnx.numpy_helper.to_array(tensor)
        if tensor.data_type in FLOATS:
            return from_floats(array)
        if array.dtype.kind not in "iub":
            raise ValueError(f"type {array.dtype} is not supported; use float32 or float64")
        return array

    def external_bytes(self, entries: dict[str, str]) -> bytes:
        name = entries.get("location", "")
        if name not in self.weight_files:
            file = self.path.parent / name
            if not Path(os.path.realpath(file)).is_relative_to(self.path.parent.resolve()):
                raise ValueError(f"the weight file {name!r} lies outside the model's folder")
            try:
                if file.stat().st_size > limits.MODEL_BYTES or not file.is_file():
                    raise ValueError(f"the weight file {name!r} is too large, or is not a regular file")
                self.weight_files[name] = file.read_bytes()
            except OSError as error:
                raise ValueError(f"the weight file {name!r}: {error.strerror}") from error
            if self.weight_files[name].startswith(files.LFS_POINTER):
                raise ValueError(f"the weight file {name!r} is {files.NOT_PULLED}")
            self.external[name] = files.digest(self.weight_files[name])
        data, start = self.weight_files[name], int(entries.get("offset", 0))
        end = start + int(entries["length"]) if "length" in entries else len(data)
        if not 0 <= start <= end <= len(data):
            raise ValueError(f"the weight file {name!r} is cut short")
        return data[start:end]


def _describe(number: int, node: onnx.NodeProto) -> str:
    return f"node {node.name or number!r} ({f'{node.domain}.{node.op_type}'.removeprefix('.')})"


def _input_shape(declared: onnx.TypeProto.Tensor) -> list[int]:
    if declared.elem_type not in FLOATS or not declared.HasField("shape"):
        raise ValueError("it must be a float32 or float64 tensor with a declared shape")
    shape = [dimension.dim_value for dimension in declared.shape.dim]
    if any(dimension.HasField("dim_value") and not dimension.dim_value for dimension in declared.shape.dim):
        raise ValueError("it has no entries")
    if any(size < 1 for size in shape[1:]):
        raise ValueError("only the first (batch) dimension may be symbolic")
    return [max(size, 1) for size in shape]
