"""The bounds that steps owe, gathered from all over the tree and evaluated in batches."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from flint import fmpq

from .certificate import Multipliers, Sparse
from .context import Context
from .errors import InvalidCertificate
from .exact import Exact, Index, approximately, concatenate
from .inequality import Entries, Forms, lower_bounds
from .network import Network
from .query import Constraint

BATCH_ENTRIES = 2**16  # columns times the widest layer: enough to hide Python, small enough for the cache
OPEN_BATCHES = 256


class Weighted(NamedTuple):
    total: Constraint  # the weighted sum of constraints, which holds in the context
    hints: Multipliers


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
        seeded = (layer for each in self.weighted for layer, _ in each.total.terms)
        return max([self.layer, *seeded, *(layer for each in self.weighted for layer in each.hints.lam)])


def discharge(network: Network, duties: Iterable[tuple[int, Duty]]) -> None:
    """Confirm every duty, or refuse the certificate. Each comes with the number of its step."""
    batches: dict[tuple[int | None, ...], list[tuple[int, Duty]]] = defaultdict(list)
    widths: dict[tuple[int | None, ...], int] = defaultdict(int)
    capacity = min(max(BATCH_ENTRIES // max(layer.size for layer in network.layers), 32), 2048)
    for step, whole in duties:
        context = whole.context._replace(boxes=whole.context.boxes[: whole.top + 1])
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
    constants: dict[int, fmpq] = {}
    seeds: dict[int, list[tuple[int, int, fmpq]]] = defaultdict(list)
    alpha: dict[int, list[tuple[int, Sparse]]] = defaultdict(list)
    lam: dict[int, list[tuple[int, Sparse]]] = defaultdict(list)
    targets = {
        k: np.zeros((network.layers[k].size, width), np.int64) for k in {d.layer for d in duties if d.sign}
    }
    for start, duty in zip(starts, duties, strict=True):
        if duty.sign:
            targets[duty.layer][duty.at, np.arange(start, start + len(duty.at))] = duty.sign
        for column, (total, hints) in enumerate(duty.weighted, start):
            constants[column] = total.constant
            for (layer, row), coefficient in total.terms.items():
                seeds[layer].append((row, column, coefficient))
            for gathered, given in ((alpha, hints.alpha), (lam, hints.lam)):
                for layer, sparse in given.items():
                    gathered[layer].append((column, sparse))

    dense = {layer: Exact(target) for layer, target in targets.items()}
    for layer, entries in seeds.items():
        rows, cols, values = zip(*entries, strict=True)
        seed = Exact.zeros(network.layers[layer].size, width).replace((rows, cols), Exact.of(values))
        dense[layer] = dense[layer] + seed if layer in dense else seed
    boxes = [duty.context.boxes for duty in duties]
    constant = Exact.zeros(width).replace(list(constants), Exact.of(list(constants.values())))
    forms = Forms(boxes, counts, constant, dense, _entries(alpha), _entries(lam))
    return lower_bounds(network, forms, duties[0].grid)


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
    tie_is_enough = np.array([duty.sign != 0 or duty.weighted[0].total.strict for duty in duties])[owner]
    proved = margins.positive() | (tie_is_enough & ~margins.negative())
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
