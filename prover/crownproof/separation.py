"""Finds cuts that the relaxation's minimiser violates, and writes their proofs.

CROWN bounds a neuron's z by a plane over the input box. The ReLU of a plane has a far smaller hull than the
triangle: for any set I of inputs, a - (the plane's part on I) is at most one constant if the neuron is
inactive, and another if it is active (Anderson et al., 2020). A split and two leaves prove that.
"""

from functools import partial

import torch
from torch import Tensor

from crownproof_check.certificate import Cut, Leaf, Sparse, Split, Step

from .ascent import Duals, ascend, step_sizes
from .cuts import Cuts
from .floats import floor_to_grid, round_down
from .frontier import Domains
from .reduce import in_chunks, one_hot
from .region import Region
from .space import Space
from .steps import number, sparse_rows
from .walk import Point, dot, walk

ROUNDS, ROUND_STEPS = 8, 30
PROGRESS = 0.04  # rounds go on while each closes this share of what is left
CUT_RATE = 0.15
PLANE_BITS = 8  # cuts have integer coefficients, so that the checker's sums fit machine words
VALUE_SCALE = 10
VIOLATION = 0.02  # a cut must remove this share of the triangle's height
WORTHWHILE = 0.15  # the first round must close this share of the gap
PHASES = 8  # trial values of the phase bit


def strengthen(space: Space, root: Domains) -> tuple[Duals, list[Step]] | None:
    """For a goal's root: multipliers with cuts, and the cuts' proofs. None if they gain too little."""
    region, clock, bound = space.start, space.job.clock, float(root.bound)
    duals, atoms = Duals(root.mu, root.theta), space.movable_atoms(root.goal)
    if not (bound < 0 and region.net.hidden):
        return None
    rates = CUT_RATE * step_sizes(region, duals.walk(region).hidden_nu(region.net))[0]
    planes = _Planes(region, rates)
    best = ascend(region, duals, ROUND_STEPS, clock, atoms=atoms, average=True)
    cuts, gamma = None, duals.mu[:, :0]
    for _ in range(ROUNDS):
        assert best.mean is not None
        if not (new := planes.violated(best.mean)):
            break
        cuts, gamma = cuts + new if cuts else new, torch.cat([gamma, gamma.new_zeros(1, len(new))], dim=1)
        start = Duals(best.duals.mu, best.duals.theta, None, gamma, cuts)
        before = best.bound
        best = ascend(region, start, ROUND_STEPS, clock, atoms=atoms, average=True)
        assert best.duals.gamma is not None
        used = best.duals.gamma[0] > 0
        cuts, gamma = cuts[used], best.duals.gamma[:, used]
        if not len(cuts) or not best.bound > bound * (1 - WORTHWHILE):
            return None
        if best.bound > -0.01 * bound or best.bound < before * (1 - PROGRESS):
            break
    if cuts is None or (proved := _prove(space, cuts)) is None:
        return None
    return Duals(best.duals.mu, best.duals.theta, None, gamma, proved[0]), proved[1]


class _Planes:
    """For each neuron of a reduced net, z <= floor + sum of |slopes| * (distance of x from `lowest`)."""

    def __init__(self, region: Region, rates: Tensor) -> None:
        net, self.region, self.rates = region.net, region, rates
        eye = torch.eye(net.hidden, dtype=rates.dtype, device=rates.device)
        result = walk(region, {net.last: rates.new_zeros(net.hidden, len(net.layers[-1].bias))}, shift=-eye)
        self.slopes = -result.nu[0]
        self.widths = self.slopes.abs() * 2 * region.radius
        self.floor = -result.value - self.widths.sum(1)
        self.lowest = torch.where(self.slopes > 0, region.low, region.high)

    def violated(self, point: Point) -> Cuts:
        """The hull's upper side at x is the greatest, over b, of floor * b + sum of min(rise, width * b)."""
        rise = self.slopes * (point.x - self.lowest)
        trials = torch.linspace(0, 1, PHASES + 1, dtype=rise.dtype, device=rise.device)
        heights = [self.floor * b + torch.minimum(rise, self.widths * b).sum(1) for b in trials]
        height, best = torch.stack(heights, dim=1).max(1)
        rows = (point.a[0] - height > VIOLATION * self.region.intercept[0]).nonzero()[:, 0]
        phase = trials[best[rows], None].clamp(0.5 / PHASES, 1 - 0.5 / PHASES)

        slopes = self.slopes[rows]
        unit = torch.exp2((PLANE_BITS - slopes.abs().amax(1).frexp().exponent).clamp(0, 24).to(slopes.dtype))
        slopes = slopes * unit[:, None]
        part = (slopes * (rise[rows] < self.widths[rows] * phase)).round()
        rest = self.floor[rows] * unit - (slopes * self.lowest[rows]).sum(1) + self._greatest(slopes - part)
        return self.cuts(rows, unit, -part, self._greatest(-part), rest)

    def _greatest(self, slopes: Tensor) -> Tensor:
        return dot(slopes, self.region.centre) + dot(slopes.abs(), self.region.radius)

    def cuts(self, rows: Tensor, unit: Tensor, on_x: Tensor, inactive: Tensor, active: Tensor) -> Cuts:
        """unit * a + on_x @ x is at most `inactive` or `active`."""
        own = unit.new_zeros(len(rows), self.region.net.hidden).scatter_(1, rows[:, None], 1)
        units = torch.cat([own * unit[:, None], own * (inactive - active)[:, None]], dim=1)
        return Cuts.of(-inactive, on_x, units, self.rates[rows] / unit, torch.zeros_like(unit))


def _prove(space: Space, cuts: Cuts) -> tuple[Cuts, list[Step]] | None:
    """The cuts with both constants found again in the full net, less slack, and the steps that prove them."""
    full, on_x, hidden = space.root.region, cuts.inputs.weights, space.net.hidden
    unit, neuron = cuts.units.weights[:, :hidden].max(1)
    size = dot(on_x.abs(), full.high.maximum(-full.low))
    rounding = 4 * space.job.effort.caution * torch.finfo(size.dtype).eps * size
    inactive = dot(on_x, full.centre) + dot(on_x.abs(), full.radius) + rounding
    active, grids, places = torch.zeros_like(unit), torch.zeros_like(neuron), space.places[neuron]

    def bound(k: int, rows: Tensor, chunk: slice) -> None:
        part = rows[chunk]
        own = one_hot(places[part] - full.net.spans[k].start, full.net.layers[k])
        result = walk(full, {k: -own, 0: -on_x[part] / unit[part, None]})
        loss, grid = space.slack(full).of(result, one_step=True)
        active[part], grids[part] = (loss - result.value) * unit[part] + rounding[part], grid.long()
        inactive[part] += loss * unit[part]

    for k, span in full.net.spans.items():
        rows = ((span.start <= places) & (places < span.stop)).nonzero()[:, 0]
        in_chunks(partial(bound, k, rows), full.net, len(rows), space.job.clock)
    inactive = -floor_to_grid(-inactive, VALUE_SCALE)
    on_b = round_down(floor_to_grid(inactive.double() - active.double(), VALUE_SCALE), unit.dtype)
    if not (inactive + on_b).isfinite().all():
        return None

    steps: list[Step] = []
    listed = zip(
        places.tolist(), unit.tolist(), inactive.tolist(), grids.tolist(), sparse_rows(on_x != 0, on_x, 0),
        on_b.tolist(), strict=True,
    )  # fmt: skip
    for name, (place, times, value, grid, inputs, phase) in enumerate(listed):
        k, index = full.net.locate(place)
        a = {k: Sparse([index], values=[int(times)])}
        b = {k: Sparse([index], values=[number(int(phase * 2**VALUE_SCALE))], scale=VALUE_SCALE)}
        cut = Cut(name, {0: inputs} if inputs else {}, a, b, number(int(value * 2**VALUE_SCALE)), VALUE_SCALE)
        leaf = Leaf(gamma=Sparse([name], values=[1], scale=int(times).bit_length() - 1), grid=grid)
        steps += [cut, Split(k, index), leaf, leaf]
    units = cuts.units.weights.clone().scatter_(1, hidden + neuron[:, None], on_b[:, None])
    loss = rounding + 4 * torch.finfo(size.dtype).eps * (on_b.abs() + unit * space.start.upper[0, neuron])
    return Cuts.of(-inactive, on_x, units, cuts.rate, loss), steps
