"""The lexicographic optimum of a linear program with few variables and many rows.

HiGHS finds a basis in floats, on a growing pool of rows. The dual simplex method then finishes exactly.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import highspy
import numpy as np
from flint import fmpq, fmpq_mat, fmpz

from crownproof_check.exact import Array, Index, Mask
from crownproof_check.statistics.scenario import FIXED, Program, breaks_ties, edges_of

from ..doubles import to_float, to_floats
from ..highs import minimised
from .claim import NoClaim

TOLERANCE = 1e-9
POOL_FOR_EACH_VARIABLE = 10


@dataclass(frozen=True)
class Vertex:
    """`broken` and `slack` mark rows, kept or not. In a guess, the numbers are floats."""

    design: list[Any]
    basis: list[int]
    duals: list[Any]
    broken: Mask
    slack: Mask


class Solver:
    def __init__(self, program: Program, objective: list[fmpq]) -> None:
        self.program, self.objective, self.size = program, objective, len(objective)
        rows = to_floats(program.rows)
        with np.errstate(all="ignore"):
            self.units = _nonzero(abs(rows[:, :-1]).max(axis=0))
            rows[:, :-1] /= self.units
            self.norms = _nonzero(abs(rows[:, :-1]).max(axis=1))
            self.scaled = np.nan_to_num(rows / self.norms[:, None])
            cost = np.nan_to_num(np.array(list(map(to_float, objective))) / self.units)
            self.cost = cost / _nonzero(abs(cost).max())
        self.batch = POOL_FOR_EACH_VARIABLE * self.size
        self.pool: Mask = (program.owners == FIXED) | (
            np.arange(len(rows)) % (len(rows) // self.batch + 1) == 0
        )

    def guess(self, kept: Mask) -> Vertex | None:
        """HiGHS's optimum over the kept rows, or None if it finds none."""
        while True:
            rows = np.flatnonzero(self.pool & kept)
            free = np.full(self.size, np.inf)
            highs = minimised(self.cost, -free, free, self.scaled[rows, :-1], self.scaled[rows, -1])
            if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
                waiting = np.flatnonzero(kept & ~self.pool)
                if highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible or not len(waiting):
                    return None
                self.pool[waiting[:: len(waiting) // (len(rows) + 1) + 1]] = True
                continue
            solution = highs.getSolution()
            point = np.array(solution.col_value)
            excess = self.scaled[:, :-1] @ point - self.scaled[:, -1]
            tolerance = TOLERANCE * (abs(point).sum() + abs(self.scaled[:, -1]))
            waiting = np.flatnonzero((excess > tolerance) & kept & ~self.pool)
            if not len(waiting):
                break
            self.pool[_largest(excess, waiting, self.batch)] = True
        states, duals = highs.getBasis().row_status, solution.row_dual
        places = [i for i, state in enumerate(states) if state != highspy.HighsBasisStatus.kBasic]
        self.pool = self.program.owners == FIXED
        self.pool[[*rows[places], *_largest(excess, np.flatnonzero(kept), self.batch)]] = True
        prices = [-duals[i] / self.norms[rows[i]] for i in places]
        return Vertex(list(point), rows[places].tolist(), prices, excess > tolerance, excess < -tolerance)

    def solve(self, kept: Mask) -> Vertex:
        """The exact optimum. Each pivot raises (objective, x) lexicographically, so none repeats."""
        guess = self.guess(kept)
        basis = guess.basis if guess and self._is_start(guess.basis) else self._corner()
        pool = np.flatnonzero(self.pool & kept)
        while True:
            design = self._descend(basis, pool)
            excess = self.program.excess(design)
            waiting = np.flatnonzero(excess.positive() & kept)
            if not len(waiting):
                break
            pool = np.union1d(pool, _largest(excess.num, waiting, self.batch))
        duals = self._multipliers(basis, [-c for c in self.objective])
        self._refuse_unbounded(basis, duals)
        return Vertex(design, basis, duals, excess.positive(), excess.negative())

    def _descend(self, basis: list[int], pool: Index) -> list[fmpq]:
        """Pivot, in place, until no row of the pool is broken."""
        program = self.program
        part = Program(program.variables, program.rows[pool], program.owners[pool])
        while True:
            bounds = fmpq_mat([[self._row(row)[-1]] for row in basis])
            design: list[fmpq] = self._matrix(basis).solve(bounds).entries()
            excess = part.excess(design)
            if not excess.positive().any():
                return design
            entering = int(pool[excess.num.argmax()])
            weights = self._multipliers(basis, self._row(entering)[:-1])
            duals = self._multipliers(basis, [-c for c in self.objective])
            ratios = {i: duals[i] / weight for i, weight in enumerate(weights) if weight > 0}
            if not ratios:
                raise NoClaim("the program is infeasible: no design meets all its constraints")
            tied = [i for i, ratio in ratios.items() if ratio == min(ratios.values())]
            if len(tied) > 1:
                edges = dict(zip(tied, edges_of(self._matrix(basis), tied), strict=True))
                tied.sort(key=lambda i: [entry / weights[i] for entry in edges[i]])
            basis[tied[0]] = entering

    def _is_start(self, basis: list[int]) -> bool:
        if len(basis) != self.size or (matrix := self._matrix(basis)).rank() < self.size:
            return False
        duals = self._multipliers(basis, [-c for c in self.objective])
        return bool(min(duals) >= 0 and breaks_ties(matrix, duals))

    def _corner(self) -> list[int]:
        """Rows -1 - 2j and -2 - 2j bound variable j from below and above, further out than any vertex."""
        return [-1 - 2 * j - (c < 0) for j, c in enumerate(self.objective)]

    @cached_property
    def _far(self) -> fmpq:
        """By Cramer's rule and Hadamard's bound, once each row is scaled to integers."""
        rows, fixed = self.program.rows.num, self.program.owners == FIXED
        bits = [sum(fmpq(entry).height_bits() for entry in row) for row in rows[fixed].tolist()]
        bits.append(int(abs(rows[~fixed]).max()).bit_length())
        return fmpq(fmpz(2) ** ((self.size + 1) * (max(bits) + self.size.bit_length() + 1)))

    def _row(self, row: int) -> list[fmpq]:
        if row >= 0:
            return self.program.rows[row].rationals()
        variable, above = divmod(-1 - row, 2)
        return [*(fmpq((2 * above - 1) * (j == variable)) for j in range(self.size)), self._far]

    def _matrix(self, basis: list[int]) -> fmpq_mat:
        return fmpq_mat([self._row(row)[:-1] for row in basis])

    def _multipliers(self, basis: list[int], form: list[fmpq]) -> list[fmpq]:
        found: list[fmpq] = self._matrix(basis).transpose().solve(fmpq_mat(self.size, 1, form)).entries()
        return found

    def _refuse_unbounded(self, basis: list[int], duals: list[fmpq]) -> None:
        for row, dual in sorted(zip(basis, duals, strict=True), key=lambda each: -each[1]):
            if row < 0:
                name, side = self.program.variables[(-1 - row) // 2], "above" if row % 2 == 0 else "below"
                cause = (
                    "the program is unbounded" if dual else "no optimum is the least, so the tie-break fails"
                )
                raise NoClaim(f"{cause}; try bounding {name!r} from {side}")


def _nonzero(sizes: Array) -> Array:
    return np.where(sizes > 0, sizes, 1.0)


def _largest(values: Array, among: Index, count: int) -> Index:
    return among[np.argpartition(-values[among], count)[:count]] if len(among) > count else among
