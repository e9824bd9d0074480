"""A comparison as a table, as JSON and as JUnit XML. Names and tools' words stay text in each."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..display import escaped, fraction
from .findings import AGREED, OUTCOMES, Case, Comparison, Finding, Outcome

ERRORS_SHOWN = 5  # of each tool


def as_text(comparison: Comparison) -> str:
    """The counts, then each answer that needs a look, gravest first."""
    counts = [f"{n} {each}" for each in OUTCOMES if (n := comparison.count(each)) or each == "wrong"]
    totals = [[tool, *(str(comparison.count(each, tool)) for each in OUTCOMES)] for tool in comparison.tools]
    lines = [", ".join(counts), "", *_aligned([["tool", *OUTCOMES], *totals])]
    notable, errors = [], Counter[str]()
    for case in comparison.cases:
        for each in case.findings:
            errors[each.tool] += each.said == "error"
            if errors[each.tool] <= ERRORS_SHOWN if each.said == "error" else _notable(each):
                notable.append((case, each))
    notable.sort(key=lambda pair: OUTCOMES.index(pair[1].outcome))
    rows = [
        [each.outcome, each.tool, each.said, case.settlement.verdict or "-", case.instance.name]
        for case, each in notable
    ]
    heading, *found = _aligned([["finding", "tool", "said", "certified", "instance"], *rows])
    lines += ["", heading] * bool(found)
    for line, (_, each) in zip(found, notable, strict=True):
        lines += [line, f"    {escaped(each.detail)}"]
    if more := sum(max(0, count - ERRORS_SHOWN) for count in errors.values()):
        lines += ["", f"--json lists {more} more error(s)."]
    if agreed := sum(case.settlement.reason == AGREED for case in comparison.cases):
        lines += ["", f"The tools agree on {agreed} unsettled instance(s); --all settles those too."]
    return "\n".join(lines)


def as_json(comparison: Comparison) -> str:
    totals = {tool: {each: comparison.count(each, tool) for each in OUTCOMES} for tool in comparison.tools}
    instances = [
        {
            "name": case.instance.name,
            "row": case.instance.row,
            "network": str(case.instance.network),
            "query": str(case.instance.query),
            **{
                key: getattr(case.settlement, key) or None
                for key in ("verdict", "reason", "certificate", "source")
            },
            "answers": [
                vars(each) | {"counterexample": each.counterexample and each.counterexample.summary()}
                for each in case.findings
            ],
        }
        for case in comparison.cases
    ]
    return json.dumps(
        {"wrong": comparison.count("wrong"), "tools": totals, "instances": instances}, default=fraction
    )


def as_junit(comparison: Comparison, failing: Collection[Outcome]) -> bytes:
    """A suite for each tool. An answer that is neither right nor `failing` is skipped."""
    root = Element("testsuites", name="crownproof diff")
    for place, tool in enumerate(comparison.tools):
        suite = SubElement(root, "testsuite", name=escaped(tool))
        for case in comparison.cases:
            _test_case(suite, case, case.findings[place], failing)
    for part in (root, *root):
        for key, tag in (
            ("tests", "testcase"),
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped",) * 2,
        ):
            part.set(key, str(len(list(part.iter(tag)))))
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _test_case(suite: Element, case: Case, finding: Finding, failing: Collection[Outcome]) -> None:
    test = SubElement(suite, "testcase", classname=escaped(finding.tool), name=escaped(case.instance.name))
    if finding.seconds is not None:
        test.set("time", f"{finding.seconds:.3f}")
    message = escaped(f"{finding.outcome}: it said {finding.said}; {finding.detail}".removesuffix("; "))
    if finding.outcome in failing:
        failure = SubElement(test, "failure", type=finding.outcome, message=message)
        failure.text = "\n".join(map(escaped, str(finding.counterexample or message).split("\n")))
    elif finding.outcome != "right":
        SubElement(test, "skipped", message=message)


def _notable(finding: Finding) -> bool:
    return finding.outcome not in ("right", "no answer") and finding.detail != AGREED


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [list(map(escaped, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
