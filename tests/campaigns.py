"""What the tests of campaigns share. The tasks are here so that other processes can import them."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from builders import save_hard_problem
from crownproof_check.bundle import audit_bundle

ROOT = Path(__file__).parent.parent
HOLDS, FAILS = "model.onnx,below_minimum.vnnlib", "model.onnx,at_minimum.vnnlib"
HARD, EXTERNAL = "hard.onnx,hard.vnnlib", "external.onnx,external-above-2.vnnlib"
VACUOUS = "abs.onnx,abs-crossed-box.vnnlib"


def with_tests():
    """An environment in which this module can be imported."""
    paths = filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")])
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


def write_list(parent, *rows):
    """The list, in a folder that has the files of all the rows above."""
    folder = parent / "problems"
    if not folder.exists():
        shutil.copytree(ROOT / "examples/two_neurons", folder)
        save_hard_problem(folder)
        for name in [*EXTERNAL.split(","), "external.weights", *VACUOUS.split(",")]:
            shutil.copy(ROOT / "certs/problems" / name, folder)
    (folder / "list.csv").write_text("".join(f"{row}\n" for row in rows))
    return folder / "list.csv"


def audited(folder, unlisted=("results.csv",)):
    """Each entry's status. The bundle must be valid, and hold no other files unless `unlisted` is None."""
    audit = audit_bundle(folder)
    assert audit.valid, str(audit)
    if unlisted is not None:
        assert (audit.unlisted, list(folder.rglob(".*"))) == (list(unlisted), [])
    return [outcome.status for outcome in audit.outcomes]


@contextmanager
def started(*arguments):
    """The command, under way."""
    command, pipe = [sys.executable, "-m", "crownproof", *map(str, arguments)], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, process_group=0) as process:
        try:
            yield process
        finally:
            process.kill()


def until(condition):
    """The limit is only there so that a failure ends."""
    end = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < end
        time.sleep(0.02)
    return value


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def busy(process):
    """Wait for a fork server, a guard, a search and a checker, and return them."""
    return until(lambda: len(found := list(filter(alive, descendants(process)))) == 4 and found)


def copy_beside(place):
    place.output.write_bytes(place.inputs[0].with_name("beside").read_bytes())
    return place.inputs[0]


def die(place):
    os.kill(os.getpid(), 9)


def fail(place):
    return 1 / 0


def hang(note, place):
    """In a way that no signal handler or thread could end, and with a child that does the same."""
    if child := os.fork():
        note.write_text(f"{os.getpid()} {child}")
    return sum(range(10**12))
