"""`crownproof supports`, which answers the questions of the VNN-LIB solver interface."""

import argparse
from collections.abc import Iterable
from typing import Any

from crownproof_check.claims import ARITHMETICS

FIXED: dict[str, Iterable[str]] = {
    "--onnx-element-types": ARITHMETICS,
    "--vnnlib-versions": ["1.0", "2.1"],
    "--hidden-node-theories": ["NH", "H"],
    "--multiple-input-output-theories": ["SIO", "MIO"],
    "--multiple-network-theories": ["SNET", "MENET", "MINET", "MNET"],
    "--multiple-node-comparison-theories": ["SNC", "MNC"],
    "--arithmetic-complexity-theories": ["BND", "OUTC", "LIN", "POLY"],
    "--optimised-disjunctive-reasoning": ["true"],
    "--serialise-assignments": ["true"],
}
CONSTANTS_ONLY = {"Cast", "CastLike", "Equal", "Where"}  # to list them would promise more than is read
SPELLINGS = {
    "--multiple-input-output-theories": ["--multiple-inputs-output-theories"]
}  # the standard has both


def add(commands: Any) -> None:
    parser = commands.add_parser(
        "supports",
        help="say what can be read, as the VNN-LIB solver interface asks",
        description="Print one capability, with one value on each line.",
    )
    group = parser.add_mutually_exclusive_group(required=True)
    for flag in ("--onnx-opset-versions", "--onnx-operators", *FIXED):
        group.add_argument(flag, *SPELLINGS.get(flag, ()), dest="flag", action="store_const", const=flag)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> tuple[int, str]:
    return 0, "\n".join(FIXED.get(args.flag) or _from_the_reader(args.flag))


def _from_the_reader(flag: str) -> list[str]:
    from crownproof_check.support import OPERATORS, OPSETS, REAL_ONLY

    if flag == "--onnx-opset-versions":
        return [str(OPSETS[0]), str(OPSETS[-1])]
    return [name + " real" * (name in REAL_ONLY) for name in sorted(OPERATORS.keys() - CONSTANTS_ONLY)]
