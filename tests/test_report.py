"""What a report says, and that it says no more than the checker."""

import csv
import hashlib
import json
import math
import re
import shutil
import subprocess
import sys
from fractions import Fraction

import msgspec
import numpy as np
import pytest

import crownproof
from conftest import EXAMPLES
from crownproof import InputError, cli
from crownproof.reports import charts, proofs
from crownproof.reports.counterexamples import image_layout
from crownproof.reports.margins import recording
from crownproof_check import cli as checker
from crownproof_check import duties
from crownproof_check.certificate import Step, read_certificate
from crownproof_check.check import check
from pages import HOSTILE, PROOFS, RECORDS, Page, add, edit, hostile_bundle, mixed_bundle, pixels

APPROVAL = re.compile(r"certif(?!icate|y\b)|qualif", re.IGNORECASE)
TWO = {"network": EXAMPLES / "two_neurons/model.onnx", "query": EXAMPLES / "two_neurons/below_minimum.vnnlib"}
LEAF, INPUT, NEURON = {"step": "leaf"}, *({"step": "split", "layer": k, "index": 0} for k in (0, 1))


@pytest.fixture
def read(tmp_path):
    def report(evidence, **options):
        found = crownproof.report(evidence, out=tmp_path / "report.html", **options)
        page = Page(tmp_path / "report.html")
        assert not APPROVAL.search(re.sub(r"\S*certif\S*\.json|certificates/", "", page.text))
        assert "No picture" not in page.text
        return found, page

    return report


@pytest.fixture
def mixed(tmp_path):
    return mixed_bundle(tmp_path / "bundle")


def certificate(path, network, query, **fields):
    digests = {"network": network, "query": query}
    head = {role: hashlib.sha256(file.read_bytes()).hexdigest() for role, file in digests.items()}
    path.write_text(json.dumps({"format": "crownproof", "version": 1} | head | fields))
    return path


# Verdicts


def test_a_requirement_is_as_weak_as_its_weakest_entry(mixed, read):
    found, page = read(mixed)
    assert (found.verdict, found.status) == ("conditional bundle", 3)
    assert [each.name for each in found.requirements] == [each.verdict for each in found.requirements]
    summary = re.search(r"Of 6 requirements, (.*?)\.", page.text)[1]
    assert sorted(re.findall(r"1 is (\w+)", summary)) == sorted(
        ["proved", "statistical", "conditional", "vacuous", "open", "violated"]
    )
    assert "Open entries E14 timed-out late 12% closed E15 unknown lost" in page.text
    assert len(page.all("article")) == 15
    assert len(page.all("path", "undeveloped")) == 4
    targets = {each["id"] for each in page.all() if "id" in each}
    assert {each["href"][1:] for each in page.all("a")} <= targets


def test_the_manifest_is_not_believed(tmp_path, read):
    add(bundle := tmp_path / "bundle", "sat-decimal", "R1")
    add(bundle, "example", "R2")
    edit(bundle, lambda entries: entries[0].update(verdict="unsat"))
    found, page = read(bundle)
    assert (found.status, [each.verdict for each in found.requirements]) == (1, ["invalid", "holds"])
    assert "The checker says invalid Do not rely on this bundle." in page.text
    assert "the certificate claims sat, not unsat" in page.text
    assert "G0 · invalid" in page.text
    assert not page.all("div", "witness")


@pytest.mark.parametrize("damage", ["altered", "missing", "manifest", "no manifest"])
def test_a_damaged_bundle_gets_a_report(tmp_path, read, damage):
    entry = add(bundle := tmp_path / "bundle", "example")
    path = bundle / ("manifest.json" if "manifest" in damage else entry.queries[0])
    path.write_text("{") if damage in ("altered", "manifest") else path.unlink()
    found, page = read(bundle, csv=tmp_path / "report.csv")
    assert (found.verdict, found.status) == ("invalid", 1)
    assert page.all("div", "status-1")
    assert found.faults[0] in page.text
    assert not page.all("article", "holds")
    assert (tmp_path / "report.csv").read_text().splitlines()[1].endswith(",invalid")


@pytest.mark.parametrize("name", [name for name in PROOFS if name.startswith("valid/")])
def test_each_valid_certificate(name, read):
    path, files, claim = PROOFS[name]
    found, page = read(path, **files)
    (item,) = found.items
    assert (
        item.verdict
        == {"sat": "violated", "vacuous": "vacuous", "unsat": "holds", "bounds": "bounded"}[claim]
    )
    assert all(digest in page.text for digest in item.receipt.digests.values())
    if item.verdict != "violated":
        leaves = sum(item.receipt.steps.get(kind, 0) for kind in ("leaf", "ray", "empty"))
        assert f"leaf ({leaves})" in page.text
        assert sum(map(int, re.findall(r"Leaves with [^:]+: (\d+)", page.text))) == leaves


@pytest.mark.parametrize("name", [name for name in RECORDS if name.startswith("valid/")])
@pytest.mark.filterwarnings("error")
def test_each_valid_record_is_plotted(name, read):
    path, files, _ = RECORDS[name]
    found, page = read(path, **files)
    (item,) = found.items
    assert all(
        " ".join(line.split()) in page.text for line in item.receipt.guarantees + item.receipt.assumptions
    )
    assert page.all("svg", "plot")
    assert not any(re.search("nan|inf", each["d"]) for each in page.all("path"))
    if any(word in name for word in ("abstains", "infinite")) and "combination" not in name:
        assert item.verdict == "vacuous"
    assert item.verdict in ("vacuous", "conditional" if item.receipt.conditional else "statistical")


def test_the_command_follows_the_checker(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    statuses = []
    for name in ("valid/example", "invalid/digest-query", "valid/conditional-certify", "invalid/format-nan"):
        path, files, _ = (PROOFS | RECORDS)[name]
        words = [
            str(path),
            *(f"--{role}={file}" for role, each in files.items() for file in each),
            "--jobs=1",
        ]
        statuses.append(checker.main(words))
        first = capsys.readouterr().out.partition("\n")[0]
        assert cli.main(["report", *words]) == statuses[-1]
        assert capsys.readouterr().out.partition("\n")[0] == first
        assert f"The checker says {first}" in Page(tmp_path / "report.html").text
    assert statuses == [0, 1, 3, 1]


def test_a_fault_in_the_checker_is_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(duties, "lower_bounds", lambda *_: 1 / 0)
    path, files, _ = PROOFS["valid/example"]
    with pytest.raises(InputError, match="could not be finished"):
        crownproof.report(path, out=tmp_path / "report.html", **files)
    assert not list(tmp_path.iterdir())
    assert duties.OBSERVER.get() is None


def test_a_fault_in_a_picture_costs_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(proofs, "icicle", lambda _: 1 / 0)
    path, files, _ = PROOFS["valid/example"]
    assert crownproof.report(path, out=tmp_path / "report.html", **files).verdict == "valid unsat"
    assert "could not be drawn: ZeroDivisionError" in Page(tmp_path / "report.html").text


def test_no_template_claims_approval():
    sources = (EXAMPLES.parent / "prover/crownproof/reports").rglob("*.*")
    texts = [path.read_text() for path in sources if path.suffix in (".py", ".html", ".css")]
    assert len(texts) > 10
    assert not any(map(APPROVAL.search, texts))


# Files


def test_jobs_do_not_change_the_page(mixed, digits_proof, tmp_path):
    proof, network, query = digits_proof
    crownproof.add_to_bundle(mixed, proof, network=network, query=query)
    for jobs in (1, 3):
        crownproof.report(mixed, out=tmp_path / f"{jobs}.html", jobs=jobs)
    assert (tmp_path / "1.html").read_bytes() == (tmp_path / "3.html").read_bytes()


def test_it_can_be_written_into_its_bundle_without_torch(tmp_path):
    add(bundle := tmp_path / "bundle", "example")
    add(bundle, "sat-decimal")
    add(bundle, "scenario-a-priori")
    script = "import sys, crownproof.cli as c; sys.exit(c.main(sys.argv[1:]) or 'torch' in sys.modules)"
    words = ["report", bundle, "--out", bundle / "report.html", "--csv", bundle / "report.csv", "--jobs=1"]
    assert subprocess.run([sys.executable, "-c", script, *words]).returncode == 0
    again = crownproof.report(bundle, out=bundle / "report.html")
    assert (again.verdict, again.unlisted) == ("valid bundle", ["report.csv", "report.html"])


def test_it_overwrites_no_input(tmp_path):
    entry = add(bundle := tmp_path / "bundle", "external-weights")
    (bundle / "link.html").symlink_to(other := tmp_path / "other")
    other.write_text("mine")
    (tmp_path / "hard").hardlink_to(bundle / entry.evidence)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for target in before.keys() - {other}:
        for options in ({"out": target}, {"out": tmp_path / "new.html", "csv": target}):
            with pytest.raises(InputError, match=r"overwrite|link"):
                crownproof.report(bundle, **options)
    files = {"network": bundle / entry.networks[0], "query": bundle / entry.queries[0]}
    for target in bundle.glob("*/*"):
        with pytest.raises(InputError, match="overwrite"):
            crownproof.report(bundle / entry.evidence, out=target, **files)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_bad_arguments_are_named(mixed, tmp_path):
    out = tmp_path / "report.html"
    for evidence, options, words in (
        (tmp_path / "absent", {}, "no such"),
        (mixed, TWO, "holds its own files"),
        (mixed, {"jobs": 0}, "jobs"),
        (mixed, {"csv": out}, "another of its files"),
        (mixed, {"csv": tmp_path / "absent/report.csv"}, "cannot write"),
        (PROOFS["valid/example"][0], {}, "--network"),
    ):
        with pytest.raises(InputError, match=words):
            crownproof.report(evidence, out=out, **options)
    assert not out.exists()


def test_users_text_stays_text(tmp_path, read):
    _, page = read(hostile_bundle(tmp_path), csv=tmp_path / "report.csv")
    assert not {"script", "iframe", "img", "link"} & {tag for tag, _ in page.elements}
    assert not any(name.startswith("on") for each in page.all() for name in each)
    assert all(each.get("href", "#").startswith(("#", "data:image/png;")) for each in page.all())
    assert all(text in page.text for text in HOSTILE if text.isprintable())
    assert r"{{ 7 * 7 }} &amp; \u202egnp.exe \x07" in page.text
    rows = list(csv.DictReader((tmp_path / "report.csv").read_text("utf-8-sig").splitlines()))
    assert [row["entry_verdict"] for row in rows] == ["holds", "statistical"] * 5 + ["open"] * 5
    assert rows[6]["requirement"] == "'" + HOSTILE[3]


# Proofs


def tree_of(steps):
    return proofs.read_tree((msgspec.convert(step, Step) for step in steps), None)


def test_a_small_tree():
    tree = tree_of([{"step": "interval", "layer": 0}, INPUT, NEURON, LEAF, LEAF, LEAF])
    assert [each.tolist() for each in vars(tree).values()] == [
        [proofs.INPUT, proofs.NEURON, *[proofs.LEAF] * 3], [0, 1, 2, 2, 1], [0, 0, 0, 1, 2], [3, 2, 1, 2, 3],
    ]  # fmt: skip
    picture = proofs.icicle(tree)
    middles = picture[len(picture) // 6 :: len(picture) // 3, 100::200]
    assert middles.tolist() == [[0, 0, 0], [1, 1, proofs.LEAF], [proofs.LEAF, proofs.LEAF, proofs.BLANK]]


def test_a_deep_and_wide_tree_stays_small():
    wide = [LEAF]
    for _ in range(17):
        wide = [INPUT, *wide, *wide]
    tree = tree_of([NEURON, LEAF] * 10**4 + wide)
    assert (tree.leaves, tree.depth) == (2**17 + 10**4, 10**4 + 17)
    picture = proofs.icicle(tree)
    assert (picture[0, -1], picture[-1, -1], picture[-1, 0]) == (proofs.NEURON, proofs.INPUT, proofs.BLANK)
    assert len(proofs._tree_figure(tree).picture) < 10_000


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("gap", [Fraction(1, 4), Fraction(1, 10**400)])
def test_margins_are_the_checkers_bounds_in_the_querys_units(tmp_path, read, jobs, gap):
    """The least output is -7, and each leaf shows that, whatever its multiplier."""
    query = tmp_path / "query.vnnlib"
    limit = f"(<= Y_0 -7.{int(gap * 10**400):0400})"
    query.write_text(re.sub(r"\(<=? Y_0 .*", limit + ")", TWO["query"].read_text()))
    hint = {"1": {"at": [1], "values": [1], "scale": 1}}
    leaves = [LEAF | {"mu": {"at": [4], "values": [w], "scale": 2}, "alpha": hint} for w in (1, "40/3")]
    steps = [*({"step": "interval", "layer": k} for k in range(3)), INPUT | {"value": 2}, *leaves]
    files = {"network": TWO["network"], "query": query}
    path = certificate(tmp_path / "proof.json", **files, claim="unsat", point={"values": [0, 0]}, steps=steps)
    with recording() as recorder:
        for _ in range(2):
            check(path, jobs=jobs, **files)
        margins = recorder.margins(read_certificate(path))
    assert margins.logs.tolist() == pytest.approx([-math.log10(gap.denominator)] * 2)
    assert (
        f"The least is about {'0.25' if gap > 0.1 else '1e-400'}," in read(path, jobs=jobs, **files)[1].text
    )


# Counterexamples


def test_a_counterexample_as_a_table(tmp_path, read):
    files = TWO | {"query": EXAMPLES / "two_neurons/at_minimum.vnnlib"}
    path = certificate(tmp_path / "sat.json", **files, claim="sat", point={"values": [2, "1/2"]}, steps=[])
    text = read(path, **files)[1].text
    assert "X_0 0 2 2 X_1 0 0.5 2" in text
    assert "1 at the upper bound, 1 between their bounds" in text
    assert "Outputs Y_0 -7 Atoms met, besides the bounds With room of Y_0 <= -7 0" in text


def test_a_counterexample_as_an_image(tmp_path, read):
    query, point = tmp_path / "query.vnnlib", [8] * 64
    point[1], point[8] = 16, 0
    lines = [f"(declare-const {name}_{i} Real)" for name, n in (("X", 64), ("Y", 10)) for i in range(n)]
    lines += [f"(assert (and (>= X_{i} 0) (<= X_{i} 16)))" for i in range(64)]
    query.write_text("\n".join([*lines, "(assert (or (>= Y_0 9999) (<= Y_0 9999)))"]))
    files = {"network": EXAMPLES / "digits/model.onnx", "query": query}
    path = certificate(tmp_path / "sat.json", **files, claim="sat", point={"values": point}, steps=[])
    _, page = read(path, **files)
    centre, found, difference = (pixels(each["src"]) for each in page.all("img"))
    assert (centre.shape, set(centre.flat)) == ((8, 8), {128})
    assert found[:2, :2].tolist() == [[128, 255], [0, 128]]
    assert difference[:2, :2, :3].tolist() == [[[255] * 3, [224, 138, 30]], [[47, 109, 179], [255] * 3]]
    assert "this layout is a guess" in page.text
    assert "With room of Y_0 <= 9999" in page.text


@pytest.mark.parametrize(
    ("shape", "drawn", "corner", "guessed"),
    [
        ([1, 3, 32, 16], (32, 16, 3), [1, 513, 1025], False),
        ([1, 32, 16, 3], (32, 16, 3), [3, 4, 5], False),
        ([1, 1, 28, 28], (28, 28, 1), [1], False),
        ([1, 784, 1], (28, 28, 1), [1], True),
        ([3072], (32, 32, 3), [1, 1025, 2049], True),
    ],
)
def test_shapes_that_are_images(shape, drawn, corner, guessed):
    layout = image_layout(shape)
    assert (layout.places.shape, layout.places[0, 1].tolist(), layout.guessed) == (drawn, corner, guessed)


@pytest.mark.parametrize("shape", [[], [1], [1, 1, 1, 5], [16], [200], [2, 50], [5, 8, 8], [3, 4, 4, 4]])
def test_shapes_that_are_not(shape):
    assert image_layout(shape) is None


# Records, and many entries


def test_a_large_table_gives_a_small_page(tmp_path, read):
    claim = crownproof.conformal(np.arange(1, 10**5), alpha="0.1")
    _, page = read(record := tmp_path / "record.json", data=claim.save(record))
    assert "within (90,000) above (9,999)" in page.text
    assert (tmp_path / "report.html").stat().st_size < 40_000


@pytest.mark.parametrize(
    "scores", [[0] * 3, [1e-320, 2e-320, 3e-320], [-1.7e308, 0, 1.7e308], [1, 1 + 1e-15, 1]]
)
@pytest.mark.filterwarnings("error")
def test_extreme_numbers_are_drawn(tmp_path, read, scores):
    claim = crownproof.conformal(np.array(scores), alpha="0.5")
    _, page = read(record := tmp_path / "record.json", data=claim.save(record))
    (bars,) = [
        each["d"] for each in page.all("path") if each.get("fill") == charts.BLUE and "z" in each["d"][12:]
    ]
    assert all(0 <= float(x) <= charts.WIDTH for x in re.findall(r"M(\S+)", bars))


def test_the_goal_structure_folds_many_entries(tmp_path, read):
    add(bundle := tmp_path / "bundle", "example")

    def multiply(entries):
        entries[:] = [entries[0] | {"name": f"row {i}", "requirement": "ALL" * (i < 100)} for i in range(199)]
        entries.insert(150, {"name": "late", "verdict": "timed-out"})

    edit(bundle, multiply)
    _, page = read(bundle)
    assert len(page.all("article")) == 200
    assert (len(page.all("g", "goal")), len(page.all("path", "undeveloped"))) == (5, 1)
    assert "199 checked proofs" in page.text
    assert re.search(r"stands for E1 . E150 , E152 . E200", page.text)
    assert (tmp_path / "report.html").stat().st_size < 1_500_000


def test_the_example(tmp_path):
    done = subprocess.run([sys.executable, EXAMPLES / "report.py", tmp_path], capture_output=True, text=True)
    assert done.stdout.splitlines()[:7] == [
        "valid bundle", "TEMP-1 holds", "TEMP-2 statistical", "READ-1 holds", "READ-2 violated",
        "READ-3 statistical", "PATH-1 statistical",
    ], done.stderr  # fmt: skip
    assert "59.46 + 0.3 + 0.24 = 60" in Page(tmp_path / "report.html").text
    moved = shutil.move(tmp_path / "examples", tmp_path / "moved")
    assert checker.main([str(moved), "--jobs=1"]) == 0
