"""Runs an ONNX file in floating point, node by node as it is written. Nothing here is evidence."""

from collections.abc import Callable
from importlib import import_module
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from crownproof_check import files, limits
from crownproof_check.exact import Array


class Execution:
    """For a model that the checker has read. onnxruntime runs it if it can, or else ONNX's own evaluator."""

    def __init__(self, path: Path) -> None:
        self.model = onnx.load_model_from_string(bytes(files.content(path, limits.MODEL_BYTES)))
        self.folder, self.runtime = path.parent, ""
        constants = {tensor.name for tensor in self.model.graph.initializer}
        self.inputs = {
            each.name: each.type.tensor_type for each in self.model.graph.input if each.name not in constants
        }
        self.shapes = [[max(d.dim_value, 1) for d in each.shape.dim] for each in self.inputs.values()]
        self.types = [onnx.helper.tensor_dtype_to_np_dtype(each.elem_type) for each in self.inputs.values()]
        self.type = min(self.types, key=lambda each: each.itemsize)
        self._session: Any = None

    def run(self, point: Array) -> list[Array] | None:
        """The output tensors, or None if no runtime here can run this model."""
        parts = np.split(point, np.cumsum([prod(shape) for shape in self.shapes])[:-1])
        feed = {
            name: part.reshape(shape).astype(kind)
            for name, part, shape, kind in zip(self.inputs, parts, self.shapes, self.types, strict=True)
        }
        starts: list[Callable[[], Any]] = [lambda: self._session, self._onnxruntime, self._reference]
        for start in starts[self._session is None :]:
            try:
                with np.errstate(all="ignore"):
                    onnx.external_data_helper.load_external_data_for_model(self.model, str(self.folder))
                    self._session = start()
                    return list(map(np.asarray, self._session.run(None, feed)))
            except Exception:  # the runtimes' errors share no base class
                continue
        return None

    def _onnxruntime(self) -> Any:
        library = import_module("onnxruntime")
        options = library.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        options.graph_optimization_level = library.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.runtime = f"onnxruntime {library.__version__}"
        return library.InferenceSession(self.model.SerializeToString(), options, ["CPUExecutionProvider"])

    def _reference(self) -> Any:
        self.runtime = f"the reference evaluator of onnx {onnx.__version__}"
        return import_module("onnx.reference").ReferenceEvaluator(self.model)
