"""A user's table, from CSV, TSV or .npy: named columns of exact numbers, or of labels."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from .. import files, limits
from ..errors import InputError
from ..exact import Array, Exact, Index, concatenate
from ..operators import from_floats
from .cells import read_decimals
from .decimals import listing
from .layout import plain, read_layout

NPY = b"\x93NUMPY"
_MISSING = re.compile(r"|nan|<na>|#?n/a|#[a-z/0]+[!?]")
_WHOLE = re.compile(r"([0-9]+)([.,]0*)?")


def read_table(path: Path) -> "Table":
    return Table(bytes(files.content(path, limits.TABLE_BYTES)), str(path))


def key(label: str) -> str:
    """What is left of a label without its letter case, or the zeros around a whole number."""
    whole = _WHOLE.fullmatch(text := plain(label))
    return (whole[1].lstrip("0") or "0") if whole else text


class Table:
    """Columns with no header are named "1", "2" and so on. One whose header is empty has no name."""

    def __init__(self, data: bytes, source: str) -> None:
        self.source, self.digest, self.delimiter, self.blank = source, files.digest(data), ",", 0
        self.columns: Sequence[Any]
        self.rows: Sequence[int]
        self._numbers: dict[tuple[str, ...], Exact] = {}
        self._groups: dict[str, dict[str, Index]] = {}
        with self.faults():
            if data.startswith(NPY):
                header, self.columns = _from_npy(data)
                self.rows = range(1, len(self.columns[0]) + 1)
            else:
                layout = read_layout(data)
                header, self.columns, self.rows = layout.header, layout.columns, layout.rows
                self.delimiter, self.blank = layout.delimiter, layout.blank
        self.headed = header is not None
        every = [plain(name) for name in header] if header else [str(i + 1) for i in range(len(self.columns))]
        self.names = [name for name in every if name]
        self._places, self._uses = {name: i for i, name in enumerate(every)}, Counter(self.names)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return name in self._uses

    @contextmanager
    def faults(self) -> Iterator[None]:
        """A ValueError in here is the file's fault."""
        try:
            yield
        except UnicodeDecodeError as error:
            raise InputError(f"{self.source}: neither UTF-8 text nor .npy; save it as CSV UTF-8") from error
        except ValueError as error:
            raise InputError(f"{self.source}: {error}") from error

    def _column(self, name: str) -> Any:
        if self._uses[name] != 1:
            fault = "more than one column" if name in self else "no column"
            raise ValueError(f"it has {fault} {name!r}; its columns are {listing(self.names)}")
        return self.columns[self._places[name]]

    def numbers(self, names: Sequence[str]) -> Exact:
        """A matrix with one row for each of these columns."""
        if tuple(names) not in self._numbers:
            with self.faults():
                values = self._read(names).reshape(len(names), len(self))
                if len(self) > 10 and isinstance(self.columns[0], list) and _ends_in_totals(values):
                    raise ValueError(
                        f"row {self.rows[-1]} looks like a summary: it is the sum of those above"
                    )
            self._numbers[tuple(names)] = values
        return self._numbers[tuple(names)]

    def _read(self, names: Sequence[str]) -> Exact:
        def where(place: int) -> str:
            return f"row {self.rows[place % len(self)]}, column {names[place // len(self)]!r}"

        columns = [self._column(name) for name in names]
        kinds = {getattr(column, "dtype", None) for column in columns}
        if len(kinds) > 1:
            return concatenate([self._read([name]) for name in names])
        if kinds == {None}:
            return read_decimals([cell for column in columns for cell in column], self.delimiter, where)
        values = np.concatenate(columns)
        if values.dtype.kind != "f":
            return Exact(values.astype(object) * 1)
        for place in np.flatnonzero(~np.isfinite(values))[:1]:
            raise ValueError(f"{where(place)} is {values[place]}. Dropping a sample would void the guarantee")
        return from_floats(values).offset

    def _labels(self, name: str) -> list[str]:
        with self.faults():
            column = self._column(name)
        return column if isinstance(column, list) else list(map(str, column.tolist()))

    def texts(self, name: str) -> list[str]:
        keys = {label: key(label) for label in set(self._labels(name))}
        return [keys[label] for label in self._labels(name)]

    def groups(self, name: str | None) -> dict[str, Index]:
        """The rows that have each label, in order of first appearance. With no column, all have label ""."""
        if name is None:
            return {"": np.arange(len(self))}
        if name not in self._groups:
            labels, found, spelt = self._labels(name), defaultdict(list), dict[str, str]()
            tidy = {label: normalize("NFKC", label).strip() for label in set(labels)}
            for row, label in enumerate(labels):
                found[tidy[label]].append(row)
            for label, rows in found.items():
                if (same := spelt.setdefault(short := key(label), label)) != label or _MISSING.fullmatch(
                    short
                ):
                    fault = (
                        f"is {label or 'empty'}" if same == label else f"is {label!r}, which may be {same!r}"
                    )
                    raise InputError(f"{self.source}: row {self.rows[rows[0]]}, column {name!r} {fault}")
            self._groups[name] = {short: np.array(found[label]) for short, label in spelt.items()}
        return self._groups[name]

    def describe(self, read: Sequence[str | None]) -> str:
        span = f"rows {self.rows[0]:,} to {self.rows[-1]:,}" + f", less {self.blank:,} blank" * bool(
            self.blank
        )
        unread = listing(name for name in self.names if name not in read)
        return f"table {self.digest[:12]}: {len(self):,} row(s) ({span})" + f"; not read: {unread}" * bool(
            unread
        )


def _ends_in_totals(values: Exact) -> bool:
    """Whether each column's last number dwarfs the others, and is their sum to one part in a thousand."""
    last, rest = values[:, -1], values[:, :-1].transpose()
    for some in (rest[:10], rest):  # the first rules out nearly every table
        if not (abs(last) - abs(some).max() * Exact.of([2])).positive().all():
            return False
    return bool((abs(last) - abs(last - rest.sum()) * Exact.of([1000])).positive().all())


def _from_npy(data: bytes) -> tuple[Sequence[str] | None, Sequence[Any]]:
    """A structured array's fields are its columns. In any other, the first axis counts the rows."""
    try:
        array = np.load(file := io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # numpy evaluates the header, which can fail in many ways
        raise ValueError(f"not a usable .npy file: {error}") from error
    if not array.nbytes or not array.ndim:
        raise ValueError("the array has no rows")
    if file.read(1):
        raise ValueError("more follows the array, as when several are saved to one file; save them as one")
    names = array.dtype.names
    return names, [
        _plain(each) for each in ([array[n] for n in names] if names else array.reshape(len(array), -1).T)
    ]


def _plain(column: Array) -> Array | list[str]:
    if (
        column.ndim != 1
        or column.dtype.kind not in "Ubiuf"
        or (column.dtype.kind == "f" and column.itemsize > 8)
    ):
        raise ValueError(
            f"a column must hold text, integers or floats of at most 64 bits, not {column.dtype}"
        )
    return column.tolist() if column.dtype.kind == "U" else column.astype(column.dtype.newbyteorder("="))
