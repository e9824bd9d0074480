"""Certificates about balls. `plane` is y = 3 x0 + 4 x1; the disc and the diamond have radius 5."""

from .notation import boxes, by, cases, interval, leaf, proof, ray, split, witness
from .rounding import GRIDS, HINTS, family

ORIGIN = {"point": [0, 0]}
DISC, DIAMOND = ([*boxes(2), leaf(mu={0: weight, 5: 1})] for weight in ("1/2", 4))


# fmt: off
def entries():
    yield proof("ball-l2", "The walk gives exactly 0.", "plane-disc-above-25", *DISC, **ORIGIN)
    yield proof("leaf.bound-ball-l2", "25 is reached at (3, 4).", "plane-disc-at-least-25", *DISC, **ORIGIN)
    yield proof("leaf.bound-ball-without-weight", "The box alone gives 35.",
                "plane-disc-above-25", *boxes(2), leaf(mu={0: 0, 5: 1}), **ORIGIN)
    yield proof("ball-l2-scale", "The ball's weight has the scale too.", "plane-disc-above-25", *boxes(2),
                {"step": "leaf", "mu": {"at": [5, 0], "values": [4, 2], "scale": 2}}, **ORIGIN)
    yield proof("ball-l2-cut-by-a-box", "x1 stops at the box, and x0 at the ball.",
                "plane-half-disc-above-15", *boxes(2), leaf(mu={4: "3/10", 9: 1}), **ORIGIN)
    cut = [*boxes(2), leaf(mu={4: "3/8", 9: 1})]
    yield proof("ball-l2-cut-off-centre", "The walk gives exactly 0.", "plane-cut-disc-above-24", *cut,
                **ORIGIN)
    yield proof("leaf.bound-ball-cut", "24 is reached at (4, 3).", "plane-cut-disc-at-least-24", *cut,
                **ORIGIN)
    yield proof("ball-l1", "The walk gives exactly 0.", "plane-diamond-above-20", *DIAMOND, **ORIGIN)
    yield proof("leaf.bound-ball-l1", "20 is reached at (0, 5).", "plane-diamond-at-least-20", *DIAMOND,
                **ORIGIN)
    yield witness("ball-l2-sat", "The surface belongs to the ball.", "plane-disc-at-least-25", [3, 4])
    yield witness("ball-l1-sat", "The surface belongs to the ball.", "plane-diamond-at-least-20", [0, 5])
    yield witness("point.witness-outside-l2", "The point is 2^-200 beyond (3, 4).",
                  "plane-disc-at-least-25", [3, f"{2**202 + 1}/{2**200}"])
    yield witness("ball-sat-shifted", "The centre is (1, -2).", "plane-shifted-diamond", ["1/2", "-5/2"])
    yield witness("point.witness-outside-l1", "Each move counts, whatever its sign.", "plane-shifted-diamond",
                  [f"{2**199 - 1}/{2**200}", "-5/2"])
    yield witness("point.witness-l2-point-for-l1", "The point is in the disc.", "plane-diamond-above-20",
                  [3, 4])
    yield proof("point.input-outside-the-ball", "The corner of the box is not in the ball.",
                "plane-disc-above-25", *DISC)
    yield proof("weight.sign-ball", "A negative weight would turn the ball inside out.",
                "plane-disc-above-25", *boxes(2), split(0, 0, 9), leaf(mu={0: "1/2", 5: 1}),
                leaf(mu={0: -1}, beta={0: 99}), **ORIGIN)

    both = "plane-both-above-25"
    yield proof("ball-two-one-weighed", "The other ball's weight is 0.", both, *boxes(2),
                leaf(mu={0: "1/2", 5: 0, 10: 1}), **ORIGIN)
    yield proof("ball-two-in-turn", "Each leaf has a ball of its own.", both, *boxes(2), split(0, 0),
                leaf(mu={0: "1/2", 10: 1}), leaf(mu={5: 4, 10: 1}), **ORIGIN)
    yield proof("mu.ball-two", "Two balls have weights.", both, *boxes(2), leaf(mu={0: "1/2", 5: 4, 10: 1}),
                **ORIGIN)

    either, weighed = "plane-disc-or-corner", leaf(mu={4: "1/2", 10: 1})
    yield witness("ball-sat-other-disjunct", "The point is not in the ball.", either, [5, 5])
    yield proof("mu.scope-ball-of-a-sibling", "Only the first disjunct has the ball.", either, *boxes(2),
                cases(0), weighed, weighed, **ORIGIN)
    yield proof("mu.scope-ball-before-cases", "The root does not have the ball.", either, *boxes(2), weighed,
                **ORIGIN)
    yield proof("vacuous-ball", "The box misses the ball.", "plane-disc-missed", interval(0), ray(mu={4: 1}),
                point=None)
    yield proof("vacuous-ball-grid", "The radius grows by two units of the grid.", "plane-disc-missed",
                interval(0, 2), ray(grid=2, mu={4: 1}), point=None)
    yield proof("leaf.bound-ball-coarse-grid", "With a unit of 1/2, the radius grows to 6.",
                "plane-disc-missed", interval(0, 1), ray(grid=1, mu={4: 1}), point=None)

    for norm, weights in (("l1", ["1/3", "1/30"]), ("l2", ["1/3", 3])):
        for grids, weight in zip(GRIDS, weights * 2, strict=True):
            hints = HINTS | by(mu={0: "1/3", 6: weight})
            yield from family(f"spatial-{norm}", *grids, split(1, 0, "1/9"), multipliers=hints)
# fmt: on
