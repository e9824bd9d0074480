"""By how much a point meets or misses a query."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from flint import fmpq

from crownproof_check.exact import Exact
from crownproof_check.query import Clause, Constraint, Query


class Margin(NamedTuple):
    """Margins sort from worst to best. At zero a strict atom fails, and any other holds."""

    value: fmpq
    holds: bool
    number: int  # of the atom


class Branch(NamedTuple):
    """One way through the disjunctions: its atoms, and the least margin of each kind."""

    atoms: list[int]
    inputs: Margin | None
    outputs: Margin | None  # an atom that mixes inputs and outputs counts here

    @property
    def least(self) -> tuple[fmpq, bool]:
        return min(margin[:2] for margin in (self.inputs, self.outputs) if margin)


def nearest(branch: Branch) -> tuple[object, ...]:
    return branch.least


def in_its_input_set(branch: Branch) -> tuple[object, ...]:
    return (branch.inputs is None or branch.inputs.holds, *branch.least)


def best_branch(
    query: Query, values: Mapping[int, Sequence[fmpq]], rank: Callable[[Branch], tuple[object, ...]]
) -> Branch:
    """A conjunction has its least margin, and a disjunction those of its disjunct of highest rank."""

    def single(number: int) -> Branch:
        atom = query.atoms[number]
        value = margin_of(atom, values)
        margin = Margin(value, value > 0 if atom.strict else value >= 0, number)
        return Branch([number], margin, None) if atom.on_inputs else Branch([number], None, margin)

    def visit(clause: Clause) -> Branch:
        parts = [single(number) for number in clause.atoms]
        parts += [max(map(visit, query.disjunctions[number]), key=rank) for number in clause.disjunctions]
        return Branch(
            [number for part in parts for number in part.atoms],
            min((part.inputs for part in parts if part.inputs), default=None),
            min((part.outputs for part in parts if part.outputs), default=None),
        )

    return visit(query.root)


def margin_of(atom: Constraint, values: Mapping[int, Sequence[fmpq]]) -> fmpq:
    """For an l2 ball it is in squares: the radius's, less the distance's."""
    if ball := atom.ball:
        moves = Exact.of([values[0][index] for index in ball.at.tolist()]) - ball.centre
        return ball.radius**ball.norm - sum((abs(each) ** ball.norm for each in moves.rationals()), fmpq(0))
    return -sum((c * values[layer][index] for (layer, index), c in atom.terms.items()), atom.constant)
