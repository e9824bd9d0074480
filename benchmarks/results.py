"""The results file: one line of JSON for each run of a tool on an instance."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from crownproof_check.errors import InputError

OURS = "crownproof"


class Proof(msgspec.Struct, frozen=True):
    """What is known only of crownproof's `unsat` answers."""

    search_seconds: float  # start-up left out
    check_seconds: float
    splits_inputs: bool
    gzipped_bytes: int
    steps: dict[str, int]


class Run(msgspec.Struct, frozen=True, omit_defaults=True):
    family: str
    row: int
    onnx: str
    vnnlib: str
    expected: str | None
    tool: str
    timeout: float
    verdict: str  # sat, unsat, unknown, timed-out or error
    seconds: float
    megabytes: float
    note: str = ""
    refusals: int = 0
    proof: Proof | None = None

    @property
    def key(self) -> tuple[str, int, str]:
        return self.family, self.row, self.tool

    @property
    def answered(self) -> bool:
        return self.verdict in ("sat", "unsat")

    @property
    def wrong(self) -> bool:
        return self.answered and self.expected not in (None, self.verdict)

    @property
    def solved(self) -> bool:
        return self.answered and not self.wrong

    @property
    def charged(self) -> float:
        """The time, with anything unsolved counted at the limit."""
        return self.seconds if self.solved else self.timeout

    def within(self, timeout: float) -> "Run":
        """The same run, had it been ended at this limit."""
        if self.seconds > timeout:
            return replace(self, timeout=timeout, seconds=timeout, verdict="timed-out", proof=None)
        return replace(self, timeout=min(timeout, self.timeout))


def load(path: Path) -> dict[tuple[str, int, str], Run]:
    """A later line replaces an earlier one for the same instance and tool."""
    runs = {}
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            run = msgspec.json.decode(line, type=Run)
        except msgspec.DecodeError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        runs[run.key] = run
    return runs


def append(path: Path, run: Run) -> None:
    with path.open("ab") as file:
        file.write(msgspec.json.encode(run) + b"\n")
