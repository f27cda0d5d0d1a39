"""Resize where a rounding decides which element or which integer comes out. ONNX Runtime settles those."""

import numpy as np
import onnxruntime
import pytest
from operator_cases import Setting, case, each_form, i, model_of, reals


def resize(name, x, sizes, **attributes):
    return case(name, "Resize", x, None, None, Setting(sizes), **attributes)


def nearest(coordinates, rounding, before, after):
    x = np.arange(np.prod(before), dtype=np.int32).reshape(1, 1, *before)
    attributes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    return resize(f"{coordinates}_{rounding}", x, (1, 1, *after), **attributes)


def linear(name, dtype, shape, sizes, **attributes):
    low, high = max(np.iinfo(dtype).min, -9999), min(np.iinfo(dtype).max, 9999)
    # Among equal neighbours the exact result is whole, so each rounding on the way shows.
    x = np.where(i(0, 4, *shape) == 0, i(low, high, *shape), high).astype(dtype)
    return resize(name, x, sizes, mode="linear", **attributes)


CASES = [
    nearest("asymmetric", "floor", (720, 26), (416, 64)),
    nearest("asymmetric", "ceil", (1280, 3), (416, 7)),
    nearest("half_pixel", "round_prefer_floor", (1280, 28), (416, 227)),
    nearest("half_pixel", "round_prefer_ceil", (20, 138), (6, 299)),
    linear("bytes", np.uint8, (2, 3, 37, 50), (2, 3, 21, 77)),
    linear("signed_bytes", np.int8, (1, 2, 9, 50), (1, 2, 9, 33), coordinate_transformation_mode="align_corners"),
    linear("channels_last", np.uint8, (2, 37, 50, 3), (2, 21, 77, 3)),
    linear("signed_channels_last", np.int8, (1, 17, 20, 3), (1, 40, 20, 3)),
    linear("words_channels_last", np.int32, (1, 17, 20, 3), (1, 40, 9, 3)),
    linear("plane", np.uint8, (17, 20), (40, 9), coordinate_transformation_mode="asymmetric"),
    linear("unbatched", np.uint8, (17, 20, 3), (40, 9, 3)),
    linear("volume", np.int32, (1, 2, 5, 7, 9), (1, 2, 8, 4, 11)),
    case(
        "bytes_of_opset_10", "Resize", i(0, 256, 1, 2, 7, 9, dtype="u1"), reals(1, 1, 1.7, 3), opset=10, mode="linear"
    ),
]


@each_form(CASES)
def test_resize_agrees_with_onnxruntime(isorun, node, form):
    isorun.agrees_with_onnxruntime(*model_of(node, form))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialiased_bytes_are_rounded_after_each_pass(isorun, mode):
    node = resize("", i(0, 256, 1, 37, 50, 3, dtype=np.uint8), (1, 21, 19, 3), mode=mode, antialias=1)
    model, inputs = model_of(node.values[0], "fixed")
    (want,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    # The last bits of the weights decide ties.
    errors = abs(isorun.run(model, inputs)[0].astype(int) - want)
    assert errors.max() <= 1 and errors.mean() < 0.01
