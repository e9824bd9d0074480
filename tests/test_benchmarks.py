"""The comparison harness, as a command, with mock peers and made-up results."""

import gzip
import json
import os
import select
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from conftest import EXAMPLES

COMPARE, EXAMPLE = EXAMPLES.parent / "benchmarks/compare.py", EXAMPLES / "two_neurons"
ROWS = [("model.onnx", "below_minimum.vnnlib"), ("model.onnx.gz", "at_minimum.vnnlib")]


@pytest.fixture
def folder(tmp_path):
    """Rows 0 and 2 are unsat, 1 and 3 are sat, 4 has no published verdict, and 5 has an unusable model."""
    folder = tmp_path / "toy"
    folder.mkdir()
    (folder / "model.onnx.gz").write_bytes(gzip.compress((EXAMPLE / "model.onnx").read_bytes()))
    (folder / "broken.onnx").write_text("not a model")
    for name in ("below_minimum.vnnlib", "at_minimum.vnnlib"):
        (folder / name).write_text((EXAMPLE / name).read_text())
    (folder / "open.vnnlib").write_text((EXAMPLE / "at_minimum.vnnlib").read_text())
    rows = [*ROWS, *ROWS, ("model.onnx", "open.vnnlib"), ("broken.onnx", "at_minimum.vnnlib")]
    (folder / "instances.csv").write_text("".join(f"{model},{query},60\n" for model, query in rows))
    (folder / "expected.csv").write_text(
        "onnx,vnnlib,expected\nmodel.onnx,below_minimum.vnnlib,unsat\nmodel.onnx,at_minimum.vnnlib,sat\n"
        "model.onnx,open.vnnlib,unknown\nbroken.onnx,at_minimum.vnnlib,sat\n"
    )
    return folder


def compare(*arguments):
    return subprocess.run([sys.executable, COMPARE, *map(str, arguments)], capture_output=True, text=True)


def run(folder, *options, **scripts):
    """Each keyword is a mock peer: a shell script, with the result, model, query and limit as $1 to $4."""
    results = folder.parent / "results.jsonl"
    for name, script in scripts.items():
        command = f"sh -c {shlex.quote(script)} sh {{result}} {{onnx}} {{vnnlib}} {{timeout}}"
        options += ("--peer", f"{name}={command}", "--only", name)
    done = compare("run", results, folder, "--start-ups", 0, *options)
    assert (done.returncode, done.stderr) == (0, "")
    return [json.loads(line) for line in results.read_text().splitlines()]


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ("--half tune", [0, 2, 4]),
        ("--half report --every 2", [1, 5]),
        ("--skip undecided", [0, 1, 2, 3, 5]),
        ("--half report --skip unsupported --start-ups 2", [-1, -2, 1, 3]),
    ],
)
def test_selection(folder, options, rows):
    assert [each["row"] for each in run(folder, *options.split(), mock="echo sat >$1")] == rows


def test_what_peers_answer(folder):
    (folder / "expected.csv").unlink()
    scripts = {"a": "echo holds >$1", "b": "echo 'sat\n((X_0 1))' >$1", "c": "echo maybe >$1"}
    runs = run(folder, "--every", 9, **scripts, d="echo first >&2; echo limit $4 >&2; exit 1")
    assert [each["verdict"] for each in runs] == ["unsat", "sat", "unknown", "error"]
    assert runs[-1]["note"] == "limit 60"


def test_each_run_has_fresh_plain_copies(folder):
    model = shlex.quote(str(EXAMPLE / "model.onnx"))
    script = f"cmp $2 {model} && test ! -e $3.cache && touch $3.cache && echo unsat >$1"
    before = sorted(folder.iterdir())
    assert {each["verdict"] for each in run(folder, "--half", "tune", a=script, b=script)} == {"unsat"}
    assert sorted(folder.iterdir()) == before


def test_a_run_resumes(folder):
    mock = "echo sat >$1"
    assert len(run(folder, "--half", "tune", a=mock)) == 3
    assert len(run(folder, "--timeout", 30, a=mock)) == 6
    assert len(run(folder, a=mock)) == 9  # the three that had the lower limit
    assert len(run(folder, "--every", 9, "--again", a=mock)) == 10


def test_the_deadline_ends_descendants_in_other_groups_too(folder, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    script = f"exec >{shlex.quote(str(pipe))}; echo unsat >$1; sleep 99 & setsid sleep 99 & wait"
    [only] = run(folder, "--every", 9, "--timeout", 1, slow=script)
    assert only["verdict"] == "timed-out"
    assert select.select([reader], [], [], 30)[0], "something still holds the pipe open"
    os.close(reader)


def test_crownproof_itself(folder):
    proved, failed = run(folder, "--every", 5)
    assert (proved["tool"], proved["verdict"], failed["verdict"]) == ("crownproof", "unsat", "error")
    assert proved["proof"]["steps"]["leaf"] > 0
    assert proved["proof"]["gzipped_bytes"] > 0
    assert proved["megabytes"] > 0
    assert "broken.onnx" in failed["note"]


def made_up(row, tool, seconds, verdict="unsat", **more):
    names = {"family": "toy", "row": row, "onnx": "m.onnx", "vnnlib": f"{row}.vnnlib", "tool": tool}
    figures = {"expected": "unsat", "timeout": 60, "verdict": verdict, "seconds": seconds, "megabytes": 100}
    return json.dumps(names | figures | more) + "\n"


def proof(search, check, splits_inputs, size, leaves):
    figures = {"search_seconds": search, "check_seconds": check, "splits_inputs": splits_inputs}
    return figures | {"gzipped_bytes": size, "steps": {"leaf": leaves}}


@pytest.fixture
def results(tmp_path):
    lines = [
        made_up(-1, "crownproof", 1),
        *(made_up(-1 - i, "peer", seconds) for i, seconds in enumerate([9, 2, 1])),
        made_up(0, "crownproof", 50),  # replaced by the next line
        made_up(0, "crownproof", 2, proof=proof(0.5, 0.5, False, 1000, 1)),
        made_up(0, "peer", 4),
        made_up(1, "crownproof", 4, proof=proof(2, 1, False, 3000, 30)),
        made_up(1, "peer", 32),
        made_up(2, "crownproof", 30, proof=proof(10, 19, True, 2000, 69)),
        made_up(2, "peer", 3, "sat"),
    ]
    (tmp_path / "results.jsonl").write_text("".join(lines))
    return tmp_path / "results.jsonl"


def test_the_report(results, tmp_path):
    lines = compare("report", results, "--plot", tmp_path / "cactus.svg").stdout.splitlines()
    assert {
        "| toy | crownproof | 3 of 3 | 3 | 0 | 0 | 60 s | 36.0 s | 1.00 s | 100 MB |",
        "| toy | peer | 2 of 3 | 2 | 0 | 1 | 60 s | 96.0 s | 2.00 s | 100 MB |",
        "| toy | 3 : 2 | 4.00 (2) | 3.17 (3) | 10.00 (1) | 4.47 (2) |",
        "| toy | inputs | 1 | 10.0 s | 19.0 s | 1.90 (1) | 1.90 |",
        "| toy | neurons or none | 2 | 2.5 s | 1.5 s | 0.50 (1) | 0.50 |",
        "| toy | 3 | 100 | 2.0 kB | 3.0 kB | 60 B | 100 B |",
        "| toy | m.onnx | 2.vnnlib | peer | sat | against the published verdict; against another tool |",
    } <= set(lines)
    assert {"crownproof", "peer", "toy (3)"} <= set(
        ElementTree.parse(tmp_path / "cactus.svg").getroot().itertext()
    )


def test_a_report_on_one_half_at_a_lower_limit(results):
    report = compare("report", results, "--half", "report", "--timeout", 20).stdout
    assert "| toy | 1 : 0 |  | 5.00 (1) |  | 6.00 (1) |" in report
    assert "No verdict was wrong" in report


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--peer", "a=true"], "NAME=COMMAND"),
        (["--peer", "a=no-such-verifier {result}"], "no program"),
        (["--only", "a"], "neither"),
        (["--every", "0"], "at least 1"),
    ],
)
def test_bad_options(folder, tmp_path, options, message):
    done = compare("run", tmp_path / "results.jsonl", folder, *options)
    assert done.returncode == 2
    assert message in done.stderr


def test_bad_files(folder, results):
    (folder / "open.vnnlib").unlink()
    assert "open.vnnlib: there is no such file" in compare("run", results, folder).stderr
    results.write_text(results.read_text()[:-9])
    assert "line 11" in compare("report", results).stderr
