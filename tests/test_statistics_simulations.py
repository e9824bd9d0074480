"""Seeded simulations of each guarantee. `pytest -s` prints the measured rates.

Each problem has a rate of failure that is known exactly, and most are worst cases, where it is the promised
rate. The measured rate must match it from both sides, so a needlessly weak answer fails as a wrong one does.
"""

import math
from statistics import NormalDist

import numpy as np
import pytest
import torch

import crownproof
from conftest import EXAMPLES, LONG

RUNS, NEW = 200 * LONG, 200  # data sets, and new cases for each


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def agrees(request):
    """Each run's failures, or share of them, average the exact rate to within four standard errors."""

    def compare(failures, *, exact, promised, what=""):
        rate, runs = np.mean(failures), len(failures)
        spread = math.sqrt(exact * (1 - exact)) if np.asarray(failures).dtype == bool else np.std(failures)
        error = spread / math.sqrt(runs)
        figures = f"{rate:.4f} +- {error:.4f} in {runs} runs; exact {exact:.4f}, promised {promised:.4f}"
        print(f"\n{request.node.name} {what}: {figures}", end="")
        assert exact <= promised + 1e-12
        assert abs(rate - exact) <= 4 * error < exact  # so never failing would be noticed too

    return compare


def at_most(j, n, p):
    return sum(math.comb(n, i) * p**i * (1 - p) ** (n - i) for i in range(j + 1))


def size_of_test(n, p, alpha):
    """The largest upper tail of a binomial that is at most alpha."""
    return max(tail for j in range(-1, n) if (tail := at_most(j, n, 1 - p)) <= alpha)


def regression(rng, count):
    """Skewed noise of uneven size, and a predictor that is wrong about both."""
    x = rng.uniform(0, 2, count)
    guesses = {"prediction": x, "scale": 0.5 + x, "lower": x - 1, "upper": 2 * x}
    return guesses | {"label": x**2 + (0.1 + x) * (rng.exponential(size=count) - 1)}


def classification(rng, count):
    """Three classes of unequal frequency, and an overconfident model."""
    true = rng.dirichlet([2, 1.5, 1], count)
    labels = (true.cumsum(axis=1)[:, :-1] < rng.random((count, 1))).sum(axis=1)
    return {"p": true**2 / (true**2).sum(axis=1, keepdims=True), "label": labels}


def outside(interval, labels):
    return (labels < interval[0]) | (labels > interval[1])


@pytest.mark.parametrize(
    ("score", "roles"),
    [("absolute", ["prediction"]), ("normalised", ["prediction", "scale"]), ("quantile", ["lower", "upper"])],
)
def test_intervals(rng, agrees, score, roles):
    misses = []
    for _ in range(RUNS):
        found, new = crownproof.conformal(regression(rng, 19), alpha="0.1", score=score), regression(rng, NEW)
        misses.append(outside(found.intervals(*(new[role] for role in roles)), new["label"]).mean())
    agrees(misses, exact=0.1, promised=0.1)


@pytest.mark.parametrize("randomised", [False, True], ids=["plain", "randomised"])
@pytest.mark.parametrize("score", ["aps", "raps"])
def test_adaptive_sets(rng, agrees, score, randomised):
    """Without `uniform`, every last class scores 1. At this alpha, thresholds hardly ever reach that tie."""
    options, misses = {"penalty": "0.1", "free_ranks": 1} if score == "raps" else {}, []
    for _ in range(RUNS):
        old, new = classification(rng, 19), classification(rng, NEW)
        if randomised:
            old["uniform"], new["uniform"] = rng.random(19), rng.random(NEW)
        found = crownproof.conformal(old, alpha="0.4", score=score, **options)
        misses.append(1 - found.sets(new["p"], uniform=new.get("uniform"))[range(NEW), new["label"]].mean())
    agrees(misses, exact=0.4, promised=0.4)


def test_lac_sets(rng, agrees):
    misses = []
    for _ in range(RUNS):
        found, new = crownproof.conformal(classification(rng, 19), alpha="0.1"), classification(rng, NEW)
        misses.append(1 - found.sets(new["p"])[range(NEW), new["label"]].mean())
    agrees(misses, exact=0.1, promised=0.1)


def test_each_group_is_covered(rng, agrees):
    def draw(calm, wild):
        group = np.repeat(["calm", "wild"], [calm, wild])
        label = rng.normal(0, np.where(group == "calm", 1, 10))
        return {"prediction": np.zeros(calm + wild), "label": label, "group": group}

    misses, pooled = [], []
    for _ in range(RUNS):
        old, new = draw(39, 19), draw(NEW, NEW)
        found = crownproof.conformal(old, alpha="0.1", group="group")
        missed = outside(found.intervals(new["prediction"], group=new["group"]), new["label"])
        misses.append(missed.reshape(2, NEW).mean(axis=1))
        pooled.append(np.mean(abs(new["label"][NEW:]) > crownproof.conformal(old, alpha="0.1").threshold))
    for name, rates in zip(["calm", "wild"], np.transpose(misses), strict=True):
        agrees(rates, exact=0.1, promised=0.1, what=name)
    assert np.mean(pooled) > 0.2  # one threshold for both would fail the wild group


def test_each_class_is_covered(rng, agrees):
    misses = []
    for _ in range(RUNS):
        pool, new = classification(rng, 300), classification(rng, NEW)
        rows = np.concatenate([np.flatnonzero(pool["label"] == label)[:19] for label in range(3)])
        old = {name: column[rows] for name, column in pool.items()}
        sets = crownproof.conformal(old, alpha="0.1", group="label").sets(new["p"])
        misses.append([1 - sets[new["label"] == label, label].mean() for label in range(3)])
    for label, rates in enumerate(np.transpose(misses)):
        agrees(rates, exact=0.1, promised=0.1, what=f"class {label}")


def test_coverage_of_given_scores_has_the_beta_law(rng, agrees):
    """A uniform score's threshold is its own coverage. The bound is Dvoretzky, Kiefer and Wolfowitz's."""
    coverage = np.sort([crownproof.conformal(rng.random(19), alpha="0.1").threshold for _ in range(2 * RUNS)])
    agrees(1 - coverage, exact=0.1, promised=0.1)
    gap = abs(1 - at_most(17, 19, coverage) - np.arange(len(coverage)) / len(coverage)).max()
    assert 2 * math.exp(-2 * len(coverage) * gap**2) > 1e-3


def test_coverage_at_a_confidence(rng, agrees):
    found = [crownproof.conformal(rng.random(42), alpha="0.1", confidence="0.8") for _ in range(2 * RUNS)]
    agrees([each.threshold < 0.9 for each in found], exact=size_of_test(42, 0.9, 0.2), promised=0.2)


@pytest.mark.parametrize(
    ("options", "exact"),
    [({"method": "union"}, 1 - 0.95**4), ({"method": "joint", "scales": [1, 2, 3, 4]}, 0.2)],
    ids=["union", "joint"],
)
def test_trajectories(rng, agrees, options, exact):
    """With independent steps, the union bound loses little."""

    def errors(count):
        return rng.normal(size=(count, 4, 2)) * np.arange(1, 5)[:, None]

    misses = []
    for _ in range(RUNS):
        forecast = rng.normal(size=(39, 4, 2))
        tube = crownproof.trajectory(
            {"prediction": forecast, "label": forecast + errors(39)}, alpha="0.2", **options
        )
        misses.append((np.linalg.norm(errors(NEW), axis=2) > tube.radii).any(axis=1).mean())
    agrees(misses, exact=exact, promised=0.2)


@pytest.mark.parametrize("constraint", [{"clearance": 100}, {"lipschitz": 2}], ids=["distance", "margin"])
def test_the_boldest_plan_that_passes(rng, agrees, constraint):
    """On a line, the agent is forecast at 0 and only ever strays towards the robot."""

    def agents(count):
        return rng.exponential(size=(count, 3)).cumsum(axis=1)

    def check(gaps, tube):
        table = {"position": 100 + gaps, "forecast": np.zeros(3), "margin": 2 * gaps}
        crownproof.plan(table, tube=tube, **constraint)

    collisions = []
    for _ in range(RUNS):
        tube = crownproof.trajectory(agents(19), alpha="0.1", method="joint", scales=[1, 2, 3])
        check(gaps := np.array(tube.radii) + 1e-9, tube)
        with pytest.raises(crownproof.NoClaim):
            check(gaps - 2e-9 * rng.permutation([1, 0, 0]), tube)
        collisions.append((abs(100 + gaps - agents(NEW)) < 100).any(axis=1).mean())
    agrees(collisions, exact=0.1, promised=0.1)


def shortest_interval(points, **options):
    """The design, and its chance of missing a new uniform point."""
    ones = np.ones(len(points))
    table = {
        "sample": np.tile(np.arange(len(points)), 2),
        "centre": np.concatenate([ones, -ones]),
        "reach": np.concatenate([-ones, -ones]),
        "bound": np.concatenate([points, -points]),
    }
    found = crownproof.scenario(table, minimise="reach", **options)
    return found, float(1 - 2 * found.design["reach"])


def test_scenario_a_priori(rng, agrees):
    samples = crownproof.scenario_samples(epsilon="0.1", beta="0.2", dimension=2)
    runs = [shortest_interval(rng.random(samples), epsilon="0.1", beta="0.2") for _ in range(RUNS)]
    agrees([risk > 0.1 for _, risk in runs], exact=at_most(1, samples, 0.1), promised=0.2)
    assert at_most(1, samples - 1, 0.1) > 0.2


def test_scenario_discarding_in_one_variable(rng, agrees):
    failures = []
    for _ in range(RUNS):
        rows = np.column_stack([np.ones(30), rng.random(30)])
        found = crownproof.scenario(rows, maximise="x1", discard=3, beta="0.2")
        failures.append(found.value > found.epsilon)
    agrees(failures, exact=0.2, promised=0.2)


def test_scenario_discarding_in_two_variables(rng, agrees):
    """The bound allows for any way to choose the discarded sample, and is twice the rate of this one."""
    runs = [shortest_interval(rng.random(30), discard=1, beta="0.4") for _ in range(RUNS)]
    agrees([risk > found.epsilon for found, risk in runs], exact=0.2, promised=0.4)


def test_wait_and_judge_with_two_active_samples(rng, agrees):
    runs = [shortest_interval(rng.random(30), wait_and_judge=True, beta="0.5") for _ in range(3 * RUNS)]
    (epsilon,) = {found.epsilon for found, _ in runs}
    agrees([risk > epsilon for _, risk in runs], exact=at_most(1, 30, epsilon), promised=0.5)


def test_wait_and_judge_gains_when_few_samples_are_active(rng):
    """A sample asks that one of 20 variables be at least a uniform number. Most are rarely asked."""
    weights, failures, claims = 0.5 ** np.arange(20) / (2 - 0.5**19), [], []
    options = {"minimise": [1] * 20, "subject_to": [f"x{j + 1} >= 0" for j in range(20)], "beta": "0.5"}
    for _ in range(RUNS // 2):
        rows = -np.column_stack([np.eye(20)[rng.choice(20, 60, p=weights)], rng.random(60)])
        found = crownproof.scenario(rows, wait_and_judge=True, **options)
        failures.append(1 - weights @ list(map(float, found.design.values())) > found.epsilon)
        claims.append(found.epsilon)
    a_priori = crownproof.scenario(rows, **options).epsilon
    figures = f"{np.mean(failures):.4f} in {len(failures)} runs, promised 0.5"
    print(f"\nfew active: {figures}; mean epsilon {np.mean(claims):.4f}, a priori {a_priori:.4f}", end="")
    assert 0 < np.mean(failures) <= 0.5
    assert np.mean(claims) < 0.6 * a_priori


def test_binomial_validation(rng, agrees):
    rates = [crownproof.validate(rng.random(50) < 0.8, alpha="0.2").rate for _ in range(2 * RUNS)]
    agrees(np.array(rates) > 0.8, exact=size_of_test(50, 0.8, 0.2), promised=0.2)


def test_hoeffding_validation(rng, agrees):
    """The inequality is never tight. It comes nearest at a rate of one half."""
    trials, failures = crownproof.hoeffding_samples(tolerance="0.1", alpha="0.4"), []
    for _ in range(2 * RUNS):
        outcomes = rng.random(trials) < 0.5
        rate = crownproof.validate(outcomes, alpha="0.4", method="hoeffding").rate
        assert rate >= outcomes.mean() - 0.1
        failures.append(rate > 0.5)
    agrees(failures, exact=1 - at_most(math.floor(0.6 * trials), trials, 0.5), promised=0.4)


@pytest.mark.parametrize(
    ("planned", "shares"), [(3, [0.1] * 3), (None, [0.3 / 2, 0.3 / 6, 0.3 / 12])], ids=["planned", "open"]
)
def test_trying_again_until_a_design_passes(rng, agrees, planned, shares):
    """Every design succeeds at a rate of just 0.8, so each claim of more is false."""
    failures = []
    for _ in range(RUNS):
        table = {"attempt": np.repeat([1, 2, 3], 100), "outcome": rng.random(300) < 0.8}
        failures.append(max(crownproof.validate(table, alpha="0.3", attempts=planned).rates.values()) > 0.8)
    agrees(failures, exact=1 - math.prod(1 - size_of_test(100, 0.8, a) for a in shares), promised=0.3)


def smoothed(procedure, distance, runs, **options):
    """Smoothing leaves a linear classifier as it is, so the true radius is the distance to its boundary."""
    normal = torch.tensor([0.48, 0.6, 0.64])

    def classify(points):
        return torch.stack([-points @ normal, points @ normal], dim=1)

    return [procedure(classify, distance * normal, sigma=0.5, seed=seed, **options) for seed in range(runs)]


def test_certify_rarely_exceeds_the_true_radius(agrees):
    runs = smoothed(crownproof.certify, 0.5, RUNS, alpha="0.2", samples=200)
    assert {each.label for each in runs} == {1}
    exact = size_of_test(200, NormalDist().cdf(1), 0.2)
    agrees([each.radius > 0.5 for each in runs], exact=exact, promised=0.2)


def test_certify_approaches_the_true_radius():
    assert all(0.48 < each.radius < 0.5 for each in smoothed(crownproof.certify, 0.5, 3))


def test_predict_is_rarely_wrong_beside_the_boundary(agrees):
    """The test is two-sided, and one of its two answers is right."""
    runs = smoothed(crownproof.predict, 1e-6, 2 * RUNS, alpha="0.4", samples=100)
    agrees([each.label == 0 for each in runs], exact=size_of_test(100, 0.5, 0.2), promised=0.4)


def test_predict_answers_away_from_the_boundary():
    assert {each.label for each in smoothed(crownproof.predict, 0.2, 20)} == {1}


def test_combination_with_a_proof(rng, agrees, tmp_path):
    """The correction is at its largest, 0.3, and the prediction is always too low."""
    folder, failures = EXAMPLES / "thermal", []
    files = {"network": folder / "correction.onnx", "query": folder / "correction_bound.vnnlib"}
    proof = crownproof.verify(**files, proof=tmp_path / "proof.json").proof
    for _ in range(RUNS):
        error = crownproof.conformal({"prediction": np.zeros(19), "label": rng.random(19)}, alpha="0.1")
        nominal = crownproof.combine([proof, error], at_most=60, budget="0.1", **files).best_nominal
        failures.append(np.mean(float(nominal) + 0.3 + rng.random(NEW) > 60))
    agrees(failures, exact=0.1, promised=0.1)


def test_combination_of_parts_that_never_fail_together(rng, agrees):
    """The scores are u and 1 - u of the same new case, so the budgets add up in full."""
    failures = []
    for _ in range(RUNS):
        old, new = rng.random(19), rng.random(NEW)
        high, low = crownproof.conformal(old, alpha="0.05"), crownproof.conformal(1 - old, alpha="0.1")
        assert crownproof.combine([high, low], at_most=2, budget="0.15").worst >= 1
        failures.append(np.mean((new > high.threshold) | (1 - new > low.threshold)))
    with pytest.raises(crownproof.NoClaim, match="budget"):
        crownproof.combine([high, low], at_most=2, budget="0.149")
    agrees(failures, exact=0.15, promised=0.15)
