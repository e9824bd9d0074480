"""The one inequality: lower bounds on linear forms, by a backward walk through the layers.

Matrices have a column for each form, and a row for each variable of a layer that the walk needs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .context import PHASE, A, Box, Z
from .exact import ONE, ZERO, Exact, Index, Mask, columns, maximum, minimum, where
from .network import Layer, Network

ALPHA, LAMBDA = 3, 4  # kinds of entries, besides the coefficients on Z, A and PHASE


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


class _Intervals:
    """One layer's distinct boxes, as columns. Form i ranges over column `owners[i]`."""

    def __init__(self, layer: Layer, boxes: Sequence[Box], owners: Index, grid: int | None) -> None:
        table = {box: number for number, box in enumerate(dict.fromkeys(boxes))}
        self.owners = np.array([table[box] for box in boxes])[owners]
        widened = None if grid is None else boxes[0].grid
        distinct = [
            box if grid is None or layer.terms else box.coarse for box in table
        ]  # the input's is kept
        self.lower = columns([box.lower for box in distinct]).floor(widened)
        self.upper = columns([box.upper for box in distinct]).ceil(widened)
        # With nothing given for it, a dead variable has lambda = 0, a linear one lambda = nu. Neither pays.
        self.dead = ~(self.lower.positive() | self.upper.positive()) & layer.relu
        self.linear = (~self.lower.negative() & self.upper.positive()) | (not layer.relu)

    def spread(self, mask: Mask, rows: Index) -> Mask:
        return mask[rows].take(self.owners, axis=1)


def lower_bounds(network: Network, forms: Forms, grid: int | None) -> Exact:
    """For each form, a number that it cannot go below while each z is in its box."""
    by_layer = zip(network.layers, zip(*forms.boxes, strict=True), strict=False)
    boxes = [_Intervals(layer, each, forms.owners, grid) for layer, each in by_layer]
    rows = _needed(network, boxes, forms.given)
    total, on_a = forms.constant, dict[int, Exact]()
    for k in reversed(range(len(boxes))):
        layer, nu = network.layers[k], on_a.pop(k) if k in on_a else Exact.zeros(len(rows[k]), len(total))
        if k == 0:
            return total + _input_payment(nu, rows[0], boxes[0], forms.given[0].get(Z))
        lam, payment = _through_units(layer, nu, rows[k], boxes[k], forms.given[k], grid)

        # What is left is lam * z, and z is the bias plus the terms.
        bias = layer.bias if grid is None else layer.rounded_bias[0]
        total = total + payment + (lam * bias[rows[k]]).sum()
        for term in layer.terms:
            j, used = term.source, term if grid is None else term.rounded[0]
            share = used.backward_rows(lam, rows[k], rows[j]).floor(grid)
            on_a[j] = on_a[j] + share if j in on_a else share
            if grid is not None and not network.layers[j].relu:  # rounding down gained wherever a < 0
                gained = (-boxes[j].lower).relu().sum() * Exact(np.array([1]), 2**grid)
                total = total - gained[boxes[j].owners]
        if grid is not None:
            total = total - abs(lam).sum() * _weight_error(network, layer, boxes)
    raise ValueError("there is no box for the input")


def _needed(network: Network, boxes: list[_Intervals], given: Sequence[dict[int, Entries]]) -> list[Index]:
    """Each layer's variables, less those with nothing given that nu never reaches or that are always dead."""
    needed = [np.zeros(len(box.lower), bool) for box in boxes]
    for k in reversed(range(len(boxes))):
        needed[k] &= ~boxes[k].dead.all(axis=1)
        for entries in given[k].values():
            needed[k][entries.at] = True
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


def _input_payment(nu: Exact, rows: Index, box: _Intervals, seed: Entries | None) -> Exact:
    if seed is not None:
        places = rows.searchsorted(seed.at) * len(box.owners) + seed.columns
        nu = nu + seed.values.scatter(places, nu.num.size).reshape(*nu.num.shape)
    owners = box.owners if box.owners.any() else [0]
    return _payment(nu, box.lower[rows][:, owners], box.upper[rows][:, owners]).sum()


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


def _weight_error(network: Network, layer: Layer, boxes: Sequence[_Intervals]) -> Exact:
    """How far any z of the layer can lie from what its rounded weights and bias give, for each form."""
    error = Exact.of([layer.rounded_bias[1]])
    for term in layer.terms:
        box, relu = boxes[term.source], network.layers[term.source].relu
        size = maximum(box.lower, box.upper).relu() if relu else maximum(abs(box.lower), abs(box.upper))
        read = minimum(size.max() * Exact.of([len(term.reads)]), size.sum() * Exact.of([term.rereads]))
        error = error + (read * Exact.of([term.rounded[1]]))[box.owners]
    return error
