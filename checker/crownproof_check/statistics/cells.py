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
    plain = delimiter != ";" and not "".join(cells).encode().translate(None, b"0123456789.+-eE")
    parts = cells if plain else _with_points(cells, "," if delimiter == ";" else ".", where)
    with decimal.localcontext(_EXACT):
        try:
            values = list(map(_CELL.create_decimal, parts))
            places = max(0, -int(sum(values, decimal.Decimal()).as_tuple().exponent))  # no int if not finite
        except (decimal.DecimalException, ValueError):
            place = next(i for i, part in enumerate(parts) if _fault(part))
            shown = f" ({cells[place].strip()!r})" if parts[place] else ""
            raise ValueError(f"{where(place)}{shown} {_fault(parts[place])}") from None
        scale = decimal.Decimal(1).scaleb(places)
        whole = (int(values.pop() * scale) for _ in parts)  # which frees each decimal as it goes
        return Exact(np.fromiter(whole, dtype=object, count=len(parts))[::-1], 10**places)


def _with_points(cells: list[str], usual_mark: str, where: Callable[[int], str]) -> list[str]:
    """The cells with a point for decimals, and no spaces or marks for thousands."""
    text = "\n".join([cell.strip().replace("\n", "\0") for cell in cells]).replace("\u2212", "-")
    thousands: set[str] = set()

    def ungroup(cell: re.Match[str]) -> str:
        mark = cell[1] or cell[2]
        if mark == " " and usual_mark != ",":  # it may part two columns
            return cell[0]
        thousands.add(mark)
        return cell[0].replace(mark, "")

    text = _GROUPED.sub(ungroup, text)
    _refuse_unclear_marks(text, usual_mark, thousands, where)
    return text.replace(",", ".").split("\n")


def _fault(part: str) -> str | None:
    missing = ". Dropping a sample would void the guarantee, so fill it in at its source"
    try:
        return None if _CELL.create_decimal(part).is_finite() else f"is not a finite number{missing}"
    except decimal.InvalidOperation:
        return "is not a number" if part else f"is empty{missing}"
    except decimal.DecimalException:
        return f"has more than {limits.CELL_DIGITS} digits, or as large an exponent"


def _refuse_unclear_marks(text: str, expected: str, thousands: set[str], where: Callable[[int], str]) -> None:
    """There is one decimal mark. If it is not the delimiter's usual one, it must not pass for thousands."""
    firsts = {mark: re.search(rf"[0-9]\{mark}|\{mark}[0-9]", text) for mark in ".," if mark in text}
    found = {mark: where(text.count("\n", 0, first.start())) for mark, first in firsts.items() if first}
    if len(found) == 2:
        raise ValueError(f"{found['.']} has a point, but {found[',']} has a comma; use one decimal mark only")
    for mark in found:
        decimals = re.search(rf"^(?!{_THOUSANDS}\{mark}[0-9]{{3}}$).*\{mark}", text, re.MULTILINE)
        if mark in thousands or not (decimals or mark == expected):
            raise ValueError(
                f"{found[mark]}: {mark!r} may mark decimals or thousands; "
                f"write decimals with {expected!r}, and no mark for thousands"
            )
