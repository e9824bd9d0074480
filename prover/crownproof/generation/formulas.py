"""VNN-LIB as nested tuples of words, which keep how a query is spelled."""

import re
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import pairwise

from flint import fmpq

from crownproof_check.vnnlib import COMPARISONS

from ..statistics.numbers import spell

Form = str | tuple["Form", ...]
Point = Sequence[fmpq]
CONNECTIVES = ("and", "or")


def number(value: fmpq) -> Form:
    """As the competition's queries spell it, if it has a decimal."""
    word = spell(value)
    if "/" in word:
        return ("/", *word.split("/"))
    return word if "." in word else f"{word}.0"


def on_grid(value: fmpq, spacing: fmpq) -> fmpq:
    return (value / spacing + fmpq(1, 2)).floor() * spacing


def at_least(name: str, value: fmpq) -> Form:
    return (">=", name, number(value))


def at_most(name: str, value: fmpq) -> Form:
    return ("<=", name, number(value))


def box(lower: Point, upper: Point) -> list[Form]:
    sides = enumerate(zip(lower, upper, strict=True))
    return [atom for i, (low, high) in sides for atom in (at_most(f"X_{i}", high), at_least(f"X_{i}", low))]


def any_of(*disjuncts: Iterable[Form]) -> Form:
    """The competition's layout, in which each disjunct is an `and`."""
    return ("or", *(("and", *disjunct) for disjunct in disjuncts))


def variables(form: Form) -> set[str]:
    if isinstance(form, str):
        return {form} if form[0] in "XY" else set()
    return set().union(*map(variables, form))


def atoms_of(form: Form) -> list[Form]:
    return [atom for part in form[1:] for atom in atoms_of(part)] if form[0] in CONNECTIVES else [form]


def rewritten(form: Form, change: Callable[[Form], Form | None]) -> Form | None:
    """With each comparison changed. None stands for true."""
    if form[0] not in CONNECTIVES:
        return change(form)
    parts = [rewritten(part, change) for part in form[1:]]
    return (form[0], *filter(None, parts)) if (any if form[0] == "and" else all)(parts) else None


def bound_of(atom: Form) -> tuple[str, fmpq] | None:
    """If this compares one variable with a number: the two."""
    if len(atom) != 3 or atom[0] not in COMPARISONS:
        return None
    for name, value in ((atom[1], atom[2]), (atom[2], atom[1])):
        if isinstance(name, str) and variables(name) and (found := _value(value)) is not None:
            return name, found
    return None


def _value(form: Form) -> fmpq | None:
    match form:
        case str() if not variables(form):
            return fmpq(*Fraction(form).as_integer_ratio())
        case ("-", only) if (value := _value(only)) is not None:
            return -value
        case ("/", top, bottom) if (p := _value(top)) is not None and (q := _value(bottom)):
            return p / q
    return None


def with_bound(atom: Form, value: fmpq) -> Form:
    """The variable stays on its side."""
    return (atom[0], *(part if variables(part) else number(value) for part in atom[1:]))


def closed(form: Form) -> Form:
    """With no strict comparison."""
    return {"<": "<=", ">": ">="}.get(form, form) if isinstance(form, str) else tuple(map(closed, form))


def tightened(form: Form, slack: fmpq) -> Form:
    """Each comparison that mentions an output must hold with this slack, which may be negative."""

    def tight(atom: Form) -> Form:
        atoms: list[Form] = []
        for left, right in pairwise(atom[1:]):
            room = number(slack if "Y_" in show((left, right)) else fmpq(0))
            for relation in ("<=", ">=") if atom[0] == "=" else (str(atom[0]),):
                atoms.append((relation, ("+" if "<" in relation else "-", left, room), right))
        return ("and", *atoms)

    return rewritten(form, lambda atom: tight(atom) if "Y_" in show(atom) else atom) or form


def show(form: Form) -> str:
    return form if isinstance(form, str) else f"({' '.join(map(show, form))})"


def query_text(inputs: int, outputs: int, assertions: Iterable[Form], comment: str = "") -> str:
    lines = [f"; {comment}"] if comment else []
    lines += [f"(declare-const X_{i} Real)" for i in range(inputs)]
    lines += [f"(declare-const Y_{i} Real)" for i in range(outputs)]
    return "\n".join([*lines, *(show(("assert", form)) for form in assertions), ""])


def assertions_in(text: str) -> list[Form]:
    """Those of a query that the checker has read."""
    stack: list[list[Form]] = [[]]
    for token in re.findall(r"[()]|[^()\s]+", re.sub(r";.*", "", text)):
        if token == "(":
            stack.append([])
        else:
            part = tuple(stack.pop()) if token == ")" else token
            stack[-1].append(part)
    return [form[1] for form in stack[0] if form[0] == "assert"]
