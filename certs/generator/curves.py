"""Certificates about curves. Most models are one curve: layer 1 has it, and layer 2 is the output."""

from fractions import Fraction

from naive_checker import floor, open_contexts

from .notation import (
    boxes,
    by_box,
    cases,
    empty,
    interval,
    leaf,
    lemma,
    lines,
    number,
    proof,
    sparse,
    split,
    witness,
)
from .problems import load
from .rounding import GRIDS, family
from .units import CURVES

MARGIN = Fraction(1, 2**90)
CLOSED = by_box(2)
HULL = [*boxes(), lines(1)]
UNDER_THE_CHORD = leaf(mu={2: 1})
PLANES = {  # for x0 in [-1, 2] and x1 in [1/2, 3]; each touches at three corners
    "lower": [("1/2", -1, "1/2"), (3, 2, -6)],
    "upper": [(3, -1, 3), ("1/2", 2, -1)],
}
BROKEN_PLANES = {
    "no-slopes": {"slopes": ...},
    "short-slopes": {"slopes": {"values": []}},
    "long-across": {"across": {"values": [0, 0]}},
    "slopes-as-a-list": {"slopes": [0]},
    "float-slope": {"slopes": {"values": [0.0]}},
    "no-lines": {"at": [], "values": [], "slopes": {"values": []}},
    "multipliers": {"by": [{}]},
}


def touching(model):
    """For each side, a line that comes nearest at each end, and if it can, one that does between them."""
    problem = load(f"{model}-large")
    curve, (side,) = problem.layers[1].curve, open_contexts(problem, boxes())[0].boxes[1].sides
    chord = floor(20, (curve.f(side[1]) - curve.f(side[0])) / (side[1] - side[0]))
    for name, sign in (("lower", 1), ("upper", -1)):
        found = {}
        for slope in (chord, 99, -99):
            gaps = [sign * gap for gap in curve.gaps(side, side, slope, 0)]
            where = ("left-end", "right-end", "middle", "middle")[gaps.index(min(gaps))]
            found[where] = (slope, floor(100, min(gaps)))
        for where, (slope, least) in found.items():
            clear, crossing = (
                lines(1, **{name: {0: (number(slope), number(sign * (least + shift)))}})
                for shift in (-MARGIN, MARGIN)
            )
            yield f"{name}-{where}", clear, crossing


# fmt: off
def each_curve():
    for model in CURVES:
        query, found = f"{model}-large", list(touching(model))
        yield proof(f"lines-{model}", "Each line clears the curve by 2^-90.",
                    query, *boxes(), *(clear for _, clear, _ in found), CLOSED)
        for place, _, crossing in found:
            yield proof(f"lines.bound-{model}-{place}",
                        "The line crosses the curve by 2^-90, and only there.", query, *boxes(), crossing,
                        CLOSED)


def products():
    both = [lines(1, lower={0: low}, upper={0: high}) for low, high in zip(*PLANES.values(), strict=True)]
    yield proof("lines-product", "Planes are compared exactly, so they may touch.",
                "product-large", *boxes(), *both, lines(1, lower={1: (-1, "1/2", "1/2")}), by_box(4))
    for side, sign in (("lower", 1), ("upper", -1)):
        for x, dx in ((-1, -9), (2, 9)):
            for y, dy in ((Fraction(1, 2), -9), (Fraction(3), 9)):
                plane = (sign * dx, sign * dy, number(x * y - sign * (dx * x + dy * y - MARGIN)))
                corner = f"{'left' if dx < 0 else 'right'}-{'bottom' if dy < 0 else 'top'}"
                yield proof(f"lines.bound-product-{side}-{corner}", "The plane fails at this corner alone.",
                            "product-large", *boxes(), lines(1, **{side: {0: plane}}), by_box(4))
    yield proof("lines.bound-product-partner",
                "The plane holds for variable 0, but not with operands swapped.", "product-large", *boxes(),
                lines(1, lower={0: (3, 2, -6), 1: (-1, "1/2", 1)}), by_box(4))
    yield witness("product-sat", "2 * 3 = 6.", "product-at-least-6", [2, 3])
    yield witness("quotient-sat", "2 / (1/2) = 4.", "quotient-at-least-4", [2, "1/2"])
    yield proof("quotient-unsat", "The ranges are exact.", "quotient-above-4", *boxes(4), *quotient_leaf())
    yield proof("leaf.bound-quotient-reached", "4 is reached.", "quotient-at-least-4", *boxes(4),
                *quotient_leaf())


def quotient_leaf():
    return [lines(1), lines(2), leaf(mu={4: 1})]


def ranges():
    yield proof("sigmoid-exact-at-0", "The range ends at exactly 1/2.", "sigmoid-above-a-half", *HULL,
                leaf(mu={2: 1}))
    yield proof("leaf.bound-sigmoid-at-0", "1/2 is reached.", "sigmoid-at-least-a-half", *HULL,
                leaf(mu={2: 1}))
    yield witness("sigmoid-sat-at-0", "The enclosure at 0 is exact.", "sigmoid-at-least-a-half", [0])
    yield witness("point.witness-sigmoid-strict", "It is not above 1/2.", "sigmoid-above-a-half", [0])
    yield witness("point.witness-sigmoid-too-near", "It is a witness, but not throughout the enclosure.",
                  "sigmoid-at-least-0.73", [1])
    yield witness("point.witness-sigmoid-just-false", "The top of the enclosure would do.",
                  "sigmoid-at-least-0.74", [1])
    yield witness("point.witness-sigmoid-just-above", "The bottom of the enclosure would do.",
                  "sigmoid-at-most-0.73", [1])
    yield proof("leaf.bound-sigmoid-just-true", "The range is rounded outward.",
                "sigmoid-at-least-0.73", *HULL, leaf(mu={2: 1}))
    yield proof("lines-finer-than-the-range", "A line is compared at 128 bits.", "sigmoid-at-least-0.74",
                *boxes(), lines(1, upper={0: (0, f"731058578630004879251159241825/{10**30}")}),
                leaf(mu={2: 1}))
    yield proof("sigmoid-far-out", "The range is clamped to [0, 1].",
                "sigmoid-far-out", *HULL, cases(0), leaf(mu={2: 1}), leaf(mu={3: 1}), point=[0])
    yield proof("square-range", "The range starts at 0.", "square-below-0", *HULL, leaf(mu={2: 1}))
    yield witness("square-sat", "The least value is between the ends.", "square-at-most-0", [0])
    yield proof("leaf.bound-square-between-the-ends", "0 is reached.", "square-at-most-0", *HULL,
                leaf(mu={2: 1}))
    yield proof("lines-touching", "The balls are exact, so the tangent passes.", "square-below-the-tangent",
                *boxes(), lines(1, lower={0: (2, -1)}), leaf(mu={2: 1}))
    yield proof("lines.bound-square-level", "A level line must clear the vertex.",
                "square-at-most-0", *boxes(), lines(1, lower={0: (0, 1)}), leaf(mu={2: 1}))
    yield proof("lines-steepest", "The slope 1/4 is reached at 0 alone, and 0 never.", "sigmoid-above-a-half",
                *boxes(), lines(1, lower={0: ("1/4", "1/2")}, upper={0: (0, "1/2")}), leaf(mu={2: 1}))


def domains():
    yield witness("inverse-sat", "The witness needs only its own point.", "inverse-across-0", ["1/2"])
    yield witness("curve.domain-witness", "1/0 has no value.", "inverse-across-0", [0])
    yield proof("curve.domain-across-0", "The ends alone would give [-1, 1].", "inverse-across-0", *HULL,
                CLOSED)
    yield proof("curve.domain-lines", "`lines` computes a range too.", "inverse-across-0", *boxes(2),
                lines(1), CLOSED)
    yield proof("curve.domain-ends-at-0", "A split at 0 leaves closed intervals.",
                "inverse-across-0", *boxes(2), split(1, 0), *[interval(2), CLOSED] * 2)
    crossed = [split(1, 0, -2), split(1, 0), empty(1, 0), interval(2), empty(1, 0), CLOSED]
    yield proof("curve.domain-crossed", "The interval [0, -2] is empty, but 0 is one of its ends.",
                "inverse-across-0", *boxes(2), *crossed)
    for name, bits in (("steep-largest", 2047), ("curve.domain-too-many-bits", 2048)):
        yield proof(name, f"An end has {bits + 1} bits, and the exponent is 64.", "steep-below-0", *boxes(2),
                    split(1, 0, f"1/{2**bits}"), *[interval(2), lines(1), leaf(mu={2: 1})] * 2)


def hulls():
    query, level = "sigmoid-above-the-chord", lines(1, upper={0: ("4/25", "27/50")})
    yield witness("sigmoid-sat", "The whole enclosure meets the atom.", query, ["7/5"])
    yield proof("lines.bound-false-chord", "The line holds at both ends, and would prove a false claim.",
                query, *boxes(), level, UNDER_THE_CHORD)
    yield proof("leaf.bound-lambda-on-a-curve", "What lambda does not pass on is paid for over the box.",
                query, *boxes(), lines(1, upper={0: ("1/4", "1/2")}), leaf(mu={2: 1}, lam={1: {0: 0}}))
    yield proof("lines.missing-none", "The curve is not the identity.", query, *boxes(), UNDER_THE_CHORD)
    yield proof("leaf.bound-hull-of-the-parent", "Level lines of the whole box do not do.", query, *HULL,
                UNDER_THE_CHORD)
    yield proof("lines.missing-sibling", "The line holds where x <= 1/4, and a sibling does not see it.",
                query, *boxes(), split(1, 0, "1/4"), level, UNDER_THE_CHORD, UNDER_THE_CHORD)
    yield proof("lines.curve-across", "Only a product has partners. Here `across` would tilt a true line.",
                query, *boxes(), lines(1, upper={0: (1, "-21/25", "13/25")}), UNDER_THE_CHORD)
    large, walked = "sigmoid-large", leaf(mu={2: 1})
    yield proof("hull-is-kept", "Lemmas, splits and other layers' intervals keep a hull.", large, *HULL,
                lemma(1, sparse({0: -3}), sparse({0: 3})), interval(0), interval(2), split(1, 0), walked,
                walked)
    yield proof("hull-is-replaced", "The second step's lines are level.",
                large, *boxes(), lines(1, upper={0: (0, 99)}), lines(1, grid=0), leaf(grid=8, mu={2: 1}))
    yield proof("leaf.bound-hull-is-replaced", "The first step's lines are gone.",
                large, *HULL, lines(1, upper={0: (0, 99)}), walked)
    yield proof("lemma-on-a-curve", "The top layer needs no hull.",
                large, *boxes(), lemma(1, sparse({0: -3})), lines(1), walked)
    yield proof("lines.missing-after-interval", "`interval` drops the hull.", large, *HULL, interval(1),
                walked)
    yield proof("lines.missing-lemma", "A lemma walks too.", large, *boxes(), lemma(2, sparse({0: -9})),
                lines(1), walked)
    for name, layer in (("input", 0), ("output", 2)):
        yield proof(f"lines.curve-{name}", "The layer is not curved.", large, *HULL, lines(layer), walked)
    yield proof("lines.curve-relu", "A ReLU is not a curve.", "abs-above-2", *HULL, walked)
    yield proof("variable.bounded-lines", "The layer has no box.", large, interval(0), lines(1), *HULL,
                walked)
    yield proof("variable.exists-lines", "The layer has one variable.", large, *boxes(),
                lines(1, upper={0: (0, 1), 1: (0, 1)}), walked)
    yield proof("cut.relu-curve", "A cut may not weigh a curve's output.", large, *HULL,
                {"step": "cut", "name": 0, "a": {"1": sparse({0: 1})}}, walked, walked)
    good = lines(1, upper={0: (0, 1)})
    for name, change in BROKEN_PLANES.items():
        planes = {field: value for field, value in (good["upper"] | change).items() if value is not ...}
        yield proof(f"format-planes-{name}", "Planes has a slope for each line, and nothing more.",
                    large, *boxes(), good | {"upper": planes}, walked)
# fmt: on


def entries():
    for part in (each_curve, products, ranges, domains, hulls):
        yield from part()
    for grids in GRIDS:
        yield from family("bent", *grids, split(1, 0, "1/9"))
