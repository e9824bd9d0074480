"""The corpus's tables, models and queries. In a table's text, spaces part the rows."""

import gzip
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from generator.problems import ABS

from builders import save_mlp, save_query
from naive_statistics import digest_of

FOLDER = Path(__file__).resolve().parent.parent / "data"
PATHS = "a,1,4,3,1,-1 a,2,2,1,2,0 b,1,0,0,1,0 b,2,7,9,1,1 d,2,0,-3,0,1 d,1,1,2,1,0 c,1,2,2,1,1"
ANIMALS = "cat,0.7,0.2,0.1,0.5 Dog,0.5,0.3,0.2,0.25 fox,0.6,0.3,0.1,1 fox,0.4,0.2,0.4,0"
CORNER = "-1,-1,-2 -1,0,0 0,-1,0 1,0,5 0,1,5 -1,-2,-3"  # x + y >= 2 and x + 2y >= 3, in [0, 5]^2
PAIRED = "a,-1,-1,-2 b,-1,0,0 b,0,-1,0 c,1,0,5 c,0,1,5 a,-1,-2,-3"

TABLES = {
    "nine": "score 0.3 0.9 0.1 0.5 0.8 0.2 0.7 0.4 0.6",
    "nine-less-one": "score 0.3 0.1 0.5 0.8 0.2 0.7 0.4 0.6",
    "nine-with-a-gap": "score,other 0.3,1 ,1 0.1,1 0.5,1 0.8,1 0.2,1 0.7,1 0.4,1 0.6,1",
    "ties": "score 2 3 2 1 2",
    "close": "score 1.00000000000000000002 1.00000000000000000003 1.00000000000000000001 1",
    **{f"ramp-{n}": " ".join(["score", *map(str, range(n, 0, -1))]) for n in (99, 149, 999)},
    "sites": "site,score North,4 07,9 North,1 North,3 07,8 east,5 North,2",
    "sites-respelt": "site,score North,4 north,1",
    "regression": "y,p,s,l,u 1,3,4,2,5 5,2,0.5,1,2.5 -1,-1.25,0.75,-2,0.5 0,-1,0.5,-0.5,3",
    "classes": f"label,cat,dog,fox,u {ANIMALS}",
    "paths": f"trajectory,step,x,y,true_x,true_y {PATHS} c,2,1,1,4,1",
    "paths-exact": "trajectory,step,x,y,true_x,true_y "
    + " ".join(f"{t},{s},1,2,1,2" for t in "abcd" for s in "12"),
    "paths-gap": f"trajectory,step,x,y,true_x,true_y {PATHS}",
    "paths-repeat": f"trajectory,step,x,y,true_x,true_y {PATHS} c,1,1,1,4,1",
    "paths-surplus": f"trajectory,step,x,y,true_x,true_y {PATHS} c,2,1,1,4,1 c,2,1,1,4,1",
    "plan": "step,x,y,other_x,other_y,margin 2,4,5,1,1,6 1,1,-1,1,2,3",
    "plan-short": "step,x,y,other_x,other_y,margin 2,4,5,1,1,6",
    "plan-long": "step,x,y,other_x,other_y,margin 2,4,5,1,1,6 1,1,-1,1,2,3 3,9,9,0,0,9",
    "plan-repeat": "step,x,y,other_x,other_y,margin 2,4,5,1,1,6 1,1,-1,1,2,3 1,9,9,0,0,9",
    "plan-other": "step,x,y,other_x,other_y,margin 2,4,5,1,1,6 3,1,-1,1,2,3",
    "demand": " ".join(["x,bound", *(f"-1,{-v}" for v in range(1, 11))]),
    "demand-paired": "x,bound,id -1,-1,a -1,-4,b -1,-3,b -1,-2,c -1,0,d",
    "corner": f"x,y,bound {CORNER}",
    "corner-bare": CORNER,
    "corner-unbounded": f"x,y,b {CORNER}",
    "corner-degenerate": f"x,y,bound {CORNER} -2,-1,-3",
    "corner-samples": f"sample,x,y,bound {PAIRED}",
    "corner-scenarios": f"scenario,x,y,bound {PAIRED}",
    "corner-two-ids": "sample,id,x,bound 1,1,-1,-1",
    "bounds-only": "bound 1 2",
    "trials": "outcome 1 true YES pass passed success 1.0 fail 1 1",
    "trials-poor": "outcome 0 false no fail failed failure 1 1 0 0",
    "trials-failed": "outcome 0 0 0",
    "trials-bare": "1 1 1 1",
    "trials-unclear": "outcome 1 maybe 1",
    "trials-headed-fail": "fail 1 1 1 1",
    "trials-headed-pass": "pass 1 1 1 1",
    "trials-headed-by-outcome": "pass pass pass pass pass",
    "attempts": "attempt,outcome first,1 first,0 second,1 first,1 second,1 second,1 second,1",
    "attempts-numbered": "attempt,outcome 1,0 1,0 1,0 1,0",
    "input": "a,b,c 0.3,-0.1,0.2",
    "image": "a,b 0.5,-0.25 0.125,0",
}
MODELS = {
    "abs": ABS,
    "band": (([[1], [1]], [-1, 2]),),
    "classifier": (
        ([[1, -0.5, 0.3], [-0.7, 1.1, 0.2], [0.1, 0.4, -1.3], [0.6, 0.6, 0.6]], [0.1, 0, -0.1, 0.2]),
        ([[0.1, 0.9, 0.2, -0.3], [1.2, -0.4, -0.2, 0.5], [-0.3, 0.1, 1.4, 0.1]], [0, 0.05, 0.1]),
    ),
    "denoiser": (([[0.5, 0.1, 0], [0, 0.5, 0.1], [0.1, 0, 0.5]], [0.1, 0, 0.1]),),
    "twins": (([[0, 0, 0], [0.1, 0.2, 0.3], [0.1, 0.2, 0.3]], [-9, 0, 0]),),
    "pixels": (([[1, -2, 4, -8], [0, 0, 0, 0]], [0, 0]),),
}
# On the model `band` and the box [0, 1], Y_0 spans [-1, 0] and Y_1 spans [2, 3]. Atoms 0 and 1 are the box.
QUERIES = {
    "above": ["(> (* 2 Y_1) 7)"],
    "below": ["(<= (* 3 Y_1) 4)"],
    "outside": ["(or (>= Y_1 5) (< Y_1 1) (> Y_1 3) (< Y_1 2) (> Y_0 0))"],
    "both": ["(> Y_1 3)", "(> Y_1 2)"],
    "mixed": ["(> (+ Y_1 X_0) 4)"],
    "difference": ["(> (- Y_1 Y_0) 3)"],
    "guarded": ["(or (and (> Y_1 2.5) (<= X_0 0.25)) (> Y_1 4))"],
    "beside": ["(> Y_0 -0.5)", "(or (< Y_1 2.25) (> Y_1 4))"],
    "two-choices": ["(or (< Y_1 2.25) (> Y_1 4))", "(or (> Y_1 2.75) (< Y_1 1))"],
    "nested": ["(or (and (<= X_0 0.25) (or (> Y_1 2.5) (> Y_1 5))) (> Y_1 4))"],
    "pieces": ["(or (<= X_0 0.25) (>= X_0 0.75))", "(> Y_1 3)"],
    "pieces-outside": ["(or (<= X_0 0.25) (>= X_0 0.75))", "(or (> Y_1 3) (< Y_1 2))"],
    "repeated": ["(> Y_1 3)", "(or (> Y_1 3) (> Y_1 2.5))"],
    "conjoined": ["(or (and (> Y_1 2.5) (< Y_1 2.25)) (> Y_1 4))"],
    "guarded-by-or": ["(or (and (> Y_1 2.5) (or (<= X_0 0.25) (<= X_0 0.125))) (> Y_1 4))"],
    "lone": ["(or (and (> Y_1 2.5) (<= X_0 0.25)) (>= X_0 2))"],
    "unboxed": ["(or (and (>= X_0 0) (<= X_0 1)))", "(> Y_1 3)"],
    "reached": ["(>= Y_1 3)"],
    "empty": ["(>= X_0 2)", "(> Y_1 0)"],
}
ARRAYS = {
    "nine": np.arange(1, 10) / 10,
    "cube": np.array([0.5, -0.25, 0.125, 0], np.float32).reshape(2, 1, 2),
}
NAMES = [f"{name}.csv" for name in TABLES] + [f"{name}.npy" for name in ARRAYS] + ["packed.csv.gz"]
NAMES += [f"{name}.onnx" for name in [*MODELS, "external"]] + [f"{name}.vnnlib" for name in QUERIES]


@cache
def digest(name):
    return digest_of(FOLDER / (name if "." in name else f"{name}.csv"))


def model(name):
    weights = {"external": {"external.weights": digest("external.weights")}} if name == "external" else {}
    return {"network": digest(f"{name}.onnx")} | weights


def write():
    for name, text in TABLES.items():
        (FOLDER / f"{name}.csv").write_bytes(text.replace(" ", "\n").encode() + b"\n")
    (FOLDER / "packed.csv.gz").write_bytes(gzip.compress(b"score\n4\n3\n2\n1\n", mtime=0))
    for name, array in ARRAYS.items():
        np.save(FOLDER / f"{name}.npy", array)
    for name, layers in MODELS.items():
        save_mlp(FOLDER / f"{name}.onnx", *layers)
    external = {"save_as_external_data": True, "location": "external.weights", "size_threshold": 0}
    onnx.save(onnx.load(FOLDER / "abs.onnx"), FOLDER / "external.onnx", **external)
    for name, assertions in QUERIES.items():
        save_query(FOLDER / f"{name}.vnnlib", [None if name == "unboxed" else (0, 1)], 2, *assertions)
