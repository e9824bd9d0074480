"""`crownproof bundle`."""

import argparse
from pathlib import Path
from typing import Any

from crownproof_check.cli import usable_cores

from .options import add_evidence_options, evidence_options


def add(commands: Any) -> None:
    parser = commands.add_parser(
        "bundle",
        help="add a certificate or a statistical record to an evidence bundle",
        description="Check a certificate or a record, and copy it into a bundle with the files it names.",
    )
    parser.add_argument("evidence", type=Path, metavar="FILE", help="certificate or statistical record")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the bundle; it may be new")
    add_evidence_options(parser)
    parser.add_argument("--requirement", default="", metavar="ID", help="that it is evidence for")
    parser.add_argument("--text", default="", help="the requirement in words")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> tuple[int, str]:
    from crownproof_check.bundle import Outcome

    from .bundle import add_to_bundle, manifest_line

    entry = add_to_bundle(
        args.out, args.evidence, **evidence_options(args),
        requirement=args.requirement, text=args.text, jobs=usable_cores(),
    )  # fmt: skip
    return 0, f"added {Outcome(entry).status}\n{args.out / str(entry.evidence)}\n{manifest_line(args.out)}"
