"""Success rates, from the outcomes of trials."""

import numpy as np
from flint import fmpq

from ..exact import Index, Mask
from .decimals import listing, near
from .evidence import Evidence
from .guarantee import Finding, chance
from .records import Validation, distinct, level, need, number
from .table import Table
from .tails import hoeffding_holds, rate_at_least

SUCCESS = {"1", "true", "yes", "pass", "passed", "success"}
FAILURE = {"0", "false", "no", "fail", "failed", "failure"}


def successes_of(table: Table, column: str) -> Mask:
    outcomes = table.texts(column)
    with table.faults():
        if odd := set(outcomes) - SUCCESS - FAILURE:
            row = next(i for i, each in enumerate(outcomes) if each in odd)
            where, word = f"row {table.rows[row]}, column {column!r}", outcomes[row] and repr(outcomes[row])
            raise ValueError(f"{where} is {word or 'empty'}; an outcome is 1 or 0, or pass or fail")
        if table.headed and (column in FAILURE or column in outcomes):
            raise ValueError(
                f"the header {column!r} may be an outcome; name the column `outcome`, with 1 for success"
            )
    return np.array([each in SUCCESS for each in outcomes])


def attempts_of(table: Table) -> dict[str, Index]:
    return table.groups("attempt" if "attempt" in table else None)


def rate_holds(method: str, rate: fmpq, successes: int, trials: int, alpha: fmpq) -> bool:
    if method == "hoeffding" and rate > 0:
        return hoeffding_holds(fmpq(successes, trials) - rate, trials, alpha)
    return rate_at_least(rate, successes, trials, alpha)


def check_validation(record: Validation, evidence: Evidence) -> Finding:
    table, alpha = evidence.table(record.data), level(record.alpha, "alpha")
    distinct(record.column, "attempt")
    succeeded, attempts = successes_of(table, record.column), attempts_of(table)
    stated = [each.name for each in record.attempts]
    need(
        stated == list(attempts),
        "groups",
        f"the table's attempts are {listing(attempts)}, not {listing(stated)}",
    )
    spent = sum((level(each.alpha, "an attempt's alpha") for each in record.attempts), fmpq(0))
    need(spent <= alpha, "budget", f"the attempts spend {near(spent)} of a budget of {near(alpha)}")

    guarantees, computed = [], [f"outcomes: column {record.column!r}"]
    for each in record.attempts:
        rows, rate, share = attempts[each.name], number(each.rate), number(each.alpha)
        trials, successes, of = (
            len(rows),
            int(succeeded[rows].sum()),
            f" of attempt {each.name!r}" if each.name else "",
        )
        counts = f"{successes:,} successes in {trials:,} trials{of}"
        need((each.trials, each.successes) == (trials, successes), "samples", f"there are {counts}")
        holds = rate_holds(record.method, rate, successes, trials, share)
        need(holds, "validation.rate", f"{counts} do not give the rate {near(rate)} at alpha {near(share)}")
        guarantees.append(chance(1 - rate, alpha, f"a new trial{of} succeeds"))
        computed.append(f"{counts}; {record.method} bound at alpha {near(share)}")

    random = [
        "The confidence is over the trials of all attempts together; the probability is over a new one."
    ]
    assumptions = [
        "An attempt's trials, old and new, are independent draws from one distribution.",
        "Its design, its number of trials and its alpha were fixed before those trials were run.",
        "The table holds every trial of every attempt, failed ones too.",
    ]
    data = table.describe([record.column, "attempt" if "attempt" in table else None])
    risk = 1 - number(record.attempts[-1].rate)
    return Finding(risk, alpha, guarantees, random, assumptions, computed, [data], vacuous=risk == 1)
