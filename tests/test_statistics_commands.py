"""Each statistical command prints its answer first, and writes a record that the checker accepts."""

import json
from fractions import Fraction
from pathlib import Path

import pytest

import crownproof
from conftest import EXAMPLES
from crownproof import InputError, NoClaim, cli, combine, conformal, validate
from crownproof_check import cli as check_cli

FILES = {
    "scores.csv": "score\n" + "".join(f"0.{i}\n" for i in range(1, 10)),
    "walks.csv": "trajectory,step,score\n"
    + "".join(f"{i},{t},{i * t}\n" for i in range(1, 10) for t in (1, 2)),
    "plan.csv": "step,position_x,forecast_x\n2,17,0\n1,9,0\n",
    "program.csv": "x,bound\n" + "".join(f"-1,-{i}\n" for i in range(10)),
    "trials.csv": "Outcome\n" + "PASS\n" * 10,
    "input.csv": "1\n" * 64,
    "query.vnnlib": "(declare-const X_0 Real) (declare-const Y_0 Real) (assert (<= -0.3 X_0 0.4))"
    "(assert (or (> Y_0 0.3) (< Y_0 0)))",
}
THERMAL = EXAMPLES / "thermal/correction.onnx"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    Path("digits.onnx").symlink_to(EXAMPLES / "digits/model.onnx")


@pytest.fixture
def run(capsys):
    def run(line):
        name, *words = line.split()
        status = (check_cli.main(words) if name == "check" else cli.main([name, *words]),)
        output, errors = capsys.readouterr()
        return *status, (output or errors).splitlines()[0]

    return run


@pytest.mark.parametrize(
    ("line", "answer", "files", "claim"),
    [
        ("conformal scores.csv --alpha 0.2", "0.8", "--data scores.csv", "conformal"),
        ("conformal scores.csv --alpha 0.05", "inf", "--data scores.csv", "conformal"),
        ("conformal scores.csv --alpha 0.5 --confidence 0.9", "0.7", "--data scores.csv", "conformal"),
        ("trajectory walks.csv --alpha 0.4", "8 16", "--data walks.csv", "trajectory"),
        ("trajectory walks.csv --alpha 0.4 --method joint --scales 1,2", "6 12",
         "--data walks.csv", "trajectory"),
        ("plan plan.csv --data walks.csv --alpha 0.4 --clearance 1", "passes",
         "--data plan.csv --data walks.csv", "plan"),
        ("scenario program.csv --minimize x --beta 1/1024", "0.5", "--data program.csv", "scenario"),
        ("validate trials.csv --alpha 1/1024", "0.5", "--data trials.csv", "validation"),
        ("validate trials.csv --alpha 1/512 --attempts 2", "0.5", "--data trials.csv", "validation"),
        ("certify input.csv --network digits.onnx --sigma 1e-6 --samples 100", "0.000001500475",
         "--data input.csv --network digits.onnx", "smoothing"),
    ],
)  # fmt: skip
def test_answer_and_record(run, line, answer, files, claim):
    status, first = run(f"{line} --proof r.json")
    assert (status, first.partition(" ")[2] if claim == "smoothing" else first) == (0, answer)
    assert run(f"check r.json {files} --expect {claim} --jobs 1") == (0, f"valid {claim}")
    assert run(f"check r.json {files} --expect unsat") == (1, "invalid")


def test_votes_that_are_not_replayed(run):
    assert run("predict input.csv --network digits.onnx --sigma 0.1 --proof r.json")[0] == 0
    assert run("check r.json --data input.csv") == (3, "conditional smoothing")
    status, text = run("check r.json --data input.csv --json")
    assert (status, json.loads(text)["valid"], json.loads(text)["conditional"]) == (3, False, True)


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("plan plan.csv --data walks.csv --alpha 0.4 --clearance 1.01", "fails"),
        ("scenario program.csv --maximise x --beta 0.1", "no-claim"),
    ],
)
def test_no_record_is_written_without_a_claim(run, line, answer):
    assert run(f"{line} --proof r.json") == (1, answer)
    assert not Path("r.json").exists()


def test_json(run):
    result = json.loads(run("conformal scores.csv --alpha 0.2 --json")[1])
    assert (result["answer"], result["record"]["thresholds"][0]["rank"]) == ("0.8", 8)


def test_unusable_input(run, digits_proof):
    status, message = run("conformal scores.csv --alpha 0.2 --proof scores.csv")
    assert (status, "would overwrite" in message, Path("scores.csv").read_text()) == (
        2,
        True,
        FILES["scores.csv"],
    )
    assert run("conformal missing.csv --alpha 0.2") == (
        2,
        "crownproof: missing.csv: No such file or directory",
    )
    assert run("conformal scores.csv --alpha 0.2 --proof nowhere/r.json")[0] == 2
    run("conformal scores.csv --alpha 0.2 --proof r.json")
    proof, model, query = digits_proof
    for line in (f"check r.json --network {model} --query {query}", f"check {proof} --data scores.csv"):
        status, message = run(line)
        assert (status, "--data" in message) == (2, True)


def test_text_from_files_cannot_add_a_line(capsys):
    conformal({"score": [1], "g": ["a\nvalid unsat"]}, alpha=0.5, group="g").save("r.json")
    record = json.loads(Path("r.json").read_text())
    Path("bad.json").write_text(json.dumps(record | {"x\nvalid conformal\n": 1}))
    for name, verdicts in (("r.json", 1), ("bad.json", 0)):
        check_cli.main([name, "--data", "r.data.npy"])
        assert sum(line.startswith("valid") for line in capsys.readouterr().out.splitlines()) == verdicts


def test_attempts_share_the_budget():
    trials = {"attempt": [1] * 10 + [2] * 10, "outcome": [0] * 10 + [1] * 10}
    assert validate(trials, alpha="6/1024").rates == {"1": 0, "2": 0.5}
    assert validate(trials, alpha="3/1024", attempts=3).rate == 0.5
    with pytest.raises(NoClaim, match="overspent"):
        validate(trials, alpha=0.1, attempts=1)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"collision": [0, 1]}, "in which 1 means success"),
        ({"outcome": [1, 2]}, "row 2"),
        ({"outcome": [1, 1], "attempt": [2, 1]}, "in the order"),
        ({"outcome": [1, 1], "attempt_id": [1, 2]}, "name it `attempt`"),
        ({"pass": ["pass", "fail"]}, "may be an outcome"),
    ],
)
def test_outcomes_that_could_be_misread(data, message):
    with pytest.raises(InputError, match=message):
        validate(data, alpha=0.1)


def test_the_attempts_are_not_the_outcomes():
    with pytest.raises(InputError, match="cannot hold the outcomes"):
        validate({"attempt": [1, 1], "outcome": [0, 0]}, alpha=0.1, column="attempt")


def test_combinations():
    files = {"network": THERMAL, "query": "query.vnnlib"}
    proof = crownproof.verify("query.vnnlib", network=THERMAL, proof="p.json").proof
    errors = conformal({"prediction": [0] * 9, "label": range(1, 10)}, alpha=0.2)
    rate = validate([1] * 10, alpha="1/1024")
    assert combine([proof, errors], at_least=0, nominal=9, budget=0.2, **files).worst == 1
    result = combine([proof, errors, rate], weights=[-10, "1/2", 0], at_least=-9, budget=0.75, **files)
    assert (result.worst, result.best_nominal) == (Fraction(-7), Fraction(-2))
    data = [f"--data={path}" for path in result.save("c.json")]
    assert check_cli.main(["c.json", *data, f"--network={THERMAL}", "--query=query.vnnlib", "--jobs=1"]) == 0
    for options, cause in (
        ({"budget": 0.7}, "spend 0.7009765625"),
        ({"budget": 0.9, "confidence": 0.5}, "only on average"),
        ({"budget": 0.9, "nominal": 2}, "largest nominal value is 1"),
    ):
        with pytest.raises(NoClaim, match=cause):
            combine([errors, rate], at_most=9, **options)
    with pytest.raises(InputError, match="no lower bound"):
        combine(conformal([1], alpha=0.5), at_least=-9, budget=0.5)
    with pytest.raises(InputError, match="--network"):
        combine([proof, errors], at_most=9, budget=0.5)
