"""Plots of a statistical record that the checker has accepted, from the data as the checker reads them."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from crownproof_check.exact import Array, Exact
from crownproof_check.statistics import records
from crownproof_check.statistics.decimals import down, near, up
from crownproof_check.statistics.evidence import Evidence
from crownproof_check.statistics.guarantee import Guarantee
from crownproof_check.statistics.records import number
from crownproof_check.statistics.scenario import FIXED, read_program
from crownproof_check.statistics.scores import predictions_of, scores_of
from crownproof_check.statistics.smoothing import winner
from crownproof_check.statistics.trajectories import grid, squared_distances

from ..doubles import to_float, to_floats
from .charts import BLUE, GREY, INK, ORANGE, PALE, Figure, Plot, histogram, rows, shorten, span, tame, ticks

GROUPS, BARS, STEPS = 6, 12, 120  # the most that are drawn
DIGITS = 6


def record_figures(record: records.Single, evidence: Evidence) -> list[Figure]:
    match record:
        case records.Conformal():
            return list(_scores(record, evidence))
        case records.Trajectory():
            return [_errors(record.regions, evidence)]
        case records.Plan():
            return [*_plan(record, evidence), _errors(record.regions, evidence)]
        case records.Scenario():
            return [_constraints(record, evidence)]
        case records.Validation():
            return [_rates(record)]
        case records.Smoothing():
            return [_votes(record)]


def sum_figure(record: records.Combination, guarantee: Guarantee) -> Figure:
    """The terms come from the receipt's line `at worst a + b - c = d`, so no part is checked again."""
    terms, _, total = guarantee.computed[0].removeprefix("at worst ").partition(" = ")
    values = tame([float(term) for term in terms.replace("~", "").replace(" - ", " + -").split(" + ")])
    names = [f"part {place}" for place, part in enumerate(record.parts, 1) if part.weight is not None]
    if len(names) > BARS:
        names, values = (
            [*names[:BARS], "other parts"],
            np.append(values[: BARS + 1], values[BARS + 1 :].sum()),
        )
    sums, limit = list(accumulate(values.tolist())), _float(record.limit)
    plot = rows(["nominal", *names, "at worst"], span(sums, [limit], pad=0.12), "the sum")
    plot.boxes([(sums[i - 1], sums[i], i - 0.3, i + 0.3) for i in range(1, len(sums))], BLUE)
    for row, value in ((0, sums[0]), (len(sums), sums[-1])):
        plot.line(np.array([value]), np.array([float(row)]), INK)
    plot.rule(limit, f"limit {near(number(record.limit), DIGITS)}")
    caption = f"Each term at its worst: {shorten(terms, 200)} = {total}."
    return plot.figure("The sum against its limit", caption)


def _float(text: str | None) -> float:
    return np.nan if text is None else float(tame([to_float(number(text))])[0])


def _floats(values: Exact) -> Array:
    return tame(to_floats(values))


def _scores(record: records.Conformal, evidence: Evidence) -> Iterator[Figure]:
    table = evidence.table(record.data)
    scores = scores_of(record.score, predictions_of(record.score, table, evidence), table)
    with np.errstate(all="ignore"):
        values = tame(_floats(scores.top) / (1 if scores.bottom is None else _floats(scores.bottom)))
    for each in record.thresholds[:GROUPS]:
        chosen = table.groups(record.group)[each.group]
        title = "Calibration scores" + f", group {each.group!r}" * bool(record.group)
        if each.threshold is None:
            plot = histogram(values[chosen], "score", "rows", None)
            yield plot.figure(title, f"{each.samples:,} row(s): too few for a finite threshold.")
            continue
        cut, within = _float(each.threshold), scores[chosen].compare(number(each.threshold))[1]
        plot = histogram(_on_their_sides(values[chosen], within, cut), "score", "rows", cut)
        plot.rule(cut, f"threshold {up(number(each.threshold), DIGITS)}")
        legend = {f"within ({within.sum():,})": BLUE, f"above ({(~within).sum():,})": ORANGE}
        yield plot.figure(
            title, f"The threshold is the score of rank {each.rank:,} of {each.samples:,}.", legend
        )
    if (more := len(record.thresholds) - GROUPS) > 0:
        yield Figure("Other groups", None, f"{more:,} more are not drawn. Their thresholds are listed above.")


def _on_their_sides(values: Array, within: Array, cut: float) -> Array:
    """Rounding must not move a value across the cut."""
    above = cut + max(abs(cut), float(abs(values).max()), 1e-100) * 1e-15
    return np.where(within, np.minimum(values, cut), np.maximum(values, above))


def _by_step(
    names: list[str], series: dict[str, tuple[Array, str]], title: str, unit: str, caption: str
) -> Figure:
    shown = _drawn_steps(len(names))
    top = span([0], *(values for values, _ in series.values()))[1] * 1.06
    marks = [(at, shorten(names[int(at)], 10)) for at, _ in ticks(0, len(names) - 1, whole=True)]
    plot = Plot((-0.5, len(names) - 0.5), (0, top), "step", unit, x_ticks=marks)
    for values, colour in series.values():
        plot.line(shown, values[shown], colour)
    caption += f" {len(shown)} of the {len(names):,} steps are drawn." * (len(shown) < len(names))
    return plot.figure(title, caption, {label: colour for label, (_, colour) in series.items()})


def _drawn_steps(count: int) -> Array:
    return np.linspace(0, count - 1, min(count, STEPS)).round().astype(int)


def _errors(regions: records.Regions, evidence: Evidence) -> Figure:
    table = evidence.table(regions.data)
    names, places = grid(table)
    errors = np.sqrt(_floats(squared_distances(table, regions.predictions, regions.labels)))[places]
    radii = np.array([_float(each.radius) for each in regions.steps])
    series = {
        "largest error": (errors.max(axis=1), GREY),
        "median error": (np.median(errors, axis=1), BLUE),
        "radius": (radii, ORANGE),
    }
    caption = f"The errors of {regions.samples:,} calibration trajectories, and each step's radius."
    caption += f" {np.isnan(radii).sum():,} radii are infinite, and are not drawn." * bool(
        np.isnan(radii).any()
    )
    return _by_step(names, series, "Regions around the forecast", "error", caption)


def _plan(record: records.Plan, evidence: Evidence) -> Iterator[Figure]:
    table, constraint, steps = evidence.table(record.plan), record.constraint, record.regions.steps
    order = [table.groups("step")[each.step][0] for each in steps]
    radii = np.array([_float(each.radius) for each in steps])
    if isinstance(constraint, records.Distance):
        found = np.sqrt(_floats(squared_distances(table, constraint.positions, constraint.forecasts)))
        unit, needed, rule = "distance", radii + _float(constraint.clearance), "the clearance plus the radius"
        if len(constraint.positions) == 2:
            points = _floats(table.numbers(constraint.positions + constraint.forecasts))[:, order]
            yield _map(points, needed, constraint.positions)
    else:
        found = _floats(table.numbers([constraint.column]))[0]
        unit, needed = "constraint", tame(radii * _float(constraint.lipschitz))
        rule = "the Lipschitz constant times the radius"
    series = {"the plan's": (found[order], BLUE), "needed": (needed, ORANGE)}
    caption = f"At each step the plan's {unit} at the forecast is at least {rule}."
    yield _by_step([each.step for each in steps], series, "The plan's room", unit, caption)


def _map(points: Array, reach: Array, axes: list[str]) -> Figure:
    shown = _drawn_steps(len(reach))
    (x, y, u, v), reach = points[:, shown], reach[shown]
    ends = span(x, u - reach, u + reach, pad=0.04), span(y, v - reach, v + reach, pad=0.04)
    plot = Plot(*ends, shorten(axes[0], 24), shorten(axes[1], 24), height=230, equal=True)
    for centre_x, centre_y, radius in zip(u, v, reach, strict=True):
        plot.circle(centre_x, centre_y, radius, PALE)
    plot.line(u, v, ORANGE)
    plot.line(x, y, BLUE)
    caption = "Each position lies outside the disc of its own step. It may lie in those of other steps."
    return plot.figure("The plan", caption, {"plan": BLUE, "forecast": ORANGE, "radius + clearance": PALE})


def _constraints(record: records.Scenario, evidence: Evidence) -> Figure:
    program = read_program(evidence.table(record.data), record.fixed)
    sampled, worst = program.owners != FIXED, np.full(program.samples, -np.inf)
    excess = tame(_floats(program.rows) @ np.array([*map(_float, record.design), -1]))
    np.maximum.at(worst, program.owners[sampled], excess[sampled])
    met = np.ones(program.samples, bool)
    met[list(program.owning(program.excess(list(map(number, record.design))).positive()))] = False
    plot = histogram(_on_their_sides(worst, met, 0), "a · x - b, in the sample's worst row", "samples", 0)
    plot.rule(0, "limit 0")
    legend = {f"met ({met.sum():,})": BLUE, f"discarded ({(~met).sum():,})": ORANGE}
    return plot.figure("Samples at the design", "The design meets a sample if this is at most 0.", legend)


def _rates(record: records.Validation) -> Figure:
    attempts = record.attempts[-BARS:]
    plot = rows(
        [f"attempt {each.name}" if each.name else "trials" for each in attempts], (0, 1), "rate of success"
    )
    for i, each in enumerate(attempts):
        plot.boxes([(0, each.successes / each.trials, i - 0.34, i + 0.34)], PALE)
        plot.boxes([(0, _float(each.rate), i - 0.16, i + 0.16)], BLUE)
    last = attempts[-1]
    caption = f"{last.successes:,} of {last.trials:,} trials succeeded"
    caption += " in the last attempt" * (len(attempts) > 1)
    caption += f", which gives at least {down(number(last.rate), DIGITS)}."
    caption += f" The last {BARS} attempts are drawn." * (len(record.attempts) > BARS)
    return plot.figure("Success rates", caption, {"observed": PALE, "lower bound": BLUE})


def _votes(record: records.Smoothing) -> Figure:
    votes, procedure, total = record.votes, record.procedure, sum(record.votes)
    chosen = winner(procedure.selection if isinstance(procedure, records.Certify) else votes)
    ranked = sorted(range(len(votes)), key=lambda label: (label != chosen, -votes[label]))
    shown = ranked[: BARS // 2]
    plot = rows([f"class {label}" for label in shown], (0, 1), "share of the votes")
    for i, label in enumerate(shown):
        plot.boxes([(0, votes[label] / total, i - 0.3, i + 0.3)] * bool(votes[label]), GREY if i else BLUE)
    if isinstance(procedure, records.Certify) and procedure.radius is not None:
        plot.rule(_float(procedure.probability), f"lower bound {down(number(procedure.probability), DIGITS)}")
    caption = f"Class {chosen} has {votes[chosen]:,} of {total:,} votes."
    if rest := ranked[len(shown) :]:
        caption += f" The {len(rest):,} other class(es) have {sum(votes[label] for label in rest):,}."
    return plot.figure("Votes under noise", caption)
