"""Branch and bound over one input box, a batch of domains at a time."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from crownproof_check.certificate import Leaf, Ray, Split, Step

from . import lp, slack
from .ascent import Duals, ascend
from .attack import Attack
from .bounds import Region, corner
from .branching import choose_neuron, split_neurons
from .frontier import Domains, Frontier
from .input_splits import choose_input, tighten_all
from .problem import Problem
from .reduce import reduce, spread, spread_duals
from .root import Root
from .steps import ALPHA_SCALE, alphas, number, quantise, sparse_rows

MAX_SPLIT_INPUTS = 16  # with more free inputs than this, halving them one by one is hopeless
ROOT_STEPS, INPUT_STEPS, NEURON_STEPS = 40, 8, 15
MULTIPLIER_BITS = 18
STRIKES = 3
ATTACK_SHARE = 0.08
BATCH_COST = 2**28


def splits_inputs(region: Region) -> bool:
    free = int((region.high > region.low).sum())
    return free <= MAX_SPLIT_INPUTS and free < int(region.unstable.sum())


class Search:
    """Input splits search the full net, and tighten each domain's intervals. Neuron splits keep the root's
    intervals, so they search the net reduced to its unstable neurons, which lie at `places` in the full one.
    """

    def __init__(self, problem: Problem, root: Root, reduced: bool = False) -> None:
        self.problem, self.job, self.root = problem, problem.job, root
        self.by_input = not reduced and splits_inputs(root.region)
        self.start, self.places = root.region, torch.arange(problem.net.hidden, device=problem.atoms.device)
        if reduced:
            atoms = torch.arange(len(problem.atoms), device=problem.atoms.device)
            self.start, self.places = reduce(root.region, root.region.unstable[0], atoms, self.job.clock)
        self.net = self.start.net
        self.bias = torch.cat([problem.net.like[:0], *(layer.bias for layer in problem.net.layers[1:-1])])[self.places]
        self.root_slack = self._slack(root.region)
        self.attack_seconds = 0.0

    def first_domains(self, share: float) -> Domains:
        """One domain for each goal, with its multipliers optimised. The caller gives them nodes."""
        members, start = self.problem.members, self.start
        count, mu = len(members), members.to(start.low.dtype)
        zeros = torch.zeros(count, dtype=torch.int64, device=members.device)
        box = [side[:, : None if self.by_input else 0].repeat(count, 1) for side in (start.low, start.high)]
        first = Domains(
            zeros.clone(), torch.arange(count, device=members.device), zeros.clone(),
            torch.full_like(zeros, share / count, dtype=torch.float64), mu.new_zeros(count), zeros.clone(), *box,
            *(hidden.repeat(count, 1) for hidden in (start.lower, start.upper, start.slope)),
            zeros.new_zeros(count, self.net.hidden, dtype=torch.int32), mu / mu.sum(1, keepdim=True).clamp(min=1),
        )  # fmt: skip
        self._ascend(first, self.root_slack, ROOT_STEPS)
        return first

    def leaves(self, domains: Domains, duals: Duals | None = None) -> dict[int, Leaf]:
        """The leaves, by row, that the multipliers still give when rounded, in the full net, less slack."""
        duals = spread_duals(self._duals(domains) if duals is None else duals, self.places, self.problem.net)
        region, order = self._in_full(domains)
        scale = max(0, MULTIPLIER_BITS - math.frexp(float(duals.mu.nan_to_num(0).sum(1).max()))[1])
        theta = torch.where(region.unstable, quantise(duals.theta, ALPHA_SCALE), quantise(duals.theta, scale))
        duals = Duals(quantise(duals.mu, scale), theta, duals.sign)
        result = duals.walk(region)
        loss, grid = (self._slack(region) if self.by_input else self.root_slack).of(result)
        rows = ((result.value > loss) & result.value.isfinite() & self.job.effort.lemmas).nonzero()[:, 0]

        mu, beta, order = duals.mu[rows], theta[rows], order[rows]
        mus = sparse_rows(mu > 0, mu, scale, self.problem.atoms)
        betas = sparse_rows((order != 0) & (beta > 0), beta, scale, order.abs() - 1)
        hints = alphas(region, result, duals.slope(region), rows)
        atoms, found = self.job.rules.query.atoms, {}
        for row, grid_, mu_, beta_, alpha in zip(rows.tolist(), grid[rows].tolist(), mus, betas, hints, strict=True):
            kind = Ray if mu_ is None or all(atoms[atom].on_inputs for atom in mu_.at) else Leaf
            found[row] = kind(mu=mu_, beta=beta_, alpha=alpha, grid=grid_)
        return found

    def run(self, first: Domains, attack: Attack | None) -> None:
        """Close these domains, or raise `Found` or `OutOfTime`."""
        job, frontier = self.job, Frontier(first, self.job.frontier_bytes)
        weights = sum(linear.weights.numel() for layer in self.net.layers for linear in layer.maps)
        size = min(max(BATCH_COST // (weights + 200 * self.net.hidden + 1), 64), 512)
        size *= 1 if self.net.like.is_cpu else 32
        began = job.clock.elapsed
        while True:
            job.progress = replace(job.progress, open=len(frontier), bound=frontier.worst_bound)
            job.report(job.progress)
            if not frontier:
                return
            batch = frontier.pop(size)
            due = self.attack_seconds + 0.02 < ATTACK_SHARE * (job.clock.elapsed - began)
            self._advance(batch, frontier, attack if due else None)
            job.progress = replace(job.progress, domains=job.progress.domains + len(batch))

    def _advance(self, batch: Domains, frontier: Frontier, attack: Attack | None) -> None:
        """Bound each domain, then close it or put its children on the frontier."""
        steps: list[list[Step]] = [[] for _ in range(len(batch))]
        loss, blame = self.root_slack, torch.zeros_like(batch.low)
        if self.by_input:
            region = self._region(batch)
            loss = self._slack(region)
            if self.job.effort.lemmas:
                region, blame = tighten_all(region, loss, self.root.grids, batch.strikes < STRIKES, steps, self.job.clock)
                batch.lower, batch.upper = region.lower, region.upper
        enough = self._ascend(batch, loss, INPUT_STEPS if self.by_input else NEURON_STEPS)

        is_open = torch.ones_like(batch.node, dtype=torch.bool)
        hopeful = (batch.bound > enough / 2).nonzero()[:, 0]
        if len(hopeful):
            leaves, rows = self.leaves(batch[hopeful]), hopeful.tolist()
            self._close(batch, {rows[i]: leaf for i, leaf in leaves.items()}, steps)
            is_open[hopeful[list(leaves)]] = False
        rows_ = is_open.nonzero()[:, 0]
        if not len(rows_):
            return
        batch, enough, blame = batch[rows_], enough[rows_], blame[rows_]
        steps = [steps[row] for row in rows_.tolist()]

        region, duals = self._region(batch), self._duals(batch)
        result = duals.walk(region)
        if self.job.attack and len(self.problem.atoms):
            self._try_corners(batch, corner(region, result), attack)
        linear = ~region.unstable.any(1)
        blind = ~(batch.bound < -enough) | linear  # the bound is lost in rounding, or is not a number
        batch.strikes = torch.where(blind | (batch.strikes >= STRIKES), batch.strikes + 1, 0)
        stalled = (batch.strikes >= STRIKES) | (not self.job.effort.lemmas)
        nu = result.hidden_nu(self.net)

        if self.by_input:
            index, value = choose_input(region, result, blame, self.root.grids[0])
            stalled |= value.isnan()
            batch.strikes = torch.where(stalled, STRIKES, batch.strikes)
            rows_ = (~stalled).nonzero()[:, 0]
            frontier.push(self._split_inputs(batch[rows_], index[rows_], value[rows_], [steps[r] for r in rows_.tolist()]))
            place = torch.full_like(batch.node, -1)
        else:
            stalled |= linear
            place = choose_neuron(region, duals, result, self.bias) if self.net.hidden else batch.node * 0
        for row in stalled.nonzero()[:, 0].tolist():
            outcome = self._solve(batch[row : row + 1])
            place[row] = outcome if isinstance(outcome, int) else -1
            if isinstance(outcome, Leaf):
                self._close(batch, {row: outcome}, steps)
        rows_ = (place >= 0).nonzero()[:, 0]
        if len(rows_):
            frontier.push(self._split_neurons(batch[rows_], nu[rows_], place[rows_], [steps[r] for r in rows_.tolist()]))

    def _ascend(self, batch: Domains, loss: slack.Slack, steps: int) -> Tensor:
        """Optimise the batch's multipliers in place. Returns the bound at which a row is likely to close."""
        region, duals, members = self._region(batch), self._duals(batch), self.problem.members[batch.goal]
        if self.by_input or self.net is self.problem.net:
            enough = 2 * loss.of(duals.walk(region))[0]
        else:
            sample = spread_duals(self._duals(batch[:1]), self.places, self.problem.net)
            enough = 2 * loss.of(sample.walk(self._in_full(batch[:1])[0]))[0].expand(len(batch))
        several = bool((members.sum(1) > 1).any())
        batch.bound, best = ascend(region, duals, steps, self.job.clock, 2 * enough, members if several else None)
        batch.mu, batch.theta = best.mu, best.theta
        return enough

    def _solve(self, domain: Domains) -> Leaf | int:
        goal = int(domain.goal)
        if self.job.effort.lemmas:
            outcome = lp.solve_in_floats(self.problem, self._region(domain), domain.order[0], goal)
            if isinstance(outcome, int):
                return outcome
            if outcome is not None and (leaves := self.leaves(domain, outcome)):
                return leaves[0]
        region, order = self._in_full(domain)
        decided = lp.solve_in_rationals(self.problem, region, order[0], goal)
        return decided if isinstance(decided, Leaf) else int((self.places == decided).nonzero())

    def _try_corners(self, batch: Domains, corners: Tensor, attack: Attack | None) -> None:
        violation = self.problem.violation(self.net.forward(corners)[-1], batch.goal)
        self.problem.offer_best(corners, violation)
        if attack is not None:
            began = self.job.clock.elapsed
            best = violation.argsort()[: attack.points]
            attack.run(batch.goal[best], 40, corners[best])
            attack.run(batch.goal.unique(), 60)
            self.attack_seconds += self.job.clock.elapsed - began

    def _close(self, batch: Domains, leaves: dict[int, Leaf], steps: list[list[Step]]) -> None:
        nodes = batch.node.tolist()
        for row, leaf in leaves.items():
            self.job.tree.fill(nodes[row], [*steps[row], leaf])
        closed = self.job.progress.closed + float(batch.share[list(leaves)].sum())
        self.job.progress = replace(self.job.progress, closed=closed)

    def _children(self, parents: Domains, steps: list[list[Step]], splits: list[Split]) -> Domains:
        nodes = zip(parents.node.tolist(), steps, splits, strict=True)
        opened = [child for node, before, split in nodes for child in self.job.tree.fill(node, [*before, split], 2)]
        children = parents[torch.arange(len(opened), device=parents.node.device) // 2]
        return replace(children, node=children.node.new_tensor(opened), depth=children.depth + 1, share=children.share / 2)

    def _split_inputs(self, parents: Domains, index: Tensor, value: Tensor, steps: list[list[Step]]) -> Domains:
        scale = self.root.grids[0]
        splits = [Split(0, i, number(int(math.ldexp(v, scale))), scale) for i, v in zip(index.tolist(), value.tolist(), strict=True)]
        children = self._children(parents, steps, splits)
        rows = 2 * torch.arange(len(parents), device=index.device)
        children.high[rows, index] = children.low[rows + 1, index] = value
        return children

    def _split_neurons(self, parents: Domains, nu: Tensor, place: Tensor, steps: list[list[Step]]) -> Domains:
        splits = [Split(*self.problem.net.locate(full)) for full in self.places[place].tolist()]
        children = self._children(parents, steps, splits)
        region, duals = split_neurons(self._region(parents), self._duals(parents), nu, place)
        rows, depth = 2 * torch.arange(len(parents), device=place.device), (parents.depth + 1).int()
        children.order[rows, place], children.order[rows + 1, place] = -depth, depth
        return replace(children, lower=region.lower, upper=region.upper, theta=duals.theta)

    def _region(self, domains: Domains) -> Region:
        box = (domains.low, domains.high) if self.by_input else (self.start.low, self.start.high)
        return Region(self.net, *box, domains.lower, domains.upper)

    def _duals(self, domains: Domains) -> Duals:
        sign = domains.order.sign().to(domains.theta.dtype) if domains.order.any() else None
        return Duals(domains.mu, domains.theta, sign)

    def _in_full(self, domains: Domains) -> tuple[Region, Tensor]:
        """The domains' region and `order` in the full net."""
        region, root = self._region(domains), self.root.region
        lower, upper = spread(region.lower, self.places, root.lower), spread(region.upper, self.places, root.upper)
        order = spread(domains.order, self.places, domains.order.new_zeros(1, root.net.hidden))
        return Region(root.net, region.low, region.high, lower, upper), order

    def _slack(self, region: Region) -> slack.Slack:
        return slack.estimate(self.job.rules.network, region, region.net.last, self.job.effort.caution)
