"""Conformal regions for whole trajectories, and plans that keep clear of them."""

from dataclasses import replace

import numpy as np

from ..exact import Exact, Index
from .conformal import check_rank, levels, randomness
from .decimals import listing, near, up
from .evidence import Evidence
from .guarantee import BEFOREHAND, Finding, chance
from .records import Distance, Plan, Regions, Trajectory, distinct, need, number
from .scores import Scores
from .table import Table


def grid(table: Table) -> tuple[list[str], Index]:
    """The steps, and the row of each step and trajectory. Every trajectory has each step once."""
    steps, trajectories = table.groups("step"), table.groups("trajectory")
    owner = np.zeros(len(table), np.int64)
    for place, rows in enumerate(trajectories.values()):
        owner[rows] = place
    with table.faults():
        for step, rows in steps.items():
            counts = np.bincount(owner[rows], minlength=len(trajectories))
            for place in np.flatnonzero(counts != 1)[:1]:
                name = list(trajectories)[place]
                raise ValueError(f"trajectory {name!r} has step {step!r} {counts[place]} times, not once")
    return list(steps), np.array([rows[owner[rows].argsort()] for rows in steps.values()])


def squared_distances(table: Table, these: list[str], those: list[str]) -> Exact:
    need(len(those) in (0, len(these)), "trajectory.shape", "the two points have different dimensions")
    distinct(*these, *those, "trajectory", "step")
    points = table.numbers(these + those)
    gaps = points[: len(these)] - points[len(these) :] if those else points
    return (gaps * gaps).sum()


def _vector(these: list[str], those: list[str]) -> str:
    parts = [" - ".join(map(repr, pair)) for pair in zip(*filter(None, (these, those)), strict=True)]
    return f"the Euclidean length of ({', '.join(parts)})"


def check_trajectory(record: Trajectory | Plan, evidence: Evidence) -> Finding:
    regions = record.regions
    table, (alpha, doubt) = evidence.table(regions.data), levels(regions.alpha, regions.confidence)
    (steps, rows), stated = grid(table), [each.step for each in regions.steps]
    need(stated == steps, "groups", f"the table's steps are {listing(steps)}, not {listing(stated)}")
    samples, shares = rows.shape[1], len(steps) if regions.method == "union" else 1
    need(regions.samples == samples, "samples", f"there are {samples} trajectories, not {regions.samples}")
    check_rank(regions.rank, samples, alpha / shares, doubt / shares)
    for each in regions.steps:
        need(number(each.scale) > 0, "positive", f"the scale of step {each.step!r} must be positive")
        need(number(each.radius or "0") >= 0, "positive", f"the radius of step {each.step!r} is negative")
    _check_radii(regions, Scores(squared_distances(table, regions.predictions, regions.labels)), rows)

    random, assumptions = randomness(doubt, "trajectories")
    event = f"a new trajectory is within the radius of its forecast at all {len(steps)} step(s)"
    how = f"each step at alpha / {shares}" if regions.method == "union" else "by the largest error / scale"
    computed = [f"rank {regions.rank:,} of {samples:,}, {how}"]
    computed.append(f"error = {_vector(regions.predictions, regions.labels)}")
    if regions.method == "joint":
        assumptions.append("The steps' scales were fixed without the calibration trajectories too.")
    for each in regions.steps:
        scale = f", scale {near(number(each.scale))}" if regions.method == "joint" else ""
        computed.append(
            f"step {each.step!r}: radius {up(number(each.radius)) if each.radius else 'inf'}{scale}"
        )
    data = table.describe(["trajectory", "step", *regions.predictions, *regions.labels])
    guarantees, vacuous = [chance(alpha, doubt, event)], any(each.radius is None for each in regions.steps)
    return Finding(
        alpha, doubt, guarantees, random, [*assumptions, BEFOREHAND], computed, [data], [], vacuous
    )


def _check_radii(regions: Regions, squares: Scores, rows: Index) -> None:
    """Enough errors lie inside: step by step, or at once in the largest multiple of the scales that fits."""
    radii = {i: number(each.radius) for i, each in enumerate(regions.steps) if each.radius is not None}
    if regions.method == "joint" and radii:
        scales = [number(each.scale) for each in regions.steps]
        multiple = min(radius / scales[i] for i, radius in radii.items())
        inside = [
            squares[row].compare((multiple * scale) ** 2)[1] for row, scale in zip(rows, scales, strict=True)
        ]
        counts = {"at every step": np.all(inside, axis=0).sum()}
    else:
        counts = {
            f"at step {regions.steps[i].step!r}": squares[rows[i]].compare(radius**2)[1].sum()
            for i, radius in radii.items()
        }
    for where, count in counts.items():
        detail = f"{count} trajectories are within the radius {where}, and the rank is {regions.rank}"
        need(count >= regions.rank, "trajectory.radius", detail)


def check_plan(record: Plan, evidence: Evidence) -> Finding:
    finding, table, constraint = (
        check_trajectory(record, evidence),
        evidence.table(record.plan, "plan"),
        record.constraint,
    )
    steps, regions = table.groups("step"), record.regions.steps
    fits = len(table) == len(regions) and steps.keys() == {each.step for each in regions}
    need(
        fits,
        "plan.steps",
        f"the plan must have one row for each of the steps {listing(r.step for r in regions)}",
    )
    assumptions = [
        "The plan's forecasts come from the calibrated predictor, and its positions are followed exactly.",
        "The agent's motion does not depend on the plan. Nothing is claimed between steps.",
    ]
    if isinstance(constraint, Distance):
        columns, clearance = constraint.positions + constraint.forecasts, number(constraint.clearance)
        fits = len(constraint.positions) == len(constraint.forecasts)
        errors, given = record.regions.predictions, record.regions.labels
        fits &= len(constraint.forecasts) == len(errors) or (len(errors), given) == (1, [])
        need(
            fits, "trajectory.shape", "the plan, its forecasts and the trajectories have different dimensions"
        )
        need(clearance >= 0, "positive", "the clearance is negative")
        values = squared_distances(table, constraint.positions, constraint.forecasts).rationals()
        finding.computed.append(f"distance = {_vector(constraint.positions, constraint.forecasts)}")
        unsafe = f"comes closer than {near(clearance)} to the agent"
    else:
        columns, lipschitz = [constraint.column], number(constraint.lipschitz)
        distinct(constraint.column, "trajectory", "step")
        need(lipschitz >= 0, "positive", "the Lipschitz constant is negative")
        values, unsafe = table.numbers(columns).rationals(), "has c < 0"
        assumptions.append(
            f"Column {constraint.column!r} is a constraint c(plan, forecast), and c changes by at most "
            f"{up(lipschitz)} times the Euclidean distance that its second argument moves."
        )
    for each in regions:
        need(
            each.radius, "plan.margin", f"the region of step {each.step!r} is infinite: too few trajectories"
        )
        radius, value = number(each.radius or ""), values[steps[each.step][0]]
        if isinstance(constraint, Distance):
            holds = value >= (clearance + radius) ** 2
            detail = f"the plan is nearer to the forecast than {near(clearance)} + the radius {near(radius)}"
        else:
            holds = value >= lipschitz * radius
            detail = f"the margin {near(value)} is below {near(lipschitz)} times the radius {near(radius)}"
        need(holds, "plan.margin", f"at step {each.step!r} {detail}")

    guarantees = [
        chance(finding.risk, finding.doubt, f"no plan that passes this check {unsafe} at any step"),
        "That bounds the chance of passing and being unsafe, not of being unsafe given that a plan passed.",
    ]
    data = [*finding.data, table.describe(["step", *columns])]
    return replace(finding, guarantees=guarantees, assumptions=finding.assumptions + assumptions, data=data)
