"""`robust`: a checked verdict for each input of a classifier, and its certified accuracy."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from flint import fmpq

from crownproof_check.certificate import read_certificate
from crownproof_check.exact import Exact
from crownproof_check.manifest import Entry

from ..api import Device
from ..campaign.running import Tally, run
from ..doubles import to_fraction
from ..exporting import Example, Model
from ..instances import Instance
from ..statistics.data import Data
from ..statistics.numbers import Number, positive, whole
from .classifier import Classifier, Threat
from .defaults import TIMEOUT
from .samples import read_samples

Verdict = Literal["robust", "not robust", "misclassified", "unknown"]
VERDICTS: dict[str, Verdict] = {"unsat": "robust", "sat": "not robust"}


@dataclass(frozen=True)
class Judged:
    """One input. Its query and certificate have paths if a folder was given."""

    index: int
    label: int
    verdict: Verdict
    seconds: float
    counterexample: tuple[Fraction, ...] | None = None  # for `not robust`
    reason: str | None = None  # for `unknown`
    query: Path | None = None
    proof: Path | None = None


@dataclass(frozen=True)
class Robustness:
    inputs: list[Judged]
    labelled: bool  # if not, each label is the model's own class
    model: Path | None = None  # the folder's copy

    @property
    def counts(self) -> Counter[Verdict]:
        return Counter(each.verdict for each in self.inputs)

    @property
    def clean_accuracy(self) -> Fraction:
        return 1 - self._share("misclassified")

    @property
    def certified_accuracy(self) -> Fraction:
        return self._share("robust")

    @property
    def upper_bound(self) -> Fraction:
        """The share for which no counterexample was found: no verifier can certify more."""
        return self._share("robust") + self._share("unknown")

    def _share(self, verdict: Verdict) -> Fraction:
        return Fraction(self.counts[verdict], len(self.inputs))


def robust(
    network: Model, inputs: Data, labels: Any = None, *, radius: Number, norm: str | float = "inf",
    clip: Sequence[Number] | None = None, columns: str | Sequence[str] | None = None,
    first: int | None = None, timeout: float | None = TIMEOUT, out: str | os.PathLike[str] | None = None,
    jobs: int | None = None, device: Device = "cpu", example: Example = None,
    on_progress: Callable[[Tally], None] | None = None,
) -> Robustness:  # fmt: skip
    """Whether the label's output exceeds all others, everywhere within `radius` of each input.

    `inputs` is one input, or has one along its first axis. `labels` is a class, an array, a file, or the name
    of a column or an array of `inputs`. `timeout` is for each input. `out` becomes a bundle of queries and
    certificates, and what it holds already is not proved again. Raises `InputError` for unusable input.
    """
    threat, reach = Threat.of(norm, clip), positive(radius, "the radius", or_zero=True)
    samples = read_samples(inputs, labels, columns)
    with tempfile.TemporaryDirectory(prefix="crownproof-") as scratch:
        model, asked = Classifier(network, example, samples, Path(scratch)), {}
        for index in range(model.count if first is None else min(model.count, whole(first, "first", 1))):
            threat.admit(point := samples.point(index, model.size), f"{samples.source}: input {index}")
            label, wrong = model.judge(point, model.labels[index] if model.labels else None)
            own = fmpq(0) if wrong else reach  # so that the certificate shows the input itself to fail
            query = Path(scratch, f"input_{index}.vnnlib.gz")
            threat.write_query(query, point, label, model.classes, own)
            name = f"input {index}, {threat.describe(label, own)}"
            asked[Instance(name, index + 1, model.path, query, timeout, text=name)] = label, wrong
        folder = Path(scratch, "bundle") if out is None else Path(out)
        entries = run(asked, out=folder, jobs=jobs, device=device, on_progress=on_progress)
        judged = [
            _judged(instance.row - 1, *asked[instance], entry, folder, kept=out is not None)
            for instance, entry in entries.items()
        ]
    copies = [folder / name for entry in entries.values() for name in entry.networks if out is not None]
    return Robustness(judged, model.labels is not None, next(iter(copies), None))


def witness_in(certificate: Path) -> Exact:
    point = read_certificate(certificate).point
    assert point is not None
    return point.exact()


def _judged(index: int, label: int, wrong: bool, entry: Entry, folder: Path, kept: bool) -> Judged:
    verdict = "misclassified" if wrong else VERDICTS.get(entry.verdict, "unknown")
    query, proof = (folder / name if name else None for name in (*(entry.queries or [""]), entry.evidence))
    point = witness_in(proof).rationals() if proof and verdict == "not robust" else None
    return Judged(
        index, label, verdict, (entry.milliseconds or 0) / 1000,
        None if point is None else tuple(map(to_fraction, point)),
        entry.reason if verdict == "unknown" else None, *((query, proof) if kept else ()),
    )  # fmt: skip
