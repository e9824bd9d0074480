"""Times `bounds`, `robust` and `radius`, each as a command and as a function, and prints a table.

    python benchmarks/questions.py --bounds MODEL QUERY [--bounds ...] --robust MODEL DATA NORM RADIUS [...]

A function's time is that of a call in a process that has loaded torch. CPU time includes child processes.
"""

import argparse
import os
import subprocess
import sys
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import crownproof


def timed(function):
    began, before = time.monotonic(), sum(os.times()[:4])
    result = function()
    return result, f"{time.monotonic() - began:.1f} ({sum(os.times()[:4]) - before:.1f})"


def row(name, model, words, call, describe):
    command = [sys.executable, "-m", "crownproof", *words, "--network", model]
    _, outside = timed(partial(subprocess.run, list(map(str, command)), check=True, capture_output=True))
    result, inside = timed(call)
    print(
        f"| {name} | {Path(model).name.partition('.')[0]} | {outside} | {inside} | {describe(result)} |",
        flush=True,
    )


def widths(found):
    mean = sum(high - low for low, high in zip(found.lower, found.upper, strict=True)) / len(found.lower)
    return f"mean width {float(mean):.4g}" + (f", {found.method}, not converged" * (not found.converged))


def counts(found):
    return ", ".join(f"{count} {verdict}" for verdict, count in found.counts.most_common())


def bracket(found):
    return f"{float(found.lower or 0):.4g} to {float(found.upper or 'inf'):.4g} in {found.tries} tries"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--bounds", nargs=2, action="append", default=[], metavar=("MODEL", "QUERY"))
    parser.add_argument(
        "--robust", nargs=4, action="append", default=[], metavar=("MODEL", "DATA", "NORM", "RADIUS")
    )
    parser.add_argument("--first", type=int, default=10, help="inputs for `robust`")
    parser.add_argument("--timeout", type=float, default=10, help="for `bab`, `radius` and each input")
    args = parser.parse_args()
    import_module("crownproof.questions.stages")
    limit = ["--timeout", args.timeout]
    print("| Question | Model | Command, s (CPU) | Function, s (CPU) | Answer |\n|---|---|---|---|---|")
    for model, query in args.bounds:
        for method in ("ibp", "crown", "alpha-crown", "bab"):
            timeout = args.timeout if method == "bab" else None
            call = partial(
                crownproof.bounds, query, network=model, method=method, timeout=timeout, isolate=False
            )
            words = ["bounds", query, "--method", method, *(limit if timeout else [])]
            row(f"`bounds`, {method}", model, words, call, widths)
    for model, data, norm, radius in args.robust:
        words, shared = [data, "--norm", norm, *limit], {"norm": norm, "timeout": args.timeout}
        call = partial(crownproof.robust, model, data, radius=radius, first=args.first, **shared)
        name = f"`robust`, {args.first} inputs, l{norm} {radius}"
        row(name, model, ["robust", *words, "--radius", radius, "--first", args.first], call, counts)
        call = partial(crownproof.radius, model, data, index=0, **shared)
        row(f"`radius`, l{norm}", model, ["radius", *words, "--index", 0], call, bracket)


if __name__ == "__main__":
    main()
