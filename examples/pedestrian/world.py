"""Simulated walkers, a predictor and a planner, in metres. None of them needs to be trusted."""

from itertools import product

import numpy as np

SEEN, STEPS, TICK = 4, 14, 0.5  # positions seen at the start; steps to plan; seconds in a step
START, GOAL, STRIDE = np.array([0.0, 0.0]), np.array([8.0, 0.0]), 0.75  # the robot's longest step
CLEARANCE = 0.6

# A manoeuvre holds one velocity or waits for some steps, and then heads for the goal.
_ANGLES, _SPEEDS, _HOLDS = np.transpose(
    [*product(np.radians(range(-180, 180, 12)), [0.5, 1], [1, 2, 4, 6]), *product([0], [0], range(STEPS))]
)
_MOVES = STRIDE * _SPEEDS[:, None] * np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def length(vectors):
    return np.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)


def walkers(rng, count):
    """Positions (walker, time, coordinate) of people who cross the robot's way, drifting and swaying."""
    drift = rng.normal(0, 0.045, (count, SEEN + STEPS, 2)).cumsum(axis=1)
    velocity = rng.normal([0, 1], 0.1, (count, 1, 2)) + drift
    sway = rng.normal(0, 0.03, drift.shape)
    return rng.normal([4, -4.8], 0.3, (count, 1, 2)) + TICK * velocity.cumsum(axis=1) + sway


class Predictor:
    """Least squares from the last few positions to the next STEPS, in each coordinate."""

    def __init__(self, tracks):
        rows = (tracks - tracks[:, SEEN - 1 : SEEN]).transpose(0, 2, 1).reshape(-1, SEEN + STEPS)
        self.weights = np.linalg.lstsq(rows[:, : SEEN - 1], rows[:, SEEN:])[0]

    def __call__(self, tracks, step):
        """The forecast of the remaining steps. It reads only what has been seen after `step` steps."""
        seen = tracks[..., step : step + SEEN, :]
        now = seen[..., -1:, :]
        return now + self.weights.T[: STEPS - step] @ (seen[..., :-1, :] - now)


def best_path(start, forecast, radii):
    """The quickest manoeuvre that keeps CLEARANCE + radius from the forecast, or else the nearest miss."""
    steps = np.arange(1, len(forecast) + 1)
    held = np.minimum(steps, _HOLDS[:, None])
    onward = GOAL - (start + _MOVES * _HOLDS[:, None])
    left = length(onward)[:, None]
    share = np.minimum(STRIDE * (steps - held) / np.maximum(left, 1e-9), 1)
    paths = start + held[..., None] * _MOVES[:, None] + share[..., None] * onward[:, None]
    shortfall = np.maximum(CLEARANCE + radii + 1e-9 - length(paths - forecast), 0)  # 1e-9 covers rounding
    order = np.lexsort([length(paths - GOAL).sum(axis=1), shortfall.max(axis=1), shortfall[:, 0] > 0])
    return paths[order[0]]


def arrival(paths):
    """Seconds until the robot is within a stride of the goal, going straight on after the last step."""
    left = length(paths - GOAL)
    return TICK * ((left > STRIDE).sum(axis=-1) + np.maximum(left[..., -1] / STRIDE, 1))
