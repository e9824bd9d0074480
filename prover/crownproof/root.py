"""Bounds every layer over one input box: the steps that all domains of a search share."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from crownproof_check.certificate import Interval, Step
from crownproof_check.context import Box, Context

from . import slack
from .ascent import Duals, ascend
from .bounds import Region, interval_bounds
from .floats import enclose, to_floats, value_grid
from .job import Job
from .lemmas import Tightening, tighten, unstable_neurons
from .net import Layer, Net
from .reduce import Reduction, chunks, one_hot, spread

ALPHA_STEPS = 8


@dataclass(frozen=True)
class Root:
    steps: list[Step]
    context: Context  # the checker's own, after the steps
    region: Region
    grids: list[int]


def input_box(job: Job, context: Context) -> tuple[Interval, Context]:
    lower, upper = job.rules.asserted_box(context)
    step = Interval(0, value_grid(float(max(abs(to_floats(side)).max() for side in (lower, upper)))))
    return step, context.with_box(0, Box(lower, upper, step.grid))


def bound_layers(job: Job, net: Net, first: Interval, context: Context, optimise: bool) -> Root:
    """Interval arithmetic, then CROWN for what it leaves unstable; with `optimise`, alpha-CROWN."""
    hidden = net.like.new_zeros(1, net.hidden)
    region = Region(net, *enclose(context.boxes[0], net.like), hidden, hidden)
    steps: list[Step] = [first]
    grids, reduction = [first.grid or 0], Reduction(net, job.clock)
    for k, span in net.spans.items():
        job.clock.check()
        grids.append(value_grid(float(torch.cat(interval_bounds(region, k)).abs().max())))
        steps.append(interval := Interval(k, grids[k]))
        context = job.rules.interval(interval, context)
        lower, upper = region.lower.clone(), region.upper.clone()
        lower[:, span], upper[:, span] = enclose(context.boxes[k], net.like)
        region = replace(region, lower=lower, upper=upper)

        found = []
        if job.effort.lemmas and any(linear.source for linear in net.layers[k].maps):
            found = _crown(job, region, k, unstable_neurons(region, k), grids[k])
        if optimise:
            rows = unstable_neurons(_applied(region, found), k)[0]
            reduced = reduction.express(region, k, rows)
            if found and len(rows) and len(reduction.places):
                found = [each.only(~torch.isin(each.index, rows)) for each in found]
                found += _alpha_crown(job, region, reduction, reduced, rows, grids[k])
            reduction.keep(rows, reduced, _applied(region, found).unstable[0, span][rows])
        region = _applied(region, found)

        box = context.boxes[k]
        for lemma in (step for tightening in found for step in tightening.steps(grids[k]) if step):
            steps.append(lemma)
            box = box.above(np.array(lemma.lower.at), lemma.lower.exact()) if lemma.lower else box
            box = box.below(np.array(lemma.upper.at), lemma.upper.exact()) if lemma.upper else box
        context = context.with_box(k, box)
    return Root(steps, context, region, grids)


def _applied(region: Region, found: list[Tightening]) -> Region:
    for tightening in found:
        region = tightening.applied(region)
    return region


def _crown(
    job: Job, region: Region, k: int, index: Tensor, grid: int, theta: Tensor | None = None
) -> list[Tightening]:
    """`theta` is indexed by side, neuron and place."""
    loss, found = slack.estimate(job.rules.network, region, k, job.effort.caution), []
    for part in chunks(region.net, index.shape[1]):
        job.clock.check()
        slopes = None if theta is None else theta[:, part].flatten(0, 1)
        found.append(tighten(region, loss, k, index[:, part], grid, slopes))
    return found


def _alpha_crown(
    job: Job, region: Region, reduction: Reduction, reduced: Layer, rows: Tensor, grid: int
) -> list[Tightening]:
    """Optimise each bound's own slopes in the reduced net, then state it by a walk of the full one."""
    found = []
    for part in chunks(region.net, len(rows)):
        maps = [replace(linear, weights=linear.weights[part]) for linear in reduced.maps]
        small = reduction.region(region, Layer(reduced.bias[part], maps))
        seeds = one_hot(torch.arange(len(rows[part]), device=rows.device), small.net.layers[-1])
        start = Duals(torch.cat([seeds, -seeds]), small.slope.repeat(2 * len(seeds), 1))
        _, duals = ascend(small, start, ALPHA_STEPS, job.clock)
        theta = spread(duals.theta, reduction.places, region.slope).view(2, len(seeds), -1)
        found += _crown(job, region, len(reduction.layers), rows[None, part], grid, theta)
    return found
