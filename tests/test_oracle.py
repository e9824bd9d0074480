"""`verify` against z3, on random models and queries whose margins are often zero."""

from random import Random
from unittest.mock import patch

import pytest
from hypothesis import currently_in_test_context, event

import crownproof
from crownproof import attempts, isolation
from crownproof.checker_process import CheckerProcess
from crownproof.job import EFFORTS
from random_problems import FEW_INPUTS, MANY_INPUTS, random_problem, seeded
from stand_ins import CheckerHere

either_size = pytest.mark.parametrize("sizes", [FEW_INPUTS, MANY_INPUTS], ids=["few", "many"])


def verify(problem, folder, checker=CheckerHere, **options):
    model, query = problem.save(folder)
    with patch.object(isolation, "CheckerProcess", checker):
        return crownproof.verify(query, network=model, timeout=60, isolate=False, device="cpu", **options)


def agrees_with_z3(problem, folder, **options):
    result = verify(problem, folder, **options)
    if currently_in_test_context():
        event(f"{result.verdict}, vacuous: {result.vacuous}, refusals: {len(result.refusals)}")
    assert result.verdict == ("sat" if problem.satisfiable() else "unsat"), result.reason
    assert result.vacuous != problem.satisfiable(inputs_only=True)
    if result.verdict == "sat":
        assert problem.holds_at(result.witness.inputs, result.witness.outputs)
    return result


@either_size
@pytest.mark.parametrize("attack", [True, False])
@seeded(15)
def test_verdicts(tmp_path, sizes, attack, rng):
    agrees_with_z3(random_problem(rng, sizes), tmp_path, attack=attack)


@either_size
@pytest.mark.parametrize("effort", range(len(EFFORTS)))
@seeded(10)
def test_each_effort_decides_alone(tmp_path, sizes, effort, rng):
    with patch.object(attempts, "EFFORTS", (EFFORTS[effort],)):
        agrees_with_z3(random_problem(rng, sizes), tmp_path, attack=False)


@seeded(4)
def test_verdicts_with_the_checker_in_its_own_process(tmp_path, rng):
    agrees_with_z3(random_problem(rng), tmp_path, checker=CheckerProcess)


@pytest.mark.parametrize("seed", [219, 529, 539])
def test_intervals_beyond_the_range_of_float32(tmp_path, seed):
    agrees_with_z3(random_problem(Random(seed), MANY_INPUTS), tmp_path, attack=False)


@pytest.mark.parametrize("seed", [136, 340, 666])
def test_zero_margin_along_a_kink_which_input_splits_never_isolate(tmp_path, seed):
    result = agrees_with_z3(random_problem(Random(seed), FEW_INPUTS), tmp_path, attack=False)
    assert result.progress.domains < 10_000


def test_the_slack_covers_a_layer_of_many_terms(tmp_path):
    result = agrees_with_z3(random_problem(Random(70002011561411), MANY_INPUTS), tmp_path, attack=False)
    assert not result.refusals
