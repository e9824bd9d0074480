"""Branch and bound over one input box, a batch of domains at a time."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from crownproof_check.certificate import Leaf

from . import lp
from .ascent import Duals
from .attack import Attack
from .batches import batch_size
from .conflicts import Conflicts
from .curve_splits import CURVE_STRIKES, branch_curved
from .exact_leaves import solve_in_rationals
from .frontier import Domains
from .growth import Growth
from .input_splits import choose_input, tighten_all, worth_halving
from .job import Undecidable
from .leaves import closing_leaves
from .neuron_splits import choose_neuron, chord_cost
from .space import Space
from .tree import Ending
from .walk import corner

STEPS, CUT_STEPS, RAY_STEPS = 10, 20, 40
STRIKES = 3  # then a domain and all below it go to the linear program
PATIENCE = 32  # turns for the domains that cannot be decided
ATTACK_SHARE = 0.08
DIVE = 4  # domains at a time while linear programs decide them, deepest first, to learn conflicts early


class Search:
    def __init__(
        self, space: Space, attack: Attack | None, first: Domains, leaves: dict[int, Ending],
        conflicts: Conflicts | None = None,
    ) -> None:  # fmt: skip
        """Some of the first domains may have leaves already."""
        self.space, self.problem, self.job, self.attack = space, space.problem, space.job, attack
        self.growth, self.conflicts, self.diving = Growth(space, conflicts, first, leaves), conflicts, False
        self.strikes = CURVE_STRIKES if space.net.curved else STRIKES
        self.doubts, self.patience = dict[int, Undecidable](), PATIENCE  # by node
        self.began = self.job.clock.elapsed
        self.job.progress = replace(self.job.progress, domains=self.job.progress.domains + len(leaves))

    def run(self, budget: float = math.inf, later: Sequence[float] = ()) -> Domains:
        """Close the domains, or raise `Found` or `OutOfTime`. Past `budget` domains, return the open ones.

        `later` has the bounds of the goals that wait for their turn, for the progress report.
        """
        job, frontier, size, bounded = self.job, self.growth.frontier, batch_size(self.space), 0
        while True:
            bounds = [bound for bound in (frontier.worst_bound, *later) if bound is not None]
            job.progress = replace(
                job.progress,
                domains=job.progress.domains + bounded,
                open=len(frontier) + len(later),
                bound=min(bounds, default=None),
            )
            job.report(job.progress)
            if not frontier or (budget := budget - bounded) < 0:
                job.search_seconds += job.clock.elapsed - self.began
                return frontier.remaining()
            batch = frontier.pop(min(size, DIVE) if self.diving else size, self.diving)
            try:
                with self.growth.undone_on_failure(batch):
                    if len(rest := self._propagate(replace(batch))):
                        self._advance(rest)
                bounded = len(batch)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
                bounded, size = 0, len(batch) // 2

    def _propagate(self, batch: Domains) -> Domains:
        """Close the domains that meet a conflict, split those that one forces, and return the others."""
        if not self.conflicts:
            return batch
        leaves, place = self.conflicts.apply(batch)
        self.growth.close(batch, leaves)
        if (forced := place >= 0).any():
            self.growth.split_neurons(batch[forced], torch.zeros_like(batch.theta[forced]), place[forced])
        return batch.without({*leaves, *forced.nonzero()[:, 0].tolist()})

    def _leaves(self, domains: Domains, duals: Duals) -> dict[int, Ending]:
        leaves = closing_leaves(self.space, domains, duals)
        if self.conflicts is not None and self.conflicts.pays and leaves:
            rows = domains.node.new_tensor(list(leaves))
            self.conflicts.learn(domains[rows], duals[rows])
        return leaves

    def _advance(self, batch: Domains) -> None:
        """Bound each domain, then close it or put its children on the frontier."""
        space, inherited = self.space, replace(batch)
        if space.by_input and self.job.effort.lemmas:
            region, steps = space.region(batch), [self.growth.lemmas[node] for node in batch.node.tolist()]
            wanted = ~batch.order.any(1)
            region, batch.blame = tighten_all(
                region, space.slack(region), space.root.grids, wanted, steps, self.job.clock
            )
            batch.lower, batch.upper = region.lower, region.upper
        before, rays = batch.bound, space.duals(batch).rays
        more = space.cuts or (space.net.curved and not space.by_input)
        loss = space.optimise(batch, RAY_STEPS if rays.any() else CUT_STEPS if more else STEPS)

        blind = ~(batch.bound < -2 * loss)  # the bound is lost in rounding, or is not a number
        batch.strikes = torch.where(blind | (batch.strikes >= self.strikes), batch.strikes + 1, 0)
        hopeful = (batch.bound > 0).nonzero()[:, 0]
        batch.bound = torch.where(rays, before, batch.bound)  # a ray's says nothing of the objective
        if len(hopeful):
            rows, part = hopeful.tolist(), batch[hopeful]
            leaves = {rows[i]: leaf for i, leaf in self._leaves(part, space.duals(part)).items()}
            batch = self.growth.close(batch, leaves)
            inherited = inherited.without(leaves) if space.by_input else batch
        if len(batch):
            self._branch(batch, inherited)

    def _branch(self, batch: Domains, inherited: Domains) -> None:
        space = self.space
        region, duals = space.region(batch), space.duals(batch)
        result = duals.walk(region)
        if self.attack is not None:
            self._try_corners(self.attack, batch, corner(region, result))
        if space.net.curved:
            branch_curved(self.growth, batch, region, duals, result)
            return
        nu, place = result.hidden_nu(space.net), torch.full_like(batch.node, -1)
        stalled = (batch.strikes >= STRIKES) | ~region.unstable.any(1) | (not self.job.effort.lemmas)
        # A bound is flat if it would stay negative even with no chords. A flat objective cannot guide the
        # search, so a ray is sought instead. A flat ray's children go back to the objective.
        flat = (chord_cost(region, duals, nu).sum(1) < -result.value) & batch.order.any(1) & ~stalled
        if (switch := flat & ~duals.rays).any():
            self._seek_rays(batch[switch])
        if (back := flat & duals.rays).any():
            batch.mu = torch.where(back[:, None], space.even_mu(batch.goal), batch.mu)
            batch.theta = torch.where(back[:, None] & (batch.order != 0), 0, batch.theta)
        by_neuron = ~stalled & ~switch
        if space.by_input:
            index, value = choose_input(region, result, batch.blame, space.root.grids[0])
            halve = ~stalled & ~value.isnan() & ~batch.order.any(1) & worth_halving(region, batch.depth)
            halve &= batch.depth < space.start.unstable.sum()  # or splitting every neuron would be less work
            self.growth.split_inputs(
                self.growth.trimmed(batch[halve], inherited[halve]), index[halve], value[halve]
            )
            by_neuron &= ~halve
        if len(rows := by_neuron.nonzero()[:, 0]):
            place[rows] = choose_neuron(region[rows], duals[rows], nu[rows], space.bias)

        leaves, self.diving = (
            dict[int, Ending](),
            self.conflicts is not None and 2 * int(stalled.sum()) > len(batch),
        )
        for row in stalled.nonzero()[:, 0].tolist():
            outcome = self._solve(batch[row : row + 1])
            if not isinstance(outcome, int):
                leaves[row], outcome = outcome, -1
            place[row] = outcome
        if leaves:
            self.growth.close(batch, leaves)
        if (chosen := place >= 0).any():
            self.growth.split_neurons(batch[chosen], nu[chosen], place[chosen])

    def _seek_rays(self, domains: Domains) -> None:
        """Have these bounded again, with all weight spread over their splits."""
        split = (domains.order != 0).to(domains.theta.dtype)
        theta = torch.where(split > 0, split / split.sum(1, keepdim=True), self.space.region(domains).slope)
        self.growth.frontier.push(replace(domains, theta=theta, mu=torch.zeros_like(domains.mu)))

    def _solve(self, domain: Domains) -> Ending | int:
        """By linear programming: the domain's leaf, or the place of a neuron to split.

        One that cannot be decided waits on the frontier (-1) for a while, in case another has a witness.
        """
        space, goal, node = self.space, int(domain.goal), int(domain.node)
        if self.job.effort.lemmas and node not in self.doubts:
            duals, place = lp.solve_in_floats(self.problem, space.region(domain), domain.order[0], goal)
            if duals is not None and isinstance(leaf := self._leaves(domain, duals).get(0), Leaf):
                return leaf
            if place is not None:
                return place
        if node not in self.doubts:
            region, order = space.in_full(domain)
            try:
                decided = solve_in_rationals(self.problem, space.root.context.boxes, region, order[0], goal)
                return int((space.places == decided).nonzero()) if isinstance(decided, int) else decided
            except Undecidable as why:
                self.doubts[node] = why
        self.patience -= 1
        if self.patience < 0:
            raise self.doubts[node]
        self.growth.frontier.push(domain)
        return -1

    def _try_corners(self, attack: Attack, batch: Domains, corners: Tensor) -> None:
        corners = attack.within(corners)
        violation = self.problem.violation(self.space.net.forward(corners)[-1], batch.goal)
        self.problem.offer_best(corners, violation)
        now = self.job.clock.elapsed
        if self.job.attack_seconds + 0.02 < ATTACK_SHARE * (now - self.began + self.job.search_seconds):
            best = violation.argsort()[: attack.points]
            attack.run(batch.goal[best], 40, corners[best])
            attack.run(attack.goals if self.conflicts is not None else torch.unique(batch.goal), 60)
            self.job.attack_seconds += self.job.clock.elapsed - now
