"""What local processes and a cluster have in common."""

import math
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree
from typing import Any

from crownproof_check.errors import InputError

TICK_SECONDS = 0.25
OUTPUT = "output.gz"


@dataclass(frozen=True)
class Input:
    path: Path
    beside: tuple[str, ...] = ()  # files that must come with it, named from its folder


@dataclass(frozen=True)
class Place:
    """Where a task runs."""

    inputs: Sequence[Path]
    output: Path  # a file that it may write, in a folder that it may use
    cores: int  # for all the tasks that run here
    slots: int  # how many those can be


@dataclass(frozen=True)
class Task:
    function: Callable[[Place], Any]  # it is pickled
    inputs: Sequence[Input]
    seconds: float = math.inf  # after which it is killed


@dataclass(frozen=True)
class Done:
    index: int
    value: Any  # as from `ForkServer.call`: an exception, if the task failed
    output: Path  # it lasts until the next `Done` is asked for


class Executor(ABC):
    """Runs each task in a process of its own, where the module `preload` is loaded already."""

    @property
    @abstractmethod
    def slots(self) -> int:
        """How many tasks can run at once."""

    @abstractmethod
    def close(self) -> None:
        """End the tasks that are left."""

    @abstractmethod
    def _window(self) -> int:
        """How many tasks to have under way."""

    @abstractmethod
    def _submit(self, task: Task, output: Path, company: int) -> Any:
        """Start a task, which is one of at most `company` at a time, and return its future."""

    @abstractmethod
    def _finished(self, futures: list[Any]) -> list[Any]:
        """Those that are done, after waiting at most `TICK_SECONDS` for one."""

    @abstractmethod
    def _collect(self, future: Any, output: Path) -> Any:
        """The task's value, once its output is in place."""

    def run(self, tasks: Sequence[Task], scratch: Path) -> Iterator[Done | None]:
        """Each task as it ends, and None at each tick in which none has."""
        started, flying = 0, dict[Any, tuple[int, Path]]()
        while flying or started < len(tasks):
            company = min(self._window(), len(flying) + len(tasks) - started)
            while len(flying) < company:
                output = Path(tempfile.mkdtemp(dir=scratch), OUTPUT).absolute()
                flying[self._submit(tasks[started], output, company)] = started, output
                started += 1
            if not (finished := self._finished(list(flying))):
                yield None
            for future in finished:
                index, output = flying.pop(future)
                yield Done(index, self._collect(future, output), output)
                rmtree(output.parent, ignore_errors=True)


@contextmanager
def open_executor(
    preload: str, jobs: int | None, scheduler: str | None, model: Path | None = None
) -> Iterator[Executor]:
    """At most `jobs` tasks run at once: on the Dask cluster of this scheduler, or else here.

    Here, the `model` that most tasks will take is read just once.
    """
    executor: Executor
    if scheduler is None:
        from .local import LocalExecutor

        executor = LocalExecutor(preload, jobs, model)
    else:
        try:
            from .cluster import ClusterExecutor
        except ModuleNotFoundError as error:
            raise InputError(f"a scheduler needs Dask: install crownproof[dask] ({error})") from None
        executor = ClusterExecutor(preload, jobs, scheduler)
    try:
        yield executor
    finally:
        executor.close()
