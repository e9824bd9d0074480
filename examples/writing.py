"""Writes the examples' models and queries."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from crownproof.generation.formulas import query_text
from crownproof.generation.models import Dense, Graph


def write_model(path: Path, layers: Sequence[Dense], divisor: int = 1) -> None:
    """Dense layers (weights, bias) with ReLUs between them, and the result divided by `divisor`."""
    graph = Graph(1, np.shape(layers[0][0])[1])
    value = graph.dense("x", layers)
    if divisor != 1:
        graph.add("Div", value, graph.constant(divisor, "divisor"))
    onnx.save(graph.model(path.stem), path)


def write_query(
    path: Path, comment: str, box: Sequence[tuple[object, object]], outputs: int, bad: str
) -> None:
    """A query that asks for an input in the box at which `bad` holds."""
    bounds = [f"(and (>= X_{i} {low}) (<= X_{i} {high}))" for i, (low, high) in enumerate(box)]
    path.write_text(query_text(len(box), outputs, [*bounds, bad], comment))
