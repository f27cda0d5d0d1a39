"""What GPUs save in networks: copies for concatenations, separate projections, and exact maths for 16-bit results."""

import math
import os

import numpy as np
import onnx
import pytest
from small_graphs import check, fixed_model, ints, model_of, noise

import isorun as package

DEVICES = os.environ.get("ISORUN_DEVICE", "vulkan,sim:sm_90a").split(",")
WEIGHTS = {name: noise(16, 16, 1, 1) / 4 for name in "uvw"} | {"k": noise(16, 16, 3, 3) / 12}
WEIGHTS |= {f"j{count}": noise(8, count, 1, 1) / 6 for count in (24, 32, 40, 48)}
WEIGHTS |= {"twice": np.float32([1, 1, 2, 2]), "odd": noise(3, 16, 1, 1), "j19": noise(8, 19, 1, 1)}

WEIGHTS |= {f"at{n}": ints(n % 2 * 4) for n in range(11)} | {"end": ints(8), "rows": ints(2)}

# Each has the number of maps that remain.
CONCATENATIONS = {
    "two_branches": (
        "a = Conv(x, u) r = Relu(a) b = Conv(x, v) s = Tanh(b) c = Concat<axis=1>(r, s) y = Conv(c, j32)",
        0,
    ),
    "one_part_from_another": (
        "a = Conv(x, u) b = Conv<pads=[1,1,1,1]>(a, k) c = Concat<axis=1>(a, b) y = Conv(c, j32)",
        0,
    ),
    "halves_and_more": (
        """a = Conv(x, u) p, q = Split<axis=1, num_outputs=2>(a) m = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(q)
           c = Concat<axis=1>(p, q, m) y = Conv(c, j24)""",
        0,
    ),
    "nested": (
        """a = Conv(x, u) b = Conv(a, v) c = Concat<axis=1>(a, b) d = Conv(c, j32) e = Concat<axis=1>(c, d)
           y = Conv(e, j40)""",
        0,
    ),
    "with_an_input": ("a = Conv(x, u) c = Concat<axis=1>(x, a) y = Conv(c, j32)", 1),
    "with_an_enlarged_part": (
        """a = Conv(x, u) b = Conv<strides=[2,2]>(a, v) r = Resize(b, "", twice) c = Concat<axis=1>(r, a)
           y = Conv(c, j32)""",
        1,
    ),
    "a_part_twice": ("a = Conv(x, u) b = Conv(a, v) c = Concat<axis=1>(a, b, a) y = Conv(c, j48)", 1),
    "a_part_of_two": (
        """a = Conv(x, u) b = Conv(a, v) c = Concat<axis=1>(a, b) d = Conv(c, j32) e = Concat<axis=1>(d, a)
           y = Conv(e, j24)""",
        1,
    ),
    "unaligned": ("a = Conv(x, odd) b = Conv(x, u) c = Concat<axis=1>(a, b) y = Conv(c, j19)", 1),
    "many_into_an_output": (
        " ".join(f"p{n} = Slice(x, at{n}, end, rows)" for n in range(11))
        + f" y = Concat<axis=2>({', '.join(f'p{n % 11}' for n in range(12))})",
        2,
    ),
    "along_the_rows": ("a = Conv(x, u) b = Conv(a, v) c = Concat<axis=2>(a, b) y = Conv<pads=[1,1,1,1]>(c, k)", 0),
}


def launches(text, x, constants, isorun):
    return [name.split("_")[0] for name in isorun.launches(fixed_model(text, x, constants), "cuda:sm_90a")]


@pytest.mark.parametrize("name", CONCATENATIONS)
def test_parts_are_written_in_place(name, isorun):
    text, maps = CONCATENATIONS[name]
    assert launches(text, noise(1, 16, 8, 8), WEIGHTS, isorun).count("map") == maps


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CONCATENATIONS)
def test_concatenations(name, device):
    feeds = [{"x": noise(batch, 16, 8, 6)} for batch in (1, 3)]
    check(CONCATENATIONS[name][0], feeds, [0], tolerance=2e-5, options={"device": device, "cache": False}, **WEIGHTS)


def test_projections_that_are_scaled_for_attention_are_one_product(isorun):
    text = " ".join(f"{n}0 = MatMul(x, w{n}) {n}1 = Reshape({n}0, heads)" for n in "qkv")
    text += """ q2 = Transpose<perm=[1,0,2]>(q1) k2 = Transpose<perm=[1,2,0]>(k1) v2 = Transpose<perm=[1,0,2]>(v1)
               q3 = Mul(q2, scale) k3 = Mul(k2, scale) s = MatMul(q3, k3) p = Softmax(s) y = MatMul(p, v2)"""
    constants = {f"w{n}": noise(64, 64, dtype=np.float16) / 8 for n in "qkv"}
    constants |= {"heads": ints(48, 2, 32), "scale": np.float16(0.42)}
    x = noise(48, 64, dtype=np.float16)
    assert launches(text, x, constants, isorun)[1:] == ["attention"]
    check(text, [{"x": x}], tolerance=5e-3, options={"device": "sim:sm_90a", "cache": False}, **constants)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("operator", "exact"),
    [
        ("Sigmoid", lambda x: np.exp(-np.logaddexp(0, -x))),
        ("Erf", np.vectorize(math.erf)),
        ("Gelu", np.vectorize(lambda x: x * math.erfc(-x / math.sqrt(2)) / 2)),
        ("Tanh", np.tanh),
        ("Softplus", lambda x: np.logaddexp(0, x)),
    ],
)
def test_every_f16_is_rounded_nearly_right(operator, exact, device):
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    model = model_of([onnx.helper.make_node(operator, ["x"], ["y"])], {"x": x}, {}, False)
    (got,) = package.InferenceSession(model, device=device).run(None, {"x": x})
    with np.errstate(invalid="ignore"):
        want = exact(x.astype(np.float64))
    np.testing.assert_array_equal(np.isnan(got), np.isnan(want))
    got, want = got[~np.isnan(want)], want[~np.isnan(want)]
    is_huge = np.abs(want) >= np.finfo(np.float16).max
    np.testing.assert_array_equal(got[is_huge], want[is_huge])
    got, want = got[~is_huge], want[~is_huge]
    assert np.max(np.abs(got - want) / np.spacing(np.abs(want).astype(np.float16))) < 0.57


@pytest.mark.parametrize(("size", "maps"), [(3, 1), (20, 2)])
def test_an_image_that_shrinks_much_takes_one_pass(size, maps, isorun):
    text, constants = 'y = Resize<mode="linear">(x, "", "", sizes)', {"sizes": ints(1, 2, size, size)}
    x = noise(1, 2, 16, 16)
    assert launches(text, x, constants, isorun).count("map") == maps
    check(text, [{"x": x}], tolerance=2e-5, **constants)


def test_a_mask_that_is_the_same_for_every_query_is_stored_once(isorun):
    text = "a = Greater(x, zero) b = And(a, every) m = Where(b, zero, low) y = MatMul(m, u)"
    constants = {"zero": np.float32(0), "low": np.float32(-9), "every": np.ones((40, 1), bool), "u": noise(24, 16)}
    x = noise(1, 24)
    launches(text, x, constants, isorun)
    assert "f32[960]" not in next(isorun.folder.glob("*.groups.txt")).read_text()
    check(text, [{"x": x}], tolerance=2e-5, **constants)


def test_weights_are_normalised_when_compiling(isorun):
    text = """m = ReduceMean(k, within) c = Sub(k, m) n = ReduceL2(c, within) f = Div(c, n)
              y = Conv<pads=[1,1,1,1]>(x, f)"""
    constants = {"k": WEIGHTS["k"], "within": ints(1, 2, 3)}
    x = noise(1, 16, 8, 8)
    assert len(launches(text, x, constants, isorun)) == len(
        launches("y = Conv<pads=[1,1,1,1]>(x, k)", x, WEIGHTS, isorun)
    )
    check(text, [{"x": x}], tolerance=2e-5, **constants)


def test_a_product_over_a_flattened_image_streams_its_weights(isorun):
    text = "c = Conv(x, u) f = Reshape(c, flat) y = Gemm<transB=1>(f, wide)"
    constants = {"u": WEIGHTS["u"], "flat": ints(1, -1), "wide": noise(80, 1024) / 32}
    x = noise(1, 16, 8, 8)
    assert launches(text, x, constants, isorun)[-1] == "gemv"
    check(text, [{"x": x}], tolerance=2e-5, options={"device": "sim:sm_90a", "cache": False}, **constants)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("cell", "gates", "in_step"), [("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 2)])
def test_the_step_that_makes_a_state_stores_it_in_the_sequence(cell, gates, in_step, device, isorun):
    form = ", linear_before_reset=1" if cell == "GRU" else ""
    text = f'y = {cell}<hidden_size=24, direction="bidirectional"{form}>(x, w, r)'
    constants = {"w": noise(2, 24 * gates, 16) / 4, "r": noise(2, 24 * gates, 24) / 5}
    x = noise(7, 5, 16)
    # The others project the input, and put the sequence in order.
    assert len(launches(text, x, constants, isorun)) == in_step + 2
    check(text, [{"x": x}], [0], tolerance=2e-5, options={"device": device, "cache": False}, **constants)


@pytest.mark.parametrize("device", DEVICES)
def test_a_chain_that_makes_a_state_stores_it_in_the_sequence(device):
    constants = {"w": noise(1, 15, 6) / 3, "r": noise(1, 15, 5) / 3}
    options = {"device": device, "cache": False}
    check("y = GRU<hidden_size=5>(x, w, r)", [{"x": noise(4, 2, 6)}], tolerance=2e-5, options=options, **constants)


@pytest.mark.parametrize("device", DEVICES)
def test_a_softmax_of_scores_that_are_all_masked(device):
    constants = {"none": np.zeros(4, bool), "low": np.float16(-100)}
    feeds = [{"x": noise(68, 4, dtype=np.float16)}]
    check("s = Where(none, x, low) y = Softmax(s)", feeds, options={"device": device, "cache": False}, **constants)
