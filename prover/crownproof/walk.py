"""IBP and the CROWN walk, in floats. Leading dimensions are batches, and broadcast."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .net import Net


@dataclass(frozen=True)
class Region:
    """Intervals for the inputs (low, high) and for the hidden z (lower, upper), and their relaxation."""

    net: Net
    low: Tensor
    high: Tensor
    lower: Tensor
    upper: Tensor

    def __getitem__(self, rows: Any) -> "Region":
        """Some of the rows. A tensor of one row is shared by all."""
        parts = (self.low, self.high, self.lower, self.upper)
        return Region(self.net, *(part if len(part) == 1 else part[rows] for part in parts))

    def for_many_forms(self) -> "Region":
        return Region(self.net, *(part[:, None] for part in (self.low, self.high, self.lower, self.upper)))

    def activation(self, layer: int) -> tuple[Tensor, Tensor]:
        if layer == 0:
            return self.low, self.high
        lower, upper = self.lower[..., self.net.spans[layer]], self.upper[..., self.net.spans[layer]]
        return (lower.relu(), upper.relu()) if self.net.layers[layer].relu else (lower, upper)

    @cached_property
    def unstable(self) -> Tensor:
        return (self.lower < 0) & (self.upper > 0) & self.net.relu

    @cached_property
    def slope(self) -> Tensor:
        """The lower line's slope when none is given. The checker has the same default."""
        return (self.lower + self.upper > 0).to(self.lower.dtype)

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
    return centre - radius, centre + radius


def walk(
    region: Region, seeds: Mapping[int, Tensor], slope: Tensor | None = None, shift: Tensor | None = None,
    on_a: Mapping[int, Tensor] | None = None,
) -> Walk:  # fmt: skip
    """Bound the sum of seeds[k] * z[k] + shift * hidden z + on_a[k] * a[k], with these lower slopes."""
    net, top = region.net, max(seeds)
    slope = region.slope if slope is None else slope
    value = seeds[top].new_zeros(seeds[top].shape[:-1])
    nu = dict(on_a or {})
    lam: dict[int, Tensor] = {}
    for k in range(top, 0, -1):
        layer, parts = net.layers[k], []
        if k in nu and layer.relu:
            span, negative = net.spans[k], nu[k].clamp(max=0)
            value += dot(negative, region.intercept[..., span])
            parts.append(
                ((nu[k] - negative).mul_(slope[..., span])).addcmul_(negative, region.chord[..., span])
            )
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
    return Walk(value + dot(nu[0], region.centre) - dot(nu[0].abs(), region.radius), nu, lam)


def width_shares(slopes: Tensor, radius: Tensor) -> Tensor:
    """Each input's share of the range of a linear form with these absolute slopes."""
    widths = slopes * radius
    return widths / widths.sum(-1, keepdim=True).clamp(min=1e-30)


def corner(region: Region, result: Walk) -> Tensor:
    """The input at which the walk's linear form is least."""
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
        activations.append(a)
    hidden = torch.cat(zs, dim=1), torch.cat([zs[0], *activations[1:]], dim=1)
    return Point(activations[0], *hidden, net.layers[-1].forward(activations))
