"""The files that the commands read and write for a model's values, and what they say of those they cannot read."""

import subprocess

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import numpy_helper

ITEMS = [np.float32([[1, 2]]), np.float32([[3], [4], [5]])]
X = np.float32([7, 8])


def run(space, *words):
    return subprocess.run(**space.command(*words), capture_output=True)


def load(message, path):
    message.ParseFromString(path.read_bytes())
    return message


@pytest.mark.parametrize(
    "given",
    [["--input-dir", "test_data_set_0"], ["-i", "s=test_data_set_0/input_0.pb", "-i", "test_data_set_0/input_1.pb"]],
)
def test_run_reads_and_writes_a_sequence(space, given):
    graph = "g (seq(float[?, ?]) s, float[2] x) => (seq(float[?, ?]) t, float[2] y) { t = Identity(s)  y = Neg(x) }"
    space.folder = space.case("copy", graph, [numpy_helper.from_list(ITEMS), X], [])
    for format in "npy", "pb":
        assert run(space, "run", "model.onnx", *given, "-o", "out", "--format", format).stderr == ""
    assert sorted(path.name for path in space.folder.glob("out/*.pb")) == ["output_0.pb", "output_1.pb"]
    for got, want in zip(
        numpy_helper.to_list(load(onnx.SequenceProto(), space.folder / "out/output_0.pb")), ITEMS, strict=True
    ):
        assert_array_equal(got, want, strict=True)
    assert_array_equal(numpy_helper.to_array(onnx.load_tensor(space.folder / "out/output_1.pb")), -X)


@pytest.mark.parametrize(("content", "value"), [("float[2]", X), ("float[2]", None), ("seq(float[1, 2])", ITEMS[:1])])
def test_run_reads_and_writes_an_optional(space, content, value):
    graph = f"g (optional({content}) o) => (optional({content}) p) {{ p = Identity(o) }}"
    space.folder = space.case("copy", graph, [numpy_helper.from_optional(value, "o")], [])
    assert run(space, "run", "model.onnx", "-i", "test_data_set_0/input_0.pb", "-o", ".", "--format", "pb").stderr == ""
    assert_array_equal(numpy_helper.to_optional(load(onnx.OptionalProto(), space.folder / "output_0.pb")), value)


def test_a_sequence_for_a_tensor_is_refused(space):
    folder = space.case("copy", inputs=[numpy_helper.from_list(ITEMS)])
    process = run(space, "run", folder / "model.onnx", "--input-dir", folder / "test_data_set_0")
    assert process.returncode == 2
    assert 'input_0.pb: it holds a sequence or an optional, and input "x" is a tensor' in process.stderr


def test_endings_match_in_any_letter_case(space):
    folder = space.case("copy")
    for path in list(folder.rglob("*.*")):
        path.rename(path.with_suffix(path.suffix.upper()))
    assert space.check(devices="cpu").statuses() == {"copy": "pass"}
    assert run(space, "run", folder / "model.ONNX", "--input-dir", folder / "test_data_set_0").returncode == 0


def test_a_json_error_names_the_key(space):
    (space.case("copy") / "data.json").write_text('{"tags": ["fast", 3]}')
    assert "data.json: (/tags/1) type must be string, but is number" in run(space, "check", "suite").stderr


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (b"\x14\0\0\0ORTM", ".ort format"),
        (b"\x1c\0\0\0ET12", "ExecuTorch"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b"ML\xefR\r", "with JAX installed"),
    ],
)
def test_a_known_format_is_named(space, start, name):
    (space.folder / "model").write_bytes(start + bytes(64))
    assert name in run(space, "run", "model").stderr


def test_check_compiles_again_for_the_ranks_of_a_case(space):
    x = np.zeros((3, 1, 1), np.float32)
    space.case("squeeze", "g (float[a, b, c] x) => (float[] y) { y = Squeeze(x) }", [x], [x.squeeze()])
    assert space.check(devices="cpu").statuses() == {"squeeze": "pass"}
