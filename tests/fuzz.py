"""Coverage-guided fuzzing of the checker: `python tests/fuzz.py {query,certificate} --seconds N`.

The command needs atheris. The targets do not: each takes bytes, and raises only on a finding.
"""

import argparse
import functools
import json
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

from builders import save_mlp, save_query

BOX = [(0, 2), (0, 2)]


def save_network(folder):
    """The specification's example. On BOX its least output is -7, at (2, 1/2)."""
    return save_mlp(folder / "model.onnx", ([[1, 1], [-1, 2]], [1, 1]), ([[-2, 2]], [0]))


class QueryTarget:
    """The query reader returns a query or raises InputError."""

    words = (
        "(", ")", "(assert ", "(declare-const ", " Real)", "(and ", "(or ", "(not ", "(<= ", "(>= ", "(< ",
        "(> ", "(= ", "(+ ", "(- ", "(* ", "(/ ", " X_0", " X_1", " X_2", " Y_0", " 0", " -1.5", "e-9",
        "E+9999", ";", "\r\n", "\ufeff", "(vnnlib-version ", "(declare-network ", "version https://git-lfs",
    )  # fmt: skip

    def __init__(self, folder):
        from crownproof_check.onnx_reader import read_network

        self.file, self.network = folder / "fuzzed.vnnlib", read_network(save_network(folder))
        self.seeds = [
            save_query(self.file, box, 1, *assertions).read_bytes()
            for box, *assertions in (
                (BOX, "(<= Y_0 -7)"),
                (BOX, "(or (and (< Y_0 1e-3) (> X_0 .5)) (= Y_0 X_1 2.))"),
                (BOX, "(>= (+ (* 2 X_0) (- X_1) (/ Y_0 3)) (- 1.5E+2 X_0 (* X_1 -4))) ; note\r\n"),
                ([None, (0, 1)], "(or (<= 0 X_0 1) (and (<= 2 X_0) (or (< X_0 3) (= X_0 4))))"),
            )
        ]

    def __call__(self, data):
        from crownproof_check.errors import InputError
        from crownproof_check.vnnlib import read_query

        self.file.write_bytes(data)
        with suppress(InputError):
            read_query(self.file, self.network)

    def mutate(self, data, rng):
        """Copy one run of tokens over another."""
        tokens = re.findall(rb"[()]|[^()\s]+|\s+", data)
        source, place = rng.randint(0, len(tokens)), rng.randint(0, len(tokens))
        tokens[place : place + rng.randint(0, 2)] = tokens[source : source + rng.randint(0, 12)]
        return b"".join(tokens)


def _sparse(entries, **more):
    return {"at": list(entries), "values": list(entries.values()), **more}


def _proofs():
    """Steps for y < -7 or (x0 >= 3 and y > 100), whose atoms are 4, 5 and 6. They use every kind."""
    boxes = [{"step": "interval", "layer": layer} for layer in range(3)]
    cases, split = {"step": "cases", "disjunction": 0}, {"step": "split", "layer": 1, "index": 1}
    weights = {"mu": _sparse({4: 1}), "beta": _sparse({0: 1})}
    leaf, ray = {"step": "leaf", **weights}, {"step": "ray", "mu": _sparse({5: 1}), "grid": 8}
    hinted = leaf | {"alpha": {"1": _sparse({0: 1}, scale=1)}, "lambda": {"2": _sparse({0: "2/2"})}}
    lemma = {
        "step": "lemma", "layer": 1, "grid": 12, "lower": _sparse({0: 1, 1: -3}, scale=1),
        "upper": _sparse({0: "11/2"}, by=[{"mu": _sparse({1: 0})}]),
    }  # fmt: skip
    cut = {"step": "split", "layer": 0, "index": 0, "value": -1, "scale": 1}
    empty = {"step": "empty", "layer": 0, "index": 0}
    deeper = leaf | {"beta": _sparse({1: 1})}
    plane = {"step": "cut", "name": 1, "a": {"1": _sparse({1: 1})}, "phase": {"1": _sparse({1: -5})}}
    conflict = {"step": "conflict", "name": 0, "phases": [[1, 1, True]]}
    by_plane = {"step": "leaf", "gamma": _sparse({1: 1}), "lambda": {"1": _sparse({1: 0})}}
    by_conflict = {"step": "leaf", "gamma": _sparse({0: 1, 1: 0})}
    return [
        [*boxes, plane, by_plane, cases, conflict, leaf, split, leaf, by_conflict, ray],
        [*boxes, cases, split, leaf, leaf, ray],
        [*(box | {"grid": 16} for box in boxes), lemma, cases, split, hinted, leaf, boxes[0], empty],
        [cases, *boxes, cut, empty, split, deeper, deeper, boxes[0], ray],
    ]


class CertificateTarget:
    """The checker raises InvalidCertificate, for each claim is put to a query on which it is false.

    The two queries differ only in `<` against `<=`, so each seed is valid for the other one.
    """

    words = tuple(
        f'"{word}"'
        for word in (
            "step", "interval", "lemma", "split", "cases", "leaf", "ray", "empty", "layer", "grid", "index",
            "value", "scale", "disjunction", "lower", "upper", "by", "at", "values", "mu", "beta", "alpha",
            "lambda", "point", "external", "steps", "sat", "unsat", "1/3", "cut", "conflict", "name", "z",
            "a", "phase", "phases", "gamma",
        )
    )  # fmt: skip
    values = (
        -1, 0, 1, 2, 3, 4, 5, 6, 7, 31, 62, 63, 64, 1200, 2**31, 2**53 - 1, 1 - 2**53, 2**53, 0.5, None,
        "0", "-7", "1/3", "-1/3", f"1/{10**30}", str(2**63), str(10**400), "}", "leaf", "ray", [], {},
    )  # fmt: skip

    def __init__(self, folder):
        from crownproof_check.files import digest

        self.file, self.network = folder / "fuzzed.json", save_network(folder)
        self.true_of = {
            claim: save_query(folder / claim, BOX, 1, f"(or ({less} Y_0 -7) (and (>= X_0 3) (> Y_0 100)))")
            for claim, less in (("sat", "<="), ("unsat", "<"))
        }
        self.false_of = {"sat": self.true_of["unsat"], "unsat": self.true_of["sat"]}
        self.documents = [
            {
                "format": "crownproof", "version": 1, "claim": claim,
                "network": digest(self.network.read_bytes()),
                "query": digest(self.false_of[claim].read_bytes()),
                "point": {"values": [2, "1/2"]}, "steps": steps,
            }
            for claim, steps in (("sat", []), *(("unsat", steps) for steps in _proofs()))
        ]  # fmt: skip
        self.seeds = [json.dumps(document).encode() for document in self.documents]

    def __call__(self, data):
        from crownproof_check.check import check
        from crownproof_check.errors import InputError, InvalidCertificate

        claim = "sat" if b'"sat"' in data else "unsat"
        self.file.write_bytes(data)
        pointer = data.startswith(b"version https://git-lfs")
        with suppress(InputError if pointer else InvalidCertificate):
            check(self.file, network=self.network, query=self.false_of[claim], expect=claim)
            raise AssertionError(f"a false claim of {claim} was accepted")

    def mutate(self, data, rng):
        """Change, drop or insert one part of the JSON, which thus stays JSON."""
        try:
            document = json.loads(data)
            places = list(_places(document))
        except (ValueError, RecursionError):
            return data
        if not places:
            return data
        (parent, key), (donor, donor_key) = rng.choice(places), rng.choice(places)
        graft = json.loads(json.dumps(donor[donor_key]))
        match rng.randrange(6):
            case 0:
                del parent[key]
            case 1:
                parent[key] = graft
            case 2 if isinstance(parent, list):
                parent.insert(key, graft)
            case 2:
                parent[str(donor_key)] = graft
            case _:
                parent[key] = rng.choice(self.values)
        return json.dumps(document).encode()


def _places(value):
    """(container, key) for each part of a JSON value, except for the fields that name the files."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            if key not in ("format", "version", "network", "query"):
                yield value, key
                yield from _places(value[key])


TARGETS = {"query": QueryTarget, "certificate": CertificateTarget}


def fuzz(name, folder, seconds):
    """Run libFuzzer in this process, until the time is up or there is a finding."""
    import atheris

    with atheris.instrument_imports(include=["crownproof_check"]):
        from crownproof_check import check

    for reader in ("read_network", "read_query"):  # the certificate target's two files never change
        mock.patch.object(check, reader, functools.cache(getattr(check, reader))).start()
    target, corpus, dictionary = TARGETS[name](folder), folder / "corpus", folder / "dictionary"
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(target.seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in target.words)
    dictionary.write_text("".join(f'"{word}"\n' for word in escaped))

    def mutate(data, size, seed):
        rng = random.Random(seed)
        return target.mutate(data, rng)[:size] if rng.random() < 0.5 else atheris.Mutate(data, size)

    options = {
        "dict": dictionary, "max_total_time": seconds, "max_len": 4096, "timeout": 60,
        "artifact_prefix": f"{folder}/finding-", "print_final_stats": 1,
    }  # fmt: skip
    flags = [f"-{option}={value}" for option, value in options.items()]
    atheris.Setup([sys.argv[0], str(corpus), *flags], target.__call__, custom_mutator=mutate)
    atheris.Fuzz()


def supervise(name, seconds):
    """Fuzz for this long, starting again after each finding. Returns the exit status."""
    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{name}-"))
    print(f"corpus, log and findings: {folder}", flush=True)
    start, failures = time.monotonic(), 0
    with (folder / "log").open("w") as log:
        while (left := round(start + seconds - time.monotonic())) > 0:
            command = [sys.executable, __file__, name, f"--seconds={left}", f"--worker={folder}"]
            if subprocess.run(command, stdout=log, stderr=log).returncode:
                failures += 1
                if not any(folder.glob("finding-*")):
                    sys.exit(f"the fuzzer did not start; see {log.name}")
    text = (folder / "log").read_text(errors="replace")
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    summary = {
        "target": name,
        "executions": sum(map(int, re.findall(r"number_of_executed_units: (\d+)", text))),
        "edges": max(map(int, re.findall(r" cov: (\d+)", text)), default=0),
        "features": max(map(int, re.findall(r" ft: (\d+)", text)), default=0),
        "seconds": round(time.monotonic() - start),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime),
        "findings": failures,
    }
    print(json.dumps(summary))
    return int(failures > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=1800, metavar="N")
    parser.add_argument("--worker", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        fuzz(args.target, args.worker, args.seconds)
    sys.exit(supervise(args.target, args.seconds))
