"""Success rates, from the outcomes of trials."""

from dataclasses import dataclass
from typing import Literal

from flint import fmpq

from crownproof_check.errors import InputError
from crownproof_check.statistics.evidence import Evidence
from crownproof_check.statistics.records import Attempt, Validation, number
from crownproof_check.statistics.table import Table
from crownproof_check.statistics.validation import attempts_of, rate_holds, successes_of

from .claim import HEAD, Claim, NoClaim, checked
from .data import Data, find, in_order, missing, named, table_of
from .numbers import Number, float_down, least_decimal, level, spell, whole

DIGITS = 6


@dataclass(frozen=True)
class SuccessRate(Claim):
    """Lower bounds, rounded down."""

    rate: float  # of the last attempt
    rates: dict[str, float]  # by attempt; "" if the data have no such column

    @property
    def answer(self) -> str:
        assert isinstance(self.checked.record, Validation)
        return self.checked.record.attempts[-1].rate


def validate(
    data: Data, *, alpha: Number, method: Literal["binomial", "hoeffding"] = "binomial",
    attempts: int | None = None, column: str | None = None,
) -> SuccessRate:  # fmt: skip
    """A rate that the chance of success is at least, with confidence 1 - alpha.

    `data` holds outcomes, and may have a column "attempt". If at most `attempts` were planned, each gets an
    equal share of alpha. Otherwise attempt i gets alpha / (i (i + 1)), which allows any number of them.
    """
    if method not in ("binomial", "hoeffding"):
        raise InputError(f"the method is `binomial` or `hoeffding`, not {method!r}")
    budget, table = level(alpha, "alpha"), table_of(data)
    column = named([column])[0] if column else _outcomes(table)
    if column == "attempt":
        raise InputError("the column `attempt` tells attempts apart, and cannot hold the outcomes")
    succeeded, groups = successes_of(table, column), attempts_of(table)
    if strays := [name for name in table.names if name.startswith("attempt") and "attempt" not in table]:
        raise InputError(f"{table.source}: if {strays[0]!r} tells the attempts apart, name it `attempt`")
    if list(groups) != in_order(list(groups)):
        raise InputError(f"{table.source}: list the attempts in the order in which they were made")
    if attempts is None and "attempt" in table:
        shares = [budget / (i * (i + 1)) for i in range(1, len(groups) + 1)]
    elif len(groups) <= (planned := whole(1 if attempts is None else attempts, "attempts", 1)):
        shares = [budget / planned] * len(groups)
    else:
        raise NoClaim(
            f"the budget is overspent: there are {len(groups)} attempts, but only {planned} were planned"
        )
    stated = []
    for (name, rows), share in zip(groups.items(), shares, strict=True):
        successes = int(succeeded[rows].sum())
        rate = lower_rate(method, successes, len(rows), share, DIGITS)
        stated.append(
            Attempt(name=name, trials=len(rows), successes=successes, alpha=spell(share), rate=spell(rate))
        )
    record = Validation(
        **HEAD, data=table.digest, column=column, method=method, alpha=spell(budget), attempts=stated
    )
    rates = {each.name: float_down(number(each.rate)) for each in stated}
    return SuccessRate(checked(record, Evidence([table])), rates[stated[-1].name], rates)


def lower_rate(method: str, successes: int, trials: int, alpha: fmpq, digits: int) -> fmpq:
    return 1 - least_decimal(
        lambda failing: rate_holds(method, 1 - failing, successes, trials, alpha), digits
    )


def _outcomes(table: Table) -> str:
    """A column of another name may have 1 for a failure, so the user must choose it."""
    if found := find(table, "outcome") or (not table.headed and len(table.names) == 1 and table.names[0]):
        return found
    raise missing(table, "a column `outcome`, or your choice of another in which 1 means success")
