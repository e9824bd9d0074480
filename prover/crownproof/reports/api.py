"""`crownproof.report`: check, draw, and write."""

import os
from collections.abc import Iterator
from pathlib import Path

from crownproof_check.check import File
from crownproof_check.errors import InputError
from crownproof_check.manifest import MANIFEST
from crownproof_check.statistics.check import Files, paths_of

from ..bundle import Bundle, Networks, files_of
from ..scratch import scratch_folder, spare_inputs, write_whole
from ..spreadsheet import write_csv
from ..weight_files import weight_files
from .exhibits import exhibits_of
from .findings import Report, examine_bundle, examine_file
from .margins import recording
from .page import render


def report(
    evidence: File, *, network: Networks = (), query: Files = (), data: Files = (),
    arithmetic: str | None = None, out: File = "report.html", csv: File | None = None, jobs: int = 1,
) -> Report:  # fmt: skip
    """Check a bundle, a certificate or a statistical record, and write what was found as one HTML file.

    Evidence that is invalid gets a report too: look at `status`, which is the checker's exit status.
    Raises `InputError`, and writes nothing, if there is no verdict.
    """
    source, networks, queries, tables = Path(evidence), files_of(network), paths_of(query), paths_of(data)
    targets = [Path(path) for path in (out, csv) if path is not None]
    if jobs < 1:
        raise InputError("jobs must be at least 1")
    if source.is_dir():
        if networks or queries or tables:
            raise InputError(f"{source}: a bundle holds its own files; give no model, query or data")
        _guard(targets, _bundle_files(source, targets))
    elif source.is_file():
        weights = [model.parent / name for model in networks for name in weight_files(model)]
        _guard(targets, [source, *networks, *weights, *queries, *tables])
    else:
        raise InputError(f"{source}: there is no such folder or regular file")

    try:
        with recording() as margins:
            found = (
                examine_bundle(source, arithmetic, jobs)
                if source.is_dir()
                else examine_file(source, network, queries, tables, arithmetic, jobs)
            )
            exhibits = exhibits_of(found, margins, jobs)
    except InputError:
        raise
    except Exception as error:  # not a verdict, so it must not pass for `invalid`
        raise InputError(f"{source}: the report could not be finished: {error!r}") from error
    write_whole(Path(out), render(found, exhibits).encode(), "report")
    if csv is not None:
        write_csv(Path(csv), _rows(found))
    return found


def _bundle_files(folder: Path, targets: list[Path]) -> list[Path]:
    for target in targets:  # whoever made the bundle chose where such a link leads
        if target.is_symlink() and target.parent.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{target}: cannot write the report through a link in the bundle")
    try:
        listed = [folder / name for name in Bundle(folder).digests]
    except InputError:
        listed = []
    return [folder / MANIFEST, *(listed or (path for path in folder.rglob("*") if path.suffix != ".html"))]


def _guard(targets: list[Path], inputs: list[Path]) -> None:
    """Refuse a target now, and not after a long check. An input that is missing keeps its place too."""
    taken = set(map(os.path.realpath, inputs))
    for target in targets:
        spare_inputs(target, inputs, "report")
        if os.path.realpath(target) in taken:
            raise InputError(f"{target}: the report would take the place of another of its files")
        taken.add(os.path.realpath(target))
        with scratch_folder(target, "report"):
            pass


def _rows(found: Report) -> Iterator[list[str]]:
    yield [
        "requirement", "text", "requirement_verdict", "entry", "name", "entry_verdict", "checker",
        "detail", "evidence", "networks", "queries", "data", "overall",
    ]  # fmt: skip
    for requirement in found.requirements:
        for item in requirement.items:
            entry = item.entry
            files = ["; ".join(names) for names in (entry.networks, entry.queries, entry.data)]
            yield [
                entry.requirement, entry.text, requirement.verdict, item.label, entry.name, item.verdict,
                item.answer, item.detail, entry.evidence or "", *files, found.verdict,
            ]  # fmt: skip
    if not found.requirements:
        yield [*[""] * 7, " ".join(found.faults), *[""] * 4, found.verdict]
