"""However a convolution is computed, an output's error is small beside the terms of its own window."""

import numpy as np
import pytest
from test_cpu_schedules import kernels_of, model_of

SHAPE = [1, 32, 22, 27]


def convolve(x, w):
    pads = [(0, 0), (0, 0), *[(k // 2, k // 2) for k in w.shape[2:]]]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x.astype("f8"), pads), w.shape[2:], axis=(2, 3))
    with np.errstate(invalid="ignore"):
        return np.einsum("nchwij,mcij->nmhw", windows, w.astype("f8"))


def assert_local_errors(isorun, x, w, declared=SHAPE):
    bias = np.linspace(0, 1e-6, len(w), dtype=np.float32)
    model = model_of(isorun, f"y = Conv<pads={[k // 2 for k in w.shape[2:]] * 2}>(x, w, b)", declared, w=w, b=bias)
    got, want = isorun.run(model, {"x": x})[0], convolve(x, w) + bias[:, None, None]
    terms = convolve(abs(x), abs(w))
    finite = np.isfinite(terms)
    np.testing.assert_array_equal(got[~finite], want[~finite].astype("f4"))
    assert (abs(got[finite] - want[finite].astype("f4")) <= 1e-5 * terms[finite] + 1e-7 * abs(want[finite])).all()
    np.testing.assert_array_equal(got[terms == 0], want[terms == 0].astype("f4"))
    return model


@pytest.mark.parametrize("window", [(3, 3), (1, 5), (5, 5)])
@pytest.mark.parametrize("declared", [SHAPE, ["n", 32, "h", "w"]], ids=["fixed", "open"])
def test_outliers_and_holes_stay_in_their_windows(isorun, floats, window, declared):
    x = floats(*SHAPE)
    x[0, :, 2, 2], x[0, 7, 9, 20], x[0, 3, 21, 26], x[0, 0, 0, 13] = -1e9, np.nan, np.inf, 9999
    x[0, 5, 10, 3], x[0, :, 14:, :9], x[0, :, 14:, 9:17] = 1e36, 0, 1e-6
    assert "winograd" in kernels_of(isorun, assert_local_errors(isorun, x, floats(64, 32, *window), declared))


def test_an_outlier_does_not_hide_behind_channels_that_matter_less(isorun, floats):
    x, w = floats(*SHAPE), floats(64, 32, 3, 3)
    x[:, 16:] *= 1e6
    w[:, 16:] /= 1e6
    x[0, 2, 10, 10] = 1e6
    assert "winograd" in kernels_of(isorun, assert_local_errors(isorun, x, w))


@pytest.mark.parametrize("kind", ["one tap", "two groups", "pruned"])
def test_weights_that_ignore_some_inputs_are_not_spoilt_by_them(isorun, floats, kind):
    x, w = floats(*SHAPE), floats(64, 32, 3, 3)
    if kind == "one tap":
        w[0] *= np.float32([[0, 0, 0], [0, 1, 0], [0, 0, 0]])
        x[:, :, ::2] = 0
    elif kind == "two groups":
        w[:32, 16:] = w[32:, :16] = 0
        x[:, :16] *= floats(22, 27) > 1.5
    else:
        w *= floats(*w.shape) > 2.5
        x *= floats(*SHAPE) > 0
    assert_local_errors(isorun, x, w)


@pytest.mark.parametrize("unit", [1, 0.25, 3001])
@pytest.mark.parametrize("density", [0.002, 0.5])
def test_counts_are_exact(isorun, unit, density):
    random = np.random.default_rng(0)
    mask = (random.random(SHAPE) < density).astype(np.float32)
    w = (random.integers(1, 4, (64, 32, 3, 3)) * unit).astype(np.float32)
    got = isorun.run(model_of(isorun, "y = Conv<pads=[1,1,1,1]>(x, w)", SHAPE, w=w), {"x": mask})[0]
    np.testing.assert_array_equal(got, convolve(mask, w))
