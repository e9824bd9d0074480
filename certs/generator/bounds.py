"""Certificates of the claim `bounds`, which also pin the piecewise linear operators, and of two networks."""

from fractions import Fraction

from .notation import bounds, boxes, cases, empty, interval, leaf, number, proof, split, witness
from .problems import load
from .rounding import HAIR

# For each model: where it bends, and its least and greatest values. A single input is in [-3, 5/2].
RANGES = {
    "clip": ([-1, 2], -1, 2),
    "leaky": ([0], "-3/4", "5/2"),
    "prelu": ([0], 0, "9/2"),
    "absolute": ([0], 0, 3),
    "min": ([-1, 0, 1], -3, -1),
    "max": ([-1, 0, 1], 1, 3),
    "transposed": ([], -17, 13),  # 3 x0 - 7 x1 on [-1, 2]^2
    "resized": ([], -11, 10),  # 3 x0 - 4 x1
}
FLAT = {1: {0: 0, 1: 0}}


def sides(first):
    """The two disjuncts for one output, whose atoms start at this number."""
    return [leaf(mu={first: 1}, alpha=FLAT), leaf(mu={first + 1: 1})]


def operators():
    for model, (bends, low, high) in RANGES.items():
        problem = load(query := f"{model}-any")
        first, piece = len(problem.atoms), [interval(k) for k in range(1, len(problem.layers))]
        piece += [cases(0), leaf(mu={first: 1}), leaf(mu={first + 1: 1})]
        steps = [interval(0), *(step for at in bends for step in (split(0, 0, at), *piece)), *piece]
        yield bounds(f"bounds-{model}", "Both bounds are reached.", query, [low], [high], *steps)
        inward = {
            "lower": (Fraction(low) + HAIR, Fraction(high)),
            "upper": (Fraction(low), Fraction(high) - HAIR),
        }
        for side, ends in inward.items():
            why = f"The {side} bound is too tight by 2^-200."
            yield bounds(
                f"leaf.bound-bounds-{model}-{side}", why, query, *([number(end)] for end in ends), *steps
            )


# fmt: off
def claims():
    steps = [*boxes(), cases(0), *sides(2)]
    yield bounds("bounds-scale", "The bounds have scales.", "abs-any", {"values": [-1], "scale": 9},
                 {"values": [4], "scale": 1}, *steps, expect="bounds")
    yield bounds("bounds-atom-on-outputs", "Atom 2 is not asserted, but keeps its number.", "abs-above-2",
                 [0], [2], *boxes(), cases(0), *sides(3))
    yield bounds("bounds-pieces", "The last disjunction is the new one.", "abs-pieces-below-a-half", ["1/2"],
                 [2], cases(0), *[*boxes(), cases(1), leaf(mu={5: 1}), leaf(mu={6: 1})] * 2, point=[1])
    yield bounds("bounds-vacuous", "The box is empty.", "abs-crossed-box", [1], [0], interval(0), empty(0, 0),
                 point=None)
    values = [number(y) for y in load("extreme-point").evaluate([Fraction(0)])[-1]]
    four = [*boxes(), cases(0), *(leaf(mu={atom: 1}) for atom in range(2, 6))]
    yield bounds("bounds-two-outputs", "Each output has its lower atom, then its upper one.", "extreme-point",
                 values, values, *four)
    yield bounds("leaf.bound-bounds-swapped", "The outputs are exchanged.", "extreme-point", values[::-1],
                 values[::-1], *four)
    yield bounds("tree.short-bounds-one-side", "The upper bound has no proof.", "abs-any", [0], [1],
                 *steps[:-1])
    yield bounds("mu.scope-bounds-atom-on-outputs", "The refutation of y > 2 proves no bound.", "abs-above-2",
                 [1], [1], *boxes(), leaf(mu={2: 1}))
    yield bounds("mu.scope-bounds-atom-in-a-disjunct",
                 "Nor is an atom on the outputs asserted in a disjunct.", "abs-outside", [1], [1], *boxes(),
                 cases(0), leaf(mu={2: 1}), leaf(mu={3: 1}, alpha=FLAT), leaf(mu={4: 1}))
    yield bounds("mu.inputs-bounds", "With no point, the claim is that the input set is empty.", "abs-any",
                 [0], [2], *steps, point=None)
    yield bounds("point.input-bounds", "The point is outside the box.", "abs-any", [0], [2], *steps,
                 point=[3])
    yield bounds("expect-bounds", "Bounds do not refute the query.", "abs-any", [0], [2], *steps,
                 expect="unsat")
    for name, lower, upper in (("no-lower", ..., [2]), ("no-upper", [0], None), ("neither", ..., ...),
                               ("long", [0, 0], [2, 2]), ("uneven", [0], [2, 2])):
        yield bounds(f"bounds.size-{name}", "There is one output.", "abs-any", lower, upper, *steps)
    yield bounds("bounds.size-none", "A disjunction with no disjunct would close the tree.", "abs-any", [],
                 [], cases(0))
    yield bounds("bounds.size-short", "There are two outputs.", "extreme-point", values[:1], values[:1],
                 *four[:-2])
    given = {"lower": {"values": [0]}, "upper": {"values": [2]}}
    yield proof("bounds.size-unsat", "The steps prove bounds, and the claim is `unsat`.", "abs-any", *steps,
                fields=given)
    yield witness("bounds.size-sat", "Only `bounds` has bounds.", "abs-any", [0],
                  fields={"lower": given["lower"]})
    yield witness("sat-no-atom-on-outputs", "Any point of the box will do.", "abs-any", [0])


def networks():
    steps = [*boxes(4), leaf(mu={4: 1, 5: 1})]
    yield proof("twice-monotone", "One model is read twice, and rises on [0, 2].", "abs-twice-falls", *steps)
    yield proof("leaf.bound-twice-equal", "The inputs may be equal.", "abs-twice-stays", *steps)
    yield witness("twice-sat", "The point has both networks' inputs.", "abs-twice-stays", [1, 1])
    yield proof("digest-others", "A network that is `equal-to` another has no model of its own.",
                "abs-twice-falls", *steps,
                fields={"others": {"g": load("abs-twice-falls").digests["network"]}})
    yield proof("format-others", "Each entry is a digest.", "abs-twice-falls", *steps,
                fields={"others": {"g": "abs.onnx"}})
# fmt: on


def entries():
    return [*operators(), *claims(), *networks()]
