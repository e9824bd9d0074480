"""Answers small instances in this process, where starting the checker would take longer than the check."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from crownproof_check.check import File, check
from crownproof_check.errors import InputError, InvalidCertificate

from ..api import FRONTIER_BYTES
from ..attempts import answer
from ..bundle import Bundle, open_bundle
from ..checker_process import CheckerProcess, Refused
from ..clock import Clock
from ..request import Request
from ..result import Result


class _CheckerHere(CheckerProcess):
    def _start(self) -> None:
        pass

    def receipt(self, claim: str) -> dict[str, Any]:
        request = self.request
        try:
            receipt = check(request.draft, network=request.network, query=request.query, expect=claim)
        except InvalidCertificate as refusal:
            raise Refused(refusal) from None
        return msgspec.structs.asdict(receipt)


def certify(network: Path, query: Path, draft: Path, timeout: float) -> Result:
    """After `sat` or `unsat`, the checker has accepted the certificate at `draft`."""
    request = Request(query, {"": network}, None, draft, "cpu", True, True, FRONTIER_BYTES, Clock(timeout))
    return answer(request, _CheckerHere(request), lambda _: None)


@contextmanager
def new_bundle(folder: File) -> Iterator[Bundle]:
    with open_bundle(folder) as bundle:
        if any(bundle.folder.iterdir()):
            raise InputError(f"{folder}: this folder is not empty; name a new one")
        yield bundle
