"""`crownproof verify`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from crownproof_check.cli import add_arithmetic, by_name, named_network

from .api import verify
from .display import ProgressLine, as_json, as_text
from .options import seconds


def add(commands: Any) -> None:
    parser = commands.add_parser(
        "verify",
        help="decide a VNN-LIB query on an ONNX model",
        description="Print sat, unsat, unknown or timed-out. The first two have passed the exact checker.",
    )
    parser.add_argument("query", type=Path, metavar="QUERY", help="VNN-LIB query, plain or gzipped")
    meaning = "ONNX model; one for each network of the query"
    parser.add_argument(
        "--network", type=named_network, action="append", default=[], metavar="[NAME=]MODEL", help=meaning
    )
    add_arithmetic(parser)
    parser.add_argument("--timeout", type=seconds, metavar="S", help="for the whole run, check included")
    parser.add_argument("--proof", type=Path, metavar="FILE", help="keep the certificate; .gz compresses it")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument(
        "--no-attack", action="store_true", help="find counterexamples by linear programs alone"
    )
    parser.add_argument("--no-cuts", action="store_true", help="prove by splits alone")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> tuple[int, str]:
    line = ProgressLine() if sys.stderr.isatty() else None
    try:
        result = verify(
            args.query, network=by_name(args.network), arithmetic=args.arithmetic,
            timeout=args.timeout, proof=args.proof,
            device=args.device, attack=not args.no_attack, cuts=not args.no_cuts,
            isolate=True, on_progress=line,
        )  # fmt: skip
    finally:
        if line is not None:
            line.clear()
    return 0, as_json(result) if args.json else as_text(result)
