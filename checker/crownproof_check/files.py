"""The bytes of users' files, gzipped or plain."""

import gzip
import hashlib
import mmap
import zlib
from pathlib import Path

from .errors import InputError

GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)
MAP_FROM = 2**26


def content(path: Path) -> bytes | mmap.mmap:
    """The file after gunzip. A large plain file is mapped. A damaged one raises one of `GZIP_ERRORS`."""
    try:
        with path.open("rb") as file:
            large = path.stat().st_size >= MAP_FROM
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if large else file.read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if data[:2] == b"\x1f\x8b":
        data = gzip.decompress(data)
    if data[:64].startswith(b"version https://git-lfs"):
        raise InputError(f"{path}: this is a Git LFS pointer, not the file itself; run `git lfs pull`")
    return data


def read(path: Path) -> bytes:
    try:
        return bytes(content(path))
    except GZIP_ERRORS as error:
        raise InputError(f"{path}: damaged gzip file: {error}") from error


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
