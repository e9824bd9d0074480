"""Finds a model's external weight files, whether or not the checker can read the model."""

import os
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from crownproof_check import files, limits
from crownproof_check.errors import InputError


def weight_files(model: Path) -> list[str]:
    """The files beside a model that hold its weights. A model that cannot be read has none."""
    try:
        graph = onnx.load_model_from_string(bytes(files.content(model, limits.MODEL_BYTES))).graph
    except (DecodeError, InputError):
        return []
    tensors = [*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)]
    names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    inside = {os.path.normpath(name) for name in names if not name.startswith("/")}
    return sorted(name for name in inside if not name.startswith("../") and (model.parent / name).is_file())
