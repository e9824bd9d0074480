"""The bounds that steps owe, gathered from all over the tree and evaluated in batches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextvars import ContextVar

import numpy as np
from flint import fmpq
from msgspec import Raw, Struct

from .balls import Ball
from .certificate import Certificate, Multipliers, Numbers, Sparse, joined
from .context import INDICES, PARTS, Box, Premise, Z, place
from .errors import InvalidCertificate
from .exact import Exact, Index, approximately, concatenate
from .inequality import ALPHA, LAMBDA, Entries, Forms, lower_bounds
from .network import Network
from .query import Query

WALK_ENTRIES = 3 * 2**18  # columns times the widest layer: enough to hide Python, but still sparse
WALKS_IN_A_BATCH = 16  # for the bounds of a convolution, which gain from being sorted
PREMISES = 32  # this many take about as much memory as a column
OPEN_BATCHES = 256


class Weighted(Struct, frozen=True):
    """A weighted sum of premises, which holds in the context, and the hints for its walk."""

    premises: Sequence[Premise]
    weights: Sequence[Numbers]  # end to end, one for each premise
    active: Sequence[int]  # the places of the phase bits that the path's splits fix at 1
    hints: Multipliers
    top: int
    ball: tuple[Ball, fmpq] | None = None  # with its weight; its own premise has no terms

    @property
    def strict(self) -> bool:
        positive = joined(self.weights).positive()
        return any(weighs and each.strict for weighs, each in zip(positive, self.premises, strict=True))


class Duty(Struct, frozen=True):
    """For each i: sign * z[layer][at[i]] + weighted[i] >= sign * values[i] over the boxes.

    A leaf has sign 0, and needs `>` unless its weighted sum is strict. `weighted` may be empty.
    """

    boxes: tuple[Box, ...]  # up to the layer at which the walk starts
    grid: int | None
    layer: int
    at: Index
    sign: int
    values: Exact
    weighted: Sequence[Weighted]

    def share(self, network: Network, job: int, jobs: int) -> Duty:
        """One of `jobs` equal parts of this duty, each of nearby positions."""
        order = network.layers[self.layer].positions[self.at].argsort(kind="stable")
        chosen = np.array_split(order, jobs)[job]
        weighted = [self.weighted[i] for i in chosen] if self.weighted else []
        return Duty(
            self.boxes, self.grid, self.layer, self.at[chosen], self.sign, self.values[chosen], weighted
        )


class Observer:
    """Is told what the checker has confirmed, and decides nothing. Only reports set one."""

    def begin(self, proof: Certificate[Raw], query: Query) -> None:
        """The batches that follow are this proof's, here and in the processes that are forked for it."""

    def confirmed(self, batch: Sequence[tuple[int, Duty]], bounds: Exact) -> None:
        """`bounds` has the columns of the batch's duties, end to end."""


OBSERVER = ContextVar[Observer | None]("observer", default=None)


def discharge(network: Network, duties: Iterable[tuple[int, Duty]]) -> None:
    """Confirm every duty, or refuse the certificate. Each comes with the number of its step."""
    batches: dict[tuple[int | None, ...], list[tuple[int, Duty]]] = defaultdict(list)
    widths: dict[tuple[int | None, ...], int] = defaultdict(int)
    capacity = _capacity(network)
    for step, duty in duties:
        key = (duty.grid, *[box.grid for box in duty.boxes])
        batches[key].append((step, duty))
        widths[key] += len(duty.at) + sum([len(each.premises) for each in duty.weighted]) // PREMISES
        walks = WALKS_IN_A_BATCH if network.layers[duty.layer].windowed else 1
        if widths[key] >= walks * capacity or len(batches) > OPEN_BATCHES:
            del widths[key]
            _confirm(network, batches.pop(key))
    for batch in batches.values():
        _confirm(network, batch)


def _capacity(network: Network) -> int:
    """A walk takes up to twice this many columns."""
    return min(max(WALK_ENTRIES // max(layer.size for layer in network.layers), 32), 2048)


def evaluate(network: Network, duties: Sequence[Duty]) -> Exact:
    """The lower bound for each column of the duties, which share their top and all their grids.

    Columns at nearby positions of a convolution are walked together, since they need the same variables.
    """
    owners = np.repeat(np.arange(len(duties)), [len(duty.at) for duty in duties])
    layers, signs = np.array([(duty.layer, duty.sign) for duty in duties])[owners].T
    at = np.concatenate([duty.at for duty in duties])
    starts = owners.searchsorted(np.arange(len(duties))).tolist()
    weighted = {
        i: each for start, d in zip(starts, duties, strict=True) for i, each in enumerate(d.weighted, start)
    }
    positions = np.zeros_like(at)
    for k in np.unique(layers).tolist():
        positions[layers == k] = network.layers[k].positions[at[layers == k]]
    order = positions.argsort(kind="stable")
    bounds = []
    for part in np.array_split(order, len(order) // _capacity(network) or 1):
        sums = {column: each for column, i in enumerate(part.tolist()) if (each := weighted.get(i))}
        used, owner = np.unique(owners[part], return_inverse=True)
        boxes = [duties[i].boxes for i in used.tolist()]
        aimed = np.flatnonzero(signs[part])
        targets = Entries(place(layers, at, Z)[part[aimed]], aimed, Exact(signs[part[aimed]]))
        constant, given = _given(sums, targets, len(part), len(boxes[0]))
        balls: dict[Ball, dict[int, fmpq]] = defaultdict(dict)
        for column, each in sums.items():
            if each.ball:
                balls[each.ball[0]][column] = each.ball[1]
        bounds.append(lower_bounds(network, Forms(boxes, owner, constant, given, balls), duties[0].grid))
    return concatenate(bounds)[order.argsort()]


def _given(
    sums: dict[int, Weighted], targets: Entries, width: int, depth: int
) -> tuple[Exact, list[dict[int, Entries]]]:
    """Each column's constant, and the coefficients and hints, by layer and kind."""
    constant, (places, columns, values) = Exact.zeros(width), targets
    if any(each.premises for each in sums.values()):
        constant, more = _weighted_sums(sums, width)
        places, columns = np.append(places, more.at), np.append(columns, more.columns)
        values = concatenate([values, more.values])
    given: list[dict[int, Entries]] = [{} for _ in range(depth)]
    kinds = places // INDICES
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():
        (layer, part), chosen = divmod(kind, len(PARTS)), np.flatnonzero(kinds == kind)
        given[layer][part] = Entries(places[chosen] - kind * INDICES, columns[chosen], values[chosen])

    hints: dict[tuple[int, int], dict[int, Sparse]] = defaultdict(dict)
    for column, each in sums.items():
        for kind, by_layer in ((ALPHA, each.hints.alpha), (LAMBDA, each.hints.lam)):
            for layer, sparse in by_layer.items():
                if layer < depth:
                    hints[layer, kind][column] = sparse
    for (layer, kind), found in hints.items():
        variables = np.array([index for sparse in found.values() for index in sparse.at])
        columns = np.repeat(list(found), [len(sparse.at) for sparse in found.values()])
        given[layer][kind] = Entries(variables, columns, joined(list(found.values())))
    return constant, given


def _weighted_sums(sums: dict[int, Weighted], width: int) -> tuple[Exact, Entries]:
    """Each column's constant, and its coefficients by place."""
    uses = [premise for each in sums.values() for premise in each.premises]
    weights = joined([weights for each in sums.values() for weights in each.weights])
    columns = np.repeat(list(sums), [len(each.premises) for each in sums.values()])
    table = {premise: number for number, premise in enumerate(dict.fromkeys(uses))}
    used = np.array([table[premise] for premise in uses])
    constant = (weights * Exact.of([premise.constant for premise in table])[used]).scatter(columns, width)

    # `terms` finds each term of each use in the table's premises, laid end to end.
    lengths = np.array([len(premise.places) for premise in table])
    counts = lengths[used]
    terms = np.arange(counts.sum()) + (lengths.cumsum()[used] - counts.cumsum()).repeat(counts)
    values = concatenate([premise.coefficients for premise in table])[terms] * weights.repeat(counts)
    places, rows = np.unique(np.concatenate([premise.places for premise in table]), return_inverse=True)
    matrix = values.scatter((rows * width)[terms] + columns.repeat(counts), len(places) * width)

    found = np.flatnonzero(matrix.num)
    values, at, columns = matrix[found], places[found // width], found % width
    row_of = dict(zip(places.tolist(), range(0, len(matrix), width), strict=True))
    known = [row_of[bit] + column for column, each in sums.items() for bit in each.active if bit in row_of]
    fixed = np.isin(found, np.array(known, np.int64))
    return constant + values[fixed].scatter(columns[fixed], width), Entries(at, columns, values.only(~fixed))


def _confirm(network: Network, batch: Sequence[tuple[int, Duty]]) -> None:
    duties = [duty for _, duty in batch]
    bounds = evaluate(network, duties)
    owner = np.repeat(np.arange(len(duties)), [len(duty.at) for duty in duties])
    signs = np.array([duty.sign for duty in duties])[owner]
    margins = bounds - concatenate([duty.values for duty in duties]) * Exact(signs)
    proved = margins.positive()
    for column in np.flatnonzero(margins.num == 0).tolist():
        proved[column] = signs[column] != 0 or duties[owner[column]].weighted[0].strict
    if proved.all():
        if observer := OBSERVER.get():
            observer.confirmed(batch, bounds)
        return

    column = int(proved.argmin())
    (step, duty), (bound,) = batch[owner[column]], bounds[[column]].rationals()
    if duty.sign == 0:
        detail = f"the bound is {approximately(bound)}; it must be positive, or zero with a strict constraint"
        raise InvalidCertificate("leaf.bound", detail, step)
    i = column - int(np.searchsorted(owner, owner[column]))
    relation, (claimed,) = ">=" if duty.sign > 0 else "<=", duty.values[[i]].rationals()
    detail = (
        f"variable {duty.at[i]} of layer {duty.layer} is claimed {relation} {approximately(claimed)}, "
        f"but is only shown {relation} {approximately(duty.sign * bound)}"
    )
    raise InvalidCertificate("lemma.bound", detail, step)
