"""Random small problems with curves, errors and balls, and random lines for their curves."""

from fractions import Fraction

import numpy as np
from onnx.helper import make_node

import naive_checker
from builders import save_model, save_query

NEVER = "(<= 1 0)"  # the last atom of each query, which only the leaves use
ROUNDED = ["Relu", "Gemm", "product", "square", "quotient", "BatchNormalization", "skip", "scale"]
UNITS = {"real": [*ROUNDED, "Sigmoid", "Sigmoid", "Tanh", "Atan", "Pow", "Pow"], "float32": ROUNDED}


def save_curved(rng, path, arithmetic):
    """A chain of units on vectors of one width, which is returned. Some read an earlier vector too."""
    width, nodes, constants, values = rng.choice([1, 2, 2, 3]), [], {}, ["x"]

    def node(operator, *inputs, **attributes):
        nodes.append(make_node(operator, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(value):
        constants[name := f"c{len(constants)}"] = np.float32(value)
        return name

    def normal(*shape):
        size = 2.0 ** rng.choice([-20, -2, 0, 0, 0, 0, 3])
        return constant(np.reshape([rng.gauss(0, size) for _ in range(np.prod(shape))], shape))

    def dense(x):
        return node("Gemm", x, normal(width, width), normal(width))

    for unit in rng.choices(UNITS[arithmetic], k=rng.randint(1, 3)):
        x, other = values[-1] if rng.random() < 0.4 else dense(values[-1]), rng.choice(values)
        match unit:
            case "Gemm":
                y = dense(x)
            case "product" | "square":
                y = node("Mul", x, other if unit == "product" else x)
            case "quotient":
                y = node("Div", x, node("Add", node("Relu", other), constant(rng.choice([0.3, 2]))))
            case "Pow":
                n = rng.choice([2, 3, 4, 5, -1, -2, -3])
                away = node("Mul", node("Add", node("Relu", x), constant(0.7)), constant(rng.choice([-1, 1])))
                y = node("Pow", x if n > 0 else away, constant(n))
            case "BatchNormalization":
                variance = constant([rng.uniform(0.01, 3) for _ in range(width)])
                y = node(unit, x, normal(width), normal(width), normal(width), variance)
            case "skip":
                y = node("Sub", x, other)
            case "scale":
                y = node("Mul", x, normal(width))
            case _:
                y = node(unit, x)
        values.append(y)
    last = node("Add", dense(values[-1]), rng.choice(values))
    save_model(path, nodes, {"x": [1, width]}, constants, outputs=[last])
    return width


def some_ball(rng, point):
    """A ball that has the point, often on its surface."""
    at = rng.sample(range(len(point)), rng.randint(1, len(point)))
    moves = [3, 4, 12][: len(at)]
    unit = rng.choice([Fraction(1, 8), Fraction(3, 2**20), Fraction(0)])
    norm, radius = rng.choice([(1, sum(moves)), (2, [3, 5, 13][len(at) - 1])])
    centre = [point[i] + rng.choice([-1, 1]) * move * unit for i, move in zip(at, moves, strict=True)]
    entries = " ".join(f"(- X_{i} {float(c):.30f})" for i, c in zip(at, centre, strict=True))
    return f"(<= (norm{norm} {entries}) {float(radius * unit * rng.choice([1, 1, 2])):.30f})"


def save_problem(rng, folder, *assertions):
    """The files and the arithmetic, and a point of the input set."""
    arithmetic = rng.choice(["real", "real", "float32"])
    width = save_curved(rng, folder / "model.onnx", arithmetic)
    point = [Fraction(rng.randint(-16, 16), 8) for _ in range(width)]
    reach = [0, 0, 0.125, 0.3, 1.5, *[70] * (rng.random() < 0.2)]
    box = [(float(x) - rng.choice(reach), float(x) + rng.choice(reach)) for x in point]
    balls = [some_ball(rng, point) for _ in range(rng.choice([0, 1, 1, 2]))]
    query = save_query(folder / "query.vnnlib", box, width, *balls, *assertions, NEVER)
    return {"network": folder / "model.onnx", "query": query, "arithmetic": arithmetic}, point


def some_slope(rng, curve, side, other):
    low, high = side
    if curve.name == "product":
        return rng.choice([*other, Fraction(rng.randint(-9, 9), 3)])
    z, step = low + (high - low) * rng.randint(0, 4) / 4, Fraction(1, 2**50)
    tangent = (curve.f(z + step) - curve.f(z)) / step
    chord = (curve.f(high) - curve.f(low)) / (high - low) if high != low else tangent
    slope = rng.choice(
        [tangent, tangent, chord, chord, 0, Fraction(1, 4), 1, Fraction(rng.randint(-9, 9), 7)]
    )
    return naive_checker.floor(rng.choice([4, 24, 24, 70]), slope)


def some_lines(rng, context, layer, grid):
    """A `lines` step in which each line lies just clear of its curve."""
    curve, pairs = context.problem.layers[layer].curve, naive_checker.paired(context.boxes[layer].sides)
    step = {"step": "lines", "layer": layer, "grid": grid}
    for name, sign in (("lower", 1), ("upper", -1)):
        if rng.random() < 0.1:
            continue
        at, lines = rng.sample(range(len(pairs)), rng.choice([1, len(pairs), len(pairs)])), []
        for side, other in (pairs[i] for i in at):
            slope = some_slope(rng, curve, side, other)
            across = some_slope(rng, curve, other, side) if curve.name == "product" else 0
            gaps = [sign * gap for gap in curve.gaps(side, other, slope, across)]
            room = 0 if curve.name == "product" else (1 + max(map(abs, gaps))) / 2**60
            offset = sign * naive_checker.floor(rng.choice([24, 70]), min(gaps) - room)
            lines.append([str(slope), str(across), str(offset)])
        slopes, across, offsets = map(list, zip(*lines, strict=True))
        step[name] = {"at": at, "values": offsets, "slopes": {"values": slopes}}
        step[name] |= {"across": {"values": across}} if curve.name == "product" else {}
    return step
