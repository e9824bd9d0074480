"""Randomized smoothing: CERTIFY and PREDICT, after Cohen, Rosenfeld and Kolter (2019)."""

import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from flint import arb, ctx, fmpq
from numpy.typing import ArrayLike

from crownproof_check import limits
from crownproof_check.check import cheap_memory
from crownproof_check.errors import InputError, InvalidCertificate
from crownproof_check.statistics import noise, votes
from crownproof_check.statistics.decimals import down
from crownproof_check.statistics.evidence import Evidence
from crownproof_check.statistics.records import Certify, Predict, Smoothing, number
from crownproof_check.statistics.smoothing import input_of, significant, winner

from ..hardware import full_precision
from .claim import HEAD, Claim, checked
from .classifiers import Classifier, evaluating, stage_of, tensor_like
from .data import File, array_of, table_of
from .drawing import Noise
from .numbers import Number, exact, float_down, level, positive, spell, whole
from .validation import lower_rate
from .voting import Voter

PROBABILITY_DIGITS, RADIUS_DIGITS = 12, 7
Count = Callable[[noise.Stage, int], list[int]]


@dataclass(frozen=True)
class Smoothed(Claim):
    label: int | None  # None if it abstains
    radius: float  # the class holds strictly within it; rounded down; 0 from `predict`
    votes: list[int]
    seed: str

    @property
    def answer(self) -> str:
        assert isinstance(self.checked.record, Smoothing)
        radius = getattr(self.checked.record.procedure, "radius", None)
        return "abstain" if self.label is None else f"{self.label} {radius}" if radius else str(self.label)


def certify(
    model: Classifier, x: File | ArrayLike, *, sigma: Number, alpha: Number = "0.001", samples: int = 100_000,
    selection: int = 100, seed: str | int | None = None, denoiser: Classifier | None = None,
    device: str = "auto", batch: int | None = None, replay: bool = False, jobs: int = 1,
) -> Smoothed:  # fmt: skip
    """The smoothed classifier's class at `x`, and a Euclidean radius in which it keeps it.

    `model` and `denoiser` are ONNX files, or torch callables on a batch. `x` is one input, with no batch
    axis. `selection` votes choose the class, and `samples` fresh ones are counted. The seed is random by
    default. The receipt is conditional on the votes, unless `replay` has the checker count them too.
    """
    chosen, scale, risk = (
        whole(selection, "selection", 1, limits.VOTES),
        positive(sigma, "sigma"),
        level(alpha, "alpha"),
    )

    def decide(count: Count, counted: list[int]) -> tuple[Certify, int | None]:
        picks = count("selection", chosen)
        probability = lower_rate("binomial", counted[winner(picks)], sum(counted), risk, PROBABILITY_DIGITS)
        if probability <= fmpq(1, 2):
            return Certify(picks), None
        return Certify(picks, spell(probability), spell(radius_of(probability, scale))), winner(picks)

    return _smooth(decide, model, denoiser, x, scale, risk, samples, seed, device, batch, replay, jobs)


def predict(
    model: Classifier, x: File | ArrayLike, *, sigma: Number, alpha: Number = "0.001", samples: int = 1000,
    seed: str | int | None = None, denoiser: Classifier | None = None,
    device: str = "auto", batch: int | None = None, replay: bool = False, jobs: int = 1,
) -> Smoothed:  # fmt: skip
    """The smoothed classifier's class at `x`. The parameters are those of `certify`."""
    scale, risk = positive(sigma, "sigma"), level(alpha, "alpha")

    def decide(_: Count, counted: list[int]) -> tuple[Predict, int | None]:
        clear = significant(counted, risk)
        return Predict(abstains=not clear), winner(counted) if clear else None

    return _smooth(decide, model, denoiser, x, scale, risk, samples, seed, device, batch, replay, jobs)


def radius_of(probability: fmpq, sigma: fmpq) -> fmpq:
    """sigma Phi^-1(probability), rounded down."""
    with ctx.workprec(256):
        mantissa, exponent = (arb(2 * probability - 1).erfinv() * arb(2).sqrt() * sigma).lower().man_exp()
    return exact(down(mantissa * fmpq(2) ** int(exponent), RADIUS_DIGITS), "the radius")


def _smooth(
    decide: Callable[[Count, list[int]], tuple[Certify | Predict, int | None]],
    model: Classifier, denoiser: Classifier | None, x: File | ArrayLike, sigma: fmpq, alpha: fmpq,
    samples: int, seed: str | int | None, device: str, batch: int | None, replay: bool, jobs: int,
) -> Smoothed:  # fmt: skip
    samples, jobs = whole(samples, "samples", 1, limits.VOTES), whole(jobs, "jobs", 1)
    given, text = (
        [model] if denoiser is None else [denoiser, model],
        secrets.token_hex(16) if seed is None else str(seed),
    )
    if not text.isprintable():
        raise InputError("the seed must be printable text")
    if isinstance(x, str | os.PathLike):
        table = table_of(x)
        shape = np.load(x, mmap_mode="r").shape if Path(x).suffix == ".npy" and not table.headed else (-1,)
    else:
        array = array_of(x, "the input")
        table, shape = table_of(array.ravel()), array.shape
    point, like = input_of(table), tensor_like(given, x, device)
    stages = [stage_of(each, like) for each in given]
    batch = None if batch is None else whole(batch, "the batch", 1)
    voter = Voter(stages, Noise(point, sigma, text, like), shape, batch)
    if replay and not voter.replayable:
        raise InputError(
            "only ONNX models that the checker can read are replayed, and only piecewise linear ones"
        )
    models = [stage.model for stage in stages if stage.model]
    files = [Path(each) for each in given if isinstance(each, str | os.PathLike)]

    def conclude(count: Count) -> Smoothed:
        counted = count("votes", samples)
        procedure, label = decide(count, counted)
        record = Smoothing(
            **HEAD, data=table.digest, models=models if len(models) == len(stages) else [],
            sigma=spell(sigma), alpha=spell(alpha), seed=text, votes=counted, procedure=procedure,
        )  # fmt: skip
        accepted = checked(record, Evidence([table], voter.networks if replay else [], jobs=jobs), files)
        return Smoothed(
            accepted, label, float_down(number(getattr(procedure, "radius", None) or "0")), counted, text
        )

    try:
        with full_precision(), evaluating(given), cheap_memory():
            return conclude(voter.votes)
    except InvalidCertificate as refusal:
        if refusal.rule != "smoothing.votes":
            raise
    return conclude(lambda stage, count: votes.replay(voter.networks, point, sigma, text, stage, count, jobs))
