"""One input box and the goals to refute over it, as tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from crownproof_check.context import Box
from crownproof_check.query import Constraint

from .balls import first_ball
from .goals import Case
from .job import Job
from .net import Layer, Net, atom_layer
from .witness import Witnesses


def _beyond_box(atom: Constraint) -> bool:
    """Equated inputs leave atoms that say 0 <= 0. Their bound of 0 would draw all weight from the others."""
    return not (atom.box_side() or atom.ball) and (bool(atom.terms) or not atom.holds({}))


class Problem:
    """The net's last layer holds the goals' atoms, less those of the box; `members[g]` marks goal g's."""

    def __init__(self, job: Job, layers: Sequence[Layer], box: Box, goals: Sequence[Case]) -> None:
        self.job, self.box, self.goals = job, box, goals
        atoms, device = job.rules.query.atoms, layers[0].bias.device
        clauses = {clause for goal in goals for clause in goal.clauses}
        beyond_box = {clause: [a for a in clause.atoms if _beyond_box(atoms[a])] for clause in clauses}
        numbers = sorted(atom for found in beyond_box.values() for atom in found)
        column = {atom: place for place, atom in enumerate(numbers)}
        members = torch.zeros(len(goals), len(numbers), dtype=torch.bool, device=device)
        for row, goal in enumerate(goals):
            own = [column[atom] for clause in goal.clauses for atom in beyond_box[clause]]
            members[row, members.new_tensor(own, dtype=torch.int64)] = True
        self.atoms, self.members = torch.tensor(numbers, dtype=torch.int64, device=device), members
        self.net = Net([*layers, atom_layer([atoms[number] for number in numbers], layers)])
        self.ball = first_ball(job.rules.query, set.intersection(*({*goal.clauses} for goal in goals)))
        ball = None if self.ball is None else atoms[self.ball].ball
        self.witnesses = Witnesses(job.rules.network, job.rules.query, box, ball)

    def violation(self, atoms: Tensor, goal: Tensor) -> Tensor:
        """The largest left side among each row's goal's atoms. The goal is met where it is negative."""
        return torch.where(self.members[goal], atoms, -torch.inf).amax(1)

    def offer_best(self, points: Tensor, violation: Tensor) -> None:
        value, row = violation.nan_to_num(torch.inf).min(0)
        if value <= 0:
            self.witnesses.offer_floats(points[row])
