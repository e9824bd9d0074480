"""Campaigns and sharded checks with a real Dask scheduler and two workers, all on loopback."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import pytest

import crownproof
from campaigns import (
    EXTERNAL,
    FAILS,
    HARD,
    HOLDS,
    alive,
    audited,
    busy,
    copy_beside,
    descendants,
    die,
    started,
    until,
    with_tests,
    write_list,
)  # fmt: skip
from crownproof import InputError, cli
from crownproof.campaign import cluster as cluster_module
from crownproof.campaign.executor import Input, Task, open_executor
from crownproof_check import cli as checker
from crownproof_check.errors import InvalidCertificate

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def dask(folder, *arguments):
    folder.mkdir()
    command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK]
    environment = with_tests() | {"DASK_TEMPORARY_DIRECTORY": str(folder)}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.workers, file = folder, stack, [], folder / "scheduler.json"
        self.scheduler = stack.enter_context(
            dask(folder / "scheduler", "scheduler", "--port", 0, "--scheduler-file", file)
        )

        def address():
            with suppress(FileNotFoundError, ValueError):
                return json.loads(file.read_text())["address"]

        self.address = until(address)

    def add_workers(self, count):
        folders = [self.folder / f"worker-{len(self.workers) + i}" for i in range(count)]
        for folder in folders:
            options = "--no-nanny", "--nthreads", 1
            self.workers.append(self.stack.enter_context(dask(folder, "worker", self.address, *options)))
        until(lambda: all("Registered to" in (folder / "log").read_text() for folder in folders))

    def kill_a_worker_at_work(self):
        """A worker starts its fork server within its first task, which then waits for libraries to load."""
        worker = until(lambda: next(filter(descendants, self.workers), None))
        family = descendants(worker)
        worker.kill()
        return family


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack)


def test_a_campaign_outlives_a_worker_and_resumes_without_its_scheduler(cluster, tmp_path):
    listing, out = write_list(tmp_path, HOLDS, FAILS, EXTERNAL, f"{HARD},0.2", HOLDS), tmp_path / "out"
    listing.write_text(listing.read_text() + "hard.vnnlib.txt,hard.vnnlib\n")
    listing.with_name("hard.vnnlib.txt").write_text("not a model")
    arguments = "run", listing, "--out", out, "--scheduler", cluster.address
    cluster.add_workers(2)
    with started(*arguments) as campaign:
        family = cluster.kill_a_worker_at_work()
        assert campaign.poll() is None
        said = campaign.communicate()[0]
    assert said.startswith("3 unsat, 1 sat, 1 timed-out, 1 error\n")
    assert ": models/hard.vnnlib.txt: " in said
    assert audited(out) == ["unsat", "sat", "unsat", "timed-out", "unsat", "error"]
    until(lambda: not any(map(alive, family)))

    write_list(tmp_path, HARD)
    (worker,) = (each for each in cluster.workers if each.poll() is None)
    with started(*arguments) as campaign:
        family = busy(worker)
    until(lambda: not any(map(alive, family[1:])))  # the search ends with its client
    with started(*arguments) as campaign:
        family = busy(worker)
        cluster.scheduler.kill()
        said = campaign.communicate()[1]
    assert said.endswith(f"crownproof: {cluster.address}: the connection to the scheduler was lost\n")
    assert campaign.returncode == 2
    assert audited(out) == ["unsat", "sat", "unsat", "pending", "unsat", "error"]
    until(lambda: not any(map(alive, family[1:])))


def same_as_the_checker(capsys, arguments, *options):
    status, said = checker.main([*map(str, arguments), "--jobs", "1"]), capsys.readouterr().out
    assert (cli.main(["check", *map(str, arguments), *options]), capsys.readouterr().out) == (status, said)
    return status


def test_shards_outlive_a_worker_and_refuse_a_tampered_proof(cluster, digits_proof, tmp_path, capsys):
    proof, model, query = digits_proof
    files, options = ["--network", model, "--query", query], ["--scheduler", cluster.address, "--shards", "5"]
    cluster.add_workers(2)
    with started("check", proof, *files, *options) as check:
        cluster.kill_a_worker_at_work()
        assert check.poll() is None
        said = check.communicate()[0]
    assert checker.main(list(map(str, [proof, *files, "--jobs", 1]))) == check.returncode == 0
    assert said == capsys.readouterr().out

    document = json.loads(proof.read_text())
    document["steps"][-1] = {"step": "empty", "layer": 0, "index": 0}
    (tampered := tmp_path / "tampered.json").write_text(json.dumps(document))
    assert same_as_the_checker(capsys, [tampered, *files, "--json"], *options) == 1
    with pytest.raises(InvalidCertificate, match=r"rule empty\.crossed"):
        crownproof.check_in_shards(tampered, network=model, query=query, scheduler=cluster.address)


@pytest.mark.parametrize(
    ("extra", "status"), [(["--json"], 0), (["--expect", "sat"], 1), (["--query", __file__], 2)]
)
def test_shards_on_local_processes(digits_proof, capsys, extra, status):
    proof, model, query = digits_proof
    arguments = [proof, "--network", model, *([] if "--query" in extra else ["--query", query]), *extra]
    assert same_as_the_checker(capsys, arguments, "--shards", "3") == status


def test_files_travel_in_pieces_to_a_worker_that_comes_late(cluster, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(cluster_module, "PIECE_BYTES", 2**12)
    (tmp_path / "main").touch()
    (tmp_path / "beside").write_bytes(data := bytes(range(251)) * 50)
    tasks = [Task(copy_beside, [Input(tmp_path / "main", ("beside",))]), Task(die, ())]
    with open_executor("campaigns", None, cluster.address) as executor:
        events = executor.run(tasks, tmp_path)
        assert next(events) is None
        assert "has no workers" in caplog.text
        cluster.add_workers(1)
        found = {done.index: (done.value, done.output.read_bytes()) for done in events if done}
        monkeypatch.setattr(cluster_module, "__version__", "0.0")
        (other,) = filter(None, executor.run(tasks[:1], tmp_path))
    assert found[0][0].is_relative_to(tmp_path / "worker-0")
    assert (found[0][1], found[0][0].exists()) == (data, False)
    assert "signal 9" in str(found[1][0])
    assert "not 0.0" in str(other.value)


def test_a_scheduler_that_has_gone_is_an_error(cluster, tmp_path):
    cluster.scheduler.kill()
    cluster.scheduler.wait()
    with (
        cluster_module.dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}),
        pytest.raises(InputError, match="cannot reach a Dask scheduler"),
    ):
        crownproof.run(write_list(tmp_path, HOLDS), out=tmp_path / "out", scheduler=cluster.address)
    assert audited(tmp_path / "out") == ["pending"]
