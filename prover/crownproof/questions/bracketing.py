"""`radius`: brackets the distance from an input to the nearest one that loses its class."""

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

from flint import fmpq

from crownproof_check.certificate import read_certificate
from crownproof_check.check import check_certificate
from crownproof_check.errors import InputError
from crownproof_check.exact import Exact, maximum, minimum
from crownproof_check.manifest import Entry
from crownproof_check.operators import from_floats
from crownproof_check.rules import Rules
from crownproof_check.statistics.decimals import down, up
from crownproof_check.vnnlib import Reader

from ..api import Device, check_options
from ..bundle import Bundle, open_bundle
from ..campaign.attempt import PRELOAD, attempt
from ..campaign.executor import Executor, Input, Task, open_executor
from ..clock import Clock, OutOfTime
from ..doubles import to_floats, to_fraction
from ..exporting import Example, Model
from ..isolation import GRACE_SECONDS
from ..proof_file import write_certificate
from ..reading import flat_query
from ..result import Result
from ..statistics.data import Data
from ..statistics.numbers import Number, exact, positive, whole
from .classifier import Classifier, Threat
from .defaults import RADIUS_SHARE, TIMEOUT
from .robustness import witness_in
from .samples import read_samples

FIRST_TRY, STRIDE = fmpq(1, 64), 4  # a share of the inputs' range; and the factor until both ends are known
FARTHEST = 2**64  # times the first try; no larger radius is tried
FIRST_SLICE, MOST_SLICE = 1 / 16, 4.0  # a try's first limit: this share of the timeout, or so many seconds
HALVINGS = 16  # of the way from the input to a counterexample


@dataclass(frozen=True)
class End:
    """A radius with its accepted certificate. The files have paths if a folder was given."""

    radius: fmpq
    query: Path
    proof: Path


@dataclass(frozen=True)
class Bracket:
    """The class holds up to `lower`, and fails at the counterexample, which is within `upper`."""

    lower: Fraction | None  # None if not even the input itself is shown to have the class
    upper: Fraction | None  # None if no counterexample is known
    label: int
    converged: bool  # the ends are within the tolerance, or the class holds on the whole clipped range
    counterexample: tuple[Fraction, ...] | None
    tries: int
    reason: str | None  # why it has not converged
    model: Path | None  # these three if a folder was given
    queries: dict[str, Path]  # by `lower` and `upper`
    proofs: dict[str, Path]


def radius(
    network: Model, x: Data, label: Any = None, *, norm: str | float = "inf",
    clip: Sequence[Number] | None = None, tolerance: Number | None = None,
    columns: str | Sequence[str] | None = None, index: int | None = None, timeout: float | None = TIMEOUT,
    out: str | os.PathLike[str] | None = None, device: Device = "cpu", example: Example = None,
    on_progress: Callable[[Fraction | None, Fraction | None], None] | None = None,
) -> Bracket:  # fmt: skip
    """Bracket the robust radius of `x`, or of its input number `index`, to the tolerance or the timeout.

    `out` becomes a bundle with an `unsat` certificate for the lower end and a `sat` one for the upper.
    The other parameters are those of `robust`.
    """
    clock, threat = Clock(timeout), Threat.of(norm, clip)
    check_options(device, timeout)
    gap = None if tolerance is None else positive(tolerance, "the tolerance")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="crownproof-")))
        samples = read_samples(x, label, columns)
        model = Classifier(network, example, samples, folder)
        if index is None and model.count > 1:
            raise InputError(f"{samples.source}: it has {model.count} inputs; choose one with --index")
        row = whole(index or 0, "the index", 0, model.count - 1)
        threat.admit(centre := samples.point(row, model.size), f"{samples.source}: input {row}")
        bundle = None if out is None else stack.enter_context(open_bundle(out))
        search = _Bisection(
            model, threat, centre, model.labels[row] if model.labels else None, gap, folder, clock
        )
        executor = stack.enter_context(open_executor(PRELOAD, 1, None, model.path))
        reason = search.run(executor, device, on_progress or (lambda *_: None))
        kept = {} if bundle is None else search.keep(bundle, row)
    place, point = Path(out or ""), search.witness
    return Bracket(
        *search.ends, search.label, reason is None,
        None if point is None else tuple(map(to_fraction, point.rationals())), search.tries, reason,
        next((place / entry.networks[0] for entry in kept.values()), None),
        {side: place / entry.queries[0] for side, entry in kept.items()},
        {side: place / str(entry.evidence) for side, entry in kept.items()},
    )  # fmt: skip


class _Bisection:
    """Radii near the true one are the hardest. Those that run out of time are approached from both sides."""

    def __init__(
        self, model: Classifier, threat: Threat, centre: Exact, label: int | None, tolerance: fmpq | None,
        folder: Path, clock: Clock,
    ) -> None:  # fmt: skip
        self.model, self.threat, self.centre = model, threat, centre
        self.tolerance, self.folder, self.clock, self.tries = tolerance, folder, clock, 0
        self.label, self.wrong = model.judge(centre, label)
        self.lower: End | None = None
        self.upper: End | None = None
        self.witness: Exact | None = None
        self.hard: list[fmpq] = []
        size = threat.clip[1] - threat.clip[0] if threat.clip else max(abs(centre).rationals()) or fmpq(1)
        corner = Exact.of([size] * model.size)
        diameter = threat.distance(corner, Exact.zeros(model.size))
        self.first = exact(down(FIRST_TRY * diameter, 1), "the first radius")
        self.farthest = exact(up(diameter, 3), "the range") if threat.clip else FARTHEST * self.first

    @property
    def ends(self) -> tuple[Fraction | None, Fraction | None]:
        lower, upper = (None if end is None else to_fraction(end.radius) for end in (self.lower, self.upper))
        return lower, upper

    def run(
        self, executor: Executor, device: str, report: Callable[[Fraction | None, Fraction | None], None]
    ) -> str | None:
        """Returns why the bracket has not converged, if it has not."""
        if self.wrong:
            self._lower_the_upper(self.centre)
            return None
        clock = self.clock
        seconds, failure = min(FIRST_SLICE * clock.timeout, MOST_SLICE), None
        while not self._converged():
            if clock.left <= 0:
                return f"no closer within {clock.timeout:g} s"
            if self.lower and self.lower.radius >= self.farthest:
                return None if self.threat.clip else "no counterexample was found at any radius"
            if (reach := self._next()) is None:
                if failure:
                    return failure
                self.hard, seconds = [], STRIDE * seconds
                continue
            result = self._try(executor, reach, min(seconds, clock.left) if reach else clock.left, device)
            if result.verdict == "unknown":
                failure = result.reason
            report(*self.ends)
        return None

    def keep(self, bundle: Bundle, row: int) -> dict[str, Entry]:
        kept = {}
        for side, verdict, end in (("lower", "unsat", self.lower), ("upper", "sat", self.upper)):
            if end:
                name = f"input {row}, {self.threat.describe(self.label, end.radius)}"
                stem = self.folder / f"input_{row}_{side}"
                query, proof = end.query.rename(f"{stem}.vnnlib.gz"), end.proof.rename(f"{stem}.json.gz")
                kept[side] = bundle.entries[name] = Entry(
                    name=name, text=name, verdict=verdict, evidence=bundle.store(proof, "certificates"),
                    networks=[bundle.store(self.model.path, "models")],
                    queries=[bundle.store(query, "queries")],
                )  # fmt: skip
        if kept:
            bundle.write()
        return kept

    def _resolution(self, near: fmpq) -> fmpq:
        return self.tolerance or exact(RADIUS_SHARE, "the share") * near

    def _converged(self) -> bool:
        lower, upper = self.lower, self.upper
        return bool(lower and upper and upper.radius - lower.radius <= self._resolution(upper.radius))

    def _next(self) -> fmpq | None:
        """The radius to try, or None if only those are left that are near one that proved too hard."""
        if self.lower is None:
            return None if self.hard else fmpq(0)
        low, high = self.lower.radius, self.upper.radius if self.upper else None
        hard = [each for each in self.hard if low < each and (high is None or each < high)]
        top = max([low, *hard])
        if high is None and top < self.farthest and (low or not hard or len(hard) % 2):
            return min(STRIDE * top or self.first, self.farthest)
        gaps = [(low, min(hard))] if hard else []
        gaps += [] if high is None else [(max([low, *hard]), high)]
        if not gaps:
            return None
        start, end = max(gaps, key=lambda gap: gap[1] - gap[0])
        if hard and low and end - start <= max(self._resolution(end) / 2, (max(hard) - min(hard)) / 16):
            return None
        return _shortest((start + end) / 2 if start else end / STRIDE, (end - start) / 16)

    def _try(self, executor: Executor, reach: fmpq, seconds: float, device: str) -> Result:
        query, proof = self._files(reach)
        inputs = [Input(self.model.path), Input(query)]
        task = Task(partial(attempt, seconds, device, [""], "real"), inputs, seconds + GRACE_SECONDS)
        self.tries += 1
        for done in executor.run([task], self.folder):
            if done is None:
                if self.clock.left < -GRACE_SECONDS:  # a task's own limit starts only once torch has loaded
                    return Result("timed-out")
            elif isinstance(result := done.value, Result) and result.verdict in ("sat", "unsat"):
                done.output.rename(proof)
        if isinstance(result, InputError):
            raise result
        if not isinstance(result, Result):
            result = (
                Result("timed-out")
                if isinstance(result, OutOfTime)
                else Result("unknown", reason=str(result))
            )
        if result.verdict == "unsat":
            if self.lower:
                self.lower.proof.unlink()
            self.lower = End(reach, query, proof)
        elif result.verdict == "sat":
            self.upper, self.witness = End(reach, query, proof), witness_in(proof)
            if self.clock.left > 0:
                self._lower_the_upper(self._nearer(self.witness))
        else:
            self.hard.append(reach)
        return result

    def _files(self, reach: fmpq) -> tuple[Path, Path]:
        """A new query for this radius, and the place for its certificate."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        query = folder / "query.vnnlib.gz"
        self.threat.write_query(query, self.centre, self.label, self.model.classes, reach)
        return query, folder / "proof.json.gz"

    def _nearer(self, witness: Exact) -> Exact:
        """A counterexample on the way from the input to this one, of float32 entries if there is one."""
        start, way, near, far = to_floats(self.centre), to_floats(witness - self.centre), 0.0, 1.0
        reach = self.threat.distance(witness, self.centre)
        if self.lower and reach:
            near = float(to_fraction(self.lower.radius / reach))
        for _ in range(HALVINGS):
            if self.clock.left <= 0 or (far - near) * 4 < to_fraction(self._resolution(reach) / (reach or 1)):
                break
            point = from_floats((start + (middle := (near + far) / 2) * way).astype("float32")).offset
            if clip := self.threat.clip:
                point = minimum(maximum(point, Exact.of([clip[0]])), Exact.of([clip[1]]))
            if self.model.judge(point, self.label)[1]:
                witness, far = point, middle
            else:
                near = middle
        return witness

    def _lower_the_upper(self, witness: Exact) -> None:
        """Have the checker accept a counterexample for its own distance."""
        distance = self.threat.distance(witness, self.centre)
        room = self._resolution(distance) / 32
        reach = _shortest(distance + room, room) if distance else distance
        if self.upper and reach >= self.upper.radius:
            return
        (query, proof), network = self._files(reach), self.model.network
        question = flat_query(Reader(query, None), network)
        write_certificate(proof, Rules(network, question), "sat", witness, [])
        check_certificate(read_certificate(proof), network, question, "sat", range(1), 1, False)
        self.upper, self.witness = End(reach, query, proof), witness


def _shortest(value: fmpq, room: fmpq) -> fmpq:
    """The decimal with the fewest digits that is less than `room` below the positive value."""
    digits = 1
    while value - (short := exact(down(value, digits), "a radius")) >= room:
        digits += 1
    return short
