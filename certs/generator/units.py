"""Models and queries with curves, errors, balls and the piecewise linear operators."""

import numpy as np
from onnx.helper import make_node

from builders import save_model

LINE, POSITIVE = [(-3, 2.5)], [(0.5, 3)]
CUBE, PAIR = [(0, 1)] * 3, [(-1, 2), (0.5, 3)]
BALL = "(<= (norm{} (- X_0 0.1) (- X_1 0.3) (+ X_2 0.2)) 0.7)"
DISC, DIAMOND = "(<= (norm2 X_0 X_1) 5)", "(<= (norm1 X_0 X_1) 5)"
CURVES = {
    "sigmoid": LINE, "tanh": LINE, "atan": LINE, "square": LINE, "cube": LINE,
    "inverse": POSITIVE, "inversesquare": [(-3, -0.5)],
}  # fmt: skip
POWERS = {"square": 2, "cube": 3, "inverse": -1, "inversesquare": -2, "steep": 64}
PIECEWISE = ["clip", "leaky", "prelu", "absolute", "min", "max"]

# The atoms of a box come first, two for each input. Each ball is followed by two for each of its inputs.
QUERIES = {
    **{f"{model}-large": (box, "(>= Y_0 50)") for model, box in CURVES.items()},
    **{f"{model}-any": (LINE,) for model in PIECEWISE},
    "transposed-any": ([(-1, 2)] * 2,),
    "resized-any": ([(-1, 2)] * 2,),
    "sigmoid-at-least-a-half": ([(-3, 0)], "(>= Y_0 0.5)"),
    "sigmoid-above-a-half": ([(-3, 0)], "(> Y_0 0.5)"),
    "sigmoid-at-least-0.73": ([(0, 1)], "(>= Y_0 0.73105857863000487925115924182)"),
    "sigmoid-at-least-0.74": ([(0, 1)], "(>= Y_0 0.73105857863000487925115924183)"),
    "sigmoid-at-most-0.73": ([(1, 2)], "(<= Y_0 0.73105857863000487925115924182)"),
    "sigmoid-far-out": ([("-1e900", "1e900")], "(or (< Y_0 0) (> Y_0 1))"),
    "sigmoid-above-the-chord": ([(0, 3)], "(>= (- Y_0 (* 0.16 X_0)) 0.55)"),
    "square-below-0": (LINE, "(< Y_0 0)"),
    "square-at-most-0": (LINE, "(<= Y_0 0)"),
    "square-below-the-tangent": (LINE, "(< Y_0 (- (* 2 X_0) 1))"),
    "steep-below-0": ([(0, 1)], "(< Y_0 0)"),
    "inverse-across-0": ([(-1, 1)], "(>= Y_0 2)"),
    "product-large": (PAIR, "(>= Y_0 50)"),
    "product-at-least-6": (PAIR, "(>= Y_0 6)"),
    "quotient-above-4": (PAIR, "(> Y_0 4)"),
    "quotient-at-least-4": (PAIR, "(>= Y_0 4)"),
    "normal-at-least-0.70": ([(0, 1)], "(>= Y_0 0.70710678118654752440084436210)"),
    "normal-at-least-0.71": ([(0, 1)], "(>= Y_0 0.7071067811865475245)"),
    "normal-at-least-0.7": ([(0, 1)], "(>= Y_0 0.7071067811865475243)"),
    "bent-large": (CUBE, "(>= Y_0 500)"),
    "spatial-l1-large": (CUBE, BALL.format(1), "(>= Y_0 50)"),
    "spatial-l2-large": (CUBE, BALL.format(2), "(>= Y_0 50)"),
    "plane-disc-above-25": ([None] * 2, DISC, "(> Y_0 25)"),
    "plane-disc-at-least-25": ([None] * 2, DISC, "(>= Y_0 25)"),
    "plane-half-disc-above-15": ([(-9, 9), (-9, 0)], DISC, "(> Y_0 15)"),
    "plane-cut-disc-above-24": ([(-9, 9), (-9, 3)], DISC, "(> Y_0 24)"),
    "plane-cut-disc-at-least-24": ([(-9, 9), (-9, 3)], DISC, "(>= Y_0 24)"),
    "plane-shifted-diamond": ([None] * 2, "(<= (norm1 (- X_0 1) (+ X_1 2)) 1)"),
    "plane-diamond-above-20": ([None] * 2, DIAMOND, "(> Y_0 20)"),
    "plane-diamond-at-least-20": ([None] * 2, DIAMOND, "(>= Y_0 20)"),
    "plane-both-above-25": ([None] * 2, DISC, DIAMOND, "(> Y_0 25)"),
    "plane-disc-or-corner": ([(-5, 5)] * 2, f"(or {DISC} (>= X_0 5))", "(> Y_0 25)"),
    "plane-disc-missed": ([(4, 5)] * 2, DISC),
    "abs-any": ([(-1, 2)],),
    "extreme-point": ([(0, 0)],),
}

NETWORK = "(declare-network {} (declare-input {} {type} [1,{size}]) (declare-output {} {type} [1,1]))"


def typed(kind, box, *assertions):
    """A VNN-LIB 2.0 query about one network."""
    lines = [NETWORK.format("f", "X", "Y", type=kind, size=len(box))]
    sides = [
        f"({sign} X[0,{i}] {end})"
        for i, ends in enumerate(box)
        for sign, end in zip((">=", "<="), ends, strict=True)
    ]
    return version_2(lines, *sides, *assertions)


def version_2(networks, *assertions):
    return "\n".join(["(vnnlib-version <2.0>)", *networks, *(f"(assert {text})" for text in assertions), ""])


TWICE = [
    NETWORK.format("f", "X", "Y", type="real", size=1),
    NETWORK.format("g (equal-to f)", "U", "V", type="real", size=1),
]
ORDERED = ["(>= X[0,0] 0.0)", "(<= X[0,0] 2.0)", "(>= U[0,0] 0.0)", "(<= U[0,0] 2.0)", "(<= X[0,0] U[0,0])"]
SMALL = [("1.0", "1.0"), ("0.0", "0.00000001")]  # 1 + x1 rounds to 1
TEXTS = {
    "sum-real-at-most-1": typed("real", [SMALL[0], ("0.000000001", "0.00000001")], "(<= Y[0,0] 1.0)"),
    "sum-float32-at-most-1": typed("float32", [SMALL[0], ("0.000000001", "0.00000001")], "(<= Y[0,0] 1.0)"),
    "sum-float32-above-1": typed("float32", SMALL, "(> Y[0,0] 1.0)"),
    "sum-float32-at-least-a-half": typed("float32", SMALL, "(>= Y[0,0] 0.5)"),
    "sum-float32-at-least-2": typed("float32", SMALL, "(>= Y[0,0] 2.0)"),
    "sum-float32-in-range": typed("float32", [("0.0", "4294967296.0")] * 2, "(< Y[0,0] -10000.0)"),
    "sum-float32-out-of-range": typed("float32", [("-4294967808.0", "0.0")] * 2, "(> Y[0,0] 10000.0)"),
    "sum-float32-huge": typed("float32", [("0.0", "3.0e38")] * 2, "(>= Y[0,0] 1.0)"),
    "product-float32-huge": typed("float32", [("0.0", "65537.0")] * 2, "(< Y[0,0] -10000.0)"),
    "quotient-float32-by-0": typed("float32", [("0.0", "1.0")] * 2, "(>= Y[0,0] 0.0)"),
    "spatial-float32-large": typed("float32", [("-0.3", "0.7")] * 3, "(>= Y[0,0] 50.0)"),
    "abs-twice-falls": version_2(TWICE, *ORDERED, "(> Y[0,0] V[0,0])"),
    "abs-twice-stays": version_2(TWICE, *ORDERED, "(>= Y[0,0] V[0,0])"),
}


def write(folder, uneven):
    def save(name, inputs, *nodes, **constants):
        """Each node is (operator, its inputs, its attributes). It writes v0, v1 and so on."""
        made = [
            make_node(node[0], node[1].split(), [f"v{i}"], **dict(*node[2:])) for i, node in enumerate(nodes)
        ]
        constants = {
            key: value if isinstance(value, np.ndarray) else np.float32(value)
            for key, value in constants.items()
        }
        save_model(folder / f"{name}.onnx", made, {"x": [1, *inputs]}, constants, outputs=made[-1].output)

    for name in ("sigmoid", "tanh", "atan"):
        save(name, [1], (name.title(), "x"))
    for name, n in POWERS.items():
        save(name, [1], ("Pow", "x n"), n=n)
    halves = [("Gather", f"x {at}", {"axis": 1}) for at in ("first", "second")]
    for name, operator in (("product", "Mul"), ("quotient", "Div"), ("sum", "Add")):
        save(name, [2], *halves, (operator, "v0 v1"), first=np.int64([0]), second=np.int64([1]))
    save("plane", [2], ("MatMul", "x w"), w=[[3], [4]])
    save("normal", [1], ("BatchNormalization", "x one zero zero one", {"epsilon": 1.0}), one=[1], zero=[0])
    dense = {"w0": uneven(3, 3), "b0": uneven(3), "w1": uneven(3, 1)}
    save("spatial", [3], ("Gemm", "x w0 b0"), ("Relu", "v0"), ("Sub", "v1 x"), ("MatMul", "v2 w1"), **dense)
    bent = [("Gemm", "x w0 b0"), ("Tanh", "v0"), ("Mul", "v1 x"), ("BatchNormalization", "v2 b0 b0 b0 var")]
    bent += [("Pow", "v3 three"), ("Sub", "v4 v1"), ("MatMul", "v5 w1")]
    save("bent", [3], *bent, var=[0.3, 2, 0.7], three=3, **dense)

    save("clip", [1], ("Clip", "x low high"), low=-1, high=2)
    save("leaky", [1], ("LeakyRelu", "x", {"alpha": 0.25}))
    save("prelu", [1], ("PRelu", "x slope"), slope=[-1.5])
    save("absolute", [1], ("Abs", "x"))
    for name in ("min", "max"):
        save(name, [1], ("Neg", "x"), (name.title(), "x v0 level"), level=[-1 if name == "min" else 1])
    weighed = [("Flatten", "v0"), ("MatMul", "v1 w")]
    spread = ("ConvTranspose", "x kernel", {"strides": [2]})
    save("transposed", [1, 2], spread, *weighed, kernel=[[[1, 2, 4]]], w=[[1], [-1], [1], [0], [-2]])
    doubled = ("Resize", "x roi scales", {"mode": "nearest"})
    save("resized", [1, 2], doubled, *weighed, roi=[], scales=[1, 1, 2], w=[[1], [2], [4], [-8]])
