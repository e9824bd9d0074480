"""The prover's votes are the checker's, for any batch and any kind of classifier."""

import numpy as np
import onnx
import pytest
import torch
from flint import fmpq
from onnx import helper

import crownproof
from conftest import EXAMPLES
from crownproof import InputError, certify, predict
from crownproof.statistics import voting
from crownproof.statistics.drawing import Noise
from crownproof_check.exact import Exact
from crownproof_check.statistics import noise
from crownproof_check.statistics.check import check_record

DIGITS = EXAMPLES / "digits/model.onnx"
IMAGE = np.linspace(0, 9, 64, dtype=np.float32)
OPTIONS = {"sigma": 4, "samples": 3000, "seed": "auditor", "device": "cpu"}


def model(path, operator, weights=None, batch=1, size=2):
    inputs, constants = ["x"], []
    if weights is not None:
        inputs, constants = ["x", "w"], [onnx.numpy_helper.from_array(np.array(weights, np.float32), "w")]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [batch, size]) for name in "xy")
    graph = helper.make_graph([helper.make_node(operator, inputs, ["y"])], "g", [x], [y], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def test_both_ways_of_drawing_give_the_checkers_noise():
    noisy = Noise(Exact(np.arange(301)), fmpq(1, 2), "seed", torch.empty(0))
    words = noisy.words("votes", 0, 2000)
    exact = np.arange(301) + noise.steps(words) / noise.STEPS / 2
    assert np.allclose(next(noisy.chunks("votes", 2000, 1)), exact, rtol=2e-7, atol=1e-5)
    assert np.allclose(noisy.by_search(np.ascontiguousarray(words)), exact, rtol=2e-7, atol=1e-6)


def test_the_noise_is_as_close_to_normal_as_the_specification_says():
    words = np.random.default_rng(0).integers(0, 2**32, 10**5)
    shares = torch.special.ndtr(torch.tensor(noise.steps(words) / noise.STEPS)).numpy()
    assert abs(shares - (words + 0.5) / 2**32).max() < 5e-7


def test_votes_replay_and_do_not_depend_on_the_batch(tmp_path):
    result = certify(DIGITS, IMAGE, **OPTIONS)
    assert sum(map(bool, result.votes)) > 2
    assert certify(DIGITS, IMAGE, batch=7, **OPTIONS).votes == result.votes
    assert certify(DIGITS, IMAGE, **OPTIONS | {"seed": "other"}).votes != result.votes
    data = result.save(tmp_path / "r.json")
    assert result.receipt.conditional
    assert check_record(tmp_path / "r.json", data=data).conditional
    assert not check_record(tmp_path / "r.json", data=data, network=DIGITS, jobs=2).conditional


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_votes_replay():
    assert (
        certify(DIGITS, IMAGE, **OPTIONS | {"device": "cuda"}).votes
        == certify(DIGITS, IMAGE, **OPTIONS).votes
    )


def test_votes_that_floats_cannot_tell_apart(tmp_path):
    path = model(tmp_path / "m.onnx", "Add", [1e9, 1e9])
    result = predict(path, [0, 0.5], sigma=1, seed=1)
    assert result.votes == predict(lambda x: x, [0, 0.5], sigma=1, seed=1).votes
    assert result.label == 1


def test_replay_corrects_the_prover(tmp_path, monkeypatch):
    monkeypatch.setattr(voting.Voter, "votes", lambda _, stage, count: [count, 0])
    result = certify(model(tmp_path / "m.onnx", "Identity"), [0, 9], sigma=1, samples=100, replay=True)
    assert (result.label, result.votes, result.receipt.conditional) == (1, [0, 100], False)


def test_a_denoiser_runs_first(tmp_path):
    swap, relu = model(tmp_path / "d.onnx", "MatMul", [[0, -1], [-1, 0]]), model(tmp_path / "m.onnx", "Relu")
    assert predict(relu, [-9, -1], sigma=0.1, denoiser=swap, replay=True).label == 1
    assert predict(relu, [-9, -1], sigma=0.1, denoiser=torch.neg).label == 0


@pytest.mark.parametrize("batch", [1, "n"])
def test_a_model_that_the_checker_cannot_read(tmp_path, batch):
    path = model(tmp_path / "m.onnx", "Softmax", batch=batch)
    result = predict(path, [0, 1], sigma=1, seed=1)
    assert (result.votes, result.receipt.conditional) == (
        predict(torch.clone, [0, 1], sigma=1, seed=1).votes,
        True,
    )
    with pytest.raises(InputError, match="replayed"):
        predict(path, [0, 1], sigma=1, replay=True)


def test_a_module_runs_in_evaluation_mode_on_the_inputs_shape():
    module = torch.nn.Sequential(torch.nn.BatchNorm2d(1), torch.nn.Flatten()).double()
    assert certify(module, [[[0, 9], [1, 2]]], sigma=0.5, samples=100).answer == "1 0.7502375"
    assert (module[0].training, module[0].num_batches_tracked) == (True, 0)


def test_a_batch_that_does_not_fit_is_halved():
    def small(points):
        if len(points) > 10:
            raise torch.OutOfMemoryError
        return points

    assert (
        predict(small, [0, 1], sigma=1, seed=1).votes == predict(torch.clone, [0, 1], sigma=1, seed=1).votes
    )


def test_more_votes_than_the_noise_can_bear():
    with pytest.raises(InputError, match="10,000,000"):
        certify(torch.clone, [0, 1], sigma=1, samples=10**7 + 1)


def test_abstention():
    for function in (certify, predict):
        result = function(torch.clone, [0, 0], sigma=1, samples=1000, seed=1)
        assert (result.label, result.radius, result.answer) == (None, 0, "abstain")


def test_the_diffusion_denoiser_inverts_the_noise_that_it_is_told():
    clean, added = torch.tensor([[1.0, 2.0]]), torch.tensor([[0.5, -1.0]])
    denoise = crownproof.diffusion_denoiser(lambda _, times: added * (times == 1), [0.9, 0.5, 0.1], sigma=1)
    assert torch.allclose(denoise(clean + added), clean)


@pytest.mark.parametrize(
    ("classifier", "x", "message"),
    [
        (DIGITS, [1, 2], "takes 64 number"),
        (DIGITS.with_name("robust.vnnlib"), [1], "not a model"),
        (torch.clone, [1], "two or more classes"),
        (torch.sum, [1, 2], "one row for each input"),
        (torch.sqrt, [0, 0], "NaN"),
        (torch.clone, [1, np.nan], "row 2"),
    ],
)
def test_bad_input(classifier, x, message):
    with pytest.raises(InputError, match=message):
        predict(classifier, x, sigma=1, seed=1)
