"""Campaigns on local processes: their bundles, their resumption, and what goes wrong in them."""

import csv
import json
import os
import pty
import signal
import subprocess
import sys
from functools import partial

import psutil
import pytest

import crownproof
from campaigns import (
    EXTERNAL,
    FAILS,
    HARD,
    HOLDS,
    VACUOUS,
    alive,
    audited,
    busy,
    descendants,
    die,
    fail,
    hang,
    started,
    until,
    with_tests,
    write_list,
)  # fmt: skip
from crownproof import InputError, Instance, Result, cli
from crownproof.bundle import Bundle, open_bundle
from crownproof.campaign import attempt, ledger, running
from crownproof.campaign.executor import Done, Task, open_executor
from crownproof.checker_process import CheckerFailed, Refused
from crownproof.clock import Clock, OutOfTime
from crownproof.request import Request


def ran(listing, out, **options):
    """The names of the instances that were run."""
    seen = []
    crownproof.run(listing, out=out, on_progress=lambda tally: seen.append(tally.latest), **options)
    return sorted(entry.name for entry in seen if entry)


def test_every_kind_of_row_gets_its_entry(tmp_path, capsys):
    rows = [f"{HOLDS},,R-1,=1+1", FAILS, f"{HARD},0.3", "bad.onnx,hard.vnnlib", EXTERNAL, VACUOUS]
    listing, out = write_list(tmp_path, *rows, "model.onnx,a\x01.vnnlib"), tmp_path / "out"
    for name in "bad.onnx", "a\x01.vnnlib":
        listing.with_name(name).write_text("nonsense")
    (data,) = crownproof.conformal([1, 2, 3], alpha=0.5).save(tmp_path / "record.json")
    record = crownproof.add_to_bundle(out, tmp_path / "record.json", data=data)

    assert cli.main(["run", str(listing), "--out", str(out), "--jobs", "2"]) == 0
    said, progress = (text.splitlines() for text in capsys.readouterr())
    assert said[0] == "2 unsat, 1 vacuous unsat, 1 sat, 1 timed-out, 2 error"
    assert [line[:3] for line in progress] == [f"{done}/7" for done in range(2, 8)]
    assert "row 4, error: hard.vnnlib on bad.onnx: models/bad.onnx: " in said[2]
    assert "a\\x01.vnnlib" in said[3]

    verdicts = ["unsat", "sat", "timed-out", "error", "unsat", "vacuous unsat", "error"]
    out = out.rename(tmp_path / "moved")
    assert audited(out) == [record.verdict, *verdicts]
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        table = list(csv.DictReader(file))
    assert [row["verdict"] for row in table] == verdicts
    assert (table[0]["requirement"], table[0]["text"]) == ("R-1", "'=1+1")
    assert table[2]["reason"].startswith("no answer within 0.3 s")
    assert (out / table[0]["certificate"]).read_bytes()[:2] == b"\x1f\x8b"


def test_only_what_changed_is_done_again(tmp_path, capsys):
    listing, out = write_list(tmp_path, HOLDS, FAILS, f"{HARD},0.2", EXTERNAL, VACUOUS), tmp_path / "out"
    entries = list(crownproof.run(listing, out=out).values())
    names = [entry.name for entry in entries]
    assert ran(listing, out) == ran(listing, out, timeout=0.1) == []

    write_list(tmp_path, VACUOUS + ",,,New words", EXTERNAL, f"{HARD},0.25", FAILS, HOLDS, f"{VACUOUS},,R-2")
    listing.with_name("below_minimum.vnnlib").write_text(listing.with_name("at_minimum.vnnlib").read_text())
    weights = listing.with_name("external.weights")
    weights.write_bytes(bytes(len(weights.read_bytes())))
    (out / entries[1].evidence).write_text("damaged")
    (out / entries[4].networks[0]).unlink()
    assert ran(listing, out) == sorted(names[:4])
    assert audited(out) == ["sat", "sat", "timed-out", "unsat", "vacuous unsat", "vacuous unsat"]
    assert len(list(out.rglob("below_minimum.vnnlib"))) == len(list(out.rglob("external.weights"))) == 1

    assert cli.main(["run", str(listing), "--out", str(out), "--json"]) == 0
    said, progress = capsys.readouterr()
    assert json.loads(said)["counts"] == {"vacuous unsat": 2, "unsat": 1, "timed-out": 1, "sat": 2}
    assert (json.loads(said)["entries"][0]["text"], progress) == ("New words", "")
    assert audited(out)
    assert list(out.rglob("below_minimum.vnnlib")) == [out / "queries/below_minimum.vnnlib"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda n: n.name)
def test_a_killed_campaign_resumes(tmp_path, number):
    listing, out = write_list(tmp_path, HOLDS, FAILS, HARD, EXTERNAL), tmp_path / "out"
    with started("run", listing, "--out", out, "--jobs", 1) as campaign:
        assert [campaign.stderr.readline()[:3] for _ in range(2)] == ["1/4", "2/4"]
        family = busy(campaign)
        with pytest.raises(InputError, match="another process is writing"):
            crownproof.run(listing, out=out)
        os.killpg(campaign.pid, number)
        assert campaign.communicate() == ("", "")
    assert campaign.returncode == (-9 if number == signal.SIGKILL else 128 + number)
    until(lambda: not any(map(alive, family)))
    if number == signal.SIGKILL:
        assert audited(out, unlisted=None)[2:] == ["pending"] * 2
    else:
        assert audited(out) == ["unsat", "sat", "pending", "pending"]

    write_list(tmp_path, HOLDS, FAILS, f"{HARD},0.1", EXTERNAL)
    assert ran(listing, out) == ["external-above-2.vnnlib on external.onnx", "hard.vnnlib on hard.onnx"]
    assert audited(out) == ["unsat", "sat", "timed-out", "unsat"]


def test_results_that_only_the_journal_has_survive(tmp_path):
    listing, out = write_list(tmp_path, HOLDS, FAILS), tmp_path / "out"
    instances = crownproof.read_instances(listing)
    with open_bundle(out) as bundle:
        account = ledger.Ledger(bundle, instances)
        for each in instances:
            result = crownproof.verify(each.query, network=each.network, proof=tmp_path / "proof.gz")
            entry = account.record(running._entry(account, each, result), result.proof)
    (out / entry.evidence).unlink()  # as if the kill came before its rename
    with (out / ledger.JOURNAL).open("a") as journal:
        journal.write('[{"name": "cut sho')
    (out / "models/.crownproof-left").mkdir()
    assert audited(out, unlisted=None) == ["pending", "pending"]
    with open_bundle(out) as bundle:
        ledger.Ledger(bundle, instances)
    assert audited(out) == ["unsat", "pending"]


def test_a_crash_is_an_entry_and_the_rest_goes_on(tmp_path):
    listing, out = write_list(tmp_path, HARD, HOLDS), tmp_path / "out"
    with started("run", listing, "--out", out, "--jobs", 1) as campaign:
        family = busy(campaign)
        family[0].kill()  # the fork server too
        family[2].kill()
        said = campaign.communicate()[0].splitlines()
    assert said[0] == "1 unsat, 1 error"
    assert "its process died, with signal 9" in said[1]
    until(lambda: not any(map(alive, family)))
    assert audited(out) == ["error", "unsat"]


def test_a_task_that_hangs_dies_or_fails_ends_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", with_tests())
    note, before = tmp_path / "processes", descendants(psutil.Process())
    tasks = [Task(partial(hang, note), (), seconds=1), Task(die, ()), Task(fail, ()), Task(repr, ())]
    with open_executor("campaigns", 2, None) as executor:
        values = {done.index: done.value for done in executor.run(tasks, tmp_path) if done}
    assert isinstance(values[0], OutOfTime)
    assert "signal 9" in str(values[1])
    assert "ZeroDivisionError" in str(values[2])
    assert values[3].startswith("Place(")
    hung = set(map(int, note.read_text().split()))
    until(lambda: not any(alive(each) for each in psutil.process_iter() if each.pid in hung))
    assert descendants(psutil.Process()) == before


def test_the_forked_checker_refuses_and_fails_as_the_other_does(tmp_path, digits_proof, monkeypatch):
    monkeypatch.setattr(attempt, "calls_running", lambda: 1)
    (proof, model, query), draft = digits_proof, tmp_path / "draft"
    document = json.loads(proof.read_text())
    request = Request(query, {"": model}, None, draft, "cpu", True, True, 1, Clock(None))
    with attempt.ForkedChecker(request, 1) as checker:
        draft.write_text(json.dumps(document | {"steps": document["steps"][:-1]}))
        with pytest.raises(Refused, match="rule tree"):
            checker.receipt("unsat")
        draft.write_text(json.dumps(document))
        with pytest.raises(Refused, match="rule expect"):
            checker.receipt("sat")
        assert checker.receipt("unsat")["claim"] == "unsat"
        checker._fork.kill()
        with pytest.raises(CheckerFailed, match="died"):
            checker.receipt("unsat")


def test_many_rows_take_few_manifests(tmp_path, monkeypatch):
    def at_once(self, tasks, scratch):
        return (Done(index, Result("unknown"), scratch) for index in range(len(tasks)))

    writes, write = [], Bundle.write
    monkeypatch.setattr("crownproof.campaign.executor.Executor.run", at_once)
    monkeypatch.setattr(Bundle, "write", lambda self: writes.append(write(self)))
    entries = crownproof.run(write_list(tmp_path, *[HOLDS] * 2000), out=tmp_path / "out")
    assert {entry.verdict for entry in entries.values()} == {"unknown"}
    assert len(writes) < 100


def test_a_terminal_gets_one_line(tmp_path):
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "crownproof",
        "run",
        write_list(tmp_path, HOLDS),
        "--out",
        tmp_path / "out",
    ]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs)
    shown = b""
    while not shown.endswith(b"\r\x1b[K"):
        shown += os.read(ours, 2**16)
    os.close(ours), os.close(theirs)
    assert done.stdout.startswith(b"1 unsat\n")
    assert b"\r1/1" in shown
    assert b"\n" not in shown


def test_bad_requests_change_nothing(tmp_path):
    listing, out = write_list(tmp_path, HOLDS), tmp_path / "out"
    (good,) = crownproof.read_instances(listing)
    for instances, message in [
        ([], "no instances"),
        ([good, good], "2 instances have the name"),
        ([good, Instance("gone", 7, tmp_path / "gone.onnx", good.query)], "row 7: .*gone.onnx"),
    ]:
        with pytest.raises(InputError, match=message):
            crownproof.run(instances, out=out)
    for option in {"jobs": 0}, {"timeout": 0}, {"device": "tpu"}:
        with pytest.raises(ValueError, match=next(iter(option))):
            crownproof.run(listing, out=out, **option)
    assert not out.exists()
    listing.with_name("results.csv").write_text(HOLDS)
    for name in "results.csv", "list.csv":
        with pytest.raises(InputError, match="overwrit"):
            crownproof.run(listing.with_name(name), out=listing.parent)
    assert listing.with_name("results.csv").read_text() == HOLDS


def test_a_users_file_inside_the_bundle_is_never_removed(tmp_path):
    listing = write_list(tmp_path, "model.onnx,queries/q.vnnlib")
    (query := listing.parent / "queries/q.vnnlib").parent.mkdir()
    for text in "old", "edited":
        query.write_text(text)
        with open_bundle(listing.parent) as bundle:
            ledger.Ledger(bundle, crownproof.read_instances(listing))
        assert (audited(listing.parent, unlisted=None), query.read_text()) == (["pending"], text)


def test_a_scheduler_without_dask_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "crownproof.campaign.cluster", raising=False)
    monkeypatch.setitem(sys.modules, "dask", None)
    with pytest.raises(InputError, match=r"crownproof\[dask\]"):
        crownproof.run(write_list(tmp_path, HOLDS), out=tmp_path / "out", scheduler="")


def test_help_loads_no_large_library():
    script = "import sys, crownproof.cli; sys.exit(bool({'torch', 'numpy', 'dask'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
