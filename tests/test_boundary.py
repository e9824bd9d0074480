"""The checker stands alone, and no float decides anything in it."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import crownproof

ROOT = Path(__file__).parent.parent
SOURCES = sorted((ROOT / "checker/crownproof_check").rglob("*.py"))
LIBRARIES = {"flint", "google", "msgspec", "numpy", "onnx"}  # google is onnx's protobuf
READS_STORED_FLOATS = {"onnx_reader.py", "operators.py"}


def nodes(source):
    return list(ast.walk(ast.parse(source.read_text())))


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_imports_only_its_libraries(source):
    names = [alias.name for node in nodes(source) if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes(source) if isinstance(node, ast.ImportFrom) and not node.level]
    allowed = LIBRARIES | sys.stdlib_module_names - {"importlib"}
    assert {name.partition(".")[0] for name in names} <= allowed


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_has_no_assert_and_no_float(source):
    assert not any(isinstance(node, ast.Assert) for node in nodes(source))
    if source.name not in READS_STORED_FLOATS:
        assert not any(isinstance(n, ast.Constant) and isinstance(n.value, float) for n in nodes(source))
        words = {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes(source)}
        assert not words & {"float", "float32", "float64"}


def loaded(*arguments):
    script = "import sys, crownproof_check.cli as cli; assert not cli.main(sys.argv[1:]); print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    watched = {"crownproof", "torch", "scipy", "highspy", "z3", "crownproof_check.statistics"}
    return sorted(watched.intersection(run.stdout.splitlines()[-1].split()))


def test_a_proofs_check_loads_no_prover_no_solver_and_no_statistics(digits_proof):
    proof, model, query = digits_proof
    assert loaded(proof, "--network", model, "--query", query, "--jobs", "1") == []


def test_a_records_check_loads_no_prover_and_no_solver(tmp_path):
    (data,) = crownproof.conformal([1, 2, 3], alpha=0.5).save(tmp_path / "record.json")
    assert loaded(tmp_path / "record.json", "--data", data) == ["crownproof_check.statistics"]


def test_a_conformal_threshold_loads_no_torch():
    script = "import sys, crownproof; crownproof.conformal([1], alpha=0.5); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_help_loads_no_torch():
    script = "import sys, crownproof.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_checkers_hashed_pins_are_those_that_are_tested():
    tested, hashed = (
        set(re.findall(r"^\S+==\S+", path.read_text().replace("_", "-"), re.MULTILINE))
        for path in (ROOT / "requirements.txt", ROOT / "checker/requirements.txt")
    )
    assert {pin.partition("=")[0] for pin in hashed} >= {"msgspec", "numpy", "onnx", "python-flint"}
    assert hashed < tested


def test_both_packages_ask_for_the_same_libraries():
    whole, alone = (
        set(tomllib.loads(path.read_text())["project"]["dependencies"])
        for path in (ROOT / "pyproject.toml", ROOT / "checker/pyproject.toml")
    )
    assert alone < whole
    assert {name.partition(">")[0] for name in whole - alone} == {"highspy", "jinja2", "onnxscript", "torch"}
