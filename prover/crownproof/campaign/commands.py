"""`crownproof run` and `crownproof check`."""

import argparse
import json
import shutil
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from crownproof_check.claims import PROVED
from crownproof_check.cli import add_arithmetic, by_name, verdict
from crownproof_check.errors import InputError

from ..clock import Clock
from ..display import ProgressLine, escaped
from ..options import add_networks, seconds

if TYPE_CHECKING:
    from crownproof_check.manifest import Entry

    from .running import Tally

ORDER = ("unsat", "vacuous unsat", "sat", "timed-out", "unknown", "error", "pending")
OPEN_SHOWN = 20


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def add(commands: Any) -> None:
    run = commands.add_parser(
        "run",
        help="decide a list of instances into an evidence bundle",
        description="Decide each row of a list, and print the counts by verdict. Run it again to resume.",
    )
    run.add_argument(
        "instances", type=Path, metavar="INSTANCES.csv", help="model, query[, timeout, requirement, text]"
    )
    run.add_argument("--out", type=Path, required=True, metavar="DIR", help="the bundle; it may be new")
    run.add_argument("--timeout", type=seconds, metavar="S", help="for each instance, in place of its row's")
    run.add_argument(
        "--jobs", type=positive, metavar="N", help="instances at once; default: one for each core"
    )
    run.add_argument("--device", choices=["auto", "cpu", "cuda"], default="cpu", help="default: cpu")
    add_arithmetic(run)
    run.set_defaults(run=_run)

    check = commands.add_parser(
        "check",
        help="check one large certificate in shards, on a cluster",
        description="Check a certificate as crownproof-check does, in shards. The cluster is trusted.",
        epilog="Exit status: 0 valid, 1 invalid, 2 unusable input or no verdict.",
    )
    check.add_argument("certificate", type=Path, metavar="CERTIFICATE")
    add_networks(check)
    check.add_argument("--query", type=Path, required=True, metavar="QUERY")
    check.add_argument("--shards", type=positive, metavar="N", help="default: one for each worker's thread")
    check.add_argument("--expect", choices=PROVED, help="refuse any other claim")
    check.set_defaults(run=_check)

    for parser in run, check:
        parser.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster; default: this machine")
        parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


class _Progress(ProgressLine):
    """One line that rewrites itself on a terminal, and else a line for each instance."""

    def __init__(self) -> None:
        self.clock, self.live = Clock(None), sys.stderr.isatty()

    def show(self, tally: "Tally") -> None:
        total = tally.counts.total()
        done = f"{total - tally.counts['pending']}/{total}"
        if self.live:
            text = f"{done}  {self.clock.elapsed:.0f} s  {_counts(tally.counts)}"
            self.write(text[: shutil.get_terminal_size().columns - 1])
        elif tally.latest:
            print(f"{done} {_line(tally.latest)}", file=sys.stderr, flush=True)


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in ORDER if counts[verdict])


def _line(entry: "Entry") -> str:
    took = "" if entry.milliseconds is None else f" in {entry.milliseconds / 1000:.2f} s"
    text = f"{'vacuous ' * entry.vacuous}{entry.verdict}{took}: {entry.name}" + f": {entry.reason}" * bool(
        entry.reason
    )
    return escaped(text)


def _run(args: argparse.Namespace) -> tuple[int, str]:
    from ..bundle import manifest_line
    from .ledger import RESULTS
    from .running import count, run

    progress = _Progress()
    try:
        entries = run(
            args.instances, out=args.out, timeout=args.timeout, jobs=args.jobs, scheduler=args.scheduler,
            device=args.device, arithmetic=args.arithmetic, on_progress=progress.show,
        )  # fmt: skip
    finally:
        if progress.live:
            progress.clear()
    counts = count(entries.values())
    if args.json:
        rows = [{"row": each.row} | msgspec.structs.asdict(entry) for each, entry in entries.items()]
        return 0, json.dumps({"counts": counts, "bundle": str(args.out), "entries": rows})
    left = [f"row {each.row}, {_line(entry)}" for each, entry in entries.items() if not entry.evidence]
    if len(left) > OPEN_SHOWN:
        left[OPEN_SHOWN:] = [f"and {len(left) - OPEN_SHOWN:,} more that are open"]
    if floats := sum(entry.arithmetic == "float32" for entry in entries.values()):
        left.insert(0, f"{floats:,} of these {len(entries):,} are about float32 execution")
    where = f"each row's result is in {args.out / RESULTS}"
    return 0, "\n".join([_counts(counts), *left, where, manifest_line(args.out)])


def _check(args: argparse.Namespace) -> tuple[int, str]:
    from .sharding import check_in_shards

    check = partial(
        check_in_shards, args.certificate, network=by_name(args.network), query=args.query,
        arithmetic=args.arithmetic, scheduler=args.scheduler, shards=args.shards, expect=args.expect,
    )  # fmt: skip
    try:
        return verdict(check, args.json)
    except InputError:
        raise
    except Exception as error:  # Python's own status would be 1, which means invalid
        raise InputError(f"the check could not finish: {error!r}") from error
