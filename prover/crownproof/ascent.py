"""alpha-, beta- and GCP-CROWN: Adam on the multipliers, with the closed-form gradient.

A neuron is either unstable, and has a slope alpha, or split, and has a multiplier beta. So one
hidden vector `theta` holds both, and the slopes of curves. `sign` is +1 where a split made z > 0,
and -1 where it made z <= 0.

Only the sign of the bound matters, so the multipliers' scale is free. Usually mu sums to 1. But where the
objective is flat, the best beta is then 0 and says nothing about whether the splits contradict each other.
A row with mu = 0 seeks a ray instead: it is then the betas that keep their sum.

Off the CPU, no step waits for a result from the device.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from .clock import Clock
from .cuts import Cuts
from .region import Region
from .walk import Point, Walk, relaxed_forward, walk

ALPHA_RATE = 0.25
BETA_RATE = 0.5
CURVE_RATE, GROWTH_RATE, OUTER_SHARE = 0.25, 0.1, 0.02
MU_RATE = 0.15
RAY_RATE = 0.2
HALF_RATE_STEP = 10
MOMENTUM, MEMORY = 0.7, 0.95
STILL_OPEN = 0.8  # closed rows are dropped once the open ones are fewer than this share


@dataclass(frozen=True)
class Duals:
    """One row for each form: `mu` weighs the net's last layer, and `gamma` the cuts."""

    mu: Tensor
    theta: Tensor
    sign: Tensor | None = None
    gamma: Tensor | None = None
    cuts: Cuts | None = None

    def __getitem__(self, rows: Tensor) -> "Duals":
        sign, gamma = (None if part is None else part[rows] for part in (self.sign, self.gamma))
        return Duals(self.mu[rows], self.theta[rows], sign, gamma, self.cuts)

    @property
    def rays(self) -> Tensor:
        return ~self.mu.any(1)

    def moving(self) -> list[Tensor]:
        return [self.mu, self.theta] + ([] if self.gamma is None else [self.gamma])

    def slope(self, region: Region) -> Tensor:
        slope = torch.addcmul(region.least_phase, self.theta, region.undecided)
        return torch.where(region.net.bent, self.theta, slope) if region.net.curved else slope

    def walk(self, region: Region, final: bool = False) -> Walk:
        seeds, slope = {region.net.last: self.mu}, self.slope(region)
        shift = None if self.sign is None else (self.theta * self.sign).neg_()
        if self.cuts is None or self.gamma is None:
            return walk(region, seeds, slope, shift, final=final)
        cuts = self.cuts.weigh(region, self.gamma)
        on_a = {0: cuts.on_x} | {k: cuts.on_a[:, span] for k, span in region.net.spans.items()}
        result = walk(region, seeds, slope, cuts.on_z if shift is None else shift.add_(cuts.on_z), on_a)
        return replace(result, value=result.value + cuts.constant, on_b=cuts.on_b)


class Ascent(NamedTuple):
    """The best bound of each row and its multipliers. `mean` is near the relaxation's minimiser."""

    bound: Tensor
    duals: Duals
    mean: Point | None


class _Adam:
    def __init__(self, like: Tensor) -> None:
        self.mean, self.square = torch.zeros_like(like), torch.full_like(like, 1e-30)
        self.floor = like.new_zeros(())

    def moved(self, values: Tensor, gradient: Tensor, rate: Tensor, step: int) -> Tensor:
        """The values after one step, none below the floor."""
        self.mean.lerp_(gradient, 1 - MOMENTUM)
        self.square.mul_(MEMORY).addcmul_(gradient, gradient, value=1 - MEMORY)
        unbias = (1 - MEMORY ** (step + 1)) ** 0.5 / (1 - MOMENTUM ** (step + 1))
        direction = self.square.rsqrt().mul_(self.mean)
        moved = torch.addcmul(values, direction, rate, value=unbias / (1 + step / HALF_RATE_STEP))
        return moved.clamp_(min=self.floor)

    def keep(self, rows: Tensor) -> None:
        self.mean, self.square = self.mean[rows], self.square[rows]


def ascend(
    region: Region, start: Duals, steps: int, clock: Clock,
    enough: Tensor | None = None, atoms: Tensor | None = None, average: bool = False,
) -> Ascent:  # fmt: skip
    """A row may stop once its bound exceeds `enough`. With `atoms`, a mask, their mu moves too."""
    rows = torch.arange(len(start.mu), device=start.mu.device)
    duals, best, final = start, start[rows], start[rows]
    bound, final_bound = start.theta.new_full((2, len(rows)), -torch.inf)
    adams, has_rays = (
        [_Adam(part) for part in start.moving()],
        start.sign is not None and bool(start.rays.any()),
    )
    rate = ceiling = torch.where(region.unstable, 1, start.theta.new_tensor(torch.inf)).expand_as(start.theta)
    mean = None
    if region.net.curved:
        adams[1].floor = torch.where(region.net.bent, -torch.inf, adams[1].floor)

    def set_down() -> None:
        for whole, part in zip([final_bound, *final.moving()], [bound, *best.moving()], strict=True):
            whole[rows] = part

    for step in range(steps + 1):
        clock.check()
        result = duals.walk(region)
        better, bound = (result.value > bound)[:, None], torch.fmax(bound, result.value)
        for kept, new in zip(best.moving(), duals.moving(), strict=True):
            torch.where(better, new, kept, out=kept)
        still = rows if enough is None or not rows.is_cpu else (~(bound > enough)).nonzero()[:, 0]
        if step == steps or not len(still):
            break

        point, nu = relaxed_forward(region, result, duals.slope(region)), result.hidden_nu(region.net)
        if step == 0:
            rate = _rates(region, duals, nu)
        if average and step >= steps // 3:
            mean = mean or Point(*(part.new_zeros(len(start.mu), part.shape[1]) for part in point))
            for total, part in zip(mean, point, strict=True):
                total.index_add_(0, rows, part, alpha=1 / (steps - steps // 3))
        pull = nu.clamp_(min=0).mul_(region.undecided)
        gradient = (pull if duals.sign is None else pull.sub_(duals.sign)).mul_(point.z)
        for k, lines in result.lines.items():
            span, both = region.net.spans[k], region.net.curved[k].shared(result.nu[k])
            gradient[:, span] = both * (point.z[:, span] - lines.touch)
        if has_rays:
            theta = _move_rays(duals, gradient, rate, adams[1], step)
        else:
            theta = adams[1].moved(duals.theta, gradient, rate, step)
        mu, gamma = duals.mu if atoms is None else _move_mu(duals.mu, point.last, atoms, adams[0], step), None
        if duals.cuts is not None and duals.gamma is not None and result.on_b is not None:
            violation = duals.cuts.violation(region, point, result.on_b)
            gamma = adams[2].moved(duals.gamma, violation, duals.cuts.rate, step)
        duals = replace(duals, mu=mu, theta=theta.clamp_(max=ceiling), gamma=gamma)

        if enough is not None and len(still) <= STILL_OPEN * len(rows):
            set_down()
            region, duals, best = region[still], duals[still], best[still]
            rows, bound, enough, rate, ceiling = (
                part[still] for part in (rows, bound, enough, rate, ceiling)
            )
            atoms = None if atoms is None else atoms[still]
            for adam in adams:
                adam.keep(still)
    set_down()
    return Ascent(final_bound, final, mean)


def step_sizes(region: Region, nu: Tensor) -> Tensor:
    """A multiplier competes with the coefficients of its neuron's layer, so it moves on their scale."""
    sizes = nu.abs()
    for span in region.net.spans.values():
        sizes[:, span] += sizes[:, span].mean(1, keepdim=True)
    return sizes.div_(2)


def _rates(region: Region, duals: Duals, nu: Tensor) -> Tensor:
    rates = torch.full_like(nu, ALPHA_RATE)
    if duals.sign is not None:
        rates = torch.where(duals.sign != 0, BETA_RATE * step_sizes(region, nu), rates)
    for k in region.net.curved:  # a slope that serves as a beta may have to grow without bound
        span, turning = region.net.spans[k], region.turning(k)
        scale = turning if region.outer is None else turning.lerp(region.outer.turning(k), OUTER_SHARE)
        rates[:, span] = CURVE_RATE * scale + GROWTH_RATE * duals.theta[:, span].abs()
    return rates


def _move_rays(duals: Duals, gradient: Tensor, rate: Tensor, adam: _Adam, step: int) -> Tensor:
    assert duals.sign is not None
    held = (duals.sign != 0) & duals.rays[:, None]
    beta = duals.theta * held
    total = _row_sums(beta)
    gradient = gradient - held * (gradient * beta).sum(1, keepdim=True) / total
    rate = torch.where(held, RAY_RATE * (beta + total / _row_sums(held.to(beta.dtype))), rate)
    theta = adam.moved(duals.theta, gradient, rate, step)
    return torch.where(held, theta * (total / _row_sums(theta * held)), theta)


def _move_mu(mu: Tensor, gradient: Tensor, atoms: Tensor, adam: _Adam, step: int) -> Tensor:
    gradient = (gradient - (gradient * mu).sum(1, keepdim=True)) * atoms
    moved = adam.moved(mu, gradient, torch.full_like(mu, MU_RATE), step)
    return torch.where(moved.any(1, keepdim=True) & mu.any(1, keepdim=True), moved / _row_sums(moved), mu)


def _row_sums(values: Tensor) -> Tensor:
    return values.sum(1, keepdim=True).clamp(min=1e-30)
