"""Tightens the intervals of unstable neurons, and writes the lemmas that prove it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from crownproof_check.certificate import Bounds, Lemma, Multipliers, Sparse

from .floats import floor_to_grid
from .hints import ALPHA_SCALE, alphas
from .reduce import one_hot
from .region import Region
from .slack import Slack
from .steps import quantise, ragged
from .walk import Walk, walk, width_shares

WORTHWHILE = 0.01  # a lemma must cut this share off an interval, or settle the neuron's phase


@dataclass(frozen=True)
class Tightening:
    """New bounds on neurons `index` of one layer, a row for each domain, and which are worth stating."""

    layer: int
    index: Tensor
    lower: Tensor
    upper: Tensor
    state_lower: Tensor
    state_upper: Tensor
    grid: Tensor
    shares: Tensor  # of each neuron's width, by input; no columns if only one side was bounded
    by: list[Multipliers] | None = None  # for each domain, the lower bounds' and then the upper bounds'

    def only(self, mask: Tensor) -> "Tightening":
        return replace(self, state_lower=self.state_lower & mask, state_upper=self.state_upper & mask)

    def applied(self, region: Region) -> Region:
        places = self.index + region.net.spans[self.layer].start
        lower = torch.where(self.state_lower, self.lower, region.lower.gather(1, places))
        upper = torch.where(self.state_upper, self.upper, region.upper.gather(1, places))
        lower, upper = region.lower.scatter(1, places, lower), region.upper.scatter(1, places, upper)
        return region.changed(self.layer, lower, upper)

    def steps(self, scale: int) -> list[Lemma | None]:
        """One lemma for each domain, or None if it has nothing to state."""
        sides = []
        for side, (mask, values) in enumerate(
            ((self.state_lower, self.lower), (self.state_upper, self.upper))
        ):
            found: list[Bounds | None] = []
            for row, (at, units) in enumerate(ragged(mask, values, scale, self.index)):
                start = (2 * row + side) * mask.shape[1]
                by = self.by and [self.by[start + i] for i in mask[row].nonzero()[:, 0].tolist()]
                found.append(Bounds(at, values=units, scale=scale, by=by) if at else None)
            sides.append(found)
        return [
            Lemma(self.layer, grid, lower, upper) if lower or upper else None
            for grid, lower, upper in zip(self.grid.tolist(), *sides, strict=True)
        ]


def unstable_neurons(region: Region, layer: int) -> Tensor:
    """Each row's unstable neurons or loose curves of the layer, padded with others."""
    unstable = region.looseness(layer) > 0
    return unstable.to(torch.uint8).argsort(dim=1, descending=True, stable=True)[
        :, : int(unstable.sum(1).max())
    ]


def settle(region: Region, slack: Slack, layer: int, index: Tensor, active: Tensor, scale: int) -> Tightening:
    """For a single domain: bound one side of each neuron, to show that it is `active` or dead."""
    seeds = one_hot(index[0], region.net.layers[layer], torch.where(active[0], 1.0, -1.0))
    result = walk(region, {layer: seeds})
    loss, grid = slack.of(result, one_step=True)
    value = floor_to_grid(result.value - loss, scale)[None]
    settled = (value >= 0) & value.isfinite()
    by = _multipliers(region, result, [{}] * len(seeds))
    sides = (value, 0 - value, settled & active, settled & ~active)
    return Tightening(layer, index, *sides, grid, value[..., None][..., :0], by and by + by)


def tighten(
    region: Region, slack: Slack, layer: int, index: Tensor, scale: int, theta: Tensor | None = None
) -> Tightening:
    """Bound both sides of each neuron by CROWN. A single domain may give slopes `theta` for each bound."""
    places = index + region.net.spans[layer].start
    unstable = (region.looseness(layer) > 0).gather(1, index)
    seeds = one_hot(index, region.net.layers[layer], unstable)
    seeds = torch.cat([seeds, -seeds], dim=1)
    if theta is None:
        for k in region.net.curved.keys() & range(layer):
            region.bend(k)  # here, where it is kept
        result = walk(region.for_many_forms(), {layer: seeds})
        by = _multipliers(region, result, [{}] * seeds.shape[:2].numel())
        loss, grid = slack[:, None].of(result, one_step=True)
    else:
        slope = torch.where(region.unstable, quantise(theta, ALPHA_SCALE), region.slope)
        result = walk(region, {layer: seeds[0]}, slope)
        loss, grid = (part[None] for part in slack.of(result, one_step=True))
        rows = torch.arange(len(slope), device=slope.device)
        by = _multipliers(region, result, alphas(region, result, slope, rows))
    lower, upper = floor_to_grid(result.value - loss, scale).chunk(2, dim=1)
    upper = 0 - upper

    old_lower, old_upper = region.lower.gather(1, places), region.upper.gather(1, places)
    usable = unstable & (lower <= upper) & (upper - lower).isfinite()
    decides = usable & region.net.layers[layer].relu
    active, dead = decides & (lower >= 0), decides & (upper <= 0) & (lower < 0)
    gain, open_ = WORTHWHILE * (old_upper - old_lower), usable & ~active & ~dead
    state_lower = active | (open_ & (lower > old_lower + gain))
    state_upper = dead | (open_ & (upper < old_upper - gain))
    slopes = result.nu[0].abs().view(len(index), 2, index.shape[1], -1).sum(1)
    shares = width_shares(slopes, region.radius[:, None])
    return Tightening(layer, index, lower, upper, state_lower, state_upper, grid[:, 0], shares, by)


def _multipliers(
    region: Region, result: Walk, slopes: Sequence[dict[int, Sparse]]
) -> list[Multipliers] | None:
    """Those of each form, row after row, or None if none has any."""
    if region.ball and result.ball:
        pairs = zip(result.ball.kappa.flatten().tolist(), slopes, strict=True)
        return [Multipliers(region.ball.weighed(None, kappa), alpha=alpha) for kappa, alpha in pairs]
    return [Multipliers(alpha=alpha) for alpha in slopes] if any(slopes) else None
