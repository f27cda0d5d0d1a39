"""Products of bf16 and of bytes on the matrix instructions of processors: simulated, and this one's own."""

import numpy as np
import onnxruntime
import pytest
from draws import RANDOM
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

DEVICES = ["cpu", "sim:sapphire-rapids", "sim:armv8.6"]


def model_of(node, inputs, constants):
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    initializers = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph([node], "g", ports, [helper.make_empty_tensor_value_info("y")], initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def eighths(*shape):
    """BF16 holds these exactly, and F32 the sums of their products."""
    return RANDOM.integers(-16, 17, shape).astype(np.float32) / 8


def check(isorun, device, node, inputs, constants, *options):
    model = model_of(node, inputs, constants)
    (want,) = ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_array_equal(isorun.run(model, inputs, *options, device=device)[0], want)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("rows", "depth", "columns"), [(64, 64, 64), (37, 75, 49), (5, 129, 200), (1, 40, 16)])
def test_bf16_weights(isorun, device, rows, depth, columns):
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    check(isorun, device, node, {"x": eighths(rows, depth)}, {"w": eighths(depth, columns)}, "--precision", "bf16")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("equation", ["bik,bkj->bij", "bik,bjk->bij"])
def test_bf16_inputs_on_both_sides(isorun, device, equation):
    inputs = {"a": eighths(2, 41, 35), "b": eighths(2, 35, 35)}
    check(
        isorun,
        device,
        helper.make_node("Einsum", ["a", "b"], ["y"], equation=equation),
        inputs,
        {},
        "--precision",
        "bf16",
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("channels", [3, 32])
def test_bf16_convolutions(isorun, device, channels):
    node = helper.make_node("Conv", ["x", "w"], ["y"], pads=[1, 0, 1, 2], strides=[1, 2])
    inputs, constants = {"x": eighths(1, channels, 7, 11)}, {"w": eighths(24, channels, 3, 3)}
    check(isorun, device, node, inputs, constants, "--precision", "bf16")


WINDOWS = [
    # The image, the weights, and the attributes.
    ((1, 32, 14, 14), (48, 32, 3, 3), {"pads": [1] * 4}),
    ((3, 40, 9, 21), (17, 40, 3, 3), {"pads": [1, 0, 2, 1]}),
    ((1, 64, 15, 29), (32, 64, 3, 3), {"pads": [1] * 4, "strides": [2, 2]}),
    ((2, 32, 20, 37), (16, 32, 5, 4), {"strides": [3, 2], "dilations": [2, 3], "pads": [3, 1, 0, 2]}),
    ((1, 3, 33, 47), (64, 3, 7, 7), {"pads": [3] * 4, "strides": [2, 2]}),
    ((1, 32, 19, 23), (33, 32, 3, 3), {"dilations": [2, 2], "pads": [2] * 4}),
    ((2, 64, 101), (24, 64, 7), {"pads": [3, 3]}),
    ((1, 32, 4, 7, 15), (16, 32, 3, 3, 3), {"pads": [1] * 6}),
    ((1, 64, 10, 30), (32, 32, 3, 3), {"pads": [1] * 4, "group": 2}),
    ((1, 64, 7, 7), (80, 64, 1, 1), {}),
    ((1, 64, 9, 9), (32, 64, 1, 1), {"strides": [2, 2]}),
]


@pytest.mark.parametrize("device", DEVICES[:2])
@pytest.mark.parametrize(("image", "weights", "attributes"), WINDOWS)
@pytest.mark.parametrize("open_axis", [None, 0, -1])
def test_windows_over_channels_last(isorun, device, image, weights, attributes, open_axis):
    x, w = eighths(*image), eighths(*weights)
    # An infinity must reach only the outputs whose windows hold it.
    x.flat[x.size // 2] = np.inf
    w[w == 0] = 1
    model = model_of(helper.make_node("Conv", ["t", "w"], ["y"], **attributes), {"x": np.moveaxis(x, 1, -1)}, {"w": w})
    model.graph.node.insert(0, helper.make_node("Transpose", ["x"], ["t"], perm=[0, x.ndim - 1, *range(1, x.ndim - 1)]))
    inputs = {"x": np.ascontiguousarray(np.moveaxis(x, 1, -1))}
    (want,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    if open_axis is not None:
        model.graph.input[0].type.tensor_type.shape.dim[open_axis and x.ndim - 2].dim_param = "n"
    np.testing.assert_array_equal(isorun.run(model, inputs, "--precision", "bf16", device=device)[0], want)


@pytest.mark.parametrize("device", DEVICES[:2])
@pytest.mark.parametrize(("image", "weights", "attributes"), WINDOWS)
@pytest.mark.parametrize(("dtype", "zero"), [(np.uint8, 0), (np.int8, -7)])
def test_windows_of_bytes(isorun, device, image, weights, attributes, dtype, zero):
    x = RANDOM.integers(0, 256, image, np.uint8).view(dtype)
    constants = {"w": RANDOM.integers(-128, 128, weights, np.int8), "zero": np.array(zero, dtype)}
    check(isorun, device, helper.make_node("ConvInteger", ["x", "w", "zero"], ["y"], **attributes), {"x": x}, constants)


@pytest.mark.parametrize("device", DEVICES[:2])
@pytest.mark.parametrize("threads", [1, 2, 3, 16, 40])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(203, 64, 200), (70, 75, 330)])
def test_tasks_are_cut_for_any_number_of_threads(isorun, device, threads, rows, depth, columns):
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    options = ["--precision", "bf16", "--threads", str(threads)]
    check(isorun, device, node, {"x": eighths(rows, depth)}, {"w": eighths(depth, columns)}, *options)


@pytest.mark.parametrize("device", [*DEVICES, "vm"])
@pytest.mark.parametrize("precision", ["model", "bf16"])
@pytest.mark.parametrize("rows", [1, 13, 49, 131])
def test_a_sum_overwrites_its_residual(isorun, device, precision, rows):
    x, w = RANDOM.integers(-1, 2, (rows, 64)).astype("f4"), RANDOM.integers(-1, 2, (64, 64)).astype("f4")
    body = "r = MatMul(x, w) h = Relu(r) p = MatMul(h, w) s = Add(p, r) t = Transpose(s) y = ReduceMax(t, axes)"
    model = isorun.parse(f"g (float[{rows},64] x) => (float[] y) <int64[1] axes = {{0}}> {{ {body} }}")
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    (found,) = isorun.run(model, {"x": x}, "--precision", precision, device=device)
    np.testing.assert_array_equal(found[0], (np.maximum(x @ w, 0) @ w + x @ w).max(1))


@pytest.mark.parametrize("device", DEVICES[:2])
@pytest.mark.parametrize("fold", ["ReduceSum", "ReduceMax"])
def test_a_server_folds_an_image_line_by_line(isorun, device, fold):
    x, w = eighths(2, 3, 23, 29), eighths(37, 3, 1, 1)
    body = f"c = Conv(x, w) r = Relu(c) y = {fold}<keepdims=0>(r, axes)"
    model = isorun.parse(f"g (float[2,3,23,29] x) => (float[] y) <int64[2] axes = {{2, 3}}> {{ {body} }}")
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    image = np.maximum(np.einsum("nchw,mc->nmhw", x, w[..., 0, 0]), 0)
    want = image.sum((2, 3)) if fold == "ReduceSum" else image.max((2, 3))
    np.testing.assert_array_equal(isorun.run(model, {"x": x}, device=device)[0], want)


@pytest.mark.parametrize("count", [1, 7, 16, 32, 1001])
def test_rounding_to_bf16_keeps_subnormal_numbers(isorun, count):
    edges = np.array([0x8000, 0x18000, 0x8001, 0x807F8000, 0x7F7F8000, 0x3F808000, 0x3F818000, 0xFF800000], np.uint32)
    bits = np.resize(np.concatenate([edges, RANDOM.integers(0, 0x7F800000, 93, np.uint32)]), count)
    model = model_of(helper.make_node("Cast", ["x"], ["t"], to=TensorProto.BFLOAT16), {"x": bits.view(np.float32)}, {})
    model.graph.node.append(helper.make_node("Cast", ["t"], ["y"], to=TensorProto.FLOAT))
    (found,) = isorun.run(model, {"x": bits.view(np.float32)}, device="cpu")
    np.testing.assert_array_equal(found.view(np.uint32), (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "zero"), [(np.uint8, 0), (np.uint8, 131), (np.int8, -7)])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(32, 128, 32), (50, 70, 173)])
def test_bytes_are_exact(isorun, device, dtype, zero, rows, depth, columns):
    x = RANDOM.integers(0, 256, (rows, depth), np.uint8).view(dtype)
    constants = {"w": RANDOM.integers(-128, 128, (depth, columns), np.int8), "zero": np.array(zero, dtype)}
    check(isorun, device, helper.make_node("MatMulInteger", ["x", "w", "zero"], ["y"]), {"x": x}, constants)


@pytest.mark.parametrize("device", DEVICES)
def test_open_rows(isorun, device):
    w = eighths(48, 40)
    model = model_of(helper.make_node("MatMul", ["x", "w"], ["y"]), {"x": eighths(1, 48)}, {"w": w})
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", 48]))
    for rows in 0, 1, 17, 161:
        x = eighths(rows, 48)
        np.testing.assert_array_equal(isorun.run(model, {"x": x}, "--precision", "bf16", device=device)[0], x @ w)


@pytest.mark.parametrize(("profile", "instruction"), [("sapphire-rapids", "tdpbf16ps"), ("armv8.6", "bfdot")])
def test_the_instructions_are_used(isorun, profile, instruction):
    model = model_of(helper.make_node("MatMul", ["x", "w"], ["y"]), {"x": eighths(32, 64)}, {"w": eighths(64, 32)})
    options = ["-t", f"cpu:{profile}", "--precision", "bf16", "--dump-ir", isorun.folder, "--no-cache"]
    done = isorun.command("compile", isorun.save(model), "-o", isorun.folder / "m.isorun", *options)
    assert done.returncode == 0, done.stderr
    assert any(instruction in path.read_text() for path in isorun.folder.glob("*.ll"))
