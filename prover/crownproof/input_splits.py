"""What is particular to splitting inputs: fresh intervals for each domain, and the choice of input."""

from dataclasses import replace

import torch
from torch import Tensor

from crownproof_check.certificate import Step

from .ascent import Duals
from .bounds import Region, Walk, walk
from .clock import Clock
from .floats import floor_to_grid
from .lemmas import tighten, unstable_neurons
from .reduce import one_hot
from .slack import Slack


def tighten_all(
    region: Region, slack: Slack, grids: list[int], wanted: Tensor, steps: list[list[Step]], clock: Clock
) -> Region:
    """Bound the wanted rows' unstable neurons again, layer by layer, adding the lemmas to their steps."""
    for k in region.net.spans:
        clock.check()
        index = unstable_neurons(region, k)
        if index.shape[1]:
            found = tighten(region, slack, k, index, grids[k])
            found = replace(
                found, state_lower=found.state_lower & wanted[:, None], state_upper=found.state_upper & wanted[:, None]
            )
            region = found.applied(region)
            for row, lemma in zip(steps, found.steps(grids[k]), strict=True):
                row += [lemma] if lemma else []
    return region


def choose_input(region: Region, duals: Duals, result: Walk, grid: int) -> tuple[Tensor, Tensor]:
    """The input to split in each row, and where; NaN if no input is wide enough."""
    middle = floor_to_grid(region.centre, grid)
    score = result.nu[0].abs() * region.radius
    nu = result.hidden_nu(region.net)
    cost = nu.abs() * region.intercept
    for k, span in region.net.spans.items():
        index = unstable_neurons(region, k)
        if index.shape[1]:
            s = walk(region.for_many_forms(), {k: one_hot(index, region.net.layers[k])}, region.chord[:, None]).nu[0].abs() * region.radius[:, None]
            s = s / s.sum(-1, keepdim=True).clamp(min=1e-30)
            score = score + (cost[:, span].gather(1, index)[..., None] * s).sum(1)
    score = torch.where((region.low < middle) & (middle < region.high), score.nan_to_num(0), -1)
    best, index = score.max(1)
    return index, torch.where(best >= 0, middle.gather(1, index[:, None])[:, 0], torch.nan)
