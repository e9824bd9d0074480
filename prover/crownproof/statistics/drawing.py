"""Noisy copies of an input, as floats: the checker's noise, drawn quickly."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from flint import fmpq
from torch import Tensor

from crownproof_check.exact import Array, Exact
from crownproof_check.statistics import noise

from ..doubles import to_float, to_floats

PIECE = 2**19  # entries that one thread draws at a time; with fewer, the threads wait for the interpreter
CPU_CHUNK, GPU_CHUNK = 2**23, 2**25
BODY = 3  # deviations, within which the lines are off by at most 2e-5 of one


class Noise:
    def __init__(self, point: Exact, sigma: fmpq, seed: str, like: Tensor) -> None:
        self.point, self.sigma, self.seed, self.like = point, sigma, seed, like
        self.step, kind = (
            to_float(sigma / noise.STEPS),
            np.float64 if like.dtype == torch.float64 else np.float32,
        )
        self.centre: Array = to_floats(point).astype(kind)
        firsts = np.arange(2**16, dtype=np.int64) << 16
        low, high = noise.steps(firsts), noise.steps(firsts + 2**16 - 1)
        self.bases: Array = np.where(abs(low) < BODY * noise.STEPS, low * self.step, np.nan).astype(kind)
        self.slopes: Array = ((high - low) * self.step / (2**16 - 1)).astype(kind)

    def words(self, stage: noise.Stage, start: int, count: int) -> Array:
        return noise.words(self.seed, stage, len(self.point), start, count)

    def chunks(self, stage: noise.Stage, count: int, multiple: int) -> Iterator[Tensor]:
        """The first `count` samples, as rows. A chunk is valid until the next is asked for."""
        size, on_cpu = len(self.point), self.like.is_cpu
        rows = min(count, max(1, (CPU_CHUNK if on_cpu else GPU_CHUNK) // (size * multiple)) * multiple)
        buffer, piece = np.empty((rows, size), self.centre.dtype if on_cpu else np.uint32), PIECE // size + 1

        def fill(start: int, filled: Array, offset: int) -> None:
            part = filled[offset : offset + piece]
            words = self.words(stage, start + offset, len(part))
            self.by_table(words, part) if on_cpu else np.copyto(part, words)

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for start in range(0, count, rows):
                filled = buffer[: count - start]
                list(pool.map(partial(fill, start, filled), range(0, len(filled), piece)))
                yield (torch.from_numpy(filled) if on_cpu else self.by_search(filled)).to(self.like)

    def by_table(self, words: Array, out: Array) -> None:
        """A word's top half picks a line, and its low half a point on it. The tails bend too much."""
        top = (words >> 16).astype(np.intp)
        self.slopes.take(top, out=out, mode="wrap")
        out *= words.astype(np.uint16)
        out += self.bases.take(top)
        tails = np.flatnonzero(np.isnan(out))
        out.put(tails, noise.steps(words.flat[tails]) * self.step)
        out += self.centre

    def by_search(self, words: Array) -> Tensor:
        cuts, centre = (torch.from_numpy(each).to(self.like.device) for each in (noise.cuts(), self.centre))
        uniform = torch.from_numpy(words.view(np.int32)).to(self.like.device).long() & (2**32 - 1)
        cell = torch.bucketize(uniform, cuts, right=True) - 1
        place = ((uniform - cuts[cell]).to(centre.dtype) + 0.5) / cuts.diff()[cell]
        return torch.add(centre, place + (cell - noise.REACH), alpha=self.step * noise.FINE)
