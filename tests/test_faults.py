"""No fault becomes `unsat` or `valid`, and none costs an existing proof."""

import errno
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from builders import save_hard_problem, save_query
from conftest import EXAMPLES
from crownproof import ascent, attempts, checker_process, lemmas, slack, verify
from crownproof.job import EFFORTS
from crownproof_check import check, duties
from crownproof_check.cli import main as check_main

MODEL, ROBUST, FRAGILE = (
    EXAMPLES / "digits" / name for name in ("model.onnx", "robust.vnnlib", "fragile.vnnlib")
)
EARLIER = "an earlier proof"


@pytest.fixture
def proof(tmp_path):
    """A proof that must still be there after the test, with nothing left beside it."""
    path = tmp_path / "out/proof.json"
    path.parent.mkdir()
    path.write_text(EARLIER)
    yield path
    assert [(each.name, each.read_text()) for each in path.parent.iterdir()] == [("proof.json", EARLIER)]


def raises(error):
    def fail(*_):
        raise error

    return fail


def command(query, model, *options):
    return [sys.executable, "-m", "crownproof", "verify", *map(str, [query, "--network", model, *options])]


def wait_for_search(process, proof):
    """The worker's process id, once it has opened its scratch file."""
    while process.poll() is None:
        for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            with suppress(FileNotFoundError):  # a descriptor may close while it is looked at
                if any(str(proof.parent) in os.readlink(fd) for fd in Path(f"/proc/{child}/fd").iterdir()):
                    return int(child)
        time.sleep(0.02)
    raise AssertionError("the command ended early")


def overconfident(monkeypatch, dtypes):
    honest = slack.Slack.of

    def of(self, result, one_step=False):
        loss, grid = honest(self, result, one_step)
        return loss - 1000 * (loss.dtype in dtypes), grid

    monkeypatch.setattr(slack.Slack, "of", of)


def test_a_refused_proof_is_searched_again(monkeypatch):
    overconfident(monkeypatch, {torch.float32})
    result = verify(ROBUST, network=MODEL)
    assert (result.verdict, len(result.refusals)) == ("unsat", 1)


def test_a_prover_that_stays_wrong_answers_unknown(monkeypatch, proof):
    overconfident(monkeypatch, {torch.float32, torch.float64})
    monkeypatch.setattr(attempts, "EFFORTS", EFFORTS[:2])
    result = verify(FRAGILE, network=MODEL, attack=False, proof=proof)
    assert (result.verdict, result.receipt, len(result.refusals)) == ("unknown", None, 2)


@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
@pytest.mark.parametrize(("query", "verdict"), [("at_minimum", "sat"), ("below_minimum", "unsat")])
def test_bounds_that_are_not_numbers_change_no_verdict(monkeypatch, poison, query, verdict):
    honest = ascent.walk

    def walk(*arguments, **options):
        result = honest(*arguments, **options)
        return replace(
            result, value=result.value + poison, nu={k: nu * poison for k, nu in result.nu.items()}
        )

    for module in (ascent, lemmas):
        monkeypatch.setattr(module, "walk", walk)
    folder = EXAMPLES / "two_neurons"
    assert verify(folder / f"{query}.vnnlib", network=folder / "model.onnx", attack=False).verdict == verdict


def test_running_out_of_memory_is_unknown(monkeypatch, proof):
    monkeypatch.setattr(attempts, "solve", raises(MemoryError()))
    assert verify(ROBUST, network=MODEL, proof=proof).verdict == "unknown"


def test_an_exception_in_the_search_reaches_the_caller(monkeypatch, proof):
    monkeypatch.setattr(attempts, "solve", raises(RuntimeError("injected")))
    with pytest.raises(RuntimeError, match="injected"):
        verify(ROBUST, network=MODEL, proof=proof)


@pytest.mark.parametrize("script", ["exit 0", "exit 1", "echo valid unsat", "kill -9 $$"])
def test_a_checker_that_gives_no_receipt_is_unknown(monkeypatch, tmp_path, proof, script):
    broken = tmp_path / "broken"
    broken.write_text(f"#!/bin/sh\n{script}\n")
    broken.chmod(0o700)
    monkeypatch.setattr(checker_process.sys, "executable", str(broken))
    assert verify(FRAGILE, network=MODEL, proof=proof).verdict == "unknown"


def test_a_full_disk_is_an_error(proof):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    done = subprocess.run(
        command(ROBUST, MODEL, "--proof", proof), capture_output=True, text=True, preexec_fn=little_room
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == f"crownproof: {proof}: cannot write the proof: {os.strerror(errno.EFBIG)}\n"


@pytest.mark.skipif(sys.platform != "linux", reason="finds the worker through /proc")
@pytest.mark.parametrize(
    ("victim", "number", "status", "first_line"),
    [
        ("command", signal.SIGINT, 130, ""),
        ("command", signal.SIGTERM, 143, ""),
        ("worker", signal.SIGKILL, 0, "unknown"),
    ],
)
def test_signals(tmp_path, proof, victim, number, status, first_line):
    model, query = save_hard_problem(tmp_path)
    with subprocess.Popen(
        command(query, model, "--proof", proof, "--timeout", 120),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        worker = wait_for_search(process, proof)
        os.kill(worker if victim == "worker" else process.pid, number)
        output, errors = process.communicate()
    assert (process.returncode, output.partition("\n")[0], errors) == (status, first_line, "")
    assert not Path(f"/proc/{worker}").exists()


def test_the_deadline_holds_in_a_call_that_never_returns(tmp_path, proof):
    os.mkfifo(query := tmp_path / "never_written.vnnlib")
    assert verify(query, network=MODEL, proof=proof, timeout=1.5).verdict == "timed-out"


def test_the_deadline_holds_during_the_check(monkeypatch, tmp_path, proof):
    slow = tmp_path / "slow"
    slow.write_text("#!/bin/sh\nsleep 1000\n")
    slow.chmod(0o700)
    monkeypatch.setattr(checker_process.sys, "executable", str(slow))
    monkeypatch.setattr(checker_process, "LONGEST_WAIT", 0.1)
    query = save_query(tmp_path / "q.vnnlib", [(0, 2), (0, 2)], 1, "(>= Y_0 5)")
    result = verify(query, network=EXAMPLES / "two_neurons/model.onnx", proof=proof)
    assert (result.verdict, result.progress.phase) == ("timed-out", "checking")


def one_job_does(action):
    honest = check.check_share
    return lambda rules, steps, job, jobs: action() if job == jobs - 1 else honest(rules, steps, job, jobs)


@pytest.mark.parametrize(
    ("module", "name", "fault", "jobs"),
    [
        (duties, "lower_bounds", raises(MemoryError()), 1),
        (duties, "lower_bounds", raises(StopIteration()), 1),
        (duties, "lower_bounds", raises(ZeroDivisionError()), 2),
        (check, "check_share", one_job_does(lambda: os._exit(0)), 2),
        (check, "check_share", one_job_does(lambda: os.kill(os.getpid(), signal.SIGKILL)), 3),
    ],
)
def test_a_fault_in_the_checker_is_no_verdict(digits_proof, monkeypatch, capsys, module, name, fault, jobs):
    certificate, model, query = map(str, digits_proof)
    monkeypatch.setattr(module, name, fault)
    assert check_main([certificate, "--network", model, "--query", query, "--jobs", str(jobs)]) == 2
    output, errors = capsys.readouterr()
    assert output == ""
    assert "could not finish" in errors
