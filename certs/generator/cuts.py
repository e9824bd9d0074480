"""Certificates with cuts and conflicts. On `abs`, b0 is the phase bit of x, and b1 that of -x."""

from .notation import (
    boxes,
    by,
    cases,
    conflict,
    cut,
    empty,
    interval,
    leaf,
    lemma,
    proof,
    ray,
    sparse,
    split,
)  # fmt: skip
from .valid import FLAT

TRUE = "abs-at-least-4"
# False claims, with the inputs that satisfy each query.
AT_2, AT_0, AT_MINUS_1 = "abs-at-least-2", "abs-at-most-0", "abs-far-above-x"
FROM_1_TO_2 = "abs-positive"  # the box is [1, 2], where a walk on a grid pays nothing for the input

X_ON, X_OFF, MINUS_X_ON = (1, 0, True), (1, 0, False), (1, 1, True)
BY_QUERY, BY_CUT, BY_BOTH = leaf(mu={2: 1}), leaf(gamma={0: 1}), leaf(mu={2: 1}, gamma={0: 1})
BY_TWO_SPLITS = ray(beta={0: 1, 1: 1})
ALWAYS, NEVER = cut(0, value=1), cut(0, value=-1)  # -1 <= 0 and 1 <= 0
NO_INPUT, CROSSED = split(0, 0, -2), empty(0, 0)  # the first child of this split is empty

# Each of these leaves a cut named 0.
Y_AT_MOST_2 = [cut(0, z={2: {0: 1}}, value=2), BY_CUT]
NOT_BOTH_ON = [conflict(0, X_ON, MINUS_X_ON), BY_TWO_SPLITS]  # b0 + b1 - 1 <= 0
MUST_BE_ON = [conflict(0, X_OFF), BY_QUERY]  # 1 - b0 <= 0, where y >= 2
MUST_BE_OFF = [conflict(0, X_ON), leaf(mu={2: 1}, beta={0: 1})]  # b0 <= 0, where y <= 0


def big_m(grid=None):
    """a0 <= 2 b0, a1 <= b1 and b0 + b1 <= 1. Together they give y <= 2."""
    return [
        *NOT_BOTH_ON,
        cut(1, a={1: {0: 1}}, phase={1: {0: -2}}),
        leaf(gamma={1: 1}, lam=FLAT),
        cut(2, a={1: {1: 1}}, phase={1: {1: -1}}),
        leaf(gamma={2: 1}, lam=FLAT),
        leaf(grid=grid, mu={2: 1}, gamma={0: 2, 1: 1, 2: 2}, lam=FLAT),
    ]


# fmt: off
def accepted():
    yield proof("cut-on-z", "The hypothesis y > 2 is strict, so a bound of 0 refutes it.",
                TRUE, *boxes(), *Y_AT_MOST_2, leaf(mu={2: 1}, gamma={0: 1}, lam={2: {0: 0}}))
    yield proof("cut-on-a", "Without the cut a0 + a1 >= 0, the last walk gives -1.", "abs-below-0",
                *boxes(), cut(0, a={1: {0: -1, 1: -1}}), leaf(gamma={0: 1}, alpha=FLAT), BY_BOTH)
    yield proof("cut-on-phases", "Two cuts that tie a to b, and a conflict, give y <= 2.",
                "abs-above-2", *boxes(), *big_m())
    yield proof("cut-on-phases-grid", "The same, with a margin for the rounding.",
                TRUE, *boxes(grid=8), *big_m(grid=8))
    yield proof("cut-scale", "The scale divides the value alone: y <= 5/2.",
                TRUE, *boxes(), cut(0, z={2: {0: 1}}, value=5, scale=1), BY_CUT, BY_BOTH)
    yield proof("cut-on-the-inputs", "It needs the box of layer 0 only. A ray may use it.",
                "example-beyond-the-corner", interval(0), cut(0, z={0: {0: 1, 1: 1}}, value=4),
                ray(gamma={0: 1}), ray(mu={4: 1}, gamma={0: 1}), point=None)
    yield proof("cut-on-an-output-in-a-ray", "A cut is no atom, so a ray may use one on y.",
                TRUE, *boxes(), Y_AT_MOST_2[0], ray(gamma={0: 1}), BY_BOTH)
    yield proof("cut-in-a-lemma", "The cut 1 <= b0 gives x >= 0, by way of a layer after the lemma's.",
                "abs-above-2", *boxes(), *MUST_BE_ON,
                lemma(0, lower=sparse({0: 0}, by=[by(gamma={0: 1}, lam={1: {0: -1}})])), BY_QUERY)
    yield proof("cut-with-no-variables", "0 < 0 is refuted, and 0 <= 0 is left.",
                TRUE, *boxes(), cut(0), BY_CUT, BY_QUERY | {"gamma": None})
    yield proof("cut-largest-name", "Names need not be consecutive.", TRUE, *boxes(),
                cut(2**53 - 1, value=1), leaf(gamma={2**53 - 1: 1}), BY_QUERY)
    yield proof("cut-replaces-its-namesake", "Both children have the new cut.",
                TRUE, *boxes(), ALWAYS, BY_CUT, *Y_AT_MOST_2, leaf(mu={2: 1}, gamma={0: 1}, lam={2: {0: 0}}))
    yield proof("cut-outlives-a-namesake", "The sibling still has the older cut.", TRUE, *boxes(),
                NEVER, BY_QUERY, split(0, 0), ALWAYS, BY_CUT, BY_QUERY, BY_CUT)
    yield proof("cut-is-not-a-split", "The split after a cut is split 0.",
                TRUE, *boxes(), ALWAYS, BY_CUT, NO_INPUT, ray(beta={0: 1}), BY_QUERY)
    yield proof("conflict-known-bits", "Two splits at 0 make b0 and b1 known.", TRUE, *boxes(), *NOT_BOTH_ON,
                split(1, 0), BY_QUERY, split(1, 1), BY_QUERY, ray(gamma={0: 1}))
    yield proof("conflict-makes-bits-known", "So do the active entries of another conflict.", TRUE, *boxes(),
                *NOT_BOTH_ON, conflict(1, MINUS_X_ON, X_ON), BY_CUT, BY_QUERY)
    yield proof("conflict-inactive", "Where u = 0 the bit is 0.",
                TRUE, *boxes(), *MUST_BE_ON, split(1, 0), BY_CUT, BY_QUERY)
    yield proof("conflict-splits-in-order", "After split 0, x <= 0 is split 1 and -x > 0 is split 2.",
                TRUE, *boxes(), split(0, 0, 1), BY_QUERY, conflict(0, X_OFF, MINUS_X_ON),
                ray(beta={0: 1, 1: 1}, lam={1: {1: 0}}), BY_QUERY)
    yield proof("conflict-narrows-the-box", "x <= 0 crosses x >= 1.",
                "abs-positive-above-2", *boxes(), conflict(0, X_OFF), empty(1, 0), BY_QUERY)
    yield proof("conflict-of-nothing", "With no entries the cut is 1 <= 0.",
                TRUE, *boxes(), conflict(0), BY_QUERY, BY_CUT)
    yield proof("conflict-repeats", "The cut is 2 b0 - 1 <= 0.", TRUE, *boxes(),
                conflict(0, X_ON, X_ON), BY_QUERY, split(1, 0), BY_QUERY, BY_CUT)
    yield proof("conflict-replaces-a-cut", "The first child has the older cut, and the second the new one.",
                TRUE, *boxes(), NEVER, BY_QUERY, conflict(0, X_ON), BY_CUT,
                lemma(0, lower=sparse({0: -1}, by=[by(gamma={0: 1})])), BY_QUERY)
    positive = ["abs-positive-above-2", *boxes(grid=0)]
    yield proof("bit-from-an-interval", "Where l > 0 the bit is 1, with no split.",
                *positive, conflict(0, X_ON), BY_QUERY, BY_CUT)
    yield proof("bit-known-from-a-positive-split", "x > 1/2 makes it known, though l is widened to 0.",
                TRUE, *boxes(grid=0), conflict(0, X_ON), BY_QUERY, split(1, 0, "1/2"), BY_QUERY,
                leaf(grid=4, gamma={0: 1}))
    yield proof("bit-stays-known", "A later split, at a negative value, takes nothing away.", TRUE, *boxes(),
                conflict(0, X_ON), BY_QUERY, split(1, 0), BY_QUERY, split(1, 0, -1), BY_QUERY, interval(1),
                BY_CUT)
    yield proof("bit-known-is-not-rounded", "q = 1/2 moves into the constant, where the grid would drop it.",
                *positive, conflict(0, X_ON), BY_QUERY, split(1, 0), BY_QUERY, leaf(grid=0, gamma={0: "1/2"}))
    for part in ("a", "phase"):
        twice = [step for name in (0, 1) for step in (cut(name, **{part: {1: {0: "1/2"}}}), BY_QUERY)]
        yield proof(f"cut-{part}-rounded-after-the-sum", "Two halves make 1, and each alone is rounded to 0.",
                    *positive, *twice, leaf(grid=0, gamma={0: 1, 1: 1}, lam=FLAT))


def scopes():
    yield proof("tree.short-cut", "A cut has two subtrees.", AT_2, *boxes(), ALWAYS, BY_CUT)
    yield proof("tree.short-conflict", "So has a conflict.", AT_2, *boxes(), *MUST_BE_ON)
    yield proof("gamma.scope-no-cut", "The context has none.", AT_2, *boxes(), BY_CUT)
    yield proof("gamma.scope-zero-weight", "A name counts even with weight 0.",
                TRUE, *boxes(), leaf(mu={2: 1}, gamma={0: 0}))
    yield proof("gamma.scope-position-for-name", "The only cut is named 5.",
                TRUE, *boxes(), cut(5, value=1), BY_CUT, BY_QUERY)
    yield proof("gamma.scope-in-a-lemma", "The context has no cut.",
                AT_2, *boxes(), lemma(0, lower=sparse({0: 3}, by=[by(gamma={0: 4})])), CROSSED)
    yield proof("gamma.scope-conflict-in-its-own-proof", "Only the second child has the cut 1 <= 0.",
                AT_2, *boxes(), conflict(0), BY_CUT, BY_CUT)
    yield proof("gamma.scope-finished-hypothesis", "The hypothesis 1 < 0 ended with its subtree.",
                AT_2, *boxes(), NO_INPUT, ALWAYS, BY_CUT, CROSSED, BY_CUT)
    yield proof("gamma.scope-cut-of-a-sibling", "1 <= 0 was proved where x <= -2 only.",
                AT_2, *boxes(), NO_INPUT, NEVER, CROSSED, BY_CUT, BY_CUT)
    yield proof("gamma.scope-conflict-of-a-sibling", "The same, from a conflict.",
                AT_2, *boxes(), NO_INPUT, conflict(0), CROSSED, BY_CUT, BY_CUT)
    yield proof("gamma.scope-cut-of-another-disjunct", "1 <= 0 was proved where y < 0 only.",
                "abs-outside-or-2", *boxes(), cases(0),
                NEVER, leaf(mu={2: 1}, alpha=FLAT), BY_CUT, BY_CUT)
    yield proof("leaf.bound-namesake-in-a-sibling", "Here the cut is still -1 <= 0.",
                AT_2, *boxes(), ALWAYS, BY_CUT, NO_INPUT, NEVER, CROSSED, BY_CUT, BY_CUT)
    yield proof("leaf.bound-replaced-cut", "-1 <= 0 has taken the place of 1 <= 0.",
                TRUE, *boxes(), NEVER, BY_QUERY, ALWAYS, BY_CUT, BY_CUT)
    yield proof("leaf.bound-cut-in-its-own-proof", "The first child has -1 < 0, not 1 <= 0.",
                AT_2, *boxes(), NEVER, BY_CUT, BY_CUT)
    yield proof("leaf.bound-hypothesis-in-the-second-child", "The second child has -1 <= 0, not 1 < 0.",
                AT_2, *boxes(), ALWAYS, BY_CUT, BY_CUT)
    yield proof("beta.scope-cut", "A cut is not a split.", AT_2, *boxes(), ALWAYS, *[leaf(beta={0: 1})] * 2)
    yield proof("beta.scope-after-a-conflict", "Its splits belong to the first child.",
                AT_2, *boxes(), *NOT_BOTH_ON, BY_TWO_SPLITS)
    yield proof("empty.crossed-after-a-conflict", "So do its intervals.", AT_2, *boxes(),
                lemma(1, lower=sparse({0: 2}, by=[by(mu={2: 3})])), conflict(0, X_OFF), *[empty(1, 0)] * 2)
    yield proof("empty.crossed-cut", "The hypothesis x > 3 does not change the box.",
                TRUE, *boxes(), cut(0, z={0: {0: 1}}, value=3), CROSSED, BY_QUERY)
    yield proof("mu.inputs-under-a-cut", "A cut does not hide the atom on y that proves it.",
                TRUE, *boxes(), NEVER, BY_QUERY, ray(gamma={0: 1}), point=None)


def signs():
    yield proof("weight.sign-gamma", "A weight of -1 turns -1 <= 0 into 1 <= 0.",
                AT_2, *boxes(), ALWAYS, BY_CUT, leaf(gamma={0: -1}))
    yield proof("weight.sign-gamma-in-a-lemma", "A weight of -4 on -1 <= 0 would give x >= 3.", AT_2,
                *boxes(), ALWAYS, BY_CUT, lemma(0, lower=sparse({0: 3}, by=[by(gamma={0: -4})])), CROSSED)
    yield proof("leaf.bound-cut-is-not-strict", "y <= 2 holds at 2.", AT_2, *boxes(), *Y_AT_MOST_2, BY_BOTH)
    yield proof("leaf.bound-conflict-is-not-strict", "1 - b0 <= 0 holds wherever x > 0.",
                AT_2, *boxes(), *MUST_BE_ON, BY_CUT)
    yield proof("leaf.bound-zero-weight-on-a-hypothesis", "-1 < 0 has weight 0.",
                AT_2, *boxes(), NEVER, leaf(gamma={0: 0}), BY_CUT)
    yield proof("leaf.bound-inactive-entry-is-not-strict", "x <= 0 holds at 0.", AT_0, *boxes(),
                conflict(0, X_OFF), leaf(mu={2: 1}, beta={0: "1/2"}, alpha={1: {0: 0, 1: "1/2"}}),
                split(1, 0), BY_CUT, MUST_BE_OFF[1])
    yield proof("leaf.bound-cut-scale", "The hypothesis is y > 3/2, not y > 3.",
                AT_2, *boxes(), cut(0, z={2: {0: 1}}, value=3, scale=1), BY_CUT, BY_BOTH)
    where_x_is_on = [split(1, 0), BY_QUERY, BY_CUT]
    yield proof("leaf.bound-conflict-off-by-one", "The cut is b0 + b1 <= 1, not b0 + b1 <= 0.",
                AT_2, *boxes(), *NOT_BOTH_ON, *where_x_is_on)
    yield proof("leaf.bound-conflict-polarity", "The cut is 1 - b0 <= 0, not b0 <= 0.",
                AT_2, *boxes(), *MUST_BE_ON, *where_x_is_on)
    yield proof("leaf.bound-conflict-with-both-phases", "The terms cancel; the last alone gives b0 <= 0.",
                AT_2, *boxes(), conflict(0, X_OFF, X_ON), BY_TWO_SPLITS, *where_x_is_on)


def bits():
    yield proof("leaf.bound-bit-after-a-conflict", "b0 was known in the first child only.",
                AT_0, *boxes(), *MUST_BE_OFF, BY_CUT)
    yield proof("leaf.bound-bit-with-lower-bound-zero", "x >= 0 allows x = 0, where b0 = 0.", AT_0, *boxes(),
                lemma(1, lower=sparse({0: 0}, by=[by(mu={2: 1}, alpha={1: {0: 0, 1: 1}})])),
                *MUST_BE_OFF, BY_CUT)
    yield proof("leaf.bound-bit-after-a-negative-split", "So does x > -2^-200.", AT_0, *boxes(), *MUST_BE_OFF,
                split(1, 0, -1, 200), leaf(mu={2: 1}, beta={0: 1}, alpha={1: {0: 0, 1: 1}}), BY_CUT)
    yield proof("leaf.bound-bit-in-the-first-child", "x <= 0 does not make b0 = 1.",
                AT_0, *boxes(), *MUST_BE_OFF, split(1, 0), BY_CUT, BY_CUT)
    yield proof("leaf.bound-bit-of-a-point", "The interval [0, 0] has b0 = 0.", AT_0, *boxes(), *MUST_BE_OFF,
                lemma(1, lower=sparse({0: 0}, by=[by(mu={2: 1}, alpha={1: {0: 0, 1: 1}})])),
                lemma(1, upper=sparse({0: 0}, by=[by(mu={2: 1})])), BY_CUT)
    yield proof("leaf.bound-bit-of-another-variable", "x > 0 makes b0 known, not b1.",
                AT_2, *boxes(), conflict(0, MINUS_X_ON), BY_QUERY, split(1, 0), BY_QUERY, BY_CUT)
    yield proof("leaf.bound-bit-of-another-layer", "y > 0 says nothing of b0.", AT_MINUS_1,
                *boxes(), conflict(0, X_ON), BY_QUERY, split(2, 0), leaf(mu={2: 1}, beta={0: 1}), BY_CUT)
    yield proof("leaf.bound-just-right-of-the-kink", "b <= a holds at l, 0 and u, but not just above 0.",
                "abs-equals-a-tenth", *boxes(), cut(0, a={1: {0: -1, 1: -1}}, phase={1: {0: 1, 1: 1}}),
                leaf(gamma={0: 1}, alpha=FLAT), split(1, 0), split(1, 1), leaf(mu={3: 1}), BY_BOTH, BY_BOTH)
    yield proof("leaf.bound-just-right-of-lower-bound-zero", "The same where the kink is l.",
                "abs-from-0-equals-a-tenth", *boxes(), cut(0, a={1: {0: -1}}, phase={1: {0: 1}}),
                leaf(gamma={0: 1}, lam=FLAT), split(1, 0), leaf(mu={3: 1}), BY_BOTH)
    yield proof("leaf.bound-at-the-kink", "b0 + |x| >= 1 holds at l, at u and just above 0, but not at 0.",
                AT_0, *boxes(), *MUST_BE_OFF,
                cut(1, z={1: {0: 1}}, a={1: {0: -2}}, phase={1: {0: -1}}, value=-1),
                leaf(gamma={1: 1}, lam=FLAT),
                leaf(mu={2: 2}, gamma={0: 1, 1: 1}, alpha={1: {0: 0, 1: "1/2"}}))


def walks():
    for part in ("z", "a", "phase"):
        plane = cut(0, **{part: {1: {0: "1/2"}}})
        yield proof(f"leaf.bound-top-covers-{part}", "A walk from layer 0 would miss the cut's only term.",
                    FROM_1_TO_2, *boxes(), plane, BY_CUT, BY_CUT)
        if part != "z":
            yield proof(f"leaf.bound-{part}-rounded-down", "-1/2 is rounded to -1, not to 0.",
                        FROM_1_TO_2, *boxes(), plane, leaf(grid=0, gamma={0: 1}, lam=FLAT), BY_CUT)
            yield proof(f"leaf.bound-{part}-is-rounded", "1/2 is rounded to 0.", "abs-positive-above-2",
                        *boxes(), plane, BY_QUERY, leaf(grid=0, gamma={0: 1}, lam=FLAT))
    for name, opening, weight in [
        ("zero-weight", MUST_BE_ON, 0),
        ("zero-coefficient", [cut(0, a={1: {0: 0}}), BY_CUT], 1),
        ("cancelled-entries", [conflict(0, X_OFF, X_ON), BY_TWO_SPLITS], 1),
    ]:
        yield proof(f"leaf.bound-top-{name}", "The cut moves the top to layer 1, where the grid costs.", TRUE,
                    *boxes(), *opening, NO_INPUT, ray(grid=0, beta={0: 1}, gamma={0: weight}), BY_QUERY)


def variables():
    left = leaf(mu={2: 1}, beta={0: "1/3"})  # refutes y >= 2 where the input is at most 0
    yield proof("cut.relu-phase-of-an-input", "The walk has no payment for this bit.",
                AT_2, *boxes(), cut(0, phase={0: {0: 1}}), BY_CUT, split(0, 0), left, BY_CUT)
    yield proof("cut.relu-conflict-on-an-input", "The same, in a conflict.",
                AT_2, *boxes(), conflict(0, (0, 0, False)), left, BY_CUT)
    yield proof("cut.relu-conflict-on-an-output", "The second entry is not a ReLU's.", TRUE, *boxes(),
                conflict(0, X_OFF, (2, 0, False)), BY_QUERY, BY_QUERY)
    yield proof("cut.relu-a-of-an-input", "To round t down is unsound where a < 0.", AT_MINUS_1, *boxes(),
                cut(0, a={0: {0: "-1/2"}}), leaf(grid=0, gamma={0: 1}), leaf(mu={2: 1}, gamma={0: "4/3"}))
    yield proof("cut.relu-unused", "The condition holds for a cut that nothing uses.",
                TRUE, *boxes(), cut(0, a={1: {0: 1}, 2: {0: 0}}), BY_QUERY, BY_QUERY)
    for condition, why, known, index in [
        ("variable.bounded", "Layer 1 has no box.", 1, 0),
        ("variable.exists", "Layer 1 has variables 0 and 1.", 2, 2),
    ]:
        steps = {f"cut-{part}": cut(0, **{part: {1: {0: 0, index: 0}}}) for part in ("z", "a", "phase")}
        for name, step in (steps | {"conflict": conflict(0, X_ON, (1, index, False))}).items():
            yield proof(f"{condition}-{name}", why, TRUE, *boxes(known), step, *[*boxes(), BY_QUERY] * 2)
    yield proof("variable.bounded-cut-beyond-the-last-layer", "The last layer is 2.",
                TRUE, *boxes(), cut(0, phase={3: {0: 1}}), BY_QUERY, BY_QUERY)
    yield proof("variable.bounded-conflict-beyond-the-last-layer", "The last layer is 2.",
                TRUE, *boxes(), conflict(0, (3, 0, True)), BY_QUERY, BY_QUERY)
# fmt: on


MALFORMED = {
    "cut-without-a-name": ("The name is required.", {"step": "cut"}),
    "cut-negative-name": ("A name is an index.", cut(-1)),
    "cut-null-part": ("A Layered is an object, or is left out.", cut(0) | {"phase": None}),
    "cut-float-value": ("0.5 is a float.", cut(0, value=0.5)),
    "cut-scale-1201": ("The largest scale is 1200.", cut(0, scale=1201)),
    "cut-strictness": ("A cut does not choose its strictness.", cut(0) | {"strict": True}),
    "cut-repeated-index": (
        "b0 is listed twice.",
        cut(0) | {"phase": {"1": {"at": [0, 0], "values": [1, 1]}}},
    ),
    "conflict-without-phases": ("The phases are required.", {"step": "conflict", "name": 0}),
    "conflict-integer-phase": ("1 is not true.", conflict(0, (1, 0, 1))),
    "conflict-negative-index": ("-1 is not the last variable.", conflict(0, (1, -1, True))),
    "conflict-short-entry": ("An entry has three parts.", conflict(0, (1, 0))),
    "conflict-long-entry": ("An entry has no value to split at.", conflict(0, (1, 0, True, 1))),
}


def entries():
    malformed = [
        proof(f"format-{name}", why, TRUE, *boxes(), step, BY_QUERY, BY_QUERY)
        for name, (why, step) in MALFORMED.items()
    ]
    return [*accepted(), *scopes(), *signs(), *bits(), *walks(), *variables(), *malformed]
