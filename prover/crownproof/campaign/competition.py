"""Answers one instance in VNN-COMP's result file, for vnncomp/run_instance.sh."""

import argparse
import signal
import sys
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from crownproof_check.errors import InputError

from ..api import verify
from ..display import as_text
from ..instances import stored
from ..options import seconds
from ..result import Result
from ..scratch import spare_inputs, write_whole


def result_text(result: Result) -> str:
    """One word, then any counterexample. The competition reads only decimals there, and no comments."""
    if result.witness is None:
        return result.verdict.replace("timed-out", "timeout")
    inputs = tuple(map(_decimal, result.witness.inputs))
    bare = replace(result.witness, inputs=inputs, is_float32=True, holds_in_float32=True)
    return as_text(Result("sat", witness=bare))


def _decimal(value: Fraction) -> Fraction:
    """The value itself if its decimal ends, and else the nearest double."""
    ends = pow(10, value.denominator.bit_length(), value.denominator) == 0
    return value if ends else Fraction(float(value))


def main() -> None:
    parser = argparse.ArgumentParser(prog="run_instance.sh v1 CATEGORY")
    for name, kind in ("model", str), ("query", str), ("results", Path), ("timeout", seconds):
        parser.add_argument(name, type=kind)
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("run_instance.sh: terminated"))
    model, query = stored(Path(), args.model), stored(Path(), args.query)
    try:
        spare_inputs(args.results, [model, query], "result")
        write_whole(args.results, b"error\n", "result")  # until there is better, so that no old answer stays
    except InputError as error:
        parser.error(str(error))
    try:
        result = verify(query, network=model, timeout=args.timeout)
    except InputError as error:
        print(f"crownproof: {error}", file=sys.stderr)
        return
    write_whole(args.results, f"{result_text(result)}\n".encode(), "result")
    print("\n".join(line for line in as_text(result).splitlines() if not line.lstrip().startswith("(")))


if __name__ == "__main__":
    main()
