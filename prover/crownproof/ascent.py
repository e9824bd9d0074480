"""alpha- and beta-CROWN: Adam on the multipliers, with the closed-form gradient.

A neuron is either unstable, and has a slope alpha, or split, and has a multiplier beta. So one
hidden vector `theta` holds both. `sign` is +1 where a split made z > 0, and -1 where it made z <= 0.

Only the sign of the bound matters, so the multipliers' scale is free. Usually mu sums to 1. But where the
objective is flat, the best beta is then 0 and says nothing about whether the splits contradict each other.
A row with mu = 0 seeks a ray instead: it is then the betas that keep their sum.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .bounds import Region, Walk, relaxed_forward, walk
from .clock import Clock

ALPHA_RATE = 0.25
BETA_RATE = 0.5
MU_RATE = 0.15
RAY_RATE = 0.2
HALF_RATE_STEP = 10
MOMENTUM, MEMORY = 0.7, 0.95


@dataclass(frozen=True)
class Duals:
    """One row for each form: `mu` weighs the net's last layer."""

    mu: Tensor
    theta: Tensor
    sign: Tensor | None = None

    def __getitem__(self, rows: Tensor) -> "Duals":
        return Duals(self.mu[rows], self.theta[rows], None if self.sign is None else self.sign[rows])

    @property
    def rays(self) -> Tensor:
        return ~self.mu.any(1)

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
        return (self.square + 1e-30).rsqrt_().mul_(self.mean).mul_(unbias / (1 + step / HALF_RATE_STEP))

    def keep(self, rows: Tensor) -> None:
        self.mean, self.square = self.mean[rows], self.square[rows]


def ascend(
    region: Region, start: Duals, steps: int, clock: Clock,
    enough: Tensor | None = None, atoms: Tensor | None = None,
) -> tuple[Tensor, Duals]:  # fmt: skip
    """The best bound of each row, and its multipliers.

    A row stops once its bound exceeds `enough`. With `atoms`, a mask, their mu moves too.
    """
    net, duals = region.net, start
    best = replace(start, mu=start.mu.clone(), theta=start.theta.clone())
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
        theta = _move_theta(duals, gradient, rate, adam, step)
        mu = duals.mu if atoms is None else _move_mu(duals.mu, last, atoms, mu_adam, step)
        duals = replace(duals, mu=mu, theta=torch.where(region.unstable, theta.clamp(max=1), theta))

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


def _move_theta(duals: Duals, gradient: Tensor, rate: Tensor, adam: _Adam, step: int) -> Tensor:
    if duals.sign is None or not duals.rays.any():
        return torch.addcmul(duals.theta, adam.direction(gradient, step), rate).clamp_(min=0)
    held = (duals.sign != 0) & duals.rays[:, None]
    beta = duals.theta * held
    total = _row_sums(beta)
    gradient = gradient - held * (gradient * beta).sum(1, keepdim=True) / total
    rate = torch.where(held, RAY_RATE * (beta + total / _row_sums(held.to(beta.dtype))), rate)
    theta = torch.addcmul(duals.theta, adam.direction(gradient, step), rate).clamp_(min=0)
    return torch.where(held, theta * (total / _row_sums(theta * held)), theta)


def _move_mu(mu: Tensor, gradient: Tensor, atoms: Tensor, adam: _Adam, step: int) -> Tensor:
    gradient = (gradient - (gradient * mu).sum(1, keepdim=True)) * atoms
    moved = (mu + MU_RATE * adam.direction(gradient, step)).clamp_(min=0)
    return torch.where(moved.any(1, keepdim=True) & mu.any(1, keepdim=True), moved / _row_sums(moved), mu)


def _row_sums(values: Tensor) -> Tensor:
    return values.sum(1, keepdim=True).clamp(min=1e-30)
