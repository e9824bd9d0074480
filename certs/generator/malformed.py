"""Certificates that break `format`. Each is a valid one with a single change."""

from .notation import boxes, by, leaf, lemma, proof, sparse, split, witness
from .valid import ABOVE_2

LEAF = leaf(mu={2: 1})

FIELDS = {
    "unknown-version": ("Version 2.", {"version": 2}),
    "version-true": ("true is not 1.", {"version": True}),
    "another-format": ("The name of the format is wrong.", {"format": "proof"}),
    "unknown-claim": ("The claim is neither sat nor unsat.", {"claim": "unknown"}),
    "unknown-field": ("The document has a comment.", {"comment": "trust me"}),
    "no-steps-field": ("The steps are required.", {"steps": ...}),
    "no-version": ("The version is required.", {"version": ...}),
    "short-digest": ("A digest has 64 digits.", {"query": "abc"}),
    "uppercase-digest": ("A digest is in lowercase.", {"network": "A" * 64}),
    "null-external": ("A field with a default of its own cannot be null.", {"external": None}),
    "unknown-field-in-point": ("Numbers has no indices.", {"point": sparse({0: 0})}),
}

WEIGHTS = {
    "json-float": ("1.0 is a float.", 1.0),
    "json-exponent": ("1e+30 is a float.", 1e30),
    "nan": ("NaN is not JSON.", float("nan")),
    "boolean": ("true is not a number.", True),
    "large-integer": ("2^53 must be a string.", 2**53),
    "decimal-string": ("A string has no decimal point.", "1.0"),
    "zero-denominator": ("q must be positive.", "1/0"),
    "negative-denominator": ("Only p has a sign.", "-1/-1"),
    "padded-denominator": ("q has no leading zero.", "1/01"),
    "plus-sign": ("The only sign is a minus.", "+1"),
    "line-break-in-number": ("Nothing follows the digits.", "1\n"),
    "other-digits": ("The digits are those of ASCII.", "\N{ARABIC-INDIC DIGIT ONE}"),
}

# Each list takes the place of the leaf.
STEPS = {
    "unknown-step": ("There is no such kind.", [{"step": "assume"}, LEAF]),
    "untagged-step": ("The kind is required.", [by(mu={2: 1})]),
    "step-not-an-object": ("A step is an object.", [["leaf"]]),
    "unknown-field-in-step": ("A leaf states no bound.", [LEAF | {"bound": 1}]),
    "unknown-field-in-sparse": ("Only Bounds has `by`.", [LEAF | {"mu": sparse({2: 1}, by=[{}])}]),
    "grid-in-multipliers": ("A lemma has one grid.", [lemma(2, sparse({0: -9}, by=[{"grid": 1}])), LEAF]),
    "negative-index": ("-1 is not the last atom.", [leaf(mu={-1: 1})]),
    "negative-layer": ("-1 is not the last layer.", [split(-1, 0), LEAF, LEAF]),
    "negative-hint-layer": ("Nor is it in a hint.", [leaf(mu={2: 1}, alpha={-1: {0: 0}})]),
    "named-hint-layer": ("A hint's key is a layer's number.", [leaf(mu={2: 1}, alpha={"relu": {0: 0}})]),
    "padded-hint-layer": ("A layer's number has one spelling.", [leaf(mu={2: 1}, alpha={"01": {0: 0}})]),
    "large-index": ("An index is below 2^53.", [split(1, 2**53), LEAF, LEAF]),
    "float-index": ("An index is an integer.", [split(1, 0.0), LEAF, LEAF]),
    "absurd-exponent": ("2^(10^15) is never computed.", [LEAF | {"mu": sparse({2: 1}, scale=10**15)}]),
    "scale-1201": ("The largest scale is 1200.", [split(1, 0, 0, 1201), LEAF, LEAF]),
    "negative-scale": ("The least scale is 0.", [LEAF | {"mu": sparse({2: 1}, scale=-1)}]),
    "grid-1201": ("The largest grid is 1200.", [lemma(1, grid=1201), LEAF]),
    "negative-grid": ("The least grid is 0.", [lemma(1, grid=-1), LEAF]),
    "null-hints": ("Hints are an object, or are left out.", [LEAF | {"alpha": None}]),
    "repeated-index": ("Atom 2 is listed twice.", [LEAF | {"mu": {"at": [2, 2], "values": [1, 1]}}]),
    "more-indices": ("Two indices and one number.", [LEAF | {"mu": {"at": [2, 0], "values": [1]}}]),
    "more-numbers": ("One index and two numbers.", [LEAF | {"mu": {"at": [2], "values": [1, 1]}}]),
    "empty-sparse": ("A Sparse has an entry.", [LEAF | {"beta": sparse({})}]),
    "repeated-bound": ("y is bounded twice.", [lemma(2, {"at": [0, 0], "values": [-9, -9]}), LEAF]),
    "short-by": ("Two bounds and one Multipliers.", [lemma(1, sparse({0: -9, 1: -9}, by=[{}])), LEAF]),
    "empty-by": ("One bound and no Multipliers.", [lemma(1, sparse({0: -9}, by=[])), LEAF]),
}

BYTES = {
    "cut-short": ("The file ends inside a step.", lambda data: data[:-20]),
    "cut-after-a-step": ("The closing brackets are missing.", lambda data: data[:-6]),
    "empty-file": ("There are no bytes.", lambda data: b""),
    "text-after-the-end": ("A second object follows.", lambda data: data + b"{}\n"),
    "not-an-object": ("The document is in a list.", lambda data: b"[" + data + b"]\n"),
}


def entries():
    problem = "abs-above-2"
    for name, (why, fields) in FIELDS.items():
        yield proof(f"format-{name}", why, problem, *ABOVE_2, fields=fields)
    for name, (why, weight) in WEIGHTS.items():
        yield proof(f"format-{name}", why, problem, *boxes(), leaf(mu={2: weight}))
    for name, (why, steps) in STEPS.items():
        yield proof(f"format-{name}", why, problem, *boxes(), *steps)
    for name, (why, edit) in BYTES.items():
        yield proof(f"format-{name}", why, problem, *ABOVE_2, edit=edit)
    why = "The gzip trailer is missing."
    yield proof("format-gzip-cut-short", why, problem, *ABOVE_2, gzipped=True, edit=lambda data: data[:-8])
    yield witness("format-sat-without-point", "There is no witness.", problem, None)
    yield witness(
        "format-sat-with-steps", "A witness has none.", "abs-at-least-2", [2], fields={"steps": boxes()}
    )
