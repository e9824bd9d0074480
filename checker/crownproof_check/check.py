"""Checks a certificate's claim about a model and a query."""

import gc
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flint import fmpq
from msgspec import Raw

from .certificate import Certificate, Numbers, decode_steps, read_certificate
from .duties import OBSERVER
from .errors import InputError, InvalidCertificate
from .exact import Exact, rationals_only
from .network import HALF, Network
from .problem import File as File
from .problem import Models, read_problem
from .query import Query
from .receipt import Receipt, describe_atom, make_receipt
from .rounding import nearest
from .rules import Rules
from .tree import check_share
from .workers import run_all


def check(
    certificate: File, *, network: Models, query: File, arithmetic: str | None = None,
    expect: str | None = None, jobs: int = 1, reference: bool = False,
) -> Receipt:  # fmt: skip
    """Return a receipt if the certificate proves its claim about these files.

    Raises `InvalidCertificate` if it does not, and `InputError` if a file cannot be used.
    `network` is a model, or models by their names in the query. `arithmetic` is by default the query's.
    `reference` computes with FLINT rationals alone: the same numbers, more slowly.
    """
    if jobs < 1:
        raise ValueError("jobs must be at least 1")
    with rationals_only(reference), cheap_memory():
        model, question = read_problem(query, network, arithmetic)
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
        ("further models", proof.others, model.others),
        ("query", proof.query, question.digest),
    ):
        if named != actual:
            raise InvalidCertificate("digest", f"the certificate is for {role} {named}, not {actual}")
    if expect not in (None, proof.claim):
        raise InvalidCertificate("expect", f"the certificate claims {proof.claim}, not {expect}")

    if proof.arithmetic != model.arithmetic:
        detail = f"the certificate is about {proof.arithmetic} arithmetic, not {model.arithmetic}"
        raise InvalidCertificate("arithmetic", f"{detail}; see --arithmetic")
    bounds = [side.exact().rationals() for side in (proof.lower, proof.upper) if side is not None]
    if list(map(len, bounds)) != ([len(question.outputs)] * 2 if proof.claim == "bounds" else []):
        raise InvalidCertificate("bounds.size", "`bounds`, and no other claim, has two for each output")

    if proof.claim == "sat":
        if proof.point is None or any(decode_steps(proof.steps)):
            raise InvalidCertificate("format", "a `sat` certificate has a point, and no steps")
        _, replayed = judge_witness(model, question, _inputs(model, proof.point))
        return make_receipt("sat", False, model, question, Counter(), reference, replayed=replayed)
    if proof.point is not None:
        check_input_point(question, _inputs(model, proof.point))
    question = question.beyond(*bounds) if bounds else question
    vacuous = proof.point is None
    rules = Rules(model, question, vacuous)
    if observer := OBSERVER.get():
        observer.begin(proof, question)
    steps, *_ = run_all(
        lambda job: check_share(rules, decode_steps(proof.steps), shares[job], count), len(shares)
    )
    return make_receipt(proof.claim, vacuous, model, question, steps, reference, bounds=bounds)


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
    """Confirm that the point satisfies the query, and return the last layer there."""
    return judge_witness(network, query, point)[0]


def judge_witness(network: Network, query: Query, point: Exact) -> tuple[list[fmpq], bool]:
    """The last layer, or the middle of its enclosure; and whether one order of summation had to be fixed."""
    _check_type(network, point)
    try:
        return _satisfied(network, query, point, *network.enclose(point)), False
    except InvalidCertificate:
        if network.replay is None:
            raise
    try:
        values = network.replay(point)
    except InputError as error:
        raise InvalidCertificate("point.witness", f"it cannot be run from left to right: {error}") from error
    return _satisfied(network, query, point, values, values), True


def _satisfied(network: Network, query: Query, point: Exact, low: Exact, high: Exact) -> list[fmpq]:
    inputs = point.rationals()
    ends = [{network.output: end.rationals(), 0: inputs} for end in (low, high)]
    if not query.holds(lambda atom: atom.holds(*ends)):
        broken = [query.atoms[n] for n in sorted(query.root.atoms) if not query.atoms[n].holds(*ends)]
        detail = f"breaks {describe_atom(broken[0], query)}" if broken else "meets no disjunct"
        raise InvalidCertificate("point.witness", f"the point {detail}")
    return ((low + high) * HALF).rationals()


def _check_type(network: Network, point: Exact) -> None:
    with suppress(ValueError):
        if network.arithmetic == "real" or nearest(point).rationals() == point.rationals():
            return
    raise InvalidCertificate("point.float32", "an entry of the point is not a float32")


def check_input_point(query: Query, point: Exact) -> None:
    """Confirm that the point satisfies the query if atoms on the outputs are taken as true."""
    values = {0: point.rationals()}
    if not query.holds(lambda atom: not atom.on_inputs or atom.holds(values)):
        raise InvalidCertificate("point.input", "the point is not in the query's input set")


def _inputs(network: Network, point: Numbers) -> Exact:
    if len(point.values) != network.layers[0].size:
        detail = f"the point has {len(point.values)} entries, not {network.layers[0].size}"
        raise InvalidCertificate("point.size", detail)
    _check_type(network, point.exact())
    return point.exact()
