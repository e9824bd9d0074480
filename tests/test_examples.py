"""The statistical examples as a user runs them, and the commands that they print."""

import json
import os
import re
import shlex
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from conftest import EXAMPLES
from crownproof import cli as prover
from crownproof_check import cli as checker


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """An example's output, and the verdict of each check that it ends with."""

    def example(name, *arguments):
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        done = subprocess.run(
            [sys.executable, EXAMPLES / name / "run.py", *arguments],
            capture_output=True, text=True, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths},
        )  # fmt: skip
        assert done.returncode == 0, done.stderr
        monkeypatch.chdir(tmp_path)
        verdicts = []
        for command in re.findall(r"^crownproof-check (.*)", done.stdout, re.MULTILINE):
            assert checker.main([*shlex.split(command), "--jobs", "1"]) == 0
            verdicts.append(capsys.readouterr().out.partition("\n")[0])
        return done.stdout, verdicts

    return example


def row(output, start):
    """The numbers on the line that starts so."""
    (rest,) = re.findall(rf"^ *{re.escape(start)} (.*)", output, re.MULTILINE)
    return [float(number) for number in re.findall(r"-?[\d.]+", rest)]


def test_thermal(run, tmp_path):
    output, verdicts = run("thermal")
    assert verdicts == ["valid unsat", "valid conformal", "valid combination"]
    assert re.findall(r"^\$ .*\n(.*)", output, re.MULTILINE) == ["unsat", "0.24", "fails", "passes"]
    assert "59.65 + 0.3 + 0.24 = 60.19" in output
    assert json.loads((tmp_path / "build/thermal/decision.json").read_text())["nominal"] == "59.46"


def test_thermal_residuals():
    rows = [line.split(",") for line in (EXAMPLES / "thermal/calibration.csv").read_text().split()[1:]]
    assert sorted(100 * abs(Fraction(a) - Fraction(b)) for a, b in rows) == [*range(1, 17), 22, 24, 30]


def test_pedestrian(run, tmp_path):
    output, verdicts = run("pedestrian", "my records")
    assert verdicts == ["valid trajectory", "valid plan"] * 2
    assert row(output, "ignores regions") == [2.64, 47, 8, 243, 5.0]
    assert row(output, "open loop") == [2.64, 1000, 8, 0, 5.5]
    assert row(output, "receding horizon") == [0.21, 1000, 55, 0, 5.2]
    assert (tmp_path / "my records/paths.png").read_bytes().startswith(b"\x89PNG")


def test_robust_gain(run, tmp_path):
    output, verdicts = run("robust_gain", "my records")
    assert verdicts == ["valid scenario", "valid validation", "valid validation"]
    assert "designs on 374 plants, and simulates 1141 fresh ones" in output
    assert row(output, "0.3") == pytest.approx([-0.3, -0.3, 1.214, 832, 0.679, 0.692], abs=1e-3)
    assert row(output, "0.6") == pytest.approx([-0.6, -0.516, 0.846, 1140, 0.949, 0.993], abs=1e-3)
    attempts = json.loads((tmp_path / "my records/binomial.json").read_text())["attempts"]
    assert [each["alpha"] for each in attempts] == ["1/300"] * 2

    *gain, growth = map(Fraction, json.loads((tmp_path / "my records/design.json").read_text())["design"])
    rng = np.random.default_rng(1)
    a, b = (rng.normal(1, 0.08, (10**4, 2, n)) for n in (2, 1))
    loops = a * [[1.1, 0.4], [0.2, 0.5]] + b * [[1], [0.3]] * np.array(gain, float)
    assert 0 < np.mean(abs(loops).sum(axis=2).max(axis=1) > float(growth)) < 0.05


def test_digits(tmp_path, capsys):
    image, record = str(EXAMPLES / "digits/zero.csv"), str(tmp_path / "zero.json")
    model = ["--network", str(EXAMPLES / "digits/model.onnx")]
    options = ["--sigma", "3", "--samples", "10000", "--seed", "example", "--proof", record]
    assert prover.main(["certify", image, *model, *options]) == 0
    label, radius, verdict = capsys.readouterr().out.split()[:3]
    assert (label, verdict) == ("0", "conditional")
    assert 7 < float(radius) < 8.5
    assert checker.main([record, "--data", image, *model, "--jobs", "1"]) == 0
    assert capsys.readouterr().out.startswith("valid smoothing\n")
