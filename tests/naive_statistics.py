"""A second checker of records, written from certs/STATISTICS.md alone, on `Fraction`, mpmath and plain loops.

It borrows the package's readers for tables, models and queries, and none of its rules or arithmetic.
It sums every binomial tail exactly, so it is for small records. It does not enforce the limits on sizes.
"""

import bisect
import gzip
import hashlib
import json
import math
import tempfile
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import NamedTuple

import mpmath

import naive_checker
from crownproof_check.errors import InputError
from crownproof_check.onnx_reader import read_network
from crownproof_check.statistics.table import read_table
from naive_checker import Refused, fraction, is_digest, list_of, map_of, natural, need, nullable, record, text

REALS = mpmath.MPContext()
REALS.prec = 1200


def usable(holds):
    need(holds, "unusable")


def real(value):
    return REALS.mpf(value.numerator) / value.denominator


def chance(j, n, p):
    return math.comb(n, j) * p**j * (1 - p) ** (n - j) if 0 <= j <= n else 0


def at_most(j, n, p):
    """B(j; n, p)."""
    a, b = p.numerator, p.denominator
    return Fraction(sum(math.comb(n, i) * a**i * (b - a) ** (n - i) for i in range(min(j, n) + 1)), b**n)


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def squared_distance(a, b):
    return sum((x - y) ** 2 for x, y in zip(a, b, strict=True))


def first_largest(values):
    return values.index(max(values))


# Section 1: the document


def is_string(value):
    return type(value) is str


def is_names(value):
    return is_strings(value) and len(value) > 0


def one_of(*checks):
    return lambda value: any(check(value) for check in checks)


def claim(name, required, optional):
    version = {"version": lambda value: type(value) is int and value == 1}
    return record({"format": text("crownproof"), "claim": text(name)} | version | required, optional)


def fields(is_value, names):
    return dict.fromkeys(names.split(), is_value)


is_number, is_count = text(r"-?[0-9]+(\.[0-9]+|/[1-9][0-9]*)?"), natural(2**40)
is_strings, is_numbers, is_counts = list_of(is_string), list_of(is_number), list_of(is_count)
is_model = record({"network": is_digest}, {"external": map_of(is_string, is_digest)})
DATA, CONFIDENCE = {"data": is_digest}, {"confidence": nullable(is_number)}
CALIBRATED, RANKED = DATA | {"alpha": is_number}, fields(is_count, "samples rank")
is_score = record(
    {"kind": text("given|absolute|normalised|quantile|lac|aps"), "columns": is_names},
    fields(nullable(is_string), "label uniform")
    | {"model": nullable(is_model), "classes": is_strings, "penalty": is_number, "free_ranks": is_count},
)
is_threshold = record(RANKED, {"group": is_string, "threshold": nullable(is_number)})
is_step = record({"step": is_string}, {"scale": is_number, "radius": nullable(is_number)})
is_regions = record(
    CALIBRATED | RANKED | {"method": text("union|joint"), "predictions": is_names, "steps": list_of(is_step)},
    CONFIDENCE | {"labels": is_strings},
)
is_constraint = one_of(
    record({"kind": text("distance"), "clearance": is_number} | fields(is_names, "positions forecasts"), {}),
    record({"kind": text("margin"), "column": is_string, "lipschitz": is_number}, {}),
)
is_attempt = record(
    fields(is_count, "trials successes") | fields(is_number, "alpha rate"), {"name": is_string}
)
is_procedure = one_of(
    record(
        {"kind": text("certify"), "selection": is_counts},
        {"probability": is_number, "radius": nullable(is_number)},
    ),
    record({"kind": text("predict"), "abstains": lambda value: type(value) is bool}, {}),
)
is_single = one_of(
    claim(
        "conformal",
        CALIBRATED | {"score": is_score, "thresholds": list_of(is_threshold)},
        CONFIDENCE | {"group": nullable(is_string)},
    ),
    claim("trajectory", {"regions": is_regions}, {}),
    claim("plan", {"regions": is_regions, "plan": is_digest, "constraint": is_constraint}, {}),
    claim(
        "scenario",
        DATA
        | fields(is_numbers, "objective design duals")
        | fields(is_number, "epsilon beta")
        | {"method": text("a-priori|wait-and-judge"), "samples": is_count, "basis": is_counts},
        {
            "fixed": list_of(record({"coefficients": is_numbers, "bound": is_number}, {})),
            "discarded": is_count,
        },
    ),
    claim(
        "validation",
        CALIBRATED
        | {"column": is_string, "method": text("binomial|hoeffding"), "attempts": list_of(is_attempt)},
        {},
    ),
    claim(
        "smoothing",
        CALIBRATED | {"sigma": is_number, "seed": is_string, "votes": is_counts, "procedure": is_procedure},
        {"models": list_of(is_model)},
    ),
)
is_part = record(
    {"record": one_of(is_single, naive_checker.is_certificate)},
    {"weight": nullable(is_number), "output": is_count, "group": is_string},
)
is_combination = claim(
    "combination",
    fields(is_number, "nominal limit budget") | {"relation": text("<=|>="), "parts": list_of(is_part)},
    CONFIDENCE,
)


def level(value):
    need(0 < Fraction(value) < 1, "level")
    return Fraction(value)


def optional(value):
    return None if value is None else Fraction(value)


def doubt_of(owner):
    return Fraction(0) if owner.get("confidence") is None else 1 - level(owner["confidence"])


def digest_of(path):
    data = Path(path).read_bytes()
    return hashlib.sha256(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).hexdigest()


class Model:
    evaluate = naive_checker.Problem.evaluate

    def __init__(self, path):
        network = read_network(Path(path))
        self.path, self.key = path, self.named({"network": network.digest, "external": network.external})
        self.layers = [naive_checker.copy_layer(layer) for layer in network.layers]
        self.inputs, self.outputs = len(self.layers[0].bias), len(self.layers[-1].bias)

    @staticmethod
    def named(owner):
        return "model", owner["network"], *sorted(owner.get("external", {}).items())

    def __call__(self, point):
        return [self.layers[-1].f(z) for z in self.evaluate(point)[-1]]


class Supplied:
    def __init__(self, data, network, query):
        self.files = {("table", digest_of(path)): path for path in data}
        self.files |= {("query", digest_of(path)): path for path in query}
        self.files |= {model.key: model for model in map(Model, network)}
        self.used = set()

    def use(self, key):
        need(key in self.files, "digest")
        self.used.add(key)
        return self.files[key]

    def table(self, digest):
        return read_table(Path(self.use(("table", digest))))

    def model(self, owner):
        return self.use(Model.named(owner))


class Result(NamedTuple):
    risk: Fraction
    doubt: Fraction
    conditional: bool = False


# Section 2: tables


def cells(table, names):
    """One list for each row."""
    flat = [fraction(value) for value in table.numbers(names).rationals()] if names else []
    return [flat[row :: len(table)] for row in range(len(table))]


def column(table, name):
    return [value for (value,) in cells(table, [name])]


def distinct(*names):
    need(all(names.count(name) == 1 for name in names if name is not None), "columns")


def labels(table, name):
    if name is None:
        return [""] * len(table)
    table.groups(name)  # refuses two spellings of one label
    return table.texts(name)


def grouped(names, values):
    groups = {}
    for name, value in zip(names, values, strict=True):
        groups.setdefault(name, []).append(value)
    return groups


def listed(stated, field, groups):
    """Each stated entry with its group's values."""
    names = [entry.get(field, "") for entry in stated]
    need(names == list(groups), "groups")
    return [(entry, groups[name]) for entry, name in zip(stated, names, strict=True) if name in groups]


# Section 3: conformal


def check_rank(owner, n, alpha, doubt):
    def covers(k):
        return k > n or (at_most(n - k, n, alpha) <= doubt if doubt else k >= (n + 1) * (1 - alpha))

    need(owner["samples"] == n, "samples")
    need(covers(owner["rank"]) and not covers(owner["rank"] - 1), "rank")


def class_scores(score, table, predictions):
    names, classes = labels(table, score["label"]), score["classes"]
    need(all(name in classes for name in names), "score.class")
    uniform = [1] * len(table) if score.get("uniform") is None else column(table, score["uniform"])
    for p, name, u in zip(predictions, names, uniform, strict=True):
        own = p[classes.index(name)]
        larger = [other for other in p if other > own]
        extra = Fraction(score.get("penalty", 0)) * max(0, 1 + len(larger) - score.get("free_ranks", 0))
        yield 1 - own if score["kind"] == "lac" else sum(larger) + u * own + extra


def scores_of(score, table, files):
    kind, classes, width = score["kind"], score.get("classes", []), len(score["columns"])
    model = None if score.get("model") is None else files.model(score["model"])
    need(model is None or model.inputs == width, "score.shape")
    takes = {"given": 1, "absolute": 1, "normalised": 2, "quantile": 2}.get(kind, len(classes))
    need((model.outputs if model else width) == takes, "score.shape")
    need((score.get("label") is None) == (kind == "given"), "score.shape")
    need(len(set(classes)) == len(classes) and (kind in ("lac", "aps") or not classes), "score.shape")
    plain = (
        score.get("uniform") is None and not Fraction(score.get("penalty", 0)) and not score.get("free_ranks")
    )
    need(kind == "aps" or plain, "score.shape")
    distinct(*score["columns"], score.get("label"), score.get("uniform"))

    predictions = [model(row) if model else row for row in cells(table, score["columns"])]
    if kind == "given":
        return [s for (s,) in predictions]
    if kind in ("lac", "aps"):
        return list(class_scores(score, table, predictions))
    pairs = list(zip(column(table, score["label"]), predictions, strict=True))
    if kind == "absolute":
        return [abs(y - p) for y, (p,) in pairs]
    if kind == "quantile":
        return [max(low - y, y - high) for y, (low, high) in pairs]
    usable(all(s > 0 for _, s in predictions))
    return [abs(y - p) / s for y, (p, s) in pairs]


def conformal(document, files):
    alpha, doubt, table = level(document["alpha"]), doubt_of(document), files.table(document["data"])
    groups = grouped(labels(table, document.get("group")), scores_of(document["score"], table, files))
    for stated, scores in listed(document["thresholds"], "group", groups):
        check_rank(stated, len(scores), alpha, doubt)
        k, threshold = stated["rank"], optional(stated.get("threshold"))
        if threshold is None:
            need(k > len(scores), "conformal.threshold")
        else:
            below, up_to = sum(s < threshold for s in scores), sum(s <= threshold for s in scores)
            need(below < k <= up_to, "conformal.threshold")
    return Result(alpha, doubt)


# Sections 4 and 5: trajectories and plans


def trajectory(document, files):
    regions = document["regions"]
    alpha, doubt, table = level(regions["alpha"]), doubt_of(regions), files.table(regions["data"])
    names, steps = labels(table, "trajectory"), labels(table, "step")
    usable(all(sorted(own) == sorted(set(steps)) for own in grouped(names, steps).values()))
    width, truths = len(regions["predictions"]), regions.get("labels", [])
    need(len(truths) in (0, width), "trajectory.shape")
    distinct(*regions["predictions"], *truths, "trajectory", "step")
    pairs = zip(cells(table, regions["predictions"]), cells(table, truths), strict=True)
    squares = [squared_distance(p, y or [0] * width) for p, y in pairs]

    stated = []
    for step, rows in listed(regions["steps"], "step", grouped(steps, zip(names, squares, strict=True))):
        scale, radius = Fraction(step.get("scale", 1)), optional(step.get("radius"))
        need(scale > 0 and (radius is None or radius >= 0), "positive")
        stated.append((scale, radius, dict(rows)))
    shares, k = len(set(steps)) if regions["method"] == "union" else 1, regions["rank"]
    check_rank(regions, len(set(names)), alpha / shares, doubt / shares)
    finite = [(scale, radius, errors) for scale, radius, errors in stated if radius is not None]
    if regions["method"] == "union":
        for _, radius, errors in finite:
            need(sum(error <= radius**2 for error in errors.values()) >= k, "trajectory.radius")
    elif finite:
        m = min(radius / scale for scale, radius, _ in finite)
        inside = [n for n in set(names) if all(errors[n] <= (m * scale) ** 2 for scale, _, errors in stated)]
        need(len(inside) >= k, "trajectory.radius")
    return Result(alpha, doubt)


def plan(document, files):
    result, regions, constraint = trajectory(document, files), document["regions"], document["constraint"]
    table, radii = (
        files.table(document["plan"]),
        {s["step"]: optional(s.get("radius")) for s in regions["steps"]},
    )
    steps = labels(table, "step")
    need(sorted(steps) == sorted(radii), "plan.steps")
    need(None not in radii.values(), "plan.margin")
    rows = [(row, radii[step]) for row, step in enumerate(steps) if radii.get(step) is not None]
    if constraint["kind"] == "margin":
        distinct(constraint["column"], "trajectory", "step")
        lipschitz, margins = Fraction(constraint["lipschitz"]), column(table, constraint["column"])
        need(lipschitz >= 0, "positive")
        need(all(margins[row] >= lipschitz * radius for row, radius in rows), "plan.margin")
        return result
    clearance, width = Fraction(constraint["clearance"]), len(constraint["positions"])
    need(clearance >= 0, "positive")
    lengths = len(regions["predictions"]) == 1 and not regions.get("labels")
    need(len(constraint["forecasts"]) == width, "trajectory.shape")
    need(lengths or len(regions["predictions"]) == width, "trajectory.shape")
    distinct(*constraint["positions"], *constraint["forecasts"], "trajectory", "step")
    positions, forecasts = cells(table, constraint["positions"]), cells(table, constraint["forecasts"])
    for row, radius in rows:
        need(squared_distance(positions[row], forecasts[row]) >= (clearance + radius) ** 2, "plan.margin")
    return result


# Section 6: scenario


def inverse(matrix):
    """By Gauss-Jordan elimination. None if the matrix is singular."""
    d = len(matrix)
    rows = [[*row, *(Fraction(i == j) for j in range(d))] for i, row in enumerate(matrix)]
    for j in range(d):
        pivot = next((i for i in range(j, d) if rows[i][j]), None)
        if pivot is None:
            return None
        rows[j], rows[pivot] = rows[pivot], rows[j]
        top = [value / rows[j][j] for value in rows[j]]
        rows = [
            top if i == j else [a - row[j] * b for a, b in zip(row, top, strict=True)]
            for i, row in enumerate(rows)
        ]
    return [row[d:] for row in rows]


def sampled_rows(table):
    """The number of variables, and each (coefficients, bound, sample)."""
    ids = [name for name in table.names if name in ("sample", "scenario", "id")]
    usable(len(ids) <= 1)
    bound = "bound" if table.headed else table.names[-1]
    variables = [name for name in table.names if name not in (*ids, bound)]
    usable(variables)
    samples = labels(table, ids[0]) if ids else range(len(table))
    return len(variables), list(zip(cells(table, variables), column(table, bound), samples, strict=True))


def scenario(document, files):
    epsilon, beta, k = level(document["epsilon"]), level(document["beta"]), document.get("discarded", 0)
    d, sampled = sampled_rows(files.table(document["data"]))
    c, x, y = ([Fraction(value) for value in document[name]] for name in ("objective", "design", "duals"))
    fixed = [
        ([*map(Fraction, row["coefficients"])], Fraction(row["bound"]), None)
        for row in document.get("fixed", [])
    ]
    rows, basis, n = fixed + sampled, document["basis"], len({sample for _, _, sample in sampled})
    need(all(len(each) == d for each in (c, x, y, basis, *(a for a, _, _ in fixed))), "scenario.shape")
    need(all(i < len(rows) for i in basis), "scenario.shape")
    need(document["samples"] == n, "samples")

    broken = {sample for a, b, sample in sampled if dot(a, x) > b}
    need(all(dot(a, x) <= b for a, b, _ in fixed) and len(broken) == k, "scenario.feasible")
    need(document["method"] == "a-priori" or k == 0, "scenario.feasible")
    need(all(dot(rows[i][0], x) == rows[i][1] and rows[i][2] not in broken for i in basis), "scenario.basis")
    matrix = [rows[i][0] for i in basis]
    need(inverted := inverse(matrix), "scenario.basis")
    need(min(y) >= 0 and all(c[j] + dot([a[j] for a in matrix], y) == 0 for j in range(d)), "scenario.duals")
    for i in range(d) if inverted else ():
        need(y[i] != 0 or next(-row[i] for row in inverted if row[i]) > 0, "scenario.tie")

    if document["method"] == "a-priori":
        need(math.comb(k + d - 1, k) * at_most(k + d - 1, n, epsilon) <= beta, "scenario.tail")
    else:
        s = len({sample for a, b, sample in sampled if dot(a, x) == b})
        need(
            (s + 1) * chance(s + 1, n + 1, epsilon) <= beta * (1 - at_most(s, n + 1, epsilon)),
            "scenario.tail",
        )
    return Result(epsilon, beta)


# Section 7: validation

SUCCESSES = {"1", "true", "yes", "pass", "passed", "success"}
FAILURES = {"0", "false", "no", "fail", "failed", "failure"}


def rate_holds(method, n, s, a, r):
    if r == 0:
        return True
    if method == "binomial":
        return 0 < r < 1 and at_most(n - s, n, 1 - r) <= a
    return n > 0 and 0 < r < Fraction(s, n) and REALS.exp(real(-2 * n * (Fraction(s, n) - r) ** 2)) <= real(a)


def validation(document, files):
    alpha, table, attempts = level(document["alpha"]), files.table(document["data"]), document["attempts"]
    distinct(document["column"], "attempt")
    outcomes = table.texts(document["column"])
    usable(set(outcomes) <= SUCCESSES | FAILURES)
    usable(not table.headed or document["column"] not in FAILURES | set(outcomes))
    need(sum(level(attempt["alpha"]) for attempt in attempts) <= alpha, "budget")
    groups = grouped(labels(table, "attempt" if "attempt" in table else None), outcomes)
    for attempt, own in listed(attempts, "name", groups):
        n, s = attempt["trials"], attempt["successes"]
        need((n, s) == (len(own), sum(outcome in SUCCESSES for outcome in own)), "samples")
        holds = rate_holds(document["method"], n, s, Fraction(attempt["alpha"]), Fraction(attempt["rate"]))
        need(holds, "validation.rate")
    return Result(1 - Fraction(attempts[-1]["rate"]), alpha)


# Section 8: smoothing


def words(stage, seed):
    h, multiplier = hashlib.sha256(f"{stage}:{seed}".encode()).digest(), 0xDA942042E4DD58B5
    state, increment = int.from_bytes(h[:16], "little"), int.from_bytes(h[16:], "little") | 1
    while True:
        w = state >> 64
        w ^= w >> 32
        w = w * multiplier % 2**64
        w ^= w >> 48
        yield w * (state | 1) % 2**64
        state = (state * multiplier + increment) % 2**128


@cache
def cut_point(j):
    with REALS.workprec(100):
        return int(REALS.nint(2**32 * REALS.ncdf(REALS.mpf(j) / 256)))


def normal_step(u):
    """The z of a 32-bit half."""
    j = bisect.bisect_right(range(-1664, 1665), u, key=cut_point) - 1665
    place = (u - cut_point(j) + Fraction(1, 2)) / (cut_point(j + 1) - cut_point(j))
    return 2**16 * j + math.floor(2**16 * place)


def noise(stage, seed, d):
    """The z of each entry, sample by sample."""
    stream = words(stage, seed)
    while True:
        taken = [next(stream) for _ in range((d + 1) // 2)]
        yield [normal_step(half) for w in taken for half in (w % 2**32, w >> 32)][:d]


def count_votes(models, x, sigma, stage, seed, n):
    counts, draws = [0] * models[-1].outputs, noise(stage, seed, len(x))
    for _ in range(n):
        values = [entry + sigma * z / 2**24 for entry, z in zip(x, next(draws), strict=True)]
        for model in models:
            values = model(values)
        counts[first_largest(values)] += 1
    return counts


def smoothing(document, files):
    alpha, sigma, table = level(document["alpha"]), Fraction(document["sigma"]), files.table(document["data"])
    x, procedure, votes = (
        [v for row in cells(table, table.names) for v in row],
        document["procedure"],
        document["votes"],
    )
    need(sigma > 0, "positive")
    stages = {"votes": votes} | ({"selection": procedure["selection"]} if "selection" in procedure else {})
    need(
        all(2 <= len(each) == len(votes) and 1 <= sum(each) <= 10**7 for each in stages.values()),
        "smoothing.shape",
    )
    abstains = procedure.get("abstains", procedure.get("radius") is None)
    if procedure["kind"] == "certify" and not abstains:
        p, radius = Fraction(procedure.get("probability", 0)), Fraction(procedure["radius"])
        own = votes[first_largest(procedure["selection"])]
        need(rate_holds("binomial", sum(votes), own, alpha, p), "smoothing.probability")
        need(radius > 0 and REALS.ncdf(real(radius / sigma)) <= real(p), "smoothing.radius")
    elif not abstains:
        b, a = sorted(votes)[-2:]
        need(at_most(b, a + b, Fraction(1, 2)) <= alpha / 2, "smoothing.test")

    named = document.get("models", [])
    replayed = bool(named) and all(Model.named(model) in files.files for model in named)
    if replayed:
        models = [files.model(model) for model in named]
        given = [len(x), *(model.outputs for model in models)]
        need(given == [*(model.inputs for model in models), len(votes)], "smoothing.shape")
        for stage, counts in stages.items():
            need(
                counts == count_votes(models, x, sigma, stage, document["seed"], sum(counts)),
                "smoothing.votes",
            )
    return Result(Fraction(abstains), alpha, not replayed)


# Section 9: combination


def refuted_atoms(problem):
    """The atoms that an `unsat` query shows to be false on its whole input set."""
    clauses = [problem.root, *(clause for disjunction in problem.disjunctions for clause in disjunction)]
    every = sorted(n for clause in clauses for n in clause.atoms if problem.atoms[n].mentions_output())
    if len(every) == 1 and every[0] in problem.root.atoms:
        return every
    for disjuncts in (problem.disjunctions[n] for n in problem.root.disjunctions):
        single = all(len(clause.atoms) == 1 and not clause.disjunctions for clause in disjuncts)
        if single and sorted(n for clause in disjuncts for n in clause.atoms) == every:
            return every
    return []


def proved_bounds(part, files):
    """The lower bounds and the upper bounds that a certificate gives for its part's output."""
    certificate = part["record"]
    network, query = files.model(certificate).path, files.use(("query", certificate["query"]))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "part.json")).write_text(json.dumps(certificate))
        need(naive_checker.check(path, network=network, query=query) == "unsat", "combination.part")
    problem, lower, upper = naive_checker.Problem(network, query), [], []
    output = (len(problem.layers) - 1, part.get("output", 0))
    for atom in (problem.atoms[n] for n in refuted_atoms(problem)):
        if list(atom.terms) == [output]:
            (lower if atom.terms[output] > 0 else upper).append(-atom.constant / atom.terms[output])
    return lower, upper


def calibrated_bounds(part):
    document = part["record"]
    if document["claim"] != "conformal":
        return [], []
    thresholds = {each.get("group", ""): optional(each.get("threshold")) for each in document["thresholds"]}
    threshold, kind = thresholds.get(part.get("group", "")), document["score"]["kind"]
    need(threshold is not None, "combination.part")
    if threshold is None or kind not in ("absolute", "given"):
        return [], []
    return [-threshold] if kind == "absolute" else [], [threshold]


def combination(document, files):
    budget, doubt, at_most_limit = level(document["budget"]), doubt_of(document), document["relation"] == "<="
    total, results = Fraction(document["nominal"]), []
    for part in document["parts"]:
        if part["record"]["claim"] in ("sat", "unsat"):
            lower, upper = proved_bounds(part, files)
        else:
            results.append(CLAIMS[part["record"]["claim"]](part["record"], files))
            lower, upper = calibrated_bounds(part)
        if (weight := optional(part.get("weight"))) is not None:
            bound = min(upper, default=None) if (weight > 0) == at_most_limit else max(lower, default=None)
            need(bound is not None, "combination.term")
            total += weight * (bound or 0)
    need(results, "combination.part")
    limit = Fraction(document["limit"])
    need(total <= limit if at_most_limit else total >= limit, "combination.limit")
    risks, doubts = sum(result.risk for result in results), sum(result.doubt for result in results)
    need(not doubt or all(result.doubt or not result.risk for result in results), "combination.weakest")
    need(risks <= budget and doubts <= doubt if doubt else risks + doubts <= budget, "budget")
    return Result(budget, doubt, any(result.conditional for result in results))


CLAIMS = {
    each.__name__: each
    for each in (conformal, trajectory, plan, scenario, validation, smoothing, combination)
}


def verdict(path, *, data, network=(), query=(), expect=None):
    """Return "valid", "conditional", "unusable", or the name of a broken condition."""
    try:
        document = naive_checker.read_json(path)
        need(is_single(document) or is_combination(document), "format")
        need(expect in (None, document["claim"]), "expect")
        files = Supplied(data, network, query)
        result = CLAIMS[document["claim"]](document, files)
        need(files.used == set(files.files), "digest")
    except Refused as refusal:
        return refusal.args[0]
    except InputError:
        return "unusable"
    return "conditional" if result.conditional else "valid"
