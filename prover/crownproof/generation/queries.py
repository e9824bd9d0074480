"""Odd query shapes, on a model that grows along the diagonal of its box. A misreading flips one twin."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from itertools import pairwise

from flint import fmpq

from . import formulas
from .draws import Case, Draw, Variant, always_small, function_of, power_below
from .formulas import Form, any_of, at_least, at_most, number
from .models import dense_model


class Scene:
    """Five points x[0] to x[4] on the diagonal. On `box(i, j)` the output ranges from y[i] to y[j]."""

    def __init__(self, draw: Draw) -> None:
        self.model, ends = dense_model(draw.increasing()), list(zip(*draw.corners(), strict=True))
        self.x = [[low + (high - low) * k / 4 for low, high in ends] for k in range(5)]
        self.y = list(map(function_of(self.model), self.x))
        self.gap = power_below(min(b - a for a, b in pairwise(self.y)) / 4)
        self.sat, self.slack = draw.sat, draw.signed(self.gap)
        self.margin: fmpq | None = self.slack

    def box(self, low: int = 0, high: int = 4) -> list[Form]:
        return formulas.box(self.x[low], self.x[high])

    def above(self, k: int) -> Form:
        return at_least("Y_0", self.y[k])

    def below(self, k: int) -> Form:
        return at_most("Y_0", self.y[k])

    def reaches(self, k: int = 4) -> Form:
        """In the sat twin, an output that rises to y[k] meets this. In the other it just misses."""
        return at_least("Y_0", self.y[k] - self.slack)

    def sinks(self, k: int) -> Form:
        return at_most("Y_0", self.y[k] + self.slack)

    def misses(self) -> tuple[Form, Form]:
        return at_most("Y_0", self.y[0] - 2 * self.gap), at_least("Y_0", self.y[4] + 2 * self.gap)


Shape = Callable[[Scene], list[Form]]


def _disjunct(s: Scene, place: int) -> list[Form]:
    disjuncts = [[atom] for atom in s.misses()]
    disjuncts.insert(place, [s.reaches()])
    return [*s.box(), any_of(*disjuncts)]


def _empty_box(s: Scene) -> list[Form]:
    """The sat twin has a second box."""
    if s.sat:
        return [any_of(s.box(4, 3), s.box(0, 1)), s.reaches(1)]
    s.margin = None
    return [*s.box(4, 3), s.above(0)]


def _output_equality(s: Scene) -> list[Form]:
    s.margin = min(s.slack, fmpq(0))
    return [*s.box(1, 3), any_of(*([("=", "Y_0", number(y))] for y in (s.y[3] - s.slack, s.y[0])))]


def _linear_inputs(s: Scene) -> list[Form]:
    """Each input is tied to the first, so none passes x[2]."""
    first, *others = s.x[2]
    ties = [("<=", ("-", f"X_{i}", "X_0"), number(x - first)) for i, x in enumerate(others, 1)]
    return [*formulas.box(s.x[0], [first, *s.x[4][1:]]), *ties, s.reaches(2)]


def _mixed(s: Scene) -> list[Form]:
    return [*s.box(), (">=", ("+", "Y_0", ("*", "2.0", "X_0")), number(s.y[4] + 2 * s.x[4][0] - s.slack))]


def _respelled(s: Scene, respell: Callable[[str, Form, str], Form]) -> list[Form]:
    return [respell(str(atom[0]), atom[1], str(atom[2])) for atom in [*s.box(), s.reaches()]]


def _constant_first(relation: str, name: Form, value: str) -> Form:
    return ({"<=": ">=", ">=": "<="}[relation], value, name)


def _scientific(relation: str, name: Form, value: str) -> Form:
    return (relation, name, f"{Decimal(value):e}")


def _negated(relation: str, name: Form, value: str) -> Form:
    return (relation, name, ("-", value[1:]) if value[0] == "-" else value)


PLAIN: dict[str, Shape] = {
    "last-disjunct": partial(_disjunct, place=2),
    "two-boxes": lambda s: [any_of(s.box(3, 4), s.box(0, 1)), s.reaches(1), s.below(2)],
    "repeated-bounds": lambda s: [*s.box(), *s.box(1, 3), *s.box(), s.above(0), s.reaches(3), s.above(1)],
    "box-per-disjunct": lambda s: [any_of([*s.box(0, 1), s.above(2)], [*s.box(3, 4), s.sinks(3)])],
    "point-box": lambda s: [*s.box(2, 2), s.reaches(2)],
    "or-then-assert": lambda s: [*s.box(), any_of([s.below(1)], [s.above(3)]), s.reaches()],
    "scientific": partial(_respelled, respell=_scientific),
    "two-ors": lambda s: [
        *s.box(), any_of([s.below(1)], [s.reaches()]), any_of([s.misses()[0]], [s.above(3)]),
    ],
    "empty-box": _empty_box,
    "first-disjunct": partial(_disjunct, place=0),
    "bounds-last": lambda s: [any_of([s.misses()[0]], [s.reaches(2)]), *s.box(1, 2)],
}  # fmt: skip
UNUSUAL: dict[str, Shape] = {
    "constants-first": partial(_respelled, respell=_constant_first),
    "nested": lambda s: [
        ("and", *s.box()),
        ("or", s.misses()[0], ("and", s.above(3), ("or", s.below(1), ("and", s.above(2), s.reaches())))),
    ],
    "linear-inputs": _linear_inputs,
    "input-equalities": lambda s: [*(("=", f"X_{i}", number(x)) for i, x in enumerate(s.x[2])), s.sinks(2)],
    "output-equality": _output_equality,
    "inputs-with-outputs": _mixed,
    "negated-numbers": partial(_respelled, respell=_negated),
}


def _case(draw: Draw, shape: Shape, plain: bool) -> Case:
    scene = Scene(draw)
    assertions = shape(scene)
    return Case(scene.model, assertions, scene.margin, plain)


VARIANTS: dict[str, Variant] = {
    name: always_small(partial(_case, shape=shape, plain=name in PLAIN))
    for name, shape in (PLAIN | UNUSUAL).items()
}
