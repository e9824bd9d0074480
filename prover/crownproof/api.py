"""`verify`: search, write the certificate, and answer only with the checker's consent."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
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
from .goals import input_set
from .job import EFFORTS, Job
from .proof_file import CheckerFailed, Refused, draft_for, run_checker, write_certificate
from .result import Progress, Result
from .solve import solve
from .tree import ProofTree
from .witness import Found, describe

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

    checking, refusals = 0.0, tuple[str, ...]()
    with draft_for(target) as draft, _full_precision():
        for effort in EFFORTS:
            with tempfile.TemporaryFile(dir=draft.parent) as scratch:
                job = Job(rules, ProofTree(scratch), clock, chosen, effort, attack, frontier_bytes, report)
                result = _attempt(job, draft, network, query)
            checking, refusals = checking + result.check_seconds, (*refusals, *result.refusals)
            if not result.refusals:
                break
        if result.receipt is not None and target is not None:
            os.replace(draft, target)
            result = replace(result, proof=target)
    return replace(result, search_seconds=clock.elapsed - checking, check_seconds=checking, refusals=refusals)


def _attempt(job: Job, draft: Path, network: Path, query: Path) -> Result:
    """Search once, and have the certificate checked."""
    searched = None
    try:
        found = _search(job, draft)
        job.progress, searched = replace(job.progress, phase="checking"), job.clock.elapsed
        job.report(job.progress)
        receipt = run_checker(draft, network, query, "sat" if found else "unsat", job.clock)
        witness = describe(job.rules, found) if found else None
        result = Result(receipt.claim, receipt=receipt, witness=witness, vacuous=receipt.vacuous)
    except OutOfTime:
        result = Result("timed-out")
    except Refused as refusal:
        result = Result(
            "unknown", reason=f"the checker refused the certificate: {refusal}", refusals=(str(refusal),)
        )
    except CheckerFailed as failure:
        result = Result("unknown", reason=f"the checker failed: {failure}")
    checking = 0.0 if searched is None else job.clock.elapsed - searched
    return replace(result, progress=replace(job.progress, seconds=job.clock.elapsed), check_seconds=checking)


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
