"""Times crownproof beside other verifiers, on folders in the layout of VNN-COMP. Needs Linux.

A folder has an instances.csv, whose rows start with a model and a query, plain or gzipped. An expected.csv
with the columns onnx, vnnlib and expected may give published verdicts. Rows 0, 2, 4... of instances.csv are
the `tune` half, and the others are the `report` half. The tools run in turn, on the cores that this command
may use: choose them with `taskset`.
"""

import argparse
import math
import shlex
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import results
from instances import HALVES, select, start_ups
from report import markdown
from results import OURS
from tools import CROWNPROOF, measure

from crownproof_check.errors import InputError


def run(args: argparse.Namespace) -> None:
    tools = {OURS: CROWNPROOF, **dict(args.peer)}
    if unknown := set(args.only) - set(tools):
        raise InputError(f"--only {min(unknown)}: it is neither {OURS} nor a --peer")
    instances = []
    for folder in args.folders:
        if chosen := select(folder, args.half, args.every, args.skip):
            instances += start_ups(chosen[0].family, args.start_ups) + chosen
    if not instances:
        raise InputError("no instance is selected")
    args.results.touch()
    done = {} if args.again else results.load(args.results)
    for instance in instances:
        for tool in args.only or tools:
            earlier = done.get((instance.family, instance.row, tool))
            if earlier is None or earlier.timeout < args.timeout:
                new = measure(tool, tools[tool], instance, args.timeout)
                results.append(args.results, new)
                outcome = f"{tool} {new.verdict} {new.seconds:.2f} s {new.note}".strip()
                print(new.family, new.row, new.onnx, new.vnnlib, outcome, flush=True)


def report(args: argparse.Namespace) -> None:
    runs = [
        run.within(args.timeout)
        for run in results.load(args.results).values()
        if run.row < 0 or run.row % 2 in HALVES[args.half]
    ]
    if all(run.row < 0 for run in runs):
        raise InputError(f"{args.results}: there is no run to report")
    print(markdown(runs))
    if args.plot:
        from cactus import draw  # only this needs matplotlib

        draw(runs, args.plot)


def peer(text: str) -> tuple[str, list[str]]:
    name, _, template = text.partition("=")
    if name in ("", OURS) or "{result}" not in template:
        raise argparse.ArgumentTypeError("it must be NAME=COMMAND, with a name of its own and a {result}")
    words = shlex.split(template)
    if shutil.which(words[0]) is None:
        raise argparse.ArgumentTypeError(f"there is no program {words[0]}")
    return name, words


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("it must be a positive number of seconds")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("results", type=Path, metavar="RESULTS", help="a line of JSON for each run")
    shared.add_argument("--half", choices=HALVES, default="all")

    command = commands.add_parser("run", parents=[shared], help="append the runs that RESULTS lacks")
    command.set_defaults(action=run)
    command.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    command.add_argument(
        "--peer", type=peer, action="append", default=[], metavar="NAME=COMMAND",
        help="{onnx}, {vnnlib}, {timeout} and {result} are filled in, and no shell is used;"
        " the command writes sat or unsat (or violated or holds) at the start of the file {result}",
    )  # fmt: skip
    command.add_argument("--timeout", type=seconds, default=60, metavar="S", help="for each run (60)")
    command.add_argument(
        "--skip", choices=["undecided", "unsupported"], action="append", default=[],
        help="leave out the rows with no published verdict, or with a model that crownproof cannot load",
    )  # fmt: skip
    command.add_argument(
        "--every", type=count, default=1, metavar="N", help="take every Nth row that is left"
    )
    command.add_argument("--only", action="append", default=[], metavar="TOOL", help="run just these tools")
    command.add_argument("--again", action="store_true", help="repeat runs that RESULTS already has")
    command.add_argument(
        "--start-ups", type=int, default=3, metavar="N", help="runs on a trivial instance, in each family (3)"
    )

    command = commands.add_parser("report", parents=[shared], help="print RESULTS as Markdown")
    command.set_defaults(action=report)
    command.add_argument(
        "--timeout", type=seconds, default=math.inf, metavar="S", help="count longer runs as timed out"
    )
    command.add_argument("--plot", type=Path, metavar="FILE", help="draw a cactus plot, as .svg or .png")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    try:
        args.action(args)
    except (InputError, OSError) as error:
        print(f"compare.py: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the running tool ends
    sys.exit(main())
