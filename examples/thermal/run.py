"""From data to decision, by the commands: python examples/thermal/run.py [FOLDER]

A temperature is a nominal value, plus a network's correction, plus the error of that prediction. It must stay
at or below 60 degrees in 90% of cases. A proof bounds the correction, and 19 made-up measurements the error.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

HERE = Path(os.path.relpath(Path(__file__).parent))
MODEL, QUERY, DATA = HERE / "correction.onnx", HERE / "correction_bound.vnnlib", HERE / "calibration.csv"
FOLDER = Path(sys.argv[1] if sys.argv[1:] else "build/thermal")
CORRECTION, ERROR, DECISION = (FOLDER / f"{name}.json" for name in ("correction", "error", "decision"))


def step(question: str, *arguments: object, status: int = 0) -> None:
    words = ["crownproof", *map(str, arguments)]
    print(f"# {question}\n$ {shlex.join(words)}", flush=True)
    if (found := subprocess.run([sys.executable, "-m", *words]).returncode) != status:
        sys.exit(f"crownproof exited with status {found}, not {status}")
    print()


FOLDER.mkdir(parents=True, exist_ok=True)
step("Can the correction exceed 0.3?", "verify", QUERY, "--network", MODEL, "--proof", CORRECTION)
step("How large is the error, in 90% of cases?", "conformal", DATA, "--alpha", "0.1", "--proof", ERROR)

proved, measured = ["--network", MODEL, "--query", QUERY], ["--data", DATA]
combine = ["combine", CORRECTION, ERROR, *proved, *measured, "--at-most", "60", "--budget", "0.1"]
step("Is a nominal 59.65 low enough?", *combine, "--nominal", "59.65", status=1)
step("Is 59.46?", *combine, "--nominal", "59.46", "--proof", DECISION)

print("Check the records:")
for files in ([CORRECTION, *proved], [ERROR, *measured], [DECISION, *proved, *measured]):
    print("crownproof-check", shlex.join(map(str, files)))
