"""Times CERTIFY beside bare inference: python benchmarks/smoothing.py [--device cuda] [MODEL.onnx ...]

Bare inference runs the same model on one fixed batch again and again, at its best batch size, with no noise
and no counting. The usual loop also draws torch's own noise and counts the votes. CERTIFY is the whole Python
call, with its record. Each figure is the best of three runs.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import torch
from torch import nn

import crownproof
from crownproof.statistics.classifiers import stage_of

BATCHES = (32, 128, 512, 2048)


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(*convolution(width, width), *convolution(width, width)[:2])

    def forward(self, x):
        return (x + self.body(x)).relu()


def convolution(inputs, outputs, stride=1):
    return [nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.ReLU()]


def modules():
    """Untrained, which does not change their speed."""
    dense = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
    small = [*convolution(1, 16), nn.MaxPool2d(2), *convolution(16, 32), nn.MaxPool2d(2), nn.Flatten()]
    deep = [*convolution(3, 16), *(Residual(16) for _ in range(3))]
    for width in (32, 64):
        deep += [*convolution(width // 2, width, 2), Residual(width), Residual(width)]
    deep += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)]
    return {
        "dense, 784-256-256-10": (dense, (784,)),
        "two convolutions, 28 by 28": (nn.Sequential(*small, nn.Linear(1568, 10)), (1, 28, 28)),
        "residual, 18 layers, 32 by 32": (nn.Sequential(*deep), (3, 32, 32)),
    }


def seconds(function, device):
    start = time.perf_counter()
    function()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


@torch.inference_mode()
def bare(run, x, batch, samples):
    points = x + torch.randn(batch, *x.shape, device=x.device)
    for _ in range(samples // batch):
        run(points)


@torch.inference_mode()
def usual(run, x, batch, samples):
    found = [run(x + 0.25 * torch.randn(batch, *x.shape, device=x.device)) for _ in range(samples // batch)]
    torch.cat(found).argmax(1).bincount()


def measure(model, run, x, args):
    bare(run, x, BATCHES[0], BATCHES[-1])
    trials = {b: min(seconds(partial(bare, run, x, b, 4096), args.device) for _ in range(2)) for b in BATCHES}
    batch = min(trials, key=trials.get)
    samples = max(1, round(2 * args.seconds / trials[batch])) * BATCHES[-1]
    certify = partial(crownproof.certify, model, x, sigma="0.25", samples=samples, device=args.device, seed=0)
    tasks = [partial(bare, run, x, batch, samples), partial(usual, run, x, batch, samples), certify]
    rounds = [[seconds(task, args.device) for task in tasks] for _ in range(3)]
    alone, loop, ours = map(min, zip(*rounds, strict=True))
    shares = (f"{time / alone - 1:+.0%} |" for time in (loop, ours))
    return f"{samples:,} | {1e6 * alone / samples:.1f} |", *shares


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="default: three torch modules")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, default=2, help="of bare inference in each run")
    args = parser.parse_args()
    torch.manual_seed(0)
    print("| Model | Samples | Bare, µs a sample | The usual loop | CERTIFY |\n|---|---|---|---|---|")
    for path in args.models:
        stage = stage_of(path, torch.empty(0, device=args.device))
        x = torch.rand(stage.inputs, device=args.device)
        print(f"| {path.name} |", *measure(path, stage.run, x, args), flush=True)
    for name, (module, shape) in ({} if args.models else modules()).items():
        module.to(args.device).eval()
        print(
            f"| {name} |", *measure(module, module, torch.rand(shape, device=args.device), args), flush=True
        )


if __name__ == "__main__":
    main()
