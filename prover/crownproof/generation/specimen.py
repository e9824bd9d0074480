"""An instance that is being shrunk, with an input at which its outputs are held steady."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from flint import fmpq
from onnx import numpy_helper

from crownproof_check.errors import InputError
from crownproof_check.exact import Array
from crownproof_check.network import Network
from crownproof_check.onnx_reader import FLOATS

from ..differential.execution import Execution
from ..doubles import to_float
from ..scratch import scratch_folder
from .formulas import (
    Form,
    Point,
    atoms_of,
    bound_of,
    box,
    number,
    on_grid,
    query_text,
    rewritten,
    variables,
    with_bound,
)
from .models import constants, network_of, outputs_at, shapes


class Sizes(NamedTuple):
    inputs: int
    outputs: int
    relus: int
    nodes: int
    attributes: int
    weights: int
    atoms: int


@dataclass(frozen=True)
class Specimen:
    """`grid` is the spacing on which thresholds follow the outputs; at 0 they follow exactly."""

    model: onnx.ModelProto
    assertions: Sequence[Form]
    point: Point
    grid: fmpq
    spelling: str | None = None  # the query as it was given, for as long as it says the same

    @cached_property
    def network(self) -> Network:
        return network_of(self.model)

    @cached_property
    def outputs(self) -> list[fmpq]:
        return outputs_at(self.network, self.point)

    @cached_property
    def values(self) -> dict[str, Array]:
        """Of each node's results at the point, in floats; none if no runtime runs the model."""
        probe = deepcopy(self.model)
        names = [name for node in probe.graph.node for name in node.output if name]
        del probe.graph.output[:]
        probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        point = np.array(list(map(to_float, self.point)))
        with scratch_folder(None, "model") as folder:
            onnx.save(probe, folder / "probe.onnx")
            execution = Execution(folder / "probe.onnx")
            results = execution.run(point)
        given = np.split(point, np.cumsum([prod(shape) for shape in execution.shapes])[:-1])
        inputs = dict(zip(execution.inputs, map(np.reshape, given, execution.shapes), strict=True))
        return inputs | dict(zip(names, results or [], strict=False))

    @cached_property
    def shapes(self) -> dict[str, list[int]]:
        return shapes(self.model) | {name: list(value.shape) for name, value in self.values.items()}

    @cached_property
    def atoms(self) -> list[Form]:
        return [atom for form in self.assertions for atom in atoms_of(form)]

    @property
    def asks_of_outputs(self) -> bool:
        return any(name[0] == "Y" for name in variables(tuple(self.atoms)))

    @cached_property
    def sizes(self) -> Sizes:
        layers, nodes = self.network.layers, self.model.graph.node
        return Sizes(
            layers[0].size, layers[-1].size, sum(layer.size for layer in layers if layer.relu), len(nodes),
            sum(len(node.attribute) for node in nodes), sum(array.size for array in self.weights().values()),
            len(self.atoms),
        )  # fmt: skip

    def is_below(self, other: "Specimen") -> bool:
        """Each step must go down in this order, so shrinking ends."""
        mine, theirs = sum(self.sizes), sum(other.sizes)
        return mine < theirs if mine != theirs else self._lengths < other._lengths

    @cached_property
    def _lengths(self) -> tuple[int, int, int]:
        """How many different bounds the inputs have, the bits of the weights, and the query's length."""
        sides = {bound for atom in self.atoms if (bound := bound_of(atom)) and bound[0].startswith("X_")}
        values = (value for array in self.weights().values() for value in array.ravel().tolist())
        bits = sum(part.bit_length() for value in values for part in value.as_integer_ratio())
        return len(sides), bits, len(self.text())

    def weights(self) -> dict[str, Array]:
        tensors = constants(self.model).items()
        return {name: numpy_helper.to_array(tensor) for name, tensor in tensors if tensor.data_type in FLOATS}

    def text(self) -> str:
        return self.spelling or query_text(len(self.point), self.network.layers[-1].size, self.assertions)

    def save(self, folder: Path) -> tuple[Path, Path]:
        onnx.save(self.model, folder / "model.onnx")
        (folder / "query.vnnlib").write_bytes(self.text().encode())
        return folder / "model.onnx", folder / "query.vnnlib"

    def asking(self, assertions: Sequence[Form]) -> "Specimen":
        if list(assertions) == list(self.assertions):
            return self
        other = replace(self, assertions=assertions, spelling=None)
        vars(other).update(
            {name: value for name, value in vars(self).items() if name in ("network", "outputs")}
        )
        return other

    def with_atoms(self, change: Callable[[Form], Form | None]) -> "Specimen":
        """An atom that becomes None is taken as true."""
        return self.asking([new for form in self.assertions if (new := rewritten(form, change))])

    def following(self, outputs: Point) -> "Specimen":
        """Each threshold on one output moves as far as that output has moved from these values."""

        def moved(atom: Form) -> Form:
            if not (bound := bound_of(atom)) or not bound[0].startswith("Y_"):
                return atom
            index = int(bound[0][2:])
            shift = self.outputs[index] - outputs[index]
            shift = on_grid(shift, self.grid) if self.grid else shift
            return with_bound(atom, bound[1] + shift) if shift else atom

        return self.with_atoms(moved)

    def with_model(
        self, model: onnx.ModelProto,
        inputs: Sequence[int] | None = None, outputs: Sequence[int] | None = None, fresh: Point = (),
    ) -> "Specimen":  # fmt: skip
        """The model keeps these inputs and outputs, and the others become their values at the point.

        It may first have new inputs, which are fixed at `fresh`.
        """
        inputs = range(len(self.point)) if inputs is None else inputs
        outputs = range(len(self.outputs)) if outputs is None else outputs
        kept = {f"X_{old}": f"X_{new}" for new, old in enumerate(inputs, len(fresh))}
        kept |= {f"Y_{old}": f"Y_{new}" for new, old in enumerate(outputs)}

        def renamed(form: Form) -> Form:
            if not isinstance(form, str):
                return tuple(map(renamed, form))
            if form in kept or not variables(form):
                return kept.get(form, form)
            return number((self.point if form[0] == "X" else self.outputs)[int(form[2:])])

        point = [*fresh, *(self.point[i] for i in inputs)]
        whole = len(kept) == len(self.point) + len(self.outputs)
        new = replace(self, model=model, point=point, spelling=self.spelling if whole else None)
        if (new.network.layers[0].size, new.network.layers[-1].size) != (len(point), len(outputs)):
            raise InputError("the model's inputs or outputs have changed in another way")
        new = new.with_atoms(lambda atom: renamed(atom) if variables(atom) & kept.keys() else None)
        return new.asking([*box(fresh, fresh), *new.assertions]).following([self.outputs[i] for i in outputs])
