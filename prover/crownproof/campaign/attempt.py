"""One instance, in the process that was forked for it."""

import multiprocessing
from collections.abc import Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

import msgspec

from crownproof_check.certificate import read_certificate
from crownproof_check.check import cheap_memory, check_certificate
from crownproof_check.errors import InvalidCertificate
from crownproof_check.network import Network
from crownproof_check.query import Query

from ..api import FRONTIER_BYTES
from ..checker_process import CheckerFailed, CheckerProcess, Refused
from ..clock import Clock
from ..request import Request
from ..result import Result
from .executor import Place
from .forks import calls_running

PRELOAD = "crownproof.attempts"
BYTES_FOR_EACH_CHECKER = 2**14  # of a gzipped certificate; less is checked before a fork pays


def attempt(
    timeout: float | None, device: str, names: Sequence[str], arithmetic: str, place: Place
) -> Result:
    """The place's inputs are a model for each name and a query, and its output is the certificate."""
    import torch

    from ..attempts import answer

    *models, query = place.inputs
    named, clock = dict(zip(names, models, strict=True)), Clock(timeout)
    request = Request(query, named, None, place.output, device, True, True, FRONTIER_BYTES, clock, arithmetic)
    with ForkedChecker(request, place.cores) as checker:
        torch.set_num_threads(max(1, min(torch.get_num_threads(), place.cores // place.slots)))
        result = answer(request, checker, lambda _: None)
    return replace(result, receipt=None, witness=None)


class ForkedChecker(CheckerProcess):
    """Forked once the problem is read and before the search, so it shares nothing that the search finds."""

    def __init__(self, request: Request, cores: int) -> None:
        fork = multiprocessing.get_context("fork")
        self.request, (self._line, theirs) = request, fork.Pipe()
        self._fork = fork.Process(target=_check_drafts, args=(request, request.problem, cores, theirs))
        with theirs:
            self._fork.start()

    def __exit__(self, *_: object) -> None:
        self._fork.kill()  # its own forks end with the process group
        self._fork.join()

    def receipt(self, claim: str) -> dict[str, Any]:
        try:
            self._line.send(claim)
            while not self._line.poll(min(self.request.clock.left, 1)):
                self.request.clock.check()
                if not self._fork.is_alive() and not self._line.poll():  # its own forks hold the line open
                    raise EOFError
            said = self._line.recv()
        except (EOFError, OSError):
            raise CheckerFailed("its process died") from None
        if isinstance(said, Exception):
            raise said
        return dict(said)


def _check_drafts(request: Request, problem: tuple[Network, Query], cores: int, search: Connection) -> None:
    """A large certificate gets its share of the cores as they are used now, so the last one gets them all."""
    while claim := search.recv():
        try:
            jobs = max(
                1, min(cores // calls_running(), request.draft.stat().st_size // BYTES_FOR_EACH_CHECKER)
            )
            with cheap_memory():
                proof = read_certificate(request.draft)
                receipt = check_certificate(proof, *problem, claim, range(jobs), jobs, False)
            search.send(msgspec.to_builtins(receipt))
        except InvalidCertificate as refusal:
            search.send(Refused(str(refusal)))
        except Exception as error:
            search.send(CheckerFailed(repr(error)))
