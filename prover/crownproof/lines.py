"""Writes the `lines` steps for curved layers."""

from collections.abc import Sequence

from torch import Tensor

from crownproof_check import certificate
from crownproof_check.certificate import Lemma, Numbers, Planes, Step

from .curves import Function, Lines, unit
from .region import Region
from .steps import ragged
from .walk import Walk


def default_lines(region: Region, k: int) -> list[Step]:
    """For each row, the step on which the lemmas of later layers rest."""
    return _steps(region.net.curved[k], k, region.lines(k), [True, True], slice(None))


def walked_lines(region: Region, result: Walk, rows: Tensor) -> list[list[Step]]:
    """For each of these rows, a step for each curved layer with the lines that the walk took."""
    layers = [
        _steps(function, k, [result.lines[k]] * 2, [result.nu[k] > 0, result.nu[k] < 0], rows)
        if k in result.lines
        else [certificate.Lines(k, 0)] * len(rows)
        for k, function in region.net.curved.items()
    ]
    return list(map(list, zip(*layers, strict=True)))


def _steps(
    function: Function, k: int, sides: Sequence[Lines], wanted: Sequence[Tensor | bool], rows: Tensor | slice
) -> list[Step]:
    planes: list[list[Planes | None]] = [[], []]
    for found, (slope, offset, _, grids), mask in zip(planes, sides, wanted, strict=True):
        assert grids is not None
        stated = function.operands((grids.stated & mask)[rows])[0]
        parts = zip(
            [offset, *function.operands(slope)], [grids.offset, *grids.slopes.T[..., None]], strict=True
        )
        columns = [
            zip(ragged(stated, (part / unit(grid))[rows], 0), grid[rows, 0].tolist(), strict=True)
            for part, grid in parts
        ]
        for ((at, values), scale), *rest in zip(*columns, strict=True):
            slopes = [Numbers(values=units, scale=grid) for (_, units), grid in rest]
            across = slopes[1] if len(slopes) > 1 else None
            found.append(
                Planes(at, values=values, scale=scale, slopes=slopes[0], across=across) if at else None
            )
        ranges = grids.range.expand(len(slope), 1)[rows, 0].tolist()
    return [certificate.Lines(k, *each) for each in zip(ranges, *planes, strict=True)]


def without_idle_lines(steps: Sequence[Step]) -> list[Step]:
    """Leaves, and the lemmas of other nodes, bring their own lines."""
    last = max((number for number, step in enumerate(steps) if isinstance(step, Lemma)), default=0)
    return [
        step for number, step in enumerate(steps) if number < last or not isinstance(step, certificate.Lines)
    ]
