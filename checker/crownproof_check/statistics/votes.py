"""The exact classes that a chain of models gives to noisy copies of an input."""

from collections.abc import Sequence

import numpy as np
from flint import fmpq

from ..exact import Exact, Index, minimum
from ..network import Network
from ..workers import run_all
from . import noise

ENTRIES = 2**18  # of a batch in the widest layer
VALUE_BITS = 28  # with rounded weights, products then fit machine words


def replay(
    networks: Sequence[Network],
    point: Exact,
    sigma: fmpq,
    seed: str,
    stage: noise.Stage,
    count: int,
    jobs: int,
) -> list[int]:
    """The votes for each class."""
    batch = max(ENTRIES // max(layer.size for each in networks for layer in each.layers), 32)
    classes, starts = networks[-1].layers[-1].size, range(0, count, batch)
    jobs = max(1, min(jobs, len(starts)))

    def share(job: int) -> Index:
        votes = np.zeros(classes, np.int64)
        for start in starts[job::jobs]:
            steps = noise.steps(noise.words(seed, stage, len(point), start, min(batch, count - start)))
            votes += np.bincount(classify(networks, point, sigma, steps), minlength=classes)
        return votes

    return list(map(int, np.sum(run_all(share, jobs), axis=0)))


def classify(networks: Sequence[Network], point: Exact, sigma: fmpq, steps: Index) -> Index:
    """For each row of noise, the first largest output. Short numbers decide it wherever they can."""
    centre, moves = point.reshape(-1, 1), Exact.of([sigma / noise.STEPS]) * Exact(steps.T)
    grid = _grid(_largest(centre) + _largest(moves))
    values = centre.floor(grid) + moves.floor(grid)
    radius = Exact.zeros(*values.num.shape) + Exact.of([fmpq(2, 2**grid)])
    for network in networks:
        values, radius = _enclose(network, values, radius)
    winners: Index = values.num.argmax(axis=0)
    lead = (values - radius)[winners, np.arange(len(steps))] - (values + radius)
    unclear = np.flatnonzero(lead.positive().sum(axis=0) < len(values) - 1)
    if len(unclear):
        values = centre + moves[:, unclear]
        for network in networks:
            values = network.evaluate_columns(values)
        winners[unclear] = values.num.argmax(axis=0)
    return winners


def _enclose(network: Network, points: Exact, radius: Exact) -> tuple[Exact, Exact]:
    """The outputs, and how far from them the true ones can be if the true inputs are within `radius`."""
    values, radii, width = [points], [radius], points.num.shape[1]
    for layer in network.layers[1:]:
        parts, errors = [layer.bias], []
        for term in layer.terms:
            (rounded, error), a, r = term.rounded, values[term.source], radii[term.source]
            parts.append(rounded.forward(a, layer.size))
            sizes = abs(a) + r
            read = minimum(sizes.sum() * Exact.of([term.rereads]), sizes.max() * Exact.of([len(term.reads)]))
            errors += [rounded.absolute.forward(r, layer.size), read * Exact.of([error])]
        grid, zeros = _grid(sum(map(_largest, parts), fmpq(0))), Exact.zeros(layer.size, width)
        z = sum((part.floor(grid) for part in parts), zeros)
        radius = sum((each.ceil(grid) for each in errors), zeros + Exact.of([fmpq(len(parts), 2**grid)]))
        values.append(layer.activation(z))
        radii.append(minimum(radius, (z + radius).relu()) if layer.relu else radius)  # 0 if it is dead
    return values[-1], radii[-1]


def _largest(array: Exact) -> fmpq:
    return abs(array).reshape(-1, 1).max().rationals()[0]


def _grid(largest: fmpq) -> int:
    return max(0, VALUE_BITS - largest.p.bit_length() + largest.q.bit_length())
