"""`crownproof diff`: reading results, settling, classifying and reporting, with made-up tools."""

import gzip
import json
import shlex
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from onnx import helper

from builders import save_mlp, save_model, save_query
from crownproof import InputError, Solver, diff
from crownproof.cli import main
from crownproof.differential.results import read_results
from crownproof.differential.translation import translated
from crownproof.instances import read_instances
from crownproof_check.bundle import audit_bundle
from crownproof_check.manifest import MANIFEST

QUERIES = {  # each on x in [0, 1]
    "met": ("identity", "(>= Y_0 0.5)"),
    "unmet": ("identity", "(>= Y_0 2)"),
    "tenth": ("identity", "(= Y_0 0.1)"),
    "pinned": ("identity", "(and (= X_0 0.1) (<= Y_0 0.5))"),
    "absorbed": ("absorb", "(and (>= X_0 0.25) (<= Y_0 0.125))"),
    "kept": ("absorb", "(and (<= X_0 0.5) (>= Y_0 0.25))"),
    "edge": ("absorb", "(and (<= X_0 0.1) (>= Y_0 0.100000000000000001))"),
    "unread": ("broken", "(>= Y_0 0.5)"),
}


@pytest.fixture
def folder(tmp_path):
    """Both models are y = x over the reals. `absorb` gives 0 in float32."""
    (tmp_path / "onnx").mkdir()
    save_mlp(tmp_path / "onnx/identity.onnx", ([[1]], [0]))
    nodes = [helper.make_node("Add", ["x", "c"], ["z"]), helper.make_node("Sub", ["z", "c"], ["y"])]
    save_model(tmp_path / "onnx/absorb.onnx", nodes, {"x": [1, 1]}, {"c": np.float32([2**24])})
    (tmp_path / "onnx/broken.onnx").write_text("not a model")
    for name, (_, assertion) in QUERIES.items():
        save_query(tmp_path / f"{name}.vnnlib", [(0, 1)], 1, assertion)
    rows = (f"onnx/{model}.onnx,{name}.vnnlib,120\n" for name, (model, _) in QUERIES.items())
    (tmp_path / "instances.csv").write_text("".join(rows))
    return tmp_path


def results(folder, tool, **answers):
    (folder / tool).mkdir()
    for query, text in answers.items():
        (folder / tool / f"{query}.txt").write_text(text)
    return folder / tool


def read(folder, path):
    answers = read_results(path, read_instances(folder / "instances.csv"), folder)
    return {name.partition(".")[0]: (answer.verdict, answer.witness) for name, answer in answers.items()}


FINDINGS = [
    ("met", "sat ((X_0 0.75))", "right", ""),
    ("met", "sat", "right", "no counterexample"),
    ("met", "sat ((X_0 0.25))", "invalid counterexample", "output slack -0.25"),
    (
        "met",
        "sat ((X_0 1.001))",
        "invalid counterexample",
        "once clamped; its inputs have only 3",
    ),
    ("met", "sat ((X_0 nan))", "invalid counterexample", "malformed"),
    ("met", "sat ((X_0 0.49999999999))", "real versus float", "once it is rounded to float32"),
    ("met", "unsat", "wrong", "and in float32"),
    ("met", "timeout", "no answer", ""),
    ("unmet", "unsat", "right", ""),
    ("unmet", "sat", "wrong", "not ruled out"),
    ("unmet", "sat ((X_0 1))", "wrong", "output slack -1) and in float32"),
    ("tenth", "unsat", "real versus float", "nor was it shown"),
    ("tenth", "sat ((X_0 0.10000000149011612))", "real versus float", "constants are rounded to float32"),
    ("kept", "sat ((X_0 0.5000000001))", "real versus float", "once it is rounded"),
    ("edge", "sat ((X_0 0.1))", "real versus float", "constants are rounded to float32"),
    ("pinned", "unsat", "wrong", "output slack 0.4"),
    ("absorbed", "sat ((X_0 0.5))", "real versus float", "unsat over the reals"),
    ("kept", "unsat", "real versus float", "false over the reals"),
    ("unread", "unsat", "unsettled", "not an ONNX model"),
    ("unread", "sat ((X_0 1))", "unsettled", "not an ONNX model"),
]


def test_each_kind_of_finding_and_the_bundle(folder):
    tools = {f"t{n}": results(folder, f"t{n}", **{row[0]: row[1]}) for n, row in enumerate(FINDINGS)}
    comparison = diff(folder / "instances.csv", results=tools, out=folder / "out")
    cases = {case.instance.query.stem: case for case in comparison.cases}
    for number, (query, _, outcome, detail) in enumerate(FINDINGS):
        finding = cases[query].findings[number]
        assert (finding.outcome, detail in finding.detail) == (outcome, True), finding
    assert (cases["met"].settlement.source, cases["unmet"].settlement.source) == ("t0", "crownproof")
    assert audit_bundle(folder / "out").valid
    entries = json.loads((folder / "out" / MANIFEST).read_text())["predicate"]["entries"]
    claims = {(entry.get("evidence"), entry["verdict"]) for entry in entries}
    assert {
        (c.settlement.certificate, c.settlement.verdict) for q, c in cases.items() if q != "unread"
    } <= claims


def test_agreement_is_settled_only_on_request(folder):
    tools = {name: results(folder, name, met="unsat") for name in "ab"}
    (listing := folder / "one.csv").write_text("onnx/identity.onnx,met.vnnlib\n")
    assert diff(listing, results=tools).count("unsettled") == 2
    assert diff(listing, results=tools, settle_all=True).count("wrong") == 2
    assert diff(listing, results={"a": tools["a"]}).count("wrong") == 1


def test_the_command_keeps_text_as_text_and_answers_for_later(folder, capsys):
    (listing := folder / "one.csv").write_text("onnx/identity.onnx,met.vnnlib\n")
    scripts = {
        "good": "echo 'sat ((X_0 1))'",
        "<b>&\x1b": "echo unsat",
        "..": r"printf '\033[2J]]>\001' >&2; exit 1",
    }
    options = [
        f"--tool={name}=sh -c {shlex.quote(text)} {{onnx}} {{vnnlib}}" for name, text in scripts.items()
    ]
    out, junit = folder / "out", folder / "junit.xml"
    assert main(["diff", str(listing), *options, "--out", str(out), "--junit", str(junit)]) == 1
    table = capsys.readouterr().out
    assert table.startswith("1 wrong, 1 right, 1 no answer\n")
    assert "\x1b" not in table
    assert "\n    \\x1b[2J]]>\\x01\n" in table
    root = ElementTree.parse(junit).getroot()
    assert [root.get(key) for key in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert root.find(".//failure/..").get("classname") == "<b>&\\x1b"
    assert sorted(each.name for each in (out / "answers").iterdir()) == ["%2E.", "%3Cb%3E%26%1B", "good"]

    assert main(["diff", str(listing), "--results", str(out / "answers/good"), "--json"]) == 0
    [case] = json.loads(capsys.readouterr().out)["instances"]
    assert (case["verdict"], case["source"], case["certificate"]) == ("sat", "good", None)
    assert case["answers"][0]["counterexample"]["exact"]["output_slack"]["value"] == "1/2"


def test_the_table_shows_only_a_tools_first_errors(folder, capsys):
    assert main(["diff", str(folder / "instances.csv"), "--tool", "false {onnx} {vnnlib}"]) == 0
    table = capsys.readouterr().out
    assert (table.count("exit status 1"), table.endswith("3 more error(s).\n")) == (5, True)


def test_an_invalid_counterexample_fails_only_if_strict(folder):
    command = [
        "diff",
        str(folder / "instances.csv"),
        "--results",
        str(results(folder, "a", met="sat ((X_0 2))")),
    ]
    assert (main(command), main([*command, "--strict"])) == (0, 1)


@pytest.mark.parametrize(
    "text",
    [
        "onnx/identity.onnx,met.vnnlib,sat\nidentity.onnx.gz,./unmet.vnnlib,unsat,1.5\n",
        "toy,./b/toy/onnx/identity.onnx,./b/toy/met.vnnlib,.1,violated,.2\n"
        "toy,./b/toy/onnx/identity.onnx,./b/toy/unmet.vnnlib,.1,holds,.2\n"
        "toy,./b/toy/onnx/identity.onnx,./b/toy/unmet.vnnlib,.1,run_instance_timeout,99\n"
        "other,./b/other/big/absorb.onnx,./b/other/kept.vnnlib,.1,sat,.2\n",
        "\ufeffRun 3\r\n\r\nResult;Property;Network;Expected\r\nSAT ;met.vnnlib;onnx\\identity.onnx;unsat\r\n"
        "UNSAT;unmet.vnnlib;identity.onnx;sat\r\n;;;\r\n;;Total\r\n",
    ],
)
def test_tables(folder, text):
    (folder / "table.csv").write_text(text)
    assert read(folder, folder / "table.csv") == {"met": ("sat", None), "unmet": ("unsat", None)}


@pytest.mark.parametrize(("cell", "seconds"), [("1,5", 1.5), (".25", 0.25), ("1.5E+01", 15), ("NaN", None)])
def test_times(folder, cell, seconds):
    (table := folder / "table.csv").write_text(f"identity.onnx;met.vnnlib;sat;{cell}")
    [answer] = read_results(table, read_instances(folder / "instances.csv"), folder).values()
    assert answer.seconds == seconds


def test_the_competitions_counterexample_files(folder):
    (folder / "tool/2023_toy").mkdir(parents=True)
    (folder / "tool/results.csv").write_text(
        "toy,identity.onnx,met.vnnlib,0,sat,1\ntoy,identity.onnx,tenth.vnnlib,0,sat,1\n"
        "toy,identity.onnx,unmet.vnnlib,0,error_exit_code_2,1\ntoy,identity.onnx,pinned.vnnlib,0,oops,1\n"
    )
    (folder / "tool/2023_toy/identity_met.counterexample.gz").write_bytes(gzip.compress(b"((X_0 1))"))
    (folder / "tool/identity_tenth.counterexample").touch()
    expected = {"met": ("sat", "((X_0 1))"), "tenth": ("sat", ""), "unmet": ("error", None)}
    assert read(folder, folder / "tool") == expected | {"pinned": ("error", None)}


def test_a_folder_of_results(folder):
    tool = results(folder, "tool", identity_met="sat", unmet="loading\nunsat\n", other="sat")
    (tool / "identity_met.counterexample").write_text("((X_0 1))")
    assert read(folder, tool) == {"met": ("sat", "((X_0 1))"), "unmet": ("unsat", None)}
    (tool / "met.out").write_text("unsat")
    with pytest.raises(InputError, match="another file says sat"):
        read(folder, tool)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("identity.onnx,met.vnnlib,true", "row 1: 'true' is not one of"),
        ("identity.onnx,met.vnnlib,sat\nidentity.onnx,met.vnnlib,unsat", "rows 1 and 2 differ"),
        ("other.onnx,met.vnnlib,sat", "answers none"),
        ("model,query,result,status\nidentity.onnx,met.vnnlib,sat,unsat", "one column each"),
        ("model,query,verdict,witness\nidentity.onnx,met.vnnlib,sat,lost.txt", "lost.txt"),
        ("hello", "neither a header"),
    ],
)
def test_bad_tables(folder, text, message):
    (folder / "table.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(folder, folder / "table.csv")


def test_files_of_one_name_are_not_confused(folder):
    (folder / "more").mkdir()
    save_mlp(folder / "more/identity.onnx", ([[-1]], [0]))
    (folder / "instances.csv").write_text("onnx/identity.onnx,met.vnnlib\nmore/identity.onnx,met.vnnlib\n")
    (table := folder / "table.csv").write_text("x/more/identity.onnx,met.vnnlib,unsat")
    listed = read_instances(folder / "instances.csv")
    assert list(read_results(table, listed, folder)) == [listed[1].name]
    table.write_text("identity.onnx,met.vnnlib,unsat")
    for source in (table, results(folder, "tool", identity_met="unsat")):
        with pytest.raises(InputError, match="fits several"):
            read(folder, source)


def test_queries_are_translated_exactly(tmp_path):
    model = save_mlp(tmp_path / "m.onnx", ([[1], [2]], [0, 0]))
    formula = "(or (< Y_1 Y_0) (and (>= (+ Y_0 (* 2 X_0)) (/ 1 3)) (<= 1 2)))"
    assert translated(model, save_query(tmp_path / "q.vnnlib", [("-1e-7", 1)], 2, formula), "N") == (
        "(vnnlib-version <2.0>)\n(declare-network N\n"
        "    (declare-input X real [1,1])\n    (declare-output Y real [1,2])\n)\n"
        "(assert (>= X[0,0] -0.0000001))\n(assert (<= X[0,0] 1.0))\n"
        "(assert (or (< Y[0,1] Y[0,0]) (and (>= (+ (* 3.0 Y[0,0]) (* 6.0 X[0,0])) 1.0) (>= 0.0 -1.0))))\n"
    )


def test_a_solver_that_reads_only_version_2(folder):
    code = (
        "import sys; a = sys.argv\n"
        "if a[1] == 'supports': print('2.0\\n2.0')\n"
        "elif 'declare-network N' in open(a[2]).read(): print('sat\\nX real [1,1]\\n1\\nY real [1,1]\\n1')"
    )
    (listing := folder / "one.csv").write_text("onnx/identity.onnx,met.vnnlib\n")
    [case] = diff(listing, tools=[Solver("new", [sys.executable, "-c", code])]).cases
    assert (case.findings[0].outcome, case.findings[0].counterexample.claims.match) == ("right", True)


def test_bad_options_fail_before_any_tool_runs(folder, capsys):
    tool = f"--tool=touch {shlex.quote(str(folder / 'ran'))} {{onnx}} {{vnnlib}}"
    listing = str(folder / "instances.csv")
    for options, message in (
        ([], "nothing to compare"),
        ([tool, "--junit", listing], "would overwrite"),
        ([tool, "--junit", str(folder / "no/x.xml")], "cannot write the report"),
        ([tool, "--out", listing], "cannot write the bundle"),
        ([tool, "--results", "lost.csv"], "lost.csv"),
    ):
        assert main(["diff", listing, *options]) == 2
        assert message in capsys.readouterr().err
    assert not (folder / "ran").exists()
