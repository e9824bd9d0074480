"""The statistical rules' arithmetic against exact sums and exact evaluation, and the numbers in receipts."""

import itertools
import json
import math
import re
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from flint import arb, ctx, fmpq

import naive_statistics as naive
from builders import save_mlp
from conftest import LONG
from crownproof_check.errors import InputError, InvalidCertificate
from crownproof_check.exact import Exact
from crownproof_check.network import Network
from crownproof_check.onnx_reader import read_network
from crownproof_check.statistics import noise, scores, tails, votes
from crownproof_check.statistics.check import check_record
from naive_checker import fraction
from test_statistics_corpus import CERTS, CORPUS, ROWS, VALID, ask, document, verdict

CHANCES = [Fraction(1, 1000), Fraction(1, 3), Fraction(1, 2), Fraction(9, 10)]
FAINT = Fraction(1, 10**400)


def rational(value):
    return fmpq(*Fraction(value).as_integer_ratio())


def stored(name):
    (row,) = (row for row in ROWS if row["record"].endswith(f"/{name}.json"))
    return row


# Tails


@pytest.mark.parametrize("bits", [6, 12, 128])
def test_a_binomial_tail_encloses_the_exact_sum(bits):
    for n, p in itertools.product([1, 2, 7, 40], CHANCES):
        for j in range(-1, n + 2):
            with ctx.workprec(bits):
                ball = tails.binomial(j, n, rational(p))
            with ctx.workprec(2000):
                assert ball.overlaps(arb(rational(naive.at_most(j, n, p)))), (j, n, p)
                assert bits < 128 or ball.rad() <= ball.mid() * arb(2) ** -100


def test_the_terms_that_are_left_out_are_accounted_for(monkeypatch):
    """The sum stops as if at 3 bits, so that no rounding error hides what is left."""
    monkeypatch.setattr(tails, "ctx", SimpleNamespace(prec=3))
    for j in range(5, 20):
        assert tails.binomial(j, 40, fmpq(1, 2)).contains(rational(naive.at_most(j, 40, Fraction(1, 2))))


def test_a_tail_is_at_most_itself_and_nothing_less():
    for n, p in itertools.product([1, 2, 9], CHANCES):
        for j in range(n + 2):
            tail = naive.at_most(j, n, p)
            for bound in (tail / 2, tail - FAINT, tail, tail + FAINT, 2 * tail):
                assert tails.binomial_at_most(j, n, rational(p), rational(bound)) == (bound >= tail)


def test_an_equality_that_is_too_costly_to_sum_counts_as_false(monkeypatch):
    claim = 2, 10, fmpq(1, 5), rational(naive.at_most(2, 10, Fraction(1, 5)))
    for work, holds in [(3 * 10 * 3, True), (3 * 10 * 3 - 1, False)]:
        monkeypatch.setattr(tails, "EXACT_WORK", work)
        assert tails.binomial_at_most(*claim) == holds


def test_the_limit_on_exact_sums_is_the_specifications():
    half = fmpq(1, 2)
    assert [tails.binomial_at_most(j, 2 * j + 1, half, half) for j in (4095, 4096)] == [True, False]


def test_a_long_tail_is_a_half_by_symmetry():
    n, half, gap = 10**6 + 1, fmpq(1, 2), fmpq(1, 10**25)
    assert [tails.binomial_at_most(n // 2, n, half, half + e) for e in (-gap, 0, gap)] == [False, False, True]


def test_balls_decide_only_what_they_show():
    assert tails.at_most(lambda: (arb(1), fmpq(1)))
    assert not tails.at_most(lambda: (arb(1, 1), fmpq(1)))
    assert not tails.at_most(lambda: (arb(2), fmpq(1)), lambda: True)


def test_the_normal_distribution_function():
    for x in map(Fraction, ["-6.5", "-1/3", "0", "0.1", "4"]):
        value = Fraction(str(naive.REALS.ncdf(naive.real(x))))
        for factor in (1 - Fraction(1, 10**200), 1 + Fraction(1, 10**200)):
            sides = lambda: (tails.normal(rational(x)), rational(value * factor))  # noqa: B023, E731
            assert tails.at_most(sides) == (factor > 1)


# Noise


@pytest.mark.parametrize("size", [1, 2, 5])
def test_noise_from_any_start_is_the_specifications(size):
    for stage, seed in itertools.product(["selection", "votes"], ["", "0", "sé:ed", "other"]):
        expected = list(itertools.islice(naive.noise(stage, seed, size), 7))
        for start in (0, 3):
            assert noise.steps(noise.words(seed, stage, size, start, 7 - start)).tolist() == expected[start:]


def test_the_words_beside_the_cuts():
    cuts = [naive.cut_point(j) for j in (*range(-1664, 1665, 37), -1, 0, 1, 1664)]
    words = [u for u in [1, 2**32 - 2, *cuts, *(cut - 1 for cut in cuts)] if 0 <= u < 2**32]
    assert noise.steps(np.array(words, np.uint32)).tolist() == [naive.normal_step(u) for u in words]


# Votes


def extreme_model(path, generator, sizes):
    """Weights of very different sizes. The last two outputs differ by little, or by nothing."""

    def drawn(*shape):
        return generator.normal(size=shape) * 2.0 ** generator.choice([-60, -20, 0, 0, 0, 20, 40], shape)

    layers = [(drawn(rows, columns), drawn(rows)) for columns, rows in itertools.pairwise(sizes)]
    for values in layers[-1]:
        values[-1] = values[-2] * (1 + generator.choice([0, 2**-52, 2**-30], values[-2].shape))
    return save_mlp(path, *layers, dtype=np.float64)


def exact(rows):
    return Exact.of([rational(value) for row in rows for value in row]).reshape(len(rows), -1)


def fractions(array):
    return np.array([fraction(value) for value in array.rationals()]).reshape(array.num.shape)


@pytest.mark.parametrize("bits", [3, votes.VALUE_BITS])
def test_classes_are_those_of_the_exact_function(bits, tmp_path, monkeypatch):
    monkeypatch.setattr(votes, "VALUE_BITS", bits)
    generator = np.random.default_rng(bits)
    for case in range(8 * LONG):
        shapes = [[[3, 4, 3]], [[3, 2]], [[3, 3, 2], [2, 3, 3, 4]]][case % 3]
        paths = [extreme_model(tmp_path / f"{i}.onnx", generator, sizes) for i, sizes in enumerate(shapes)]
        x, sigma = [Fraction(v) / 3 for v in generator.normal(size=3)], Fraction(10) ** (case % 5 - 3)
        counts = votes.replay(
            [*map(read_network, paths)], exact([x]).reshape(-1), rational(sigma), "", "votes", 12, 1
        )
        assert counts == naive.count_votes([*map(naive.Model, paths)], x, sigma, "votes", "", 12)


@pytest.mark.parametrize("bits", [2, 6, 90])
def test_the_radii_hold_the_exact_outputs(bits, tmp_path, monkeypatch):
    """With few bits the rounding of values matters most, and with many the rounding of weights."""
    monkeypatch.setattr(votes, "VALUE_BITS", bits)
    generator = np.random.default_rng(bits)
    paths = [CERTS / f"problems/{name}.onnx" for name in ("convolution", "residual", "extreme")]
    paths += [extreme_model(tmp_path / f"{i}.onnx", generator, [2, 3, 2]) for i in range(3 * LONG)]
    for i, weight in enumerate([1 / 3, -1 / 3, 1 / 7, -0.7]):
        paths.append(save_mlp(tmp_path / f"even{i}.onnx", ([[weight] * 5], [0.99]), dtype=np.float64))
    for network, reach, size in itertools.product(map(read_network, paths), [0, 1], [-100, 1]):
        shape = network.layers[0].size, 12
        points = exact(size * generator.uniform(0.5, 1, shape))
        values, radius = votes._enclose(network, points, exact([[reach]] * shape[0]))
        true = network.evaluate_columns(points + exact(reach * generator.choice([-1.0, 1.0], shape)))
        assert not (abs(true - values) - radius).positive().any()


@pytest.mark.parametrize("bits", [1, 5])
def test_any_true_enclosure_gives_the_exact_classes(bits, monkeypatch):
    """The stand-in puts the outputs at the very ends of their radii."""
    network, generator = read_network(CORPUS / "data/twins.onnx"), np.random.default_rng(bits)
    point, steps = (
        exact([["1/3", "-0.1", "0.7"]]).reshape(-1),
        noise.steps(noise.words("", "votes", 3, 0, 60)),
    )
    inputs = point.reshape(-1, 1) + Exact(steps.T) * exact([[Fraction(20, noise.STEPS)]])
    outputs = network.evaluate_columns(inputs)

    def enclose(network, values, radius):
        assert not (abs(inputs - values) - radius).positive().any()
        wide = exact([[generator.choice([1.0, 5.0])]] * 3)
        return outputs + wide * Exact(generator.choice([-1, 1], (3, 60))), wide

    monkeypatch.setattr(votes, "VALUE_BITS", bits + 7)
    monkeypatch.setattr(votes, "_enclose", enclose)
    for _ in range(4):
        assert (votes.classify([network], point, fmpq(20), steps) == fractions(outputs).argmax(axis=0)).all()


def test_a_dead_unit_passes_on_no_radius(tmp_path):
    """Or the radii of a deep network would leave every sample to exact arithmetic."""
    network = read_network(save_mlp(tmp_path / "m.onnx", ([[1]], [-9]), ([[1000]], [0])))
    assert fractions(votes._enclose(network, exact([[0]]), exact([[1]]))[1]) < Fraction(1, 1000)


def test_clear_winners_are_not_evaluated_exactly(monkeypatch):
    monkeypatch.delattr(Network, "evaluate_columns")
    assert ask(verdict, stored("smoothing-certify")) == "valid"


@pytest.mark.parametrize("jobs", [1, 2, 5])
def test_votes_do_not_depend_on_batches_or_jobs(jobs, monkeypatch):
    monkeypatch.setattr(votes, "ENTRIES", 1)
    path, x = CORPUS / "data/classifier.onnx", [Fraction(1, 10)] * 3
    counts = votes.replay([read_network(path)], exact([x]).reshape(-1), fmpq(1), "", "votes", 70, jobs)
    assert counts == naive.count_votes([naive.Model(path)], x, Fraction(1), "votes", "", 70)


def test_scores_do_not_depend_on_batches(monkeypatch):
    monkeypatch.setattr(scores, "BATCH", 3)
    assert {ask(verdict, stored(f"conformal-normalised-model-{rank}")) for rank in range(1, 5)} == {"valid"}


# The call, and receipts


def test_what_the_call_takes():
    record, data = CORPUS / "valid/conformal.json", CORPUS / "data/nine.csv"
    assert check_record(str(record), data=str(data)) == check_record(record, data=[data], jobs=2)
    with pytest.raises(ValueError, match="jobs"):
        check_record(record, data=data, jobs=0)
    with pytest.raises(InputError, match="a model and a query"):
        check_record(CERTS / "valid/example.json", data=data)


def test_a_model_with_other_weights_is_an_unused_file(tmp_path):
    model, weights = CORPUS / "data/external.onnx", CORPUS / "data/external.weights"
    (tmp_path / model.name).write_bytes(model.read_bytes())
    (tmp_path / weights.name).write_bytes(bytes(weights.stat().st_size))
    record, data = CORPUS / "valid/conformal-absolute-model-1.json", CORPUS / "data/regression.csv"
    assert verdict(record, data=data, network=[model, tmp_path / model.name]) == "digest"


def test_a_receipt_names_each_file_by_its_role():
    receipt = ask(check_record, stored("combination-proof-and-error"))
    files = {"model": "band.onnx", "query": "above.vnnlib", "data": "regression.csv"}
    assert receipt.digests == {role: naive.digest_of(CORPUS / "data" / name) for role, name in files.items()}
    assert set(ask(check_record, stored("smoothing-certify")).digests) == {"data", "model 1", "model 2"}
    assert set(ask(check_record, stored("conformal-absolute-model-1")).digests) == {
        "data",
        "model",
        "weights",
    }


def test_a_receipt_counts_only_tight_samples_as_active():
    assert "1 active and 3 discarded" in str(ask(check_record, stored("scenario-discarded-three")))


def test_a_plans_receipt_names_the_column_that_was_not_read():
    assert ask(check_record, stored("plan-distance")).data[-1].endswith("not read: 'margin'")


@pytest.mark.parametrize(("name", "sure"), [("budget-doubts", False), ("confidence", True)])
def test_a_combinations_receipt_carries_its_parts(name, sure):
    receipt = ask(check_record, stored(f"combination-{name}"))
    assert ("confidence" in receipt.guarantees[0]) == sure
    for lines in (receipt.guarantees, receipt.assumptions, receipt.computed):
        assert {line[:6] for line in lines} >= {"part 1", "part 2"}


@pytest.mark.parametrize(
    ("name", "place"),
    [("unusable-outcome", "row 3, column 'outcome' is 'maybe'"), ("rank-in-a-part", "part 1:")],
)
def test_a_refusal_names_its_place(name, place):
    with pytest.raises((InputError, InvalidCertificate), match=place):
        ask(check_record, stored(name))


# A record, changes to its text, and numbers that its receipt must then show, in the order of the receipt.
THIRD, TWO_THIRDS = "0.33333333333333333334", "0.66666666666666666666"  # rounded up, and rounded down
# fmt: off
SHOWN = [
    ("conformal-normalised-2", {'"3/5"': '"5/6"', '"rank": 2': '"rank": 1', '"0.5"': '"1/3"'},
     ["0.16666666666666666666", THIRD]),
    ("conformal-confidence-low", {'"0.3"': '"1/3"'}, ["0.33333333333333333333", "0.1", "0.1"]),
    ("trajectory-union-generous", {'"2.5"': '"7/3"'}, ["0.2", "2.3333333333333333334"]),
    ("plan-margin", {'"1.5"': '"1/3"'}, ["0.4", THIRD]),
    ("validation-binomial", {'"0.6"': '"1/6"', '"0.05"': '"1/3"'}, [TWO_THIRDS, "0.16666666666666666666"]),
    ("scenario-maximum", {'"0.7"': '"5/6"', '"0.9"': '"1/3"'},
     [TWO_THIRDS, "0.16666666666666666666", "-7.5"]),
    ("conditional-certify", {'"0.001"': '"1/3"', '"0.933254"': '"2/3"', '"0.75"': '"1/6"'},
     [TWO_THIRDS, "0.16666666666666666666", THIRD, TWO_THIRDS]),
    ("combination-budget-doubts", {'"0.65"': '"5/6"', '"0.05"': '"2/15"'},
     ["0.16666666666666666666", "0.73333333333333333334"]),
    ("combination-confidence", {'"0.75"': '"2/3"', '"nominal": "0"': '"nominal": "1/3"'},
     [TWO_THIRDS, "0.4", "4.7333333333333333334"]),
    ("combination-lower-bounds", {'"10"': '"32/3"'}, ["0.6", "13.166666666666666666"]),
]
# fmt: on


@pytest.mark.parametrize(("name", "changes", "expected"), SHOWN, ids=[name for name, _, _ in SHOWN])
def test_a_receipt_rounds_each_number_to_its_safe_side(name, changes, expected, tmp_path):
    text = json.dumps(document(stored(name)))
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    (path := tmp_path / "record.json").write_text(text)
    receipt = ask(check_record, stored(name), path)
    lines = [*receipt.guarantees, *receipt.random, *receipt.assumptions, *receipt.computed]
    shown = iter(re.findall(r"[~-]*[0-9]+(?:\.[0-9]+)?", " ".join(lines)))
    assert [number for number in expected if number not in shown] == [], lines


def test_the_confidence_that_needs_no_feasibility():
    for row in VALID:
        if (record := document(row)).get("method") == "a-priori":
            k, d = record.get("discarded", 0), len(record["design"])
            tail = math.comb(k + d, k) * naive.at_most(k + d, record["samples"], Fraction(record["epsilon"]))
            (shown,) = re.findall(r"the confidence is ([0-9.]+)\.", str(ask(check_record, row)))
            assert 0 <= max(0, 1 - tail) - Fraction(shown) <= Fraction(1, 10**12)
