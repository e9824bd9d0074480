"""A torch module as the network."""

import subprocess
import sys

import pytest
import torch

import crownproof
from builders import save_query
from crownproof.exporting import export
from crownproof_check.check import check
from queries2 import SAME_INPUT, save_pair


class Maximum(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dropout, self.frozen = torch.nn.Dropout(), torch.nn.Identity().eval()

    def forward(self, x):
        return self.dropout(torch.relu(x[:, :1] - x[:, 1:]) + x[:, 1:])


def test_a_kept_proof_has_its_model_beside_it(tmp_path, capfd):
    module, query = Maximum(), save_query(tmp_path / "q", [(0, 1)] * 2, 1, "(> Y_0 1)")
    result = crownproof.verify(query, network=module, proof=tmp_path / "p.json")
    assert result.models == {"": tmp_path / "p.json.onnx"}
    assert check(result.proof, network=result.models, query=query).claim == "unsat"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.json", "p.json.onnx", "q"]
    assert [each.training for each in module.modules()] == [True, True, False]
    assert __file__.encode() not in result.models[""].read_bytes()
    assert capfd.readouterr() == ("", "")


def test_modules_and_files_by_name_with_the_declared_shapes(tmp_path):
    models = {"f": export(Maximum(), torch.ones(1, 2), tmp_path / "f.onnx"), "g": Maximum()}
    query = save_pair(tmp_path / "q", SAME_INPUT, "(!= Y[0,0] V[0,0])")
    result = crownproof.verify(query, network=models, proof=tmp_path / "p.json")
    assert (result.verdict, result.models) == ("unsat", models | {"g": tmp_path / "p.json.g.onnx"})


def test_what_cannot_be_exported_is_refused(tmp_path):
    query = save_query(tmp_path / "q", [(0, 1)] * 4, 1)
    with pytest.raises(crownproof.InputError, match=r"Conv2d: .* shape \[1, 4\]; pass `example`"):
        crownproof.verify(query, network=torch.nn.Conv2d(1, 1, 2))
    with pytest.raises(crownproof.InputError, match=r"shape \[3\], \[\]"):
        crownproof.verify(query, network=torch.nn.Identity(), example=[(3,), ()])
    with pytest.raises(TypeError, match="not function"):
        crownproof.verify(query, network=lambda x: x)


def test_the_command_starts_without_torch():
    code = "import sys, crownproof.cli as c; c.main(['supports', '--onnx-operators']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "torch" not in loaded.split()
