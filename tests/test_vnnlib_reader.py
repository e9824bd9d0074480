"""The query reader against z3, which reads the same text and proves the two readings equivalent."""

import codecs
import gzip
import hashlib
from fractions import Fraction
from itertools import product

import pytest
import z3
from flint import fmpq
from hypothesis import given
from hypothesis import strategies as st

from builders import save_mlp, save_query
from conftest import examples
from crownproof_check.errors import InputError
from crownproof_check.onnx_reader import read_network
from crownproof_check.query import Constraint
from crownproof_check.vnnlib import read_query

NAMES = ["X_0", "X_1", "Y_0", "Y_1"]


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return read_network(save_mlp(tmp_path_factory.mktemp("model") / "model.onnx", ([[1, 0], [0, 1]], [0, 0])))


def form(operators, *parts):
    """Strategy for (operator part ...), as a list of tokens. Each of `parts` draws a list of operands."""
    return st.tuples(st.sampled_from(operators.split()), *parts).map(
        lambda drawn: ["(", drawn[0], *(token for some in drawn[1:] for part in some for token in part), ")"]
    )


def several(strategy, least=1, most=3):
    return st.lists(strategy, min_size=least, max_size=most)


def one(strategy):
    return several(strategy, 1, 1)


DECIMALS = st.one_of(
    st.sampled_from("0123"), st.from_regex(r"-?(0|[1-9][0-9]{0,20})\.[0-9]{1,25}", fullmatch=True)
)
NUMBERS = one(DECIMALS)
DIVISORS = one(DECIMALS.filter(Fraction))
CONSTANTS = st.one_of(NUMBERS, form("+ - *", several(NUMBERS, 2)), form("/", one(NUMBERS), one(DIVISORS)))
TERMS = st.recursive(
    one(st.sampled_from(NAMES)) | CONSTANTS,
    lambda term: st.one_of(
        form("+ -", several(term)),
        form("*", several(CONSTANTS, 0, 1), one(term), several(CONSTANTS, 1, 2)),
        form("*", one(CONSTANTS), one(term)),
        form("/", one(term), several(DIVISORS, 1, 2)),
    ),
    max_leaves=4,
)
FORMULAS = st.recursive(
    form("<= < >= > =", one(one(st.sampled_from(NAMES)) | TERMS), several(TERMS, 1, 2)),
    lambda formula: form("and or", several(formula)),
    max_leaves=5,
)
GAPS = [" ", " ", " ", "\t", "\n", "\r\n", "  ; (assert (<= X_0 0))\n", ";)\n"]


@st.composite
def queries(draw):
    box = [["(", "<=", "-1000.0", name, "1000.5", ")"] for name in NAMES[:2]]
    declarations = [["(", "declare-const", name, "Real", ")"] for name in draw(st.permutations(NAMES))]
    assertions = [
        ["(", "assert", *formula, ")"] for formula in draw(st.permutations(box + draw(several(FORMULAS))))
    ]
    rng = draw(st.randoms(use_true_random=True))
    return "".join(token + rng.choice(GAPS) for command in declarations + assertions for token in command)


def to_z3(query, clause):
    parts = []
    for terms, constant, strict, _ in (query.atoms[number] for number in clause.atoms):
        total = z3.RealVal(str(constant))
        for (layer, index), coefficient in terms.items():
            total += z3.RealVal(str(coefficient)) * z3.Real(f"{'Y' if layer else 'X'}_{index}")
        parts.append(total < 0 if strict else total <= 0)
    for number in clause.disjunctions:
        parts.append(z3.Or([to_z3(query, disjunct) for disjunct in query.disjunctions[number]]))
    return z3.And(parts)


def confirm(text, network, folder):
    (path := folder / "query.vnnlib").write_bytes(text.encode())
    query, solver = read_query(path, network), z3.SimpleSolver()
    solver.add(to_z3(query, query.root) != z3.And(z3.parse_smt2_string(text)))
    assert solver.check() == z3.unsat


@examples(150)
@given(text=queries())
def test_equivalent_to_what_z3_reads(network, tmp_path, text):
    confirm(text, network, tmp_path)


def test_box_in_each_disjunct(network, tmp_path):
    boxes = "(or (and (<= 0 X_0 1) (<= 0 X_1 1)) (and (= X_0 2) (or (< 1 X_1 2) (< 3 (* 2 X_1) 9))))"
    confirm(save_query(tmp_path / "q", [None, None], 2, boxes, "(< Y_0 Y_1)").read_text(), network, tmp_path)


def test_atoms_and_disjunctions_are_numbered_in_the_order_of_the_text(network, tmp_path):
    nested = "(or (or (= Y_0 1)) (and (< 2 Y_0 3) (or (> (+ Y_0 Y_1) (+ Y_1 4)))))"
    query = read_query(save_query(tmp_path / "q", [(0, 1)] * 2, 2, nested), network)
    y = (network.output, 0)
    expected = [(1, -1, False), (-1, 1, False), (-1, 2, True), (1, -3, True), (-1, 4, True)]
    assert query.atoms[4:] == [Constraint({y: fmpq(c)}, fmpq(b), strict) for c, b, strict in expected]
    clauses = [[(each.atoms, each.disjunctions) for each in disjuncts] for disjuncts in query.disjunctions]
    assert clauses == [[(set(), {1}), ({6, 7}, {2})], [({4, 5}, set())], [({8}, set())]]


def read_number(text, network, folder):
    query = read_query(save_query(folder / "q", [(0, 1)] * 2, 2, f"(<= {text} Y_0)"), network)
    return Fraction(str(query.atoms[-1].constant))


@examples(150)
@given(
    text=st.from_regex(
        r"[-+]?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})([eE][-+]?[0-9]{1,3})?", fullmatch=True
    )
)
def test_a_decimal_is_the_rational_that_it_spells(network, tmp_path, text):
    assert read_number(text, network, tmp_path) == Fraction(text)


NOT_DECIMALS = ". - e5 1e 1e+ 1.2.3 --1 1,5 1_000 1/2 0x10 1f inf nan \u22121 \u0661"


@pytest.mark.parametrize("text", NOT_DECIMALS.split())
def test_other_spellings_are_refused(network, tmp_path, text):
    with pytest.raises(InputError, match=r"line 9: .* decimal number"):
        read_number(text, network, tmp_path)


def reading(text, network, folder):
    (path := folder / "q").write_text(text)
    try:
        query = read_query(path, network)
    except InputError as error:
        return str(error)
    clauses = [query.root, *(clause for disjuncts in query.disjunctions for clause in disjuncts)]
    return query.atoms, [(clause.atoms, clause.disjunctions) for clause in clauses]


PLACES = [
    "(assert {})", "(assert (and {}\n{}))", "(assert (or\n{}\n(and {} (= Y_0 1))))", "{}", "({} {})",
    "(assert {} {})", "(assert (and\n{}\nstray))", "(assert (not {}))", "(assert (<= {} 1))",
    "(assert (< 1 (+ {} (and {}))))", "(assert\n{}",
    *(f"(assert {'(or ' * n}{{}}{')' * n})" for n in (98, 99)),
]  # fmt: skip


@pytest.mark.parametrize("place", PLACES)
def test_the_short_cut_for_plain_bounds_changes_no_atom_and_no_message(network, tmp_path, place):
    """Only a bound with single spaces takes the short cut."""
    start = save_query(tmp_path / "q", [(0, 1)] * 2, 2).read_text()
    numbers = ["0.25", "-0.10", "-3", "007", "-0", "1.", "+1.5", "1e-3", "1_0", "\u0661", "X_1", "9" * 5000]
    for words in product(["<=", "<", ">=", ">", "=", "=="], ["X_0", "Y_1", "X_2", "1"], numbers):
        short, long = (start + place.replace("{}", f"({gap.join(words)})") for gap in (" ", "  "))
        assert reading(short, network, tmp_path) == reading(long, network, tmp_path)


SAVED = {
    "byte-order mark": lambda data: codecs.BOM_UTF8 + data,
    "CRLF": lambda data: data.replace(b"\n", b" ; note\r\n"),
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "one line": lambda data: data.replace(b"\n", b""),
    "no space before a bracket": lambda data: data.replace(b" (", b"("),
    "code in a comment": lambda data: b"; (assert (<= X_0 0)) ((\n" + data + b";(assert (<= X_1 0))",
    "Latin-1 comment": lambda data: "; caf\xe9\n".encode("latin-1") + data,
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving_a_query(network, tmp_path, way, pack):
    path = save_query(tmp_path / "q", [(0, 1), (-0.5, 2)], 2, "(or (< Y_0 Y_1) (>= Y_0 1e-3))")
    plain, data = read_query(path, network), SAVED[way](path.read_bytes())
    path.write_bytes(pack(data))
    query = read_query(path, network)
    assert (query.atoms, query.root.atoms) == (plain.atoms, plain.root.atoms)
    assert query.digest == hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize("mark", "\r\x0b\x0c\x85\u2028\u202e")
def test_a_comment_whose_end_is_unclear_is_refused(network, tmp_path, mark):
    path = save_query(tmp_path / "q", [(0, 1)] * 2, 2)
    path.write_bytes(path.read_bytes() + f"; note{mark}(assert (<= Y_0 0))\n".encode())
    with pytest.raises(InputError, match=r"line 9: .*comment"):
        read_query(path, network)
