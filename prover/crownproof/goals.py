"""Takes the query's disjunctions apart into goals: conjunctions of atoms, each to be refuted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

from crownproof_check.certificate import Cases
from crownproof_check.query import Clause, Query

from .tree import ProofTree


@dataclass(frozen=True)
class Case:
    """The clauses asserted on a path, and their disjunctions that are yet to be taken apart."""

    clauses: tuple[Clause, ...]
    pending: tuple[int, ...]

    @staticmethod
    def of(query: Query) -> "Case":
        return Case((query.root,), tuple(sorted(query.root.disjunctions)))

    def branches(self, query: Query, disjunction: int) -> list["Case"]:
        rest = tuple(number for number in self.pending if number != disjunction)
        return [
            Case((*self.clauses, disjunct), (*sorted(disjunct.disjunctions), *rest))
            for disjunct in query.disjunctions[disjunction]
        ]

    def atoms(self) -> list[int]:
        return sorted(atom for clause in self.clauses for atom in clause.atoms)

    def goals(self, query: Query) -> Iterator["Case"]:
        """The cases with nothing pending, in the order of `open_goals`."""
        waiting = [self]
        while waiting:
            if (case := waiting.pop()).pending:
                waiting += reversed(case.branches(query, case.pending[0]))
            else:
                yield case

    def open_goals(self, query: Query, tree: ProofTree, node: int) -> list[int]:
        """Write the `cases` steps from this node down, and return the open node of each goal."""
        nodes, waiting = [], [(self, node)]
        while waiting:
            case, node = waiting.pop()
            if case.pending:
                waiting += reversed(case.branch(query, case.pending[0], tree, node))
            else:
                nodes.append(node)
        return nodes

    def branch(self, query: Query, disjunction: int, tree: ProofTree, node: int) -> list[tuple["Case", int]]:
        branches = self.branches(query, disjunction)
        return list(zip(branches, tree.fill(node, [Cases(disjunction)], len(branches)), strict=True))


def count_goals(query: Query, disjunctions: tuple[int, ...] | set[int]) -> int:
    return prod(sum(count_goals(query, d.disjunctions) for d in query.disjunctions[n]) for n in disjunctions)


def shapes_box(query: Query, disjunction: int) -> bool:
    return any(
        any(query.atoms[atom].box_side() for atom in disjunct.atoms)
        or any(shapes_box(query, inner) for inner in disjunct.disjunctions)
        for disjunct in query.disjunctions[disjunction]
    )


def input_set(query: Query) -> Query:
    """The query with its atoms on outputs taken as true. Atoms and disjunctions keep their numbers."""
    disjunctions = list(query.disjunctions)

    def strip(clause: Clause) -> Clause:
        for number in clause.disjunctions:
            disjunctions[number] = [strip(disjunct) for disjunct in query.disjunctions[number]]
        needed = {n for n in clause.disjunctions if all(d.atoms or d.disjunctions for d in disjunctions[n])}
        return Clause({atom for atom in clause.atoms if query.atoms[atom].on_inputs}, needed)

    return replace(query, root=strip(query.root), disjunctions=disjunctions)
