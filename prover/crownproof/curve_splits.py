"""Branching in a net with curves, which has no linear program to fall back on."""

import torch
from torch import Tensor

from .ascent import Duals
from .floats import floor_to_grid
from .frontier import Domains
from .growth import Growth
from .input_splits import choose_input
from .job import Undecided
from .neuron_splits import choose_neuron, chord_cost
from .region import Region
from .walk import Walk, relaxed_forward, walk

CURVE_STRIKES = 24  # splits in a row with a bound that is lost in rounding, after which the search gives up
HIDDEN_SHARE = 0.25
NO_MARGIN = "the margin is too near zero for lines to tell on which side of it a curve lies"


def branch_curved(growth: Growth, batch: Domains, region: Region, duals: Duals, result: Walk) -> None:
    """Halve an input if they are few. Or else split a curve or a neuron, whichever costs more."""
    space, nu = growth.space, result.hidden_nu(region.net)
    if (batch.strikes >= CURVE_STRIKES).any():
        raise Undecided(NO_MARGIN)
    if space.by_input:
        index, value = choose_input(region, result, batch.blame, space.root.grids[0])
        if value.isnan().any():
            raise Undecided(NO_MARGIN)
        growth.split_inputs(batch, index, value)
        return

    cost, place, value = _choose_curve(region, result, duals.slope(region), space.root.grids)
    # Slopes that serve as betas can cancel a neuron's coefficient, and so hide what its chord costs.
    plain = -HIDDEN_SHARE * walk(region, {region.net.last: duals.mu}).hidden_nu(region.net).abs()
    weight = torch.where(nu.abs() < -plain, plain, nu)
    neuron = torch.where(region.unstable, chord_cost(region, duals, weight), -1).amax(1)
    if not (cost.maximum(neuron) >= 0).all():
        raise Undecided(NO_MARGIN)
    curve = cost >= neuron
    growth.split_curves(batch[curve], place[curve], value[curve])
    if len(rows := (~curve).nonzero()[:, 0]):
        place = choose_neuron(region[rows], duals[rows], weight[rows], space.bias)
        growth.split_neurons(batch[rows], nu[rows], place)


def _choose_curve(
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
