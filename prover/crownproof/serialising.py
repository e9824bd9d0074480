"""A witness as a folder of ONNX tensors, as the VNN-LIB solver interface lays it out."""

from pathlib import Path

import numpy as np
from flint import fmpq
from onnx import numpy_helper

from .doubles import to_float
from .result import Witness
from .scratch import write_whole


def serialise(witness: Witness, folder: Path) -> bool:
    """Write NAME.pb for each tensor. Reals become doubles; returns whether the inputs are still exact."""
    exact, kind = True, np.float32 if witness.arithmetic == "float32" else np.float64
    for name, tensor in witness.tensors.items():
        near = [to_float(fmpq(*value.as_integer_ratio())) for value in tensor.values]
        exact &= tensor.role != "input" or near == list(tensor.values)
        proto = numpy_helper.from_array(np.array(near, kind).reshape(tensor.shape), name)
        write_whole(folder / f"{name}.pb", proto.SerializeToString(), "assignment")
    return exact
