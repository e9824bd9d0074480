"""Certificates that pin each rounding: their bounds are the tightest that the naive checker accepts."""

from fractions import Fraction

from naive_checker import open_contexts

from .notation import boxes, by, leaf, lemma, number, proof, sparse, split
from .problems import load

HAIR = Fraction(1, 2**200)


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


def entries():
    for model in ("convolution", "residual"):
        name = f"{model}-large"
        problem = load(name)
        output, atom = len(problem.layers) - 1, len(problem.atoms) - 1
        hints = by(mu={0: "1/3"}, beta={0: "1/5"}, alpha={1: {0: "1/3", 2: "5/7"}}, lam={1: {1: "-2/9"}})
        for label, grid, box_grid in (("exact", None, None), ("coarse-grid", 3, 2), ("fine-grid", 24, 20)):
            steps = [*boxes(output + 1, box_grid), split(1, 0, "1/9")]
            for layer, multipliers in [
                *((k, None) for k in range(1, output + 1)),
                (1, hints),
                (output, hints),
            ]:
                steps.append(tight_lemma(open_contexts(problem, steps)[-1], layer, grid, multipliers))
            leaves = [leaf(grid=grid, mu={atom: 1})] * 2
            yield proof(
                f"{model}-{label}", "Each bound is exactly what the walk gives.", name, *steps, *leaves
            )
            for side in ("lower", "upper"):
                yield proof(
                    f"lemma.bound-{model}-{label}-{side}",
                    f"The last {side} bound of valid/{model}-{label}.json, tighter by 2^-200.",
                    name,
                    *steps[:-1],
                    tightened(steps[-1], side),
                    *leaves,
                )
