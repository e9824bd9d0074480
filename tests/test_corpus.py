"""Both checkers give the index's verdict on each stored certificate."""

import csv
import json
import re
import runpy
from pathlib import Path

import jsonschema
import pytest

import naive_checker
from verdicts import naive_verdict, verdict

CERTS = Path(__file__).resolve().parent.parent / "certs"
ROWS = list(csv.DictReader((CERTS / "corpus.csv").read_text().splitlines()))
VALID = [row for row in ROWS if row["certificate"].startswith("valid/")]
INVALID = [row for row in ROWS if row["certificate"].startswith("invalid/")]
SPEC = (CERTS / "SPEC.md").read_text()
CONDITIONS = {
    condition
    for table in re.findall(r"^\| Condition \| Requires \|\n((?:\|.*\n)+)", SPEC, re.MULTILINE)
    for condition in re.findall(r"^\| `([a-z0-9.]+)` \|", table, re.MULTILINE)
}
# Without one of these, a certificate that breaks it has no meaning.
CANNOT_BE_WAIVED = {"format", "point.size", "tree.surplus", "interval.order", "interval.box"}
CANNOT_BE_WAIVED |= {"variable.bounded", "variable.exists", "mu.scope", "cases.scope"}
CANNOT_BE_WAIVED |= {"beta.scope", "gamma.scope", "curve.domain", "lines.missing", "bounds.size"}
ACCEPTED = {"sat", "unsat", "bounds", "vacuous"}
# No refusal for one of these can be set against a valid certificate of the opposite claim.
NO_OPPOSITE = {"format", "digest", "expect", "tree.surplus", "mu.ball", "interval.range"}
NO_OPPOSITE |= {"arithmetic", "point.float32"}


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=[row["certificate"] for row in rows])


def ask(checker, row, **options):
    files = {"network": CERTS / row["model"], "query": CERTS / row["query"]}
    return checker(CERTS / row["certificate"], **files, expect=row["expect"] or None, **options)


def document(row):
    return naive_checker.read_json(CERTS / row["certificate"])


@each(ROWS)
def test_the_checker(row):
    assert ask(verdict, row) == row["verdict"]
    assert ask(verdict, row, reference=True) == row["verdict"]


@pytest.mark.parametrize(("jobs", "rows"), [(2, ROWS), (3, ROWS[::3])], ids=["2", "3"])
def test_the_checker_with_workers(jobs, rows):
    found = {row["certificate"]: ask(verdict, row, jobs=jobs) for row in rows}
    assert found == {row["certificate"]: row["verdict"] for row in rows}


@each(ROWS)
def test_the_naive_checker(row):
    assert ask(naive_verdict, row) == row["verdict"]


@each([row for row in INVALID if row["verdict"] not in CANNOT_BE_WAIVED])
def test_just_one_condition_is_broken(row, monkeypatch):
    need = naive_checker.need
    monkeypatch.setattr(
        naive_checker, "need", lambda holds, name: need(holds or name == row["verdict"], name)
    )
    assert ask(naive_verdict, row) in ACCEPTED


def test_the_index_lists_each_file_once():
    stored = [path.relative_to(CERTS).as_posix() for path in CERTS.glob("*valid/*")]
    assert sorted(stored) == sorted(row["certificate"] for row in ROWS)
    assert {row["verdict"] for row in VALID} == ACCEPTED
    assert all(row["certificate"].startswith(f"invalid/{row['verdict']}-") for row in INVALID)


def test_each_condition_has_a_refusal():
    assert {row["verdict"] for row in INVALID} == CONDITIONS


def test_each_condition_that_soundness_needs_refuses_a_false_claim():
    """A claim is false if a valid certificate makes another one about the same files."""
    truth = {(row["model"], row["query"]): row["verdict"] for row in VALID if row["verdict"] != "bounds"}
    guarded = set()
    for row in INVALID:
        if row["verdict"] != "format":
            stated = document(row)
            claim = stated["claim"] if "point" in stated else "vacuous"
            if claim != "bounds" and truth.get((row["model"], row["query"]), claim) != claim:
                guarded.add(row["verdict"])
    assert CONDITIONS - guarded == NO_OPPOSITE


def test_each_kind_of_step_is_accepted_with_and_without_grids():
    seen = set()
    for row in VALID:
        steps = document(row)["steps"]
        on_grids = any(step.get("grid") is not None for step in steps)
        for step in steps:
            has_own = "grid" in naive_checker.STEPS[step["step"]][1]
            seen.add((step["step"], step.get("grid") is not None if has_own else on_grids))
    assert seen == {(kind, grid) for kind in naive_checker.STEPS for grid in (False, True)}


def test_valid_certificates_satisfy_the_schema():
    validator = jsonschema.Draft202012Validator(json.loads((CERTS / "schema.json").read_text()))
    assert [row["certificate"] for row in VALID if not validator.is_valid(document(row))] == []


def test_the_schema_is_up_to_date():
    assert runpy.run_path(CERTS / "make_schema.py")["schema_text"]() == (CERTS / "schema.json").read_text()


def test_the_figures_of_the_specifications_example():
    steps = json.loads(re.search(r"```json\n(\[.*?\])\n```", SPEC, re.DOTALL)[1])
    (row,) = (row for row in VALID if row["certificate"] == "valid/example.json")
    assert document(row)["steps"] == steps
    problem = naive_checker.Problem(CERTS / row["model"], CERTS / row["query"])
    branches, leaf = naive_checker.open_contexts(problem, steps[:-2])[::-1], steps[-1]
    assert [branch.walk({}, leaf, 2, None) for branch in branches] == [0, 0]
    assert [branch.walk({}, {"mu": leaf["mu"]}, 2, None) for branch in branches] == [-3, -1]
