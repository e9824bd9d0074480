"""A bundle checks after it is moved, and not after any file or claim in it is changed."""

import csv
import json
import shutil
from pathlib import Path

import msgspec
import pytest

from conftest import EXAMPLES
from crownproof import InputError, add_to_bundle, cli, combine, conformal, predict, trajectory, validate
from crownproof.bundle import open_bundle
from crownproof_check.bundle import audit_bundle
from crownproof_check.cli import main
from crownproof_check.errors import InvalidCertificate
from crownproof_check.manifest import Entry
from crownproof_check.shards import check_shard, join_shards

CERTS = Path(__file__).resolve().parent.parent / "certs"
ROWS = list(csv.DictReader((CERTS / "corpus.csv").read_text().splitlines()))


def files_of(row):
    return {"network": CERTS / row["model"], "query": CERTS / row["query"]}


def first(verdict, model="abs"):
    rows = (row for row in ROWS if "bounds" not in row["certificate"])
    return next(
        row for row in rows if row["verdict"] == verdict and Path(row["model"]).name.startswith(model)
    )


def add(folder, row, **options):
    return add_to_bundle(folder, CERTS / row["certificate"], **files_of(row), **options)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Unsat, sat, vacuous, unsat with a weight file, unsat on gzipped files, conformal, and timed-out."""
    scratch = tmp_path_factory.mktemp("made")
    for row in (
        *map(first, ("unsat", "sat", "vacuous")),
        first("unsat", "external"),
        first("unsat", "packed"),
    ):
        add(scratch / "bundle", row, requirement="R-1")
    data = conformal([1, 2, 3], alpha=0.5).save(scratch / "record.json")
    add_to_bundle(scratch / "bundle", scratch / "record.json", data=data)
    with open_bundle(scratch / "bundle") as bundle:
        bundle.entries["slow"] = Entry(name="slow", verdict="timed-out", reason="x\nvalid bundle")
        bundle.write()
    return scratch / "bundle"


@pytest.fixture
def folder(made, tmp_path):
    return Path(shutil.copytree(made, tmp_path / "moved"))


def edit(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest, manifest["predicate"]["entries"])
    (folder / "manifest.json").write_text(json.dumps(manifest))


def run(capsys, folder, *options):
    return main([str(folder), "--jobs=1", *options]), capsys.readouterr().out


def test_a_moved_bundle_is_valid_and_lists_what_is_open(folder, capsys):
    (folder / "notes.txt").write_text("")
    status, output = run(capsys, folder)
    assert (status, [line for line in output.splitlines() if line.startswith("valid")]) == (
        0,
        ["valid bundle"],
    )
    assert "3 unsat, 1 sat, 1 vacuous unsat, 1 conformal, 1 timed-out" in output
    assert "open        timed-out: named 'slow', because" in output
    assert "unlisted    'notes.txt'" in output
    assert json.loads(run(capsys, folder, "--json")[1])["outcomes"][0]["receipt"]["claim"] == "unsat"


@pytest.mark.parametrize("options", [{"jobs": 2}, {"jobs": 9}, {"reference": True}])
def test_the_verdicts_do_not_depend_on_how_they_are_computed(folder, options):
    edit(folder, lambda _, entries: entries[1].update(verdict="unsat"))
    statuses = [each.status for each in audit_bundle(folder, **options).outcomes]
    assert statuses == ["unsat", "invalid", "vacuous unsat", "unsat", "unsat", "conformal", "timed-out"]


def test_expecting_unsat_refuses_all_that_is_less(folder):
    audit = audit_bundle(folder, expect="unsat")
    assert [bool(each.fault) for each in audit.outcomes] == [False, True, True, False, False, False, True]
    assert not audit.valid


@pytest.mark.parametrize("damage", ["is missing", "has been altered", "lies outside the bundle"])
def test_each_file_matters(folder, made, capsys, damage):
    names = [each["name"] for each in json.loads((folder / "manifest.json").read_text())["subject"]]
    assert "models/external.weights" in names
    for name in names:
        (folder / name).unlink()
        if damage == "has been altered":
            (folder / name).write_bytes((made / name).read_bytes() + b"\n")
        if damage == "lies outside the bundle":
            (folder / name).symlink_to(made / name)
        status, output = run(capsys, folder)
        assert (status, output.split()[0], f"{name!r} {damage}" in output) == (1, "invalid", True)
        (folder / name).unlink(missing_ok=True)
        shutil.copy(made / name, folder / name)


def without(name):
    return lambda manifest, _: manifest.update(subject=[s for s in manifest["subject"] if s["name"] != name])


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        (lambda _, e: e[1].update(verdict="unsat"), "expect"),
        (lambda _, e: e[5].update(verdict="validation"), "expect"),
        (lambda _, e: e[2].update(vacuous=False), "bundle.claim"),
        (lambda _, e: e[0].update(vacuous=True), "bundle.claim"),
        (lambda _, e: e[0].update(conditional=True), "bundle.claim"),
        (lambda _, e: e[6].update(verdict="unsat"), "bundle.claim"),
        (lambda _, e: e[1].update(verdict="unknown"), "bundle.claim"),
        (lambda _, e: e[0]["queries"].extend(e[1]["queries"]), "bundle.claim"),
        (lambda _, e: e[0].update(data=e[5]["data"]), "bundle.claim"),
        (lambda _, e: e[0].update(queries=e[2]["queries"]), "digest"),
        (lambda _, e: e[5].update(data=[]), "digest"),
        (lambda _, e: e[0].update(networks=e[0]["queries"]), "not a model"),
        (lambda _, e: e[6].update(queries=["absent"]), "bundle.file"),
        (without("models/abs.onnx"), "bundle.file"),
        (without("models/external.weights"), "bundle.file"),
        (lambda m, _: m["subject"].append(m["subject"][0]), "format"),
        (lambda _, e: e.append(e[0]), "format"),
        (lambda _, e: e.clear(), "format"),
        (lambda _, e: e[6].update(verdict="holds"), "format"),
        (lambda _, e: e[0].update(approved=True), "format"),
        (lambda m, _: m.update(predicateType="urn:crownproof:bundle:2"), "format"),
        *[
            (lambda m, _, name=name: m["subject"][0].update(name=name), "format")
            for name in ("", "/etc", "../x", "a/../x", "a/..", "a//b", "./a", "a/", "a\\b", "a\n", "a\0")
        ],
    ],
)
def test_each_claim_matters(folder, capsys, change, rule):
    edit(folder, change)
    status, output = run(capsys, folder)
    assert (status, output.split()[0], rule in output) == (1, "invalid", True)


def test_a_false_proof_with_true_digests(folder):
    row = first("lemma.bound")
    with open_bundle(folder) as bundle:
        stored = [bundle.store(CERTS / row[column], "x") for column in ("certificate", "model", "query")]
        bundle.entries["x"] = Entry(
            name="x", verdict="unsat", evidence=stored[0], networks=stored[1:2], queries=stored[2:]
        )
        bundle.write()
    assert "lemma.bound" in audit_bundle(folder).outcomes[-1].fault
    with pytest.raises(InputError, match="the checker refuses it"):
        add(folder, row)


def test_no_manifest(tmp_path, capsys):
    assert run(capsys, tmp_path) == (1, "invalid\nrule bundle.file: manifest.json is missing\n")


def test_votes_that_cannot_be_replayed(folder, tmp_path, capsys):
    (data,) = predict(lambda x: x, [0, 9], sigma=1, seed=1).save(tmp_path / "votes.json")
    assert cli.main(["bundle", str(tmp_path / "votes.json"), f"--out={folder}", f"--data={data}"]) == 0
    assert capsys.readouterr().out.startswith("added conditional smoothing\n")
    status, output = run(capsys, folder)
    assert (status, output.splitlines()[0]) == (3, "conditional bundle")
    edit(folder, lambda _, entries: entries[-1].pop("conditional"))
    assert run(capsys, folder)[0] == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: conformal([1], alpha=0.1),
        lambda: trajectory([[1]], alpha=0.1),
        lambda: validate([0], alpha=0.1),
        lambda: predict(lambda x: x, [0, 0], sigma=1, seed=1),
        lambda: combine(trajectory([[1]], alpha=0.1), at_most=1, budget=0.1),
    ],
)
def test_a_record_that_promises_nothing_does_not_pass_for_evidence(make, tmp_path):
    entry = add_to_bundle(tmp_path / "b", tmp_path / "r.json", data=make().save(tmp_path / "r.json"))
    assert (entry.vacuous, audit_bundle(tmp_path / "b").valid) == (True, True)
    assert not audit_bundle(tmp_path / "b", expect="unsat").valid


def test_revised_evidence_replaces_its_entry_and_leaves_a_trace(tmp_path, capsys):
    for alpha in (0.5, 0.25):
        data = conformal([1, 2, 3], alpha=alpha).save(tmp_path / "r.json")
        add_to_bundle(tmp_path / "b", tmp_path / "r.json", data=data, requirement="R")
    audit = audit_bundle(tmp_path / "b")
    assert ["0.75" in each.receipt.guarantees[0] for each in audit.outcomes] == [True]
    assert "unused      'records/r.json'" in str(audit)


def test_a_folder_that_is_not_there(tmp_path, capsys):
    assert main([str(tmp_path / "typo")]) == 2
    assert "No such file" in capsys.readouterr().err


def test_a_repeated_key_cannot_hide_entries(folder):
    text = (folder / "manifest.json").read_text()
    (folder / "manifest.json").write_text(
        text.replace('"entries"', '"entries": [{"name": "", "verdict": "sat"}], "entries"')
    )
    with pytest.raises(InvalidCertificate, match="a key twice"):
        audit_bundle(folder)


def test_a_weight_file_is_listed_under_its_own_name(folder):
    shutil.copy(folder / "models/external.weights", folder / "copy")
    text = (folder / "manifest.json").read_text()
    (folder / "manifest.json").write_text(text.replace("models/external.weights", "copy"))
    assert not audit_bundle(folder).valid


def test_files_of_one_name_are_kept_apart_and_users_files_are_spared(folder, tmp_path):
    (folder / "models/model.onnx").write_text("mine")
    with open_bundle(folder) as bundle:
        names = [bundle.store(EXAMPLES / each / "model.onnx", "models") for each in ("digits", "two_neurons")]
        with pytest.raises(InputError, match="another process"), open_bundle(folder):
            pass
    assert ({Path(name).name for name in names}, len(set(names))) == ({"model.onnx"}, 2)
    assert (folder / "models/model.onnx").read_text() == "mine"
    (tmp_path / "manifest.json").write_text("{}")
    with pytest.raises(InputError, match="not a bundle's manifest"):
        add(tmp_path, first("unsat"))


def test_the_stored_bundle():
    statuses = [each.status for each in audit_bundle(CERTS / "bundle").outcomes]
    assert (audit_bundle(CERTS / "bundle").valid, statuses) == (True, ["unsat", "sat", "combination"])


def shards_of(row, count):
    certificate = CERTS / row["certificate"]
    return [check_shard(certificate, **files_of(row), index=i, count=count) for i in range(count)]


def test_shards_give_the_verdicts_of_the_corpus():
    for row in (row for row in ROWS if not row["expect"]):
        try:
            receipt = join_shards(shards_of(row, 3), CERTS / row["certificate"], **files_of(row))
            verdict = "vacuous" if receipt.vacuous else receipt.claim
        except InvalidCertificate as refusal:
            verdict = refusal.rule
        assert (row["certificate"], verdict) == (row["certificate"], row["verdict"])


def test_shards_must_cover_this_proof():
    row, other = first("unsat"), first("vacuous")
    (a, b), halves, foreign = shards_of(row, 2), shards_of(row, 4)[:2], shards_of(other, 2)
    newer = msgspec.structs.replace(b, pending=b.pending.replace(b"numpy", b"numpi"))
    for shards in ([], [a], [a, a], [a, b, b], halves, [a, halves[1]], [a, foreign[1]], foreign, [a, newer]):
        with pytest.raises(InvalidCertificate, match="rule shards"):
            join_shards(shards, CERTS / row["certificate"], **files_of(row))
    with pytest.raises(InvalidCertificate, match="rule digest"):
        join_shards([b, a], CERTS / row["certificate"], **files_of(other))
