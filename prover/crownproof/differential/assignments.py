"""Reads a counterexample as verifiers write it. Each decimal is the rational that it spells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from math import prod

from flint import fmpq

from .answers import from_output, uncoloured

LONGEST_NUMBER = 100_000
DECIMAL = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]{1,4})?")
TOKEN = re.compile(r"[()]|[^\s()]+")
# The start of (X_0 1.5) or of (define-fun X_0 () Real 1.5), and any other mention of such a name.
PAIR = re.compile(r"(\(\s*(?:define-fun\s+)?)?\b([XY])_([0-9]{1,10})\b(?:\s*\(\s*\)\s*Real)?")
# Marabou's command prints `x0 = 1.5`, and its Python interface `input 0 = 1.5`.
EQUATION = re.compile(r"^[^\S\n]*(x|y|input |output )_?([0-9]{1,10})[^\S\n]*=(.*)$", re.I | re.M)
TENSOR = re.compile(r"^[^\S\n]*([A-Za-z]\w*)[^\S\n]+\w+[^\S\n]*\[([0-9, \t]{0,200})\][^\S\n]*$", re.M)

Entry = tuple[str, int, list[str]]  # X or Y, the index, and the tokens of the value


class Malformed(Exception):
    """The text does not give one value to each input."""


@dataclass(frozen=True)
class Assignment:
    inputs: list[fmpq]
    outputs: dict[int, fmpq | None]  # those that it claims; None if the claim is not one number


def read_assignment(text: str, inputs: int, outputs: int) -> Assignment:
    """For a model with so many inputs and outputs."""
    if "\0" in text:
        raise Malformed("it is binary, or text that is not UTF-8")
    text = re.sub(r";.*", "", re.sub(r"\r\n?", "\n", uncoloured(text)))
    if (said := from_output(text).verdict) not in ("sat", "error"):
        raise Malformed(f"it says {said}")
    if TENSOR.search(text):
        entries = _tensors(text, inputs, outputs)
    elif EQUATION.search(text) and not any(match[1] for match in PAIR.finditer(text)):
        entries = _equations(text)
    else:
        entries = _pairs(text)
    point: dict[int, fmpq] = {}
    claims: dict[int, fmpq | None] = {}
    for letter, index, tokens in entries:
        value = _value(tokens)
        if letter == "Y":
            claims[index] = value if claims.get(index, value) == value else None
        elif value is None:
            raise Malformed(f"the value of X_{index} is not a finite number: {' '.join(tokens)[:40]!r}")
        elif point.setdefault(index, value) != value:
            raise Malformed(f"it gives X_{index} two values")
    if not point:
        raise Malformed("it gives no input, such as (X_0 0.5)" if text.strip() else "it is empty")
    if max(point) >= inputs:
        raise Malformed(f"it gives X_{max(point)}, but the model's inputs end at X_{inputs - 1}")
    if len(point) < inputs:
        missing = next(index for index in range(inputs) if index not in point)
        raise Malformed(f"it gives {len(point)} of the model's {inputs} inputs: X_{missing} is missing")
    return Assignment([point[index] for index in range(inputs)], claims)


def _pairs(text: str) -> Iterator[Entry]:
    """The brackets around the whole list do not matter: tools leave them out, or leave them open."""
    names = list(PAIR.finditer(text))
    for name, end in zip(names, [*(each.start() for each in names[1:]), len(text)], strict=False):
        tokens, depth = TOKEN.findall(text, name.end(), end), 1
        for place, token in enumerate(tokens):
            depth += (token == "(") - (token == ")")
            if not depth:
                del tokens[place:]
                break
        if name[2] == "X" and (depth or not name[1]):
            line = text.count("\n", 0, name.end()) + 1
            raise Malformed(f"line {line}: X_{name[3]} is not in a closed pair of brackets with its value")
        yield name[2], int(name[3]), [] if depth else tokens


def _equations(text: str) -> Iterator[Entry]:
    for name, index, value in EQUATION.findall(text):
        yield "X" if name[0] in "xXiI" else "Y", int(index), TOKEN.findall(value)


def _tensors(text: str, inputs: int, outputs: int) -> Iterator[Entry]:
    """VNN-LIB 2.0 lists tensors as they are declared: inputs, then any hidden ones, then outputs."""
    _, *parts = TENSOR.split(text)
    values: list[str] = []
    for name, shape, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        size, words = prod(map(int, re.findall("[0-9]+", shape))), body.split()
        if len(values) < inputs < len(values) + size:
            raise Malformed(f"{name} has the shape [{shape}], but the model has {inputs} input(s)")
        if len(values) < inputs and len(words) != size:
            raise Malformed(f"{name} has the shape [{shape}], but {len(words)} value(s) follow it")
        values += words[:size]
    yield from (("X", index, [word]) for index, word in enumerate(values[:inputs]))
    yield from (("Y", index, [word]) for index, word in enumerate(values[inputs:][-outputs:]))


def _value(tokens: list[str]) -> fmpq | None:
    """A decimal, a fraction such as 1/3, or SMT-LIB's (- a) and (/ a b)."""
    stack: list[str | fmpq] = []
    for token in tokens:
        numbers = [_decimal(part) for part in token.split("/", 1)]
        if token in ("(", "-", "/"):
            stack.append(token)
            continue
        match [*stack[-4:], token], numbers:
            case [*_, "(", "-", fmpq() as a, ")"], _:
                stack[-3:] = [-a]
            case [*_, "(", "/", fmpq() as a, fmpq() as b, ")"], _ if b:
                stack[-4:] = [a / b]
            case _, [fmpq() as a]:
                stack.append(a)
            case _, [fmpq() as a, fmpq() as b] if b:
                stack.append(a / b)
            case _:
                return None
    return stack[0] if len(stack) == 1 and isinstance(stack[0], fmpq) else None


def _decimal(text: str) -> fmpq | None:
    if len(text) > LONGEST_NUMBER or not DECIMAL.fullmatch(text):
        return None
    return fmpq(*Decimal(text).as_integer_ratio())
