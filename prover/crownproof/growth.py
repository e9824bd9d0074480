"""Closes and splits domains, keeping the proof tree and the frontier in step."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from crownproof_check.certificate import Split, Step

from .conflicts import Conflicts
from .frontier import Domains, Frontier
from .job import Undecided
from .neuron_splits import split_neurons
from .space import Space
from .steps import number
from .tree import Ending
from .witness import Found

UNSETTLED = 0.7  # a domain that is halved drops its lemmas if they leave more than this share unstable


class Growth:
    def __init__(
        self, space: Space, conflicts: Conflicts | None, first: Domains, leaves: dict[int, Ending]
    ) -> None:
        self.space, self.job, self.conflicts = space, space.job, conflicts
        self.lemmas: dict[int, list[Step]] = defaultdict(list)  # by node, until its last step is known
        self.frontier = Frontier(self.close(first, leaves), self.job.frontier_bytes)

    @contextmanager
    def undone_on_failure(self, batch: Domains) -> Iterator[None]:
        """If the work on it is cut short, the batch is open again. Its nodes will be filled anew."""
        waiting, progress = len(self.frontier), self.job.progress
        lemmas = {node: list(steps) for node, steps in self.lemmas.items()}
        try:
            yield
        except (torch.OutOfMemoryError, Found, Undecided):
            self.frontier.truncate(waiting)
            self.frontier.push(batch)
            self.job.progress, self.lemmas = progress, defaultdict(list, lemmas)
            raise

    def close(self, batch: Domains, leaves: dict[int, Ending]) -> Domains:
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

    def trimmed(self, parents: Domains, inherited: Domains) -> Domains:
        """Children bound every unstable neuron again, so lemmas that settle few are not worth checking."""
        now, before = (self.space.region(each).unstable.sum(1) for each in (parents, inherited))
        drop = (now > UNSETTLED * before) & (not self.space.net.curved)
        for node in parents.node[drop].tolist():
            self.lemmas.pop(node, None)
        lower = torch.where(drop[:, None], inherited.lower, parents.lower)
        return replace(parents, lower=lower, upper=torch.where(drop[:, None], inherited.upper, parents.upper))

    def split_inputs(self, parents: Domains, index: Tensor, value: Tensor) -> None:
        scale = self.space.root.grids[0]
        units = [number(int(math.ldexp(middle, scale))) for middle in value.tolist()]
        children = self._children(
            parents, [Split(0, i, unit, scale) for i, unit in zip(index.tolist(), units, strict=True)]
        )
        rows = 2 * torch.arange(len(parents), device=self.job.device)
        children.high[rows, index] = children.low[rows + 1, index] = value
        self.frontier.push(children)

    def split_curves(self, parents: Domains, place: Tensor, value: Tensor) -> None:
        splits = []
        for (k, index), middle in zip(map(self.space.locate, place.tolist()), value.tolist(), strict=True):
            scale = self.space.root.grids[k]
            splits.append(Split(k, index, number(int(math.ldexp(middle, scale))), scale))
        children, rows = (
            self._children(parents, splits),
            2 * torch.arange(len(parents), device=self.job.device),
        )
        children.upper[rows, place] = children.lower[rows + 1, place] = value
        self.frontier.push(children)

    def split_neurons(self, parents: Domains, nu: Tensor, place: Tensor) -> None:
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
