"""The one inequality: lower bounds on linear forms, by a backward walk through the layers.

Matrices have a row for each variable of a layer, and a column for each form.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .context import PHASE, A, Box, Z
from .exact import ONE, ZERO, Exact, Index, columns, maximum, minimum, where
from .network import Layer, Network

Entries = tuple[tuple[Index, Index], Exact]  # (rows, columns) and values
Seeds = dict[tuple[int, int], Exact]  # coefficients, by layer and part


@dataclass(frozen=True)
class Forms:
    """The forms constant + sum over layers of seeds * (z, a or phase bit), and the hints for bounding them.

    The columns come in runs: `counts[i]` of them range over `boxes[i]`, which has a box for each layer
    up to the last one with a seed.
    """

    boxes: Sequence[Sequence[Box]]
    counts: Index
    constant: Exact
    seeds: Seeds
    alpha: dict[int, Entries]
    lam: dict[int, Entries]


def lower_bounds(network: Network, forms: Forms, grid: int | None) -> Exact:
    """For each form, a number that it cannot go below while each z is in its box."""
    by_layer = list(zip(*forms.boxes, strict=True))
    if grid is not None:
        by_layer = [tuple(box.coarse for box in boxes) for boxes in by_layer]
    lower = [columns([box.lower for box in boxes]) for boxes in by_layer]
    upper = [columns([box.upper for box in boxes]) for boxes in by_layer]

    total, on_a = forms.constant, dict[int, Exact]()
    for k in reversed(range(len(by_layer))):
        layer, low, high = network.layers[k], lower[k].repeat(forms.counts), upper[k].repeat(forms.counts)
        nu, seed = on_a.pop(k, Exact.zeros(layer.size, len(total))), forms.seeds.get((k, Z), ZERO)
        if k == 0:
            return total + _payment(layer, nu, seed, None, low, high).sum()

        if (k, A) in forms.seeds:
            nu = nu + forms.seeds[k, A].floor(grid)
        lam = _relu_lambda(nu, low, high, forms.alpha.get(k), grid) if layer.relu else nu
        if (k, Z) in forms.seeds:
            lam = lam + seed.floor(grid)
        if k in forms.lam:
            lam = lam.replace(forms.lam[k][0], forms.lam[k][1].floor(grid))
        on_bit = forms.seeds[k, PHASE].floor(grid) if (k, PHASE) in forms.seeds else None
        total = total + _payment(layer, nu, seed - lam, on_bit, low, high).sum()

        # What is left is lam * z, and z is the bias plus the terms.
        bias = layer.bias if grid is None else layer.rounded_bias[0]
        total = total + (lam * bias).sum()
        for term in layer.terms:
            source = network.layers[term.source]
            share = (term if grid is None else term.rounded[0]).backward(lam, source.size).floor(grid)
            on_a[term.source] = on_a[term.source] + share if term.source in on_a else share
            if grid is not None and not source.relu:  # rounding down gained wherever a is negative
                gained = (-lower[term.source]).relu().sum() * Exact(np.array([1]), 2**grid)
                total = total - gained.repeat(forms.counts)
        if grid is not None:
            total = total - abs(lam).sum() * _weight_error(network, layer, lower, upper).repeat(forms.counts)
    raise ValueError("there is no box for the input")


def _relu_lambda(nu: Exact, low: Exact, high: Exact, alpha: Entries | None, grid: int | None) -> Exact:
    """CROWN's choice of what to pass on to z. Soundness does not depend on it."""
    slope = Exact((low + high).positive().astype(np.int64))
    if alpha is not None:
        slope = slope.replace(*alpha)
    rise = high.relu()
    run = rise + (-low).relu()
    chord = (nu * rise).floor(grid, where(run.positive(), run, ONE))
    return where(nu.negative(), chord, (nu * slope).floor(grid))


def _payment(layer: Layer, nu: Exact, on_z: Exact, on_bit: Exact | None, low: Exact, high: Exact) -> Exact:
    """The least value of nu * f(z) + on_z * z + on_bit * [z > 0] from low to high; f is the layer's unit."""
    if not layer.relu:
        slope = nu + on_z
        return slope * where(slope.negative(), high, low)
    at_low, at_high, at_kink = nu * low.relu() + on_z * low, nu * high.relu() + on_z * high, ZERO
    if on_bit is not None:
        at_low = at_low + where(low.positive(), on_bit, ZERO)
        at_high, at_kink = at_high + where(high.positive(), on_bit, ZERO), minimum(on_bit, ZERO)
    at_ends = minimum(at_low, at_high)
    return where(~low.positive() & high.positive(), minimum(at_ends, at_kink), at_ends)


def _weight_error(network: Network, layer: Layer, lower: Sequence[Exact], upper: Sequence[Exact]) -> Exact:
    """How far any z of the layer can lie from what its rounded weights and bias give."""
    error = Exact.of([layer.rounded_bias[1]] * lower[0].num.shape[1])
    for term in layer.terms:
        unit = network.layers[term.source].activation
        size = maximum(abs(unit(lower[term.source])), abs(unit(upper[term.source])))
        read = minimum(size.max() * Exact.of([len(term.reads)]), size.sum() * Exact.of([term.rereads]))
        error = error + read * Exact.of([term.rounded[1]])
    return error
