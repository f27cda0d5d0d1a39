"""Layers that a server takes through its cache in bands, at sizes that fit nothing, against ONNX Runtime."""

import math

import numpy as np
import onnxruntime
import pytest
from test_cpu_schedules import channels_last, kernels_of
from test_narrow_products import integers, model_of

SERVER = "cpu:sapphire-rapids"


def check(isorun, model, *inputs, options=()):
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    for x in inputs:
        wanted = session.run(None, {"x": x})
        for device in "cpu", "sim:sapphire-rapids":
            for got, want in zip(isorun.run(model, {"x": x}, *options, device=device), wanted, strict=True):
                np.testing.assert_allclose(got, want, rtol=2e-5, atol=2e-5, strict=True)


def block(isorun, floats, declared, middle, window=(), ending="y = Relu(p)", hidden=67):
    """A pointwise layer, `middle`, which makes d from a, and another pointwise layer."""
    ones, channels = [1] * (len(declared) - 2), declared[-1]
    body = f"e = Conv(t, up) a = Relu(e) {middle} p = Conv(d, down) {ending}"
    weights = {
        "up": floats(hidden, channels, *ones) / np.float32(math.sqrt(channels)),
        "down": floats(channels, hidden, *ones) / np.float32(hidden),
    }
    if window:
        weights["w"] = floats(hidden, 1, *window) / np.float32(math.sqrt(math.prod(window)))
    return channels_last(isorun, body, declared, **weights)


@pytest.mark.parametrize(
    ("shape", "window", "attributes"),
    [
        ([3, 48, 37, 3], [3, 3], "pads=[1,1,1,1]"),
        ([1, 95, 51, 5], [3, 3], "pads=[1,1,1,1], strides=[2,2]"),
        ([4, 42, 29, 2], [5, 3], "pads=[0,2,2,0]"),
        ([4, 40, 31, 3], [3, 2], "pads=[3,0,1,1], dilations=[2,3]"),
        ([2, 2400, 3], [7], "pads=[3,3]"),
        ([4, 24, 7, 9, 2], [3, 3, 3], "pads=[1,1,1,1,1,1]"),
    ],
)
def test_a_depthwise_layer_between_pointwise_ones(isorun, floats, shape, window, attributes):
    model = block(isorun, floats, shape, f"d = Conv<group=67, {attributes}>(a, w)", window)
    check(isorun, model, floats(*shape))
    assert "cascade_" in kernels_of(isorun, model, SERVER)


def test_a_residual_and_an_open_batch(isorun, floats):
    middle = "d = Conv<group=67, pads=[1,1,1,1]>(a, w)"
    model = block(isorun, floats, ["batch", 128, 33, 3], middle, [3, 3], "y = Add(p, t)")
    check(isorun, model, floats(1, 128, 33, 3), floats(2, 128, 33, 3))
    assert "cascade_" in kernels_of(isorun, model, SERVER)


def test_a_pool(isorun, floats):
    model = block(isorun, floats, [4, 47, 27, 3], "d = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(a)")
    check(isorun, model, floats(4, 47, 27, 3))
    assert "cascade_" in kernels_of(isorun, model, SERVER)


def test_a_tensor_that_is_read_again_is_stored(isorun, floats):
    ending = "q = Conv(a, down) y = Add(p, q)"
    model = block(isorun, floats, [4, 48, 27, 3], "d = Conv<group=67, pads=[1,1,1,1]>(a, w)", [3, 3], ending)
    check(isorun, model, floats(4, 48, 27, 3))
    assert "cascade_3x" not in kernels_of(isorun, model, SERVER)


def test_windows_that_run_from_one_image_into_the_next_keep_their_inputs(isorun, floats):
    middle = """k = Constant<value_ints=[1,67,192,27]>() s = Transpose<perm=[1,0,2,3]>(a) r = Reshape(s, k)
        d = Conv<group=67, pads=[1,1,1,1]>(r, w)"""
    check(isorun, block(isorun, floats, [4, 48, 27, 3], middle, [3, 3]), floats(4, 48, 27, 3))


def test_bf16_in_tile_registers(isorun, floats):
    """Small whole numbers stay exact."""
    shape = [4, 64, 31, 9]
    body = "e = Conv(t, up) a = Relu(e) d = Conv<group=70, pads=[1,1,1,1]>(a, w) y = Conv(d, down)"
    sizes = {"up": (70, 9, 1, 1), "w": (70, 1, 3, 3), "down": (17, 70, 1, 1)}
    model = channels_last(isorun, body, shape, **{name: np.sign(floats(*size)) for name, size in sizes.items()})
    check(isorun, model, np.sign(floats(*shape)), options=["--precision", "bf16"])
    assert "cascade_" in kernels_of(isorun, model, SERVER, "--precision", "bf16")


def test_bytes_that_are_padded_with_their_zero_point(isorun):
    shape = [4, 96, 43, 9]
    body = """t = Transpose<perm=[0,3,1,2]>(x) a = QLinearConv(t, one, z, up, one, wz, s, z)
        d = QLinearConv<group=70, pads=[1,1,1,1]>(a, one, z, w, one, wz, s, z) y = ConvInteger(d, down, z)"""
    sizes = {"up": (70, 9, 1, 1), "w": (70, 1, 3, 3), "down": (17, 70, 1, 1)}
    constants = {name: integers(np.int8, *size) // 2 for name, size in sizes.items()}
    constants |= {"one": np.float32(1), "s": np.float32(128), "z": np.uint8(99), "wz": np.int8(0)}
    model = model_of(isorun, np.uint8, shape, "int32", body, **constants)
    check(isorun, model, integers(np.uint8, *shape))
    assert "cascade_" in kernels_of(isorun, model, SERVER)
