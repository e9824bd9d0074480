"""Records of section 6. The table `corner` has the lower vertices (0, 2), (1, 1), (3, 0) and (5, 0)."""

from fractions import Fraction

from naive_statistics import at_most, chance

from .inputs import digest
from .notation import FAINT, TINY, bad, document, good

RISK = Fraction(7, 10)
AT_LEAST_2 = [{"coefficients": ["-1", "0"], "bound": "-2"}]
JUDGED = "wait-and-judge"


def scenario(objective="2 3", design="1 1", basis=(0, 5), duals="1 1", table="corner", samples=6, **fields):
    program = {
        "data": digest(table),
        "objective": objective.split(),
        "method": "a-priori",
        "samples": samples,
    }
    solution = {"design": design.split(), "duals": duals.split(), "basis": basis}
    return document("scenario", program | {"epsilon": "0.7", "beta": "0.9"} | solution | fields)


def demand(design, row, **fields):
    """The least x that is at least each of 1 to 10."""
    return scenario("1", design, [row], "1", "demand", 10, **fields)


def judged(n, active):
    return (active + 1) * chance(active + 1, n + 1, RISK) / (1 - at_most(active, n + 1, RISK))


# fmt: off
def tails():
    floor = [{"coefficients": ["-1"], "bound": "-11"}]
    for name, why, beta, record in [
        ("a-priori", "Two variables.", at_most(1, 6, RISK), scenario()),
        ("a-priori-one-variable", "The tail is one term.", at_most(0, 10, RISK), demand("10", 9)),
        ("discarded", "One of 6 is broken.", 2 * at_most(2, 6, RISK),
         scenario("2 3", "2 0", [0, 2], "2 1", discarded=1)),
        ("discarded-three", "Three of 10 are broken.", at_most(3, 10, RISK), demand("7", 6, discarded=3)),
        ("samples", "6 rows are 3 samples.", at_most(1, 3, RISK),
         scenario(table="corner-samples", samples=3)),
        ("judged", "Two samples are active.", judged(6, 2), scenario(method=JUDGED)),
        ("judged-degenerate", "Three samples are active, and the basis has two.", judged(7, 3),
         scenario(table="corner-degenerate", samples=7, method=JUDGED)),
        ("judged-samples", "The two tight rows are one sample.", judged(3, 1),
         scenario(table="corner-scenarios", samples=3, method=JUDGED)),
        ("judged-none-active", "Only a fixed row is tight.", judged(10, 0),
         demand("11", 0, fixed=floor, method=JUDGED)),
    ]:
        enough = beta * (1 + TINY) if record["method"] == JUDGED else beta
        yield good(f"scenario-{name}", f"{why} Beta is just large enough.", record | {"beta": str(enough)})
        yield bad(f"scenario.tail-{name}", f"{why} Beta is just too small.",
                  record | {"beta": str(beta * (1 - TINY))})
    yield bad("scenario.tail-faint", "Only the exact sum shows it.",
              scenario(beta=at_most(1, 6, RISK) - FAINT))
    yield bad("scenario.tail-judged-faint", "Only the exact sum shows it.",
              scenario(method=JUDGED, beta=judged(6, 2) - FAINT))
    yield bad("scenario.tail-most-discarded", "9 of 10 are broken.", demand("1", 0, discarded=9))


def solutions():
    for name, why, record in [
        ("tie-break", "Of an optimal edge, the end with the least x.", scenario("1 1", "0 2", [0, 1], "1 0")),
        ("tie-break-basis-reversed", "The basis may be in any order.", scenario("1 1", "0 2", [1, 0], "0 1")),
        ("tie-break-along-an-axis", "y is least from x = 3 to 5.", scenario("0 1", "3 0", [2, 5], "1 0")),
        ("no-objective", "The tie-break alone chooses.", scenario("0 0", "0 2", [0, 1], "0 0")),
        ("maximum", "Edges may point down where the duals are positive.",
         scenario("-1 -0.5", "5 5", [3, 4], "1 1/2")),
        ("fixed", "The fixed rows are numbered first.",
         scenario("2 3", "2 0.5", [0, 6], "0.5 1.5", fixed=AT_LEAST_2)),
        ("long-epsilon", "Epsilon is just below 0.7.", scenario(epsilon=RISK - TINY)),
        ("no-header", "The last column is the bound.", scenario(table="corner-bare")),
        ("degenerate-other-basis", "Any two of three tight rows that prove it.",
         scenario("2 3", "1 1", [5, 6], "4/3 1/3", "corner-degenerate", 7)),
        ("discarded-sample", "Two broken rows are one sample.",
         scenario("1", "2", [3], "1", "demand-paired", 4, discarded=1)),
    ]:
        yield good(f"scenario-{name}", why, record)
    for name, why, record in [
        ("scenario.shape-objective", "3 entries.", scenario(objective="2 3 0")),
        ("scenario.shape-design", "1 entry.", scenario(design="1")),
        ("scenario.shape-basis", "3 rows.", scenario(basis=[0, 5, 5])),
        ("scenario.shape-duals", "1 entry.", scenario(duals="1")),
        ("scenario.shape-fixed", "1 coefficient.",
         scenario(basis=[1, 6], fixed=[{"coefficients": ["1"], "bound": "9"}])),
        ("scenario.shape-variables", "The table has 2 variables.", scenario("1", "0", [1], "1")),
        ("scenario.shape-no-such-row", "The last row is 5.", scenario(basis=[0, 6])),
        ("scenario.feasible-fixed", "The design has x < 2.", scenario(basis=[1, 6], fixed=AT_LEAST_2)),
        ("scenario.feasible-fixed-discarded", "A fixed row cannot be discarded.",
         scenario(basis=[1, 6], fixed=AT_LEAST_2, discarded=1)),
        ("scenario.feasible-dropped-row", "The solution of all rows but the last.", demand("9", 8)),
        ("scenario.feasible-too-few-broken", "A discarded sample must be broken.",
         demand("9", 8, discarded=2)),
        ("scenario.feasible-rows-as-samples", "Two broken rows are one sample.",
         scenario("1", "2", [3], "1", "demand-paired", 4, discarded=2)),
        ("scenario.feasible-judged-discarded", "Wait-and-judge discards none.",
         demand("9", 8, discarded=1, method=JUDGED)),
        ("scenario.basis-feasible-not-optimal", "A design inside the feasible set.", scenario(design="2 2")),
        ("scenario.basis-nearly-tight", "The design is 10^-30 above the solution.",
         demand(str(10 + TINY), 9)),
        ("scenario.basis-one-row-slack", "The design is on an edge.", scenario(design="2 0.5")),
        ("scenario.basis-broken-row", "The row is broken.", demand("9", 9, discarded=1)),
        ("scenario.basis-broken-sample", "The row is tight, and its sample's other row is broken.",
         scenario("1", "3", [2], "1", "demand-paired", 4, discarded=1)),
        ("scenario.basis-dependent", "One row twice.", scenario("1 1", "1 1", [0, 0], "1/2 1/2")),
        ("scenario.duals-feasible-not-optimal", "A vertex that is not optimal has a negative dual.",
         scenario("2 3", "0 2", [0, 1], "3 -1")),
        ("scenario.duals-first-entry", "c + A'y is (-1, 0).", scenario("2 3", "0 2", [0, 1], "3 0")),
        ("scenario.duals-last-entry", "c + A'y is (0, 1).", scenario("2 3", "0 2", [0, 1], "2 0")),
        ("scenario.duals-nearly", "A dual is off by 10^-30.", scenario(duals=f"1 {1 + TINY}")),
        ("scenario.tie-optimal-not-the-tie-break", "(0, 2) is as good, and comes first.",
         scenario("1 1", "1 1", [0, 5], "1 0")),
        ("scenario.tie-first-row", "The same, with the basis reversed.",
         scenario("1 1", "1 1", [5, 0], "0 1")),
        ("scenario.tie-second-variable", "(0, 2) has the same x.", scenario("1 0", "0 5", [1, 4], "1 0")),
        ("scenario.tie-one-of-two-edges", "With no objective, x is least and y is not.",
         scenario("0 0", "0 5", [1, 4], "0 0")),
        ("scenario.tie-along-an-axis", "(3, 0) is as good.", scenario("0 1", "5 0", [2, 3], "1 0")),
        ("samples-scenario", "There are 6.", scenario(samples=5)),
        ("samples-rows-as-samples", "6 rows are 3 samples.", scenario(table="corner-samples")),
        ("level-epsilon", "It is 1.", scenario(epsilon="1")),
        ("level-beta", "It is 1.", scenario(beta="1")),
        ("unusable-no-bound", "No column is named bound.", scenario(table="corner-unbounded")),
        ("unusable-two-ids", "Both sample and id.", scenario("1", "1", [0], "1", "corner-two-ids", 1)),
        ("unusable-no-variables", "Only bounds.", scenario("", "", [], "", "bounds-only", 2)),
    ]:
        yield bad(name, why, record)
# fmt: on


def entries():
    yield from tails()
    yield from solutions()
