"""Hands linear programs to HiGHS."""

from typing import Any

import highspy
import numpy as np

from crownproof_check.exact import Array


def minimised(
    cost: Array, lower: Array, upper: Array, matrix: Array, limit: Array, seconds: float = np.inf
) -> Any:
    """HiGHS, after it has minimised cost . x subject to lower <= x <= upper and matrix @ x <= limit."""
    highs: Any = highspy.Highs()  # type: ignore[no-untyped-call]
    for option, value in {"output_flag": False, "presolve": "off", "time_limit": seconds}.items():
        highs.setOptionValue(option, value)
    highs.addVars(len(cost), lower, upper)
    highs.changeColsCost(len(cost), np.arange(len(cost)), cost)
    (row, column), rows = matrix.nonzero(), len(matrix)
    starts = np.searchsorted(row, np.arange(rows))
    highs.addRows(rows, np.full(rows, -np.inf), limit, len(row), starts, column, matrix[row, column])
    highs.run()
    return highs
