"""Well-formed certificates that break a condition. Most claim something that is false."""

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
from .problems import load
from .valid import ABOVE_2, EXAMPLE, FLAT, LOWER_FROM_NEIGHBOUR, PIECE, UPPER_FROM_NEIGHBOUR

REACHED = "abs-at-least-2"  # satisfied by x = 2
LEFT_HALF = [split(0, 0), interval(1), interval(2), by_box(2)]  # refutes y >= 2 where x <= 0


# fmt: off
def documents():
    yield proof("digest-query", "The digest is another query's.", "abs-above-2", *ABOVE_2,
                fields={"query": load(REACHED).digests["query"]})
    yield proof("digest-network", "The digest is another model's.", "abs-above-2", *ABOVE_2,
                fields={"network": load("example-diagonal").digests["network"]})
    for name, why, problem, external in [
        ("changed", "The weight file has other bytes.", "external-above-2", {"external.weights": "0" * 64}),
        ("missing", "The weight file is not named.", "external-above-2", ...),
        ("surplus", "The model has no weight file.", "abs-above-2", {"external.weights": "0" * 64}),
    ]:
        yield proof(f"digest-external-{name}", why, problem, *ABOVE_2, fields={"external": external})
    yield proof("expect-sat", "A valid proof of unsat.", "abs-above-2", *ABOVE_2, expect="sat")
    yield witness("expect-unsat", "A valid witness.", REACHED, [2], expect="unsat")


def points():
    yield witness("point.size-long", "Two numbers for one input.", "abs-above-2", [2, 3])
    yield witness("point.size-short", "One number for two inputs.", "example-below-minus-7", [2])
    yield witness("point.size-none", "No numbers.", "abs-above-2", [])
    yield proof("point.size-unsat", "Two numbers for one input.", "abs-above-2", *ABOVE_2, point=[0, 0])
    yield witness("point.witness-just-outside-the-box", "x is 2 + 2^-200.",
                  "abs-above-2", {"values": [str(2**201 + 1)], "scale": 200})
    yield witness("point.witness-strict", "y is -7, which is not below -7.",
                  "example-below-minus-7", [2, "1/2"])
    yield witness("point.witness-nearest-double", "The double nearest to 0.1 is not a tenth.",
                  "abs-equals-a-tenth", {"values": [3602879701896397], "scale": 55})
    yield witness("point.witness-no-disjunct", "The point is in the box, and no more.", "abs-outside", [2])
    yield witness("point.witness-between-the-pieces", "The point is in neither box.",
                  "abs-pieces-below-a-half", [0])
    yield proof("point.input-empty-box", "A vacuous proof passed off as one that is not.",
                "abs-crossed-box", interval(0), empty(0, 0))
    yield proof("point.input-strict", "The point has x = 1, and the query x < 1.",
                "abs-open-and-empty", interval(0), leaf(mu={2: 1}))
    yield proof("point.input-half-plane", "The point is in the box, but breaks another atom on the inputs.",
                "example-beyond-the-corner", interval(0), ray(mu={4: 1}))
    yield proof("point.input-between-the-pieces", "The point is in neither box.",
                "abs-pieces-below-a-half", cases(0), *PIECE, *PIECE, point=[0])


def trees():
    yield proof("tree.short-no-steps", "There is no tree.", REACHED)
    yield proof("tree.short-no-leaf", "An interval step has a subtree.", REACHED, *boxes())
    yield proof("tree.short-after-a-lemma", "So has a lemma.", REACHED, *boxes(), lemma(1))
    yield proof("tree.short-missing-branch", "x > 0 is left out.", REACHED, interval(0), *LEFT_HALF)
    yield proof("tree.short-missing-disjunct", "y >= 2 is left out.",
                "abs-outside-or-2", *boxes(), cases(0), by_box(2))
    yield proof("tree.surplus-branch", "A split has two subtrees, not three.",
                "example-below-minus-7", *EXAMPLE, EXAMPLE[-1])
    yield proof("tree.surplus-disjunct", "Three subtrees for two disjuncts.",
                "abs-pieces-below-a-half", cases(0), *PIECE * 3, point=[1])
    yield proof("tree.surplus-after-a-leaf", "A leaf has no subtree.", "abs-above-2", *ABOVE_2, interval(0))
    yield proof("cases.scope-inner-first", "Disjunction 1 stands inside a disjunct that is not asserted.",
                "abs-nested-or-2", *boxes(), cases(1), by_box(2), leaf(mu={3: 1}))
    yield proof("cases.scope-of-a-sibling", "Disjunction 1 belongs to the first disjunct.", "abs-nested-or-2",
                *boxes(), cases(0), *[cases(1), by_box(2), leaf(mu={3: 1})] * 2)
    yield proof("cases.scope-no-such-disjunction", "The query has none.", REACHED, *boxes(), cases(0))
    yield proof("interval.order-skips-a-layer", "Layer 1 has no box.",
                REACHED, interval(0), interval(2), by_box(2))
    yield proof("interval.order-no-inputs", "Layer 0 has no box.", REACHED, interval(1), empty(1, 0))
    yield proof("interval.order-no-such-layer", "The last layer is 2.", REACHED, *boxes(4), by_box(2))
    yield proof("interval.box-before-cases", "The box atoms are all in disjuncts.",
                "abs-pieces-at-most-a-half", *PIECE, point=[1])
    for side in ("lower", "upper"):
        yield proof(f"interval.box-no-{side}", f"The {side} bound is in a disjunct, though the only one.",
                    f"abs-{side}-in-disjunct", *ABOVE_2, point=[0])
    yield proof("empty.crossed-a-point", "The interval [2, 2] is not empty.", REACHED,
                *boxes(), lemma(0, lower=sparse({0: 2}, by=[by(mu={2: 3})])), empty(0, 0))
    yield proof("empty.crossed-strict-split", "x > 2 leaves the closed interval [2, 2].",
                "abs-above-2", *boxes(), split(0, 0, 2), leaf(mu={2: 1}), empty(0, 0))
    yield proof("empty.crossed-split-scale", "The split is at 3/2, which leaves [3/2, 2].", REACHED,
                *boxes(), split(0, 0, 3, 1), interval(1), leaf(mu={2: 1}), empty(0, 0))
    yield proof("empty.crossed-in-the-sibling", "Only the first child's interval is empty.",
                REACHED, interval(0), split(0, 0, -2), empty(0, 0), empty(0, 0))
    yield proof("empty.crossed-another-variable", "It is variable 0 whose interval is empty.",
                "abs-above-2", *boxes(), split(1, 0, 3), leaf(mu={2: 1}), empty(1, 1))


def variables():
    """Each way to name a variable, in a layer with no box and beyond the end of a layer."""
    for condition, why, known, layer, index in [
        ("variable.bounded", "Layer 1 has no box.", 1, 1, 0),
        ("variable.exists", "Layer 1 has variables 0 and 1.", 2, 1, 2),
    ]:
        rest, hints = ABOVE_2[1:], {layer: {0: 0, index: 0}}
        for name, steps in {
            "lower": [lemma(layer, lower=sparse({0: -9, index: -9})), *rest],
            "upper": [lemma(layer, upper=sparse({0: 9, index: 9})), *rest],
            "split": [split(layer, index), *rest, *rest],
            "alpha": [lemma(0, lower=sparse({0: -9}, by=[by(alpha=hints)])), *rest],
            "lambda": [lemma(0, lower=sparse({0: -9}, by=[by(lam=hints)])), *rest],
        }.items():
            yield proof(f"{condition}-{name}", why, "abs-above-2", *boxes(known), *steps)
        yield proof(f"{condition}-empty", why, REACHED, *boxes(known), empty(layer, index))
    yield proof("variable.exists-largest-index", "The index is well formed.",
                REACHED, *boxes(), empty(1, 2**53 - 1))
    yield proof("variable.bounded-atom", "The atom mentions y.", REACHED, *boxes(2), leaf(mu={2: 1}))
    yield proof("variable.bounded-mixed-atom", "The atom mentions y as well as x.",
                "abs-below-x", *boxes(2), leaf(mu={2: 1}))
    yield proof("variable.bounded-zero-weight", "An atom counts even with weight 0.", "abs-above-2",
                interval(0), lemma(0, lower=sparse({0: -9}, by=[by(mu={2: 0})])), *ABOVE_2[1:])
    yield proof("variable.bounded-no-box-at-all", "A leaf needs the box of layer 0.", REACHED, leaf())
    yield proof("variable.bounded-bare-lemma", "Even a lemma with no bounds needs its layer's box.",
                "abs-above-2", lemma(0), *ABOVE_2)
    yield proof("variable.bounded-box-of-a-sibling", "Layer 2 got its box in the first subtree only.",
                REACHED, interval(0), *LEFT_HALF, by_box(2))


def multipliers():
    yield proof("weight.sign-mu", "A weight of -1 turns y <= 5 into y >= 5.",
                "abs-at-most-5", *boxes(), leaf(mu={2: -1}))
    yield proof("weight.sign-beta", "A weight of -1 turns x <= 3 into x >= 3.",
                REACHED, interval(0), split(0, 0, 3), leaf(beta={0: -1}), empty(0, 0))
    yield proof("weight.sign-tiny", "One of two weights is just below 0.",
                "abs-at-least-4", *boxes(), leaf(mu={2: 1, 0: f"-1/{2**200}"}))
    yield proof("weight.sign-in-a-lemma", "A weight of -1 on x <= 2 would give x >= 2.", "abs-at-most-0",
                *boxes(), lemma(0, lower=sparse({0: 2}, by=[by(mu={1: -1})])), leaf(mu={3: 1}))
    yield proof("mu.scope-another-disjunct", "The second case uses the first one's atom.",
                "abs-outside-or-2", *boxes(), cases(0), by_box(2), by_box(2))
    yield proof("mu.scope-no-cases", "The atom is in a disjunct.", "abs-outside-or-2", *boxes(), by_box(2))
    yield proof("mu.scope-inner-disjunct", "The atom lies one disjunction deeper.",
                "abs-nested-or-2", *boxes(), cases(0), by_box(2), by_box(2))
    yield proof("mu.scope-no-such-atom", "The last atom is 2.", REACHED, *boxes(), leaf(mu={3: 1}))
    yield proof("mu.inputs-ray", "This would be a valid leaf.", "abs-above-2", *boxes(), ray(mu={2: 1}))
    yield proof("mu.inputs-no-point", "The input set is not empty.", "abs-above-2", *ABOVE_2, point=None)
    yield proof("mu.inputs-mixed-atom", "The atom mentions y as well as x.",
                "abs-below-x", *boxes(), leaf(mu={2: 1}), point=None)
    yield proof("mu.inputs-zero-weight", "An atom counts even with weight 0.",
                "example-beyond-the-corner", *boxes(), ray(mu={4: 1, 5: 0}), point=None)
    yield proof("mu.inputs-in-a-lemma", "The box is emptied by an atom on y.", "abs-at-least-4",
                *boxes(), lemma(0, lower=sparse({0: 8}, by=[by(mu={2: 3})])), empty(0, 0), point=None)
    yield proof("beta.scope-no-split", "The path has no split.", REACHED, *boxes(), leaf(beta={0: 1}))
    yield proof("beta.scope-finished-subtree", "Split 1 was in the first subtree.", REACHED, interval(0),
                split(0, 0, -2), split(0, 0, -3), leaf(beta={1: 1}), empty(0, 0), leaf(beta={1: 1}))


def lemmas():
    yield proof("lemma.bound-one-unit-too-tight", "The walk gives y <= 2, not 2 - 2^-40.",
                REACHED, *boxes(), lemma(2, upper=sparse({0: 2**41 - 1}, scale=40)), by_box(2))
    yield proof("lemma.bound-lower-one-unit-too-tight", "The walk gives y >= 0, not 2^-40.", "abs-at-most-0",
                *boxes(), lemma(2, lower=sparse({0: 1}, scale=40, by=[by(alpha=FLAT)])), by_box(2))
    yield proof("lemma.bound-second-of-two", "The bound on x is right, and that on -x is not.",
                REACHED, *boxes(), lemma(1, upper=sparse({0: 2, 1: -3})), empty(1, 1))
    yield proof("lemma.bound-proves-itself", "The hint takes the bound from y's own interval.",
                REACHED, *boxes(), lemma(2, upper=sparse({0: 1}, by=[by(lam={2: {0: 0}})])), by_box(2))
    yield proof("lemma.bound-neighbours-in-a-circle", "x <= 0 rests on -x >= 0, and the reverse.", REACHED,
                *boxes(), lemma(1, sparse({1: 0}, by=LOWER_FROM_NEIGHBOUR),
                                sparse({0: 0}, by=UPPER_FROM_NEIGHBOUR)), interval(2), by_box(2))
    yield proof("lemma.bound-circle-on-one-side", "x0 >= 2 rests on x1 >= 2, and the reverse.",
                "example-diagonal", interval(0),
                lemma(0, lower=sparse({0: 2, 1: 2}, by=[by(mu={5: 1}), by(mu={4: 1})])),
                interval(1), interval(2), leaf(mu={6: 1}))
    for name, lower, upper in [("upper-from-lower", None, UPPER_FROM_NEIGHBOUR),
                               ("lower-from-upper", LOWER_FROM_NEIGHBOUR, None)]:
        yield proof(f"lemma.bound-{name}", "One bound is proved, but the other rests on it in the same step.",
                    "abs-above-2", *boxes(), split(0, 0, 1),
                    lemma(1, sparse({1: -1}, by=lower), sparse({0: 1}, by=upper)), *[leaf(mu={2: 1})] * 2)
    yield proof("lemma.bound-grid", "y <= 2 is true, but a walk on a grid gives less.",
                "abs-above-2", *boxes(), lemma(2, upper=sparse({0: 2}), grid=40), by_box(2))


def leaves():
    yield proof("leaf.bound-lemma-out-of-scope", "y <= 1 was proved where x <= 1 only.", REACHED, *boxes(),
                split(0, 0, 1), interval(1), lemma(2, upper=sparse({0: 1})), by_box(2), by_box(2))
    yield proof("leaf.bound-zero-not-strict", "Section 8's proof, for y <= -7.",
                "example-at-most-minus-7", *EXAMPLE)
    yield proof("leaf.bound-zero-weight-on-strict-atom", "x < 1 has weight 0.",
                "abs-at-most-0", *boxes(), leaf(mu={2: 1, 3: 0}, alpha=FLAT))
    yield proof("leaf.bound-zero-weight-on-strict-split", "x > -2 has weight 0.",
                REACHED, *boxes(), split(0, 0, -2), empty(0, 0), leaf(mu={2: 1}, beta={0: 0}))
    yield proof("leaf.bound-first-split-is-not-strict", "x <= 0 holds at 0.", "abs-at-most-0", *boxes(),
                split(1, 0), leaf(mu={2: 1}, beta={0: "1/2"}, alpha={1: {0: 0, 1: "1/2"}}),
                leaf(mu={2: 1}, beta={0: 1}))
    yield proof("leaf.bound-split-of-the-sibling", "The second child has x > -2, not x <= -2.",
                REACHED, interval(0), split(0, 0, -2), *[leaf(beta={0: 1})] * 2)
    yield proof("leaf.bound-negative-and-strict", "x < 1 is strict, but the walk gives -2.",
                "abs-at-most-0", interval(0), leaf(mu={3: 1}))
    for side, problem in (("lower", "abs-at-most-0"), ("upper", REACHED)):
        yield proof(f"leaf.bound-interval-twice-{side}", "A second interval step leaves y in [0, 3].",
                    problem, *boxes(), interval(2), by_box(2))
    yield proof("leaf.bound-no-multipliers", "0 <= 0 is no contradiction.", REACHED, *boxes(), leaf())
    yield proof("leaf.bound-example-without-beta", "Section 8's first walk gives -3 without beta.",
                "example-below-minus-7", *EXAMPLE[:-2], *[leaf(mu={4: 1})] * 2)
    yield proof("leaf.bound-alpha-too-steep", "A slope of 2 would give y >= 2 where x >= 1.",
                "abs-pieces-at-most-a-half", cases(0), *boxes(), leaf(mu={4: 1}, alpha={1: {1: 2}}), *PIECE,
                point=[1])
    yield proof("leaf.bound-lambda-is-paid-for", "No choice of lambda proves what is false.",
                REACHED, *boxes(), leaf(mu={2: 1}, lam={1: {0: 0, 1: 0}}))
    yield proof("leaf.bound-ray", "The branch x <= 0 has inputs.",
                "abs-at-most-0", *boxes(), split(0, 0), ray(beta={0: 1}), by_box(2))
    yield proof("leaf.bound-grid", "The exact walk gives 0, and rounding costs a little.",
                "abs-above-2", *boxes(), leaf(grid=40, mu={2: 1}))
# fmt: on


def entries():
    return [*documents(), *points(), *trees(), *variables(), *multipliers(), *lemmas(), *leaves()]
