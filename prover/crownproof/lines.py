"""Writes the `lines` steps for curved layers."""

from collections.abc import Sequence

import torch
from torch import Tensor

from crownproof_check import certificate
from crownproof_check.certificate import Lemma, Numbers, Planes, Step

from .curves import Function, Lines
from .steps import ragged
from .walk import Region, Walk


def default_lines(region: Region, k: int) -> list[Step]:
    """For each row, the step on which the lemmas of later layers rest."""
    sides = [_planes(region.net.curved[k], lines, lines.stated) for lines in region.lines(k)]
    grids = region.lines(k)[0].range_grid[:, 0].tolist()
    return [certificate.Lines(k, *each) for each in zip(grids, *sides, strict=True)]


def walked_lines(region: Region, result: Walk, rows: Tensor) -> list[list[Step]]:
    """For each of these rows, a step for each curved layer with the lines that the walk took."""
    steps: list[list[Step]] = [[] for _ in rows]
    for k, function in region.net.curved.items():
        found: list[Step] = [certificate.Lines(k, 0)] * len(rows)
        if k in result.lines:
            lines = Lines(*(part.expand(len(result.value), -1)[rows] for part in result.lines[k]))
            sides = [_planes(function, lines, lines.stated & (result.nu[k][rows] * s > 0)) for s in (1, -1)]
            grids = lines.range_grid[:, 0].tolist()
            found = [certificate.Lines(k, *each) for each in zip(grids, *sides, strict=True)]
        for row, step in zip(steps, found, strict=True):
            row.append(step)
    return steps


def _planes(function: Function, lines: Lines, stated: Tensor) -> list[Planes | None]:
    stated, grids = function.operands(stated)[0], [lines.offset_grid, *lines.slope_grids.T[..., None]]
    columns = [
        zip(ragged(stated, part * torch.exp2(grid.double()), 0), grid[:, 0].tolist(), strict=True)
        for part, grid in zip([lines.offset, *function.operands(lines.slope)], grids, strict=True)
    ]
    planes: list[Planes | None] = []
    for ((at, values), scale), *found in zip(*columns, strict=True):
        slope, *across = (Numbers(values=units, scale=grid) for (_, units), grid in found)
        planes.append(
            Planes(at, values=values, scale=scale, slopes=slope, across=next(iter(across), None))
            if at
            else None
        )
    return planes


def without_idle_lines(steps: Sequence[Step]) -> list[Step]:
    """Leaves, and the lemmas of other nodes, bring their own lines."""
    last = max((number for number, step in enumerate(steps) if isinstance(step, Lemma)), default=0)
    return [
        step for number, step in enumerate(steps) if number < last or not isinstance(step, certificate.Lines)
    ]
