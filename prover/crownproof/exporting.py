"""Lets a `torch.nn.Module` stand where a model's file does. It loads torch only if it is given one."""

import io
import logging
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from crownproof_check.errors import InputError

from .scratch import publish

if TYPE_CHECKING:
    from torch.nn import Module

Model: TypeAlias = "str | os.PathLike[str] | Module"
Models: TypeAlias = "Model | Mapping[str, Model]"  # by the names that the query gives them
Example: TypeAlias = Any  # a shape, a tensor or an array; or a list of these, one for each input


def model_files(
    network: Models, folder: Path, example: Example = None, query: Path | None = None
) -> dict[str, Path]:
    """Each model's file by its name, or by "" if it has none. Modules are exported into `folder`.

    Without an example, a module's inputs have the shapes that the query declares.
    """
    files, named = {}, network if isinstance(network, Mapping) else {"": network}
    if any(hasattr(model, "shape") for model in named.values()):
        raise TypeError("a network is a file's name or a torch.nn.Module, not an array or a state_dict")
    for name, model in named.items():
        if isinstance(model, str | os.PathLike):
            files[name] = Path(model)
        else:
            given = _declared_shapes(query, name) if example is None and query else example
            files[name] = export(model, given, folder / f"{type(model).__name__}-{len(files)}.onnx")
    return files


def keep_exported(files: Mapping[str, Path], folder: Path, proof: Path) -> dict[str, Path]:
    """Move the models that were exported into `folder` beside the proof. Returns where each model is."""
    kept = dict(files)
    for name, file in files.items():
        if file.parent == folder:
            kept[name] = proof.with_name(".".join(filter(None, (proof.name, name, "onnx"))))
            publish(file, kept[name])
    return kept


def export(module: "Module", example: Example, file: Path) -> Path:
    """Write the module, as it runs in eval mode, to one ONNX file. The module is left as it was."""
    import torch

    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"a network is a file's name or a torch.nn.Module, not {type(module).__name__}")
    name, inputs = type(module).__name__, _inputs(module, example)
    with _evaluating(module), _quiet():
        try:
            with torch.no_grad():
                module(*inputs)
        except Exception as error:
            shapes = ", ".join(str(list(each.shape)) for each in inputs)
            raise InputError(
                f"{name}: it does not run on inputs of shape {shapes}; pass `example`: {error}"
            ) from error
        try:
            program = torch.onnx.export(module, inputs, dynamo=True, verbose=False)
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(f"{name}: torch.onnx.export failed: {cause}") from error
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, which would put the user's paths in the digest
    program.save(file, external_data=False)
    return file


def _inputs(module: "Module", example: Example) -> tuple[Any, ...]:
    """Tensors of the module's own type and device."""
    import torch

    if example is None:
        raise InputError(f"{type(module).__name__}: to export it, pass `example`: an input, or its shape")
    floats = (each for each in (*module.parameters(), *module.buffers()) if each.is_floating_point())
    like = next(floats, torch.zeros(0))
    several = isinstance(example, Sequence) and not all(isinstance(each, int) for each in example)
    return tuple(
        like.new_zeros(tuple(each)) if isinstance(each, Sequence) else torch.as_tensor(each).to(like)
        for each in (example if several else [example])
    )


def _declared_shapes(query: Path, name: str) -> list[tuple[int, ...]]:
    """A 1.0 query has no shapes, so its inputs are taken as a batch of one vector."""
    from crownproof_check.declarations import INPUTS
    from crownproof_check.vnnlib import Reader

    declared = Reader(query, None).declared
    if declared.version == 1:
        return [(1, sum(layer == INPUTS for layer, _ in declared.variables.values()))]
    if name and name not in declared.networks:
        raise InputError(f"{query}: declares no network {name}")
    network = declared.networks[name or next(iter(declared.networks))]
    return [tensor.shape for tensor in network.having("input")]


@contextmanager
def _evaluating(module: "Module") -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


@contextmanager
def _quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
