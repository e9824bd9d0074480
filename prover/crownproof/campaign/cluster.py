"""Tasks on a Dask cluster. Their files travel with them, so no file system is shared."""

import logging
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from threading import Event, Lock
from typing import Any

import dask
import distributed

from crownproof_check.errors import InputError
from crownproof_check.version import __version__

from .executor import OUTPUT, TICK_SECONDS, Executor, Input, Place, Task
from .forks import Crash, ForkServer

PIECE_BYTES = 2**25
_servers: dict[str, ForkServer] = {}  # on a worker; they end with it
_starting = Lock()

Pieces = Sequence[bytes]


class ClusterExecutor(Executor):
    def __init__(self, preload: str, jobs: int | None, address: str) -> None:
        self._preload, self._jobs, self._address, self._threads, self._asked = preload, jobs, address, -1, 0.0
        self._sent: dict[Path, list[Any]] = {}
        self._needs: dict[Any, set[Path]] = {}
        if not address.strip():  # Dask would start a cluster of its own
            raise InputError("the scheduler's address is empty")
        try:
            self._client: Any = distributed.Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"{address}: cannot reach a Dask scheduler: {error}") from None

    @property
    def slots(self) -> int:
        while not self._cluster_threads():
            time.sleep(TICK_SECONDS)
        return self._jobs or self._threads

    def close(self) -> None:
        log = logging.getLogger("distributed.client")
        disabled, log.disabled = log.disabled, True  # or a cancelled reconnection prints a traceback
        try:
            self._client.close()
        finally:
            log.disabled = disabled

    def _cluster_threads(self) -> int:
        """Workers come and go."""
        if self._client.status != "running":
            raise self._lost()
        if self._threads < 0 or time.monotonic() > self._asked + TICK_SECONDS:
            try:
                threads = sum(self._client.nthreads().values())
            except (OSError, CancelledError, AttributeError):  # the last, if the client has just closed
                raise self._lost() from None
            if self._threads and not threads:
                logging.getLogger(__name__).warning("%s has no workers: waiting for one", self._address)
            self._threads, self._asked = threads, time.monotonic()
        return self._threads

    def _lost(self) -> InputError:
        return InputError(f"{self._address}: the connection to the scheduler was lost")

    def _window(self) -> int:
        queued = max(1, 2 * self._cluster_threads())  # so that no worker waits for the next one's files
        return self._jobs or queued

    def _submit(self, task: Task, output: Path, company: int) -> Any:
        paths = [{name: each.path.parent / name for name in _names(each)} for each in task.inputs]
        files = [{name: self._send(path) for name, path in each.items()} for each in paths]
        function = partial(_on_worker, task, self._preload, company, __version__)
        future = self._client.submit(function, files, pure=False)
        self._needs[future] = {path for each in paths for path in each.values()}
        needed = set[Path]().union(*self._needs.values())
        self._sent = {path: pieces for path, pieces in self._sent.items() if path in needed}
        return future

    def _send(self, path: Path) -> list[Any]:
        """As tasks, which the scheduler can repeat. Scattered data would be lost with its worker."""
        if path not in self._sent:
            quiet = dask.config.set({"distributed.admin.large-graph-warning-threshold": 2 * PIECE_BYTES})
            with quiet:
                self._sent[path] = [self._client.submit(bytes, each, pure=False) for each in _read(path)]
        return self._sent[path]

    def _finished(self, futures: list[Any]) -> list[Any]:
        end = time.monotonic() + TICK_SECONDS
        while not (done := [each for each in futures if each.done()]) and time.monotonic() < end:
            time.sleep(TICK_SECONDS / 25)
        return done

    def _collect(self, future: Any, output: Path) -> Any:
        del self._needs[future]
        try:
            value, pieces = future.result()
        except CancelledError:
            raise self._lost() from None
        except distributed.KilledWorker:
            return Crash("each worker that took it died")
        except Exception as error:
            self._cluster_threads()
            return Crash(f"it failed on the cluster: {error!r}")
        _write(output, pieces)
        return value


def _names(file: Input) -> list[str]:
    return [file.path.name, *file.beside]


def _read(path: Path) -> Pieces:
    try:
        with path.open("rb") as file:
            return list(iter(partial(file.read, PIECE_BYTES), b""))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _write(path: Path, pieces: Pieces) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(pieces)


def _on_worker(
    task: Task, preload: str, company: int, version: str, files: list[dict[str, Pieces]]
) -> tuple[Any, Pieces]:
    if version != __version__:
        return Crash(f"the worker has crownproof {__version__}, not {version}"), []
    worker = distributed.get_worker()
    key, cores, dropped = worker.get_current_task(), worker.state.nthreads, Event()
    with _starting:
        if preload not in _servers:
            _servers[preload] = ForkServer(preload)

    def wanted() -> bool:
        state = getattr(worker.state.tasks.get(key), "state", "cancelled")
        if state == "cancelled" or worker.status.name in ("closing", "closed", "failed"):
            dropped.set()
        return not dropped.is_set()

    with tempfile.TemporaryDirectory(dir=worker.local_directory, ignore_cleanup_errors=True) as scratch:
        folders = [Path(scratch, f"input-{number}") for number in range(len(files))]
        for folder, named in zip(folders, files, strict=True):
            for name, pieces in named.items():
                _write(folder / name, pieces)
        inputs = [folder / each.path.name for folder, each in zip(folders, task.inputs, strict=True)]
        place = Place(inputs, Path(scratch, OUTPUT), cores, min(cores, company))
        value = _servers[preload].call(partial(task.function, place), task.seconds, Path(scratch), wanted)
        if dropped.is_set():
            raise distributed.Reschedule  # if anyone still waits for it
        if isinstance(value, InputError):  # in the client's terms
            for folder, each in zip(folders, task.inputs, strict=True):
                value = InputError(str(value).replace(str(folder), str(each.path.parent)))
        return value, _read(place.output) if place.output.exists() else []
