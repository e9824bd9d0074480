"""Walks the proof tree, whose steps are listed in pre-order, in one process or several."""

import multiprocessing
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import msgspec

from .certificate import Cases, Interval, Lemma, Split, Step, decode_step
from .context import Context
from .duties import Duty, discharge
from .errors import InvalidCertificate
from .rules import Rules


def check_tree(rules: Rules, steps: Sequence[msgspec.Raw], jobs: int) -> Counter[str]:
    """Confirm that the steps refute the query, and count them by kind."""
    ends, kinds = _shape(rules, steps)
    jobs = min(jobs, len(steps)) if "fork" in multiprocessing.get_all_start_methods() else 1
    tree = _Tree(rules, steps, ends, jobs)
    if jobs == 1:
        tree.check_share(0)
    else:
        with ProcessPoolExecutor(
            jobs, multiprocessing.get_context("fork"), _INHERITED.append, (tree,)
        ) as pool:
            list(pool.map(_check_inherited_share, range(jobs)))  # raises if a worker refuses, or dies
    return kinds


def _shape(rules: Rules, steps: Sequence[msgspec.Raw]) -> tuple[Sequence[int], Counter[str]]:
    """Confirm that the steps make exactly one tree, and find where each step's subtree ends."""
    ends, kinds = array("q", [0]) * len(steps), Counter[str]()
    unfinished = [[-1, 1]]  # a step, and how many of its subtrees are still to come
    for number, raw in enumerate(steps):
        if not unfinished:
            raise InvalidCertificate("tree.surplus", "the tree is complete before this step", number)
        step = decode_step(raw, number)
        kinds[str(step.__struct_config__.tag)] += 1
        unfinished.append([number, _subtrees(rules, step, number)])
        while unfinished and unfinished[-1][1] == 0:
            finished, _ = unfinished.pop()
            if unfinished:
                ends[finished] = number + 1
                unfinished[-1][1] -= 1
    if unfinished:
        raise InvalidCertificate("tree.short", "the steps end while a branch is still open", len(steps))
    return ends, kinds


def _subtrees(rules: Rules, step: Step, number: int) -> int:
    if not isinstance(step, Cases):
        return 2 if isinstance(step, Split) else 1 if isinstance(step, Interval | Lemma) else 0
    if step.disjunction >= len(rules.query.disjunctions):
        raise InvalidCertificate("cases.scope", f"there is no disjunction {step.disjunction}", number)
    return len(rules.query.disjunctions[step.disjunction])


@dataclass(frozen=True)
class _Tree:
    rules: Rules
    steps: Sequence[msgspec.Raw]
    ends: Sequence[int]
    jobs: int

    def check_share(self, job: int) -> None:
        discharge(self.rules.network, self.duties(job))

    def duties(self, job: int) -> Iterator[tuple[int, Duty]]:
        """The duties of one job. Runs of steps are dealt to the jobs in turn, so each step has one.

        A job rebuilds the contexts on the paths to its own steps, and skips all other subtrees.
        """
        run = max(1, min(2048, len(self.steps) // (64 * self.jobs)))
        waiting, number = [Context((self.rules.query.root,))], 0
        while waiting:
            context = waiting.pop()
            runs_ahead = (job - number // run) % self.jobs
            if runs_ahead and (number // run + runs_ahead) * run >= self.ends[number]:
                number = self.ends[number]
                continue
            try:
                children, duties = self.rules.apply(decode_step(self.steps[number], number), context)
            except InvalidCertificate as refusal:
                raise InvalidCertificate(refusal.rule, refusal.detail, number) from None
            if not runs_ahead:
                yield from ((number, duty) for duty in duties)
            waiting += reversed(children)
            number += 1


_INHERITED: list[_Tree] = []


def _check_inherited_share(job: int) -> None:
    _INHERITED[-1].check_share(job)
