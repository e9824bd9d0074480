"""Joins a query and its models into one graph, with what the query computes from their results."""

from collections.abc import Mapping, Sequence
from functools import reduce
from math import prod
from os import PathLike
from pathlib import Path

import numpy as np

from .affine import Affine, Builder, join, scale, view
from .claims import ARITHMETICS
from .declarations import COMPUTED, INPUTS, RESULTS, Declared
from .errors import InputError
from .exact import ZERO, Exact
from .network import Network
from .onnx_reader import Model
from .query import Query, Tensor
from .rounding import AnyOrder, LeftToRight
from .vnnlib import Linear, Reader

File = str | PathLike[str]
Models = File | Mapping[str, File]  # by the names that the query gives them; a single one needs none
MANY_INPUTS = 2**20  # up to here it is cheap to find an unbounded one, and name it


def model_paths(network: Models) -> dict[str, Path]:
    named = network if isinstance(network, Mapping) else {"": network}
    return {name: Path(file) for name, file in named.items()}


def read_problem(query: File, network: Models, arithmetic: str | None = None) -> tuple[Network, Query]:
    """`arithmetic` is by default the query's own, which is `real` in VNN-LIB 1.0."""
    if arithmetic not in (None, *ARITHMETICS):
        raise ValueError(f"arithmetic must be one of {ARITHMETICS}, not {arithmetic!r}")
    paths = model_paths(network)
    try:
        reader = Reader(Path(query), arithmetic)
    except InputError:
        for path in paths.values():  # its message comes first, since the two may be swapped
            Model(path)
        raise
    problem = _Problem(reader, paths)
    graph = (Builder if problem.arithmetic == "real" else AnyOrder)(size := max(problem.inputs) + 1)
    results = problem.results(graph, view(0, np.arange(size)))
    (_, first), *rest = problem.models.items()
    with first.at("the outputs"):
        layers = graph.finish(results)
    others = {name: model.digest for name, model in rest}
    others |= {f"{name}/{file}": digest for name, model in rest for file, digest in model.external.items()}

    def replay(point: Exact) -> Exact:
        return join(problem.results(LeftToRight(size), Affine((size,), point))).offset

    whole = Network(
        layers, first.digest, first.external, others, graph.arithmetic,
        None if graph.arithmetic == "real" else replay,
    )  # fmt: skip
    return whole, reader.finish(whole.output, problem.inputs, problem.computed)


class _Problem:
    def __init__(self, reader: Reader, paths: dict[str, Path]) -> None:
        self.reader, self.declared = reader, reader.declared
        self.arithmetic = self.declared.arithmetic or "real"
        needed = list(dict.fromkeys(each.model for each in self.declared.networks.values())) or [""]
        if len(needed) == len(paths) == 1 and "" in (*needed, *paths):
            paths = dict(zip(needed, paths.values(), strict=True))
        if paths.keys() != set(needed):
            wanted = " ".join(f"--network {name}=MODEL".replace(" =", " ") for name in needed)
            raise InputError(f"{reader.path}: this query takes {wanted}, and no other")
        self.models = {name: Model(paths[name], self.arithmetic) for name in needed}
        self.nodes = {name: self.matched(each) for name, each in self.declared.networks.items()}
        count = (
            self.declared.sizes[INPUTS]
            if self.nodes
            else sum(map(prod, self.models[""].free_inputs().values()))
        )
        if count > max(atoms := len(reader.query.atoms), MANY_INPUTS):
            raise InputError(f"{reader.path}: {count:,} inputs cannot all be bounded by {atoms:,} atoms")
        self.inputs = _merged(count, reader.equal)
        terms = [atom.terms for atom in reader.query.atoms] if reader.computed else []
        self.computed = sorted({n for each in terms for layer, n in each if layer == COMPUTED})

    def matched(self, network: Declared) -> dict[str, Tensor]:
        """The declaration of each of the model's inputs. Those with an initialiser may all be left out."""
        model, declared = self.models[network.model], network.having("input", "initialized")
        given = list(model.proto.input)
        if len(given) != len(declared):
            given = [each for each in given if each.name not in model.initialised]
        if len(given) != len(declared) or len({each.name for each in given}) < len(given):
            raise InputError(
                f"{model.path}: has {len(given)} input(s), but {network.name} has {len(declared)}"
            )
        for each, tensor in zip(given, declared, strict=True):
            with model.at(f"input {each.name!r}"):
                sizes = model.dimensions(each)
                fits = all(n in (None, m) for n, m in zip(sizes, tensor.shape, strict=False))
                if not fits or len(sizes) != len(tensor.shape):
                    raise ValueError(f"its shape is {sizes}, but {tensor.name} is {list(tensor.shape)}")
                if tensor.role == "initialized" and each.name not in model.initialised:
                    raise ValueError(f"it has no initialiser, but {tensor.name} is declared `initialized`")
        return {each.name: tensor for each, tensor in zip(given, declared, strict=True)}

    def results(self, graph: Builder, x: Affine) -> list[Affine]:
        """The parts of the last layer, for the vector x of distinct inputs."""
        at, results = np.array(self.inputs), list[Affine]()
        if self.declared.version == 1:
            results = self.models[""].run_flat(graph, x)
            self.reader.declare_flat(len(at), sum(each.size for each in results))
        for name, network in self.declared.networks.items():
            model, nodes = self.models[network.model], self.nodes[name]
            free = {node: t for node, t in nodes.items() if t.role == "input"}
            inputs = {node: graph.reindex(x, at[t.at].reshape(t.shape)) for node, t in free.items()}
            hidden = [node for node in nodes if node not in free] + [t.node for t in network.having("hidden")]
            found, wanted = (
                model.run(graph, inputs, hidden),
                network.having("initialized", "hidden", "output"),
            )
            if [each.shape for each in found] != [each.shape for each in wanted]:
                shapes = [", ".join(str(list(t.shape)) for t in each) for each in (found, wanted)]
                raise InputError(f"{model.path}: its results have shapes {shapes[0]}; {name} has {shapes[1]}")
            results += found
        if not self.computed:
            return results
        try:
            return self.with_computed(graph, graph.reindex(x, at), results)
        except ValueError as error:
            raise InputError(f"{self.reader.path}: {error}") from error

    def with_computed(self, graph: Builder, x: Affine, results: Sequence[Affine]) -> list[Affine]:
        tensors, values = {INPUTS: x, RESULTS: graph.as_view(join(results))}, dict[int, Affine]()

        def value(term: Linear) -> Affine:
            parts = [Affine((1,), Exact.of([term[None]]) if None in term else ZERO)]
            for variable, factor in term.items():
                if variable is not None:
                    layer, n = variable
                    # No other operation uses this value, and a long sum's parts would fill the memory.
                    entry = (
                        values.pop(n) if layer == COMPUTED else graph.reindex(tensors[layer], np.array([n]))
                    )
                    parts.append(scale(entry, Exact.of([factor])))
            return reduce(graph.add, parts)

        for n, (operator, left, right) in enumerate(self.reader.computed):
            a = value(left)
            b = a if left == right else value(right)
            values[n] = graph.sum(a, b) if operator == "+" else graph.product(a, b)
        return [tensors[RESULTS], *(values[n] for n in self.computed)]


def _merged(count: int, equal: Sequence[tuple[int, int]]) -> list[int]:
    """Each input's variable. Equal inputs share one, and variables are in the order of their first inputs."""
    first = list(range(count))

    def root(i: int) -> int:
        while first[i] != i:
            first[i], i = first[first[i]], first[i]
        return i

    for pair in equal:
        low, high = sorted(map(root, pair))
        first[high] = low
    variables: dict[int, int] = {}
    return [variables.setdefault(root(i), len(variables)) for i in range(count)]
