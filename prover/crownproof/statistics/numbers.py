"""Users' numbers as exact ones, and exact ones as records and floats hold them."""

import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from operator import index

from flint import fmpq, fmpz

from crownproof_check import limits
from crownproof_check.errors import InputError

from ..doubles import to_float, to_rational

Number = str | int | float | Decimal | Fraction


def exact(value: Number, name: str) -> fmpq:
    """A float stands for the decimal that it prints as, so that 0.7 is seven tenths."""
    try:
        if "/" not in str(value) and abs(Decimal(str(value)).adjusted()) > limits.CELL_DIGITS:
            raise InputError(f"{name} is too large or too small: {value}")
        return fmpq(*Fraction(str(value)).as_integer_ratio())
    except (ValueError, ArithmeticError):
        raise InputError(f"{name} must be a number such as 0.05, 1e-6 or 1/20, not {str(value)!r}") from None


def level(value: Number, name: str) -> fmpq:
    if not 0 < (found := exact(value, name)) < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, not {value}")
    return found


def positive(value: Number, name: str, or_zero: bool = False) -> fmpq:
    if (found := exact(value, name)) < 0 or not (found or or_zero):
        raise InputError(f"{name} must be positive{' or zero' * or_zero}, not {value}")
    return found


def whole(value: int, name: str, least: int, most: int = limits.SAMPLES) -> int:
    if not hasattr(value, "__index__") or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value}")
    return index(value)


def spell(value: fmpq) -> str:
    """A decimal if there is one, or else a fraction."""
    places = value.q.bit_length()
    scaled = value * fmpz(10) ** places
    if scaled.q != 1:
        return str(value)
    digits = str(abs(scaled.p)).zfill(places + 1)
    return f"{'-' * (value < 0)}{digits[:-places]}.{digits[-places:]}".rstrip("0").rstrip(".")


def float_up(value: fmpq | None) -> float:
    """The least double that is not below it. None is infinite."""
    if value is None:
        return math.inf
    near = to_float(value)
    return near if to_rational(near) >= value else math.nextafter(near, math.inf)


def float_down(value: fmpq) -> float:
    return 0 - float_up(-value)


def least(holds: Callable[[int], bool], low: int, high: int) -> int:
    """The least of low to high - 1 that holds, or else `high`. Once one holds, all later ones must."""
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle + 1, high)
    return low


def least_decimal(holds: Callable[[fmpq], bool], digits: int) -> fmpq:
    """The least decimal below 1 with so many significant digits that holds, or else 1."""
    zeros = least(lambda zeros: not holds(fmpq(1, 10 ** (zeros + 1))), 0, 30)
    scale = 10 ** (zeros + digits)
    return fmpq(least(lambda top: holds(fmpq(top, scale)), 10 ** (digits - 1), 10**digits), scale)
