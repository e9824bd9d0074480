"""Arrays of exact rationals, in two representations that hold the same numbers.

An array is `num / den`, with one positive integer `den` for all entries. `num` holds either
machine words (int64) or unbounded numbers (integers and FLINT rationals). Every operation first
bounds its result, and leaves words if that could overflow. Inside `rationals_only()` words are
never used. Matrix products are FLINT's in both representations.
"""

from __future__ import annotations

import decimal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from math import gcd, lcm
from typing import Any, Generic, TypeVar

import numpy as np
from flint import fmpq, fmpq_mat, fmpz, fmpz_mat
from numpy.typing import NDArray

Array = NDArray[Any]
Index = NDArray[np.int64]
Mask = NDArray[np.bool_]
T = TypeVar("T")

WORD = 2**63
_WORDS = np.dtype(np.int64)
SHARED_DENOMINATOR = 2**512  # beyond this, each entry keeps its own
_RATIONALS_ONLY = ContextVar("rationals_only", default=False)
_quotient = np.frompyfunc(lambda a, b: fmpq(a) / b, 2, 1)
_floor = np.frompyfunc(lambda a, b: a.numerator * b.denominator // (a.denominator * b.numerator), 2, 1)


@contextmanager
def rationals_only(enabled: bool = True) -> Iterator[None]:
    token = _RATIONALS_ONLY.set(enabled)
    try:
        yield
    finally:
        _RATIONALS_ONLY.reset(token)


class lazy(Generic[T]):
    """`functools.cached_property`, without the lock that makes it slow before Python 3.12."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, _: Any) -> T:
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


class Exact:
    """An immutable array of at least one dimension. Operations broadcast as numpy's do."""

    def __init__(self, num: Array, den: int = 1) -> None:
        self.words = num.dtype == _WORDS
        if not (self.words or num.dtype == object) or num.ndim == 0:
            raise TypeError(f"not an exact array: {num.dtype} {num.shape}")
        if _RATIONALS_ONLY.get() and (self.words or den != 1):
            num, den, self.words = _quotient(num.astype(object), den), 1, False
        self.num, self.den = num, den

    @staticmethod
    def of(values: Sequence[fmpq | int]) -> Exact:
        den = 1
        for each in {int(value.denominator) for value in values}:
            if (den := lcm(den, each)) > SHARED_DENOMINATOR:
                return Exact(np.array(values, dtype=object))
        num = [int(value.numerator) * (den // int(value.denominator)) for value in values]
        return Exact(_narrow(np.array(num, dtype=object)), den)

    @staticmethod
    def zeros(*shape: int) -> Exact:
        return Exact(np.zeros(shape, dtype=np.int64))

    def rationals(self) -> list[fmpq]:
        return [fmpq(entry) / self.den for entry in self.num.ravel().tolist()]

    def height(self) -> int:
        """A bound on the bits in any numerator or denominator, as they are stored."""
        entries = [WORD] if self.words else self.num.flat
        return self.den.bit_length() + max(fmpq(entry).height_bits() for entry in entries)

    # Room for results

    @lazy
    def _size(self) -> int:
        """A positive bound on |num|. Unbounded numbers count as too large for a word."""
        if not self.words:
            return WORD
        num = self.num.ravel("K")
        return max(int(num.item(num.argmax())), -int(num.item(num.argmin())), 1) if len(num) else 1

    def _room(self, bound: int) -> Array:
        """`num`, in a type that can hold results up to `bound`."""
        return self.num if bound < WORD else self.num.astype(object, copy=False)

    def _times(self, factor: int) -> Array:
        return self.num if factor == 1 else self._room(self._size * factor) * factor

    def _over(self, den: int) -> Exact:
        return self if den == self.den else Exact(self._times(den // self.den), den)

    # Moving entries

    def __len__(self) -> int:
        return len(self.num)

    def __getitem__(self, index: Any) -> Exact:
        return Exact(self.num[index], self.den)

    def take(self, places: Index) -> Exact:
        """The entries at these places of the flattened array."""
        return Exact(self.num.take(places), self.den)

    def reshape(self, *shape: int) -> Exact:
        return Exact(self.num.reshape(shape), self.den)

    def transpose(self) -> Exact:
        return Exact(np.ascontiguousarray(self.num.T), self.den)

    def padded(self) -> Exact:
        """A matrix with one more row, of zeros, for index -1 to pick."""
        return Exact(np.vstack([self.num, np.zeros(self.num.shape[1], self.num.dtype)]), self.den)

    def repeat(self, counts: Index) -> Exact:
        """Each column, as many times as `counts` says."""
        return Exact(self.num.repeat(counts, axis=-1), self.den)

    def replace(self, index: Any, values: Exact, choose: np.ufunc | None = None) -> Exact:
        """With `values` at `index`, or with the choice of `np.maximum` or `np.minimum` between the two."""
        old, new = _aligned(self, values)
        num = old.num.astype(_WORDS if old.words and new.words else object)
        num[index] = choose(num[index], new.num) if choose else new.num
        return Exact(num, old.den)

    def scatter(self, index: Index, length: int) -> Exact:
        """Add each entry into a vector of zeros, at its `index`."""

        def add(num: Array) -> Array:
            np.add.at(sums := np.zeros(length, dtype=num.dtype), index.ravel(), num.ravel())
            return sums

        return self._added(add, int(np.bincount(index.ravel()).max(initial=1)))

    def _added(self, add: Callable[[Array], Array], count: int) -> Exact:
        """The result of `add`, which makes sums of at most `count` entries."""
        if self.words and self._size * count >= WORD and count < 2**31:
            return Exact((add(self.num >> 32).astype(object) << 32) + add(self.num & (2**32 - 1)), self.den)
        return Exact(add(self._room(self._size * count)), self.den)

    # Arithmetic

    def negative(self) -> Mask:
        return self.num < 0

    def positive(self) -> Mask:
        return self.num > 0

    def __neg__(self) -> Exact:
        return Exact(-self._room(self._size), self.den)

    def __abs__(self) -> Exact:
        return Exact(abs(self._room(self._size)), self.den)

    def __add__(self, other: Exact) -> Exact:
        a, b = _aligned(self, other)
        return Exact(a._room(a._size + b._size) + b.num, a.den)

    def __sub__(self, other: Exact) -> Exact:
        a, b = _aligned(self, other)
        return Exact(a._room(a._size + b._size) - b.num, a.den)

    def __mul__(self, other: Exact) -> Exact:
        return Exact(self._room(self._size * other._size) * other.num, self.den * other.den)

    def __truediv__(self, other: Exact) -> Exact:
        num = _quotient(self._room(WORD) * other.den, other._room(WORD))
        return Exact(num, self.den)

    def only(self, mask: Mask) -> Exact:
        """With 0 wherever the mask is false."""
        return Exact(self.num * mask if self.words else np.where(mask, self.num, 0), self.den)

    def relu(self) -> Exact:
        return Exact(np.maximum(self.num, 0), self.den)

    def max(self) -> Exact:
        """The largest entry of each column of a matrix."""
        return Exact(self.num.max(axis=0), self.den)

    def sum(self) -> Exact:
        """The sum of each column of a matrix."""
        return self._added(lambda num: num.sum(axis=0), len(self))

    def floor(self, grid: int | None, divisor: Exact | None = None) -> Exact:
        """self / divisor, rounded down to a multiple of 2^-grid. With no grid, it is not rounded."""
        if grid is None:
            return self if divisor is None else self / divisor
        if divisor is None and self.words and self.den == 2**grid:
            return self
        if divisor is None and self.words and self.den.bit_count() == 1 and self.den > 2**grid:
            return Exact(self.num >> min(self.den.bit_length() - 1 - grid, 63), 2**grid)
        divisor = ONE if divisor is None else divisor
        common = gcd(divisor.den << grid, self.den)
        top, bottom = self._times((divisor.den << grid) // common), divisor._times(self.den // common)
        if top.dtype == bottom.dtype == np.int64 and (bottom > 0).all():
            return Exact(top // bottom, 2**grid)
        return Exact(_narrow(_floor(top.astype(object), bottom.astype(object))), 2**grid)

    def ceil(self, grid: int | None) -> Exact:
        return self if self.words and grid is not None and self.den == 2**grid else -(-self).floor(grid)

    # Matrix products

    @lazy
    def _flint(self) -> Any:
        rows = self.num.tolist()
        try:
            return fmpz_mat(rows)
        except TypeError:
            return fmpq_mat(rows)

    @lazy
    def _gain(self) -> int:
        """The largest sum of |num| along a row: no product exceeds this times the other's size."""
        if not self.words:
            return WORD
        return int(abs(self._room(self._size * self.num.shape[1])).sum(axis=1).max())

    def __matmul__(self, other: Exact) -> Exact:
        return products([([self], np.arange(len(other)))], other)


def products(blocks: Sequence[tuple[Sequence[Exact], Index]], values: Exact) -> Exact:
    """`matrix @ values[at]` for each matrix of each (matrices, at), stacked. Place -1 is a row of zeros."""
    matrices = [matrix for each, _ in blocks for matrix in each]
    if not matrices or not values.num.shape[1]:
        return Exact.zeros(sum(map(len, matrices)), values.num.shape[1])
    if len({matrix.den for matrix in matrices}) > 1:
        return concatenate([products([([m], at)], values) for each, at in blocks for m in each])
    if values.words and max([matrix._gain for matrix in matrices]) * values._size < WORD:
        num = _packed_products(blocks, values.num)
    else:
        padded, rows = values.padded(), []
        for each, at in blocks:
            right = Exact(padded.num[at])._flint
            rows += [row for matrix in each for row in (matrix._flint * right).tolist()]
        return Exact(np.array(rows, dtype=object), matrices[0].den * padded.den)
    return Exact(num, matrices[0].den * values.den)


def _packed_products(blocks: Sequence[tuple[Sequence[Exact], Index]], words: Array) -> Array:
    """The products of the numerators, given that each entry of the result fits a word.

    A row of words w becomes the one integer sum(w[j] * 2^(64 j)). That is linear, so FLINT multiplies
    whole rows at once. Adding 2^63 to each slot (flipping its top bit) makes all slots non-negative,
    so that none borrows from its neighbour when bytes are written or read.
    """
    width, top_bit = words.shape[1], np.int64(-WORD)
    offset = fmpz(int.from_bytes(WORD.to_bytes(8, "little") * width, "little"))
    slots = np.asarray(words ^ top_bit, "<i8")
    numbers = [int.from_bytes(row.tobytes(), "little") - offset for row in slots]
    packed, data = np.array([*numbers, 0], dtype=object), []
    for matrices, at in blocks:
        vector = fmpz_mat(len(at), 1, packed[at].tolist())
        rows = [row for matrix in matrices for row in (matrix._flint * vector).entries()]
        data += [int(row + offset).to_bytes(8 * width, "little") for row in rows]
    return np.asarray(np.frombuffer(b"".join(data), dtype="<i8").reshape(-1, width) ^ top_bit)


def _narrow(integers: Array) -> Array:
    """Unbounded integers as words, if they all fit."""
    try:
        return integers.astype(np.int64)
    except OverflowError:
        return integers


def _aligned(a: Exact, b: Exact) -> tuple[Exact, Exact]:
    if a.den == b.den:
        return a, b
    if _RATIONALS_ONLY.get():  # one of them was made outside it
        return Exact(a.num, a.den), Exact(b.num, b.den)
    den = lcm(a.den, b.den)
    return a._over(den), b._over(den)


def minimum(first: Exact, second: Exact) -> Exact:
    a, b = _aligned(first, second)
    return Exact(np.minimum(a.num, b.num), a.den)


def maximum(first: Exact, second: Exact) -> Exact:
    a, b = _aligned(first, second)
    return Exact(np.maximum(a.num, b.num), a.den)


def where(mask: Mask, first: Exact, second: Exact) -> Exact:
    a, b = _aligned(first, second)
    return Exact(np.where(mask, a.num, b.num), a.den)


def concatenate(arrays: Sequence[Exact]) -> Exact:
    den = lcm(*(dens := {array.den for array in arrays}))
    if den > max(dens) * SHARED_DENOMINATOR:  # or each entry would carry them all
        return Exact(np.concatenate([_quotient(array._room(WORD), array.den) for array in arrays]))
    return Exact(np.concatenate([a.num if a.den == den else a._times(den // a.den) for a in arrays]), den)


def columns(vectors: Sequence[Exact]) -> Exact:
    return concatenate(vectors).reshape(len(vectors), -1).transpose()


def approximately(value: fmpq) -> str:
    """Seventeen significant digits, after `~` if they are not exact. Nothing is decided by this."""
    context = decimal.Context(prec=17, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
    quotient = context.divide(decimal.Decimal(str(value.p)), decimal.Decimal(str(value.q)))
    return f"{'~' * context.flags[decimal.Inexact]}{quotient:g}"


ZERO, ONE = Exact.of([0]), Exact.of([1])
