"""Mutation testing of the checker's rules and arithmetic: python tests/mutation.py [WORD ...]

Each mutant is one small change to a temporary copy of the checker. It is killed if a test then fails.
Mutants listed in equivalent_mutants.toml are not run. The exit status is 1 if any other survives, or
if that file lists one that no longer exists. With WORDs, only mutants whose name has one are run:
`statistics.` selects the rules of statistical records.
Of a receipt's wording, only the numbers that are rounded up or down are mutated.
"""

import argparse
import ast
import contextlib
import copy
import importlib.util
import os
import py_compile
import resource
import shutil
import signal
import sys
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ARITHMETIC = ["exact.py", "network.py"]
MODULES = [*ARITHMETIC, "inequality.py", "rules.py", "duties.py", "context.py", "tree.py", "check.py"]
MODULES += ["curves.py", "balls.py"]
RECORD_RULES = "conformal scores trajectories scenario validation smoothing noise votes combination tails"
STATISTICS = [f"statistics/{name}.py" for name in f"{RECORD_RULES} guarantee evidence records check".split()]
LIBRARIES = ["flint", "hypothesis.strategies", "jsonschema", "mpmath", "msgspec", "numpy", "onnx", "pytest"]
SLOWER_TESTS = [
    "test_corpus.py::test_the_checker",
    "test_naive_agreement.py::test_the_tightest_lemma_is_the_same",
    "test_curved_agreement.py",
    "test_representations.py::test_a_bound_does_not_depend_on_its_batch",
    "test_representations.py::test_leaving_out_dead_and_linear_variables_changes_no_bound",
]
CPU_SECONDS, STATISTICS_SECONDS, MEMORY_BYTES = 90, 10, 2**32
TRIED = Path("tried.txt")  # in the copy: the entry at which each run of the corpus stopped

OPERATORS = {
    ast.Add: [ast.Sub], ast.Sub: [ast.Add], ast.Mult: [ast.Add], ast.Div: [ast.Mult], ast.Pow: [ast.Mult],
    ast.FloorDiv: [ast.Mult], ast.Mod: [ast.FloorDiv], ast.LShift: [ast.RShift], ast.RShift: [ast.LShift],
    ast.BitAnd: [ast.BitOr], ast.BitOr: [ast.BitAnd], ast.BitXor: [ast.BitOr],
    ast.And: [ast.Or], ast.Or: [ast.And],
    ast.Lt: [ast.LtE, ast.GtE], ast.LtE: [ast.Lt, ast.Gt], ast.Gt: [ast.GtE, ast.LtE],
    ast.GtE: [ast.Gt, ast.Lt], ast.Eq: [ast.NotEq], ast.NotEq: [ast.Eq],
    ast.Is: [ast.IsNot], ast.IsNot: [ast.Is], ast.In: [ast.NotIn], ast.NotIn: [ast.In],
}  # fmt: skip
PAIRS = [
    ("min", "max"), ("minimum", "maximum"), ("any", "all"), ("floor", "ceil"), ("lower", "upper"),
    ("low", "high"), ("positive", "negative"), ("above", "below"), ("ZERO", "ONE"), ("reads", "writes"),
    ("up", "down"),
]  # fmt: skip
OPPOSITE = dict(PAIRS) | {second: first for first, second in PAIRS}
DROPPED_FUNCTIONS, DROPPED_METHODS = {"abs", "unit", "reversed", "_narrow"}, {"relu", "floor", "ceil"}
# The statistical rules' variables and functions that hold only the text of a receipt, or of a refusal.
WORDING = {
    "guarantees", "random", "assumptions", "computed", "data", "among", "of", "how", "why", "side", "read",
    "weights", "summands", "requirement", "FORMULAS", "ROLES", "describe", "randomness", "_form", "_vector",
    "__str__", "scale", "word",
}  # fmt: skip
ROUNDED = {"up", "down", "chance", "_confidence_anyway"}


def changed(node, **fields):
    node = copy.copy(node)
    vars(node).update(fields)
    return node


def variants(node):
    """What may take this node's place."""
    match node:
        case ast.BinOp() | ast.AugAssign() | ast.BoolOp():
            yield from (changed(node, op=other()) for other in OPERATORS.get(type(node.op), []))
            if isinstance(node, ast.BoolOp):
                yield from node.values
            elif isinstance(node.op, ast.Add | ast.Sub | ast.BitAnd) and isinstance(node, ast.BinOp):
                yield node.left
        case ast.Compare(ops=ops):
            for i, op in enumerate(ops):
                yield from (
                    changed(node, ops=[*ops[:i], new(), *ops[i + 1 :]]) for new in OPERATORS[type(op)]
                )
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)):
            yield ast.Constant(0 if value == 1 else value + 1)
        case ast.Name(id=name, ctx=ast.Load()) if name in OPPOSITE:
            yield changed(node, id=OPPOSITE[name])
        case ast.Attribute(attr=name) if name in OPPOSITE:
            yield changed(node, attr=OPPOSITE[name])
        case ast.Call(func=ast.Name(id=name), args=[argument]) if name in DROPPED_FUNCTIONS:
            yield argument
        case ast.Call(func=ast.Attribute(attr=name, value=receiver)) if name in DROPPED_METHODS:
            yield receiver
        case ast.IfExp():
            yield from (node.body, node.orelse)
        case ast.Raise() | ast.Expr(value=ast.Call()) | ast.Assign(targets=[ast.Subscript()]):
            yield ast.Pass()


def inert(node):
    """The parts of a node of the statistical rules that only make text, or set a class's options."""
    match node:
        case ast.Call(func=ast.Name(id="need"), args=[_, _, detail]):
            yield detail
        case ast.Raise(exc=ast.Call() as error):
            yield error
        case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
            yield from (
                value for name, value in zip(names, values, strict=False) if ast.unparse(name) in WORDING
            )
        case ast.Assign(targets=[name]) | ast.AugAssign(target=name) if ast.unparse(name) in WORDING:
            yield node
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=name, attr="append"))):
            yield from [node] * (ast.unparse(name).rpartition(".")[2] in WORDING)
        case ast.ClassDef(keywords=keywords):
            yield from keywords
        case ast.FunctionDef(name=name) if name in WORDING:
            yield node
        case ast.If(test=test, body=body, orelse=[]) if all(each in inert(each) for each in body):
            yield test


def unmutated(module, tree):
    def within(roots):
        return {node for root in roots for node in ast.walk(root)}

    hidden = within(node for node in ast.walk(tree) if isinstance(node, ast.JoinedStr))
    if module not in STATISTICS:
        return hidden
    hidden |= within(text for node in ast.walk(tree) for text in inert(node))
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    refusals = within(text for call in calls for text in inert(call))
    rounded = [call for call in calls if ast.unparse(call.func) in ROUNDED and call not in refusals]
    return hidden - within(
        part for call in rounded for part in (call.func, *call.args) if not isinstance(part, ast.JoinedStr)
    )


def places(node, scope=()):
    """Each (scope, parent, child, function that replaces the child), leaving out annotations."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        scope = (*scope, node.name)
    for field, value in ast.iter_fields(node):
        if field in ("annotation", "returns", "decorator_list"):
            continue
        holder, keys = (value, range(len(value))) if isinstance(value, list) else (vars(node), [field])
        for key in keys:
            if isinstance(child := holder[key], ast.AST):
                yield scope, node, child, lambda new, holder=holder, key=key: holder.__setitem__(key, new)
                yield from places(child, scope)


def headline(node):
    return ast.unparse(node).strip().partition("\n")[0]


def mutants(module, source):
    """Each (name, tree). A name quotes the code, so it outlasts edits elsewhere. The tree is reused."""
    tree, seen = ast.parse(source), Counter()
    hidden, prefix = unmutated(module, tree), module[:-3].replace("/", ".")
    for scope, parent, child, put in [place for place in places(tree) if place[2] not in hidden]:
        small = isinstance(child, ast.Constant | ast.Name | ast.Attribute)
        before = headline(parent if small else child)
        for variant in variants(child):
            put(variant)
            name = f"{'.'.join([prefix, *scope])}: {before} => {headline(parent if small else variant)}"
            seen[name] += 1
            yield name if seen[name] == 1 else f"{name} #{seen[name]}", tree
        put(child)


def tests_pass(module, quick):
    """The corpus runs first and without pytest, since it kills most mutants within milliseconds."""
    import pytest

    import crownproof_check

    assert Path(crownproof_check.__file__).is_relative_to(Path.cwd())
    if module in STATISTICS:
        corpus = importlib.import_module("test_statistics_corpus")
        files = ["test_statistics_corpus.py::test_records_that_promise_nothing_are_vacuous"]
        files.append("test_statistics_rules.py")
    else:
        corpus = importlib.import_module("test_corpus")
        files = [
            *["test_exact.py"] * (module in ARITHMETIC),
            *["test_curves.py"] * (module == "curves.py"),
            "test_rules.py",
            "test_claims.py",
            *([] if quick else SLOWER_TESTS),
        ]
    topic, tried = Path(module).stem[:8], TRIED.read_text().split()
    killers = {name: number for number, name in enumerate(tried, 1)}

    def promise(row):
        """The latest killers are the likeliest, and then the entries that name the module."""
        return killers.get(row.get("record") or row["certificate"], 0), topic in row.get("record", "")

    for row in sorted([*corpus.VALID, *corpus.INVALID], key=promise, reverse=True):
        TRIED.write_text(" ".join([*tried, row.get("record") or row["certificate"]]))
        assert corpus.ask(corpus.verdict, row) == row["verdict"]
    TRIED.write_text(" ".join(tried))
    options = ["-xq", "--assert=plain", "--tb=no", "-p", "no:cacheprovider"]
    return pytest.main([*options, *(f"tests/{file}" for file in files)]) == 0


def outcome(module, quick):
    """Runs the tests in a forked process, which imports the copy as it now is."""
    if (child := os.fork()) == 0:
        passed = False
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            seconds = STATISTICS_SECONDS if module in STATISTICS else CPU_SECONDS
            resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            passed = tests_pass(module, quick)
        finally:
            os._exit(0 if passed else 1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return {0: "survived", -signal.SIGXCPU: "timed out"}.get(status, "killed")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--quick", action="store_true", help="leave out the slower tests")
    args = parser.parse_args()
    groups = tomllib.loads((ROOT / "tests/equivalent_mutants.toml").read_text())["group"]
    listed = {name for group in groups for name in group["mutants"]}
    for library in LIBRARIES:
        importlib.import_module(library)

    counts, names, start = Counter(), set(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for part in ("checker", "certs", "tests"):
            shutil.copytree(ROOT / part, part, ignore=shutil.ignore_patterns("__pycache__"))
        TRIED.touch()
        package = Path.cwd() / "checker/crownproof_check"
        sys.path[:0] = [str(package.parent), str(Path.cwd() / "tests")]
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        if any(outcome(module, args.quick) != "survived" for module in (ARITHMETIC[0], STATISTICS[0])):
            sys.exit("The tests fail without any mutation.")
        sys.dont_write_bytecode = True
        for module in [*MODULES, *STATISTICS]:
            source = (package / module).read_text()
            Path(importlib.util.cache_from_source(package / module)).unlink(missing_ok=True)
            for name, tree in mutants(module, source):
                names.add(name)
                if not args.words or any(word in name for word in args.words):
                    (package / module).write_text(ast.unparse(tree))
                    result = "equivalent" if name in listed else outcome(module, args.quick)
                    counts[result] += 1
                    if result in ("survived", "timed out"):
                        print(f"{result}: {name}", flush=True)
            (package / module).write_text(source)
            py_compile.compile(package / module)
    for name in sorted(listed - names):
        print(f"listed, but gone: {name}")
    results = ", ".join(f"{counts[key]} {key}" for key in ("killed", "timed out", "equivalent", "survived"))
    print(f"{counts.total()} mutants in {time.monotonic() - start:.0f} s: {results}")
    return 1 if counts["survived"] or listed - names else 0


if __name__ == "__main__":
    sys.exit(main())
