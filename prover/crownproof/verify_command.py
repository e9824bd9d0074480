"""`crownproof verify`."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from crownproof_check.cli import by_name
from crownproof_check.errors import InputError

from .api import verify
from .display import ProgressLine, as_json, as_text, remarks
from .options import add_networks, seconds


def add(commands: Any) -> None:
    parser = commands.add_parser(
        "verify",
        help="decide a VNN-LIB query on an ONNX model",
        description="Print sat, unsat, unknown or timed-out. The first two have passed the exact checker.",
    )
    parser.add_argument("query", type=Path, metavar="QUERY", help="VNN-LIB query, plain or gzipped")
    add_networks(parser)
    parser.add_argument("--timeout", type=seconds, metavar="S", help="for the whole run, check included")
    parser.add_argument("--proof", type=Path, metavar="FILE", help="keep the certificate; .gz compresses it")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument(
        "--no-attack", action="store_true", help="find counterexamples by linear programs alone"
    )
    parser.add_argument("--no-cuts", action="store_true", help="prove by splits alone")
    parser.add_argument(
        "--serialise-assignments", type=Path, metavar="DIR", help="write the assignment there, as NAME.pb"
    )
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> tuple[int, str]:
    if folder := args.serialise_assignments:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder}: cannot write the assignment: {error.strerror}") from error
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
    witness, notes = result.witness, []
    if witness and (folder or (witness.version == 2 and not args.json)):
        notes = remarks(witness)
    if witness and folder:
        from .serialising import serialise

        notes += [] if serialise(witness, folder) else [f"the inputs in {folder} are rounded to doubles"]
    for note in notes:
        print(f"crownproof: {note}", file=sys.stderr)
    return 0, as_json(result) if args.json else as_text(replace(result, witness=None) if folder else result)
