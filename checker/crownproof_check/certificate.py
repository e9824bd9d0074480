"""The records of a certificate. certs/schema.json is generated from them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
import numpy as np
from flint import fmpq, fmpz
from msgspec import Meta

from . import files, limits
from .claims import STATISTICAL
from .errors import InputError, InvalidCertificate
from .exact import Exact, concatenate

Natural = Annotated[int, Meta(ge=0, lt=2**53)]
Exponent = Annotated[int, Meta(ge=0, le=limits.EXPONENT)]
Digest = Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)]
Number = (
    Annotated[int, Meta(gt=-(2**53), lt=2**53)]
    | Annotated[str, Meta(pattern="^-?[0-9]+(/[1-9][0-9]*)?$(?!\\n)", max_length=limits.FRACTION_DIGITS)]
)


_MALFORMED = (msgspec.DecodeError, UnicodeError, RecursionError)
_OPENING, _BETWEEN, _CLOSING, _NO_STEPS = map(re.compile, (rb"\[", rb"\s*,", rb"\s*\]", rb"\[\s*\]"))
_BLOCK = 2**18


def rational(number: int | str) -> fmpq:
    if isinstance(number, int):
        return fmpq(number)
    top, _, bottom = number.partition("/")
    return fmpq(fmpz(top), fmpz(bottom or 1))


class Record(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True, gc=False):
    pass


class Numbers(Record, frozen=True, kw_only=True):
    """The rationals values[i] / 2^scale."""

    values: list[Number]
    scale: Exponent = 0

    def exact(self) -> Exact:
        if str in map(type, self.values):
            return Exact.of([rational(value) / 2**self.scale for value in self.values])
        return Exact(np.array(self.values, dtype=np.int64), 2**self.scale)

    def negative(self) -> bool:
        """Whether any of them is below 0."""
        return min([value if isinstance(value, int) else rational(value) for value in self.values]) < 0


def joined(lists: Sequence[Numbers]) -> Exact:
    """The lists end to end. Those of one scale are converted together."""
    by_scale: dict[int, list[int | str]] = {}
    for each in lists:
        by_scale.setdefault(each.scale, []).extend(each.values)
    parts = [Numbers(values=by_scale[scale], scale=scale).exact() for scale in sorted(by_scale)]
    scales = np.array([each.scale for each in lists], int).repeat([len(each.values) for each in lists])
    return concatenate([Exact.zeros(0), *parts])[scales.argsort(kind="stable").argsort()]


class Sparse(Numbers, frozen=True):
    """Entry at[i] of a vector is values[i] / 2^scale."""

    at: list[Natural]

    def __post_init__(self) -> None:
        if not 0 < len(self.at) == len(set(self.at)) == len(self.values):
            raise ValueError("`at` must name one place for each value, at least one, and none twice")


class Multipliers(Record, frozen=True):
    """Weights on the query's atoms (mu), the path's splits (beta) and cuts (gamma), and hints by layer."""

    mu: Sparse | None = None
    beta: Sparse | None = None
    alpha: dict[Natural, Sparse] = {}
    lam: dict[Natural, Sparse] = msgspec.field(default_factory=dict, name="lambda")
    gamma: Sparse | None = None


class Bounds(Sparse, frozen=True, kw_only=True):
    """Bounds on variables of one layer. `by` gives the multipliers for each, or is left out."""

    by: list[Multipliers] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.by is not None and len(self.by) != len(self.at):
            raise ValueError("`by` must have one entry for each bound")


class Interval(Record, frozen=True, tag_field="step", tag="interval"):
    """Bound a layer by interval arithmetic, or layer 0 by the asserted box."""

    layer: Natural
    grid: Exponent | None = None


class Lemma(Record, frozen=True, tag_field="step", tag="lemma"):
    """Prove bounds on variables of one layer."""

    layer: Natural
    grid: Exponent | None = None
    lower: Bounds | None = None
    upper: Bounds | None = None


class Planes(Sparse, frozen=True, kw_only=True):
    """slopes[i] * z + across[i] * (the partner's z, in a product) + values[i], for each variable at[i]."""

    slopes: Numbers
    across: Numbers | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(part is not None and len(part.values) != len(self.at) for part in (self.slopes, self.across)):
            raise ValueError("`slopes` and `across` must have one entry for each line")


class Lines(Record, frozen=True, tag_field="step", tag="lines"):
    """Bound the outputs of a curved layer by lines. One that is left out is level."""

    layer: Natural
    grid: Exponent | None = None
    lower: Planes | None = None
    upper: Planes | None = None


class Split(Record, frozen=True, tag_field="step", tag="split"):
    """Two subtrees follow: for z <= value / 2^scale, and for z > value / 2^scale."""

    layer: Natural
    index: Natural
    value: Number = 0
    scale: Exponent = 0


class Cut(Record, frozen=True, tag_field="step", tag="cut"):
    """Two subtrees follow: for g > 0, and for g <= 0. g is the sum of the terms, less value / 2^scale."""

    name: Natural
    z: dict[Natural, Sparse] = {}
    a: dict[Natural, Sparse] = {}
    phase: dict[Natural, Sparse] = {}
    value: Number = 0
    scale: Exponent = 0


class Conflict(Record, frozen=True, tag_field="step", tag="conflict"):
    """Two subtrees follow: for when each (layer, index, active) is as listed, and for when one is not."""

    name: Natural
    phases: list[tuple[Natural, Natural, bool]]


class Cases(Record, frozen=True, tag_field="step", tag="cases"):
    """One subtree follows for each disjunct of a disjunction."""

    disjunction: Natural


class Leaf(Multipliers, frozen=True, tag_field="step", tag="leaf"):
    """The weighted constraints contradict each other."""

    grid: Exponent | None = None


class Ray(Leaf, frozen=True, tag="ray"):
    """A leaf that uses no atom on the outputs."""


class Empty(Record, frozen=True, tag_field="step", tag="empty"):
    """A variable's lower bound exceeds its upper bound."""

    layer: Natural
    index: Natural


Step = Interval | Lemma | Lines | Split | Cut | Conflict | Cases | Leaf | Ray | Empty
S = TypeVar("S")


class Certificate(Record, Generic[S], frozen=True, kw_only=True):
    """A crownproof certificate. `point` is the witness of `sat`, and otherwise a point of the input set."""

    format: Literal["crownproof"]
    version: Literal[1]
    claim: Literal["sat", "unsat", "bounds"]
    arithmetic: Literal["real", "float32"] = "real"
    network: Digest
    external: dict[str, Digest] = {}
    others: dict[str, Digest] = {}
    query: Digest
    point: Numbers | None = None
    lower: Numbers | None = None
    upper: Numbers | None = None
    steps: S


class _Head(msgspec.Struct):
    claim: str = ""


def decode(document: bytes | msgspec.Raw, kind: Any) -> Any:
    try:
        return msgspec.json.decode(document, type=kind)
    except _MALFORMED as error:
        raise InvalidCertificate("format", str(error)) from error


def claim_of(document: bytes | msgspec.Raw) -> str:
    return str(decode(document, _Head).claim)


def read_document(path: Path) -> Any:
    try:
        return files.content(path, limits.CERTIFICATE_BYTES)
    except files.Unreadable as error:
        raise InvalidCertificate("format", str(error)) from error


def read_certificate(path: Path) -> Certificate[msgspec.Raw]:
    """The certificate, with its list of steps left undecoded."""
    document = read_document(path)
    if claim_of(document) in STATISTICAL:
        raise InputError(f"{path}: this is a statistical record, which is checked against its data (--data)")
    certificate: Certificate[msgspec.Raw] = decode(document, Certificate[msgspec.Raw])
    return certificate


def decode_steps(steps: msgspec.Raw) -> Iterator[Step]:
    """The steps one by one, from text that is known to be JSON.

    No string in a well-formed step has a brace, so each step ends where the braces balance. Were a cut
    wrong, the piece before it would not decode.
    """
    text, decoder = memoryview(steps), msgspec.json.Decoder(Step)
    start, depth, number = 0, 0, 0
    for block in range(0, len(text), _BLOCK):
        codes = np.frombuffer(text[block : block + _BLOCK], dtype=np.uint8)
        braces = np.flatnonzero((codes == ord("{")) | (codes == ord("}")))
        changes = np.where(codes[braces] == ord("{"), 1, -1)
        for end in (block + 1 + braces[depth + changes.cumsum() == 0]).tolist():
            lead = (_BETWEEN if number else _OPENING).match(text, start)
            if not lead or end - start > limits.STEP_BYTES:
                raise InvalidCertificate("format", "expected a step, within the size limit", number)
            try:
                yield decoder.decode(text[lead.end() : end])
            except _MALFORMED as error:
                raise InvalidCertificate("format", str(error), number) from error
            start, number = end, number + 1
        depth += int(changes.sum())
    if not (_CLOSING if number else _NO_STEPS).fullmatch(text, start):
        raise InvalidCertificate("format", "`steps` must be a list of steps", number)
