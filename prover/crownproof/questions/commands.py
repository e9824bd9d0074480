"""`crownproof bounds`, `robust` and `radius`. Each loads its libraries only when it runs."""

import argparse
import json
import math
import sys
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import msgspec

import crownproof
from crownproof_check.cli import by_name

from ..campaign.commands import positive
from ..display import ProgressLine, escaped, exactly, fraction
from ..options import add_network, add_networks, seconds
from .defaults import RADIUS_SHARE, TIMEOUT, TOLERANCE, Method

if TYPE_CHECKING:
    from ..campaign.running import Tally
    from .robustness import Robustness

Parser = argparse.ArgumentParser
VACUOUS = "the query's input set is empty, so the outputs have no range"


def add(commands: Any) -> None:
    for name, summary, options, run in (
        ("bounds", "print checked bounds on each output", _add_bounds, _bounds),
        ("robust", "decide whether a classifier is robust at each input", _add_robust, _robust),
        ("radius", "bracket a classifier's robust radius at one input", _add_radius, _radius),
    ):
        parser = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        options(parser)
        parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
        parser.set_defaults(run=run)


def _add_bounds(parser: Parser) -> None:
    parser.add_argument("query", type=Path, metavar="QUERY", help="VNN-LIB; only its input set is used")
    add_networks(parser)
    parser.add_argument(
        "--method", choices=get_args(Method), default="alpha-crown", help="default: %(default)s"
    )
    parser.add_argument("--tolerance", metavar="T", help=f"bab: from the exact range; default {TOLERANCE}")
    parser.add_argument(
        "--timeout", type=seconds, metavar="S", help=f"default: {TIMEOUT:g} for bab, else none"
    )
    parser.add_argument("--proof", type=Path, metavar="FILE", help="keep the certificate; .gz compresses it")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")


def _add_classifier(parser: Parser, inputs: str, timeout: str) -> None:
    parser.add_argument("inputs", type=Path, metavar=inputs, help=".npy, .npz or a table")
    add_network(parser)
    labels = parser.add_mutually_exclusive_group()
    labels.add_argument(
        "--label", type=int, metavar="CLASS", help="from 0; default: the data's, or the model's"
    )
    labels.add_argument("--labels", dest="label", metavar="NAME", help="a column or an array, or a file")
    parser.add_argument("--columns", metavar="A,B", help="the inputs' columns, or their array in a .npz")
    parser.add_argument("--norm", default="inf", metavar="inf|1|2", help="default: inf")
    parser.add_argument(
        "--clip", nargs=2, metavar=("LOW", "HIGH"), help="the range of each entry, such as 0 1"
    )
    parser.add_argument(
        "--timeout", type=seconds, default=TIMEOUT, metavar="S", help=f"{timeout}; default 60"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep queries and certificates, as a bundle")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="cpu", help="default: cpu")


def _add_robust(parser: Parser) -> None:
    _add_classifier(parser, "DATA", "for each input")
    parser.add_argument("--radius", required=True, metavar="R", help="taken exactly, such as 0.03 or 8/255")
    parser.add_argument("--first", type=positive, metavar="N", help="take only the first N inputs")
    parser.add_argument(
        "--jobs", type=positive, metavar="N", help="inputs at once; default: one for each core"
    )


def _add_radius(parser: Parser) -> None:
    _add_classifier(parser, "INPUT", "for the whole run")
    parser.add_argument("--index", type=int, metavar="I", help="which of a data set's inputs, from 0")
    parser.add_argument("--tolerance", metavar="T", help=f"default: {RADIUS_SHARE} times the upper end")


def _shared(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("norm", "clip", "columns", "timeout", "out", "device")}


class _Line(ProgressLine):
    """Shown on a terminal alone, and cleared at the end."""

    def __enter__(self) -> "_Line":
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def write(self, text: str) -> None:
        if sys.stderr.isatty():
            super().write(text)


def _json(result: Any, **more: Any) -> str:
    def spelt(value: Any) -> str:
        return fraction(value) if isinstance(value, Fraction) else str(value)

    return json.dumps(msgspec.to_builtins(vars(result) | more, enc_hook=spelt))


def _bounds(args: argparse.Namespace) -> tuple[int, str]:
    with _Line() as line:
        found = crownproof.bounds(
            args.query, network=by_name(args.network), method=args.method, tolerance=args.tolerance,
            arithmetic=args.arithmetic, timeout=args.timeout, proof=args.proof, device=args.device,
            isolate=True, on_progress=line,
        )  # fmt: skip
    status, (lower, upper) = (
        int(found.receipt is None),
        ([*map(exactly, e)] for e in (found.lower, found.upper)),
    )
    if args.json:
        return status, _json(found, lower=lower, upper=upper)
    if found.status != "bounded":
        return status, f"{found.status}\n{found.reason or VACUOUS}"
    if not found.converged:
        near = "" if found.gap is None else f", and within {_rough(found.gap)} of the exact range"
        print(f"crownproof: {found.reason}; the bounds are {found.method}'s{near}", file=sys.stderr)
    return status, "\n".join(map(" ".join, zip(lower, upper, strict=True)))


def _rough(gap: Fraction) -> str:
    from flint import fmpq

    from crownproof_check.statistics.decimals import up

    return up(fmpq(gap.numerator, gap.denominator), 3)


def _robust(args: argparse.Namespace) -> tuple[int, str]:
    def show(tally: "Tally") -> None:
        total = tally.counts.total()
        line.write(f"{total - tally.counts['pending']}/{total}  {tally.counts['unsat']} robust")

    with _Line() as line:
        found = crownproof.robust(
            args.network, args.inputs, args.label, radius=args.radius, first=args.first, jobs=args.jobs,
            on_progress=show, **_shared(args),
        )  # fmt: skip
    if args.json:
        shares = {
            name: getattr(found, name) for name in ("clean_accuracy", "certified_accuracy", "upper_bound")
        }
        return 0, _json(found, counts=dict(found.counts), **shares)
    lines = [
        f"input {each.index}, class {each.label}: {each.verdict}" + f": {each.reason}" * bool(each.reason)
        for each in found.inputs
    ]
    head = [found.inputs[0].verdict] if len(lines) == 1 else _summary(found)
    notes = [] if found.labelled else ["no labels were given, so each is the model's own class"]
    return 0, "\n".join([*head, *notes, *map(escaped, lines), *_where(args.out)])


def _summary(found: "Robustness") -> list[str]:
    counts, total = found.counts, len(found.inputs)

    def share(value: Fraction, rounded: Any = math.floor) -> str:
        return f"{rounded(value * 10_000) / 100:6.2f}%  {value * total} of {total}"

    return [
        ", ".join(f"{counts[each]} {each}" for each in ("robust", "not robust", "misclassified", "unknown")),
        f"clean accuracy      {share(found.clean_accuracy)}",
        f"certified accuracy  {share(found.certified_accuracy)}",
        f"upper bound         {share(found.upper_bound, math.ceil)} have no known counterexample",
    ]


def _where(folder: Path | None) -> list[str]:
    return (
        [f"to recheck: crownproof-check {folder}"] if folder and (folder / "manifest.json").exists() else []
    )


def _ends(lower: Fraction | None, upper: Fraction | None) -> str:
    return f"{exactly(lower or Fraction(0))} {'inf' if upper is None else exactly(upper)}"


def _radius(args: argparse.Namespace) -> tuple[int, str]:
    with _Line() as line:
        found = crownproof.radius(
            args.network, args.inputs, args.label, index=args.index, tolerance=args.tolerance,
            on_progress=lambda *ends: line.write(_ends(*ends)), **_shared(args),
        )  # fmt: skip
    if args.json:
        return 0, _json(found)
    lower, upper = (None if end is None else exactly(end) for end in (found.lower, found.upper))
    lines = [_ends(found.lower, found.upper)]
    if found.upper == 0:
        lines.append(f"misclassified: the input itself does not have class {found.label}")
    else:
        lines.append(
            f"class {found.label} " + (f"holds within {lower}" if lower else "is not shown to hold at all")
        )
        lines.append(f"a counterexample lies within {upper}" if upper else "no counterexample is known")
    if found.converged and upper is None:
        lines[-1] = "that covers the whole clipped range"
    return 0, "\n".join([*lines, *filter(None, [found.reason]), *_where(args.out)])
