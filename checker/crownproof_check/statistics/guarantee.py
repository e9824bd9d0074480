"""What the checker says about a record that it has accepted."""

from dataclasses import dataclass, field

import msgspec
from flint import fmpq

from ..receipt import lay_out
from .decimals import down

BEFOREHAND = (
    "The method, levels and sample size were fixed before the data were seen, and no result was discarded."
)


class Guarantee(msgspec.Struct, frozen=True):
    claim: str
    conditional: bool  # it rests on what `unchecked` lists
    vacuous: bool  # it is true, but promises nothing, at least for one group or step
    guarantees: list[str]
    random: list[str]
    assumptions: list[str]
    unchecked: list[str]
    computed: list[str]
    data: list[str]
    digests: dict[str, str]
    versions: dict[str, str]

    def __str__(self) -> str:
        sections = {
            "guarantee": self.guarantees,
            "random": self.random,
            "assumes": self.assumptions,
            "unchecked": self.unchecked,
            "computed": self.computed,
            "data": self.data,
        }
        verdict = f"{'conditional' if self.conditional else 'valid'} {self.claim}"
        return lay_out(verdict, sections, self.digests, self.versions)


@dataclass(frozen=True)
class Finding:
    """With probability at least 1 - doubt over the data, a new case fails with probability at most `risk`.

    If it is `marginal`, the risk is only an average over the data.
    """

    risk: fmpq
    doubt: fmpq
    guarantees: list[str]
    random: list[str]
    assumptions: list[str]
    computed: list[str]
    data: list[str]
    unchecked: list[str] = field(default_factory=list)
    vacuous: bool = False

    @property
    def marginal(self) -> bool:
        return bool(self.risk and not self.doubt)


def chance(risk: fmpq, doubt: fmpq, event: str) -> str:
    promise = f"ith probability at least {down(1 - risk)}, {event}."
    return f"With confidence {down(1 - doubt)} in the data: w{promise}" if doubt else f"W{promise}"
