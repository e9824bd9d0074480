"""Compares verifiers' answers, and settles them with certificates."""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from crownproof_check.certificate import read_certificate
from crownproof_check.check import File
from crownproof_check.errors import InputError
from crownproof_check.manifest import Entry

from ..bundle import add_to_bundle, open_bundle
from ..instances import Instance, file_name, read_instances
from .answers import Answer
from .findings import AGREED, Case, Comparison, Settlement, classify
from .judgement import Judgement
from .referee import Referee, accepted_input
from .results import read_results, write_results
from .tools import Tool, require_distinct

DEFAULT_SECONDS = 60.0
OURS = "crownproof"

Referees = Callable[[Instance], Referee]


@dataclass
class _Question:
    instance: Instance
    answers: dict[str, Answer]
    judged: dict[str, Judgement] = field(default_factory=dict)
    known: Settlement = field(default_factory=lambda: Settlement(None))

    def verdicts(self) -> list[str]:
        return [answer.verdict for answer in self.answers.values() if answer.verdict in ("sat", "unsat")]


def diff(
    instances: File, *, tools: Sequence[Tool] = (), results: Mapping[str, File] | None = None,
    out: File | None = None, timeout: float | None = None, settle_timeout: float | None = None,
    settle_all: bool = False, on_progress: Callable[[str], None] | None = None,
) -> Comparison:  # fmt: skip
    """Run `tools` on a list of instances, read the named `results`, and judge each answer.

    An instance is settled unless two or more tools agree on it and nothing speaks against them; with
    `settle_all`, those are settled too. `timeout` replaces the list's, and `settle_timeout` replaces both
    for our own search. `out` keeps the certificates as a bundle, and the answers of `tools` under answers/.
    """
    names, report = [*(tool.name for tool in tools), *(results or {})], on_progress or (lambda _: None)
    if not names:
        raise InputError("there is nothing to compare: give a tool to run, or results to read")
    if not all(seconds is None or seconds > 0 for seconds in (timeout, settle_timeout)):
        raise ValueError("a timeout must be a positive number of seconds")
    require_distinct(names)
    listed = [replace(i, timeout=timeout or i.timeout or DEFAULT_SECONDS) for i in read_instances(instances)]
    if several := [each for each in listed if len(each.models) > 1]:
        raise InputError(
            f"{instances}: row {several[0].row} has several models, and a tool is given only one"
        )
    read = {n: read_results(Path(p), listed, Path(instances).parent) for n, p in (results or {}).items()}
    referee: Referees = lru_cache(1)(lambda instance: Referee(instance.network, instance.query))
    with _folder(out) as folder:
        answers = {tool.name: _run(tool, listed, folder, report) for tool in tools} | read
        absent = Answer("unknown", note="its results do not list this instance")
        questions = [_Question(i, {n: answers[n].get(i.name, absent) for n in names}) for i in listed]
        for number, question in enumerate(questions, 1):
            report(f"counterexamples: {number} of {len(listed)}")
            _judge(question, referee)
        wanted = [question for question in questions if _needs_search(question, settle_all)]
        _search(wanted, folder, settle_timeout, referee, report)
        cases = tuple(_case(question, folder, referee) for question in questions)
    if out is None:  # the certificates were checked, and are gone
        cases = tuple(replace(case, settlement=replace(case.settlement, certificate=None)) for case in cases)
    return Comparison(tuple(names), cases)


@contextmanager
def _folder(out: File | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="crownproof-") as scratch:
        with open_bundle(out or scratch):  # fail before any tool has spent its time
            pass
        yield Path(out or scratch)


def _run(
    tool: Tool, listed: list[Instance], folder: Path, report: Callable[[str], None]
) -> dict[str, Answer]:
    answers: list[tuple[Instance, Answer]] = []
    try:
        for each in listed:
            report(f"{tool.name}: {len(answers) + 1} of {len(listed)}")
            try:
                answers.append((each, tool.run(each.network, each.query, each.timeout or DEFAULT_SECONDS)))
            except InputError as error:
                answers.append((each, Answer("error", note=str(error))))
    finally:
        if answers:
            write_results(folder / "answers" / _file_part(tool.name), answers)
    return {each.name: answer for each, answer in answers}


def _judge(question: _Question, referees: Referees) -> None:
    try:
        for tool, answer in question.answers.items():
            if answer.witness is not None:
                question.judged[tool] = judged = referees(question.instance).judge(answer.witness)
                if reading := accepted_input(judged):
                    _offer(question, Settlement("sat", source=tool, counterexample=reading), referees)
    except InputError as error:
        question.known = question.known if question.known.verdict else Settlement(None, str(error))


def _offer(question: _Question, new: Settlement, referees: Referees) -> None:
    """Keep the first counterexample, unless a later one holds in floating point too."""
    if question.known.firm or new.counterexample is None:
        return
    referee, inputs = referees(question.instance), new.counterexample.inputs
    new = replace(new, type=referee.execution.type.name)
    if firm := referee.firm(inputs):
        certificate = new.certificate if firm.inputs == inputs else None
        question.known = replace(new, counterexample=firm, firm=True, certificate=certificate)
    elif question.known.verdict is None:
        question.known = new


def _needs_search(question: _Question, settle_all: bool) -> bool:
    known, verdicts = question.known, question.verdicts()
    if known.verdict or known.reason:
        return bool(known.verdict) and "unsat" in verdicts and not known.firm
    agreed = len(verdicts) > 1 and len(set(verdicts)) == 1 and not question.judged
    question.known = Settlement(None, AGREED if agreed else "no tool gave a verdict")
    return settle_all or bool(verdicts and not agreed)


def _search(
    questions: list[_Question], folder: Path, timeout: float | None, referees: Referees,
    report: Callable[[str], None],
) -> None:  # fmt: skip
    if not questions:
        return
    from ..campaign.running import run

    total = len(questions)
    entries = run(
        [replace(q.instance, timeout=timeout or q.instance.timeout) for q in questions], out=folder,
        on_progress=lambda tally: report(f"settled: {total - tally.counts['pending']} of {total}"),
    )  # fmt: skip
    for question, entry in zip(questions, entries.values(), strict=True):
        _adopt(question, entry, folder, referees)


def _adopt(question: _Question, entry: Entry, folder: Path, referees: Referees) -> None:
    if entry.arithmetic != "real":
        question.known = Settlement(
            None, f"the query is {entry.arithmetic}, and answers are judged over the reals"
        )
    elif entry.verdict == "sat":
        point = read_certificate(folder / str(entry.evidence)).point
        try:
            reading = referees(question.instance).checked(point.exact().rationals() if point else [])[0]
            _offer(question, Settlement("sat", "", entry.evidence, OURS, reading), referees)
        except InputError as error:
            question.known = Settlement(None, str(error))
    elif entry.verdict == "unsat":
        if question.known.verdict:
            raise RuntimeError(f"the checker has accepted both sat and unsat for {entry.name}")
        question.known = Settlement("unsat", "", entry.evidence, OURS)
    elif question.known.verdict is None:
        question.known = Settlement(None, f"{OURS}: {entry.reason or entry.verdict}")


def _case(question: _Question, folder: Path, referees: Referees) -> Case:
    instance, known = question.instance, question.known
    if known.counterexample and not known.certificate:
        stems = (Path(file_name(path.name)).stem[:80] for path in (instance.network, instance.query))
        with tempfile.TemporaryDirectory(prefix="crownproof-") as scratch:
            draft = Path(scratch, _file_part(f"{'_'.join(stems)}.from-{str(known.source)[:40]}.json"))
            referees(instance).certify(known.counterexample, draft)
            entry = add_to_bundle(
                folder, draft, network=instance.network, query=instance.query,
                requirement=instance.requirement, text=instance.text,
            )  # fmt: skip
        known = replace(known, certificate=entry.evidence)
    findings = (classify(n, answer, question.judged.get(n), known) for n, answer in question.answers.items())
    return Case(instance, known, tuple(findings))


def _file_part(name: str) -> str:
    """Distinct names stay distinct, and none leaves its folder."""
    return re.sub(r"^\.|[^A-Za-z0-9_.+-]", lambda letter: f"%{ord(letter[0]):02X}", name)
