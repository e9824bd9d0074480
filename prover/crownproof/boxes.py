"""Bounds many small boxes side by side. Those that stay open are then searched one by one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from crownproof_check.certificate import Interval, Step
from crownproof_check.context import Context
from crownproof_check.limits import FLOAT32_RANGE

from . import slack
from .balls import first_ball
from .floats import enclose, floor_to_grid, rounded_outward
from .goals import Case
from .input_splits import tighten_all, worth_halving
from .job import Job, Undecided
from .leaves import closing_leaves
from .net import Layer, Net, model_layers
from .problem import Problem
from .region import Region, interval_bounds, layer_grid
from .root import Root, input_box
from .search import STEPS, Search
from .space import ROOT_STEPS, Space

Branch = tuple[Case, int]  # and its node
ENTRIES = 2**24  # in the forms of one batch
FEWEST, MOST = 8, 512
PROBES, SPARE_FORMS = 4, 16  # boxes from which the number of forms is guessed, and what is added to it
BUDGET = 64  # domains for each box, after which those still open are searched one by one


def close_easy_boxes(job: Job, layers: Sequence[Layer], branches: list[Branch], share: float) -> list[Branch]:
    """Close the branches, each with this share of the proof, that need little work. Returns the others."""
    plain = [(case, node) for case, node in branches if not case.pending]
    in_balls = (
        first_ball(job.rules.query, {clause for case, _ in plain for clause in case.clauses}) is not None
    )
    if len(plain) < FEWEST or len(layers) == 1 or in_balls or not job.effort.lemmas:
        return branches
    precise, closed = model_layers(job.rules.network, layers[0].bias.double()), set[int]()
    boxes = [input_box(job, Context(case.clauses))[1] for case, _ in plain[:: len(plain) // PROBES or 1]]
    region, _ = _intervals(Net(precise), boxes)
    forms = max((int((region.looseness(k) > 0).sum(1).max()) for k in region.net.spans), default=0)
    size = min(ENTRIES // ((forms + SPARE_FORMS) * sum(len(layer.bias) for layer in layers)), MOST)
    if size < FEWEST // 2:
        return branches
    for start in range(0, len(plain), size):
        job.clock.check()
        batch = plain[start : start + size]
        closed |= (nodes := _close_batch(job, layers, precise, batch))
        progress = job.progress
        job.progress = replace(
            progress, closed=progress.closed + share * len(nodes), domains=progress.domains + len(nodes)
        )
        job.report(job.progress)
        if 2 * len(nodes) < len(batch):
            break
    return [(case, node) for case, node in branches if node not in closed]


def _close_batch(
    job: Job, layers: Sequence[Layer], precise: Sequence[Layer], batch: list[Branch]
) -> set[int]:
    firsts, contexts = zip(*(input_box(job, Context(case.clauses)) for case, _ in batch), strict=True)
    problem = Problem(job, layers, contexts[0].boxes[0], [case for case, _ in batch])
    region, grids = _intervals(Net([*precise, problem.net.layers[-1]]), contexts)
    low, high = rounded_outward(region.low, region.high, job.effort.dtype)
    region = Region(problem.net, low, high, *rounded_outward(region.lower, region.upper, job.effort.dtype))

    steps: list[list[Step]] = [[first, *map(Interval, problem.net.spans, grids[1:])] for first in firsts]
    loss = slack.estimate(job.rules.network, region, problem.net.last, job.effort.caution)
    usable = (region.low <= region.high).all(1) & _defined(region, job.rules.network.arithmetic)
    region, _ = tighten_all(region, loss, grids, usable, steps, job.clock)
    space = Space(problem, Root([], contexts[0], region, grids))
    domains = space.first_domains(0, STEPS if problem.net.curved else ROOT_STEPS)
    leaves = closing_leaves(space, domains)
    nodes = [node for _, node in batch]
    for row, leaf in leaves.items():
        job.tree.fill(nodes[row], [*steps[row], leaf])
    usable_rows = set(usable.nonzero()[:, 0].tolist())
    closed, rest = usable_rows & leaves.keys(), sorted(usable_rows - leaves.keys())
    if rest and problem.net.curved and worth_halving(region, 0).all():
        left = domains[domains.node.new_tensor(rest)]
        left.node = left.node.new_tensor([job.tree.fill(nodes[row], steps[row], 1)[0] for row in rest])
        with suppress(Undecided):
            left = Search(space, None, left, {}).run(BUDGET * len(rest))
            closed |= set(rest) - set(left.goal.tolist())
    return {nodes[row] for row in closed}


def _defined(region: Region, arithmetic: str) -> Tensor:
    """The rows whose intervals the checker can follow: no divisor's holds 0, and none is too large."""
    largest = torch.inf if arithmetic == "real" else FLOAT32_RANGE / 2
    ends = [end for k in region.net.curved for end in region.activation(k)]
    return torch.cat([region.low, region.lower, region.upper, *ends], 1).abs().amax(1) < largest


def _intervals(net: Net, contexts: Sequence[Context]) -> tuple[Region, list[int]]:
    """The checker's interval steps, in float64: so much finer than their grids that it rounds alike."""
    low, high = map(
        torch.cat, zip(*(enclose(context.boxes[0], net.like) for context in contexts), strict=True)
    )
    region, grids = (
        Region(net, low, high, *low.new_zeros(2, len(low), net.hidden)),
        [min(c.boxes[0].grid or 0 for c in contexts)],
    )
    for k, span in net.spans.items():
        lower, upper = interval_bounds(region, k)
        grids.append(grid := layer_grid(net.layers[k], lower, upper))
        region.lower[:, span], region.upper[:, span] = (
            floor_to_grid(lower, grid),
            0 - floor_to_grid(-upper, grid),
        )
    return region, grids
