"""Linear objectives and constraints, as users type them: "2 x + y", "0 <= x <= 1"."""

import re
from collections.abc import Sequence
from itertools import pairwise

from flint import fmpq

from crownproof_check.errors import InputError
from crownproof_check.statistics.decimals import listing
from crownproof_check.statistics.layout import plain

from .numbers import Number, exact

Form = list[fmpq]  # a coefficient for each variable, and then the constant
_NUMBER = r"(?:[0-9]+/[0-9]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)"


def objective_of(given: str | Sequence[Number], variables: list[str]) -> list[fmpq]:
    """From an expression, or from one coefficient for each variable."""
    if isinstance(given, str) and not re.fullmatch(rf"( *[-+]?{_NUMBER} *(,|$))+", given.lower()):
        *coefficients, constant = _form(given, variables)
        if constant:
            raise InputError(f"the objective {given!r} must have no constant term")
        return coefficients
    return _coefficients(given.split(",") if isinstance(given, str) else given, variables, "the objective")


def rows_of(given: str | tuple[Sequence[Number], Number], variables: list[str]) -> list[Form]:
    """Forms that must be at most 0, from a chain of relations or from (coefficients, upper bound)."""
    if not isinstance(given, str):
        return [[*_coefficients(given[0], variables, "a constraint"), -exact(given[1], "a bound")]]
    parts = re.split(r"(<=|>=|==?)", given)
    if len(parts) < 3 or re.search("[<>]", "".join(parts[::2])):
        raise InputError(f"the constraint {given!r} must use <=, >= or =")
    rows = []
    for relation, (left, right) in zip(
        parts[1::2], pairwise(_form(p, variables) for p in parts[::2]), strict=True
    ):
        signs = {"<=": [1], ">=": [-1]}.get(relation, [1, -1])
        rows += [[sign * (a - b) for a, b in zip(left, right, strict=True)] for sign in signs]
    return rows


def _coefficients(values: Sequence[Number], variables: list[str], what: str) -> list[fmpq]:
    if len(values) != len(variables):
        raise InputError(
            f"{what} has {len(values)} coefficient(s), but the variables are {listing(variables)}"
        )
    return [exact(value, "a coefficient") for value in values]


def _form(text: str, variables: list[str]) -> Form:
    """A variable whose name is a number, as in a table with no header, is written x1, x2 and so on."""
    places = {f"x{name}" if name.isdigit() else name: place for place, name in enumerate(variables)}
    names = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    term = re.compile(rf" *([-+]?) *(?:(?:({_NUMBER}) *\*? *)?({names})(?!\w)|({_NUMBER})) *")
    form, rest, start = [fmpq(0)] * (len(variables) + 1), plain(text), 0
    while start < len(rest) or not start:
        found = term.match(rest, start)
        if not found or (start and not found[1]):
            raise InputError(
                f"cannot read {rest[start:]!r} in {text!r} as a sum of multiples of {listing(places)}"
            )
        value = exact(found[2] or found[4] or 1, "a coefficient")
        form[places.get(found[3], -1)] += -value if found[1] == "-" else value
        start = found.end()
    return form
