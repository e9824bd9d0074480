"""The `crownproof-check` command."""

import argparse
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from .errors import InputError, InvalidCertificate
from .version import __version__


def network_path(argument: str) -> Path:
    """MODEL from `[NAME=]MODEL`. A file whose own name contains `=` is taken as it is."""
    named = re.fullmatch(r"\w+=(.+)", argument)
    return Path(named[1] if named and not os.path.exists(argument) else argument)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def say(text: str) -> None:
    """Print an answer. A reader may stop after the first line."""
    try:
        print(text, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again as it exits
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"cannot write the answer: {error.strerror}") from error


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="crownproof-check",
        description="Check a crownproof certificate in exact arithmetic.",
        epilog="Exit status: 0 valid, 1 invalid, 2 unusable input.",
    )
    parser.add_argument("certificate", type=Path, help="JSON certificate, plain or gzipped")
    parser.add_argument(
        "--network", type=network_path, required=True, metavar="[NAME=]MODEL", help="ONNX model"
    )
    parser.add_argument("--query", type=Path, required=True, help="VNN-LIB query")
    parser.add_argument("--expect", choices=["unsat", "sat"], help="refuse a certificate of the other claim")
    parser.add_argument("--jobs", type=int, default=usable_cores(), metavar="N", help="default: all cores")
    parser.add_argument("--reference", action="store_true", help="compute with FLINT rationals alone (slow)")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    args = parser.parse_args(arguments)
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")

    try:
        status, text = _check(args)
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


def _check(args: argparse.Namespace) -> tuple[int, str]:
    import msgspec  # the libraries load only now, so that --help is quick

    from .check import check

    try:
        receipt = check(
            args.certificate, network=args.network, query=args.query,
            expect=args.expect, jobs=args.jobs, reference=args.reference,
        )  # fmt: skip
    except InvalidCertificate as refusal:
        fields = {"valid": False, "step": refusal.step, "rule": refusal.rule, "detail": refusal.detail}
        return 1, json.dumps(fields) if args.json else f"invalid\n{refusal}"
    return 0, json.dumps({"valid": True, **msgspec.to_builtins(receipt)}) if args.json else str(receipt)
