"""The statistical records. certs/statistics/schema.json is generated from them."""

# ruff: noqa: RUF012  (msgspec copies an empty default for each record)

from typing import Annotated, Literal

from flint import fmpq, fmpz
from msgspec import Meta, Raw

from .. import limits
from ..certificate import Digest, Record
from ..errors import InvalidCertificate

Count = Annotated[int, Meta(ge=0, le=limits.SAMPLES)]
_NUMBER = "^-?[0-9]+(\\.[0-9]+|/[1-9][0-9]*)?$(?!\\n)"
Rational = Annotated[str, Meta(pattern=_NUMBER, max_length=limits.RECORD_DIGITS)]
LongRational = Annotated[str, Meta(pattern=_NUMBER, max_length=limits.DESIGN_DIGITS)]
Names = Annotated[list[str], Meta(min_length=1)]
ScoreKind = Literal["given", "absolute", "normalised", "quantile", "lac", "aps"]


def need(holds: object, rule: str, detail: str) -> None:
    if not holds:
        raise InvalidCertificate(rule, detail)


def distinct(*columns: str | None) -> None:
    named = [name for name in columns if name is not None]
    need(len(set(named)) == len(named), "columns", "one column has two roles")


def number(text: str) -> fmpq:
    top, _, bottom = text.partition("/")
    whole, _, places = top.partition(".")
    return fmpq(fmpz(whole + places), fmpz(bottom or 1) * fmpz(10) ** len(places))


def level(text: str, name: str) -> fmpq:
    need(0 < number(text) < 1, "level", f"{name} must lie strictly between 0 and 1, and is {text}")
    return number(text)


class Envelope(Record, frozen=True, kw_only=True, tag_field="claim"):
    format: Literal["crownproof"]
    version: Literal[1]


class Model(Record, frozen=True):
    """An ONNX model and its weight files."""

    network: Digest
    external: dict[str, Digest] = {}


class Score(Record, frozen=True, kw_only=True):
    """How a row is scored. `columns` hold the predictions, or the inputs from which `model` computes them."""

    kind: ScoreKind
    columns: Names
    model: Model | None = None
    label: str | None = None
    classes: list[str] = []
    uniform: str | None = None
    penalty: Rational = "0"
    free_ranks: Count = 0


class Threshold(Record, frozen=True, kw_only=True):
    """The score of this rank among one group's rows. With no `threshold`, it is infinite."""

    group: str = ""
    samples: Count
    rank: Count
    threshold: Rational | None = None


class Conformal(Envelope, frozen=True, kw_only=True, tag="conformal"):
    """A new row's score is at most its group's threshold, with probability at least 1 - alpha."""

    data: Digest
    alpha: Rational
    confidence: Rational | None = None
    score: Score
    group: str | None = None
    thresholds: list[Threshold]


class Region(Record, frozen=True, kw_only=True):
    """A ball around one step's forecast. With no `radius`, it is the whole space."""

    step: str
    scale: Rational = "1"
    radius: Rational | None = None


class Regions(Record, frozen=True, kw_only=True):
    """A row's error is the length of `predictions` less `labels`, which are zero if there are none."""

    data: Digest
    alpha: Rational
    confidence: Rational | None = None
    method: Literal["union", "joint"]
    predictions: Names
    labels: list[str] = []
    samples: Count
    rank: Count
    steps: list[Region]


class Trajectory(Envelope, frozen=True, kw_only=True, tag="trajectory"):
    """A new trajectory lies in all the regions, with probability at least 1 - alpha."""

    regions: Regions


class Distance(Record, frozen=True, tag_field="kind", tag="distance"):
    """The plan must stay at least `clearance` from the agent."""

    positions: Names
    forecasts: Names
    clearance: Rational


class Margin(Record, frozen=True, tag_field="kind", tag="margin"):
    """The column holds the user's own constraint at the forecast, whose Lipschitz constant is given."""

    column: str
    lipschitz: Rational


class Plan(Envelope, frozen=True, kw_only=True, tag="plan"):
    """The plan is safe for every trajectory that lies in the regions."""

    regions: Regions
    plan: Digest
    constraint: Distance | Margin


class Row(Record, frozen=True):
    """coefficients . x <= bound"""

    coefficients: list[Rational]
    bound: Rational


class Scenario(Envelope, frozen=True, kw_only=True, tag="scenario"):
    """The design minimises the objective, and breaks a new sample with probability at most epsilon.

    `basis` numbers the `fixed` rows from 0, and then the table's.
    """

    data: Digest
    objective: list[Rational]
    fixed: list[Row] = []
    method: Literal["a-priori", "wait-and-judge"]
    samples: Count
    discarded: Count = 0
    epsilon: Rational
    beta: Rational
    design: list[LongRational]
    basis: list[Count]
    duals: list[LongRational]


class Attempt(Record, frozen=True, kw_only=True):
    """One design's trials, and its share of the budget."""

    name: str = ""
    trials: Count
    successes: Count
    alpha: Rational
    rate: Rational


class Validation(Envelope, frozen=True, kw_only=True, tag="validation"):
    """Each attempt's chance of success is at least its rate, with confidence 1 - alpha."""

    data: Digest
    column: str
    method: Literal["binomial", "hoeffding"]
    alpha: Rational
    attempts: list[Attempt]


class Certify(Record, frozen=True, tag_field="kind", tag="certify"):
    """The votes that chose the class, and what the counted votes give. With no `radius`, it abstains."""

    selection: list[Count]
    probability: Rational = "0"
    radius: Rational | None = None


class Predict(Record, frozen=True, tag_field="kind", tag="predict"):
    """The class with most votes, unless it abstains."""

    abstains: bool


class Smoothing(Envelope, frozen=True, kw_only=True, tag="smoothing"):
    """What the smoothed classifier does at one input. The base classifier is `models`, one after another."""

    data: Digest
    models: list[Model] = []
    sigma: Rational
    alpha: Rational
    seed: str
    votes: list[Count]
    procedure: Certify | Predict


class Part(Record, frozen=True, kw_only=True):
    """A certificate or a record. With a weight, the quantity that it bounds is a term of the sum."""

    record: Raw
    weight: Rational | None = None
    output: Count = 0
    group: str = ""


class Combination(Envelope, frozen=True, kw_only=True, tag="combination"):
    """nominal + the weighted terms stays within the limit, and all parts hold, but for the budget."""

    nominal: Rational
    relation: Literal["<=", ">="]
    limit: Rational
    budget: Rational
    confidence: Rational | None = None
    parts: list[Part]


Single = Conformal | Trajectory | Plan | Scenario | Validation | Smoothing
Statistical = Single | Combination
