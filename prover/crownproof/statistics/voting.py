"""Counts a base classifier's votes under the record's noise, in batches of floats."""

from collections.abc import Sequence

import numpy as np
import torch
from flint import fmpq
from torch import Tensor

from crownproof_check.errors import InputError
from crownproof_check.exact import Array, Exact
from crownproof_check.statistics import noise
from crownproof_check.statistics.votes import classify

from ..doubles import to_float, to_floats
from .classifiers import Stage

CPU_ENTRIES, GPU_ENTRIES = 2**20, 2**24  # of a batch, in the input or the widest layer
LARGEST_BATCH = 2**13
NEAR_TIE = 2.0**-15  # of the largest output; closer votes are decided exactly


class Voter:
    def __init__(
        self, stages: Sequence[Stage], point: Exact, shape: Sequence[int], sigma: fmpq, seed: str,
        like: Tensor, batch: int | None,
    ) -> None:  # fmt: skip
        self.stages, self.point, self.shape, self.sigma, self.seed = stages, point, shape, sigma, seed
        self.like, self.step = like, to_float(sigma / noise.STEPS)
        self.networks = [stage.network for stage in stages if stage.network]
        self.replayable = len(self.networks) == len(stages)
        widest = max(len(point), *(stage.width for stage in stages))
        self.batch = batch or min((CPU_ENTRIES if like.is_cpu else GPU_ENTRIES) // widest + 1, LARGEST_BATCH)
        self.kind = np.float64 if like.dtype == torch.float64 else np.float32
        self.centre = to_floats(point).astype(self.kind)
        first = np.arange(2**16, dtype=np.int64) << 16
        low, high = noise.steps(first), noise.steps(first + 2**16 - 1)
        self.table: Array = np.where(low == high, low * self.step, np.nan).astype(self.kind)
        self.on_device = [torch.from_numpy(each).to(like.device) for each in (noise.cuts(), self.centre)]

    def noisy(self, stage: noise.Stage, start: int, count: int) -> Tensor:
        """On the CPU, a word's top half nearly always settles its draw, by one look-up."""
        words = noise.words(self.seed, stage, len(self.point), start, count)
        if self.like.is_cpu:
            moves = self.table.take(words >> 16)
            unsettled = np.flatnonzero(np.isnan(moves))
            moves.put(unsettled, noise.steps(words.take(unsettled)) * self.step)
            moves += self.centre
            return torch.from_numpy(moves).to(self.like)
        return self.noisy_by_torch(words)

    def noisy_by_torch(self, words: Array) -> Tensor:
        cuts, centre = self.on_device
        uniform = torch.from_numpy(words.view(np.int32)).to(cuts.device, non_blocking=True).long() & (
            2**32 - 1
        )
        steps = torch.bucketize(uniform, cuts, right=True) - noise.REACH
        return torch.add(centre, steps.to(centre.dtype), alpha=self.step).to(self.like)

    def outputs(self, points: Tensor) -> Tensor:
        values = points.view(len(points), *self.shape)
        for stage in self.stages:
            if stage.inputs not in (None, values[0].numel()):
                raise InputError(
                    f"the model takes {stage.inputs} number(s), but is given {values[0].numel()}"
                )
            values = stage.run(values)
            if not isinstance(values, Tensor) or values.shape[:1] != points.shape[:1]:
                raise InputError("the model must return a tensor with one row for each input of the batch")
            if stage is not self.stages[-1] and values[0].numel() == len(self.point):
                values = values.reshape(len(points), *self.shape)
        if values[0].numel() < 2:
            raise InputError("the classifier must give a score for each of two or more classes")
        return values.flatten(1)

    def votes(self, stage: noise.Stage, count: int) -> list[int]:
        """Nothing is read back from the device until the end, so the next noise is drawn while it works."""
        winners, unclear = [], []
        for start in range(0, count, self.batch):
            outputs = self.outputs(self.noisy(stage, start, min(self.batch, count - start)))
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
        for start in range(0, len(rows), 256):
            some = rows[start : start + 256]
            words = np.concatenate(
                [noise.words(self.seed, stage, len(self.point), int(row), 1) for row in some]
            )
            found[some] = classify(self.networks, self.point, self.sigma, noise.steps(words))
        return list(map(int, np.bincount(found, minlength=outputs.shape[1])))
