"""The statistical commands. Each loads its libraries only when it runs."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import crownproof
from crownproof_check.cli import add_file_options, network_path, usable_cores

from ..scratch import scratch_folder

Parser = argparse.ArgumentParser
SHARED = ("command", "kind", "run", "proof", "json")
SCORES = ["given", "absolute", "normalised", "normalized", "quantile", "lac", "aps", "raps"]


def add(commands: Any) -> None:
    for name, summary, options, function, refusal in (
        ("conformal", "print a split conformal threshold", _conformal, "conformal", ""),
        ("trajectory", "print conformal radii for each step of a trajectory", _trajectory, "trajectory", ""),
        ("plan", "check that a plan keeps clear of a forecast trajectory", _plan, _planned, "fails"),
        ("scenario", "solve a sampled linear program, and print its risk", _scenario, "scenario", "no-claim"),
        ("validate", "print a lower bound on a success rate", _validate, "validate", "no-claim"),
        ("certify", "print a smoothed classifier's class and radius", _certify, "certify", ""),
        ("predict", "print a smoothed classifier's class", _predict, "predict", ""),
        ("combine", "join proofs and statistical records into one requirement", _combine, "combine", "fails"),
    ):
        parser = commands.add_parser(
            name, help=summary, description=f"{summary.capitalize()}.", argument_default=argparse.SUPPRESS
        )
        options(parser)
        parser.add_argument("--proof", type=Path, metavar="FILE", default=None, help="keep the record")
        parser.add_argument("--json", action="store_true", default=False, help="print one JSON object")
        parser.set_defaults(run=_runner(function, refusal))
    _samples(commands.add_parser("samples", help="print how many samples a guarantee needs"))


def _options(args: argparse.Namespace) -> dict[str, Any]:
    """Options have the names of the functions' parameters, and those not given keep their defaults there."""
    return {name: value for name, value in vars(args).items() if name not in SHARED}


def _runner(
    function: str | Callable[..., Any], refusal: str
) -> Callable[[argparse.Namespace], tuple[int, str]]:
    def run(args: argparse.Namespace) -> tuple[int, str]:
        import msgspec

        with scratch_folder(args.proof, "record"):  # to fail now, not after the work
            pass
        try:
            claim = (getattr(crownproof, function) if isinstance(function, str) else function)(
                **_options(args)
            )
        except crownproof.NoClaim as reason:
            return 1, json.dumps(
                {"answer": refusal, "reason": str(reason)}
            ) if args.json else f"{refusal}\n{reason}"
        if args.proof:
            claim.save(args.proof)
        if not args.json:
            return 0, f"{claim.answer}\n{claim.receipt}"
        fields = {"record": json.loads(claim.checked.document), "receipt": msgspec.to_builtins(claim.receipt)}
        return 0, json.dumps({"answer": claim.answer.partition("\n")[0], **fields})

    return run


def _listed(text: str) -> list[str]:
    return text.split(",")


def _levels(parser: Parser) -> None:
    parser.add_argument("--alpha", required=True, metavar="A", help="the chance of a miss, such as 0.1")
    parser.add_argument("--confidence", metavar="C", help="hold for these very data, with this confidence")


def _conformal(parser: Parser) -> None:
    parser.add_argument(
        "data", type=Path, metavar="DATA", help="table of scores, or of predictions and labels"
    )
    _levels(parser)
    parser.add_argument(
        "--score", choices=SCORES, metavar="KIND", help=f"{', '.join(SCORES)}; default: by the columns"
    )
    parser.add_argument("--group", metavar="COLUMN", help="calibrate each group on its own")
    parser.add_argument("--columns", metavar="A,B", help="the scores, the predictions, or the model's inputs")
    parser.add_argument("--label", metavar="COLUMN", help="the true values or classes")
    parser.add_argument(
        "--network", type=network_path, metavar="MODEL", help="compute the predictions exactly"
    )
    parser.add_argument("--penalty", metavar="P", help="raps: added for each rank past the free ones")
    parser.add_argument("--free-ranks", type=int, metavar="K", help="raps: default 0")


def _tube(parser: Parser) -> None:
    _levels(parser)
    parser.add_argument("--method", choices=["union", "joint"], help="a union bound (default), or one score")
    parser.add_argument("--scales", type=_listed, metavar="S,T", help="joint: each step's typical error")


def _trajectory(parser: Parser) -> None:
    parser.add_argument(
        "data", type=Path, metavar="DATA", help="table with a row for each trajectory and step"
    )
    _tube(parser)


def _plan(parser: Parser) -> None:
    parser.add_argument("plan", type=Path, metavar="PLAN", help="table with a row for each step")
    parser.add_argument("--data", type=Path, required=True, help="the calibration trajectories")
    _tube(parser)
    constraint = parser.add_mutually_exclusive_group(required=True)
    constraint.add_argument("--clearance", metavar="D", help="the distance to keep from the agent")
    constraint.add_argument("--lipschitz", metavar="L", help="of your own constraint, in the column `margin`")


def _planned(plan: Path, clearance: str | None = None, lipschitz: str | None = None, **tube: Any) -> Any:
    return crownproof.plan(plan, tube=crownproof.trajectory(**tube), clearance=clearance, lipschitz=lipschitz)


def _scenario(parser: Parser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="table of constraints a . x <= bound")
    objective = parser.add_mutually_exclusive_group(required=True)
    objective.add_argument("--minimise", "--minimize", metavar="SUM", help='such as "2 x + y"')
    objective.add_argument("--maximise", "--maximize", metavar="SUM")
    parser.add_argument(
        "--subject-to", action="append", metavar="RELATION", help='such as "0 <= x <= 1"; repeatable'
    )
    parser.add_argument("--beta", required=True, metavar="B", help="1 - confidence, such as 1e-6")
    parser.add_argument("--epsilon", metavar="E", help="the risk to claim; default: the least that holds")
    method = parser.add_mutually_exclusive_group()
    method.add_argument("--discard", type=int, metavar="K", help="break K samples, for a better objective")
    method.add_argument("--wait-and-judge", action="store_true", help="bound the risk by the active samples")


def _validate(parser: Parser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="table of outcomes: 1 or 0, pass or fail")
    parser.add_argument(
        "--alpha", required=True, metavar="A", help="1 - confidence, for all attempts together"
    )
    parser.add_argument(
        "--method", choices=["binomial", "hoeffding"], help="default: binomial, which is tighter"
    )
    parser.add_argument(
        "--attempts", type=int, metavar="R", help="the most that were planned; they share alpha"
    )
    parser.add_argument("--column", help="the outcomes; default: `outcome`")


def _predict(parser: Parser, samples: str = "1,000") -> None:
    parser.add_argument("x", type=Path, metavar="INPUT", help="one input, as .npy or a table")
    parser.add_argument("--network", dest="model", type=network_path, required=True, help="ONNX classifier")
    parser.add_argument("--denoiser", type=network_path, metavar="MODEL", help="ONNX model to run before it")
    parser.add_argument("--sigma", required=True, metavar="S", help="the noise's standard deviation")
    parser.add_argument("--alpha", metavar="A", help="the chance of a wrong answer; default 0.001")
    parser.add_argument("--samples", type=int, metavar="N", help=f"votes to count; default {samples}")
    parser.add_argument("--seed", metavar="TEXT", help="such as an auditor's; default: a fresh random one")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"])
    parser.add_argument(
        "--batch", type=int, metavar="N", help="inputs at a time; the votes do not depend on it"
    )
    parser.add_argument("--replay", action="store_true", help="have the checker count the votes too")
    parser.set_defaults(jobs=usable_cores())


def _certify(parser: Parser) -> None:
    _predict(parser, "100,000")
    parser.add_argument("--selection", type=int, metavar="N", help="votes that choose the class; default 100")


def _combine(parser: Parser) -> None:
    parser.add_argument(
        "parts", type=Path, nargs="+", metavar="PART", help="unsat certificate or statistical record"
    )
    parser.add_argument("--nominal", metavar="V", help="the constant term; default 0")
    limit = parser.add_mutually_exclusive_group(required=True)
    limit.add_argument("--at-most", metavar="LIMIT")
    limit.add_argument("--at-least", metavar="LIMIT")
    parser.add_argument("--budget", required=True, metavar="B", help="the chance of failure that is allowed")
    parser.add_argument("--confidence", metavar="C", help="hold for these very data, if every part does")
    parser.add_argument(
        "--weights", type=_listed, metavar="V,W", help="one for each part; with 0 it only has to hold"
    )
    parser.add_argument("--group", help="of conformal parts that have groups")
    add_file_options(parser)
    parser.set_defaults(jobs=usable_cores())


def _samples(parser: Parser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True)
    conformal, scenario, hoeffding = (
        kinds.add_parser(name, help=summary, argument_default=argparse.SUPPRESS)
        for name, summary in (
            ("conformal", "rows for a finite threshold"),
            ("scenario", "samples for a design's risk"),
            ("hoeffding", "trials for a success rate"),
        )
    )
    _levels(conformal)
    conformal.add_argument("--steps", type=int, metavar="T", help="of a trajectory, under a union bound")
    scenario.add_argument("--epsilon", required=True, metavar="E", help="the chance of breaking a new sample")
    scenario.add_argument("--beta", required=True, metavar="B", help="1 - confidence")
    scenario.add_argument("--dimension", type=int, required=True, metavar="D", help="the number of variables")
    scenario.add_argument("--discard", type=int, metavar="K", help="samples to discard")
    hoeffding.add_argument("--tolerance", required=True, metavar="T", help="below the observed rate")
    hoeffding.add_argument("--alpha", required=True, metavar="A", help="1 - confidence")
    hoeffding.add_argument("--attempts", type=int, metavar="R", help="that share alpha")
    parser.set_defaults(
        run=lambda args: (0, str(getattr(crownproof, f"{args.kind}_samples")(**_options(args))))
    )
