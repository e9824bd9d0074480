"""Valid certificates. The model `abs` is y = relu(x) + relu(-x), and its usual box is [-1, 2]."""

from .notation import (
    boxes,
    by,
    by_box,
    cases,
    empty,
    interval,
    leaf,
    lemma,
    proof,
    ray,
    sparse,
    split,
    witness,
)  # fmt: skip

FLAT = {1: {0: 0, 1: 0}}  # slopes with which the walk on `abs` gives y >= 0
ABOVE_2 = [*boxes(), leaf(mu={2: 1})]
EXAMPLE = [*boxes(), split(1, 1), *[leaf(mu={4: 1}, beta={0: 1})] * 2]
PIECE = [*boxes(), leaf(mu={4: 1})]

# On `abs`, the two variables of layer 1 add up to 0. These hints bound each by the other's interval.
UPPER_FROM_NEIGHBOUR = [by(lam={1: {0: -1, 1: -1}})]
LOWER_FROM_NEIGHBOUR = [by(lam={1: {0: 1, 1: 1}})]


# fmt: off
def witnesses():
    yield witness("sat-fraction", "The least y is -7, at (2, 1/2).", "example-at-most-minus-7", [2, "1/2"])
    yield witness("sat-scale", "The same point with a scale.",
                  "example-at-most-minus-7", {"values": [4, 1], "scale": 1})
    yield witness("sat-on-the-box-edge", "Only x = 2 reaches 2.", "abs-at-least-2", [2], expect="sat")
    yield witness("sat-at-zero", "Only x = 0 reaches 0.", "abs-at-most-0", [0])
    yield witness("sat-negative-input", "Any point of the box will do.", "abs-at-most-5", [-1])
    yield witness("sat-mixed-atom", "Only x = -1 has y - x >= 2.", "abs-far-above-x", [-1])
    yield witness("sat-positive-box", "Any point of the box will do.", "abs-positive", ["3/2"])
    yield witness("sat-decimal", "The query's 0.1 is exactly a tenth.", "abs-equals-a-tenth", ["-1/10"])
    yield witness("sat-unreduced", "A fraction may have common factors, and zeros before p.",
                  "abs-equals-a-tenth", ["003/30"])
    yield witness("sat-largest-integer", "The largest JSON integer.",
                  "abs-at-most-5", {"values": [2**53 - 1], "scale": 52})
    yield witness("sat-largest-scale", "The largest scale.", "abs-at-most-5", {"values": [1], "scale": 1200})
    yield witness("sat-second-disjunct", "One disjunct is enough.", "abs-outside-or-2", [2])
    yield witness("sat-beside-a-nested-or", "The inner disjunction need not hold.", "abs-nested-or-2", [2])
    yield witness("sat-first-piece", "The box comes from a disjunct.", "abs-pieces-at-most-a-half", ["-1/2"])
    yield witness("sat-upper-in-disjunct", "One side comes from a disjunct.", "abs-upper-in-disjunct", [2])
    yield witness("sat-two-outputs", "The atom compares one output with the other.", "extreme-ordered", [1])
    yield witness("sat-equal-inputs", "An equation is two atoms.", "example-diagonal", [0, 0])


def leaves():
    yield proof("example", "Section 8 of the specification.", "example-below-minus-7", *EXAMPLE)
    yield proof("leaf-zero-and-strict", "The walk gives 0, and the atom is strict.",
                "abs-above-2", *ABOVE_2, expect="unsat")
    yield proof("leaf-positive", "The walk gives 2.", "abs-at-least-4", *ABOVE_2)
    yield proof("leaf-tiny", "Any positive bound is enough.", "abs-at-least-4", *boxes(),
                {"step": "leaf", "mu": sparse({2: 1}, scale=1200)})
    yield proof("leaf-fractions", "Multipliers may be fractions, or zero.",
                "abs-above-2", *boxes(), leaf(mu={2: "22/7", 0: 0}))
    yield proof("leaf-beyond-64-bits", "A string holds an integer of any size.",
                "abs-above-2", *boxes(), leaf(mu={2: str(10**30)}))
    yield proof("leaf-alpha", "The default slopes give -1, and these give 0.",
                "abs-below-0", *boxes(), leaf(mu={2: 1}, alpha=FLAT))
    yield proof("leaf-alpha-out-of-range", "A slope may be any number: the walk pays for it.",
                "abs-above-2", *boxes(), split(0, 0, -2),
                leaf(mu={2: 1}, beta={0: 99}, alpha={1: {0: -3, 1: 7}}), leaf(mu={2: 1}))
    yield proof("leaf-lambda", "The output's interval is enough.", "abs-at-least-4", *boxes(), by_box(2))
    yield proof("leaf-unused-hints", "Hints on layer 0, and slopes of an identity layer, have no effect.",
                "abs-above-2", *boxes(), leaf(mu={2: 1}, alpha={0: {0: 5}, 2: {0: 5}}, lam={0: {0: 5}}))
    yield proof("leaf-mixed-atom", "The atom mentions an input and an output.",
                "abs-below-x", *boxes(), leaf(mu={2: 1}))
    yield proof("leaf-grid", "The margin covers the rounding.",
                "abs-at-least-4", *boxes(grid=8), leaf(grid=8, mu={2: 1}))
    yield proof("leaf-finest-grid", "The largest grid.",
                "abs-at-least-4", *boxes(grid=1200), leaf(grid=1200, mu={2: 1}))
    yield proof("ray-strict-split", "No input is above 2: the walk gives 0, and the second split is strict.",
                "abs-above-2", *boxes(), split(0, 0, 2), leaf(mu={2: 1}), ray(beta={0: 1}))
    yield proof("ray-top-is-the-input", "The walk starts at layer 0, so the grid costs nothing.",
                "abs-above-2", *boxes(), split(0, 0, -2), ray(grid=0, beta={0: 1}), leaf(mu={2: 1}))
    for name, grid in (("ray-phases", None), ("ray-phases-grid", 16)):
        yield proof(name, "x > 1 and -x > 0 cannot both hold.", "abs-at-least-4", *boxes(grid=grid),
                    split(1, 0, 1), by_box(2), split(1, 1), by_box(2), ray(grid=grid, beta={0: 1, 1: 1}))


def trees():
    yield proof("lemma-upper-exactly-tight", "The walk gives y <= 2.", "abs-above-2",
                *boxes(), lemma(2, upper=sparse({0: 2**41}, scale=40)), by_box(2))
    yield proof("lemma-lower-exactly-tight", "The walk gives y >= 0.", "abs-below-0",
                *boxes(), lemma(2, lower=sparse({0: 0}, by=[by(alpha=FLAT)])), by_box(2))
    yield proof("lemma-looser-than-the-box", "The old interval is kept.", "abs-outside", *boxes(),
                lemma(2, sparse({0: -9}), sparse({0: 9})), cases(0), by_box(2), by_box(3), leaf(mu={4: 1}))
    yield proof("lemma-without-bounds", "A lemma may state nothing.",
                "abs-above-2", *boxes(), lemma(1), leaf(mu={2: 1}))
    yield proof("lemma-before-the-other-boxes", "A bound on an input needs the box of layer 0 only.",
                "abs-above-2", interval(0), lemma(0, lower=sparse({0: -1}, by=[by()])), *ABOVE_2[1:])
    yield proof("lemma-on-an-input", "The atom on y gives x >= 8, so the box is empty.", "abs-at-least-4",
                *boxes(), lemma(0, lower=sparse({0: 8}, by=[by(mu={2: 3})])), empty(0, 0))
    yield proof("lemma-from-a-split", "With beta, the split on -x bounds x.", "abs-above-2", *boxes(),
                split(1, 1, -1), lemma(0, lower=sparse({0: 1}, by=[by(beta={0: 1})])), leaf(mu={2: 1}),
                leaf(mu={2: 1}))
    yield proof("lemma-from-an-earlier-lemma", "A later step may rest on a bound.", "abs-above-2", *boxes(),
                split(0, 0, 1), lemma(1, lower=sparse({1: -1})),
                lemma(1, upper=sparse({0: 1}, by=UPPER_FROM_NEIGHBOUR)), interval(2), by_box(2),
                leaf(mu={2: 1}))
    yield proof("interval-after-splits", "Each branch computes its own intervals.", "abs-above-2",
                interval(0), split(0, 0), *[interval(1), interval(2), by_box(2)] * 2)
    yield proof("interval-keeps-the-old-box", "y <= 2 outlives the second interval step.", "abs-above-2",
                *boxes(), lemma(2, upper=sparse({0: 2})), interval(2), by_box(2))
    yield proof("interval-tightest-atoms", "The box is [-1, 1/3], from a strict atom and a scaled one.",
                "abs-repeated-bounds", *boxes(), lemma(0, sparse({0: -1}), sparse({0: "1/3"})),
                leaf(mu={5: 1}), point=[0])
    yield proof("split-scale", "The second child has x >= 5/2.", "abs-above-2",
                *boxes(), split(0, 0, 5, 1), leaf(mu={2: 1}), empty(0, 0))
    yield proof("split-output", "A bound with a search of its own.", "abs-at-least-4",
                *boxes(), split(2, 0, "7/3"), by_box(2), leaf(beta={0: 1}))
    yield proof("empty-by-a-hair", "The grid does not widen the interval for this step.", "abs-above-2",
                *boxes(grid=0), split(1, 0, 2**41 + 1, 40), leaf(mu={2: 1}), empty(1, 0))
    yield proof("cases-three", "One subtree for each disjunct, in order.", "abs-outside",
                *boxes(grid=4), cases(0), leaf(grid=4, mu={2: 1}), by_box(3), leaf(mu={4: 1}))
    yield proof("cases-nested", "An outer clause stays asserted in an inner one.", "abs-nested", *boxes(),
                cases(0), cases(1), leaf(mu={2: 1, 3: 1}), leaf(mu={4: 1}), by_box(5))
    yield proof("cases-before-the-box", "Each disjunct has its own box.",
                "abs-pieces-below-a-half", cases(0), *PIECE, *PIECE, point=[1])


def documents():
    yield proof("vacuous-box", "The box is empty.", "abs-crossed-box", interval(0), empty(0, 0), point=None)
    yield proof("vacuous-constant-atom", "1 <= 0 mentions no layer.",
                "abs-false-atom", interval(0), ray(mu={2: 1}), point=None)
    yield proof("vacuous-strict", "x >= 1 and x < 1.",
                "abs-open-and-empty", interval(0), leaf(mu={2: 1}), point=None)
    for name, grid in (("vacuous-ray", None), ("vacuous-ray-grid", 0)):
        yield proof(name, "The half-plane misses the box.",
                    "example-beyond-the-corner", interval(0, grid), ray(grid=grid, mu={4: 1}), point=None)
    yield proof("external-weights", "The weights are in a file of their own.", "external-above-2", *ABOVE_2)
    yield proof("gzip", "All three files are gzipped.", "packed-above-2", *ABOVE_2, gzipped=True)
    yield proof("nulls", "An optional field may be null.", "abs-above-2", interval(0) | {"grid": None},
                interval(1), interval(2), lemma(2, upper=sparse({0: 2}, by=None)) | {"lower": None},
                leaf(mu={2: 1}) | {"beta": None, "grid": None})
    yield proof("tag-last", "Fields come in any order.",
                "abs-above-2", *(dict(reversed(step.items())) for step in ABOVE_2))
# fmt: on


def entries():
    return [*witnesses(), *leaves(), *trees(), *documents()]
