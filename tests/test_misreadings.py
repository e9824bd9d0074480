"""Files that could be given a meaning other than their author's are refused, and receipts do not mislead."""

import numpy as np
import onnx
import pytest
import torch
from flint import fmpq
from onnx import helper

from builders import save_mlp, save_model, save_query
from crownproof_check.errors import InputError
from crownproof_check.exact import Exact, approximately
from crownproof_check.onnx_reader import read_network
from crownproof_check.operators import from_floats
from crownproof_check.receipt import make_receipt
from crownproof_check.vnnlib import read_query


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_have_their_exact_values(dtype):
    info = np.finfo(dtype)
    edges = [0.0, -0.0, 1, -0.1, info.max, -info.tiny, info.smallest_subnormal, -3 * info.smallest_subnormal]
    groups = [edges, *([edge] for edge in edges), *([info.eps - 2, 2.0**-shift, 0] for shift in range(45))]
    for values in (np.array(group, dtype) for group in groups):
        assert from_floats(values).offset.rationals() == [
            fmpq(*v.as_integer_ratio()) for v in values.tolist()
        ]


def test_a_process_that_flushes_subnormals_reads_no_model(tmp_path):
    model = save_mlp(tmp_path / "m.onnx", ([[1e-40]], [0]))
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush")
    try:
        with pytest.raises(InputError, match="subnormal"):
            read_network(model)
    finally:
        torch.set_flush_denormal(False)


def untyped(node):
    node.attribute[0].type = onnx.AttributeProto.UNDEFINED
    return node


@pytest.mark.parametrize(
    ("node", "shape", "opset", "cause"),
    [
        (
            helper.make_node("Conv", ["x", "k"], ["y"], auto_pad="SAME_UPPER", strides=[4]),
            [1, 1, 4],
            13,
            "auto_pad",
        ),
        (helper.make_node("Gemm", ["x", "w"], ["y"], alpha=[1.0, 10.0]), [1, 2], 13, "alpha"),
        (helper.make_node("Gemm", ["x", "w"], ["y"], transB="0"), [1, 2], 13, "transB"),
        (untyped(helper.make_node("Transpose", ["x"], ["y"], perm=[0, 1])), [1, 2], 13, "type"),
        (helper.make_node("Squeeze", ["x"], ["y"], axes=[0]), [1, 2], 13, "axes"),
        (helper.make_node("Dropout", ["x"], ["y", "x"]), [1, 2], 13, "twice"),
        (helper.make_node("Relu", ["x"], ["y", "more"]), [1, 2], 13, "output"),
        *(
            (helper.make_node(operator, ["x", ""], ["y"], **more), [1, 2], 13, "no name")
            for operator, more in (("Concat", {"axis": 0}), ("Max", {}), ("Min", {}), ("Sum", {}))
        ),
        (helper.make_node("Relu", ["x"], ["y"]), [1, 2], 99, "opset"),
        (helper.make_node("Relu", ["x"], ["y"]), [0, 2], 13, "no entries"),
    ],
)
def test_doubtful_models(tmp_path, node, shape, opset, cause):
    constants = {"k": np.ones((1, 1, 1), "f"), "w": np.ones((2, 2), "f")}
    with pytest.raises(InputError, match=f"m.onnx: .*{cause}"):
        read_network(save_model(tmp_path / "m.onnx", [node], {"x": shape}, constants, opset=opset))


def test_a_dropout_mask_is_read_only_where_the_standard_defines_it(tmp_path):
    def read(opset, last):
        nodes = [helper.make_node("Dropout", ["x"], ["d", "m"]), last]
        return read_network(
            save_model(tmp_path / "m.onnx", nodes, {"x": [1]}, {"c": np.float32([5])}, opset=opset)
        )

    choice = helper.make_node("Where", ["m", "d", "c"], ["y"])
    with pytest.raises(InputError, match="mask before opset 12"):
        read(11, choice)  # onnxruntime gives 5
    for network in (read(12, choice), read(11, helper.make_node("Relu", ["d"], ["y"]))):
        assert network.evaluate(Exact.of([2])).rationals() == [2]


@pytest.mark.parametrize("mark", ["\r", "\f", "\v", "\x85", "\u2028", "\u202e"])
def test_a_comment_whose_end_is_unclear(tmp_path, mark):
    network = read_network(save_mlp(tmp_path / "m.onnx", ([[1]], [0])))
    query = save_query(tmp_path / "q.vnnlib", [(0, 1)], 1)
    query.write_bytes(query.read_bytes() + f"; old:{mark}(assert (>= Y_0 5))\n".encode())
    with pytest.raises(InputError, match=r"line 5: .* comment"):
        read_query(query, network)


def test_the_receipt_shows_the_box_the_nesting_and_any_rounding(tmp_path):
    network = read_network(save_mlp(tmp_path / "m.onnx", ([[1] * 7], [0])))
    nested = "(or (>= Y_0 1.000000000000000000001) (and (< Y_0 X_1) (or (= Y_0 2) (> (* 3 Y_0) 4))))"
    query = read_query(save_query(tmp_path / "q.vnnlib", [(0, 1)] * 6 + [(-2, 8)], 1, nested), network)
    assert make_receipt("unsat", False, network, query, {}, False).query == [
        "14 bounds on single inputs: lower -2 to 0, upper 1 to 8, widths 1 to 10",
        "either Y_0 >= ~1.0000000000000000",
        "or     Y_0 - X_1 < 0",
        "       either Y_0 <= 2",
        "              Y_0 >= 2",
        "       or     3 Y_0 > 4",
    ]


def test_huge_numbers_can_be_shown():
    assert approximately(fmpq(10) ** 1_000_001 / 3) == "~3.3333333333333333e+1000000"
