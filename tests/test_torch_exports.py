"""What `torch.onnx.export` writes loads as it is, and means what torch computes."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from crownproof_check.exact import Exact
from test_onnx_reader import evaluate, holds, rationals, read_float32, run_onnxruntime


class Block(nn.Module):
    def __init__(self, narrow, wide, stride):
        super().__init__()
        self.main = nn.Sequential(
            nn.Conv2d(narrow, wide, 3, stride, 1, bias=False), nn.BatchNorm2d(wide), nn.ReLU(),
            nn.Conv2d(wide, wide, 3, 1, 1, bias=False), nn.BatchNorm2d(wide),
        )  # fmt: skip
        self.skip = nn.Identity() if stride == 1 else nn.Conv2d(narrow, wide, 1, stride)

    def forward(self, x):
        return F.relu(self.main(x) + self.skip(x))


class Head(nn.Linear):
    def forward(self, x):
        return super().forward(x.view(x.size(0), -1))


class Assorted(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.slopes = nn.ConvTranspose2d(2, 2, 3, 2, 1, 1), nn.PReLU(2)

    def forward(self, x):
        y = F.interpolate(F.interpolate(self.slopes(self.up(x[..., :2, :3])), scale_factor=2), size=(4, 6))
        y = F.pad(y, (1, 0, 0, 3)) + x.mean((1, 2, 3), keepdim=True).expand(-1, 2, -1, -1)
        a, b = (y @ y[:, :1].repeat(1, 2, 1, 1).transpose(2, 3)).flatten(1).chunk(2, 1)
        parts = F.relu6(a), F.leaky_relu(b), torch.minimum(a, b), 1 / (a.abs() + torch.ones_like(b))
        return torch.cat([*parts, y.amax((2, 3))], 1)


MODELS = {
    "mlp": lambda: nn.Sequential(nn.Flatten(), nn.Linear(72, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 3)),
    "cnn": lambda: nn.Sequential(
        nn.Conv2d(2, 3, 3, padding="same"), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2),
        nn.BatchNorm2d(3), nn.AvgPool2d(2, 1), Head(12, 4), nn.BatchNorm1d(4),
    ),
    "resnet": lambda: nn.Sequential(
        nn.Conv2d(2, 3, 3, 1, 1), nn.MaxPool2d(3, 2, 1), Block(3, 3, 1), Block(3, 4, 2),
        nn.AdaptiveAvgPool2d(1), Head(4, 3),
    ),
    "assorted": Assorted,
}  # fmt: skip
EXPORTERS = {
    "default": {},
    "default-any-batch": {"dynamic_shapes": ({0: "batch"},)},
    "older": {"dynamo": False},
    "older-any-batch": {"dynamo": False, "dynamic_axes": {"x": {0: "batch"}}},
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", MODELS)
def test_export(name, exporter, tmp_path):
    torch.manual_seed(0)
    model, x, path = MODELS[name](), torch.randn(1, 2, 6, 6), tmp_path / "model.onnx"
    model(torch.randn(8, 2, 6, 6) * 3 + 1)  # so that the batch norms have statistics
    example = torch.cat([x, x]) if "batch" in exporter else x
    torch.onnx.export(model.eval(), (example,), path, input_names=["x"], verbose=False, **EXPORTERS[exporter])
    y, feeds = model(x).detach().numpy(), {"x": x.numpy()}
    assert [float(value) for value in evaluate(path, feeds)] == pytest.approx(y.ravel(), rel=1e-4, abs=1e-5)
    ends = read_float32(path, x.numel(), y.size).enclose(Exact.of(rationals(feeds.values())))
    assert all(holds(ends, rationals(run_onnxruntime(path, feeds, optimise))) for optimise in (False, True))
