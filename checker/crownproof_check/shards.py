"""Checks one certificate in shards, which may run on other machines. Only `join_shards` gives a verdict."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from . import files
from .certificate import Certificate, decode, read_document
from .check import File, cheap_memory, check_certificate
from .errors import InvalidCertificate
from .onnx_reader import read_network
from .receipt import Receipt
from .vnnlib import read_query


class Shard(msgspec.Struct, frozen=True):
    """Share `index` of `count` of this certificate's steps is valid. The receipt is due once all are."""

    certificate: str
    index: int
    count: int
    pending: bytes


def check_shard(certificate: File, *, network: File, query: File, index: int, count: int) -> Shard:
    """Raises what `check` raises."""
    if not 0 <= index < count:
        raise ValueError("a shard's index must be from 0 to count - 1")
    with cheap_memory():
        model, document = read_network(Path(network)), read_document(Path(certificate))
        proof, question = decode(document, Certificate[msgspec.Raw]), read_query(Path(query), model)
        receipt = check_certificate(proof, model, question, None, range(index, index + 1), count, False)
        return Shard(files.digest(document), index, count, msgspec.json.encode(receipt))


def join_shards(shards: Sequence[Shard], certificate: File, *, network: File, query: File) -> Receipt:
    """The receipt, if the shards cover these very files and agree in all else, versions included.

    A shard is taken at its word: the machines that ran them, and the way from there, are trusted.
    """
    digest, model = files.digest(read_document(Path(certificate))), read_network(Path(network))
    if not shards or sorted((each.index, each.count) for each in shards) != [
        (i, len(shards)) for i in range(len(shards))
    ]:
        raise InvalidCertificate("shards", "the shards do not cover the proof, each once")
    receipt = msgspec.json.decode(shards[0].pending, type=Receipt)
    if any((each.certificate, each.pending) != (digest, shards[0].pending) for each in shards):
        raise InvalidCertificate("shards", "a shard checked another certificate, or ran other versions")
    if list(receipt.digests.values()) != [
        model.digest,
        *model.external.values(),
        read_query(Path(query), model).digest,
    ]:
        raise InvalidCertificate("digest", "the shards checked another model or query")
    return receipt
