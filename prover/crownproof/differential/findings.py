"""What a tool's answer comes to, given what has been certified."""

from dataclasses import dataclass
from typing import Literal, get_args

from ..instances import Instance
from .answers import Answer, Said
from .judgement import Judgement, Reading

Outcome = Literal["wrong", "invalid counterexample", "real versus float", "right", "unsettled", "no answer"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
FEW_DECIMALS = 8
AGREED = "the tools agree, so no certificate was sought"


@dataclass(frozen=True)
class Settlement:
    """A verdict here has been accepted by the checker."""

    verdict: Literal["sat", "unsat"] | None
    reason: str = ""  # why there is none
    certificate: str | None = None  # its path in the bundle, if one is kept
    source: str | None = None  # the tool whose counterexample it holds, or crownproof
    counterexample: Reading | None = None
    firm: bool = False  # the counterexample also holds in the model's floating-point type
    type: str = "float32"


@dataclass(frozen=True)
class Finding:
    tool: str
    said: Said
    seconds: float | None
    outcome: Outcome
    detail: str = ""
    counterexample: Judgement | None = None


@dataclass(frozen=True)
class Case:
    instance: Instance
    settlement: Settlement
    findings: tuple[Finding, ...]  # one for each tool


@dataclass(frozen=True)
class Comparison:
    """What `diff` returns."""

    tools: tuple[str, ...]
    cases: tuple[Case, ...]

    def count(self, outcome: Outcome, tool: str | None = None) -> int:
        findings = (finding for case in self.cases for finding in case.findings)
        return sum(finding.outcome == outcome and tool in (None, finding.tool) for finding in findings)


def classify(tool: str, answer: Answer, judged: Judgement | None, settled: Settlement) -> Finding:
    outcome: Outcome = "no answer"
    detail = answer.note
    if answer.verdict == "sat":
        outcome, detail = _sat(judged, settled)
    elif answer.verdict == "unsat":
        outcome, detail = _unsat(settled)
    return Finding(tool, answer.verdict, answer.seconds, outcome, detail, judged)


def _sat(judged: Judgement | None, settled: Settlement) -> tuple[Outcome, str]:
    truth = f"the query is {settled.verdict or 'unsettled'} over the reals"
    if judged is None:
        if settled.verdict == "unsat":
            return "wrong", f"{truth}; it gave no counterexample, so rounding was not ruled out as the cause"
        return ("right", "it gave no counterexample") if settled.verdict else ("unsettled", settled.reason)
    if judged.valid:
        return "right", ""
    if not (judged.exact and judged.floats):
        fault = f"its counterexample is {judged.cause}"
    elif judged.floats.excuse:
        fault = f"its counterexample fails exactly ({judged.exact.slacks})"
        return "real versus float", f"{truth}; {fault}, but holds {judged.floats.excuse}"
    else:
        fault = f"its counterexample fails exactly ({judged.exact.slacks})"
        fault += f" and in {judged.floats.type}" * bool(judged.floats.run)
        fault += f"; it is valid once {judged.repair.how}" if judged.repair else ""
        fault += _coarseness(judged.exact)
    return "wrong" if settled.verdict == "unsat" else "invalid counterexample", f"{truth}; {fault}"


def _coarseness(reading: Reading) -> str:
    """A point that was found on a boundary is easily lost in printing."""
    fitting = (n for n in range(FEW_DECIMALS + 1) if all(10**n % x.denominator == 0 for x in reading.inputs))
    places = next(fitting, 0)
    return f"; its inputs have only {places} decimals" if places > 2 else ""


def _unsat(settled: Settlement) -> tuple[Outcome, str]:
    if settled.counterexample is None:
        return ("right", "") if settled.verdict else ("unsettled", settled.reason)
    found = f"a counterexample holds exactly ({settled.counterexample.slacks})"
    if settled.firm:
        return "wrong", f"{found} and in {settled.type}"
    return "real versus float", (
        f"{found}, so the answer is false over the reals; none was found that also holds in {settled.type},"
        " nor was it shown that there is none"
    )
