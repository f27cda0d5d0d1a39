"""Convolutions with few channels or columns, which GPUs multiply from a patch in shared memory."""

import os

import numpy as np
import onnxruntime
import pytest
from small_graphs import fixed_model, noise

import isorun as package

DEVICES = os.environ.get("ISORUN_DEVICE", "sim:sm_90a,sim:fragments").split(",")

# The shapes of the input and of the filters, and the attributes.
CASES = {
    "stem": ((2, 3, 23, 21), (24, 3, 7, 7), "strides=[2,2], pads=[3,3,3,3]"),
    "stem_of_many_columns": ((1, 3, 9, 10), (100, 3, 3, 3), "pads=[1,0,0,1]"),
    "one_channel": ((2, 1, 14, 9), (32, 1, 3, 5), "pads=[1,2,1,2]"),
    "samples": ((2, 1, 300), (16, 1, 10), "strides=[5], pads=[2,2]"),
    "groups_of_2": ((1, 16, 7, 9), (16, 2, 3, 3), "group=8, pads=[1,1,1,1]"),
    "groups_of_4": ((3, 32, 6, 5), (32, 4, 3, 3), "group=8, pads=[1,1,1,1]"),
    "three_groups_of_4": ((1, 12, 6, 5), (12, 4, 3, 3), "group=3, pads=[1,1,1,1]"),
    "groups_of_8": ((2, 32, 11, 10), (32, 8, 3, 3), "group=4, strides=[2,2], pads=[1,1,1,1]"),
    "groups_of_16": ((1, 32, 47, 46), (32, 16, 3, 3), "group=2, dilations=[2,1], pads=[2,1,2,1]"),
    "ragged_groups": ((1, 18, 7, 8), (20, 9, 3, 2), "group=2"),
    "long_filters": ((2, 48, 1061), (16, 24, 16), "group=2, pads=[8,7]"),
    "to_three_columns": ((1, 12, 12, 19), (3, 12, 3, 3), "pads=[1,1,1,1]"),
    "volume": ((1, 8, 5, 6, 7), (32, 8, 3, 3, 3), "pads=[1,1,1,1,1,1]"),
}


def convolution(name, is_channels_last, is_open=False):
    shape, filters, attributes = CASES[name]
    last = [0, *range(2, len(shape)), 1]
    text = f"y = Conv<{attributes}>(x, w, b)"
    if is_channels_last:
        shape = [shape[d] for d in last]
        text = f"""t = Transpose<perm={np.argsort(last).tolist()}>(x) c = Conv<{attributes}>(t, w, b)
                   y = Transpose<perm={last}>(c)"""
    x = noise(*shape, dtype=np.float16)
    constants = {"w": noise(*filters, dtype=np.float16) / 8, "b": noise(filters[0], dtype=np.float16)}
    model = fixed_model(text, x, constants)
    for d, dimension in enumerate(model.graph.input[0].type.tensor_type.shape.dim):
        if is_open and d != (len(shape) - 1 if is_channels_last else 1):
            dimension.dim_param = f"size{d}"
    wide = {key: value.astype(np.float32) for key, value in constants.items()}
    peer = onnxruntime.InferenceSession(fixed_model(text, x.astype(np.float32), wide).SerializeToString())
    return model, x, lambda given: peer.run(None, {"x": given.astype(np.float32)})[0]


def run(model, x, device):
    return package.InferenceSession(model.SerializeToString(), device=device, cache=False).run(None, {"x": x})[0]


@pytest.mark.parametrize("name", CASES)
def test_one_launch_does_it(name, isorun):
    (kernel,) = isorun.launches(convolution(name, False)[0], "cuda:sm_90a")
    assert kernel.startswith("patch")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("is_channels_last", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_results_are_right_and_an_infinity_stays_in_its_windows(name, is_channels_last, is_open, device):
    model, x, exact = convolution(name, is_channels_last, is_open)
    x.flat[x.size // 2 + 5] = np.inf
    got, want = run(model, x, device), exact(x)
    np.testing.assert_allclose(got, want, rtol=1.5e-3, atol=3e-3)
    assert 0 < np.isinf(got).sum() < got.size // 2


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("channels", "columns", "window"), [(24, 40, 1), (16, 8, 3)])
def test_many_rows_with_more_channels(channels, columns, window, device, isorun):
    text = "t = Transpose<perm=[0,3,1,2]>(x) c = Conv(t, w) y = Transpose<perm=[0,2,3,1]>(c)"
    x, w = (
        noise(1, 190, 187, channels, dtype=np.float16),
        noise(columns, channels, window, window, dtype=np.float16) / 8,
    )
    model = fixed_model(text, x, {"w": w})
    assert isorun.launches(model, "cuda:sm_90a")[0].startswith("patch")
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.float32), (window, window), (1, 2))
    want = np.tensordot(windows, w.astype(np.float32), ([3, 4, 5], [1, 2, 3]))
    np.testing.assert_allclose(run(model, x, device), want, rtol=1.5e-3, atol=3e-3)
