"""Certificates about layers with errors. `normal` is y = x / sqrt(2), and `sum` is y = x0 + x1."""

from .notation import boxes, by_box, leaf, lines, proof, split, witness
from .rounding import GRIDS, family

BY_THE_WALK = [*boxes(2), leaf(mu={4: 1})]
TINY = {"values": [2**28, 1], "scale": 28}  # x1 = 2^-28, which is lost when it is added to 1
LARGEST = str(2**127)


# fmt: off
def normalization():
    steps = [*boxes(2), leaf(mu={2: 1})]
    yield proof("normal-unsat", "The error is below 10^-19.", "normal-at-least-0.71", *steps)
    yield proof("leaf.bound-normal-error", "The rounded root alone would prove this false claim.",
                "normal-at-least-0.70", *steps)
    yield proof("leaf.bound-normal-interval", "`interval` pays for the error too.", "normal-at-least-0.70",
                *boxes(2), by_box(2, 1))
    yield witness("normal-sat", "The whole enclosure meets the atom.", "normal-at-least-0.7", [1])
    yield witness("point.witness-normal", "It is a witness, but not throughout the enclosure.",
                  "normal-at-least-0.70", [1])


def proofs():
    yield proof("sum-real", "Over the reals, y > 1.", "sum-real-at-most-1", *BY_THE_WALK)
    yield proof("leaf.bound-real-proof-for-float32", "The sum can round to 1.", "sum-float32-at-most-1",
                *BY_THE_WALK)
    yield proof("arithmetic-real-for-float32", "The query is about float32.",
                "sum-float32-at-least-2", *BY_THE_WALK, fields={"arithmetic": ...})
    yield proof("arithmetic-float32-for-real", "The query is about the reals.",
                "sum-real-at-most-1", *BY_THE_WALK, fields={"arithmetic": "float32"})
    yield proof("format-arithmetic", "There is no such arithmetic.",
                "sum-real-at-most-1", *BY_THE_WALK, fields={"arithmetic": "float64"})
    yield proof("sum-float32", "The margin covers the rounding.", "sum-float32-at-least-2", *BY_THE_WALK)
    yield proof("sum-float32-at-the-limit", "2^32 is in range, and the output may exceed it.",
                "sum-float32-in-range", *BY_THE_WALK)
    yield proof("interval.range-input", "The next float32 below -2^32 is not in range.",
                "sum-float32-out-of-range", *BY_THE_WALK)
    yield proof("interval.range-product", "The operands are in range, but their product is not.",
                "product-float32-huge", *boxes(), lines(1), leaf(mu={4: 1}))
    yield proof("point.float32-input", "The point of the input set is a float32 too.",
                "sum-float32-at-least-2", *BY_THE_WALK, point=[1, f"1/{10**9}"])


def witnesses():
    yield witness("float32-sat-any-order", "The whole enclosure meets the atom.",
                  "sum-float32-at-least-a-half", TINY)
    yield witness("float32-sat-left-to-right", "Only the run shows that y = 1.", "sum-float32-at-most-1",
                  TINY)
    yield witness("float32-sat-subnormal", "2^-149 is a float32.", "sum-float32-at-least-a-half",
                  [1, f"1/{2**149}"])
    yield witness("float32-sat-out-of-range", "There is no enclosure, but the run does not overflow.",
                  "sum-float32-huge", [LARGEST, 0])
    yield witness("point.witness-real-witness-for-float32", "Over the reals y > 1, but the run gives 1.",
                  "sum-float32-above-1", TINY)
    yield witness("point.witness-overflow", "The run overflows.", "sum-float32-huge", [LARGEST, LARGEST])
    yield witness("point.witness-float32-division-by-0", "The run divides by 0.", "quotient-float32-by-0",
                  [1, 0])
    for name, point in (("too-small", [1, f"1/{2**150}"]), ("too-many-bits", [1, f"{2**24 + 1}/{2**60}"])):
        yield witness(f"point.float32-{name}", "x1 is not a float32.", "sum-float32-at-least-a-half", point)
# fmt: on


def entries():
    for part in (normalization, proofs, witnesses):
        yield from part()
    for grids in GRIDS:
        yield from family("spatial-float32", *grids, split(1, 0, "1/9"))
