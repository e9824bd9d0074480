"""The pictures and tables of each entry that the checker has accepted. A refused one gets none."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import Raw

from crownproof_check.certificate import Certificate, claim_of, decode, read_certificate, read_document
from crownproof_check.check import cheap_memory
from crownproof_check.claims import PROVED
from crownproof_check.errors import InputError
from crownproof_check.problem import read_problem
from crownproof_check.statistics import records
from crownproof_check.statistics.check import read_evidence
from crownproof_check.statistics.evidence import Evidence
from crownproof_check.workers import run_all

from .charts import Figure
from .counterexamples import Counterexample, counterexample, input_shape
from .findings import Item, Report
from .margins import Recorder
from .proofs import proof_figures
from .statistics import record_figures, sum_figure


@dataclass(frozen=True)
class Exhibit:
    figures: list[Figure] = field(default_factory=list)
    counterexample: Counterexample | None = None


def exhibits_of(found: Report, recorder: Recorder, jobs: int) -> dict[int, Exhibit]:
    """By the number of the entry."""
    items = [item for item in found.items if item.receipt]
    jobs = max(1, min(jobs, len(items)))

    def certificate(item: Item, path: Path) -> Exhibit:
        entry, proof = item.entry, read_certificate(path)
        models = entry.models(found.root)
        network, query = read_problem(found.root / entry.queries[0], models, entry.arithmetic)
        if not {network.digest, *network.others.values(), query.digest} <= {*item.receipt.digests.values()}:
            raise InputError(f"{path}: its model or its query changed after it was checked")
        if proof.claim == "sat" and proof.point:
            return Exhibit(
                [], counterexample(proof.point.exact(), network, query, input_shape(models, query))
            )
        if proof.lower and proof.upper:
            query = query.beyond(proof.lower.exact().rationals(), proof.upper.exact().rationals())
        return Exhibit(proof_figures(proof, query, recorder))

    def draw(item: Item) -> Exhibit:
        path = found.root / str(item.entry.evidence)
        try:
            with cheap_memory():
                if item.receipt.claim in PROVED:
                    return certificate(item, path)
                return Exhibit(_record(item, path, found.root, recorder))
        except (ArithmeticError, LookupError, MemoryError, ValueError) as error:  # the verdicts still stand
            return Exhibit([Figure("No picture", None, f"It could not be drawn: {error!r}")])

    shares = run_all(lambda job: {item.number: draw(item) for item in items[job::jobs]}, jobs)
    return {number: exhibit for share in shares for number, exhibit in share.items()}


def _record(item: Item, path: Path, root: Path, recorder: Recorder) -> list[Figure]:
    entry, record = item.entry, decode(read_document(path), records.Statistical)
    data, networks, queries = (
        [root / name for name in each] for each in (entry.data, entry.networks, entry.queries)
    )
    evidence = read_evidence(data, networks, queries, 1)
    if not isinstance(record, records.Combination):
        return record_figures(record, evidence)
    return [sum_figure(record, item.receipt)] + [
        replace(figure, title=f"Part {place}: {figure.title}")
        for place, part in enumerate(record.parts, 1)
        for figure in _part(part.record, evidence, recorder)
    ]


def _part(document: Raw, evidence: Evidence, recorder: Recorder) -> list[Figure]:
    if claim_of(document) not in PROVED:
        return record_figures(decode(document, records.Single), evidence)
    proof = decode(document, Certificate[Raw])
    network = evidence.network(records.Model(proof.network, proof.external))
    return proof_figures(proof, evidence.query(proof.query, network), recorder)
