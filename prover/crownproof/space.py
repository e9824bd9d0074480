"""The net in which domains are bounded."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from . import slack
from .ascent import Duals, ascend
from .cuts import Cuts
from .frontier import Domains
from .input_splits import worth_halving
from .problem import Problem
from .reduce import reduce, spread, spread_duals
from .region import Region
from .root import Root

ROOT_STEPS = 40


class Space:
    """Input splits search the full net, and tighten each domain's intervals. Neuron splits keep the root's
    intervals, so they can search the net reduced to its unstable neurons, at `places` in the full one.
    The root has one row, or one for each goal.
    """

    def __init__(self, problem: Problem, root: Root, reduced: bool = False) -> None:
        self.problem, self.job, self.root, full = problem, problem.job, root, problem.net
        self.by_input = not reduced and (len(root.region.low) > 1 or bool(worth_halving(root.region, 0)))
        self.start, self.places = root.region, torch.arange(full.hidden, device=self.job.device)
        if reduced:
            atoms = torch.arange(len(problem.atoms), device=self.job.device)
            self.start, self.places = reduce(root.region, root.region.unstable[0], atoms, self.job.clock)
        self.net = self.start.net
        self.cuts: Cuts | None = None
        self.bias = torch.cat([full.like[:0], *(layer.bias for layer in full.layers[1:-1])])[self.places]
        self._root_slack = slack.estimate(
            self.job.rules.network, root.region, full.last, self.job.effort.caution
        )

    def first_domains(self, share: float, steps: int = ROOT_STEPS) -> Domains:
        """One domain for each goal, with its multipliers optimised. The caller gives them nodes."""
        start, goal = self.start, torch.arange(count := len(self.problem.goals), device=self.job.device)
        inputs = slice(None) if self.by_input else slice(0)

        def for_each(rows: Tensor) -> Tensor:
            return rows.expand(count, -1).clone()

        first = Domains(
            node=torch.zeros_like(goal),
            goal=goal,
            depth=torch.full_like(goal, len(list(self.root.context.splits()))),
            share=torch.full_like(goal, share / count, dtype=torch.float64),
            bound=start.low.new_zeros(count),
            strikes=torch.zeros_like(goal),
            low=for_each(start.low[:, inputs]),
            high=for_each(start.high[:, inputs]),
            blame=for_each(torch.zeros_like(start.low[:, inputs])),
            lower=for_each(start.lower),
            upper=for_each(start.upper),
            theta=for_each(start.slope),
            order=goal.new_zeros(count, self.net.hidden, dtype=torch.int32),
            mu=self.even_mu(goal),
            gamma=start.low.new_zeros(count, 0),
        )
        self.optimise(first, steps)
        return first

    def locate(self, place: int) -> tuple[int, int]:
        """The checker's layer and index for a place in the searched net."""
        return self._variables[place]

    @cached_property
    def _variables(self) -> list[tuple[int, int]]:
        return [self.problem.net.locate(place) for place in self.places.tolist()]

    def even_mu(self, goal: Tensor) -> Tensor:
        members = self.problem.members[goal].to(self.start.low.dtype)
        return members / members.sum(1, keepdim=True).clamp(min=1)

    def region(self, domains: Domains) -> Region:
        start = self.start
        if self.by_input:
            return Region(self.net, domains.low, domains.high, domains.lower, domains.upper, start.ball)
        return Region(self.net, start.low, start.high, domains.lower, domains.upper, start.ball, start)

    def duals(self, domains: Domains) -> Duals:
        sign = domains.order.sign().to(domains.theta.dtype) if domains.order.any() else None
        return Duals(domains.mu, domains.theta, sign, domains.gamma if self.cuts else None, self.cuts)

    def in_full(self, domains: Domains) -> tuple[Region, Tensor]:
        """The domains' region and `order` in the full net."""
        region, root = self.region(domains), self.root.region
        if self.net is root.net:
            return region, domains.order
        lower, upper = (
            spread(region.lower, self.places, root.lower),
            spread(region.upper, self.places, root.upper),
        )
        order = spread(domains.order, self.places, domains.order.new_zeros(1, root.net.hidden))
        return replace(region, net=root.net, lower=lower, upper=upper), order

    def slack(self, full: Region) -> slack.Slack:
        if not self.by_input:
            return self._root_slack
        return slack.estimate(self.job.rules.network, full, full.net.last, self.job.effort.caution)

    def optimise(self, domains: Domains, steps: int) -> Tensor:
        """Improve the bounds and multipliers in place. Returns roughly the slack that each will need."""
        sample = domains if self.by_input else domains[:1]
        full, _ = self.in_full(sample)
        result = spread_duals(self.duals(sample), self.places, full.net).walk(full)
        loss = self.slack(full).of(result)[0].expand(len(domains))
        region, duals, atoms = self.region(domains), self.duals(domains), self.movable_atoms(domains.goal)
        domains.bound, best, _ = ascend(region, duals, steps, self.job.clock, 4 * loss, atoms)
        domains.mu, domains.theta = best.mu, best.theta
        domains.gamma = domains.gamma if best.gamma is None else best.gamma
        return loss

    def movable_atoms(self, goal: Tensor) -> Tensor | None:
        """The goals' atoms, if any has several to share its weight among."""
        members = self.problem.members[goal]
        return members if (members.sum(1) > 1).any() else None
