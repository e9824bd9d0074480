"""What `judge_witness` returns, and how the command shows it."""

import json
from dataclasses import asdict, dataclass
from decimal import Context
from fractions import Fraction
from typing import Any

from ..display import assignment, fraction


@dataclass(frozen=True)
class Slack:
    """The least margin among some atoms, which is negative if one is broken. A strict one fails at 0."""

    value: Fraction
    holds: bool
    atom: str

    def __str__(self) -> str:
        return f"{short(self.value)} at {self.atom}" + ", which is strict" * (not (self.holds or self.value))


@dataclass(frozen=True)
class Reading:
    """How one input and its outputs stand to the query."""

    holds: bool
    inputs: tuple[Fraction, ...]
    outputs: tuple[Fraction, ...]
    input_slack: Slack | None
    output_slack: Slack | None  # None if the query asks nothing of the outputs

    @property
    def slacks(self) -> str:
        both = (("input", self.input_slack), ("output", self.output_slack))
        return ", ".join(f"{kind} slack {short(slack.value)}" for kind, slack in both if slack)

    def __str__(self) -> str:
        return f"{'holds' if self.holds else 'fails'}; {self.slacks}"

    def as_result_file(self) -> str:
        return "\n".join(["sat", *assignment(self.inputs, self.outputs), ""])


@dataclass(frozen=True)
class Claims:
    """The outputs that the file states, which play no part in the verdict."""

    match: bool
    detail: str


@dataclass(frozen=True)
class Floats:
    """What becomes of the input in the model's floating-point type."""

    type: str
    representable: bool
    rounded: Reading | None  # the input rounded, and the model exact; None if it overflows
    run: Reading | None  # the model run on that input too; None if it cannot be run, or overflows
    rounded_meets_rounded_query: bool  # the same two, with the query's constants rounded as well
    run_meets_rounded_query: bool
    runtime: str

    @property
    def excuse(self) -> str | None:
        """The least rounding under which the query holds."""
        if self.rounded and self.rounded.holds:
            return f"once it is rounded to {self.type}"
        if self.run and self.run.holds:
            return f"when the model is run in {self.type}"
        if self.rounded_meets_rounded_query:
            return f"once it and the query's constants are rounded to {self.type}"
        if self.run_meets_rounded_query:
            return f"when the model is run in {self.type} and the query's constants are rounded too"
        return None


@dataclass(frozen=True)
class Repair:
    how: str
    reading: Reading  # the checker has accepted this input


@dataclass(frozen=True)
class Judgement:
    """`valid` is the checker's verdict. A malformed counterexample has a `cause` and nothing else."""

    valid: bool
    cause: str | None = None
    exact: Reading | None = None
    claims: Claims | None = None
    floats: Floats | None = None
    repair: Repair | None = None

    def __str__(self) -> str:
        lines = ["valid"] if self.valid else ["invalid", str(self.cause)]
        return "\n".join(lines + [f"{label + ':':18}{text}" for label, text in self._facts()])

    def _facts(self) -> list[tuple[str, object]]:
        if not (self.exact and self.claims and (floats := self.floats)):
            return []
        facts: list[tuple[str, object]] = [
            ("input slack", self.exact.input_slack),
            ("output slack", self.exact.output_slack or "the query asks nothing of the outputs"),
            ("claimed outputs", self.claims.detail),
            (f"{floats.type} input", "the same" if floats.representable else floats.rounded or "overflows"),
            (f"{floats.type} run", f"{floats.run or 'no finite result'} (by {floats.runtime})"),
        ]
        loosely = floats.rounded_meets_rounded_query, floats.run_meets_rounded_query
        if loosely != tuple(bool(reading and reading.holds) for reading in (floats.rounded, floats.run)):
            first, second = ("holds" if each else "fails" for each in loosely)
            words = f"with its constants rounded too, that input {first} and that run {second}"
            facts.append((f"{floats.type} query", words))
        if self.repair:
            facts.append(("repair", f"valid once {self.repair.how}; {self.repair.reading.slacks}"))
        elif not self.valid:
            facts.append(("repair", "none by clamping or rounding"))
        return facts

    def as_json(self) -> str:
        return json.dumps(asdict(self), default=fraction)

    def summary(self) -> dict[str, Any]:
        """As in `as_json`, but without the points."""
        data: dict[str, Any] = asdict(
            self, dict_factory=lambda fields: {k: v for k, v in fields if k not in ("inputs", "outputs")}
        )
        return data


def short(value: Fraction) -> str:
    """Four digits, at any size."""
    return f"{Context(prec=4).divide(value.numerator, value.denominator):g}"
