"""Records of section 3."""

from fractions import Fraction

from naive_statistics import at_most

from .inputs import digest, model
from .notation import FAINT, TINY, bad, document, good

GIVEN = {"kind": "given", "columns": ["score"]}
ABSOLUTE = {"kind": "absolute", "columns": ["p"], "label": "y"}
NORMALISED = {"kind": "normalised", "columns": ["p", "s"], "label": "y"}
QUANTILE = {"kind": "quantile", "columns": ["l", "u"], "label": "y"}
ANIMALS = ["cat", "dog", "fox"]
LAC = {"kind": "lac", "columns": ANIMALS, "label": "label", "classes": ANIMALS}
APS = LAC | {"kind": "aps"}


def conformal(table="nine", alpha="0.2", samples=9, rank=8, threshold="0.8", **fields):
    thresholds = [{"samples": samples, "rank": rank, "threshold": threshold}]
    return document(
        "conformal",
        {"data": digest(table), "alpha": alpha, "score": GIVEN, "thresholds": thresholds} | fields,
    )


def of_four(score, threshold, rank=4, table=None):
    table = table or ("classes" if score.get("label") == "label" else "regression")
    return conformal(table, 1 - Fraction(rank, 5), 4, rank, threshold, score=score)


def by_site(*groups):
    known = {"north": (4, 3, "3"), "7": (2, 2, "9"), "east": (1, 2, ...), "west": (1, 2, ...)}
    thresholds = [
        dict(
            zip(
                ("group", "samples", "rank", "threshold"),
                group if type(group) is tuple else (group, *known[group]),
                strict=True,
            )
        )
        for group in groups
    ]
    return conformal("sites", "0.4", group="site", thresholds=thresholds)


# fmt: off
def ranks():
    yield good("conformal", "(n + 1)(1 - alpha) is exactly 8.", conformal())
    yield good("conformal-rounded-up", "7.5 is rounded up.", conformal(alpha="0.25"))
    yield good("conformal-largest", "The least alpha with a finite threshold.",
               conformal(alpha="0.1", rank=9, threshold="0.9"))
    yield good("conformal-smallest", "Rank 1.", conformal(alpha="0.99", rank=1, threshold="0.1"))
    yield good("conformal-infinite", "Too few samples.", conformal(alpha="0.099", rank=10, threshold=...))
    yield bad("rank-one-too-low", "7.5 is rounded down.", conformal(alpha="0.25", rank=7, threshold="0.7"))
    yield bad("rank-one-too-high", "Rank 8 covers too.", conformal(rank=9, threshold="0.9"))
    yield bad("rank-zero", "No rank is lower than 1.", conformal(alpha="0.99", rank=0, threshold="0"))
    yield bad("rank-clamped", "Rank n does not cover.", conformal(alpha="0.099", rank=9, threshold="0.9"))
    yield bad("rank-beyond-infinite", "Rank n + 1 covers.", conformal(alpha="0.01", rank=11, threshold=...))
    yield bad("rank-alpha-read-as-a-float", "Alpha is just below 0.2.",
              conformal(alpha=Fraction(1, 5) - TINY))
    for n, alpha, k in [(9, "0.7", 3), (99, "0.45", 55), (149, "0.18", 123), (999, "0.059", 941)]:
        table, unit = ("nine", Fraction(1, 10)) if n == 9 else (f"ramp-{n}", Fraction(1))
        low, right, high = (conformal(table, alpha, n, rank, rank * unit) for rank in (k - 1, k, k + 1))
        yield good(f"conformal-float-trap-{n}", f"Floats make the rank {k + 1}.", right)
        yield bad(f"rank-float-trap-{n}-one-too-high", "The rank that floats give.", high)
        yield bad(f"rank-float-trap-{n}-one-too-low", f"The rank is {k}.", low)


def confidence():
    edge = 1 - at_most(1, 9, Fraction(1, 5))
    yield good("conformal-confidence-equal", "The tail is exactly the doubt.", conformal(confidence=edge))
    yield good("conformal-confidence-past-equal", "The tail of rank 8 exceeds the doubt by 10^-400.",
               conformal(confidence=edge + FAINT, rank=9, threshold="0.9"))
    yield good("conformal-confidence-infinite", "Not even the largest score gives this confidence.",
               conformal(confidence="0.9", rank=10, threshold=None))
    yield good("conformal-confidence-low", "Rank 1 covers.",
               conformal(alpha="0.9", confidence="0.3", rank=1, threshold="0.1"))
    yield good("conformal-confidence-many", "A long tail.",
               conformal("ramp-999", "0.1", 999, 922, "922", confidence="0.99"))
    yield bad("rank-confidence-one-too-low", "The tail exceeds the doubt by 10^-400.",
              conformal(confidence=edge + FAINT))
    yield bad("rank-confidence-one-too-high", "Rank 8 covers, with equality.",
              conformal(confidence=edge, rank=9, threshold="0.9"))
    yield bad("rank-confidence-ignored", "The marginal rank.", conformal(confidence="0.8"))
    yield bad("rank-confidence-beyond-infinite", "Rank n + 1 covers.",
              conformal(confidence="0.9", rank=11, threshold=...))


def thresholds():
    for rank, alpha in [(2, "2/3"), (3, "1/2"), (4, "1/3")]:
        yield good(f"conformal-ties-{rank}", "Three scores are 2.", conformal("ties", alpha, 5, rank, "2"))
    yield good("conformal-close-scores", "The scores are all one double.",
               of_four(GIVEN, "1.00000000000000000002", 3, "close"))
    bare = GIVEN | {"columns": ["1"]}
    yield good("conformal-npy", "A float is the value of its bits.",
               conformal("nine.npy", threshold=Fraction(0.8), score=bare))
    for name, why, record in [
        ("npy-decimal", "The double nearest to 0.8 is above it.", conformal("nine.npy", score=bare)),
        ("just-below", "Only 7 scores are at most it.", conformal(threshold=Fraction(4, 5) - TINY)),
        ("just-above", "8 scores are below it.", conformal(threshold=Fraction(4, 5) + TINY)),
        ("previous-score", "The seventh score.", conformal(threshold="0.7")),
        ("next-score", "The ninth score.", conformal(threshold="0.9")),
        ("close-scores", "The second score.", of_four(GIVEN, "1.00000000000000000001", 3, "close")),
        ("past-the-ties", "Rank 5 is the score 3.", conformal("ties", "1/6", 5, 5, "2")),
        ("needlessly-infinite", "The rank is n.", conformal(alpha="0.1", rank=9, threshold=...)),
        ("finite", "The rank is n + 1.", conformal(alpha="0.05", rank=10, threshold="1000")),
    ]:
        yield bad(f"conformal.threshold-{name}", why, record)
    yield bad("samples-dropped-row", "Right for the table without its largest score.",
              conformal(alpha="0.2", samples=8))
    yield bad("samples-added-row", "The table has 9 rows.", conformal(samples=10))
    yield bad("digest-dropped-row", "The table that is given lacks a row.", conformal(),
              withheld=["nine.csv"], extra=["nine-less-one.csv"])
    yield bad("unusable-empty-cell", "A row with no score is not dropped.",
              conformal("nine-with-a-gap", samples=8))
    yield bad("unusable-no-column", "The table has no such column.",
              conformal(score=GIVEN | {"columns": ["loss"]}))


def groups():
    yield good("conformal-groups", "Labels lose their case and their zeros.", by_site("north", "7", "east"))
    yield bad("groups-missing", "A group is left out.", by_site("north", "7"))
    yield bad("groups-surplus", "The table has no such group.", by_site("north", "7", "east", "west"))
    yield bad("groups-order", "Not the order of first appearance.", by_site("7", "north", "east"))
    yield bad("groups-repeated", "A group is listed twice.", by_site("north", "7", "east", "east"))
    yield bad("groups-none", "No thresholds.", conformal(thresholds=[]))
    yield bad("samples-of-a-group", "The second group has 2 rows.",
              by_site("north", ("7", 3, 2, "9"), "east"))
    yield bad("conformal.threshold-of-a-group", "The second group's is 9.",
              by_site("north", ("7", 2, 2, "8"), "east"))
    yield bad("unusable-two-spellings", "North and north.",
              conformal("sites-respelt", group="site",
                        thresholds=[{"group": "north", "samples": 2, "rank": 3}]))


def scores():
    band = {"model": model("band"), "columns": ["p"]}
    for name, score, ordered in [
        ("absolute", ABSOLUTE, "0.25 1 2 3"),
        ("normalised", NORMALISED, "1/3 0.5 2 6"),
        ("quantile", QUANTILE, "-1 -0.5 1 2.5"),
        ("lac", LAC, "0.3 0.6 0.7 0.9"),
        ("lac-reordered", LAC | {"columns": ANIMALS[::-1], "classes": ANIMALS[::-1]}, "0.3 0.6 0.7 0.9"),
        ("aps", APS, "0.4 0.7 0.8 1"),
        ("aps-uniform", APS | {"uniform": "u"}, "0 0.35 0.575 1"),
        ("aps-penalty", APS | {"penalty": "0.1"}, "0.5 0.8 1 1.3"),
        ("aps-free-ranks", APS | {"penalty": "0.1", "free_ranks": 2}, "0.4 0.7 0.8 1.1"),
        ("given-model", {"kind": "given", "columns": ["p"], "model": model("abs")}, "1 1.25 2 3"),
        ("absolute-model", ABSOLUTE | {"model": model("external")}, "1 2 2.25 3"),
        ("normalised-model", NORMALISED | band, "0.2 1 5/3 2"),
        ("quantile-model", QUANTILE | band, "-1.25 -1 1 1"),
    ]:
        for rank, value in enumerate(ordered.split(), 1):
            yield good(f"conformal-{name}-{rank}", f"The scores are {ordered}.", of_four(score, value, rank))
    defaults = {"model": None, "uniform": None, "classes": [], "penalty": "0.0", "free_ranks": 0}
    yield good("conformal-defaults-stated", "A default may be written out.",
               of_four(ABSOLUTE | defaults, "3"))
    yield bad("unusable-negative-scale", "A scale is negative.",
              of_four(NORMALISED | {"columns": ["p", "l"]}, "3"))
    yield bad("unusable-zero-scale", "A scale is 0.",
              of_four(NORMALISED | {"columns": ["cat", "u"], "label": "dog"}, "1", table="classes"))
    two = {"columns": ANIMALS[:2], "classes": ANIMALS[:2]}
    yield bad("score.class-lac", "Fox is not a class.", of_four(LAC | two, "0.9"))
    yield bad("score.class-aps", "Fox is not a class.", of_four(APS | two, "1"))


def shapes():
    given = GIVEN | {"columns": ["p"]}
    for name, why, score, threshold in [
        ("model-inputs", "Two columns for one input.",
         ABSOLUTE | {"model": model("abs"), "columns": ["p", "s"]}, "3"),
        ("model-outputs", "Two outputs for one prediction.", ABSOLUTE | {"model": model("band")}, "4"),
        ("given-two", "One column too many.", given | {"columns": ["p", "s"]}, "3"),
        ("absolute-two", "One column too many.", ABSOLUTE | {"columns": ["p", "s"]}, "3"),
        ("normalised-one", "No scale.", NORMALISED | {"columns": ["p"]}, "3"),
        ("quantile-three", "One column too many.", QUANTILE | {"columns": ["l", "u", "p"]}, "2.5"),
        ("lac-long", "More columns than classes.", LAC | {"columns": [*ANIMALS, "u"]}, "0.9"),
        ("aps-short", "More classes than columns.", APS | {"classes": [*ANIMALS, "owl"]}, "1"),
        ("lac-no-classes", "No classes.", LAC | {"classes": ...}, "0.9"),
        ("no-label", "The kind needs a label.", ABSOLUTE | {"label": ...}, "3"),
        ("given-label", "The kind takes no label.", given | {"label": "y"}, "3"),
        ("absolute-classes", "The kind takes no classes.", ABSOLUTE | {"classes": ["1", "5", "-1", "0"]},
         "3"),
        ("repeated-class", "Cat is there twice.",
         LAC | {"columns": [*ANIMALS, "u"], "classes": [*ANIMALS, "cat"]}, "0.9"),
        ("lac-uniform", "Only aps has one.", LAC | {"uniform": "u"}, "0.9"),
        ("lac-penalty", "Only aps has one.", LAC | {"penalty": "0.1"}, "0.9"),
        ("lac-free-ranks", "Only aps has them.", LAC | {"free_ranks": 1}, "0.9"),
    ]:
        yield bad(f"score.shape-{name}", why, of_four(score, threshold))
# fmt: on


def entries():
    for section in (ranks, confidence, thresholds, groups, scores, shapes):
        yield from section()
