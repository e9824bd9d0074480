"""The `crownproof-check` command."""

import argparse
import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .claims import ARITHMETICS, PROVED, STATISTICAL
from .errors import InputError, InvalidCertificate
from .version import __version__


def named_network(argument: str) -> tuple[str, Path]:
    """From `[NAME=]MODEL`. A file whose own name contains `=` is taken as it is."""
    named = re.fullmatch(r"(\w+)=(.+)", argument)
    return (named[1], Path(named[2])) if named and not os.path.exists(argument) else ("", Path(argument))


def network_path(argument: str) -> Path:
    return named_network(argument)[1]


def by_name(networks: Sequence[tuple[str, Path]]) -> dict[str, Path]:
    if len(dict(networks)) < len(networks):
        raise InputError("each --network needs a NAME= of its own")
    return dict(networks)


def add_arithmetic(parser: argparse.ArgumentParser) -> None:
    meaning = "of the model's execution; default: the query's types, and real for VNN-LIB 1.0"
    parser.add_argument("--arithmetic", choices=ARITHMETICS, help=meaning)


def add_file_options(parser: argparse.ArgumentParser, network: Callable[[str], Any] = network_path) -> None:
    for name, kind, metavar, meaning in (
        ("--network", network, "[NAME=]MODEL", "ONNX model; one for each network of the query"),
        ("--query", Path, "QUERY", "VNN-LIB query"),
        ("--data", Path, "FILE", "a table that a statistical record names; a record may need several files"),
    ):
        parser.add_argument(name, type=kind, action="append", default=[], metavar=metavar, help=meaning)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def say(text: str) -> None:
    """Print an answer. A reader may stop after the first line."""
    try:
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again as it exits
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"cannot write the answer: {error.strerror}") from error


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="crownproof-check",
        description="Check a crownproof certificate, statistical record or bundle in exact arithmetic.",
        epilog="Exit status: 0 valid, 1 invalid, 2 unusable input, 3 conditional (votes not replayed).",
    )
    parser.add_argument("certificate", type=Path, help="JSON certificate or record, or a bundle's folder")
    add_file_options(parser, named_network)
    add_arithmetic(parser)
    parser.add_argument(
        "--expect", choices=PROVED + STATISTICAL, metavar="CLAIM", help="refuse any other claim"
    )
    parser.add_argument("--jobs", type=int, default=usable_cores(), metavar="N", help="default: all cores")
    parser.add_argument("--reference", action="store_true", help="compute with FLINT rationals alone (slow)")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    args = parser.parse_args(arguments)
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")

    try:
        status, text = verdict(lambda: _check(args), args.json)
        say(text)
    except InputError as error:
        print(f"crownproof-check: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # not a verdict, so neither 0 nor 1
        print(f"crownproof-check: the check could not finish: {error!r}", file=sys.stderr)
        return 2
    return status


def verdict(check: Callable[[], Any], as_json: bool) -> tuple[int, str]:
    """The exit status and the output, for a function that returns a receipt or refuses."""
    import msgspec  # the libraries load only now, so that --help is quick

    try:
        receipt = check()
    except InvalidCertificate as refusal:
        fields = {"valid": False, "step": refusal.step, "rule": refusal.rule, "detail": refusal.detail}
        return 1, json.dumps(fields) if as_json else f"invalid\n{refusal}"
    status = 1 if not getattr(receipt, "valid", True) else 3 if getattr(receipt, "conditional", False) else 0
    text = json.dumps(msgspec.to_builtins(receipt) | {"valid": not status}) if as_json else str(receipt)
    return status, text


def _check(args: argparse.Namespace) -> Any:
    path, options = args.certificate, {"expect": args.expect, "jobs": args.jobs, "reference": args.reference}
    if args.data and args.arithmetic not in (None, "real"):
        raise InputError(f"{path}: a statistical record is about the reals, not {args.arithmetic}")
    if os.path.isdir(path):
        from .bundle import audit_bundle

        if args.data or args.network or args.query:
            raise InputError(f"{path}: Is a directory. As a bundle, it takes no other file")
        if args.expect in STATISTICAL:
            raise InputError(f"{path}: a bundle can only be expected to be unsat or sat, or bounds")
        return audit_bundle(path, arithmetic=args.arithmetic, **options)
    if args.data:
        from .statistics.check import check_record

        models = [model for _, model in args.network]
        return check_record(path, data=args.data, network=models, query=args.query, **options)
    if not args.network or len(args.query) != 1:
        needs = "a certificate needs --network and one --query, and a record needs --data"
        raise InputError(f"{path}: {needs if os.path.exists(path) else 'No such file or directory'}")
    from .check import check

    return check(
        path, network=by_name(args.network), query=args.query[0], arithmetic=args.arithmetic, **options
    )
