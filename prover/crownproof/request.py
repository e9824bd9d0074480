"""One call of `verify`, as the search sees it."""

from dataclasses import dataclass
from pathlib import Path

from .clock import Clock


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
