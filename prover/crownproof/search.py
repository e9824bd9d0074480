"""Branch and bound over one input box, a batch of domains at a time."""

import math
from collections import defaultdict
from dataclasses import replace

import torch
from torch import Tensor

from crownproof_check.certificate import Leaf, Split, Step

from . import lp
from .ascent import Duals
from .attack import Attack
from .batches import batch_size
from .bounds import corner
from .conflicts import Conflicts
from .frontier import Domains, Frontier
from .input_splits import choose_input, tighten_all, worth_halving
from .leaves import closing_leaves
from .neuron_splits import choose_neuron, chord_cost, split_neurons
from .space import Space
from .steps import number

STEPS, CUT_STEPS, RAY_STEPS = 10, 20, 40
STRIKES = 3  # then a domain and all below it go to the linear program
UNSETTLED = 0.7
ATTACK_SHARE = 0.08
DIVE = 4  # domains at a time while linear programs decide them, deepest first, to learn conflicts early


class Search:
    def __init__(self, space: Space, attack: Attack | None, conflicts: Conflicts | None = None) -> None:
        self.conflicts, self.diving = conflicts, False
        self.space, self.problem, self.job, self.attack = space, space.problem, space.job, attack
        self.lemmas: dict[int, list[Step]] = defaultdict(list)  # by node, until its last step is known
        self.began, self.attack_seconds = self.job.clock.elapsed, 0.0

    def run(self, first: Domains, leaves: dict[int, Leaf], budget: float = math.inf) -> Domains:
        """Close these domains, of which some have leaves already, or raise `Found` or `OutOfTime`.

        Once `budget` domains have been bounded, return those that are still open.
        """
        job, size = self.job, batch_size(self.space)
        self.frontier = Frontier(self._close(first, leaves), job.frontier_bytes)
        bounded = len(leaves)
        while True:
            job.progress = replace(
                job.progress,
                domains=job.progress.domains + bounded,
                open=len(self.frontier),
                bound=self.frontier.worst_bound,
            )
            job.report(job.progress)
            if not self.frontier or (budget := budget - bounded) < 0:
                return self.frontier.remaining()
            batch = self.frontier.pop(min(size, DIVE) if self.diving else size, self.diving)
            bounded = len(batch) if self._in_memory(batch) else 0
            size = size if bounded else len(batch) // 2

    def _in_memory(self, batch: Domains) -> bool:
        """Advance the batch. If the device runs out of memory, put everything back as it was."""
        waiting, progress = len(self.frontier), self.job.progress
        lemmas = {node: list(steps) for node, steps in self.lemmas.items()}
        try:
            if len(rest := self._propagate(replace(batch))):
                self._advance(rest)
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
            self.frontier.truncate(waiting)
            self.frontier.push(batch)
            self.job.progress, self.lemmas = progress, defaultdict(list, lemmas)
            return False
        return True

    def _propagate(self, batch: Domains) -> Domains:
        """Close the domains that meet a conflict, split those that one forces, and return the others."""
        if not self.conflicts:
            return batch
        leaves, place = self.conflicts.apply(batch)
        self._close(batch, leaves)
        if (forced := place >= 0).any():
            self._split_neurons(batch[forced], torch.zeros_like(batch.theta[forced]), place[forced])
        return batch.without({*leaves, *forced.nonzero()[:, 0].tolist()})

    def _leaves(self, domains: Domains, duals: Duals) -> dict[int, Leaf]:
        leaves = closing_leaves(self.space, domains, duals)
        if self.conflicts is not None and self.conflicts.pays and leaves:
            rows = domains.node.new_tensor(list(leaves))
            self.conflicts.learn(domains[rows], duals[rows])
        return leaves

    def _advance(self, batch: Domains) -> None:
        """Bound each domain, then close it or put its children on the frontier."""
        space, inherited = self.space, replace(batch)
        if space.by_input and self.job.effort.lemmas:
            region, steps = space.region(batch), [self.lemmas[node] for node in batch.node.tolist()]
            wanted = ~batch.order.any(1)
            region, batch.blame = tighten_all(
                region, space.slack(region), space.root.grids, wanted, steps, self.job.clock
            )
            batch.lower, batch.upper = region.lower, region.upper
        before, rays = batch.bound, space.duals(batch).rays
        loss = space.optimise(batch, RAY_STEPS if rays.any() else CUT_STEPS if space.cuts else STEPS)

        blind = ~(batch.bound < -2 * loss)  # the bound is lost in rounding, or is not a number
        batch.strikes = torch.where(blind | (batch.strikes >= STRIKES), batch.strikes + 1, 0)
        hopeful = (batch.bound > 0).nonzero()[:, 0]
        batch.bound = torch.where(rays, before, batch.bound)  # a ray's says nothing of the objective
        if len(hopeful):
            rows, part = hopeful.tolist(), batch[hopeful]
            leaves = {rows[i]: leaf for i, leaf in self._leaves(part, space.duals(part)).items()}
            batch = self._close(batch, leaves)
            inherited = inherited.without(leaves) if space.by_input else batch
        if len(batch):
            self._branch(batch, inherited)

    def _branch(self, batch: Domains, inherited: Domains) -> None:
        space = self.space
        region, duals = space.region(batch), space.duals(batch)
        result = duals.walk(region)
        if self.attack is not None:
            self._try_corners(self.attack, batch, corner(region, result))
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
            self._split_inputs(self._trimmed(batch[halve], inherited[halve]), index[halve], value[halve])
            by_neuron &= ~halve
        if len(rows := by_neuron.nonzero()[:, 0]):
            place[rows] = choose_neuron(region[rows], duals[rows], nu[rows], space.bias)

        leaves, self.diving = {}, self.conflicts is not None and 2 * int(stalled.sum()) > len(batch)
        for row in stalled.nonzero()[:, 0].tolist():
            outcome = self._solve(batch[row : row + 1])
            if isinstance(outcome, Leaf):
                leaves[row], outcome = outcome, -1
            place[row] = outcome
        if leaves:
            self._close(batch, leaves)
        if (chosen := place >= 0).any():
            self._split_neurons(batch[chosen], nu[chosen], place[chosen])

    def _seek_rays(self, domains: Domains) -> None:
        """Have these bounded again, with all weight spread over their splits."""
        split = (domains.order != 0).to(domains.theta.dtype)
        theta = torch.where(split > 0, split / split.sum(1, keepdim=True), self.space.region(domains).slope)
        self.frontier.push(replace(domains, theta=theta, mu=torch.zeros_like(domains.mu)))

    def _solve(self, domain: Domains) -> Leaf | int:
        """By linear programming: the domain's leaf, or the place of a neuron to split."""
        space, goal = self.space, int(domain.goal)
        if self.job.effort.lemmas:
            outcome = lp.solve_in_floats(self.problem, space.region(domain), domain.order[0], goal)
            if isinstance(outcome, int):
                return outcome
            if outcome is not None and (leaves := self._leaves(domain, outcome)):
                return leaves[0]
        region, order = space.in_full(domain)
        decided = lp.solve_in_rationals(self.problem, space.root.context.boxes, region, order[0], goal)
        return decided if isinstance(decided, Leaf) else int((space.places == decided).nonzero())

    def _try_corners(self, attack: Attack, batch: Domains, corners: Tensor) -> None:
        violation = self.problem.violation(self.space.net.forward(corners)[-1], batch.goal)
        self.problem.offer_best(corners, violation)
        now = self.job.clock.elapsed
        if self.attack_seconds + 0.02 < ATTACK_SHARE * (now - self.began):
            best = violation.argsort()[: attack.points]
            attack.run(batch.goal[best], 40, corners[best])
            attack.run(attack.goals if self.conflicts is not None else torch.unique(batch.goal), 60)
            self.attack_seconds += self.job.clock.elapsed - now

    def _close(self, batch: Domains, leaves: dict[int, Leaf]) -> Domains:
        """Write the leaves of these rows, and return the other rows."""
        nodes = batch.node.tolist()
        for row, leaf in leaves.items():
            if self.conflicts:
                self.conflicts.note(leaf)
            self.job.tree.fill(nodes[row], [*self.lemmas.pop(nodes[row], ()), leaf])
        closed = self.job.progress.closed + float(batch.share[list(leaves)].sum())
        self.job.progress = replace(self.job.progress, closed=closed)
        return batch.without(leaves)

    def _children(self, parents: Domains, splits: list[Split]) -> Domains:
        nodes: list[int] = []
        for node, split in zip(parents.node.tolist(), splits, strict=True):
            nodes += self.job.tree.fill(node, [*self.lemmas.pop(node, ()), split], 2)
        twice = parents[torch.arange(len(nodes), device=self.job.device) // 2]
        return replace(twice, node=twice.node.new_tensor(nodes), depth=twice.depth + 1, share=twice.share / 2)

    def _trimmed(self, parents: Domains, inherited: Domains) -> Domains:
        """Children bound every unstable neuron again, so lemmas that settle few are not worth checking."""
        now, before = (self.space.region(each).unstable.sum(1) for each in (parents, inherited))
        drop = now > UNSETTLED * before
        for node in parents.node[drop].tolist():
            self.lemmas.pop(node, None)
        lower = torch.where(drop[:, None], inherited.lower, parents.lower)
        return replace(parents, lower=lower, upper=torch.where(drop[:, None], inherited.upper, parents.upper))

    def _split_inputs(self, parents: Domains, index: Tensor, value: Tensor) -> None:
        scale = self.space.root.grids[0]
        units = [number(int(math.ldexp(middle, scale))) for middle in value.tolist()]
        children = self._children(
            parents, [Split(0, i, unit, scale) for i, unit in zip(index.tolist(), units, strict=True)]
        )
        rows = 2 * torch.arange(len(parents), device=self.job.device)
        children.high[rows, index] = children.low[rows + 1, index] = value
        self.frontier.push(children)

    def _split_neurons(self, parents: Domains, nu: Tensor, place: Tensor) -> None:
        space = self.space
        places = place.tolist()
        children = self._children(parents, [Split(*space.locate(p)) for p in places])
        if self.conflicts is not None and self.conflicts.pays:
            for fork in zip(
                parents.node.tolist(), places, *children.node.view(-1, 2).T.tolist(), strict=True
            ):
                self.conflicts.forked(*fork)
        region, duals = split_neurons(space.region(parents), space.duals(parents), nu, place)
        rows, depth = 2 * torch.arange(len(parents), device=self.job.device), (parents.depth + 1).int()
        children.order[rows, place], children.order[rows + 1, place] = -depth, depth
        self.frontier.push(replace(children, lower=region.lower, upper=region.upper, theta=duals.theta))
