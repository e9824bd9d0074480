"""`crownproof generate` and `crownproof shrink`."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

from ..verify_command import seconds
from .options import COUNT, KINDS, SIZES, TIMEOUT


def add(commands: Any) -> None:
    parser = commands.add_parser(
        "generate",
        help="write instances with certified answers, to test other verifiers",
        description="Write small models and queries that are hard to get right, with a certificate for each.",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--count", type=int, default=COUNT, metavar="N", help=f"of instances ({COUNT})")
    parser.add_argument(
        "--seed", type=int, default=0, metavar="S", help="the same seed gives the same instances (0)"
    )
    parser.add_argument(
        "--kinds", nargs="+", default=KINDS, metavar="KIND[/VARIANT]", help=f"any of {', '.join(KINDS)} (all)"
    )
    parser.add_argument("--size", choices=list(SIZES), default="small", help="of the models (small)")
    parser.add_argument(
        "--timeout", type=seconds, default=TIMEOUT, metavar="S", help=f"for each instance ({TIMEOUT:g})"
    )
    parser.set_defaults(run=_generate)


def _generate(args: argparse.Namespace) -> tuple[int, str]:
    from .generate import generate

    kinds = [name for word in args.kinds for name in word.split(",")]
    made = generate(
        args.out, count=args.count, seed=args.seed, kinds=kinds, size=args.size, timeout=args.timeout
    )
    good, failed = [each for each in made if not each.fault], [each for each in made if each.fault]
    lines = [f"generated {len(good)}" + f", failed {len(failed)}" * bool(failed)]
    for title, values in (
        ("verdicts", [each.verdict for each in good]),
        ("kinds", [each.kind for each in good]),
        ("in float32", [each.float32 for each in good]),
    ):
        lines.append(f"{title:12}{', '.join(f'{n} {value}' for value, n in Counter(values).items())}")
    lines += [f"{'instances':12}{args.out / 'instances.csv'}", f"{'answers':12}{args.out / 'expected.csv'}"]
    lines += [f"{'failed':12}{each.query}: {each.fault}" for each in failed]
    if failed:
        lines.append("Unless the time was too short, a failure is a bug in crownproof: please report it.")
    return int(bool(failed)), "\n".join(lines)
