"""Joins certificates and statistical records into one requirement."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from flint import fmpq
from msgspec import Raw

from crownproof_check.certificate import Certificate, claim_of, decode, read_document
from crownproof_check.check import cheap_memory
from crownproof_check.errors import InputError, InvalidCertificate
from crownproof_check.statistics import combination as rules
from crownproof_check.statistics.check import Files, conclude, find, paths_of, read_evidence
from crownproof_check.statistics.decimals import down, up
from crownproof_check.statistics.evidence import Evidence
from crownproof_check.statistics.records import Combination, Model, Part
from crownproof_check.statistics.table import key

from ..doubles import to_fraction
from .claim import HEAD, Checked, Claim, NoClaim, encode
from .data import File
from .numbers import Number, exact, level, spell, whole

DECISIONS = ("combination.limit", "combination.weakest", "budget")


@dataclass(frozen=True)
class Requirement(Claim):
    worst: Fraction  # the sum, with each term at its bound
    best_nominal: Fraction  # the nominal value that would leave no margin
    detail: str

    @property
    def answer(self) -> str:
        return f"{'conditional' if self.receipt.conditional else 'passes'}\n{self.detail}"


def combine(
    parts: Claim | File | Sequence[Claim | File], *, budget: Number, at_most: Number | None = None,
    at_least: Number | None = None, nominal: Number = 0, weights: Sequence[Number | None] | None = None,
    confidence: Number | None = None, group: str | None = None,
    data: Files = (), network: Files = (), query: Files = (), jobs: int = 1,
) -> Requirement:  # fmt: skip
    """Show that nominal + the parts' quantities stays within a limit, but for the budget of failure.

    A part is a result of another function here, or the file of a record or of an `unsat` certificate.
    `data`, `network` and `query` are the files that those name. Certificates and conformal records are terms,
    of weight 1 by default. Other records, and parts of weight 0, only have to hold too.
    Raises `NoClaim` if the requirement fails.
    """
    if (at_most is None) == (at_least is None):
        raise InputError("give one limit, which the sum is at most or at least")
    parts = [parts] if isinstance(parts, Claim | str | os.PathLike) else parts
    if weights is not None and len(weights) != len(parts):
        raise InputError(f"there are {len(weights)} weight(s) for {len(parts)} part(s)")
    evidence = read_evidence(data, network, query, whole(jobs, "jobs", 1))
    for each in parts:
        if isinstance(each, Claim):
            evidence.tables = [*evidence.tables, *each.checked.evidence.tables]
            evidence.networks = [*evidence.networks, *each.checked.evidence.networks]
    evidence.tables = list({table.digest: table for table in evidence.tables}.values())
    limit = exact(next(each for each in (at_most, at_least) if each is not None), "the limit")
    start, chosen = exact(nominal, "the nominal value"), key("" if group is None else str(group))
    try:
        record = Combination(
            **HEAD, nominal=spell(start), relation=">=" if at_most is None else "<=", limit=spell(limit),
            budget=spell(level(budget, "the budget")),
            confidence=None if confidence is None else spell(level(confidence, "the confidence")),
            parts=[_part(each, place, weights, chosen, evidence) for place, each in enumerate(parts)],
        )  # fmt: skip
        document = encode(record)
        record = decode(document, Combination)
        with cheap_memory():
            checked = rules.check_parts(record.parts, evidence, find)
        terms = rules.worst_terms(record, checked)
        evidence.refuse_unused()
    except InvalidCertificate as refusal:
        raise InputError(str(refusal)) from None

    spent = sum(terms.values(), fmpq(0))
    best = limit - spent
    extreme = (
        f"largest nominal value is {down(best)}" if at_least is None else f"least nominal value is {up(best)}"
    )
    try:
        receipt = conclude(record, rules.join(record, checked), evidence)
    except InvalidCertificate as refusal:
        if refusal.rule not in DECISIONS:
            raise InputError(refusal.detail) from None
        raise NoClaim(refusal.detail + f"; the {extreme}" * (refusal.rule == DECISIONS[0])) from None
    files = [
        *paths_of(network),
        *paths_of(query),
        *(Path(each) for each in parts if not isinstance(each, Claim)),
    ]
    detail = f"{rules.describe_sum(record, terms)} {record.relation} {record.limit}; the {extreme}"
    worst = to_fraction(start + spent)
    return Requirement(Checked(record, document, receipt, evidence, files), worst, to_fraction(best), detail)


def _part(
    given: Claim | File, place: int, weights: Sequence[Number | None] | None, group: str, evidence: Evidence
) -> Part:
    try:
        document = given.checked.document if isinstance(given, Claim) else bytes(read_document(Path(given)))
        claim, output = claim_of(document), 0
        if claim == "unsat":
            proof = decode(document, Certificate[Raw])
            if proof.arithmetic != "real" or proof.others:
                raise InputError(f"{given}: a part must be about one model, over the reals")
            model = evidence.network(Model(proof.network, proof.external))
            atoms = evidence.query(proof.query, model).atoms
            outputs = {index for atom in atoms for layer, index in atom.terms if layer}
            output = min(outputs) if len(outputs) == 1 else model.layers[-1].size
    except InvalidCertificate as refusal:
        raise InputError(f"{given}: {refusal.detail}") from None
    weight = (1 if claim in ("unsat", "conformal") else None) if weights is None else weights[place]
    grouped = claim == "conformal" and decode(document, dict).get("group") is not None
    value = None if weight is None else exact(weight, "a weight")
    return Part(
        record=Raw(document.strip()),
        weight=spell(value) if value else None,
        output=output,
        group=group * grouped,
    )
