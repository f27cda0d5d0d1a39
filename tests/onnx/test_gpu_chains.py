"""Products of a few rows that take on the norm before them, and the gate or rotation after them."""

import os

import numpy as np
import pytest
from small_graphs import check, fixed_model, ints, noise

DEVICES = os.environ.get("ISORUN_DEVICE", "vulkan,sim:sm_90a,sim:fragments").split(",")
K, N = 544, 192

RMS = """q = Mul(x, x) m = ReduceMean(q, last) r = Sqrt(m) u = Div(x, r) n = Mul(u, g)"""
PRODUCTS = {
    "halves": "h = Cast<to=10>(n) z = MatMul(h, w) s = Cast<to=1>(z) p = Add(s, bias)",
    "blocks": "o = DequantizeLinear<axis=0, block_size=32>(codes, scales) s = MatMul(n, o) p = Add(s, bias)",
}
TOLERANCES = {"halves": 4e-3, "blocks": 2e-5}
HALVES = "a, b = Split<axis=-1, num_outputs=2>"
TURN = "v = Reshape(p, halves) c = Slice(v, last, before, side, last) e = Mul(c, angles) y = Add(e, v)"

# Each has its producer, its readers, the shape of a head, and the launches for one row.
CHAINS = {
    "norm_and_gate": (RMS, f"{HALVES}(p) t = Sigmoid(a) y = Mul(t, b)", (1, N), 1),
    "layer_norm": ("n = LayerNormalization(x, g, g)", "y = Relu(p)", (1, N), 1),
    "scaled_input": ("n = Mul(x, g)", f"{HALVES}(p) y = Sub(b, a)", (1, N), 2),
    "every_other_column": (RMS, f"v = Reshape(p, heads) {HALVES}(v) y = Mul(a, b)", (N // 2, 2), 2),
    "turned_neighbours": (RMS, TURN, (N // 2, 2), 1),
    "turned_within_a_worker": (RMS, TURN, (N // 8, 8), 1),
    "turned_heads": (RMS, TURN, (3, 64), 1),
    "turned_by_an_odd_distance": (RMS, TURN, (8, 24), 2),
    "gathered": (RMS, "v = Reshape(p, heads) f = Gather<axis=-1>(v, swap) y = Sub(v, f)", (4, 48), 2),
    "thirds": (RMS, "a, b, c = Split<axis=-1, num_outputs=3>(p) d = Mul(a, b) y = Add(d, c)", (1, N), 2),
    "norm_with_two_readers": (RMS, f"{HALVES}(p) d = Mul(a, b) y = Concat<axis=-1>(d, n)", (1, N), None),
}


def chain(name, weights):
    producer, readers, (heads, size), _ = CHAINS[name]
    constants = {"g": noise(K), "w": (noise(K, N) / 46).astype(np.float16), "bias": noise(N) / 2}
    constants |= {"codes": noise(K, N, dtype=np.int8), "scales": noise(K // 32, N) / 1800}
    constants |= {"heads": ints(-1, heads, size), "halves": ints(-1, heads, 2, size // 2), "angles": noise(size // 2)}
    constants |= {"last": ints(-1), "before": ints(-3), "side": ints(2), "swap": np.roll(np.arange(size), size // 2)}
    return f"{producer} {PRODUCTS[weights]} {readers}", constants


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("weights", PRODUCTS)
@pytest.mark.parametrize("name", CHAINS)
def test_chains_agree_with_onnx_runtime(name, weights, device):
    text, constants = chain(name, weights)
    feeds = [{"x": noise(rows, K)} for rows in (1, 3)]
    check(text, feeds, tolerance=TOLERANCES[weights], options={"device": device, "cache": False}, **constants)


@pytest.mark.parametrize("device", DEVICES)
def test_the_links_run_one_by_one_for_many_rows(device):
    text, constants = chain("norm_and_gate", "halves")
    feeds = [{"x": noise(rows, K)} for rows in (1, 2, 16, 17, 70)]
    check(text, feeds, is_open=[0], tolerance=4e-3, options={"device": device, "cache": False}, **constants)


@pytest.mark.parametrize(("target", "weights"), [("cuda:sm_90a", "halves"), ("vulkan:android", "blocks")])
@pytest.mark.parametrize("name", [name for name, (*_, launches) in CHAINS.items() if launches])
def test_launches_for_one_row(name, target, weights, isorun):
    text, constants = chain(name, weights)
    assert len(isorun.launches(fixed_model(text, noise(1, K), constants), target)) == CHAINS[name][3]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "ending", ["y = Relu(n)", "y = Add(n, p)", "f = MatMul(n, back) g = MatMul(p, back) y = Add(f, g)"]
)
def test_a_norm_adds_up_the_splits_of_the_product_before_it(ending, device, isorun):
    text = f"s = MatMul(x, w) p = Add(s, bias) n = LayerNormalization(p, bias, bias) {ending}"
    constants = {"w": noise(2048, 200) / 45, "bias": noise(200), "back": noise(200, 8) / 14}
    constants = {name: value.astype(np.float16) for name, value in constants.items()}
    feeds = [{"x": noise(rows, 2048, dtype=np.float16)} for rows in (70, 3)]
    check(text, feeds, tolerance=8e-3, options={"device": device, "cache": False}, **constants)
    kernels = isorun.launches(fixed_model(text, feeds[0]["x"], constants), "cuda:sm_90a")
    assert "split" in kernels[0] and kernels[1] == "rows" and "window" not in kernels
