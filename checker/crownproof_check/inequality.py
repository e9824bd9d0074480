"""The one inequality: lower bounds on linear forms, by a backward walk through the layers.

Matrices have a column for each form, and a row for each variable of a layer that the walk needs.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from flint import fmpq

from .balls import Ball
from .context import PHASE, A, Box, Z
from .curves import PRODUCT, partners
from .exact import ONE, ZERO, Exact, Index, Mask, columns, lazy, maximum, minimum, where
from .network import Error, Layer, Network

ALPHA, LAMBDA = 3, 4  # kinds of entries, besides the coefficients on Z, A and PHASE
ERROR_BITS = 16  # errors are rounded up on a grid this much finer than their box's


class Entries(NamedTuple):
    """A sparse matrix. Values at the same place add up."""

    at: Index
    columns: Index
    values: Exact


class Forms(NamedTuple):
    """Affine forms, and the hints for bounding them. Form i ranges over `boxes[owners[i]]`."""

    boxes: Sequence[Sequence[Box]]  # each has a box for every layer up to the top, on the same grids
    owners: Index
    constant: Exact
    given: Sequence[dict[int, Entries]]  # by layer and kind
    balls: Mapping[Ball, Mapping[int, fmpq]]  # the weights that forms put on each


class _Intervals:
    """One layer's distinct boxes, as columns. Form i ranges over column `owners[i]`."""

    def __init__(self, layer: Layer, boxes: Sequence[Box], owners: Index, grid: int | None) -> None:
        table = {box: number for number, box in enumerate(dict.fromkeys(boxes))}
        self.owners = np.array([table[box] for box in boxes])[owners]
        self.relu, self.grid = layer.relu, None if grid is None else boxes[0].grid
        self.hulls = [box.hull for box in table if box.hull]
        distinct = [
            box if grid is None or layer.terms else box.coarse for box in table
        ]  # the input's is kept
        self.lower = columns([box.lower for box in distinct]).floor(self.grid)
        self.upper = columns([box.upper for box in distinct]).ceil(self.grid)
        # With nothing given for it, a dead variable has lambda = 0, a linear one lambda = nu. Neither pays.
        self.dead = ~(self.lower.positive() | self.upper.positive()) & layer.relu
        self.linear = (~self.lower.negative() & self.upper.positive()) | (not layer.relu)

    def spread(self, mask: Mask, rows: Index) -> Mask:
        return mask[rows].take(self.owners, axis=1)

    @lazy
    def least(self) -> Exact:
        """A lower bound on each a, in a layer below the top that is not a ReLU layer."""
        return columns([hull.low for hull in self.hulls]) if self.hulls else self.lower

    @lazy
    def sizes(self) -> Exact:
        """A bound on each |a|, in a layer below the top."""
        if self.relu:
            return maximum(self.lower, self.upper).relu()
        greatest = columns([hull.high for hull in self.hulls]) if self.hulls else self.upper
        return maximum(abs(self.least), abs(greatest))


def lower_bounds(network: Network, forms: Forms, grid: int | None) -> Exact:
    """For each form, a number that it cannot go below while each z is in its box."""
    by_layer = zip(network.layers, zip(*forms.boxes, strict=True), strict=False)
    boxes = [_Intervals(layer, each, forms.owners, grid) for layer, each in by_layer]
    rows = _needed(network, boxes, forms)
    total, on_a = forms.constant, dict[int, Exact]()
    for k in reversed(range(len(boxes))):
        layer, nu = network.layers[k], on_a.pop(k) if k in on_a else Exact.zeros(len(rows[k]), len(total))
        if k == 0:
            return total + _input_payment(nu, rows[0], boxes[0], forms)
        through = _through_curve if layer.curve and k < len(boxes) - 1 else _through_units
        lam, payment = through(layer, nu, rows[k], boxes[k], forms.given[k], grid)

        # What is left is lam * z, and z is the bias plus the terms.
        bias = layer.bias if grid is None else layer.rounded_bias[0]
        total = total + payment + (lam * bias[rows[k]]).sum()
        for term in layer.terms:
            j, used = term.source, term if grid is None else term.rounded[0]
            share = used.backward_rows(lam, rows[k], rows[j]).floor(grid)
            on_a[j] = on_a[j] + share if j in on_a else share
            if grid is not None and not network.layers[j].relu:  # rounding down gained wherever a < 0
                gained = (-boxes[j].least).relu().sum() * Exact(np.array([1]), 2**grid)
                total = total - gained[boxes[j].owners]
        if grid is not None:
            total = total - abs(lam).sum() * _weight_error(layer, network.moved[k], boxes)
        if layer.error:
            total = total - _error_payment(layer, layer.error, abs(lam), rows[k], boxes, boxes[k].grid)
    raise ValueError("there is no box for the input")


def _needed(network: Network, boxes: list[_Intervals], forms: Forms) -> list[Index]:
    """Each layer's variables, less those with nothing given that nu never reaches or that are always dead."""
    needed = [np.zeros(len(box.lower), bool) for box in boxes]
    for ball in forms.balls:
        needed[0][ball.at] = True
    for k in reversed(range(len(boxes))):
        needed[k] &= ~boxes[k].dead.all(axis=1)
        for entries in forms.given[k].values():
            needed[k][entries.at] = True
        if network.layers[k].curve == PRODUCT:
            needed[k] |= np.roll(needed[k], len(needed[k]) // 2)
        for term in network.layers[k].terms:
            needed[term.source][term.read_for(needed[k])] = True
    return [np.flatnonzero(mask) for mask in needed]


def _through_units(
    layer: Layer, nu: Exact, rows: Index, box: _Intervals, given: dict[int, Entries], grid: int | None
) -> tuple[Exact, Exact]:
    """Lambda, and each form's payment. Entries that need more than lambda = 0 or nu are worked as vectors."""
    width = len(box.owners)
    places = {kind: rows.searchsorted(at) * width + column for kind, (at, column, _) in given.items()}
    worked = (box.spread(~box.dead & ~box.linear, rows) & (nu.num != 0)).ravel()
    for each in places.values():
        worked[each] = True
    chosen = np.flatnonzero(worked)
    at = {kind: chosen.searchsorted(each) for kind, each in places.items()}
    seed = {kind: given[kind].values.scatter(at[kind], len(chosen)) for kind in at.keys() & {Z, A, PHASE}}
    row = chosen // width
    column = chosen - row * width
    in_box = rows[row] * box.lower.num.shape[1] + box.owners[column]
    low, high, on_a = box.lower.take(in_box), box.upper.take(in_box), nu.take(chosen)

    if A in seed:
        on_a = on_a + seed[A].floor(grid)
    alpha = (at[ALPHA], given[ALPHA].values) if ALPHA in at else None
    lam = _relu_lambda(on_a, low, high, alpha, grid) if layer.relu else on_a
    if Z in seed:
        lam = lam + seed[Z].floor(grid)
    if LAMBDA in at:
        lam = lam.replace(at[LAMBDA], given[LAMBDA].values.floor(grid))
    on_z, on_bit = seed[Z] - lam if Z in seed else -lam, seed[PHASE].floor(grid) if PHASE in seed else None
    paid = _relu_payment(on_a, on_z, on_bit, low, high) if layer.relu else _payment(on_a + on_z, low, high)
    plain = nu.only(box.spread(box.linear, rows)).reshape(-1)
    return plain.replace(chosen, lam).reshape(len(rows), width), paid.scatter(column, width)


def _through_curve(
    layer: Layer, nu: Exact, rows: Index, box: _Intervals, given: dict[int, Entries], grid: int | None
) -> tuple[Exact, Exact]:
    """Each a is replaced by one of its lines. What lambda does not pass on is paid for over the box."""

    def chosen(part: int) -> Exact:
        below = columns([hull.below[part] for hull in box.hulls])[rows][:, box.owners]
        above = columns([hull.above[part] for hull in box.hulls])[rows][:, box.owners]
        return nu * where(nu.negative(), above, below)

    on_z = _seeded(chosen(0) + partners(chosen(1)) if layer.curve == PRODUCT else chosen(0), rows, given)
    lam = on_z.floor(grid)
    if LAMBDA in given:
        at, forms, values = given[LAMBDA]
        lam = lam.replace((rows.searchsorted(at), forms), values.floor(grid))
    low, high = box.lower[rows][:, box.owners], box.upper[rows][:, box.owners]
    return lam, chosen(2).sum() + _payment(on_z - lam, low, high).sum()


def _seeded(on_z: Exact, rows: Index, given: dict[int, Entries]) -> Exact:
    """Plus the forms' own coefficients on z."""
    if Z not in given:
        return on_z
    places = rows.searchsorted(given[Z].at) * on_z.num.shape[1] + given[Z].columns
    return on_z + given[Z].values.scatter(places, on_z.num.size).reshape(*on_z.num.shape)


def _input_payment(nu: Exact, rows: Index, box: _Intervals, forms: Forms) -> Exact:
    nu, owners = _seeded(nu, rows, forms.given[0]), box.owners if box.owners.any() else [0]
    total = _payment(nu, box.lower[rows][:, owners], box.upper[rows][:, owners]).sum()
    for ball, weights in forms.balls.items():  # its payment takes the place of its inputs' own
        at = np.array(list(weights))
        own, owners = nu[rows.searchsorted(ball.at)][:, at], box.owners[at] if box.owners.any() else [0]
        low, high = box.lower[ball.at][:, owners], box.upper[ball.at][:, owners]
        paid = ball.payment(own, Exact.of(list(weights.values())), low, high, box.grid)
        total = total.replace(at, total[at] - _payment(own, low, high).sum() + paid)
    return total


def _relu_lambda(
    nu: Exact, low: Exact, high: Exact, alpha: tuple[Index, Exact] | None, grid: int | None
) -> Exact:
    """CROWN's choice of what to pass on to z. Soundness does not depend on it."""
    below = nu.only((low + high).positive())
    if alpha is not None:
        below = below.replace(alpha[0], (nu[alpha[0]] * alpha[1]).floor(grid))
    negative = np.flatnonzero(nu.negative())
    rise = high[negative].relu()
    run = rise + (-low[negative]).relu()
    return below.replace(negative, (nu[negative] * rise).floor(grid, where(run.positive(), run, ONE)))


def _payment(slope: Exact, low: Exact, high: Exact) -> Exact:
    """The least value of slope * z for z from low to high."""
    return slope * where(slope.negative(), high, low)


def _relu_payment(nu: Exact, on_z: Exact, on_bit: Exact | None, low: Exact, high: Exact) -> Exact:
    """The least value of nu * relu(z) + on_z * z + on_bit * [z > 0] for z from low to high."""
    at_low, at_high = ((nu.only(end.positive()) + on_z) * end for end in (low, high))
    at_kink = ZERO
    if on_bit is not None:
        at_low, at_high = at_low + on_bit.only(low.positive()), at_high + on_bit.only(high.positive())
        at_kink = minimum(on_bit, ZERO)
    at_ends = minimum(at_low, at_high)
    return where(~low.positive() & high.positive(), minimum(at_ends, at_kink), at_ends)


def _weight_error(layer: Layer, moved: Sequence[fmpq], boxes: Sequence[_Intervals]) -> Exact:
    """How far any z of the layer can lie from what its rounded weights and bias give, for each form."""
    error = Exact.of(moved[:1])
    for term, each in zip(layer.terms, moved[1:], strict=True):
        size = boxes[term.source].sizes
        read = minimum(size.max() * Exact.of([len(term.reads)]), size.sum() * Exact.of([term.rereads]))
        error = error + (read * Exact.of([each]))[boxes[term.source].owners]
    return error


def _error_payment(
    layer: Layer, error: Error, lam: Exact, rows: Index, boxes: Sequence[_Intervals], grid: int | None
) -> Exact:
    """The sum of |lambda| times how far each z can lie from its bias and terms. `grid` is its box's."""
    fine = None if grid is None else grid + ERROR_BITS
    total = (lam * error.base[rows].ceil(fine)).sum()
    for term in layer.terms:
        source = boxes[term.source]
        sizes = term.ceiling.forward(source.sizes, layer.size)[rows].ceil(grid)
        total = total + (lam * (error.share[rows] * sizes).ceil(fine)[:, source.owners]).sum()
    return total
