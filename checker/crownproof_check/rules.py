"""One function for each kind of step. Each returns its children's contexts and the bounds that it owes.

A step is valid only once `duties.discharge` has confirmed those bounds.
"""

from dataclasses import dataclass

import numpy as np
from flint import fmpq

from .certificate import Cases, Empty, Interval, Leaf, Lemma, Multipliers, Ray, Sparse, Split, Step, rational
from .context import Box, Context
from .duties import Duty, Weighted
from .errors import InvalidCertificate
from .exact import ZERO, Exact, approximately, maximum, minimum
from .network import Network
from .query import Constraint, Query, Variable

Outcome = tuple[list[Context], list[Duty]]
HALF = Exact.of([fmpq(1, 2)])


@dataclass(frozen=True)
class Rules:
    network: Network
    query: Query
    vacuous: bool = False  # the claim is that the input set is empty, so atoms on outputs are barred

    def apply(self, step: Step, context: Context) -> Outcome:
        match step:
            case Interval():
                return [self.interval(step, context)], []
            case Lemma():
                return self.lemma(step, context)
            case Split():
                return self.split(step, context), []
            case Cases():
                return self.cases(step, context), []
            case Leaf():
                return [], [self.leaf(step, context)]
            case Empty():
                self.empty(step, context)
                return [], []

    def interval(self, step: Interval, context: Context) -> Context:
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

    def propagated_box(self, step: Interval, context: Context) -> tuple[Exact, Exact]:
        layer = self.network.layers[step.layer]
        centre, radius = layer.bias, ZERO
        for term in layer.terms:
            box, unit = context.boxes[term.source], self.network.layers[term.source].activation
            low, high = unit(box.lower).reshape(-1, 1), unit(box.upper).reshape(-1, 1)
            centre = centre + term.forward((high + low) * HALF, layer.size)
            radius = radius + term.absolute.forward((high - low) * HALF, layer.size)
        return (centre - radius).reshape(-1).floor(step.grid), (centre + radius).reshape(-1).ceil(step.grid)

    def lemma(self, step: Lemma, context: Context) -> Outcome:
        box, duties = self.box(context, step.layer, 0), []
        for sign, bounds in ((1, step.lower), (-1, step.upper)):
            if bounds is not None:
                self.box(context, step.layer, max(bounds.at))
                at, values = np.array(bounds.at), bounds.exact()
                weighted = [self.weigh(by, context) for by in bounds.by or ()]
                duties.append(Duty(context, step.grid, step.layer, at, sign, values, weighted))
                box = box.above(at, values) if sign > 0 else box.below(at, values)
        return [context.with_box(step.layer, box)], duties

    def split(self, step: Split, context: Context) -> list[Context]:
        box, at = self.box(context, step.layer, step.index), np.array([step.index])
        variable, value = (step.layer, step.index), rational(step.value) / 2**step.scale
        below, above = box.below(at, cut := Exact.of([value])), box.above(at, cut)
        return [
            context.with_box(step.layer, below).with_split(Constraint({variable: fmpq(1)}, -value, False)),
            context.with_box(step.layer, above).with_split(Constraint({variable: fmpq(-1)}, value, True)),
        ]

    def cases(self, step: Cases, context: Context) -> list[Context]:
        if not any(step.disjunction in clause.disjunctions for clause in context.clauses):
            raise InvalidCertificate("cases.scope", f"disjunction {step.disjunction} is not asserted here")
        disjuncts = self.query.disjunctions[step.disjunction]
        return [context._replace(clauses=(*context.clauses, disjunct)) for disjunct in disjuncts]

    def leaf(self, step: Leaf, context: Context) -> Duty:
        self.box(context, 0, 0)
        weighted = self.weigh(step, context, inputs_only=isinstance(step, Ray))
        return Duty(context, step.grid, 0, np.array([0]), 0, ZERO, [weighted])

    def empty(self, step: Empty, context: Context) -> None:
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

    def weigh(self, by: Multipliers, context: Context, inputs_only: bool = False) -> Weighted:
        """The sum of the constraints that `by` names, each times its weight."""
        weighted: list[tuple[fmpq, Constraint]] = []
        for atom, weight in _weights(by.mu):
            if not any(atom in clause.atoms for clause in context.clauses):
                raise InvalidCertificate("mu.scope", f"atom {atom} is not asserted here")
            if (inputs_only or self.vacuous) and not self.query.atoms[atom].on_inputs:
                reason = "a ray" if inputs_only else "a certificate with no point of the input set"
                raise InvalidCertificate("mu.inputs", f"atom {atom} is on the outputs, and this is {reason}")
            weighted.append((weight, self.query.atoms[atom]))
        split = context.last_split
        for depth, weight in sorted(_weights(by.beta), reverse=True):
            while split and split.depth > depth:
                split = split.earlier
            if not split or split.depth != depth:
                raise InvalidCertificate("beta.scope", f"there is no split {depth} on this path")
            weighted.append((weight, split.constraint))

        terms: dict[Variable, fmpq] = {}
        for weight, constraint in weighted:
            for variable, coefficient in constraint.terms.items():
                terms[variable] = terms.get(variable, 0) + weight * coefficient
        self.box(context, *max(terms, default=(0, 0)))  # the last layer; those before it have boxes too
        for layer, hints in (*by.alpha.items(), *by.lam.items()):
            self.box(context, layer, max(hints.at))
        constant = sum((weight * constraint.constant for weight, constraint in weighted), fmpq(0))
        strict = any(weight > 0 and constraint.strict for weight, constraint in weighted)
        return Weighted(Constraint(terms, constant, strict), by)


def _weights(sparse: Sparse | None) -> list[tuple[int, fmpq]]:
    if sparse is None:
        return []
    weights = sparse.exact().rationals()
    if min(weights) < 0:
        raise InvalidCertificate("weight.sign", f"the multiplier {approximately(min(weights))} is negative")
    return list(zip(sparse.at, weights, strict=True))
