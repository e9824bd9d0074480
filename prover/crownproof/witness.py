"""Makes candidate counterexamples exact, and keeps only those that the checker's rule accepts."""

from functools import cached_property

import numpy as np
import torch
from flint import fmpq
from torch import Tensor

from crownproof_check.balls import Ball
from crownproof_check.check import check_witness
from crownproof_check.context import Box
from crownproof_check.errors import InvalidCertificate
from crownproof_check.exact import Array, Exact, maximum, minimum, where
from crownproof_check.network import Network
from crownproof_check.operators import from_floats
from crownproof_check.query import Constraint, Query

from .doubles import to_float, to_floats
from .net import Net, model_layers

INWARD = (18, 13, 8)
SMALL = 2**12  # weights: with fewer, every candidate is tried exactly
DOUBT = 2**-36  # of the largest value in a run: how far doubles may err
FLOAT32_MAX = float(np.finfo(np.float32).max)


class Found(Exception):
    """Ends the search: this point satisfies the query."""

    def __init__(self, point: Exact, outputs: list[fmpq]) -> None:
        self.point, self.outputs = point, outputs


def nearest_float32(values: Array) -> Array:
    return np.nan_to_num(values).clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32)


class Witnesses:
    """Each `offer` raises `Found` if the point, or a float32 point beside it, satisfies the query."""

    def __init__(self, network: Network, query: Query, box: Box, ball: Ball | None = None) -> None:
        self.network, self.query, self.box, self.ball = network, query, box, ball
        self.centre = (box.lower + box.upper) * Exact.of([fmpq(1, 2)])
        if ball:  # the point of the box that is nearest to the ball's centre
            self.centre = self._clamped(self.centre.replace(ball.at, ball.centre))
        self._tried: set[bytes] = set()
        self._failed: list[list[fmpq]] = []  # the last few points

    def offer_floats(self, point: Tensor) -> None:
        values = np.nan_to_num(point.double().cpu().numpy())
        if values.tobytes() not in self._tried:
            self._tried = {values.tobytes()}
            self.offer(exact := self._clamped(from_floats(values).offset))
            for bits in INWARD if self.ball else ():  # rounding may have left it just outside
                self.offer(exact + (self.centre - exact) * Exact.of([fmpq(1, 2**bits)]))

    def offer(self, point: Exact) -> None:
        near = nearest_float32(to_floats(point))
        self._test(self._inside(near, strictly=False))
        if any(atom.strict and atom.box_side() for atom in self.query.atoms):
            self._test(self._inside(near, strictly=True))
        if self.ball:  # no float32 of this one is further from the centre than the point is
            values = to_floats(point)
            inward = nearest_float32(to_floats(self.centre))
            away = (near - values) * (values - inward) > 0
            self._test(self._inside(np.where(away, np.nextafter(near, inward), near), strictly=False))
        if self.network.arithmetic == "real":
            self._test(point)

    def _clamped(self, point: Exact) -> Exact:
        return minimum(maximum(point, self.box.lower), self.box.upper)

    def _inside(self, near: Array, strictly: bool) -> Exact:
        """Step each float32 that lies outside the box inward. A side too narrow for one gets its centre."""

        def outside(values: Array) -> tuple[Array, Array]:
            point = from_floats(nearest_float32(values)).offset
            below, above = point - self.box.lower, self.box.upper - point
            return (
                (~below.positive(), ~above.positive()) if strictly else (below.negative(), above.negative())
            )

        below, above = outside(near)
        near = np.nextafter(
            near, np.where(below, FLOAT32_MAX, np.where(above, -FLOAT32_MAX, near)), dtype=np.float32
        )
        return where(np.logical_or(*outside(near)), self.centre, from_floats(near).offset)

    def _test(self, point: Exact) -> None:
        if (inputs := point.rationals()) in self._failed or (self.ball and not self.ball.holds(inputs)):
            return
        if self._failed and self._nets and not any(self._may_hold(net, point) for net in self._nets):
            return
        try:
            outputs = check_witness(self.network, self.query, point)
        except InvalidCertificate:
            self._failed = [*self._failed[-3:], inputs]
            return
        raise Found(point, outputs)

    @cached_property
    def _nets(self) -> list[Net]:
        """A large network in doubles, and in float32 if that is its arithmetic, to screen candidates."""
        terms = [term for layer in self.network.layers for term in layer.terms]
        if sum(term.weights.num.size * term.reads.shape[1] for term in terms) < SMALL:
            return []
        kinds = [torch.float64] + [torch.float32] * (self.network.arithmetic != "real")
        return [Net(model_layers(self.network, torch.empty(0, dtype=kind, device="cpu"))) for kind in kinds]

    def _may_hold(self, net: Net, point: Exact) -> bool:
        zs = net.forward(net.like.new_tensor(inputs := to_floats(point))[None])
        doubt = DOUBT * max(float(z.abs().max()) for z in zs)
        values = {net.last: zs[-1][0].tolist(), 0: inputs.tolist()}

        def nearly(atom: Constraint) -> bool:
            terms = [(to_float(c), values[k][i]) for (k, i), c in atom.terms.items()]
            return not sum(c * value - abs(c) * doubt for c, value in terms) > -to_float(atom.constant)

        return self.query.holds(lambda atom: atom.on_inputs or nearly(atom))
