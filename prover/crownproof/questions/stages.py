"""Runs the methods of `bounds` in turn, and keeps what the checker accepts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import sub
from typing import get_args

import msgspec
import torch
from flint import fmpq

from crownproof_check.exact import Exact
from crownproof_check.receipt import Receipt
from crownproof_check.statistics.decimals import down

from .. import attempts
from ..checker_process import CheckerProcess
from ..doubles import to_fraction
from ..job import Effort, Job
from ..proof_file import write_certificate
from ..request import Request
from ..result import Progress, Result
from ..statistics.numbers import exact
from .defaults import Method
from .extremes import Extremes
from .parts import Part, Sides, parts_of
from .ranges import Bounds, BoundsRequest

# In float32 the slack would show in the bounds.
EFFORTS = tuple(Effort(torch.float64, caution) for caution in (1.0, 16.0, 256.0))
DIGITS = 10
SLOW = 0.1  # if CROWN's bounds take this share of the time, `bab` has them checked before it goes on


def answer(request: BoundsRequest, checker: CheckerProcess, report: Callable[[Progress], None]) -> Result:
    stages = _Stages(request, checker)
    result = attempts.answer(request, checker, report, stages.prove, EFFORTS)
    if result.receipt:
        request.keep(replace(stages.drafted, receipt=result.receipt))
    return result


class _Stages:
    def __init__(self, request: BoundsRequest, checker: CheckerProcess) -> None:
        self.request, self.checker, self.drafted = request, checker, Bounds("unknown")
        self.tolerance = exact(request.tolerance, "the tolerance")

    def prove(self, job: Job, _: Request) -> None:
        """Write the last draft. On its way `bab` has earlier ones checked, in case time runs out."""
        method, clock, self.job, self.point = self.request.method, job.clock, job, attempts.input_point(job)
        if self.point is None:
            self._write([fmpq(0)] * 2 * len(job.rules.query.outputs))
            self.drafted = Bounds("vacuous", method=method, converged=True)
            return
        sides = Sides(job)
        parts = parts_of(sides, every_disjunction=method == "bab", by_intervals=method == "ibp")
        for part in parts if method == "crown" else ():
            part.match_textbook()
        if method in ("ibp", "crown"):
            self._draft(parts, method)
            return
        if method == "bab" and clock.elapsed > SLOW * clock.timeout:
            self._checkpoint(parts, "crown")
        for part in parts:
            part.optimise()
        if method == "alpha-crown":
            self._draft(parts, method)
            return
        extremes = Extremes(sides, self.point, self.tolerance)
        if extremes.open_parts(parts):
            extremes.close_in(parts, lambda: self._checkpoint(parts, "alpha-crown", extremes))
        self._draft(parts, method, extremes)

    def _draft(self, parts: Sequence[Part], method: Method, extremes: Extremes | None = None) -> None:
        least = [self._rounded(value, extremes is not None) for value in Part.least(parts)]
        self._write(least)
        gap = max(map(sub, extremes.seen, least)) if extremes else None
        self.drafted = Bounds(
            "bounded", tuple(map(to_fraction, least[::2])), tuple(to_fraction(-v) for v in least[1::2]),
            method, None if gap is None else to_fraction(gap),
            converged=method == self.request.method and (gap is None or gap <= self.tolerance),
            reason=extremes.obstacle if extremes else None,
        )  # fmt: skip

    def _write(self, least: Sequence[fmpq]) -> None:
        job, ends = self.job, (Exact.of(least[::2]), -Exact.of(least[1::2]))
        steps = job.tree.pre_order(job.clock)
        write_certificate(self.request.draft, job.rules, "bounds", self.point, steps, *ends)

    def _checkpoint(self, parts: Sequence[Part], method: Method, extremes: Extremes | None = None) -> None:
        order, kept = get_args(Method), self.request.kept()
        if not kept or order.index(kept.method) < order.index(method):
            self._draft(parts, method, extremes)
            receipt = msgspec.convert(self.checker.receipt(self.request.claim), Receipt)
            self.request.keep(replace(self.drafted, receipt=receipt))

    def _rounded(self, value: fmpq, to_tolerance: bool) -> fmpq:
        digits = DIGITS
        while value - (short := exact(down(value, digits), "a bound")) > self.tolerance / 8 and to_tolerance:
            digits += 1
        return short
