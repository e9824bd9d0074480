"""A walk's slopes and lambdas, as the hints of a certificate."""

from collections.abc import Sequence

from torch import Tensor

from crownproof_check.certificate import Sparse

from .net import Net
from .region import Region
from .steps import sparse_rows
from .walk import Walk

ALPHA_SCALE = 6


def alphas(region: Region, result: Walk, slope: Tensor, rows: Tensor) -> Sequence[dict[int, Sparse]]:
    """The slopes of these rows that the walk used and that differ from the default, by layer."""
    stated = region.unstable & (slope != region.slope)
    stated = (stated if result.on_b is None else stated & (result.on_b == 0))[rows]
    layers = {
        k: sparse_rows(stated[:, span] & (result.nu[k][rows] > 0), slope[rows, span], ALPHA_SCALE)
        for k, span in region.net.spans.items()
        if k in result.nu and region.net.layers[k].relu
    }
    return _by_row(layers, len(rows))


def lambdas(result: Walk, stated: Tensor, net: Net, rows: Tensor, scale: int) -> Sequence[dict[int, Sparse]]:
    """What the walk passed on to the `stated` neurons in these rows, by layer."""
    layers = {k: sparse_rows(stated[rows, span], result.lam[k][rows], scale) for k, span in net.spans.items()}
    return _by_row(layers, len(rows))


def _by_row(layers: dict[int, list[Sparse | None]], count: int) -> list[dict[int, Sparse]]:
    return [{k: sparse for k, column in layers.items() if (sparse := column[row])} for row in range(count)]
