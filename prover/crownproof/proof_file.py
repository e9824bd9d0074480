"""Writes a certificate."""

import gzip
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

import msgspec

from crownproof_check.certificate import Certificate, Step
from crownproof_check.exact import Exact
from crownproof_check.receipt import Claim
from crownproof_check.rules import Rules

from .steps import numbers
from .tree import SEPARATOR


def write_certificate(
    path: Path, rules: Rules, claim: Claim, point: Exact | None, steps: Iterable[bytes],
    lower: Exact | None = None, upper: Exact | None = None,
) -> None:  # fmt: skip
    """One step on each line; gzipped if the name ends in .gz."""
    at, low, high = (None if each is None else numbers(each) for each in (point, lower, upper))
    head = Certificate[list[Step]](
        format="crownproof", version=1, claim=claim, network=rules.network.digest,
        arithmetic=cast(Any, rules.network.arithmetic), external=rules.network.external,
        others=rules.network.others, query=rules.query.digest,
        point=at, lower=low, upper=high, steps=[],
    )  # fmt: skip
    with gzip.open(path, "wb", compresslevel=3) if path.suffix == ".gz" else path.open("wb") as file:
        file.write(msgspec.json.encode(head).removesuffix(b"]}"))
        for number, data in enumerate(steps):
            file.write((SEPARATOR if number else b"\n") + data)
        file.write(b"\n]}\n")
