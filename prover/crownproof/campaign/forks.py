"""Calls functions in processes that are forked from one that has their libraries loaded.

That server never computes, so it has no threads and no CUDA context to spoil a fork. Each call has a guard,
which runs no library code. It ends the call's whole process group at the deadline, or once the caller has
gone, however the caller went.
"""

import gc
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any

from crownproof_check.errors import InputError, InvalidCertificate

from ..checker_process import KEEP_MEMORY
from ..clock import Clock, OutOfTime
from ..isolation import YOUNG_OBJECTS

POLL_SECONDS = 0.1
_running: Any = None  # in the server and its forks: a shared count of the calls


class Crash(Exception):
    """A call ended with no answer."""


class ForkServer:
    """Any number of threads may call at once."""

    def __init__(self, preload: str, model: Path | None = None) -> None:
        self._model = model and str(model.absolute())
        self._preload, self._lock, self._closed = preload, threading.Lock(), False
        self._start()

    def call(
        self, function: Callable[[], Any], seconds: float, scratch: Path, wanted: Callable[[], bool]
    ) -> Any:
        """What the function returns, or an `InputError`, `InvalidCertificate`, `OutOfTime` or `Crash`.

        Once the call is not `wanted`, or this process has died, it is ended and `scratch` is removed.
        """
        ours, theirs = Pipe()
        with ours:
            try:
                with theirs:
                    self._hand_over(theirs)
                ours.send((function, seconds, scratch))
                while not ours.poll(POLL_SECONDS):
                    if self._closed or not wanted():
                        ours.send(None)
                        break
                return ours.recv()
            except (EOFError, OSError) as error:
                return Crash(f"its process was lost: {error!r}")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._stop()

    def _hand_over(self, line: Connection) -> None:
        with self._lock:
            if self._process.poll() is not None and not self._closed:
                self._stop()
                self._start()
            socket.send_fds(self._socket, [b"."], [line.fileno()])

    def _start(self) -> None:
        self._socket, theirs = socket.socketpair()
        script = f"from {__name__} import serve; serve({theirs.fileno()}, {self._preload!r}, {self._model!r})"
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", script], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()], process_group=0,
                env=KEEP_MEMORY | os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            )  # fmt: skip

    def _stop(self) -> None:
        self._socket.close()
        self._process.kill()
        self._process.wait()


def calls_running() -> int:
    """Within a call: how many its server has under way, this one included."""
    return int(_running.value)


def serve(descriptor: int, preload: str, model: str | None) -> None:
    global _running
    gc.set_threshold(YOUNG_OBJECTS)
    with suppress(ImportError):  # each call then fails, and says why
        import_module(preload)
    if model:
        with suppress(Exception):  # likewise
            import_module("crownproof.reading").prepare(Path(model))
    gc.freeze()  # or a fork's first collection copies every page
    _running, requests = multiprocessing.get_context("fork").Value("i"), socket.socket(fileno=descriptor)
    signal.signal(signal.SIGCHLD, _reap)
    while descriptors := socket.recv_fds(requests, 1, 1)[1]:
        with Connection(descriptors[0]) as caller:
            _fork(partial(_guard, caller), closing=requests)
    os._exit(0)  # torch is slow to unload


def _reap(*_: object) -> None:
    """To ignore the signal would do too, but `time` would then miss the calls' CPU time."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _fork(function: Callable[[], None], closing: Connection | socket.socket) -> int:
    if child := os.fork():
        return child
    try:
        closing.close()
        function()
        os._exit(0)
    finally:
        os._exit(1)


def _guard(caller: Connection) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        function, seconds, scratch = caller.recv()
    except (ImportError, AttributeError) as error:
        caller.send(Crash(f"it could not be loaded: {error!r}"))
        return
    answers, theirs = Pipe(duplex=False)
    _count(1)
    child = _fork(partial(_work, function, theirs), closing=caller)
    try:
        with suppress(ProcessLookupError, PermissionError):
            os.setpgid(child, child)
        answer = _watch(child, answers, caller, Clock(seconds))
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child, signal.SIGKILL)
        with suppress(ChildProcessError):
            os.waitpid(child, 0)
        _count(-1)
    if caller.poll():
        shutil.rmtree(scratch, ignore_errors=True)
    caller.send(answer)


def _count(change: int) -> None:
    with _running.get_lock():
        _running.value += change


def _watch(child: int, answers: Connection, caller: Connection, clock: Clock) -> Any:
    while caller not in wait([answers, caller], POLL_SECONDS):
        ended, status = os.waitpid(child, os.WNOHANG)
        if answers.poll():
            return answers.recv()
        if ended:
            code = os.waitstatus_to_exitcode(status)
            how = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"
            return Crash(f"its process died, with {how}")
        if clock.left < 0:
            return OutOfTime()
    return Crash("it was cancelled")


def _work(function: Callable[[], Any], answers: Connection) -> None:
    os.setpgid(0, 0)
    try:
        answers.send(function())
    except (InputError, InvalidCertificate) as error:
        answers.send(error)
    except Exception as error:
        answers.send(Crash(f"it failed: {error!r}"))
