"""Writes a certificate, and has the checker judge it in a process of its own."""

import gzip
import math
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec

from crownproof_check.certificate import Certificate, Step
from crownproof_check.errors import InputError, InvalidCertificate
from crownproof_check.exact import Exact
from crownproof_check.receipt import Receipt
from crownproof_check.rules import Rules

from .clock import Clock, OutOfTime
from .steps import numbers
from .tree import SEPARATOR


class Refused(Exception):
    """The checker found the certificate invalid."""


class CheckerFailed(Exception):
    """The checker gave no verdict."""


@contextmanager
def draft_for(proof: Path | None) -> Iterator[Path]:
    """A scratch file that can be renamed to `proof`, so that an earlier proof survives a failed run."""
    if proof is None:
        with tempfile.TemporaryDirectory(prefix="crownproof-") as folder:
            yield Path(folder, "proof.json")
        return
    if proof.exists() and not proof.is_file():
        raise InputError(f"{proof}: cannot write the proof there: it is not a regular file")
    draft = proof.with_name(f".{secrets.token_hex(4)}.{proof.name}")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"{proof}: cannot write the proof there: {error.strerror}") from error
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def write_certificate(
    path: Path, rules: Rules, claim: Literal["sat", "unsat"], point: Exact | None, steps: Iterable[bytes]
) -> None:
    """One step on each line; gzipped if the name ends in .gz."""
    head = Certificate[Step](
        format="crownproof", version=1, claim=claim, network=rules.network.digest,
        external=rules.network.external, query=rules.query.digest,
        point=None if point is None else numbers(point), steps=[],
    )  # fmt: skip
    with gzip.open(path, "wb", compresslevel=3) if path.suffix == ".gz" else path.open("wb") as file:
        file.write(msgspec.json.encode(head).removesuffix(b"]}"))
        for number, data in enumerate(steps):
            file.write((SEPARATOR if number else b"\n") + data)
        file.write(b"\n]}\n")


def run_checker(certificate: Path, network: Path, query: Path, claim: str, clock: Clock) -> Receipt:
    """The checker's receipt. It reads all three files afresh, and is stopped at the deadline."""
    command = [sys.executable, "-P", "-m", "crownproof_check", str(certificate.absolute()), "--json"]
    command += [f"--network={network.absolute()}", f"--query={query.absolute()}", f"--expect={claim}"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, process_group=0
    ) as checker:
        try:
            output, errors = checker.communicate(timeout=None if math.isinf(clock.left) else clock.left)
        except subprocess.TimeoutExpired:
            raise OutOfTime from None
        finally:
            if checker.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(checker.pid, signal.SIGKILL)
    if checker.returncode == 0:
        return msgspec.json.decode(output, type=Receipt)
    if checker.returncode == 1 and output:
        refusal = msgspec.json.decode(output)
        raise Refused(InvalidCertificate(refusal["rule"], refusal["detail"], refusal["step"]))
    last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
    raise CheckerFailed(last_line or f"exit status {checker.returncode}")
