"""Runs `crownproof verify` on folders of instances, and prints a table of what it settled.

Each folder has an expected.csv with the columns onnx, vnnlib and expected. Only rows that expect `sat`
or `unsat` are run. Times are for the whole command, check included. Memory is read from Linux's /proc.
"""

import argparse
import csv
import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from memory import watch


@dataclass
class Run:
    expected: str
    verdict: str
    seconds: float
    megabytes: float
    refusals: int
    uses_beta: bool


def stored(path: Path) -> Path:
    return path if path.exists() else path.with_name(path.name + ".gz")


def run(folder: Path, row: dict[str, str], timeout: float) -> Run:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as output:
        proof, began = Path(scratch, "proof.json"), time.monotonic()
        command = [sys.executable, "-m", "crownproof", "verify", stored(folder / row["vnnlib"]), "--json"]
        command += ["--network", stored(folder / row["onnx"]), "--timeout", str(timeout), "--proof", proof]
        megabytes = watch(subprocess.Popen(command, stdout=output), "VmRSS")
        seconds = time.monotonic() - began
        output.seek(0)
        answer = json.loads(output.read() or '{"verdict": "error", "refusals": []}')
        uses_beta = proof.exists() and b'"beta"' in proof.read_bytes()
    return Run(row["expected"], answer["verdict"], seconds, megabytes, len(answer["refusals"]), uses_beta)


def summary(name: str, runs: list[Run]) -> str:
    def settled(verdict: str) -> str:
        wanted = [each for each in runs if each.expected == verdict]
        return f"{sum(each.verdict == verdict for each in wanted)} of {len(wanted)}"

    seconds = [each.seconds for each in runs if each.verdict == each.expected] or [0]
    cells = [
        name,
        settled("unsat"),
        settled("sat"),
        sum({each.verdict, each.expected} == {"sat", "unsat"} for each in runs),
        sum(each.uses_beta for each in runs),
        sum(each.refusals for each in runs),
        f"{statistics.median(seconds):.1f} s",
        f"{max(seconds):.1f} s",
        f"{max(each.megabytes for each in runs):,.0f} MB",
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--timeout", type=float, default=60)
    args = parser.parse_args()
    print("| Family | `unsat` | `sat` | Wrong | With β | Refused | Median | Slowest | Peak memory |")
    print("|---" * 9 + "|")
    for folder in args.folders:
        runs = []
        with (folder / "expected.csv").open(newline="") as file:
            for row in csv.DictReader(file):
                if row["expected"] in ("sat", "unsat"):
                    runs.append(run(folder, row, args.timeout))
                    print(row["onnx"], row["vnnlib"], runs[-1], file=sys.stderr, flush=True)
        print(summary(f"`{folder.name}`", runs), flush=True)


if __name__ == "__main__":
    main()
