"""Verifiers with one planted bug each. All but the sampler misread a file, and then answer correctly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx

from crownproof import InputError
from crownproof.differential.execution import Execution
from crownproof.differential.tools import Answer, Tool
from crownproof.doubles import to_float, to_rational
from crownproof.generation.certify import certify
from crownproof.generation.formulas import assertions_in, closed, show
from crownproof_check.onnx_reader import read_network
from crownproof_check.vnnlib import read_query


@dataclass(frozen=True)
class Misreader(Tool):
    model: Callable = lambda model: None
    query: Callable = lambda form: form

    def answer(self, space, timeout):
        model, text = onnx.load(space.network), space.query.read_text()
        self.model(model)
        onnx.save(model, space.network)
        lines = [line for line in text.splitlines() if line.startswith("(declare")]
        lines += [show(("assert", self.query(form))) for form in assertions_in(text)]
        space.query.write_text("\n".join(lines))
        try:
            return Answer(certify(space.network, space.query, space.result, timeout).verdict)
        except InputError:
            return Answer("error")


def ignoring(name):
    def misread(model):
        for node in model.graph.node:
            for attribute in [each for each in node.attribute if each.name == name]:
                node.attribute.remove(attribute)

    return misread


def ignoring_trans_b_of_squares(model):
    """As a reader does that guesses the layout from the shapes."""
    squares = {tensor.name for tensor in model.graph.initializer if len(set(tensor.dims)) == 1}
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "transB" and node.input[1] in squares:
                attribute.i = 0


def first_disjunct(form):
    return (
        form if isinstance(form, str) else tuple(map(first_disjunct, form[: 2 if form[0] == "or" else None]))
    )


def hull(query, inputs):
    sides = [side for atom in query.atoms if (side := atom.box_side())]
    bounds = [[to_float(bound) for index, _, bound in sides if index == i] for i in range(inputs)]
    return np.array(list(map(min, bounds))), np.array(list(map(max, bounds)))


@dataclass(frozen=True)
class Sampler(Tool):
    """Says unsat if none of its random points is a counterexample."""

    def answer(self, space, timeout):
        network, execution = read_network(space.network), Execution(space.network)
        query, inputs = read_query(space.query, network), network.layers[0].size
        for x in np.random.default_rng(0).uniform(*hull(query, inputs), (50, inputs)):
            y = np.concatenate([tensor.ravel() for tensor in execution.run(x)])
            values = {layer: list(map(to_rational, v.tolist())) for layer, v in ((0, x), (network.output, y))}
            if query.holds(lambda atom, values=values: atom.holds(values)):
                return Answer("sat")
        return Answer("unsat")


# Each with a variant that exposes it.
FAULTY = {
    "sampling": (Sampler("sampling"), "hidden/spike"),
    "transB": (Misreader("transB", model=ignoring_trans_b_of_squares), "attributes/gemm-trans-b"),
    "dilations": (Misreader("dilations", model=ignoring("dilations")), "attributes/conv-dilations"),
    "strict": (Misreader("strict", query=closed), "thin/corner-strict"),
    "disjuncts": (Misreader("disjuncts", query=first_disjunct), "queries/last-disjunct"),
}
