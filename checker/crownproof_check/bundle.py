"""Rechecks a bundle: every file's digest, and every claim that its manifest makes."""

import hashlib
import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

from . import files
from .certificate import decode, read_document
from .check import File, check
from .claims import PROVED, STATISTICAL
from .errors import InputError, InvalidCertificate
from .manifest import MANIFEST, OPEN, Entry, Manifest
from .onnx_reader import Model
from .receipt import lay_out, versions
from .workers import run_all


class Outcome(msgspec.Struct, frozen=True):
    """An entry has a `Receipt` or a `Guarantee` if its claim holds, a `fault` if not, and neither if open."""

    entry: Entry
    receipt: Any = None
    fault: str | None = None

    @property
    def status(self) -> str:
        entry = self.entry
        marks = "vacuous " * entry.vacuous + "conditional " * entry.conditional
        marks += "float32 " * (entry.arithmetic == "float32")
        return "invalid" if self.fault else marks + entry.verdict


class Audit(msgspec.Struct, frozen=True):
    valid: bool
    conditional: bool
    faults: list[str]  # of files, and of the manifest as a whole
    outcomes: list[Outcome]
    unused: list[str]  # listed evidence that no entry has, as after one was replaced or removed
    unlisted: list[str]  # files that the manifest does not name, and that were not read
    manifest: str  # its digest
    made_with: dict[str, str]
    versions: dict[str, str]

    def __str__(self) -> str:
        def line(outcome: Outcome) -> str:
            entry = outcome.entry
            fields = {"model": entry.networks, "query": entry.queries, "data": entry.data}
            fields["as"] = entry.network_names
            fields["evidence"] = [entry.evidence or ""]
            fields["named"] = [] if any(map(any, fields.values())) else [entry.name]
            fields["for"] = [": ".join(filter(None, [entry.requirement, entry.text]))]
            fields["because"] = [outcome.fault or ("" if outcome.receipt else entry.reason)]
            parts = [f"{role} {text!r}" for role, texts in fields.items() for text in texts if text]
            return f"{outcome.status}: {', '.join(parts)}"

        counts = Counter(outcome.status for outcome in self.outcomes)
        sections = {
            "entries": [", ".join(f"{count} {status}" for status, count in counts.most_common())],
            "faults": self.faults + [line(each) for each in self.outcomes if each.fault],
            "open": [line(each) for each in self.outcomes if not each.fault and not each.receipt],
            "checked": [line(each) for each in self.outcomes if each.receipt],
            "unused": list(map(repr, self.unused)),
            "unlisted": list(map(repr, self.unlisted)),
            "means": MEANING,
        }
        verdict = "invalid" if not self.valid else f"{'conditional' if self.conditional else 'valid'} bundle"
        return lay_out(verdict, sections, {"manifest": self.manifest}, self.versions)


EVIDENCE = re.compile("(certificates|records)/")
MEANING = [
    "A valid bundle states its results truly. A `sat` is a counterexample, and an open entry shows nothing.",
    "Check an entry's evidence alone for its receipt. Whether it captures its requirement, you must judge.",
]


def audit_bundle(
    folder: File, *, expect: str | None = None, arithmetic: str | None = None,
    jobs: int = 1, reference: bool = False,
) -> Audit:  # fmt: skip
    """Check all that can be checked, and return what was found: look at `valid`.

    With `expect`, no entry may be open or vacuous, and each certificate must claim that. The manifest
    then does not choose the arithmetic: the query does, as for a single certificate.
    With `arithmetic`, each entry must be about that.
    Raises `InvalidCertificate` if there is no well-formed manifest.
    """
    root = Path(folder).resolve()
    if not (root / MANIFEST).is_file():
        raise InvalidCertificate("bundle.file", f"{MANIFEST} is missing")
    document = bytes(read_document(root / MANIFEST))
    manifest: Manifest = decode(document, Manifest)
    json.loads(document, object_pairs_hook=_refuse_repeats)
    entries, listed = manifest.predicate.entries, {each.name: each.digest.sha256 for each in manifest.subject}
    if len(listed) < len(manifest.subject) or len({entry.name for entry in entries}) < len(entries):
        raise InvalidCertificate("format", "the manifest lists a file or an entry twice")
    if odd := {entry.verdict for entry in entries} - {*PROVED, *STATISTICAL, *OPEN}:
        raise InvalidCertificate("format", f"there is no verdict {min(odd)!r}")
    damaged = {name: fault for name, digest in listed.items() if (fault := _damage(root, name, digest))}
    intact = {name: digest for name, digest in listed.items() if name not in damaged}

    def outcome(place: int, jobs: int) -> tuple[int, Outcome]:
        try:
            receipt = _check(root, entries[place], intact, expect, arithmetic, jobs, reference)
            return place, Outcome(entries[place], receipt)
        except (InvalidCertificate, InputError) as refusal:
            return place, Outcome(entries[place], fault=str(refusal).replace(f"{root}/", ""))

    sizes = [(root / entry.evidence).stat().st_size if entry.evidence in intact else 0 for entry in entries]
    order = sorted(range(len(entries)), key=lambda place: -sizes[place])
    large = [place for place in order if sizes[place] * 2 * jobs > sum(sizes)]  # each gets all the jobs
    found = dict(outcome(place, jobs) for place in large)
    for share in run_all(lambda job: [outcome(place, 1) for place in order[len(large) + job :: jobs]], jobs):
        found.update(share)
    outcomes = [found[place] for place in range(len(entries))]

    present = (
        path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_symlink() or path.is_file()
    )
    return Audit(
        valid=not damaged and not any(each.fault for each in outcomes),
        conditional=any(entry.conditional for entry in entries),
        faults=[f"rule bundle.file: {name!r} {fault}" for name, fault in damaged.items()],
        outcomes=outcomes,
        unused=sorted(set(filter(EVIDENCE.match, listed)) - {entry.evidence for entry in entries}),
        unlisted=sorted(set(present) - {MANIFEST, *listed}),
        manifest=files.digest(document),
        made_with=manifest.predicate.versions,
        versions=versions(),
    )


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    """Only a key's last value would be checked, though people may read and sign the first."""
    if len(dict(pairs)) < len(pairs):
        raise InvalidCertificate("format", "an object of the manifest has a key twice")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _damage(root: Path, name: str, digest: str) -> str | None:
    try:
        if not Path(os.path.realpath(root / name)).is_relative_to(root):
            return "lies outside the bundle"
        if not (root / name).is_file():
            return "is missing"
        return None if file_digest(root / name) == digest else "has been altered"
    except OSError as error:
        return f"cannot be read: {error.strerror}"


def _check(
    root: Path, entry: Entry, intact: dict[str, str], expect: str | None, arithmetic: str | None,
    jobs: int, reference: bool,
) -> Any:  # fmt: skip
    if arithmetic not in (None, entry.arithmetic):
        raise InvalidCertificate("expect", f"it is about {entry.arithmetic}, not {arithmetic}")
    for name in filter(None, [entry.evidence, *entry.networks, *entry.queries, *entry.data]):
        if name not in intact:
            raise InvalidCertificate("bundle.file", f"{name} is not among the manifest's intact files")
    if expect and (entry.vacuous or entry.verdict not in (expect, *STATISTICAL)):
        raise InvalidCertificate("expect", f"it is {Outcome(entry).status}, not {expect}")
    if (entry.evidence is None) != (entry.verdict in OPEN):
        raise InvalidCertificate("bundle.claim", "an entry has evidence unless it is open")
    networks, queries, data = (
        [root / name for name in each] for each in (entry.networks, entry.queries, entry.data)
    )

    receipt: Any = None
    if entry.evidence and entry.verdict in STATISTICAL:
        from .statistics.check import check_record

        if entry.arithmetic != "real" or entry.network_names:
            raise InvalidCertificate(
                "bundle.claim", "a record is about the reals, and its models have no names"
            )
        receipt = check_record(
            root / entry.evidence, data=data, network=networks, query=queries,
            expect=entry.verdict, jobs=jobs, reference=reference,
        )  # fmt: skip
    elif entry.evidence:
        models = entry.models(root)
        if not len(models) == len(networks) == len(entry.network_names or [""]) or len(queries) != 1 or data:
            detail = "a certificate takes one model or one for each name, one query and no data"
            raise InvalidCertificate("bundle.claim", detail)
        receipt = check(
            root / entry.evidence, network=models, query=queries[0], expect=entry.verdict,
            arithmetic=arithmetic if expect else entry.arithmetic, jobs=jobs, reference=reference,
        )  # fmt: skip
        if receipt.model_arithmetic != entry.arithmetic:
            raise InvalidCertificate("bundle.claim", f"it must be marked {receipt.model_arithmetic}")
    for mark in ("vacuous", "conditional"):
        if getattr(entry, mark) != getattr(receipt, mark, False):
            raise InvalidCertificate("bundle.claim", f"it must be marked {mark} if it is, and only then")
    if any(role.startswith("weights") for role in getattr(receipt, "digests", ())):
        for model in entry.networks:
            for name, digest in Model(root / model).external.items():
                if intact.get(os.path.normpath(Path(model).parent / name)) != digest:
                    raise InvalidCertificate(
                        "bundle.file", f"the weight file {name} is not among the manifest's"
                    )
    return receipt
