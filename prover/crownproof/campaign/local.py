"""Tasks on this machine."""

import os
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

from crownproof_check.cli import usable_cores

from .executor import TICK_SECONDS, Executor, Place, Task
from .forks import ForkServer

BYTES_FOR_EACH_JOB = 2**31  # a search's frontier, and as much again


def default_jobs() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(usable_cores(), memory // BYTES_FOR_EACH_JOB))


class LocalExecutor(Executor):
    def __init__(self, preload: str, jobs: int | None, model: Path | None = None) -> None:
        self._jobs = jobs or default_jobs()
        self._server, self._threads = ForkServer(preload, model), ThreadPoolExecutor(self._jobs)

    @property
    def slots(self) -> int:
        return self._jobs

    def close(self) -> None:
        self._server.close()
        self._threads.shutdown(cancel_futures=True)

    def _window(self) -> int:
        return self._jobs

    def _submit(self, task: Task, output: Path, company: int) -> Future[Any]:
        place = Place([each.path.absolute() for each in task.inputs], output, usable_cores(), company)
        function = partial(task.function, place)
        return self._threads.submit(self._server.call, function, task.seconds, output.parent, lambda: True)

    def _finished(self, futures: list[Future[Any]]) -> list[Future[Any]]:
        return list(wait(futures, TICK_SECONDS, FIRST_COMPLETED).done)

    def _collect(self, future: Future[Any], output: Path) -> Any:
        return future.result()
