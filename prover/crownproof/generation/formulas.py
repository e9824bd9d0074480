"""VNN-LIB as nested tuples of words, which keep how a query is spelled."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from flint import fmpq

from ..statistics.numbers import spell

Form = str | tuple["Form", ...]
Point = Sequence[fmpq]


def number(value: fmpq) -> Form:
    """As the competition's queries spell it, if it has a decimal."""
    word = spell(value)
    if "/" in word:
        return ("/", *word.split("/"))
    return word if "." in word else f"{word}.0"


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


def words(form: Form) -> Iterator[str]:
    if isinstance(form, str):
        yield form
    else:
        for part in form:
            yield from words(part)


def tightened(form: Form, slack: fmpq) -> Form:
    """Each comparison that mentions an output must hold with this slack, which may be negative."""
    head, parts = form[0], form[1:]
    if head in ("and", "or"):
        return (head, *(tightened(part, slack) for part in parts))
    atoms: list[Form] = []
    for left, right in pairwise(parts):
        room = number(slack if any(word.startswith("Y_") for word in words((left, right))) else fmpq(0))
        for relation in ("<=", ">=") if head == "=" else (str(head),):
            atoms.append((relation, ("+" if "<" in relation else "-", left, room), right))
    return ("and", *atoms)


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
