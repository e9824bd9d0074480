"""What every statistical function returns: a record that the checker has accepted."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from crownproof_check.check import cheap_memory
from crownproof_check.statistics.check import check_document
from crownproof_check.statistics.evidence import Evidence
from crownproof_check.statistics.guarantee import Guarantee
from crownproof_check.statistics.records import Statistical

from ..scratch import spare_inputs, write_whole
from .data import ArrayTable, File

HEAD: dict[str, Any] = {"format": "crownproof", "version": 1}


class NoClaim(Exception):
    """The data do not support the claim. The message says which condition fails."""


@dataclass(frozen=True)
class Checked:
    record: Statistical
    document: bytes
    receipt: Guarantee
    evidence: Evidence
    files: Sequence[Path]  # inputs other than tables


@dataclass(frozen=True)
class Claim:
    checked: Checked = field(repr=False)

    @property
    def receipt(self) -> Guarantee:
        return self.checked.receipt

    @property
    def answer(self) -> str:
        """What the command prints before the receipt."""
        raise NotImplementedError

    def save(self, path: File) -> list[Path]:
        """Write the record, and return the data files that it is checked against.

        Data that came as arrays are written beside it: for NAME.json, as NAME.data.npy, NAME.data2.npy, ...
        """
        target, tables, document = Path(path), self.checked.evidence.tables, self.checked.document
        stored = [Path(table.source) for table in tables if not isinstance(table, ArrayTable)]
        stem = target.name.removesuffix(".gz").removesuffix(".json")
        arrays = [table.content for table in tables if isinstance(table, ArrayTable)]
        beside = [target.with_name(f"{stem}.data{i + 1 if i else ''}.npy") for i in range(len(arrays))]
        for each in (target, *beside):
            spare_inputs(each, [*stored, *self.checked.files], "record")
        for each, content in zip(beside, arrays, strict=True):
            write_whole(each, content, "data")
        write_whole(
            target, gzip.compress(document, mtime=0) if target.suffix == ".gz" else document, "record"
        )
        return stored + beside


def encode(record: Statistical) -> bytes:
    """One field to a line."""
    fields = msgspec.json.decode(msgspec.json.encode(record), type=dict[str, msgspec.Raw])
    order = sorted(fields, key=lambda name: name not in HEAD)
    return (
        b"{\n" + b",\n".join(b' "%s": %s' % (name.encode(), bytes(fields[name])) for name in order) + b"\n}\n"
    )


def checked(record: Statistical, evidence: Evidence, files: Sequence[Path] = ()) -> Checked:
    """The checker reads the very bytes that `save` writes."""
    document = encode(record)
    with cheap_memory():
        return Checked(record, document, check_document(document, evidence), evidence, files)
