"""Split conformal prediction."""

from flint import fmpq

from .decimals import listing, near, up
from .evidence import Evidence
from .guarantee import BEFOREHAND, Finding, chance
from .records import Conformal, level, need, number
from .scores import describe, predictions_of, scores_of
from .tails import binomial_at_most


def covers(rank: int, samples: int, alpha: fmpq, doubt: fmpq) -> bool:
    """Whether the score of this rank is high enough: on average, or with confidence 1 - doubt."""
    if doubt:
        return binomial_at_most(samples - rank, samples, alpha, doubt)
    return bool(rank >= (samples + 1) * (1 - alpha))


def check_rank(rank: int, samples: int, alpha: fmpq, doubt: fmpq) -> None:
    low, high = not covers(rank, samples, alpha, doubt), covers(rank - 1, samples, alpha, doubt)
    need(not low and not high, "rank", f"rank {rank} of {samples} is too {'low' if low else 'high'}")


def levels(alpha: str, confidence: str | None) -> tuple[fmpq, fmpq]:
    return level(alpha, "alpha"), fmpq(0) if confidence is None else 1 - level(confidence, "the confidence")


def randomness(doubt: fmpq, unit: str) -> tuple[list[str], list[str]]:
    """What is random, and what is assumed."""
    trained = f"The predictor and the score were fixed without the calibration {unit}."
    if doubt:
        random = f"The confidence is over the calibration {unit}; the probability is over the new one alone."
        return [random], [f"All {unit}, old and new, are independent draws from one distribution.", trained]
    random = f"The calibration {unit} and the new one together: this is an average, not a promise for each."
    return [random], [f"The calibration {unit} and the new one are exchangeable.", trained]


def check_conformal(record: Conformal, evidence: Evidence) -> Finding:
    table, score, (alpha, doubt) = (
        evidence.table(record.data),
        record.score,
        levels(record.alpha, record.confidence),
    )
    scores, groups = (
        scores_of(score, predictions_of(score, table, evidence), table),
        table.groups(record.group),
    )
    stated = [each.group for each in record.thresholds]
    need(stated == list(groups), "groups", f"the table's groups are {listing(groups)}, not {listing(stated)}")

    guarantees, computed = [], describe(score)
    for each in record.thresholds:
        rows, among = groups[each.group], f" in group {each.group!r}" if record.group else ""
        need(each.samples == len(rows), "samples", f"there are {len(rows)} rows{among}, not {each.samples}")
        check_rank(each.rank, each.samples, alpha, doubt)
        if each.threshold is None:
            need(each.rank > each.samples, "conformal.threshold", f"the threshold{among} is finite")
            guarantees.append(f"None{among}: the threshold is infinite, as there are too few rows.")
        else:
            threshold = number(each.threshold)
            below, at_most = (int(mask.sum()) for mask in scores[rows].compare(threshold))
            counts = f"{below} scores{among} are below {near(threshold)}, and {at_most} are at most that"
            need(below < each.rank <= at_most, "conformal.threshold", f"{counts}; the rank is {each.rank}")
            guarantees.append(
                chance(alpha, doubt, f"a new row{among} has a score of at most {up(threshold)}")
            )
        computed.append(f"rank {each.rank:,} of {each.samples:,}{among}")

    random, assumptions = randomness(doubt, "rows")
    if record.group:
        computed.append(f"groups: column {record.group!r}")
        random.append("Each group's guarantee stands alone. A group that is not in the table has none.")
    if score.uniform:
        assumptions.append(f"A new row gets its own random {score.uniform!r}, drawn as the table's were.")
    data = table.describe([*score.columns, score.label, score.uniform, record.group])
    vacuous = any(each.threshold is None for each in record.thresholds)
    return Finding(
        alpha, doubt, guarantees, random, [*assumptions, BEFOREHAND], computed, [data], [], vacuous
    )
