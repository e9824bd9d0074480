"""Checks a certificate's claim about a model and a query."""

import gc
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from flint import fmpq
from msgspec import Raw

from .certificate import Certificate, Numbers, decode_steps, read_certificate
from .duties import OBSERVER
from .errors import InvalidCertificate
from .exact import Exact, rationals_only
from .network import Network
from .onnx_reader import read_network
from .query import Query
from .receipt import Receipt, describe_atom, make_receipt
from .rules import Rules
from .tree import check_share
from .vnnlib import read_query
from .workers import run_all

File = str | PathLike[str]


def check(
    certificate: File, *, network: File, query: File,
    expect: str | None = None, jobs: int = 1, reference: bool = False,
) -> Receipt:  # fmt: skip
    """Return a receipt if the certificate proves its claim about these files.

    Raises `InvalidCertificate` if it does not, and `InputError` if a file cannot be used.
    `reference` computes with FLINT rationals alone: the same numbers, more slowly.
    """
    if jobs < 1:
        raise ValueError("jobs must be at least 1")
    with rationals_only(reference), cheap_memory():
        model = read_network(Path(network))
        question = read_query(Path(query), model)
        if Path(certificate).is_fifo():  # the prover may still be at work
            model.warm_up()
        proof = read_certificate(Path(certificate))
        return check_certificate(proof, model, question, expect, range(jobs), jobs, reference)


def check_certificate(
    proof: Certificate[Raw], model: Network, question: Query, expect: str | None,
    shares: range, count: int, reference: bool,
) -> Receipt:  # fmt: skip
    """The steps are dealt into `count` shares, and each of `shares` gets a process. A verdict takes all."""
    for role, named, actual in (
        ("model", proof.network, model.digest),
        ("weight files", proof.external, model.external),
        ("query", proof.query, question.digest),
    ):
        if named != actual:
            raise InvalidCertificate("digest", f"the certificate is for {role} {named}, not {actual}")
    if expect not in (None, proof.claim):
        raise InvalidCertificate("expect", f"the certificate claims {proof.claim}, not {expect}")

    if proof.claim == "sat":
        if proof.point is None or any(decode_steps(proof.steps)):
            raise InvalidCertificate("format", "a `sat` certificate has a point, and no steps")
        check_witness(model, question, _inputs(model, proof.point))
        return make_receipt("sat", False, model, question, Counter(), reference)
    if proof.point is not None:
        check_input_point(question, _inputs(model, proof.point))
    vacuous = proof.point is None
    rules = Rules(model, question, vacuous)
    if observer := OBSERVER.get():
        observer.begin(proof, question)
    steps, *_ = run_all(
        lambda job: check_share(rules, decode_steps(proof.steps), shares[job], count), len(shares)
    )
    return make_receipt("unsat", vacuous, model, question, steps, reference)


@contextmanager
def cheap_memory() -> Iterator[None]:
    """Spares the page faults of fresh arrays, and the search for cycles, of which the rules make none."""
    bytes(2**25 - 2**13)  # once glibc has freed a block this large, it keeps smaller ones for reuse
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def check_witness(network: Network, query: Query, point: Exact) -> list[fmpq]:
    """Confirm that the point satisfies the query, and return the network's outputs there."""
    values = {0: point.rationals(), network.output: network.evaluate(point).rationals()}
    if not query.holds(lambda atom: atom.holds(values)):
        broken = [
            query.atoms[atom] for atom in sorted(query.root.atoms) if not query.atoms[atom].holds(values)
        ]
        detail = f"the point breaks {describe_atom(broken[0])}" if broken else "the point meets no disjunct"
        raise InvalidCertificate("point.witness", detail)
    return values[network.output]


def check_input_point(query: Query, point: Exact) -> None:
    """Confirm that the point satisfies the query if atoms on the outputs are taken as true."""
    values = {0: point.rationals()}
    if not query.holds(lambda atom: not atom.on_inputs or atom.holds(values)):
        raise InvalidCertificate("point.input", "the point is not in the query's input set")


def _inputs(network: Network, point: Numbers) -> Exact:
    if len(point.values) != network.layers[0].size:
        detail = f"the point has {len(point.values)} entries, not {network.layers[0].size}"
        raise InvalidCertificate("point.size", detail)
    return point.exact()
