"""Cuts in the backward walk (GCP-CROWN): linear constraints on inputs, ReLU outputs and phase bits."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .maps import Dense
from .region import Region
from .walk import Point


@dataclass(frozen=True)
class Weighted:
    """A weighted sum of cuts, with its phase bits replaced by lines in a and z. `on_b` is what they had."""

    constant: Tensor
    on_x: Tensor
    on_a: Tensor
    on_z: Tensor
    on_b: Tensor


@dataclass(frozen=True)
class Cuts:
    """Row by row, constant + inputs @ x + units @ (a, b) <= 0, for the neurons at `places`.

    A cut's name in the certificate is its row. `rate` is the step size of its multiplier gamma, and `loss`
    the slack for each unit of that.
    """

    constant: Tensor
    inputs: Dense
    units: Dense
    rate: Tensor
    loss: Tensor
    places: Tensor | None = None  # in the hidden vector; by default all of it

    def __len__(self) -> int:
        return len(self.constant)

    def __getitem__(self, rows: Tensor) -> "Cuts":
        return Cuts.of(*(part[rows] for part in self._tensors()))

    def __add__(self, other: "Cuts") -> "Cuts":
        return Cuts.of(*map(torch.cat, zip(self._tensors(), other._tensors(), strict=True)))

    @staticmethod
    def of(constant: Tensor, inputs: Tensor, units: Tensor, rate: Tensor, loss: Tensor) -> "Cuts":
        return Cuts(constant, Dense(0, inputs), Dense(0, units), rate, loss)

    def _tensors(self) -> tuple[Tensor, ...]:
        return self.constant, self.inputs.weights, self.units.weights, self.rate, self.loss

    def weigh(self, region: Region, gamma: Tensor) -> Weighted:
        """An unstable neuron has a / u <= b <= 1 + (a - z) / l, and the lesser side is taken.

        That is as good as paying the smaller of the two phases' minima, which the checker does.
        """
        on_a, on_b = self.units.backward(gamma).chunk(2, dim=1)
        if self.places is not None:
            zero = gamma.new_zeros(len(gamma), region.net.hidden)
            on_a, on_b = zero.index_copy(1, self.places, on_a), zero.index_copy(1, self.places, on_b)
        negative = on_b.clamp(max=0)
        positive, on_z = on_b - negative, negative * region.inverse_depth
        known = positive * region.least_phase
        constant = gamma @ self.constant + known.addcmul_(negative, region.greatest_phase).sum(1)
        on_a = torch.addcmul(on_a - on_z, positive, region.inverse_height)
        return Weighted(constant, self.inputs.backward(gamma), on_a, on_z, on_b)

    def violation(self, region: Region, point: Point, on_b: Tensor) -> Tensor:
        """Each cut's left side at the point: the bound's derivative with respect to its multiplier."""
        least = torch.addcmul(region.least_phase, point.a, region.inverse_height)
        greatest = torch.addcmul(region.greatest_phase, point.z - point.a, region.inverse_depth)
        phase = greatest.lerp_(least, on_b.sign().add_(1).mul_(0.5))
        sides = self.units.forward(torch.cat([point.a, phase], dim=1)).add_(self.constant)
        return sides.add_(self.inputs.forward(point.x))

    def at(self, places: Tensor) -> "Cuts":
        return replace(self, places=places)
