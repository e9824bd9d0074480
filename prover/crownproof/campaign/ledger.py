"""A campaign's account in its bundle: what is done, what is left, and what a kill left behind."""

import posixpath
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crownproof_check import files
from crownproof_check.bundle import Outcome, file_digest
from crownproof_check.errors import InputError
from crownproof_check.manifest import Entry

from ..api import Arithmetic
from ..bundle import Bundle, names_of
from ..instances import Instance
from ..interfaces import declared_arithmetic
from ..scratch import publish
from ..spreadsheet import write_csv
from ..weight_files import weight_files

RESULTS = "results.csv"
JOURNAL = ".crownproof-journal"
SECTIONS = ("models", "queries", "certificates")
DECIDED = ("unsat", "sat")  # a bundle may hold `bounds` for the same files, which decide nothing
REST = 50  # after writing the manifest, wait this many times as long as that took
_LIMIT = re.compile(r"no answer within (\d+(\.\d+)?(e[-+]\d+)?) s")


def out_of_time(limit: float) -> str:
    """The start of a timeout's reason, from which a later run learns the limit."""
    return f"no answer within {repr(float(limit)).removesuffix('.0')} s"


class Ledger:
    """Each result goes into a journal at once, and into the manifest when that is next worth writing."""

    def __init__(
        self, bundle: Bundle, instances: Sequence[Instance], arithmetic: Arithmetic | None = None
    ) -> None:
        self.bundle, self.folder, self.instances = bundle, bundle.folder, instances
        self.weights = cache(lambda model: tuple(weight_files(self.folder / model)))
        self.arithmetic = cache(lambda query: arithmetic or declared_arithmetic(query))
        self._stale, self._due = False, 0.0
        if not bundle.entries and (self.folder / RESULTS).exists():
            raise InputError(f"{self.folder / RESULTS}: this is no bundle's, and would be overwritten")
        self._sweep()
        self._replay()
        self._plan()

    def record(self, entry: Entry, certificate: Path) -> Entry:
        """Enter a result. The certificate is moved in, unless the entry is open."""
        digest = ""
        if entry.verdict in DECIDED:
            entry, digest = replace(entry, evidence=self._certificate_name(entry)), file_digest(certificate)
        with (self.folder / JOURNAL).open("ab") as journal:
            journal.write(msgspec.json.encode((entry, digest)) + b"\n")
        if entry.evidence:
            (self.folder / entry.evidence).parent.mkdir(exist_ok=True)
            publish(certificate, self.folder / entry.evidence)
        self._enter(entry, digest)
        return entry

    def write_if_due(self) -> None:
        if self._stale and time.monotonic() >= self._due:
            self._write()

    def close(self) -> None:
        self._replay()  # an interrupt may have come in the middle of `record`
        self._write()

    def _write(self) -> None:
        start = time.monotonic()
        self.bundle.write()
        (self.folder / JOURNAL).unlink(missing_ok=True)
        write_csv(self.folder / RESULTS, self._table())
        self._stale, self._due = False, start + (time.monotonic() - start) * (1 + REST)

    def _table(self) -> Iterator[Sequence[object]]:
        yield "row", "requirement", "text", "model", "query", "verdict", "seconds", "certificate", "reason"
        for instance in self.instances:
            entry = self.bundle.entries[instance.name]
            models = " ".join(
                f"{name}={file}".removeprefix("=")
                for name, file in zip(instance.models, entry.networks, strict=False)
            )
            yield (
                instance.row, entry.requirement, entry.text, models or instance.network.name,
                *(entry.queries or [instance.query.name]), Outcome(entry).status,
                entry.milliseconds and entry.milliseconds / 1000, entry.evidence, entry.reason,
            )  # fmt: skip

    def _enter(self, entry: Entry, digest: str) -> None:
        if entry.evidence:
            self.bundle.digests[entry.evidence] = digest
        self.bundle.entries[entry.name], self._stale = entry, True

    def _sweep(self) -> None:
        """Remove a killed writer's scratch folders. No other writer is at work: the bundle is locked."""
        within = (path for section in SECTIONS for path in (self.folder / section).rglob(".crownproof-*"))
        for path in [*self.folder.glob(".crownproof-*"), *within]:
            shutil.rmtree(path, ignore_errors=True)  # which leaves files, such as the journal

    def _replay(self) -> None:
        with suppress(FileNotFoundError):
            for line in (self.folder / JOURNAL).read_bytes().splitlines():
                with suppress(msgspec.DecodeError, OSError):  # cut short, or killed before the file came
                    entry, digest = msgspec.json.decode(line, type=tuple[Entry, str])
                    if self._awaits(entry) and (
                        not entry.evidence or file_digest(self.folder / entry.evidence) == digest
                    ):
                        self._enter(entry, digest)

    def _awaits(self, entry: Entry) -> bool:
        old = self.bundle.entries.get(entry.name)
        return bool(old and old.verdict == "pending" and _asked(old) == _asked(entry))

    def _plan(self) -> None:
        """Give each instance its entry: the earlier result where that still stands, and else `pending`."""
        bundle = self.bundle
        blanks = [self._blank(instance) for instance in self.instances]
        if not bundle.digests:
            raise InputError(blanks[0].reason)
        proved = {
            self._question(entry): entry
            for entry in bundle.entries.values()
            if entry.verdict in DECIDED and entry.evidence and bundle.intact(entry.evidence)
        }
        before = self._in_use()
        for instance, blank in zip(self.instances, blanks, strict=True):
            old, question = bundle.entries.get(instance.name), self._question(blank)
            if not (old and self._question(old) == question and self._stands(old, instance.timeout)):
                old = proved.get(question)
            bundle.entries[instance.name] = blank if old is None else replace(
                blank, verdict=old.verdict, vacuous=old.vacuous, evidence=old.evidence, reason=old.reason,
                milliseconds=old.milliseconds,
            )  # fmt: skip
        self._retire(before - self._in_use())

    def _blank(self, instance: Instance) -> Entry:
        entry = Entry(
            name=instance.name, requirement=instance.requirement, text=instance.text, verdict="pending",
            arithmetic=self.arithmetic(instance.query), network_names=names_of(instance.models),
        )  # fmt: skip
        for field, sources, section in (
            ("networks", instance.models.values(), "models"),
            ("queries", [instance.query], "queries"),
        ):
            try:
                entry = replace(entry, **{field: [self.bundle.store(each, section) for each in sources]})
            except InputError as error:
                entry = replace(entry, verdict="error", reason=printable(str(error)))
        return entry

    def _stands(self, old: Entry, limit: float | None) -> bool:
        if old.verdict == "timed-out":
            tried = _LIMIT.match(old.reason)
            return bool(tried and limit is not None and limit <= float(tried[1]))
        return old.verdict in DECIDED and self.bundle.intact(old.evidence or "")

    def _inputs(self, entry: Entry) -> list[str]:
        weights = [
            posixpath.join(posixpath.dirname(model), name)
            for model in entry.networks
            for name in self.weights(model)
        ]
        return [*entry.networks, *weights, *entry.queries, *entry.data]

    def _question(self, entry: Entry) -> tuple[str, ...]:
        setting = [*entry.network_names, *[entry.arithmetic] * (entry.arithmetic != "real")]
        return (*(self.bundle.digests.get(name, "") for name in self._inputs(entry)), *setting)

    def _in_use(self) -> set[str]:
        entries = self.bundle.entries.values()
        return {name for entry in entries for name in (entry.evidence, *self._inputs(entry)) if name}

    def _retire(self, names: set[str]) -> None:
        """Write the manifest without these files, then remove those that can only be the bundle's copies."""
        sources = {
            p.resolve() for each in self.instances for p in (*each.models.values(), each.query) if names
        }
        ours = [name for name in names if name.startswith("certificates/") or self.bundle.intact(name)]
        for name in names:
            self.bundle.digests.pop(name, None)
        self._write()
        for path in (self.folder / name for name in ours):
            if path.resolve() not in sources and path.resolve().is_relative_to(self.folder.resolve()):
                with suppress(OSError):
                    path.unlink()
                    if path.parent.name not in SECTIONS:
                        path.parent.rmdir()

    def _certificate_name(self, entry: Entry) -> str:
        query, model = (
            re.sub(r"[^\w.-]", "_", Path(name.removesuffix(".gz")).stem, flags=re.ASCII)[:80]
            for name in (entry.queries[0], entry.networks[0])
        )
        own = files.digest(repr((entry.name, self._question(entry))).encode())[:12]
        return f"certificates/{query}--{model}--{own}.json.gz"


def _asked(entry: Entry) -> tuple[object, ...]:
    return entry.networks, entry.network_names, entry.queries, entry.arithmetic


def printable(text: str) -> str:
    """Without the bytes of file names that are not UTF-8, which JSON cannot hold."""
    return text.encode(errors="backslashreplace").decode()
