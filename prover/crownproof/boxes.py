"""Bounds many small boxes side by side. Those that stay open are then searched one by one."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from crownproof_check.certificate import Interval, Step
from crownproof_check.context import Context

from . import slack
from .floats import enclose, floor_to_grid, rounded_outward, value_grid
from .goals import Case
from .input_splits import tighten_all
from .job import Job
from .leaves import closing_leaves
from .net import Layer, Net, model_layers
from .problem import Problem
from .root import Root, input_box
from .space import Space
from .walk import Region, interval_bounds

Branch = tuple[Case, int]  # and its node
ENTRIES = 2**23  # in the forms of one batch
FEWEST, MOST = 8, 512


def close_easy_boxes(job: Job, layers: Sequence[Layer], branches: list[Branch], share: float) -> list[Branch]:
    """Close the branches, each with this share of the proof, that need no split. Returns the others."""
    sizes = [len(layer.bias) for layer in layers]
    size = min(ENTRIES // (max(sizes) * sum(sizes)), MOST)
    plain = [(case, node) for case, node in branches if not case.pending]
    if min(size, len(plain)) < FEWEST or len(layers) == 1 or not job.effort.lemmas:
        return branches
    precise, closed = model_layers(job.rules.network, layers[0].bias.double()), set[int]()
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
    has_points = (region.low <= region.high).all(1)
    region, _ = tighten_all(region, loss, grids, has_points, steps, job.clock)
    space = Space(problem, Root([], contexts[0], region, grids))
    leaves = closing_leaves(space, space.first_domains(0))
    nodes = {batch[row][1]: [*steps[row], leaf] for row, leaf in leaves.items() if has_points[row]}
    for node, proof in nodes.items():
        job.tree.fill(node, proof)
    return set(nodes)


def _intervals(net: Net, contexts: Sequence[Context]) -> tuple[Region, list[int]]:
    """The checker's interval steps, in float64: so much finer than their grids that it rounds alike."""
    low, high = map(
        torch.cat, zip(*(enclose(context.boxes[0], net.like) for context in contexts), strict=True)
    )
    region, grids = Region(net, low, high, *low.new_zeros(2, len(low), net.hidden)), [0]
    for k, span in net.spans.items():
        lower, upper = interval_bounds(region, k)
        grids.append(grid := value_grid(float(torch.maximum(-lower, upper).max())))
        region.lower[:, span], region.upper[:, span] = (
            floor_to_grid(lower, grid),
            0 - floor_to_grid(-upper, grid),
        )
    return region, grids
