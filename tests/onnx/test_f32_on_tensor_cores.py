"""f32 products on tensor cores, on the checking interpreter or, with ISORUN_DEVICE=cuda, on a Hopper GPU."""

import numpy as np
import pytest


@pytest.fixture
def multiply(isorun, tmp_path):
    device = "cuda" if isorun.device == "cuda" else "sim:sm_90a"

    def multiply(a, b, precision="model"):
        path = isorun.save(
            f"g (float{list(a.shape)} a, float{list(b.shape)} b) => (float[?, ?] y) {{ y = MatMul(a, b) }}"
        )
        options = ["--precision", precision, "--dump-ir", tmp_path]
        done = isorun.command("compile", path, "-t", device, "-o", tmp_path / "m", *options)
        assert done.returncode == 0, done.stderr
        assert "matrix_multiply" in next(tmp_path.glob("*.kernels.txt")).read_text()
        return isorun.run(tmp_path / "m", {"a": a, "b": b}, device=device)[0]

    return multiply


def relative_error(got, a, b):
    want = a.astype(np.float64) @ b
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.mark.parametrize("scale", [1e-15, 1, 1e15])
@pytest.mark.parametrize("positive", [False, True])
def test_the_accuracy_is_that_of_f32_at_any_scale(multiply, floats, scale, positive):
    a, b = floats(37, 1000) * np.float32(scale), floats(1000, 50) * np.float32(scale)
    if positive:
        a, b = abs(a), abs(b)
    assert relative_error(multiply(a, b), a, b) < 1e-6


@pytest.mark.parametrize("positive", [False, True])
def test_errors_do_not_lean_towards_zero(multiply, floats, positive):
    """A lean would build up from layer to layer."""
    a, b = (abs(x) if positive else x for x in (floats(128, 256), floats(256, 128)))
    want = a.astype(np.float64) @ b
    assert abs(((multiply(a, b) - want) * want).sum() / (want * want).sum()) < 8e-8


def test_infinities_and_nans_spread_as_in_a_plain_sum(multiply, floats):
    a, b = floats(20, 64), floats(64, 24)
    a[0, 3], a[1, 5], a[2, 7], a[3, 9], a[3, 10] = np.inf, -np.inf, np.nan, np.inf, -np.inf
    a[4, 11] = np.finfo(np.float32).max
    b[11] = np.resize([0, 0.5, -0.25], 24)
    b[3, :4] = [0, 1, -1, 2]
    b[20, 8] = np.inf
    with np.errstate(invalid="ignore"):
        want = (a[:, :, None].astype(np.float64) * b).sum(1)
    np.testing.assert_allclose(multiply(a, b), want, rtol=2e-5, atol=2e-5)


def test_tf32_rounds_without_bias(multiply, floats):
    a, b = abs(floats(20, 512)), abs(floats(512, 24))
    got = multiply(a, b, "tf32")
    assert 2e-6 < relative_error(got, a, b) < 1e-4


@pytest.mark.parametrize("precision", ["model", "tf32"])
def test_whole_numbers_are_exact(multiply, floats, precision):
    a, b = np.round(floats(20, 64) * 100), np.round(floats(64, 24) * 100)
    np.testing.assert_array_equal(multiply(a, b, precision), a @ b)
