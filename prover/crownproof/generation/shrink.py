"""Reduces an instance that a tool gets wrong, by delta debugging."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Literal

import onnx
from flint import fmpq

from crownproof_check import files, limits
from crownproof_check.check import File, check
from crownproof_check.errors import InputError
from crownproof_check.manifest import Entry
from crownproof_check.onnx_reader import read_network
from crownproof_check.vnnlib import read_query

from ..clock import Clock, OutOfTime
from ..differential.referee import read_text
from ..differential.tools import Answer, Tool
from ..doubles import to_fraction
from ..scratch import scratch_folder
from . import reductions
from .certify import new_bundle
from .fault import Fault, Shown
from .formulas import assertions_in
from .options import BUDGET, TIMEOUT
from .reductions import Items
from .specimen import Sizes, Specimen

Stage = Callable[[Specimen], Iterator[Items]]


@dataclass(frozen=True)
class Reproducer:
    """The checker has accepted `certificate` for `verdict`, and the tool's `answer` is the opposite."""

    network: Path
    query: Path
    certificate: Path
    verdict: Literal["sat", "unsat"]
    answer: Answer
    margin: Fraction  # the verdict stands when each condition on the outputs is moved by this much
    beyond_float32: bool  # and float32 execution cannot move one as far
    before: Sizes
    after: Sizes
    steps: int
    tool_runs: int
    finished: bool  # no step is left to try; otherwise the budget ran out, or the user interrupted


def shrink(
    query: File, *, network: File, tool: Tool, out: File, timeout: float = TIMEOUT, budget: float = BUDGET,
    on_progress: Callable[[Sizes], None] | None = None,
) -> Reproducer:  # fmt: skip
    """Write into the new folder `out` a small instance to which the tool gives the same wrong verdict.

    `timeout` is for each run of the tool or the prover. The steps end after `budget` seconds, or at an
    interrupt, with the smallest instance so far. Raises `InputError` if the tool is not shown to be wrong.
    """
    if not (timeout > 0 and budget > 0):
        raise InputError("timeout and budget must be positive numbers of seconds")
    given = _read(Path(network), Path(query))
    with new_bundle(out) as bundle, scratch_folder(None, "reproducer") as folder:
        fault = Fault(tool, timeout, folder)
        search = _Search(fault, fault.establish(given), on_progress or (lambda _: None))
        fault.clock, finished = Clock(budget), False
        with suppress(OutOfTime, KeyboardInterrupt):
            search.run()
            finished = True

        best, proof, said = search.best, folder / "certificate.json", folder / "answer.txt"
        model, question = best.specimen.save(folder)
        proof.write_bytes(best.certificate)
        said.write_text("\n".join(filter(None, [best.answer.verdict, best.answer.witness])) + "\n")
        receipt = check(proof, network=model, query=question, expect=fault.truth)
        sections = {model: "models", question: "queries", proof: "certificates", said: "answers"}
        names = [bundle.store(path, section) for path, section in sections.items()]
        bundle.entries["reproducer"] = Entry(
            name="reproducer", text=f"{tool.name} answers {best.answer.verdict}", verdict=fault.truth,
            vacuous=receipt.vacuous, networks=names[:1], queries=names[1:2], evidence=names[2],
        )  # fmt: skip
        bundle.write()
        return Reproducer(
            Path(out, names[0]), Path(out, names[1]), Path(out, names[2]), fault.truth, best.answer,
            to_fraction(fault.margin), fault.beyond_error(best.specimen), given.sizes, best.specimen.sizes,
            search.steps, fault.runs, finished,
        )  # fmt: skip


def _read(network: Path, query: Path) -> Specimen:
    """Weights from other files move into the model."""
    read = read_network(network)
    read_query(query, read)
    model, text = (
        onnx.load_model_from_string(bytes(files.content(network, limits.MODEL_BYTES))),
        read_text(query),
    )
    onnx.external_data_helper.load_external_data_for_model(model, str(network.parent))
    return Specimen(model, assertions_in(text), [fmpq(0)] * read.layers[0].size, fmpq(0), text)


class _Search:
    def __init__(self, fault: Fault, first: Shown, report: Callable[[Sizes], None]) -> None:
        self.fault, self.best, self.report = fault, first, report
        self.steps, self.refused = 0, set[str]()

    def run(self) -> None:
        """Numbers are shortened only when nothing more can be removed, and that may allow more removals."""
        while self._round(reductions.structure) or self._round(reductions.numbers):
            pass

    def _round(self, stage: Stage) -> bool:
        """Try each list whole, then in halves, quarters and so on."""
        before, parts = self.steps, 1
        while parts < 2 * max((items.length for items in stage(self.best.specimen)), default=0):
            self._sweep(stage, parts)
            parts *= 2
        return self.steps > before

    def _sweep(self, stage: Stage, parts: int) -> None:
        lists, number = list(stage(self.best.specimen)), 0
        while number < len(lists):
            length = lists[number].length
            start, step = 0, -(-length // parts)
            while parts < 2 * length and number < len(lists) and start < (left := lists[number].length):
                if self._try(lists[number], range(start, min(start + step, left))):
                    lists = list(stage(self.best.specimen))
                else:
                    start += step
            number += 1

    def _try(self, items: Items, run: range) -> bool:
        self.fault.clock.check()
        try:
            specimen = items.without(run)
            if specimen is None or not specimen.is_below(self.best.specimen):
                return False
            digest = files.digest(specimen.model.SerializeToString() + specimen.text().encode())
            if digest in self.refused:
                return False
            self.refused.add(digest)
            self.fault.read(specimen)
        except InputError:  # the step broke the model, or left an input unbounded
            return False
        if shown := self.fault.shown_by(specimen):
            self.best, self.steps = shown, self.steps + 1
            self.report(shown.specimen.sizes)
        return shown is not None
