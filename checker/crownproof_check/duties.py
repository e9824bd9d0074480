"""The bounds that steps owe, gathered from all over the tree and evaluated in batches."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .certificate import Multipliers, Sparse
from .context import PARTS, PHASE, Context, Premise, Z
from .errors import InvalidCertificate
from .exact import ZERO, Exact, Index, approximately, concatenate, where
from .inequality import Entries, Forms, Seeds, lower_bounds
from .network import Network
from .query import Variable

BATCH_ENTRIES = 2**16  # columns times the widest layer: enough to hide Python, small enough for the cache
OPEN_BATCHES = 256


class Weighted(NamedTuple):
    """A weighted sum of premises, which holds in the context, and the hints for its walk."""

    premises: Sequence[Premise]
    weights: Sequence[Exact]  # end to end, one for each premise
    active: Sequence[Variable]  # whose phase bits the path's splits fix at 1
    hints: Multipliers
    top: int

    @property
    def strict(self) -> bool:
        positive = (entry for weights in self.weights for entry in weights.positive())
        return any(weighs and each.strict for weighs, each in zip(positive, self.premises, strict=True))


class Duty(NamedTuple):
    """For each i: sign * z[layer][at[i]] + weighted[i] >= sign * values[i] over the context's boxes.

    A leaf has sign 0, and needs `>` unless its weighted sum is strict. `weighted` may be empty.
    """

    context: Context
    grid: int | None
    layer: int
    at: Index
    sign: int
    values: Exact
    weighted: Sequence[Weighted]

    @property
    def top(self) -> int:
        """The layer at which the walk starts."""
        return max([self.layer, *(each.top for each in self.weighted)])


def discharge(network: Network, duties: Iterable[tuple[int, Duty]]) -> None:
    """Confirm every duty, or refuse the certificate. Each comes with the number of its step."""
    batches: dict[tuple[int | None, ...], list[tuple[int, Duty]]] = defaultdict(list)
    widths: dict[tuple[int | None, ...], int] = defaultdict(int)
    capacity = min(max(BATCH_ENTRIES // max(layer.size for layer in network.layers), 32), 2048)
    for step, whole in duties:
        context = Context((), whole.context.boxes[: whole.top + 1])
        key = (whole.grid, *(box.grid for box in context.boxes))
        for start in range(0, len(whole.at), capacity):
            part = slice(start, start + capacity)
            at, values, weighted = whole.at[part], whole.values[part], whole.weighted[part]
            batches[key].append(
                (step, Duty(context, whole.grid, whole.layer, at, whole.sign, values, weighted))
            )
            widths[key] += len(at)
            if widths[key] >= capacity or len(batches) > OPEN_BATCHES:
                del widths[key]
                _confirm(network, batches.pop(key))
    for batch in batches.values():
        _confirm(network, batch)


def evaluate(network: Network, duties: Sequence[Duty]) -> Exact:
    """The lower bound for each column of the duties. They share a grid, and their boxes end at their top."""
    counts = np.array([len(duty.at) for duty in duties])
    width, starts = int(counts.sum()), (counts.cumsum() - counts).tolist()
    weighted: dict[int, Weighted] = {}
    alpha: dict[int, list[tuple[int, Sparse]]] = defaultdict(list)
    lam: dict[int, list[tuple[int, Sparse]]] = defaultdict(list)
    targets = {
        k: np.zeros((network.layers[k].size, width), np.int64) for k in {d.layer for d in duties if d.sign}
    }
    for start, duty in zip(starts, duties, strict=True):
        if duty.sign:
            targets[duty.layer][duty.at, np.arange(start, start + len(duty.at))] = duty.sign
        for column, each in enumerate(duty.weighted, start):
            weighted[column] = each
            for gathered, given in ((alpha, each.hints.alpha), (lam, each.hints.lam)):
                for layer, sparse in given.items():
                    gathered[layer].append((column, sparse))

    constant, seeds = _sums(network, weighted, width)
    for layer, target in targets.items():
        seeds[layer, Z] = seeds.get((layer, Z), ZERO) + Exact(target)
    boxes = [duty.context.boxes for duty in duties]
    forms = Forms(boxes, counts, constant, seeds, _entries(alpha), _entries(lam))
    return lower_bounds(network, forms, duties[0].grid)


def _sums(network: Network, weighted: dict[int, Weighted], width: int) -> tuple[Exact, Seeds]:
    """The constant and the coefficients of each column's weighted sum."""
    uses = [premise for each in weighted.values() for premise in each.premises]
    if not uses:
        return Exact.zeros(width), {}
    weights = concatenate([weights for each in weighted.values() for weights in each.weights])
    columns = np.repeat(list(weighted), [len(each.premises) for each in weighted.values()])
    table = {premise: number for number, premise in enumerate(dict.fromkeys(uses))}
    used = np.array([table[premise] for premise in uses])
    constant = (weights * Exact.of([premise.constant for premise in table])[used]).scatter(columns, width)

    # One entry for each term of each use. `terms` finds it in the table's premises, laid end to end.
    lengths = np.array([len(premise.places) for premise in table])
    counts = lengths[used]
    terms = np.arange(counts.sum()) + (lengths.cumsum()[used] - counts.cumsum()).repeat(counts)
    values = concatenate([premise.coefficients for premise in table])[terms] * weights.repeat(counts)
    layers, rows, parts = np.concatenate([premise.places for premise in table]).T
    kinds, places = (layers * len(PARTS) + parts)[terms], rows[terms] * width + columns.repeat(counts)
    seeds: Seeds = {}
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():
        (layer, part), chosen = divmod(kind, len(PARTS)), np.flatnonzero(kinds == kind)
        size = network.layers[layer].size
        seeds[layer, part] = values[chosen].scatter(places[chosen], size * width).reshape(size, width)

    known = np.array([(*v, column) for column, each in weighted.items() for v in each.active], np.int64)
    for layer in (layer for layer, part in list(seeds) if part == PHASE and len(known)):
        fixed = np.zeros(seeds[layer, PHASE].num.shape, bool)
        fixed[*known[known[:, 0] == layer, 1:].T] = True
        constant = constant + where(fixed, seeds[layer, PHASE], ZERO).sum()
        seeds[layer, PHASE] = where(fixed, ZERO, seeds[layer, PHASE])
    return constant, seeds


def _entries(hints: dict[int, list[tuple[int, Sparse]]]) -> dict[int, Entries]:
    entries = {}
    for layer, given in hints.items():
        rows = np.concatenate([sparse.at for _, sparse in given])
        cols = np.repeat([column for column, _ in given], [len(sparse.at) for _, sparse in given])
        entries[layer] = (rows, cols), concatenate([sparse.exact() for _, sparse in given])
    return entries


def _confirm(network: Network, batch: Sequence[tuple[int, Duty]]) -> None:
    duties = [duty for _, duty in batch]
    bounds = evaluate(network, duties)
    owner = np.repeat(np.arange(len(duties)), [len(duty.at) for duty in duties])
    signs = np.array([duty.sign for duty in duties])[owner]
    margins = bounds - concatenate([duty.values for duty in duties]) * Exact(signs)
    proved = margins.positive() | ((signs != 0) & ~margins.negative())
    for column in np.flatnonzero(~proved & ~margins.negative()).tolist():
        proved[column] = duties[owner[column]].weighted[0].strict
    if proved.all():
        return

    column = int(proved.argmin())
    (step, duty), (bound,) = batch[owner[column]], bounds[[column]].rationals()
    if duty.sign == 0:
        detail = f"the bound is {approximately(bound)}; it must be positive, or zero with a strict constraint"
        raise InvalidCertificate("leaf.bound", detail, step)
    place = column - int(np.searchsorted(owner, owner[column]))
    relation, (claimed,) = ">=" if duty.sign > 0 else "<=", duty.values[[place]].rationals()
    detail = (
        f"variable {duty.at[place]} of layer {duty.layer} is claimed {relation} {approximately(claimed)}, "
        f"but is only shown {relation} {approximately(duty.sign * bound)}"
    )
    raise InvalidCertificate("lemma.bound", detail, step)
