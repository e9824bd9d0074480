"""Runs the checker, and turns its answers into a verdict on each entry and each requirement."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crownproof_check.bundle import Outcome, audit_bundle, file_digest
from crownproof_check.claims import PROVED
from crownproof_check.errors import InvalidCertificate
from crownproof_check.manifest import Entry

from ..bundle import Networks, check_evidence, files_of, setting_of

# From the weakest to the strongest. A checked counterexample settles a requirement whatever else it has.
VERDICTS = {
    "violated": "A checked input satisfies the query, which describes what must not happen.",
    "invalid": "The checker refuses the evidence, so nothing is shown.",
    "open": "There is no evidence either way.",
    "vacuous": "True, but empty: the input set is empty, or a record abstains or has an infinite bound.",
    "bounded": "Proved bounds on the outputs. No requirement was checked against them.",
    "conditional": "A statistical guarantee that rests on votes which the checker did not replay.",
    "statistical": "Holds with a stated probability, if the assumptions about the data do.",
    "holds": "Proved in exact arithmetic, for every input that the query allows.",
}


@dataclass(frozen=True)
class Item:
    """An entry, with the checker's `Receipt` or `Guarantee` if it holds, or its `fault` if it does not."""

    number: int
    entry: Entry
    verdict: str
    receipt: Any = None
    fault: str | None = None
    digest: str = ""  # of the evidence, as it is stored

    @property
    def label(self) -> str:
        return f"E{self.number}"

    @property
    def answer(self) -> str:
        """The first line that the checker prints for it, or what an open entry calls itself."""
        if self.fault:
            return "invalid"
        said = _first_line(self.receipt) if self.receipt else self.entry.verdict
        return said + " in float32" * (self.entry.arithmetic == "float32")

    @property
    def detail(self) -> str:
        if not self.receipt:
            return self.fault or self.entry.reason
        return str(
            self.receipt.statement if self.receipt.claim in PROVED else " ".join(self.receipt.guarantees)
        )


@dataclass(frozen=True)
class Requirement:
    name: str
    items: list[Item]

    @property
    def verdict(self) -> str:
        return weakest(item.verdict for item in self.items)

    @property
    def texts(self) -> list[str]:
        return list(dict.fromkeys(item.entry.text for item in self.items if item.entry.text))


@dataclass(frozen=True)
class Report:
    """`verdict` is the checker's first line, and `status` its exit status."""

    source: Path
    verdict: str
    items: list[Item]
    faults: list[str] = field(default_factory=list)  # of files and the manifest, or of a lone certificate
    bundle: bool = True
    manifest: str = ""  # its digest
    unlisted: list[str] = field(default_factory=list)
    made_with: dict[str, str] = field(default_factory=dict)

    @property
    def status(self) -> int:
        return {"valid": 0, "invalid": 1, "conditional": 3}[self.verdict.split()[0]]

    @property
    def has_float32(self) -> bool:
        return any(item.entry.arithmetic == "float32" for item in self.items)

    @property
    def root(self) -> Path:
        """Where the entries' file names start."""
        return self.source if self.bundle else Path()

    @property
    def requirements(self) -> list[Requirement]:
        """An entry that names no requirement stands for one of its own, after those that are named."""
        groups: dict[str | int, list[Item]] = {}
        for item in sorted(self.items, key=lambda item: not item.entry.requirement):
            groups.setdefault(item.entry.requirement or item.number, []).append(item)
        return [
            Requirement(each[0].entry.requirement or each[0].entry.name, each) for each in groups.values()
        ]


def weakest(verdicts: Iterable[str]) -> str:
    return min(verdicts, key=list(VERDICTS).index)


def examine_bundle(folder: Path, arithmetic: str | None, jobs: int) -> Report:
    try:
        audit = audit_bundle(folder, arithmetic=arithmetic, jobs=jobs)
    except InvalidCertificate as refusal:
        return Report(folder, "invalid", [], [str(refusal)])
    items = [_item(number, outcome, folder) for number, outcome in enumerate(audit.outcomes, 1)]
    return Report(
        folder, _first_line(audit), items, audit.faults,
        manifest=audit.manifest, unlisted=audit.unlisted, made_with=audit.made_with,
    )  # fmt: skip


def examine_file(
    path: Path, network: Networks, queries: list[Path], data: list[Path], arithmetic: str | None, jobs: int
) -> Report:
    receipt, faults = None, []
    try:
        receipt = check_evidence(path, network, queries, data, arithmetic, jobs)
    except InvalidCertificate as refusal:
        faults = [str(refusal)]
    entry = Entry(
        name=path.name, verdict=receipt.claim if receipt else "", evidence=str(path),
        networks=list(map(str, files_of(network))), queries=list(map(str, queries)),
        data=list(map(str, data)), **setting_of(receipt, network),
    )  # fmt: skip
    item = _item(1, Outcome(entry, receipt, *faults), Path())
    return Report(path, _first_line(receipt or "invalid"), [item], faults, bundle=False)


def _first_line(answer: object) -> str:
    return str(answer).partition("\n")[0]


def _item(number: int, outcome: Outcome, root: Path) -> Item:
    entry, receipt = outcome.entry, outcome.receipt
    if not receipt:
        return Item(number, entry, "invalid" if outcome.fault else "open", fault=outcome.fault)
    path = root / str(entry.evidence)
    if receipt.vacuous:
        verdict = "vacuous"
    elif receipt.claim in PROVED:
        verdict = {"sat": "violated", "unsat": "holds", "bounds": "bounded"}[receipt.claim]
    else:
        verdict = "conditional" if receipt.conditional else "statistical"
    return Item(number, entry, verdict, receipt, digest=file_digest(path))
