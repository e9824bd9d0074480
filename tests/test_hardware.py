"""Threads, and batches that do not fit the device."""

import pytest
import torch

from builders import save_query, save_random_mlp, save_wide_problem
from conftest import EXAMPLES
from crownproof import batches, reduce, search, verify
from crownproof.frontier import Frontier
from crownproof.growth import Growth
from crownproof.hardware import search_settings
from crownproof.search import Search


@pytest.fixture
def cores():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize(("available", "threads"), [(1, 1), (2, 1), (16, 4)])
def test_one_operation_never_takes_all_of_several_cores(cores, available, threads):
    cores(available)
    with search_settings(torch.device("cpu")):
        assert torch.get_num_threads() == threads
    assert torch.get_num_threads() == available


def test_tasks_side_by_side_give_the_same_proof(tmp_path, monkeypatch, cores):
    monkeypatch.setattr(reduce, "FORM_ENTRIES", 1)
    model = save_random_mlp(tmp_path / "m.onnx", [20, 200, 200, 1])
    query = save_query(tmp_path / "q.vnnlib", [(-0.3, 0.3)] * 20, 1, "(>= Y_0 10)")
    for count in (1, 3):
        cores(count)
        verify(query, network=model, proof=tmp_path / f"{count}.json", device="cpu")
    assert (tmp_path / "1.json").read_text() == (tmp_path / "3.json").read_text()
    assert (tmp_path / "1.json").read_text().count('"lemma"') > 1


def few_inputs(folder):
    model = save_random_mlp(folder / "m.onnx", [3, 20, 20, 20, 1])
    return model, save_query(folder / "q.vnnlib", [(-1, 1)] * 3, 1, "(>= Y_0 1)")


@pytest.mark.parametrize("problem", [few_inputs, save_wide_problem])
@pytest.mark.parametrize(
    ("owner", "method"), [(Search, "_leaves"), (Growth, "_children"), (Search, "_branch")]
)
def test_a_batch_that_runs_out_of_memory_is_halved(tmp_path, monkeypatch, problem, owner, method):
    """The failure comes after the method has done its work, which must then be undone."""
    honest, pop, sizes = getattr(owner, method), Frontier.pop, []

    def counted(*arguments):
        batch = pop(*arguments)
        sizes.append(len(batch))
        return batch

    def failing(*arguments):
        result = honest(*arguments)
        if sizes[-1] > 1:
            raise torch.OutOfMemoryError
        return result

    monkeypatch.setattr(Frontier, "pop", counted)
    monkeypatch.setattr(owner, method, failing)
    model, query = problem(tmp_path)
    result = verify(query, network=model, cuts=False)
    assert (result.verdict, result.refusals, result.progress.closed) == ("unsat", (), pytest.approx(1))
    assert max(sizes) > 1


def test_no_memory_for_one_domain_is_unknown(monkeypatch):
    def failing(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Search, "_advance", failing)
    result = verify(EXAMPLES / "digits/robust.vnnlib", network=EXAMPLES / "digits/model.onnx")
    assert (result.verdict, result.reason) == ("unknown", "the search ran out of memory")


def test_a_devices_batch_follows_its_free_memory(tmp_path, monkeypatch):
    sizes = []

    def record(space):
        sizes[:] = (batches.fitting_size(space, free) for free in (0, 2**24, 2**25, 2**40))
        return 64

    monkeypatch.setattr(search, "batch_size", record)
    model, query = save_wide_problem(tmp_path)
    verify(query, network=model, cuts=False)
    assert (sizes[0], sizes[2] // 2, sizes[3]) == (1, sizes[1], batches.DEVICE_SIZE)
