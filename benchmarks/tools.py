"""Runs one tool on one instance, and times the whole process."""

import gzip
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from instances import Instance
from memory import tree, watch
from results import OURS, Proof, Run

CROWNPROOF = [sys.executable, "-m", "crownproof", "verify", "{vnnlib}", "--network", "{onnx}"]
CROWNPROOF += ["--timeout", "{timeout}", "--proof", "{result}", "--json"]
PEER_WORDS = {"sat": "sat", "violated": "sat", "unsat": "unsat", "holds": "unsat"}
PEER_WORDS |= {"timeout": "timed-out", "timed-out": "timed-out", "error": "error"}
INPUT_SPLIT = re.compile(rb'"step":"split","layer":0\b')


def measure(tool: str, template: Sequence[str], instance: Instance, timeout: float) -> Run:
    """Each run gets fresh copies of the files, so that no tool reads a cache from an earlier one."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        onnx, vnnlib = _unpack(instance.onnx, scratch), _unpack(instance.vnnlib, scratch)
        result = scratch / "result"
        values = {"onnx": onnx, "vnnlib": vnnlib, "timeout": f"{timeout:g}", "result": result}
        command = [re.sub(r"{(\w+)}", lambda m: str(values.get(m[1], m[0])), word) for word in template]
        seconds, megabytes = _execute(command, scratch, timeout)
        if seconds >= timeout:
            answer = {"verdict": "timed-out"}
        else:
            answer = _our_answer(result, scratch / "stdout") if tool == OURS else _peer_answer(result)
        if answer["verdict"] == "error":
            answer["note"] = (scratch / "stderr").read_text(errors="replace").strip().rpartition("\n")[2]
    return Run(
        instance.family, instance.row, onnx.name, vnnlib.name, instance.expected, tool, timeout,
        seconds=round(seconds, 3), megabytes=round(megabytes), **answer,
    )  # fmt: skip


def _unpack(source: Path, folder: Path) -> Path:
    copy, content = folder / source.name.removesuffix(".gz"), source.read_bytes()
    copy.write_bytes(gzip.decompress(content) if source.suffix == ".gz" else content)
    return copy


def _execute(command: list[str], scratch: Path, timeout: float) -> tuple[float, float]:
    """Seconds and peak MB. Temporary files go to `scratch`, since a killed tool cannot remove them."""
    with (scratch / "stdout").open("wb") as stdout, (scratch / "stderr").open("wb") as stderr:
        began = time.monotonic()
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr,
            env=os.environ | {"TMPDIR": str(scratch)}, process_group=0,
        ) as process:  # fmt: skip
            try:
                megabytes = watch(process, "VmRSS", began + timeout)
                return time.monotonic() - began, megabytes
            finally:
                _end(process)


def _end(process: subprocess.Popen) -> None:
    """Its process group, and those of its descendants that lead groups of their own."""
    for pid in tree(process.pid) if process.returncode is None else [process.pid]:
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)


def _peer_answer(result: Path) -> dict[str, Any]:
    words = result.read_text(errors="replace").lower().split() if result.exists() else []
    return {"verdict": PEER_WORDS.get(words[0], "unknown") if words else "error"}


def _our_answer(certificate: Path, stdout: Path) -> dict[str, Any]:
    try:
        said = json.loads(stdout.read_bytes())
    except ValueError:
        return {"verdict": "error"}
    answer = {"verdict": said["verdict"], "note": said["reason"] or "", "refusals": len(said["refusals"])}
    if said["verdict"] == "unsat":
        text = certificate.read_bytes()
        answer["proof"] = Proof(
            search_seconds=round(said["search_seconds"] - said["startup_seconds"], 3),
            check_seconds=round(said["check_seconds"], 3),
            splits_inputs=bool(INPUT_SPLIT.search(text)),
            gzipped_bytes=len(gzip.compress(text, 6)),
            steps=said["receipt"]["steps"],
        )
    return answer
