"""`verify`: search, write the certificate, and answer only with the checker's consent."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Literal

import torch

from crownproof_check.check import File
from crownproof_check.errors import InputError
from crownproof_check.exact import Exact
from crownproof_check.network import Network
from crownproof_check.onnx_reader import read_network
from crownproof_check.rules import Rules
from crownproof_check.vnnlib import read_query

from .clock import Clock, OutOfTime
from .floats import to_floats, to_rational
from .goals import input_set
from .job import EFFORTS, Job
from .net import Net, model_layers
from .proof_file import Refused, draft_for, run_checker, write_certificate
from .result import Progress, Result, Witness
from .solve import solve
from .tree import ProofTree
from .witness import Found, nearest_float32

Device = Literal["auto", "cpu", "cuda"]
FRONTIER_BYTES = 2**30


def verify(
    query: File,
    *,
    network: File,
    timeout: float | None = None,
    proof: File | None = None,
    device: Device = "auto",
    attack: bool = True,
    frontier_bytes: int = FRONTIER_BYTES,
    on_progress: Callable[[Progress], None] | None = None,
) -> Result:
    """Decide whether any input satisfies the VNN-LIB `query` on the ONNX `network`.

    `timeout`, in seconds, covers reading, search and check. The certificate is kept at `proof` if the
    checker accepts it, gzipped if the name ends in .gz. Raises `InputError` for an unusable file.
    """
    clock, query, network = Clock(timeout), Path(query), Path(network)
    target, chosen = None if proof is None else Path(proof), _device(device)
    model = read_network(network)
    rules = Rules(model, read_query(query, model))
    inputs = [query, network, *(network.parent / name for name in model.external)]
    if target is not None and target.exists() and any(target.samefile(file) for file in inputs):
        raise InputError(f"{target}: the proof would overwrite this input file")

    def report(progress: Progress) -> None:
        if on_progress is not None:
            on_progress(replace(progress, seconds=clock.elapsed))

    checking = 0.0

    def result(verdict: Literal["sat", "unsat", "unknown", "timed-out"]) -> Result:
        return Result(verdict, replace(job.progress, seconds=clock.elapsed), clock.elapsed - checking, checking)

    with draft_for(target) as draft, _full_precision():
        for effort in EFFORTS:
            with tempfile.TemporaryFile(dir=draft.parent) as scratch:
                job = Job(rules, ProofTree(scratch), clock, chosen, effort, attack, frontier_bytes, report)
                job.progress = Progress("searching")
                try:
                    found = _search(job, draft)
                    job.progress, began = replace(job.progress, phase="checking"), clock.elapsed
                    report(job.progress)
                    try:
                        receipt = run_checker(draft, network, query, "sat" if found else "unsat", clock)
                    finally:
                        checking += clock.elapsed - began
                except OutOfTime:
                    return result("timed-out")
                except Refused as refusal:
                    reason = f"the checker refused the certificate: {refusal}"
                    if os.environ.get("DEBUG"): print("REFUSED", reason)
                    continue
            if target is not None:
                os.replace(draft, target)
            witness = _witness(rules, found) if found else None
            return replace(result(receipt.claim), receipt=receipt, witness=witness, vacuous=receipt.vacuous, proof=target)
    return replace(result("unknown"), reason=reason)


def _search(job: Job, draft: Path) -> Found | None:
    """Write a certificate. The input set is searched first, alone: it has a point, or the query is vacuous."""
    rules = job.rules
    no_model = Network(rules.network.layers[:1], rules.network.digest)
    point: Exact | None = None
    try:
        solve(replace(job, rules=Rules(no_model, input_set(rules.query)), report=lambda _: None))
    except Found as found:
        point = found.point
    if point is not None:
        try:
            solve(job)
        except Found as found:
            write_certificate(draft, rules, "sat", found.point, [])
            return found
    write_certificate(draft, rules, "unsat", point, job.tree.pre_order(job.clock))
    return None


def _witness(rules: Rules, found: Found) -> Witness:
    inputs, near = found.point.rationals(), nearest_float32(to_floats(found.point))
    is_float32 = inputs == [to_rational(value) for value in near.tolist()]
    holds = False
    if is_float32:
        x = torch.from_numpy(near)
        y = Net(model_layers(rules.network, x)).forward(x)[-1]
        if y.isfinite().all():
            values = {0: inputs, rules.network.output: [to_rational(value) for value in y.tolist()]}
            holds = rules.query.holds(lambda atom: atom.holds(values))
    inputs_, outputs = (tuple(Fraction(int(v.p), int(v.q)) for v in part) for part in (inputs, found.outputs))
    return Witness(inputs_, outputs, is_float32, holds)


def _device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise ValueError(f"device must be auto, cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("the device is cuda, but torch finds no CUDA device")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def _full_precision() -> Iterator[None]:
    """No TF32 and no autograd while searching; the caller's settings come back afterwards."""
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "ieee"
    try:
        with torch.inference_mode():
            yield
    finally:
        matmul.fp32_precision = before
