"""Small models and queries for tests."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save_model(path, nodes, inputs, constants, outputs=("y",), dtype=np.float32, opset=13):
    """`inputs` maps names to shapes, and `constants` names to arrays."""
    kind = TensorProto.FLOAT if dtype == np.float32 else TensorProto.DOUBLE
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, kind, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, kind, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8), path)
    return path


def save_mlp(path, *layers, dtype=np.float32):
    """Each layer is (weights, bias), with a ReLU between one and the next."""
    nodes, constants, value = [], {}, "x"
    for k, (weights, bias) in enumerate(layers):
        constants |= {f"w{k}": np.array(weights, dtype), f"b{k}": np.array(bias, dtype)}
        last = k == len(layers) - 1
        nodes.append(
            helper.make_node("Gemm", [value, f"w{k}", f"b{k}"], ["y" if last else f"z{k}"], transB=1)
        )
        if not last:
            nodes.append(helper.make_node("Relu", [f"z{k}"], [value := f"a{k}"]))
    return save_model(path, nodes, {"x": [1, len(layers[0][0][0])]}, constants, dtype=dtype)


def save_query(path, box, outputs, *assertions):
    """`box` has (low, high) for each input, or None to leave it to the assertions."""
    lines = [f"(declare-const X_{i} Real)" for i in range(len(box))]
    lines += [f"(declare-const Y_{i} Real)" for i in range(outputs)]
    for i, sides in enumerate(box):
        if sides is not None:
            lines += [f"(assert (>= X_{i} {sides[0]}))", f"(assert (<= X_{i} {sides[1]}))"]
    path.write_text("\n".join([*lines, *(f"(assert {text})" for text in assertions), ""]))
    return path


def save_random_mlp(path, sizes, seed=0):
    random = np.random.default_rng(seed)
    shapes = list(zip(sizes[1:], sizes, strict=False))
    return save_mlp(
        path, *((random.normal(size=s) / s[1] ** 0.5, random.normal(size=s[0]) / 4) for s in shapes)
    )


def save_hard_problem(folder):
    """A true claim that takes far longer to prove than any test runs."""
    model = save_random_mlp(folder / "hard.onnx", [40, 100, 100, 100, 1])
    return model, save_query(folder / "hard.vnnlib", [(-1, 1)] * 40, 1, "(>= Y_0 6)")


def save_wide_problem(folder):
    """One hidden layer over many inputs, where the triangle relaxation is weak and cuts are strong."""
    model = save_random_mlp(folder / "wide.onnx", [24, 48, 1], seed=1)
    return model, save_query(folder / "wide.vnnlib", [(-1, 1)] * 24, 1, "(>= Y_0 4)")


def save_formula(folder, clauses, variables):
    """The query is satisfiable if the clauses are. Literal n is variable n - 1, and -n its negation."""
    first = np.zeros((len(clauses), variables))
    for row, clause in zip(first, clauses, strict=True):
        row[np.abs(clause) - 1] = -np.sign(clause)
    eye, ones = np.eye(variables), np.ones(variables)
    hidden = np.vstack([first, eye, 2 * eye]), [*(1 - (first > 0).sum(1)), *(0 * ones), *-ones]
    broken, fractional = [1] * len(clauses) + [0] * 2 * variables, [0] * len(clauses) + [*ones, *-ones]
    model = save_mlp(folder / "formula.onnx", hidden, ([broken, fractional], [0, 0]))
    return model, save_query(folder / "formula.vnnlib", [(0, 1)] * variables, 2, "(<= Y_0 0)", "(<= Y_1 0)")
