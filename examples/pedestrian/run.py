"""A robot plans a path past a pedestrian: python examples/pedestrian/run.py [FOLDER]

After Lindemann, Cleaveland, Shim and Pappas (2023). Open loop, the robot plans once, around regions for 1 to
14 steps ahead. With a receding horizon it plans again after each step, so the path that it takes needs only
the regions for one step ahead. Either way, the 14 regions share alpha by a union bound.
"""

import shlex
import sys
from pathlib import Path

import numpy as np
from picture import draw
from world import CLEARANCE, SEEN, START, STEPS, Predictor, arrival, best_path, length, walkers

import crownproof

ALPHA, FRESH = "0.05", 1000
FOLDER = Path(sys.argv[1] if sys.argv[1:] else "build/pedestrian")

rng = np.random.default_rng(0)
predict, calibration, fresh = Predictor(walkers(rng, 1000)), walkers(rng, 2000), walkers(rng, FRESH)


def from_the_start(tracks):
    return predict(tracks, 0)


def one_step_ahead(tracks):
    return np.stack([predict(tracks, step)[:, 0] for step in range(STEPS)], axis=1)


far, near = (
    crownproof.trajectory({"prediction": forecast(calibration), "label": calibration[:, SEEN:]}, alpha=ALPHA)
    for forecast in (from_the_start, one_step_ahead)
)


def open_loop(track, radii=far.radii):
    return best_path(START, predict(track, 0), np.array(radii))


def receding(track):
    """Only the next step is taken, and needs its region. The wider ones after it keep a way open."""
    path = [START]
    for step in range(STEPS):
        radii = np.array([near.radii[step], *far.radii[1 : STEPS - step]])
        path.append(best_path(path[-1], predict(track, step), radii)[0])
    return np.array(path[1:])


def report(name, paths, forecasts, tube):
    passes = (length(paths - forecasts) >= CLEARANCE + np.array(tube.radii)).all(axis=1)
    strays = (length(fresh[:, SEEN:] - forecasts) > tube.radii).any(axis=1)
    collides = (length(fresh[:, SEEN:] - paths) < CLEARANCE).any(axis=1)
    counts = f"{passes.sum():11} {strays.sum():14} {collides.sum():10}"
    print(f"{name:16} {max(tube.radii):11.2f} m {counts} {arrival(paths).mean():10.1f} s")


print(f"On {FRESH} fresh walkers, at alpha {ALPHA}. A collision is a step nearer than {CLEARANCE} m.\n")
print("planner          widest region plan passes walker outside collisions mean arrival")
report("ignores regions", np.array([open_loop(track, 0) for track in fresh]), from_the_start(fresh), far)
claims, panels = {}, []
for name, planner, forecast, tube in (
    ("open loop", open_loop, from_the_start, far),
    ("receding horizon", receding, one_step_ahead, near),
):
    paths, forecasts = np.array([planner(track) for track in fresh]), forecast(fresh)
    report(name, paths, forecasts, tube)
    # The first walker's encounter is recorded and drawn.
    plan = crownproof.plan({"position": paths[0], "forecast": forecasts[0]}, tube=tube, clearance=CLEARANCE)
    claims |= {f"{name} regions": tube, f"{name} plan": plan}
    panels.append((name, paths[0], forecasts[0], tube.radii))

FOLDER.mkdir(parents=True, exist_ok=True)
draw(FOLDER / "paths.png", fresh[0], panels)
print("", *plan.receipt.guarantees, f"\nThe plot is {FOLDER / 'paths.png'}. Check the records:", sep="\n")
for name, claim in claims.items():
    record = FOLDER / f"{name.replace(' ', '_')}.json"
    data = [word for file in claim.save(record) for word in ("--data", str(file))]
    print("crownproof-check", shlex.join([str(record), *data]))
