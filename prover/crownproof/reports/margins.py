"""Leaf margins: the checker's own bounds, noted while it runs, so that nothing is checked twice."""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from flint import fmpq
from msgspec import Raw

from crownproof_check.certificate import Certificate, Sparse, rational
from crownproof_check.duties import OBSERVER, Duty, Observer
from crownproof_check.exact import Array, Exact
from crownproof_check.query import Query

from ..scratch import scratch_folder


@dataclass(frozen=True)
class Margins:
    """A leaf's margin is its bound, divided by the weight that it gives to atoms on the outputs."""

    logs: Array  # of the positive margins, to base 10: a double could not hold the smallest
    zeros: int


class Recorder(Observer):
    """The checker's processes each append (step, log of the margin) to a file of their own."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.key, self.on_outputs = folder, "", list[bool]()

    def begin(self, proof: Certificate[Raw], query: Query) -> None:
        self.key, self.on_outputs = _key(proof), [not atom.on_inputs for atom in query.atoms]

    def confirmed(self, batch: Sequence[tuple[int, Duty]], bounds: Exact) -> None:
        columns = np.cumsum([len(duty.at) for _, duty in batch]) - 1
        leaves = [place for place, (_, duty) in enumerate(batch) if not duty.sign]
        rows = []
        for place, bound in zip(leaves, bounds[columns[leaves]].rationals(), strict=True):
            step, duty = batch[place]
            if weight := self._weight(duty.weighted[0].hints.mu):
                margin = bound / weight
                log = math.log10(int(margin.p)) - math.log10(int(margin.q)) if margin else -math.inf
                rows.append((step, log))
        with (self.folder / f"{self.key}.{os.getpid()}").open("ab") as file:
            file.write(np.array(rows, np.float64).tobytes())

    def margins(self, proof: Certificate[Raw]) -> Margins:
        noted = b"".join(path.read_bytes() for path in self.folder.glob(f"{_key(proof)}.*"))
        steps, logs = np.frombuffer(noted).reshape(-1, 2).T
        logs = logs[np.unique(steps, return_index=True)[1]]  # several entries may have one proof
        return Margins(logs[np.isfinite(logs)], int(np.isinf(logs).sum()))

    def _weight(self, mu: Sparse | None) -> fmpq:
        if mu is None:
            return fmpq(0)
        weights = [rational(value) for at, value in zip(mu.at, mu.values, strict=True) if self.on_outputs[at]]
        return fmpq(sum(weights) / fmpq(2**mu.scale))


@contextmanager
def recording() -> Iterator[Recorder]:
    with scratch_folder(None, "leaf margins") as folder:
        token = OBSERVER.set(recorder := Recorder(folder))
        try:
            yield recorder
        finally:
            OBSERVER.reset(token)


def _key(proof: Certificate[Raw]) -> str:
    digest = hashlib.sha256(msgspec.json.encode(msgspec.structs.replace(proof, steps=Raw(b"[]"))))
    digest.update(memoryview(proof.steps))
    return digest.hexdigest()
