"""CSV files for people, in which text stays text."""

import csv
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path

from .scratch import write_whole

# The start of a formula: in a cell, or in what a spreadsheet that splits at other delimiters takes for one.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[-+=@\uff0b\uff0d\uff1d\uff20])""")


def write_csv(path: str | os.PathLike[str], rows: Iterable[Iterable[object]]) -> None:
    """Numbers stay numbers. A string that could run as a formula gets an apostrophe first."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [_FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    write_whole(Path(path), text.getvalue().encode("utf-8-sig", "backslashreplace"), "table")
