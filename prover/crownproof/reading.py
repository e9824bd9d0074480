"""Reads problems. A model that many forks will need is read once, before them."""

from pathlib import Path

from crownproof_check.network import Network
from crownproof_check.onnx_reader import read_network
from crownproof_check.problem import read_problem
from crownproof_check.query import Query
from crownproof_check.vnnlib import Reader

_READY: dict[Path, Network] = {}


def prepare(model: Path) -> None:
    (network := read_network(model, enclosed=True)).warm_up()
    _READY[model] = network


def read(query: Path, models: dict[str, Path], arithmetic: str | None) -> tuple[Network, Query]:
    network = _READY.get(models[""]) if list(models) == [""] and arithmetic != "float32" else None
    if network and (reader := Reader(query, arithmetic)).declared.version == 1:
        return network, flat_query(reader, network)
    return read_problem(query, models, arithmetic)


def flat_query(reader: Reader, network: Network) -> Query:
    """A 1.0 query, for a model that has been read over the reals."""
    reader.declare_flat(size := network.layers[0].size, network.layers[-1].size)
    return reader.finish(network.output, range(size), [])
