"""A query's text as nested bracketed lists, and its decimals as the rationals that they spell."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from flint import fmpq, fmpz

from . import limits
from .query import Constraint

# Most of a large query is bounds such as (<= X_0 0.5), so a bracket of three words is one token.
TOKEN = re.compile(r"\((?:[^() \t\r]++ [^() \t\r]++ [^() \t\r]++\))?|\)|[^() \t\r]+")
PIECE = re.compile(r';.*|"(?:[^"\\]|\\.)*+"|[^;"]+|"')  # a comment, a string, or what lies between them
SPACED = re.compile(r"(?<=[\[,])[ \t]++|(?<![ \t])[ \t]++(?=[\[,\]])")
LAYOUT = re.compile("[\r\v\f\x1c-\x1e\x85\u2028-\u202e\u2066-\u2069]")  # line breaks, changes of direction
DECIMAL = re.compile(r"([-+]?)(?=\.?[0-9])([0-9]*+)\.?([0-9]*+)(?:[eE]([-+]?)([0-9]+))?")
CONNECTIVES = ("and", "assert", "or")


class Form(list["Part"]):
    """A bracketed list, and the line on which it opens."""

    __slots__ = ("line",)
    line: int


Part = Form | str | tuple[int, Constraint]  # the last is a plain bound: its line and its atom


class Text:
    """`line` is where the reading stands, for messages."""

    line = 0

    def forms(self, text: str, bound: Callable[[str], Constraint | None]) -> Iterator[Form]:
        """The outermost lists. `bound` is a short cut from a token to its atom."""
        stack: list[Form] = []
        for number, line in enumerate(text.split("\n"), 1):
            self.line = number
            for token in _tokens(line):
                self.line = number
                if token[0] == "(":
                    if len(stack) >= limits.NESTING:
                        raise ValueError(f"brackets nest deeper than {limits.NESTING}")
                    if stack and stack[-1] and stack[-1][0] in CONNECTIVES and (atom := bound(token)):
                        stack[-1].append((number, atom))
                        continue
                    stack.append(Form(token[1:-1].split(" ") if token != "(" else ()))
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


def _tokens(line: str) -> list[str]:
    """A list in square brackets joins the word before it."""
    if not (";" in line or '"' in line or "[" in line):
        return TOKEN.findall(line)
    tokens: list[str] = []
    for piece in PIECE.findall(line):
        if piece[:1] not in (";", '"'):
            tokens += TOKEN.findall(SPACED.sub("", piece) if "[" in piece else piece)
        elif mark := LAYOUT.search(piece.rstrip()):
            raise ValueError(
                f"{mark[0]!r} leaves it unclear where this comment ends; end lines with LF or CRLF"
            )
        elif piece[0] == '"':
            tokens.append(piece)
    return tokens


def decimal(text: str) -> fmpq:
    if not (parts := DECIMAL.fullmatch(text)):
        raise ValueError(f"{text[:40]!r} is neither a declared variable nor a decimal number")
    if len(text) > limits.LITERAL_DIGITS or len(parts[5] or "") > 4:
        raise ValueError(f"{text[:40]!r} has over {limits.LITERAL_DIGITS} digits, or over 4 in its exponent")
    sign, whole, fraction, exponent_sign, exponent = parts.groups("")
    value = fmpz(whole + fraction) * fmpq(10) ** (int(exponent_sign + exponent or 0) - len(fraction))
    return -value if sign == "-" else value


def spelled(form: Part) -> str:
    return f"({' '.join(map(spelled, form))})" if isinstance(form, Form) else str(form)


def show(form: Part) -> str:
    if isinstance(form, str):
        return repr(form[:40])
    return repr("(" + " ".join(part[:40] if isinstance(part, str) else "(...)" for part in form[:4]) + ")")
