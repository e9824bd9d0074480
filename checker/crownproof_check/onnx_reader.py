"""Reads an ONNX file as the function that it denotes over the reals."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from . import files, limits
from .affine import Affine, Builder, indices, short_enough, view, within_limit
from .errors import InputError
from .network import Network
from .operators import Value, from_floats
from .support import DOMAINS, OPERATORS, OPSETS, describe, refusal

FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)


def read_network(path: Path, *, enclosed: bool = False) -> Network:
    """One model over the reals. Unless it may be `enclosed`, it must be one that can be evaluated exactly."""
    model = Model(path)
    graph = Builder(size := sum(map(prod, model.free_inputs().values())))
    outputs = model.run_flat(graph, view(0, np.arange(size)))
    with model.at("the outputs"):
        network = Network(graph.finish(outputs), model.digest, model.external)
    if not (enclosed or network.piecewise_linear):
        raise InputError(
            f"{path}: this needs a model that is piecewise linear with rational weights: one without Atan, "
            "BatchNormalization, Pow, Sigmoid, Tanh, or a product or quotient of variables"
        )
    return network


class Model:
    """A model's file, with its constants read. `run` adds its layers to a graph."""

    def __init__(self, path: Path, arithmetic: str = "real") -> None:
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
        self.path, self.digest, self.proto, self.arithmetic = (
            path,
            files.digest(data),
            model.graph,
            arithmetic,
        )
        self.values: dict[str, Value] = {}
        self.external: dict[str, str] = {}
        self.weight_files: dict[str, bytes] = {}
        self.standard = onnx.checker.C.CheckerContext()
        self.refuse_unsupported(model)
        users = {output.name: "the outputs" for output in model.graph.output}
        for number, node in reversed(list(enumerate(model.graph.node))):
            users |= dict.fromkeys(node.input, describe(number, node))
        for tensor in model.graph.initializer:
            if tensor.name in users:
                with self.at(f"tensor {tensor.name!r} of {users[tensor.name]}"):
                    self.define(tensor.name, self.tensor(tensor))
        for number, node in enumerate(model.graph.node):  # so that `external` is complete before any run
            for held in (each.t for each in node.attribute if each.t.data_location == each.t.EXTERNAL):
                with self.at(describe(number, node)):
                    self.tensor(held)
        self.constants = self.values
        self.initialised = {tensor.name for tensor in model.graph.initializer}

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        try:
            yield
        except (
            ValueError,
            TypeError,
            IndexError,
            KeyError,
            OverflowError,
            MemoryError,
            RuntimeError,
        ) as error:
            raise InputError(f"{self.path}: {place}: {error}") from error
        except ZeroDivisionError as error:
            raise InputError(f"{self.path}: {place}: division by zero") from error
        except onnx.checker.ValidationError as error:
            raise InputError(f"{self.path}: {place}: {str(error).splitlines()[0]}") from error

    def run(self, graph: Builder, inputs: Mapping[str, Affine], hidden: Sequence[str] = ()) -> list[Affine]:
        """The nodes' outputs that `hidden` names, then the model's outputs."""
        self.graph, self.values = graph, self.constants | dict(inputs)
        for number, node in enumerate(self.proto.node):
            with self.at(describe(number, node)):
                self.apply(node)
        outputs = []
        for name in [*hidden, *(output.name for output in self.proto.output)]:
            with self.at(f"output {name!r}"):
                if not isinstance(value := self.value(name), Affine):
                    raise ValueError("it is not a float tensor")
                outputs.append(value)
        return outputs

    def run_flat(self, graph: Builder, x: Affine) -> list[Affine]:
        """The outputs, if the vector x holds the free inputs one after another."""
        start, inputs = 0, {}
        for name, shape in self.free_inputs().items():
            inputs[name], start = graph.reindex(x, start + indices(shape)), start + prod(shape)
        return self.run(graph, inputs)

    def refuse_unsupported(self, model: onnx.ModelProto) -> None:
        versions = {entry.version for entry in model.opset_import if entry.domain in DOMAINS}
        if message := refusal(model.graph.node, min(versions, default=0), self.arithmetic):
            raise InputError(f"{self.path}: {message}")
        if len(versions) != 1 or min(versions) not in OPSETS:
            raise InputError(f"{self.path}: the ONNX opset must be one of {OPSETS[0]} to {OPSETS[-1]}")
        self.standard.ir_version, self.standard.opset_imports = onnx.IR_VERSION, {"": min(versions)}
        if model.graph.sparse_initializer or any(function.domain in DOMAINS for function in model.functions):
            raise InputError(f"{self.path}: sparse initialisers and redefined operators are not supported")

    def free_inputs(self) -> dict[str, list[int]]:
        """The shape of each input that has no initialiser. A symbolic first dimension is 1."""
        shapes = {}
        for declared in self.proto.input:
            if declared.name not in self.initialised:
                with self.at(f"input {declared.name!r}"):
                    sizes = self.dimensions(declared)
                    if declared.name in shapes:
                        raise ValueError(f"{declared.name!r} is defined twice")
                    if None in sizes[1:]:
                        raise ValueError("only the first (batch) dimension may be symbolic")
                    shapes[declared.name] = list(within_limit([size or 1 for size in sizes]))
        if not shapes:
            raise InputError(f"{self.path}: the model has no input")
        return shapes

    def dimensions(self, declared: onnx.ValueInfoProto) -> list[int | None]:
        """An input's sizes, with None for a symbolic one."""
        kind = declared.type.tensor_type
        if kind.elem_type not in FLOATS or not kind.HasField("shape"):
            raise ValueError("it must be a float32 or float64 tensor with a declared shape")
        self.refuse_doubles(kind.elem_type)
        if len(kind.shape.dim) > limits.AXES:
            raise ValueError(f"it has over {limits.AXES} axes")
        if any(size.HasField("dim_value") and not size.dim_value for size in kind.shape.dim):
            raise ValueError("it has no entries")
        return [size.dim_value if size.dim_value > 0 else None for size in kind.shape.dim]

    def refuse_doubles(self, kind: int) -> None:
        if kind == onnx.TensorProto.DOUBLE and self.arithmetic != "real":
            raise ValueError(f"it is float64, and the claim is about {self.arithmetic}")

    def apply(self, node: onnx.NodeProto) -> None:
        inputs = [self.value(name) if name else None for name in node.input]
        attributes = {attribute.name: self.attribute(attribute) for attribute in node.attribute}
        node.domain = ""
        onnx.checker.check_node(node, self.standard)  # operands and attributes, against this opset's schema
        if node.op_type == "Split":
            attributes["outputs"] = len(node.output)
        opset = self.standard.opset_imports[""]
        if node.op_type in ("AveragePool", "ConvTranspose", "MaxPool"):
            attributes["opset"] = opset
        operator = OPERATORS["Upsample" if node.op_type == "Resize" and opset < 11 else node.op_type]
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
            self.refuse_doubles(tensor.data_type)
            return from_floats(array) if array.size else array  # Resize takes empty ones for none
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
