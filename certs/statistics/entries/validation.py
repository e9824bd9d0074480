"""Records of section 7."""

from fractions import Fraction

from naive_statistics import REALS, at_most

from .inputs import digest
from .notation import FAINT, TINY, around, bad, document, good

FIRST = {"name": "first", "trials": 3, "successes": 2, "alpha": "0.03", "rate": "0.1"}
SECOND = {"name": "second", "trials": 4, "successes": 4, "alpha": "0.07", "rate": "0.5"}


def validation(rate="0.6", alpha="0.05", table="trials", trials=10, successes=9, **fields):
    attempts = [{"trials": trials, "successes": successes, "alpha": alpha, "rate": rate}]
    stated = {"column": "outcome", "method": "binomial", "alpha": alpha, "attempts": attempts}
    return document("validation", {"data": digest(table)} | stated | fields)


def hoeffding(*values, **fields):
    return validation(*values, method="hoeffding", **fields)


def repeated(*attempts, alpha="0.1"):
    return validation(alpha=alpha, table="attempts", attempts=attempts)


def all_four(table, column):
    return validation("0.4", "0.05", table, 4, 4, column=column)


# fmt: off
def entries():
    edge, (below, above) = at_most(1, 10, Fraction(2, 5)), around(REALS.exp(REALS.mpf(-32) / 10))
    for name, why, record in [
        ("binomial", "Every word for a success.", validation()),
        ("binomial-equal", "The tail is exactly alpha.", validation(alpha=edge)),
        ("binomial-poor", "Every word for a failure.", validation("0.03", "0.05", "trials-poor", 10, 2)),
        ("binomial-no-successes", "The rate 0 always holds.", validation("0", "0.05", "trials-failed", 3, 0)),
        ("hoeffding", "Alpha is exp(-3.2), rounded up.", hoeffding("0.5", above)),
        ("hoeffding-zero", "The rate 0 holds where the inequality does not.",
         hoeffding("0", "0.05", "trials-poor", 10, 2)),
        ("attempts", "The attempts spend exactly alpha.", repeated(FIRST, SECOND)),
        ("attempts-unspent", "Some of alpha is left.", repeated(FIRST, SECOND, alpha="0.2")),
        ("no-header", "The column's name, 1, is no header.", all_four("trials-bare", "1")),
        ("headed-pass", "The header is a success, and no outcome is spelt so.",
         all_four("trials-headed-pass", "pass")),
    ]:
        yield good(f"validation-{name}", why, record)
    for name, why, record in [
        ("validation.rate-binomial-faint", "The tail exceeds alpha by 10^-400.",
         validation(alpha=edge - FAINT)),
        ("validation.rate-rounded-up", "The rate is 10^-30 too high.",
         validation(Fraction(3, 5) + TINY, edge)),
        ("validation.rate-binomial-negative", "It is true, and no rate.", validation("-0.1")),
        ("validation.rate-binomial-one", "No number of trials shows it.",
         validation("1", "0.05", "trials-bare", 4, 4, column="1")),
        ("validation.rate-binomial-above-one", "The sum would be negative.", validation("1.5")),
        ("validation.rate-no-successes", "Only 0 holds.", validation(TINY, "0.05", "trials-failed", 3, 0)),
        ("validation.rate-hoeffding", "Alpha is exp(-3.2), rounded down.", hoeffding("0.5", below)),
        ("validation.rate-hoeffding-as-binomial", "Only the binomial tail gives it.", hoeffding()),
        ("validation.rate-hoeffding-negative", "It is true, and no rate.", hoeffding("-0.1")),
        ("validation.rate-hoeffding-above-observed", "The square hides the sign.",
         hoeffding("0.9", "0.05", "trials-poor", 10, 2)),
        ("validation.rate-first-attempt", "Every attempt is checked.",
         repeated(FIRST | {"rate": "0.2"}, SECOND)),
        ("validation.rate-whole-alpha", "It would hold at 0.1, not at its share.",
         repeated(FIRST, SECOND | {"rate": "0.55"})),
        ("budget-validation-overspent", "The attempts spend 10^-30 too much.",
         repeated(FIRST, SECOND, alpha=Fraction(1, 10) - TINY)),
        ("budget-validation-alpha-reused", "Each attempt spends all of alpha.",
         repeated(FIRST | {"alpha": "0.1"}, SECOND | {"alpha": "0.1"})),
        ("level-attempt-negative", "A negative share would pay for the other.",
         repeated(FIRST | {"alpha": "-0.1", "rate": "0"}, SECOND | {"alpha": "0.2"})),
        ("level-attempt-zero", "It is 0.", repeated(FIRST | {"alpha": "0", "rate": "0"}, SECOND)),
        ("level-validation", "It is 1.", repeated(FIRST, SECOND, alpha="1")),
        ("groups-dropped-attempt", "The poor attempt is left out.", repeated(SECOND)),
        ("groups-attempts-in-another-order", "The last attempt gives the risk.", repeated(SECOND, FIRST)),
        ("samples-dropped-failure", "The failed trial is left out.", validation(trials=9)),
        ("samples-successes", "The failed trial is counted as a success.", validation(successes=10)),
        ("samples-too-few-successes", "There are 9.", validation("0.4", successes=8)),
        ("unusable-outcome", "Maybe is no outcome.", validation("0", "0.05", "trials-unclear", 3, 2)),
        ("unusable-headed-fail", "A 1 under this header may be a failure.",
         all_four("trials-headed-fail", "fail")),
        ("unusable-headed-by-an-outcome", "The header may be a trial.",
         all_four("trials-headed-by-outcome", "pass")),
    ]:
        yield bad(name, why, record)
# fmt: on
