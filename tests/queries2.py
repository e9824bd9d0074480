"""VNN-LIB 2.0 queries for tests."""


def network(name, *tensors, kind="real", relation=""):
    """A tensor is written as in "input X [1,2]"."""
    parts = (each.split(" ", 2) for each in tensors)
    declared = [f"(declare-{role} {tensor} {kind} {rest})" for role, tensor, rest in parts]
    return f"(declare-network {name} {relation and f'({relation})'}\n  " + "\n  ".join(declared) + ")"


def box(entries, low=0, high=1):
    return "(and " + " ".join(f"(>= {each} {low}) (<= {each} {high})" for each in entries.split()) + ")"


def save_query2(path, networks, *assertions):
    lines = ["(vnnlib-version <2.0>)", *networks, *(f"(assert {each})" for each in assertions), ""]
    path.write_text("\n".join(lines))
    return path


def save_pair(path, *assertions, kind="real", relation=""):
    """Two networks f and g, from X and U to Y and V, each with two inputs in [0, 1] and one output."""
    f = network("f", "input X [1,2]", "output Y [1,1]", kind=kind)
    g = network("g", "input U [1,2]", "output V [1,1]", kind=kind, relation=relation)
    return save_query2(path, [f, g], box("X[0,0] X[0,1] U[0,0] U[0,1]"), *assertions)


SAME_INPUT = "(and (== X[0,0] U[0,0]) (== U[0,1] X[0,1]))"
MAXIMUM = ([[1, -1], [0, 1]], [0, 0]), ([[1, 1]], [0])  # max(a, b) on [0, 1]^2, as b + relu(a - b)
MIRRORED = ([[-1, 1], [1, 0]], [0, 0]), ([[1, 1]], [0])  # and as a + relu(b - a)
