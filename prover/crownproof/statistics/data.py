"""Files and arrays as the checker's tables. Arrays become a .npy file, so that a record can name them."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from crownproof_check.check import cheap_memory
from crownproof_check.errors import InputError
from crownproof_check.exact import Array
from crownproof_check.statistics.decimals import listing
from crownproof_check.statistics.layout import plain
from crownproof_check.statistics.table import Table, read_table

File = str | os.PathLike[str]
Data = File | Mapping[str, ArrayLike] | ArrayLike
# What users call each column. The first is the documented name.
NAMES = {
    "score": ["score", "scores"],
    "label": ["label", "labels", "y", "y_true", "target", "truth", "actual", "observed"],
    "prediction": ["prediction", "predictions", "pred", "y_pred", "y_hat", "yhat", "predicted", "forecast"],
    "scale": ["scale", "sigma", "std"],
    "lower": ["lower", "low", "lo"],
    "upper": ["upper", "high", "hi"],
    "outcome": ["outcome", "outcomes", "success", "passed", "pass", "result"],
    "position": ["position", "plan"],
}


class ArrayTable(Table):
    """A table that is in no file yet."""

    def __init__(self, array: Array) -> None:
        np.save(file := io.BytesIO(), array)
        self.content = file.getvalue()
        super().__init__(self.content, "the data")


def table_of(data: Data) -> Table:
    """In a mapping, such as a data frame, a matrix `p` stands for the columns p_0, p_1 and so on."""
    if isinstance(data, str | os.PathLike):
        with cheap_memory():
            return read_table(Path(data))
    if (given := mapping_of(data)) is None:
        return ArrayTable(array_of(data, "the data"))
    columns: list[tuple[str, Array]] = []
    for name, values in given.items():
        array = array_of(values, f"column {name!r}")
        array = array[:, 0] if array.shape[1:] == (1,) else array
        if array.ndim > 2 or not array.size:
            raise InputError(f"column {name!r} must be a vector or a matrix with entries, not {array.shape}")
        columns += (
            [(str(name), array)] if array.ndim == 1 else [(f"{name}_{i}", c) for i, c in enumerate(array.T)]
        )
    if len({len(array) for _, array in columns}) != 1 or len(dict(columns)) < len(columns):
        sizes = ", ".join(f"{name!r} {len(array)}" for name, array in columns[:12])
        raise InputError(
            f"the columns must have one length and different names; they have: {sizes or 'none'}"
        )
    return ArrayTable(
        np.rec.fromarrays([a for _, a in columns], dtype=[(name, a.dtype) for name, a in columns])
    )


def mapping_of(data: Any) -> dict[str, Any] | None:
    """A data frame counts as one. A series, which also has items, does not."""
    if not hasattr(data, "items") or getattr(data, "ndim", 2) < 2:
        return None
    if len(found := {str(name): values for name, values in data.items()}) < len(list(data)):
        raise InputError("two columns have the same name")
    return found


def array_of(values: Any, what: str) -> Array:
    """Objects, such as `Decimal`s, are kept as text."""
    if np.ma.is_masked(values):
        raise InputError(f"{what} has masked entries. Dropping a sample would void the guarantee")
    try:
        array = np.atleast_1d(values.detach().cpu() if hasattr(values, "detach") else values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} is not an array: {error}") from error
    return array.astype(str) if array.dtype.hasobject else array


def find(table: Table, role: str) -> str | None:
    """The column with the role's documented name, or else the only one with another name for it."""
    found = [name for name in table.names if name.replace(" ", "_") in NAMES[role]]
    found += [twin for name in found if name.startswith("y_") and (twin := f"x{name[1:]}") in table]
    if role in found or len(found) < 2:
        return role if role in found else next(iter(found), None)
    raise InputError(f"{table.source}: any of {listing(found)} could be the {role}; name one `{role}`")


def coordinates(table: Table, role: str) -> dict[str, str]:
    """The columns such as prediction_x, or x_pred, by their axis. A lone column has the axis ""."""
    found: dict[str, str] = {}
    words = [word.removeprefix("y_") for word in NAMES[role] if word != "y"]
    for name in table.names:
        head, _, tail = name.replace(" ", "_").rpartition("_")
        axis = tail if head in words else head if tail in words else None
        if axis and found.setdefault(axis, name) != name:
            raise InputError(f"{table.source}: both {found[axis]!r} and {name!r} could be the {role}")
    if len(found) > 1 or (found and not find(table, role)):
        return found
    return {"": lone} if (lone := find(table, role)) else {}


def in_order(labels: list[str]) -> list[str]:
    """By their values if all are numbers, and otherwise as they are."""
    try:
        return sorted(labels, key=lambda label: float(label.replace(",", ".")))
    except ValueError:
        return labels


def named(names: str | Sequence[str]) -> list[str]:
    return [plain(str(name)) for name in (names.split(",") if isinstance(names, str) else names)]


def missing(table: Table, wanted: str) -> InputError:
    hint = "; if its commas are decimal marks, add a header" * (
        not table.headed and table.source != "the data"
    )
    return InputError(f"{table.source}: it needs {wanted}; its columns are {listing(table.names)}{hint}")
