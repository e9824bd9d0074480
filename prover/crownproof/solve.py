"""Refutes a query case by case, or raises `Found`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from crownproof_check.certificate import Empty, Interval, Split
from crownproof_check.context import Context
from crownproof_check.errors import InvalidCertificate

from .attack import Attack
from .boxes import close_easy_boxes
from .conflicts import Conflicts
from .doubles import to_floats
from .frontier import Domains
from .goals import Case, count_goals, shapes_box
from .job import Job, Undecidable, Undecided
from .leaves import closing_leaves, interval_leaves
from .net import Layer, model_layers
from .problem import Problem
from .root import bound_layers, input_box, optimised
from .search import Search
from .separation import strengthen
from .space import Space
from .steps import number
from .tree import Ending

MAX_GOALS = 1024  # searched side by side; a query with more is taken apart first
BEFORE_CUTS = 0.25  # domains for each unstable neuron: about the work of making cuts
HALVINGS = 40  # of a box whose layers cannot be bounded
SHORT_ATTACK, LONG_ATTACK = 24, 100  # steps before any bounds, and once the first have failed


def solve(job: Job) -> None:
    """Fill the job's proof tree. Disjunctions that shape the box come first: each box has its own bounds."""
    query = job.rules.query
    layers = model_layers(job.rules.network, torch.empty(0, dtype=job.effort.dtype, device=job.device))
    waiting = [(Case.of(query), 0, 1.0)]
    doubt = None
    while waiting:
        job.clock.check()
        case, node, share = waiting.pop()
        disjunction = next((number for number in case.pending if shapes_box(query, number)), None)
        if disjunction is None:
            few = count_goals(query, case.pending) <= MAX_GOALS
            try:
                if _solve_box(job, layers, case if few else Case(case.clauses, ()), node, share, few):
                    continue
            except Undecidable as why:  # another box may have a witness
                doubt = why
                continue
            disjunction = case.pending[0]
        branches = case.branch(query, disjunction, job.tree, node)
        share /= len(branches)
        if shapes_box(query, disjunction):
            branches = close_easy_boxes(job, layers, branches, share)
        waiting += [(branch, child, share) for branch, child in reversed(branches)]
    if doubt:
        raise doubt


def _solve_box(job: Job, layers: Sequence[Layer], case: Case, node: int, share: float, branch: bool) -> bool:
    """Refute a case whose box is known. Without `branch`, give up unless the first bounds are enough."""
    query = job.rules.query
    first, context = input_box(job, Context(case.clauses))
    box = context.boxes[0]
    if (crossed := (box.lower - box.upper).positive()).any():
        job.tree.fill(node, [first, Empty(0, int(crossed.argmax()))])
        job.progress = replace(job.progress, closed=job.progress.closed + share)
        return True

    problem = Problem(job, layers, box, list(case.goals(query)))
    if not problem.members.any(1).all():  # a goal that asks only for a point of the box
        problem.witnesses.offer(problem.witnesses.centre)
    attack = Attack(problem) if job.attack and branch and len(problem.atoms) else None
    if attack and not job.progress.closed:  # after one box has closed, the next is likely to
        attack.run(attack.goals, SHORT_ATTACK)

    waiting = [(context, node, share)]
    while waiting:
        context, node, share = waiting.pop()
        try:
            root = bound_layers(job, problem.net, first, context, optimise=False)
        except InvalidCertificate as refusal:  # a divisor may be 0, or a value may be too large
            if attack and not context.last_split:
                attack.run(attack.goals, LONG_ATTACK)
            split = halving(context, first, refusal)
            if not branch:
                return False
            children = zip(
                job.rules.split(split, context), job.tree.fill(node, [first, split], 2), strict=True
            )
            waiting += [(child, below, share / 2) for child, below in children]
        else:
            if not _search(Space(problem, root), attack, case, node, share, branch):
                return False
    return True


def halving(context: Context, first: Interval, refusal: InvalidCertificate) -> Split:
    box, grid = context.boxes[0], first.grid or 0
    index = int(to_floats(box.upper - box.lower).argmax())
    (low,), (high,) = box.lower[[index]].rationals(), box.upper[[index]].rationals()
    units = ((low + high) * 2**grid / 2).floor()
    if len(list(context.splits())) >= HALVINGS or not low * 2**grid < units:
        raise Undecided(refusal.detail)
    return Split(0, index, number(int(units)), grid)


def _first(space: Space, share: float) -> tuple[Domains, dict[int, Ending]]:
    domains = space.first_domains(share)
    return domains, closing_leaves(space, domains) | (interval_leaves(space) if space.net.curved else {})


def _search(space: Space, attack: Attack | None, case: Case, node: int, share: float, branch: bool) -> bool:
    job, problem, root, query = space.job, space.problem, space.root, space.job.rules.query
    domains, leaves = _first(space, share)
    if len(leaves) < len(domains):
        if not branch:
            return False
        job.progress = replace(
            job.progress, open=len(domains) - len(leaves), bound=float(domains.bound.min())
        )
        if attack:
            attack.goals = domains.without(leaves).goal
        if attack and not (space.by_input and job.progress.closed):  # or the corners will soon tell
            attack.run(attack.goals, LONG_ATTACK)
        if not space.by_input and job.effort.lemmas:
            space = Space(problem, optimised(job, problem.net, root), reduced=not space.net.curved)
            domains, leaves = _first(space, share)

    (below,) = job.tree.fill(node, space.root.steps, 1)
    domains.node = domains.node.new_tensor(case.open_goals(query, job.tree, below))
    plain = not (space.by_input or space.net.curved or root.region.ball or root.context.last_split)
    if not (plain and job.cuts and job.effort.lemmas):
        Search(space, attack, domains, leaves).run()
        return True
    left = Search(space, attack, domains, leaves).run(budget=BEFORE_CUTS * space.net.hidden)
    goals = sorted(set(left.goal.tolist()), key=lambda goal: float(domains.bound[goal]))
    for done, goal in enumerate(goals):
        if attack:
            attack.goals = left.goal.new_tensor(goals[done:])
        still_open = left.share[left.goal == goal].sum(0, keepdim=True)
        top = replace(domains[goal : goal + 1], share=still_open)
        _refute_with_cuts(space, attack, top, later=domains.bound[goals[done + 1 :]].tolist())
    return True


def _refute_with_cuts(space: Space, attack: Attack | None, root: Domains, later: list[float]) -> None:
    """Start again from a goal's root. Its cuts come first in the proof, then its conflicts, then its tree."""
    space.cuts, tree, top = None, space.job.tree, int(root.node)
    if found := strengthen(space, root):
        duals, steps = found
        (top,), space.cuts = tree.fill(top, steps, 1), duals.cuts
        root = replace(root, mu=duals.mu, theta=duals.theta, gamma=cast(Tensor, duals.gamma))
    conflicts = Conflicts(space, first_name=len(space.cuts or ()))
    root = replace(root, node=root.node.new_tensor(tree.fill(top, [], 1)))
    Search(space, attack, root, {}, conflicts).run(later=later)
    tree.insert(top, conflicts.steps())
