"""Turns runs into Markdown tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import geometric_mean, median

from results import OURS, Run

HARD_SECONDS = 5  # start-up is left out only on instances that take the peer longer than this without it
FLOOR_SECONDS = 0.1  # a time less its start-up is mostly noise below this
LONG_SEARCH_SECONDS = 1

Row = Sequence[object]
StartUps = dict[tuple[str, str], float]  # by family and tool


def markdown(runs: Sequence[Run]) -> str:
    timed = [run for run in runs if run.row >= 0]
    start_ups = _start_ups(runs)
    sections = [_tools(timed, start_ups)]
    sections += [_against(peer, timed, start_ups) for peer in tools_of(timed) if peer != OURS]
    sections += [_checks(timed), _sizes(timed), _faults(timed)]
    return "\n\n".join(filter(None, sections))


def tools_of(runs: Iterable[Run]) -> list[str]:
    return sorted({run.tool for run in runs}, key=lambda tool: (tool != OURS, tool))


def families(runs: Sequence[Run]) -> Iterator[tuple[str, list[Run]]]:
    """The runs of each family, then all of them if there are several families."""
    names = dict.fromkeys(run.family for run in runs)
    for name in names:
        yield name, [run for run in runs if run.family == name]
    if len(names) > 1:
        yield "all", list(runs)


def _start_ups(runs: Iterable[Run]) -> StartUps:
    times = defaultdict(list)
    for run in runs:
        if run.row < 0 and run.solved:
            times[run.family, run.tool].append(run.seconds)
    return {key: median(seconds) for key, seconds in times.items()}


def _tools(runs: Sequence[Run], start_ups: StartUps) -> str:
    rows = []
    for family, group in families(runs):
        for tool in tools_of(group):
            own = [run for run in group if run.tool == tool]
            verdicts = [run.verdict for run in own if run.solved]
            start_up = start_ups.get((family, tool))
            rows.append([
                family, tool, f"{len(verdicts)} of {len(own)}",
                verdicts.count("unsat"), verdicts.count("sat"), sum(run.wrong for run in own),
                " or ".join(f"{limit:g}" for limit in sorted({run.timeout for run in own})) + " s",
                f"{sum(run.charged for run in own):,.1f} s",
                f"{start_up:.2f} s" if start_up else "",
                f"{max(run.megabytes for run in own):,.0f} MB",
            ])  # fmt: skip
    return _section(
        "Solved",
        "Times are for the whole process, crownproof's check included. The total counts an unsolved instance"
        " at the limit. A wrong verdict is one against the published one. Start-up is the tool's median time"
        " on a network of two neurons. Memory is the peak sum over its processes.",
        ["Family", "Tool", "Solved", "`unsat`", "`sat`", "Wrong", "Limit", "Total", "Start-up", "Memory"],
        rows,
    )


def _against(peer: str, runs: Sequence[Run], start_ups: StartUps) -> str:
    def net(run: Run) -> float:
        return max(run.charged - start_ups[run.family, run.tool], FLOOR_SECONDS)

    def is_hard(ours: Run, theirs: Run) -> bool:
        measured = all((run.family, run.tool) in start_ups for run in (ours, theirs))
        return measured and net(theirs) > HARD_SECONDS

    our_runs = {(run.family, run.row): run for run in runs if run.tool == OURS}
    rows = []
    for family, group in families([r for r in runs if r.tool == peer and (r.family, r.row) in our_runs]):
        pairs = [(our_runs[theirs.family, theirs.row], theirs) for theirs in group]
        pairs = [(ours.within(theirs.timeout), theirs.within(ours.timeout)) for ours, theirs in pairs]
        both = [(ours, theirs) for ours, theirs in pairs if ours.solved and theirs.solved]
        rows.append([
            family,
            f"{sum(ours.solved for ours, _ in pairs)} : {sum(theirs.solved for _, theirs in pairs)}",
            *(_mean([theirs.charged / ours.charged for ours, theirs in some]) for some in (both, pairs)),
            *(
                _mean([net(theirs) / net(ours) for ours, theirs in some if is_hard(ours, theirs)])
                for some in (both, pairs)
            ),
        ])  # fmt: skip
    return _section(
        f"Against {peer}",
        f"Geometric means of {peer}'s time over crownproof's, so above 1 is faster, with the number of"
        ' instances in brackets. "All" counts an unsolved instance at the limit, the lower of the two if they'
        f' differ. "Hard" takes the start-up off both times, down to {FLOOR_SECONDS} s at the least, and'
        f" keeps the instances on which {peer} then needs over {HARD_SECONDS} s.",
        ["Family", f"Solved, crownproof : {peer}", "Both solve", "All", "Hard, both solve", "Hard, all"],
        rows,
    )


def _checks(runs: Sequence[Run]) -> str:
    rows = []
    for family, group in families([run for run in runs if run.proof]):
        for splits_inputs, kind in ((True, "inputs"), (False, "neurons or none")):
            proofs = [run.proof for run in group if run.proof and run.proof.splits_inputs == splits_inputs]
            long = [proof for proof in proofs if proof.search_seconds > LONG_SEARCH_SECONDS]
            ratios = [max(proof.check_seconds, 0.001) / proof.search_seconds for proof in long]
            if proofs:
                rows.append([
                    family, kind, len(proofs),
                    f"{sum(proof.search_seconds for proof in proofs):,.1f} s",
                    f"{sum(proof.check_seconds for proof in proofs):,.1f} s",
                    _mean(ratios), f"{max(ratios):.2f}" if ratios else "",
                ])  # fmt: skip
    return _section(
        "Search and check",
        "Totals over crownproof's `unsat` answers, with start-up left out of the search. The ratio is a"
        f" geometric mean over the searches that took more than {LONG_SEARCH_SECONDS} s.",
        ["Family", "Splits", "Proofs", "Search", "Check", "Check over search", "Worst"],
        rows,
    )


def _sizes(runs: Sequence[Run]) -> str:
    rows = []
    for family, group in families([run for run in runs if run.proof]):
        sizes = [run.proof.gzipped_bytes for run in group if run.proof]
        leaves = [max(run.proof.steps.get("leaf", 0), 1) for run in group if run.proof]
        rows.append([
            family, len(sizes), f"{sum(leaves):,}",
            f"{median(sizes) / 1e3:,.1f} kB", f"{max(sizes) / 1e3:,.1f} kB",
            f"{sum(sizes) / sum(leaves):,.0f} B",
            f"{median(size / count for size, count in zip(sizes, leaves, strict=True)):,.0f} B",
        ])  # fmt: skip
    return _section(
        "Proof size",
        "Whole `unsat` certificates, lemmas included, after `gzip -6`.",
        ["Family", "Proofs", "Leaves", "Median", "Largest", "A leaf, pooled", "A leaf, median"],
        rows,
    )


def _faults(runs: Sequence[Run]) -> str:
    verdicts = defaultdict(set)
    for run in runs:
        verdicts[run.family, run.row].add(run.verdict)
    rows = []
    for run in runs:
        faults = {
            "against the published verdict": run.wrong,
            "against another tool": run.answered and {"sat", "unsat"} <= verdicts[run.family, run.row],
            run.note.replace("|", r"\|") or "no answer": run.verdict == "error",
            f"{run.refusals} certificate(s) refused": run.refusals,
        }
        if found := "; ".join(fault for fault, holds in faults.items() if holds):
            rows.append([run.family, run.onnx, run.vnnlib, run.tool, run.verdict, found])
    head = ["Family", "Model", "Query", "Tool", "Verdict", "Fault"]
    return (
        _section("Faults", "Wrong or conflicting verdicts, errors and refused certificates.", head, rows)
        or "No verdict was wrong or in conflict, no run ended in an error, and no certificate was refused."
    )


def _mean(ratios: Sequence[float]) -> str:
    return f"{geometric_mean(ratios):.2f} ({len(ratios)})" if ratios else ""


def _section(title: str, legend: str, head: Row, rows: Sequence[Row]) -> str:
    if not rows:
        return ""
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (head, *rows)]
    return "\n".join([f"## {title}", "", legend, "", lines[0], "|---" * len(head) + "|", *lines[1:]])
