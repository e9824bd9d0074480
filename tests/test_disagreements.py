"""benchmarks/disagreements.py, as a command, on a made-up table."""

import shutil
import subprocess
import sys

import pytest
from onnx.helper import make_node

from builders import save_model
from conftest import EXAMPLES

HEADER = "family,onnx,vnnlib,expected,disagreeing_tools,agreeing_tools\n"


def settle(folder, table, *options):
    (folder / "disagreements.csv").write_text(table)
    command = [sys.executable, EXAMPLES.parent / "benchmarks/disagreements.py", folder, *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_each_kind_of_row(tmp_path):
    for family in ("one", "two"):
        shutil.copytree(EXAMPLES / "two_neurons", tmp_path / family)
    save_model(tmp_path / "two/smooth.onnx", [make_node("Erf", ["x"], ["y"])], {"x": [1, 2]}, {})
    table = HEADER + (
        "one,model.onnx,below_minimum.vnnlib,unsat,a;b,c\n"
        "one,model.onnx,at_minimum.vnnlib,unknown,a=unsat;b=sat,\n"
        "two,model.onnx,at_minimum.vnnlib,unsat,b,c\n"
        "two,smooth.onnx,at_minimum.vnnlib,sat,a,b\n"
    )
    done = settle(tmp_path, table, "--out", tmp_path / "bundle")
    lines = [line.strip() for line in done.stdout.splitlines()]
    assert (done.returncode, lines[0]) == (1, "3 of 4 settled with a certificate")
    assert {
        "| one | 2 | 2 | 1 | 1 | 0 |",
        "| two | 2 | 1 | 1 | 0 | 1 |",
        "| all | 4 | 3 | 2 | 1 | 1 |",
        "one: below_minimum.vnnlib on model.onnx: unsat; wrong: a, b",
        "one: at_minimum.vnnlib on model.onnx: sat; wrong: a",
        "two: at_minimum.vnnlib on model.onnx: sat; wrong: c",
        "two: at_minimum.vnnlib on model.onnx: sat, but unsat was expected",
        "a: 2",
    } <= set(lines)
    cause = lines[lines.index("Open:") + 1]
    assert cause.startswith("two: at_minimum.vnnlib on smooth.onnx: error")
    assert "Erf" in cause

    done = settle(tmp_path, table, "--family", "one")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "2 of 2 settled with a certificate")


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        ("family,onnx\n", [], "needs the columns"),
        (HEADER + "one,m.onnx,q.vnnlib,unknown,a,\n", [], "row 2 does not say whether a found"),
        (HEADER + "one,m.onnx,q.vnnlib,sat,a,b\n", [], "no such file"),
        (HEADER + "one,m.onnx,q.vnnlib,sat,a,b\n", ["--family", "two"], "no row is of the family two"),
    ],
)
def test_unusable_tables(tmp_path, table, options, cause):
    done = settle(tmp_path, table, *options)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
