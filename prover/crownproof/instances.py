"""Reads a list of instances in the competition's layout: model, query, timeout, and optional requirements."""

import csv
import io
import os
import posixpath
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from crownproof_check import files, limits
from crownproof_check.errors import InputError

DELIMITERS = ",;\t"
COLUMNS = {  # in the order of a list with no header, each with the pattern of its names in a header
    "model": r"(onnx|model|network|net|onnx model)s?( file| path| name)?",
    "query": r"(vnn ?lib|query|queries|property|properties|prop|spec|specification)( file| path| name)?",
    "timeout": r"(time ?outs?|time limit|limit|seconds)( in)?( s| secs?| seconds)?",
    "requirement": r"(requirements?|req)( ?id)?|id",
    "text": r"(requirement |req )?(text|description)",
}
MISSING_SHOWN = 50

Rows = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Instance:
    """One question. Its name does not depend on where its row stands, or on which files are gzipped."""

    name: str
    row: int  # as a spreadsheet numbers it, from 1
    network: Path
    query: Path
    timeout: float | None = None
    requirement: str = ""
    text: str = ""
    named: tuple[tuple[str, Path], ...] = ()  # if the query takes several models; `network` is the first

    @property
    def models(self) -> dict[str, Path]:
        return dict(self.named) or {"": self.network}


def read_instances(path: str | os.PathLike[str]) -> list[Instance]:
    """Raises `InputError` for a row that has no one reading, or with all the files that are missing."""
    listing = Path(path)
    try:
        text = bytes(files.content(listing, limits.TABLE_BYTES)).decode("utf-8-sig")
        instances = _instances(listing.parent, text)
    except UnicodeDecodeError:
        raise InputError(f"{listing}: it is not UTF-8 text; save it as CSV UTF-8") from None
    except ValueError as error:
        raise InputError(f"{listing}: {error}") from None
    require_files(instances, str(listing))
    return instances


def require_files(instances: list[Instance], source: str) -> None:
    first = {path: each.row for each in reversed(instances) for path in (each.query, *each.models.values())}
    missing = sorted((row, str(path)) for path, row in first.items() if not os.path.isfile(path))
    if missing:
        lines = [f"row {row}: {path}: there is no such file, plain or gzipped" for row, path in missing]
        lines[MISSING_SHOWN:] = [f"and {len(lines) - MISSING_SHOWN:,} more"] * (len(lines) > MISSING_SHOWN)
        raise InputError("\n  ".join([f"{source}: {len(missing):,} missing file(s)", *lines]))


def stored(folder: Path, cell: str) -> Path:
    """The file that a cell names: as it is written if that exists, or else with or without .gz."""
    plain = file_name(cell)
    options = [folder / name for name in (cell, cell.replace("\\", "/"), plain, f"{plain}.gz")]
    return next(filter(os.path.isfile, options), folder / plain)


def stored_models(folder: Path, cell: str) -> dict[str, Path]:
    """One model, or several by name, as in `f=a.onnx g=b.onnx`."""
    start, *parts = re.split(r"(?:^|\s+)(\w+)=", cell)
    if start or not parts or os.path.isfile(stored(folder, cell)):
        return {"": stored(folder, cell)}
    if len(set(parts[::2])) < len(parts[::2]):
        raise ValueError(f"{cell!r} has two models of one name")
    return {name: stored(folder, file) for name, file in zip(parts[::2], parts[1::2], strict=True)}


def file_name(cell: str) -> str:
    return posixpath.normpath(cell.strip().replace("\\", "/")).removesuffix(".gz")


def _instances(folder: Path, text: str) -> list[Instance]:
    delimiter = max(DELIMITERS, key=lambda each: _fit(text, each))
    columns, rows = _columns(split_rows(text, delimiter, strict=True))
    if not rows:
        raise ValueError("it lists no instances")
    instances, uses = [], Counter[str]()
    for number, cells in rows:
        if len(cells) > len(columns):
            raise ValueError(
                f"row {number} has {len(cells)} cells, but there are {len(columns)} columns; "
                f"put quotes around a text that holds {delimiter!r}"
            )
        row = dict.fromkeys(COLUMNS, "") | dict(zip(columns, cells, strict=False))
        if not (row["model"] and row["query"]):
            raise ValueError(f"row {number} must name a model and a query, but holds {cells}")
        if file_name(row["model"]).endswith(".vnnlib") or file_name(row["query"]).endswith(".onnx"):
            raise ValueError(f"row {number} has its model and its query in each other's columns")
        if any(re.search(r"(?s)[\r\n].*\.onnx.*\.vnnlib", cell) for cell in cells):
            raise ValueError(f"row {number} has a quoted cell that hides whole rows")
        name = f"{file_name(row['query'])} on {file_name(row['model'])}"
        name += f" for {row['requirement']}" * bool(row["requirement"])
        uses[name] += 1
        while uses[name] > 1:
            name += f" ({uses[name]})"
            uses[name] += 1
        models, query = stored_models(folder, row["model"]), stored(folder, row["query"])
        network, named = next(iter(models.values())), tuple(models.items()) * (len(models) > 1)
        timeout = _seconds(row["timeout"], number, delimiter)
        instances.append(
            Instance(name, number, network, query, timeout, row["requirement"], row["text"], named)
        )
    return instances


def split_rows(text: str, delimiter: str, strict: bool) -> Rows:
    """Those that are not blank, without the spaces around their cells or the empty cells at their ends."""
    lines = io.StringIO(text.replace("\r\r\n", "\n"), newline=None)
    reader, rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict), Rows()
    number = 0
    try:
        for number, row in enumerate(reader, 1):
            cells = [cell.strip() for cell in row]
            if width := max((i for i, cell in enumerate(cells, 1) if cell), default=0):
                rows.append((number, cells[:width]))
    except csv.Error as error:
        if strict:
            raise ValueError(f"row {number + 1} is not valid CSV: {error}") from None
    return rows


def _fit(text: str, delimiter: str) -> tuple[bool, int, int]:
    """How well a delimiter reads the text: by a header, then by whole file names, then by rows split."""
    rows = [cells for _, cells in split_rows(text[: 2**16], delimiter, strict=False)]
    named = sum(bool(re.search(r"\.onnx(\.gz)?$", cells[0])) for cells in rows)
    return any(map(_is_header, rows)), named, sum(len(cells) > 1 for cells in rows)


def column_of(cell: str) -> str:
    """The column that a header's cell names. Any other is not read."""
    words = " ".join(re.findall(r"[^\W_]+", normalize("NFKC", cell).casefold()))
    return next((name for name, pattern in COLUMNS.items() if re.fullmatch(pattern, words)), "")


def _is_header(cells: list[str]) -> bool:
    return {"model", "query"} <= set(map(column_of, cells)) and not _names_files(cells)


def _names_files(cells: list[str]) -> bool:
    return len(cells) > 1 and any(re.search(r"\.(onnx|vnnlib)", cell) for cell in cells)


def _columns(rows: Rows) -> tuple[list[str], Rows]:
    """What each column holds, and the rows of instances. A header may stand under a title."""
    for place, (number, cells) in enumerate(rows):
        if _is_header(cells):
            columns = list(map(column_of, cells))
            for column, cell in zip(columns, cells, strict=True):
                if column and columns.count(column) > 1:
                    raise ValueError(f"row {number} has more than one column for the {column}")
                if not column and "timeout" not in columns and re.search("(?i)time.?(out|limit)", cell):
                    raise ValueError(f"row {number}: name the column {cell!r} 'timeout', and give seconds")
            return columns, rows[place + 1 :]
        if _names_files(cells):
            break
    return list(COLUMNS), rows


def _seconds(cell: str, row: int, delimiter: str) -> float | None:
    if not cell:
        return None
    place = f"row {row}: the timeout {cell!r}"
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell) and ("," in cell or delimiter == ";"):
        raise ValueError(f"{place} may have a separator of thousands or of decimals; write it with neither")
    number = re.fullmatch(r"(?i)\+?(\d*[.,]?\d+(e[-+]?\d+)?|\d+\.)\s*(s|secs?|seconds?)?", cell)
    if not number or not (seconds := float(number[1].replace(",", "."))) > 0:
        raise ValueError(f"{place} is not a positive number of seconds; the columns are {', '.join(COLUMNS)}")
    return seconds
