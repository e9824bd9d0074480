"""Short ways to write steps and entries."""

from collections.abc import Callable
from dataclasses import dataclass, field

from . import problems


@dataclass
class Entry:
    name: str
    verdict: str
    why: str
    problem: str
    claim: str
    point: dict | None
    steps: list
    fields: dict = field(default_factory=dict)  # replace the document's own; `...` removes one
    edit: Callable[[bytes], bytes] = bytes
    expect: str = ""
    gzipped: bool = False


def proof(name, why, problem, *steps, point=..., claim="unsat", **options):
    """An `unsat` certificate. Its point is a corner of the box unless it is given, or is None."""
    if point is ...:
        point = [number(x) for x in problems.corner(problem)]
    verdict = _verdict(name, "vacuous" if point is None else claim)
    return Entry(name, verdict, why, problem, claim, _numbers(point), list(steps), **options)


def bounds(name, why, problem, lower, upper, *steps, **options):
    fields = {"lower": _numbers(lower), "upper": _numbers(upper)}
    return proof(name, why, problem, *steps, claim="bounds", fields=fields, **options)


def witness(name, why, problem, point, **options):
    return Entry(name, _verdict(name, "sat"), why, problem, "sat", _numbers(point), [], **options)


def _verdict(name, otherwise):
    """An invalid certificate's name starts with the condition that it breaks."""
    first = name.partition("-")[0]
    return first if "." in first or first in ("format", "digest", "expect", "arithmetic") else otherwise


def _numbers(point):
    return {"values": point} if isinstance(point, list) else point


def number(value):
    return int(value) if value.denominator == 1 and abs(value) < 2**53 else str(value)


def sparse(entries, **more):
    return {"at": list(entries), "values": list(entries.values()), **more}


def _layered(fields):
    return {
        name: {str(layer): sparse(entries) for layer, entries in layers.items()}
        for name, layers in fields.items()
        if layers
    }


def by(mu=None, beta=None, gamma=None, alpha=None, lam=None):
    """Multipliers. The weights map indices to numbers, and the hints map layers to such maps."""
    weights = {"mu": mu, "beta": beta, "gamma": gamma}
    hints = _layered({"alpha": alpha, "lambda": lam})
    return {name: sparse(entries) for name, entries in weights.items() if entries} | hints


def _step(kind, **fields):
    return {"step": kind} | {name: value for name, value in fields.items() if value is not None}


def interval(layer, grid=None):
    return _step("interval", layer=layer, grid=grid)


def boxes(count=3, grid=None):
    return [interval(layer, grid) for layer in range(count)]


def lines(layer, lower=None, upper=None, grid=None):
    """Each side maps an index to (slope, offset), or to (slope, across, offset)."""

    def planes(side):
        *parts, offsets = map(list, zip(*side.values(), strict=True))
        named = zip(("slopes", "across"), map(_numbers, parts), strict=False)
        return {"at": list(side), "values": offsets, **dict(named)}

    return _step(
        "lines", layer=layer, grid=grid, lower=lower and planes(lower), upper=upper and planes(upper)
    )


def lemma(layer, lower=None, upper=None, grid=None):
    return _step("lemma", layer=layer, grid=grid, lower=lower, upper=upper)


def split(layer, index, value=None, scale=None):
    return _step("split", layer=layer, index=index, value=value, scale=scale)


def cut(name, value=None, scale=None, **parts):
    return _step("cut", name=name, **_layered(parts), value=value, scale=scale)


def conflict(name, *phases):
    return _step("conflict", name=name, phases=list(map(list, phases)))


def cases(disjunction):
    return _step("cases", disjunction=disjunction)


def leaf(grid=None, **multipliers):
    return _step("leaf", grid=grid, **by(**multipliers))


def ray(grid=None, **multipliers):
    return _step("ray", grid=grid, **by(**multipliers))


def empty(layer, index):
    return _step("empty", layer=layer, index=index)


def by_box(atom, layer=2):
    """A leaf that sets one atom against the box of the only output, and passes nothing back."""
    return leaf(mu={atom: 1}, lam={layer: {0: 0}})
