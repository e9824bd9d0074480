"""A second checker, written from certs/SPEC.md alone, on `Fraction` and plain loops.

It borrows the package's readers for the model and the query, and none of its rules or arithmetic.
It does not enforce the limits on file sizes.
"""

import gzip
import json
import math
import re
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from crownproof_check.onnx_reader import read_network
from crownproof_check.vnnlib import read_query


class Refused(Exception):
    """The one argument is the name of the broken condition."""


def need(holds, condition):
    if not holds:
        raise Refused(condition)


def floor(grid, value):
    return value if grid is None else Fraction(math.floor(value * 2**grid), 2**grid)


def ceil(grid, value):
    return -floor(grid, -value)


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


class Layer(NamedTuple):
    bias: list
    relu: bool
    terms: list

    def f(self, z):
        return max(z, Fraction(0)) if self.relu else z

    def linear(self, outputs, change=lambda weight: weight):
        total = [Fraction(0)] * len(self.bias)
        for term in self.terms:
            for variable, weight, output in term.products(term.weights):
                total[variable] += change(weight) * outputs[term.source][output]
        return total


class Constraint(NamedTuple):
    """Each dict maps (layer, index) to a coefficient: on z, and for a cut also on a and on b."""

    terms: dict
    constant: Fraction
    strict: bool
    outputs: dict = {}  # noqa: RUF012
    bits: dict = {}  # noqa: RUF012

    def layers(self):
        return [layer for layer, _ in [*self.terms, *self.outputs, *self.bits]]

    def negated(self):
        terms, outputs, bits = ({v: -c for v, c in d.items()} for d in (self.terms, self.outputs, self.bits))
        return Constraint(terms, -self.constant, not self.strict, outputs, bits)

    def mentions_output(self):
        return any(layer > 0 for layer, _ in self.terms)

    def holds(self, z):
        g = self.constant + sum(c * z[layer][index] for (layer, index), c in self.terms.items())
        return g < 0 if self.strict else g <= 0


def fraction(rational):
    return Fraction(int(rational.p), int(rational.q))


def copy_layer(layer):
    terms = []
    for term in layer.terms:
        flat, width = [fraction(w) for w in term.weights.rationals()], term.weights.num.shape[1]
        rows = [flat[start : start + width] for start in range(0, len(flat), width)]
        terms.append(Term(term.source, rows, term.reads.tolist(), term.writes.tolist()))
    return Layer([fraction(b) for b in layer.bias.rationals()], layer.relu, terms)


class Problem:
    def __init__(self, network, query):
        network = read_network(Path(network))
        query = read_query(Path(query), network)
        self.digests = {"network": network.digest, "external": network.external, "query": query.digest}
        self.layers = [copy_layer(layer) for layer in network.layers]
        self.root, self.disjunctions = query.root, query.disjunctions
        self.atoms = [
            Constraint({v: fraction(c) for v, c in atom.terms.items()}, fraction(atom.constant), atom.strict)
            for atom in query.atoms
        ]

    def evaluate(self, point):
        z, a = [point], [point]
        for layer in self.layers[1:]:
            z.append([b + t for b, t in zip(layer.bias, layer.linear(a), strict=True)])
            a.append([layer.f(value) for value in z[-1]])
        return z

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
    at, by = sparse["at"], sparse.get("by")
    return 0 < len(at) == len(set(at)) == len(sparse["values"]) and (by is None or len(by) == len(at))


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
STEPS = {
    "interval": (LAYER, GRID),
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
        "claim": text("sat|unsat"),
        "network": is_digest,
        "query": is_digest,
        "steps": list_of(is_step),
    },
    {"external": map_of(lambda name: True, is_digest), "point": nullable(record(VALUES, SCALE))},
    lambda value: value["claim"] == "unsat" or (value.get("point") is not None and not value["steps"]),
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


def hints(multipliers, name):
    return {int(layer): entries(sparse) for layer, sparse in multipliers.get(name, {}).items()}


# Section 6: rounded weights, and the choices of the walk


def rounded(values, digits, size):
    """The values on grid bits(digits, size), and their error."""
    grid = max(0, digits - 1 - size.numerator.bit_length() + size.denominator.bit_length())
    error = Fraction(1, 2 ** (grid + 1))
    return [[floor(grid, value + error) for value in row] for row in values], error


def most_repeats(outputs):
    return max(Counter(output for output in outputs if output >= 0).values(), default=1)


def rounded_layer(layer, sizes):
    """The layer with rounded weights, and its E. `sizes` has the m of every earlier layer."""
    (bias,), error = rounded([layer.bias], 32, max(map(abs, layer.bias)))
    terms = []
    for term in layer.terms:
        gain = max(sum(map(abs, column)) for column in zip(*term.weights, strict=True))
        overlap = most_repeats(output for row in term.reads for output in row)
        weights, each = rounded(term.weights, 33, gain * overlap)
        repeats = max(most_repeats(position) for position in zip(*term.reads, strict=True))
        m = sizes[term.source]
        error += each * min(len(term.reads) * max(m), repeats * sum(m))
        terms.append(term._replace(weights=weights))
    return Layer(bias, layer.relu, terms), error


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


class Box(NamedTuple):
    sides: tuple
    grid: int | None

    def narrowed(self, index, low=None, high=None):
        old_low, old_high = self.sides[index]
        side = (
            old_low if low is None else max(old_low, low),
            old_high if high is None else min(old_high, high),
        )
        return Box((*self.sides[:index], side, *self.sides[index + 1 :]), self.grid)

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
        sizes = [[max(abs(layers[k].f(end)) for end in side) for side in box] for k, box in enumerate(sides)]
        alphas, chosen = hints(multipliers, "alpha"), hints(multipliers, "lambda")
        total, s, t, q = Fraction(0), defaultdict(Fraction, own), defaultdict(Fraction), defaultdict(Fraction)
        for weight, constraint in self.weighted(multipliers):
            total += weight * constraint.constant
            for form, part in ((s, constraint.terms), (t, constraint.outputs), (q, constraint.bits)):
                for variable, coefficient in part.items():
                    form[variable] += weight * coefficient
        total += sum(q.pop(variable, 0) for variable in self.known)
        nu = defaultdict(Fraction, {variable: floor(grid, c) for variable, c in t.items()})

        for k in range(top, -1, -1):
            layer, lambdas = layers[k], []
            for i, (low, high) in enumerate(sides[k]):
                if k == 0:
                    lam = Fraction(0)
                elif i in chosen.get(k, {}):
                    lam = floor(grid, chosen[k][i])
                else:
                    alpha = alphas.get(k, {}).get(i)
                    lam = floor(grid, s[k, i]) + passed_back(layer, low, high, nu[k, i], alpha, grid)
                total += least(layer, low, high, nu[k, i], s[k, i] - lam, floor(grid, q[k, i]))
                lambdas.append(lam)
            if k == 0:
                return total
            if grid is not None:
                layer, error = rounded_layer(layer, sizes)
                total -= error * sum(map(abs, lambdas))
            total += sum(lam * bias for lam, bias in zip(lambdas, layer.bias, strict=True))
            for term in layer.terms:
                c = defaultdict(Fraction)
                for variable, weight, output in term.products(term.weights):
                    c[output] += lambdas[variable] * weight
                for output, coefficient in c.items():
                    nu[term.source, output] += floor(grid, coefficient)
                if grid is not None and not layers[term.source].relu:
                    total -= sum(max(-low, Fraction(0)) for low, _ in sides[term.source]) / 2**grid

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
        layers = self.problem.layers
        ends = [[(layers[j].f(lo), layers[j].f(hi)) for lo, hi in self.boxes[j].sides] for j in range(k)]
        centres = layers[k].linear([[(hi + lo) / 2 for lo, hi in box] for box in ends])
        radii = layers[k].linear([[(hi - lo) / 2 for lo, hi in box] for box in ends], abs)
        return [
            (floor(grid, bias + centre - radius), ceil(grid, bias + centre + radius))
            for bias, centre, radius in zip(layers[k].bias, centres, radii, strict=True)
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


def check(certificate, *, network, query, expect=None):
    """Return "sat", "unsat" or "vacuous", or raise `Refused`."""
    problem, document = Problem(network, query), read_json(certificate)
    need(is_certificate(document), "format")
    need(all(document.get(name, {}) == digest for name, digest in problem.digests.items()), "digest")
    need(expect in (None, document["claim"]), "expect")
    has_point = document.get("point") is not None
    if has_point:
        point = numbers(document["point"])
        need(len(point) == len(problem.layers[0].bias), "point.size")
        z = problem.evaluate(point)
        if document["claim"] == "sat":
            need(problem.holds(problem.root, lambda atom: atom.holds(z)), "point.witness")
            return "sat"
        need(problem.holds(problem.root, lambda atom: atom.mentions_output() or atom.holds(z)), "point.input")
    need(not open_contexts(problem, document["steps"], has_point), "tree.short")
    return "unsat" if has_point else "vacuous"
