"""One requirement, from proved and statistical parts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from flint import fmpq
from msgspec import Raw

from ..certificate import Certificate, claim_of, decode
from ..check import check_certificate
from ..claims import PROVED
from ..errors import InvalidCertificate
from ..query import Constraint, Query
from .decimals import down, near, up
from .evidence import Evidence
from .guarantee import Finding, chance
from .records import Combination, Conformal, Model, Part, Single, level, need, number

CheckSingle = Callable[[Single, Evidence], Finding]


@dataclass(frozen=True)
class Checked:
    """A part that holds. Where it does, its quantity lies between `lower` and `upper`, if it has them."""

    claim: str
    finding: Finding
    quantity: str = ""
    lower: fmpq | None = None
    upper: fmpq | None = None


def check_parts(parts: list[Part], evidence: Evidence, check_single: CheckSingle) -> list[Checked]:
    checked = []
    for place, part in enumerate(parts, 1):
        try:
            claim = claim_of(part.record)
            if claim in PROVED:
                checked.append(_proved(part, decode(part.record, Certificate[Raw]), evidence))
            else:
                record = decode(part.record, Single)
                checked.append(_statistical(part, claim, record, check_single(record, evidence)))
        except InvalidCertificate as refusal:
            raise InvalidCertificate(
                refusal.rule, f"part {place}: {refusal.detail}", refusal.step
            ) from refusal
    return checked


def _proved(part: Part, proof: Certificate[Raw], evidence: Evidence) -> Checked:
    network = evidence.network(Model(proof.network, proof.external))
    query = evidence.query(proof.query, network)
    receipt = check_certificate(proof, network, query, None, range(evidence.jobs), evidence.jobs, False)
    need(
        receipt.claim == "unsat" and not receipt.vacuous,
        "combination.part",
        "it is not `unsat`, or is vacuous",
    )
    read = [f"model {network.digest[:12]}, query {query.digest[:12]}:", *receipt.query]
    finding = Finding(fmpq(0), fmpq(0), [receipt.statement], [], receipt.assumptions, [], read)
    lower: list[fmpq] = []
    upper: list[fmpq] = []
    for atom in _refuted(query):  # c Y + constant is never negative
        if atom.terms.keys() == {(network.output, part.output)}:
            (c,) = atom.terms.values()
            (lower if c > 0 else upper).append(-atom.constant / c)
    return Checked("unsat", finding, f"Y_{part.output}", max(lower, default=None), min(upper, default=None))


def _refuted(query: Query) -> list[Constraint]:
    """The atoms on outputs, if `unsat` makes each false on the whole input set: one atom, or one `or`."""
    atoms = {i for i, atom in enumerate(query.atoms) if not atom.on_inputs}
    alone = len(atoms) == 1 and atoms <= query.root.atoms
    for place in query.root.disjunctions:
        disjuncts = query.disjunctions[place]
        single = all(len(clause.atoms) == 1 and not clause.disjunctions for clause in disjuncts)
        alone |= single and atoms == set().union(*(clause.atoms for clause in disjuncts))
    return [query.atoms[i] for i in atoms] if alone else []


def _statistical(part: Part, claim: str, record: Single, finding: Finding) -> Checked:
    if not isinstance(record, Conformal):
        return Checked(claim, finding)
    found = [i for i, each in enumerate(record.thresholds) if each.group == part.group and each.threshold]
    need(found, "combination.part", f"it has no finite threshold for the group {part.group!r}")
    threshold = number(record.thresholds[found[0]].threshold or "")
    finding = replace(finding, guarantees=[finding.guarantees[found[0]]], vacuous=False)
    among = f" in group {part.group!r}" if record.group else ""
    if record.score.kind == "absolute":
        return Checked(claim, finding, f"(label - prediction){among}", -threshold, threshold)
    return Checked(claim, finding, f"score{among}", None, threshold if record.score.kind == "given" else None)


def worst_terms(record: Combination, checked: list[Checked]) -> dict[int, fmpq]:
    """For each part that has a weight, the value of its term that is nearest to breaking the requirement."""
    terms = {}
    for place, (part, each) in enumerate(zip(record.parts, checked, strict=True), 1):
        if part.weight is not None:
            weight = number(part.weight)
            above = (weight > 0) == (record.relation == "<=")
            if (bound := each.upper if above else each.lower) is None:
                side = "upper" if above else "lower"
                raise InvalidCertificate("combination.term", f"part {place} gives no {side} bound to add")
            terms[place] = weight * bound
    return terms


def describe_sum(record: Combination, terms: dict[int, fmpq]) -> str:
    values, safe = [number(record.nominal), *terms.values()], up if record.relation == "<=" else down
    return f"{' + '.join(map(near, values))} = {safe(sum(values, fmpq(0)))}".replace("+ -", "- ")


def join(record: Combination, checked: list[Checked]) -> Finding:
    findings, budget, limit = (
        [each.finding for each in checked],
        level(record.budget, "the budget"),
        number(record.limit),
    )
    need(any(each.claim not in PROVED for each in checked), "combination.part", "no part is statistical")
    terms = worst_terms(record, checked)
    total, worst = sum(terms.values(), number(record.nominal)), describe_sum(record, terms)
    within = total <= limit if record.relation == "<=" else total >= limit
    need(within, "combination.limit", f"{worst}, which is beyond the limit of {near(limit)}")

    risk = sum((each.risk for each in findings), fmpq(0))
    doubt = sum((each.doubt for each in findings), fmpq(0))
    if record.confidence is None:
        risk, doubt, allowed = risk + doubt, fmpq(0), fmpq(0)
        random = (
            "The data of all parts and the new case together: this is an average, not a promise for each."
        )
    else:
        allowed = 1 - level(record.confidence, "the confidence")
        marginal = any(each.marginal for each in findings)
        need(
            not marginal,
            "combination.weakest",
            "a part holds only on average, so the whole has no confidence",
        )
        random = "The confidence is over the data of all parts; the probability is over the new case alone."
    need(risk <= budget, "budget", f"the parts spend {up(risk)} of a budget of {near(budget)}")
    need(doubt <= allowed, "budget", f"the parts leave a confidence of only {down(1 - doubt)}")

    weights = [number(record.parts[place - 1].weight or "") for place in terms]
    summands = [
        f"{'' if w == 1 else near(w) + ' '}{checked[i - 1].quantity} [part {i}]"
        for i, w in zip(terms, weights, strict=True)
    ]
    requirement = f"{' + '.join([near(number(record.nominal)), *summands])} {record.relation} {near(limit)}"
    guarantees = [
        chance(budget, allowed, f"a new case is out of scope, or all parts hold and {requirement}"),
        "A case is in scope if it lies in the queries' input sets, and in any group that a part names.",
        "That bounds the chance of passing this check and failing, not of failing given that it passed.",
    ]
    assumptions = [
        "The sum is the quantity that matters, and the parts, independent or not, describe one new case.",
        "The parts and the budget were fixed before the data were seen.",
    ]

    def gathered(lines: Callable[[Finding], list[str]]) -> list[str]:
        return [f"part {place}: {line}" for place, each in enumerate(findings, 1) for line in lines(each)]

    computed = [f"at worst {worst}", f"the parts spend {up(risk)} of the budget"]
    return Finding(
        budget,
        allowed,
        guarantees + gathered(lambda each: each.guarantees),
        [random],
        assumptions + gathered(lambda each: each.assumptions),
        computed + gathered(lambda each: each.computed),
        gathered(lambda each: each.data),
        gathered(lambda each: each.unchecked),
        any(each.vacuous for each in findings),
    )
