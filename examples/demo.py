"""Proves a property of the digit classifier, checks the proof, then shows a tampered copy being refused."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

os.chdir(Path(__file__).parent.parent)
MODEL, QUERY = "examples/digits/model.onnx", "examples/digits/robust.vnnlib"
PROOF, TAMPERED = Path("build/proof.json"), Path("build/tampered.json")


def run(title: str, command: str, *arguments: object, status: int = 0) -> None:
    words = list(map(str, arguments))
    print(f"\n# {title}\n$ {command} {shlex.join(words)}", flush=True)
    if subprocess.run([sys.executable, "-m", command.replace("-", "_"), *words]).returncode != status:
        sys.exit(f"{command} did not exit with status {status}")


PROOF.parent.mkdir(exist_ok=True)
question = Path(QUERY).read_text().partition("\n")[0].removeprefix("; ")
run(f"{question} (unsat: no)", "crownproof", "verify", QUERY, "--network", MODEL, "--proof", PROOF)
files = ["--network", MODEL, "--query", QUERY, "--expect", "unsat"]
run("Anyone can check the proof, without torch.", "crownproof-check", PROOF, *files)

certificate = json.loads(PROOF.read_text())
lemma = next(step for step in certificate["steps"] if step["step"] == "lemma" and "lower" in step)
lemma["lower"]["values"][0] += 2 ** lemma["lower"]["scale"] // 100
TAMPERED.write_text(json.dumps(certificate))
run("This copy claims 0.01 too much about one neuron.", "crownproof-check", TAMPERED, *files, status=1)
