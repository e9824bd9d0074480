"""The checker, in a process of its own. It starts early, to read the model and query during the search."""

import mmap
import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any, Self

import msgspec

from crownproof_check.errors import InvalidCertificate

from .clock import OutOfTime
from .request import Request

LONGEST_WAIT = 2_000_000  # seconds; the system call takes no more
# Without these, glibc hands each large array's pages back to the system, and faults them in again.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}


class Refused(Exception):
    """The checker found the certificate invalid."""


class CheckerFailed(Exception):
    """The checker gave no verdict."""


class CheckerProcess:
    """`crownproof-check`, waiting for a certificate on its standard input."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(BrokenPipeError), self._process:
            if self._process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)

    def _start(self) -> None:
        request, pipe = self.request, subprocess.PIPE
        command = [sys.executable, "-P", "-m", "crownproof_check", "/dev/stdin", "--json"]
        for name, model in request.network.items():
            command.append(f"--network={name}{'=' * bool(name)}{model.absolute()}")
        command.append(f"--query={request.query.absolute()}")
        command += [f"--arithmetic={request.arithmetic}"] if request.arithmetic else []
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, process_group=0, env=KEEP_MEMORY | os.environ
        )

    def receipt(self, claim: str) -> dict[str, Any]:
        """The receipt for the request's draft, as JSON. Raises `OutOfTime` at the deadline."""
        if self._process.returncode is not None:
            self._start()
        with self.request.draft.open("rb") as file:
            draft: Any = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        try:
            output, errors = self._process.communicate(draft, min(self.request.clock.left, LONGEST_WAIT))
        except subprocess.TimeoutExpired:
            raise OutOfTime from None
        with suppress(msgspec.DecodeError):
            said = msgspec.json.decode(output, type=dict[str, Any])
            if self._process.returncode == 0 and said.get("claim") == claim:
                return said
            if self._process.returncode == 1:
                raise Refused(InvalidCertificate(said["rule"], said["detail"], said["step"]))
        last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise CheckerFailed(last_line or f"no receipt, and exit status {self._process.returncode}")
