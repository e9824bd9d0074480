"""The bytes of users' files, gzipped or plain."""

import gzip
import hashlib
import mmap
import zlib
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from .errors import InputError

MAP_FROM = 2**24
LFS_POINTER = b"version https://git-lfs"
NOT_PULLED = "a Git LFS pointer, not the file itself; run `git lfs pull`"


class Unreadable(InputError):
    """The file is there, but is damaged or too large."""


def content(path: Path, limit: int) -> bytes | mmap.mmap:
    """The file after gunzip. A large one is copied to a private scratch file and mapped."""
    try:
        with path.open("rb") as file, SpooledTemporaryFile(MAP_FROM) as copy:
            source: IO[bytes] | gzip.GzipFile = file
            if file.peek(2)[:2] == b"\x1f\x8b":
                source = gzip.GzipFile(fileobj=file)
            while block := source.read(2**20):
                if max(copy.tell() + len(block), path.stat().st_size) > limit:
                    raise Unreadable(f"{path}: larger than the limit of {limit:,} bytes")
                copy.write(block)
            large = copy.tell() > MAP_FROM
            copy.seek(0)
            data = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ) if large else copy.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Unreadable(f"{path}: damaged gzip file: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if not len(data):
        raise Unreadable(f"{path}: the file is empty")
    if data[: len(LFS_POINTER)] == LFS_POINTER:
        raise InputError(f"{path}: this is {NOT_PULLED}")
    return data


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
