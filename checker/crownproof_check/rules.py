"""One function for each kind of step. Each returns its children's contexts and the bounds that it owes.

A step is valid only once `duties.discharge` has confirmed those bounds.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

import numpy as np
from flint import fmpq
from msgspec.structs import replace

from . import certificate as steps
from .balls import Ball
from .certificate import Multipliers, Sparse, joined, rational
from .context import PARTS, PHASE, Box, Context, Premise, Z, place
from .curves import Hull, Line
from .duties import Duty, Weighted
from .errors import InvalidCertificate
from .exact import ONE, ZERO, Exact, Index, approximately, concatenate, maximum, minimum
from .network import Network
from .query import Query

Outcome = tuple[list[Context], list[Duty]]
FIRST = np.array([0])


@dataclass(frozen=True)
class Rules:
    network: Network
    query: Query
    vacuous: bool = False  # the claim is that the input set is empty, so atoms on outputs are barred
    _atoms: dict[int, Premise] = field(default_factory=dict, init=False)

    def apply(self, step: steps.Step, context: Context) -> Outcome:
        match step:
            case steps.Interval():
                return [self.interval(step, context)], []
            case steps.Lemma():
                return self.lemma(step, context)
            case steps.Lines():
                return [self.lines(step, context)], []
            case steps.Split():
                return self.split(step, context), []
            case steps.Cut():
                return self.cut(step, context), []
            case steps.Conflict():
                return self.conflict(step, context), []
            case steps.Cases():
                return self.cases(step, context), []
            case steps.Leaf():
                return [], [self.leaf(step, context)]
            case steps.Empty():
                self.empty(step, context)
                return [], []

    def interval(self, step: steps.Interval, context: Context) -> Context:
        if step.layer > min(len(context.boxes), self.network.output):
            raise InvalidCertificate("interval.order", f"layer {step.layer} is not next to be bounded")
        lower, upper = self.asserted_box(context) if step.layer == 0 else self.propagated_box(step, context)
        if step.layer < len(context.boxes):
            known = context.boxes[step.layer]
            lower, upper = maximum(lower, known.lower), minimum(upper, known.upper)
        return context.with_box(step.layer, Box(lower, upper, step.grid))

    def asserted_box(self, context: Context) -> tuple[Exact, Exact]:
        found: list[tuple[list[fmpq], list[fmpq]]] = [([], []) for _ in range(self.network.layers[0].size)]
        for clause in context.clauses:
            for atom in clause.atoms:
                if side := self.query.atoms[atom].box_side():
                    index, above, bound = side
                    found[index][above].append(bound)
        for index, (lows, highs) in enumerate(found):
            if not lows or not highs:
                raise InvalidCertificate("interval.box", f"the atoms asserted here do not bound X_{index}")
        return Exact.of([max(lows) for lows, _ in found]), Exact.of([min(highs) for _, highs in found])

    def propagated_box(self, step: steps.Interval, context: Context) -> tuple[Exact, Exact]:
        lower, upper = self.network.interval(step.layer, [(box.lower, box.upper) for box in context.boxes])
        return lower.floor(step.grid), upper.ceil(step.grid)

    def lemma(self, step: steps.Lemma, context: Context) -> Outcome:
        box, duties = self.box(context, step.layer, 0), []
        for sign, bounds in ((1, step.lower), (-1, step.upper)):
            if bounds is not None:
                self.box(context, step.layer, max(bounds.at))
                at, values = np.array(bounds.at), bounds.exact()
                weighted = [self.weigh(by, context) for by in bounds.by or ()]
                boxes = self.walked(context, max([step.layer, *[each.top for each in weighted]]))
                duties.append(Duty(boxes, step.grid, step.layer, at, sign, values, weighted))
                box = box.above(at, values) if sign > 0 else box.below(at, values)
        return [context.with_box(step.layer, box)], duties

    def lines(self, step: steps.Lines, context: Context) -> Context:
        box, curve = self.box(context, step.layer, 0), self.network.layers[step.layer].curve
        if curve is None:
            raise InvalidCertificate("lines.curve", f"layer {step.layer} is not curved")
        low, high = curve.range(box.lower, box.upper)
        low, high, level, lines = low.floor(step.grid), high.ceil(step.grid), Exact.zeros(len(low)), []
        for sign, planes, end in ((1, step.lower, low), (-1, step.upper, high)):
            line = Line(level, level, end)
            if planes is not None:
                self.box(context, step.layer, max(planes.at))
                if planes.across is not None and curve.name != "product":
                    raise InvalidCertificate("lines.curve", f"layer {step.layer} is not a product")
                at = np.array(planes.at)
                across = level[at] if planes.across is None else planes.across.exact()
                given = Line(planes.slopes.exact(), across, planes.exact())
                if not (holds := curve.bounded_by(given, sign, at, box.lower, box.upper)).all():
                    side, index = "below" if sign > 0 else "above", at[holds.argmin()]
                    detail = f"the line for variable {index} of layer {step.layer} is not {side} its curve"
                    raise InvalidCertificate("lines.bound", detail)
                line = Line(*(whole.replace(at, part) for whole, part in zip(line, given, strict=True)))
            lines.append(line)
        return context.with_box(step.layer, replace(box, hull=Hull(low, high, *lines)))

    def split(self, step: steps.Split, context: Context) -> list[Context]:
        box, (at, bound, sides) = self.box(context, step.layer, step.index), _sides(step)
        return [
            context.with_box(step.layer, box.below(at, bound)).with_split(*sides[0]),
            context.with_box(step.layer, box.above(at, bound)).with_split(*sides[1]),
        ]

    def cut(self, step: steps.Cut, context: Context) -> list[Context]:
        places, coefficients = [], [Exact.zeros(0)]
        for part, layers in zip(PARTS, (step.z, step.a, step.phase), strict=True):
            for layer, sparse in layers.items():
                places += [(layer, index, part) for index in sparse.at]
                coefficients.append(sparse.exact())
        cut = self.premise(context, places, concatenate(coefficients), -rational(step.value) / 2**step.scale)
        return [context.with_cut(step.name, cut.negated()), context.with_cut(step.name, cut)]

    def conflict(self, step: steps.Conflict, context: Context) -> list[Context]:
        places = [(layer, index, PHASE) for layer, index, _ in step.phases]
        signs = [1 if active else -1 for _, _, active in step.phases]
        cut = self.premise(context, places, Exact(np.array(signs, np.int64)), fmpq(1 - signs.count(1)))
        listed, sides = context, dict[tuple[int, bool], list[int]]()
        for layer, index, active in step.phases:
            listed = listed.with_split(*_sides(steps.Split(layer, index))[2][active])
            sides.setdefault((layer, active), []).append(index)
        for (layer, active), at in sides.items():
            box = listed.boxes[layer]
            listed = listed.with_box(layer, (box.above if active else box.below)(np.array(at), ZERO))
        return [listed, context.with_cut(step.name, cut)]

    def cases(self, step: steps.Cases, context: Context) -> list[Context]:
        if not any(step.disjunction in clause.disjunctions for clause in context.clauses):
            raise InvalidCertificate("cases.scope", f"disjunction {step.disjunction} is not asserted here")
        disjuncts = self.query.disjunctions[step.disjunction]
        return [replace(context, clauses=(*context.clauses, disjunct)) for disjunct in disjuncts]

    def leaf(self, step: steps.Leaf, context: Context) -> Duty:
        self.box(context, 0, 0)
        weighted = self.weigh(step, context, inputs_only=isinstance(step, steps.Ray))
        return Duty(self.walked(context, weighted.top), step.grid, 0, FIRST, 0, ZERO, [weighted])

    def empty(self, step: steps.Empty, context: Context) -> None:
        box = self.box(context, step.layer, step.index)
        (low,), (high,) = box.lower[[step.index]].rationals(), box.upper[[step.index]].rationals()
        if not low > high:
            detail = f"[{approximately(low)}, {approximately(high)}] is not empty"
            raise InvalidCertificate("empty.crossed", detail)

    # Side conditions that several steps share

    def box(self, context: Context, layer: int, index: int) -> Box:
        if layer >= len(context.boxes):
            raise InvalidCertificate("variable.bounded", f"layer {layer} has no intervals here")
        if index >= self.network.layers[layer].size:
            raise InvalidCertificate("variable.exists", f"layer {layer} has no variable {index}")
        return context.boxes[layer]

    def walked(self, context: Context, top: int) -> tuple[Box, ...]:
        """The boxes for a walk from this layer."""
        for k in self.network.curved:
            if k < top and context.boxes[k].hull is None:
                raise InvalidCertificate("lines.missing", f"the curved layer {k} has no lines here")
        return context.boxes[: 1 + top]

    def premise(
        self, context: Context, places: list[tuple[int, int, int]], coefficients: Exact, constant: fmpq
    ) -> Premise:
        for layer, index, part in places:
            self.box(context, layer, index)
            if part != Z and not self.network.layers[layer].relu:
                raise InvalidCertificate("cut.relu", f"layer {layer} is not a ReLU layer")
        top = max(places, default=(0,))[0]
        return Premise(
            np.array([place(*each) for each in places], np.int64), coefficients, constant, False, top
        )

    def weigh(self, by: Multipliers, context: Context, inputs_only: bool = False) -> Weighted:
        """The premises that `by` names, with their weights."""
        premises = [self.atom(atom, context, inputs_only) for atom in by.mu.at] if by.mu else []
        if by.beta:
            count = context.last_split.depth + 1 if context.last_split else 0
            if max(by.beta.at) >= count:
                raise InvalidCertificate("beta.scope", f"there is no split {max(by.beta.at)} on this path")
            latest = list(islice(context.splits(), count - min(by.beta.at)))
            premises += [latest[count - 1 - depth].premise for depth in by.beta.at]
        if by.gamma:
            if unknown := [name for name in by.gamma.at if name not in context.cuts]:
                raise InvalidCertificate("gamma.scope", f"there is no cut {unknown[0]} here")
            premises += [context.cuts[name] for name in by.gamma.at]
        weights = [sparse for sparse in (by.mu, by.beta, by.gamma) if sparse]
        if any(map(Sparse.negative, weights)):
            least = min(joined(weights).rationals())
            raise InvalidCertificate("weight.sign", f"the multiplier {approximately(least)} is negative")

        self.box(context, top := max((premise.top for premise in premises), default=0), 0)
        for layer, hints in (*by.alpha.items(), *by.lam.items()):
            self.box(context, layer, max(hints.at))
        active = [split.active for split in context.splits() if split.active is not None] if by.gamma else []
        return Weighted(
            premises, weights, active, by, max([top, *by.lam]), self.ball(by.mu) if by.mu else None
        )

    def ball(self, mu: Sparse) -> tuple[Ball, fmpq] | None:
        """The ball that has a positive weight, if one has."""
        named = [(self.query.atoms[atom].ball, value) for atom, value in zip(mu.at, mu.values, strict=True)]
        balls = [
            (ball, weight) for ball, value in named if ball and (weight := rational(value) / 2**mu.scale)
        ]
        if len(balls) > 1:
            raise InvalidCertificate("mu.ball", "more than one ball has a weight")
        return balls[0] if balls else None

    def atom(self, number: int, context: Context, inputs_only: bool) -> Premise:
        if not any(number in clause.atoms for clause in context.clauses):
            raise InvalidCertificate("mu.scope", f"atom {number} is not asserted here")
        if (inputs_only or self.vacuous) and not self.query.atoms[number].on_inputs:
            reason = "a ray" if inputs_only else "a certificate with no point of the input set"
            raise InvalidCertificate("mu.inputs", f"atom {number} is on the outputs, and this is {reason}")
        if number not in self._atoms:
            self._atoms[number] = Premise.of(self.query.atoms[number])
        return self._atoms[number]


@lru_cache(2**12)
def _sides(step: steps.Split) -> tuple[Index, Exact, list[tuple[Premise, int | None]]]:
    """The index, the value t, and what z - t <= 0 and t - z < 0 each add to a path."""
    value, variable = rational(step.value) / 2**step.scale, (step.layer, step.index)
    below = Premise(np.array([place(*variable, Z)]), ONE, -value, False, step.layer)
    bit = place(*variable, PHASE) if value >= 0 else None
    return np.array([step.index]), Exact.of([value]), [(below, None), (below.negated(), bit)]
