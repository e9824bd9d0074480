"""Random small models and queries. Each is written as a file, and encoded for z3 from its own description."""

import operator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
import z3
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from onnx import helper

from builders import save_model, save_query
from conftest import examples

FEW_INPUTS, MANY_INPUTS = range(1, 5), range(17, 25)


def seeded(count):
    """Runs a test on `count` generators `rng`. A smaller seed is no simpler a case, so none is shrunk."""
    unshrunk = settings(examples(count), phases=[Phase.generate], report_multiple_bugs=False)
    return lambda test: unshrunk(given(rng=st.randoms(use_true_random=True))(test))


def real(value):
    return z3.RealVal(str(Fraction(value)))


def _has_solution(solver):
    answer = solver.check()
    assert answer != z3.unknown, solver.reason_unknown()
    return answer == z3.sat


# Models


def _conv(x, kernel, bias, pads, strides):
    top, left, bottom, right = pads
    x = np.pad(x[0], [(0, 0), (top, bottom), (left, right)])
    rows, cols = (range(0, x.shape[i + 1] - kernel.shape[i + 2] + 1, strides[i]) for i in (0, 1))
    windows = [[x[:, i : i + kernel.shape[2], j : j + kernel.shape[3]] for j in cols] for i in rows]
    channels = [
        [[(w * k).sum() + b for w in row] for row in windows] for k, b in zip(kernel, bias, strict=True)
    ]
    return np.array([channels], dtype=object)


MEANINGS = {
    "Add": operator.add,
    "Conv": _conv,
    "Div": operator.truediv,
    "Flatten": lambda x: x.reshape(1, -1),
    "Gemm": lambda x, weights, bias: x @ weights + bias,
    "MatMul": operator.matmul,
    "Mul": operator.mul,
    "Relu": np.frompyfunc(lambda z: z3.If(z > 0, z, 0), 1, 1),
    "Sub": operator.sub,
}


@dataclass
class Model:
    dtype: type
    inputs: dict = field(default_factory=dict)  # shapes, by name
    constants: dict = field(default_factory=dict)
    nodes: list = field(default_factory=list)  # operator, operands, result, attributes
    outputs: list = field(default_factory=list)

    @cached_property
    def variables(self):
        """The z3 term for each X_i and Y_i."""
        xs = [z3.Real(f"X_{i}") for i in range(self.size)]
        values = {name: np.frompyfunc(real, 1, 1)(c.astype(object)) for name, c in self.constants.items()}
        remaining = iter(xs)
        for name, shape in self.inputs.items():
            values[name] = np.array([next(remaining) for _ in range(prod(shape))], object).reshape(shape)
        for kind, operands, result, attributes in self.nodes:
            values[result] = MEANINGS[kind](*(values[name] for name in operands), **attributes)
        ys = [y for name in self.outputs for y in values[name].flat]
        return {f"{letter}_{i}": v for letter, terms in (("X", xs), ("Y", ys)) for i, v in enumerate(terms)}

    @property
    def size(self):
        return sum(map(prod, self.inputs.values()))

    def names(self, letter):
        return [name for name in self.variables if name[0] == letter]

    def save(self, path):
        nodes = [
            helper.make_node(kind, ins, [out], **attributes) for kind, ins, out, attributes in self.nodes
        ]
        return save_model(path, nodes, self.inputs, self.constants, self.outputs, self.dtype)


class _Tensor(NamedTuple):
    name: str
    width: int


class _ModelMaker:
    def __init__(self, rng, relus):
        self.rng, self.relus_left = rng, relus
        self.model = Model(rng.choice([np.float32, np.float32, np.float64]))
        self.ties = rng.random() < 0.55
        self.decades = rng.choice([0] * 9 + [3, 8, 25])

    def constant(self, *shape, nonzero=False):
        rng, name = self.rng, f"c{len(self.model.constants)}"
        choices = [-3, -2, -1, -1, -0.5, 1, 1, 2, 3] + [0] * (0 if nonzero else 2)
        entries = [rng.choice(choices) if self.ties else rng.gauss(0, 1) for _ in range(prod(shape))]
        if len(shape) > 1 and (fan_in := shape[0] if len(shape) == 2 else prod(shape[1:])) > 6:
            entries = [entry * (rng.random() < 6 / fan_in) for entry in entries]
        powers = [rng.randint(-self.decades, self.decades) for _ in range(rng.choice([1, shape[-1]]))]
        self.model.constants[name] = (np.reshape(entries, shape) * 10.0 ** np.array(powers)).astype(
            self.model.dtype
        )
        return name

    def node(self, kind, width, *operands, **attributes):
        self.model.nodes.append((kind, operands, name := f"t{len(self.model.nodes)}", attributes))
        return _Tensor(name, width)

    def relu(self, x):
        if x.width > self.relus_left:
            return x
        self.relus_left -= x.width
        return self.node("Relu", x.width, x.name)

    def dense(self, x, width):
        if self.rng.random() < 0.25:
            return self.node("MatMul", width, x.name, self.constant(x.width, width))
        return self.node("Gemm", width, x.name, self.constant(x.width, width), self.constant(width))

    def by_constant(self, x):
        factor = self.constant(self.rng.choice([1, x.width]), nonzero=True)
        return self.node(self.rng.choice(["Mul", "Div", "Sub"]), x.width, x.name, factor)

    def join(self, x, other):
        other = other if other.width == x.width else self.dense(other, x.width)
        return self.node(self.rng.choice(["Add", "Sub"]), x.width, x.name, other.name)

    def input(self, size):
        """A new input as a row: as it is, or through a convolution."""
        rng, name = self.rng, f"x{len(self.model.inputs)}"
        if rng.random() < 0.7:
            self.model.inputs[name] = [1, size]
            return _Tensor(name, size)
        channels = rng.choice([n for n in (1, 2) if size % n == 0])
        height = rng.choice([n for n in (1, 2, 3, 4) if size // channels % n == 0])
        sides = [height, size // channels // height]
        self.model.inputs[name] = [1, channels, *sides]
        pads, filters = rng.choices([0, 0, 1], k=4), rng.randint(1, 2)
        padded = [sides[i] + pads[i] + pads[i + 2] for i in (0, 1)]
        kernel = [rng.randint((n + 1) // 2, n) for n in padded]
        strides = [rng.randint(1, 2) * (1 + n // 8) for n in padded]
        width = filters * prod((n - k) // s + 1 for n, k, s in zip(padded, kernel, strides, strict=True))
        weights, bias = self.constant(filters, channels, *kernel), self.constant(filters)
        image = self.relu(self.node("Conv", width, name, weights, bias, pads=pads, strides=strides))
        return self.node("Flatten", width, image.name)

    def make(self, size):
        rng = self.rng
        second = rng.randrange(size) if rng.random() < 0.25 else 0
        earlier = [x := self.input(size - second)]
        if second:
            earlier.append(self.input(second))
            x = self.join(self.dense(x, rng.randint(2, 4)), earlier[-1])
        while self.relus_left:
            if rng.random() < 0.2:
                x = self.by_constant(x)
            if rng.random() < 0.15:
                x = self.dense(x, rng.randint(1, 3))
            if rng.random() < 0.9:
                x = self.dense(x, min(rng.randint(2, 5), self.relus_left))
            x = self.relu(x)
            if rng.random() < 0.25:
                x = self.join(x, rng.choice(earlier))
            earlier.append(x)
        last = self.dense(x, rng.randint(1, 3)) if rng.random() < 0.9 else self.by_constant(x)
        self.model.outputs.append(last.name)
        if rng.random() < 0.15:
            self.model.outputs.append(self.dense(rng.choice(earlier), 1).name)
        return self.model


def random_model(rng, sizes=FEW_INPUTS):
    """Models with many inputs get fewer ReLUs, since z3 is slow on them."""
    size, relus = rng.choice(sizes), rng.choice([0, 1, 3, 4, 6, 6, 8, 8, 10, 10])
    return _ModelMaker(rng, relus if size in FEW_INPUTS else min(relus, 6)).make(size)


# Formulas


def _spelled(value):
    """A decimal if the number has a short one, or else a quotient."""
    value = Fraction(value)
    digits = next((n for n in range(60) if 10**n % value.denominator == 0), None)
    if digits is None:
        return f"(/ {value.numerator} {value.denominator})"
    return f"{value * 10**digits}e-{digits}" if digits else str(value)


def _sum(model, terms):
    return sum((real(c) * model.variables[name] for name, c in terms.items()), real(0))


RELATIONS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge, ">": operator.gt}


@dataclass(frozen=True)
class Atom:
    """The sum of coefficient * variable over `terms`, in a relation to `bound`."""

    terms: dict
    relation: str
    bound: Fraction

    def __str__(self):
        parts = [name if c == 1 else f"(* {_spelled(c)} {name})" for name, c in self.terms.items()]
        left = parts[0] if len(parts) == 1 else f"(+ {' '.join(parts)})"
        return f"({self.relation} {left} {_spelled(self.bound)})"

    def encode(self, model, inputs_only=False):
        if inputs_only and any(name[0] == "Y" and c for name, c in self.terms.items()):
            return z3.BoolVal(True)
        return RELATIONS[self.relation](_sum(model, self.terms), real(self.bound))

    def closed(self):
        return replace(self, relation=self.relation[0] + "=") if self.relation in "<>" else self

    def mirrored(self):
        """The same condition with both sides negated."""
        relation = self.relation.translate(str.maketrans("<>", "><"))
        return Atom({name: -c for name, c in self.terms.items()}, relation, -self.bound)


@dataclass(frozen=True)
class Group:
    connective: str
    parts: list

    def __str__(self):
        return f"({self.connective} {' '.join(map(str, self.parts))})"

    def encode(self, model, inputs_only=False):
        combine = z3.And if self.connective == "and" else z3.Or
        return combine([part.encode(model, inputs_only) for part in self.parts])


@dataclass(frozen=True)
class Problem:
    model: Model
    assertions: list

    def save(self, folder):
        """The paths of the model and of the query."""
        free, outputs = [None] * self.model.size, len(self.model.names("Y"))
        query = save_query(folder / "query.vnnlib", free, outputs, *map(str, self.assertions))
        return self.model.save(folder / "model.onnx"), query

    def satisfiable(self, *extra, inputs_only=False):
        solver = z3.SimpleSolver()
        solver.add([part.encode(self.model, inputs_only) for part in [*self.assertions, *extra]])
        return _has_solution(solver)

    def holds_at(self, inputs, outputs=()):
        values = zip(self.model.variables, [*inputs, *outputs], strict=False)
        return self.satisfiable(*(Atom({name: 1}, "=", value) for name, value in values))


def least(model, terms, atoms):
    """The least value of the sum where the closures of the atoms hold, or None if they hold nowhere."""
    optimiser = z3.Optimize()
    optimiser.add([atom.closed().encode(model) for atom in atoms])
    objective = optimiser.minimize(_sum(model, terms))
    return Fraction(objective.value().as_string()) if _has_solution(optimiser) else None


# Queries


def random_box(rng, model):
    """A lower and an upper atom for each input."""
    style, atoms = (
        rng.choice(["whole"] * 5 + ["decimal"] * 5 + ["thirds", "point", "thin", "far", "wide"]),
        [],
    )
    fixed, strict = rng.choice([0, 0, 0, 0.2]), rng.choice([0, 0, 0, 0.3])
    for name in model.names("X"):
        unit = {"whole": 1, "thirds": 3}.get(style, 1000)
        low, width = (Fraction(rng.randint(*ends), unit) for ends in ((-2 * unit, 0), (1, 4 * unit)))
        low, width = {
            "point": (low, 0),
            "thin": (low, width / 10**9),
            "far": (low * 10**7, width),
            "wide": (low * 10**6, width * 10**6),
        }.get(style, (low, width))
        width = 0 if rng.random() < fixed else width
        for relation, bound in ((">", low), ("<", low + width)):
            atom = Atom({name: 1}, relation, bound)
            atoms.append(atom if width and rng.random() < strict else atom.closed())
    return atoms


def random_terms(rng, model, letters=None):
    """A sum over one output or several, often with inputs. Now and then a coefficient is zero."""
    terms = {}
    for letter in letters or rng.choice(["Y", "Y", "Y", "YY", "YX", "YXX"]):
        coefficients = [1, -1] * 6 + [2, -3, Fraction(1, 10), Fraction(-7, 3), 0]
        terms[rng.choice(model.names(letter))] = rng.choice(coefficients)
    return terms


def random_margin(rng, optimum):
    """A positive distance, from below the resolution of float64 to the size of the optimum."""
    return (abs(optimum) or 1) * Fraction(1, 10 ** rng.choice([0, 1, 2, 3, 5, 7, 10, 20]))


def edge_atom(rng, model, known, meets, letters=None):
    """An atom at or near the edge of what the known atoms allow. It `meets` them, or just misses."""
    terms = random_terms(rng, model, letters)
    optimum = least(model, terms, known) or Fraction(0)
    if rng.random() < 0.4:
        atom = Atom(terms, rng.choice(["<=", "<=", "="]) if meets else "<", optimum)
    else:
        bound = optimum + random_margin(rng, optimum) * (1 if meets else -1)
        atom = Atom(terms, rng.choice(["<", "<=", "<=", "="]), bound)
    return atom.mirrored() if rng.random() < 0.5 else atom


def middle_atom(rng, model, known, letters=None):
    """An atom through the middle of what the known atoms allow."""
    terms = random_terms(rng, model, letters)
    low, high = (least(model, {n: sign * c for n, c in terms.items()}, known) or 0 for sign in (1, -1))
    return Atom(terms, rng.choice(["<", "<=", "<=", ">=", "="]), Fraction(low - high) / 2)


def _formula(rng, model, known, meets, depth):
    shape = rng.choice(["atom", "and", "or"]) if depth else "atom"
    if shape == "atom":
        return edge_atom(rng, model, known, meets)
    if shape == "or":
        flags = [meets] + [False] * rng.randint(0, 2)
        rng.shuffle(flags)
        return Group("or", [_formula(rng, model, known, flag, depth - 1) for flag in flags])
    if rng.random() < 0.2:
        return Group("and", [_formula(rng, model, known, flag, depth - 1) for flag in (True, meets)])
    cut = middle_atom(rng, model, known, rng.choice([None, None, "XX", "XXX"]))
    return Group("and", [cut, _formula(rng, model, [*known, cut], meets, depth - 1)])


def _input_set(rng, model):
    """A box, sometimes cut by atoms on the inputs that leave a part of it, a face of it or nothing."""
    atoms, style = random_box(rng, model), rng.random()
    if style < 0.06:
        atoms.append(edge_atom(rng, model, atoms, meets=False, letters="X"))
    elif style < 0.25:
        atoms.append(middle_atom(rng, model, atoms, "XXX"))
        if style < 0.2:
            atoms.append(edge_atom(rng, model, atoms, meets=style < 0.12, letters="XXX"))
    return atoms


def random_problem(rng, sizes=FEW_INPUTS):
    model, meets, layout = random_model(rng, sizes), rng.random() < 0.4, rng.random()
    first = _input_set(rng, model)
    formula = _formula(rng, model, first, meets, depth=rng.randint(0, 3))
    if layout < 0.75:
        return Problem(model, [*first, formula])
    second = _input_set(rng, model)
    if layout < 0.85:
        return Problem(model, [Group("or", [Group("and", second), Group("and", first)]), formula])
    other = _formula(rng, model, second, False, depth=1)
    return Problem(model, [Group("or", [Group("and", [*second, other]), Group("and", [*first, formula])])])
