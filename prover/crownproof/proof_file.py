"""Writes a certificate, and has the checker judge it in a process of its own."""

import gzip
import os
import signal
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from crownproof_check.certificate import Certificate, Step
from crownproof_check.errors import InvalidCertificate
from crownproof_check.exact import Exact
from crownproof_check.receipt import Receipt
from crownproof_check.rules import Rules

from .clock import OutOfTime
from .request import Request
from .steps import numbers
from .tree import SEPARATOR

LONGEST_WAIT = 2_000_000  # seconds; the system call takes no more


class Refused(Exception):
    """The checker found the certificate invalid."""


class CheckerFailed(Exception):
    """The checker gave no verdict."""


def write_certificate(
    path: Path, rules: Rules, claim: Literal["sat", "unsat"], point: Exact | None, steps: Iterable[bytes]
) -> None:
    """One step on each line; gzipped if the name ends in .gz."""
    head = Certificate[list[Step]](
        format="crownproof", version=1, claim=claim, network=rules.network.digest,
        external=rules.network.external, query=rules.query.digest,
        point=None if point is None else numbers(point), steps=[],
    )  # fmt: skip
    with gzip.open(path, "wb", compresslevel=3) if path.suffix == ".gz" else path.open("wb") as file:
        file.write(msgspec.json.encode(head).removesuffix(b"]}"))
        for number, data in enumerate(steps):
            file.write((SEPARATOR if number else b"\n") + data)
        file.write(b"\n]}\n")


def run_checker(request: Request, claim: str) -> Receipt:
    """The checker's receipt. It reads all three files afresh, and is stopped at the deadline."""
    clock, network, query = request.clock, request.network.absolute(), request.query.absolute()
    command = [sys.executable, "-P", "-m", "crownproof_check", str(request.draft.absolute()), "--json"]
    command += [f"--network={network}", f"--query={query}", f"--expect={claim}"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, process_group=0
    ) as checker:
        try:
            output, errors = checker.communicate(timeout=min(clock.left, LONGEST_WAIT))
        except subprocess.TimeoutExpired:
            raise OutOfTime from None
        finally:
            if checker.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(checker.pid, signal.SIGKILL)
    with suppress(msgspec.DecodeError):
        if checker.returncode == 0:
            return msgspec.json.decode(output, type=Receipt)
        if checker.returncode == 1:
            refusal = msgspec.json.decode(output)
            raise Refused(InvalidCertificate(refusal["rule"], refusal["detail"], refusal["step"]))
    last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
    raise CheckerFailed(last_line or f"no receipt, and exit status {checker.returncode}")
