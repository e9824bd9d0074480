"""Compares `crownproof witness` with an index of published counterexamples.

FOLDER holds the files and an index.csv with the columns file, family, onnx, vnnlib, strictly_valid,
valid_after_clamp, input_slack, output_slack and output_slack_float32. Each family is a folder beside it.
"""

import argparse
import csv
import math
import sys
from collections import Counter
from pathlib import Path

from crownproof import InputError, judge_witness
from crownproof.instances import stored

SLACKS = ("input_slack", "output_slack", "output_slack_float32")


def ours(folder: Path, row: dict[str, str]) -> dict[str, str]:
    network, query = (stored(folder.resolve().parent / row["family"], row[key]) for key in ("onnx", "vnnlib"))
    found = judge_witness(folder / row["file"], network=network, query=query)
    clamped = found.valid or (found.repair is not None and found.repair.how == "clamped")
    exact, run = found.exact, found.floats and found.floats.run
    slacks = (exact and exact.input_slack, exact and exact.output_slack, run and run.output_slack)
    return {
        "strictly_valid": "yes" if found.valid else "no",
        "valid_after_clamp": "yes" if clamped else "no",
        **{key: f"{float(s.value):.3e}" if s else "" for key, s in zip(SLACKS, slacks, strict=True)},
    }


def agree(column: str, first: str, second: str) -> bool:
    if column in SLACKS and first and second:
        return math.isclose(float(first), float(second), rel_tol=1e-3)
    return first == second


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    folder, agreed = parser.parse_args().folder, Counter[str]()
    rows = list(csv.DictReader((folder / "index.csv").read_text().splitlines()))
    for row in rows:
        try:
            found = ours(folder, row)
        except InputError as error:
            print(f"{row['file']}: {error}")
            continue
        for column, value in found.items():
            agreed[column] += (same := agree(column, value, row[column]))
            if not same:
                print(f"{row['file']}: {column} is {value!r}, and the index has {row[column]!r}")
    for column, count in agreed.items():
        print(f"{column}: {count} of {len(rows)} agree")
    return int(agreed["strictly_valid"] < len(rows))


if __name__ == "__main__":
    sys.exit(main())
