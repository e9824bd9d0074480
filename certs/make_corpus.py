"""Writes problems/, valid/, invalid/ and corpus.csv: python certs/make_corpus.py

Later releases must give the same verdicts on these files, so add entries and do not change old ones.
"""

import csv
import gzip
import json
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "tests"))

from generator import (  # noqa: E402
    balls,
    bounds,
    curves,
    cuts,
    errors,
    invalid,
    malformed,
    pools,
    problems,
    rounding,
    valid,
)


def text(document):
    """JSON with one field, and one step, to a line."""
    fields = [f" {json.dumps(name)}: {json.dumps(value)}" for name, value in document.items()]
    if steps := document.get("steps"):
        lines = ",\n".join(f"  {json.dumps(step)}" for step in steps)
        fields[list(document).index("steps")] = f' "steps": [\n{lines}\n ]'
    return "{\n" + ",\n".join(fields) + "\n}\n"


def write(entry):
    """Write one certificate, and return its row of the index."""
    document = {"format": "crownproof", "version": 1, "claim": entry.claim}
    problem = problems.load(entry.problem)
    document |= {"arithmetic": problem.arithmetic} if problem.arithmetic != "real" else {}
    document |= {name: digest for name, digest in problem.digests.items() if digest}
    document |= {"point": entry.point} if entry.point else {}
    document |= {"steps": entry.steps} | entry.fields
    data = text({name: value for name, value in document.items() if value is not ...}).encode()
    if entry.gzipped:
        data = gzip.compress(data, mtime=0)
    folder = "valid" if entry.verdict in ("sat", "unsat", "bounds", "vacuous") else "invalid"
    path = f"{folder}/{entry.name}.json{'.gz' * entry.gzipped}"
    with (HERE / path).open("xb") as file:
        file.write(entry.edit(data))
    model, query = (file.relative_to(HERE).as_posix() for file in problems.paths(entry.problem))
    return [path, model, query, entry.expect, entry.verdict, entry.why]


def main():
    for folder in ("problems", "valid", "invalid"):
        shutil.rmtree(HERE / folder, ignore_errors=True)
        (HERE / folder).mkdir()
    problems.write()
    modules = (valid, rounding, invalid, malformed, cuts, pools, curves, errors, balls, bounds)
    rows = [write(entry) for module in modules for entry in module.entries()]
    with (HERE / "corpus.csv").open("w", newline="") as file:
        index = csv.writer(file, lineterminator="\n")
        index.writerow(["certificate", "model", "query", "expect", "verdict", "why"])
        index.writerows(sorted(rows))


if __name__ == "__main__":
    main()
