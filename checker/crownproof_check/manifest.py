"""A bundle's manifest: an in-toto Statement, version 1. certs/BUNDLES.md specifies it."""

# ruff: noqa: RUF012  (msgspec copies an empty default for each record)

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from .certificate import Digest, Natural, Record

MANIFEST = "manifest.json"
OPEN = ("unknown", "timed-out", "error", "pending")
# Relative, with no empty part, no `.` or `..`, and no control character.
Name = Annotated[str, Meta(pattern=r"^(?!(.*/)?\.{0,2}(/|$))[^\x00-\x1f\\]+$(?!\n)")]


class Digests(Record, frozen=True):
    sha256: Digest


class Subject(Record, frozen=True):
    """A file, and the digest of its bytes as they are stored."""

    name: Name
    digest: Digests


class Entry(Record, frozen=True, kw_only=True):
    """One question, and what is claimed about it. An open one claims nothing, and has no evidence."""

    name: str
    requirement: str = ""
    text: str = ""
    verdict: str
    vacuous: bool = False
    conditional: bool = False
    arithmetic: Literal["real", "float32"] = "real"
    evidence: Name | None = None
    networks: list[Name] = []
    network_names: list[str] = []  # in the query, if it takes several models
    queries: list[Name] = []
    data: list[Name] = []
    reason: str = ""  # why it is open
    milliseconds: Natural | None = None

    def models(self, root: Path) -> dict[str, Path]:
        """Those of a certificate, by name."""
        return dict(zip(self.network_names or [""], (root / each for each in self.networks), strict=False))


class Predicate(Record, frozen=True):
    versions: dict[str, str]
    entries: Annotated[list[Entry], Meta(min_length=1)]


class Manifest(Record, frozen=True, kw_only=True):
    kind: Literal["https://in-toto.io/Statement/v1"] = msgspec.field(name="_type")
    subject: Annotated[list[Subject], Meta(min_length=1)]
    predicate_type: Literal["urn:crownproof:bundle:1"] = msgspec.field(name="predicateType")
    predicate: Predicate
