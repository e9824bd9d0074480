"""Finds the delimiter, the header and the rows in a table's text. It depends on nothing but that text."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from unicodedata import normalize

DELIMITERS = "\t;,"
LOOKED_AT = 100  # rows, to find the header
KNOWN_NAMES = {"score", "prediction", "label", "outcome", "step", "bound"}
_MISSING = r"[-+]?(nan(\(\w*\))?|inf|infinity|\u221e)|n/?a|<na>|null|none|[-?]|#n/a|#[a-z/0]+[!?]|err:\d+"
_VALUE = re.compile(rf"[-+\u2212]?[.,]?\d[\d.,]*(e[-+]?\d+)?|{_MISSING}", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|avg|median|count|min|max|std|sd|stdev)\W*")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str] | None
    columns: list[list[str]]
    rows: list[int]  # the number that a spreadsheet shows beside each
    blank: int


def plain(name: str) -> str:
    """A name without its letter case, its spare spaces, or the `#` that numpy puts before a header."""
    return " ".join(normalize("NFKC", name).casefold().split()).removeprefix("# ")


def read_layout(text: bytes) -> Layout:
    """Raises ValueError where the text has no one reading."""
    text = text.replace(b"\r\r\n", b"\n").rstrip(b"\r\n ")
    delimiter = max(DELIMITERS, key=lambda each: _fit(_top(text, each)))
    if not (top := _top(text, delimiter)):
        raise ValueError("it has no rows")
    place = _header_place(top)
    start, first = top[place or 0]
    width = max(i for i, cell in enumerate(first, 1) if cell.strip())
    if place is None:
        _refuse_numbered_header(top)
    else:
        _refuse_data_above(top, place, width)

    cells: list[str] = []
    rows, blank = [], []
    for number, row in islice(_rows(text, delimiter, strict=True), 0 if place is None else start, None):
        if len(row) == width and row[0].strip():
            cells += row
        elif not _filled(row) and (width, row) != (1, [""]):
            blank.append(number)
            continue
        elif len(row) >= width and not _filled(row[width:]):
            cells += row[:width]
        else:
            raise ValueError(f"row {number} has {len(row)} cell(s), but row {start} has {width}")
        rows.append(number)

    if not rows:
        raise ValueError(f"it has no rows of data under the header in row {start}")
    if width == 1 and blank and blank[0] < rows[-1]:
        raise ValueError(
            f"row {blank[0]} is empty. With one column that may be a missing value, which cannot be "
            "dropped; fill it in, or delete the row if it is only a gap"
        )
    columns = [cells[i::width] for i in range(width)]
    _refuse_summaries(columns[0] if width > 1 else [], rows)
    if b'"' in text:
        _refuse_swallowed_rows(columns, rows, delimiter)
    return Layout(delimiter, None if place is None else first[:width], columns, rows, len(blank))


def _rows(text: bytes, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8-sig", newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        yield from enumerate(reader, 1)
    except csv.Error as error:
        if strict:
            raise ValueError(f"line {reader.line_num}: not valid CSV: {error}") from error


Top = list[tuple[int, list[str]]]


def _top(text: bytes, delimiter: str) -> Top:
    rows = _rows(text, delimiter, strict=False)
    return list(islice(((number, row) for number, row in rows if _filled(row)), LOOKED_AT))


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _values(row: list[str]) -> int:
    return sum(bool(_VALUE.fullmatch(cell.strip())) for cell in row)


def _known(row: list[str]) -> bool:
    return not KNOWN_NAMES.isdisjoint(plain(cell).removesuffix("s") for cell in row)


def _counts(row: list[str]) -> bool:
    """Whether its values are 0, 1, 2 and so on, or 1, 2 and so on, as the names of classes are."""
    values = [cell.strip() for cell in row if _values([cell])]
    return len(values) > 1 and any(values == [str(first + i) for i in range(len(values))] for first in (0, 1))


def _header_place(top: Top) -> int | None:
    """Above the first row of values: the first with a known name, or else the first widest with no value."""
    above = [row for _, row in takewhile(lambda each: _values(each[1]) < _filled(each[1]), top)]
    places = [place for place, row in enumerate(above) if not _values(row) or (_known(row) and _counts(row))]
    return max(places, key=lambda place: _known(above[place]) * 2**32 or _filled(above[place]), default=None)


def _fit(top: Top) -> tuple[bool, bool, int]:
    """How well a delimiter reads the text: by a known name, and by the rows as wide as the header."""
    rows = [row for _, row in top[_header_place(top) or 0 :]]
    return bool(rows), any(map(_known, rows[:1])), sum(len(row) == len(rows[0]) > 1 for row in rows)


def _refuse_data_above(top: Top, place: int, width: int) -> None:
    """A title has fewer values than the data, and a header is not a damaged number."""
    start, header = top[place]
    usual = sum(_values(below) for _, below in top[place + 1 : place + 2])
    for number, row in top[:place]:
        if _values(row) >= (usual if _filled(row) >= width > 1 else max(usual, 1)):
            raise ValueError(
                f"row {start} may be the header, under a title, or row {number} may be part of the table; "
                "delete any title, and start with a header of names"
            )
    if width == 1 and re.match(r"\W*\d", header[0]):
        hint = "; separate cells by commas, not spaces" * bool(re.search(r"\d +[-+.]?\d", header[0]))
        raise ValueError(f"row {start}: {header[0]!r} is neither a number nor a name{hint}")


def _refuse_summaries(first_column: list[str], rows: list[int]) -> None:
    for cell, row in zip(first_column[: -LOOKED_AT - 1 : -1], reversed(rows), strict=False):
        unlabelled = row == rows[-1] and not cell and len(rows) > 2 and rows[-2] < row - 1
        if (unlabelled or _SUMMARY.fullmatch(plain(cell))) and first_column.count(cell) == 1:
            raise ValueError(f"row {row} looks like a summary ({cell!r}), not a sample; delete it")


def _refuse_swallowed_rows(columns: list[list[str]], rows: list[int], delimiter: str) -> None:
    """Two stray quotes, such as ditto marks, make one cell of all that lies between them."""
    for column in columns:
        for cell, row in zip(column, rows, strict=True):
            if ("\n" in cell or "\r" in cell) and cell.count(delimiter) >= len(columns) - 1:
                raise ValueError(f"row {row} has a quoted cell that may hide whole rows: {cell[:80]!r}")


def _refuse_numbered_header(top: Top) -> None:
    start, first = top[0]
    numbered = (names := first[not first[0] :]) == list(map(str, range(len(names))))
    if numbered and (names != first or any(re.search("[.e]", "".join(row)) for _, row in top[1:2])):
        raise ValueError(
            f"row {start} may be data, or the column numbers that pandas writes as a header; "
            "add a header of names, and delete that row if it is not data"
        )
