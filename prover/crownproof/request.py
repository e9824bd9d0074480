"""One call of `verify`, as the search sees it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from .clock import Clock
from .result import Progress, Result

if TYPE_CHECKING:
    from crownproof_check.network import Network
    from crownproof_check.query import Query

    from .checker_process import CheckerProcess


@dataclass(frozen=True)
class Request:
    query: Path
    network: dict[str, Path]  # by name in the query; a single one may have the name ""
    proof: Path | None
    draft: Path  # where the certificate is written, in a scratch folder; it becomes `proof` once accepted
    device: str
    attack: bool
    cuts: bool
    frontier_bytes: int
    clock: Clock
    arithmetic: str | None = None
    claim: ClassVar[str] = "unsat"  # of a certificate with steps

    @cached_property
    def problem(self) -> "tuple[Network, Query]":
        from .reading import read

        return read(self.query, self.network, self.arithmetic)

    def answer(self, checker: "CheckerProcess", on_progress: Callable[[Progress], None]) -> Result:
        from .attempts import answer  # torch loads while the checker reads

        return answer(self, checker, on_progress)
