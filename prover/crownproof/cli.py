"""The `crownproof` command."""

import argparse
import gc
import signal
import sys
from collections.abc import Sequence

from crownproof_check.cli import say
from crownproof_check.errors import InputError
from crownproof_check.version import __version__

from . import bundle_command, supports_command, verify_command
from .campaign import commands as campaign_commands
from .differential import diff_command, witness_command
from .generation import commands as generation_commands
from .questions import commands as question_commands
from .reports import command as report_command
from .statistics import commands as statistics_commands


def _parser() -> argparse.ArgumentParser:
    """Each command sets `run`, which takes the arguments and returns the exit status and the output."""
    parser = argparse.ArgumentParser(
        prog="crownproof", description="Verify neural networks, with checked proofs."
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument(
        "--name", action="version", version="crownproof", help="show the solver's name and exit"
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    verify_command.add(commands)
    question_commands.add(commands)
    campaign_commands.add(commands)
    statistics_commands.add(commands)
    bundle_command.add(commands)
    witness_command.add(commands)
    generation_commands.add(commands)
    diff_command.add(commands)
    report_command.add(commands)
    supports_command.add(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that scratch files go
    try:
        status, text = args.run(args)
        say(text)
    except InputError as error:
        print(f"crownproof: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    gc.freeze()  # or Python searches all libraries' objects for cycles as it exits
    return int(status)
