"""Search, write the certificate, and answer only with the checker's consent."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec
import torch

from crownproof_check.exact import Exact
from crownproof_check.network import Network
from crownproof_check.receipt import Receipt
from crownproof_check.rules import Rules

from .checker_process import CheckerFailed, CheckerProcess, Refused
from .clock import OutOfTime
from .description import describe
from .goals import input_set
from .hardware import choose_device, search_settings
from .job import EFFORTS, Effort, Job, Undecidable, Undecided
from .proof_file import write_certificate
from .request import Request
from .result import Progress, Result, Verdict
from .scratch import spare_inputs
from .solve import solve
from .tree import ProofTree
from .witness import Found

Prove = Callable[[Job, Request], Found | None]  # it writes the request's draft
UNDECIDED = "undecided: "


def answer(
    request: Request, checker: CheckerProcess, on_progress: Callable[[Progress], None],
    prove: Prove | None = None, efforts: Sequence[Effort] = (),
) -> Result:  # fmt: skip
    """Whatever the checker refuses is searched again with the next, more careful, effort."""
    clock, device = request.clock, choose_device(request.device)
    startup, rules = clock.elapsed, Rules(*request.problem)
    weights = [*rules.network.external, *(name.partition("/")[2] for name in rules.network.others)]
    inputs = [request.query, *request.network.values()]
    inputs += [model.parent / name for model in request.network.values() for name in weights if name]
    spare_inputs(request.proof, inputs)

    def report(progress: Progress) -> None:
        on_progress(replace(progress, seconds=clock.elapsed))

    checking, refusals, efforts = 0.0, tuple[str, ...](), efforts or EFFORTS
    for effort in [e for e in efforts if e.lemmas or not rules.network.curved] or efforts:
        with tempfile.TemporaryFile(dir=request.draft.parent) as scratch:
            tree = ProofTree(scratch)
            job = Job(
                rules,
                tree,
                clock,
                device,
                effort,
                request.attack,
                request.cuts,
                request.frontier_bytes,
                report,
            )
            result = _attempt(job, request, checker, prove or _search)
        checking, refusals = checking + result.check_seconds, refusals + result.refusals
        if not (result.refusals or (result.reason or "").startswith(UNDECIDED)):
            break
    result = replace(result, startup_seconds=startup, check_seconds=checking, refusals=refusals)
    return replace(result, search_seconds=clock.elapsed - checking)


def _attempt(job: Job, request: Request, checker: CheckerProcess, prove: Prove) -> Result:
    searched = None
    try:
        with search_settings(job.device):
            found = prove(job, request)
        job.progress, searched = replace(job.progress, phase="checking"), job.clock.elapsed
        job.report(job.progress)
        verdict: Verdict = "sat" if found else "unsat"
        receipt = msgspec.convert(checker.receipt("sat" if found else request.claim), Receipt)
        witness = describe(job.rules, found) if found else None
        result = Result(verdict, receipt=receipt, witness=witness, vacuous=receipt.vacuous)
    except OutOfTime:
        result = Result("timed-out")
    except Refused as refusal:
        result = Result(
            "unknown", reason=f"the checker refused the proof: {refusal}", refusals=(str(refusal),)
        )
    except Undecidable as why:
        result = Result("unknown", reason=str(why))
    except Undecided as why:
        result = Result("unknown", reason=f"{UNDECIDED}{why}")
    except CheckerFailed as failure:
        result = Result("unknown", reason=f"the checker failed: {failure}")
    except (MemoryError, torch.OutOfMemoryError):
        result = Result("unknown", reason="the search ran out of memory")
    checking = 0.0 if searched is None else job.clock.elapsed - searched
    return replace(result, progress=replace(job.progress, seconds=job.clock.elapsed), check_seconds=checking)


def input_point(job: Job) -> Exact | None:
    """A point of the input set. If it has none, the job's tree shows that."""
    rules = job.rules
    no_model = Network(rules.network.layers[:1], rules.network.digest, arithmetic=rules.network.arithmetic)
    try:
        solve(replace(job, rules=Rules(no_model, input_set(rules.query)), report=lambda _: None))
    except Found as found:
        return found.point
    return None


def _search(job: Job, request: Request) -> Found | None:
    """Write a certificate. First the input set is searched alone: it has a point, or the query is vacuous."""
    rules, point = job.rules, input_point(job)
    if point is not None:
        try:
            solve(job)
        except Found as found:
            write_certificate(request.draft, rules, "sat", found.point, [])
            return found
    write_certificate(request.draft, rules, "unsat", point, job.tree.pre_order(job.clock))
    return None
