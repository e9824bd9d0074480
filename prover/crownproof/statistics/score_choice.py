"""Chooses a table's score and the columns that it reads, from their names and the user's options."""

import re
from collections.abc import Sequence
from os.path import commonprefix

from crownproof_check.errors import InputError
from crownproof_check.network import Network
from crownproof_check.statistics.decimals import listing
from crownproof_check.statistics.records import Model, Score, ScoreKind
from crownproof_check.statistics.scores import PREDICTIONS
from crownproof_check.statistics.table import Table, key

from .data import find, missing, named
from .numbers import Number, positive, spell, whole

KINDS: dict[str, ScoreKind] = {
    "given": "given", "absolute": "absolute", "normalised": "normalised", "normalized": "normalised",
    "quantile": "quantile", "lac": "lac", "aps": "aps", "raps": "aps",
}  # fmt: skip
ROLES = {
    "given": ["score"],
    "absolute": ["prediction"],
    "normalised": ["prediction", "scale"],
    "quantile": ["lower", "upper"],
}
_PROBABILITY = re.compile(r"(?:probabilities|probability|proba|probs?|p)(?:[_ ](.+)|([0-9]+))")
_INPUT = re.compile(r"(?:input|x)[_ ]?([0-9]+)")


def choose_score(
    table: Table, kind: str | None, columns: str | Sequence[str] | None, label: str | None,
    network: Network | None, penalty: Number | None, free_ranks: int | None,
) -> Score:  # fmt: skip
    if kind is not None and kind not in KINDS:
        raise InputError(f"the score must be one of {', '.join(KINDS)}, not {kind!r}")
    if (kind == "raps") != (penalty is not None) or (free_ranks is not None and kind != "raps"):
        raise InputError("the score `raps` needs a penalty, and no other takes a penalty or free ranks")
    label, chosen = named([label])[0] if label else None, None if columns is None else named(columns)
    if network:
        chosen = chosen or _inputs(table)
        if len(chosen) != network.layers[0].size:
            raise missing(
                table, f"a column for each of the model's {network.layers[0].size} input(s), from `x_0` on"
            )
    count = network.layers[-1].size if network else len(chosen) if chosen else None
    found = KINDS[kind] if kind else _guess(table, label, count, network is not None)
    if found != "given":
        label = label or find(table, "label")
        if label is None:
            raise missing(table, "a column `label`")
    elif label:
        raise InputError("a given score takes no label")
    chosen = chosen or _columns(table, found, label)
    count = count or len(chosen)
    if count != PREDICTIONS.get(found, max(count, 2)):
        wanted = " and ".join(ROLES.get(found, ["a probability for each class"]))
        raise InputError(
            f"the score `{found}` takes {wanted}, not {count} {'output' if network else 'column'}(s)"
        )
    if label in chosen:
        raise InputError(f"{table.source}: column {label!r} cannot be both the label and a prediction")
    classes = [] if found in ROLES or not label else _classes(table, label, [] if network else chosen, count)
    return Score(
        kind=found, columns=chosen, label=label, classes=classes,
        model=Model(network.digest, network.external) if network else None,
        uniform="uniform" if found == "aps" and "uniform" in table else None,
        penalty=spell(positive(penalty or 0, "the penalty", or_zero=True)),
        free_ranks=whole(free_ranks or 0, "the number of free ranks", 0),
    )  # fmt: skip


def _guess(table: Table, label: str | None, count: int | None, computed: bool) -> ScoreKind:
    if count is not None:
        if count > 1:
            raise InputError(f"choose the score for these {count} predictions, or name the label by --label")
        return "absolute" if label or computed else "given"
    if not label and (find(table, "score") or len(table.names) == 1):
        return "given"
    fitting = [
        kind for kind in ("absolute", "normalised", "quantile") if all(find(table, r) for r in ROLES[kind])
    ]
    fitting = fitting[1:] if "normalised" in fitting else fitting
    fitting += ["lac"] * (len(_probabilities(table, label or find(table, "label"))) > 1)
    if len(fitting) > 1:
        raise InputError(f"{table.source}: its columns suit the scores {' and '.join(fitting)}; choose one")
    if not fitting:
        raise missing(table, "a column `score`, or `label` and the predictions (see --columns and --label)")
    return KINDS[fitting[0]]


def _columns(table: Table, kind: ScoreKind, label: str | None) -> list[str]:
    if kind == "given" and len(table.names) == 1:
        return table.names
    if kind not in ROLES:
        if len(found := _probabilities(table, label)) < 2:
            raise missing(table, "a column of probabilities for each class, such as `p_cat` and `p_dog`")
        return found
    if None in (columns := [find(table, role) for role in ROLES[kind]]):
        raise missing(table, " and ".join(f"a column `{role}`" for role in ROLES[kind]))
    return list(filter(None, columns))


def _probabilities(table: Table, label: str | None) -> list[str]:
    """Columns such as p_cat; or, if some are named after the labels, all those that have no other role."""
    if (found := [name for name in table.names if _PROBABILITY.fullmatch(name)]) or label not in table.names:
        return found
    if find(table, "prediction") or set(table.texts(label or "")).isdisjoint(table.names):
        return []
    return [name for name in table.names if name not in (label, "group", "uniform", "id")]


def _classes(table: Table, label: str, columns: list[str], count: int) -> list[str]:
    """The label that goes with each prediction: by the column's name, or else by its place from 0."""
    labels, prefix = table.groups(label), len(commonprefix(columns))  # noqa: RUF071  (not paths)
    matches = [_PROBABILITY.fullmatch(name) for name in columns]
    suffixes = [m[1] or m[2] if m else name[prefix:] for m, name in zip(matches, columns, strict=True)]
    readings = [
        [key(name) for name in each] for each in (columns if table.headed else [], suffixes * table.headed)
    ]
    readings.append([str(place) for place in range(count)])
    best = max(readings, key=lambda classes: len(labels.keys() & classes) * (len(set(classes)) == count))
    for name in [name for name in labels if name not in best][:1]:
        row = table.rows[labels[name][0]]
        raise InputError(
            f"{table.source}: row {row}: the label {name!r} is none of the classes {listing(best)}"
        )
    return best


def _inputs(table: Table) -> list[str]:
    found = sorted((int(match[1]), name) for name in table.names if (match := _INPUT.fullmatch(name)))
    return [name for _, name in found] or [name for name in table.names if name in ("x", "input")]
