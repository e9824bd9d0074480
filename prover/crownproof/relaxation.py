"""One domain's triangle relaxation as a linear program, in floats or exactly.

Its variables are the inputs, the unstable neurons' outputs, and a margin t by which all rows hold.
A negative best margin refutes the domain, and the duals are then the leaf's multipliers.
"""

from dataclasses import dataclass, replace

import numpy as np

from crownproof_check.exact import Array, Index, Mask

from .cones import Optimum
from .simplex import Program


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

    @property
    def idle(self) -> Mask:
        """The atoms that say 0 <= 0."""
        return np.asarray((self.atoms == 0).all(axis=1))

    def program(self, margin_on_atoms: Mask | None = None, idle: Mask | None = None) -> Program:
        """Rows in order: atoms, splits, z <= a, a <= chord.

        The margin is on the given atoms, or on all rows but the `idle` atoms.
        """
        z, split = self.neurons[self.sign == 0], self.sign != 0
        a = np.eye(len(z), z.shape[1], len(self.low), dtype=np.int64).astype(z.dtype)
        chord = self._slope[:, None] * z
        chord[:, -1] -= self._slope * self.lower
        rows = np.concatenate([self.atoms, self.neurons[split] * -self.sign[split, None], z - a, a - chord])
        margin = np.ones(len(rows), dtype=np.int64)
        if margin_on_atoms is not None:
            margin = np.append(margin_on_atoms, np.zeros(len(rows) - len(self.atoms))).astype(np.int64)
        if idle is not None:
            margin[: len(idle)] = ~idle
        lower, upper = np.append(self.low, self.upper * 0), np.append(self.high, self.upper)
        worst = (abs(rows) @ np.append(np.maximum(abs(lower), abs(upper)), 1)).max(initial=0)
        matrix = np.column_stack([rows[:, :-1], margin.astype(rows.dtype)])
        return Program(matrix, -rows[:, -1], np.append(lower, -worst - 1), np.append(upper, 1))

    def multipliers(self, solution: Optimum) -> tuple[Array, Array, Array]:
        """mu for the atoms, beta for the split neurons, and lambda for the unstable ones."""
        ends = np.cumsum([len(self.atoms), np.count_nonzero(self.sign), len(self.upper)])
        mu, beta, below, above = np.split(solution.duals, ends)
        return mu, beta, below - self._slope * above

    def on_z(self, solution: Optimum) -> Array:
        """The weight that the multipliers put on each row of `neurons`."""
        _, beta, lam = self.multipliers(solution)
        on_z = np.zeros(len(self.sign), dtype=lam.dtype)
        on_z[self.sign == 0], on_z[self.sign != 0] = lam, -beta * self.sign[self.sign != 0]
        return on_z

    def alpha(self, solution: Optimum) -> Array:
        """In floats: the lower slopes that come nearest to the duals' lambda."""
        mu, _, lam = self.multipliers(solution)
        nu = (mu @ self.atoms + self.on_z(solution) @ self.neurons)[len(self.low) : -1]
        return np.where(nu > 0, lam / np.where(nu > 0, nu, 1), 0).clip(0, 1)

    def gaps(self, solution: Optimum) -> Array:
        """How far each unstable neuron's output lies above the ReLU of its input."""
        z = self.neurons[self.sign == 0] @ np.append(solution.point[:-1], 1)
        gaps: Array = solution.point[len(self.low) : -1] - np.maximum(z, 0)
        return gaps

    def attained(self, solution: Optimum) -> bool:
        """Whether the atoms and the splits also hold at these inputs when each output is its ReLU."""
        point, start = np.append(solution.point[:-1], 1), len(self.low)
        for index, row in enumerate(self.neurons[self.sign == 0], start):
            point[index] = max(row @ point, 0)
        return bool((self.atoms @ point <= 0).all() and (self.neurons @ point * self.sign >= 0).all())

    def with_inputs(self, columns: Array, bounds: Array) -> "Relaxation":
        """With more inputs, each within its bound of 0. `columns` has the neurons' rows, then the atoms'."""
        rows = np.concatenate([self.neurons, self.atoms])
        rows = np.column_stack([rows[:, : len(self.low)], columns, rows[:, len(self.low) :]])
        neurons, atoms = np.split(rows, [len(self.neurons)])
        low, high = np.append(self.low, -bounds), np.append(self.high, bounds)
        return replace(self, neurons=neurons, atoms=atoms, low=low, high=high)
