"""What a document can claim."""

ARITHMETICS = ("real", "float32")
PROVED = ("unsat", "sat", "bounds")
STATISTICAL = ("conformal", "trajectory", "plan", "scenario", "validation", "smoothing", "combination")
