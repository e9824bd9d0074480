"""Options that several commands share."""

import argparse

from crownproof_check.cli import network_path


def seconds(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("it must be a positive number of seconds")
    return float(text)


def add_network(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--network", type=network_path, required=True, metavar="[NAME=]MODEL", help="ONNX model"
    )
