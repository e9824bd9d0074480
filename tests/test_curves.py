"""Ranges and lines against mpmath, at sizes far from 1, and the guards that the corpus cannot reach."""

import random
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq

import naive_curves
from conftest import LONG
from crownproof_check import curves
from crownproof_check.curves import Curve, Line
from crownproof_check.errors import InvalidCertificate
from crownproof_check.exact import Exact, rationals_only
from naive_checker import fractions

KINDS = [("sigmoid", 0), ("tanh", 0), ("atan", 0), *(("power", n) for n in (2, 3, 4, 7, 64, -1, -2, -3, -64))]


def exact(values):
    return Exact.of([fmpq(value.numerator, value.denominator) for value in map(Fraction, values)])


def some_point(rng):
    size = Fraction(2) ** rng.choice([-200, -30, -2, 0, 0, 0, 0, 1, 2, 5, 9, 70])
    return Fraction(rng.randint(-99, 99), rng.choice([32, 32, 35])) * size


def some_side(rng, curve):
    while not curve.defined(*(side := sorted([some_point(rng), rng.choice([0, *[some_point(rng)] * 5])]))):
        pass
    return side


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("seed", range(2 * LONG))
def test_a_range_is_the_specified_one_and_has_each_value(kind, seed):
    rng, naive = random.Random(f"{kind} {seed}"), naive_curves.Curve(*kind)
    sides = [some_side(rng, naive) for _ in range(25)]
    with rationals_only(seed % 2 == 1):
        found = Curve(*kind).range(*map(exact, zip(*sides, strict=True)))
    for (low, high), *ends in zip(sides, *map(fractions, found), strict=True):
        assert tuple(ends) == naive.range((low, high), None)
        assert all(ends[0] <= naive.f(low + (high - low) * i / 3) <= ends[1] for i in range(4))


def least_gap(curve, side, slope, sign):
    """The least of sign * (f(z) - slope * z), by search: it does not use the specification's t."""

    def gap(z):
        return sign * (curve.f(z) - slope * z)

    found = list(side)
    for low, high in ((side[0], min(side[1], 0)), (max(side[0], 0), side[1])):  # convex or concave on each
        if low < high:
            for _ in range(50):
                step = (high - low) * 3 / 8
                low, high = (low, high - step) if gap(low + step) < gap(high - step) else (low + step, high)
            found.append(low)
    return min(map(gap, found))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if abs(kind[1]) < 64], ids=str)
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("seed", range(LONG))
def test_a_line_passes_just_if_it_is_clear_of_the_curve(kind, sign, seed):
    rng, naive = random.Random(f"{kind} {sign} {seed}"), naive_curves.Curve(*kind)
    sides, slopes, offsets = [], [], []
    while len(sides) < 6:
        side = sorted(Fraction(n, 12) for n in rng.sample(range(-48, 48), 2))
        if naive.defined(*side):
            z, step = side[0] + (side[1] - side[0]) * rng.randint(0, 5) / 5, Fraction(1, 2**40)
            slope = round((naive.f(z + step) - naive.f(z)) / step * 2**30) * Fraction(1, 2**30)
            slopes.append(rng.choice([slope, slope, slope, slope, -slope, 2 * slope, 0]))
            offsets.append(least_gap(naive, side, slopes[-1], sign))
            sides.append(side)
    at, (low, high) = rng.sample(range(6), 5), map(exact, zip(*sides, strict=True))
    for _ in range(4):
        clear = [rng.random() < 0.5 for _ in at]
        moved = [offsets[i] + Fraction(1, -(2**30) if ok else 2**80) for i, ok in zip(at, clear, strict=True)]
        line = Line(exact(slopes[i] for i in at), Exact.zeros(5), exact(sign * offset for offset in moved))
        assert Curve(*kind).bounded_by(line, sign, np.array(at), low, high).tolist() == clear


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("seed", range(LONG))
def test_no_line_that_crosses_passes_at_any_size(kind, seed):
    """Slopes include those just either side of the steepest, where t is hard to enclose."""
    rng, naive, hair = random.Random(f"{kind} {seed}"), naive_curves.Curve(*kind), Fraction(1, 2**300)
    for sign in (1, -1):
        sides = [some_side(rng, naive) for _ in range(20)]
        special = [steepest + shift for steepest in (0, Fraction(1, 4), 1) for shift in (-hair, 0, hair)]
        slopes = [rng.choice([some_point(rng), rng.choice(special)]) for _ in sides]
        gaps = [naive.gaps(side, None, slope, 0) for side, slope in zip(sides, slopes, strict=True)]
        offsets = [min(each) + hair if sign > 0 else max(each) - hair for each in gaps]
        line, ends = Line(exact(slopes), Exact.zeros(20), exact(offsets)), zip(*sides, strict=True)
        assert not Curve(*kind).bounded_by(line, sign, np.arange(20), *map(exact, ends)).any()


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "atan"])
def test_a_range_is_found_however_far_out(name):
    far = Fraction(3**9000, 7)
    (low,), (high,) = map(fractions, Curve(name).range(exact([-far]), exact([far])))
    assert (low, high) == naive_curves.Curve(name, 0).range((-far, far), None)


@pytest.mark.parametrize("side", [(-1, 1), (0, 1), (-1, 0), (0, -1), (1, 0)])
def test_one_divisor_that_may_be_0_is_enough(side):
    with pytest.raises(InvalidCertificate, match="holds 0"):
        Curve("power", -1).range(*(exact([1, end]) for end in side))


@pytest.mark.parametrize(
    ("curve", "side", "slope", "offset", "clear"),
    [
        (Curve("power", -1), (1, 2), 0, Fraction(1, 2), True),  # the derivative is never 0
        (Curve("sigmoid"), (-1, 1), Fraction(1, 2), 0, True),  # nor over 1/4
        (Curve("sigmoid"), (-2, 0), Fraction(6, 25), Fraction(499, 1000), False),  # but it is 6/25
    ],
)
def test_slopes_at_the_limits_of_the_derivative(curve, side, slope, offset, clear):
    line, ends = Line(exact([slope]), Exact.zeros(1), exact([offset])), (exact([end]) for end in side)
    assert curve.bounded_by(line, 1, np.arange(1), *ends).tolist() == [clear]


def test_a_ball_that_is_too_wide_gives_no_range(monkeypatch):
    monkeypatch.setattr(curves, "PRECISION", 60)
    with pytest.raises(InvalidCertificate, match="tanh cannot be enclosed"):
        Curve("tanh").range(exact([0, 1]), exact([0, 1]))


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize(("curve", "bits"), [(curves.PRODUCT, 2**16), (Curve("power", -4), 2**15)])
def test_the_limit_on_bits_is_about_the_numbers_and_not_how_they_are_kept(curve, bits, reference):
    with rationals_only(reference):
        ones, large = Exact(np.array([2 ** (2 * bits)] * 2), 2 ** (2 * bits)), exact([1, 2**bits - 1])
        assert curve.range(ones, ones)[1].rationals() == [1, 1]
        assert curve.range(ones, large)[0].positive().all()
        with pytest.raises(InvalidCertificate, match="may grow beyond"):
            curve.range(ones, large + ones)


@pytest.mark.parametrize("side", [0, 1])
def test_either_end_alone_can_be_too_long(side):
    ends = [Exact.of([-1]), Exact.of([1])]
    ends[side] = ends[side] * Exact.of([3**2000])
    with pytest.raises(InvalidCertificate, match="may grow"):
        Curve("power", 64).range(*ends)
