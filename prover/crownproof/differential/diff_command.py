"""`crownproof diff`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from ..display import ProgressLine, escaped
from ..options import seconds
from ..scratch import scratch_folder, spare_inputs, write_whole
from .tools import add_tool_options, named, require_distinct, tools_of


def add(commands: Any) -> None:
    parser = commands.add_parser(
        "diff",
        help="test other verifiers' answers against certificates",
        description="Run other verifiers or read their results, and settle their answers with certificates.",
        epilog="Exit status: 0 no answer was shown to be wrong, 1 one was, 2 unusable input.",
    )
    parser.add_argument("instances", type=Path, metavar="INSTANCES.csv", help="model, query and timeout")
    add_tool_options(parser)
    parser.add_argument(
        "--results", action="append", default=[], metavar="[NAME=]PATH",
        help="earlier answers: VNN-COMP's results.csv, a table of model, query and verdict, or a folder",
    )  # fmt: skip
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep the evidence, and the tools' answers")
    parser.add_argument("--timeout", type=seconds, metavar="S", help="for each run, in place of the list's")
    parser.add_argument("--settle-timeout", type=seconds, metavar="S", help="for each of our own searches")
    parser.add_argument("--all", action="store_true", help="also settle the instances on which tools agree")
    parser.add_argument("--strict", action="store_true", help="an invalid counterexample fails too")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write JUnit XML")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> tuple[int, str]:
    from .comparison import diff
    from .findings import OUTCOMES
    from .layouts import as_json, as_junit, as_text

    tools = tools_of(args)
    results = [(name or _name(Path(path)), Path(path)) for name, path in map(named, args.results)]
    require_distinct([name for name, _ in results])
    spare_inputs(args.junit, [args.instances, *(path for _, path in results)], "report")
    if args.junit and not (args.out and args.junit.resolve().parent == args.out.resolve()):
        with scratch_folder(args.junit, "report"):  # fail before the long part
            pass
    line = ProgressLine() if sys.stderr.isatty() else None
    try:
        comparison = diff(
            args.instances, tools=tools, results=dict(results), out=args.out, timeout=args.timeout,
            settle_timeout=args.settle_timeout, settle_all=args.all,
            on_progress=(lambda text: line.write(escaped(text))) if line else None,
        )  # fmt: skip
    finally:
        if line:
            line.clear()
    failing = OUTCOMES[: 1 + args.strict]
    if args.junit:
        write_whole(args.junit, as_junit(comparison, failing), "report")
    return int(any(map(comparison.count, failing))), (as_json if args.json else as_text)(comparison)


def _name(path: Path) -> str:
    """The competition keeps each tool's results.csv in a folder that has the tool's name."""
    path = path.resolve()
    stem = path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
    return path.parent.name if stem == "results" else stem
