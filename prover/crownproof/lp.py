"""Decides a domain on which gradient steps have stalled. This is what makes the search complete."""

from collections.abc import Sequence
from math import isfinite

import numpy as np
from flint import fmpq
from torch import Tensor

from crownproof_check.certificate import Leaf, Ray
from crownproof_check.context import Box
from crownproof_check.exact import Array, Exact
from crownproof_check.query import Constraint

from .ascent import Duals
from .doubles import to_rational
from .job import Undecided
from .problem import Problem
from .reduce import reduce
from .relaxation import Relaxation, exact_forms
from .simplex import solve_exactly, solve_floats
from .steps import exact_sparse
from .walk import Region

CLEAR_MARGIN, CLEAR_GAP = 1e-6, 1e-3


def _array(values: Tensor) -> Array:
    return values.double().cpu().numpy()


def _tightest(lower: Tensor, upper: Tensor, known: Sequence[tuple[fmpq, fmpq]]) -> tuple[Array, Array]:
    """The float intervals, exactly, cut down to the known ones. A float end may have overflowed."""
    ends = [
        (max(low, to_rational(a)) if isfinite(a) else low, min(high, to_rational(b)) if isfinite(b) else high)
        for a, b, (low, high) in zip(lower.tolist(), upper.tolist(), known, strict=True)
    ]
    both = np.array(ends, dtype=object).reshape(-1, 2)
    return both[:, 0], both[:, 1]


def solve_in_floats(problem: Problem, region: Region, order: Tensor, goal: int) -> Duals | int | None:
    """Multipliers that may close the domain, the place of a neuron to split, or None if floats fail."""
    clock, atoms = problem.job.clock, problem.members[goal].nonzero()[:, 0]
    if not len(atoms):
        return None
    small, places = reduce(region, region.unstable[0] | (order != 0), atoms, clock)
    inputs, sign = len(small.net.like), order[places].sign().cpu().numpy().astype(np.int64)

    # Rows over (inputs, kept outputs, 1). Then a split neuron's output is replaced by its z or by 0.
    rows = np.zeros((len(places) + len(atoms), inputs + len(places) + 1))
    spans = {0: slice(-inputs, 0), **small.net.spans, small.net.last: slice(len(places), len(rows))}
    for k, layer in enumerate(small.net.layers[1:], 1):
        rows[spans[k], -1] = _array(layer.bias)
        for linear in layer.maps:
            source = spans[linear.source]
            rows[spans[k], inputs + source.start : inputs + source.stop] = _array(linear.weights)
    with np.errstate(all="ignore"):
        for span in small.net.spans.values():
            active = span.start + np.flatnonzero(sign[span] > 0)
            rows += rows[:, inputs + active] @ rows[active]
        rows = np.delete(rows, inputs + np.flatnonzero(sign), axis=1)
        ends = [_array(end[0]) for end in (small.low, small.high, small.lower, small.upper)]
        relaxation = Relaxation(
            rows[: len(sign)], rows[len(sign) :], sign, *ends[:2], *(e[sign == 0] for e in ends[2:])
        )
        solution = solve_floats(relaxation.program(), clock)
    if solution is None:
        return None

    unstable, split = places[order[places] == 0], places[order[places] != 0]
    if solution.point[-1] < 0:
        mu, beta, _ = relaxation.multipliers(solution)
        weights, theta = region.low.new_zeros(1, problem.members.shape[1]), region.slope.clone()
        weights[0, atoms], theta[0, split] = theta.new_tensor(mu), theta.new_tensor(beta)
        theta[0, unstable] = theta.new_tensor(relaxation.alpha(solution))
        return Duals(weights, theta, order.sign().to(theta.dtype)[None])
    point = region.low.new_tensor(solution.point[None, :inputs])
    problem.offer_best(point, problem.violation(region.net.forward(point)[-1], atoms.new_tensor([goal])))
    if len(unstable):
        # A margin near zero may refute strict atoms, or hide a negative one if the relaxation is tight.
        gaps, query = relaxation.gaps(solution), problem.job.rules.query
        strict = any(query.atoms[number].strict for number in problem.goals[goal].atoms())
        if solution.point[-1] > CLEAR_MARGIN or (gaps.max() > CLEAR_GAP and not strict):
            return int(unstable[int(gaps.argmax())])
    return None


def solve_in_rationals(
    problem: Problem, boxes: Sequence[Box], region: Region, order: Tensor, goal: int
) -> Leaf | int:
    """A leaf, or the place of a neuron to split. Raises `Found` if the domain is linear and has a witness."""
    net, clock, query = problem.net, problem.job.clock, problem.job.rules.query
    numbers = [
        n for n in problem.goals[goal].atoms() if query.atoms[n].strict or not query.atoms[n].box_side()
    ]
    atoms = [query.atoms[number] for number in numbers]
    places = (region.unstable[0] | (order != 0)).nonzero()[:, 0]
    unstable, split = places[order[places] == 0], places[order[places] != 0]
    variables = [net.locate(place) for place in unstable.tolist()]
    if not atoms:
        problem.witnesses.offer(problem.witnesses.centre)

    passes = (~net.relu | ((region.slope[0] > 0) & ~region.unstable[0])).cpu().numpy()
    neurons = [Constraint({net.locate(place): fmpq(1)}, fmpq(0), False) for place in places.tolist()]
    by_layer = {k: passes[span] for k, span in net.spans.items()}
    rows = exact_forms(problem.job.rules.network, neurons + atoms, by_layer, variables)
    known = {
        k: list(zip(box.lower.rationals(), box.upper.rationals(), strict=True)) for k, box in enumerate(boxes)
    }
    low, high = _tightest(region.low[0], region.high[0], known[0])
    lower, upper = _tightest(
        region.lower[0, unstable], region.upper[0, unstable], [known[k][i] for k, i in variables]
    )
    sign = order[places].sign().cpu().numpy().astype(np.int64)
    relaxation = Relaxation(rows[: len(neurons)], rows[len(neurons) :], sign, low, high, lower, upper)

    solution = solve_exactly(relaxation.program(), clock)
    refuted, strict = solution.point[-1] < 0, np.array([atom.strict for atom in atoms], dtype=bool)
    if solution.point[-1] == 0 and strict.any():
        solution = solve_exactly(relaxation.program(strict), clock)
        refuted = solution.point[-1] <= 0
    if not refuted:
        problem.witnesses.offer(Exact.of(list(solution.point[: len(net.like)])))
        if not len(unstable):
            raise Undecided("the margin is within the rounding errors")
        return int(unstable[int(relaxation.gaps(solution).argmax())])

    mu, beta, lam = relaxation.multipliers(solution)
    weights = {number: weight for number, weight in zip(numbers, mu, strict=True) if weight}
    depths = (order[split].abs() - 1).tolist()
    hints = {k: {i: value for (j, i), value in zip(variables, lam, strict=True) if j == k} for k in net.spans}
    kind = Ray if all(query.atoms[number].on_inputs for number in weights) else Leaf
    return kind(
        mu=exact_sparse(weights),
        beta=exact_sparse({depth: weight for depth, weight in zip(depths, beta, strict=True) if weight}),
        lam={k: sparse for k, entries in hints.items() if (sparse := exact_sparse(entries))},
    )
