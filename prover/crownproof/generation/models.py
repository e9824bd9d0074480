"""Builds ONNX models, and reads them as the checker does."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import onnx
from flint import fmpq
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from crownproof_check.exact import Array, Exact
from crownproof_check.network import Network
from crownproof_check.onnx_reader import read_network

from ..scratch import scratch_folder

Dense = tuple[ArrayLike, ArrayLike]  # weights, with a row for each neuron, and biases


class Graph:
    """A float32 model with the input `x`. Its last node gives the output `y`."""

    def __init__(self, *shape: int) -> None:
        self.shape = shape
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, values: ArrayLike, name: str = "", dtype: type = np.float32) -> str:
        name = name or f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(values, dtype=np.int64)

    def add(self, operator: str, *operands: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, operands, [f"v{len(self.nodes)}"], **attributes))
        return f"v{len(self.nodes) - 1}"

    def dense(self, value: str, layers: Sequence[Dense]) -> str:
        """These layers, with ReLUs between them."""
        for k, (weights, bias) in enumerate(layers):
            number = sum(node.op_type == "Gemm" for node in self.nodes)
            operands = self.constant(weights, f"weights{number}"), self.constant(bias, f"bias{number}")
            value = self.add("Gemm", self.add("Relu", value) if k else value, *operands, transB=1)
        return value

    def shape_of(self, value: str) -> list[int]:
        return shapes(self._model("", self.nodes, []))[value]

    def model(self, name: str = "generated") -> onnx.ModelProto:
        shape = self.shape_of(self.nodes[-1].output[0])
        model = self._model(name, self.nodes, [helper.make_tensor_value_info("y", TensorProto.FLOAT, shape)])
        model.graph.node[-1].output[0] = "y"
        return model

    def _model(
        self, name: str, nodes: list[onnx.NodeProto], outputs: list[onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, self.shape)]
        graph = helper.make_graph(nodes, name, inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def dense_model(layers: Sequence[Dense]) -> onnx.ModelProto:
    graph = Graph(1, np.shape(layers[0][0])[1])
    graph.dense("x", layers)
    return graph.model()


def shapes(model: onnx.ModelProto) -> dict[str, list[int]]:
    """Of each tensor whose rank ONNX can infer. A symbolic dimension is 1."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    found = {
        value.name: [dimension.dim_value or 1 for dimension in value.type.tensor_type.shape.dim]
        for value in chain(graph.input, graph.value_info, graph.output)
        if value.type.tensor_type.HasField("shape")
    }
    return found | {tensor.name: list(tensor.dims) for tensor in graph.initializer}


def constants(model: onnx.ModelProto) -> dict[str, TensorProto]:
    """Initialisers, and the tensors of Constant nodes."""
    given = {
        node.output[0]: each.t for node in model.graph.node for each in node.attribute if each.HasField("t")
    }
    return given | {tensor.name: tensor for tensor in model.graph.initializer}


def set_values(tensor: TensorProto, values: Array) -> None:
    kind = helper.tensor_dtype_to_np_dtype(tensor.data_type)
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(values, kind), tensor.name))


def network_of(model: onnx.ModelProto) -> Network:
    with scratch_folder(None, "model") as folder:
        onnx.save(model, folder / "model.onnx")
        return read_network(folder / "model.onnx")


def outputs_at(network: Network, point: Sequence[fmpq]) -> list[fmpq]:
    return network.evaluate(Exact.of(point)).rationals()
