"""What the two commands print."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from builders import save_hard_problem, save_mlp, save_query
from conftest import EXAMPLES
from crownproof import Progress, Result
from crownproof.display import as_json, as_text
from crownproof_check.cli import main as check_main

MODEL, SAT = EXAMPLES / "two_neurons/model.onnx", EXAMPLES / "two_neurons/at_minimum.vnnlib"


def verify_command(*arguments):
    return [sys.executable, "-m", "crownproof", "verify", *map(str, arguments)]


def verify(*arguments):
    done = subprocess.run(verify_command(*arguments), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_sat_is_followed_by_the_assignment():
    assert verify(SAT, "--network", f"f={MODEL}") == "sat\n((X_0 2)\n (X_1 0.5)\n (Y_0 -7))\n"


def test_a_fraction_is_printed_exactly(tmp_path):
    model = save_mlp(tmp_path / "m.onnx", ([[3]], [0]))
    query = save_query(tmp_path / "q.vnnlib", [(-1, 1)], 1, "(= Y_0 -1)")
    lines = verify(query, "--network", model, "--no-attack").splitlines()
    assert lines[:3] == ["sat", "((X_0 (/ -1 3))", " (Y_0 -1))"]
    assert "not a float32 point" in lines[3]


def test_json(tmp_path):
    answer = json.loads(verify(SAT, "--network", MODEL, "--json", "--proof", tmp_path / "p.json"))
    assert (answer["verdict"], answer["receipt"]["claim"]) == ("sat", "sat")
    assert (answer["witness"]["inputs"], answer["proof"]) == (["2", "1/2"], str(tmp_path / "p.json"))


def test_both_commands_say_vacuous(tmp_path, capsys):
    query, proof = save_query(tmp_path / "q.vnnlib", [(1, 0), (0, 1)], 1, "(>= Y_0 0)"), tmp_path / "p.json"
    assert verify(query, "--network", MODEL, "--proof", proof).startswith("unsat\nvacuous")
    assert check_main([str(proof), "--network", str(MODEL), "--query", str(query), "--jobs", "1"]) == 0
    first, claim, *_ = capsys.readouterr().out.splitlines()
    assert first == "valid unsat"
    assert "vacuous" in claim


def test_timed_out_is_marked_unchecked():
    result = Result("timed-out", Progress(closed=0.99999, open=1200, bound=-0.25))
    assert as_text(result).startswith(
        "timed-out\nunchecked: 99.9% closed, 1,200 open domain(s), best lower bound -0.25"
    )
    assert json.loads(as_json(result))["unchecked"]["open"] == 1200


def test_a_terminal_gets_a_progress_line(tmp_path):
    model, query = save_hard_problem(tmp_path)
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(
        verify_command(query, "--network", model, "--timeout", 120), stderr=theirs
    ) as command:
        os.close(theirs)
        with suppress(OSError):
            while b"bound" not in shown:
                shown += os.read(ours, 1000)
        command.terminate()
    os.close(ours)
    assert all(word in shown for word in (b"\r", b"% closed", b"domains/s", b"bound"))
    assert b"\n" not in shown


@pytest.mark.parametrize(("expect", "status", "valid"), [("unsat", 0, True), ("sat", 1, False)])
def test_the_checker_expects_a_claim(digits_proof, capsys, expect, status, valid):
    proof, model, query = map(str, digits_proof)
    arguments = [proof, "--network", model, "--query", query, "--expect", expect, "--jobs", "1"]
    assert check_main(arguments) == status
    assert capsys.readouterr().out.splitlines()[0] == ("valid unsat" if valid else "invalid")
    assert check_main([*arguments, "--json"]) == status
    assert json.loads(capsys.readouterr().out)["valid"] is valid
