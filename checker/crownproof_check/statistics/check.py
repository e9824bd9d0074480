"""Checks a statistical record against the files that it names."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..certificate import claim_of, decode, read_document
from ..check import File, cheap_memory
from ..claims import PROVED
from ..errors import InputError
from ..exact import rationals_only
from ..onnx_reader import read_network
from ..receipt import versions
from .combination import check_parts, join
from .conformal import check_conformal
from .evidence import Evidence
from .guarantee import Finding, Guarantee
from .records import (
    Combination,
    Conformal,
    Plan,
    Scenario,
    Smoothing,
    Statistical,
    Trajectory,
    Validation,
    need,
)
from .scenario import check_scenario
from .smoothing import check_smoothing
from .table import read_table
from .trajectories import check_plan, check_trajectory
from .validation import check_validation

Files = File | Sequence[File]
RULES: dict[type, Callable[[Any, Evidence], Finding]] = {
    Conformal: check_conformal,
    Trajectory: check_trajectory,
    Plan: check_plan,
    Scenario: check_scenario,
    Validation: check_validation,
    Smoothing: check_smoothing,
    Combination: lambda record, evidence: join(record, check_parts(record.parts, evidence, find)),
}


def check_record(
    record: File, *, data: Files, network: Files = (), query: Files = (),
    expect: str | None = None, jobs: int = 1, reference: bool = False,
) -> Guarantee:  # fmt: skip
    """Return the guarantee if the record follows from these files, which it names by digest.

    Raises `InvalidCertificate` if it does not, and `InputError` if a file cannot be used.
    The guarantee is `conditional` if it rests on smoothing votes whose models were not given.
    """
    if jobs < 1:
        raise ValueError("jobs must be at least 1")
    with rationals_only(reference), cheap_memory():
        document = read_document(Path(record))
        if (claim := claim_of(document)) in PROVED:
            raise InputError(f"{record}: this certificate takes a model and a query, and no data (--data)")
        need(expect in (None, claim), "expect", f"the record claims {claim!r}, not {expect}")
        return check_document(document, read_evidence(data, network, query, jobs))


def paths_of(given: Files) -> list[Path]:
    return [Path(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]


def read_evidence(data: Files, network: Files, query: Files, jobs: int) -> Evidence:
    tables, networks = list(map(read_table, paths_of(data))), list(map(read_network, paths_of(network)))
    return Evidence(tables, networks, paths_of(query), jobs)


def check_document(document: bytes, evidence: Evidence) -> Guarantee:
    record = decode(document, Statistical)
    return conclude(record, find(record, evidence), evidence)


def find(record: Statistical, evidence: Evidence) -> Finding:
    return RULES[type(record)](record, evidence)


def conclude(record: Statistical, finding: Finding, evidence: Evidence) -> Guarantee:
    evidence.refuse_unused()
    roles = list(evidence.used.values())
    digests = {
        role + f" {roles[:place].count(role) + 1}" * (roles.count(role) > 1): digest
        for place, (digest, role) in enumerate(evidence.used.items())
    }
    return Guarantee(
        str(record.__struct_config__.tag), bool(finding.unchecked), finding.vacuous, finding.guarantees,
        finding.random, finding.assumptions, finding.unchecked, finding.computed, finding.data, digests,
        versions(),
    )  # fmt: skip
