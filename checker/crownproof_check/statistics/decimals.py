"""Numbers as receipts show them. Nothing here decides anything."""

import decimal
from collections.abc import Iterable

from flint import fmpq

DIGITS = 20
LISTED = 12


def up(value: fmpq, digits: int = DIGITS) -> str:
    return _rounded(value, digits, decimal.ROUND_CEILING)


def down(value: fmpq, digits: int = DIGITS) -> str:
    return _rounded(value, digits, decimal.ROUND_FLOOR)


def near(value: fmpq, digits: int = DIGITS) -> str:
    """After `~` if it is not exact."""
    return "~" * (up(value, digits) != down(value, digits)) + _rounded(value, digits, decimal.ROUND_HALF_EVEN)


def _rounded(value: fmpq, digits: int, rounding: str) -> str:
    context = decimal.Context(digits, rounding, decimal.MIN_EMIN, decimal.MAX_EMAX)
    quotient = context.normalize(context.divide(*(decimal.Decimal(str(part)) for part in (value.p, value.q))))
    return format(quotient, "f" if abs(quotient.adjusted()) < DIGITS else "e")


def listing(names: Iterable[str]) -> str:
    """Users' names, quoted, so that none can pass for a part of the receipt."""
    shown = [repr(name) for name in names]
    return ", ".join(shown if len(shown) <= LISTED else [*shown[:LISTED], f"... ({len(shown):,} in all)"])
