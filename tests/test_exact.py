"""`Exact` and `Term` against `fractions.Fraction`, in both representations, around the limits of a word."""

import operator
from fractions import Fraction
from itertools import product
from math import ceil, floor

import numpy as np
import pytest
from flint import fmpq
from hypothesis import given
from hypothesis import strategies as st

from conftest import examples
from crownproof_check import exact
from crownproof_check.exact import Exact, rationals_only
from crownproof_check.network import PADDING, Term

WORD = 2**63
LIMITS = [0, 1, 3, 2**31, 2**32 - 1, 2**32, 2**62 - 1, 2**62, WORD - 1, WORD, WORD + 1, 2**64]
EDGES = sorted({sign * limit for limit in LIMITS for sign in (1, -1)})
DENOMINATORS = [1, 1, 2, 3, 10, 2**31, 2**32 + 1, 2**62, WORD - 1, WORD, 3**50]
GRIDS = [None, 0, 1, 31, 62, 63, 64, 200]

# Each operation on exact arrays, and the same on numpy arrays of fractions
UNARY = {
    "neg": (operator.neg, operator.neg),
    "abs": (abs, abs),
    "relu": (Exact.relu, lambda a: np.maximum(a, 0)),
    "max": (Exact.max, lambda a: a.max(axis=0)),
    "sum": (Exact.sum, lambda a: a.sum(axis=0)),
    "transpose": (Exact.transpose, np.transpose),
    "only": (lambda a: a.only(a.negative()), lambda a: np.minimum(a, 0)),
    "padded": (Exact.padded, lambda a: np.vstack([a, a[:1] * 0])),
    "take": (lambda a: a[:, ::-1].take(np.array([-1, 0])), lambda a: a[:, ::-1].ravel()[[-1, 0]]),
    "reshape": (lambda a: a.reshape(-1), np.ravel),
    "index": (lambda a: a[[-1, 0, 0]], lambda a: a[[-1, 0, 0]]),
}
BINARY = {
    "add": (operator.add, operator.add),
    "sub": (operator.sub, operator.sub),
    "mul": (operator.mul, operator.mul),
    "minimum": (exact.minimum, np.minimum),
    "maximum": (exact.maximum, np.maximum),
    "where": (lambda a, b: exact.where(a.positive(), a, b), lambda a, b: np.where(a > 0, a, b)),
    "concatenate": (lambda a, b: exact.concatenate([a, b]), lambda a, b: np.concatenate([a, b])),
    "columns": (
        lambda a, b: exact.columns([a[0], b[0], a[-1]]),
        lambda a, b: np.stack([a[0], b[0], a[-1]], axis=1),
    ),
    "replace": (lambda a, b: a.replace([0], b[-1:]), lambda a, b: np.concatenate([b[-1:], a[1:]])),
    "choose": (
        lambda a, b: a.replace([0], b[-1:], np.maximum),
        lambda a, b: np.concatenate([np.maximum(a[:1], b[-1:]), a[1:]]),
    ),
}


@pytest.fixture(autouse=True, params=[False, True], ids=["words", "rationals"])
def reference(request):
    with rationals_only(request.param):
        yield request.param


def fractions(array):
    entries = [Fraction(int(entry.p), int(entry.q)) for entry in array.rationals()]
    return np.array(entries, dtype=object).reshape(array.num.shape)


def same(array, expected):
    assert fractions(array).tolist() == np.asarray(expected, dtype=object).tolist()


def pair(numerators, den=1, boxed=False):
    """An exact array and its fractions. It is in words if it fits, unless `boxed`."""
    num = np.array(numerators, dtype=object)
    fits = all(-WORD <= entry < WORD for entry in num.flat)
    return Exact(num.astype(np.int64) if fits and not boxed else num, den), num * Fraction(1, den)


def random_pair(rng, *shape):
    """Entries of one bit length, many of them at its limit, stored in any of the three ways."""
    limit = 2 ** rng.choice([1, 4, 16, 30, 31, 32, 33, 60, 61, 62, 63, 63, 64, 130])
    entries = [
        rng.choice([0, 1, -1, limit - 1, -limit, 1 - limit, rng.randrange(-limit, limit)])
        for _ in range(int(np.prod(shape)))
    ]
    num, den, storage = np.array(entries, dtype=object).reshape(shape), rng.choice(DENOMINATORS), rng.random()
    if storage > 0.15:
        return pair(num, den, boxed=storage > 0.9)
    own = np.array([rng.choice(DENOMINATORS) for _ in entries], dtype=object).reshape(shape)
    return Exact(np.frompyfunc(fmpq, 2, 1)(num, own), den), num * Fraction(1, den) / own


def rounded(values, grid, direction):
    if grid is None:
        return values
    return np.frompyfunc(lambda value: Fraction(direction(value * 2**grid), 2**grid), 1, 1)(values)


def check_unary(array, values):
    for ours, theirs in UNARY.values():
        same(ours(array), theirs(values))
    for grid in GRIDS:
        same(array.floor(grid), rounded(values, grid, floor))
        same(array.ceil(grid), rounded(values, grid, ceil))
    assert array.negative().tolist() == (values < 0).tolist()
    assert array.positive().tolist() == (values > 0).tolist()
    assert len(array) == len(values)
    same(array, values)


def check_binary(first, second, grids):
    (a, x), (b, y) = first, second
    for ours, theirs in BINARY.values():
        same(ours(a, b), theirs(x, y))
    if (y != 0).all():
        same(a / b, x / y)
        for grid in grids:
            same(a.floor(grid, b), rounded(x / y, grid, floor))
    same(a, x)
    same(b, y)


seeds = st.randoms(use_true_random=True)
sizes = st.integers(1, 4)


# Entry by entry


@pytest.mark.parametrize("den", [1, 2, 3, 2**62])
def test_unary_operations_at_each_edge(den):
    for edge in EDGES:
        check_unary(*pair([[edge, 1], [edge, -1]], den))


@pytest.mark.parametrize("dens", [(1, 1), (2, 3)])
def test_binary_operations_at_each_pair_of_edges(dens):
    for first, second in product(EDGES, repeat=2):
        check_binary(pair([[first]], dens[0]), pair([[second]], dens[1]), grids=[0, 1])


@examples(30)
@given(seeds, sizes, sizes)
def test_unary_operations(rng, rows, width):
    check_unary(*random_pair(rng, rows, width))


@examples(40)
@given(seeds, sizes, sizes)
def test_binary_operations(rng, rows, width):
    check_binary(random_pair(rng, rows, width), random_pair(rng, rng.choice([1, rows]), width), GRIDS)


@examples(30)
@given(seeds)
def test_results_are_fit_for_further_operations(rng):
    array, values = random_pair(rng, 2, 2)
    steps = [BINARY[name] for name in ("add", "sub", "mul", "minimum", "maximum", "where", "replace")]
    for ours, theirs in rng.choices([*steps, (operator.matmul, operator.matmul)], k=5):
        (other, others), grid = random_pair(rng, 2, 2), rng.choice([None, None, *GRIDS])
        array, values = ours(array, other).floor(grid), rounded(theirs(values, others), grid, floor)
        same(array, values)


@examples(10)
@given(seeds)
def test_arrays_made_in_the_other_mode(reference, rng):
    with rationals_only(not reference):
        (a, x), (b, y) = random_pair(rng, 2, 2), random_pair(rng, 2, 2)
    for second in ((b, y), random_pair(rng, 2, 2)):
        check_binary((a, x), second, GRIDS)
        same(a @ second[0], x @ second[1])
    check_unary(a, x)


def test_floor_with_divisors_of_both_signs():
    (top, x), (bottom, y) = pair([-WORD, 7, -7, 7, -7, 0]), pair([-1, 2, 2, -2, -2, -5])
    for grid in GRIDS:
        same(top.floor(grid, bottom), rounded(x / y, grid, floor))


def test_floor_divides_an_array_that_is_already_on_the_grid():
    same(pair([5, -5], 4)[0].floor(2, pair([2])[0]), [Fraction(2, 4), Fraction(-3, 4)])


def test_floor_rounds_rationals_whose_shared_denominator_is_the_grid():
    thirds = Exact(np.array([fmpq(4, 3), fmpq(-4, 3)], dtype=object), 4)
    same(thirds.floor(2), [Fraction(1, 4), Fraction(-2, 4)])


@pytest.mark.parametrize("grid", [None, 0, 70])
def test_division_by_zero_is_an_error(grid):
    with pytest.raises(ZeroDivisionError):
        pair([1, 1])[0].floor(grid, pair([1, 0])[0])


# Construction


@examples(30)
@given(st.lists(st.tuples(st.sampled_from(EDGES), st.sampled_from([*DENOMINATORS, 2**512, 7**200]))))
def test_of_keeps_each_value(entries):
    array = Exact.of([p if q == 1 else fmpq(p, q) for p, q in entries])
    same(array, [Fraction(p, q) for p, q in entries])
    for entry in array.rationals():
        assert array.height() >= entry.height_bits()


def test_words_are_used_just_where_they_fit(reference):
    assert Exact.of([WORD - 1, -WORD]).words is not reference
    assert Exact.zeros(2, 3).words is not reference
    assert pair([2**70], 2**70)[0].floor(3).words is not reference
    assert not Exact.of([WORD]).words
    assert not Exact.of([-WORD - 1]).words
    same(Exact.zeros(2, 3), [[0] * 3] * 2)


def test_denominators_are_shared_up_to_a_limit(reference):
    assert Exact.of([fmpq(1, 2**512), 1]).den == (1 if reference else 2**512)
    assert Exact.of([fmpq(1, 2**512), fmpq(1, 3)]).den == 1


def test_joining_unrelated_denominators_does_not_multiply_them(reference):
    for last, den in ((2**512, 2**512 * 3**400), (2**513, 1)):
        values = [fmpq(2**62, 3**400), fmpq(1, last)]
        joined = exact.concatenate([Exact(np.array([2**62]), 3**400), Exact(np.array([1]), last)])
        assert (joined.rationals(), joined.den) == (values, 1 if reference else den)


def test_the_representation_is_restored_after_an_error(reference):
    with pytest.raises(ZeroDivisionError), rationals_only(not reference):
        Exact.of([1]) / Exact.of([0])
    assert Exact.of([1]).words is not reference


@pytest.mark.parametrize("num", [np.ones(2), np.ones(2, np.int32), np.ones(2, np.uint64), np.array(1)])
def test_other_arrays_are_refused(num):
    with pytest.raises(TypeError, match="not an exact array"):
        Exact(num)


def test_approximately_gives_seventeen_digits():
    assert exact.approximately(fmpq(-2, 3)) == "~-0.66666666666666667"
    assert exact.approximately(fmpq(10**400, 3)) == "~3.3333333333333333e+399"


# Sums and products, where many entries meet in one word


def around_limit(count):
    """Entries of which `count` just fit a word, and just do not."""
    return [sign * (WORD // count + step) for sign in (1, -1) for step in (-1, 0, 1)]


@pytest.mark.parametrize("count", [1, 2, 3, 7, 64])
def test_sum_and_scatter_at_their_limit(count):
    for entry in [*around_limit(count), WORD - 1, -WORD, 2**62 + 2**32 - 1, -(2**62) - 1]:
        array, values = pair([[entry, 1]] * count, 3)
        high, low = values.sum(axis=0)
        same(array.sum(), [high, low])
        same(array.scatter(np.array([[2, 0]] * count), 4), [low, 0, high, 0])


@examples(20)
@given(seeds, sizes, sizes)
def test_scatter_and_repeat(rng, rows, width):
    array, values = random_pair(rng, rows, width)
    index = np.array(rng.choices(range(3), k=rows * width)).reshape(rows, width)
    same(array.scatter(index, 3), [values[index == place].sum() for place in range(3)])
    same(array.repeat(index[0]), values.repeat(index[0], axis=1))


@pytest.mark.parametrize(
    ("row", "size"),
    [
        ([1], WORD - 1),
        ([3, -4], (WORD - 1) // 7),
        ([2**62, 2**62 - 1], 1),
        ([1, 1], 2**62),
        ([2**62, -(2**62)], 1),
        ([2**62] * 4, 1),
        ([-WORD], 1),
        ([2**31, -(2**31)], 2**31),
        ([3, -4], (WORD - 1) // 7 + 1),
        ([0, 0], WORD - 1),
    ],
)
def test_product_at_and_past_the_packed_limit(row, size, reference):
    """Neighbouring slots reach opposite extremes, so a carry or a borrow between them would show."""
    matrix, x = pair([[0] * len(row), row, [-entry if entry > -WORD else 1 for entry in row]], 3)
    slots = [size, -size, -size, 0, size, size, -1, 1]
    other, y = pair([[slot if entry > 0 else -slot for slot in slots] for entry in row], 5)
    result = matrix @ other
    same(result, x @ y)
    assert result.words == (sum(map(abs, row)) * size < WORD and not reference)


def test_product_with_the_least_word():
    for entry in (0, 1, -1):
        (matrix, x), (other, y) = pair([[entry]]), pair([[-WORD, WORD - 1, -WORD]])
        same(matrix @ other, x @ y)


@examples(40)
@given(seeds, sizes, sizes, st.integers(0, 4))
def test_product(rng, rows, inner, width):
    (matrix, x), (other, y) = random_pair(rng, rows, inner), random_pair(rng, inner, width)
    same(matrix @ other, x @ y)


# Terms


def check_term(weights, reads, writes, on_source, on_layer):
    """Both directions against the dense matrix that the term denotes."""
    (matrix, entries), (a, x), (on_z, y) = weights, on_source, on_layer
    dense = np.zeros((len(y), len(x)), dtype=object)
    for r, c, p in np.ndindex(*entries.shape, reads.shape[1]):
        if reads[c, p] != PADDING:
            dense[writes[r, p], reads[c, p]] += entries[r, c]
    term = Term(0, matrix, reads, writes)
    same(term.forward(a, len(y)), dense @ x)
    same(term.backward(on_z, len(x)), dense.T @ y)
    for rows, wanted in product(*(subsets(len(each)) for each in (y, x))):
        same(term.backward_rows(on_z[rows], rows, wanted), dense[rows][:, wanted].T @ y[rows])
    for rows in subsets(len(y)):
        read = term.read_for(np.isin(np.arange(len(y)), rows))
        assert set(np.flatnonzero((dense[rows] != 0).any(axis=0))) <= set(read) <= set(range(len(x)))


def subsets(size):
    return np.arange(0), np.arange(0, size, 2), np.arange(size // 2, size)


@examples(50)
@given(seeds, sizes, sizes, sizes, sizes)
def test_term(rng, rows, inner, positions, width):
    source, size = rng.choice([inner, rng.randint(1, 5)]), rows * positions + rng.choice([0, 0, 2])
    reads = rng.choices([PADDING, *range(source)], k=inner * positions)
    writes = rng.sample(range(size), rows * positions)
    if rng.random() < 0.4:
        reads, writes = [place % source for place in range(len(reads))], sorted(writes)
    check_term(
        random_pair(rng, rows, inner),
        np.array(reads).reshape(inner, positions),
        np.array(writes).reshape(rows, positions),
        random_pair(rng, source, width),
        random_pair(rng, size, width),
    )


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_term_that_reads_one_entry_many_times(count):
    """The second row of reads is all padding, and what lands there must reach no entry."""
    reads, writes = np.array([[1] * count, [PADDING] * count]), np.arange(count)[None]
    for entry in around_limit(count):
        check_term(pair([[1, 1]]), reads, writes, pair([[5], [entry]]), pair([[entry, 0]] * count))


def test_term_that_only_moves_and_scales_entries():
    reads, writes = np.array([[6, PADDING, 0, 1]]), np.array([[3, 0, 1, 2]])
    for entry in around_limit(3):
        source, on_layer = pair([[n] for n in range(7)]), pair([[1, 2], [3, entry], [5, 6], [7, 8]])
        check_term(pair([[3]], 2), reads, writes, source, on_layer)


def test_term_with_permuted_places_or_only_zeros():
    weights, order = pair([[1, 2], [3, 4]]), np.array([[1], [0]])
    for values in ([[1], [10]], [[0], [0]]):
        check_term(weights, order, order, pair(values), pair(values))
