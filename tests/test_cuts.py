"""The prover's cuts and conflicts: they shorten proofs, and both checkers accept them."""

import json
from collections import Counter
from itertools import product
from random import Random

import numpy as np
import pytest
import torch

from builders import save_formula, save_mlp, save_query, save_random_mlp, save_wide_problem
from crownproof import conflicts, separation, solve, verify
from crownproof.ascent import Duals
from crownproof.cuts import Cuts
from crownproof.walk import relaxed_forward
from crownproof_check.check import check
from random_problems import MANY_INPUTS, random_problem, seeded
from test_bounds import ibp_region
from test_oracle import agrees_with_z3
from verdicts import naive_verdict


def formula_with_a_small_core(folder, core=(5, 11, 17, 20)):
    random = Random(0)
    clauses = [[v * random.choice((1, -1)) for v in random.sample(range(1, 21), 3)] for _ in range(30)]
    clauses += [
        [s * v for s, v in zip(signs, core, strict=True)] for signs in product((1, -1), repeat=len(core))
    ]
    return save_formula(folder, clauses, 20)


def prove(files, folder, **options):
    model, query = files
    with torch.device("meta"):  # so that no tensor is made on the default device
        result = verify(query, network=model, proof=folder / "proof.json", device="cpu", **options)
    assert (result.verdict, result.refusals, result.progress.closed) == ("unsat", (), pytest.approx(1))
    return result


def test_cuts_save_domains(tmp_path):
    files = save_wide_problem(tmp_path)
    plain, cut = prove(files, tmp_path, cuts=False), prove(files, tmp_path)
    assert set(plain.receipt.steps) == {"interval", "split", "leaf"}
    assert cut.receipt.steps["cut"] > 10
    assert cut.progress.domains < plain.progress.domains / 2
    assert check(cut.proof, network=files[0], query=files[1], reference=True).steps == cut.receipt.steps
    assert naive_verdict(cut.proof, network=files[0], query=files[1]) == "unsat"


def test_cuts_on_a_later_layer(tmp_path):
    random = np.random.default_rng(0)
    first, weights = (np.eye(24), [2] * 22 + [0] * 2), random.normal(size=(48, 24)) / 5
    second, last = (weights, -2 * weights[:, :22].sum(1)), (random.normal(size=(1, 48)) / 7, [0])
    model = save_mlp(tmp_path / "m.onnx", first, second, last)
    query = save_query(tmp_path / "q.vnnlib", [(-1, 1)] * 24, 1, "(>= Y_0 3.5)")
    text = prove((model, query), tmp_path).proof.read_text()
    assert '"phase":{"2"' in text


def test_conflicts_are_stated_only_if_used(tmp_path):
    files = formula_with_a_small_core(tmp_path)
    result = prove(files, tmp_path)
    steps = json.loads(result.proof.read_text())["steps"]
    uses = Counter(name for step in steps for name in step.get("gamma", {"at": []})["at"])
    names = [step["name"] for step in steps if step["step"] == "conflict"]
    assert names
    assert all(uses[name] for name in names)
    assert naive_verdict(result.proof, network=files[0], query=files[1]) == "unsat"


def test_conflicts_do_not_hide_a_counterexample(tmp_path):
    """All sign patterns but one are excluded, and only the search can find that one."""
    clauses = [[s * v for v, s in enumerate(signs, 15)] for signs in product((1, -1), repeat=5)]
    model, query = save_formula(tmp_path, clauses[:13] + clauses[14:], 20)
    result = verify(query, network=model, attack=False)
    assert result.witness.inputs[14:19] == tuple(literal < 0 for literal in clauses[13])


def test_the_search_goes_on_when_there_is_no_room_for_conflicts(tmp_path, monkeypatch):
    monkeypatch.setattr(conflicts, "ENTRIES", 300)
    assert prove(formula_with_a_small_core(tmp_path), tmp_path).receipt.steps.get("conflict", 0) <= 4


@seeded(20)
def test_verdicts_with_cuts_from_the_start(tmp_path, rng):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(solve, "BEFORE_CUTS", -1)
        patch.setattr(separation, "WORTHWHILE", -1)
        patch.setattr(conflicts, "SHORTER", 1)
        agrees_with_z3(random_problem(rng, MANY_INPUTS), tmp_path, attack=False)


def test_the_closed_form_gradient_for_gamma_is_the_bounds_slope(tmp_path):
    low = -torch.ones(1, 4, dtype=torch.float64)
    region = ibp_region(save_random_mlp(tmp_path / "m.onnx", [4, 8, 8, 2]), low, -low)
    random = torch.Generator().manual_seed(0)
    constant, inputs, units = (torch.randn(6, n, generator=random).double() for n in (1, 4, 32))
    mu, theta, gamma = (torch.rand(1, n, generator=random).double() for n in (2, 16, 6))
    cuts = Cuts.of(constant[:, 0], inputs, units, constant[:, 0], constant[:, 0])
    duals = Duals(mu, theta, None, gamma, cuts)
    result = duals.walk(region)
    gradient = cuts.violation(region, relaxed_forward(region, result, duals.slope(region)), result.on_b)
    nudged = Duals(mu.repeat(6, 1), theta.repeat(6, 1), None, gamma + 1e-7 * torch.eye(6), cuts)
    assert ((nudged.walk(region).value - result.value) / 1e-7).tolist() == pytest.approx(
        gradient[0].tolist(), abs=1e-4
    )
