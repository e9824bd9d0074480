"""Unusable input gets exit status 2 and one line that names the file, the place and the cause."""

import gzip
import random
import re
import subprocess
import sys
from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.helper import make_node

from builders import save_mlp, save_model, save_query
from conftest import LONG
from crownproof_check import cli, limits
from crownproof_check.errors import InputError
from crownproof_check.exact import Exact
from crownproof_check.onnx_reader import read_network

BOX = [(0, 1), (0, 1)]
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1234\n"


class Files:
    """A usable model and query, for a test to spoil. The certificate is read only after them."""

    def __init__(self, folder, capfd):
        (folder / "models").mkdir()
        self.model = save_mlp(folder / "models" / "model.onnx", ([[1, 2], [3, 4]], [0, 1]), ([[1, -1]], [0]))
        self.query = save_query(folder / "query.vnnlib", BOX, 1, "(<= Y_0 0)")
        self.certificate, self.capfd = folder / "proof.json", capfd
        self.certificate.write_text("{}")

    def arguments(self):
        return [str(self.certificate), f"--network={self.model}", f"--query={self.query}", "--jobs=1"]

    def check(self):
        return cli.main(self.arguments())

    def verify(self):
        command = [sys.executable, "-m", "crownproof", "verify", self.query, "--network", self.model]
        return subprocess.run(command, timeout=120).returncode

    def refused(self, culprit, message, command=check):
        status, (out, err) = command(self), self.capfd.readouterr()
        assert (status, out) == (2, "")
        assert re.fullmatch(rf"crownproof(-check)?: {re.escape(str(culprit))}: .*({message}).*\n", err), err

    def move_weights(self, location):
        """Make the model look for its first tensor at `location`, and return the tensor's bytes."""
        model = onnx.load(self.model)
        data = (tensor := model.graph.initializer[0]).raw_data
        onnx.external_data_helper.set_external_data(tensor, location, offset=0, length=len(data))
        tensor.ClearField("raw_data")
        self.model.write_bytes(model.SerializeToString())
        return data


@pytest.fixture
def files(tmp_path, capfd):
    return Files(tmp_path, capfd)


def test_the_unspoilt_files_are_usable(files):
    assert files.check() == 1
    assert "rule format" in files.capfd.readouterr().out


def bad_node(operator, inputs, cause, **attributes):
    node = make_node(operator, inputs.split(",") if inputs else [], ["y"], name="culprit", **attributes)
    return pytest.param(node, cause, id=f"{operator}({inputs}){''.join(attributes)}")


CONSTANTS = {
    "w": np.float32([[1], [2]]), "nan": np.float32([1, np.nan]), "inf": np.float64([-np.inf, 1]),
    "zero": np.float32([1, 0]), "half": np.float16([1, 2]), "three": np.float32([1, 2, 3]),
    "ints": np.int64([7]), "true": np.array(True), "kernel": np.ones((1, 1, 2), np.float32),
    "wide": np.ones((1, 1, 3), np.float32), "long": np.ones((1, 1, 6), np.float32),
    "pair": np.int64([0, 3]), "crop": np.int64([-2, 1]), "huge": np.int64([0, 2**40]), "back": np.int64([-1]),
    "largest": np.int64([2**63 - 1]), "none": np.int64([0]), "empty": np.int64([]),
    "third": np.float32([1 / 3]), "nothing": np.float32([]),
}  # fmt: skip
BAD_NODES = [
    bad_node("Softmax", "x", "export the logits"),
    bad_node("CastLike", "x,x", "in opset 13"),
    bad_node("Relu", "x", "unsupported operator", domain="com.example"),
    bad_node("Relu", "x", "attribute.*slope", slope=0.5),
    bad_node("Add", "x,x", "attribute.*broadcast", broadcast=1),
    bad_node("Add", "x,nan", "NaN"),
    bad_node("Add", "x,inf", "infinite"),
    bad_node("Add", "x,half", "float16"),
    bad_node("Add", "x,ints", "int64"),
    bad_node("Add", "x,three", "shape"),
    bad_node("Add", "x,ghost", "'ghost' is not defined"),
    bad_node("Add", "x,", "input 1 .*empty"),
    bad_node("Gemm", "x,w", "NaN", alpha=np.nan),
    bad_node("MatMul", "x,three", "cannot multiply"),
    bad_node("Add", "largest,ints", "range of int64"),
    bad_node("Add", "true,true", "bool"),
    bad_node("Div", "ints,none", "division by zero"),
    bad_node("Reciprocal", "zero", "division by zero"),
    bad_node("Relu", "nothing", "no entries"),
    bad_node("Pow", "x,x", "exponent must be constant"),
    bad_node("Pow", "x,third", "one integer"),
    bad_node("Pow", "x,zero", "one integer"),
    bad_node("Pow", "x,largest", "one integer"),
    bad_node("BatchNormalization", "x,zero,zero,zero,zero", "must be positive", epsilon=0.0),
    bad_node("BatchNormalization", "x,zero,zero,zero,three", "each channel"),
    bad_node("BatchNormalization", "x,x,zero,zero,zero", "must be constant"),
    bad_node("PRelu", "x,x", "slope must be constant"),
    bad_node("PRelu", "x,w", "does not fit"),
    bad_node("Clip", "x,zero", "must be scalars"),
    bad_node("Max", "x,three", "shape"),
    bad_node("Min", "x,ints", "int64"),
    bad_node("Cast", "x", "to='FLOAT16'", to=onnx.TensorProto.FLOAT16),
    bad_node("Cast", "x", "must be constant", to=onnx.TensorProto.INT64),
    bad_node("Cast", "third", "not a whole number", to=onnx.TensorProto.INT64),
    bad_node("Cast", "back", "range of uint8", to=onnx.TensorProto.UINT8),
    bad_node("Cast", "huge", "too large", to=onnx.TensorProto.FLOAT),
    bad_node("Constant", "", "attribute 'value_string'", value_string="a"),
    bad_node("ConstantOfShape", "back", "negative"),
    bad_node("ConstantOfShape", "largest", "limit|too (big|large)"),
    bad_node("Equal", "x,zero", "must be constant"),
    bad_node("Where", "x,x,x", "constant and boolean"),
    bad_node("Where", "true,x,ints", "int64"),
    bad_node("Expand", "x,ints", "shape"),
    bad_node("Tile", "x,ints", "each axis"),
    bad_node("Tile", "three,largest", "over the limit"),
    bad_node("Resize", "three,,zero", "each axis"),
    bad_node("Resize", "three,,third,ints", "either scales or sizes"),
    bad_node("Resize", "three,,,none", "positive"),
    bad_node("Resize", "three,,,largest", "over the limit"),
    bad_node("Resize", "x,,x", "must be constant"),
    bad_node("Resize", "three,,third", "disagree on the scale"),
    bad_node("Resize", "three,,,ints", "disagree on where entry 3", nearest_mode="floor"),
    bad_node("ConvTranspose", "x,kernel", "does not fit"),
    bad_node("ConvTranspose", "kernel,kernel", "group", group=2),
    bad_node("ConvTranspose", "kernel,kernel", "below the stride", output_padding=[1]),
    bad_node("ConvTranspose", "kernel,kernel", "negative", pads=[-1, 0]),
    bad_node("ConvTranspose", "kernel,kernel", "leave no entries", pads=[2, 1]),
    bad_node("ConvTranspose", "kernel,kernel", "each axis", output_shape=[1, 1, 3]),
    bad_node("ConvTranspose", "kernel,kernel", "runtimes disagree", output_shape=[4]),
    bad_node("ConvTranspose", "kernel,kernel", "runtimes disagree", output_shape=[2], pads=[0, 1]),
    bad_node("ConvTranspose", "kernel,kernel", "over the limit", strides=[2**40]),
    bad_node("Div", "x,zero", "division by zero"),
    bad_node("Dropout", "x,,true", "training mode"),
    bad_node("Reshape", "x,ints", "reshape"),
    bad_node("Flatten", "x", "axis 3", axis=3),
    bad_node("Conv", "x,kernel", "does not fit"),
    bad_node("Conv", "kernel,kernel", "auto_pad", auto_pad="SAME"),
    bad_node("Conv", "kernel,kernel", "pads and auto_pad", auto_pad="VALID", pads=[1, 1]),
    bad_node("Conv", "kernel,kernel", "must be positive", strides=[0]),
    bad_node("Conv", "kernel,kernel", "group", group=2),
    bad_node("Conv", "kernel,wide", "larger"),
    bad_node("Conv", "long,kernel", "runtimes disagree", auto_pad="SAME_UPPER", strides=[6]),
    bad_node("Conv", "kernel,kernel", "one for each axis", dilations=[1, 1]),
    bad_node("MaxPool", "x", "does not fit", kernel_shape=[1]),
    bad_node("MaxPool", "long", "does not fit", kernel_shape=[0]),
    bad_node("MaxPool", "long", "larger", kernel_shape=[7]),
    bad_node("MaxPool", "long", "smaller than the kernel", kernel_shape=[2], pads=[0, 2]),
    bad_node("MaxPool", "long", "must not be negative", kernel_shape=[2], pads=[-1, 0]),
    bad_node("MaxPool", "long", "attribute ceil_mode=2", kernel_shape=[2], ceil_mode=2),
    bad_node("MaxPool", "long", "only padding", kernel_shape=[1], strides=[2], ceil_mode=1),
    bad_node("MaxPool", "kernel", "only padding", kernel_shape=[2], dilations=[3], pads=[1, 1]),
    bad_node("MaxPool", "long", "with dilations", kernel_shape=[2], dilations=[2], auto_pad="SAME_LOWER"),
    bad_node("MaxPool", "long", "VALID", kernel_shape=[3], strides=[2], auto_pad="VALID", ceil_mode=1),
    bad_node("MaxPool", "long", "attribute.*opset", kernel_shape=[2], opset=22),
    pytest.param(make_node("MaxPool", ["long"], ["y", "at"], "culprit", kernel_shape=[2]), "Indices"),
    bad_node("AveragePool", "long", "left over", kernel_shape=[1], strides=[3], auto_pad="SAME_UPPER"),
    bad_node("AveragePool", "long", "attribute count_include_pad=2", kernel_shape=[2], count_include_pad=2),
    bad_node(
        "AveragePool",
        "long",
        "what ceil_mode adds",
        kernel_shape=[4],
        strides=[3],
        ceil_mode=1,
        count_include_pad=1,
    ),
    bad_node("GlobalAveragePool", "x", "no axis to pool"),
    bad_node("ReduceMean", "x", "repeat", axes=[1, -1]),
    bad_node("ReduceSum", "x,ints", "out of range"),
    bad_node("ReduceSum", "x", "attribute keepdims=2", keepdims=2),
    bad_node("ReduceSum", "ints", "int64"),
    bad_node("Neg", "ints", "int64"),
    bad_node("Slice", "three,ints,ints", "no entries on axis 0"),
    bad_node("Slice", "three,ints,largest,,back", "no entries on axis 0"),
    bad_node("Slice", "three,ints,pair", "equally long"),
    bad_node("Slice", "three,back,ints,,none", "step cannot be zero"),
    bad_node("Slice", "three,x,ints", "constant integers"),
    bad_node("Split", "three,ints", "do not split 3 entries"),
    pytest.param(make_node("Split", ["three"], ["y", "rest"], "culprit"), "do not split 3 entries"),
    bad_node("Gather", "three,ints", "out of bounds"),
    bad_node("Gather", "three,x", "constant signed integers"),
    bad_node("Gather", "three,true", "constant signed integers"),
    bad_node("Gather", "three,empty", "no entries"),
    bad_node("Concat", "x,w", "must match", axis=0),
    bad_node("Concat", "three,ints", "int64", axis=0),
    bad_node("Pad", "x,pair", "must have 4 entries"),
    bad_node("Pad", "three,pair", "attribute mode='mean'", mode="mean"),
    bad_node("Pad", "three,pair", "runtimes disagree", mode="reflect"),
    bad_node("Pad", "three,crop", "runtimes disagree", mode="reflect"),
    bad_node("Pad", "zero,crop", "leave no entries"),
    bad_node("Pad", "three,pair,x", "constant_value must be constant"),
    bad_node("Pad", "three,pair,zero", "one entry"),
    bad_node("Pad", "three,huge", "over the limit"),
]


@pytest.mark.parametrize(("node", "cause"), BAD_NODES)
def test_bad_node(files, node, cause):
    save_model(files.model, [node], {"x": [1, 2]}, CONSTANTS)
    operator = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
    place = rf"node 'culprit' \({operator}\)"
    files.refused(files.model, f"{place}.*({cause})|({cause}).*{place}")


def test_all_that_is_unsupported_is_in_one_message(files):
    nodes = [
        make_node("Softmax", ["x"], ["a"]),
        make_node("Resize", ["a", "", "zero"], ["b"], "up", mode="cubic", nearest_mode="even", colour=1),
        make_node("Softmax", ["b"], ["c"]),
        make_node("Resize", ["c", "", "zero"], ["d"], mode="linear"),
        make_node("MaxPool", ["d"], ["e", "at"], kernel_shape=[1], auto_pad="SAME"),
        make_node("Erf", ["e"], ["y"]),
    ]
    save_model(files.model, nodes, {"x": [1, 2]}, CONSTANTS)
    parts = [
        "operator at node 0 (Softmax), node 5 (Erf)",
        "attribute 'colour' at node 'up' (Resize)",
        "attribute mode='cubic' at node 'up' (Resize)",
        "attribute nearest_mode='even' at node 'up' (Resize)",
        "attribute mode='linear' at node 3 (Resize)",
        "attribute auto_pad='SAME' at node 4 (MaxPool)",
        "output Indices at node 4 (MaxPool)",
    ]
    hint = "in place of a final softmax, export the logits"
    files.refused(files.model, re.escape("; ".join([*(f"unsupported {part}" for part in parts), hint])) + "$")


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ([1, "n"], {}, "input 'x': .*symbolic"),
        (None, {}, "input 'x': .*declared shape"),
        ([0, 2], {}, "input 'x': .*no entries"),
        ([1, 2], {"opset": 6}, "opset .*7"),
        ([1, 2], {"opset": 1000}, "opset .*7"),
        ([1, 2], {"outputs": ["ghost"]}, "output 'ghost': .*not defined"),
    ],
)
def test_bad_graph(files, shape, options, message):
    save_model(files.model, [make_node("Relu", ["x"], ["y"])], {"x": shape}, {}, **options)
    files.refused(files.model, message)


@pytest.mark.parametrize(
    ("box", "outputs", "assertion", "message"),
    [
        ([(0, 1), None], 1, "(>= X_1 0)", "line 2: X_1 is unbounded.*upper"),
        ([None, (0, 1)], 1, "(<= X_0 0)", "line 1: X_0 is unbounded.*lower"),
        ([(0, 1), None], 1, "(or (<= 0 X_1 1) (>= X_1 2))", "line 2: X_1 is unbounded.*upper.*disjunct"),
        ([(0, 1), None], 1, "(<= 0 X_1 X_0)", "line 2: X_1 is unbounded.*upper"),
        (BOX[:1], 1, "(<= Y_0 0)", "declares 1 input.* has 2"),
        (BOX * 2, 1, "(<= Y_0 0)", "declares 4 input.* has 2"),
        (BOX, 2, "(<= Y_0 Y_1)", "declares 2 output.* has 1"),
        (BOX, 1, "(<= (* X_0 Y_0) 0)", "line 8: .*not linear"),
        (BOX, 1, "(<= (/ 1 X_0) 0)", "line 8: .*not linear"),
        (BOX, 1, "(<= (/ X_0 0.0) 0)", "line 8: division by zero"),
        (BOX, 1, "(<= (abs Y_0) 0)", "line 8: .*linear term.*abs"),
        (BOX, 1, "(<= Y_1 0)", "line 8: 'Y_1' .*declared"),
        (BOX, 1, "(or (<= Y_0 0)\n\n(<= y_0 0))", "line 10: 'y_0' .*declared"),
        (BOX, 1, "(not (<= Y_0 0))", "line 8: .*not"),
        (BOX, 1, "(<= Y_0)", "line 8: .*two terms"),
        (BOX, 1, "(<= Y_0 0", "line 8: the file ends"),
        (BOX, 1, "(<= Y_0 0))", r"line 8: .*found '\)'"),
        (BOX, 1, "(<= Y_0 0)) (declare-const X_0 Real", "line 8: X_0 is declared twice"),
        (BOX, 1, "(<= Y_0 0)) (declare-const X_2 Int", "line 8: .*Real"),
    ],
)
def test_bad_query(files, box, outputs, assertion, message):
    save_query(files.query, box, outputs, assertion)
    files.refused(files.query, message)


@pytest.mark.parametrize(
    ("header", "message"),
    [("(vnnlib-version <2.0>)", r"X\[0,0\] is unbounded"), ("; no version", "vnnlib-version <2.0>")],
)
def test_bad_vnnlib_2(files, header, message):
    network = "(declare-network f (declare-input X float32 [1, 2]) (declare-output Y float32 [1, 1]))"
    files.query.write_text(f"{header}\n{network}\n(assert (<= X[0, 0] 1.0))\n")
    files.refused(files.query, f"line 2: .*{message}")


def test_utf16_query(files):
    files.query.write_text(files.query.read_text(), encoding="utf-16")
    files.refused(files.query, "UTF-8")


@pytest.mark.parametrize("command", [Files.check, Files.verify])
def test_model_and_query_swapped(files, command):
    files.model, files.query = files.query, files.model
    files.refused(files.model, "swapped", command)


def test_model_given_as_query(files):
    files.query = files.model
    files.refused(files.query, "not a VNN-LIB query")


def test_the_prover_names_the_line(files):
    save_query(files.query, [(0, 1), None], 1, "(>= X_1 0)")
    files.refused(files.query, "line 2: X_1 is unbounded", Files.verify)


def test_the_prover_names_the_node(files):
    save_model(files.model, [make_node("Erf", ["x"], ["y"])], {"x": [1, 2]}, {})
    files.refused(files.model, r"unsupported operator at node 0 \(Erf\)", Files.verify)


@pytest.mark.parametrize("role", ["model", "query", "certificate"])
def test_not_the_file_itself(files, role):
    path = getattr(files, role)
    path.write_bytes(POINTER)
    files.refused(path, "Git LFS pointer")
    path.unlink()
    files.refused(path, "No such file")
    path.mkdir()
    files.refused(path, "Is a directory")


@pytest.mark.parametrize("role", ["model", "query"])
def test_empty_file(files, role):
    (path := getattr(files, role)).write_bytes(b"")
    files.refused(path, "empty")


@pytest.mark.parametrize("role", ["model", "query"])
def test_damaged_gzip(files, role):
    path = getattr(files, role)
    packed = gzip.compress(path.read_bytes(), mtime=0)
    for data in (
        packed[:5],
        packed[: len(packed) // 2],
        packed[:-1],
        packed[:-8] + bytes(8),
        packed + b"more",
    ):
        path.write_bytes(data)
        files.refused(path, "damaged gzip")


def test_model_truncated_anywhere(files):
    data = files.model.read_bytes()
    for size in range(1, len(data)):
        files.model.write_bytes(data[:size])
        files.refused(files.model, "cut short|opset")


def test_external_weights_missing_or_short(files):
    data = files.move_weights("weights.bin")
    place = r"tensor 'w0' of node 0 \(Gemm\): .*'weights.bin'"
    files.refused(files.model, f"{place}.*No such file")
    files.model.with_name("weights.bin").write_bytes(data[:-1])
    files.refused(files.model, f"{place}.*cut short")
    files.model.with_name("weights.bin").write_bytes(data)
    assert files.check() == 1


def test_external_weights_that_are_a_git_lfs_pointer(files):
    files.move_weights("weights.bin")
    files.model.with_name("weights.bin").write_bytes(POINTER)
    files.refused(files.model, "'weights.bin'.*Git LFS pointer")


@pytest.mark.parametrize("location", ["../outside.bin", "{folder}/outside.bin", "link.bin", "up/outside.bin"])
def test_external_weights_outside_the_models_folder(files, tmp_path, location):
    (tmp_path / "outside.bin").write_bytes(files.move_weights(location.format(folder=tmp_path)))
    files.model.with_name("link.bin").symlink_to(tmp_path / "outside.bin")
    files.model.with_name("up").symlink_to(tmp_path)
    files.refused(files.model, "tensor 'w0' .*outside the model's folder")


def test_external_weights_behind_a_loop_of_links(files):
    files.move_weights("loop.bin")
    files.model.with_name("loop.bin").symlink_to("loop.bin")
    files.refused(files.model, "tensor 'w0' .*loop.bin")


def test_corrupted_models_raise_only_input_error(files, monkeypatch):
    monkeypatch.setattr(limits, "TENSOR_ENTRIES", 2**12)  # a corrupted size may be usable, and slow
    nodes = [
        make_node(
            "Conv", ["x", "k", "b"], ["c"], pads=[1, 0, 0, 1], strides=[1, 2], dilations=[1, 1], group=2
        ),
        make_node("Constant", [], ["s"], value=numpy_helper.from_array(np.int64([0, 2, -1]))),
        make_node("Reshape", ["c", "s"], ["r"]),
        make_node("Transpose", ["r"], ["t"], perm=[0, 2, 1]),
        make_node("Div", ["t", "b"], ["d"]),
        make_node("Unsqueeze", ["d"], ["u"], axes=[0]),
        make_node("Flatten", ["u"], ["f"], axis=3),
        make_node("Gemm", ["f", "f2"], ["y"], alpha=0.5, transB=1),
    ]
    constants = {"k": np.ones((2, 1, 2, 2), np.float32), "b": np.float32([1, 2]), "f2": np.float32([[3, 4]])}
    originals = [files.model.read_bytes()]
    originals.append(save_model(files.model, nodes, {"x": ["n", 2, 2, 2]}, constants, opset=11).read_bytes())
    nodes = [
        make_node("ConvTranspose", ["x", "k"], ["c"], strides=[1, 2], output_padding=[0, 1]),
        make_node("Shape", ["c"], ["s"]),
        make_node("Add", ["s", "s"], ["sizes"]),
        make_node("Resize", ["c", "", "", "sizes"], ["r"], nearest_mode="floor"),
        make_node("Cast", ["r"], ["f"], to=1),
        make_node("LeakyRelu", ["f"], ["l"], alpha=0.5),
        make_node("GlobalMaxPool", ["l"], ["m"]),
        make_node("Max", ["m", "b"], ["y"]),
    ]
    originals.append(save_model(files.model, nodes, {"x": [1, 2, 1, 1]}, constants).read_bytes())
    rng, usable, cases = random.Random(0), 0, 3000 * LONG
    for _ in range(cases):
        data = bytearray(rng.choice(originals))
        for _ in range(rng.randint(1, 2)):
            place = rng.randrange(len(data))
            data[place] = rng.choice(
                [rng.randrange(256), rng.randrange(8), data[place] ^ 1 << rng.randrange(8)]
            )
        files.model.write_bytes(data)
        with suppress(InputError):
            network = read_network(files.model)
            assert len(network.evaluate(Exact.zeros(network.layers[0].size))) == network.layers[-1].size
            usable += 1
    assert 0 < usable < cases
