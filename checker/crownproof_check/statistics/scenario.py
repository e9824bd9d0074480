"""The scenario approach, for linear programs."""

from dataclasses import dataclass

import numpy as np
from flint import arb, fmpq, fmpq_mat, fmpz

from ..exact import Exact, Index, Mask, concatenate
from .decimals import down, near
from .evidence import Evidence
from .guarantee import BEFOREHAND, Finding, chance
from .records import Row, Scenario, level, need, number
from .table import Table
from .tails import at_most, binomial, binomial_at_most, exactly

SAMPLE_NAMES = ("sample", "scenario", "id")
FIXED = -1


@dataclass(frozen=True)
class Program:
    """Each of `rows` is a constraint a . x <= b, as (a, b). `owners` has its sample's number, or FIXED."""

    variables: list[str]
    rows: Exact
    owners: Index

    @property
    def samples(self) -> int:
        return int(self.owners.max()) + 1

    def excess(self, design: list[fmpq]) -> Exact:
        """A positive multiple of a . x - b, for each row."""
        whole, _ = fmpq_mat([[*design, -1]]).numer_denom()
        return Exact(self.rows.num.astype(object) @ np.array(list(map(int, whole.entries())), dtype=object))

    def owning(self, rows: Mask) -> set[int]:
        return set(self.owners[rows].tolist())

    def matrix(self, rows: list[int]) -> fmpq_mat:
        return fmpq_mat(len(rows), len(self.variables), self.rows[rows, :-1].rationals())


def columns_of(table: Table) -> tuple[list[str], str, str | None]:
    """The variables, the bound and the sample. Every column that is neither of the last two is a variable."""
    samples, bound = (
        [name for name in SAMPLE_NAMES if name in table],
        "bound" if table.headed else table.names[-1],
    )
    variables = [name for name in table.names if name not in (*samples, bound)]
    with table.faults():
        if len(samples) > 1 or not variables or bound not in table:
            raise ValueError(
                "it needs a column for each variable, a column `bound`, and at most one for `sample`"
            )
    return variables, bound, samples[0] if samples else None


def read_program(table: Table, fixed: list[Row]) -> Program:
    variables, bound, sample = columns_of(table)
    fits = all(len(row.coefficients) == len(variables) for row in fixed)
    need(fits, "scenario.shape", f"the table has {len(variables)} variable(s)")
    owners = np.arange(len(table))
    for place, rows in enumerate(table.groups(sample).values() if sample else ()):
        owners[rows] = place
    known = [Exact.of([*map(number, row.coefficients), number(row.bound)]).reshape(1, -1) for row in fixed]
    sampled = table.numbers([*variables, bound]).transpose()
    return Program(variables, concatenate([*known, sampled]), np.append(np.full(len(fixed), FIXED), owners))


def a_priori(samples: int, dimension: int, discarded: int, epsilon: fmpq, beta: fmpq) -> bool:
    j = discarded + dimension - 1
    return binomial_at_most(j, samples, epsilon, beta / fmpz.bin_uiui(j, discarded))


def wait_and_judge(samples: int, active: int, epsilon: fmpq, beta: fmpq) -> bool:
    n, k = samples + 1, active + 1
    return at_most(lambda: (k * exactly(k, n, epsilon), beta * binomial(n - k, n, 1 - epsilon)))


def check_scenario(record: Scenario, evidence: Evidence) -> Finding:
    table, epsilon, beta = (
        evidence.table(record.data),
        level(record.epsilon, "epsilon"),
        level(record.beta, "beta"),
    )
    program, discarded = read_program(table, record.fixed), record.discarded
    samples, dimension = program.samples, len(program.variables)
    fits = {len(record.objective), len(record.design), len(record.basis), len(record.duals)} == {dimension}
    fits &= all(row < len(program.rows) for row in record.basis)
    need(fits, "scenario.shape", f"the program has {dimension} variable(s) and {len(program.rows)} row(s)")
    need(record.samples == samples, "samples", f"there are {samples} samples, not {record.samples}")

    objective, design = list(map(number, record.objective)), list(map(number, record.design))
    excess = program.excess(design)
    broken, tight = program.owning(excess.positive()), ~excess.positive() & ~excess.negative()
    need(FIXED not in broken, "scenario.feasible", "the design breaks a fixed constraint")
    need(
        len(broken) == discarded,
        "scenario.feasible",
        f"the design breaks {len(broken)} sample(s), not {discarded}",
    )
    usable = tight[record.basis].all() and broken.isdisjoint(program.owners[record.basis].tolist())
    need(usable, "scenario.basis", "each row of the basis must be tight, and belong to no discarded sample")
    _check_optimal(program.matrix(record.basis), objective, list(map(number, record.duals)))

    active = len(program.owning(tight) - {FIXED})
    assumptions = [
        "All samples, old and new, are independent draws from one distribution.",
        BEFOREHAND,
        "So were the objective, the fixed constraints, the variables' order and the number to discard.",
    ]
    if record.method == "a-priori":
        holds = a_priori(samples, dimension, discarded, epsilon, beta)
        assumptions.append("Any draw of samples would have left the program feasible.")
        assumptions.append(
            f"  Without that, the confidence is {_confidence_anyway(samples, dimension, discarded, epsilon)}."
        )
    else:
        need(not discarded, "scenario.feasible", "wait-and-judge discards no sample")
        holds = wait_and_judge(samples, active, epsilon, beta)
    counts = f"{samples:,} samples, {dimension} variable(s), {active} active and {discarded} discarded"
    need(holds, "scenario.tail", f"{counts} do not give epsilon {near(epsilon)} with beta {near(beta)}")

    value = sum((c * x for c, x in zip(objective, design, strict=True)), fmpq(0))
    computed = [f"{record.method}: {counts}", f"minimise {_form(record.objective, program)}: {near(value)}"]
    computed += [
        f"subject to {_form(row.coefficients, program)} <= {near(number(row.bound))}" for row in record.fixed
    ]
    computed += [f"{name!r} = {near(x)}" for name, x in zip(program.variables, design, strict=True)]
    guarantee = chance(epsilon, beta, "the record's exact design meets all constraints of a new sample")
    random = ["The confidence is over the table's samples; the probability is over the new one alone."]
    return Finding(epsilon, beta, [guarantee], random, assumptions, computed, [table.describe(table.names)])


def _check_optimal(basis: fmpq_mat, objective: list[fmpq], duals: list[fmpq]) -> None:
    """Leaving a row of the basis raises the objective, or else the first variable that it changes."""
    need(basis.rank() == len(duals), "scenario.basis", "the rows of the basis are linearly dependent")
    balanced = fmpq_mat([duals]) * basis == -fmpq_mat([objective])
    need(balanced and min(duals) >= 0, "scenario.duals", "the duals do not show that the design is optimal")
    detail = "the basis does not show that this optimum is the lexicographically least"
    need(breaks_ties(basis, duals), "scenario.tie", detail)


def breaks_ties(basis: fmpq_mat, duals: list[fmpq]) -> bool:
    free = [i for i, dual in enumerate(duals) if not dual]
    return not free or all(next(filter(None, edge)) > 0 for edge in edges_of(basis, free))


def edges_of(basis: fmpq_mat, rows: list[int]) -> list[list[fmpq]]:
    """For each of these rows, the move that gives it a slack of 1 and keeps the others tight."""
    slacks = fmpq_mat([[-int(i == row) for row in rows] for i in range(basis.nrows())])
    return list(basis.solve(slacks).transpose().tolist())


def _confidence_anyway(samples: int, dimension: int, discarded: int, epsilon: fmpq) -> str:
    """A slack variable makes any program feasible, at the price of one more dimension."""
    j = discarded + dimension
    steps = (arb.bin_uiui(j, discarded) * binomial(j, samples, epsilon) * 10**12).upper().ceil().unique_fmpz()
    return "0" if steps is None else down(max(fmpq(0), 1 - fmpq(steps, 10**12)))


def _form(coefficients: list[str], program: Program) -> str:
    pairs = zip(map(number, coefficients), program.variables, strict=True)
    return " + ".join(f"{near(c)} {name!r}" for c, name in pairs if c) or "0"
