"""Writes a query in VNN-LIB 2.0, over the reals and with the same meaning, for solvers that read no other."""

from math import gcd, lcm
from pathlib import Path

import numpy as np

from crownproof_check.errors import InputError
from crownproof_check.query import Clause, Constraint, Query, Variable

from ..display import bracketed, word
from ..doubles import to_fraction
from .referee import Referee


def translated(network: Path, query: Path, name: str) -> str:
    """`name` is the network's."""
    referee = Referee(network, query)
    if any(atom.ball for atom in referee.query.atoms):
        raise InputError("the standard has no norms")
    outputs = referee.execution.run(np.zeros(referee.network.layers[0].size))
    if outputs is None:
        raise InputError(f"{network.name}: it cannot be run, so the shapes of its outputs are not known")
    lines, names = ["(vnnlib-version <2.0>)", f"(declare-network {name}"], dict[Variable, str]()
    for layer, role, letter, shapes in (
        (0, "input", "X", referee.execution.shapes),
        (referee.network.output, "output", "Y", [list(tensor.shape) for tensor in outputs]),
    ):
        elements = []
        for number, shape in enumerate(shapes):
            tensor = letter + str(number) * (len(shapes) > 1)
            lines.append(f"    (declare-{role} {tensor} real {bracketed(shape)})")
            elements += [tensor + bracketed(index) * bool(shape) for index in np.ndindex(*shape)]
        names |= {(layer, index): element for index, element in enumerate(elements)}
    assertions = (f"(assert {part})" for part in _parts(referee.query, referee.query.root, names))
    return "\n".join([*lines, ")", *assertions, ""])


def _parts(query: Query, clause: Clause, names: dict[Variable, str]) -> list[str]:
    parts = [_atom(query.atoms[number], names) for number in sorted(clause.atoms)]
    for number in sorted(clause.disjunctions):
        disjuncts = [_joined("and", _parts(query, each, names)) for each in query.disjunctions[number]]
        parts.append(_joined("or", disjuncts))
    return parts


def _atom(atom: Constraint, names: dict[Variable, str]) -> str:
    """The format has neither division nor exponents, so the atom is scaled until all are plain decimals."""
    values = [to_fraction(value) for value in (atom.constant, *atom.terms.values())]
    scale = lcm(*(value.denominator for value in values))
    scale //= gcd(scale, 10 ** scale.bit_length())
    sign = -1 if all(value < 0 for value in values[1:]) else 1
    constant, *factors = (value * scale * sign for value in values)
    terms = {names[variable]: factor for variable, factor in zip(atom.terms, factors, strict=True)}
    relation = ("<" if sign > 0 else ">") + "=" * (not atom.strict)
    if not constant and sorted(terms.values()) == [-1, 1]:
        return f"({relation} {' '.join(sorted(terms, key=lambda name: -terms[name]))})"
    products = [name if factor == 1 else f"(* {word(factor)} {name})" for name, factor in terms.items()]
    return f"({relation} {_joined('+', products or ['0.0'])} {word(-constant)})"


def _joined(operator: str, parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f"({operator} {' '.join(parts)})"
