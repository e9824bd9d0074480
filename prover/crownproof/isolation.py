"""Runs a request here, or in a process of its own, where the deadline holds even inside a library call."""

import gc
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from multiprocessing.connection import Connection, Pipe

from crownproof_check.errors import InputError

from .checker_process import KEEP_MEMORY, CheckerProcess
from .request import Request
from .result import Progress, Result

GRACE_SECONDS = 0.5  # for the search to stop by itself, and again after SIGTERM
REPORT_SECONDS = 0.05
YOUNG_OBJECTS = 500_000  # between collections: more than loading torch makes


def answer_here(request: Request, on_progress: Callable[[Progress], None]) -> Result:
    with CheckerProcess(request) as checker:
        return request.answer(checker, on_progress)


def answer_in_subprocess(request: Request, on_progress: Callable[[Progress], None]) -> Result:
    ours, theirs = Pipe()
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"]
    progress, clock = Progress(), request.clock
    environment = KEEP_MEMORY | os.environ
    with (
        ours,
        subprocess.Popen(command, pass_fds=[theirs.fileno()], process_group=0, env=environment) as worker,
    ):
        theirs.close()
        try:
            ours.send(request)
            import_module("crownproof_check.receipt")  # while there is nothing to do: the answer holds one
            while clock.left > -GRACE_SECONDS:
                if ours.poll(min(clock.left + GRACE_SECONDS, 60)):
                    if isinstance(message := ours.recv(), Result):
                        return message
                    if isinstance(message, Exception):
                        raise message
                    on_progress(progress := message)
            result = Result("timed-out")
        except (EOFError, ConnectionError):
            result = Result("unknown", reason=f"the search died, with exit status {worker.wait()}")
        finally:
            worker.terminate()
            with suppress(subprocess.TimeoutExpired):
                worker.wait(GRACE_SECONDS)
            worker.kill()
    return replace(result, progress=replace(progress, seconds=clock.elapsed), search_seconds=clock.elapsed)


def serve(descriptor: int) -> None:
    """The other process. It ends with its parent, since its next report then fails."""
    parent, last = Connection(descriptor), Progress(seconds=-REPORT_SECONDS)

    def report(progress: Progress) -> None:
        nonlocal last
        if progress.phase != last.phase or progress.seconds >= last.seconds + REPORT_SECONDS:
            parent.send(last := progress)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwinding stops the checker
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        parent.send(answer_here(parent.recv(), report))
    except ConnectionError:
        pass
    except (InputError, OSError) as error:
        parent.send(error)
    except Exception as error:
        parent.send(Result("unknown", last, reason=f"the search failed: {error!r}"))
    finally:
        os._exit(0)  # torch is slow to unload
