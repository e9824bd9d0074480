"""Chooses what to split."""

from dataclasses import replace

import torch
from torch import Tensor

from .ascent import Duals
from .bounds import Region, Walk

SHORTLIST = 2


def split_neurons(region: Region, duals: Duals, nu: Tensor, place: Tensor) -> tuple[Region, Duals]:
    """Both children of each row, z <= 0 then z > 0, with multipliers that carry the parent's bound on."""
    rows = torch.arange(2 * len(place), device=place.device)
    parent, active = rows // 2, rows % 2 == 1
    children, place = duals[parent], place[parent]
    lower, upper = region.lower[parent], region.upper[parent]
    lower[rows[1::2], place[1::2]] = upper[rows[::2], place[::2]] = 0
    alpha = children.theta[rows, place]
    children.theta[rows, place] = nu[parent, place].clamp(min=0) * torch.where(active, 1 - alpha, alpha)
    sign = torch.zeros_like(children.theta) if children.sign is None else children.sign
    sign[rows, place] = torch.where(active, 1.0, -1.0).to(sign.dtype)
    return replace(region[parent], lower=lower, upper=upper), replace(children, sign=sign)


def choose_neuron(region: Region, duals: Duals, result: Walk, bias: Tensor) -> Tensor:
    """Filtered strong branching: shortlist by BaBSR and by the chord's cost, then bound the children."""
    nu = result.hidden_nu(region.net)
    chord_cost = -nu.clamp(max=0) * region.intercept
    moved = nu * bias
    babsr = (torch.minimum(moved * (region.chord - 1), moved * region.chord) - chord_cost).abs()
    tie_break = 1e-6 * nu.abs() * region.intercept
    count = min(SHORTLIST, region.net.hidden)
    scores = [torch.where(region.unstable, (s + tie_break).nan_to_num(0), -1) for s in (chord_cost, babsr)]
    shortlist = torch.cat([score.topk(count).indices for score in scores], dim=1)
    merits = []
    for place in shortlist.T:
        children, warm = split_neurons(region, duals, nu, place)
        merits.append(warm.walk(children).value.view(-1, 2).amin(1))
    merit = torch.where(region.unstable.gather(1, shortlist), torch.stack(merits, 1).nan_to_num(0), -torch.inf)
    return shortlist.gather(1, merit.argmax(1, keepdim=True))[:, 0]
