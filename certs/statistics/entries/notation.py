"""Short ways to write records and entries."""

from dataclasses import dataclass
from fractions import Fraction

from naive_statistics import REALS

TINY = Fraction(1, 10**30)  # too small for a double beside 1
FAINT = Fraction(1, 10**400)  # too small for a ball of 1,024 bits


@dataclass
class Entry:
    """A refused record's name starts with its verdict, and so does a conditional one's."""

    name: str
    why: str
    record: dict
    refused: bool = False
    withheld: tuple = ()  # files that the record names, and the checker is not given
    extra: tuple = ()  # the other way round
    expect: str = ""
    gzipped: bool = False

    @property
    def verdict(self):
        first = self.name.partition("-")[0]
        return first if self.refused or first == "conditional" else "valid"


def good(name, why, record, **options):
    return Entry(name, why, record, **options)


def bad(name, why, record, **options):
    return Entry(name, why, record, refused=True, **options)


def written(value):
    """Fractions become strings, and fields that are `...` are left out."""
    if isinstance(value, dict):
        return {name: written(item) for name, item in value.items() if item is not ...}
    if isinstance(value, list | tuple):
        return [written(item) for item in value]
    return str(value) if isinstance(value, Fraction) else value


def document(claim, fields):
    return written({"format": "crownproof", "version": 1, "claim": claim} | fields)


def around(value, digits=60):
    """The nearest decimals below and above an irrational number. Balls of 128 bits cannot part them."""
    below = Fraction(int(REALS.floor(value * 10**digits)), 10**digits)
    return below, below + Fraction(1, 10**digits)
