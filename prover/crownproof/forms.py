"""Linear forms in a domain, exactly: stable and split neurons are multiplied out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flint import fmpq

from crownproof_check.exact import Array, Exact, Mask, concatenate, maximum
from crownproof_check.network import Error, Network
from crownproof_check.query import Constraint, Variable

Ends = Sequence[tuple[Array, Array]]  # the intervals of each layer


@dataclass(frozen=True)
class Errors:
    """`effects` has a row for each error that reaches a form, and a column for each form."""

    effects: Exact
    bounds: Exact

    def cost(self, weights: Array) -> fmpq:
        """The most that the errors can change this weighted sum of the forms."""
        lam = self.effects @ Exact.of(list(weights)).reshape(-1, 1)
        return (abs(lam) * self.bounds).sum().rationals()[0]

    def with_exact_form(self) -> "Errors":
        return Errors(self.effects.transpose().padded().transpose(), self.bounds)

    def columns(self) -> tuple[Array, Array]:
        """As variables of a program: each form's coefficients, and their bounds."""
        return _objects(self.effects).T, _objects(self.bounds)[:, 0]


def exact_forms(
    network: Network, forms: Sequence[Constraint], passes: dict[int, Mask], unstable: Sequence[Variable],
    ends: Ends,
) -> tuple[Array, Errors | None]:  # fmt: skip
    """The forms' rows over (inputs, unstable outputs, 1). `passes` marks the z with a = z, by layer."""
    width = len(forms)
    if not width:
        return np.empty((0, network.layers[0].size + 1), dtype=object), None
    on_z = [Exact.zeros(layer.size, width) for layer in network.layers]
    on_a, effects, bounds = list(on_z), [], []
    for column, form in enumerate(forms):
        for (k, index), coefficient in form.terms.items():
            on_z[k] = on_z[k].replace(([index], [column]), Exact.of([coefficient]))
    constant = Exact.of([form.constant for form in forms])
    for k in range(network.output, 0, -1):
        layer, lam = network.layers[k], on_z[k] + on_a[k] * Exact(passes[k][:, None].astype(np.int64))
        constant = constant + (lam * layer.bias).sum()
        for term in layer.terms:
            on_a[term.source] = on_a[term.source] + term.backward(lam, network.layers[term.source].size)
        if layer.error:
            bound = _error_bound(network, k, layer.error, ends)
            if (reached := (lam.num != 0).any(axis=1) & bound.positive()[:, 0]).any():
                effects.append(lam[reached])
                bounds.append(bound[reached])
    parts = [on_z[0] + on_a[0], *(on_a[k][[index]] for k, index in unstable), constant.reshape(1, -1)]
    errors = Errors(concatenate(effects), concatenate(bounds)) if effects else None
    return _objects(concatenate(parts)).T, errors


def _error_bound(network: Network, k: int, error: Error, ends: Ends) -> Exact:
    """What the checker charges for each unit of lambda on layer k, in a walk with no grid."""
    bound = error.base
    for term in network.layers[k].terms:
        low, high = network.layers[term.source].range(*(Exact.of(list(end)) for end in ends[term.source]))
        sizes = maximum(abs(low), abs(high)).reshape(-1, 1)
        bound = bound + error.share * term.ceiling.forward(sizes, network.layers[k].size)
    return bound


def _objects(matrix: Exact) -> Array:
    return np.array(matrix.rationals(), dtype=object).reshape(matrix.num.shape)
