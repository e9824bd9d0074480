"""A second checker, written from certs/SPEC.md alone, on `Fraction` and plain loops.

It borrows the package's readers for the model and the query, with their run from left to right, and none of
its rules or arithmetic. It does not enforce the limits on sizes.
"""

import gzip
import json
import math
import re
import zlib
from collections import Counter, defaultdict
from copy import copy
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
from flint import fmpq

from crownproof_check.exact import Exact
from crownproof_check.problem import read_problem
from naive_curves import Curve, clamp, partner


class Refused(Exception):
    """The one argument is the name of the broken condition."""


def need(holds, condition):
    if not holds:
        raise Refused(condition)


def floor(grid, value):
    return value if grid is None else Fraction(math.floor(value * 2**grid), 2**grid)


def ceil(grid, value):
    return -floor(grid, -value)


def bits(digits, size):
    return max(0, digits - 1 - size.numerator.bit_length() + size.denominator.bit_length())


# Sections 2 and 3: the network and the query


class Term(NamedTuple):
    source: int
    weights: list
    reads: list
    writes: list

    def products(self, weights):
        """Each (variable written, weight, output read), leaving out padding."""
        for row, variables in zip(weights, self.writes, strict=True):
            for weight, outputs in zip(row, self.reads, strict=True):
                for variable, output in zip(variables, outputs, strict=True):
                    if output >= 0:
                        yield variable, weight, output

    def ceiling(self, sizes):
        """The term with the ceiling of W, applied to the sizes of its source's outputs."""
        grid = bits(24, max(sum(map(abs, row)) for row in self.weights))
        total = defaultdict(Fraction)
        for variable, weight, output in self.products(self.weights):
            total[variable] += ceil(grid, abs(weight)) * sizes[output]
        return total


class Layer(NamedTuple):
    bias: list
    relu: bool
    terms: list
    curve: Curve | None = None
    error: list | None = None  # (share, base) for each variable

    def f(self, z):
        return max(z, Fraction(0)) if self.relu else z

    def outputs(self, z):
        return [self.curve.f(*pair) for pair in paired(z)] if self.curve else list(map(self.f, z))

    def ranges(self, sides):
        if not self.curve:
            return [(self.f(low), self.f(high)) for low, high in sides]
        need(all(self.curve.defined(*side) for side in sides), "curve.domain")
        return [self.curve.range(*pair) for pair in paired(sides)]

    def errors(self, sizes, grid=None):
        """The bound on each |e|, rounded as in step 7 of the walk. `sizes` has each source's m."""
        fine = None if grid is None else grid + 16
        sums = [term.ceiling(sizes[term.source]) for term in self.terms if self.error]
        return [
            ceil(fine, base) + sum(ceil(fine, share * ceil(grid, y[i])) for y in sums)
            for i, (share, base) in enumerate(self.error or [(0, Fraction(0))] * len(self.bias))
        ]

    def linear(self, outputs, change=lambda weight: weight):
        total = [Fraction(0)] * len(self.bias)
        for term in self.terms:
            for variable, weight, output in term.products(term.weights):
                total[variable] += change(weight) * outputs[term.source][output]
        return total


def paired(values):
    """Each variable's value with its partner's, which matters only to a product."""
    return [(value, values[partner(i, len(values))]) for i, value in enumerate(values)]


def magnitudes(ranges):
    return [max(map(abs, ends)) for ends in ranges]


class Ball(NamedTuple):
    p: int
    centre: dict  # by input
    radius: Fraction

    def g(self, point):
        return sum(abs(point[i] - c) ** self.p for i, c in self.centre.items()) - self.radius**self.p

    def moved(self, grid):
        growth = 0 if grid is None else Fraction(len(self.centre), 2**grid)
        return Ball(self.p, {i: floor(grid, c) for i, c in self.centre.items()}, self.radius + growth)

    def least(self, kappa, i, low, high, slope):
        c = self.centre[i]
        if self.p == 1:
            z = low if slope > kappa else high if slope < -kappa else clamp(c, low, high)
        elif slope + 2 * kappa * (low - c) > 0:
            z = low
        else:
            z = high if slope + 2 * kappa * (high - c) < 0 else c - slope / (2 * kappa)
        return slope * z + kappa * abs(z - c) ** self.p


class Clause(NamedTuple):
    atoms: set
    disjunctions: set


class Constraint(NamedTuple):
    """Each dict maps (layer, index) to a coefficient: on z, and for a cut also on a and on b."""

    terms: dict
    constant: Fraction
    strict: bool
    outputs: dict = {}  # noqa: RUF012
    bits: dict = {}  # noqa: RUF012
    ball: Ball | None = None

    def layers(self):
        return [layer for layer, _ in [*self.terms, *self.outputs, *self.bits]]

    def negated(self):
        terms, outputs, bits = ({v: -c for v, c in d.items()} for d in (self.terms, self.outputs, self.bits))
        return Constraint(terms, -self.constant, not self.strict, outputs, bits)

    def mentions_output(self):
        return any(layer > 0 for layer, _ in self.terms)

    def holds(self, boxes):
        """Throughout these intervals, of which those of layer 0 are points."""
        g = self.constant + sum(max(c * z for z in boxes[k][i]) for (k, i), c in self.terms.items())
        if self.ball:
            g = self.ball.g([low for low, _ in boxes[0]])
        return g < 0 if self.strict else g <= 0


def fraction(rational):
    return Fraction(int(rational.p), int(rational.q))


def fractions(array):
    return list(map(fraction, array.rationals()))


def copy_layer(layer):
    terms = []
    for term in layer.terms:
        flat, width = fractions(term.weights), term.weights.num.shape[1]
        rows = [flat[start : start + width] for start in range(0, len(flat), width)]
        terms.append(Term(term.source, rows, term.reads.tolist(), term.writes.tolist()))
    curve = layer.curve and Curve(layer.curve.name, layer.curve.exponent)
    error = layer.error and list(zip(fractions(layer.error.share), fractions(layer.error.base), strict=True))
    return Layer(fractions(layer.bias), layer.relu, terms, curve, error)


def copy_atom(atom):
    if ball := atom.ball:
        centre = dict(zip(ball.at.tolist(), fractions(ball.centre), strict=True))
        return Constraint({}, Fraction(0), False, ball=Ball(ball.norm, centre, fraction(ball.radius)))
    return Constraint({v: fraction(c) for v, c in atom.terms.items()}, fraction(atom.constant), atom.strict)


class Problem:
    def __init__(self, network, query, arithmetic=None):
        network, query = read_problem(query, network, arithmetic)
        self.digests = {"network": network.digest, "external": network.external, "query": query.digest}
        self.digests["others"] = network.others
        self.arithmetic, self.replay = network.arithmetic, network.replay
        self.layers = [copy_layer(layer) for layer in network.layers]
        self.root, self.disjunctions, self.outputs = query.root, query.disjunctions, query.outputs
        self.atoms = [copy_atom(atom) for atom in query.atoms]

    def evaluate(self, point, error=lambda bound: 0):
        """Each layer's z. `error` chooses each e, given the bound on its size."""
        z, a = [point], [point]
        for layer in self.layers[1:]:
            errors = map(error, layer.errors([list(map(abs, each)) for each in a]))
            z.append(list(map(sum, zip(layer.bias, layer.linear(a), errors, strict=True))))
            a.append(layer.outputs(z[-1]))
        return z

    def enclosure(self, point):
        context = Context(self, (), boxes=(Box(tuple((x, x) for x in point), None),))
        for k in range(1, len(self.layers)):
            (context,) = context.interval({"layer": k})
        return [box.sides for box in context.boxes]

    def run(self, point):
        """The first and last layers of the run from left to right, as intervals."""
        last = fractions(self.replay(Exact.of([fmpq(x.numerator, x.denominator) for x in point])))
        return {0: [(x, x) for x in point], len(self.layers) - 1: [(y, y) for y in last]}

    def is_witness(self, point):
        for way in (self.enclosure, self.run) if self.replay else (self.enclosure,):
            try:
                boxes = way(point)
            except Exception:  # an overflow or a division by zero shows nothing
                if not self.replay:
                    raise
                continue
            if self.holds(self.root, lambda atom, boxes=boxes: atom.holds(boxes)):
                return True
        return False

    def beyond(self, lower, upper):
        """The problem that the steps of a claim `bounds` refute."""

        def kept(clause):
            return Clause(
                {n for n in clause.atoms if not self.atoms[n].mentions_output()}, clause.disjunctions
            )

        other = copy(self)
        other.atoms = list(self.atoms)
        for y, low, high in zip(self.outputs, lower, upper, strict=False):
            other.atoms += [Constraint({y: 1}, -low, True), Constraint({y: -1}, high, True)]
        sides = [Clause({n}, set()) for n in range(len(self.atoms), len(other.atoms))]
        other.disjunctions = [*(list(map(kept, parts)) for parts in self.disjunctions), sides]
        other.root = Clause(kept(self.root).atoms, {*self.root.disjunctions, len(self.disjunctions)})
        return other

    def holds(self, clause, judge):
        return all(judge(self.atoms[n]) for n in clause.atoms) and all(
            any(self.holds(part, judge) for part in self.disjunctions[n]) for n in clause.disjunctions
        )


# Section 4: the document


def natural(most):
    return lambda value: type(value) is int and 0 <= value <= most


def text(pattern):
    return lambda value: type(value) is str and len(value) <= 10**6 and bool(re.fullmatch(pattern, value))


def is_number(value):
    return abs(value) < 2**53 if type(value) is int else text("-?[0-9]+(/[1-9][0-9]*)?")(value)


def nullable(is_value):
    return lambda value: value is None or is_value(value)


def list_of(is_item):
    return lambda value: type(value) is list and all(map(is_item, value))


def map_of(is_key, is_item):
    return lambda value: type(value) is dict and all(is_key(k) and is_item(v) for k, v in value.items())


def record(required, optional, also=lambda value: True):
    fields = required | optional
    return lambda value: (
        type(value) is dict
        and required.keys() <= value.keys() <= fields.keys()
        and all(fields[name](item) for name, item in value.items())
        and also(value)
    )


def is_phase(value):
    return (
        type(value) is list and len(value) == 3 and all(map(is_index, value[:2])) and type(value[2]) is bool
    )


def lines_up(sparse):
    at, lists = sparse["at"], [sparse["values"], sparse.get("by")]
    lists += [sparse[name]["values"] for name in ("slopes", "across") if sparse.get(name)]
    return 0 < len(at) == len(set(at)) and all(each is None or len(each) == len(at) for each in lists)


is_index, is_exponent, is_digest = natural(2**53 - 1), natural(1200), text("[0-9a-f]{64}")
SCALE, GRID = {"scale": is_exponent}, {"grid": nullable(is_exponent)}
VALUES, AT = {"values": list_of(is_number)}, {"at": list_of(is_index)}
LAYER, INDEX = {"layer": is_index}, {"index": is_index}
is_sparse = record(AT | VALUES, SCALE, lines_up)
is_hints = map_of(lambda key: text("0|[1-9][0-9]{0,15}")(key) and is_index(int(key)), is_sparse)
WEIGHTS, CUT_PARTS = ("mu", "beta", "gamma"), ("z", "a", "phase")
MULTIPLIERS = dict.fromkeys(WEIGHTS, nullable(is_sparse)) | {"alpha": is_hints, "lambda": is_hints}
is_bounds = nullable(
    record(AT | VALUES, SCALE | {"by": nullable(list_of(record({}, MULTIPLIERS)))}, lines_up)
)
is_numbers = record(VALUES, SCALE)
is_planes = nullable(
    record(AT | VALUES | {"slopes": is_numbers}, SCALE | {"across": nullable(is_numbers)}, lines_up)
)
STEPS = {
    "interval": (LAYER, GRID),
    "lines": (LAYER, GRID | {"lower": is_planes, "upper": is_planes}),
    "lemma": (LAYER, GRID | {"lower": is_bounds, "upper": is_bounds}),
    "split": (LAYER | INDEX, SCALE | {"value": is_number}),
    "cut": ({"name": is_index}, dict.fromkeys(CUT_PARTS, is_hints) | SCALE | {"value": is_number}),
    "conflict": ({"name": is_index, "phases": list_of(is_phase)}, {}),
    "cases": ({"disjunction": is_index}, {}),
    "leaf": ({}, MULTIPLIERS | GRID),
    "ray": ({}, MULTIPLIERS | GRID),
    "empty": (LAYER | INDEX, {}),
}


def is_step(value):
    return any(
        record({"step": text(kind)} | required, optional)(value)
        for kind, (required, optional) in STEPS.items()
    )


is_certificate = record(
    {
        "format": text("crownproof"),
        "version": lambda value: type(value) is int and value == 1,
        "claim": text("sat|unsat|bounds"),
        "network": is_digest,
        "query": is_digest,
        "steps": list_of(is_step),
    },
    dict.fromkeys(["external", "others"], map_of(lambda name: True, is_digest))
    | dict.fromkeys(["point", "lower", "upper"], nullable(is_numbers))
    | {"arithmetic": text("real|float32")},
    lambda value: value["claim"] != "sat" or (value.get("point") is not None and not value["steps"]),
)


def read_json(path):
    data = Path(path).read_bytes()
    try:
        return json.loads((gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).decode())
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise Refused("format") from error


def numbers(owner):
    return [Fraction(value) / 2 ** owner.get("scale", 0) for value in owner["values"]]


def entries(sparse):
    return {} if sparse is None else dict(zip(sparse["at"], numbers(sparse), strict=True))


def is_float32(value):
    return abs(value) <= np.finfo(np.float32).max.item() and np.float32(float(value)).item() == value


def hints(multipliers, name):
    return {int(layer): entries(sparse) for layer, sparse in multipliers.get(name, {}).items()}


# Section 6: rounded weights, and the choices of the walk


def rounded(values, digits, size, curved):
    """The values on grid bits(digits, size), and their error."""
    entries = [value for row in values for value in row]
    if curved and (not any(entries) or (len(entries) == 1 and entries[0].denominator == 1)):
        return values, Fraction(0)
    grid = bits(digits, size)
    error = Fraction(1, 2 ** (grid + 1))
    return [[floor(grid, value + error) for value in row] for row in values], error


def most_repeats(outputs):
    return max(Counter(output for output in outputs if output >= 0).values(), default=1)


def rounded_layer(layer, sizes, curved):
    """The layer with rounded weights, and its E. `sizes` has the m of every earlier layer."""
    (bias,), error = rounded([layer.bias], 32, max(map(abs, layer.bias)), curved)
    terms = []
    for term in layer.terms:
        gain = max(sum(map(abs, column)) for column in zip(*term.weights, strict=True))
        overlap = most_repeats(output for row in term.reads for output in row)
        weights, each = rounded(term.weights, 33, gain * overlap, curved)
        repeats = max(most_repeats(position) for position in zip(*term.reads, strict=True))
        m = sizes[term.source]
        error += each * min(len(term.reads) * max(m), repeats * sum(m))
        terms.append(term._replace(weights=weights))
    return layer._replace(bias=bias, terms=terms), error


def passed_back(layer, low, high, nu, alpha, grid):
    """What the default lambda adds to floor_g(s)."""
    if not layer.relu:
        return nu
    if nu < 0:
        divisor = max(high, 0) + max(-low, 0)
        return floor(grid, nu * max(high, 0) / divisor) if divisor else Fraction(0)
    return floor(grid, nu * (int(low + high > 0) if alpha is None else alpha))


def least(layer, low, high, nu, rest, q):
    """The infimum of nu * f(z) + rest * z + q * b(z)."""
    if not layer.relu:
        return (nu + rest) * (high if nu + rest < 0 else low)
    ends = [nu * layer.f(z) + rest * z + q * (z > 0) for z in (low, high)]
    return min([*ends, Fraction(0), q] if low <= 0 < high else ends)


# Sections 5 to 7: contexts, the walk and the steps


class Hull(NamedTuple):
    ranges: list
    lower: list  # (slope, across, offset) for each variable
    upper: list

    def taken(self, nu, s):
        """Each variable's o, and the sum of nu * offset."""
        lines = [(self.lower if n >= 0 else self.upper)[i] for i, n in enumerate(nu)]
        pairs = paired([[n * number for number in line] for n, line in zip(nu, lines, strict=True)])
        o = [c + own[0] + other[1] for c, (own, other) in zip(s, pairs, strict=True)]
        return o, sum(own[2] for own, _ in pairs)


class Box(NamedTuple):
    sides: tuple
    grid: int | None
    hull: Hull | None = None

    def narrowed(self, index, low=None, high=None):
        old_low, old_high = self.sides[index]
        side = (
            old_low if low is None else max(old_low, low),
            old_high if high is None else min(old_high, high),
        )
        return self._replace(sides=(*self.sides[:index], side, *self.sides[index + 1 :]))

    def widened(self):
        return [(floor(self.grid, low), ceil(self.grid, high)) for low, high in self.sides]


@dataclass(frozen=True)
class Context:
    problem: Problem
    clauses: tuple
    outputs_allowed: bool = True
    boxes: tuple = ()
    splits: tuple = ()
    cuts: dict = field(default_factory=dict)
    known: frozenset = frozenset()  # the variables whose bit is 1

    def names(self, layer, indices=()):
        need(layer < len(self.boxes), "variable.bounded")
        need(all(index < len(self.boxes[layer].sides) for index in indices), "variable.exists")

    def with_box(self, layer, box):
        return replace(self, boxes=(*self.boxes[:layer], box, *self.boxes[layer + 1 :]))

    def asserted(self):
        return {n: self.problem.atoms[n] for clause in self.clauses for n in clause.atoms}

    def weighted(self, multipliers):
        """The pairs (weight, constraint), once every condition on the multipliers is checked."""
        mu, beta, gamma = (entries(multipliers.get(name)) for name in WEIGHTS)
        atoms = self.asserted()
        need(all(weight >= 0 for weight in [*mu.values(), *beta.values(), *gamma.values()]), "weight.sign")
        need(all(n in atoms for n in mu), "mu.scope")
        need(self.outputs_allowed or not any(atoms[n].mentions_output() for n in mu), "mu.inputs")
        need(sum(1 for n in mu if mu[n] > 0 and atoms[n].ball) <= 1, "mu.ball")
        need(all(depth < len(self.splits) for depth in beta), "beta.scope")
        need(all(name in self.cuts for name in gamma), "gamma.scope")
        pairs = [(mu[n], atoms[n]) for n in mu] + [(beta[depth], self.splits[depth]) for depth in beta]
        pairs += [(gamma[name], self.cuts[name]) for name in gamma]
        for _, constraint in pairs:
            for layer in constraint.layers():
                self.names(layer)
        for name in ("alpha", "lambda"):
            for layer, hint in hints(multipliers, name).items():
                self.names(layer, hint)
        return pairs

    def top(self, multipliers):
        mentioned = [layer for _, constraint in self.weighted(multipliers) for layer in constraint.layers()]
        return max([0, *mentioned, *hints(multipliers, "lambda")])

    def walk(self, own, multipliers, top, grid):
        """A lower bound on w plus the form `own`, which maps variables to coefficients."""
        layers = self.problem.layers
        sides = [box.sides if grid is None else box.widened() for box in self.boxes]
        hulls = {k: self.boxes[k].hull for k in range(top) if layers[k].curve}
        need(all(hulls.values()), "lines.missing")
        ranges = [hulls[k].ranges if k in hulls else layers[k].ranges(sides[k]) for k in range(top)]
        sizes, grids = (
            list(map(magnitudes, ranges)),
            [None if grid is None else box.grid for box in self.boxes],
        )
        kappa, ball = 0, Ball(1, {}, 0)
        alphas, chosen = hints(multipliers, "alpha"), hints(multipliers, "lambda")
        total, s, t, q = Fraction(0), defaultdict(Fraction, own), defaultdict(Fraction), defaultdict(Fraction)
        for weight, constraint in self.weighted(multipliers):
            total += weight * constraint.constant
            if constraint.ball and weight > 0:
                kappa, ball = weight, constraint.ball.moved(grids[0])
            for form, part in ((s, constraint.terms), (t, constraint.outputs), (q, constraint.bits)):
                for variable, coefficient in part.items():
                    form[variable] += weight * coefficient
        total += sum(q.pop(variable, 0) for variable in self.known)
        nu = defaultdict(Fraction, {variable: floor(grid, c) for variable, c in t.items()})

        for k in range(top, -1, -1):
            layer, lambdas, variables = layers[k], [], range(len(sides[k]))
            if k in hulls:  # from here on it is walked as the identity, with o for s
                o, offsets = hulls[k].taken(
                    [nu.pop((k, i), 0) for i in variables], [s[k, i] for i in variables]
                )
                s.update({(k, i): o[i] for i in variables})
                total += offsets
            for i, (low, high) in enumerate(sides[k]):
                if k == 0:
                    lam = Fraction(0)
                elif i in chosen.get(k, {}):
                    lam = floor(grid, chosen[k][i])
                else:
                    alpha = alphas.get(k, {}).get(i)
                    lam = floor(grid, s[k, i]) + passed_back(layer, low, high, nu[k, i], alpha, grid)
                if k == 0 and i in ball.centre:
                    total += ball.least(kappa, i, low, high, nu[k, i] + s[k, i])
                else:
                    total += least(layer, low, high, nu[k, i], s[k, i] - lam, floor(grid, q[k, i]))
                lambdas.append(lam)
            if k == 0:
                return total - kappa * ball.radius**ball.p
            total -= sum(abs(lam) * e for lam, e in zip(lambdas, layer.errors(sizes, grids[k]), strict=True))
            if grid is not None:
                layer, error = rounded_layer(layer, sizes, any(each.curve for each in layers))
                total -= error * sum(map(abs, lambdas))
            total += sum(lam * bias for lam, bias in zip(lambdas, layer.bias, strict=True))
            for term in layer.terms:
                c = defaultdict(Fraction)
                for variable, weight, output in term.products(term.weights):
                    c[output] += lambdas[variable] * weight
                for output, coefficient in c.items():
                    nu[term.source, output] += floor(grid, coefficient)
                if grid is not None and not layers[term.source].relu:
                    total -= sum(max(-low, Fraction(0)) for low, _ in ranges[term.source]) / 2**grid

    def tightest(self, layer, side, at, by=None, grid=None):
        """The best bounds that a lemma's `side`, "lower" or "upper", may state."""
        self.names(layer, at)
        by, sign = by or [{}] * len(at), 1 if side == "lower" else -1
        top = max(layer, *map(self.top, by))
        return [
            sign * self.walk({(layer, index): Fraction(sign)}, multipliers, top, grid)
            for index, multipliers in zip(at, by, strict=True)
        ]

    def input_sides(self):
        lows, highs = defaultdict(list), defaultdict(list)
        for atom in self.asserted().values():
            if len(atom.terms) == 1 and not atom.mentions_output():
                (((_, index), coefficient),) = atom.terms.items()
                (highs if coefficient > 0 else lows)[index].append(-atom.constant / coefficient)
        inputs = range(len(self.problem.layers[0].bias))
        need(all(lows[i] and highs[i] for i in inputs), "interval.box")
        return [(max(lows[i]), min(highs[i])) for i in inputs]

    def interval_sides(self, k, grid):
        layer = self.problem.layers[k]
        ends = {
            t.source: self.problem.layers[t.source].ranges(self.boxes[t.source].sides) for t in layer.terms
        }
        if self.problem.arithmetic == "float32":
            read = [side for j in ends for side in (*ends[j], *self.boxes[j].sides)]
            need(all(size <= 2**32 for size in magnitudes(read)), "interval.range")
        centres = layer.linear({j: [(hi + lo) / Fraction(2) for lo, hi in ends[j]] for j in ends})
        radii = layer.linear({j: [(hi - lo) / Fraction(2) for lo, hi in ends[j]] for j in ends}, abs)
        errors = layer.errors({j: magnitudes(ends[j]) for j in ends})
        return [
            (floor(grid, bias + centre - radius - e), ceil(grid, bias + centre + radius + e))
            for bias, centre, radius, e in zip(layer.bias, centres, radii, errors, strict=True)
        ]

    def children(self, step):
        return getattr(self, step["step"])(step)

    def interval(self, step):
        k, grid = step["layer"], step.get("grid")
        need(k < len(self.problem.layers) and k <= len(self.boxes), "interval.order")
        box = Box(tuple(self.interval_sides(k, grid) if k else self.input_sides()), grid)
        if k < len(self.boxes):
            for index, (low, high) in enumerate(self.boxes[k].sides):
                box = box.narrowed(index, low, high)
        return [self.with_box(k, box)]

    def lines(self, step):
        k, grid = step["layer"], step.get("grid")
        self.names(k)
        layer, box = self.problem.layers[k], self.boxes[k]
        need(layer.curve, "lines.curve")
        ranges = [(floor(grid, low), ceil(grid, high)) for low, high in layer.ranges(box.sides)]
        hull = Hull(ranges, [(0, 0, low) for low, _ in ranges], [(0, 0, high) for _, high in ranges])
        for sign, planes, lines in ((1, step.get("lower"), hull.lower), (-1, step.get("upper"), hull.upper)):
            if planes is None:
                continue
            self.names(k, planes["at"])
            need(planes.get("across") is None or layer.curve.name == "product", "lines.curve")
            across = numbers(planes.get("across") or {"values": [0] * len(planes["at"])})
            for i, *line in zip(
                planes["at"], numbers(planes["slopes"]), across, numbers(planes), strict=True
            ):
                gaps = layer.curve.gaps(*paired(box.sides)[i], *line[:2]) if layer.curve else []
                need(all(sign * (gap - line[2]) >= 0 for gap in gaps), "lines.bound")
                lines[i] = line
        return [self.with_box(k, box._replace(hull=hull))]

    def lemma(self, step):
        k = step["layer"]
        self.names(k)
        box = self.boxes[k]
        for side in ("lower", "upper"):
            if (bounds := step.get(side)) is not None:
                best = self.tightest(k, side, bounds["at"], bounds.get("by"), step.get("grid"))
                for (index, stated), proved in zip(entries(bounds).items(), best, strict=True):
                    need(stated <= proved if side == "lower" else stated >= proved, "lemma.bound")
                    box = (
                        box.narrowed(index, low=stated)
                        if side == "lower"
                        else box.narrowed(index, high=stated)
                    )
        return [self.with_box(k, box)]

    def split(self, step):
        k, index = step["layer"], step["index"]
        self.names(k, [index])
        t = Fraction(step.get("value", 0)) / 2 ** step.get("scale", 0)
        halves = [
            (self.boxes[k].narrowed(index, high=t), Constraint({(k, index): 1}, -t, False)),
            (self.boxes[k].narrowed(index, low=t), Constraint({(k, index): -1}, t, True)),
        ]
        below, above = (replace(self.with_box(k, box), splits=(*self.splits, split)) for box, split in halves)
        return [below, replace(above, known=self.known | {(k, index)}) if t >= 0 else above]

    def with_cut(self, name, cut):
        for layer, index in [*cut.terms, *cut.outputs, *cut.bits]:
            self.names(layer, [index])
        need(all(self.problem.layers[layer].relu for layer, _ in [*cut.outputs, *cut.bits]), "cut.relu")
        return replace(self, cuts=self.cuts | {name: cut})

    def cut(self, step):
        z, a, b = (
            {(layer, index): c for layer, row in hints(step, part).items() for index, c in row.items()}
            for part in CUT_PARTS
        )
        plane = Constraint(z, -Fraction(step.get("value", 0)) / 2 ** step.get("scale", 0), False, a, b)
        return [self.with_cut(step["name"], side) for side in (plane.negated(), plane)]

    def conflict(self, step):
        assumed, bits, constant = self, defaultdict(Fraction), Fraction(1 - len(step["phases"]))
        for layer, index, active in step["phases"]:
            assumed = assumed.split({"layer": layer, "index": index})[active]
            bits[layer, index] += 1 if active else -1
            constant += 0 if active else 1
        return [assumed, self.with_cut(step["name"], Constraint({}, constant, False, bits=bits))]

    def cases(self, step):
        n = step["disjunction"]
        need(any(n in clause.disjunctions for clause in self.clauses), "cases.scope")
        return [replace(self, clauses=(*self.clauses, clause)) for clause in self.problem.disjunctions[n]]

    def leaf(self, step):
        self.names(0)
        bound = self.walk({}, step, self.top(step), step.get("grid"))
        strict = any(weight > 0 and constraint.strict for weight, constraint in self.weighted(step))
        need(bound > 0 or (bound == 0 and strict), "leaf.bound")
        return []

    def ray(self, step):
        return replace(self, outputs_allowed=False).leaf(step)

    def empty(self, step):
        self.names(step["layer"], [step["index"]])
        low, high = self.boxes[step["layer"]].sides[step["index"]]
        need(low > high, "empty.crossed")
        return []


def open_contexts(problem, steps, outputs_allowed=True):
    """The contexts that still need a subtree after these steps. The next one to be used is last."""
    pending = [Context(problem, (problem.root,), outputs_allowed)]
    for step in steps:
        need(pending, "tree.surplus")
        pending += reversed(pending.pop().children(step))
    return pending


def check(certificate, *, network, query, arithmetic=None, expect=None):
    """Return "sat", "unsat", "bounds" or "vacuous", or raise `Refused`."""
    problem, document = Problem(network, query, arithmetic), read_json(certificate)
    need(is_certificate(document), "format")
    need(all(document.get(name, {}) == digest for name, digest in problem.digests.items()), "digest")
    claim, ends = document["claim"], [document.get(side) for side in ("lower", "upper")]
    need(expect in (None, claim), "expect")
    need(document.get("arithmetic", "real") == problem.arithmetic, "arithmetic")
    size = len(problem.outputs) if claim == "bounds" else None
    need(all((end and len(end["values"])) == size for end in ends), "bounds.size")
    has_point = document.get("point") is not None
    if has_point:
        point = numbers(document["point"])
        need(len(point) == len(problem.layers[0].bias), "point.size")
        need(problem.arithmetic == "real" or all(map(is_float32, point)), "point.float32")
        if claim == "sat":
            need(problem.is_witness(point), "point.witness")
            return "sat"
        box = [[(x, x) for x in point]]
        need(
            problem.holds(problem.root, lambda atom: atom.mentions_output() or atom.holds(box)), "point.input"
        )
    if claim == "bounds":
        problem = problem.beyond(*map(numbers, ends))
    need(not open_contexts(problem, document["steps"], has_point), "tree.short")
    return claim if has_point else "vacuous"
