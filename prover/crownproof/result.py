"""What `verify` returns."""

from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from crownproof_check.receipt import Receipt

Verdict = Literal["sat", "unsat", "unknown", "timed-out"]


@dataclass(frozen=True)
class Progress:
    """Where the search stands. These are floating-point estimates: nothing here is checked."""

    phase: Literal["searching", "checking"] = "searching"
    closed: float = 0.0  # share of the proof tree, each split halving its node's
    domains: int = 0  # bounded so far
    open: int = 0
    bound: float | None = None  # the worst open domain's; it closes once this is positive
    seconds: float = 0.0


@dataclass(frozen=True)
class Tensor:
    """The value of a tensor that the query declares."""

    role: str  # input, initialized, hidden or output
    shape: tuple[int, ...]
    values: tuple[Fraction, ...]  # in row-major order


@dataclass(frozen=True)
class Witness:
    """An input that satisfies the query, and the outputs there: the declared tensors, one after another."""

    inputs: tuple[Fraction, ...]
    outputs: tuple[Fraction, ...]
    is_float32: bool  # every input is a float32 number
    holds_in_float32: bool  # and the query is also met when the prover runs the model in float32
    outputs_exact: bool = True  # or else they lie in an enclosure, throughout which the query holds
    arithmetic: str = "real"  # in float32, exact outputs are those of the run from left to right
    every_order: bool = False  # in float32, it holds whatever the order of summation
    tensors: dict[str, Tensor] = field(default_factory=dict, hash=False)  # by name; X and Y in VNN-LIB 1.0
    version: int = 1  # of VNN-LIB


@dataclass(frozen=True)
class Result:
    """`sat` and `unsat` have been accepted by the checker, and come with its receipt."""

    verdict: Verdict
    progress: Progress = Progress()
    search_seconds: float = 0.0
    check_seconds: float = 0.0
    receipt: "Receipt | None" = None
    witness: Witness | None = None
    vacuous: bool = False  # `unsat` because the query's input set is empty
    proof: Path | None = None
    reason: str | None = None  # why the verdict is `unknown`
    refusals: tuple[str, ...] = ()  # of earlier certificates, after which the search ran again more carefully
    startup_seconds: float = 0.0  # the part of `search_seconds` in which libraries loaded
    models: dict[str, Path] = field(default_factory=dict)  # the files that `proof` is about, by name
