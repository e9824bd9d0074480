"""`crownproof report`."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

from crownproof_check.cli import usable_cores

from ..options import add_evidence_options, evidence_options


def add(commands: Any) -> None:
    parser = commands.add_parser(
        "report",
        help="check a bundle, certificate or record, and write an HTML report",
        description="Run the checker, print its verdict, and write what it found as one HTML file.",
        epilog="Exit status, as the checker's: 0 valid, 1 invalid, 2 unusable input, 3 conditional.",
    )
    parser.add_argument(
        "evidence", type=Path, metavar="DIR_OR_CERTIFICATE", help="a bundle, a certificate or a record"
    )
    add_evidence_options(parser)
    parser.add_argument(
        "--out", type=Path, default="report.html", metavar="FILE", help="default: report.html"
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write one row for each entry")
    parser.add_argument("--jobs", type=int, default=usable_cores(), metavar="N", help="default: all cores")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> tuple[int, str]:
    from .api import report

    found = report(args.evidence, **evidence_options(args), out=args.out, csv=args.csv, jobs=args.jobs)
    counts = Counter(each.verdict for each in found.requirements)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    refused = [f"{item.entry.name!r}: {item.fault!r}" for item in found.items if item.fault and found.bundle]
    lines = [found.verdict, *found.faults, *refused, f"requirements: {tally or 'none could be read'}"]
    return found.status, "\n".join([*lines, *(f"wrote {path}" for path in (args.out, args.csv) if path)])
