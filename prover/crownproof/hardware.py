"""The device, the precision and the threads with which torch searches."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch

from crownproof_check.errors import InputError

S = TypeVar("S")
T = TypeVar("T")
# The threads of one operation spin while they wait for each other. If they fill the machine and anything else
# runs, the search becomes tens of times slower. Independent tasks have no such waits.
CORES_FOR_EACH_THREAD = 4
_TASKS = ContextVar("tasks", default=1)


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("the device is cuda, but torch finds no CUDA device")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def full_precision() -> Iterator[None]:
    """No TF32 and no autograd. The caller's settings come back afterwards."""
    backends = torch.backends.cuda.matmul, torch.backends.cudnn.conv  # type: ignore[attr-defined]
    precisions = [each.fp32_precision for each in backends]
    try:
        for each in backends:
            each.fp32_precision = "ieee"
        with torch.inference_mode():
            yield
    finally:
        for each, precision in zip(backends, precisions, strict=True):
            each.fp32_precision = precision


@contextmanager
def search_settings(device: torch.device) -> Iterator[None]:
    """Full precision, and few threads in each operation."""
    cores = torch.get_num_threads()
    threads = max(1, cores // CORES_FOR_EACH_THREAD)
    token = _TASKS.set(cores // threads if device.type == "cpu" else 1)
    try:
        torch.set_num_threads(threads)
        with full_precision():
            yield
    finally:
        _TASKS.reset(token)
        torch.set_num_threads(cores)


def side_by_side(task: Callable[[S], T], items: Sequence[S]) -> list[T]:
    """The task's results for the items, in order. The tasks must be independent, and each large."""
    if len(items) < 2 or _TASKS.get() < 2:
        return [task(item) for item in items]
    with ThreadPoolExecutor(_TASKS.get()) as pool:
        return list(pool.map(torch.inference_mode()(task), items))
