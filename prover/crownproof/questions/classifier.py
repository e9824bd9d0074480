"""A model whose largest output is its class, and the queries that ask whether it can be fooled."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import isqrt, prod
from pathlib import Path

from flint import fmpq

from crownproof_check.errors import InputError, InvalidCertificate
from crownproof_check.exact import Exact
from crownproof_check.onnx_reader import Model as ModelFile
from crownproof_check.onnx_reader import read_network
from crownproof_check.statistics.decimals import near

from ..exporting import Example, Model, model_files
from ..generation import formulas
from ..statistics.numbers import Number, exact, spell
from .samples import Samples

NORMS = {"inf": "inf", "infinity": "inf", "∞": "inf", "1": "1", "1.0": "1", "2": "2", "2.0": "2"}
ROOT_BITS = 64


class Classifier:
    def __init__(self, network: Model, example: Example, samples: Samples, folder: Path) -> None:
        """A module is exported into the folder."""
        try:
            self.path = model_files(network, folder, (1, *samples.shape[1:]) if example is None else example)[
                ""
            ]
        except InputError:
            if example is not None:
                raise
            self.path = model_files(network, folder, (1, *samples.shape))[""]  # the data are a single input
        self.network = read_network(self.path, enclosed=True)
        self.size, self.classes = self.network.layers[0].size, self.network.layers[-1].size
        if self.classes < 2:
            raise InputError(
                f"{self.path}: it has one output, but a classifier has one for each class; "
                "for a single logit z, export the pair (0, z)"
            )
        shapes = list(ModelFile(self.path).free_inputs().values())
        self.count = samples.count(shapes[0] if len(shapes) == 1 else [sum(map(prod, shapes))])
        self.labels = samples.classes(self.count, self.classes)

    def judge(self, point: Exact, label: int | None) -> tuple[int, bool]:
        """The label, by default the model's own; and whether another class surely ties with it or wins."""
        try:
            low, high = (end.rationals() for end in self.network.enclose(point))
        except InvalidCertificate as refusal:
            raise InputError(f"{self.path}: it cannot be evaluated at an input: {refusal.detail}") from None
        label = low.index(max(low)) if label is None else label
        return label, any(value >= high[label] for other, value in enumerate(low) if other != label)


@dataclass(frozen=True)
class Threat:
    """How an input may be moved: in which norm, and within which range."""

    norm: str
    clip: tuple[fmpq, fmpq] | None

    @staticmethod
    def of(norm: str | float, clip: Sequence[Number] | None) -> "Threat":
        if (name := NORMS.get(str(norm).lower().removeprefix("l"))) is None:
            raise InputError(f"the norm is inf, 1 or 2, not {norm!r}")
        if clip is None:
            return Threat(name, None)
        ends = [exact(end, "an end of the range to clip to") for end in clip]
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise InputError("the range to clip to is two numbers, the lower one first")
        return Threat(name, (ends[0], ends[1]))

    def admit(self, point: Exact, what: str) -> None:
        if self.clip:
            low, high = (Exact.of([end]) for end in self.clip)
            if (outside := (point - low).negative() | (point - high).positive()).any():
                at = int(outside.argmax())
                raise InputError(
                    f"{what} is outside the range to clip to: entry {at} is {near(point.rationals()[at], 9)}"
                )

    def distance(self, first: Exact, second: Exact) -> fmpq:
        """For l2 it is rounded up."""
        moves = abs(first - second).rationals()
        if self.norm != "2":
            return max(moves) if self.norm == "inf" else sum(moves, fmpq(0))
        square = sum((move * move for move in moves), fmpq(0))
        scaled = int(square.p * square.q) << 2 * ROOT_BITS
        return fmpq(isqrt(scaled - 1) + 1, square.q << ROOT_BITS) if scaled else square

    def describe(self, label: int, radius: fmpq) -> str:
        clipped = f", clipped to [{spell(self.clip[0])}, {spell(self.clip[1])}]" if self.clip else ""
        return f"class {label} within l{self.norm} radius {spell(radius)}{clipped}"

    def write_query(self, path: Path, centre: Exact, label: int, classes: int, radius: fmpq) -> Path:
        """It is `sat` if some input within the radius gives another class at least the label's output."""
        values, ball = centre.rationals(), self.norm != "inf" and radius > 0

        @lru_cache(None)  # an image has few distinct values
        def words(p: int, q: int) -> tuple[str, str, str]:
            low, high = fmpq(p, q) - radius, fmpq(p, q) + radius
            if self.clip:
                low, high = self.clip if ball else (max(low, self.clip[0]), min(high, self.clip[1]))
            return _word(fmpq(p, q)), _word(low), _word(high)

        spelt, parts = [words(int(value.p), int(value.q)) for value in values], list[formulas.Form]()
        if ball:
            moves = "".join(f"\n  (- X_{i} {middle})" for i, (middle, _, _) in enumerate(spelt))
            parts.append(f"(<= (norm{self.norm}{moves}) {_word(radius)})")
        if self.clip or not ball:
            for i, (_, low, high) in enumerate(spelt):
                parts += [f"(<= X_{i} {high})", f"(>= X_{i} {low})"]
        rivals = [[(">=", f"Y_{other}", f"Y_{label}")] for other in range(classes) if other != label]
        comment = f"unsat if the model keeps {self.describe(label, radius)}"
        text = formulas.query_text(len(values), classes, [*parts, formulas.any_of(*rivals)], comment)
        path.write_bytes(gzip.compress(text.encode(), 1, mtime=0))
        return path


def _word(value: fmpq) -> str:
    return formulas.show(formulas.number(value))
