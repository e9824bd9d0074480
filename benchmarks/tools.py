"""Runs one tool on one instance, and times the whole process."""

import gzip
import json
import re
import sys
from collections.abc import Sequence
from typing import Any

from instances import Instance
from memory import watch
from results import OURS, Proof, Run

from crownproof.differential.processes import Workspace, workspace
from crownproof.differential.tools import Template

CROWNPROOF = [sys.executable, "-m", "crownproof", "verify", "{vnnlib}", "--network", "{onnx}"]
CROWNPROOF += ["--timeout", "{timeout}", "--proof", "{result}", "--json"]
INPUT_SPLIT = re.compile(rb'"step":"split","layer":0\b')


def measure(tool: str, template: Sequence[str], instance: Instance, timeout: float) -> Run:
    peaks = []
    with workspace(instance.onnx, instance.vnnlib) as space:
        said = Template(tool, template).answer(
            space, timeout, lambda process, deadline: peaks.append(watch(process, "VmRSS", deadline))
        )
        answer = {"verdict": said.verdict, "note": said.note}
        if tool == OURS and said.seconds < timeout:
            answer = _our_answer(space)
    names = (path.name.removesuffix(".gz") for path in (instance.onnx, instance.vnnlib))
    return Run(
        instance.family, instance.row, *names, instance.expected, tool, timeout,
        seconds=round(said.seconds, 3), megabytes=round(peaks[0]), **answer,
    )  # fmt: skip


def _our_answer(space: Workspace) -> dict[str, Any]:
    try:
        said = json.loads(space.text("stdout"))
    except ValueError:
        return {"verdict": "error", "note": space.complaint()}
    answer = {"verdict": said["verdict"], "note": said["reason"] or "", "refusals": len(said["refusals"])}
    if said["verdict"] == "unsat":
        text = space.result.read_bytes()
        answer["proof"] = Proof(
            search_seconds=round(said["search_seconds"] - said["startup_seconds"], 3),
            check_seconds=round(said["check_seconds"], 3),
            splits_inputs=bool(INPUT_SPLIT.search(text)),
            gzipped_bytes=len(gzip.compress(text, 6)),
            steps=said["receipt"]["steps"],
        )
    return answer
