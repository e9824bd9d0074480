"""Pictures of a proof that the checker has accepted: its tree, and its leaves' margins."""

import math
from array import array
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from msgspec import Raw

from crownproof_check import certificate as steps
from crownproof_check.exact import Array
from crownproof_check.query import Query

from .charts import BLUE, BOTTOM, GREEN, GREY, HEIGHT, ORANGE, PURPLE, TOP, Figure, Plot, histogram, ticks
from .margins import Margins, Recorder
from .markup import png

KINDS = {"input split": BLUE, "neuron split": ORANGE, "cases": GREEN, "cut": PURPLE, "leaf": GREY}
INPUT, NEURON, CASES, CUT, LEAF, BLANK = range(6)
COLUMNS, ROWS = 600, 68
SHALLOW = 24  # with fewer levels than this, nodes have borders
FEW = 12  # no wider in columns than this, a node has no border


@dataclass(frozen=True)
class Tree:
    """For each node that branches or ends: its kind, its depth, and the leaves [first, end) below it."""

    kinds: Array
    depths: Array
    firsts: Array
    ends: Array

    @property
    def leaves(self) -> int:
        return int(self.ends[0])

    @property
    def depth(self) -> int:
        return int(self.depths.max())


def proof_figures(proof: steps.Certificate[Raw], query: Query, recorder: Recorder) -> list[Figure]:
    tree = read_tree(steps.decode_steps(proof.steps), query)
    return [_tree_figure(tree), *_margin_figure(recorder.margins(proof), tree.leaves)]


def read_tree(listed: Iterable[steps.Step], query: Query) -> Tree:
    """From the steps of a valid proof, in one pass. Intervals and lemmas do not branch, and are left out."""
    kinds, depths, firsts, ends = (array("q") for _ in range(4))
    path: list[list[int]] = []  # each node above this one, and how many of its subtrees are still open
    leaves = 0
    for step in listed:
        match step:
            case steps.Leaf() | steps.Empty():
                kind, subtrees = LEAF, 0
            case steps.Split():
                kind, subtrees = NEURON if step.layer else INPUT, 2
            case steps.Cases():
                subtrees = len(query.disjunctions[step.disjunction])
                kind = CASES if subtrees else LEAF
            case steps.Cut() | steps.Conflict():
                kind, subtrees = CUT, 2
            case _:
                continue
        kinds.append(kind)
        depths.append(len(path))
        firsts.append(leaves)
        ends.append(0)
        path.append([len(ends) - 1, subtrees])
        leaves += not subtrees
        while path and not path[-1][1]:
            ends[path.pop()[0]] = leaves
            if path:
                path[-1][1] -= 1
    return Tree(*map(np.array, (kinds, depths, firsts, ends)))


def icicle(tree: Tree) -> Array:
    """The kind that each pixel shows: the commonest that branches there, or else a leaf, or else `BLANK`."""
    height = min(tree.depth + 1, ROWS)
    row = tree.depths * height // (tree.depth + 1)
    left, right = tree.firsts * COLUMNS // tree.leaves, -(-tree.ends * COLUMNS // tree.leaves)
    changes = np.zeros((len(KINDS), height, COLUMNS + 1), np.int64)
    np.add.at(changes, (tree.kinds, row, left), 1)
    np.add.at(changes, (tree.kinds, row, right), -1)
    counts = changes.cumsum(axis=2)[:, :, :COLUMNS]
    pixels = np.where(counts[LEAF], LEAF, BLANK)
    pixels = np.where(counts[:LEAF].any(axis=0), counts[:LEAF].argmax(axis=0), pixels)
    if height >= SHALLOW:
        return pixels.repeat(4, axis=0)  # or a viewer blurs one level into the next
    wide = (right - left > FEW) | (tree.leaves * 4 <= COLUMNS)
    for edges in (left[wide], right[wide] - 1):
        pixels[row[wide], edges] = BLANK
    pixels = pixels.repeat(tall := 4 * ROWS // height, axis=0)
    pixels[tall - 1 :: tall] = BLANK
    return pixels


def _tree_figure(tree: Tree) -> Figure:
    plot = Plot(
        (0, tree.leaves), (tree.depth + 0.5, -0.5), "leaves, in the order of the proof", "depth",
        x_ticks=ticks(0, tree.leaves, whole=True), y_ticks=ticks(0, tree.depth, whole=True),
        height=min(HEIGHT, TOP + BOTTOM + 18 * (tree.depth + 1)),
    )  # fmt: skip
    plot.image(png(icicle(tree), [*KINDS.values(), "#ffffff"]))
    counts = np.bincount(tree.kinds, minlength=len(KINDS))
    legend = {f"{name} ({n:,})": colour for (name, colour), n in zip(KINDS.items(), counts, strict=True) if n}
    size = "1 leaf" if tree.leaves == 1 else f"{tree.leaves:,} leaves"
    caption = f"{size}, to depth {tree.depth:,}. A bar is as wide as the leaves below it."
    if tree.leaves > COLUMNS or tree.depth >= ROWS:
        caption += " Where nodes share a pixel, it shows the commonest kind of branching."
    return plot.figure("Proof tree", caption, legend)


def _margin_figure(margins: Margins, leaves: int) -> list[Figure]:
    logs, notes = margins.logs, []
    if len(logs):
        notes.append(f"Leaves with a positive margin: {len(logs):,}. The least is about {_power(logs.min())}")
        notes[0] += (
            f", and the median {_power(np.sort(logs)[(len(logs) - 1) // 2])}." if len(logs) > 1 else "."
        )
    if margins.zeros:
        notes.append(f"Leaves with a margin of 0, closed by a strict inequality: {margins.zeros:,}.")
    if rest := leaves - len(logs) - margins.zeros:
        notes.append(f"Leaves with no weight on the outputs, and so no margin: {rest:,}.")
    if len(logs) < 2:
        return [Figure("Leaf margins", None, " ".join(notes))]
    low, high = math.floor(logs.min()), math.floor(logs.max()) + 1
    decades = [(at, _power(at)) for at, _ in ticks(low, high, whole=True)]
    plot = histogram(logs, "margin (logarithmic)", "leaves", None, decades)
    return [plot.figure("Leaf margins", " ".join(notes))]


def _power(log: float) -> str:
    if abs(log) < 300:
        return f"{10.0**log:.3g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
    return f"{10 ** (log % 1):.3g}e{math.floor(log)}"
