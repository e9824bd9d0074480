"""Intervals for a net's variables, their relaxations, and IBP. Leading dimensions are batches."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from .balls import Ball
from .curves import Bend, Lines
from .floats import value_grid
from .net import Layer, Net

LOOSE = 1e-3  # of the largest gap in its layer, and of its own range: below either, a line is good enough


@dataclass(frozen=True)
class Region:
    """Intervals for the inputs (low, high) and for the hidden z (lower, upper), and their relaxation."""

    net: Net
    low: Tensor
    high: Tensor
    lower: Tensor
    upper: Tensor
    ball: Ball | None = None  # the inputs lie in it too
    outer: "Region | None" = None  # of one row: the root, if this one was made by splitting its units
    bends: dict[int, Bend] = field(default_factory=dict, init=False)  # as far as they have been needed

    def __getitem__(self, rows: Any) -> "Region":
        """Some of the rows. A tensor of one row is shared by all."""
        return self._picked(lambda part: part if len(part) == 1 else part[rows])

    def for_many_forms(self) -> "Region":
        return self._picked(lambda part: part[:, None])

    def _picked(self, pick: Callable[[Tensor], Tensor]) -> "Region":
        low, high, lower, upper = map(pick, (self.low, self.high, self.lower, self.upper))
        picked = replace(self, low=low, high=high, lower=lower, upper=upper)
        picked.bends.update({k: Bend(*map(pick, bend)) for k, bend in self.bends.items()})
        return picked

    def changed(self, layer: int, lower: Tensor, upper: Tensor) -> "Region":
        """With hidden intervals that differ in this layer alone."""
        region = replace(self, lower=lower, upper=upper)
        region.bends.update({k: bend for k, bend in self.bends.items() if k != layer})
        return region

    def ends(self, k: int) -> tuple[Tensor, Tensor]:
        return self.lower[..., self.net.spans[k]], self.upper[..., self.net.spans[k]]

    def width(self, k: int) -> Tensor:
        return self.ends(k)[1] - self.ends(k)[0]

    def activation(self, k: int) -> tuple[Tensor, Tensor]:
        if k == 0:
            return self.low, self.high
        (lower, upper), layer = self.ends(k), self.net.layers[k]
        return (
            layer.curve.range(lower, upper)
            if layer.curve
            else (layer.activation(lower), layer.activation(upper))
        )

    def bend(self, k: int) -> Bend:
        if k not in self.bends:
            self.bends[k] = Bend.of(self.net.curved[k], *self.ends(k))
        return self.bends[k]

    def lines(self, k: int) -> list[Lines]:
        """A curved layer's default lines: the lower ones, and the upper ones."""
        sides = self.lower.new_tensor([False, True], dtype=torch.bool)
        return self._lines.get(k) or self._lines.setdefault(
            k, [self.bend(k).lines(self.net.curved[k], above, 0, True) for above in sides]
        )

    @cached_property
    def _lines(self) -> dict[int, list[Lines]]:
        return {}

    def turning(self, k: int) -> Tensor:
        """Half the range of a curved layer's derivatives."""
        least, greatest = self.net.curved[k].slopes(*self.ends(k))
        return (greatest - least) / 2

    def gap(self, k: int) -> Tensor:
        """Roughly how far apart a curved layer's lines are."""
        least, greatest = self.activation(k)
        return (self.turning(k) * self.width(k) / 2).minimum(greatest - least)

    def looseness(self, k: int) -> Tensor:
        """From 0 to 1: how much each variable of the layer has to gain from a narrower interval."""
        if k not in self.net.curved:
            return self.undecided[..., self.net.spans[k]]
        gap, (least, greatest) = self.gap(k), self.activation(k)
        share = gap / gap.amax(-1, keepdim=True).clamp(min=1e-30)
        return torch.where((share > LOOSE) & (gap > LOOSE * (greatest - least)), share, 0)

    @cached_property
    def unstable(self) -> Tensor:
        return (self.lower < 0) & (self.upper > 0) & self.net.relu

    @cached_property
    def slope(self) -> Tensor:
        """The lower line's slope when none is given. The checker has the same default."""
        slope = (self.lower + self.upper > 0).to(self.lower.dtype)
        return slope * ~self.net.bent if self.net.curved else slope

    @cached_property
    def undecided(self) -> Tensor:
        """`unstable` as numbers, since arithmetic is much faster than selection."""
        return self.unstable.to(self.lower.dtype)

    @cached_property
    def least_phase(self) -> Tensor:
        return self.slope * (1 - self.undecided)

    @cached_property
    def greatest_phase(self) -> Tensor:
        return self.least_phase + self.undecided

    @cached_property
    def inverse_height(self) -> Tensor:
        return self.undecided / self.upper.clamp(min=1e-30)

    @cached_property
    def inverse_depth(self) -> Tensor:
        return self.undecided / (-self.lower).clamp(min=1e-30)

    @cached_property
    def chord(self) -> Tensor:
        return torch.where(self.unstable, self.upper / (self.upper - self.lower), self.slope)

    @cached_property
    def intercept(self) -> Tensor:
        return torch.where(self.unstable, -self.lower * self.chord, 0)

    @cached_property
    def centre(self) -> Tensor:
        return (self.low + self.high) / 2

    @cached_property
    def radius(self) -> Tensor:
        return (self.high - self.low) / 2


def interval_bounds(region: Region, layer: int) -> tuple[Tensor, Tensor]:
    """IBP: a layer's intervals from those of the layers before it."""
    ends = [region.activation(k) for k in range(layer)]
    target = region.net.layers[layer]
    centre = target.forward([(low + high) / 2 for low, high in ends])
    radius = target.absolute.forward([(high - low) / 2 for low, high in ends]) - target.absolute.bias
    if target.error:
        radius = radius + target.error.forward([high.maximum(-low) for low, high in ends])
    return centre - radius, centre + radius


def layer_grid(layer: Layer, lower: Tensor, upper: Tensor) -> int:
    """The grid for these intervals. A product's smaller operand keeps most of its bits."""
    sizes = torch.maximum(-lower, upper)
    grids = [
        value_grid(float(part.max())) for part in (layer.curve.operands(sizes) if layer.curve else [sizes])
    ]
    return max(min(grids), max(grids) - 6)
