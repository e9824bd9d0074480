"""Certificates that pin each rounding: their bounds are the tightest that the naive checker accepts."""

from fractions import Fraction

from naive_checker import open_contexts

from .notation import boxes, by, leaf, lemma, number, proof, sparse, split
from .problems import load

HAIR = Fraction(1, 2**200)
HINTS = by(mu={0: "1/3"}, beta={0: "1/5"}, alpha={1: {0: "1/3", 2: "5/7"}}, lam={1: {1: "-2/9"}})


def tight_lemma(context, layer, grid, multipliers):
    at = list(range(len(context.boxes[layer].sides)))[-2:]
    hints = [multipliers, {}][: len(at)] if multipliers else None
    sides = {}
    for side in ("lower", "upper"):
        values = map(number, context.tightest(layer, side, at, hints, grid))
        sides[side] = sparse(dict(zip(at, values, strict=True)), **({"by": hints} if hints else {}))
    return lemma(layer, grid=grid, **sides)


def tightened(step, side):
    *others, last = step[side]["values"]
    moved = Fraction(last) + (HAIR if side == "lower" else -HAIR)
    return step | {side: step[side] | {"values": [*others, number(moved)]}}


def family(model, label, grid, box_grid, cut):
    """One valid certificate, and its two neighbours whose last lemma says too much."""
    name, query = f"{model}-{label}", f"{model}-large"
    problem = load(query)
    output, atom = len(problem.layers) - 1, len(problem.atoms) - 1
    steps = [*boxes(output + 1, box_grid), cut]
    for layer, hints in [*((k, None) for k in range(1, output + 1)), (1, HINTS), (output, HINTS)]:
        steps.append(tight_lemma(open_contexts(problem, steps)[-1], layer, grid, hints))
    leaves = [leaf(grid=grid, mu={atom: 1})] * 2
    yield proof(name, "Each bound is exactly what the walk gives.", query, *steps, *leaves)
    for side in ("lower", "upper"):
        why = f"The last {side} bound of valid/{name}.json, tighter by 2^-200."
        yield proof(
            f"lemma.bound-{name}-{side}", why, query, *steps[:-1], tightened(steps[-1], side), *leaves
        )


def entries():
    cut = split(1, 0, "1/9")
    for model in ("convolution", "residual", "extreme"):
        yield from family(model, "exact", None, None, cut)
        yield from family(model, "coarse-grid", 3, 2, cut)
        yield from family(model, "middle-grid", 24, 20, cut)
        yield from family(model, "fine-grid", 48, 30, cut)
    yield from family("residual", "crossed-box", 24, 20, split(0, 0, -9))
