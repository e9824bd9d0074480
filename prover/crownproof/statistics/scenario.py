"""The scenario approach: a linear program with sampled constraints, and the risk of its design."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from flint import fmpq

from crownproof_check.errors import InputError
from crownproof_check.exact import Mask
from crownproof_check.statistics import scenario as rules
from crownproof_check.statistics.evidence import Evidence
from crownproof_check.statistics.records import Row, Scenario
from crownproof_check.statistics.scenario import FIXED, Program
from crownproof_check.statistics.table import Table

from ..doubles import to_fraction
from .claim import HEAD, Claim, NoClaim, checked
from .data import Data, table_of
from .expressions import objective_of, rows_of
from .numbers import Number, float_up, least_decimal, level, spell, whole
from .samples import scenario_samples
from .vertices import Solver, Vertex

DIGITS = 6
Objective = str | Sequence[Number]


@dataclass(frozen=True)
class Design(Claim):
    """The guarantee is for these exact numbers."""

    design: dict[str, Fraction]
    value: Fraction  # of the objective, as it was given
    epsilon: float  # the chance of breaking a new sample; rounded up
    active: list[int]  # samples that are met with equality, numbered from 0 in order of first appearance
    discarded: list[int]

    @property
    def answer(self) -> str:
        assert isinstance(self.checked.record, Scenario)
        return self.checked.record.epsilon


def scenario(
    data: Data, *, beta: Number, minimise: Objective | None = None, maximise: Objective | None = None,
    subject_to: str | Sequence[str | tuple[Sequence[Number], Number]] = (), epsilon: Number | None = None,
    discard: int = 0, wait_and_judge: bool = False,
) -> Design:  # fmt: skip
    """Optimise over sampled constraints a . x <= bound, and bound the chance of breaking a new sample.

    `data` has a column for each variable, "bound", and "sample" if a sample has several rows; or it is a
    matrix whose last column is the bound. Without `epsilon`, the least that holds with confidence 1 - beta is
    found. Ties go to the lexicographically least design.
    Raises `NoClaim` if a condition of the theorem fails.
    """
    if (minimise is None) == (maximise is None):
        raise InputError("give one objective, to minimise or to maximise")
    if whole(discard, "the number to discard", 0) and wait_and_judge:
        raise InputError("wait-and-judge has no guarantee with discarded samples")
    doubt, wanted, table = (
        level(beta, "beta"),
        None if epsilon is None else level(epsilon, "epsilon"),
        table_of(data),
    )
    variables, sign = rules.columns_of(table)[0], 1 if maximise is None else -1
    given = next(each for each in (minimise, maximise) if each is not None)
    objective = [sign * c for c in objective_of(given, variables)]
    constraints = [subject_to] if isinstance(subject_to, str) else subject_to
    forms = [form for each in constraints for form in rows_of(each, variables)]
    fixed = [Row(list(map(spell, form[:-1])), spell(-form[-1])) for form in forms]
    program = rules.read_program(table, fixed)
    _refuse_unnamed_samples(table)

    risk = None if wait_and_judge else _a_priori_risk(program, discard, wanted, doubt)
    vertex = _optimum(program, objective, discard)
    broken = program.owning(vertex.broken)
    active = sorted(program.owning(~vertex.broken & ~vertex.slack) - broken - {FIXED})
    if risk is None:
        risk = _judged_risk(program.samples, len(active), wanted, doubt)
    record = Scenario(
        **HEAD, data=table.digest, objective=list(map(spell, objective)), fixed=fixed,
        method="wait-and-judge" if wait_and_judge else "a-priori", samples=program.samples, discarded=discard,
        epsilon=spell(risk), beta=spell(doubt), design=list(map(spell, vertex.design)), basis=vertex.basis,
        duals=list(map(spell, vertex.duals)),
    )  # fmt: skip
    design = dict(zip(variables, map(to_fraction, vertex.design), strict=True))
    value = sign * to_fraction(sum((c * x for c, x in zip(objective, vertex.design, strict=True)), fmpq(0)))
    return Design(checked(record, Evidence([table])), design, value, float_up(risk), active, sorted(broken))


def _refuse_unnamed_samples(table: Table) -> None:
    """A data frame's index has no name. If it repeats, it tells which rows are one sample."""
    first = table.columns[0]
    if (
        len(table.names) < len(table.columns)
        and rules.columns_of(table)[2] is None
        and 1 < len(set(first)) < len(first)
    ):
        raise InputError(f"{table.source}: a column has no name; if it numbers the samples, name it `sample`")


def _a_priori_risk(program: Program, discard: int, wanted: fmpq | None, beta: fmpq) -> fmpq:
    samples, dimension = program.samples, len(program.variables)
    counts = (
        f"{samples} samples are too few for {dimension} variable(s)"
        + f" and {discard} discarded" * bool(discard)
    )

    def holds(epsilon: fmpq) -> bool:
        return samples >= dimension + discard and rules.a_priori(samples, dimension, discard, epsilon, beta)

    if wanted is None:
        if (least := least_decimal(holds, DIGITS)) == 1:
            raise NoClaim(f"{counts}: no epsilon below 1 holds")
        return least
    if not holds(wanted):
        needed = scenario_samples(
            epsilon=spell(wanted), beta=spell(beta), dimension=dimension, discard=discard
        )
        raise NoClaim(f"{counts}: this epsilon and beta need {needed}")
    return wanted


def _judged_risk(samples: int, active: int, wanted: fmpq | None, beta: fmpq) -> fmpq:
    least = least_decimal(lambda epsilon: rules.wait_and_judge(samples, active, epsilon, beta), DIGITS)
    if least == 1 or not (wanted is None or rules.wait_and_judge(samples, active, wanted, beta)):
        raise NoClaim(
            f"{active} of the {samples} samples are active, which gives only epsilon {spell(least)}"
        )
    return least if wanted is None else wanted


def _optimum(program: Program, objective: list[fmpq], discard: int) -> Vertex:
    """Floats choose the samples to discard. Exact solves confirm the choice, or go on from it."""
    solver, removed = Solver(program, objective), set[int]()
    if discard:
        _discard(program, solver.guess, removed, discard)
    vertex = _discard(program, solver.solve, removed, discard)
    if vertex is None or len(program.owning(vertex.broken)) != discard:
        raise NoClaim(
            f"found no {discard} samples to discard that the design then breaks, as the theorem asks; "
            "tied samples or fixed constraints hold it in place"
        )
    return vertex


def _discard(
    program: Program, solve: Callable[[Mask], Vertex | None], removed: set[int], count: int
) -> Vertex | None:
    """Remove the dearest sample again and again. One that the design then clears is put back."""
    for _ in range(10 * count + 10):
        if (vertex := solve(~np.isin(program.owners, list(removed)))) is None:
            return None
        removed &= program.owning(~vertex.slack)
        prices = [
            (dual, int(program.owners[row])) for row, dual in zip(vertex.basis, vertex.duals, strict=True)
        ]
        candidates = [each for each in prices if each[1] != FIXED]
        if len(removed) == count or not candidates:
            return vertex
        removed.add(max(candidates)[1])
    return None
