"""Records of section 9."""

from fractions import Fraction

from generator.notation import boxes, cases, interval, leaf, ray

from .conformal import ABSOLUTE, QUANTILE, by_site, conformal, of_four
from .inputs import digest, model
from .notation import TINY, bad, document, good
from .scenario import scenario
from .smoothing import ABSTAIN, PREDICT, replayed, smoothing
from .trajectories import MARGIN, joint, plan, trajectory, union
from .validation import FIRST, SECOND, repeated, validation


def leaves(*atoms):
    return [leaf(mu=dict.fromkeys(each if type(each) is tuple else [each], 1)) for each in atoms]


PROOFS = {
    "outside": [cases(0), *leaves(2, 3, 4, 5, 6)],
    "guarded": [cases(0), *leaves((2, 3), 4)],
    "beside": [cases(0), *leaves((2, 3), 4)],
    "two-choices": [cases(0), cases(1), *leaves((2, 4), 5, 3)],
    "nested": [cases(0), cases(1), *leaves((2, 3), 4, 5)],
    "conjoined": [cases(0), *leaves((2, 3), 4)],
    "guarded-by-or": [cases(0), cases(1), *leaves((2, 3), (2, 4), 5)],
    "lone": [cases(0), *leaves((2, 3), 4)],
    "pieces": leaves(4),
    "pieces-outside": [cases(1), *leaves(4, 5)],
}


def certificate(query, claim="unsat", **fields):
    stated = {"point": {"values": [0]}, "steps": [*boxes(2), *PROOFS.get(query, leaves(2))]}
    return document(claim, model("band") | {"query": digest(f"{query}.vnnlib")} | stated | fields)


def part(record, weight=..., **fields):
    return {"record": record, "weight": weight} | fields


def proved(query, weight="1", output=1):
    return part(certificate(query), weight, output=output)


def combination(*parts, nominal="0", relation="<=", limit="99", budget="0.2", **fields):
    stated = {"nominal": nominal, "relation": relation, "limit": limit, "budget": budget}
    return document("combination", stated | fields | {"parts": parts})


# fmt: off
def limits():
    error, score = of_four(ABSOLUTE, "3"), conformal()
    other = part(score)
    for name, why, relation, total, parts in [
        ("proof-and-error", "10 + 3.5 + 3.", "<=", "16.5", [proved("above"), part(error, "1")]),
        ("lower-bounds", "10 + 3 (4/3) - 3/2.", ">=", "12.5", [proved("below", "3"), part(error, "0.5")]),
        ("negative-weights", "10 - 3 (4/3) + 2 (3).", "<=", "12", [proved("below", "-3"), part(error, "-2")]),
        ("negative-weights-at-least", "10 - 2 (3.5) - 0.8.", ">=", "2.2",
         [proved("above", "-2"), part(score, "-1")]),
        ("tightest-upper", "3, not 5.", "<=", "13", [proved("outside"), other]),
        ("tightest-lower", "2, not 1.", ">=", "12", [proved("outside"), other]),
        ("first-output", "The default output is at most 0.", "<=", "10",
         [proved("outside", output=...), other]),
        ("input-pieces", "A disjunction on the inputs does no harm.", "<=", "13", [proved("pieces"), other]),
        ("input-pieces-outside", "Nor does it beside one on the outputs.", ">=", "12",
         [proved("pieces-outside"), other]),
        ("group", "The second group's threshold is 9.", "<=", "19",
         [part(by_site("north", "7", "east"), "1", group="7")]),
        ("zero-weight", "A weight of 0 takes the lower bound.", "<=", "10", [proved("below", "0"), other]),
    ]:
        record = combination(*parts, nominal="10", relation=relation, limit=total, budget="0.4")
        yield good(f"combination-{name}", f"{why} The limit is met exactly.", record)
        missed = Fraction(total) + (TINY if relation == ">=" else -TINY)
        yield bad(f"combination.limit-{name}", f"{why} The limit is just missed.",
                  record | {"limit": str(missed)})


def terms():
    other = part(conformal())
    unboxed = part(certificate("unboxed", steps=[cases(0), *boxes(2), *leaves(2)]), "1", output=1)
    yield good("combination-box-in-a-disjunct", "The root has one atom.", combination(unboxed, other))
    yield good("combination-no-weight", "A proof with no weight may have any query.",
               combination(proved("mixed", None), other))
    for name, why, term in [
        ("no-upper-bound", "The proof gives a lower bound.", proved("below")),
        ("no-lower-bound", "The proof gives an upper bound.", proved("above", "-1")),
        ("zero-weight", "A weight of 0 needs a lower bound.", proved("above", "0")),
        ("other-output", "The proof is about Y_1.", proved("above", output=0)),
        ("no-such-output", "There are two outputs.", proved("above", output=2)),
        ("two-atoms", "Only their conjunction is refuted: Y_1 exceeds 2.", proved("both")),
        ("mixed-atom", "The atom has an input too.", proved("mixed")),
        ("two-outputs", "The atom has both outputs.", proved("difference")),
        ("guarded-disjunct", "Y_1 exceeds 2.5 outside the guard.", proved("guarded")),
        ("atom-beside-a-disjunction", "Y_1 is below 2.25 where the atom fails.", proved("beside", "-1")),
        ("disjunction-beside-an-atom", "Y_0 exceeds -0.5 where the disjunction fails.",
         proved("beside", output=0)),
        ("two-disjunctions", "Each alone can be satisfied.", proved("two-choices")),
        ("conjoined-disjunct", "Only the conjunction is refuted.", proved("conjoined")),
        ("guarded-by-a-disjunction", "Y_1 exceeds 2.5 outside the guard.", proved("guarded-by-or")),
        ("lone-guarded-atom", "The only atom on outputs is not in the root.", proved("lone")),
        ("repeated-atom", "Y_1 exceeds 2.5 where the root's atom fails.", proved("repeated")),
        ("nested-disjunction", "Y_1 exceeds 2.5 outside the guard.", proved("nested")),
        ("given-from-below", "A score has no lower bound.", part(conformal(), "-1")),
        ("quantile", "This kind bounds no quantity.", part(of_four(QUANTILE, "2.5"), "1")),
        ("validation", "This claim bounds no quantity.", part(validation(), "1")),
    ]:
        yield bad(f"combination.term-{name}", why, combination(term, other, budget="0.9"))
    vacuous = certificate("empty", point=..., steps=[interval(0), ray(mu={1: 1, 2: 1})])
    for name, why, parts in [
        ("combination.part-sat", "A witness.",
         [part(certificate("reached", "sat", point={"values": [1]}, steps=[])), other]),
        ("combination.part-vacuous", "The input set is empty.", [part(vacuous), other]),
        ("combination.part-infinite", "The threshold is infinite.",
         [part(conformal(alpha="0.05", rank=10, threshold=...))]),
        ("combination.part-no-such-group", "The only group has no name.", [part(conformal(), group="north")]),
        ("combination.part-only-proofs", "Nothing is statistical.", [proved("above")]),
        ("combination.part-none", "No parts.", []),
        ("leaf.bound-in-a-part", "The proof is not valid.", [proved("reached"), other]),
        ("rank-in-a-part", "The record is not valid.", [part(conformal(rank=7, threshold="0.7"))]),
        ("format-nested-combination", "A part is a combination.", [part(combination(other))]),
    ]:
        yield bad(name, why, combination(*parts))
    yield bad("digest-no-query", "The proof's query is not given.", combination(proved("above"), other),
              withheld=["above.vnnlib"])


def budgets():
    sure = conformal(confidence="0.8", rank=9, threshold="0.9")
    design, trials = scenario(epsilon="0.6", beta="0.05"), validation()
    for name, why, spent, records in [
        ("marginal", "0.2 + 0.2.", "0.4", [conformal(), of_four(ABSOLUTE, "3")]),
        ("doubts", "0.2 + 0.4 + 0.05.", "0.65", [conformal(), trials]),
        ("conformal-doubt", "0.2 + 0.2.", "0.4", [sure]),
        ("last-attempt", "0.5 + 0.1.", "0.6", [repeated(FIRST, SECOND)]),
        ("scenario", "0.6 + 0.05.", "0.65", [design]),
        ("trajectory", "The risk of all steps.", "0.8", [trajectory(union())]),
        ("plan", "0.4 + 0.3.", "0.7",
         [plan(MARGIN | {"lipschitz": "0.5"}, joint(("5", "10"), "0.4", 4, confidence="0.7"))]),
        ("smoothing", "No risk, and the doubt.", "0.001",
         [replayed(["twins"], probability="0.89", radius="0.6")]),
    ]:
        parts = [*map(part, records)]
        yield good(f"combination-budget-{name}", f"{why} All is spent.", combination(*parts, budget=spent))
        yield bad(f"budget-combination-overspent-{name}", f"{why} Just too much.",
                  combination(*parts, budget=Fraction(spent) - TINY))
    parts = [part(sure, "1"), part(trials), proved("above")]
    yield good("combination-confidence", "The risks are 0.6 and the doubts 0.25.",
               combination(*parts, budget="0.6", confidence="0.75"))
    yield good("conditional-combination", "One part's votes are not replayed.",
               combination(part(smoothing()), part(conformal()), budget="0.3"))
    chains = [replayed(names, procedure=PREDICT) for names in (["twins"], ["denoiser", "twins"])]
    yield good("conditional-combination-half-a-chain", "Only the first part's models are all given.",
               combination(*map(part, chains)), withheld=["denoiser.onnx"])
    yield good("conditional-combination-confidence", "A part with no risk is not marginal.",
               combination(part(smoothing()), confidence="0.999"))
    for name, why, record in [
        ("budget-combination-overspent-risks", "The risks are 0.6.",
         combination(*parts, budget=Fraction(3, 5) - TINY, confidence="0.5")),
        ("budget-combination-overspent-confidence", "The doubts are 0.25.",
         combination(*parts, budget="0.9", confidence=Fraction(3, 4) + TINY)),
        ("budget-combination-abstention", "An abstention has risk 1.",
         combination(part(smoothing(procedure=ABSTAIN)), budget="0.99")),
        ("budget-combination-no-radius", "So has one of certify.",
         combination(part(replayed()), budget="0.99")),
        ("combination.weakest-marginal", "The second part has no confidence.",
         combination(part(trials), part(conformal()), budget="0.9", confidence="0.5")),
        ("level-budget", "It is 1.", combination(part(conformal()), budget="1")),
        ("level-combination-confidence", "It is 0.", combination(part(sure), confidence="0")),
    ]:
        yield bad(name, why, record)
# fmt: on


def entries():
    for section in (limits, terms, budgets):
        yield from section()
    parts = part(conformal(), "1"), part(trajectory(joint((..., ...), "0.1", 5)))
    yield good(
        "combination-vacuous-part",
        "Infinite radii make the whole vacuous.",
        combination(*parts, budget="0.3"),
    )
