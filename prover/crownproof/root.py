"""Bounds every layer over one input box: the steps that all domains of a search share."""

from dataclasses import dataclass, replace
from typing import cast

import msgspec
import numpy as np
import torch
from torch import Tensor

from crownproof_check.certificate import Interval, Lemma, Step
from crownproof_check.context import Box, Context
from crownproof_check.errors import InvalidCertificate

from . import slack
from .ascent import Duals, ascend
from .balls import Ball, first_ball
from .curve_lemmas import tuned_lemmas
from .doubles import to_floats
from .floats import enclose, value_grid
from .job import Job
from .lemmas import Tightening, settle, tighten, unstable_neurons
from .lines import default_lines, without_idle_lines
from .net import Layer, Net
from .reduce import Reduction, in_chunks, one_hot, spread
from .region import Region, interval_bounds, layer_grid
from .slack import Slack

ALPHA_STEPS, ALPHA_COST = (3, 12), 2**31  # as many steps as this many products allow, for each layer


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
    atom = first_ball(job.rules.query, context.clauses)
    ball = None if atom is None else Ball.of(job.rules.query, atom, net.like, first.grid)
    region = Region(net, *enclose(context.boxes[0], net.like), hidden, hidden, ball)
    steps: list[Step] = [first]
    grids, reduction = [first.grid or 0], Reduction(net, job.clock)
    centre = net.forward(
        ball.centre.lerp(region.centre, 1 - ball.inside).clamp(region.low, region.high)
        if ball
        else region.centre
    )
    for k, span in net.spans.items():
        job.clock.check()
        grids.append(layer_grid(net.layers[k], *interval_bounds(region, k)))
        steps.append(interval := Interval(k, grids[k]))
        context = job.rules.interval(interval, context)
        lower, upper = region.lower.clone(), region.upper.clone()
        lower[:, span], upper[:, span] = enclose(context.boxes[k], net.like)
        region = region.changed(k, lower, upper)

        found, loss = [], None
        deep = ball is not None or any(linear.source for linear in net.layers[k].maps)
        if job.effort.lemmas and deep and region.looseness(k).any():
            loss = slack.estimate(job.rules.network, region, k, job.effort.caution)
            found = _settle(job, region, loss, k, centre[k] > 0, grids[k]) if net.layers[k].relu else []
        rows = unstable_neurons(_applied(region, found), k)[0]
        reduced = reduction.express(region, k, rows) if optimise and k <= min(net.curved, default=k) else None
        if loss and reduced and len(reduction.places):
            found += _alpha_crown(job, region, loss, reduction, reduced, rows, grids[k])
        elif loss:
            found += _crown(job, region, loss, k, rows, grids[k])
        if reduced:
            reduction.keep(rows, reduced, _applied(region, found).unstable[0, span][rows])
        region = _applied(region, found)

        lemmas: list[Step] = [step for tightening in found for step in tightening.steps(grids[k]) if step]
        curves = [j for j in net.curved if j < k]
        if optimise and loss and curves:
            region, tuned = tuned_lemmas(region, loss, k, grids[k], job.clock)
            lemmas += [*tuned, *(step for j in curves if tuned for step in default_lines(region, j))]
        box = context.boxes[k]
        for lemma in (step for step in lemmas if isinstance(step, Lemma)):
            box = box.above(np.array(lemma.lower.at), lemma.lower.exact()) if lemma.lower else box
            box = box.below(np.array(lemma.upper.at), lemma.upper.exact()) if lemma.upper else box
        context = context.with_box(k, box)
        steps += [*lemmas, *(default_lines(region, k) if k in net.curved else ())]
    return Root(without_idle_lines(steps), context, region, grids)


def optimised(job: Job, net: Net, root: Root) -> Root:
    """The root again, by alpha-CROWN. That can widen an interval, so that a divisor's no longer avoids 0."""
    first, context = (
        cast(Interval, root.steps[0]),
        msgspec.structs.replace(root.context, boxes=root.context.boxes[:1]),
    )
    try:
        return bound_layers(job, net, first, context, optimise=True)
    except InvalidCertificate:
        return root


def _applied(region: Region, found: list[Tightening]) -> Region:
    for tightening in found:
        region = tightening.applied(region)
    return region


def _settle(job: Job, region: Region, loss: Slack, k: int, active: Tensor, grid: int) -> list[Tightening]:
    """Most neurons keep the phase that they have at the box's centre, and one bound shows it."""
    index = unstable_neurons(region, k)

    def bound(part: slice) -> Tightening:
        return settle(region, loss, k, index[:, part], active.gather(1, index[:, part]), grid)

    return in_chunks(bound, region.net, index.shape[1], job.clock)


def _crown(job: Job, region: Region, loss: Slack, k: int, rows: Tensor, grid: int) -> list[Tightening]:
    return in_chunks(
        lambda part: tighten(region, loss, k, rows[None, part], grid), region.net, len(rows), job.clock
    )


def _alpha_crown(
    job: Job, region: Region, loss: Slack, reduction: Reduction, reduced: Layer, rows: Tensor, grid: int
) -> list[Tightening]:
    """Optimise each bound's own slopes in the reduced net, then state it by a walk of the full one."""
    cost = 4 * len(rows) * Net([*reduction.layers, reduced]).weight_count + 1
    steps = min(max(ALPHA_COST * (1 if rows.is_cpu else 64) // cost, ALPHA_STEPS[0]), ALPHA_STEPS[1])

    def bound(part: slice) -> Tightening:
        maps = [replace(linear, weights=linear.weights[part]) for linear in reduced.maps]
        small = reduction.region(region, Layer(reduced.bias[part], maps))
        seeds = one_hot(torch.arange(len(rows[part]), device=rows.device), small.net.layers[-1])
        start = Duals(torch.cat([seeds, -seeds]), small.slope.repeat(2 * len(seeds), 1))
        theta = spread(ascend(small, start, steps, job.clock).duals.theta, reduction.places, region.slope)
        return tighten(region, loss, len(reduction.layers), rows[None, part], grid, theta)

    return in_chunks(bound, region.net, len(rows), job.clock)
