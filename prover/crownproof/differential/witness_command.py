"""`crownproof witness`."""

import argparse
from pathlib import Path
from typing import Any

from ..options import add_network


def add(commands: Any) -> None:
    parser = commands.add_parser(
        "witness",
        help="judge another tool's counterexample exactly",
        description="Print valid or invalid, then the slacks, the claimed outputs, and what float32 changes.",
        epilog="Exit status: 0 valid, 1 invalid, 2 unusable input.",
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="the counterexample, plain or gzipped")
    add_network(parser)
    parser.add_argument("--query", type=Path, required=True, metavar="QUERY", help="VNN-LIB query")
    parser.add_argument("--proof", type=Path, metavar="FILE", help="certify the input, or else its repair")
    parser.add_argument("--repair", type=Path, metavar="FILE", help="write that input as a result file")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> tuple[int, str]:
    from .referee import judge_witness

    found = judge_witness(
        args.file, network=args.network, query=args.query, proof=args.proof, repair=args.repair
    )
    return int(not found.valid), found.as_json() if args.json else str(found)
