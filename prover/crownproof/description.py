"""Turns an accepted point into the `Witness` that users see."""

import torch

from crownproof_check.rules import Rules

from .doubles import to_floats, to_fraction, to_rational
from .net import Net, model_layers
from .result import Witness
from .witness import Found, nearest_float32


def describe(rules: Rules, found: Found) -> Witness:
    """The witness for users, and how it fares in float32."""
    inputs, near = found.point.rationals(), nearest_float32(to_floats(found.point))
    is_float32 = inputs == [to_rational(value) for value in near.tolist()]
    holds = False
    if is_float32:
        x = torch.from_numpy(near)
        y = Net(model_layers(rules.network, x)).forward(x)[-1]
        if y.isfinite().all():
            values = {0: inputs, rules.network.output: [to_rational(value) for value in y.tolist()]}
            holds = rules.query.holds(lambda atom: atom.holds(values))
    inputs_, outputs = (tuple(map(to_fraction, part)) for part in (inputs, found.outputs))
    return Witness(inputs_, outputs, is_float32, holds)
