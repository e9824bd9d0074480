"""IBP and CROWN as they are published. The prover's own root mixes the two, and so gives other numbers."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from crownproof_check.certificate import Interval, Step
from crownproof_check.context import Box, Context

from ..clock import Clock
from ..doubles import to_floats
from ..floats import value_grid
from ..job import Job
from ..reduce import in_chunks, one_hot
from ..region import Region, interval_bounds
from ..walk import walk


def intervals(job: Job, first: Interval, context: Context) -> tuple[list[Step], Context]:
    """Interval arithmetic alone, by the checker's own rule."""
    steps: list[Step] = [first]
    for k in range(1, len(job.rules.network.layers)):
        job.clock.check()
        lower, upper = job.rules.propagated_box(Interval(k), context)
        grid = value_grid(max(abs(to_floats(end)).max() for end in (lower, upper)))
        steps.append(Interval(k, grid))
        context = context.with_box(k, Box(lower.floor(grid), upper.ceil(grid), grid))
    return steps, context


def crown(start: Region, clock: Clock) -> Tensor:
    """Unproved lower bounds on the last layer, with each ReLU's interval found by a walk alone."""
    net, region = start.net, replace(start)
    for k, span in net.spans.items():
        lower, upper, layer = region.lower.clone(), region.upper.clone(), net.layers[k]
        if layer.relu and (region.ball or any(linear.source for linear in layer.maps)):
            lower[0, span], upper[0, span] = _least(region, k, 1, clock), -_least(region, k, -1, clock)
        elif layer.relu:
            lower[:, span], upper[:, span] = interval_bounds(region, k)  # the same, for a first layer
        region = region.changed(k, lower, upper)
    return _least(region, net.last, 1, clock)


def _least(region: Region, k: int, sign: int, clock: Clock) -> Tensor:
    count = len(region.net.layers[k].bias)
    rows = torch.arange(count, device=region.low.device)
    seeds = partial(one_hot, layer=region.net.layers[k])
    return torch.cat(
        in_chunks(lambda part: walk(region, {k: sign * seeds(rows[part])}).value, region.net, count, clock)
    )
