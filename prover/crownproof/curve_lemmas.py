"""alpha-CROWN beyond a curved layer. Each bound has its own slopes, and so its own `lines` steps."""

from dataclasses import replace

import torch

from crownproof_check.certificate import Bounds, Lemma, Multipliers, Step

from .ascent import Duals, ascend
from .clock import Clock
from .floats import floor_to_grid
from .hints import ALPHA_SCALE, alphas
from .lemmas import WORTHWHILE, unstable_neurons
from .lines import walked_lines
from .net import Net
from .reduce import one_hot
from .region import Region
from .slack import Slack
from .steps import quantise, ragged

STEPS = 10
MOST_LINES = 2**19  # for one layer; the checker takes some seconds for as many
MOST_ENTRIES = 2**22


def tuned_lemmas(region: Region, slack: Slack, k: int, scale: int, clock: Clock) -> tuple[Region, list[Step]]:
    """For a single domain: narrower intervals for layer k and their steps, unless those would be too many."""
    span, layer, rows = region.net.spans[k], region.net.layers[k], unstable_neurons(region, k)[0]
    net = Net([*region.net.layers[:k], replace(layer, relu=False, curve=None)])
    forms, size = 2 * len(rows), span.stop + len(net.like)
    if not 0 < forms * int(net.bent.sum()) <= MOST_LINES or forms * size > MOST_ENTRIES:
        return region, []
    small = replace(region, net=net, lower=region.lower[:, : span.start], upper=region.upper[:, : span.start])
    seeds = one_hot(rows, layer)
    duals = ascend(
        small, Duals(torch.cat([seeds, -seeds]), small.slope.repeat(2 * len(rows), 1)), STEPS, clock
    ).duals
    duals = replace(duals, theta=torch.where(small.unstable, quantise(duals.theta, ALPHA_SCALE), duals.theta))
    result = duals.walk(small, final=True)
    loss, grid = slack.of(result, one_step=True)

    found, places = floor_to_grid(result.value - loss, scale), (rows + span.start).repeat(2)
    sign = found.new_tensor([1, -1]).repeat_interleave(len(rows))
    lower, upper = region.lower.clone(), region.upper.clone()
    old, width = torch.where(sign > 0, lower[0, places], -upper[0, places]), (upper - lower)[0, places]
    stated = ((found > old + WORTHWHILE * width) & (found < old + width)).nonzero()[:, 0]
    values = (found * sign)[stated]
    for end, side in ((lower, sign[stated] > 0), (upper, sign[stated] < 0)):
        end[0, places[stated][side]] = values[side]

    steps: list[Step] = []
    ((_, units),) = ragged(torch.ones_like(stated, dtype=torch.bool)[None], values[None], scale)
    hints = alphas(small, result, duals.slope(small), stated)
    for row, unit, alpha, lines in zip(
        stated.tolist(), units, hints, walked_lines(small, result, stated), strict=True
    ):
        mu = small.ball.weighed(None, float(result.ball.kappa[row])) if small.ball and result.ball else None
        bound = Bounds(
            [int(rows[row % len(rows)])], values=[unit], scale=scale, by=[Multipliers(mu, alpha=alpha)]
        )
        sides = (bound, None) if row < len(rows) else (None, bound)
        steps += [*lines, Lemma(k, int(grid), *sides)]
    return region.changed(k, lower, upper), steps
