"""How the command shows progress and results."""

import json
import math
import shutil
import sys
from collections.abc import Sequence
from dataclasses import asdict
from decimal import Context, Decimal
from fractions import Fraction

import msgspec

from .result import Progress, Result, Witness

REFRESH_SECONDS = 0.1


class ProgressLine:
    """One line on stderr that rewrites itself."""

    def __init__(self) -> None:
        self.shown = Progress(seconds=-math.inf)

    def __call__(self, progress: Progress) -> None:
        if progress.phase == self.shown.phase and progress.seconds < self.shown.seconds + REFRESH_SECONDS:
            return
        self.shown = progress
        parts = [f"{progress.seconds:.1f} s", progress.phase]
        if progress.phase == "searching":
            parts += [
                f"{_percent(progress.closed)} closed",
                f"{progress.domains / progress.seconds:,.0f} domains/s",
            ]
            parts += (
                [f"{progress.open:,} open", f"bound {progress.bound:.4g}"]
                if progress.bound is not None
                else []
            )
        self.write("  ".join(parts)[: shutil.get_terminal_size().columns - 1])

    def clear(self) -> None:
        self.write("")

    def write(self, text: str) -> None:
        print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)


def as_text(result: Result) -> str:
    lines: list[str] = [result.verdict]
    if result.witness is not None:
        lines += _assignment(result.witness)
    if result.vacuous:
        lines.append("vacuous: the query's input set is empty, so this says nothing about the model")
    if result.verdict == "timed-out":
        lines.append(f"unchecked: {_reached(result.progress)}")
    if result.reason is not None:
        lines.append(result.reason)
    return "\n".join(lines)


def as_json(result: Result) -> str:
    progress, witness = asdict(result.progress), result.witness
    if progress["bound"] is not None and not math.isfinite(progress["bound"]):
        progress["bound"] = None
    return json.dumps(
        {
            "verdict": result.verdict,
            "vacuous": result.vacuous,
            "witness": witness
            and vars(witness) | {"tensors": {n: vars(t) for n, t in witness.tensors.items()}},
            "proof": result.proof and str(result.proof),
            "models": {name: str(file) for name, file in result.models.items()},
            "reason": result.reason,
            "refusals": result.refusals,
            "startup_seconds": result.startup_seconds,
            "search_seconds": result.search_seconds,
            "check_seconds": result.check_seconds,
            "unchecked": progress,
            "receipt": msgspec.to_builtins(result.receipt),
        },
        default=fraction,
    )


def escaped(text: str) -> str:
    """Control characters are spelled out, since a terminal obeys them and XML cannot hold most of them."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _percent(share: float) -> str:
    return f"{math.floor(share * 1000) / 10}%"


def _reached(progress: Progress) -> str:
    if progress.phase == "checking":
        return "the search ended, but there was no time to check its certificate"
    if progress.bound is None:
        return f"{_percent(progress.closed)} closed; time ran out before a bound on the rest was reached"
    return (
        f"{_percent(progress.closed)} closed, {progress.open:,} open domain(s), "
        f"best lower bound {progress.bound:.6g} (a proof needs it above 0)"
    )


def assignment(inputs: Sequence[Fraction], outputs: Sequence[Fraction]) -> list[str]:
    """The competition's layout. Inputs are exact, and outputs have 17 significant digits."""
    pairs = [f"(X_{i} {exactly(value)})" for i, value in enumerate(inputs)]
    pairs += [f"(Y_{i} {_decimal(value, 17):f})" for i, value in enumerate(outputs)]
    return ("(" + "\n ".join(pairs) + ")").split("\n")


def remarks(witness: Witness) -> list[str]:
    """What the numbers alone do not say."""
    if witness.arithmetic == "float32":
        if not witness.every_order:
            return [
                "this input satisfies the query if float32 sums run from left to right; other orders may fail"
            ]
        outputs = "those of summing from left to right" if witness.outputs_exact else "approximate"
        return [f"this input satisfies the query in every order of summation; the outputs are {outputs}"]
    lines = (
        []
        if witness.outputs_exact
        else ["the outputs are the middle of an enclosure that satisfies the query"]
    )
    if not witness.is_float32:
        lines.append("this input is not a float32 point, and none was found beside it")
    elif not witness.holds_in_float32:
        lines.append(
            "this input satisfies the query over the reals, but not when the model is run in float32"
        )
    return lines


def _assignment(witness: Witness) -> list[str]:
    """The layout of VNN-LIB 2.0 has no comments, and one word for each value."""
    if witness.version == 1:
        return assignment(witness.inputs, witness.outputs) + [f"; {line}" for line in remarks(witness)]
    lines = []
    for name, tensor in witness.tensors.items():
        lines.append(f"{name} {witness.arithmetic} {bracketed(tensor.shape)}")
        whole = tensor.role == "input" or witness.arithmetic == "float32"
        lines += [word(value if whole else Fraction(_decimal(value, 17))) for value in tensor.values]
    return lines


def bracketed(numbers: Sequence[int]) -> str:
    return f"[{','.join(map(str, numbers))}]"


def word(value: Fraction) -> str:
    """An exact decimal with a point in it, or else a fraction such as 1/3."""
    text = exactly(value)
    return fraction(value) if text[0] == "(" else text + ".0" * (value.denominator == 1)


def _decimal(value: Fraction, digits: int) -> Decimal:
    return Context(prec=digits).divide(value.numerator, value.denominator)


def exactly(value: Fraction) -> str:
    decimal = _decimal(value, value.numerator.bit_length() + value.denominator.bit_length())
    return f"{decimal:f}" if Fraction(decimal) == value else f"(/ {fraction(value).replace('/', ' ')})"


def fraction(value: Fraction) -> str:
    """Through Decimal, since `str` refuses integers of many digits."""
    return f"{Decimal(value.numerator)}/{Decimal(value.denominator)}".removesuffix("/1")
