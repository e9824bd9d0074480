"""Randomized smoothing: CERTIFY and PREDICT."""

from collections.abc import Sequence

from flint import fmpq

from .. import limits
from ..exact import Exact
from ..network import Network
from . import noise
from .decimals import down, near, up
from .evidence import Evidence
from .guarantee import Finding
from .records import Certify, Smoothing, level, need, number
from .table import Table
from .tails import at_most, binomial_at_most, normal, rate_at_least
from .votes import replay


def input_of(table: Table) -> Exact:
    """All the table's numbers, row by row."""
    return table.numbers(table.names).transpose().reshape(-1)


def winner(votes: list[int]) -> int:
    return votes.index(max(votes))


def radius_holds(radius: fmpq, sigma: fmpq, probability: fmpq) -> bool:
    return radius > 0 and at_most(lambda: (normal(radius / sigma), probability))


def significant(votes: list[int], alpha: fmpq) -> bool:
    """The two-sided binomial test between the two classes with most votes."""
    second, first = sorted(votes)[-2:]
    return binomial_at_most(second, first + second, fmpq(1, 2), alpha / 2)


def check_smoothing(record: Smoothing, evidence: Evidence) -> Finding:
    table, alpha, sigma = evidence.table(record.data), level(record.alpha, "alpha"), number(record.sigma)
    point, procedure, votes, total = input_of(table), record.procedure, record.votes, sum(record.votes)
    need(sigma > 0, "positive", "sigma must be positive")
    stages: dict[noise.Stage, list[int]] = {"votes": votes}
    if isinstance(procedure, Certify):
        stages["selection"] = procedure.selection
    fits = all(len(each) == len(votes) > 1 and 0 < sum(each) <= limits.VOTES for each in stages.values())
    need(fits, "smoothing.shape", "each list needs 1 to 10^7 votes, and the same two or more classes")

    label = winner(stages.get("selection", votes))
    computed = [
        f"class {label} has {votes[label]:,} of {total:,} votes; sigma {near(sigma)}; seed {record.seed!r}"
    ]
    claim = None
    if isinstance(procedure, Certify) and procedure.radius is not None:
        probability, radius = number(procedure.probability), number(procedure.radius)
        holds = rate_at_least(probability, votes[label], total, alpha)
        need(
            holds, "smoothing.probability", f"{votes[label]} of {total} votes do not give {near(probability)}"
        )
        holds = radius_holds(radius, sigma, probability)
        need(holds, "smoothing.radius", f"the probability {near(probability)} does not give {near(radius)}")
        claim = f"class {label} to every input at a Euclidean distance below {down(radius)} from this one"
        computed.append(f"its probability under the noise is at least {down(probability)}")
    elif not isinstance(procedure, Certify) and not procedure.abstains:
        need(significant(votes, alpha), "smoothing.test", "the two classes with most votes are too close")
        claim = f"class {label} to this input"

    unchecked = []
    if record.models and all(map(evidence.has, record.models)):
        _check_votes(
            [evidence.network(model) for model in record.models], point, record, stages, evidence.jobs
        )
        computed.append("every vote was replayed, with the model's exact outputs")
    else:
        why = "give each --network to replay them" if record.models else "the record names no model"
        unchecked = [f"The votes are the base classifier's under this noise: {why}."]
        unchecked += [f"  model {model.network}" for model in record.models]
    guarantees = [
        f"With confidence {down(1 - alpha)}: the smoothed classifier gives {claim}."
        if claim
        else "None: the smoothed classifier abstains.",
        "It picks the model's likeliest class under the noise. The model itself has no guarantee.",
    ]
    random = [
        f"The noise: the chance of an answer that is wrong, and is no abstention, is at most {up(alpha)}."
    ]
    assumptions = [
        "The seed's pseudo-random noise, of 32 bits a draw, acts as ideal, independent Gaussian noise does.",
        "The model and the input were fixed before the seed was known.",
        "The seed, sigma, alpha and the numbers of votes were not picked by their result.",
    ]
    data = [f"one input of {len(point):,} number(s)"]
    risk = fmpq(0 if claim else 1)
    return Finding(risk, alpha, guarantees, random, assumptions, computed, data, unchecked, vacuous=not claim)


def _check_votes(
    networks: Sequence[Network],
    point: Exact,
    record: Smoothing,
    stages: dict[noise.Stage, list[int]],
    jobs: int,
) -> None:
    taken = [network.layers[0].size for network in networks] + [len(record.votes)]
    given = [len(point)] + [network.layers[-1].size for network in networks]
    need(taken == given, "smoothing.shape", "the sizes of the input, the models and the votes do not fit")
    for stage, stated in stages.items():
        found = replay(networks, point, number(record.sigma), record.seed, stage, sum(stated), jobs)
        need(found == stated, "smoothing.votes", f"the {stage} are {found}, not {stated}")
