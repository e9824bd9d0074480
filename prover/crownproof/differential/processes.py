"""Runs another program on private copies of an instance, and ends all that it started."""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from crownproof_check import files, limits
from crownproof_check.errors import InputError

Wait = Callable[["subprocess.Popen[bytes]", float], object]  # returns once it ends, or at the deadline


@dataclass(frozen=True)
class Ended:
    status: int | None  # None if its time ran out
    seconds: float


@dataclass(frozen=True)
class Workspace:
    """A scratch folder, so that no tool changes the user's files or reads a cache from an earlier run."""

    folder: Path
    network: Path
    query: Path

    @property
    def result(self) -> Path:
        return self.folder / "result"

    def text(self, name: str) -> str:
        """Of `result`, `stdout` or `stderr`."""
        path = self.folder / name
        return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""

    def complaint(self) -> str:
        """The last line of standard error."""
        return self.text("stderr").strip().rpartition("\n")[2][:300]

    def execute(self, command: Sequence[str], timeout: float, wait: Wait | None = None) -> Ended:
        """Temporary files go to the workspace, since a killed tool cannot remove them."""
        with (self.folder / "stdout").open("wb") as stdout, (self.folder / "stderr").open("wb") as stderr:
            began = time.monotonic()
            try:
                process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr,
                    env=os.environ | {"TMPDIR": str(self.folder)}, start_new_session=True,
                )  # fmt: skip
            except OSError as error:
                raise InputError(f"cannot run {command[0]}: {error.strerror}") from error
            with process:
                try:
                    (wait or _wait)(process, began + timeout)
                    return Ended(process.poll(), time.monotonic() - began)
                finally:
                    _end(process)


@contextmanager
def workspace(network: Path, query: Path) -> Iterator[Workspace]:
    from ..weight_files import weight_files

    with tempfile.TemporaryDirectory(prefix="crownproof-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        space = Workspace(folder, folder / "onnx" / _plain(network), folder / "vnnlib" / _plain(query))
        _unpack(network, space.network, limits.MODEL_BYTES)
        _unpack(query, space.query, limits.QUERY_BYTES)
        for weights in weight_files(network):
            _unpack(network.parent / weights, space.network.parent / weights, limits.MODEL_BYTES)
        yield space


def _plain(path: Path) -> str:
    """A name that is harmless even to a script that does not quote its arguments."""
    return re.sub(r"[^A-Za-z0-9_.+-]", "_", path.name.removesuffix(".gz"))


def _unpack(source: Path, copy: Path, limit: int) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(files.content(source, limit))


def _wait(process: "subprocess.Popen[bytes]", deadline: float) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(deadline - time.monotonic())


def tree(pid: int) -> list[int]:
    """The process, then its descendants if Linux's /proc lists them."""
    children = []
    with suppress(OSError):  # it has just ended
        for thread in os.listdir(f"/proc/{pid}/task"):
            children += Path(f"/proc/{pid}/task/{thread}/children").read_text().split()
    return [pid, *(each for child in children for each in tree(int(child)))]


def _end(process: "subprocess.Popen[bytes]") -> None:
    """Its process group, and those of its descendants that lead groups of their own."""
    for pid in tree(process.pid) if process.returncode is None else [process.pid]:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
