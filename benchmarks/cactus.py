"""Plots how many instances each tool solves within a given time."""

import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from report import families, tools_of
from results import Run

COLUMNS = 4
STYLES = ["-", "--", ":", "-."]


def draw(runs: Sequence[Run], path: Path) -> None:
    """One panel for each family, and one for all. The file's suffix sets its format."""
    timed = [run for run in runs if run.row >= 0]
    panels, tools = list(families(timed)), tools_of(timed)
    columns, rows = min(len(panels), COLUMNS), math.ceil(len(panels) / COLUMNS)
    figure = Figure(figsize=(max(2.8 * columns, 5), 2.5 * rows + 0.8), layout="constrained")
    fastest, lines = min(run.seconds for run in timed), {}
    for number, (family, group) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        _panel(axes, family, group, tools, fastest)
        lines |= {line.get_label(): line for line in axes.lines}
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=len(tools), frameon=False)
    figure.supxlabel("Seconds for the whole process", fontsize="medium")
    figure.supylabel("Instances solved", fontsize="medium")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cactus"}):  # small, and repeatable
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def _panel(axes: Axes, family: str, runs: Sequence[Run], tools: Sequence[str], fastest: float) -> None:
    """A tool that was not run on all of the panel's families is left out."""
    for number, tool in enumerate(tools):
        own = [run for run in runs if run.tool == tool]
        if {run.family for run in own} == {run.family for run in runs}:
            times = sorted(run.seconds for run in own if run.solved)
            axes.step(
                [0.8 * fastest, *times, max(run.timeout for run in own)],
                [*range(len(times) + 1), len(times)],
                where="post", label=tool, color=f"C{number}", linestyle=STYLES[number % len(STYLES)],
            )  # fmt: skip
    count = len({(run.family, run.row) for run in runs})
    axes.set(xscale="log", ylim=(0, 1.05 * count), xmargin=0)
    axes.set_title(f"{family} ({count})", fontsize="medium")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
