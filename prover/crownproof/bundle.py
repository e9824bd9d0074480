"""Writes an evidence bundle: a folder that holds all that its manifest's claims need."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from crownproof_check import files
from crownproof_check.bundle import file_digest
from crownproof_check.certificate import claim_of, decode, read_document
from crownproof_check.check import File, check
from crownproof_check.claims import PROVED
from crownproof_check.errors import InputError, InvalidCertificate
from crownproof_check.manifest import MANIFEST, Digests, Entry, Manifest, Name, Predicate, Subject
from crownproof_check.receipt import versions
from crownproof_check.statistics.check import Files, check_record, paths_of

from .scratch import publish, scratch_folder, write_whole
from .weight_files import weight_files

Networks = Files | Mapping[str, File]  # by name, if a query takes several


class Bundle:
    """Files are only added, and the manifest is replaced whole, so a kill leaves a bundle that checks."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.digests: dict[str, str] = {}
        self.entries: dict[str, Entry] = {}
        self._stored: dict[tuple[str, Path], str] = {}
        if (folder / MANIFEST).exists():
            try:
                manifest: Manifest = decode(read_document(folder / MANIFEST), Manifest)
            except InvalidCertificate as refusal:
                raise InputError(f"{folder / MANIFEST}: not a bundle's manifest: {refusal.detail}") from None
            self.digests = {each.name: each.digest.sha256 for each in manifest.subject}
            self.entries = {entry.name: entry for entry in manifest.predicate.entries}

    def store(self, source: Path, section: str) -> str:
        """Copy a file in under its own name, with a model's weight files, and return its path in the bundle.

        If another file has that name, this one goes into a folder that is named after its digest.
        """
        if (section, source) not in self._stored:
            parts = [source.name, *(weight_files(source) if section == "models" else [])]
            digests = {part: _digest(source.parent / part) for part in parts}
            own = files.digest("".join(digests.values()).encode())[:12]
            place = (
                section
                if all(self._fits(f"{section}/{p}", d) for p, d in digests.items())
                else f"{section}/{own}"
            )
            for part, digest in digests.items():
                self._copy(source.parent / part, f"{place}/{part}", digest)
            self._stored[section, source] = f"{place}/{source.name}"
        return self._stored[section, source]

    def adopt(self, name: str) -> None:
        """List a file that was written in place."""
        self.digests[name] = _digest(self.folder / name)

    def intact(self, name: str) -> bool:
        return (self.folder / name).is_file() and _digest(self.folder / name) == self.digests.get(name)

    def write(self) -> None:
        manifest = Manifest(
            kind="https://in-toto.io/Statement/v1",
            subject=[Subject(name, Digests(digest)) for name, digest in sorted(self.digests.items())],
            predicate_type="urn:crownproof:bundle:1",
            predicate=Predicate(made_with(), list(self.entries.values())),
        )
        write_whole(
            self.folder / MANIFEST,
            msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n",
            "manifest",
        )

    def _fits(self, name: str, digest: str) -> bool:
        if name in self.digests:
            return self.digests[name] == digest
        return not (self.folder / name).exists() or _digest(self.folder / name) == digest

    def _copy(self, source: Path, name: str, digest: str) -> None:
        try:
            msgspec.convert(name, Name)
        except (msgspec.ValidationError, UnicodeError):
            raise InputError(f"{str(source)!r}: a bundle cannot hold a file of this name") from None
        target = self.folder / name
        if not target.is_file() or _digest(target) != digest:
            target.parent.mkdir(parents=True, exist_ok=True)
            with scratch_folder(target, "bundle") as scratch:
                publish(Path(shutil.copyfile(source, scratch / "copy")), target)
        self.digests[name] = digest


@contextmanager
def open_bundle(folder: File) -> Iterator[Bundle]:
    """The bundle in this folder, or a new one. One writer at a time has it."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"{folder}: cannot write the bundle: {error.strerror}") from error
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{folder}: another process is writing this bundle") from None
        yield Bundle(Path(folder))
    finally:
        os.close(descriptor)


def add_to_bundle(
    folder: File, evidence: File, *, network: Networks = (), query: Files = (), data: Files = (),
    arithmetic: str | None = None, requirement: str = "", text: str = "", jobs: int = 1,
) -> Entry:  # fmt: skip
    """Check a certificate or a statistical record, and copy it into a bundle with the files that it names.

    It replaces evidence of the same name, for the same requirement and the very same files. That file stays.
    """
    sources = {"models": files_of(network), "queries": paths_of(query), "data": paths_of(data)}
    try:
        receipt = check_evidence(
            Path(evidence), network, sources["queries"], sources["data"], arithmetic, jobs
        )
    except InvalidCertificate as refusal:
        raise InputError(f"{evidence}: the checker refuses it: {refusal}") from None
    with open_bundle(folder) as bundle:
        networks, queries, tables = (
            [bundle.store(p, section) for p in paths] for section, paths in sources.items()
        )
        stored = bundle.store(Path(evidence), "certificates" if receipt.claim in PROVED else "records")
        name = " ".join([Path(stored).name, "on", *networks, *queries, *tables])
        name += f" for {requirement}" * bool(requirement)
        bundle.entries[name] = Entry(
            name=name, requirement=requirement, text=text, verdict=receipt.claim, evidence=stored,
            vacuous=getattr(receipt, "vacuous", False), conditional=getattr(receipt, "conditional", False),
            networks=networks, queries=queries, data=tables, **setting_of(receipt, network),
        )  # fmt: skip
        bundle.write()
        return bundle.entries[name]


def check_evidence(
    evidence: Path, network: Networks, queries: Sequence[Path], data: Sequence[Path],
    arithmetic: str | None = None, jobs: int = 1,
) -> Any:  # fmt: skip
    """The checker's `Receipt` for a certificate, or its `Guarantee` for a statistical record."""
    networks = files_of(network)
    if data:
        if arithmetic not in (None, "real"):
            raise InputError(f"{evidence}: a statistical record is about the reals, not {arithmetic}")
        return check_record(evidence, data=data, network=networks, query=queries, jobs=jobs)
    named = network if isinstance(network, Mapping) else dict(zip([""], networks, strict=False))
    if not networks or len(named) < len(networks) or len(queries) != 1:
        proved = claim_of(read_document(evidence)) in PROVED
        needs = (
            "one --network and one --query, or a --network NAME=MODEL for each" if proved else "its --data"
        )
        raise InputError(f"{evidence}: it needs {needs}")
    return check(evidence, network=named, query=queries[0], arithmetic=arithmetic, jobs=jobs)


def files_of(network: Networks) -> list[Path]:
    return paths_of(list(network.values()) if isinstance(network, Mapping) else network)


def names_of(network: Networks) -> list[str]:
    """As an entry has them: a single model needs none."""
    return list(network) if isinstance(network, Mapping) and len(network) > 1 else []


def setting_of(receipt: Any, network: Networks) -> dict[str, Any]:
    """The fields of an entry that say how its certificate was checked."""
    if receipt is None or receipt.claim not in PROVED:
        return {}
    floats = {"arithmetic": "float32"} if receipt.model_arithmetic == "float32" else {}
    return {**floats, "network_names": names_of(network)}


def manifest_line(folder: Path) -> str:
    return f"the manifest's SHA-256 is {_digest(folder / MANIFEST)}"


def made_with() -> dict[str, str]:
    return (
        versions()
        | {"crownproof": versions()["crownproof-check"]}
        | {name: version(name) for name in ("torch", "highspy")}
    )


def _digest(path: Path) -> str:
    try:
        return file_digest(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
