"""Makes a bundle of the other examples' evidence, and its report: python examples/report.py [FOLDER]"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from pedestrian import world

import crownproof

HERE = Path(__file__).parent
FOLDER = Path(sys.argv[1] if sys.argv[1:] else "build/report")
BUNDLE = FOLDER / "examples"
REQUIREMENTS = {
    "TEMP-1": "The corrected temperature never exceeds 60 degrees.",
    "TEMP-2": "With its error, the temperature stays within 60 degrees in 90% of cases.",
    "READ-1": "A 0 is still read as 0 when each pixel moves by 1.5 grey levels.",
    "READ-2": "A 0 is still read as 0 when each pixel moves by 2 grey levels.",
    "READ-3": "The smoothed classifier reads a 0 within a distance of 7 grey levels.",
    "PATH-1": "The robot keeps 0.6 m from a pedestrian in 95% of encounters.",
}


def add(requirement, evidence, **files):
    crownproof.add_to_bundle(
        BUNDLE, evidence, requirement=requirement, text=REQUIREMENTS[requirement], **files
    )


def verify(model, query):
    files = {"network": HERE / model, "query": HERE / query}
    proof = scratch / f"{files['query'].stem}.json"
    crownproof.verify(files["query"], network=files["network"], proof=proof)
    return proof, files


def prove(requirement, model, query):
    proof, files = verify(model, query)
    add(requirement, proof, **files)


def record(requirement, name, claim, **files):
    add(requirement, scratch / name, data=claim.save(scratch / name), **files)


with tempfile.TemporaryDirectory() as folder:
    scratch = Path(folder)
    prove("TEMP-1", "thermal/correction.onnx", "thermal/over_limit.vnnlib")
    correction, files = verify("thermal/correction.onnx", "thermal/correction_bound.vnnlib")
    error = crownproof.conformal(HERE / "thermal/calibration.csv", alpha="0.1")
    decision = crownproof.combine([correction, error], nominal="59.46", at_most=60, budget="0.1", **files)
    record("TEMP-2", "decision.json", decision, **files)

    prove("READ-1", "digits/model.onnx", "digits/robust.vnnlib")
    prove("READ-2", "digits/model.onnx", "digits/fragile.vnnlib")
    model = HERE / "digits/model.onnx"
    votes = crownproof.certify(model, HERE / "digits/zero.csv", sigma=3, samples=10_000, seed="example")
    record("READ-3", "zero.json", votes, network=model)

    rng = np.random.default_rng(0)
    predict, tracks = world.Predictor(world.walkers(rng, 1000)), world.walkers(rng, 2000)
    tube = crownproof.trajectory(
        {"prediction": predict(tracks, 0), "label": tracks[:, world.SEEN :]}, alpha="0.05"
    )
    forecast = predict(world.walkers(rng, 1)[0], 0)
    path = world.best_path(world.START, forecast, np.array(tube.radii))
    plan = crownproof.plan({"position": path, "forecast": forecast}, tube=tube, clearance=world.CLEARANCE)
    record("PATH-1", "crossing.json", plan)

found = crownproof.report(BUNDLE, out=FOLDER / "report.html", csv=FOLDER / "report.csv")
print(found.verdict, *(f"{each.name} {each.verdict}" for each in found.requirements), sep="\n")
print(f"The report is {FOLDER / 'report.html'}.")
