"""Linear programs: HiGHS finds a basis in floats, and exact pivots finish from it."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import highspy
import numpy as np
from flint import fmpq, fmpq_mat

from crownproof_check.exact import Array, Exact

from .clock import Clock
from .doubles import to_floats
from .highs import minimised

HIGHS_LARGEST = 1e14


class FloatsFailed(Exception):
    """No optimum was found in floats."""


class Program(NamedTuple):
    """Maximise the last variable, subject to matrix @ y <= limit and lower <= y <= upper.

    Entries are all floats or all exact. The program must be feasible.
    """

    matrix: Array
    limit: Array
    lower: Array
    upper: Array

    def in_floats(self) -> "Program":
        return Program(*(to_floats(Exact(part)) for part in self))


@dataclass(frozen=True)
class Solution:
    point: Array
    duals: Array  # one for each row, non-negative
    basic: list[int]  # variables, then rows numbered on from them
    at_upper: set[int]


def solve_floats(program: Program, clock: Clock) -> Solution:
    """HiGHS's optimum. It sees all but the last variable scaled to [0, 1]."""
    count = program.matrix.shape[1]
    origin, unit = np.append(program.lower[:-1], 0), np.append((program.upper - program.lower)[:-1], 1)
    with np.errstate(all="ignore"):
        matrix, limit = program.matrix * unit, program.limit - program.matrix @ origin
    if not (abs(matrix) < HIGHS_LARGEST).all() or not (abs(limit) < HIGHS_LARGEST).all():
        raise FloatsFailed
    zeros = np.zeros(count - 1)
    lower, upper = np.append(zeros, -np.inf), np.append(zeros + 1, program.upper[-1])
    highs = minimised(np.append(zeros, -1.0), lower, upper, matrix, limit, max(clock.left, 0.0))
    clock.check()
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        raise FloatsFailed
    solution, basis = highs.getSolution(), highs.getBasis()
    status = [*basis.col_status, *basis.row_status]
    return Solution(
        point=origin + unit * np.array(solution.col_value),
        duals=(-np.array(solution.row_dual)).clip(min=0),
        basic=[i for i, state in enumerate(status) if state == highspy.HighsBasisStatus.kBasic],
        at_upper={i for i, state in enumerate(status) if state == highspy.HighsBasisStatus.kUpper},
    )


def solve_exactly(program: Program, clock: Clock) -> Solution:
    """The exact optimum, by the dual simplex method from HiGHS's basis, or from none if that is singular."""
    rows, count = program.matrix.shape
    with suppress(FloatsFailed, ZeroDivisionError):
        if len((guess := solve_floats(program.in_floats(), clock)).basic) == rows:
            return _pivot(program, set(guess.basic), set(guess.at_upper), clock)
    return _pivot(program, set(range(count, count + rows)), set(), clock)


def _pivot(program: Program, basic: set[int], at_upper: set[int], clock: Clock) -> Solution:
    """Rows get a lower limit that no point reaches. Then every variable has two sides, and choosing
    sides makes any basis dual feasible. Bland's rule, lowest number first, cannot cycle.
    """
    matrix, (rows, count) = program.matrix, program.matrix.shape
    reach = abs(matrix) @ np.maximum(abs(program.lower), abs(program.upper))
    lower, upper = [*program.lower, *(-reach - 1)], [*program.upper, *program.limit]

    def form(number: int) -> Array:
        return np.asarray(matrix[number - count] if number >= count else np.eye(1, count, number, object)[0])

    while True:
        clock.check()
        free = sorted(i for i in basic if i < count)
        tight = [i for i in range(count, count + rows) if i not in basic]
        held = matrix[[i - count for i in tight]]
        prices = _express(form(count - 1), held, free, tight)
        at_upper = {i for i, price in prices.items() if price > 0 or (price == 0 and i in at_upper)}
        side = {i: upper[i] if i in at_upper else lower[i] for i in prices}
        point = np.array([side.get(i, fmpq(0)) for i in range(count)], dtype=object)
        point[free] = solve_square(held[:, free], [side[i] - form(i) @ point for i in tight])
        values = [*point, *(matrix @ point)]

        leaving = min((i for i in basic if not lower[i] <= values[i] <= upper[i]), default=None)
        if leaving is None:
            duals = np.array([prices.get(count + i, fmpq(0)) for i in range(rows)], dtype=object)
            return Solution(point, duals, sorted(basic), at_upper)
        too_high = values[leaving] > upper[leaving]
        effects = _express(form(leaving), held, free, tight)
        helpful = [
            i for i, effect in effects.items() if effect and (effect > 0) == (too_high == (i in at_upper))
        ]
        entering = min(helpful, key=lambda i: (abs(prices[i] / effects[i]), i))
        basic = basic - {leaving} | {entering}
        at_upper |= {leaving} if too_high else set()


def _express(form: Array, held: Array, free: list[int], tight: list[int]) -> dict[int, fmpq]:
    """A linear form's coefficients on the variables and rows that are not basic. `held` has those rows."""
    on_rows = solve_square(held[:, free].T, list(form[free]))
    rest = form - on_rows @ held if tight else form
    on_variables = {i: fmpq(rest[i]) for i in sorted(set(range(len(form))) - set(free))}
    return on_variables | dict(zip(tight, on_rows, strict=True))


def solve_square(matrix: Array, right: list[fmpq]) -> Array:
    if not right:
        return np.empty(0, dtype=object)
    return np.array(fmpq_mat(matrix.tolist()).solve(fmpq_mat(len(right), 1, right)).entries(), dtype=object)
