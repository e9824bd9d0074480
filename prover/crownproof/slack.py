"""How much of a float bound survives the checker.

The checker repeats the walk with rounded weights on a grid, and floats round too. The slack estimates
both losses. It is no proof: if it is ever too small, the checker refuses and the search runs again.
It also holds the layers' errors, which the search otherwise ignores.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from crownproof_check.network import Network

from .doubles import to_float
from .floats import FINEST_GRID
from .region import Region
from .walk import Walk, dot

COEFFICIENT_BITS = 29
ERROR_MARGIN = 1.001
GRID_LOSS = 64  # times the other losses, at most
GRID_STEP = 2  # few distinct grids make large batches for the checker


@dataclass(frozen=True)
class Slack:
    """The loss for each unit of |lambda| on each z, and for each unit of the grid, by layer."""

    per_lambda: Mapping[int, Tensor]
    per_unit: Mapping[int, Tensor]
    wide: bool = False  # curves can make scales differ so much that words are not enough

    def __getitem__(self, rows: Tensor | tuple[slice, None]) -> "Slack":
        def pick(parts: Mapping[int, Tensor]) -> dict[int, Tensor]:
            shared = isinstance(rows, Tensor) and len(parts[0]) == 1
            return {k: part if shared else part[rows] for k, part in parts.items()}

        return Slack(pick(self.per_lambda), pick(self.per_unit), self.wide)

    def of(self, result: Walk, one_step: bool = False) -> tuple[Tensor, Tensor]:
        """The slack of each form, and the finest grid on which its coefficients fit machine words.

        With `one_step`, the forms along the last dimension share a grid.
        """
        sizes = {k: lam.abs() for k, lam in result.lam.items()} | {0: result.nu[0].abs()}
        loss, largest = torch.zeros_like(result.value), torch.ones_like(result.value)
        for k, size in sizes.items():
            if size.shape[-1]:
                loss += dot(size, self.per_lambda[k])
                largest = torch.maximum(largest, size.amax(-1))
                if k and k in result.nu:
                    largest = torch.maximum(largest, result.nu[k].abs().amax(-1))
        grid = COEFFICIENT_BITS - largest.frexp().exponent
        if self.wide:
            spare = GRID_LOSS * loss
            if not one_step:  # a leaf gets the grid that it needs
                spare = torch.where(result.value > 1.1 * loss, (result.value - loss) / 4, spare)
            needed = (self.per_unit[max(sizes)] / spare).nan_to_num(0, 0).frexp().exponent
            grid = grid.maximum(needed.clamp(max=FINEST_GRID))
        grid = (
            (grid.amax(-1, keepdim=True) if self.wide else grid.amin(-1, keepdim=True)) if one_step else grid
        )
        grid = (grid // GRID_STEP * GRID_STEP).clamp(min=0)
        return loss + self.per_unit[max(sizes)] * torch.exp2(-grid.to(loss.dtype)), grid


def estimate(network: Network, region: Region, top: int, caution: float) -> Slack:
    """The slack for walks that start at or before layer `top`, in this region or any part of it."""
    net, float_error = region.net, torch.finfo(region.low.dtype).eps
    sizes: list[Tensor] = []
    per_lambda, per_unit, units = {}, {}, region.low.new_zeros(len(region.low))
    for k in range(top + 1):
        loss = float_error * (
            net.layers[k].absolute.forward(sizes) if k else region.high.maximum(-region.low)
        )
        if k < net.last:
            low, high = region.activation(k)
            sizes.append(high.maximum(-low))
            units = units + sizes[k].sum(-1)
        if 0 < k < net.last:
            layer, span = network.layers[k], net.spans[k]
            units = units - (region.lower[:, span] * region.unstable[:, span]).sum(-1)
            loss = loss + 2 * to_float(network.moved[k][0])
            for term, moved in zip(layer.terms, network.moved[k][1:], strict=True):
                size = sizes[term.source]
                if not network.layers[term.source].relu:
                    units = units + (-region.activation(term.source)[0]).relu().sum(-1)
                read = torch.minimum(size.amax(-1) * len(term.reads), size.sum(-1) * term.rereads)
                loss = loss + 2 * to_float(moved) * read[:, None]
            if layer.curve:
                units = units + torch.maximum(*map(torch.abs, region.ends(k))).sum(-1)
        per_lambda[k], per_unit[k] = caution * loss, caution * 2 * units
        if error := net.layers[k].error:
            per_lambda[k] = per_lambda[k] + ERROR_MARGIN * error.forward(sizes)
    return Slack(per_lambda, per_unit, bool(net.curved))
