"""Chooses a neuron to split, and splits it."""

from dataclasses import replace

import torch
from torch import Tensor

from .ascent import Duals
from .region import Region

BY_CHORD, BY_BABSR = 6, 2  # places on the shortlist
CUT_SHARE = 0.5  # of its cuts' weight that counts against a neuron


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


def chord_cost(region: Region, duals: Duals, nu: Tensor, cut_share: float = 1.0) -> Tensor:
    """What the bound loses to each neuron's upper line, and to this share of the cuts in its place."""
    if duals.cuts and duals.gamma is not None:
        nu = nu - cut_share * duals.cuts.weigh(region, duals.gamma).on_a
    return -nu.clamp(max=0) * region.intercept


def choose_neuron(region: Region, duals: Duals, nu: Tensor, bias: Tensor) -> Tensor:
    """Filtered strong branching: shortlist by the chord's cost and by BaBSR, then bound the children.

    Each row must have an unstable neuron.
    """
    cost, tie_break = chord_cost(region, duals, nu, CUT_SHARE), 1e-6 * nu.abs() * region.intercept
    if duals.cuts:  # a child gains only once its cuts' weights have moved, so one walk would mislead
        return torch.where(region.unstable, (cost + tie_break).nan_to_num(0), -1).argmax(1)
    moved = nu * bias
    babsr = (torch.minimum(moved * (region.chord - 1), moved * region.chord) - cost).abs()
    unlisted, lists = region.unstable, []
    for score, count in ((cost, BY_CHORD), (babsr, BY_BABSR)):
        ranked = torch.where(unlisted, (score + tie_break).nan_to_num(0), -1)
        lists.append(ranked.topk(min(count, region.net.hidden)).indices)
        unlisted = unlisted.scatter(1, lists[-1], False)
    shortlist, merits = torch.cat(lists, dim=1), []
    for place in shortlist.T:
        children, warm = split_neurons(region, duals, nu, place)
        merits.append(warm.walk(children).value.clamp(max=0).view(-1, 2).sum(1))
    merit = torch.where(
        region.unstable.gather(1, shortlist), torch.stack(merits, 1).nan_to_num(0), -torch.inf
    )
    return shortlist.gather(1, merit.argmax(1, keepdim=True))[:, 0]
