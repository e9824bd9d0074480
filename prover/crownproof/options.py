"""Options that several commands share."""

import argparse
from pathlib import Path
from typing import Any

from crownproof_check.cli import add_arithmetic, add_file_options, by_name, named_network, network_path


def seconds(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("it must be a positive number of seconds")
    return float(text)


def add_network(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--network", type=network_path, required=True, metavar="[NAME=]MODEL", help="ONNX model"
    )


def add_networks(parser: argparse.ArgumentParser) -> None:
    """`--network` for each network of a query, and `--arithmetic`."""
    meaning = "ONNX model; one for each network of the query"
    parser.add_argument(
        "--network", type=named_network, action="append", default=[], metavar="[NAME=]MODEL", help=meaning
    )
    add_arithmetic(parser)


def add_evidence_options(parser: argparse.ArgumentParser) -> None:
    add_file_options(parser, named_network)
    add_arithmetic(parser)


def evidence_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords for what a certificate or a record is about. A record's models go by their digests."""
    network: list[Path] | dict[str, Path] = [model for _, model in args.network]
    if not args.data and any(name for name, _ in args.network):
        network = by_name(args.network)
    return {"network": network, "query": args.query, "data": args.data, "arithmetic": args.arithmetic}
