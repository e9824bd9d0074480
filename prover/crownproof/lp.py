"""Decides in floats a domain on which gradient steps have stalled."""

import numpy as np
from torch import Tensor

from crownproof_check.exact import Array

from .ascent import Duals
from .cones import Cone, optimum, within_ball
from .interior import project_floats
from .problem import Problem
from .reduce import reduce
from .region import Region
from .relaxation import Relaxation
from .simplex import FloatsFailed, solve_floats

CLEAR_MARGIN, CLEAR_GAP = 1e-6, 1e-3


def _array(values: Tensor) -> Array:
    return values.double().cpu().numpy()


def solve_in_floats(
    problem: Problem, region: Region, order: Tensor, goal: int
) -> tuple[Duals | None, int | None]:
    """Multipliers that may close the domain, and the place of a neuron to split if they do not.

    With neither, rationals must decide.
    """
    clock, atoms = problem.job.clock, problem.members[goal].nonzero()[:, 0]
    if not len(atoms):
        return None, None
    query, ball = problem.job.rules.query, problem.witnesses.ball
    cone = Cone.of(ball, exact=False) if ball else None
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
        try:
            solution = optimum(program := relaxation.program(), cone, solve_floats, clock)
            solution = within_ball(program, solution, cone, project_floats, clock)
        except FloatsFailed:
            return None, None

    unstable, split = places[order[places] == 0], places[order[places] != 0]
    # A margin near zero may refute strict atoms, or hide a negative one if the relaxation is tight.
    gaps, strict = relaxation.gaps(solution), any(query.atoms[n].strict for n in problem.goals[goal].atoms())
    clear = solution.point[-1] > CLEAR_MARGIN or (gaps.max(initial=0) > CLEAR_GAP and not strict)
    place = int(unstable[int(gaps.argmax())]) if clear and len(unstable) else None
    if solution.point[-1] < 0:
        mu, beta, _ = relaxation.multipliers(solution)
        weights, theta = region.low.new_zeros(1, problem.members.shape[1]), region.slope.clone()
        weights[0, atoms], theta[0, split] = theta.new_tensor(mu), theta.new_tensor(beta)
        theta[0, unstable] = theta.new_tensor(relaxation.alpha(solution))
        rounds = problem.job.rules.network.arithmetic != "real"  # then rationals pay as much for errors
        return Duals(weights, theta, order.sign().to(theta.dtype)[None]), place if rounds else None
    point = region.low.new_tensor(solution.point[None, :inputs])
    problem.offer_best(point, problem.violation(region.net.forward(point)[-1], atoms.new_tensor([goal])))
    return None, place
