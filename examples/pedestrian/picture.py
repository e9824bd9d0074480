"""Draws one encounter, with a panel for each planner."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from world import CLEARANCE, GOAL, SEEN, START, TICK, arrival, length

ROBOT, WALKER, REGION = "#1f5fa8", "#222222", "#e08a1e"


def draw(file, track, panels):
    figure = Figure(figsize=(9, 5.2), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), sharey=True), panels, strict=True):
        _panel(axes, track, *panel)
    figure.axes[0].set_ylabel("metres")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(file, dpi=100)


def _panel(axes, track, name, path, forecast, radii):
    axes.plot(*np.vstack([START, path]).T, ".-", color=ROBOT, label=f"robot, every {TICK} s")
    axes.plot(*track[SEEN - 1 :].T, ".-", color=WALKER, linewidth=1, markersize=4, label="pedestrian")
    for centre, radius in zip(forecast, radii, strict=True):
        region = axes.add_patch(Circle(centre, radius, facecolor=(REGION, 0.07), edgecolor=(REGION, 0.5)))
    region.set_label("region at each step")

    step = np.argmin(length(path - forecast) - radii)
    axes.add_patch(Circle(forecast[step], radii[step], facecolor=(REGION, 0.6), edgecolor=REGION, zorder=1.5))
    style = {"facecolor": (ROBOT, 0.2), "edgecolor": ROBOT, "label": "clearance at the tightest step"}
    axes.add_patch(Circle(path[step], CLEARANCE, zorder=1.5, **style))
    for point, colour, place in ((path[step], ROBOT, (0.8, -3)), (track[SEEN + step], WALKER, (6.4, 0.9))):
        line = {"arrowstyle": "-", "color": colour, "linewidth": 0.6}
        axes.plot(*point, "o", color=colour)
        axes.annotate(f"at {TICK * (step + 1)} s", point, place, ha="center", color=colour, arrowprops=line)
    for point, text in ((START, "start"), (GOAL, "goal")):
        axes.plot(*point, "s", color=ROBOT)
        axes.annotate(text, point, (0, 8), textcoords="offset points", ha="center", color=ROBOT)
    axes.set(xlim=(-0.8, 8.8), ylim=(-3.5, 5.5), aspect="equal", xlabel="metres")
    axes.set_title(f"{name.capitalize()}: arrives in {arrival(path):.1f} s")
    axes.spines[["top", "right"]].set_visible(False)
