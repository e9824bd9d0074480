"""Walks the proof tree, whose steps are listed in pre-order. Memory grows only with its depth."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct

from .certificate import Cases, Conflict, Cut, Interval, Lemma, Lines, Split, Step
from .context import Context
from .duties import Duty, discharge
from .errors import InvalidCertificate
from .rules import Rules

SHARED_BOUNDS = 64  # a lemma with this many is divided among all the jobs
_SUBTREES = {Interval: 1, Lemma: 1, Lines: 1, Split: 2, Cut: 2, Conflict: 2}


class _Node(Struct, eq=False):
    """A step, as subtree number `branch` of its parent. It is applied only when its children are needed."""

    number: int
    step: Step
    parent: _Node | list[Context]  # for the first step, its context
    branch: int
    children: list[Context] | None = None


def check_share(rules: Rules, steps: Iterable[Step], job: int = 0, jobs: int = 1) -> Counter[str]:
    """Confirm that the steps make one tree, and that this job's steps are valid. Counts the steps by kind."""
    kinds = Counter[str]()

    def duties() -> Iterator[tuple[int, Duty]]:
        waiting: list[tuple[_Node | list[Context], int]] = [([Context((rules.query.root,))], 0)]
        for number, step in enumerate(steps):
            if not waiting:
                raise InvalidCertificate("tree.surplus", "the tree is complete before this step", number)
            node = _Node(number, step, *waiting.pop())
            kinds[str(step.__struct_config__.tag)] += 1
            for branch in reversed(range(_subtrees(rules, node))):
                waiting.append((node, branch))
            if jobs > 1 and isinstance(step, Lemma) and _bounds(step) >= SHARED_BOUNDS:
                shares = [duty.share(rules.network, job, jobs) for duty in _apply(rules, node)]
                yield from ((number, share) for share in shares if len(share.at))
            elif jobs == 1 or _owner(number, jobs) == job:
                for duty in _apply(rules, node):
                    yield number, duty
        if waiting:
            raise InvalidCertificate("tree.short", "the steps end while a branch is open", kinds.total())

    discharge(rules.network, duties())
    return kinds


def _bounds(step: Lemma) -> int:
    return sum(len(side.at) for side in (step.lower, step.upper) if side)


def _owner(number: int, jobs: int) -> int:
    """Runs of steps are dealt to the jobs in turn. Runs lengthen, so later ones share most of a path."""
    return (number >> max(0, number.bit_length() - jobs.bit_length() - 5)) % jobs


def _subtrees(rules: Rules, node: _Node) -> int:
    if not isinstance(step := node.step, Cases):
        return _SUBTREES.get(type(step), 0)
    if step.disjunction >= len(rules.query.disjunctions):
        raise InvalidCertificate("cases.scope", f"there is no disjunction {step.disjunction}", node.number)
    return len(rules.query.disjunctions[step.disjunction])


def _apply(rules: Rules, node: _Node) -> list[Duty]:
    """The node's duties. Steps of other jobs on its path are applied first, for their contexts."""
    path, above = [node], node.parent
    while isinstance(above, _Node):
        if above.children is None:
            path.append(above)
        above = above.parent if above.children is None else above.children
    for each in reversed(path):
        try:
            each.children, duties = rules.apply(each.step, above[each.branch])
        except InvalidCertificate as refusal:
            raise InvalidCertificate(refusal.rule, refusal.detail, each.number) from None
        each.parent, above = [], each.children  # the path above it can now be freed
    return duties
