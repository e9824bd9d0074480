"""Reads VNN-LIB 1.0. Each decimal is read as the rational that it spells."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from flint import fmpq, fmpz

from . import files, limits
from .errors import InputError
from .network import Network
from .query import Clause, Constraint, Query, Variable

# Most of a large query is bounds such as (<= X_0 0.5), so a bracket of three words is one token.
TOKEN = re.compile(r"\((?:[^() \t\r]++ [^() \t\r]++ [^() \t\r]++\))?|\)|[^() \t\r]+")
BOUND = re.compile(r"\(([<>])(=?) (\S+) (-?[0-9]{1,99}+)(?:\.([0-9]{1,99}))?\)")
LAYOUT = re.compile(
    "[\r\v\f\x1c-\x1e\x85\u2028-\u202e\u2066-\u2069]"
)  # line breaks, and changes of direction
NAME = re.compile(r"([XY])_(0|[1-9][0-9]{0,9})")
DECIMAL = re.compile(r"([-+]?)(?=\.?[0-9])([0-9]*+)\.?([0-9]*+)(?:[eE]([-+]?)([0-9]+))?")
CONNECTIVES = ("and", "assert", "or")
COMPARISONS = ("<=", "<", ">=", ">", "=")

Linear = dict[Variable | None, fmpq]  # the constant is under None


class _Form(list["_Part"]):
    """A bracketed list, and the line on which it opens."""

    __slots__ = ("line",)
    line: int


_Part = _Form | str | tuple[int, Constraint]  # the last is a plain bound: its line and its atom


def read_query(path: Path, network: Network) -> Query:
    data = bytes(files.content(path, limits.QUERY_BYTES))
    if b"\0" in data:
        raise InputError(f"{path}: not a VNN-LIB query: it is binary, or text that is not UTF-8")
    reader = _Reader(network, files.digest(data))
    try:
        for command in reader.forms(data.decode("utf-8-sig", errors="replace")):
            reader.command(command)
    except ValueError as error:
        raise InputError(f"{path}: line {reader.line}: {error}") from error

    for letter, role, layer in (("X", "input", 0), ("Y", "output", network.output)):
        declared = {index for where, index in reader.variables.values() if where == layer}
        size = network.layers[layer].size
        if declared != set(range(size)):
            raise InputError(
                f"{path}: declares {len(declared)} {role} variable(s), but the model's {role} has {size}: "
                f"{letter}_0 to {letter}_{size - 1}"
            )
    bounded = reader.query.bounded(reader.query.root)
    for index in range(network.layers[0].size):
        for above, side in ((False, "lower"), (True, "upper")):
            if (index, above) not in bounded:
                raise InputError(
                    f"{path}: line {reader.lines[f'X_{index}']}: X_{index} is unbounded: it has no {side} "
                    "bound; each disjunct must bound every input"
                )
    return reader.query


class _Reader:
    def __init__(self, network: Network, digest: str) -> None:
        self.layers = {"X": 0, "Y": network.output}
        self.query = Query(Clause(), [], [], digest)
        self.variables: dict[str, Variable] = {}
        self.lines: dict[str, int] = {}
        self.units: dict[tuple[str, int], dict[Variable, fmpq]] = {}  # terms that bounds share
        self.line = 0

    def forms(self, text: str) -> Iterator[_Form]:
        stack: list[_Form] = []
        bound = lru_cache(2**12)(self.bound)
        for number, line in enumerate(text.split("\n"), 1):
            self.line, (code, _, comment) = number, line.partition(";")
            if comment and (mark := LAYOUT.search(comment.rstrip())):
                raise ValueError(
                    f"{mark[0]!r} leaves it unclear where this comment ends; end lines with LF or CRLF"
                )
            for token in TOKEN.findall(code):
                self.line = number
                if token[0] == "(":
                    if len(stack) >= limits.NESTING:
                        raise ValueError(f"brackets nest deeper than {limits.NESTING}")
                    if stack and stack[-1] and stack[-1][0] in CONNECTIVES and (atom := bound(token)):
                        stack[-1].append((number, atom))
                        continue
                    stack.append(_Form(token[1:-1].split(" ") if token != "(" else ()))
                    stack[-1].line = number
                elif not stack:
                    raise ValueError(f"expected '(', found {token[:40]!r}")
                elif token != ")":
                    stack[-1].append(token)
                if token[-1] == ")":
                    if len(stack) > 1:
                        stack[-2].append(stack.pop())
                    else:
                        yield stack.pop()
        if stack:
            self.line = stack[0].line
            raise ValueError("the file ends before this bracket is closed")

    def bound(self, token: str) -> Constraint | None:
        """A short cut to the atom that `formula` would make, if the token is a plain bound."""
        if not (parts := BOUND.fullmatch(token)) or parts[3] not in self.variables:
            return None
        relation, closed, name, whole, fraction = parts.groups("")
        sign = 1 if relation == "<" else -1
        constant = fmpq(-sign * int(whole + fraction), 10 ** len(fraction))
        terms = self.units.setdefault((name, sign), {self.variables[name]: fmpq(sign)})
        return Constraint(terms, constant, not closed)

    def command(self, form: _Form) -> None:
        self.line = form.line
        match form:
            case ["assert", formula]:
                self.formula(formula, self.query.root)
            case ["declare-const", str(name), "Real"] if parts := NAME.fullmatch(name):
                if name in self.variables:
                    raise ValueError(f"{name} is declared twice")
                self.variables[name], self.lines[name] = (self.layers[parts[1]], int(parts[2])), form.line
            case ["declare-const", *_]:
                raise ValueError("a declaration must be (declare-const X_i Real) or (declare-const Y_i Real)")
            case ["vnnlib-version" | "declare-network", *_]:
                raise ValueError("this is VNN-LIB 2.0; only version 1.0 is supported")
            case _:
                raise ValueError(
                    f"expected (declare-const NAME Real) or (assert FORMULA), found {_show(form)}"
                )

    def formula(self, form: _Part, clause: Clause) -> None:
        """Add the formula to the clause. Atoms and disjunctions are numbered as they appear."""
        if isinstance(form, tuple):
            self.line = form[0]
            clause.atoms.add(len(self.query.atoms))
            self.query.atoms.append(form[1])
            return
        self.line = self.line if isinstance(form, str) else form.line
        match form:
            case ["and", *parts] if parts:
                for part in parts:
                    self.formula(part, clause)
            case ["or", *parts] if parts:
                disjuncts = [Clause() for _ in parts]
                clause.disjunctions.add(len(self.query.disjunctions))
                self.query.disjunctions.append(disjuncts)
                for part, disjunct in zip(parts, disjuncts, strict=True):
                    self.formula(part, disjunct)
            case [str(operator), *parts] if operator in COMPARISONS and len(parts) >= 2:
                for left, right in pairwise(map(self.term, parts)):
                    if operator in ("<=", "<", "="):
                        self.atom(left, right, operator == "<", clause)
                    if operator in (">=", ">", "="):
                        self.atom(right, left, operator == ">", clause)
            case _:
                raise ValueError(f"expected and, or, or a comparison of two terms, found {_show(form)}")

    def atom(self, small: Linear, large: Linear, strict: bool, clause: Clause) -> None:
        difference = _sum([small, _scaled(large, fmpq(-1))])
        terms = {variable: c for variable, c in difference.items() if variable is not None and c}
        clause.atoms.add(len(self.query.atoms))
        self.query.atoms.append(Constraint(terms, difference.get(None, fmpq(0)), strict))

    def term(self, form: _Part) -> Linear:
        match form:
            case str(name) if name in self.variables:
                return {self.variables[name]: fmpq(1)}
            case str(text):
                return {None: _decimal(text)}
            case ["+", *parts] if parts:
                return _sum(list(map(self.term, parts)))
            case ["-", only]:
                return _scaled(self.term(only), fmpq(-1))
            case ["-", first, *rest]:
                return _sum([self.term(first), *(_scaled(self.term(part), fmpq(-1)) for part in rest)])
            case ["*" | "/" as operator, first, *rest] if rest:
                result = self.term(first)
                for factor in map(self.term, rest):
                    if operator == "*" and result.keys() == {None}:
                        result, factor = factor, result
                    if factor.keys() != {None}:
                        raise ValueError(f"{_show(form)} is not linear")
                    if operator == "/" and not factor[None]:
                        raise ValueError("division by zero")
                    result = _scaled(result, factor[None] if operator == "*" else 1 / factor[None])
                return result
        raise ValueError(f"expected a linear term, found {_show(form)}")


def _decimal(text: str) -> fmpq:
    if not (parts := DECIMAL.fullmatch(text)):
        raise ValueError(f"{text[:40]!r} is neither a declared variable nor a decimal number")
    if len(text) > limits.LITERAL_DIGITS or len(parts[5] or "") > 4:
        raise ValueError(f"{text[:40]!r} has over {limits.LITERAL_DIGITS} digits, or over 4 in its exponent")
    sign, whole, fraction, exponent_sign, exponent = parts.groups("")
    value = fmpz(whole + fraction) * fmpq(10) ** (int(exponent_sign + exponent or 0) - len(fraction))
    return -value if sign == "-" else value


def _bounded(value: fmpq) -> fmpq:
    if value.height_bits() > limits.CONSTANT_BITS:
        raise ValueError(f"a constant grows beyond {limits.CONSTANT_BITS:,} bits")
    return value


def _scaled(term: Linear, factor: fmpq) -> Linear:
    return {key: _bounded(value * factor) for key, value in term.items()}


def _sum(terms: list[Linear]) -> Linear:
    total: Linear = {}
    for term in terms:
        for key, value in term.items():
            total[key] = _bounded(total[key] + value) if key in total else value
    return total


def _show(form: _Part) -> str:
    if isinstance(form, str):
        return repr(form[:40])
    return repr("(" + " ".join(part[:40] if isinstance(part, str) else "(...)" for part in form[:4]) + ")")
