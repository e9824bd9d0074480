"""The reader of VNN-LIB 2.0 and of norms, against the `vnnlib` package, numpy and onnxruntime."""

import operator
import random
from fractions import Fraction
from functools import reduce

import numpy as np
import onnxruntime
import pytest
import vnnlib
from flint import fmpq
from onnx.helper import make_node

from builders import save_mlp, save_model, save_query
from conftest import LONG
from crownproof_check.check import check_witness, judge_witness
from crownproof_check.errors import InputError, InvalidCertificate
from crownproof_check.exact import Exact
from crownproof_check.problem import read_problem
from crownproof_check.receipt import make_receipt
from queries2 import MAXIMUM, MIRRORED, SAME_INPUT, box, network, save_pair, save_query2

F = network("f", "input X [1,2]", "output Y [1,1]")
F32 = F.replace("real", "float32")
UNIT = box("X[0,0] X[0,1]")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def maximum(folder):
    return save_mlp(folder / "maximum.onnx", *MAXIMUM)


@pytest.fixture(scope="module")
def branching(folder):
    """Inputs of shapes [2,3] and []; a hidden node; outputs of shapes [3,2] and []."""
    nodes = [
        make_node("Sub", ["a", "s"], ["z"]),
        make_node("Relu", ["z"], ['the "h"; (1)']),
        make_node("Transpose", ['the "h"; (1)'], ["t"]),
        make_node("Add", ["t", "shift"], ["y"]),
        make_node("Neg", ["s"], ["n"]),
    ]
    inputs, shift = {"a": [2, 3], "s": []}, np.float32([1, -2])
    return save_model(folder / "branching.onnx", nodes, inputs, {"shift": shift}, ("y", "n"))


def satisfies(problem, point):
    try:
        check_witness(*problem, Exact.of([fmpq(*Fraction(each).as_integer_ratio()) for each in point]))
    except InvalidCertificate:
        return False
    return True


def entries(name, shape):
    return [name + f"[{','.join(map(str, at))}]" * bool(shape) for at in np.ndindex(*shape)]


def random_term(rng, names, numbers, depth):
    if not depth or rng.random() < 0.3:
        return rng.choice(names if rng.random() < 0.7 else numbers)
    sign = rng.choice("+-*")
    parts = (random_term(rng, names, numbers, depth - 1) for _ in range(rng.randint(1 + (sign != "-"), 3)))
    return f"({sign} {' '.join(parts)})"


def random_formula(rng, names, numbers, depth):
    if depth and rng.random() < 0.6:
        parts = (random_formula(rng, names, numbers, depth - 1) for _ in range(rng.randint(2, 3)))
        return f"({rng.choice(['and', 'or'])} {' '.join(parts)})"
    sides = [rng.choice(names), random_term(rng, names, numbers, 2)]
    relation = rng.choice(["<", "<=", ">", ">=", "==", "!="])
    if relation == "!=" and sides[0] in sides[1]:  # it may be the test for NaN, which float32 refuses
        relation = "<"
    return f"({relation} {' '.join(rng.sample(sides, 2))})"


RELATIONS = {
    "LessThan": operator.lt, "LessEqual": operator.le, "GreaterThan": operator.gt,
    "GreaterEqual": operator.ge, "Equal": operator.eq, "NotEqual": operator.ne,
}  # fmt: skip


def evaluate(node, tensors, number):
    """The package's parse tree, in the arithmetic of the type `number`."""
    kind = type(node).__name__
    if kind == "Var":
        return number(tensors[node.name][tuple(node.indices)].item())
    if isinstance(node, vnnlib.Literal):
        return number(node.lexeme)
    parts = [evaluate(each, tensors, number) for each in node.children()]
    if kind in ("And", "Or", "Assertion"):
        return any(parts) if kind == "Or" else all(parts)
    if kind == "Negate":
        return -parts[0]
    return reduce(
        (RELATIONS | {"Plus": operator.add, "Minus": operator.sub, "Multiply": operator.mul})[kind], parts
    )


@pytest.mark.parametrize(("kind", "number"), [("real", Fraction), ("float32", np.float32)])
def test_random_queries_mean_what_the_package_parses(branching, tmp_path, kind, number):
    """The inputs are quarters, so onnxruntime computes the model exactly, and equations often hold."""
    rng, shapes = random.Random(0), {"A": (2, 3), "S": (), "Y": (3, 2), "N": ()}
    names = {name: entries(name, shape) for name, shape in shapes.items()}
    declared = network("f", "input A [2,3]", "input S []", "output Y [3,2]", "output N []", kind=kind)
    session, truths = onnxruntime.InferenceSession(branching), []
    for _ in range(40 * LONG):
        some = rng.sample([each for part in names.values() for each in part], 4)
        formula = random_formula(rng, some, ["0.1", "-0.25", "0.3", "1.0", "0.0", "-2.0"], 2)
        bounds = box(" ".join(names["A"] + names["S"]), "-1.0", "1.0")
        path = save_query2(tmp_path / "q", [declared], bounds, formula)
        parsed, (model, query) = vnnlib.parse_query_file(str(path)), read_problem(path, branching)
        (theirs,) = parsed.networks
        assert [(t.name, list(t.shape)) for t in query.tensors] == [
            (t.name, t.shape) for t in (*theirs.inputs, *theirs.outputs)
        ]
        places = [index for t in query.tensors[:2] for index in t.at]
        for _ in range(5):
            free = np.float32([rng.randint(-2, 2) / 4 for _ in range(model.layers[0].size)])
            given = {"a": free[places[:6]].reshape(2, 3), "s": np.array(free[places[6]])}
            tensors = dict(zip(shapes, [*given.values(), *session.run(None, given)], strict=True))
            truths.append(all(evaluate(each, tensors, number) for each in parsed.assertions))
            assert satisfies((model, query), free.tolist()) == truths[-1], formula
    assert 0.25 < np.mean(truths) < 0.75


def test_a_hidden_node_is_named_by_a_string(branching, tmp_path):
    hidden = r'hidden H [2,3] "the \"h\"; (1)"'
    declared = network("f", "input A [2,3]", "input S []", hidden, "output Y [3,2]", "output N []")
    bounds = box(" ".join([*entries("A", (2, 3)), "S"]), 0, 9)
    problem = read_problem(save_query2(tmp_path / "q", [declared], bounds, "(== H[1,0] 2)"), branching)
    last = check_witness(*problem, Exact.of([0, 1, 2, 3, 4, 5, 1]))
    assert last == [0, 0, 1, 2, 3, 4, 1, 0, 1, 1, 2, 2, -1]
    assert [problem[1].name(each) for each in problem[1].outputs][-2:] == ["Y[2,1]", "N"]
    assert not satisfies(problem, [0, 3, 3, 2, 3, 3, 1])


@pytest.mark.parametrize(
    ("equations", "places"),
    [
        ([SAME_INPUT], [0, 1, 0, 1]),
        (["(== U[0,1] U[0,0])", "(== (* -2 X[0,1]) (* -2 U[0,1]))"], [0, 1, 1, 1]),
        (["(== U[0,0] U[0,0])", "(== X[0,0] (- U[0,0]))", "(== X[0,1] (+ U[0,1] 1))"], [0, 1, 2, 3]),
        (["(== X[0,0] (* 2 U[0,0]))", "(<= X[0,1] U[0,1])", "(!= X[0,1] U[0,0])"], [0, 1, 2, 3]),
        (["(or (== X[0,0] U[0,0]) (== X[0,1] U[0,1]))", "(== X[0,0] Y[0,0])"], [0, 1, 2, 3]),
    ],
)
def test_only_inputs_that_must_be_equal_share_a_variable(maximum, tmp_path, equations, places):
    model, query = read_problem(save_pair(tmp_path / "q", *equations, relation="equal-to f"), maximum)
    assert [i for t in query.tensors if t.role == "input" for i in t.at] == places
    assert model.layers[0].size == max(places) + 1


def test_shared_inputs_keep_both_their_bounds_and_the_receipt_names_them(maximum, tmp_path):
    path = save_pair(tmp_path / "q", SAME_INPUT, "(< U[0,1] 0.5)", relation="equal-to f")
    problem = read_problem(path, {"f": maximum})
    assert [satisfies(problem, [0, x]) for x in (0.25, 0.5)] == [True, False]
    lines = make_receipt("sat", False, *problem, {}, False).query
    assert lines[0] == "U[0,0] = X[0,0], U[0,1] = X[0,1]"
    assert lines[-1] == "X[0,1] < 0.5"
    assert "0 <= 0" not in lines


def test_the_receipt_spells_a_product(maximum, tmp_path):
    path = save_query2(tmp_path / "q", [F], UNIT, "(< (* 2 X[0,0] (- Y[0,0] 1) 3) 5)")
    receipt = make_receipt("sat", False, *read_problem(path, maximum), {}, False)
    assert receipt.query[-1] == "3 (* 2 X[0,0] (- Y[0,0] 1)) < 5"


def test_each_network_gets_the_model_of_its_name(maximum, tmp_path):
    total = save_mlp(tmp_path / "sum.onnx", ([[1, 1]], [0]))
    path = save_pair(tmp_path / "q", relation="isomorphic-to f")
    for models, last in (({"g": total, "f": maximum}, [1, 2]), ({"g": maximum, "f": total}, [2, 1])):
        assert check_witness(*read_problem(path, models), Exact.of([1] * 4)) == last


def test_an_input_with_an_initialiser_is_free_only_if_it_is_declared_so(tmp_path):
    nodes = [make_node("Add", ["w", "x"], ["y"])]
    model = save_model(tmp_path / "m.onnx", nodes, {"w": [1], "x": [1]}, {"w": np.float32([5])})

    def last(inputs, bounded, point):
        declared = network("f", *inputs, "output Y [1]")
        problem = read_problem(save_query2(tmp_path / "q", [declared], box(bounded)), model)
        return check_witness(*problem, Exact.of(point))

    assert last(["input X [1]"], "X[0]", [1]) == [6]
    assert last(["input W [1] initialized", "input X [1]"], "X[0]", [1]) == [5, 6]
    assert last(["input W [1]", "input X [1]"], "W[0] X[0]", [0, 1]) == [1]


def test_a_symbolic_dimension_takes_the_declared_size(tmp_path):
    model = save_model(tmp_path / "m.onnx", [make_node("Neg", ["x"], ["y"])], {"x": ["n", "m"]}, {})
    declared = network("f", "input X [2,1]", "output Y [2,1]")
    problem = read_problem(save_query2(tmp_path / "q", [declared], box("X[0,0] X[1,0]")), model)
    assert check_witness(*problem, Exact.of([0, 1])) == [0, -1]


@pytest.mark.parametrize("gap", [" ", "  "])
@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0.1", Fraction(13421773, 2**27)),
        ("16777217", 2**24),
        ("16777219", 2**24 + 4),
        ("-16777217.000000000000001", -(2**24) - 2),  # by way of a double it would be a tie
        ("7e-46", 0),
        ("7.1e-46", Fraction(1, 2**149)),
        ("(+ 16777216 1 1)", 2**24),
        ("(+ 1 1 16777216)", 2**24 + 2),
        ("(/ 1 3)", Fraction(11184811, 2**25)),
    ],
)
def test_float32_rounds_each_number_and_operation_once(maximum, tmp_path, text, value, gap):
    new = save_query2(tmp_path / "new", [F32], UNIT, f"(>={gap}Y[0,0] {text})")
    old = save_query(tmp_path / "old", [(0, 1)] * 2, 1, f"(>={gap}Y_0 {text})")
    for path in (new, old):
        assert Fraction(str(read_problem(path, maximum, "float32")[1].atoms[-1].constant)) == value


def test_a_float32_sum_in_the_query_rounds(maximum, tmp_path):
    claim = "(== (+ X[0,0] X[0,1]) X[0,0])"
    point = [1, Fraction(1, 2**25)]
    assert not satisfies(read_problem(save_query2(tmp_path / "q", [F], UNIT, claim), maximum), point)
    problem = read_problem(save_query2(tmp_path / "q", [F32], UNIT, claim), maximum)
    assert judge_witness(*problem, Exact.of([1, fmpq(1, 2**25)])) == ([1, 1], True)
    assert problem[1].name((problem[0].output, 1)) == "(+ X[0,0] X[0,1])"


@pytest.mark.parametrize(
    ("ball", "inside", "outside"),
    [
        ("(<= (norm2 (- X_0 1) (+ X_1 2)) 5)", ["4 2", "-4 -2"], ["4 2.0001", "4 6", "6.0001 -2"]),
        ("(<= (norm1 (- X_1 -0.1) X_0) 0.5)", ["0.2 0.2", "0 -0.6"], ["0.2 0.2001", "-0.3 -0.4"]),
        ("(and (<= (norm2 X_0 X_1) 1) (>= X_0 0.6))", ["0.6 0.8"], ["0.5 0", "0.61 0.8"]),
        ("(or (<= (norm1 X_0 X_1) 0) (<= (norm2 (- X_0 3) X_1) 1))", ["0 0", "3 1"], ["1 0", "2.1 0.9"]),
    ],
)
def test_balls(maximum, tmp_path, ball, inside, outside):
    old = save_query(tmp_path / "old", [None] * 2, 1, ball)
    new = save_query2(tmp_path / "new", [F], ball.replace("X_0", "X[0,0]").replace("X_1", "X[0,1]"))
    for problem in (read_problem(path, maximum) for path in (old, new)):
        assert [each for each in inside + outside if satisfies(problem, each.split())] == inside


def test_a_ball_follows_its_inputs_when_they_are_shared(maximum, tmp_path):
    ball = "(<= (norm1 (- U[0,1] 1) U[0,0]) 0.5)"
    path = save_pair(tmp_path / "q", "(== U[0,0] X[0,0])", ball, relation="equal-to f")
    problem = read_problem(path, maximum)
    assert [satisfies(problem, [0.25, 0, u]) for u in (0.75, 0.625)] == [True, False]


def edited(folder, old, new):
    path = save_query2(folder / "q", [F], UNIT, "(<= Y[0,0] 2)")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<2.0>", "<2.1>"), ("real", "Real"), ("real ", "real"), ("real ", "real ; note\r\n\t"),
        (",", " ,\t"), ("[", " [ "), ("]", " ]"), ("\n", " "), ("Y[0,0] 2", "(* (+ Y[00,0])) 2e0"),
    ],
)  # fmt: skip
def test_spellings_with_one_meaning(maximum, tmp_path, old, new):
    plain = read_problem(edited(tmp_path, "f", "f"), maximum)[1]
    query = read_problem(edited(tmp_path, old, new), maximum)[1]
    assert (query.atoms, query.tensors) == (plain.atoms, plain.tensors)


G = network("g", "input U [1,2]", "output V [1,1]", relation="equal-to f")
REFUSED = [
    ("<2.0>", "<3.0>", "line 1: version '<3.0>'"),
    ("(vnnlib-version <2.0>)", "", "line 2: a 2.0 query has"),
    (F, "", "neither a declared variable"),
    (F, "(declare-const X_0 Real)", r"expected \(declare-network"),
    ("(assert (<= Y[0,0] 2))", G, "then its networks, then its assertions"),
    ("X real", "X float16", "unsupported type float16"),
    ("Y real", "Y float32", "Y is float32, but an earlier tensor"),
    ("output Y", "output X", "X is declared twice"),
    ("output Y", "output f", "f is declared twice"),
    ("network f", "network f/w", "not a name"),
    ("declare-output", "declare-input", "then its outputs"),
    ("(declare-input", "(declare-output Z real [1]) (declare-input", "must declare its inputs, then"),
    ("real [1,2]", "real", "needs a shape"),
    ("[1,2]", "[1,0]", "no empty axis"),
    ("[1,2]", "[-1,2]", "needs a shape"),
    ("[1,2]", "[1 2]", "takes a type and a shape"),
    ("[1,2]", "[99999,99999]", "over the limit"),
    ("[1,2]", "[2,2]", r"its shape is \[1, 2\], but X is \[2, 2\]"),
    ("[1,1]", "[1,2]", r"shapes \[1, 1\]; f has \[1, 2\]"),
    ("[1,2]", "[1,2] initialized", "no network with a free input"),
    ("[1,2])", "[1,2]) (declare-input Z real [1])", r"has 1 input\(s\), but f has 2"),
    ("[1,2])", "[1,2]) (declare-hidden H real [1,2])", "node output"),
    ("[1,2])", '[1,2]) (declare-hidden H real [1,2] "absent")', "'absent' is not defined"),
    ("[1,2])", '[1,2]) (declare-hidden H real [2,1] "a0")', "its results have shapes"),
    (F, G.replace("equal-to f", "equal-to g"), "must name an earlier network"),
    (F, F + G.replace("[1,2]", "[2]"), "inputs of the same shapes"),
    (F, F + G + network("h", "input A [1,2]", "output B [1,1]", relation="equal-to g"), "names no other"),
    (F, F + G, r"U\[0,0\] is unbounded"),
    (F, F + G.replace("equal-to", "isomorphic-to"), "takes --network f=MODEL --network g=MODEL"),
    *(("Y[0,0]", each, r"line 6: .* not an entry") for each in ("Y", "Y[0]", "Y[0,1]", "Y[0,0,0]", "Y[]")),
    *(("Y[0,0]", each, "neither a declared variable") for each in ("Y[0,-1]", "Y[0][0]", "y[0,0]", "Y_0")),
    ("Y[0,0]", "(/ 1 Y[0,0])", "not linear"),
    ("Y[0,0]", "(abs Y[0,0])", "expected a term"),
    ("(<= Y[0,0] 2)", "(!= Y[0,0] 1 2)", "comparison of two terms"),
    ("(<= Y[0,0] 2)", "(not (<= Y[0,0] 2))", "comparison of two terms"),
    ("(<= X[0,1] 1)", "(!= X[0,1] 1)", r"X\[0,1\] is unbounded"),
    *(
        ("Y[0,0]", f"(norm2 {each})", "distinct inputs")
        for each in ("Y[0,0]", "X[0,0] X[0,0]", "(- 1 X[0,0])", "(- X[0,0] X[0,1])", "(* 2 X[0,0])", "1")
    ),
    *(("Y[0,0] 2", f"(norm1 X[0,0]) {each}", "radius") for each in ("-1", "X[0,1]")),
    *(("<= Y[0,0]", f"{each} (norm1 X[0,0])", "a norm can only") for each in ("<", ">=", "==", "<= 0")),
    ("(<= Y[0,0] 2)", "(and (== X[0,0] X[0,1]) (<= (norm2 X[0,0] X[0,1]) 1))", "asserted to be equal"),
]


@pytest.mark.parametrize(("old", "new", "cause"), REFUSED)
def test_bad_queries_are_refused_by_cause(maximum, tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read_problem(edited(tmp_path, old, new), {"f": maximum})


def test_models_and_arithmetic_must_fit_the_query(maximum, tmp_path):
    doubles = save_mlp(tmp_path / "d.onnx", *MIRRORED, dtype=np.float64)
    real, floats = (save_query2(tmp_path / name, [f], UNIT) for name, f in (("r", F), ("f", F32)))
    pair = save_pair(tmp_path / "p", relation="equal-to f")
    for arguments, cause in (
        ((real, {"g": maximum}), "takes --network f=MODEL, and no other"),
        ((real, {}), "takes --network f=MODEL"),
        ((pair, {"f": maximum, "g": maximum}), "takes --network f=MODEL, and no other"),
        ((real, maximum, "float32"), "X is real"),
        ((floats, maximum, "real"), "X is float32"),
        ((floats, doubles), "float64"),
        ((save_query2(tmp_path / "o", [F32], UNIT, "(< Y[0,0] 3.5e38)"), maximum), "line 6: .*overflows"),
    ):
        with pytest.raises(InputError, match=cause):
            read_problem(*arguments)
    assert read_problem(real, doubles)[0].arithmetic == "real"
