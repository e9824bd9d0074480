"""A tool's wrong answer, and whether a smaller instance still draws it."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import onnx
from flint import fmpq

from crownproof_check.errors import InputError

from ..clock import Clock
from ..differential.referee import Referee
from ..differential.tools import Answer, Tool
from ..doubles import to_fraction
from ..result import Result
from .certify import certify
from .formulas import Point, closed, tightened
from .rounding import float32_error
from .specimen import Specimen

MARGINS = (fmpq(1, 10**2), fmpq(1, 10**4), fmpq(1, 10**6))
NEAR_MISSES = (fmpq(0), fmpq(1, 10**4), fmpq(1, 10), fmpq(10**9))


class NotWrong(InputError):
    """The tool's answer to the given instance is not shown to be wrong, so there is nothing to shrink."""


@dataclass(frozen=True)
class Shown:
    """The tool is wrong about this specimen, as the checker's acceptance of the certificate shows."""

    specimen: Specimen
    answer: Answer
    certificate: bytes


class Fault:
    """What makes the first instance's wrong answer a clear one is asked of every later instance too.

    That is its margin; that the margin exceeds the bound on float32's error; and that the counterexample,
    ours or the tool's, holds or fails in floats as it does over the reals.
    """

    def __init__(self, tool: Tool, timeout: float, folder: Path) -> None:
        self.tool, self.timeout, self.folder, self.clock = tool, timeout, folder, Clock(None)
        self.runs, self.seconds = 0, {"tool": 0.0, "prover": 0.0}

    def establish(self, given: Specimen) -> Shown:
        """Raises `NotWrong` unless the tool's verdict contradicts a certificate."""
        files = given.save(self.folder)
        answer = self._ask(files)
        if answer.verdict not in ("sat", "unsat"):
            raise NotWrong(f"{self.tool.name} gave no verdict: {answer.note or answer.verdict}")
        result = self._prove(files)
        if result.verdict == answer.verdict:
            raise NotWrong(f"{self.tool.name} is right: the query is {result.verdict}")
        if result.verdict not in ("sat", "unsat"):
            raise NotWrong(f"the query could not be settled: {result.reason or 'allow more time'}")
        self.truth: Literal["sat", "unsat"] = "sat" if result.verdict == "sat" else "unsat"
        self.vacuous, certificate = result.vacuous, (self.folder / "certificate.json").read_bytes()
        given = replace(given, point=_witness(result) or self._nearest_miss(given))

        self.margin = fmpq(0)
        for margin in MARGINS:
            if point := self._holds_by(given, margin):
                self.margin, given = margin, replace(given, point=point, grid=margin / 100)
                break
        self.standard, self.asks_of_outputs = _is_standard(given.model), given.asks_of_outputs
        self.bounded, self.in_floats = self.beyond_error(given), self._in_floats(given, answer)
        return Shown(given, answer, certificate)

    def shown_by(self, specimen: Specimen) -> Shown | None:
        """Of the tool and the prover, the one that has been quicker of late is asked first."""
        if self.asks_of_outputs > specimen.asks_of_outputs or self.standard > _is_standard(specimen.model):
            return None
        if self.bounded and not self.beyond_error(specimen):
            return None
        answer, point = None, None
        for oracle in sorted(self.seconds, key=self.seconds.__getitem__):
            began = time.monotonic()
            if oracle == "tool":
                answer = self._ask(specimen.save(self.folder))
                passed = {answer.verdict, self.truth} == {"sat", "unsat"}
            else:
                passed = bool(point := self._holds_by(specimen, self.margin))
            self.seconds[oracle] += (time.monotonic() - began - self.seconds[oracle]) / 4
            if not passed:
                return None
        specimen = replace(specimen, point=point or ())
        if answer is None or (self.in_floats and not self._in_floats(specimen, answer)):
            return None
        if self.margin and not self._holds_by(specimen, fmpq(0)):
            return None
        return Shown(specimen, answer, (self.folder / "certificate.json").read_bytes())

    def read(self, specimen: Specimen) -> Referee:
        """Raises `InputError` if the checker cannot."""
        return Referee(*specimen.save(self.folder))

    def beyond_error(self, specimen: Specimen) -> bool:
        return float32_error(specimen.model, self.read(specimen).query) < self.margin

    def _ask(self, files: tuple[Path, Path]) -> Answer:
        self.runs += 1
        return self.tool.run(*files, self._time())

    def _prove(self, files: tuple[Path, Path]) -> Result:
        return certify(*files, self.folder / "certificate.json", self._time())

    def _time(self) -> float:
        self.clock.check()
        return min(self.timeout, self.clock.left)

    def _holds_by(self, specimen: Specimen, margin: fmpq) -> Point | None:
        """If the true answer is certified with this much to spare: the point to go on with."""
        slack = margin if self.truth == "sat" else -margin
        shifted = (
            specimen.asking([tightened(form, slack) for form in specimen.assertions]) if margin else specimen
        )
        files = shifted.save(self.folder)
        if self.truth == "sat":
            referee = Referee(*files)
            if (reading := referee.checked(list(specimen.point))[0]).holds:
                referee.certify(reading, self.folder / "certificate.json")
                return specimen.point
        result = self._prove(files)
        if (result.verdict, result.vacuous) != (self.truth, self.vacuous):
            return None
        return _witness(result) or specimen.point

    def _nearest_miss(self, specimen: Specimen) -> Point:
        """An input that comes close to meeting an unsatisfiable query."""
        for distance in NEAR_MISSES:
            loose = specimen.asking([closed(tightened(form, -distance)) for form in specimen.assertions])
            if point := _witness(self._prove(loose.save(self.folder))):
                return point
        return specimen.point

    def _in_floats(self, specimen: Specimen, answer: Answer) -> bool:
        referee = self.read(specimen)
        if self.truth == "sat":
            return referee.firm(list(map(to_fraction, specimen.point))) is not None
        floats = referee.judge(answer.witness).floats if answer.witness else None
        return floats is not None and not floats.excuse


def _witness(result: Result) -> Point | None:
    return None if result.witness is None else [fmpq(*x.as_integer_ratio()) for x in result.witness.inputs]


def _is_standard(model: onnx.ModelProto) -> bool:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True
