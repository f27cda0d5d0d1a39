"""Reproducible code against the definition of its arithmetic, written again in NumPy, and against stored digests."""

import ctypes
import json
import platform
from pathlib import Path

import numpy as np
import onnx
import pytest
from folders import BUILD
from reproducible_sample import SAMPLES, sample, values, write_cases

import isorun

DIGESTS = Path(__file__).with_name("reproducible_digests.json")
OTHER_PROCESSORS = ["cpu:x86-64-v2"] if platform.machine() == "x86_64" else []


def session(model, device="cpu", **options):
    return isorun.InferenceSession(model.SerializeToString(), device=device, reproducible=True, **options)


def run(name):
    """The first output, and the inputs and constants."""
    model, inputs = SAMPLES[name]
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    return session(model).run(None, inputs)[0], {**inputs, **constants}


def assert_same_bits(got, want):
    assert got.dtype == want.dtype == np.float32
    np.testing.assert_array_equal(
        got.view("u4").ravel(), np.where(np.isnan(want), np.float32("nan"), want).view("u4").ravel()
    )


def fused_mul_add(a, b, c):
    """Rounding twice errs only where the F64 is a tie for F32, and there its own error tells which way to go."""
    product, c = a.astype("f8") * b, c.astype("f8")
    total = product + c
    error = np.where(abs(product) > abs(c), product - total + c, c - total + product)
    nudged = np.nextafter(total, np.copysign(np.inf, error))
    return np.where((abs(error) > 0) & (total.view("u8") % 2 == 0), nudged, total).astype("f4")


def defined_product(x, w):
    total = np.zeros((*x.shape[:-1], w.shape[-1]), "f4")
    for first in range(0, x.shape[-1], 256):
        chain = np.zeros_like(total)
        for k in range(first, min(first + 256, x.shape[-1])):
            chain = fused_mul_add(x[..., k, None], w[..., k, None, :], chain)
        total += chain
    return total


def defined_sum(rows):
    total = np.zeros(len(rows), "f4")
    for first in range(0, rows.shape[1], 4096):
        strands = np.zeros((32, len(rows)), "f4")
        for place, term in enumerate(rows.T[first : first + 4096]):
            strands[place % 32] += term
        for half in 16, 8, 4, 2, 1:
            strands = strands[:half] + strands[half:]
        total += strands[0]
    return total


@pytest.mark.parametrize(
    "name", ["product", "product_of_inputs", "product_of_one_row", "product_of_subnormals", "product_near_ties"]
)
def test_a_product_is_chains_of_multiply_adds(name):
    y, given = run(name)
    assert_same_bits(y, defined_product(given["x"], given["w"]))


@pytest.mark.parametrize("name", ["convolution", "convolution_of_odd_channels"])
def test_a_convolution_sums_over_the_window_and_then_the_channels(name):
    y, given = run(name)
    padded = np.pad(given["x"], [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)).transpose(0, 2, 3, 4, 5, 1)
    weights = given["w"].transpose(2, 3, 1, 0).reshape(-1, len(given["w"]))
    assert_same_bits(y.transpose(0, 2, 3, 1), defined_product(windows.reshape(-1, len(weights)), weights))


@pytest.mark.parametrize("name", ["nibbles_by_one_row", "nibbles_by_many_rows"])
def test_blocked_weights_are_summed_as_their_values_would_be(name):
    y, given = run(name)
    codes = np.stack([given["w"] & 15, given["w"] >> 4], -1).reshape(64, 18, 32)
    weights = (codes.astype("f4") - 8) * given["s"][..., None]
    assert_same_bits(y, defined_product(given["x"], weights.reshape(64, -1).T))


@pytest.mark.parametrize("name", ["sum_of_rows", "sum_of_columns", "sum_of_planes", "sum_of_few", "long_sum"])
def test_a_sum_is_blocks_of_strands(name):
    y, given = run(name)
    summed = np.moveaxis(given["x"], given["axes"], range(-len(given["axes"]), 0))
    assert_same_bits(y, defined_sum(summed.reshape(y.size, -1)))


def test_no_square_is_fused_with_its_sum():
    y, given = run("sum_of_squares")
    assert_same_bits(y, defined_sum(np.square(given["x"]).reshape(1, -1)))


def test_scans_and_scatters_go_from_left_to_right():
    y, given = run("scan")
    assert_same_bits(y, np.cumsum(np.square(given["x"]), 1))
    y, given = run("scatter")
    want = given["x"].copy()
    np.add.at(want, given["places"], np.square(given["u"]))
    assert_same_bits(y, want)


def test_subnormals_are_kept_and_there_is_one_nan():
    y, given = run("arithmetic")
    with np.errstate(all="ignore"):
        assert_same_bits(y, given["a"] * given["b"])


@pytest.mark.skipif(platform.machine() != "x86_64" or platform.libc_ver()[0] != "glibc", reason="sets x86's rounding")
def test_the_callers_rounding_mode_is_neither_used_nor_lost():
    model, inputs = SAMPLES["product"]
    want, _ = run("product")
    library, upward = ctypes.CDLL("libm.so.6"), 0x800
    library.fesetround(upward)
    try:
        (got,) = session(model).run(None, inputs)
        assert library.fegetround() == upward
    finally:
        library.fesetround(0)
    assert_same_bits(got, want)


@pytest.mark.parametrize("where", ["cpu", "sim:sm_90a"])
def test_a_token_depends_on_neither_its_batch_nor_its_prompt(where):
    nodes = """
        n = RMSNormalization(x, scale) h = MatMul(n, w)
        y, yk, yv = Attention<is_causal = 1, q_num_heads = 1, kv_num_heads = 1>(h, h, h, , keys, keys)
    """
    x, empty = values(2, 270, 40), np.zeros((2, 1, 0, 16), "f4")
    model, _ = sample(nodes, {"x": x, "keys": empty}, {"scale": values(40), "w": values(40, 16)}, open_sizes=True)
    decoder = session(model, where)
    whole, keys, _ = decoder.run(None, {"x": x, "keys": empty})
    for place in 0, 31, 100, 269:
        token = decoder.run(None, {"x": x[1:, place : place + 1], "keys": keys[1:, :, :place]})[0]
        assert_same_bits(token, whole[1, place])


@pytest.mark.parametrize("where", ["cpu", *OTHER_PROCESSORS, "vm", "sim:sm_90a", "vulkan", "cuda"])
def test_the_sample_has_its_stored_digests(where, call, tmp_path):
    if not any(found.id.startswith(where.split(":")[0]) for found in isorun.devices()):
        pytest.skip(f"needs {where}")
    write_cases(tmp_path / "sample")
    options = ["-d", where, "--reproducible", "--reference", "cpu", "--json", "results.json"]
    assert f"of {len(SAMPLES)} cases on {where}" in call(BUILD / "bin/isorun", "check", "sample", *options, timeout=600)
    results = json.loads((tmp_path / "results.json").read_text())["results"]
    assert {each["case"].removeprefix("sample/"): each["digests"][0] for each in results} == json.loads(
        DIGESTS.read_text()
    )


def test_a_module_records_the_mode(square, call, tmp_path):
    for is_reproducible in False, True:
        isorun.compile(square, reproducible=is_reproducible).save(tmp_path / f"{is_reproducible}.isorun")
        assert ("reproducible" in call(BUILD / "bin/isorun", "inspect", f"{is_reproducible}.isorun")) == is_reproducible
    isorun.InferenceSession(tmp_path / "True.isorun", reproducible=True)
    with pytest.raises(isorun.InvalidArgument, match="the module is not reproducible"):
        isorun.InferenceSession(tmp_path / "False.isorun", reproducible=True)


def test_the_cache_keeps_the_two_modes_apart(tmp_path):
    model, inputs = SAMPLES["product"]
    onnx.save(model, tmp_path / "model.onnx")
    isorun.InferenceSession(tmp_path / "model.onnx")
    (y,) = isorun.InferenceSession(tmp_path / "model.onnx", reproducible=True).run(None, inputs)
    assert_same_bits(y, run("product")[0])


def test_what_cannot_keep_the_promise_is_refused(square):
    with pytest.raises(isorun.InvalidArgument, match="hip:gfx942 cannot promise reproducible results"):
        isorun.compile(square, "hip:gfx942", reproducible=True)
    with pytest.raises(isorun.InvalidArgument, match="the model's own precision"):
        isorun.compile(square, precision="f16", reproducible=True)
