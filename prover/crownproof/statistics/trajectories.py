"""Conformal regions for whole trajectories, and plans that keep clear of them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np
from flint import fmpq, fmpz

from crownproof_check.errors import InputError, InvalidCertificate
from crownproof_check.exact import Exact, maximum
from crownproof_check.statistics.decimals import listing, up
from crownproof_check.statistics.evidence import Evidence
from crownproof_check.statistics.records import Distance, Margin, Plan, Region, Regions, Trajectory, number
from crownproof_check.statistics.scores import Scores
from crownproof_check.statistics.table import Table
from crownproof_check.statistics.trajectories import grid, squared_distances

from .claim import HEAD, Claim, NoClaim, checked
from .data import Data, array_of, coordinates, find, in_order, mapping_of, missing, table_of
from .numbers import Number, float_up, level, positive, spell
from .ranks import rank_of, score_of_rank
from .samples import doubt_of, enough

DIGITS = 12


@dataclass(frozen=True)
class Tube(Claim):
    """A ball around the forecast at each step."""

    steps: list[str]  # in order of their values if they are numbers, and otherwise as they first appear
    radii: list[float]  # rounded up
    needed: int  # trajectories that finite radii take

    @property
    def regions(self) -> Regions:
        assert isinstance(self.checked.record, Trajectory)
        return self.checked.record.regions

    @property
    def answer(self) -> str:
        if self.needed > self.regions.samples:
            return f"inf\n{self.needed} trajectories would be enough; there are {self.regions.samples}"
        radii = {each.step: each.radius or "" for each in self.regions.steps}
        return " ".join(up(number(radii[step])) for step in self.steps)


@dataclass(frozen=True)
class SafePlan(Claim):
    @property
    def answer(self) -> str:
        return "passes"


def trajectory(
    data: Data, *, alpha: Number, method: Literal["union", "joint"] = "union",
    scales: Sequence[Number] | None = None, confidence: Number | None = None,
) -> Tube:  # fmt: skip
    """Radii that a new trajectory's errors all stay within, with probability at least 1 - alpha.

    `data` has a row for each trajectory and step. Or it maps "prediction" and "label", or "score", to arrays
    of shape (trajectories, steps) or (trajectories, steps, coordinates). `joint` ranks each trajectory by its
    largest error over that step's scale; the scales must not come from these data.
    """
    if method not in ("union", "joint") or (scales is not None and method != "joint"):
        raise InputError("the method is `union` or `joint`, and only `joint` takes scales")
    risk, doubt, table = (
        level(alpha, "alpha"),
        doubt_of(confidence),
        _with_steps(data, ["trajectory", "step"]),
    )
    if "trajectory" not in table or "step" not in table:
        raise missing(table, "the columns `trajectory` and `step`")
    predictions, labels = _pairs(table, "prediction", "label") or ([find(table, "score") or ""], [])
    if predictions == [""]:
        raise missing(table, "columns such as `prediction_x` and `label_x`, or a column `score`")
    if not labels and (below := np.flatnonzero(table.numbers(predictions).negative())).size:
        raise InputError(
            f"{table.source}: row {table.rows[below[0]]}: a score is a distance, but this is negative"
        )
    (steps, rows), squares = grid(table), squared_distances(table, predictions, labels)
    weights = [fmpq(1)] * len(steps) if scales is None else [positive(each, "a scale") for each in scales]
    if len(weights) != len(steps):
        raise InputError(f"there are {len(weights)} scale(s), but the steps are {listing(steps)}")
    by_step = dict(zip(in_order(steps), weights, strict=True))
    weights = [by_step[step] for step in steps]

    shares = len(steps) if method == "union" else 1
    rank = rank_of(rows.shape[1], risk / shares, doubt / shares)
    if method == "union":
        radii = [_root(score_of_rank(Scores(squares[row]), rank)) for row in rows]
    else:
        worst = reduce(
            maximum, [squares[row] * Exact.of([w**-2]) for row, w in zip(rows, weights, strict=True)]
        )
        radii = [_root(score_of_rank(Scores(worst), rank))] * len(steps)
    radii = [None if radius is None else radius * w for radius, w in zip(radii, weights, strict=True)]
    regions = Regions(
        data=table.digest, alpha=spell(risk), confidence=spell(1 - doubt) if doubt else None, method=method,
        predictions=predictions, labels=labels, samples=rows.shape[1], rank=rank,
        steps=[
            Region(step=step, scale=spell(w), radius=None if radius is None else spell(radius))
            for step, w, radius in zip(steps, weights, radii, strict=True)
        ],
    )  # fmt: skip
    accepted = checked(Trajectory(**HEAD, regions=regions), Evidence([table]))
    floats = dict(zip(steps, map(float_up, radii), strict=True))
    return Tube(
        accepted, list(by_step), [floats[step] for step in by_step], enough(risk / shares, doubt / shares)
    )


def plan(
    data: Data, *, tube: Tube, clearance: Number | None = None, lipschitz: Number | None = None
) -> SafePlan:
    """Show that a plan is safe for every trajectory in the tube. Raises `NoClaim` if it is not.

    `data` has a row for each step. With `clearance`, it has "position" and "forecast" columns, and the plan
    must stay that far from the agent. With `lipschitz`, its "margin" is your own constraint at the forecast.
    """
    if (clearance is None) == (lipschitz is None):
        raise InputError("give either a clearance or a Lipschitz constant")
    table = _with_steps(data, ["step"])
    constraint: Distance | Margin
    if lipschitz is not None:
        constraint = Margin("margin", spell(positive(lipschitz, "the Lipschitz constant", or_zero=True)))
    elif pairs := _pairs(table, "position", "prediction"):
        constraint = Distance(*pairs, spell(positive(clearance or 0, "the clearance", or_zero=True)))
    else:
        raise missing(table, "columns such as `position_x` and `forecast_x`")
    record = Plan(**HEAD, regions=tube.regions, plan=table.digest, constraint=constraint)
    try:
        return SafePlan(checked(record, Evidence([*tube.checked.evidence.tables, table])))
    except InvalidCertificate as refusal:
        if refusal.rule != "plan.margin":
            raise InputError(f"{table.source}: {refusal.detail}") from None
        raise NoClaim(refusal.detail) from None


def _with_steps(data: Data, axes: list[str]) -> Table:
    """Arrays whose first axes count trajectories and steps become rows. Steps are numbered from 1."""
    given = mapping_of(data) or {"score" if len(axes) > 1 else "margin": data}
    if isinstance(data, str | os.PathLike) or "step" in map(str.lower, given):
        return table_of(data)
    arrays = {name: array_of(values, f"column {name!r}") for name, values in given.items()}
    shapes = {array.shape[: len(axes)] for array in arrays.values()}
    if len(shapes) != 1 or len(shape := min(shapes)) < len(axes) or 0 in shape:
        raise InputError(f"the arrays' first axes must agree, and count each {' and '.join(axes)}")
    places = dict(zip(axes, np.indices(shape).reshape(len(axes), -1) + 1, strict=True))
    return table_of(places | {name: a.reshape(-1, *a.shape[len(axes) :]) for name, a in arrays.items()})


def _pairs(table: Table, first: str, second: str) -> tuple[list[str], list[str]] | None:
    these, those = coordinates(table, first), coordinates(table, second)
    if these and those and these.keys() != those.keys():
        raise InputError(
            f"{table.source}: {listing(these.values())} do not pair up with {listing(those.values())}"
        )
    return (list(these.values()), [those[suffix] for suffix in these]) if these and those else None


def _root(square: fmpq | None) -> fmpq | None:
    """A short decimal that is at least the square root."""
    if not square:
        return square
    scale = fmpq(10) ** (DIGITS + 2 - (square.p.bit_length() - square.q.bit_length()) * 3 // 20)
    ceiling = fmpz((square * scale**2).ceil() - 1).isqrt() + 1
    short = up(ceiling / scale, DIGITS)
    return positive(short, "a radius")
