"""The exact values of decimals, as spreadsheets write them."""

import decimal
import re
from collections.abc import Callable

import numpy as np

from .. import limits
from ..exact import Exact

_SIGNALS = [decimal.InvalidOperation, decimal.Inexact, decimal.Subnormal, decimal.Overflow]
_CELL = decimal.Context(limits.CELL_DIGITS, None, -limits.CELL_DIGITS, limits.CELL_DIGITS, traps=_SIGNALS)
_EXACT = decimal.Context(decimal.MAX_PREC, None, decimal.MIN_EMIN, decimal.MAX_EMAX, traps=_SIGNALS)
_THOUSANDS = r"[-+]?[1-9][0-9]{0,2}"
# A cell whose thousands are marked beyond doubt: by spaces, twice, or beside a decimal mark.
_GROUPED = re.compile(
    rf"^{_THOUSANDS}(?:([ '\xa0\u202f])[0-9]{{3}}|([.,])[0-9]{{3}}(?=[.,]))"
    r"(?:(?:\1|\2)[0-9]{3})*(?:(?!\2)[.,][0-9]+)?$",
    re.MULTILINE,
)


def read_decimals(cells: list[str], delimiter: str, where: Callable[[int], str]) -> Exact:
    """Raises ValueError, with `where` of the cell, for one that is no finite number or has two readings."""
    text = "\n".join(map(str.strip, cells)).replace("\u2212", "-")
    if text.count("\n") >= len(cells):
        raise ValueError(
            f"{where(next(i for i, cell in enumerate(cells) if chr(10) in cell.strip()))} has two lines"
        )
    if any(mark in text for mark in ", '\xa0\u202f") or delimiter == ";":
        text = _GROUPED.sub(lambda cell: cell[0].replace(cell[1] or cell[2], ""), text)
        _refuse_unclear_marks(text, "," if delimiter == ";" else ".", where)
    parts = text.replace(",", ".").split("\n")
    with decimal.localcontext(_EXACT):
        try:
            values = list(map(_CELL.create_decimal, parts))
            places = max(0, -int(sum(values, decimal.Decimal()).as_tuple().exponent))  # no int if not finite
        except (decimal.DecimalException, ValueError):
            place = next(i for i, part in enumerate(parts) if _fault(part))
            shown = f" ({cells[place].strip()!r})" if parts[place] else ""
            raise ValueError(f"{where(place)}{shown} {_fault(parts[place])}") from None
        scale = decimal.Decimal(1).scaleb(places)
        return Exact(np.array([int(value * scale) for value in values], dtype=object), 10**places)


def _fault(part: str) -> str | None:
    missing = ". Dropping a sample would void the guarantee, so fill it in at its source"
    try:
        return None if _CELL.create_decimal(part).is_finite() else f"is not a finite number{missing}"
    except decimal.InvalidOperation:
        return "is not a number" if part else f"is empty{missing}"
    except decimal.DecimalException:
        return f"has more than {limits.CELL_DIGITS} digits, or as large an exponent"


def _refuse_unclear_marks(text: str, expected: str, where: Callable[[int], str]) -> None:
    """There is one decimal mark. If it is not the delimiter's usual one, it must not pass for thousands."""
    firsts = {mark: re.search(rf"[0-9]\{mark}|\{mark}[0-9]", text) for mark in ".," if mark in text}
    found = {mark: where(text.count("\n", 0, first.start())) for mark, first in firsts.items() if first}
    if len(found) == 2:
        raise ValueError(f"{found['.']} has a point, but {found[',']} has a comma; use one decimal mark only")
    for mark in found.keys() - {expected}:
        if not re.search(rf"^(?!{_THOUSANDS}\{mark}[0-9]{{3}}$).*\{mark}", text, re.MULTILINE):
            raise ValueError(
                f"{found[mark]}: {mark!r} may mark decimals or thousands; "
                f"write decimals with {expected!r}, and no mark for thousands"
            )
