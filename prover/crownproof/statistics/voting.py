"""Counts a base classifier's votes under the record's noise, in batches of floats."""

import time
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from crownproof_check.errors import InputError
from crownproof_check.statistics import noise
from crownproof_check.statistics.votes import classify

from .classifiers import Stage
from .drawing import GPU_CHUNK, Noise

FIRST_BATCH, LARGEST_BATCH = 32, 2**13
GPU_BATCH = 2**11
NEAR_TIE = 2.0**-15  # of the largest output; closer votes are decided exactly
EXACT_BATCH = 256


class Pace:
    """The batch size. On a CPU it doubles for as long as that is faster, which depends on the caches."""

    def __init__(self, fixed: int | None) -> None:
        self.batch, self.settled = fixed or FIRST_BATCH, fixed is not None
        self.best, self.times = np.inf, list[float]()

    def note(self, rows: int, seconds: float) -> None:
        if self.settled or rows < self.batch:
            return
        self.times.append(seconds / rows)
        if len(self.times) == 3:  # the first of each size is slow
            slower, self.best, self.times = min(self.times) > self.best, min(self.times), []
            self.settled = slower or self.batch == LARGEST_BATCH
            self.batch = self.batch // 2 if slower else min(2 * self.batch, LARGEST_BATCH)


class Voter:
    def __init__(
        self, stages: Sequence[Stage], noisy: Noise, shape: Sequence[int], batch: int | None
    ) -> None:
        self.stages, self.noisy, self.shape, self.size = stages, noisy, shape, len(noisy.point)
        self.networks = [stage.network for stage in stages if stage.network]
        self.replayable = len(self.networks) == len(stages)
        on_gpu = min(GPU_BATCH, GPU_CHUNK // self.size + 1)
        self.pace = Pace(batch or (None if noisy.like.is_cpu else on_gpu))

    def votes(self, stage: noise.Stage, count: int) -> list[int]:
        """Nothing is read back from the device until the end, so the next noise is drawn while it works."""
        winners, unclear = [], []
        for chunk in self.noisy.chunks(stage, count, self.pace.batch if self.pace.settled else FIRST_BATCH):
            outputs = self._outputs(chunk)
            best, winner = outputs.max(dim=1)
            winners.append(winner)
            if self.replayable:
                slack = NEAR_TIE * outputs.abs().amax(dim=1)
                unclear.append((outputs >= (best - slack)[:, None]).sum(dim=1) != 1)
            else:
                unclear.append(best.isnan())
        found, rows = torch.cat(winners).cpu().numpy(), torch.cat(unclear).cpu().numpy().nonzero()[0]
        if len(rows) and not self.replayable:
            raise InputError("the classifier gave NaN for a noisy input")
        for start in range(0, len(rows), EXACT_BATCH):
            some = rows[start : start + EXACT_BATCH]
            steps = noise.steps(np.concatenate([self.noisy.words(stage, int(row), 1) for row in some]))
            found[some] = classify(self.networks, self.noisy.point, self.noisy.sigma, steps)
        return list(map(int, np.bincount(found, minlength=outputs.shape[1])))

    def _outputs(self, chunk: Tensor) -> Tensor:
        parts = []
        while len(chunk):
            points, start = chunk[: self.pace.batch], time.perf_counter()
            try:
                parts.append(self._run(points))
            except torch.OutOfMemoryError:
                if len(points) == 1:
                    raise
                self.pace = Pace(len(points) // 2)
                continue
            self.pace.note(len(points), time.perf_counter() - start)
            chunk = chunk[len(points) :]
        return torch.cat(parts)

    def _run(self, points: Tensor) -> Tensor:
        values = points
        for stage in self.stages:
            entries = values.shape[1:].numel()
            if stage.inputs not in (None, entries):
                raise InputError(f"the model takes {stage.inputs} number(s), but is given {entries}")
            flat = values.ndim == 2 and entries == self.size
            values = stage.run(values.reshape(len(points), *self.shape) if flat else values)
            if not isinstance(values, Tensor) or values.shape[:1] != points.shape[:1]:
                raise InputError("the model must return a tensor with one row for each input of the batch")
        if values.shape[1:].numel() < 2:
            raise InputError("the classifier must give a score for each of two or more classes")
        return values.flatten(1)
