"""Decides a domain in rationals, with the query's balls and the layers' errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isfinite

import numpy as np
from flint import fmpq
from torch import Tensor

from crownproof_check.certificate import Cut, Leaf, Ray, Sparse, Step
from crownproof_check.context import Box
from crownproof_check.exact import Array, Exact, Mask
from crownproof_check.query import Constraint, Query

from .clock import Clock
from .cones import Cone, Optimum, balanced, optimum, within_ball
from .doubles import to_float, to_rational
from .forms import Errors, exact_forms
from .job import Undecidable
from .problem import Problem
from .projection import project_exactly
from .region import Region
from .relaxation import Relaxation
from .simplex import FloatsFailed, solve_exactly
from .steps import exact_sparse, number
from .tree import Ending

TANGENTS, EARLY_TANGENTS = 100, 4  # rounds of them in a linear domain, and in one that can be split
SHORT = 256  # bits
WITHIN_ERRORS = "the margin is within the rounding errors"
NO_FLOAT32 = "the query holds at a real point, but at no float32 point that was tried"
TOUCHING = "the other constraints only touch the l2 ball, at a point that is no witness"
TWO_BALLS = "a leaf weighs only one ball, and tangent planes for another did not settle the domain"


def solve_in_rationals(
    problem: Problem, boxes: Sequence[Box], region: Region, order: Tensor, goal: int
) -> Ending | int:
    """A leaf, or the place of a neuron to split. Raises `Found` if the domain is linear and has a witness."""
    net, network, query = problem.net, problem.job.rules.network, problem.job.rules.query
    numbers = problem.goals[goal].atoms()
    cones = {n: Cone.of(ball, exact=True) for n in numbers if (ball := query.atoms[n].ball)}
    numbers = [n for n in numbers if (a := query.atoms[n]).strict or not (a.box_side() or a.ball)]
    places = (region.unstable[0] | (order != 0)).nonzero()[:, 0]
    unstable, split = places[order[places] == 0], places[order[places] != 0]
    variables = [net.locate(place) for place in unstable.tolist()]
    if not numbers:
        problem.witnesses.offer(problem.witnesses.centre)

    passes = (~net.relu | ((region.slope[0] > 0) & ~region.unstable[0])).cpu().numpy()
    neurons = [Constraint({net.locate(place): fmpq(1)}, fmpq(0), False) for place in places.tolist()]
    floats = [(region.low, region.high), *map(region.ends, net.spans)]
    ends = [_tightest(lower[0], upper[0], box) for (lower, upper), box in zip(floats, boxes, strict=True)]
    forms = neurons + [query.atoms[n] for n in numbers]
    rows, errors = exact_forms(network, forms, {k: passes[s] for k, s in net.spans.items()}, variables, ends)
    lower, upper = (np.array([ends[k][side][i] for k, i in variables], dtype=object) for side in (0, 1))
    sign = order[places].sign().cpu().numpy().astype(np.int64)
    relaxation = Relaxation(rows[: len(neurons)], rows[len(neurons) :], sign, *ends[0], lower, upper)
    strict = np.array([query.atoms[n].strict for n in numbers], dtype=bool)

    domain = _Domain(problem, relaxation, strict, errors, cones)
    if (best := domain.refutation()) is None:
        return int(unstable[domain.loosest])
    mu, beta, lam = domain.relaxation.multipliers(best)
    on_splits = dict(zip((order[split].abs() - 1).tolist(), beta, strict=True))
    hints = {k: {i: value for (j, i), value in zip(variables, lam, strict=True) if j == k} for k in net.spans}
    weights = dict(zip(numbers, mu, strict=False)) | dict(zip(cones, [best.kappa], strict=False))
    tangents = list(
        zip(domain.touched, domain.relaxation.atoms[len(numbers) :], mu[len(numbers) :], strict=True)
    )
    return _ending(query, weights, on_splits, hints, tangents, len(net.like))


def _short(value: fmpq) -> fmpq:
    """A nearest point can have thousands of digits, which the choice of a split does not need."""
    return value if value.q.bit_length() <= SHORT else fmpq((value * 2**SHORT).floor(), 2**SHORT)


def _tightest(lower: Tensor, upper: Tensor, box: Box) -> tuple[Array, Array]:
    """The float intervals, exactly, cut down to the known ones. A float end may have overflowed."""
    known = zip(lower.tolist(), upper.tolist(), box.lower.rationals(), box.upper.rationals(), strict=True)
    ends = [
        (max(low, to_rational(a)) if isfinite(a) else low, min(high, to_rational(b)) if isfinite(b) else high)
        for a, b, low, high in known
    ]
    both = np.array(ends, dtype=object).reshape(-1, 2)
    return both[:, 0], both[:, 1]


@dataclass
class _Domain:
    """The programs know the first ball. Each other joins the atoms, as tangents at the points that it lacks.

    Errors join the inputs, but only once multipliers that ignore them have proved too weak.
    """

    problem: Problem
    relaxation: Relaxation
    strict: Mask  # for each atom
    errors: Errors | None  # while they are ignored
    cones: dict[int, Cone]  # by atom
    touched: tuple[int, ...] = ()  # the ball of each tangent
    loosest: int = 0  # of the unstable neurons, if there is no refutation

    def refutation(self) -> Optimum | None:
        """None if a neuron must be split. Raises `Found`, or `Undecidable` if no split would help."""
        network, inputs = self.problem.job.rules.network, len(self.problem.net.like)
        linear, last, balls = not len(self.relaxation.upper), None, list(self.cones.items())
        first, clock = balls[0][1] if balls else None, self.problem.job.clock
        for _ in range(TANGENTS if linear else EARLY_TANGENTS):
            best = _optimum(self.relaxation, self.strict, first, clock)
            if self.errors and self._refutes(best, fmpq(0)) and not self._refutes(best, self._cost(best)):
                self.relaxation, self.errors = self.relaxation.with_inputs(*self.errors.columns()), None
                best = _optimum(self.relaxation, self.strict, first, clock)
            if self._refutes(best, self._cost(best)):
                return best
            self.problem.witnesses.offer(Exact.of(point := list(best.point[:inputs])))
            outside = [n for n, cone in balls[1:] if cone.g(best.point) > 0]
            touching = [n for n, cone in balls[:1] if cone.norm == 2 and cone.g(best.point) >= 0]
            if point == last or not (outside or touching):
                break
            if outside and last is None and all(cone.norm == 2 for _, cone in balls):
                self._balance(best)
            last, near = point, np.array([to_rational(to_float(x)) for x in point])  # to keep numbers short
            for atom in outside or touching:
                self._add_tangent(atom, near if outside and self.cones[atom].norm == 2 else best.point)

        within = best.point[-1] < self._cost(best) or len(self.relaxation.low) > inputs
        best = best._replace(point=np.array([_short(fmpq(value)) for value in best.point]))
        if linear or (within and not outside and self.relaxation.attained(best)):
            rounding = NO_FLOAT32 if network.piecewise_linear else WITHIN_ERRORS
            raise Undecidable(TWO_BALLS if outside else TOUCHING if touching and not within else rounding)
        self.loosest = int(self.relaxation.gaps(best).argmax())
        return None

    def _balance(self, best: Optimum) -> None:
        """Try the point that is deepest in all the l2 balls. The best tangents touch there."""
        job, inputs = self.problem.job, len(self.problem.net.like)
        cones = [Cone.of(ball, exact=False) for n in self.cones if (ball := job.rules.query.atoms[n].ball)]
        try:
            deepest = balanced(self.relaxation.program().in_floats(), cones, job.clock)[:inputs]
        except FloatsFailed:
            return
        point, roomy = np.array(list(map(to_rational, deepest))), best.point[:inputs]
        ends = [(cone.g(point), cone.g(roomy)) for cone in self.cones.values()]
        if all(inner < 0 for inner, _ in ends):  # the rows may be tight there, and `best` has room in them
            share = min(inner / (inner - outer) for inner, outer in ends if outer > 0) / 2
            self.problem.witnesses.offer(
                Exact.of(list(point + (roomy - point) * to_rational(to_float(share))))
            )
        for atom in list(self.cones)[1:]:
            self._add_tangent(atom, point)

    def _cost(self, best: Optimum) -> fmpq:
        """What the errors that the program ignores take off the bound of its multipliers."""
        if self.errors is None:
            return fmpq(0)
        return self.errors.cost(np.append(self.relaxation.on_z(best), self.relaxation.multipliers(best)[0]))

    def _refutes(self, best: Optimum, cost: fmpq) -> bool:
        bound, on_strict = -best.point[-1] - cost, best.duals[: len(self.strict)][self.strict]
        return bool(bound > 0 or (bound == 0 and (on_strict > 0).any()))

    def _add_tangent(self, atom: int, point: Array) -> None:
        row = self.cones[atom].tangent(point, self.relaxation.atoms.shape[1] - 1)
        self.relaxation = replace(self.relaxation, atoms=np.vstack([self.relaxation.atoms, row]))
        self.strict, self.touched = np.append(self.strict, False), (*self.touched, atom)
        self.errors = self.errors and self.errors.with_exact_form()


def _optimum(relaxation: Relaxation, strict: Mask, cone: Cone | None, clock: Clock) -> Optimum:
    """At a margin of exactly zero, a second program puts it on the strict atoms alone."""
    best = optimum(program := relaxation.program(), cone, solve_exactly, clock)
    if best.point[-1] == 0 and strict.any():
        best = optimum(program := relaxation.program(strict), cone, solve_exactly, clock, margin=0)
        if best.point[-1] == 0:
            return best
    elif best.point[-1] == 0 and (idle := relaxation.idle).any():  # a witness may need room in the other rows
        best = optimum(program := relaxation.program(idle=idle), cone, solve_exactly, clock)
    return within_ball(program, best, cone, project_exactly, clock)


def _ending(
    query: Query, mu: dict[int, fmpq], beta: dict[int, fmpq], lam: dict[int, dict[int, fmpq]],
    tangents: Sequence[tuple[int, Array, fmpq]], inputs: int,
) -> Ending:  # fmt: skip
    """A tangent's weight may go to its ball. But a leaf weighs only one, so each other proves a cut."""
    steps: list[Step] = []
    gamma: dict[int, fmpq] = {}
    for atom in sorted({atom for atom, _, weight in tangents if weight}):
        rows, weights = map(np.array, zip(*[each[1:] for each in tangents if each[0] == atom], strict=True))
        if atom in mu:
            mu[atom] += weights.sum()
            continue
        plane, gamma[atom] = weights @ rows, fmpq(1)
        terms = _nonzero(dict(enumerate(plane[:inputs])))
        steps += [
            Cut(atom, {0: terms} if terms else {}, value=number(-plane[-1])),
            Ray(mu=exact_sparse({atom: weights.sum()}), gamma=exact_sparse({atom: fmpq(1)})),
        ]
    kind = Ray if all(query.atoms[n].on_inputs for n, weight in mu.items() if weight) else Leaf
    hints = {k: sparse for k, entries in lam.items() if (sparse := exact_sparse(entries))}
    leaf = kind(mu=_nonzero(mu), beta=_nonzero(beta), lam=hints, gamma=exact_sparse(gamma))
    return [*steps, leaf] if steps else leaf


def _nonzero(entries: dict[int, fmpq]) -> Sparse | None:
    return exact_sparse({at: value for at, value in entries.items() if value})
