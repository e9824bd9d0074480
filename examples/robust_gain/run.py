"""Designs a feedback gain from sampled models, then validates it: python examples/robust_gain/run.py [FOLDER]

The plant x' = A x + B u is unstable, and each entry of A and B is uncertain. With u = K x, the largest
absolute row sum of A + B K bounds how much max |x_i| can grow in a step. Minimising it is a linear program.

That model leaves out the actuator's limit and the disturbances, so each design is also simulated on fresh
plants. Gentle gains are tried first, and the attempts share one budget of doubt.
"""

import shlex
import sys
from itertools import product
from pathlib import Path

import numpy as np

import crownproof

A, B, SPREAD = np.array([[1.1, 0.4], [0.2, 0.5]]), np.array([1.0, 0.3]), 0.08
EPSILON, BETA = "0.05", "1e-6"  # of each design
GAIN_LIMITS = ["0.3", "0.6", "1.2"]  # one for each planned attempt
TARGET, TOLERANCE, ALPHA = 0.9, "0.05", "0.01"  # of the validation
FOLDER = Path(sys.argv[1] if sys.argv[1:] else "build/robust_gain")
rng = np.random.default_rng(0)


def plants(count):
    return A * rng.normal(1, SPREAD, (count, 2, 2)), B * rng.normal(1, SPREAD, (count, 2))


def design(count, limit):
    """|v_1| + |v_2| <= growth says that s . v <= growth for all signs s, so each plant gives eight rows."""
    a, b = plants(count)
    rows = [
        (np.arange(count), s[0] * b[:, i], s[1] * b[:, i], np.full(count, -1), -a[:, i] @ s)
        for i in range(2)
        for s in product([-1, 1], repeat=2)
    ]
    table = dict(zip(["sample", "k1", "k2", "growth", "bound"], np.hstack(rows), strict=True))
    limits = [f"-{limit} <= {k} <= {limit}" for k in ("k1", "k2")]
    return crownproof.scenario(table, minimise="growth", subject_to=limits, epsilon=EPSILON, beta=BETA)


def settles(gain, count):
    """Whether each of `count` fresh plants is within 0.1 of rest after 12 steps."""
    (a, b), x = plants(count), rng.uniform(-1, 1, (count, 2))
    for _ in range(12):
        push = np.clip(x @ gain, -0.6, 0.6)
        x = np.einsum("nij,nj->ni", a, x) + b * push[:, None] + rng.normal(0, 0.02, x.shape)
    return abs(x).max(axis=1) <= 0.1


planned = len(GAIN_LIMITS)
samples = crownproof.scenario_samples(epsilon=EPSILON, beta=BETA, dimension=3)
trials = crownproof.hoeffding_samples(tolerance=TOLERANCE, alpha=ALPHA, attempts=planned)
print(f"Each attempt designs on {samples} plants, and simulates {trials} fresh ones.")
print(f"It needs a success rate of at least {TARGET}.\n")
print("gain limit      k1      k2  growth  settled  Hoeffding  binomial")

outcomes = []
for limit in GAIN_LIMITS:
    found = design(samples, limit)
    k1, k2, growth = map(float, found.design.values())
    outcomes.append(settles([k1, k2], trials))
    table = {"attempt": np.repeat(np.arange(len(outcomes)) + 1, trials), "outcome": np.concatenate(outcomes)}
    # The binomial bound is never below Hoeffding's, so stating both spends nothing more.
    hoeffding, binomial = (
        crownproof.validate(table, alpha=ALPHA, attempts=planned, method=method)
        for method in ("hoeffding", "binomial")
    )
    row = f"{limit:>10} {k1:7.3f} {k2:7.3f} {growth:7.3f} {outcomes[-1].sum():8}"
    print(f"{row} {hoeffding.answer:>10} {binomial.answer:>9}")
    if hoeffding.rate >= TARGET:
        break
else:
    sys.exit("No design reached the target, and the budget is spent.")

print("", *found.receipt.guarantees, *binomial.receipt.guarantees, "\nCheck the records:", sep="\n")
FOLDER.mkdir(parents=True, exist_ok=True)
for name, claim in (("design", found), ("hoeffding", hoeffding), ("binomial", binomial)):
    (data,) = claim.save(record := FOLDER / f"{name}.json")
    print("crownproof-check", shlex.join([str(record), "--data", str(data)]))
