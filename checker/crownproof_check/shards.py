"""Checks one certificate in shards, which may run on other machines. Only `join_shards` gives a verdict."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from . import files
from .certificate import Certificate, decode, read_document
from .check import File, cheap_memory, check_certificate
from .errors import InvalidCertificate
from .problem import Models, read_problem
from .receipt import Receipt


class Shard(msgspec.Struct, frozen=True):
    """Share `index` of `count` of this certificate's steps is valid. The receipt is due once all are."""

    certificate: str
    index: int
    count: int
    pending: bytes


def check_shard(
    certificate: File, *, network: Models, query: File, index: int, count: int, arithmetic: str | None = None
) -> Shard:
    """Raises what `check` raises."""
    if not 0 <= index < count:
        raise ValueError("a shard's index must be from 0 to count - 1")
    with cheap_memory():
        (model, question), document = (
            read_problem(query, network, arithmetic),
            read_document(Path(certificate)),
        )
        proof = decode(document, Certificate[msgspec.Raw])
        receipt = check_certificate(proof, model, question, None, range(index, index + 1), count, False)
        return Shard(files.digest(document), index, count, msgspec.json.encode(receipt))


def join_shards(
    shards: Sequence[Shard], certificate: File, *, network: Models, query: File, arithmetic: str | None = None
) -> Receipt:
    """The receipt, if the shards cover these very files and agree in all else, versions included.

    A shard is taken at its word: the machines that ran them, and the way from there, are trusted.
    """
    document, (model, question) = read_document(Path(certificate)), read_problem(query, network, arithmetic)
    digest = files.digest(document)
    if not shards or sorted((each.index, each.count) for each in shards) != [
        (i, len(shards)) for i in range(len(shards))
    ]:
        raise InvalidCertificate("shards", "the shards do not cover the proof, each once")
    receipt = msgspec.json.decode(shards[0].pending, type=Receipt)
    if any((each.certificate, each.pending) != (digest, shards[0].pending) for each in shards):
        raise InvalidCertificate("shards", "a shard checked another certificate, or ran other versions")
    if decode(document, Certificate[msgspec.Raw]).arithmetic != model.arithmetic:
        raise InvalidCertificate("arithmetic", "the shards checked a claim about another arithmetic")
    if list(receipt.digests.values()) != [
        model.digest, *model.external.values(), *model.others.values(), question.digest
    ]:  # fmt: skip
        raise InvalidCertificate("digest", "the shards checked another model or query")
    return receipt
