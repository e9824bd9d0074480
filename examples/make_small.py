"""Writes two_neurons/ and thermal/: python examples/make_small.py"""

from pathlib import Path

from writing import write_model, write_query

HERE = Path(__file__).parent

folder, square = HERE / "two_neurons", [(0, 2), (0, 2)]
write_model(folder / "model.onnx", [([[1, 1], [-1, 2]], [1, 1]), ([[-2, 2]], [0])])
write_query(folder / "below_minimum.vnnlib", "Can y fall below -7?", square, 1, "(< Y_0 -7)")
write_query(folder / "at_minimum.vnnlib", "Can y reach -7?", square, 1, "(<= Y_0 -7)")

folder = HERE / "thermal"
write_model(folder / "correction.onnx", [([[10], [10]], [2, -1]), ([[1, -2]], [0])], divisor=10)
write_model(folder / "correction_float32.onnx", [([[1], [1]], [0.2, -0.1]), ([[1, -2]], [0])])
write_query(
    folder / "over_limit.vnnlib",
    "Can the nominal 59.7 degrees, plus the correction, exceed 60?",
    [("-0.1", "0.5")],
    1,
    "(> (+ 59.7 Y_0) 60)",
)
write_query(
    folder / "correction_bound.vnnlib",
    "Can the correction exceed 0.3 degrees?",
    [("-0.3", "0.4")],
    1,
    "(> Y_0 0.3)",
)
