"""What the checker says about a certificate that it has accepted. Nothing here decides anything."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice
from typing import Literal

import flint
import msgspec
import numpy
import onnx
from flint import fmpq

from .exact import approximately
from .network import Network
from .query import Clause, Constraint, Query
from .version import __version__

SHOWN_LINES = 24
ASSUMPTIONS = {
    "real": [
        "The model is the function that its file denotes over the reals.",
        "Floating-point execution of it can differ.",
        "Weights and the query's decimals have their exact values.",
    ],
    "float32": [
        "The model runs in float32 with rounding to nearest, fused or not, flushed to zero or not.",
        "Selections such as Relu do not flush. No TF32, Winograd convolution or folding of weights is used.",
        "Inputs are float32. The query's decimals and its operations are rounded to float32.",
    ],
}
ONE_RUN = "The model runs in float32 with rounding to nearest, and flushes nothing. Other runs can differ."
STATEMENTS = {
    "sat": "The certificate's input satisfies the query",
    "unsat": "No input satisfies the query",
    "bounds": "On the query's input set, each output lies within the certificate's bounds",
}
Claim = Literal["sat", "unsat", "bounds"]


class Receipt(msgspec.Struct, frozen=True):
    claim: Claim
    vacuous: bool
    statement: str
    model: str
    query: list[str]
    steps: dict[str, int]
    arithmetic: str
    assumptions: list[str]
    digests: dict[str, str]
    versions: dict[str, str]
    bounds: list[str] = []
    networks: list[str] = []  # as a 2.0 query declares them
    model_arithmetic: str = "real"  # what the claim is about; `arithmetic` is how it was checked

    def __str__(self) -> str:
        sections = {
            "claim": [self.statement],
            "bounds": self.bounds,
            "model": [self.model],
            "networks": self.networks,
            "query": self.query,
            "proof": [", ".join(f"{count} {kind}" for kind, count in self.steps.items()) or "a witness"],
            "arithmetic": [self.arithmetic],
            "assumes": self.assumptions,
        }
        return lay_out(f"valid {self.claim}", sections, self.digests, self.versions)


def lay_out(
    verdict: str, sections: dict[str, list[str]], digests: dict[str, str], versions: dict[str, str]
) -> str:
    sections = sections | {
        "sha-256": [f"{digest}  {role}" for role, digest in digests.items()],
        "versions": [", ".join(f"{name} {version}" for name, version in versions.items())],
    }
    body = [
        f"{'' if i else name:12}{line}" for name, lines in sections.items() for i, line in enumerate(lines)
    ]
    return "\n".join([verdict, *body])


def versions() -> dict[str, str]:
    libraries = {"python-flint": flint, "numpy": numpy, "onnx": onnx, "msgspec": msgspec}
    return {"crownproof-check": __version__} | {name: lib.__version__ for name, lib in libraries.items()}


def make_receipt(
    claim: Claim, vacuous: bool, network: Network, query: Query, steps: Counter[str], reference: bool,
    *, replayed: bool = False, bounds: Sequence[Sequence[fmpq]] = (),
) -> Receipt:  # fmt: skip
    order = "from left to right, unfused" if replayed else "in any order"
    statement = STATEMENTS[claim] + ("." if network.arithmetic == "real" else f", in float32 summed {order}.")
    if vacuous:
        statement += " This is vacuous: the input set is empty, whatever the model does."
    elif claim == "unsat" and (query.computed or any(t.role == "initialized" for t in query.tensors)):
        statement += " It may still be vacuous: computed terms and `initialized` inputs count as outputs."
    first, *rest = ASSUMPTIONS[network.arithmetic]
    relus = sum(layer.size for layer in network.layers if layer.relu)
    curves = sum(network.layers[k].size for k in network.curved)
    shown = Clause(
        query.root.atoms,
        query.root.disjunctions - {len(query.disjunctions) - 1} if bounds else query.root.disjunctions,
    )
    lines = list(islice(chain(_equated(query), _outline(query, shown)), SHOWN_LINES + 1))
    if len(lines) > SHOWN_LINES:
        lines[-1] = f"... ({len(query.atoms)} atoms and {len(query.disjunctions)} disjunction(s) in all)"
    weight_files = {f"weights {name!r}": digest for name, digest in network.external.items()}
    others = {
        f"weights {file!r} of {name!r}" if file else f"model {name!r}": each
        for key, each in network.others.items()
        for name, _, file in [key.partition("/")]
    }
    return Receipt(
        claim=claim,
        vacuous=vacuous,
        statement=statement,
        model=f"{network.layers[0].size} input(s), {len(query.outputs)} output(s), {relus} ReLU(s)"
        + f", {curves} curved unit(s)" * bool(curves),
        networks=list(_declared(query)),
        query=lines,
        steps=dict(steps),
        arithmetic="exact, no tolerance; "
        + ("FLINT rationals alone" if reference else "FLINT and checked words"),
        assumptions=[
            ONE_RUN if replayed else first,
            *rest,
            "An input that has an initialiser keeps that value"
            + ("." if query.version == 1 else ", unless the query declares it free."),
        ],
        digests={"model": network.digest, **weight_files, **others, "query": query.digest},
        versions=versions(),
        model_arithmetic=network.arithmetic,
        bounds=[
            f"{approximately(low)} <= {query.name(output)} <= {approximately(high)}"
            for output, low, high in (zip(query.outputs, *bounds, strict=True) if bounds else ())
        ],
    )


def describe_atom(atom: Constraint, query: Query) -> str:
    if ball := atom.ball:
        return f"an l{ball.norm} ball of radius {approximately(ball.radius)} in {len(ball.at)} input(s)"
    flip = -1 if all(coefficient < 0 for coefficient in atom.terms.values()) else 1
    terms = []
    for variable, c in atom.terms.items():
        factor = "" if abs(c) == 1 else f"{approximately(abs(c))} "
        terms.append(f"{'-' if c * flip < 0 else '+'} {factor}{query.name(variable)}")
    relation = ("<" if flip > 0 else ">") + ("" if atom.strict else "=")
    return f"{' '.join(terms).removeprefix('+ ') or 0} {relation} {approximately(-atom.constant * flip)}"


def _declared(query: Query) -> Iterator[str]:
    """Names are the author's choice, so an X need not be free, nor a Y an output."""
    for (name, model), tensors in groupby(query.tensors, lambda t: (t.network, t.model)):
        parts = (f"{t.role} {t.name} {list(t.shape)}" + f" from {t.node!a}" * bool(t.node) for t in tensors)
        if name:
            yield name + f", equal to {model}" * (model != name) + f": {', '.join(parts)}"


def _equated(query: Query) -> Iterator[str]:
    """The inputs that share a variable with an earlier one, which stands for them from here on."""
    first: dict[int, tuple[str, int]] = {}
    for tensor in (each for each in query.tensors if each.role == "input" and query.version == 2):
        entries = ((at, index, (tensor.name, at)) for at, index in enumerate(tensor.at))
        if shared := [at for at, index, entry in entries if first.setdefault(index, entry) != entry]:
            pairs = [f"{query.entry(tensor, at)} = {query.name((0, tensor.at[at]))}" for at in shared[:3]]
            yield ", ".join(pairs) + f", and {len(shared) - 3} more of {tensor.name}" * (len(shared) > 3)


def _outline(query: Query, clause: Clause) -> Iterator[str]:
    """The clause as indented lines. A long list of bounds on single inputs is summarised."""
    atoms = [query.atoms[number] for number in sorted(clause.atoms)]
    if clause.atoms is query.root.atoms:  # what is left of an equation between inputs that are now one
        atoms = [atom for atom in atoms if any(atom)]
    others = [atom for atom in atoms if not atom.box_side()]
    if len(atoms) - len(others) > SHOWN_LINES // 2:
        yield _box_summary([side for atom in atoms if (side := atom.box_side())])
        atoms = others
    yield from (describe_atom(atom, query) for atom in atoms)
    for number in sorted(clause.disjunctions):
        for place, disjunct in enumerate(query.disjunctions[number]):
            for i, line in enumerate(_outline(query, disjunct)):
                yield f"{'' if i else 'or' if place else 'either':7}{line}"


def _box_summary(sides: list[tuple[int, bool, fmpq]]) -> str:
    lows = {index: bound for index, above, bound in sorted(sides) if not above}
    highs = {index: bound for index, above, bound in sorted(sides, reverse=True) if above}
    widths = [highs[index] - lows[index] for index in lows.keys() & highs.keys()]
    spans = {"lower": list(lows.values()), "upper": list(highs.values()), "widths": widths}
    shown = [f"{name} {approximately(min(v))} to {approximately(max(v))}" for name, v in spans.items() if v]
    return f"{len(sides)} bounds on single inputs: {', '.join(shown)}"
