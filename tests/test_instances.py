"""Lists of instances as people save them, and tables written for people."""

import csv
from dataclasses import replace

import pytest

from crownproof import InputError
from crownproof.instances import Instance, read_instances
from crownproof.spreadsheet import write_csv

CLEAN = 'nets/a.onnx,p.vnnlib,60,R-1,"Stays cool; dry, too"\nnets/b.onnx,p.vnnlib,2.5\n'


@pytest.fixture
def read(tmp_path):
    (tmp_path / "nets").mkdir()
    for name in ("nets/a.onnx", "nets/b.onnx.gz", "p.vnnlib"):
        (tmp_path / name).touch()

    def read(text):
        (tmp_path / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_instances(tmp_path / "list.csv")

    return read


def test_a_clean_list(read, tmp_path):
    a, b, query = tmp_path / "nets/a.onnx", tmp_path / "nets/b.onnx.gz", tmp_path / "p.vnnlib"
    assert read(CLEAN) == [
        Instance("p.vnnlib on nets/a.onnx for R-1", 1, a, query, 60, "R-1", "Stays cool; dry, too"),
        Instance("p.vnnlib on nets/b.onnx", 2, b, query, 2.5, "", ""),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("nets/", ".\\nets\\"),
        CLEAN.replace(".onnx", ".onnx.gz").replace(".vnnlib", ".vnnlib.gz"),
        'nets/a.onnx;p.vnnlib;60;R-1;"Stays cool; dry, too"\nnets/b.onnx;p.vnnlib;2,5;;\n',
        "nets/a.onnx\tp.vnnlib\t60 s\tR-1\tStays cool; dry, too\nnets/b.onnx\tp.vnnlib\t2.5",
        ' nets/a.onnx , "p.vnnlib", 6e1 , R-1, "Stays cool; dry, too"\n"nets/b.onnx","p.vnnlib","2.50"\n',
        "onnx,vnnlib,timeout,requirement,text\n" + CLEAN,
        "Brakes, second round\n\nReq. ID;Owner;Description;Property;Model file;Timeout (s)\n"
        + 'R-1;x;"Stays cool; dry, too";p.vnnlib;nets/a.onnx;60\n;;;p.vnnlib;nets/b.onnx;2.5\n',
    ],
)
def test_other_spellings_give_the_same_instances(read, text):
    assert [replace(each, row=0) for each in read(text)] == [replace(each, row=0) for each in read(CLEAN)]


def test_names_are_unique_and_do_not_move_with_the_rows(read):
    a, b = "nets/a.onnx,p.vnnlib\n", "nets/b.onnx,p.vnnlib\n"
    names = [each.name for each in read(a + b + a + a)]
    assert names[2:] == [f"{names[0]} (2)", f"{names[0]} (3)"]
    assert [(each.name, each.timeout) for each in read(b + a)] == [(names[1], None), (names[0], None)]
    assert len({each.name for each in read("".join(f"{a[:-1]},,{r}\n" for r in ("R", "R (2)", "R")))}) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "no instances"),
        ("model,query\n", "no instances"),
        (CLEAN + "nets/a.onnx\n", "row 3 must name a model and a query"),
        (CLEAN + "p.vnnlib,nets/a.onnx\n", "row 3 has its model and its query in each other's"),
        (CLEAN.replace('"', ""), "row 1 has 6 cells"),
        (CLEAN.replace('too"', "too"), "row 1 is not valid CSV"),
        (CLEAN.replace('too"', "too").replace("2.5", '2.5,,"'), "row 1 has a quoted cell that hides"),
        (CLEAN.replace("2.5", "soon"), "row 2: the timeout 'soon' is not"),
        (CLEAN.replace("2.5", "0"), "row 2: the timeout '0' is not"),
        (CLEAN.replace("2.5", "nan"), "row 2: the timeout 'nan' is not"),
        ("nets/a.onnx;p.vnnlib;1.200", "row 1: the timeout '1.200' may have a separator"),
        ("model,query,timeout (min)\n", "row 1: name the column"),
        ("model,onnx,query\n", "more than one column for the model"),
        (CLEAN.encode("utf-16"), "save it as CSV UTF-8"),
        ("x.onnx,p.vnnlib\nx.onnx,y.vnnlib\n", r"(?s)2 missing.*row 1: \S*x.onnx.*row 2: \S*y.vnnlib"),
    ],
)
def test_a_bad_list_is_refused_with_its_row(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    cells = ["=1+1", " @SUM(A1)", "-2+3", "a;=b", "a\n+b", 'é, "x" - y', "", -1.5, None]
    write_csv(tmp_path / "table.csv", [cells])
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["'=1+1", "' @SUM(A1)", "'-2+3", "a;'=b", "a\n'+b", 'é, "x" - y', "", "-1.5", ""]
        ]
