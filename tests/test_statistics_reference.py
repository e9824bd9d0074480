"""Reference values of the statistical guarantees, through the public functions and commands."""

import math
from fractions import Fraction
from itertools import count
from statistics import NormalDist

import numpy as np
import pytest
import torch

import crownproof
from conftest import EXAMPLES
from crownproof import NoClaim
from crownproof.cli import main

RESIDUALS = [f"0.{hundredths:02}" for hundredths in [*range(1, 17), 22, 24, 30]]


@pytest.fixture
def command(capsys):
    def run(*words):
        assert main(list(map(str, words))) == 0
        return capsys.readouterr().out.splitlines()

    return run


def ranks(size):
    """Shuffled scores that equal their ranks."""
    return np.random.default_rng(0).permutation(size) + 1


@pytest.mark.parametrize(
    ("scores", "alpha", "threshold"),
    [([f"0.{tenths}" for tenths in range(1, 10)], "0.2", "0.8"), (RESIDUALS, "0.1", "0.24")],
)
def test_conformal_threshold(command, tmp_path, scores, alpha, threshold):
    (table := tmp_path / "scores.csv").write_text("\n".join(["score", *reversed(scores)]))
    assert command("conformal", table, "--alpha", alpha)[:2] == [threshold, "valid conformal"]
    assert crownproof.conformal(list(map(float, scores)), alpha=float(alpha)).threshold == float(threshold)


def test_threshold_is_infinite_when_the_rank_exceeds_the_samples():
    short = crownproof.conformal(ranks(18), alpha="0.05")
    assert (short.threshold, short.needed) == (math.inf, 19)
    assert short.answer == "inf\n19 samples would be enough; there are 18"
    assert crownproof.conformal(ranks(19), alpha="0.05").threshold == 19


@pytest.mark.parametrize("spelling", [str, float, Fraction])
@pytest.mark.parametrize(
    ("size", "alpha", "rank"), [(9, "0.7", 3), (99, "0.45", 55), (149, "0.18", 123), (999, "0.059", 941)]
)
def test_ranks_that_floats_get_wrong(size, alpha, rank, spelling):
    assert math.ceil((size + 1) * (1 - float(alpha))) == rank + 1
    assert crownproof.conformal(ranks(size), alpha=spelling(alpha)).threshold == rank


def beta_below(x, a, b):
    """The Beta(a, b) distribution function, by integrating its density term by term."""
    terms = (math.comb(b - 1, j) * (-1) ** j * x ** (a + j) / (a + j) for j in range(b))
    return a * math.comb(a + b - 1, a) * sum(terms)


@pytest.mark.parametrize(("size", "rank", "alpha"), [(9, 8, "0.2"), (19, 18, "0.1"), (99, 95, "0.1")])
def test_coverage_given_the_calibration_set_is_beta(size, rank, alpha):
    confidence = 1 - beta_below(1 - Fraction(alpha), rank, size + 1 - rank)
    thresholds = [
        crownproof.conformal(ranks(size), alpha=alpha, confidence=confidence + more).threshold
        for more in (0, Fraction(1, 10**30))
    ]
    assert thresholds == [rank, rank + 1]


@pytest.mark.parametrize(("method", "alpha", "needed"), [("union", "0.05", 399), ("joint", "0.01", 99)])
def test_trajectories_needed_for_twenty_steps(command, method, alpha, needed):
    steps = 20 if method == "union" else 1
    assert command("samples", "conformal", "--alpha", alpha, "--steps", steps) == [str(needed)]
    errors = np.tile(ranks(needed)[:, None], 20)
    assert crownproof.trajectory(errors, alpha=alpha, method=method).radii == [needed] * 20
    short = crownproof.trajectory(errors[1:], alpha=alpha, method=method)
    assert (short.radii, short.needed) == ([math.inf] * 20, needed)


def test_plan_needs_lipschitz_times_the_radius_at_every_step():
    tube = crownproof.trajectory(np.outer(ranks(39), [1, 2]), alpha="0.1")
    assert tube.radii == [38, 76]
    accepted = crownproof.plan([57, 114], tube=tube, lipschitz="1.5")
    assert "not of being unsafe given that a plan passed" in str(accepted.receipt)
    for margins in ([math.nextafter(57, 0), 1000], [1000, math.nextafter(114, 0)]):
        with pytest.raises(NoClaim):
            crownproof.plan(margins, tube=tube, lipschitz="1.5")


def box_program(samples, dimension, **options):
    """The least corner above random points, each of which constrains one coordinate."""
    rows = -np.eye(dimension)[np.arange(samples) % dimension]
    return crownproof.scenario(np.column_stack([rows, -ranks(samples)]), minimise=[1] * dimension, **options)


@pytest.mark.parametrize(
    ("epsilon", "beta", "dimension", "needed", "explicit"),
    [("0.05", "1e-5", 10, 581, 861), ("0.1", "0.05", 3, 61, 120)],
)
def test_scenario_samples(command, epsilon, beta, dimension, needed, explicit):
    (printed,) = command(
        "samples", "scenario", "--epsilon", epsilon, "--beta", beta, "--dimension", dimension
    )
    assert math.ceil(2 / float(epsilon) * (math.log(1 / float(beta)) + dimension)) == explicit
    assert int(printed) == needed < explicit
    assert box_program(needed, dimension, epsilon=epsilon, beta=beta).answer == epsilon
    with pytest.raises(NoClaim, match=f"need {needed}"):
        box_program(needed - 1, dimension, epsilon=epsilon, beta=beta)


def test_scenario_needs_fewer_samples_than_the_bound_of_2006():
    older = next(n for n in count(10) if math.comb(n, 10) * Fraction("0.95") ** (n - 10) <= Fraction("1e-5"))
    assert crownproof.scenario_samples(epsilon="0.05", beta="1e-5", dimension=10) < older == 1344


def test_a_thousand_samples_allow_38_discarded_and_not_39():
    levels = {"epsilon": "0.1", "beta": "1e-6"}
    allowed, refused = (crownproof.scenario_samples(dimension=5, discard=k, **levels) for k in (38, 39))
    assert allowed <= 1000 < refused
    found = box_program(1000, 5, discard=38, **levels)
    corner = np.tile(list(found.design.values()), 200)
    assert found.discarded == np.flatnonzero(ranks(1000) > corner).tolist()
    assert len(found.discarded) == 38
    with pytest.raises(NoClaim, match="39 discarded"):
        box_program(1000, 5, discard=39, **levels)


def test_wait_and_judge():
    options = {"beta": "0.01", "wait_and_judge": True}
    found = box_program(500, 7, **options)
    assert len(found.active) == 7
    assert found.epsilon == pytest.approx(0.039620, abs=5e-7)
    assert box_program(500, 7, epsilon="0.039621", **options).answer == "0.039621"
    with pytest.raises(NoClaim, match="7 of the 500"):
        box_program(500, 7, epsilon="0.039619", **options)


def test_hoeffding_trials(command):
    assert command("samples", "hoeffding", "--tolerance", "0.1", "--alpha", "0.01") == ["231"]
    fewer, enough = (crownproof.validate([1] * n, alpha="0.01", method="hoeffding").rate for n in (230, 231))
    assert fewer < 0.9 <= enough < 0.9002


def test_repeated_attempts_share_alpha():
    assert crownproof.hoeffding_samples(tolerance="0.1", alpha="0.03", attempts=3) == 231
    table = {"attempt": np.repeat([1, 2, 3], 231), "outcome": [1] * 693}
    alone = crownproof.validate([1] * 231, alpha="0.01", method="hoeffding").rate
    shared = crownproof.validate(table, alpha="0.03", attempts=3, method="hoeffding")
    assert shared.rates == {"1": alone, "2": alone, "3": alone}
    with pytest.raises(NoClaim, match="overspent"):
        crownproof.validate(table, alpha="0.03", attempts=2)


def sign(points):
    return torch.cat([-points, points], dim=1)


@pytest.mark.parametrize("sigma", [1, 0.25])
@pytest.mark.parametrize(("votes", "radius"), [(100, 1.500475), (10**4, 3.198577), (10**5, 3.811456)])
def test_radius_with_all_votes(votes, radius, sigma):
    found = crownproof.certify(sign, [100.0], sigma=sigma, alpha="0.001", samples=votes, seed=0)
    assert (found.label, found.votes) == (1, [0, votes])
    assert found.radius / sigma == pytest.approx(radius, abs=1.5e-6)  # one is rounded down, one to nearest
    assert found.radius <= sigma * NormalDist().inv_cdf(0.001 ** (1 / votes))


def test_radius_is_that_of_two_bounds_that_add_up_to_one():
    found = crownproof.certify(sign, [0.5], sigma=0.5, samples=200, seed=0)
    top, (lost, won) = Fraction(found.checked.record.procedure.probability), found.votes
    clopper_pearson = [beta_below(top + more, won, lost + 1) for more in (0, Fraction(1, 10**11))]
    assert clopper_pearson[0] <= Fraction("0.001") < clopper_pearson[1]
    quantile = NormalDist().inv_cdf
    assert 0 <= 0.5 / 2 * (quantile(top) - quantile(1 - top)) - found.radius < 1e-6


def test_certify_abstains_unless_the_bound_exceeds_a_half():
    nine, ten = (crownproof.certify(sign, [100.0], sigma=1, samples=n, seed=0) for n in (9, 10))
    assert (nine.label, nine.radius, nine.answer) == (None, 0, "abstain")  # 2^-9 > 0.001 > 2^-10
    assert ten.label == 1
    assert 0 < ten.radius < 0.003


@pytest.mark.parametrize(("sigma", "time", "kept"), [(0.5, 1, 0.8), (1, 2, 0.5), (2, 3, 0.2)])
def test_diffusion_time_matches_the_noise(sigma, time, kept):
    """A perfect model of data that are always 3 undoes the noise, and is part of the base classifier."""
    schedule, times = [0.99, 0.8 - 1e-12, 0.5, 0.2, 0.01], set()

    def predict_noise(noisy, t):
        times.update(t.tolist())
        return (noisy - math.sqrt(kept) * 3) / math.sqrt(1 - kept)

    assert sigma**2 == pytest.approx((1 - kept) / kept)
    denoiser = crownproof.diffusion_denoiser(predict_noise, schedule, sigma=sigma)
    assert denoiser(torch.tensor([[-1.0], [5.0]])).ravel().tolist() == pytest.approx([3, 3], abs=1e-5)
    found = crownproof.certify(sign, [-1.0], sigma=sigma, samples=100, seed=0, denoiser=denoiser)
    assert (times, found.votes) == ({time}, [0, 100])


def test_combination(tmp_path):
    files = {
        "network": EXAMPLES / "thermal/correction.onnx",
        "query": EXAMPLES / "thermal/correction_bound.vnnlib",
    }
    parts = [
        crownproof.verify(**files, proof=tmp_path / "proof.json").proof,
        crownproof.conformal({"prediction": [0] * 19, "label": RESIDUALS}, alpha="0.1"),
    ]

    def decide(nominal, budget="0.1", **options):
        return crownproof.combine(parts, nominal=nominal, at_most=60, budget=budget, **files, **options)

    with pytest.raises(NoClaim, match=r"59\.65 \+ 0\.3 \+ 0\.24 = 60\.19.* 59\.46$"):
        decide("59.65")
    passed = decide("59.46")
    assert (passed.worst, passed.best_nominal) == (60, Fraction("59.46"))
    with pytest.raises(NoClaim, match="beyond the limit"):
        decide("59.46000000000000000001")
    # It is no stronger than its weakest part, which is 90% and marginal.
    with pytest.raises(NoClaim, match="budget"):
        decide("59.46", budget="0.0999")
    with pytest.raises(NoClaim):
        decide("59.46", confidence="0.5")
