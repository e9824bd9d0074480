"""Answers that another verifier gave earlier: a table, or a folder of result files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath

from crownproof_check import files, limits
from crownproof_check.errors import InputError

from ..instances import DELIMITERS, Instance, Rows, column_of, file_name, split_rows, stored
from ..scratch import write_whole
from ..spreadsheet import write_csv
from .answers import VERDICT_LINE, WORDS, Answer, from_output, from_result_file, uncoloured, verdict_of
from .referee import read_text

TABLE = "results.csv"
COLUMNS = {  # beside those of a list of instances
    "verdict": r"verdict|result|answer|status|outcome",
    "expected": r"expected",
    "seconds": r"seconds|(run ?)?time( s)?",
    "counterexample": r"counter ?example|witness",
    "note": r"note|reason",
}
COMPETITION = ["category", "model", "query", "preparation", "verdict", "seconds"]
SIMPLE = ["model", "query", "verdict", "seconds"]
SUFFIX = re.compile(r"(\.(counterexample|txt|out|log|res|results?))?(\.gz)?$")

Parts = tuple[str, ...]


@dataclass(frozen=True)
class _Row:
    number: int
    names: tuple[Parts, Parts]  # of the model and the query
    cells: dict[str, str]


def read_results(path: Path, instances: Sequence[Instance], base: Path) -> dict[str, Answer]:
    """By the instance's name. The instances' files are named from the folder `base`."""
    if (path / TABLE).is_file():
        path /= TABLE
    answers = _folder(path, instances) if path.is_dir() else _table(path, instances, base)
    if not answers:
        first = instances[0]
        wanted = f"a file {_stem(first)}.txt" if path.is_dir() else "a row with their model and query"
        raise InputError(f"{path}: it answers none of the instances; the first would need {wanted}")
    return answers


def write_results(folder: Path, answers: Sequence[tuple[Instance, Answer]]) -> None:
    """A table that `read_results` reads, with each counterexample in a file beside it."""
    folder.mkdir(parents=True, exist_ok=True)
    rows: list[Sequence[object]] = [("model", "query", "verdict", "seconds", "counterexample", "note")]
    for instance, answer in answers:
        name = f"row-{instance.row}.counterexample" if answer.witness else ""
        if answer.witness:
            write_whole(folder / name, f"{answer.witness}\n".encode(), "counterexample")
        paths = (os.path.abspath(each) for each in (instance.network, instance.query))
        rows.append((*paths, answer.verdict, answer.seconds and round(answer.seconds, 3), name, answer.note))
    write_csv(folder / TABLE, rows)


def _table(path: Path, instances: Sequence[Instance], base: Path) -> dict[str, Answer]:
    try:
        text = bytes(files.content(path, limits.TABLE_BYTES)).decode("utf-8-sig")
        rows = list(_rows(text))
        chosen = _matched(rows, instances, base)
        return {each.name: _answer(row, each, path.parent) for each, row in chosen}
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text; save it as CSV UTF-8") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _rows(text: str) -> Iterator[_Row]:
    def fit(delimiter: str) -> int:
        rows = split_rows(text[: 2**16], delimiter, strict=False)
        return sum(any(map(verdict_of, cells[1:])) for _, cells in rows)

    columns, rows = _columns(split_rows(text, max(DELIMITERS, key=fit), strict=True))
    for number, cells in rows:
        row = defaultdict(str, zip(columns, cells, strict=False))
        if not (row["query"] or row["verdict"] or ".onnx" in "".join(cells)):
            continue  # a total, or a remark
        if not (row["model"] and row["query"]):
            raise ValueError(f"row {number} must name a model and a query, but holds {cells}")
        if any(re.search(r"(?s)[\r\n].*\.onnx.*\.vnnlib", cell) for cell in cells):
            raise ValueError(f"row {number} has a quoted cell that hides whole rows")
        if row["verdict"] and not verdict_of(row["verdict"]):
            if columns != COMPETITION:  # whose harness copies whatever a tool wrote
                raise ValueError(f"row {number}: {row['verdict']!r} is not one of {', '.join(WORDS)}")
            row |= {"verdict": "error", "note": f"its result {row['verdict'][:40]!r} is not a verdict"}
        yield _Row(number, (_parts(row["model"]), _parts(row["query"])), row)


def _column(cell: str) -> str:
    words = " ".join(re.findall(r"[^\W_]+", cell.casefold()))
    return next((name for name, pattern in COLUMNS.items() if re.fullmatch(pattern, words)), column_of(cell))


def _columns(rows: Rows) -> tuple[list[str], Rows]:
    """What each column holds, and the rows of answers. A header may stand under a title."""
    for place, (number, cells) in enumerate(rows):
        if models := [i for i, cell in enumerate(cells) if file_name(cell).endswith(".onnx")]:
            return COMPETITION if models[0] == 1 else SIMPLE, rows[place:]
        columns = list(map(_column, cells))
        if {"model", "query"} <= set(columns):
            if "verdict" not in columns:
                columns = ["verdict" if column == "expected" else column for column in columns]
            if any(columns.count(column) != 1 for column in ("model", "query", "verdict")):
                raise ValueError(f"row {number} must name one column each for model, query and verdict")
            return columns, rows[place + 1 :]
    raise ValueError("it has neither a header with model, query and verdict, nor a row with an .onnx file")


def _parts(name: str) -> Parts:
    return tuple(part for part in PurePosixPath(file_name(name)).parts if part != "..")


def _overlap(name: Parts, path: Path, base: Path) -> int:
    """How many last parts agree, or 0 unless one name ends in the other, as the list or the disk has it."""
    whole, listed = _parts(os.path.abspath(path)), _parts(os.path.relpath(path, base))
    common = len(list(takewhile(bool, map(eq, name[::-1], whole[::-1]))))
    return common if common >= min(len(name), len(listed)) else 0


def _matched(rows: list[_Row], instances: Sequence[Instance], base: Path) -> Iterator[tuple[Instance, _Row]]:
    """Each row answers the instances that it names most fully, and each instance takes its best row."""
    by_name, offers = defaultdict(list), defaultdict(list)
    for each in instances:
        by_name[file_name(each.network.name), file_name(each.query.name)].append(each)
    for row in rows:
        scores = {}
        for each in by_name["".join(row.names[0][-1:]), "".join(row.names[1][-1:])]:
            overlaps = [
                _overlap(n, p, base) for n, p in zip(row.names, (each.network, each.query), strict=True)
            ]
            if all(overlaps):
                scores[each] = sum(overlaps)
        best = [each for each in scores if scores[each] == max(scores.values())]
        if len({(each.network.resolve(), each.query.resolve()) for each in best}) > 1:
            raise ValueError(f"row {row.number} fits several instances; name its files with their folders")
        for each in best:
            offers[each].append((scores[each], row))
    for each, offered in offers.items():
        fitting = [row for score, row in offered if score == max(score for score, _ in offered)]
        said = {verdict_of(row.cells["verdict"]): row for row in fitting}
        if "sat" in said and "unsat" in said:
            raise ValueError(f"rows {said['sat'].number} and {said['unsat'].number} differ on {each.name}")
        yield each, said.get("sat") or said.get("unsat") or fitting[-1]


def _answer(row: _Row, instance: Instance, folder: Path) -> Answer:
    cells = row.cells
    verdict = verdict_of(cells["verdict"]) or "unknown"
    time = re.fullmatch(r"(?i)\+?(\d{0,9}[.,]?\d+(e[-+]?\d\d?)?)\s*s?", cells["seconds"])
    seconds = float(time[1].replace(",", ".")) if time else None
    answer = Answer(verdict, None, seconds, cells["note"] or cells["verdict"] * (verdict == "error"))
    if verdict != "sat":
        return answer
    if cells["counterexample"]:
        return replace(answer, witness=_text(stored(folder, cells["counterexample"])))
    # The competition keeps it beside the table, or in a folder such as acasxu or 2023_acasxu.
    category = re.compile(rf"([0-9]+_)?{re.escape(cells['category'])}")
    places = [folder, *(each for each in sorted(folder.iterdir()) if category.fullmatch(each.name))]
    paths = [
        path for place in places if (path := stored(place, f"{_stem(instance)}.counterexample")).is_file()
    ]
    if len(paths) > 1:
        raise ValueError(f"row {row.number} has two counterexamples, {paths[0]} and {paths[1]}")
    return replace(answer, witness=_text(paths[0])) if paths else answer


def _folder(folder: Path, instances: Sequence[Instance]) -> dict[str, Answer]:
    """Files are named MODEL_QUERY, or QUERY if only one instance has that query's name."""
    by_name: dict[str, list[Instance]] = defaultdict(list)
    for each in instances:
        for name in (_stem(each), Path(file_name(each.query.name)).stem):
            by_name[name].append(each)
    answers: dict[str, Answer] = {}
    for path in sorted(filter(Path.is_file, folder.iterdir())):
        named = by_name[SUFFIX.sub("", path.name)]
        if len({(each.network.resolve(), each.query.resolve()) for each in named}) > 1:
            raise InputError(f"{path}: its name fits several instances; list the answers in a table")
        for each in named:
            new, old = _file(path), answers.get(each.name)
            if old and old.verdict != new.verdict:
                raise InputError(f"{path}: it says {new.verdict}, and another file says {old.verdict}")
            answers[each.name] = old if old and old.witness else new
    return answers


def _file(path: Path) -> Answer:
    text = _text(path)
    if ".counterexample" in path.suffixes:
        return Answer("sat", text)
    return from_output(text) if VERDICT_LINE.search(uncoloured(text)) else from_result_file(text)


def _text(path: Path) -> str:
    """A tool's file may be empty. That is the tool's fault, and is judged as such."""
    try:
        return read_text(path)
    except files.Unreadable as error:
        if str(error).endswith("is empty"):
            return ""
        raise


def _stem(instance: Instance) -> str:
    return "_".join(Path(file_name(path.name)).stem for path in (instance.network, instance.query))
