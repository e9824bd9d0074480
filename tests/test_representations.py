"""The walk's bounds are true, and depend neither on the representation of numbers nor on the batch."""

from dataclasses import dataclass, replace

import numpy as np
from flint import fmpq

from builders import save_mlp
from crownproof_check import duties, inequality
from crownproof_check.certificate import Multipliers, Numbers, Sparse
from crownproof_check.context import PARTS, PHASE, Box, Premise, Z, place
from crownproof_check.duties import Duty, Weighted, evaluate
from crownproof_check.exact import Exact, columns, rationals_only
from crownproof_check.onnx_reader import read_network
from random_problems import random_model, seeded

GRIDS = [None, 0, 1, 8, 20, 28, 29, 30, 31, 32, 33, 52, 61, 62, 63, 64, 90]
BITS = [1, 2, 2, 8, 18, 29, 30, 31, 32, 33, 52, 62, 63, 64]


@dataclass(frozen=True)
class Case:
    """A duty in plain rationals, so that either representation can hold it, and points of its boxes."""

    points: list  # the z of each point, by layer
    intervals: list  # lower and upper bounds, by layer
    layer: int
    at: list
    sign: int
    weighted: list  # (weight, terms, constant) for each premise and the hints, for each column; or empty
    active: list = ()  # variables whose phase bits are known

    def duty(self, grid, box_grids):
        boxes = [
            Box(Exact.of(lower), Exact.of(upper), box_grid)
            for (lower, upper), box_grid in zip(self.intervals, box_grids, strict=True)
        ]
        at, values = np.array(self.at), Exact.zeros(len(self.at))
        weighted = [
            Weighted(
                [premise(terms, constant) for _, terms, constant in premises],
                [Numbers(values=[str(weight)]) for weight, _, _ in premises],
                [place(*variable, PHASE) for variable in self.active],
                hints,
                len(boxes) - 1,
            )
            for premises, hints in self.weighted
        ]
        return Duty(tuple(boxes), grid, self.layer, at, self.sign, values, weighted)

    def column_by_column(self):
        return [replace(self, at=[at], weighted=self.weighted[i : i + 1]) for i, at in enumerate(self.at)]

    def least_at_points(self):
        """The least value that the form of a one-column case takes at the points."""
        premises = self.weighted[0][0] if self.weighted else []
        terms = [(variable, weight * c) for weight, each, _ in premises for variable, c in each.items()]
        terms.append(((self.layer, self.at[0], Z), self.sign))
        parts = (lambda z: z, lambda z: max(z, 0), lambda z: int(z > 0))
        least = min(sum(c * parts[part](z[k][i]) for (k, i, part), c in terms) for z in self.points)
        return least + sum(weight * constant for weight, _, constant in premises)


def premise(terms, constant):
    places = np.array([place(*variable) for variable in terms])
    return Premise(places, Exact.of(list(terms.values())), constant, False, max(terms)[0])


def number_maker(rng):
    """Draws numbers of one bit length and scale, so that a whole walk can stay within words."""
    bits, odd = rng.choice(BITS), rng.choice([1, 1, 1, 3, 1000])
    unit = odd * 2 ** rng.choice([0, bits - 1, bits - 1, bits, bits + 20])
    return lambda: fmpq(
        rng.choice([0, 2**bits - 1, -(2**bits), *[rng.randint(-(2**bits), 2**bits)] * 3]), unit
    )


def layer_values(network, point):
    values = [Exact.of(point)]
    for layer in network.layers[1:]:
        z = layer.bias
        for term in layer.terms:
            a = network.layers[term.source].activation(columns([values[term.source]]))
            z = z + term.forward(a, layer.size)
        values.append(z.reshape(-1))
    return [z.rationals() for z in values]


def random_hints(rng, sizes, chance):
    hints = {}
    for layer, size in enumerate(sizes):
        if rng.random() < chance:
            at, bits = rng.sample(range(size), rng.randint(1, size)), rng.choice(BITS)
            values = [rng.randint(-(2**bits) // 4, 2**bits) for _ in at]
            spelled = values if bits < 53 else [f"{value}/{rng.choice([1, 1, 3])}" for value in values]
            hints[layer] = Sparse(at=at, values=spelled, scale=rng.choice([0, bits, bits]))
    return hints


def random_weighted(rng, network, sizes, number):
    premises = []
    for _ in range(rng.choice([1, 1, 3])):
        terms = {}
        for k in [len(sizes) - 1, *rng.choices(range(len(sizes)), k=rng.randint(0, 5))]:
            terms[k, rng.randrange(sizes[k]), rng.choice(PARTS) if network.layers[k].relu else Z] = number()
        premises.append((rng.choice([1, 1, abs(number())]), terms, number()))
    return premises, Multipliers(alpha=random_hints(rng, sizes, 0.4), lam=random_hints(rng, sizes, 0.1))


def random_case(rng, network, top, samples):
    """The boxes are the hull of the samples, or wider. Tight boxes leave little room for a wrong rounding."""
    sizes, number = [layer.size for layer in network.layers[: top + 1]], number_maker(rng)
    sides = [(number(), number()) for _ in range(sizes[0])]
    points = []
    for _ in range(samples):
        shares = rng.choice([(0, 1), [fmpq(n, 8) for n in range(9)]])
        points.append(layer_values(network, [a + (b - a) * rng.choice(shares) for a, b in sides]))
    room, intervals = rng.choice([0, 0, 1]) if samples > 1 else 0, []
    for layer in range(top + 1):
        values = list(zip(*(z[layer] for z in points), strict=True))
        intervals.append(
            ([min(v) - room * abs(number()) for v in values], [max(v) + room * abs(number()) for v in values])
        )

    sign, plain, weight = rng.choice([-1, 0, 1]), rng.random() < 0.4, number_maker(rng)
    layer = 0 if sign == 0 else top if plain else rng.randint(0, top)
    at = rng.sample(range(sizes[layer]), rng.randint(1, min(sizes[layer], 3))) if sign else [0]
    weighted = [] if sign and plain else [random_weighted(rng, network, sizes, weight) for _ in at]
    positive = [(k, i) for k in range(top + 1) for i in range(sizes[k]) if all(z[k][i] > 0 for z in points)]
    active = rng.choices(positive, k=len(positive))
    return Case(points, intervals, layer, at, sign, weighted, active)


class Batch:
    def __init__(self, rng, folder, samples=(1, 2, 6)):
        self.model = random_model(rng).save(folder / "model.onnx")
        self.network = read_network(self.model)
        top = rng.choice([self.network.output, rng.randint(0, self.network.output)])
        self.grid, self.box_grids = rng.choice(GRIDS), rng.choices(GRIDS, k=top + 1)
        if rng.random() < 0.5:
            self.box_grids = self.box_grids[:1] * (top + 1)
        self.cases = [
            random_case(rng, self.network, top, rng.choice(samples)) for _ in range(rng.randint(1, 3))
        ]
        self.columns = [column for case in self.cases for column in case.column_by_column()]

    def bounds(self, cases):
        return evaluate(self.network, [case.duty(self.grid, self.box_grids) for case in cases]).rationals()


@seeded(150)
def test_both_representations_give_the_same_bounds(tmp_path, rng):
    batch = Batch(rng, tmp_path)
    in_words = batch.bounds(batch.cases)
    with rationals_only():
        batch.network = read_network(batch.model)  # terms cache their rounded weights
        assert batch.bounds(batch.cases) == in_words


@seeded(80)
def test_a_bound_does_not_depend_on_its_batch(tmp_path, monkeypatch, rng):
    batch = Batch(rng, tmp_path)
    alone = [bound for column in batch.columns for bound in batch.bounds([column])]
    assert batch.bounds(batch.cases) == alone
    monkeypatch.setattr(duties, "_capacity", lambda _: rng.choice([1, 2, 3, 99]))
    order = rng.choices(range(len(alone)), k=len(alone) + 2)
    assert batch.bounds([batch.columns[i] for i in order]) == [alone[i] for i in order]


@seeded(60)
def test_leaving_out_dead_and_linear_variables_changes_no_bound(tmp_path, monkeypatch, rng):
    """Ends are set to 0 or swapped, so that each way of being stable or empty occurs."""
    batch, prepare = Batch(rng, tmp_path), inequality._Intervals.__init__
    for lower, upper in (sides for case in batch.cases for sides in case.intervals):
        for i, (low, high) in enumerate(zip(lower, upper, strict=True)):
            lower[i], upper[i] = rng.choices([0, low, high, -low, -high], k=2)
    quick = batch.bounds(batch.cases)

    def nothing_stable(self, *arguments):
        prepare(self, *arguments)
        self.dead = self.linear = np.zeros_like(self.dead)

    with monkeypatch.context() as patch:
        patch.setattr(inequality._Intervals, "__init__", nothing_stable)
        patch.setattr(inequality, "_needed", lambda _, boxes, __: [np.arange(len(b.lower)) for b in boxes])
        with rationals_only():
            assert batch.bounds(batch.cases) == quick


@seeded(250)
def test_no_point_of_the_boxes_is_below_the_bound(tmp_path, rng):
    batch = Batch(rng, tmp_path)
    for column, bound in zip(batch.columns, batch.bounds(batch.cases), strict=True):
        assert bound <= column.least_at_points()


@seeded(40)
def test_without_a_grid_the_bound_at_one_point_is_its_value(tmp_path, rng):
    batch = Batch(rng, tmp_path, samples=[1])
    batch.grid = None
    assert batch.bounds(batch.cases) == [column.least_at_points() for column in batch.columns]


@seeded(20)
def test_a_form_that_is_least_at_the_kink(tmp_path, rng):
    """relu(x) - alpha x is least at 0, which random points seldom come near."""
    network = read_network(save_mlp(tmp_path / "model.onnx", ([[1]], [0]), ([[1]], [0])))
    low, high, eighths = -rng.randint(1, 9), rng.randint(1, 9), rng.randint(1, 7)
    form = 1, {(2, 0, Z): fmpq(1), (0, 0, Z): fmpq(-eighths, 8)}, fmpq(0)
    weighted = [form], Multipliers(alpha={1: Sparse(at=[0], values=[eighths], scale=3)})
    case = Case([], [([low], [high])] * 3, 0, [0], 0, [weighted])
    (bound,) = evaluate(network, [case.duty(rng.choice([None, 30, 64]), [0, 0, 0])]).rationals()
    assert fmpq(-1, 2**20) < bound <= 0
