"""Certificates that pin each rounding: their bounds are the tightest that the naive checker accepts."""

from fractions import Fraction

from naive_checker import floor, open_contexts, paired

from .notation import by, conflict, cut, interval, leaf, lemma, lines, number, proof, sparse, split
from .problems import load

HAIR, ROOM = Fraction(1, 2**200), Fraction(1, 2**20)
GRIDS = [
    ("exact", None, None),
    ("exact-on-gridded-boxes", None, 2),
    ("coarse-grid", 3, 2),
    ("middle-grid", 24, 20),
]
HINTS = by(mu={0: "1/3"}, beta={0: "1/5"}, alpha={1: {0: "1/3", 2: "5/7"}}, lam={1: {1: "-2/9"}})
CUT_HINTS = HINTS | by(gamma={3: "5/7", 8: "2/3"})
PLANE = cut(3, "1/7", z={0: {0: "2/5"}, 1: {2: "-1/3"}}, a={1: {0: "-4/3", 1: "6/5"}},
            phase={1: {0: "9/7", 1: "-8/3", 2: "-3/11"}})  # fmt: skip


def tight_lemma(context, layer, grid, multipliers):
    at = list(range(len(context.boxes[layer].sides)))[-2:]
    hints = [multipliers, {}][: len(at)] if multipliers else None
    sides = {}
    for side in ("lower", "upper"):
        values = map(number, context.tightest(layer, side, at, hints, grid))
        sides[side] = sparse(dict(zip(at, values, strict=True)), **({"by": hints} if hints else {}))
    return lemma(layer, grid=grid, **sides)


def chords(context, layer, grid):
    """Lines that are parallel to each chord, or to a product at the middle of its box."""
    curve, sides = context.problem.layers[layer].curve, {"lower": {}, "upper": {}}
    for i, (own, other) in enumerate(paired(context.boxes[layer].sides)):
        rise = curve.f(own[1], sum(other) / 2) - curve.f(own[0], sum(other) / 2)
        slopes = [floor(12, rise / (own[1] - own[0])), floor(12, sum(own) / 2)]
        gaps = curve.gaps(own, other, *slopes)
        for side, offset in (
            ("lower", floor(16, min(gaps) - ROOM)),
            ("upper", -floor(16, -max(gaps) - ROOM)),
        ):
            sides[side][i] = tuple(map(number, (*slopes[: 1 + (curve.name == "product")], offset)))
    return lines(layer, **sides, grid=grid)


def first_steps(problem, grid):
    steps = []
    for k, layer in enumerate(problem.layers):
        steps.append(interval(k, grid))
        if layer.curve:
            steps.append(chords(open_contexts(problem, steps)[-1], k, grid))
    return steps


def tightened(step, side):
    *others, last = step[side]["values"]
    moved = Fraction(last) + (HAIR if side == "lower" else -HAIR)
    return step | {side: step[side] | {"values": [*others, number(moved)]}}


def family(model, label, grid, box_grid, *opening, multipliers=HINTS):
    """One valid certificate, and its two neighbours whose last lemma says too much.

    Each step of the opening has two subtrees. The lemmas are in the last one's first, and the others' second.
    """
    name, query = f"{model}-{label}", f"{model}-large"
    problem = load(query)
    output, atom = len(problem.layers) - 1, len(problem.atoms) - 1
    leaves = [leaf(grid=grid, mu={atom: 1})] * 2
    steps = [*first_steps(problem, box_grid), *(step for fork in opening for step in (fork, leaves[0]))][:-1]
    for layer, hints in [*((k, None) for k in range(1, output + 1)), (1, multipliers), (output, multipliers)]:
        steps.append(tight_lemma(open_contexts(problem, steps)[-1], layer, grid, hints))
    yield proof(name, "Each bound is exactly what the walk gives.", query, *steps, *leaves)
    for side in ("lower", "upper"):
        why = f"The last {side} bound of valid/{name}.json, tighter by 2^-200."
        yield proof(
            f"lemma.bound-{name}-{side}", why, query, *steps[:-1], tightened(steps[-1], side), *leaves
        )


def entries():
    ninth = split(1, 0, "1/9")
    cuts = [PLANE, conflict(8, (1, 0, False), (1, 1, True), (1, 2, False)), split(1, 1), ninth]
    for model in ("convolution", "residual", "extreme"):
        yield from family(model, "exact", None, None, ninth)
        yield from family(model, "coarse-grid", 3, 2, ninth)
        yield from family(model, "middle-grid", 24, 20, ninth)
        yield from family(model, "fine-grid", 48, 30, ninth)
        for label, grid, box_grid in (("exact", None, None), ("coarse-grid", 3, 2), ("middle-grid", 24, 20)):
            yield from family(model, f"cuts-{label}", grid, box_grid, *cuts, multipliers=CUT_HINTS)
    yield from family("residual", "exact-on-gridded-boxes", None, 2, ninth)
    linear = by(alpha={2: {0: "1/3", 1: "1/5"}})  # layer 2 has no ReLU, and lies beyond some of the tops
    yield from family("residual", "slopes-without-a-relu", 24, 20, ninth, multipliers=linear)
    yield from family("residual", "crossed-box", 24, 20, split(0, 0, -9))
