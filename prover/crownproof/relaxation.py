"""One domain's triangle relaxation as a linear program, in floats or exactly.

Its variables are the inputs, the unstable neurons' outputs, and a margin t by which all rows hold.
A negative best margin refutes the domain, and the duals are then the leaf's multipliers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crownproof_check.exact import Array, Exact, Index, Mask, concatenate
from crownproof_check.network import Network
from crownproof_check.query import Constraint, Variable

from .simplex import Program, Solution


@dataclass(frozen=True)
class Relaxation:
    """Each row of `neurons` and `atoms` has coefficients on the variables less t, then a constant.

    `neurons` gives the z of the unstable neurons and of the split ones, whose `sign` is not 0.
    """

    neurons: Array
    atoms: Array
    sign: Index
    low: Array
    high: Array
    lower: Array  # of the unstable neurons
    upper: Array

    @property
    def _slope(self) -> Array:
        return np.asarray(self.upper / (self.upper - self.lower))

    def program(self, margin_on_atoms: Mask | None = None) -> Program:
        """Rows in order: atoms, splits, z <= a, a <= chord. The margin is on all, or on the given atoms."""
        z, split = self.neurons[self.sign == 0], self.sign != 0
        a = np.eye(len(z), z.shape[1], len(self.low), dtype=np.int64).astype(z.dtype)
        chord = self._slope[:, None] * z
        chord[:, -1] -= self._slope * self.lower
        rows = np.concatenate([self.atoms, self.neurons[split] * -self.sign[split, None], z - a, a - chord])
        margin = np.ones(len(rows), dtype=np.int64)
        if margin_on_atoms is not None:
            margin = np.append(margin_on_atoms, np.zeros(len(rows) - len(self.atoms))).astype(np.int64)
        lower, upper = np.append(self.low, self.upper * 0), np.append(self.high, self.upper)
        worst = (abs(rows) @ np.append(np.maximum(abs(lower), abs(upper)), 1)).max(initial=0)
        matrix = np.column_stack([rows[:, :-1], margin.astype(rows.dtype)])
        return Program(matrix, -rows[:, -1], np.append(lower, -worst - 1), np.append(upper, 1))

    def multipliers(self, solution: Solution) -> tuple[Array, Array, Array]:
        """mu for the atoms, beta for the split neurons, and lambda for the unstable ones."""
        ends = np.cumsum([len(self.atoms), np.count_nonzero(self.sign), len(self.upper)])
        mu, beta, below, above = np.split(solution.duals, ends)
        return mu, beta, below - self._slope * above

    def alpha(self, solution: Solution) -> Array:
        """In floats: the lower slopes that come nearest to the duals' lambda."""
        mu, beta, lam = self.multipliers(solution)
        on_z = np.zeros(len(self.sign))
        on_z[self.sign == 0], on_z[self.sign != 0] = lam, -beta * self.sign[self.sign != 0]
        nu = (mu @ self.atoms + on_z @ self.neurons)[len(self.low) : -1]
        return np.where(nu > 0, lam / np.where(nu > 0, nu, 1), 0).clip(0, 1)

    def gaps(self, solution: Solution) -> Array:
        """How far each unstable neuron's output lies above the ReLU of its input."""
        z = self.neurons[self.sign == 0] @ np.append(solution.point[:-1], 1)
        gaps: Array = solution.point[len(self.low) : -1] - np.maximum(z, 0)
        return gaps


def exact_forms(
    network: Network, forms: Sequence[Constraint], passes: dict[int, Mask], unstable: Sequence[Variable]
) -> Array:
    """The forms' rows over (inputs, unstable outputs, 1). `passes` marks the z with a = z, by layer."""
    width = len(forms)
    on_z = [Exact.zeros(layer.size, width) for layer in network.layers]
    on_a = list(on_z)
    for column, form in enumerate(forms):
        for (k, index), coefficient in form.terms.items():
            on_z[k] = on_z[k].replace(([index], [column]), Exact.of([coefficient]))
    constant = Exact.of([form.constant for form in forms])
    for k in range(network.output, 0, -1):
        lam = on_z[k] + on_a[k] * Exact(passes[k][:, None].astype(np.int64))
        constant = constant + (lam * network.layers[k].bias).sum()
        for term in network.layers[k].terms:
            on_a[term.source] = on_a[term.source] + term.backward(lam, network.layers[term.source].size)
    parts = [on_z[0] + on_a[0], *(on_a[k][[index]] for k, index in unstable), constant.reshape(1, -1)]
    return np.array(concatenate(parts).rationals(), dtype=object).reshape(-1, width).T
