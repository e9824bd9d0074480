"""What another verifier said about an instance."""

import re
from dataclasses import dataclass
from typing import Literal

Said = Literal["sat", "unsat", "unknown", "timed-out", "error"]

WORDS: dict[str, Said] = {
    "sat": "sat", "violated": "sat", "unsat": "unsat", "holds": "unsat", "unknown": "unknown",
    "timeout": "timed-out", "timed-out": "timed-out", "timed_out": "timed-out", "timed out": "timed-out",
    "run_instance_timeout": "timed-out", "error": "error",
}  # fmt: skip
# What the competition's harness writes when a tool fails.
FAILURES = re.compile(r"error.*|prepare_instance_.*|run_single_instance_error|no_result_in_file")
VERDICT_LINE = re.compile(
    rf"^[ \t]*(?:result[ \t]*:[ \t]*)?({'|'.join(WORDS)})[ \t\r]*(?:$|(?=\(\s*\())", re.I | re.M
)


@dataclass(frozen=True)
class Answer:
    """Nothing here is checked."""

    verdict: Said
    witness: str | None = None  # the text that followed `sat`
    seconds: float | None = None
    note: str = ""


def uncoloured(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def verdict_of(word: str) -> Said | None:
    word = uncoloured(word).strip().lower()
    return WORDS.get(word, "error" if FAILURES.fullmatch(word) else None)


def from_result_file(text: str) -> Answer:
    """The competition's layout: a verdict, and after `sat` the counterexample."""
    text = uncoloured(text)
    if not (first := re.match(r"\s*(?:result\s*:\s*)?(timed out|[^\s(]+|\()", text, re.I)):
        return Answer("error", note="it wrote no result")
    if (verdict := verdict_of(first[1])) is None:
        return Answer("unknown", note=f"its result starts with {first[1][:40]!r}, which is not a verdict")
    return _answer(verdict, text[first.end() :])


def from_output(text: str) -> Answer:
    """Standard output, in which a verdict has a line to itself among other messages."""
    text = uncoloured(text)
    lines = list(VERDICT_LINE.finditer(text))
    if not lines:
        return Answer("error", note="it printed no verdict")
    decided = [line for line in lines if verdict_of(line[1]) in ("sat", "unsat")]
    if len({verdict_of(line[1]) for line in decided}) > 1:
        return Answer("error", note="it printed both sat and unsat")
    line = decided[0] if decided else lines[-1]
    return _answer(WORDS[line[1].lower()], text[line.end() :])


def _answer(verdict: Said, rest: str) -> Answer:
    return Answer(verdict, (rest.strip() or None) if verdict == "sat" else None)
