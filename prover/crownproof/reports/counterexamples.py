"""A checked counterexample: its inputs against their bounds, its outputs, and the atoms that it meets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from flint import fmpq

from crownproof_check import files, limits
from crownproof_check.check import judge_witness
from crownproof_check.exact import Array, Exact
from crownproof_check.network import Network
from crownproof_check.query import Constraint, Query
from crownproof_check.receipt import describe_atom
from crownproof_check.statistics.decimals import near

from ..differential.slacks import margin_of
from ..doubles import to_float
from .charts import shorten, tame
from .markup import png

ROWS, ROWS_BESIDE_A_GUESS = 40, 5
DIGITS = 10
SIDE, FLAT_SIDE, PIXELS = 4, 8, 128  # the least side of an image, of a flat one, and the most that is drawn


@dataclass(frozen=True)
class Layout:
    places: Array  # the input at each row, column and channel
    guessed: bool


@dataclass(frozen=True)
class Counterexample:
    inputs: list[tuple[str, str, str, str, float]]  # name, lower, value, upper, and place from 0 to 1
    outputs: list[tuple[str, str]]  # name and value
    atoms: list[tuple[str, str]]  # those that are no bounds on single inputs, each with its slack
    totals: tuple[int, int, int]  # of those three, whose lists may be cut short
    summary: str
    images: list[tuple[str, str]]  # caption and URI
    layout: str
    remark: str  # on the outputs, unless they are exact and real


def counterexample(point: Exact, network: Network, query: Query, shape: Sequence[int]) -> Counterexample:
    inputs, (last, replayed) = point.rationals(), judge_witness(network, query, point)
    values = {0: inputs, network.output: last}
    outputs = [(t.layer, index) for t in query.tensors if t.role != "input" for index in t.at]
    enclosed = "" if network.piecewise_linear else "the middle of an enclosure that satisfies the query"
    lows, highs, others = dict[int, fmpq](), dict[int, fmpq](), []
    for atom in _atoms_met(query, values):
        if side := atom.box_side():
            index, above, bound = side
            bounds, tighter = (highs, min) if above else (lows, max)
            bounds[index] = tighter(bound, bounds.get(index, bound))
        else:
            others.append(atom)
    box = [(lows[i], x, highs[i]) for i, x in enumerate(inputs)]  # a query bounds every input
    layout = image_layout(shape)
    shown = ROWS if layout is None else ROWS_BESIDE_A_GUESS * layout.guessed
    return Counterexample(
        inputs=[(query.name((0, i)), *_row(*each)) for i, each in enumerate(box[:shown])],
        outputs=[(query.name(each), _decimal(last[each[1]], DIGITS)) for each in outputs[:ROWS]],
        atoms=[
            (shorten(describe_atom(atom, query), 400), _decimal(margin_of(atom, values), 6))
            for atom in others[:ROWS]
        ],
        totals=(len(inputs), len(outputs), len(others)),
        summary=_summary(box),
        images=_images(box, layout) if layout else [],
        layout=_describe(layout) if layout else "",
        remark="in float32, summed from left to right" if replayed else enclosed,
    )


def input_shape(models: Mapping[str, Path], query: Query) -> list[int]:
    """Of a problem that the checker has read. With several inputs there is none, unless they are equal."""
    if query.version == 2:
        one, *others = (each for each in query.tensors if each.role == "input")
        whole = all(list(each.at) == list(range(math.prod(one.shape))) for each in (one, *others))
        return list(one.shape) if whole else []
    (model,) = models.values()
    graph = onnx.load_model_from_string(bytes(files.content(model, limits.MODEL_BYTES))).graph
    constants = {tensor.name for tensor in graph.initializer}
    first, *more = (each for each in graph.input if each.name not in constants)
    return [] if more else [max(each.dim_value, 1) for each in first.type.tensor_type.shape.dim]


def image_layout(shape: Sequence[int]) -> Layout | None:
    """Grey or RGB, with the channels first or last. A flat input counts if it fills a square."""
    sides = [side for side in shape if side > 1]
    if guessed := len(sides) == 1:
        squares = [
            [c, side, side] for c in (1, 3) if c * (side := math.isqrt(sides[0] // c)) ** 2 == sides[0]
        ]
        sides = next((each for each in squares if each[1] >= FLAT_SIDE), [])
    places = np.arange(math.prod(sides)).reshape([1, *sides] if len(sides) == 2 else sides)
    if places.ndim == 3 and len(places) in (1, 3):
        places = places.transpose(1, 2, 0)
    fits = places.ndim == 3 and places.shape[2] in (1, 3) and min(places.shape[:2]) >= SIDE
    return Layout(places, guessed) if fits else None


def _atoms_met(query: Query, values: Mapping[int, Sequence[fmpq]]) -> list[Constraint]:
    """The root's atoms, and those of the first disjunct that holds in each disjunction on the way."""
    numbers, waiting = set[int](), [query.root]
    while waiting:
        clause = waiting.pop()
        numbers |= clause.atoms
        for disjuncts in (query.disjunctions[number] for number in clause.disjunctions):
            waiting.append(next(each for each in disjuncts if query.holds(lambda a: a.holds(values), each)))
    return [query.atoms[number] for number in sorted(numbers)]


def _decimal(value: fmpq, digits: int) -> str:
    return near(value, digits).replace("~", "≈ ")  # in a column of numbers, ~ looks like a minus


def _row(low: fmpq, x: fmpq, high: fmpq) -> tuple[str, str, str, float]:
    place = to_float((x - low) / (high - low)) if high > low else 0.5
    return _decimal(low, DIGITS), _decimal(x, DIGITS), _decimal(high, DIGITS), place


def _summary(box: list[tuple[fmpq, fmpq, fmpq]]) -> str:
    counts = {
        "at the lower bound": sum(low == x < high for low, x, high in box),
        "at the upper bound": sum(low < x == high for low, x, high in box),
        "between their bounds": sum(low < x < high for low, x, high in box),
        "fixed": sum(low == high for low, _, high in box),
    }
    return ", ".join(f"{count:,} {where}" for where, count in counts.items() if count)


def _images(box: list[tuple[fmpq, fmpq, fmpq]], layout: Layout) -> list[tuple[str, str]]:
    stride = _stride(layout)
    places, moves = layout.places[::stride, ::stride], [x - (low + high) / 2 for low, x, high in box]
    largest = max(map(abs, moves))
    point = tame([to_float(x) for _, x, _ in box])[places]
    centre = tame([to_float((low + high) / 2) for low, _, high in box])[places]
    move = np.array([to_float(each / (largest or 1)) for each in moves])[places]
    darkest, lightest = (each([point, centre], axis=(0, 1, 2)) for each in (np.min, np.max))

    def shades(values: Array) -> str:
        scaled = 255 * (values - darkest) / np.where(lightest > darkest, lightest - darkest, 1)
        return png(scaled.round() if values.shape[2] == 3 else scaled[:, :, 0].round())

    if move.shape[2] == 3:
        key, colours = "grey is none", 127.5 * (1 + move)
    else:
        ends = np.where(move > 0, [224, 138, 30], [47, 109, 179])
        key, colours = "orange up, blue down", 255 + abs(move) * (ends - 255)
    return [
        ("Centre of the box", shades(centre)),
        ("Counterexample", shades(point)),
        (f"Difference, up to {_decimal(largest, 4)} ({key})", png(colours.round())),
    ]


def _stride(layout: Layout) -> int:
    return math.ceil(int(max(layout.places.shape)) / PIXELS)


def _describe(layout: Layout) -> str:
    height, width, channels = layout.places.shape
    text = (
        f"{height} by {width} pixels, {'RGB' if channels == 3 else 'grey'}, scaled to each channel's range."
    )
    text += " The model's input is flat, so this layout is a guess." * layout.guessed
    return text + f" One row and column in {_stride(layout)} is drawn." * (_stride(layout) > 1)
