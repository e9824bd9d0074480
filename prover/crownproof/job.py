"""What every part of one search shares."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from crownproof_check.rules import Rules

from .clock import Clock
from .result import Progress
from .tree import ProofTree


@dataclass(frozen=True)
class Effort:
    """How carefully to search. With no lemmas, every bound is exact and so is every leaf."""

    dtype: torch.dtype
    caution: float  # a factor on the slack
    lemmas: bool = True


EFFORTS = (Effort(torch.float32, 1.0), Effort(torch.float64, 16.0), Effort(torch.float64, 1.0, lemmas=False))


class Undecided(Exception):
    """A domain can be neither closed nor split, and has shown no witness. The message says why."""


class Undecidable(Undecided):
    """Exact arithmetic has found this, so no more careful effort would help."""


@dataclass
class Job:
    rules: Rules
    tree: ProofTree
    clock: Clock
    device: torch.device
    effort: Effort
    attack: bool
    cuts: bool
    frontier_bytes: int
    report: Callable[[Progress], None]
    progress: Progress = field(default_factory=Progress)
    search_seconds: float = 0.0  # in the searches that have ended
    attack_seconds: float = 0.0  # within searches
