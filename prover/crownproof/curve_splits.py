"""Chooses a variable of a curved layer to split."""

import torch
from torch import Tensor

from .floats import floor_to_grid
from .walk import Region, Walk, relaxed_forward


def choose_curve(
    region: Region, result: Walk, slope: Tensor, grids: list[int]
) -> tuple[Tensor, Tensor, Tensor]:
    """For each row: what the bound loses to the variable's line, or -1 if none can be split; its place; and
    where to split it.

    The loss is that at the relaxation's minimiser, and a little of the most that it could be.
    """
    net, point = region.net, relaxed_forward(region, result, slope)
    cost, middle = torch.full_like(point.z, -1), torch.zeros_like(point.z)
    for k in result.lines:
        function, span = net.curved[k], net.spans[k]
        low, high, nu = region.lower[:, span], region.upper[:, span], function.shared(result.nu[k])
        z = point.z[:, span].clamp(low, high)
        best = region.bend(k).lines(function, nu < 0, 0, False)  # the walk's own may lean to serve as a beta
        line = function.summed(best.slope * z) + best.offset
        loss = (nu * (function.value(z) - line)).relu() + 0.25 * nu.abs() * region.gap(k)
        middle[:, span] = floor_to_grid((low + high) / 2, grids[k])
        usable = (low < middle[:, span]) & (middle[:, span] < high) & (loss > 0)
        share = (high - low) / (region.outer or region).width(k).clamp(
            min=1e-30
        )  # tells a product's two apart
        cost[:, span] = torch.where(usable, loss * (1 + 1e-3 * share), -1)
    worst, place = cost.max(1)
    return worst, place, middle.gather(1, place[:, None])[:, 0]
