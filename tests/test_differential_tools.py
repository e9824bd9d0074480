"""Running other verifiers, with shell scripts in their place."""

import argparse
import gzip
import shlex

import pytest

from conftest import EXAMPLES
from crownproof import InputError
from crownproof.differential.answers import from_output, from_result_file
from crownproof.differential.tools import Scripts, Solver, Template, add_tool_options, tools_of

MODEL, QUERY = EXAMPLES / "two_neurons/model.onnx", EXAMPLES / "two_neurons/at_minimum.vnnlib"


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def parsed(*arguments):
    add_tool_options(parser := argparse.ArgumentParser())
    return tools_of(parser.parse_args(arguments))


@pytest.mark.parametrize(
    ("text", "verdict", "witness"),
    [
        ("sat\n((X_0 1))\n", "sat", "((X_0 1))"),
        ("sat ((X_0 1))", "sat", "((X_0 1))"),
        ("SAT\r\n", "sat", None),
        ("\x1b[1;32munsat\x1b[0m\n", "unsat", None),
        ("holds\n", "unsat", None),
        ("Result: unsat\n", "unsat", None),
        ("Timeout", "timed-out", None),
        ("", "error", None),
    ],
)
def test_answers(text, verdict, witness):
    for answer in (from_result_file(text), from_output("loading a sat solver\nsat checks: 3\n" + text)):
        assert (answer.verdict, answer.witness) == (verdict, witness)


def test_unclear_answers_are_not_verdicts():
    assert from_output("sat\nunsat\n").verdict == "error"
    assert from_result_file("satisfied").verdict == "unknown"


def test_file_names_stay_text_and_the_copies_are_private(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    query = tmp_path / "a b;$(touch x){result}'.vnnlib.gz"
    query.write_bytes(packed := gzip.compress(QUERY.read_bytes()))
    mock = script(tmp_path / "mock", f"eval cmp $2 {shlex.quote(str(QUERY))} && echo >$2 && echo unsat")
    assert Template("mock", [mock, "{onnx}", "{vnnlib}"]).run(MODEL, query, 30).verdict == "unsat"
    assert (query.read_bytes(), len(list(tmp_path.iterdir()))) == (packed, 2)


def test_failures_and_the_deadline():
    crash = Template("a", "sh -c 'kill -SEGV $$'").run(MODEL, QUERY, 30)
    assert (crash.verdict, crash.note) == ("error", "it ended with signal 11")
    assert Template("a", "sh -c 'echo unsat; sleep 99'").run(MODEL, QUERY, 0.2).verdict == "timed-out"


def test_the_competitions_scripts(tmp_path):
    script(tmp_path / "prepare_instance.sh", 'echo prepared >"$3.cache"')
    script(tmp_path / "run_instance.sh", '(echo sat $1 $2 $6; cat "$3.cache"; true) >"$5"')
    assert Scripts("a", tmp_path, "acasxu").run(MODEL, QUERY, 29.5).witness == "v1 acasxu 30"
    [tool] = parsed("--scripts", f"a={tmp_path}", "--prepare")
    assert tool.run(MODEL, QUERY, 30).witness == "v1 test 30\nprepared"
    script(tmp_path / "run_instance.sh", 'echo unsat >"$5"; exit 3')
    assert tool.run(MODEL, QUERY, 30).note == "it ended with exit status 3"
    script(tmp_path / "prepare_instance.sh", "echo no GPU >&2; exit 1")
    assert tool.run(MODEL, QUERY, 30).note == "prepare_instance.sh failed: no GPU"


def test_the_standard_command_line(tmp_path):
    mock = script(tmp_path / "mock", 'test -f "$2" -a -f "${4#N=}" && echo sat && echo $1 $3 $5 $6')
    assert Solver("a", [mock]).run(MODEL, QUERY, 29.5).witness == "verify --network --timeout 30"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--tool", "a=true {onnx}"], "needs {vnnlib}"),
        (["--tool", "a=true '{onnx}"], "no closing quotation"),
        (["--solver", "no-such-verifier"], "no program"),
        (["--solver", "a="], "empty"),
        (["--scripts", "no-such-folder"], "no executable run_instance.sh"),
        (["--solver", "true", "--solver", "true -x"], "two tools are called true"),
    ],
)
def test_bad_options(arguments, message):
    with pytest.raises(InputError, match=message):
        parsed(*arguments)
