"""`verify`, the Python entry point. It loads torch only once it needs it."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

from .clock import Clock
from .exporting import Example, Models, keep_exported, model_files
from .isolation import answer_here, answer_in_subprocess
from .request import Request
from .result import Progress, Result
from .scratch import publish, scratch_folder

Arithmetic = Literal["real", "float32"]
Device = Literal["auto", "cpu", "cuda"]
FRONTIER_BYTES = 2**30


def verify(
    query: str | os.PathLike[str],
    *,
    network: Models,
    example: Example = None,
    arithmetic: Arithmetic | None = None,
    timeout: float | None = None,
    proof: str | os.PathLike[str] | None = None,
    device: Device = "auto",
    attack: bool = True,
    cuts: bool = True,
    isolate: bool | None = None,
    frontier_bytes: int = FRONTIER_BYTES,
    on_progress: Callable[[Progress], None] | None = None,
) -> Result:
    """Decide whether any input satisfies the VNN-LIB `query` on the ONNX `network`.

    `network` is a file or a `torch.nn.Module`, or several by their names in the query. A module is exported
    for `example`, an input or its shape, or else for the shapes that the query declares.

    `timeout`, in seconds, covers reading, search and check. The certificate is kept at `proof` if the
    checker accepts it, gzipped if the name ends in .gz. With `isolate`, the default when there is a
    timeout, the search runs in a new process that can be stopped at any point. Without it, torch
    starts only once for many calls, but the time is only looked at between batches.

    Raises `InputError` for a file that cannot be used.
    """
    clock, target = Clock(timeout), None if proof is None else Path(proof)
    check_options(device, timeout)
    report = on_progress or (lambda _: None)
    with scratch_folder(target) as folder:
        draft = folder / ("proof.json.gz" if target and target.suffix == ".gz" else "proof.json")
        models = model_files(network, folder, example, Path(query))
        request = Request(
            Path(query), models, target, draft, device, attack, cuts, frontier_bytes, clock, arithmetic
        )
        isolated = timeout is not None if isolate is None else isolate
        result = (answer_in_subprocess if isolated else answer_here)(request, report)
        if result.receipt is None or target is None:
            return result
        models = keep_exported(models, folder, target)
        publish(draft, target)
        return replace(result, proof=target, models=models)


def check_options(device: str, timeout: float | None) -> None:
    if device not in get_args(Device):
        raise ValueError(f"device must be one of {get_args(Device)}, not {device!r}")
    if timeout is not None and not timeout > 0:
        raise ValueError("timeout must be a positive number of seconds")
