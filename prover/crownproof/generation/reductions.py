"""The ways to make an instance smaller. Each is a list of like items, any run of which may be taken away."""

from collections import Counter
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx
from flint import fmpq
from onnx import helper, numpy_helper

from ..doubles import to_rational
from .formulas import CONNECTIVES, Form, bound_of, on_grid, with_bound
from .models import constants, set_values
from .pruning import Pruner, attributes, tidied
from .specimen import Specimen

Path = tuple[int, ...]  # to a part of a formula

WEIGHT_GRIDS = (0, None, 1, 8, 256)  # steps in each unit; 0 makes a weight zero, and None makes it its sign
DECIMALS = (0, 1, 2, 4, 6)


class Items(NamedTuple):
    length: int
    without: Callable[[range], Specimen | None]


def structure(specimen: Specimen) -> Iterator[Items]:
    """What is removed: parts of the query, nodes, entries of tensors, attributes, and the first layers."""
    graph, root = specimen.model.graph, ("and", *specimen.assertions)
    for path, places in _connectives(root, ()):
        yield Items(len(places), partial(_without_parts, specimen, path, places))
    yield Items(len(specimen.assertions), partial(_unwrapped, specimen))
    yield Items(len(graph.output), partial(_without_outputs, specimen))
    for operand in (0, 1):
        nodes = [k for k, node in enumerate(graph.node) if _can_pass(specimen, node, operand)]
        yield Items(len(nodes), partial(_bypassed, specimen, nodes, operand))
    pruner = Pruner(specimen)
    axes = pruner.axes()
    for length in dict.fromkeys(map(pruner.length, axes)):
        alike = [axis for axis in axes if pruner.length(axis) == length]
        # Together they go sooner, and what is square stays square.
        for chosen in [alike] * (len(alike) > 1) + [[axis] for axis in alike]:
            yield Items(length, partial(pruner.without, chosen))
    options = [(k, name) for k, node in enumerate(graph.node) for name in attributes(node) if node.input]
    yield Items(len(options), partial(_without_attributes, specimen, options))
    yield Items(len(specimen.point), partial(_fixed, specimen))
    inner = [k for k, node in enumerate(graph.node[:-1]) if node.input and node.output[0] in specimen.values]
    yield Items(len(inner), partial(_entered_later, specimen, inner))


def numbers(specimen: Specimen) -> Iterator[Items]:
    """What is only made shorter."""
    for name, array in specimen.weights().items():
        for grid in WEIGHT_GRIDS:
            yield Items(array.size, partial(_rounded_weights, specimen, name, grid))
    bounds = list(dict.fromkeys(filter(None, map(bound_of, specimen.atoms))))
    for places in DECIMALS:
        yield Items(len(bounds), partial(_rounded_bounds, specimen, bounds, places))


def _connectives(form: Form, path: Path) -> Iterator[tuple[Path, list[int]]]:
    """Each `and` and `or`, with the places of the parts that might go. Sole bounds on inputs cannot."""
    if form[0] in CONNECTIVES:
        sides = [(part[0], bound[0]) if (bound := bound_of(part)) else None for part in form]
        needed = {side for side, count in Counter(sides).items() if side and count == 1 and side[1][0] == "X"}
        yield path, [k for k in range(1, len(form)) if form[0] == "or" or sides[k] not in needed]
        for k, part in enumerate(form[1:], 1):
            yield from _connectives(part, (*path, k))


def _without_parts(specimen: Specimen, path: Path, places: list[int], run: range) -> Specimen:
    def cut(form: Form, path: Path) -> Form:
        if path:
            return (*form[: path[0]], cut(form[path[0]], path[1:]), *form[path[0] + 1 :])
        gone = set(places[run.start : run.stop])
        return tuple(part for k, part in enumerate(form) if k not in gone)

    return specimen.asking(cut(("and", *specimen.assertions), path)[1:])


def _unwrapped(specimen: Specimen, run: range) -> Specimen:
    """An `and` or `or` of one part becomes that part."""

    def plain(form: Form) -> Form:
        if form[0] not in CONNECTIVES:
            return form
        return plain(form[1]) if len(form) == 2 else (form[0], *map(plain, form[1:]))

    return specimen.asking([plain(form) if k in run else form for k, form in enumerate(specimen.assertions)])


def _without_outputs(specimen: Specimen, run: range) -> Specimen:
    model = deepcopy(specimen.model)
    del model.graph.output[run.start : run.stop]
    return tidied(specimen, model)


def _can_pass(specimen: Specimen, node: onnx.NodeProto, operand: int) -> bool:
    name = node.input[operand] if operand < len(node.input) else ""
    return name in specimen.values and specimen.shapes[name] == specimen.shapes.get(node.output[0])


def _bypassed(specimen: Specimen, nodes: list[int], operand: int, run: range) -> Specimen | None:
    """Whatever read these nodes reads their operand. An output's name moves to that operand."""
    model = deepcopy(specimen.model)
    graph, outputs = model.graph, {output.name for output in model.graph.output}
    for place in reversed(nodes[run.start : run.stop]):
        old, new = graph.node[place].output[0], graph.node[place].input[operand]
        if old in outputs:
            if new in outputs or not any(new in node.output for node in graph.node):
                return None
            old, new = new, old
        del graph.node[place]
        for names in (names for node in graph.node for names in (node.input, node.output)):
            names[:] = [new if name == old else name for name in names]
    return tidied(specimen, model)


def _entered_later(specimen: Specimen, nodes: list[int], run: range) -> Specimen | None:
    """The result of the last of these nodes becomes an input, fixed at its value."""
    model, place = deepcopy(specimen.model), nodes[run[-1]]
    value = specimen.values[name := model.graph.node[place].output[0]]
    if value.dtype.kind != "f" or not np.isfinite(value).all():
        return None
    del model.graph.node[place]
    kind = helper.np_dtype_to_tensor_dtype(value.dtype)
    model.graph.input.insert(0, helper.make_tensor_value_info(name, kind, value.shape))
    return tidied(specimen, model, fresh=list(map(to_rational, value.ravel().tolist())))


def _without_attributes(specimen: Specimen, options: list[tuple[int, str]], run: range) -> Specimen:
    """Weights that were transposed by an attribute are stored transposed."""
    model = deepcopy(specimen.model)
    for place, name in options[run.start : run.stop]:
        node = model.graph.node[place]
        if name == "transB" and attributes(node)[name] and (weights := constants(model).get(node.input[1])):
            set_values(weights, numpy_helper.to_array(weights).T)
        del node.attribute[list(attributes(node)).index(name)]
    return specimen.with_model(model)


def _fixed(specimen: Specimen, run: range) -> Specimen:
    values = {f"X_{i}": specimen.point[i] for i in run}

    def fixed(atom: Form) -> Form:
        bound = bound_of(atom)
        return with_bound(atom, values[bound[0]]) if bound and bound[0] in values else atom

    return specimen.with_atoms(fixed)


def _rounded_weights(specimen: Specimen, name: str, grid: int | None, run: range) -> Specimen:
    model = deepcopy(specimen.model)
    array = numpy_helper.to_array(tensor := constants(model)[name]).copy()
    part = array.reshape(-1)[run.start : run.stop]
    part[:] = np.sign(part) if grid is None else np.round(part * grid) / max(grid, 1) + 0
    set_values(tensor, array)
    return specimen.with_model(model)


def _rounded_bounds(specimen: Specimen, bounds: list[tuple[str, fmpq]], places: int, run: range) -> Specimen:
    """Where the point lies on a bound it moves with it, and the thresholds that are left follow."""
    new = {each: on_grid(each[1], fmpq(1, 10**places)) for each in bounds[run.start : run.stop]}
    point = [new.get((f"X_{i}", x), x) for i, x in enumerate(specimen.point)]

    def rounded(atom: Form) -> Form:
        bound = bound_of(atom)
        return with_bound(atom, new[bound]) if bound and new.get(bound, bound[1]) != bound[1] else atom

    return replace(specimen.with_atoms(rounded), point=point).following(specimen.outputs)
