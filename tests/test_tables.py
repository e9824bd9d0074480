"""A table as people save it reads as the clean one, or is refused with its cause."""

import gzip
import io
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conftest import examples
from crownproof_check.errors import InputError
from crownproof_check.statistics.table import Table, read_table

ONE = [["0.1", "2.5", "-30"]]
TWO = [["0.1", "2.5"], ["1234.5", "-4"]]


def read(content):
    table = Table(content if isinstance(content, bytes) else content.encode(), "t")
    values = [Fraction(int(v.p), int(v.q)) for v in table.numbers(table.names).rationals()]
    return table.names, [values[i : i + len(table)] for i in range(0, len(values), len(table))]


def npy(*arrays):
    file = io.BytesIO()
    for array in arrays:
        np.save(file, array)
    return file.getvalue()


def exactly(columns):
    return [list(map(Fraction, column)) for column in columns]


@pytest.mark.parametrize(
    "text",
    [
        "score\n0.1\n2.5\n-30",
        "\ufeffSCORE \r\n0.1\r\n2.5\r\n-30\r\n\r\n\r\n",
        "score\r0.1\r2.5\r-30\r",
        "score\r\r\n0.1\r\r\n2.5\r\r\n-30\r\r\n",
        "score\n0,1\n2,5\n-30\n",
        'score\n"0,1"\n"2,5"\n\u221230\n',
        "Calibration run, March 2024\n\nScore\n0,1\n2,5\n-30\n",
        "sep=;\nscore;\n0,1;\n2,5;\n-30;\n;\n",
        "# score\n1.000000000000000000e-01\n+2.5E0\n-3e+1\n",
        ",score\n0,.1\n1,2.50\n2,-30.\n",
        '"","score"\n"1",0.1\n"2",2.5\n"3",-30\n',
    ],
)
def test_one_column(text):
    assert read(text) == (["score"], exactly(ONE))


@pytest.mark.parametrize(
    "text",
    [
        "prediction,label\n0.1,1234.5\n2.5,-4\n",
        "Prediction\tLABEL\n0.1\t1234.5\n2.5\t-4\n",
        "prediction\tlabel\n0,1\t1234,5\n2,5\t-4\n",
        "prediction;label\n0,1;1234,5\n2,5;-4\n",
        "prediction;label\n0.1;1234.5\n2.5;-4\n",
        "prediction;label\n0,1;1.234,5\n2,5;-4\n",
        "prediction;label\n0,1;1 234,5\n2,5;-4\n",
        "prediction;label\n0.1;1'234.5\n2.5;-4\n",
        'prediction,label\n0.1,"1,234.5"\n2.5,-4\n',
        'prediction, "label"\n 0.1 , 1234.5\n2.5, -4\n',
        "\n\nprediction,label\n\n0.1,1234.5\n,\n  \n2.5,-4\n",
        "Results;;\nSample rate;100;\n;;\nprediction;label;\n0,1;1234,5;\n2,5;-4;\n",
    ],
)
def test_two_columns(text):
    assert read(text) == (["prediction", "label"], exactly(TWO))


def test_columns_with_no_header_are_numbered():
    assert read("0.1\n2.5\n-30\n") == (["1"], exactly(ONE))
    assert read("0,1;1234,5\n2,5;-4\n") == (["1", "2"], exactly(TWO))
    assert read("0\n1\n2\n") == (["1"], [[0, 1, 2]])


def test_a_title_above_names_of_the_users_own():
    assert read("Run 7\na,b\n0.1,1234.5\n2.5,-4\n") == (["a", "b"], exactly(TWO))


def test_an_outlier_in_the_last_row_is_a_sample():
    assert read("score\n" + "1.5\n" * 12 + "19\n")[1][0][-1] == 19


def test_classes_may_be_named_by_numbers():
    assert read("0,1,label\n0.1,0.9,1\n")[0] == ["0", "1", "label"]


def test_a_row_that_holds_a_known_name_is_still_a_row():
    table = Table(b"signal,residual\nstep,9.5\nramp,0.1\n", "t")
    assert (table.names, list(table.groups("signal"))) == (["signal", "residual"], ["step", "ramp"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("score\n0.1\n\n0.2\n", "row 3 is empty"),
        ('score\n0.1\n0.2\n""\n', "row 4, column 'score' is empty"),
        ("a,b\n1,2\n\n3,\n", "row 4, column 'b' is empty"),
        ("score\nNaN\n0.1\n", r"row 2, column 'score' \('NaN'\) is not a finite"),
        ("residual\nerror\n0.1\n", r"row 2, column 'residual' \('error'\) is not a number"),
        *[
            (f"{first}\n0.1\n0.2\n", "row 1")
            for first in ('""', "nan", "#N/A", "∞", "Err:502", "-nan(ind)", "12%")
        ],
        ("score\n0.1\n-inf\n", "row 3"),
        ("score\n0.1\n1_0\n", "row 3"),
        ("score\n0.1\nscore\n0.2\n", "row 3"),
        ('score\n"0.1\n0.2"\n', "row 2"),
        ("0.5\nscore\n0.1\n", "row 2"),
        ("a,0.5\ngroup,score\nb,0.6\n", "row 2 may be the header"),
        ("test,result\nload,failed\nstep,passed\nramp,passed\n", "row 3 may be the header"),
        ("score\n1,234\n5,678\n", "decimals or thousands"),
        ("a;b\n1.234;2\n", "decimals or thousands"),
        ("a;b\n1,234,567;12,345\n", "decimals or thousands"),
        ("a;b\n0,5;1.234\n", "one decimal mark"),
        ("prediction label\n293 295.1\n", "is not a number"),
        ("a,b\n0,5,1\n", "row 2 has 3 cell"),
        ("a,b\n1,2\n3\n", "row 3 has 1 cell"),
        ("id,score\n1,2\n2,4\nMean,3\nStd,1\n", "summary"),
        ("id,score\n1,2\n2,4\n,\n,6\n", "summary"),
        ("a,b\n" + "1.5,2\n" * 12 + "\n18,24\n", "row 15 looks like a summary"),
        ('score\tnote\n1\t"\n99\t"\n2\tx\n', "may hide whole rows"),
        ('a,b\n1,"2\n', "not valid CSV"),
        ("0\n0.5\n0.7\n", "pandas"),
        ("0\n1e-05\n", "pandas"),
        (",0\n0,5\n1,7\n", "pandas"),
        ("a,A\n1,2\n", "more than one column 'a'"),
        ("score\n", "no rows of data"),
        (" \n\n", "no rows"),
        ("score\n1e-9999\n", "exponent"),
        ("score\n0.1\n".encode("utf-16"), "UTF-8"),
        (npy(np.array([1, np.nan])), "row 2, column '1' is nan"),
        (npy(np.ones(2), np.ones(2)), "more follows"),
        (npy(np.ones(3))[:-1], "not a usable .npy"),
        (npy(np.array([{}])), "not a usable .npy"),
        (npy(np.ones(0)), "no rows"),
        (npy(np.ones(2, complex)), "complex"),
    ],
)
def test_refusals_name_their_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("kind", ["<f2", "<f4", ">f4", "<f8", ">i2", "u8", "?"])
def test_arrays_have_the_values_of_their_bits(kind):
    array = np.asfortranarray(np.array([[0.1, 3], [2.7, 0], [1, 5]]).astype(kind))
    assert read(npy(array)) == (["1", "2"], exactly(array.T.tolist()))


def test_fields_are_columns():
    array = np.rec.fromarrays([np.array([0.5]), np.array(["0.1"]), np.array([2**63], "u8")], names="A,b,c")
    assert read(npy(array)) == (["a", "b", "c"], [[0.5], [Fraction(1, 10)], [2**63]])


@given(
    st.lists(st.decimals(-(10**30), 10**30, allow_nan=False), min_size=1),
    st.sampled_from([",.", ";,", "\t."]),
)
def test_decimals_are_exact(values, marks):
    text = f"id{marks[0]}score\n" + "".join(f"7{marks[0]}{str(v).replace('.', marks[1])}\n" for v in values)
    assert read(text)[1][1] == [Fraction(Decimal(value)) for value in values]


def test_labels():
    def groups(*labels):
        table = Table(("g,score\n" + "".join(f"{label},1\n" for label in labels)).encode(), "t")
        return {name: rows.tolist() for name, rows in table.groups("g").items()}

    assert groups("B", "é", "B ", "e\u0301", "2.0") == {"b": [0, 2], "é": [1, 3], "2": [4]}
    for labels in (("a", "A"), ("1", "1.0"), ("a", ""), ("a", "NaN"), ("a", "#DIV/0!")):
        with pytest.raises(InputError, match="row 3, column 'g'"):
            groups(*labels)


def test_gzip_does_not_change_the_digest(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"score\n1\n")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"score\n1\n"))
    assert read_table(tmp_path / "a.csv").digest == read_table(tmp_path / "a.csv.gz").digest


PIECES = [
    *'0159.,;\t"\n\r -+e#\0',
    "score",
    "label",
    "nan",
    "Total",
    "\ufeff",
    "\u2212",
    "1,234",
    "e999",
    "é",
]


@examples(500)
@given(st.lists(st.sampled_from(PIECES), max_size=20))
def test_any_text_is_read_or_refused(pieces):
    with suppress(InputError):
        names, columns = read("".join(pieces))
        assert len(columns) == len(names) > 0
        assert 0 < len(columns[0]) <= len("".join(pieces).splitlines())
