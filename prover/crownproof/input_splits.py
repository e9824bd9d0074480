"""What is particular to splitting inputs: fresh intervals for each domain, and the choice of input."""

import torch
from torch import Tensor

from crownproof_check.certificate import Step

from .clock import Clock
from .floats import floor_to_grid
from .lemmas import tighten, unstable_neurons
from .lines import default_lines, without_idle_lines
from .region import Region
from .slack import Slack
from .walk import Walk, width_shares

MAX_SPLIT_INPUTS = 16
FIXED = 1e-4  # an input this much narrower than the widest has only been rounded outward
PATIENCE = 4  # halvings of each input


def worth_halving(region: Region, depth: Tensor | int) -> Tensor:
    """For each row, whether to split an input rather than a neuron.

    Inputs must be few, and fewer than the unstable neurons: at the root, than half of them. Deep in the tree
    ever more neurons are needed, since no halving gets rid of a kink along which the margin is zero.
    """
    free = (region.radius > FIXED * region.radius.amax(1, keepdim=True)).sum(1)
    if region.net.curved:
        return free <= MAX_SPLIT_INPUTS
    needed = (free * (1 + (depth == 0))).maximum(depth - PATIENCE * free)
    return (free <= MAX_SPLIT_INPUTS) & (region.unstable.sum(1) > needed)


def tighten_all(
    region: Region, slack: Slack, grids: list[int], wanted: Tensor, steps: list[list[Step]], clock: Clock
) -> tuple[Region, Tensor]:
    """Bound the wanted rows' unstable neurons again, layer by layer, adding the lemmas to their steps.

    Also returns each input's blame for the neurons that stay unstable.
    """
    blame = torch.zeros_like(region.low)
    for k in region.net.spans:
        clock.check()
        index = unstable_neurons(region, k)
        if index.shape[1]:
            found = tighten(region, slack, k, index, grids[k]).only(wanted[:, None])
            region = found.applied(region)
            blame += (found.shares * region.looseness(k).gather(1, index)[..., None]).sum(1)
            for row, lemma in zip(steps, found.steps(grids[k]), strict=True):
                row += [lemma] if lemma else []
        for row, lines in zip(
            steps, default_lines(region, k) if k in region.net.curved else (), strict=False
        ):
            row.append(lines)
    for row in steps if region.net.curved else ():
        row[:] = without_idle_lines(row)
    return region, blame


def choose_input(region: Region, result: Walk, blame: Tensor, grid: int) -> tuple[Tensor, Tensor]:
    """The input to split in each row, and where; NaN if no input is wide enough.

    Each unstable neuron, and the objective, has one vote, shared among the inputs that make it wide.
    """
    middle = floor_to_grid(region.centre, grid)
    votes = (blame + width_shares(result.nu[0].abs(), region.radius)).nan_to_num(0)
    best, index = torch.where((region.low < middle) & (middle < region.high), votes, -1).max(1)
    return index, torch.where(best >= 0, middle.gather(1, index[:, None])[:, 0], torch.nan)
