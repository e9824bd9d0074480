"""Reads the assertions of VNN-LIB 1.0 and 2.0 into atoms and clauses."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from flint import fmpq

from . import files, limits
from .balls import Ball
from .declarations import COMPUTED, INPUTS, RESULTS, Declarations
from .errors import InputError
from .exact import Exact
from .forms import Form, Part, Text, decimal, show, spelled
from .network import Network
from .query import Clause, Constraint, Query, Tensor, Variable
from .rounding import nearest_number

BOUND = re.compile(r"\(([<>])(=?) (\S+) (-?[0-9]{1,99}+)(?:\.([0-9]{1,99}))?\)")
COMPARISONS = {"<=": "<", "<": "<", ">=": ">", ">": ">", "=": "<>", "==": "<>"}  # and the ways that they go
NORMS = {"norm1": 1, "norm2": 2}
UNITS = {1: fmpq(1), -1: fmpq(-1)}

Linear = dict[Variable | None, fmpq]  # the constant is under None


def read_query(path: Path, network: Network) -> Query:
    """A linear 1.0 query, over the reals. `problem.read_problem` reads any."""
    reader = Reader(path, None)
    if reader.declared.version != 1 or any(atom.ball for atom in reader.query.atoms):
        raise InputError(f"{path}: this needs a VNN-LIB 1.0 query, with no norm")
    reader.declare_flat(network.layers[0].size, network.layers[-1].size)
    return reader.finish(network.output, range(network.layers[0].size), [])


class Reader(Text):
    """Until `finish`, variables are in the layers that `declarations` names."""

    def __init__(self, path: Path, arithmetic: str | None) -> None:
        data = bytes(files.content(path, limits.QUERY_BYTES))
        if b"\0" in data:
            raise InputError(f"{path}: not a VNN-LIB query: it is binary, or text that is not UTF-8")
        self.path, self.declared = path, Declarations(arithmetic)
        self.query = Query(Clause(), [], [], files.digest(data))
        self.units: dict[tuple[str, int], dict[Variable, fmpq]] = {}  # terms that bounds share
        self.computed: list[tuple[str, Linear, Linear]] = []  # the operations that are not linear, or round
        self.sources: list[tuple[Form, int]] = []  # each of those is so many parts of a form
        self.equal: list[tuple[int, int]] = []  # inputs that the root clause equates
        try:
            for form in self.forms(data.decode("utf-8-sig", errors="replace"), lru_cache(2**12)(self.bound)):
                self.line = form.line
                if len(form) == 2 and form[0] == "assert":
                    self.formula(form[1], self.query.root)
                else:
                    self.declared.declare(form, bool(self.query.atoms))
            if self.declared.version == 2 and not self.declared.sizes[INPUTS]:
                raise ValueError("no network with a free input is declared")
        except ValueError as error:
            raise InputError(f"{path}: line {self.line}: {error}") from error

    def declare_flat(self, *sizes: int) -> None:
        """For 1.0: the model has so many inputs and outputs."""
        for letter, role, layer in (("X", "input", INPUTS), ("Y", "output", RESULTS)):
            declared = {index for where, index in self.declared.variables.values() if where == layer}
            if declared != set(range(size := sizes[layer])):
                raise InputError(
                    f"{self.path}: declares {len(declared)} {role} variable(s), but the model's {role} has "
                    f"{size}: {letter}_0 to {letter}_{size - 1}"
                )
            self.declared.tensors[letter] = Tensor(letter, role, (size,), layer, range(size))
        self.declared.sizes = list(sizes)

    def finish(self, last: int, inputs: Sequence[int], computed: Sequence[int]) -> Query:
        """Input i becomes variable `inputs[i]`. Layer `last` has the results, then these computed values."""
        places = {n: place for place, n in enumerate(computed, self.declared.sizes[RESULTS])}
        moves: list[Callable[[int], Variable]] = [
            lambda i: (0, inputs[i]), lambda i: (last, i), lambda n: (last, places[n])
        ]  # fmt: skip
        atoms = self.query.atoms
        distinct = {id(atom.terms): atom for atom in atoms}.values()
        for terms in [a.terms for a in distinct if self.equal or not a.on_inputs]:
            moved = _sum([{moves[layer](index): c} for (layer, index), c in terms.items()])
            terms.clear()
            terms.update(_mentioned(moved))
        for number, atom in enumerate(atoms if self.equal else ()):
            if atom.ball:
                if len(np.unique(at := np.array(inputs)[atom.ball.at])) < len(at):
                    raise InputError(f"{self.path}: a norm has two inputs that are asserted to be equal")
                atoms[number] = atom._replace(ball=replace(atom.ball, at=at))
        tensors = [
            t._replace(at=inputs[t.at[0] : t.at[-1] + 1]) if t.layer == INPUTS else t._replace(layer=last)
            for t in self.declared.tensors.values()
        ]
        texts = {
            places[n]: spelled(Form(form[:end])) for n, (form, end) in enumerate(self.sources) if n in places
        }
        query = replace(self.query, tensors=tensors, version=self.declared.version, computed=texts)
        bounded = query.bounded(query.root)
        for index in range(max(inputs) + 1):
            for above, side in ((False, "lower"), (True, "upper")):
                if (index, above) not in bounded:
                    name = query.name((0, index))
                    raise InputError(
                        f"{self.path}: line {self.declared.lines[name.partition('[')[0]]}: {name} is "
                        f"unbounded: it has no {side} bound; each disjunct must bound every input"
                    )
        return query

    def rounded(self, value: fmpq) -> fmpq:
        return nearest_number(value) if self.declared.arithmetic == "float32" else value

    def bound(self, token: str) -> Constraint | None:
        """A short cut to the atom that `formula` would make, if the token is a plain bound."""
        if not (parts := BOUND.fullmatch(token)) or not (variable := self.declared.find(parts[3])):
            return None
        relation, closed, name, whole, fraction = parts.groups("")
        sign = 1 if relation == "<" else -1
        constant = self.rounded(fmpq(-sign * int(whole + fraction), 10 ** len(fraction)))
        return Constraint(self.units.setdefault((name, sign), {variable: UNITS[sign]}), constant, not closed)

    def formula(self, form: Part, clause: Clause) -> None:
        """Add the formula to the clause. Atoms and disjunctions are numbered as they appear."""
        if isinstance(form, tuple):
            self.line = form[0]
            self.query.add(clause, form[1])
            return
        self.line = self.line if isinstance(form, str) else form.line
        match form:
            case ["and", *parts] if parts:
                for part in parts:
                    self.formula(part, clause)
            case ["or", *parts] if parts:
                for part, disjunct in zip(parts, self.query.either(clause, len(parts)), strict=True):
                    self.formula(part, disjunct)
            case ["!=", first, second]:
                left, right, (less, more) = self.term(first), self.term(second), self.query.either(clause, 2)
                on_results = any(variable and variable[0] == RESULTS for variable in left)
                if self.declared.arithmetic == "float32" and on_results and left == right:
                    raise ValueError(
                        f"{show(form)} tests for NaN, which no rule does; ask for bounds instead"
                    )
                self.atom(left, right, True, less)
                self.atom(right, left, True, more)
            case ["<=", [str(norm), *entries], radius] if norm in NORMS and entries:
                self.ball(NORMS[norm], entries, self.term(radius), clause)
            case [str(operator), *parts] if operator in COMPARISONS and len(parts) >= 2:
                for left, right in pairwise(map(self.term, parts)):
                    if "<" in (ways := COMPARISONS[operator]):
                        self.atom(left, right, operator == "<", clause)
                    if ">" in ways:
                        self.atom(right, left, operator == ">", clause)
                    if ways == "<>" and clause is self.query.root and self.declared.version == 2:
                        self.note_equality(self.query.atoms[-1])
            case _:
                raise ValueError(f"expected and, or, or a comparison of two terms, found {show(form)}")

    def atom(self, small: Linear, large: Linear, strict: bool, clause: Clause) -> None:
        difference = _sum([small, _scaled(large, fmpq(-1))])
        self.query.add(clause, Constraint(_mentioned(difference), difference.get(None, fmpq(0)), strict))

    def note_equality(self, atom: Constraint) -> None:
        if atom.on_inputs and len(atom.terms) == 2 and not atom.constant and not sum(atom.terms.values()):
            (_, first), (_, second) = atom.terms
            self.equal.append((first, second))

    def ball(self, norm: int, entries: Sequence[Part], size: Linear, clause: Clause) -> None:
        """The ball's atom, then a lower and an upper bound on each of its inputs, which it implies."""
        centre: dict[int, fmpq] = {}
        for entry in entries:
            match entry:
                case ["-" | "+" as sign, name, shift]:
                    offset = _scaled(self.term(shift), fmpq(1 if sign == "-" else -1))
                case name:
                    offset = {None: fmpq(0)}
            variable = self.declared.find(name) if isinstance(name, str) else None
            if not variable or variable[0] != INPUTS or variable[1] in centre or offset.keys() != {None}:
                raise ValueError(
                    f"a norm takes distinct inputs, each as X or (- X NUMBER), not {show(entry)}"
                )
            centre[variable[1]] = offset[None]
        if size.keys() != {None} or (radius := size[None]) < 0:
            raise ValueError("a norm's radius must be a number that is not negative")
        ball = Ball(norm, np.array(list(centre)), Exact.of(list(centre.values())), radius)
        self.query.add(clause, Constraint({}, fmpq(0), False, ball))
        for index, middle in centre.items():
            for side in (-1, 1):
                self.query.add(
                    clause, Constraint({(INPUTS, index): fmpq(side)}, -side * middle - radius, False)
                )

    def term(self, form: Part) -> Linear:
        match form:
            case str(word):
                variable = self.declared.find(word)
                return {variable: fmpq(1)} if variable else {None: self.rounded(decimal(word))}
            case ["-", only]:
                return _scaled(self.term(only), fmpq(-1))
            case ["+" | "-" as operator, first, *rest]:
                sign = fmpq(1 if operator == "+" else -1)
                parts = [self.term(first), *(_scaled(self.term(part), sign) for part in rest)]
                if self.declared.arithmetic != "float32":
                    return _sum(parts)
                return self.chain("+", iter(parts), form)
            case ["*", only] if self.declared.version == 2:
                return self.term(only)
            case ["*" | "/" as operator, _, _, *_]:
                return self.chain(operator, map(self.term, form[1:]), form)
            case [str(norm), *_] if norm in NORMS:
                raise ValueError(f"a norm can only be used as (<= ({norm} X ...) RADIUS)")
        raise ValueError(f"expected a {'linear ' * (self.declared.version == 1)}term, found {show(form)}")

    def chain(self, operator: str, operands: Iterator[Linear], form: Form) -> Linear:
        result = next(operands)
        for end, operand in enumerate(operands, 3):
            result = self.operation(operator, result, operand, form, end)
        return result

    def operation(self, operator: str, left: Linear, right: Linear, form: Form, end: int) -> Linear:
        if operator == "*" and left.keys() == {None}:
            left, right = right, left
        constant = right.keys() == {None}
        if not constant and (operator == "/" or (operator, self.declared.version) == ("*", 1)):
            raise ValueError(f"{show(form)} is not linear")
        if operator == "/":
            if not right[None]:
                raise ValueError("division by zero")
            right = {None: 1 / right[None]}
        if constant and left.keys() == {None}:
            result = _sum([left, right]) if operator == "+" else _scaled(left, right[None])
            return {None: self.rounded(result[None])}
        if constant and self.declared.arithmetic != "float32":
            return _scaled(left, right[None])
        self.computed.append((operator, left, right))
        self.sources.append((form, end))
        return {(COMPUTED, len(self.computed) - 1): fmpq(1)}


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


def _mentioned(term: Linear) -> dict[Variable, fmpq]:
    return {variable: c for variable, c in term.items() if variable is not None and c}
