"""Times the checker on ever larger proofs about the two-neuron example, and measures its memory."""

import hashlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from memory import watch

EXAMPLE = Path(__file__).parent.parent / "examples/two_neurons"
MODEL, QUERY = EXAMPLE / "model.onnx", EXAMPLE / "below_minimum.vnnlib"
LEAF = {
    "step": "leaf",
    "mu": {"at": [4], "values": [1]},
    "alpha": {"1": {"at": [1], "values": [1], "scale": 1}},
}


def steps(leaves: int, balanced: bool) -> Iterator[dict]:
    """Cuts X_0's range into equal pieces. Unbalanced, each split takes just one piece off the top."""
    yield from ({"step": "interval", "layer": layer} for layer in range(3))
    waiting = [(0, leaves)]
    while waiting:
        low, high = waiting.pop()
        if high - low == 1:
            yield LEAF
            continue
        middle = (low + high) // 2 if balanced else high - 1
        yield {"step": "split", "layer": 0, "index": 0, "value": (middle << 21) // leaves, "scale": 20}
        waiting += [(middle, high), (low, middle)]


def measure(leaves: int, balanced: bool) -> str:
    head = {"format": "crownproof", "version": 1, "claim": "unsat", "point": {"values": [0, 0]}}
    head |= {
        role: hashlib.sha256(path.read_bytes()).hexdigest()
        for role, path in (("network", MODEL), ("query", QUERY))
    }
    with tempfile.TemporaryDirectory() as scratch:
        proof = Path(scratch, "proof.json")
        with proof.open("w") as file:
            file.write(json.dumps(head)[:-1] + ', "steps": [')
            file.writelines(
                "," * bool(i) + json.dumps(step) for i, step in enumerate(steps(leaves, balanced))
            )
            file.write("]}")
        command = [sys.executable, "-m", "crownproof_check", proof, "--network", MODEL, "--query", QUERY]
        began = time.monotonic()
        checker = subprocess.Popen([*command, "--jobs", "1"], stdout=subprocess.DEVNULL)
        megabytes, seconds = watch(checker, "RssAnon"), time.monotonic() - began
        if checker.returncode:
            raise SystemExit("the checker refused the proof")
        depth = (leaves - 1).bit_length() if balanced else leaves - 1
        size = proof.stat().st_size / 1e6
        return f"| {leaves:,} | {depth:,} | {size:.0f} MB | {seconds:.1f} s | {megabytes:.0f} MB |"


if __name__ == "__main__":
    print("| Leaves | Depth | File | Time | Memory |\n|---|---|---|---|---|")
    for shape in ((10**4, True), (10**5, True), (10**6, True), (10**4 + 1, False)):
        print(measure(*shape), flush=True)
