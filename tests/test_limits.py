"""Input beyond each limit is refused quickly and clearly, by a process with little memory and time."""

import gzip
import json
import os
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from onnx.helper import make_node

from builders import save_model, save_query
from crownproof_check import limits
from crownproof_check.files import digest
from crownproof_check.problem import read_problem
from test_bad_input import BOX, Files

CAPPED_CHECKER = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
from crownproof_check import cli, limits
vars(limits).update(json.loads(sys.argv[1]))
sys.exit(cli.main(sys.argv[2:]))
"""


class CappedFiles(Files):
    def capped(self, **lowered):
        command = [sys.executable, "-c", CAPPED_CHECKER, json.dumps(lowered), *self.arguments()]
        return subprocess.run(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}, timeout=120).returncode

    def refused_under_caps(self, culprit, message, **lowered):
        self.refused(culprit, message, lambda _: self.capped(**lowered))

    def write_certificate(self, **fields):
        header = {"format": "crownproof", "version": 1, "claim": "unsat", "steps": []}
        digests = {"network": digest(self.model.read_bytes()), "query": digest(self.query.read_bytes())}
        self.certificate.write_text(json.dumps(header | digests | fields))

    def invalid(self, status, message):
        out, err = self.capfd.readouterr()
        assert (status, err) == (1, "")
        assert re.fullmatch(rf"invalid\n.*{message}.*\n", out), out


@pytest.fixture
def files(tmp_path, capfd):
    return CappedFiles(tmp_path, capfd)


@pytest.fixture(scope="module")
def bomb():
    """4 GiB of spaces, in gzip members of 16 MiB."""
    return gzip.compress(b" " * 2**24) * 2**8


@pytest.mark.parametrize(("role", "limit"), [("model", "MODEL_BYTES"), ("query", "QUERY_BYTES")])
def test_gzip_bomb(files, bomb, role, limit):
    (path := getattr(files, role)).write_bytes(bomb)
    files.refused_under_caps(path, "limit of 8,388,608 bytes", **{limit: 2**23})


def test_gzip_bomb_as_certificate(files, bomb):
    files.certificate.write_bytes(bomb)
    files.invalid(files.capped(CERTIFICATE_BYTES=2**23), "rule format: .*limit of 8,388,608 bytes")


@pytest.mark.parametrize(("role", "limit"), [("model", "MODEL_BYTES"), ("query", "QUERY_BYTES")])
def test_huge_plain_file(files, role, limit):
    os.truncate(path := getattr(files, role), getattr(limits, limit) + 1)
    files.refused_under_caps(path, f"limit of {getattr(limits, limit):,} bytes")


def test_huge_weight_file(files):
    (weights := files.model.with_name("weights.bin")).write_bytes(files.move_weights("weights.bin"))
    os.truncate(weights, limits.MODEL_BYTES + 1)
    files.refused_under_caps(files.model, "'weights.bin' is too large")


def node(operator, *inputs, **attributes):
    return make_node(operator, inputs, ["y"], **attributes)


def ones(*shape):
    return np.ones(shape, np.float32)


WIDE = 2**15
HUGE_TENSORS = {
    "input": (node("Relu", "x"), [1, limits.TENSOR_ENTRIES + 1], None),
    "input whose size wraps around": (node("Relu", "x"), [2**32, 2**32], None),
    "pads": (node("Conv", "x", "w", pads=[2**40] * 4), [1, 1, 2, 2], ones(1, 1, 1, 1)),
    "dilations": (node("Conv", "x", "w", dilations=[2**62], auto_pad="SAME_UPPER"), [1, 1, 2], ones(1, 1, 3)),
    "windows": (node("Conv", "x", "w"), [1, 1, 2 * WIDE], ones(1, 1, WIDE)),
    "filters": (node("Conv", "x", "w"), [1, 1, WIDE], ones(WIDE, 1, 1)),
    "broadcast sum": (node("Add", "x", "w"), [1, WIDE], ones(WIDE, 1)),
    "broadcast product": (node("Mul", "x", "w"), [1, WIDE], ones(WIDE, 1)),
    "outer product": (node("MatMul", "w", "x"), [1, WIDE], ones(WIDE, 1)),
    "broadcast batch": (node("MatMul", "x", "w"), [1, WIDE, 1, 1], ones(WIDE, 1, 1, 1)),
}


@pytest.mark.parametrize("name", HUGE_TENSORS)
def test_huge_tensor(files, name):
    culprit, shape, weights = HUGE_TENSORS[name]
    save_model(files.model, [culprit], {"x": shape}, {} if weights is None else {"w": weights})
    files.refused_under_caps(
        files.model, f"(input 'x'|node 0 .*): .*limit of {limits.TENSOR_ENTRIES:,} entries"
    )


@pytest.mark.parametrize(
    ("culprit", "shape", "cause"),
    [
        (node("Relu", "x"), [1] * 64 + [2], "over 64 axes"),
        (node("Add", "x", "x"), [1] * 32 + [2], "32 dimensions"),
        (node("Resize", "x", "", "s"), [2], "65,536 for resizing"),
    ],
)
def test_huge_axes(files, culprit, shape, cause):
    save_model(files.model, [culprit], {"x": shape}, {"s": np.float32([2**26])})
    files.refused(files.model, f"(input 'x'|node 0 .*): .*{cause}")


def chain(operator, second=None):
    """v1 = operator(v0, second or v0), and so on up to v256."""
    return [make_node(operator, [f"v{i}", second or f"v{i}"], [f"v{i + 1}"]) for i in range(256)]


@pytest.mark.parametrize("width", [2, 4096])
def test_repeated_doubling(files, width):
    save_model(files.model, chain("Add"), {"v0": [1, width]}, {}, ["v256"])
    files.refused_under_caps(files.model, rf"node \d+ \(Add\): .*{limits.TERMS:,} terms")


@pytest.mark.parametrize("base", [3, 1 / 3, 0.5])
def test_repeated_squaring(files, base):
    save_model(files.model, chain("Mul"), {"x": [1, 2]}, {"v0": np.float32([base])}, ["v256"])
    files.refused_under_caps(files.model, rf"node \d+ \(Mul\): .*{limits.CONSTANT_BITS:,} bits")


@pytest.mark.parametrize("factor", [5e-324, 1e308])
def test_repeated_scaling(files, factor):
    save_model(files.model, chain("Mul", "c"), {"v0": [1, 2]}, {"c": np.float64([factor])}, ["v256"])
    files.refused_under_caps(files.model, rf"node \d+ \(Mul\): .*{limits.CONSTANT_BITS:,} bits")


def test_more_inputs_than_a_query_could_bound(files):
    save_model(files.model, [node("Relu", "x")], {"x": [1, limits.TENSOR_ENTRIES]}, {})
    files.refused_under_caps(files.query, "inputs cannot all be bounded")


def test_a_long_sum_in_float32_does_not_keep_its_parts(tmp_path):
    model = save_model(tmp_path / "m.onnx", [node("Relu", "x")], {"x": [1]}, {})
    query = save_query(tmp_path / "q.vnnlib", [(0, 1)], 1, f"(<= (+ {'X_0 ' * 1500}) 0)")
    tracemalloc.start()
    read_problem(query, model, "float32")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1500**2 * 4  # what the parts' lists of terms alone would take


def nested(depth):
    """A formula that brings its assertion to this depth."""
    return "(or " * (depth - 2) + "(<= Y_0 0)" + ")" * (depth - 2)


def compared(number):
    return f"(<= Y_0 {number})"


EDGES = {
    "nesting": (nested, limits.NESTING, 10**6, f"deeper than {limits.NESTING}"),
    "digits": (lambda n: compared("7" * n), limits.LITERAL_DIGITS, 10**7, f"{limits.LITERAL_DIGITS} digits"),
    "exponent": (lambda n: compared(f"1e{n}"), 9999, 10**18, "exponent"),
    "negative exponent": (lambda n: compared(f"1e-{n}"), 9999, 10**18, "exponent"),
}


@pytest.mark.parametrize("name", EDGES)
def test_query_at_just_over_and_far_over_a_limit(files, name):
    formula, limit, far, message = EDGES[name]
    save_query(files.query, BOX, 1, formula(limit))
    files.invalid(files.check(), "rule format")
    save_query(files.query, BOX, 1, formula(limit + 1))
    files.refused(files.query, f"line 8: .*{message}")
    save_query(files.query, BOX, 1, formula(far))
    files.refused_under_caps(files.query, f"line 8: .*{message}")


GROWING = {
    "product": f"(*{' 1e9999' * 20_000})",
    "sum of fractions": f"(+ {' '.join(f'(/ 1 (+ 1e9999 {n}))' for n in range(5000))})",
}


@pytest.mark.parametrize("name", GROWING)
def test_arithmetic_on_many_huge_numbers(files, name):
    save_query(files.query, BOX, 1, compared(GROWING[name]))
    files.refused_under_caps(files.query, f"line 8: .*{limits.CONSTANT_BITS:,} bits")


def test_long_step(files, monkeypatch):
    monkeypatch.setattr(limits, "STEP_BYTES", 1000)
    files.write_certificate(steps=[{"step": "leaf", "mu": {"at": list(range(500)), "values": [1] * 500}}])
    files.invalid(files.check(), "step 0, rule format: .*size limit")


def test_long_number(files):
    for digits, message in ((0, "rule point.input"), (1, f"rule format: .*{limits.FRACTION_DIGITS}")):
        files.write_certificate(point={"values": ["7" * (limits.FRACTION_DIGITS + digits), 0]})
        files.invalid(files.capped(), message)


@pytest.mark.parametrize(
    ("step", "field"),
    [({"step": "interval", "layer": 1}, "grid"), ({"step": "split", "layer": 0, "index": 0}, "scale")],
)
def test_huge_exponent(files, step, field):
    def write(exponent):
        files.write_certificate(steps=[{"step": "interval", "layer": 0}, step | {field: exponent}])

    write(limits.EXPONENT)
    files.invalid(files.check(), "rule tree.short")
    for exponent, run in ((limits.EXPONENT + 1, files.check), (2**50, files.capped)):
        write(exponent)
        files.invalid(run(), f"step 1, rule format: .*{limits.EXPONENT}.*{field}")


def test_deeply_nested_certificate(files):
    files.write_certificate(steps="nest")
    files.certificate.write_text(files.certificate.read_text().replace('"nest"', "[" * 10**6 + "]" * 10**6))
    files.invalid(files.capped(), "rule format")
