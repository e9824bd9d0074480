"""`bounds`, the Python entry point. It loads torch only once it needs it."""

import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, get_args

from ..api import FRONTIER_BYTES, Arithmetic, Device, check_options
from ..checker_process import CheckerProcess
from ..clock import Clock
from ..exporting import Example, Models, keep_exported, model_files
from ..isolation import answer_here, answer_in_subprocess
from ..request import Request
from ..result import Progress, Result
from ..scratch import publish, scratch_folder
from .defaults import TIMEOUT, TOLERANCE, Method

if TYPE_CHECKING:
    from crownproof_check.receipt import Receipt

    from ..statistics.numbers import Number


@dataclass(frozen=True)
class Bounds:
    """`lower` and `upper` are decimals that the checker has accepted. They are empty unless `bounded`."""

    status: Literal["bounded", "vacuous", "timed-out", "unknown"]
    lower: tuple[Fraction, ...] = ()
    upper: tuple[Fraction, ...] = ()
    method: Method | None = None  # that gave them; `bab` falls back on an earlier one
    gap: Fraction | None = None  # `bab`: the most by which a bound lies beyond the outputs that were seen
    converged: bool = False  # the method ran to its end; for `bab`, the gap is within the tolerance
    reason: str | None = None  # why it has not
    receipt: "Receipt | None" = None
    proof: Path | None = None
    models: dict[str, Path] | None = None  # with a proof: the files that it is about
    seconds: float = 0.0


@dataclass(frozen=True)
class BoundsRequest(Request):
    method: Method = "crown"
    tolerance: "Number" = TOLERANCE
    claim: ClassVar[str] = "bounds"

    def answer(self, checker: CheckerProcess, on_progress: Callable[[Progress], None]) -> Result:
        from .stages import answer

        return answer(self, checker, on_progress)

    def keep(self, accepted: Bounds) -> None:
        """Set the draft aside with what it shows, where both outlast a search that has to be killed."""
        proof = self.draft.rename(self.draft.with_name(f"{accepted.method}-{self.draft.name}"))
        (note := self.draft.with_name("note")).write_bytes(pickle.dumps(replace(accepted, proof=proof)))
        note.replace(self.draft.with_name("kept"))

    def kept(self) -> Bounds | None:
        note = self.draft.with_name("kept")
        return pickle.loads(note.read_bytes()) if note.exists() else None


def bounds(
    query: str | os.PathLike[str], *, network: Models, method: Method = "alpha-crown",
    tolerance: "Number | None" = None, example: Example = None, arithmetic: Arithmetic | None = None,
    timeout: float | None = None, proof: str | os.PathLike[str] | None = None, device: Device = "auto",
    isolate: bool | None = None, on_progress: Callable[[Progress], None] | None = None,
) -> Bounds:  # fmt: skip
    """Bound each output over the query's input set. The query's atoms on outputs are ignored.

    `bab` stops when each bound is within `tolerance` of an output that it has seen, or in time to have its
    best bounds checked within `timeout`, which is 60 s for it by default. The other parameters are those of
    `verify`. Raises `InputError` for a file that cannot be used.
    """
    clock = Clock(TIMEOUT if timeout is None and method == "bab" else timeout)
    check_options(device, timeout)
    if method not in get_args(Method):
        raise ValueError(f"method must be one of {get_args(Method)}, not {method!r}")
    if tolerance is not None:
        _check_tolerance(tolerance, method)
    target = None if proof is None else Path(proof)
    with scratch_folder(target) as folder:
        draft = folder / ("proof.json.gz" if target and target.suffix == ".gz" else "proof.json")
        models = model_files(network, folder, example, Path(query))
        request = BoundsRequest(
            Path(query), models, target, draft, device, True, False, FRONTIER_BYTES, clock, arithmetic,
            method, tolerance or TOLERANCE,
        )  # fmt: skip
        isolated = timeout is not None if isolate is None else isolate
        result = (answer_in_subprocess if isolated else answer_here)(request, on_progress or (lambda _: None))
        why = result.reason or f"the time limit of {clock.timeout:g} s was reached"
        if (found := request.kept()) is None:
            status: Literal["timed-out", "unknown"] = "unknown" if result.reason else "timed-out"
            return Bounds(status, reason=why, seconds=clock.elapsed)
        if target and found.proof:
            found = replace(found, models=keep_exported(models, folder, target))
            publish(Path(str(found.proof)), target)
    reason = None if found.converged else found.reason or why
    return replace(found, reason=reason, proof=target, seconds=clock.elapsed)


def _check_tolerance(tolerance: "Number", method: Method) -> None:
    from crownproof_check.errors import InputError

    from ..statistics.numbers import positive

    positive(tolerance, "the tolerance")
    if method != "bab":
        raise InputError(f"a tolerance is for the method bab, not for {method}")
