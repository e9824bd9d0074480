"""IBP and the CROWN walk, in floats. Leading dimensions are batches, and broadcast."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .balls import Ball, Least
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


@dataclass(frozen=True)
class Walk:
    """The lower bound, and by layer the coefficients that reached a (nu) and were passed on to z (lam)."""

    value: Tensor
    nu: dict[int, Tensor]
    lam: dict[int, Tensor]
    on_b: Tensor | None = None  # the cuts' coefficients on the phase bits
    lines: dict[int, Lines] = field(default_factory=dict)  # of curved layers, if slopes were given
    ball: Least | None = None

    def hidden_nu(self, net: Net) -> Tensor:
        return self._hidden(self.nu, net)

    def hidden_lam(self, net: Net) -> Tensor:
        return self._hidden(self.lam, net)

    def _hidden(self, by_layer: dict[int, Tensor], net: Net) -> Tensor:
        whole = self.value.new_zeros(*self.value.shape, net.hidden)
        for k, span in net.spans.items():
            if k in by_layer:
                whole[..., span] = by_layer[k]
        return whole


class Point(NamedTuple):
    """A point of the relaxation: the input, hidden vectors of z and a, and the last layer's z."""

    x: Tensor
    z: Tensor
    a: Tensor
    last: Tensor


def dot(forms: Tensor, values: Tensor) -> Tensor:
    return (forms @ values.mT)[..., 0] if values.shape[-2] == 1 else (forms * values).sum(-1)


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


def walk(
    region: Region, seeds: Mapping[int, Tensor], slope: Tensor | None = None, shift: Tensor | None = None,
    on_a: Mapping[int, Tensor] | None = None, final: bool = False,
) -> Walk:  # fmt: skip
    """Bound the sum of seeds[k] * z[k] + shift * hidden z + on_a[k] * a[k], with these lower slopes.

    For a curved layer, `slope` says how far each line's slope is from its default. If the walk is
    `final`, those lines are rounded for the certificate.
    """
    net, top, tuned = region.net, max(seeds), slope is not None
    slope = region.slope if slope is None else slope
    value = seeds[top].new_zeros(seeds[top].shape[:-1])
    nu = dict(on_a or {})
    lam: dict[int, Tensor] = {}
    lines: dict[int, Lines] = {}
    for k in range(top, 0, -1):
        layer, parts = net.layers[k], []
        if k in nu and layer.relu:
            span, negative = net.spans[k], nu[k].clamp(max=0)
            value += dot(negative, region.intercept[..., span])
            parts.append(
                ((nu[k] - negative).mul_(slope[..., span])).addcmul_(negative, region.chord[..., span])
            )
        elif k in nu and layer.curve and tuned:
            both = layer.curve.shared(nu[k])
            lines[k] = region.bend(k).lines(layer.curve, both < 0, slope[..., net.spans[k]], final)
            value += (nu[k] * lines[k].offset).sum(-1).to(value.dtype)
            parts.append(both * lines[k].slope.to(both))
        elif k in nu and layer.curve:
            (below, above), negative = region.lines(k), nu[k].clamp(max=0)
            positive = nu[k] - negative
            value += dot(positive, below.offset.to(value)) + dot(negative, above.offset.to(value))
            part = layer.curve.shared(positive) * below.slope.to(value)
            parts.append(part.addcmul_(layer.curve.shared(negative), above.slope.to(value)))
        elif k in nu:
            parts.append(nu[k])
        if k in seeds:
            parts.append(seeds[k])
        if shift is not None and k in net.spans:
            parts.append(shift[..., net.spans[k]])
        if not parts:
            continue
        lam[k] = sum(parts[1:], parts[0])
        value += lam[k] @ layer.bias
        for linear in layer.maps:
            share = linear.backward(lam[k])
            nu[linear.source] = share.add_(nu[linear.source]) if linear.source in nu else share
    if 0 not in nu:
        nu[0] = value.new_zeros(*value.shape, len(net.like))
    if 0 in seeds:
        nu[0] = nu[0] + seeds[0]
    if region.ball:
        least = region.ball.least(nu[0], region.low, region.high)
        return Walk(value + least.value, nu, lam, None, lines, least)
    return Walk(value + dot(nu[0], region.centre) - dot(nu[0].abs(), region.radius), nu, lam, None, lines)


def width_shares(slopes: Tensor, radius: Tensor) -> Tensor:
    """Each input's share of the range of a linear form with these absolute slopes."""
    widths = slopes * radius
    return widths / widths.sum(-1, keepdim=True).clamp(min=1e-30)


def corner(region: Region, result: Walk) -> Tensor:
    """The input at which the walk's linear form is least."""
    if result.ball:
        return result.ball.point
    return torch.addcmul(region.centre, result.nu[0].sign(), region.radius, value=-1)


def relaxed_forward(region: Region, result: Walk, slope: Tensor) -> Point:
    """Run the corner through the lines that the walk chose.

    The values are the bound's derivatives with respect to a coefficient added on each variable.
    """
    net, activations = region.net, [corner(region, result)]
    zs = [activations[0][:, :0]]
    for k, span in net.spans.items():
        zs.append(a := net.layers[k].forward(activations))
        if net.layers[k].relu:
            a = zs[k] * slope[:, span]
            if k in result.nu:
                above = torch.addcmul(region.intercept[:, span], zs[k], region.chord[:, span])
                a = a.lerp_(above, result.nu[k].clamp(max=0).sign_().neg_())
        elif k in result.lines:
            a = (net.curved[k].summed(a * result.lines[k].slope) + result.lines[k].offset).to(a)
        elif k in net.curved:  # it has no bearing on the bound
            a = torch.zeros_like(a)
        activations.append(a)
    hidden = torch.cat(zs, dim=1), torch.cat([zs[0], *activations[1:]], dim=1)
    return Point(activations[0], *hidden, net.layers[-1].forward(activations))
