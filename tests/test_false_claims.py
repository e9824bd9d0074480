"""No certificate for a false claim is accepted, however near it is to the proof of a true one."""

import json
from copy import deepcopy
from dataclasses import replace
from fractions import Fraction
from hashlib import sha256
from random import Random

import numpy as np
import pytest
from hypothesis import assume, event, reject

from conftest import LONG
from crownproof_check.check import check
from crownproof_check.errors import InvalidCertificate
from random_problems import (
    Atom,
    Group,
    Problem,
    edge_atom,
    least,
    middle_atom,
    random_box,
    random_margin,
    random_model,
    random_terms,
    seeded,
)
from test_corpus import ACCEPTED, CERTS, ROWS, document
from test_naive_agreement import all_verdicts
from test_oracle import agrees_with_z3, verify

MUTANTS, STEP_BUDGET = 30, 1500  # a long certificate gets fewer mutants
KINDS = ["interval", "lemma", "split", "cut", "conflict", "cases", "leaf", "ray", "empty"]
EXPONENTS = [0, 1, 10, 30, 31, 32, 62, 63, 64, 200, 1200]


# A true claim and its false twin. Both have the same atoms and disjunctions, in the same order.


def threshold_moved(rng, model, box, edge):
    margin = random_margin(rng, edge.bound)
    if rng.random() < 0.5:
        return edge, (model, box, replace(edge, bound=edge.bound + margin))
    return replace(edge.closed(), bound=edge.bound - margin), (model, box, edge.closed())


def strictness_dropped(rng, model, box, edge):
    return edge, (model, box, edge.closed())


def box_widened(rng, model, box, edge):
    def widened(atom):
        outward = 1 if atom.relation[0] == "<" else -1
        return replace(atom, bound=atom.bound + outward * random_margin(rng, atom.bound) / 1000)

    return edge, (model, list(map(widened, box)), edge)


def weight_changed(rng, model, box, edge):
    name = rng.choice(list(model.constants))
    weights = model.constants[name].copy()
    place, towards = rng.randrange(weights.size), model.dtype(rng.choice([-np.inf, np.inf]))
    weights.flat[place] = np.nextafter(weights.flat[place], towards)
    return edge, (replace(model, constants=model.constants | {name: weights}), box, edge)


def twins(rng, change):
    """An unsatisfiable problem, and a satisfiable one that differs from it by `change`."""
    model = random_model(rng)
    box = random_box(rng, model)
    cuts = [middle_atom(rng, model, box)] if rng.random() < 0.3 else []
    terms = random_terms(rng, model, "XXX" if change is not weight_changed and rng.random() < 0.15 else None)
    edge = Atom(terms, "<", least(model, terms, box + cuts))
    misses = [edge_atom(rng, model, box + cuts, meets=False) for _ in range(rng.choice([0, 0, 1, 2]))]
    place = rng.randint(0, len(misses))

    def problem(model, box, atom):
        last = Group("or", [*misses[:place], atom, *misses[place:]]) if misses else atom
        return Problem(model, [*box, *cuts, last])

    for _ in range(6):
        atom, changed = change(rng, model, box, edge)
        if satisfiable := (twin := problem(*changed)).satisfiable():
            break
    if not satisfiable:
        reject()
    original = problem(model, box, atom)
    assert not original.satisfiable()
    return original, twin


each_change = pytest.mark.parametrize(
    "change", [threshold_moved, strictness_dropped, box_widened, weight_changed]
)


# Mutations. Each edits a decoded certificate in place, and may leave it as it is.


def records(value):
    """Every JSON object within the value."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from records(part)


def pick(rng, certificate, *keys):
    """A record of the point or the steps and one of these keys that it has, or an empty record and None."""
    found = records([certificate.get("point"), certificate["steps"]])
    return rng.choice([(record, key) for record in found for key in keys if key in record] or [({}, None)])


def nearby(rng, number):
    value = Fraction(number)
    tiny = rng.choice([1, -1]) * Fraction(1, rng.choice([3, 2**30, 10**25]))
    value = rng.choice([0, -value, value + 1, value - 1, 2 * value, value / 2, value + tiny, value * 2**40])
    return int(value) if value == int(value) and abs(value) < 2**53 else str(value)


def random_sparse(rng):
    at = rng.sample(range(rng.choice([2, 4, 12])), rng.randint(1, 2))
    values = [nearby(rng, rng.choice([1, 1, 2**20, 2**52])) for _ in at]
    return {"at": at, "values": values, "scale": rng.choice(EXPONENTS[:4])}


def random_step(rng, kind):
    layer, index = rng.randrange(4), rng.randrange(3)
    fields = {
        "interval": {"layer": layer},
        "lemma": {"layer": layer, rng.choice(["lower", "upper"]): random_sparse(rng)},
        "split": {"layer": layer, "index": index, "value": nearby(rng, 0)},
        "cut": {"name": 0, rng.choice(["z", "a", "phase"]): {str(layer): random_sparse(rng)}, "value": 0},
        "conflict": {"name": 0, "phases": [[layer, i, rng.random() < 0.5] for i in range(index)]},
        "cases": {"disjunction": rng.randrange(2)},
        "empty": {"layer": layer, "index": index},
    }
    return {"step": kind, **fields.get(kind, {"mu": random_sparse(rng)})}


def change_number(rng, certificate):
    record, key = pick(rng, certificate, "values", "value")
    if key == "value":
        record[key] = nearby(rng, record[key])
    elif key:
        for place in rng.choices(range(len(record[key])), k=rng.choice([1, 1, len(record[key])])):
            record[key][place] = nearby(rng, record[key][place])


def change_exponent(rng, certificate):
    record, key = pick(rng, certificate, "scale", "grid")
    old = record.get(key) or 0
    record[key] = rng.choice([old + 1, max(old - 1, 0), rng.choice(EXPONENTS), None if key == "grid" else 0])


def change_index(rng, certificate):
    record, key = pick(rng, certificate, "at", "layer", "index", "disjunction", "name")
    if key:
        holder, place = (record[key], rng.randrange(len(record[key]))) if key == "at" else (record, key)
        holder[place] = rng.choice([holder[place] + 1, abs(holder[place] - 1), rng.randrange(12), 2**53 - 1])


def drop_field(rng, certificate):
    keys = ["mu", "beta", "gamma", "alpha", "lambda", "by", "lower", "upper", "grid", "z", "a", "phase"]
    record, key = pick(rng, certificate, *keys)
    record.pop(key, None)


def swap_sides(rng, certificate):
    record, key = pick(rng, certificate, "lower", "upper")
    if key:
        record["lower"], record["upper"] = record.get("upper"), record.get("lower")


def add_hint(rng, certificate):
    record, key = pick(rng, certificate, "mu", "beta", "lower", "upper")
    if key in ("lower", "upper") and (bounds := record[key]):
        record = rng.choice(bounds.setdefault("by", [{} for _ in bounds["at"]]))
    name = rng.choice(["mu", "beta", "gamma", "alpha", "lambda", "lambda"])
    if name in ("mu", "beta", "gamma"):
        record[name] = random_sparse(rng)
    else:
        record.setdefault(name, {})[str(rng.randrange(4))] = random_sparse(rng)


def change_kind(rng, certificate):
    """The step keeps the fields that its new kind has too."""
    record, key = pick(rng, certificate, "step")
    if key:
        kind = rng.choice(["leaf", "ray", "empty"] if record[key] in ("leaf", "ray") else KINDS)
        new = random_step(rng, kind)
        kept = record if {kind, record[key]} <= {"leaf", "ray"} else new.keys() & record.keys()
        new |= {name: record[name] for name in kept if name != "step"}
        record.clear()
        record.update(new)


def rearrange_steps(rng, certificate):
    if steps := certificate["steps"]:
        i, j = rng.randrange(len(steps)), rng.randrange(len(steps))
        match rng.choice(["drop", "cut", "duplicate", "overwrite", "swap", "insert"]):
            case "drop":
                del steps[i]
            case "cut":
                steps[i:] = deepcopy(steps[-1:])
            case "duplicate":
                steps.insert(i, deepcopy(steps[j]))
            case "overwrite":
                steps[i] = deepcopy(steps[j])
            case "swap":
                steps[i], steps[j] = steps[j], steps[i]
            case "insert":
                steps.insert(i, random_step(rng, rng.choice(["interval", "lemma"])))


def split_a_leaf(rng, certificate):
    """The tree stays whole: one side keeps the leaf, and the other may claim to be empty."""
    steps = certificate["steps"]
    if leaves := [i for i, step in enumerate(steps) if step["step"] in ("leaf", "ray")]:
        i, split = rng.choice(leaves), random_step(rng, "split")
        empty = {"step": "empty", "layer": split["layer"], "index": split["index"]}
        sides = [steps[i], rng.choice([empty, deepcopy(steps[i])])]
        steps[i : i + 1] = [split, *rng.sample(sides, 2)]


def cut_a_leaf(rng, certificate):
    """The tree stays whole: each side keeps the leaf, or weighs the new cut too, or weighs it alone."""
    steps = certificate["steps"]
    if leaves := [i for i, step in enumerate(steps) if step["step"] in ("leaf", "ray")]:
        i, weight = rng.choice(leaves), {"gamma": {"at": [0], "values": [nearby(rng, 1)]}}
        sides = rng.choices([steps[i], steps[i] | weight, {"step": "leaf"} | weight], k=2)
        steps[i : i + 1] = [random_step(rng, rng.choice(["cut", "conflict"])), *map(deepcopy, sides)]


STEP_MUTATIONS = [
    change_number,
    change_number,
    change_exponent,
    change_index,
    drop_field,
    swap_sides,
    add_hint,
    change_kind,
    rearrange_steps,
    split_a_leaf,
    cut_a_leaf,
]


def certificate_for(problem, folder):
    result = verify(problem, folder, proof=folder / "proof.json")
    assert result.proof, result
    return json.loads(result.proof.read_text())


def all_mutants_are_refused(rng, certificate, problem, folder, mutations):
    """Address the certificate to the problem, and check it as it is and then mutated."""
    model, query = problem.save(folder)
    digests = {"network": sha256(model.read_bytes()), "query": sha256(query.read_bytes())}
    for number in range(2 + min(MUTANTS, STEP_BUDGET // (1 + len(certificate["steps"])))):
        mutant = deepcopy(certificate) | {role: digest.hexdigest() for role, digest in digests.items()}
        for mutate in rng.choices(mutations, k=rng.choice([1, 1, 2, 3, 6]) if number else 0):
            mutate(rng, mutant)
        (folder / "mutant.json").write_text(json.dumps(mutant))
        with pytest.raises(InvalidCertificate) as refusal:
            check(folder / "mutant.json", network=model, query=query, reference=number % 8 == 7)
        assert refusal.value.rule not in (("digest",) if number else ("digest", "format"))
        event(refusal.value.rule)


@each_change
@seeded(8)
def test_unsat_is_refused_for_a_satisfiable_twin(tmp_path, change, rng):
    original, twin = twins(rng, change)
    all_mutants_are_refused(rng, certificate_for(original, tmp_path), twin, tmp_path, STEP_MUTATIONS)


@each_change
@seeded(3)
def test_sat_is_refused_for_an_unsatisfiable_twin(tmp_path, change, rng):
    original, twin = twins(rng, change)
    mutations = [change_number, change_number, change_exponent]
    all_mutants_are_refused(rng, certificate_for(twin, tmp_path), original, tmp_path, mutations)


@seeded(6)
def test_vacuity_is_refused_when_the_input_set_has_a_point(tmp_path, rng):
    original, _ = twins(rng, threshold_moved)
    assume(original.satisfiable(inputs_only=True))
    certificate = certificate_for(original, tmp_path)
    del certificate["point"]
    all_mutants_are_refused(rng, certificate, original, tmp_path, STEP_MUTATIONS)


@pytest.mark.parametrize("topic", ["lines", "hull", "curve", "ball", "spatial", "bent", "bounds", "float32"])
def test_both_checkers_accept_the_same_mutants_of_the_corpus(tmp_path, topic):
    rng = Random(topic)
    rows = [row for row in ROWS if topic in row["certificate"] and row["verdict"] != "format"]
    for row in rng.choices([row for row in rows if document(row)["steps"]], k=12 * LONG):
        mutant, files = document(row), {"network": CERTS / row["model"], "query": CERTS / row["query"]}
        rng.choice(STEP_MUTATIONS)(rng, mutant)
        found = all_verdicts(tmp_path / "mutant.json", files, mutant)
        assert len(found) == 1 or not found & ACCEPTED


def test_input_splits_go_no_deeper_than_splitting_every_neuron(tmp_path):
    result = agrees_with_z3(twins(Random(155), weight_changed)[0], tmp_path, attack=False)
    assert result.progress.domains < 2000
