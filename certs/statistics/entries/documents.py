"""Records of section 1: the syntax, the files and the levels."""

from .conformal import ABSOLUTE, APS, GIVEN, QUANTILE, conformal, of_four
from .inputs import digest, model
from .notation import bad, good
from .scenario import scenario
from .smoothing import smoothing
from .trajectories import DISTANCE, MARGIN, plan, trajectory, union
from .validation import validation


# fmt: off
def syntax():
    yield good("document-gzipped", "The record and the table are gzipped.",
               of_four(GIVEN, "4", table="packed.csv.gz"), gzipped=True)
    yield good("document-nulls", "An optional field may be null.", conformal(confidence=None, group=None))
    yield good("document-numbers", "Zeros before and after, and common factors.",
               conformal(alpha="02/10", threshold="00.800"))
    for name, threshold in [("json-number", 0.8), ("exponent", "8e-1"), ("bare-point", ".8"),
                            ("trailing-point", "1."),
                            ("plus", "+0.8"), ("space", " 0.8"), ("newline", "0.8\n"),
                            ("zero-denominator", "4/0"),
                            ("padded-denominator", "4/05"), ("negative-denominator", "-4/-5"),
                            ("infinity", "inf"),
                            ("decimal-numerator", "0.8/1"), ("other-digits", "\u0660.\u0668")]:
        yield bad(f"format-number-{name}", "Not the syntax of a number.", conformal(threshold=threshold))
    for name, why, record in [
        ("name", "Another format.", conformal(format="other")),
        ("version", "Another version.", conformal(version=2)),
        ("no-version", "A field is missing.", conformal(version=...)),
        ("claim", "An unknown claim.", conformal(claim="bayesian")),
        ("unknown-field", "An unknown field.", conformal(note="")),
        ("unknown-inner-field", "An unknown field of the score.", conformal(score=GIVEN | {"note": ""})),
        ("null-default", "A field with a default is not optional.",
         conformal(score=GIVEN | {"penalty": None})),
        ("count-string", "A count is a JSON integer.", conformal(rank="8")),
        ("count-float", "A count is a JSON integer.", conformal(rank=8.0)),
        ("count-negative", "Row -1 is not the last.", scenario(basis=[0, -1])),
        ("count-large", "A count is at most 2^40.", conformal(rank=2**40 + 1)),
        ("digest-short", "A digest has 64 digits.", conformal(data=digest("nine") + "0")),
        ("no-columns", "Names are not empty.", conformal(score=GIVEN | {"columns": []})),
        ("no-predictions", "Names are not empty.", trajectory(union(predictions=[], labels=[]))),
        ("no-positions", "Names are not empty.", plan(DISTANCE | {"positions": [], "forecasts": []})),
        ("kind", "An unknown score.", conformal(score=GIVEN | {"kind": "squared"})),
        ("method", "An unknown method.", validation(method="normal")),
        ("mixed-constraint", "A field of the other kind.", plan(DISTANCE | {"lipschitz": "1"})),
        ("seed", "A seed is a string.", smoothing(seed=1)),
    ]:
        yield bad(f"format-{name}", why, record)


def files():
    with_model, external = of_four(ABSOLUTE | {"model": model("abs")}, "3"), model("external")
    yield good("document-expected", "The claim is the expected one.", conformal(), expect="conformal")
    yield bad("expect-other-claim", "A valid conformal record.", conformal(), expect="scenario")
    yield bad("digest-no-model", "The model is not given.", with_model, withheld=["abs.onnx"])
    yield bad("digest-other-model", "Another model is given.", with_model, withheld=["abs.onnx"],
              extra=["band.onnx"])
    for name, weights in [("changed", {"external.weights": "0" * 64}), ("missing", ...)]:
        yield bad(f"digest-external-{name}", "Not the model's weight file.",
                  of_four(ABSOLUTE | {"model": external | {"external": weights}}, "3"))
    for name in ("ties.csv", "abs.onnx", "above.vnnlib"):
        yield bad(f"digest-unused-{name.partition('.')[2]}", "A file is given and not used.", conformal(),
                  extra=[name])


def columns():
    for name, why, record in [
        ("label", "Each score would be 0.", of_four(ABSOLUTE | {"columns": ["y"]}, "0")),
        ("predictions", "One column is both ends.", of_four(QUANTILE | {"columns": ["p", "p"]}, "3")),
        ("uniform", "It is a prediction too.", of_four(APS | {"uniform": "dog"}, "0.93")),
        ("labels", "Each error would be 0.", trajectory(union(("0", "0"), labels=["x", "y"]))),
        ("errors", "One entry twice.", trajectory(union(("99", "99"), predictions=["x", "x"], labels=...))),
        ("positions", "One entry twice.", plan(DISTANCE | {"positions": ["y", "y"], "clearance": "0"})),
        ("step-as-error", "The step is no error.",
         trajectory(union(("1", "2"), predictions=["step"], labels=...))),
        ("step-as-position", "The step is no position.",
         plan(DISTANCE | {"positions": ["step", "y"], "clearance": "0"})),
        ("step-as-margin", "The step is no margin.", plan(MARGIN | {"column": "step", "lipschitz": "0.5"})),
        ("attempt-as-outcome", "Every trial failed, but the attempt's number reads as a success.",
         validation(table="attempts-numbered", column="attempt",
                    attempts=[{"name": "1", "trials": 4, "successes": 4, "alpha": "0.05", "rate": "0.4"}])),
    ]:
        yield bad(f"columns-{name}", why, record)


def levels():
    yield bad("level-alpha-zero", "It is 0.", conformal(alpha="0", rank=10, threshold=...))
    yield bad("level-alpha-negative", "It is negative.", conformal(alpha="-0.1", rank=10, threshold=...))
    yield bad("level-alpha-one", "It is 1.", conformal(alpha="1", rank=1, threshold="0.1"))
    yield bad("level-confidence-one", "No doubt would make it marginal.", conformal(confidence="1"))
    yield bad("level-confidence-percent", "It is 90.", conformal(confidence="90", rank=10, threshold=...))
# fmt: on


def entries():
    for section in (syntax, files, columns, levels):
        yield from section()
