"""Domains bounded in a second on one device, beside the floor that the matrix products alone would set.

The query must have one input box. Its worst goal is split on neurons until a batch is full, and that batch
is then bounded for a fixed number of iterations. The last line is the whole command on the same device.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

import crownproof
from crownproof.ascent import Duals, ascend
from crownproof.batches import batch_size
from crownproof.clock import Clock
from crownproof.goals import Case
from crownproof.hardware import choose_device, search_settings
from crownproof.job import EFFORTS, Job
from crownproof.net import model_layers
from crownproof.neuron_splits import choose_neuron, split_neurons
from crownproof.problem import Problem
from crownproof.region import Region
from crownproof.root import bound_layers, input_box
from crownproof.space import Space
from crownproof.tree import ProofTree
from crownproof_check.context import Context
from crownproof_check.onnx_reader import read_network
from crownproof_check.rules import Rules
from crownproof_check.vnnlib import read_query


def full_batch(job: Job) -> tuple[Region, Duals]:
    case = Case.of(job.rules.query)
    first, context = input_box(job, Context(case.clauses))
    layers = model_layers(job.rules.network, torch.empty(0, device=job.device))
    problem = Problem(job, layers, context.boxes[0], list(case.goals(job.rules.query)))
    space = Space(problem, bound_layers(job, problem.net, first, context, optimise=True), reduced=True)
    roots = space.first_domains(1)
    worst = roots[roots.bound.argmin()[None]]
    region, duals = space.region(worst), space.duals(worst)
    while 2 * len(duals.mu) <= batch_size(space) and region.unstable.any(1).all():
        nu = duals.walk(region).hidden_nu(space.net)
        region, duals = split_neurons(region, duals, nu, choose_neuron(region, duals, nu, space.bias))
    return region, duals


def median_seconds(work: Callable[[], object], device: torch.device) -> float:
    times = []
    for _ in range(8):
        began = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("query", type=Path)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--iterations", type=int, default=20)
    parser.add_argument("--timeout", type=float, default=60)
    args = parser.parse_args()
    device, model = choose_device(args.device), read_network(args.model)
    with tempfile.TemporaryFile() as scratch, search_settings(device):
        rules, clock = Rules(model, read_query(args.query, model)), Clock(None)
        job = Job(rules, ProofTree(scratch), clock, device, EFFORTS[0], False, False, 0, lambda _: None)
        region, duals = full_batch(job)
        count, layers = len(duals.mu), region.net.layers
        values = [duals.mu.new_ones(count, len(layer.bias)) for layer in layers]

        def products() -> None:
            for _ in range(args.iterations):
                for layer, on_z in zip(layers, values, strict=True):
                    for linear in layer.maps:
                        linear.backward(on_z)
                        linear.forward(values[linear.source])

        ascent = median_seconds(lambda: ascend(region, duals, args.iterations, clock), device)
        floor = median_seconds(products, device)
    print(f"{torch.cuda.get_device_name() if device.type == 'cuda' else 'CPU'}, torch {torch.__version__}")
    print(f"batch of {count:,}, {region.net.hidden:,} unstable neurons, {args.iterations} iterations")
    print(f"{count / ascent:,.0f} domains/s: {floor / ascent:.0%} of the products' {count / floor:,.0f}")
    result = crownproof.verify(args.query, network=args.model, device=args.device, timeout=args.timeout)
    print(
        f"verify: {result.verdict}, {result.progress.domains:,} domains, {len(result.refusals)} refused, "
        f"search {result.search_seconds - result.startup_seconds:.2f} s, check {result.check_seconds:.2f} s"
    )


if __name__ == "__main__":
    main()
