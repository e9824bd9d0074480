"""Writes instances with certified answers, as an evidence bundle."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import count as counting
from itertools import islice
from pathlib import Path
from typing import Literal

import onnx

from crownproof_check.check import File
from crownproof_check.errors import InputError
from crownproof_check.manifest import Entry
from crownproof_check.vnnlib import read_query

from ..bundle import Bundle
from ..doubles import to_fraction
from ..scratch import scratch_folder, write_whole
from ..statistics.numbers import spell, whole
from . import attributes, cancellation, hidden, queries, thin
from .certify import certify, new_bundle
from .draws import Case, Draw, Variant
from .formulas import query_text
from .models import network_of
from .options import COUNT, KINDS, SIZES, TIMEOUT
from .rounding import float32_error

VARIANTS: dict[str, dict[str, Variant]] = dict(
    zip(KINDS, (each.VARIANTS for each in (hidden, thin, cancellation, attributes, queries)), strict=True)
)
COLUMNS = "onnx,vnnlib,kind,variant,verdict,margin,float32,dialect,certificate"


@dataclass(frozen=True)
class Generated:
    """An instance. If `fault` says why it has no certificate, nothing else here has been checked."""

    network: Path
    query: Path
    certificate: Path | None
    kind: str
    variant: str
    verdict: Literal["sat", "unsat"]
    margin: Fraction | None
    float32: Literal["same", "differs", "unknown"]
    plain: bool
    fault: str = ""


def generate(
    out: File, *, count: int = COUNT, seed: int = 0, kinds: Sequence[str] = KINDS, size: str = "small",
    timeout: float = TIMEOUT, on_progress: Callable[[Generated], None] | None = None,
) -> list[Generated]:  # fmt: skip
    """Write `count` instances into the new folder `out`. A larger count only adds to those of a smaller one.

    `kinds` holds names such as "thin", or "thin/open-box" for one variant. `timeout` is the prover's for each
    instance, and is also written into instances.csv.
    """
    if size not in SIZES:
        raise InputError(f"there is no size {size!r}; the sizes are {', '.join(SIZES)}")
    if not timeout > 0:
        raise InputError("timeout must be a positive number of seconds")
    planned = islice(_plan(_chosen([kinds] if isinstance(kinds, str) else kinds)), whole(count, "count", 1))
    made: list[Generated] = []
    lines: dict[str, list[str]] = {"instances.csv": [], "expected.csv": [COLUMNS]}
    with new_bundle(out) as bundle:
        for number, (kind, variant, turn, sat) in enumerate(planned):
            case = VARIANTS[kind][variant](Draw(f"{seed} {kind} {variant} {turn}", SIZES[size], sat))
            made.append(each := _add(bundle, number, kind, variant, sat, case, timeout))
            if each.certificate:
                model, query, proof = (
                    path.relative_to(bundle.folder).as_posix()
                    for path in (each.network, each.query, each.certificate)
                )
                margin = "" if case.margin is None else spell(case.margin)
                facts = [
                    kind,
                    variant,
                    each.verdict,
                    margin,
                    each.float32,
                    "plain" if each.plain else "unusual",
                ]
                lines["instances.csv"].append(f"{model},{query},{timeout:g}")
                lines["expected.csv"].append(",".join([model, query, *facts, proof]))
            if on_progress:
                on_progress(each)
        for name, rows in lines.items():
            write_whole(bundle.folder / name, "".join(f"{row}\n" for row in rows).encode(), "list")
            bundle.adopt(name)
        bundle.write()
    return made


def _chosen(names: Sequence[str]) -> dict[str, list[str]]:
    chosen: dict[str, list[str]] = {}
    for name in names or [""]:
        kind, _, variant = name.partition("/")
        if kind not in VARIANTS:
            raise InputError(f"there is no kind {kind!r}; the kinds are {', '.join(KINDS)}")
        if variant and variant not in VARIANTS[kind]:
            raise InputError(f"{kind} has no variant {variant!r}; it has {', '.join(VARIANTS[kind])}")
        chosen[kind] = list(
            dict.fromkeys([*chosen.get(kind, []), *([variant] if variant else VARIANTS[kind])])
        )
    return chosen


def _plan(chosen: dict[str, list[str]]) -> Iterator[tuple[str, str, int, bool]]:
    """Each turn has a pair of twins for every variant, and takes the kinds in rotation."""
    for turn in counting():
        for place in range(max(map(len, chosen.values()))):
            for kind, variants in chosen.items():
                yield from (
                    (kind, v, turn, sat) for v in variants[place : place + 1] for sat in (True, False)
                )


def _add(
    bundle: Bundle, number: int, kind: str, variant: str, sat: bool, case: Case, timeout: float
) -> Generated:
    verdict: Literal["sat", "unsat"] = "sat" if sat else "unsat"
    name, network = f"{number:04}-{kind}-{variant}", network_of(case.model)
    with scratch_folder(None, "instance") as folder:
        model, query, proof = (folder / f"{name}.{suffix}" for suffix in ("onnx", "vnnlib", "json"))
        onnx.save(case.model, model)
        query.write_text(query_text(network.layers[0].size, network.layers[-1].size, case.assertions))
        error = float32_error(case.model, read_query(query, network))
        result = certify(model, query, proof, timeout)
        stored = bundle.store(model, "models"), bundle.store(query, "queries")
        evidence = bundle.store(proof, "certificates") if result.verdict == verdict else None
    fault = "" if evidence else f"built to be {verdict}, but the answer is {result.verdict}"
    fault += f": {result.reason}" * bool(result.reason)
    bundle.entries[name] = Entry(
        name=name, verdict=verdict if evidence else "error", vacuous=result.vacuous and not fault,
        evidence=evidence, networks=[stored[0]], queries=[stored[1]], reason=fault,
    )  # fmt: skip
    same = case.margin is None or abs(case.margin) > error
    return Generated(
        bundle.folder / stored[0], bundle.folder / stored[1], bundle.folder / evidence if evidence else None,
        kind, variant, verdict, None if case.margin is None else to_fraction(case.margin),
        "same" if same else "differs" if case.differs_in_float32 else "unknown", case.plain, fault,
    )  # fmt: skip
