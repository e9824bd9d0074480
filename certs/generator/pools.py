"""Certificates that pin the layers of the pools, the sums and the re-indexings.

`maximum` and `average` pool one window, of one padding and three inputs. In `maximum`, layer 1 is
z = x1 - x0, layer 2 is z = x2 - x0 - a1, and y = x0 + a1 + a2.
"""

from .notation import boxes, leaf, proof, split, witness
from .rounding import family

AT_LEAST_THE_FIRST = [*boxes(4), leaf(mu={6: 1}, alpha={1: {0: 0}, 2: {0: 0}})]
AT_MOST_1 = [*boxes(2), leaf(mu={6: 1})]


# fmt: off
def entries():
    yield witness("maximum-sat-tie", "The padding is no player, so the largest of three -2 is -2.",
                  "maximum-at-most-the-first", [-2, -2, -2])
    yield witness("maximum-sat-odd-one-out", "The player that sits out the first round wins the second.",
                  "maximum-is-the-last", [-2, "-3/2", -1])
    yield witness("point.witness-maximum-of-padding", "Padding is not a zero that could win.",
                  "maximum-at-least-0", [-1, -1, -1])
    yield proof("maximum-unsat", "y - x0 is a sum of ReLUs.", "maximum-below-the-first", *AT_LEAST_THE_FIRST)
    yield proof("leaf.bound-maximum-tie", "y = x0 is possible.",
                "maximum-at-most-the-first", *AT_LEAST_THE_FIRST)
    yield witness("average-sat", "The divisor is 3: padding is not counted.", "average-at-least-1", [1, 1, 1])
    yield proof("average-unsat", "Each weight is exactly a third.", "average-above-1", *AT_MOST_1)
    yield proof("leaf.bound-average-reached", "With a divisor of 4 this would hold.",
                "average-at-least-1", *AT_MOST_1)
    for model in ("pools", "pieces"):
        yield from family(model, "exact", None, None, split(1, 0, "1/99"))
        yield from family(model, "middle-grid", 24, 20, split(1, 0, "1/99"))
# fmt: on
