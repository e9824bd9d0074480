"""Files that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from crownproof_check.errors import InputError


@contextmanager
def scratch_folder(target: Path | None, what: str = "proof") -> Iterator[Path]:
    """Beside the target, so that one rename puts it there whole, and an earlier one survives a failed run."""
    if target and target.exists() and not target.is_file():
        raise InputError(f"{target}: cannot write the {what}: this is not a regular file")
    try:
        with tempfile.TemporaryDirectory(
            prefix=".crownproof-", dir=target and target.resolve().parent
        ) as folder:
            yield Path(folder)
    except OSError as error:
        raise InputError(
            f"{target or tempfile.gettempdir()}: cannot write the {what}: {error.strerror}"
        ) from error


def publish(draft: Path, target: Path) -> None:
    with draft.open("rb") as written:
        os.fsync(written.fileno())
    draft.replace(target.resolve())


def write_whole(target: Path, data: bytes, what: str) -> None:
    with scratch_folder(target, what) as folder:
        (folder / "draft").write_bytes(data)
        publish(folder / "draft", target)


def spare_inputs(target: Path | None, inputs: Iterable[Path], what: str = "proof") -> None:
    if target and target.exists() and any(each.exists() and target.samefile(each) for each in inputs):
        raise InputError(f"{target}: the {what} would overwrite this input file")
