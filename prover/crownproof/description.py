"""Turns an accepted point into the `Witness` that users see."""

from contextlib import suppress
from dataclasses import replace

import torch
from flint import fmpq

from crownproof_check.check import check_witness
from crownproof_check.errors import InputError, InvalidCertificate
from crownproof_check.exact import Exact
from crownproof_check.network import Network
from crownproof_check.rounding import nearest
from crownproof_check.rules import Rules

from .doubles import to_floats, to_fraction, to_rational
from .net import Net, model_layers
from .result import Tensor, Witness
from .witness import Found, nearest_float32

REPLAYED_PRODUCTS = 200_000  # a run bit for bit takes some microseconds for each


def describe(rules: Rules, found: Found) -> Witness:
    """The witness for users, and how it fares in float32."""
    network, query, last = rules.network, rules.query, found.outputs
    if network.arithmetic == "real":
        is_float32, holds = _in_float32(rules, found.point)
        exact, every_order = network.piecewise_linear, False
    else:
        is_float32, holds, exact, every_order = True, True, True, _holds_in_every_order(rules, found.point)
        if every_order:
            last, exact = _float32_results(network, found)
    values = {network.output: last, 0: found.point.rationals()}
    tensors = {
        t.name: Tensor(t.role, t.shape, tuple(to_fraction(values[t.layer][i]) for i in t.at))
        for t in query.tensors
    }
    inputs, outputs = (
        tuple(value for each in tensors.values() if each.role == role for value in each.values)
        for role in ("input", "output")
    )
    return Witness(
        inputs, outputs, is_float32, holds, exact, network.arithmetic, every_order, tensors, query.version
    )


def _in_float32(rules: Rules, point: Exact) -> tuple[bool, bool]:
    """Whether the point is a float32 one, and whether the query holds there when torch runs the model."""
    inputs, near = point.rationals(), nearest_float32(to_floats(point))
    if inputs != [to_rational(value) for value in near.tolist()]:
        return False, False
    x = torch.from_numpy(near)
    y = Net(model_layers(rules.network, x)).forward(x)[-1]
    if not y.isfinite().all():
        return True, False
    values = {0: inputs, rules.network.output: [to_rational(value) for value in y.tolist()]}
    return True, rules.query.holds(lambda atom: atom.holds(values))


def _holds_in_every_order(rules: Rules, point: Exact) -> bool:
    try:
        check_witness(replace(rules.network, replay=None), rules.query, point)
    except InvalidCertificate:
        return False
    return True


def _float32_results(network: Network, found: Found) -> tuple[list[fmpq], bool]:
    """Those of the run from left to right if that is quick, and else floats from within the enclosure."""
    products = sum(len(term.reads) * term.writes.size for layer in network.layers for term in layer.terms)
    if network.replay and products <= REPLAYED_PRODUCTS:
        with suppress(InputError):
            return network.replay(found.point).rationals(), True
    return nearest(Exact.of(found.outputs)).rationals(), False
