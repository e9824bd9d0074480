"""Hands linear and quadratic programs to HiGHS."""

from typing import Any

import highspy
import numpy as np

from crownproof_check.exact import Array


class FloatsFailed(Exception):
    """HiGHS found no optimum, or the numbers are too large for it."""


def minimised(
    cost: Array, lower: Array, upper: Array, matrix: Array, limit: Array, seconds: float = np.inf,
    squares: tuple[Array, int] | None = None,
) -> Any:  # fmt: skip
    """HiGHS, after it has minimised cost . x subject to lower <= x <= upper and matrix @ x <= limit.

    `squares` has a weight for each x^2 / 2 in the cost, and the most steps to take.
    """
    highs: Any = highspy.Highs()  # type: ignore[no-untyped-call]
    for option, value in {"output_flag": False, "presolve": "off", "time_limit": seconds}.items():
        highs.setOptionValue(option, value)
    highs.addVars(len(cost), lower, upper)
    highs.changeColsCost(len(cost), np.arange(len(cost)), cost)
    (row, column), rows = matrix.nonzero(), len(matrix)
    starts = np.searchsorted(row, np.arange(rows))
    highs.addRows(rows, np.full(rows, -np.inf), limit, len(row), starts, column, matrix[row, column])
    if squares:
        (at,), steps = squares[0].nonzero(), squares[1]
        starts, form = np.searchsorted(at, np.arange(len(cost))), highspy.HessianFormat.kTriangular
        highs.passHessian(len(cost), len(at), int(form), starts, at, squares[0][at])
        highs.setOptionValue("qp_iteration_limit", steps)
    highs.run()
    return highs
