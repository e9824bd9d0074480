"""Records of section 8. The votes of those that are replayed come from the naive checker."""

from fractions import Fraction

from naive_statistics import REALS, Model, at_most, count_votes

from .inputs import FOLDER, digest, model
from .notation import FAINT, TINY, around, bad, document, good

INPUTS = {"input": "0.3 -0.1 0.2", "image": "0.5 -0.25 0.125 0", "cube.npy": "0.5 -0.25 0.125 0"}
ABSTAIN = {"kind": "predict", "abstains": True}
PREDICT = {"kind": "predict", "abstains": False}


def certify(selection=(10, 0), probability="0.933254", radius="0.75"):
    return {"kind": "certify", "selection": selection, "probability": probability, "radius": radius}


def smoothing(votes=(100, 0), procedure=None, table="input", **fields):
    stated = {
        "sigma": "0.5",
        "alpha": "0.001",
        "seed": "seed",
        "votes": votes,
        "procedure": procedure or certify(),
    }
    return document("smoothing", {"data": digest(table)} | stated | fields)


def replayed(names=("classifier",), table="input", seed="seed", procedure=None, **stated):
    models, x = [Model(FOLDER / f"{name}.onnx") for name in names], [*map(Fraction, INPUTS[table].split())]
    selection, votes = (
        count_votes(models, x, Fraction(1, 2), stage, seed, n)
        for stage, n in [("selection", 16), ("votes", 64)]
    )
    procedure = procedure or certify(selection, **{"probability": ..., "radius": ...} | stated)
    return smoothing(votes, procedure, table, models=[*map(model, names)], seed=seed)


def moved(counts):
    """One vote for the first class goes to the second."""
    return [counts[0] - 1, counts[1] + 1, *counts[2:]]


# fmt: off
def counts():
    below, above = around(REALS.sqrt(2) * REALS.erfinv(2 * REALS.mpf("0.933254") - 1) / 2)
    edge, even = at_most(3, 20, Fraction(2, 5)), 2 * at_most(2, 14, Fraction(1, 2))
    mixed = certify([1, 5, 0], "0.6", "0.1")
    for name, why, record in [
        ("certify", "No models are named.", smoothing()),
        ("radius-rounded-down", "The radius has 60 digits.", smoothing(procedure=certify(radius=below))),
        ("probability-equal", "The tail is exactly alpha.", smoothing([1, 17, 2], mixed, alpha=edge)),
        ("selection-tie", "The first class with most votes.", smoothing([0, 100, 0], certify([1, 4, 4]))),
        ("certify-abstains", "With no radius, the probability is not read.",
         smoothing([5, 5], certify(radius=None))),
        ("one-vote", "The least sums.", smoothing([0, 1], certify([1, 0], ..., ...))),
        ("most-votes", "The largest sums.", smoothing([10**7, 0], certify([5 * 10**6] * 2, ..., ...))),
        ("predict-equal", "The tail is exactly alpha / 2.", smoothing([1, 12, 2], PREDICT, alpha=even)),
        ("predict-unanimous", "The second count is 0.", smoothing([11, 0], PREDICT)),
        ("predict-abstains", "A tie.", smoothing([5, 5], ABSTAIN)),
        ("predict-abstains-needlessly", "An abstention claims nothing.", smoothing(procedure=ABSTAIN)),
    ]:
        yield good(f"conditional-{name}", why, record)
    for name, why, record in [
        ("smoothing.radius-rounded-up", "Rounded up in the 60th digit.",
         smoothing(procedure=certify(radius=above))),
        ("smoothing.radius-without-sigma", "The radius for a sigma of 1.",
         smoothing(procedure=certify(radius="1.5"))),
        ("smoothing.radius-zero", "It says nothing.", smoothing(procedure=certify(radius="0"))),
        ("smoothing.radius-negative", "Its probability is below a half.",
         smoothing([5, 5], certify(probability="0.05", radius="-1"))),
        ("smoothing.radius-at-a-half", "A half gives no radius.",
         smoothing(procedure=certify(probability="0.5", radius=TINY))),
        ("smoothing.radius-no-probability", "The default is 0.",
         smoothing(procedure=certify(probability=...))),
        ("smoothing.probability-rounded-up", "The bound is 0.9332543.",
         smoothing(procedure=certify(probability="0.933255"))),
        ("smoothing.probability-faint", "The tail exceeds alpha by 10^-400.",
         smoothing([1, 17, 2], mixed, alpha=edge - FAINT)),
        ("smoothing.probability-one", "No number of votes shows it.",
         smoothing(procedure=certify(probability="1"))),
        ("smoothing.probability-other-class", "The selection chose the other class.", smoothing([0, 100])),
        ("smoothing.probability-selection-tie", "The second of two tied classes.",
         smoothing([0, 0, 100], certify([1, 4, 4]))),
        ("smoothing.test-faint", "The tail just exceeds alpha / 2.",
         smoothing([1, 12, 2], PREDICT, alpha=even - FAINT)),
        ("smoothing.test-one-sided", "The tail is below alpha, and above half of it.",
         smoothing([10, 0], PREDICT)),
        ("smoothing.test-tie", "The two largest counts are equal.", smoothing([50, 0, 50], PREDICT)),
        ("smoothing.shape-one-class", "There must be two.", smoothing([100], certify([10]))),
        ("smoothing.shape-predict-one-class", "There must be two.", smoothing([100], ABSTAIN)),
        ("smoothing.shape-long-selection", "3 classes and 2.", smoothing(procedure=certify([10, 0, 0]))),
        ("smoothing.shape-short-selection", "2 classes and 3.", smoothing([100, 0, 0])),
        ("smoothing.shape-no-votes", "The sum is 0.", smoothing([0, 0], ABSTAIN)),
        ("smoothing.shape-no-selection", "The sum is 0.", smoothing(procedure=certify([0, 0]))),
        ("smoothing.shape-too-many-votes", "The sum is 10^7 + 1.", smoothing([10**7, 1], ABSTAIN)),
        ("smoothing.shape-too-large-a-selection", "The sum is 10^7 + 1.",
         smoothing(procedure=certify([10**7, 1]))),
        ("positive-sigma-zero", "There is no noise.", smoothing(procedure=ABSTAIN, sigma="0")),
        ("positive-sigma-negative", "Any radius would hold.",
         smoothing(procedure=certify(radius="99"), sigma="-0.5")),
        ("level-smoothing", "It is 1.", smoothing(alpha="1")),
    ]:
        yield bad(name, why, record)
    yield bad("digest-no-input", "The input is needed even with no replay.", smoothing(),
              withheld=["input.csv"], extra=["image.csv"])


def replays():
    plain, chain = replayed(), replayed(["denoiser", "classifier"], probability="0.7", radius="0.25")
    wrong, stage = plain | {"votes": moved(plain["votes"])}, plain["procedure"]
    for name, why, record in [
        ("abstains", "Three inputs leave half a word unused.", plain),
        ("certify", "A denoiser and a classifier.", chain),
        ("predict", "The votes use their own stream.",
         replayed(["denoiser", "classifier"], procedure=PREDICT)),
        ("tied-outputs", "The first of two equal outputs wins.",
         replayed(["twins"], probability="0.89", radius="0.6")),
        ("rows", "The input is read row by row.", replayed(["pixels"], "image")),
        ("npy", "The array is read in row-major order.", replayed(["pixels"], "cube.npy")),
        ("seed-in-unicode", "The seed is hashed as UTF-8.", replayed(seed="sé:ed")),
    ]:
        yield good(f"smoothing-{name}", why, record)
    yield good("conditional-model-withheld", "Wrong votes pass as a premise.", wrong,
               withheld=["classifier.onnx"])
    yield bad("digest-half-a-chain", "One of two models is of no use.", chain, withheld=["denoiser.onnx"])
    for name, why, record in [
        ("smoothing.votes-one-moved", "One vote goes to the leader.", wrong),
        ("smoothing.votes-selection", "One vote goes to the leader.",
         plain | {"procedure": stage | {"selection": moved(stage["selection"])}}),
        ("smoothing.votes-predict", "An abstention is replayed too.", wrong | {"procedure": ABSTAIN}),
        ("smoothing.votes-selection-reused", "The votes are the selection's.",
         plain | {"votes": stage["selection"]}),
        ("smoothing.votes-other-seed", "The votes are another seed's.", plain | {"seed": "other"}),
        ("smoothing.votes-other-sigma", "The votes are those of less noise.", plain | {"sigma": "1"}),
        ("smoothing.votes-tied-outputs", "The last of two equal outputs.",
         replayed(["twins"]) | {"votes": [0, 0, 64]}),
        ("smoothing.shape-input", "4 entries for 3 inputs.", plain | {"data": digest("image")}),
        ("smoothing.shape-chain", "3 outputs for 4 inputs.",
         smoothing(models=[model("denoiser"), model("pixels")])),
        ("smoothing.shape-outputs", "3 outputs for 2 classes.", smoothing(models=[model("classifier")])),
    ]:
        yield bad(name, why, record)
# fmt: on


def entries():
    yield from counts()
    yield from replays()
