"""Queries with many boxes, which are first bounded side by side."""

import pytest
import torch

from builders import save_query, save_random_mlp
from crownproof import boxes, solve, verify
from random_problems import random_problem, seeded
from test_oracle import agrees_with_z3


def strips(folder, *others):
    """Forty thin boxes that need no split, and these other disjuncts."""
    model = save_random_mlp(folder / "m.onnx", [2, 20, 20, 1])
    thin = [f"(<= {i / 10} X_0 {i / 10 + 0.05}) (<= 0 X_1 0.3) (>= Y_0 {25 + i})" for i in range(-20, 20)]
    disjuncts = " ".join(f"(and {atoms})" for atoms in [*thin[:7], *others, *thin[7:]])
    return model, save_query(folder / "q.vnnlib", [None, None], 1, f"(or {disjuncts})")


def test_only_the_boxes_that_stay_open_are_searched(tmp_path, monkeypatch):
    empty, nested = (
        "(<= 1 X_0 0) (<= 0 X_1 1) (>= Y_0 -9)",
        "(<= 0 X_0 X_1 1) (<= 0 X_1) (<= X_0 1) (or (> Y_0 9))",
    )
    model, query = strips(tmp_path, empty, nested)
    honest, searched = solve._solve_box, []

    def counted(job, layers, *others, **options):
        searched.append(len(layers) > 1)
        return honest(job, layers, *others, **options)

    monkeypatch.setattr(solve, "_solve_box", counted)
    with torch.device("meta"):
        result = verify(query, network=model, device="cpu")
    assert (result.verdict, result.refusals, result.progress.closed) == ("unsat", (), pytest.approx(1))
    assert sum(searched) == 2


@pytest.mark.parametrize("outputs", ["(>= Y_0 -9)", ""])
def test_a_counterexample_in_one_box(tmp_path, outputs):
    model, query = strips(tmp_path, f"(<= 7 X_0 8) (<= 0 X_1 1) {outputs}")
    assert 7 <= verify(query, network=model).witness.inputs[0] <= 8


@seeded(30)
def test_verdicts_when_any_boxes_make_a_batch(tmp_path, rng):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boxes, "FEWEST", 1)
        agrees_with_z3(random_problem(rng), tmp_path)
