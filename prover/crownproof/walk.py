"""The CROWN walk, in floats. Leading dimensions are batches, and broadcast."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from .balls import Least
from .curves import Lines
from .net import Net
from .region import Region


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
