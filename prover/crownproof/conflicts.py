"""Cuts inferred from closed leaves (BICCOS): the few splits that a leaf needs cannot all hold anywhere.

Such a conflict closes each other domain that has those splits, and forces a split where just one is missing.
"""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from crownproof_check.certificate import Conflict, Leaf, Sparse, Split, Step

from .ascent import Duals
from .frontier import Domains
from .leaves import closing_leaves
from .space import Space
from .tree import Ending

ENTRIES = 2**23  # conflicts times neurons
SHORTER = 0.8  # a leaf's conflict keeps at most this share of its splits
SPEND = 0.9  # of the leaf's margin, on doing without splits
TRIAL, WORTHWHILE = 64, 0.1  # after this many leaves, conflicts must close this many domains for each


@dataclass
class _Fork:
    """A split whose node may come to have a conflict, once both children have one."""

    node: int
    place: int
    sides: dict[bool, int] = field(default_factory=dict)


class Conflicts:
    """For one goal, whose root has no splits above it. Conflict i is the cut named `first_name` + i."""

    def __init__(self, space: Space, first_name: int) -> None:
        self.space, self.first_name, hidden = space, first_name, space.net.hidden
        self._signs = space.start.lower.new_empty(ENTRIES // (hidden + 1), hidden)  # as in `Duals`
        self._sizes = self._signs.new_empty(len(self._signs))
        self._proofs: list[list[Step]] = []
        self._forks: dict[int, tuple[_Fork, bool]] = {}  # by child
        self._used: set[int] = set()
        self._leaves = self._closed = 0

    def __len__(self) -> int:
        return len(self._proofs)

    @property
    def pays(self) -> bool:
        return self._closed >= WORTHWHILE * (self._leaves - TRIAL) and len(self) < len(self._signs)

    def learn(self, domains: Domains, duals: Duals) -> None:
        """These multipliers close these domains. Drop the splits that they can do without, and try again."""
        space, split = self.space, domains.order != 0
        self._leaves += len(domains)
        gamma = torch.zeros_like(domains.gamma) if duals.gamma is None else duals.gamma
        domains = replace(domains, mu=duals.mu, theta=duals.theta, gamma=gamma)
        result = duals.walk(space.region(domains))
        alpha = (result.hidden_lam(space.net) / result.hidden_nu(space.net)).nan_to_num(0).clamp(0, 1)

        row, place = split.nonzero(as_tuple=True)
        one = torch.zeros_like(split[row]).scatter_(1, place[:, None], True)
        trials, cost = self._without(domains[row], one, alpha[row]), torch.full_like(alpha, torch.inf)
        cost[row, place] = result.value[row] - space.duals(trials).walk(space.region(trials)).value
        cost, rank = cost.clamp(min=0).sort(dim=1)
        drop = split.scatter(1, rank, cost.cumsum(1) < SPEND * result.value[:, None])
        looser = self._without(domains, drop, alpha)[(split & ~drop).sum(1) <= SHORTER * split.sum(1)]
        if len(looser):
            for at, leaf in closing_leaves(space, looser).items():
                assert isinstance(leaf, Leaf)  # curved nets learn no conflicts
                self._explain(int(looser.node[at]), self._add(looser.order[at].sign(), [leaf]))

    def _without(self, domains: Domains, drop: Tensor, alpha: Tensor) -> Domains:
        """The domains less some splits, whose neurons get these slopes. The others are numbered by place."""
        root, kept = self.space.start, domains.order.sign() * ~drop
        return replace(
            domains,
            lower=torch.where(drop, root.lower, domains.lower),
            upper=torch.where(drop, root.upper, domains.upper),
            theta=torch.where(drop, alpha, domains.theta),
            order=(kept * kept.abs().cumsum(1)).int(),
        )

    def _add(self, signs: Tensor, proof: list[Step]) -> int | None:
        if len(self) == len(self._signs):
            return None
        self._signs[len(self)], self._sizes[len(self)] = signs, signs.count_nonzero()
        self._proofs.append(proof)
        return len(self) - 1

    def forked(self, node: int, place: int, inactive: int, active: int) -> None:
        fork = _Fork(node, place)
        self._forks |= {inactive: (fork, False), active: (fork, True)}

    def _explain(self, node: int, conflict: int | None) -> None:
        """This conflict closes the node. Two siblings' conflicts resolve into one for their parent."""
        while conflict is not None and node in self._forks:
            fork, side = self._forks.pop(node)
            if self._signs[conflict, fork.place]:
                fork.sides[side] = conflict
                if len(fork.sides) < 2:
                    return
                split = Split(*self.space.locate(fork.place))
                proof: list[Step] = [split, self._leaf(fork.sides[False]), self._leaf(fork.sides[True])]
                conflict = self._add(self._signs[list(fork.sides.values())].sum(0).sign(), proof)
            node = fork.node

    def _leaf(self, conflict: int) -> Leaf:
        return Leaf(gamma=Sparse([self.first_name + conflict], values=[1]))

    def apply(self, domains: Domains) -> tuple[dict[int, Ending], Tensor]:
        """The leaves of the rows that meet a conflict, and for the others a neuron that one forces, or -1."""
        known, signs = self._signs[: len(self)], domains.order.sign().to(self._signs.dtype)
        lacking, nearest = (self._sizes[: len(self)] - signs @ known.T).min(
            1
        )  # an opposite split counts twice
        rows = (lacking == 0).nonzero()[:, 0]
        met = dict(zip(rows.tolist(), nearest[rows].tolist(), strict=True))
        self._closed += len(met)
        for node, conflict in zip(domains.node[rows].tolist(), met.values(), strict=True):
            self._explain(node, conflict)
        forced = torch.where(lacking == 1, (known[nearest].abs() - signs.abs()).argmax(1), -1)
        return {row: self._leaf(conflict) for row, conflict in met.items()}, forced

    def note(self, step: Step | Ending) -> None:
        """This step is part of the proof."""
        if isinstance(step, Leaf) and step.gamma:
            self._used.update(step.gamma.at)

    def steps(self) -> list[Step]:
        """The conflicts that the noted steps rest on, each with its proof."""
        backwards: list[Step] = []
        for conflict in reversed(range(len(self))):
            if self.first_name + conflict in self._used:
                signs = self._signs[conflict]
                phases = [(*self.space.locate(p), bool(signs[p] > 0)) for p in signs.nonzero()[:, 0].tolist()]
                backwards += [*reversed(self._proofs[conflict]), Conflict(self.first_name + conflict, phases)]
                for step in self._proofs[conflict]:
                    self.note(step)
        return backwards[::-1]
