"""Checks one certificate in shards, through an executor."""

from functools import partial
from pathlib import Path

from crownproof_check.check import File
from crownproof_check.errors import InputError, InvalidCertificate
from crownproof_check.problem import Models, model_paths
from crownproof_check.receipt import Receipt
from crownproof_check.shards import Shard, check_shard, join_shards

from ..scratch import scratch_folder
from ..weight_files import weight_files
from .executor import Input, Place, Task, open_executor


def check_in_shards(
    certificate: File, *, network: Models, query: File, arithmetic: str | None = None,
    scheduler: str | None = None, shards: int | None = None, expect: str | None = None,
) -> Receipt:  # fmt: skip
    """As `crownproof_check.check.check`, on the Dask cluster of `scheduler`, or else on local processes.

    By default there is one shard for each thread of the workers. The cluster is trusted.
    Raises `InvalidCertificate`, or `InputError` if a file cannot be used or a shard gives no answer.
    """
    if shards is not None and shards < 1:
        raise ValueError("shards must be at least 1")
    models = model_paths(network)
    for path in (*models.values(), Path(query), Path(certificate)):
        if not path.is_file():
            cause = "it must be a regular file" if path.exists() else "No such file or directory"
            raise InputError(f"{path}: {cause}")
    inputs, found = [Input(Path(certificate)), Input(Path(query))], []
    inputs += [Input(model, tuple(weight_files(model))) for model in models.values()]
    with (
        scratch_folder(None, "scratch files") as scratch,
        open_executor(__name__, None, scheduler) as executor,
    ):
        count = shards or executor.slots
        tasks = [
            Task(partial(_shard, list(models), arithmetic, index, count), inputs) for index in range(count)
        ]
        for done in filter(None, executor.run(tasks, scratch)):
            if isinstance(done.value, InputError | InvalidCertificate):
                raise done.value
            if not isinstance(done.value, Shard):
                raise InputError(f"the check could not finish: shard {done.index}: {done.value}")
            found.append(done.value)
    receipt = join_shards(found, certificate, network=network, query=query, arithmetic=arithmetic)
    if expect not in (None, receipt.claim):
        raise InvalidCertificate("expect", f"the certificate claims {receipt.claim}, not {expect}")
    return receipt


def _shard(names: list[str], arithmetic: str | None, index: int, count: int, place: Place) -> Shard:
    certificate, query, *models = place.inputs
    network = dict(zip(names, models, strict=True))
    return check_shard(
        certificate, network=network, query=query, arithmetic=arithmetic, index=index, count=count
    )
