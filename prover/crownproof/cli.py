"""The `crownproof` command."""

import argparse
import gc
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from crownproof_check.cli import network_path, say
from crownproof_check.errors import InputError
from crownproof_check.version import __version__

from .api import verify
from .display import ProgressLine, as_json, as_text


def seconds(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("it must be a positive number of seconds")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="crownproof", description="Verify neural networks, with checked proofs."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    verify = parser.add_subparsers(dest="command", required=True).add_parser(
        "verify",
        help="decide a VNN-LIB query on an ONNX model",
        description="Print sat, unsat, unknown or timed-out. The first two have passed the exact checker.",
    )
    verify.add_argument("query", type=Path, metavar="QUERY", help="VNN-LIB 1.0 query, plain or gzipped")
    verify.add_argument(
        "--network", type=network_path, required=True, metavar="[NAME=]MODEL", help="ONNX model"
    )
    verify.add_argument("--timeout", type=seconds, metavar="S", help="for the whole run, check included")
    verify.add_argument("--proof", type=Path, metavar="FILE", help="keep the certificate; .gz compresses it")
    verify.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    verify.add_argument(
        "--no-attack", action="store_true", help="find counterexamples by linear programs alone"
    )
    verify.add_argument("--no-cuts", action="store_true", help="prove by splits alone")
    verify.add_argument("--json", action="store_true", help="print the result as one JSON object")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that scratch files go
    line = ProgressLine() if sys.stderr.isatty() else None
    try:
        try:
            result = verify(
                args.query, network=args.network, timeout=args.timeout, proof=args.proof,
                device=args.device, attack=not args.no_attack, cuts=not args.no_cuts,
                isolate=True, on_progress=line,
            )  # fmt: skip
        finally:
            if line is not None:
                line.clear()
        say(as_json(result) if args.json else as_text(result))
    except InputError as error:
        print(f"crownproof: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    gc.freeze()  # or Python searches all libraries' objects for cycles as it exits
    return 0
