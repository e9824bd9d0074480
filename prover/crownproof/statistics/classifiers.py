"""The stages of a base classifier, as functions on batches: ONNX models and torch callables."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crownproof_check import files, limits
from crownproof_check.errors import InputError
from crownproof_check.network import Network
from crownproof_check.onnx_reader import read_network
from crownproof_check.statistics.records import Model

from ..hardware import choose_device
from ..net import Net, model_layers
from ..weight_files import weight_files
from .data import File

Classifier = File | Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Stage:
    run: Callable[[Tensor], Tensor]
    inputs: int | None = None  # entries, if it is known
    model: Model | None = None
    network: Network | None = None  # if the checker can read it


def tensor_like(given: Sequence[Classifier], x: Any, device: str) -> Tensor:
    """With `auto`, a callable runs where its parameters or the input are."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"the device is auto, cpu or cuda, not {device!r}")
    weights = [p for each in given if isinstance(each, torch.nn.Module) for p in each.parameters()]
    if not any(map(callable, given)):
        return torch.empty(0, dtype=torch.float32, device=choose_device(device))
    sample = next(
        (t for t in (*weights, x) if isinstance(t, Tensor) and t.is_floating_point()), torch.empty(0)
    )
    return sample.new_empty(0, device=sample.device if device == "auto" else choose_device(device))


@contextmanager
def evaluating(given: Sequence[Classifier]) -> Iterator[None]:
    """In training mode, batch norm would make each vote depend on the others."""
    modules = [m for each in given if isinstance(each, torch.nn.Module) for m in each.modules() if m.training]
    try:
        for module in modules:
            module.training = False
        yield
    finally:
        for module in modules:
            module.training = True


def stage_of(given: Classifier, like: Tensor) -> Stage:
    if not isinstance(given, str | os.PathLike):
        return Stage(given)
    try:
        network = read_network(Path(given))
    except InputError as error:
        return _by_onnxruntime(Path(given), like, error)
    net = Net(model_layers(network, like))
    model = Model(network.digest, network.external)
    return Stage(lambda batch: net.output(batch.flatten(1)), network.layers[0].size, model, network)


def _by_onnxruntime(path: Path, like: Tensor, unread: InputError) -> Stage:
    """A model that the checker cannot read still gets a conditional record."""
    content = bytes(files.content(path, limits.MODEL_BYTES))
    if not find_spec("onnxruntime"):
        raise InputError(f"{unread}. With onnxruntime installed it may still be run, though not replayed")
    import onnxruntime  # type: ignore[import-untyped]

    wanted = ["CUDAExecutionProvider"] * like.is_cuda + ["CPUExecutionProvider"]
    providers = [each for each in wanted if each in onnxruntime.get_available_providers()]
    names = weight_files(path)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(str(path) if names else content, options, providers)
        (declared,), (_,) = session.get_inputs(), session.get_outputs()
        first, *shape = declared.shape
        size, kind = (
            int(prod(shape)),
            {"tensor(float)": np.float32, "tensor(double)": np.float64}[declared.type],
        )
    except Exception:  # onnxruntime's errors share no base class
        raise unread from None

    def run(batch: Tensor) -> Tensor:
        points = batch.reshape(-1, *shape).cpu().numpy().astype(kind, copy=False)
        parts = np.split(points, len(points)) if isinstance(first, int) else [points]
        outputs = [session.run(None, {declared.name: part})[0].reshape(len(part), -1) for part in parts]
        return torch.from_numpy(np.concatenate(outputs)).to(batch)

    if isinstance(first, int) and first != 1:
        raise unread
    external = {name: files.digest((path.parent / name).read_bytes()) for name in names}
    return Stage(run, size, Model(files.digest(content), external))
