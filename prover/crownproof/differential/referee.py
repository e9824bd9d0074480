"""Judges counterexamples to one query on one model. It needs no torch."""

import gzip
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from flint import fmpq

from crownproof_check import files, limits
from crownproof_check.certificate import Certificate, Numbers, Step
from crownproof_check.check import File, check, check_witness
from crownproof_check.errors import InputError, InvalidCertificate
from crownproof_check.exact import Array, Exact
from crownproof_check.network import HALF
from crownproof_check.problem import read_problem
from crownproof_check.query import Constraint
from crownproof_check.receipt import describe_atom

from ..doubles import to_float, to_fraction, to_rational
from ..scratch import publish, scratch_folder, spare_inputs, write_whole
from .assignments import Malformed, read_assignment
from .execution import Execution
from .judgement import Claims, Floats, Judgement, Reading, Repair, Slack, short
from .slacks import Margin, best_branch, in_its_input_set, nearest

ABSOLUTE, RELATIVE = Fraction(1, 10**4), Fraction(1, 10**3)  # within which a claimed output matches

Point = list[fmpq]
Sides = dict[tuple[int, bool], tuple[fmpq, bool]]  # for (input, from above): the bound, and if it is strict


def judge_witness(
    file: File, *, network: File, query: File, proof: File | None = None, repair: File | None = None
) -> Judgement:
    """Judge the input in another tool's counterexample `file`, in exact arithmetic.

    If it is valid, or a repair is, that input's certificate is kept at `proof`, and the input itself
    at `repair`, in the competition's layout. Raises `InputError` if the model or query cannot be used.
    """
    sources = [Path(file), Path(network), Path(query)]
    referee = Referee(Path(network), Path(query))
    sources += [Path(network).parent / name for name in referee.network.external]
    proof, repair = (None if target is None else Path(target) for target in (proof, repair))
    spare_inputs(proof, sources)
    spare_inputs(repair, sources, "repair")
    try:
        judgement = referee.judge(read_text(Path(file)))
    except files.Unreadable as error:
        return Judgement(False, f"malformed: {str(error).removeprefix(f'{Path(file)}: ')}")
    if accepted := accepted_input(judgement):
        if proof:
            referee.certify(accepted, proof)
        if repair:
            write_whole(repair, _packed(accepted.as_result_file().encode(), repair), "repair")
    return judgement


def read_text(path: Path) -> str:
    return bytes(files.content(path, limits.QUERY_BYTES)).decode("utf-8-sig", errors="replace")


def accepted_input(judgement: Judgement) -> Reading | None:
    return judgement.exact if judgement.valid else judgement.repair.reading if judgement.repair else None


class Referee:
    def __init__(self, network: Path, query: Path) -> None:
        self.paths = network, query
        self.network, self.query = read_problem(query, network)
        if self.query.version == 2 and not self._is_plain():
            raise InputError(
                f"{query}: of VNN-LIB 2.0, this needs a `real` query on one network, with no hidden node, "
                "no input that has an initialiser, no product of variables and no equation of two inputs"
            )

    def _is_plain(self) -> bool:
        """Whether the first layer is the model's input as a runtime takes it, and the last its output."""
        inputs = [each for each in self.query.tensors if each.role == "input"]
        return (
            self.network.arithmetic == "real"
            and [list(each.shape) for each in inputs] == self.execution.shapes
            and sum(len(each.at) for each in inputs) == self.network.layers[0].size
            and len(self.query.outputs) == self.network.layers[-1].size
        )

    @cached_property
    def execution(self) -> Execution:
        return Execution(self.paths[0])

    def judge(self, text: str) -> Judgement:
        try:
            given = read_assignment(text, self.network.layers[0].size, self.network.layers[-1].size)
        except Malformed as error:
            return Judgement(False, f"malformed: {error}")
        exact, cause = self.checked(given.inputs)
        if not exact.holds and self._may_hold(given.inputs):
            raise InputError(
                f"{self.paths[0]}: its outputs can only be enclosed, and at this input the query may hold in "
                "one part of the enclosure and fail in another"
            )
        floats = self._floats(given.inputs, exact)
        repair = None if exact.holds else next(self._repairs(given.inputs, exact), None)
        return Judgement(exact.holds, cause, exact, _claims(given.outputs, exact, floats), floats, repair)

    def firm(self, inputs: Sequence[Fraction]) -> Reading | None:
        """A valid input at or beside this valid one, which also meets the query in floating point.

        Its entries are floats, except where the query's box is too narrow to hold one.
        """
        point = _rationals(inputs)
        sides = next(self._boxes(point, self.checked(point)[0]))
        if (near := self._inward(point, sides)) is None:
            return None
        for (index, above), side in sides.items():
            if _beyond(near[index], above, *side):
                near[index] = point[index]
        reading = self.checked(near)[0]
        floats = self._floats(near, reading)
        slack = floats.run and floats.run.output_slack
        in_floats = floats.run_meets_rounded_query and (slack is None or slack.holds)
        return reading if reading.holds and in_floats else None

    def certify(self, reading: Reading, target: Path) -> None:
        certificate = Certificate[list[Step]](
            format="crownproof", version=1, claim="sat", network=self.network.digest,
            external=self.network.external, query=self.query.digest,
            point=Numbers(values=[str(value) for value in _rationals(reading.inputs)]), steps=[],
        )  # fmt: skip
        with scratch_folder(target) as folder:
            (folder / "draft").write_bytes(_packed(msgspec.json.encode(certificate) + b"\n", target))
            check(folder / "draft", network=self.paths[0], query=self.paths[1], expect="sat")
            publish(folder / "draft", target)

    def checked(self, point: Point) -> tuple[Reading, str | None]:
        """The checker's verdict, and its cause if it refuses the point."""
        try:
            return self._reading(point, check_witness(self.network, self.query, Exact.of(point)), True), None
        except InvalidCertificate as refusal:
            low, high = self._enclosure(point)
            return self._reading(point, ((low + high) * HALF).rationals(), False), refusal.detail

    def _enclosure(self, point: Point) -> tuple[Exact, Exact]:
        if self.network.piecewise_linear:
            return (outputs := self.network.evaluate(Exact.of(point))), outputs
        try:
            return self.network.enclose(Exact.of(point))
        except InvalidCertificate as refusal:
            raise InputError(f"{self.paths[0]}: it has no value at this input: {refusal.detail}") from None

    def _may_hold(self, point: Point) -> bool:
        """Whether the query holds if each atom is judged at its best corner of the enclosure."""
        if self.network.piecewise_linear:
            return False
        low, high = ({0: point, self.network.output: end.rationals()} for end in self._enclosure(point))
        return self.query.holds(lambda atom: atom.holds(high, low))

    def _reading(self, point: Point, outputs: Point, holds: bool) -> Reading:
        def slack(margin: Margin | None) -> Slack | None:
            if margin is None:
                return None
            atom = describe_atom(self.query.atoms[margin.number], self.query)
            return Slack(to_fraction(margin.value), margin.holds, atom)

        branch = best_branch(self.query, {0: point, self.network.output: outputs}, in_its_input_set)
        inputs, results = (tuple(map(to_fraction, values)) for values in (point, outputs))
        return Reading(holds, inputs, results, slack(branch.inputs), slack(branch.outputs))

    def _floats(self, point: Point, exact: Reading) -> Floats:
        near = self._round(point)
        inputs, rounded, run = _exactly(near), None, None
        if inputs:
            rounded = exact if inputs == point else self.checked(inputs)[0]
            tensors = self.execution.run(near) or [np.array(np.nan)]
            if outputs := _exactly(np.concatenate([tensor.ravel() for tensor in tensors])):
                values = {0: inputs, self.network.output: outputs}
                run = self._reading(inputs, outputs, self.query.holds(lambda atom: atom.holds(values)))
        loosely = self._meets_rounded_query(rounded), self._meets_rounded_query(run)
        runtime = self.execution.runtime or "no runtime"
        return Floats(self.execution.type.name, inputs == point, rounded, run, *loosely, runtime)

    def _meets_rounded_query(self, reading: Reading | None) -> bool:
        if reading is None:
            return False
        values = {0: _rationals(reading.inputs), self.network.output: _rationals(reading.outputs)}
        return self.query.holds(lambda atom: self._rounded_atom(atom).holds(values))

    def _round(self, values: Point) -> Array:
        """To doubles and then to the model's type, as tools read decimals."""
        with np.errstate(over="ignore"):
            return np.array(list(map(to_float, values))).astype(self.execution.type)

    def _rounded_atom(self, atom: Constraint) -> Constraint:
        if not (rounded := _exactly(self._round([atom.constant, *atom.terms.values()]))):
            return atom
        return Constraint(dict(zip(atom.terms, rounded[1:], strict=True)), rounded[0], atom.strict, atom.ball)

    def _boxes(self, point: Point, exact: Reading) -> Iterator[Sides]:
        """Of the disjuncts whose input set holds the point, and of those that it misses least."""
        values = {0: point, self.network.output: _rationals(exact.outputs)}
        for rank in (in_its_input_set, nearest):
            sides: Sides = {}
            for atom in (self.query.atoms[n] for n in best_branch(self.query, values, rank).atoms):
                if side := atom.box_side():
                    old, new = sides.get(side[:2]), (side[2], atom.strict)
                    if old is None or _beyond(old[0], side[1], *new):
                        sides[side[:2]] = new
            yield sides

    def _repairs(self, point: Point, exact: Reading) -> Iterator[Repair]:
        tried = [point]
        for sides in self._boxes(point, exact):
            clamped = list(point)
            for (index, above), (bound, strict) in sides.items():
                if _beyond(clamped[index], above, bound, strict):
                    clamped[index] = bound + (sides[index, not above][0] - bound) / 2**40 * int(strict)
            rounding = "clamped and " * (clamped != point) + f"rounded to {self.execution.type}"
            for how, other in (("clamped", clamped), (rounding, self._inward(clamped, sides))):
                if other and other not in tried:
                    tried.append(other)
                    if (reading := self.checked(other)[0]).holds:
                        yield Repair(how, reading)

    def _inward(self, point: Point, sides: Sides) -> Point | None:
        """The nearest floats, each moved one step if it lies outside the box."""
        near = self._round(point)
        for (index, above), side in sides.items():
            if np.isfinite(near[index]) and _beyond(to_rational(float(near[index])), above, *side):
                near[index] = np.nextafter(near[index], near.dtype.type(-np.inf if above else np.inf))
        return _exactly(near)


def _beyond(value: fmpq, above: bool, bound: fmpq, strict: bool) -> bool:
    return strict if value == bound else (value > bound) == above


def _claims(claimed: dict[int, fmpq | None], exact: Reading, floats: Floats) -> Claims:
    count = len(exact.outputs)
    if not claimed:
        return Claims(False, "none are given")
    if set(claimed) != set(range(count)):
        given = f"{len(claimed)} given, up to Y_{max(claimed)}"
        return Claims(False, f"do not match; {given}, and the model has {count}")
    stated = [to_fraction(value) for index in range(count) if (value := claimed[index]) is not None]
    if len(stated) < count:
        index = min(index for index in claimed if claimed[index] is None)
        return Claims(False, f"do not match; Y_{index} is not one finite number")

    def close(reading: Reading | None) -> bool:
        return reading is not None and all(
            abs(a - b) <= ABSOLUTE + RELATIVE * abs(b) for a, b in zip(stated, reading.outputs, strict=True)
        )

    gap, index = max((abs(a - b), i) for i, (a, b) in enumerate(zip(stated, exact.outputs, strict=True)))
    detail = f"Y_{index} is {short(gap)} from its exact value" if gap else "they are exact"
    if close(exact):
        return Claims(True, f"match; {detail}")
    if close(floats.run):
        return Claims(True, f"match the {floats.type} run; {detail}")
    return Claims(False, f"do not match; {detail}")


def _exactly(values: Array) -> Point | None:
    return list(map(to_rational, values.tolist())) if np.isfinite(values).all() else None


def _rationals(values: Sequence[Fraction]) -> Point:
    return [fmpq(value.numerator, value.denominator) for value in values]


def _packed(data: bytes, target: Path) -> bytes:
    return gzip.compress(data) if target.suffix == ".gz" else data
