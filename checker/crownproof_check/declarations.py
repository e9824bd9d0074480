"""A query's variables: X_i and Y_i in VNN-LIB 1.0, and the tensors of named networks in 2.0."""

import re
from dataclasses import dataclass, field
from math import prod

from .affine import within_limit
from .claims import ARITHMETICS
from .forms import Form, Part, show
from .query import Tensor, Variable

INPUTS, RESULTS, COMPUTED = range(3)  # the layers of variables until the graph is known
FLAT = re.compile(r"([XY])_(0|[1-9][0-9]{0,9})")
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
INDEXED = re.compile(r"(\w+)(?:\[((?:[0-9]{1,10}(?:,[0-9]{1,10})*)?)\])?")
STRING = re.compile(r'"((?:[^"\\]|\\["\\nt])*)"')
ESCAPES = {'\\"': '"', "\\\\": "\\", "\\n": "\n", "\\t": "\t"}
ROLES = {"declare-input": "input", "declare-hidden": "hidden", "declare-output": "output"}


@dataclass
class Declared:
    """A network's interface. Its model is that of `model`: itself, or the network that it is `equal-to`."""

    name: str
    model: str
    related: bool = False  # equal or isomorphic to another
    tensors: list[Tensor] = field(default_factory=list)

    def having(self, *roles: str) -> list[Tensor]:
        return [tensor for tensor in self.tensors if tensor.role in roles]


class Declarations:
    def __init__(self, arithmetic: str | None) -> None:
        self.version, self.arithmetic = 1, arithmetic
        self.variables: dict[str, Variable] = {}  # in 2.0, those that have been used
        self.lines: dict[str, int] = {}
        self.networks: dict[str, Declared] = {}
        self.tensors: dict[str, Tensor] = {}
        self.sizes = [0, 0]  # of INPUTS and RESULTS

    def find(self, word: str) -> Variable | None:
        if word not in self.variables and self.tensors:
            if not (parts := INDEXED.fullmatch(word)) or not (tensor := self.tensors.get(parts[1])):
                return None
            place, at = 0, _integers(parts[2])
            if len(at) != len(tensor.shape) or any(i >= n for i, n in zip(at, tensor.shape, strict=True)):
                raise ValueError(f"{word[:40]} is not an entry of a tensor of shape {list(tensor.shape)}")
            for i, n in zip(at, tensor.shape, strict=True):
                place = place * n + i
            self.variables[word] = (tensor.layer, tensor.at[place])
        return self.variables.get(word)

    def declare(self, form: Form, asserted: bool) -> None:
        """`asserted` says that an assertion has come before."""
        match form:
            case ["declare-const", str(name), "Real"] if self.version == 1 and (
                parts := FLAT.fullmatch(name)
            ):
                self.claim(name, form)
                self.variables[name] = (INPUTS if parts[1] == "X" else RESULTS, int(parts[2]))
            case ["declare-const", *_] if self.version == 1:
                raise ValueError("a declaration must be (declare-const X_i Real) or (declare-const Y_i Real)")
            case ["vnnlib-version", version] if self.version == 1 and not (self.lines or asserted):
                if version not in ("<2.0>", "<2.1>"):
                    raise ValueError(f"version {show(version)} is not supported; <2.0> and <2.1> are")
                self.version = 2
            case ["declare-network", str(name), *parts] if self.version == 2 and not asserted:
                self.network(name, form, parts)
            case ["vnnlib-version" | "declare-network", *_]:
                raise ValueError(
                    "a 2.0 query has (vnnlib-version <2.0>), then its networks, then its assertions"
                )
            case _:
                expected = "(declare-const NAME Real)" if self.version == 1 else "(declare-network NAME ...)"
                raise ValueError(f"expected {expected} or (assert FORMULA), found {show(form)}")

    def claim(self, name: str, form: Form) -> None:
        if not NAME.fullmatch(name):
            raise ValueError(f"{name[:40]!r} is not a name: a letter, then letters, digits and underscores")
        if name in self.lines:
            raise ValueError(f"{name} is declared twice")
        self.lines[name] = form.line

    def network(self, name: str, form: Form, parts: list[Part]) -> None:
        self.claim(name, form)
        network, other = Declared(name, name), None
        match parts:
            case [["equal-to" | "isomorphic-to" as relation, str(to)], *parts]:
                if not (other := self.networks.get(to)) or other.related:
                    raise ValueError(f"{relation} must name an earlier network that names no other")
                network = Declared(name, to if relation == "equal-to" else name, True)
        network.tensors = [self.tensor(part, network) for part in parts]
        order = ["input" if t.role == "initialized" else t.role for t in network.tensors]
        if not {"input", "output"} <= set(order) or order != sorted(order, key=list(ROLES.values()).index):
            raise ValueError(f"{name} must declare its inputs, then any hidden nodes, then its outputs")
        for roles in (("input", "initialized"), ("output",)):
            if other and [t.shape for t in other.having(*roles)] != [t.shape for t in network.having(*roles)]:
                raise ValueError(f"{name} and {other.name} must declare {roles[0]}s of the same shapes")
        self.networks[name] = network

    def tensor(self, form: Part, network: Declared) -> Tensor:
        match form:
            case Form([str(word), str(name), str(kind), *rest]) if word in ROLES:
                role, node = ROLES[word], ""
            case _:
                raise ValueError(
                    f"expected (declare-input|hidden|output NAME TYPE [SHAPE]), found {show(form)}"
                )
        if rest and rest[0][:1] == "[":  # the shape is on the next line
            kind += str(rest.pop(0))
        if role == "input" and rest == ["initialized"]:
            role = "initialized"
        elif role == "hidden" and len(rest) == 1 and (quoted := STRING.fullmatch(str(rest[0]))):
            node = re.sub(r"\\.", lambda found: ESCAPES[found[0]], quoted[1])
        elif rest or role == "hidden":
            raise ValueError(f'{name} takes a type and a shape such as [1,2], and if hidden a "node output"')
        if not (parts := INDEXED.fullmatch(kind)) or parts[2] is None or 0 in (shape := _integers(parts[2])):
            raise ValueError(f"{name} needs a shape with no empty axis, such as [1,2] or []")
        if (kind := "real" if parts[1] == "Real" else parts[1]) not in ARITHMETICS:
            raise ValueError(f"{name} has the unsupported type {kind[:40]}; use real or float32")
        if self.arithmetic not in (None, kind):
            raise ValueError(
                f"{name} is {kind}, but an earlier tensor or --arithmetic says {self.arithmetic}"
            )
        self.claim(name, form)
        self.arithmetic, layer = kind, INPUTS if role == "input" else RESULTS
        at = range(self.sizes[layer], self.sizes[layer] + prod(within_limit(shape)))
        self.sizes[layer] = at.stop
        self.tensors[name] = Tensor(name, role, shape, layer, at, node, network.name, network.model)
        return self.tensors[name]


def _integers(text: str | None) -> tuple[int, ...]:
    return tuple(map(int, text.split(","))) if text else ()
