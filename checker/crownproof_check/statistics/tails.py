"""Inequalities between tails of distributions. Each is true only if exact or ball arithmetic shows it."""

from collections.abc import Callable

from flint import arb, ctx, fmpq, fmpz

PRECISIONS = (128, 1024)
EXACT_WORK = 2**26  # terms times bits


def at_most(sides: Callable[[], tuple[arb, arb | fmpq]], undecided: Callable[[], bool] = bool) -> bool:
    """Whether the first side is at most the second. Balls that overlap compare as false both ways."""
    for bits in PRECISIONS:
        with ctx.workprec(bits):
            left, right = sides()
            if left <= right or left > right:
                return bool(left <= right)
    return undecided()


def exactly(j: int, n: int, p: fmpq) -> arb:
    """The probability of exactly j successes in n trials."""
    return arb.bin_uiui(n, j) * arb(p) ** j * arb(1 - p) ** (n - j)


def binomial(j: int, n: int, p: fmpq) -> arb:
    """B(j; n, p): the probability of at most j successes, for 0 < p < 1.

    Below the mean the terms fall as j does, so those that are left out are each at most the last one.
    """
    if j < 0:
        return arb(0)
    if j >= n * p:
        return 1 - binomial(n - j - 1, n, 1 - p)
    odds, small, term, total, left = arb((1 - p) / p), arb(2) ** -ctx.prec, arb(1), arb(1), j
    while left and not term < small:
        term = term * odds * left / (n - left + 1)
        total, left = total + term, left - 1
    return exactly(j, n, p) * (total + arb(0, 1) * term * left)


def binomial_at_most(j: int, n: int, p: fmpq, bound: fmpq) -> bool:
    """Whether B(j; n, p) <= bound. The two can be equal, which only the exact sum shows."""

    def in_integers() -> bool:
        if (j + 1) * n * p.height_bits() > EXACT_WORK:
            return False
        terms = (fmpz.bin_uiui(n, i) * p.p**i * (p.q - p.p) ** (n - i) for i in range(min(j, n) + 1))
        return bool(sum(terms) <= bound * p.q**n)

    return at_most(lambda: (binomial(j, n, p), bound), in_integers)


def rate_at_least(rate: fmpq, successes: int, trials: int, alpha: fmpq) -> bool:
    """Whether `rate` is at most the Clopper-Pearson lower bound."""
    return rate == 0 or (0 < rate < 1 and binomial_at_most(trials - successes, trials, 1 - rate, alpha))


def hoeffding_holds(gap: fmpq, trials: int, alpha: fmpq) -> bool:
    """Whether the observed rate exceeds the true one by `gap` with probability at most alpha."""
    return gap > 0 and at_most(lambda: (arb(-2 * trials * gap * gap).exp(), alpha))


def normal(x: fmpq) -> arb:
    """Phi(x): the standard normal distribution function."""
    return (arb(-x) / arb(2).sqrt()).erfc() / 2
