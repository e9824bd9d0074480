"""`crownproof generate` and `crownproof shrink`."""

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from crownproof_check.errors import InputError

from ..differential.tools import add_tool_options, tools_of
from ..options import add_network, seconds
from .options import BUDGET, COUNT, KINDS, SIZES, TIMEOUT


def add(commands: Any) -> None:
    _add_generate(commands)
    _add_shrink(commands)


def _add_generate(commands: Any) -> None:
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
    try:
        made = generate(
            args.out, count=args.count, seed=args.seed, kinds=kinds, size=args.size, timeout=args.timeout,
            on_progress=lambda each: _progress(each.query.stem),
        )  # fmt: skip
    finally:
        _progress("")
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


def _add_shrink(commands: Any) -> None:
    parser = commands.add_parser(
        "shrink",
        help="reduce an instance that another verifier gets wrong",
        description="Write a small certified instance to which a tool gives the same wrong verdict.",
    )
    parser.add_argument("query", type=Path, metavar="QUERY", help="VNN-LIB 1.0 query, plain or gzipped")
    add_network(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=TIMEOUT,
        metavar="S",
        help=f"for each run of the tool or the prover ({TIMEOUT:g})",
    )
    parser.add_argument(
        "--budget", type=seconds, default=BUDGET, metavar="S", help=f"for all steps ({BUDGET:g})"
    )
    add_tool_options(parser)
    parser.set_defaults(run=_shrink)


def _shrink(args: argparse.Namespace) -> tuple[int, str]:
    if len(tools := tools_of(args)) != 1:
        raise InputError("name exactly one tool, with --tool, --scripts or --solver")
    from .fault import NotWrong
    from .shrink import shrink

    try:
        found = shrink(
            args.query, network=args.network, tool=tools[0], out=args.out,
            timeout=args.timeout, budget=args.budget,
            on_progress=lambda now: _progress(", ".join(f"{n} {name}" for name, n in now._asdict().items())),
        )  # fmt: skip
    except NotWrong as reason:
        return 1, f"not wrong\n{reason}"
    finally:
        _progress("")
    margin = f"at least {float(found.margin):g}" if found.margin else "none was shown"
    margin += (
        ", beyond any float32 error" if found.beyond_float32 else "; rounding is not ruled out as the cause"
    )
    facts = {
        "fault": f"{tools[0].name} answers {found.answer.verdict}, and the certificate shows {found.verdict}",
        "margin": margin,
        **{
            name: f"{old} -> {new}"
            for name, old, new in zip(found.before._fields, found.before, found.after, strict=True)
        },
        "steps": f"{found.steps}, with {found.tool_runs} runs of the tool"
        + "; stopped early, so shrinking the result may gain more" * (not found.finished),
        "model": found.network,
        "query": found.query,
        "certificate": found.certificate,
    }
    return 0, "\n".join(
        ["shrunk" if found.steps else "unchanged", *(f"{name:12}{fact}" for name, fact in facts.items())]
    )


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
