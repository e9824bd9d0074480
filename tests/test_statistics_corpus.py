"""Both checkers give the index's verdict on each stored record, and agree on records near the valid ones."""

import copy
import csv
import json
import random
import re
import runpy
from fractions import Fraction
from pathlib import Path

import jsonschema
import pytest

import naive_checker
import naive_statistics
from conftest import LONG
from crownproof_check.errors import InputError, InvalidCertificate
from crownproof_check.statistics.check import check_record

CERTS = Path(__file__).resolve().parent.parent / "certs"
CORPUS = CERTS / "statistics"
ROWS = list(csv.DictReader((CORPUS / "corpus.csv").read_text(encoding="utf-8").splitlines()))
ACCEPTED = ("valid", "conditional")
VALID = [row for row in ROWS if row["verdict"] in ACCEPTED]
INVALID = [row for row in ROWS if row["verdict"] not in ACCEPTED]
SPEC = (CERTS / "STATISTICS.md").read_text(encoding="utf-8")
CONDITIONS = set(
    re.findall(
        r"^\| `([a-z.]+)` \|", "".join(re.findall(r"\| Condition \|.*?\n\n", SPEC, re.DOTALL)), re.MULTILINE
    )
)
# Without one of these, a record that breaks it has no meaning.
CANNOT_BE_WAIVED = {"unusable", "format", "digest", "level", "positive", "leaf.bound", "score.class"}
CANNOT_BE_WAIVED |= {condition for condition in CONDITIONS if condition.endswith(".shape")}


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=[row["record"] for row in rows])


def verdict(record, **options):
    try:
        return "conditional" if check_record(record, **options).conditional else "valid"
    except InvalidCertificate as refusal:
        return refusal.rule
    except InputError:
        return "unusable"


def ask(checker, row, record=None, **options):
    files = {kind: [CORPUS / name for name in row[kind].split()] for kind in ("data", "network", "query")}
    return checker(record or CORPUS / row["record"], **files, expect=row["expect"] or None, **options)


def document(row):
    return naive_checker.read_json(CORPUS / row["record"])


def places(value):
    """Each (list or object, key) within a document."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@each(ROWS)
def test_the_checker(row):
    assert ask(verdict, row) == row["verdict"]
    assert ask(verdict, row, reference=True) == row["verdict"]


@each([row for row in ROWS if row["network"] and "smoothing" in row["record"]])
def test_a_replay_with_workers(row):
    assert ask(verdict, row, jobs=2) == row["verdict"]


@each(ROWS)
def test_the_naive_checker(row):
    assert ask(naive_statistics.verdict, row) == row["verdict"]


@each([row for row in INVALID if row["verdict"] not in CANNOT_BE_WAIVED and "rank-zero" not in row["record"]])
def test_just_one_condition_is_broken(row, monkeypatch):
    def need(holds, name):
        naive_checker.need(holds or name == row["verdict"], name)

    monkeypatch.setattr(naive_statistics, "need", need)
    assert ask(naive_statistics.verdict, row) in ACCEPTED


def promises_nothing(record):
    if record["claim"] == "combination":
        return any(
            promises_nothing(p["record"]) for p in record["parts"] if p["record"]["claim"] != "conformal"
        )
    bounds = [each.get("threshold") for each in record.get("thresholds", [])]
    bounds += [each.get("radius") for each in record.get("regions", {}).get("steps", [])]
    bounds += [Fraction(each["rate"]) or None for each in record.get("attempts", [])[-1:]]
    if procedure := record.get("procedure"):
        return procedure.get("abstains", procedure.get("radius") is None)
    return None in bounds


def test_records_that_promise_nothing_are_vacuous():
    found = {row["record"]: ask(check_record, row).vacuous for row in VALID}
    assert found == {row["record"]: promises_nothing(document(row)) for row in VALID}


def test_the_index_lists_each_file_once():
    def stored(pattern):
        return sorted(path.relative_to(CORPUS).as_posix() for path in CORPUS.glob(pattern))

    assert stored("valid/*") == sorted(row["record"] for row in VALID)
    assert stored("invalid/*") == sorted(row["record"] for row in INVALID)
    assert all(row["record"].startswith(f"invalid/{row['verdict']}-") for row in INVALID)
    given = {name for row in ROWS for kind in ("data", "network", "query") for name in row[kind].split()}
    assert stored("data/*") == sorted({*given, "data/external.weights"})


def test_each_condition_has_a_refusal():
    assert {row["verdict"] for row in INVALID} == CONDITIONS | {"unusable", "leaf.bound"}


def test_each_claim_kind_and_method_is_accepted():
    choices, schema = (
        ("claim", "kind", "method", "relation"),
        json.loads((CORPUS / "schema.json").read_text()),
    )
    allowed = {
        value for owner, key in places(schema) if key in choices for value in owner[key].get("enum", ())
    }
    seen = {owner[key] for row in VALID for owner, key in places(document(row)) if key in choices}
    assert seen == allowed | {"unsat"}


def test_valid_records_satisfy_the_schema():
    validator = jsonschema.Draft202012Validator(json.loads((CORPUS / "schema.json").read_text()))
    assert [row["record"] for row in VALID if not validator.is_valid(document(row))] == []


def test_the_schema_is_up_to_date():
    text = runpy.run_path(CERTS / "make_schema.py")["schema_text"]("statistics/schema.json")
    assert text == (CORPUS / "schema.json").read_text()


def nudged(value, choose):
    if type(value) is bool:
        return not value
    if type(value) is int:
        return choose([value + 1, value - 1, 2 * value, 0])
    if naive_statistics.is_number(value):
        x, step = Fraction(value), choose([1, -1]) * Fraction(1, choose([1, 10, 1000, 10**30]))
        return str(choose([x + step, x + step, x * (1 + step), -x, 1 - x, 0]))
    if type(value) is list and value:
        return choose([value[1:], value[:-1], value[::-1], [*value, value[0]]])
    return None


def mutated(original, generator, others):
    """One value is nudged, left out, swapped with another of its type, or taken from another record."""
    changed = copy.deepcopy(original)
    open_to_change = [(owner, key) for owner, key in places(changed) if key not in ("format", "version")]
    owner, key = generator.choice(open_to_change)
    value, action = owner[key], generator.choice(["nudge", "nudge", "nudge", "drop", "swap", "borrow"])
    if action == "drop":
        del owner[key]
    elif action == "swap" and type(value) in (int, str):
        other, place = generator.choice([(o, k) for o, k in open_to_change if type(o[k]) is type(value)])
        owner[key], other[place] = other[place], value
    elif action == "borrow" and isinstance(key, str):
        owner[key] = generator.choice(others[key])
    else:
        owner[key] = nudged(value, generator.choice)
    return changed


@pytest.mark.parametrize("claim", naive_statistics.CLAIMS)
def test_the_checkers_agree_near_valid_records(claim, tmp_path):
    generator, path, others, outcomes = random.Random(claim), tmp_path / "record.json", {}, set()
    small = [(row, document(row)) for row in VALID if "most-votes" not in row["record"]]
    for owner, key in places([record for _, record in small]):
        others.setdefault(key, []).append(owner[key])
    own = [(row, record) for row, record in small if record["claim"] == claim]
    for row, record in generator.choices(own, k=250 * LONG):
        for _ in range(generator.choice([1, 1, 2])):
            record = mutated(record, generator, others)
        path.write_text(json.dumps(record))
        found, expected = ask(verdict, row, path), ask(naive_statistics.verdict, row, path)
        assert found == expected or not {found, expected} & {*ACCEPTED}, (row["record"], record)
        outcomes.add(found in ACCEPTED)
    assert outcomes == {True, False}
