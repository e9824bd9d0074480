"""Bounds the outputs over each box of the input set, with no branching.

Side 2i is output i and side 2i + 1 is its negation, so every bound is a lower one. A leaf that proves a
bound proves each weaker one too. So the steps can be written before the bounds are known.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from flint import fmpq
from torch import Tensor

from crownproof_check.certificate import Cases, Empty, Interval, Step
from crownproof_check.context import Context
from crownproof_check.errors import InvalidCertificate
from crownproof_check.rules import Rules

from ..ascent import ascend
from ..doubles import to_rational
from ..frontier import Domains
from ..goals import Case, input_set, shapes_box
from ..job import Job
from ..leaves import interval_leaf, rounded_leaves
from ..net import model_layers
from ..problem import Problem
from ..root import Root, bound_layers, input_box, optimised
from ..solve import halving
from ..space import Space
from ..tree import Ending
from . import textbook

ALPHA_STEPS = 100
NEGLIGIBLE = fmpq(1, 2**24)  # of a bound: what another rounding may cost
ROUNDS = 4  # under linear constraints the best weights depend on the bound, so the two are found in turn


class Sides:
    """The query that the certificate refutes, whose last disjunction has an atom for each side."""

    def __init__(self, job: Job) -> None:
        self.job, self.inputs = job, input_set(job.rules.query)
        zeros = [fmpq(0)] * len(self.inputs.outputs)
        self.query, self.count = self.inputs.beyond(zeros, zeros), 2 * len(zeros)
        self.first_atom, self.disjunction = len(self.inputs.atoms), len(self.inputs.disjunctions)
        self.layers = model_layers(
            job.rules.network, torch.empty(0, dtype=job.effort.dtype, device=job.device)
        )

    def aiming_at(self, targets: Sequence[fmpq]) -> Job:
        """The job of showing that no side is below its target."""
        atoms = self.query.atoms
        moved = [
            atom._replace(constant=-t) for atom, t in zip(atoms[self.first_atom :], targets, strict=True)
        ]
        query = replace(self.query, atoms=atoms[: self.first_atom] + moved)
        return replace(self.job, rules=Rules(self.job.rules.network, query))

    def weights(self, mu: Tensor, goal: Tensor) -> Tensor:
        """Each row's weight on its own side's atom."""
        return mu[:, -self.count :].gather(1, goal[:, None])[:, 0]


@dataclass(frozen=True)
class Proved:
    value: fmpq | None  # None if the part is shown to have no input
    ending: Ending

    def reaches(self, value: fmpq | None) -> bool:
        return self.value is None or (value is not None and self.value >= value)


class Part:
    """One box. Its node of the tree always holds a whole proof of the bounds in `proved`."""

    def __init__(
        self, sides: Sides, case: Case, first: Interval, context: Context, node: int, by_intervals: bool
    ) -> None:
        self.sides, self.first, self.context, self.node = sides, first, context, node
        self.goals = Case(case.clauses, (sides.disjunction,)).branches(sides.query, sides.disjunction)
        if by_intervals:
            steps, context = textbook.intervals(sides.job, first, context)
            self._enter(steps, self._by_intervals(context))
        else:
            self.root = self._root()
            self._enter(self.root.steps, self._by_walks(self.root, 0))

    @staticmethod
    def least(parts: Sequence["Part"]) -> list[fmpq]:
        columns = zip(*(part.proved for part in parts), strict=True)
        return [min(each.value for each in column if each.value is not None) for column in columns]

    @property
    def values(self) -> list[fmpq]:
        return [fmpq(0) if each.value is None else each.value for each in self.proved]

    def match_textbook(self) -> None:
        """Claim the better of IBP's and CROWN's published bounds, as far as the root can prove them."""
        job = self.sides.job
        if job.rules.network.curved:  # no one choice of lines is the published one
            return
        plain = self._by_intervals(textbook.intervals(job, self.first, self.context)[1])
        walked = textbook.crown(self.root.region, job.clock)[-self.sides.count :].nan_to_num(-1e300).tolist()
        proved = self._by_walks(self.root, ALPHA_STEPS)
        for side, (each, value) in enumerate(zip(plain, map(to_rational, walked), strict=True)):
            wanted = each.value if each.reaches(value) else value
            if proved[side].value is not None and proved[side].reaches(wanted):
                proved[side] = replace(proved[side], value=wanted)
        self._enter(self.root.steps, proved)

    def optimise(self) -> None:
        """Alpha-CROWN. If tighter hidden layers make some bound worse than CROWN's, the old ones stay."""
        root = optimised(self.sides.job, self.root.region.net, self.root)
        proved = self._by_walks(root, ALPHA_STEPS)
        slack = [abs(value) * NEGLIGIBLE for value in self.values]
        ends = [
            None if old.value is None else old.value - s for old, s in zip(self.proved, slack, strict=True)
        ]
        if not all(map(Proved.reaches, proved, ends)):
            proved = self._by_walks(root := self.root, ALPHA_STEPS)
        self.root = root
        self._enter(root.steps, proved)

    def problem(self, targets: Sequence[fmpq], kind: type[Problem] = Problem) -> Problem:
        return kind(self.sides.aiming_at(targets), self.sides.layers, self.context.boxes[0], self.goals)

    def space(self, root: Root, targets: Sequence[fmpq], reduced: bool) -> Space:
        problem = self.problem(targets)
        root = replace(root, region=replace(root.region, net=problem.net))
        return Space(problem, root, reduced and not problem.net.curved)

    def _root(self) -> Root:
        problem = self.problem([fmpq(0)] * self.sides.count)
        return bound_layers(problem.job, problem.net, self.first, self.context, optimise=False)

    def _enter(self, steps: Sequence[Step], proved: list[Proved]) -> None:
        tree, self.proved = self.sides.job.tree, proved
        self.nodes = tree.fill(self.node, [*steps, Cases(self.sides.disjunction)], len(proved))
        for node, each in zip(self.nodes, proved, strict=True):
            tree.fill(node, [each.ending])

    def _by_intervals(self, context: Context) -> list[Proved]:
        sides, box = self.sides, context.boxes[-1]
        ends, proved = (box.lower.rationals(), (-box.upper).rationals()), list[Proved]()
        for side, atom in enumerate(range(sides.first_atom, sides.first_atom + sides.count)):
            ((_, index),) = sides.query.atoms[atom].terms
            proved.append(
                Proved(ends[side % 2][index], interval_leaf(sides.job.rules.network, sides.query, atom))
            )
        return proved

    def _by_walks(self, root: Root, steps: int) -> list[Proved]:
        """For each side the best of its interval, CROWN, and so many steps on the multipliers."""
        proved, count = self._by_intervals(root.context), self.sides.count
        space = self.space(root, targets := [fmpq(0)] * count, reduced=steps > 0)
        domains = space.first_domains(0, steps=0)
        domains.mu[:, :-count], constrained = 0, space.movable_atoms(domains.goal)
        domains.mu[:, -count:] = domains.mu[:, -count:].sign()
        self._improve(proved, space, domains, targets)
        for _ in range(0 if not steps else 1 if constrained is None else ROUNDS):
            if constrained is not None:
                targets = [fmpq(0) if each.value is None else each.value for each in proved]
                space = self.space(root, targets, reduced=True)
            region, duals = space.region(domains), space.duals(domains)
            best = ascend(region, duals, steps, space.job.clock, atoms=constrained).duals
            domains.mu, domains.theta = best.mu, best.theta
            self._improve(proved, space, domains, targets)
        return proved

    def _improve(self, proved: list[Proved], space: Space, domains: Domains, targets: Sequence[fmpq]) -> None:
        leaves, margins, mu = rounded_leaves(space, domains, None, -torch.inf)
        weights = self.sides.weights(mu, domains.goal).tolist()
        for side, ending in leaves.items():
            margin, weight = float(margins[side]), weights[side]
            if weight or margin > 0:
                value = targets[side] + to_rational(margin) / to_rational(weight) if weight else None
                proved[side] = proved[side] if proved[side].reaches(value) else Proved(value, ending)


def parts_of(sides: Sides, every_disjunction: bool, by_intervals: bool) -> list[Part]:
    """Each has IBP's or CROWN's bounds. A box is halved if a divisor may be 0 in it, or a value too large."""
    job, parts = sides.aiming_at([fmpq(0)] * sides.count), list[Part]()
    query, root = sides.query, Case.of(sides.query)
    waiting = [(Case(root.clauses, root.pending[:-1]), 0)]
    while waiting:
        job.clock.check()
        case, node = waiting.pop()
        if chosen := [n for n in case.pending if every_disjunction or shapes_box(query, n)]:
            waiting += reversed(case.branch(query, chosen[0], job.tree, node))
            continue
        first, context = input_box(job, Context(case.clauses))
        if (crossed := (context.boxes[0].lower - context.boxes[0].upper).positive()).any():
            job.tree.fill(node, [first, Empty(0, int(crossed.argmax()))])
            continue
        boxes = [(context, node)]
        while boxes:
            context, node = boxes.pop()
            try:
                parts.append(Part(sides, case, first, context, node, by_intervals))
            except InvalidCertificate as refusal:
                split = halving(context, first, refusal)
                boxes += zip(
                    job.rules.split(split, context), job.tree.fill(node, [first, split], 2), strict=True
                )
    return parts
