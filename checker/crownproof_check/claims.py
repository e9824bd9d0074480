"""What a document can claim."""

PROVED = ("unsat", "sat")
STATISTICAL = ("conformal", "trajectory", "plan", "scenario", "validation", "smoothing", "combination")
