"""Writes data/, valid/, invalid/ and corpus.csv: python certs/statistics/make_corpus.py

Later releases must give the same verdicts on these files, so add entries and do not change old ones.
"""

import csv
import gzip
import json
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parent.parent / "tests"), str(HERE.parent)]

from entries import combination, conformal, documents, inputs, scenario  # noqa: E402, I001
from entries import smoothing, trajectories, validation  # noqa: E402

KINDS = {"data": (".csv", ".npy", ".gz"), "network": (".onnx",), "query": (".vnnlib",)}


def write(entry):
    """Write one record, and return its row of the index. It is given the files whose digests it has."""
    fields = ",\n".join(f" {json.dumps(name)}: {json.dumps(value)}" for name, value in entry.record.items())
    text = f"{{\n{fields}\n}}\n"
    folder = "valid" if entry.verdict in ("valid", "conditional") else "invalid"
    path = f"{folder}/{entry.name}.json{'.gz' * entry.gzipped}"
    with (HERE / path).open("xb") as file:
        file.write(gzip.compress(text.encode(), mtime=0) if entry.gzipped else text.encode())
    named = [name for name in inputs.NAMES if inputs.digest(name) in text and name not in entry.withheld]
    files = [
        " ".join(f"data/{name}" for name in [*named, *entry.extra] if name.endswith(ends))
        for ends in KINDS.values()
    ]
    return [path, *files, entry.expect, entry.verdict, entry.why]


def main():
    for folder in ("data", "valid", "invalid"):
        shutil.rmtree(HERE / folder, ignore_errors=True)
        (HERE / folder).mkdir()
    inputs.write()
    modules = (documents, conformal, trajectories, scenario, validation, smoothing, combination)
    rows = [write(entry) for module in modules for entry in module.entries()]
    with (HERE / "corpus.csv").open("w", newline="") as file:
        index = csv.writer(file, lineterminator="\n")
        index.writerow(["record", *KINDS, "expect", "verdict", "why"])
        index.writerows(sorted(rows))


if __name__ == "__main__":
    main()
