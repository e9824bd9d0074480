"""Times making and checking statistical records: python benchmarks/records.py [--scale N] [WORD ...]

Each case is run as two whole commands on a CSV file, and as one Python call on arrays, which checks too.
With WORDs, only the cases whose name has one are run.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import crownproof

RANDOM = np.random.default_rng(0)


def scores(rows):
    return {"score": abs(RANDOM.normal(size=rows))}


def residuals(rows):
    prediction, scale = RANDOM.normal(size=rows), RANDOM.uniform(0.5, 2, rows)
    return {"prediction": prediction, "scale": scale, "label": RANDOM.normal(prediction, scale)}


def classes(rows):
    probabilities = RANDOM.dirichlet(np.ones(10), rows)
    labels = (probabilities.cumsum(1) < RANDOM.random((rows, 1))).sum(1)
    return {f"p_{i}": column for i, column in enumerate(probabilities.T)} | {"label": labels}


def walks(rows):
    trajectory, step = np.divmod(np.arange(rows), 20)
    names = ["prediction_x", "prediction_y", "label_x", "label_y"]
    return {"trajectory": trajectory, "step": step} | {name: RANDOM.normal(size=rows) for name in names}


def constraints(rows):
    return {f"x{i}": RANDOM.normal(size=rows) for i in range(20)} | {"bound": RANDOM.uniform(1, 2, rows)}


def outcomes(rows):
    return {"outcome": (RANDOM.random(rows) < 0.9).astype(int)}


PROGRAM = {"beta": "1e-6", "minimise": " + ".join(f"{i + 1} x{i}" for i in range(20))}
CASES = {
    "conformal, scores": ("conformal", scores, 10**6, {"alpha": "0.1"}),
    "conformal, normalised residuals": ("conformal", residuals, 10**6, {"alpha": "0.1"}),
    "conformal, APS on 10 classes": ("conformal", classes, 10**5, {"alpha": "0.1", "score": "aps"}),
    "trajectory, 20 steps": ("trajectory", walks, 10**5, {"alpha": "0.1"}),
    "scenario, 20 variables": ("scenario", constraints, 10**4, PROGRAM),
    "scenario, 100 discarded": ("scenario", constraints, 10**4, PROGRAM | {"discard": 100}),
    "validate": ("validate", outcomes, 10**6, {"alpha": "0.01"}),
}


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def command(module, *arguments):
    subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL
    )


def measure(name, columns, options, folder):
    table, record = folder / "data.csv", folder / "record.json"
    with table.open("w") as file:
        print(*columns, sep=",", file=file)
        texts = [map(repr, column.tolist()) for column in columns.values()]
        file.writelines(",".join(row) + "\n" for row in zip(*texts, strict=True))
    flags = [f"--{option}={value}" for option, value in options.items()]
    made = seconds(command, "crownproof", name, table, *flags, "--proof", record)
    checked = seconds(command, "crownproof_check", record, "--data", table)
    return made, checked, made + checked, seconds(getattr(crownproof, name), columns, **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows, down to 1,000")
    args = parser.parse_args()
    print("| Case | Rows | Make, s | Check, s | Both, s | Python, s |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for title, (name, make, rows, options) in CASES.items():
            if not args.words or any(word in title for word in args.words):
                count = max(int(rows * args.scale), 1000)
                times = measure(name, make(count), options, Path(folder))
                print(f"| {title} | {count:,} |", *(f"{t:.2f} |" for t in times), flush=True)


if __name__ == "__main__":
    main()
