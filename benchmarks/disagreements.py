"""Settles the instances on which published verifiers gave opposite verdicts.

FOLDER holds disagreements.csv, and a folder of models and queries for each family. The table's columns are
family, onnx, vnnlib, expected, agreeing_tools and disagreeing_tools. Tools are joined by semicolons, and
where nothing is expected each is written TOOL=VERDICT. Exit status 1 means that a certificate contradicts
the expected verdict.
"""

import argparse
import csv
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import crownproof
from crownproof.instances import Instance, stored
from crownproof_check.errors import InputError
from crownproof_check.manifest import Entry

COLUMNS = ("family", "onnx", "vnnlib", "expected", "agreeing_tools", "disagreeing_tools")
OPPOSITE = {"sat": "unsat", "unsat": "sat"}


@dataclass(frozen=True)
class Row:
    family: str
    instance: Instance
    expected: str
    said: dict[str, str]  # each published tool's verdict


def read_rows(folder: Path) -> list[Row]:
    table = folder / "disagreements.csv"
    reader, rows = csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines(), restval=""), []
    if not set(COLUMNS) <= set(reader.fieldnames or ()):
        raise InputError(f"{table}: it needs the columns {', '.join(COLUMNS)}")
    for number, cells in enumerate(reader, 2):
        family, onnx, vnnlib, expected, agreeing, disagreeing = (cells[name] for name in COLUMNS)
        said = {}
        for tools, implied in ((agreeing, expected), (disagreeing, OPPOSITE.get(expected))):
            for tool, _, stated in (each.partition("=") for each in tools.split(";") if each):
                said[tool] = stated or implied or ""
                if said[tool] not in OPPOSITE:
                    raise InputError(f"{table}: row {number} does not say whether {tool} found sat or unsat")
        files = stored(folder / family, onnx), stored(folder / family, vnnlib)
        rows.append(Row(family, Instance(f"{family}: {vnnlib} on {onnx}", number, *files), expected, said))
    return rows


def report(results: list[tuple[Row, Entry]]) -> bool:
    """Print what was found, and return whether any certificate contradicts its row."""
    lines, wrong = defaultdict[str, list[str]](list), Counter[str]()
    counts = defaultdict[str, Counter[str]](Counter)
    for row, entry in results:
        name, kinds = row.instance.name, ["rows"]
        if entry.verdict in OPPOSITE:
            wrong.update(tools := [tool for tool, said in row.said.items() if said != entry.verdict])
            verdict = "vacuous " * entry.vacuous + entry.verdict
            lines["Settled"].append(f"{name}: {verdict}; wrong: {', '.join(tools) or 'none'}")
            kinds += ["settled", entry.verdict]
            if row.expected == OPPOSITE[entry.verdict]:
                lines["Contradictions"].append(f"{name}: {verdict}, but {row.expected} was expected")
                kinds.append("contradictions")
        else:
            lines["Open"].append(f"{name}: {entry.verdict}" + f": {entry.reason}" * bool(entry.reason))
        counts[row.family].update(kinds)
    total = sum(counts.values(), Counter[str]())
    lines["Rows on which each tool is wrong"] = [f"{tool}: {count}" for tool, count in wrong.most_common()]

    print(f"{total['settled']} of {total['rows']} settled with a certificate\n")
    print("| Family | Rows | Settled | sat | unsat | Contradictions |\n|---|---|---|---|---|---|")
    for family, count in [*sorted(counts.items()), ("all", total)]:
        cells = [str(count[kind]) for kind in ("rows", "settled", "sat", "unsat", "contradictions")]
        print(f"| {family} | {' | '.join(cells)} |")
    for title in ("Contradictions", "Open", "Rows on which each tool is wrong", "Settled"):
        print(f"\n{title}:", *(lines[title] or ["none"]), sep="\n  ")
    return bool(total["contradictions"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep the bundle here, and resume from it")
    parser.add_argument("--timeout", type=float, default=300, metavar="S", help="for each row; default: 300")
    parser.add_argument("--jobs", type=int, metavar="N", help="rows at once; default: one for each core")
    parser.add_argument("--family", action="append", help="only this family; may be repeated")
    args = parser.parse_args()
    try:
        rows = read_rows(args.folder)
        if unknown := set(args.family or ()) - {row.family for row in rows}:
            raise InputError(f"no row is of the family {', '.join(sorted(unknown))}")
        rows = [row for row in rows if not args.family or row.family in args.family]
        with tempfile.TemporaryDirectory() as scratch:
            instances, out = [row.instance for row in rows], args.out or Path(scratch, "bundle")
            entries = crownproof.run(instances, out=out, timeout=args.timeout, jobs=args.jobs)
    except (InputError, OSError, ValueError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    return int(report([(row, entries[row.instance]) for row in rows]))


if __name__ == "__main__":
    sys.exit(main())
