"""Branch and bound on the outputs themselves.

Each side's target lies just below the least value that has been seen. A target only ever falls, which
leaves the closed domains closed: when an input goes below it, and when time is too short for it.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import cast

import torch
from flint import fmpq
from torch import Tensor

from crownproof_check.check import check_witness
from crownproof_check.exact import Exact

from ..attack import Attack
from ..doubles import to_float, to_floats, to_rational
from ..frontier import Domains
from ..input_splits import worth_halving
from ..job import Undecided
from ..problem import Problem
from ..search import Search
from ..solve import LONG_ATTACK
from ..space import Space
from ..witness import Found, Witnesses
from .parts import Part, Sides

WRITING = 1.8  # the time to find a part of the proof and have it checked, over the time to find it
SPARE = 0.05  # of the timeout
CREEPING, TRIAL = 2, 64  # after so many witnesses a side is bisected, with so many domains for each step
GIVE = 1 / 16  # of a side's gain: how far its target first falls below its worst open domain


class _Probe(Problem):
    """Keeps all the points of an attack."""

    def offer_best(self, points: Tensor, violation: Tensor) -> None:
        self.points = points


class Extremes:
    """`seen` has the least value of each side at the inputs that have been evaluated exactly."""

    def __init__(self, sides: Sides, point: Exact, tolerance: fmpq) -> None:
        self.sides, self.tolerance, self.clock = sides, tolerance, sides.job.clock
        self.seen = self._values(check_witness(sides.job.rules.network, sides.inputs, point))
        self.obstacle: str | None = None

    def open_parts(self, parts: Sequence[Part]) -> list[Part]:
        return [part for part in parts if self.open_sides(part)]

    def close_in(self, parts: Sequence[Part], checkpoint: Callable[[], None]) -> None:
        """Raise the parts' bounds until they are within the tolerance, or only the time to check is left."""
        clock, every = self.clock, list(range(self.sides.count))
        for part in parts:
            if self.open_sides(part) and clock.left > clock.elapsed / 2:
                self._attack(part, every)
        if not (left := self.open_parts(parts)):
            return
        began = clock.elapsed
        if math.isfinite(clock.timeout):
            checkpoint()
        seconds = (1 - SPARE) * clock.timeout - clock.elapsed if math.isfinite(clock.timeout) else math.inf
        seconds = (seconds - 2 * (clock.elapsed - began)) / WRITING
        for done, part in enumerate(left):
            if seconds > 0 and self.open_sides(part):
                began = clock.elapsed
                _Descent(self, part).run(began + seconds / (len(left) - done))
                seconds -= clock.elapsed - began

    def note(self, part: Part, found: Found, downhill: bool) -> list[int]:
        """Take in a witness, and perhaps follow it. Returns the sides for which it is the best yet."""
        if (better := self._record(found)) and downhill:
            self._attack(part, better, found.point)
        return better

    def target(self, side: int) -> fmpq:
        """A short decimal, about half the tolerance below what has been seen."""
        unit = fmpq(10) ** (
            math.floor(math.log10(int(self.tolerance.p)) - math.log10(int(self.tolerance.q))) - 1
        )
        return ((self.seen[side] - self.tolerance / 2) / unit).floor() * unit

    def open_sides(self, part: Part) -> list[int]:
        enough = [seen - self.tolerance * 7 / 8 for seen in self.seen]
        return [side for side, each in enumerate(part.proved) if not each.reaches(enough[side])]

    def _values(self, last: Sequence[fmpq]) -> list[fmpq]:
        return [sign * last[index] for _, index in self.sides.inputs.outputs for sign in (1, -1)]

    def _record(self, found: Found) -> list[int]:
        values = self._values(found.outputs)
        better = [side for side, value in enumerate(values) if value < self.seen[side]]
        self.seen[:] = list(map(min, self.seen, values))
        return better

    def _attack(self, part: Part, sides: list[int], start: Exact | None = None) -> None:
        """Aim at the proved bounds, which no point can pass, and evaluate each side's best point."""
        probe, count = cast(_Probe, part.problem(part.values, _Probe)), self.sides.count
        goals, like = probe.atoms.new_tensor(sides), probe.net.like
        starts = None if start is None else like.new_tensor(to_floats(start)).repeat(4 * len(sides), 1)
        Attack(probe).run(goals if start is None else goals.repeat(4), LONG_ATTACK, starts)
        atoms = probe.net.output(probe.points).nan_to_num(torch.inf)
        values = torch.where((atoms[:, :-count] <= 0).all(1, keepdim=True), atoms[:, -count:], torch.inf)
        inside = Witnesses(probe.job.rules.network, self.sides.inputs, probe.box, probe.witnesses.ball)
        for side, (value, row) in enumerate(zip(*(each.tolist() for each in values.min(0)), strict=True)):
            self.clock.check()
            if value + to_float(part.values[side] + self.tolerance / 16) < to_float(self.seen[side]):
                try:
                    inside.offer_floats(probe.points[row])
                except Found as found:
                    self._record(found)


class _Descent:
    """The search of one part."""

    def __init__(self, extremes: Extremes, part: Part) -> None:
        self.extremes, self.part, self.sides = extremes, part, part.sides
        self.reduced = not worth_halving(part.root.region, 0)
        self.targets = [extremes.target(side) for side in range(self.sides.count)]
        self.space = part.space(part.root, self.targets, self.reduced)
        self.searched, first = extremes.open_sides(part), self.space.first_domains(1)
        first.node = first.node.new_tensor(part.nodes)
        self.seconds, self.bounded = 0.0, 0
        self.constrained = self.space.movable_atoms(first.goal) is not None
        self.left = first[first.node.new_tensor(self.searched)]

    def run(self, until: float) -> None:
        extremes, job, give, hurried = self.extremes, self.sides.job, GIVE, False
        finds = Counter[int]()

        def late(count: int) -> bool:
            return job.clock.elapsed + self.seconds / max(self.bounded, 1) * count > until

        while len(self.left):
            search, better = self._search(self.space, self.left), list[int]()
            try:
                if hurried:
                    search.run(budget=len(self.left) - 1)
                while not hurried and (count := self._batch(search)):
                    hurried = late(count)
            except Found as found:
                better = extremes.note(self.part, found, downhill=not (hurried or self.constrained))
            except Undecided as why:
                extremes.obstacle, hurried = str(why), True
            self.left, job.progress = search.growth.frontier.remaining(), search.job.progress
            finds.update(better)
            for side in [side for side in better if finds[side] % CREEPING == 0 and not hurried]:
                self._bisect(side, lambda: late(len(self.left)))
            wanted = [min(old, extremes.target(side)) for side, old in enumerate(self.targets)]
            if hurried := hurried or late(len(self.left)):
                wanted, give = list(map(min, wanted, self._within_reach(give))), 3 * give
            self._lower(wanted)
        for side in self.searched:
            self.part.proved[side] = replace(self.part.proved[side], value=self.targets[side])

    def _batch(self, search: Search) -> int:
        """Time one batch. Returns how many domains are open."""
        began, before = search.job.clock.elapsed, search.job.progress.domains
        count = len(search.run(budget=0))
        self.seconds += search.job.clock.elapsed - began
        self.bounded += search.job.progress.domains - before
        return count

    def _search(self, space: Space, domains: Domains) -> Search:
        attack = Attack(space.problem)
        attack.goals = torch.unique(domains.goal)
        return Search(space, attack, domains, {})

    def _bisect(self, side: int, late: Callable[[], bool]) -> None:
        """Witnesses may only just pass their target. So try lower ones, in searches that leave no proof."""
        seen, part, low = self.extremes.seen, self.part, self._within_reach(0.0)[side]
        domains = self.left[self.left.goal == side]
        domains = domains[domains.bound.argsort()[:TRIAL]]
        while len(domains) and seen[side] - low > self.extremes.tolerance / 4 and not late():
            aim = to_rational(to_float((seen[side] - low) / 2)) + low
            space = part.space(
                part.root, [*self.targets[:side], aim, *self.targets[side + 1 :]], self.reduced
            )
            try:
                with suppress(Undecided):
                    self._search(space, domains).run(budget=TRIAL)
                low = aim
            except Found as found:
                self.extremes.note(part, found, downhill=False)
                low = low if seen[side] < aim else aim

    def _weights(self) -> Tensor:
        weights = self.sides.weights(self.left.mu, self.left.goal)
        return torch.where(weights > 0, weights, 1)

    def _within_reach(self, give: float) -> list[fmpq]:
        """Each side's worst open bound, less this share of its gain. Rounding costs the leaves some."""
        short = (self.left.bound / self._weights()).nan_to_num(-1e300).clamp(-1e300, 0)
        worst = short.new_zeros(self.sides.count).scatter_reduce(0, self.left.goal, short, "amin").tolist()
        reached = [old + to_rational(gap) for old, gap in zip(self.targets, worst, strict=True)]
        pairs = zip(reached, self.part.values, strict=True)
        return [value - to_rational(give) * max(value - first, fmpq(0)) for value, first in pairs]

    def _lower(self, wanted: list[fmpq]) -> None:
        """Move the targets of the sides that are open. One that falls to its first bound takes that leaf."""
        part, left = self.part, self.left
        falls = left.bound.new_zeros(self.sides.count)
        for side in set(left.goal.tolist()):
            falls[side], self.targets[side] = to_float(self.targets[side] - wanted[side]), wanted[side]
            if part.proved[side].reaches(wanted[side]):
                self.sides.job.tree.fill(part.nodes[side], [part.proved[side].ending])
                self.searched.remove(side)
        left.bound, left.strikes = left.bound + falls[left.goal] * self._weights(), left.strikes * 0
        self.left = left[torch.isin(left.goal, left.goal.new_tensor(self.searched))]
        if len(self.left):
            self.space = part.space(part.root, self.targets, self.reduced)
