"""The competition's three scripts."""

import os
import re
import shutil
import subprocess
import sys
from fractions import Fraction

import pytest

from campaigns import FAILS, HARD, HOLDS, ROOT, write_list
from crownproof import Result, Witness
from crownproof.campaign.competition import result_text


def script(name, *arguments, folder=ROOT / "vnncomp", cwd=None, **variables):
    environment = os.environ | {"CROWNPROOF_PYTHON": sys.executable} | variables
    return subprocess.run(
        [folder / name, *arguments], cwd=cwd, env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("row", "limit", "answer"),
    [
        (HOLDS, "600", "unsat\n"),
        (FAILS, "600.0", r"sat\n\(\(X_0 [\d.]+\)\n \(X_1 [\d.]+\)\n \(Y_0 -7\)\)\n"),
        (HARD, "0.1", "timeout\n"),
        ("gone.onnx,hard.vnnlib", "600", "error\n"),
    ],
)
def test_the_result_file(tmp_path, row, limit, answer):
    folder = write_list(tmp_path).parent
    (results := folder / "-out put.txt").write_text("an earlier answer")
    done = script("run_instance.sh", "v1", "toy", *row.split(","), results.name, limit, cwd=folder)
    assert done.returncode == 0
    assert re.fullmatch(answer, results.read_text())
    assert ("gone.onnx" in done.stderr) == (answer == "error\n")


def test_a_counterexample_has_only_decimals_and_no_comment():
    witness = Witness((Fraction(1, 3), Fraction(-1, 10)), (Fraction(2, 3),), False, False)
    assert result_text(Result("sat", witness=witness)).splitlines() == [
        "sat",
        "((X_0 0.333333333333333314829616256247390992939472198486328125)",
        " (X_1 -0.1)",
        " (Y_0 0.66666666666666667))",
    ]


def test_prepare_needs_an_install_and_no_more():
    arguments = "prepare_instance.sh", "v1", "toy", "model.onnx", "query.vnnlib"
    assert script(*arguments).returncode == 0
    assert "run install_tool.sh" in script(*arguments, CROWNPROOF_PYTHON="/no/python").stderr


@pytest.mark.parametrize(
    ("name", "count"), [("install_tool.sh", 0), ("prepare_instance.sh", 3), ("run_instance.sh", 5)]
)
def test_other_versions_and_counts_of_arguments_are_refused(name, count):
    for arguments in [], ["v2", *"x" * count], ["v1", *"x" * (count + 1)]:
        done = script(name, *arguments)
        assert (done.returncode, done.stderr.split()[:3]) == (2, ["usage:", name, "v1"])


def test_install_makes_the_environment_that_the_others_use(tmp_path):
    """With a stand-in for Python, since pip needs a network."""
    root, python = tmp_path / "a tool", tmp_path / "python"
    folder = shutil.copytree(ROOT / "vnncomp", root / "vnncomp")
    python.write_text(
        '#!/bin/sh\nprintf "%s|" "$0" "$@"; echo\n'
        'if [ "$2" = venv ]; then mkdir -p "$3/bin"; cp "$0" "$3/bin"; fi\n'
    )
    python.chmod(0o755)
    said = script("install_tool.sh", "v1", folder=folder, PYTHON=str(python)).stdout.splitlines()
    made = root / ".venv/bin/python"
    assert said[-1] == f"{made}|-m|pip|install|--constraint|{root}/requirements.txt|--editable|{root}|"
    done = script("prepare_instance.sh", "v1", *"abc", folder=folder, CROWNPROOF_PYTHON="")
    assert done.stdout.startswith(f"{made}|")
