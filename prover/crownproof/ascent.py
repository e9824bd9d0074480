"""alpha- and beta-CROWN: Adam on the multipliers, with the closed-form gradient.

A neuron is either unstable, and has a slope alpha, or split, and has a multiplier beta. So one
hidden vector `theta` holds both. `sign` is +1 where a split made z > 0, and -1 where it made z <= 0.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from .bounds import Region, Walk, relaxed_forward, walk
from .clock import Clock

ALPHA_RATE = 0.25
BETA_RATE = 0.5
MU_RATE = 0.15
DECAY = 0.93
MOMENTUM, MEMORY = 0.7, 0.95


@dataclass(frozen=True)
class Duals:
    """One row for each form: `mu` weighs the net's last layer."""

    mu: Tensor
    theta: Tensor
    sign: Tensor | None = None

    def __getitem__(self, rows: Tensor) -> "Duals":
        return Duals(self.mu[rows], self.theta[rows], None if self.sign is None else self.sign[rows])

    def slope(self, region: Region) -> Tensor:
        return torch.where(region.unstable, self.theta, region.slope)

    def shift(self) -> Tensor | None:
        return None if self.sign is None else self.theta * -self.sign

    def walk(self, region: Region) -> Walk:
        return walk(region, {region.net.last: self.mu}, self.slope(region), self.shift())


class _Adam:
    def __init__(self, like: Tensor) -> None:
        self.mean, self.square = torch.zeros_like(like), torch.zeros_like(like)

    def direction(self, gradient: Tensor, step: int) -> Tensor:
        self.mean.lerp_(gradient, 1 - MOMENTUM)
        self.square.mul_(MEMORY).addcmul_(gradient, gradient, value=1 - MEMORY)
        unbias = (1 - MEMORY ** (step + 1)) ** 0.5 / (1 - MOMENTUM ** (step + 1))
        return (self.square + 1e-30).rsqrt_().mul_(self.mean).mul_(unbias * DECAY**step)

    def keep(self, rows: Tensor) -> None:
        self.mean, self.square = self.mean[rows], self.square[rows]


def ascend(
    region: Region, start: Duals, steps: int, clock: Clock,
    enough: Tensor | None = None, atoms: Tensor | None = None,
) -> tuple[Tensor, Duals]:  # fmt: skip
    """The best bound of each row, and its multipliers.

    A row stops once its bound exceeds `enough`. With `atoms`, a mask, mu moves too, on their simplex.
    """
    net, duals = region.net, start
    best = Duals(start.mu.clone(), start.theta.clone(), start.sign)
    bound = start.theta.new_full((len(start.mu),), -torch.inf)
    rows = torch.arange(len(bound), device=bound.device)
    adam, mu_adam, rate = _Adam(start.theta), _Adam(start.mu), None
    for step in range(steps + 1):
        clock.check()
        slope = duals.slope(region)
        result = walk(region, {net.last: duals.mu}, slope, duals.shift())
        better = (result.value > bound[rows]).nonzero()[:, 0]
        improved = rows[better]
        bound[improved], best.theta[improved] = result.value[better], duals.theta[better]
        best.mu[improved] = duals.mu[better]
        open_rows = rows if enough is None else (~(bound[rows] > enough[rows])).nonzero()[:, 0]
        if step == steps or not len(open_rows):
            break

        z, last = relaxed_forward(region, result, slope)
        nu = result.hidden_nu(net)
        if rate is None:
            rate = _rates(region, duals, nu)
        pull = nu.clamp_(min=0).mul_(region.unstable)
        gradient = (pull if duals.sign is None else pull.sub_(duals.sign)).mul_(z)
        theta = torch.addcmul(duals.theta, adam.direction(gradient, step), rate).clamp_(min=0)
        theta = torch.where(region.unstable, theta.clamp(max=1), theta)
        mu = duals.mu
        if atoms is not None:
            mu = _move_on_simplex(mu, mu_adam.direction((last - result.value[:, None]) * atoms, step))
        duals = Duals(mu, theta, duals.sign)

        if len(open_rows) <= 0.8 * len(rows):
            rows, region, duals, rate = rows[open_rows], region[open_rows], duals[open_rows], rate[open_rows]
            atoms = None if atoms is None else atoms[open_rows]
            adam.keep(open_rows)
            mu_adam.keep(open_rows)
    return bound, best


def _rates(region: Region, duals: Duals, nu: Tensor) -> Tensor:
    """Step sizes. A beta competes with the coefficients of its layer, so it moves on their scale."""
    rate = torch.full_like(nu, ALPHA_RATE)
    if duals.sign is not None:
        for span in region.net.spans.values():
            size = nu[:, span].abs()
            rate[:, span] = BETA_RATE * (size + size.mean(1, keepdim=True)) / 2
        rate = torch.where(duals.sign != 0, rate, ALPHA_RATE)
    return rate


def _move_on_simplex(mu: Tensor, direction: Tensor) -> Tensor:
    moved = (mu + MU_RATE * direction).clamp_(min=0)
    total = moved.sum(1, keepdim=True)
    return torch.where(total > 0, moved / total, mu)
