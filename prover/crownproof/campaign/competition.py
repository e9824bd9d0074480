"""Answers one instance in VNN-COMP's result file, for vnncomp/run_instance.sh."""

import argparse
import signal
import sys
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from crownproof_check.errors import InputError

from ..api import verify
from ..display import as_text, remarks
from ..instances import stored, stored_models
from ..options import seconds
from ..result import Result
from ..scratch import spare_inputs, write_whole


def result_text(result: Result) -> str:
    """One word, then any counterexample. The competition reads only decimals there, and no comments."""
    if result.witness is None:
        return result.verdict.replace("timed-out", "timeout")
    witness = result.witness
    tensors = {n: replace(t, values=tuple(map(_decimal, t.values))) for n, t in witness.tensors.items()}
    bare = replace(witness, inputs=tuple(map(_decimal, witness.inputs)), tensors=tensors)
    return "\n".join(line for line in as_text(Result("sat", witness=bare)).split("\n") if line[0] != ";")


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
    try:
        models, query = stored_models(Path(), args.model), stored(Path(), args.query)
        spare_inputs(args.results, [*models.values(), query], "result")
        write_whole(args.results, b"error\n", "result")  # until there is better, so that no old answer stays
    except (InputError, ValueError) as error:
        parser.error(str(error))
    try:
        result = verify(query, network=models, timeout=args.timeout)
    except InputError as error:
        print(f"crownproof: {error}", file=sys.stderr)
        return
    write_whole(args.results, f"{result_text(result)}\n".encode(), "result")
    notes = remarks(result.witness) if result.witness else []
    print(as_text(replace(result, witness=None)), *(f"; {note}" for note in notes), sep="\n")


if __name__ == "__main__":
    main()
