"""Times the checker on one core, for each leaf of a proof by neuron splits."""

import argparse
import tempfile
import time
from pathlib import Path

from crownproof import verify
from crownproof_check.check import check

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("network", type=Path)
parser.add_argument("query", type=Path)
args = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    result = verify(args.query, network=args.network, proof=Path(scratch, "proof.json"), isolate=True)
    if result.verdict != "unsat":
        raise SystemExit(f"the answer is {result.verdict}, so there are no leaves")
    times = []
    for _ in range(3):
        began = time.perf_counter()
        steps = check(result.proof, network=args.network, query=args.query, jobs=1).steps
        times.append(time.perf_counter() - began)
    size, betas = result.proof.stat().st_size, result.proof.read_bytes().count(b'"beta"')

leaves, seconds = steps.get("leaf", 0) + steps.get("ray", 0), sorted(times)[1]
print(f"{steps}; {betas} leaves with beta; {size / leaves / 1000:.1f} kB a leaf")
print(f"{seconds:.2f} s in all, files and lemmas included: {1000 * seconds / leaves:.2f} ms a leaf")
