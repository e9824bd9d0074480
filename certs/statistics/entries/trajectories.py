"""Records of sections 4 and 5.

The errors of the four trajectories are 5, 1, 2 and √2 at the first step, and 1, 10, 4 and 3 at the second.
"""

from fractions import Fraction

from naive_statistics import REALS

from .inputs import digest
from .notation import FAINT, TINY, around, bad, document, good

DISTANCE = {
    "kind": "distance",
    "positions": ["x", "y"],
    "forecasts": ["other_x", "other_y"],
    "clearance": "1",
}
MARGIN = {"kind": "margin", "column": "margin", "lipschitz": "1.5"}


def union(radii=("2", "4"), alpha="0.8", rank=3, scales=(..., ...), table="paths", names="12", **fields):
    steps = [
        {"step": s, "scale": scale, "radius": r} for s, scale, r in zip(names, scales, radii, strict=True)
    ]
    columns = {"predictions": ["x", "y"], "labels": ["true_x", "true_y"]}
    stated = {"samples": 4, "rank": rank, "steps": steps}
    return {"data": digest(table), "alpha": alpha, "method": "union"} | columns | stated | fields


def joint(radii=("2", "4"), alpha="0.6", rank=2, scales=(..., "2"), **fields):
    return union(radii, alpha, rank, scales, method="joint", **fields)


def trajectory(regions):
    return document("trajectory", {"regions": regions})


def plan(constraint=DISTANCE, regions=None, table="plan"):
    return document("plan", {"regions": regions or union(), "plan": digest(table), "constraint": constraint})


# fmt: off
def regions():
    below, above = around(REALS.sqrt(2))
    largest, edge = ("5", "10"), 1 - 2 * Fraction(3, 5) ** 4
    for name, why, stated in [
        ("union", "Each radius is the third error.", union()),
        ("union-generous", "A radius may be larger, or infinite.", union(("2.5", ...))),
        ("union-scales", "The scales play no part.", union(scales=("7", "0.1"))),
        ("union-infinite", "Too few trajectories.", union((..., None), "0.2", 5)),
        ("union-confidence", "The tail is exactly half the doubt.", union(largest, rank=4, confidence=edge)),
        ("union-no-labels", "The predictions are the errors.",
         union(("2", "2"), predictions=["x"], labels=...)),
        ("union-zero", "No errors at all.", union(("0", "0"), table="paths-exact")),
        ("joint", "The scores are 5, 5, 2 and 1.5.", joint()),
        ("joint-ties", "Two scores are 5.", joint(largest, "0.4", 3)),
        ("joint-small-scales", "The scores are 50, 50, 20 and 15.", joint(scales=("0.1", "0.2"))),
        ("joint-rounded-up", "The least score is √2.", joint((above, 3 * above), "0.8", 1, (..., "3"))),
        ("joint-generous", "The least radius / scale counts.", joint(("2", "9"))),
        ("joint-partly-infinite", "The finite radius counts.", joint((..., "4"))),
        ("joint-infinite", "Too few trajectories.", joint((..., ...), "0.1", 5)),
        ("joint-confidence", "The tail is exactly the doubt.", joint(largest, "0.4", 3, confidence="0.5248")),
    ]:
        yield good(f"trajectory-{name}", why, trajectory(stated))
    for name, why, stated in [
        ("trajectory.radius-rounded-down", "Just below √2.", joint((below, 3 * above), "0.8", 1, (..., "3"))),
        ("trajectory.radius-union-first", "Just below the third error.", union((2 - TINY, "4"))),
        ("trajectory.radius-union-last", "Just below the third error.", union((..., 4 - TINY))),
        ("trajectory.radius-union-scales", "A scale does not widen a radius.",
         union(("1", "2"), scales=("2", "2"))),
        ("trajectory.radius-union-finite", "The rank is n + 1.", union(("99", "99"), "0.2", 5)),
        ("trajectory.radius-joint-last", "Just below the second score.", joint(("9", 4 - TINY))),
        ("trajectory.radius-joint-each-step", "Each step alone has 3 errors inside.",
         joint(alpha="0.4", rank=3)),
        ("trajectory.radius-joint-other-shape", "The radii hold 3 trajectories, and m scale holds 2.",
         joint(("5", "4"), "0.4", 3)),
        ("trajectory.radius-joint-infinite-step", "An infinite step still counts in the score.",
         joint(("2", ...), "0.4", 3)),
        ("trajectory.radius-joint-finite", "The rank is n + 1.", joint(("99", "99"), "0.1", 5)),
        ("trajectory.shape-few-labels", "One label for two predictions.",
         union(("99", "99"), labels=["true_x"])),
        ("trajectory.shape-many-labels", "Two labels for one prediction.",
         union(("99", "99"), predictions=["x"])),
        ("rank-union-alpha-undivided", "The rank for alpha, not alpha / T.", union(alpha="0.4")),
        ("rank-union-doubt-undivided", "The rank for the doubt, not half of it.", union(confidence="0.5")),
        ("rank-union-confidence", "The tail just exceeds half the doubt.",
         union(largest, rank=4, confidence=edge + FAINT)),
        ("rank-union-one-too-high", "Rank 3 covers.", union(largest, rank=4)),
        ("rank-joint-one-too-low", "The rank is 2.", joint(rank=1)),
        ("rank-joint-divided", "The rank for alpha / T.", joint(largest, rank=4)),
        ("samples-rows-as-trajectories", "There are 8 rows and 4 trajectories.", union(samples=8)),
        ("samples-dropped-trajectory", "There are 4 trajectories.", joint(samples=3)),
        ("groups-missing-step", "The second step is left out.", joint(["2"], scales=[...], names="1")),
        ("groups-steps-in-another-order", "Step 1 appears first.", union(("4", "2"), names="21")),
        ("positive-zero-scale", "Even where it plays no part.", union(scales=(..., "0"))),
        ("positive-negative-scale", "Its square would do.", joint(scales=("-1", "-2"))),
        ("positive-negative-radius", "Its square would do.", union(("2", "-4"))),
        ("level-trajectory-alpha", "Each step's share would be a level.", union(("2", "3"), "1.2", 2)),
        ("level-trajectory-confidence", "It is 0.", union(confidence="0")),
        ("unusable-missing-step", "A trajectory lacks a step.", union(table="paths-gap")),
        ("unusable-step-for-another", "A trajectory has step 1 twice, and no step 2.",
         union(table="paths-repeat")),
        ("unusable-repeated-step", "A trajectory has step 2 twice.", union(table="paths-surplus")),
    ]:
        yield bad(name, why, trajectory(stated))


def plans():
    flat = DISTANCE | {"positions": ["y"], "forecasts": ["other_y"], "clearance": "0"}
    yield good("plan-distance", "Both steps hold with equality, and are in another order.", plan())
    yield good("plan-margin", "Both steps hold with equality.", plan(MARGIN, joint()))
    yield good("plan-no-clearance", "The clearance is 0.",
               plan(DISTANCE | {"clearance": "0"}, union(("3", "5"))))
    yield good("plan-constant", "The Lipschitz constant is 0.", plan(MARGIN | {"lipschitz": "0"}))
    yield good("plan-no-labels", "Errors in a column may stand for any number of positions.",
               plan(regions=union(predictions=["x"], labels=...)))
    for constraint in (DISTANCE, MARGIN):
        for name, radii in [("first", (2 + TINY, "4")), ("last", ("2", 4 + TINY)), ("infinite", ("2", ...))]:
            yield bad(f"plan.margin-{constraint['kind']}-{name}", "One radius is too large.",
                      plan(constraint, union(radii)))
    yield bad("plan.margin-negative", "A margin of -1, whose square would do.",
              plan(MARGIN | {"column": "y", "lipschitz": "0.5"}))
    yield bad("plan.margin-constant-infinite", "0 times an infinite radius.",
              plan(MARGIN | {"lipschitz": "0"}, union((..., "4"))))
    for table, why in [("short", "A step is left out."), ("long", "A step has no region."),
                       ("repeat", "A step has two rows."), ("other", "Step 3 in place of step 1.")]:
        yield bad(f"plan.steps-{table}", why, plan(table=f"plan-{table}"))
    yield bad("trajectory.shape-forecasts", "One forecast for two positions.",
              plan(flat | {"positions": ["x", "y"]}))
    yield bad("trajectory.shape-positions", "One position for two labels.", plan(flat))
    yield bad("trajectory.shape-error-vectors", "One position for two errors.",
              plan(flat, union(("3", "4"), labels=...)))
    yield bad("trajectory.shape-one-label", "Two positions for one label.",
              plan(regions=union(predictions=["x"], labels=["true_x"])))
    yield bad("trajectory.radius-in-a-plan", "The regions are checked too.", plan(regions=union(("1", "4"))))
    yield bad("positive-clearance", "It is negative.", plan(DISTANCE | {"clearance": "-0.5"}))
    yield bad("positive-lipschitz", "It is negative.", plan(MARGIN | {"lipschitz": "-0.5"}))
    yield bad("digest-no-plan", "The plan is not given.", plan(), withheld=["plan.csv"])
# fmt: on


def entries():
    yield from regions()
    yield from plans()
