"""Reads a folder in the competition's layout, and chooses among its instances."""

import csv
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from crownproof.instances import read_instances, stored
from crownproof_check.errors import InputError
from crownproof_check.onnx_reader import read_network

HALVES = {"tune": (0,), "report": (1,), "all": (0, 1)}  # by the parity of the row, counted from 0
HERE = Path(__file__).parent


@dataclass(frozen=True)
class Instance:
    family: str
    row: int  # in instances.csv; negative for a measurement of start-up
    onnx: Path
    vnnlib: Path
    expected: str | None  # the published verdict, if it is sat or unsat


def select(folder: Path, half: str, every: int, skip: Collection[str]) -> list[Instance]:
    """`skip` may hold "undecided" and "unsupported". Neither moves a row to the other half."""
    chosen = [
        instance
        for instance in _read(folder)
        if instance.row % 2 in HALVES[half]
        and ("undecided" not in skip or instance.expected)
        and ("unsupported" not in skip or _loads(instance.onnx))
    ]
    return chosen[::every]


def start_ups(family: str, count: int) -> list[Instance]:
    """An instance that any tool settles at once. Each family has its own, since a peer's settings vary."""
    onnx, vnnlib = HERE.parent / "examples/two_neurons/model.onnx", HERE / "trivial.vnnlib"
    return [Instance(family, -1 - i, onnx, vnnlib, "unsat") for i in range(count)]


def _read(folder: Path) -> list[Instance]:
    listed, verdicts = read_instances(folder / "instances.csv"), _verdicts(folder)
    return [
        Instance(
            folder.resolve().name, row, each.network, each.query, verdicts.get(_key(each.network, each.query))
        )
        for row, each in enumerate(listed)
    ]


def _key(*paths: Path) -> tuple[str, ...]:
    return tuple(str(path).removesuffix(".gz") for path in paths)


def _verdicts(folder: Path) -> dict[tuple[str, ...], str]:
    listing = folder / "expected.csv"
    if not listing.exists():
        return {}
    rows = csv.DictReader(listing.read_text().splitlines())
    if not {"onnx", "vnnlib", "expected"} <= set(rows.fieldnames or ()):
        raise InputError(f"{listing}: it needs the columns onnx, vnnlib and expected")
    return {
        _key(stored(folder, row["onnx"]), stored(folder, row["vnnlib"])): row["expected"]
        for row in rows
        if row["expected"] in ("sat", "unsat")
    }


@cache
def _loads(onnx: Path) -> bool:
    try:
        read_network(onnx, enclosed=True)
    except InputError:
        return False
    return True
