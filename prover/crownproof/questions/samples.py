"""A classifier's inputs and labels, from an array, a .npy or .npz file, or a table."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from flint import fmpq

from crownproof_check import files, limits
from crownproof_check.errors import InputError
from crownproof_check.exact import Array, Exact
from crownproof_check.operators import from_floats
from crownproof_check.statistics.decimals import listing
from crownproof_check.statistics.layout import plain
from crownproof_check.statistics.table import NPY, Table

from ..statistics.data import NAMES, Data, array_of, find, mapping_of, named, table_of

ZIP = b"PK\x03\x04"
INPUT_NAMES = ("x", "input", "inputs", "image", "images", "data")
Numbers = Array | Exact  # floats stay as they are until an input is needed


@dataclass(frozen=True)
class Samples:
    source: str
    inputs: Numbers
    labels: Numbers | None
    tabular: bool = False  # then the shape says nothing about the order of an input's entries

    @property
    def shape(self) -> tuple[int, ...]:
        return _shape(self.inputs)

    def count(self, wanted: Sequence[int]) -> int:
        """How many inputs there are, for a model whose input has this shape."""
        size, shape = prod(wanted), self.shape
        if size not in (prod(shape), prod(shape[1:])):
            hint = "; if one column holds the labels, name it with --labels" * (shape[1:] == (size + 1,))
            raise InputError(
                f"{self.source}: the inputs have shape {list(shape)}, but the model takes {size} numbers "
                f"in shape {list(wanted)}{hint * self.tabular}"
            )
        count = prod(shape) // size
        ours, theirs = ([n for n in each if n > 1] for each in (shape[count > 1 :], wanted))
        if min(len(ours), len(theirs)) > 1 and ours != theirs and not self.tabular:
            raise InputError(
                f"{self.source}: an input has shape {ours}, but the model takes {theirs}; "
                "put the axes in the model's order"
            )
        return count

    def point(self, index: int, size: int) -> Exact:
        return _exact(self.inputs.reshape(-1, size)[index])

    def classes(self, count: int, classes: int) -> list[int] | None:
        """A label for each of so many inputs. A single one serves for all."""
        if self.labels is None:
            return None
        labels = _exact(self.labels.reshape(-1)).rationals()
        if _shape(self.labels) == (count, classes):
            labels = _hot(labels, classes, self.source)
        elif len(labels) not in (1, count) or (len(labels) < count and _shape(self.labels)):
            raise InputError(f"{self.source}: there are {count} input(s), but {len(labels)} label(s)")
        for index, label in enumerate(labels):
            if label.q != 1 or not 0 <= label < classes:
                raise InputError(
                    f"{self.source}: the label of input {index} is {label}, "
                    f"but the model's classes are 0 to {classes - 1}"
                )
        return [int(label) for label in labels] * (count // len(labels))


def _hot(entries: list[fmpq], classes: int, source: str) -> list[fmpq]:
    rows = [entries[start : start + classes] for start in range(0, len(entries), classes)]
    for index, row in enumerate(rows):
        if sorted(row) != [0] * (classes - 1) + [1]:
            raise InputError(f"{source}: the label of input {index} is a row, but not a one-hot one")
    return [fmpq(row.index(fmpq(1))) for row in rows]


def read_samples(data: Data, labels: Any = None, columns: str | Sequence[str] | None = None) -> Samples:
    """`labels` is a class, an array, a file, or the name of one of the data's columns or arrays."""
    source, found = _read(data, "the inputs")
    name = None
    if isinstance(labels, str) and not isinstance(found, np.ndarray) and plain(labels) in found:
        name, labels = plain(labels), None
    chosen = None if columns is None else named(columns)
    if isinstance(found, np.ndarray):
        if chosen:
            raise InputError(f"{source}: it is one array, with no columns to choose from")
        inputs, own = _numbers(found, source), None
    else:
        name = name or _label_name(found, source, chosen)
        inputs, own = _select(found, source, chosen, name), None
        if name and labels is None:
            own = _select(found, source, [name], None)
    return Samples(source, inputs, own if labels is None else _labels(labels), isinstance(found, Table))


Named = Table | dict[str, Array]


def _read(data: Data, source: str) -> tuple[str, Array | Named]:
    if isinstance(data, str | os.PathLike):
        source, content = str(data), bytes(files.content(Path(data), limits.TABLE_BYTES))
        if not content.startswith((NPY, ZIP)):
            return source, Table(content, source)
        try:
            data = np.load(file := io.BytesIO(content), allow_pickle=False)
            data = data if isinstance(data, np.ndarray) else dict(data)
        except Exception as error:  # numpy evaluates headers, which can fail in many ways
            raise InputError(f"{source}: not a usable .npy or .npz file: {error}") from error
        if isinstance(data, np.ndarray) and (data.dtype.names or file.read(1)):
            return source, Table(content, source)
        if isinstance(data, dict) and not all(isinstance(each, np.ndarray) for each in data.values()):
            raise InputError(
                f"{source}: not a .npz file; save a workbook as CSV UTF-8, and tensors with numpy.savez"
            )
    if (given := mapping_of(data)) is None:
        return source, array_of(data, source)
    arrays = {plain(name): array_of(values, repr(name)) for name, values in given.items()}
    if len(arrays) < len(given):
        raise InputError(f"{source}: two names differ only in letter case: {listing(given)}")
    whole = any(each.ndim > 1 for each in arrays.values()) or len(set(map(len, arrays.values()))) != 1
    return source, arrays if whole else table_of(arrays)


def _label_name(found: Named, source: str, chosen: list[str] | None) -> str | None:
    if isinstance(found, Table):
        name = find(found, "label")
        return None if name == "y" and ("x" in found or "y" in (chosen or ())) else name  # a coordinate
    names = [name for name in found if name in NAMES["label"]]
    if len(names) > 1:
        raise InputError(f"{source}: any of {listing(names)} could be the labels; name one with --labels")
    names = names or [f"y{name[1:]}" for name in chosen or found if name.startswith("x_")]  # x_test, y_test
    return names[0] if len(names) == 1 and names[0] in found else None


def _select(found: Named, source: str, chosen: list[str] | None, label: str | None) -> Numbers:
    """The chosen columns or array. By default, what is not the label."""
    if isinstance(found, Table):
        if not (names := chosen or [name for name in found.names if name != label]):
            raise InputError(f"{source}: it has labels, but no inputs")
        return found.numbers(names).transpose()
    others = [name for name in found if name != label]
    names = chosen or [name for name in others if name in INPUT_NAMES] or others
    if len(names) != 1 or names[0] not in found:
        raise InputError(f"{source}: its arrays are {listing(found)}; name the inputs' with --columns")
    return _numbers(found[names[0]], f"{source}: {names[0]!r}")


def _labels(labels: Any) -> Numbers:
    if not isinstance(labels, str | os.PathLike) and getattr(labels, "ndim", 0) == 0 and np.ndim(labels) == 0:
        return np.asarray(_numbers(array_of(labels, "the label"), "the label")).reshape(())
    if isinstance(labels, str) and not os.path.exists(labels):
        raise InputError(f"the labels {labels!r} are neither a file, nor a column or an array of the data")
    source, found = _read(labels, "the labels")
    if isinstance(found, np.ndarray):
        return _numbers(found, source)
    name = _label_name(found, source, None)
    return _select(found, source, [name] if name else None, None)


def _numbers(array: Array, source: str) -> Numbers:
    if not array.size:
        raise InputError(f"{source}: there are no numbers")
    if array.dtype.kind == "U":
        return table_of(array.ravel()).numbers(["1"]).reshape(*array.shape)
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise InputError(f"{source}: it must hold integers or floats of at most 64 bits, not {array.dtype}")
    for place in np.argwhere(~np.isfinite(array))[:1]:
        raise InputError(f"{source}: entry {place.tolist()} is {array[tuple(place)]}")
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


def _shape(values: Numbers) -> tuple[int, ...]:
    return tuple((values.num if isinstance(values, Exact) else values).shape)


def _exact(values: Numbers) -> Exact:
    if isinstance(values, Exact):
        return values
    return from_floats(values).offset if values.dtype.kind == "f" else Exact(values.astype(object) * 1)
