"""Attention over many keys, which is one kernel on a CPU."""

import numpy as np
import pytest
from test_cpu_schedules import kernels_of
from test_fused_attention import CLEARED, PLAIN, attend, graph, shapes_of

OPEN = {"q": ("b", 2, "n", 16), "k": ("b", 2, "t", 16), "v": ("b", 2, "t", 16), "m": ("b", 1, "n", "t")}


def inputs_of(floats, batch, heads, queries, keys, key_size, value_size):
    return {
        "q": floats(batch, heads, queries, key_size) / 2,
        "k": floats(batch, heads, keys, key_size) / 2,
        "v": floats(batch, heads, keys, value_size),
        "m": floats(batch, 1, queries, keys),
    }


def check(isorun, model, inputs, want):
    isorun.gives(model, inputs, want.astype(np.float32))


@pytest.mark.parametrize("sizes", [(1, 2, 64, 288, 64, 64), (2, 3, 49, 257, 13, 11), (1, 1, 301, 389, 24, 2)])
def test_sizes_that_fit_no_tile(isorun, floats, sizes):
    inputs = inputs_of(floats, *sizes)
    model = graph(PLAIN, shapes_of(inputs))
    check(isorun, model, inputs, attend(**inputs))
    # The vm checks the bounds of every access.
    np.testing.assert_allclose(isorun.run(model, inputs, device="vm")[0], attend(**inputs), atol=2e-5)
    assert "attention_" in kernels_of(isorun, model)


@pytest.mark.parametrize(("batch", "is_fused"), [(2, False), (35, True)])
def test_a_large_batch_is_fused_at_fewer_keys(isorun, floats, batch, is_fused):
    inputs = inputs_of(floats, batch, 4, 131, 129, 5, 3)
    model = graph(PLAIN, shapes_of(inputs))
    check(isorun, model, inputs, attend(**inputs))
    assert ("attention_" in kernels_of(isorun, model)) == is_fused


def test_open_sizes_on_both_sides_of_fusing(isorun, floats):
    for sizes in [
        (1, 1, 1),
        (1, 1, 300),
        (2, 47, 256),
        (2, 48, 255),
        (1, 48, 256),
        (2, 133, 301),
        (63, 130, 129),
        (1, 3, 0),
        (0, 3, 4),
    ]:
        inputs = inputs_of(floats, sizes[0], 2, *sizes[1:], 16, 16)
        check(isorun, graph(PLAIN, OPEN), inputs, attend(**inputs))


@pytest.mark.parametrize("body", [PLAIN, CLEARED], ids=["plain", "cleared"])
def test_hidden_keys_and_rows_with_no_weights(isorun, floats, body):
    for queries in 8, 50:
        inputs = inputs_of(floats, 1, 2, queries, 300, 16, 16)
        mask = inputs["m"][0, 0]
        mask[0] = mask[1, :290] = mask[2, 1:] = -np.inf
        mask[3, 200], mask[4, 7], mask[6, 299] = np.nan, np.inf, 500
        mask[5, :150] = np.finfo(np.float32).min
        want = attend(**inputs)
        check(isorun, graph(body, OPEN), inputs, want if body == PLAIN else np.nan_to_num(want))


def test_keys_and_values_that_are_stored_transposed(isorun, floats):
    inputs = inputs_of(floats, 1, 2, 50, 259, 20, 9)
    given = inputs | {name: inputs[name].swapaxes(-1, -2).copy() for name in "kv"}
    body = "d = MatMul(q, k) s = Add(d, m) w = Softmax(s) t = Transpose<perm = [0, 1, 3, 2]>(v) y = MatMul(w, t)"
    check(isorun, graph(body, shapes_of(given)), given, attend(**inputs))


def test_a_bias_that_is_made_with_its_heads_last(isorun, floats):
    inputs = inputs_of(floats, 1, 3, 50, 259, 20, 9)
    given = inputs | {"m": floats(1, 50, 259, 3)}
    body = """r = Exp(m) b = Transpose<perm = [0, 3, 1, 2]>(r) e = Relu(b) t = Transpose<perm = [0, 1, 3, 2]>(k)
        d = MatMul(q, t) s = Add(d, e) w = Softmax(s) u = MatMul(w, v) top = ReduceMax(e) y = Add(u, top)"""
    bias = np.exp(given["m"]).transpose(0, 3, 1, 2)
    check(isorun, graph(body, shapes_of(given)), given, attend(**inputs | {"m": bias}) + bias.max())


def test_heads_that_share_keys_under_a_causal_mask(isorun, floats):
    inputs = inputs_of(floats, 1, 4, 261, 261, 16, 16)
    q, k, v = inputs["q"], inputs["k"][:, :1], inputs["v"][:, :1]
    given = {"q": q, "k": k, "v": v}
    model = isorun.parse(graph("y = Attention<is_causal = 1, scale = 1.0>(q, k, v)", shapes_of(given)), 23)
    check(isorun, model, given, attend(q, k, v, np.triu(np.full((261, 261), -np.inf), 1)))
    assert "attention_" in kernels_of(isorun, model)


def test_weights_that_are_rounded_to_8_bits_stay_rounded(isorun):
    """Each weight is 1/300, and the nearest E5M2 number is 7/2048."""
    inputs = {"q": np.zeros((1, 1, 48, 16), np.float32)} | dict.fromkeys("kv", np.ones((1, 1, 300, 16), np.float32))
    body = """t = Transpose<perm = [0, 1, 3, 2]>(k) s = MatMul(q, t) p = Softmax(s)
              n = Cast<to = 19, saturate = 0>(p) w = Cast<to = 1>(n) y = MatMul(w, v)"""
    check(isorun, graph(body, shapes_of(inputs)), inputs, np.full((1, 1, 48, 16), 300 * 7 / 2048))


@pytest.mark.parametrize("sizes", [(1, 2, 1, 700, 64, 64), (2, 3, 7, 257, 13, 11), (1, 1, 12, 4500, 40, 136)])
def test_a_few_queries_share_out_the_keys(isorun, floats, sizes):
    inputs = inputs_of(floats, *sizes)
    inputs["m"][..., 70:200] = -np.inf
    model = graph(PLAIN, shapes_of(inputs))
    check(isorun, model, inputs, attend(**inputs))
    np.testing.assert_allclose(isorun.run(model, inputs, device="vm")[0], attend(**inputs), atol=2e-5)
    assert "_keys" in kernels_of(isorun, model)


@pytest.mark.parametrize("device", ["cpu", "sim:x86-64-v4", "sim:sm_80", "sim:cooperative", "sim:fragments"])
def test_only_the_filled_part_of_a_cache_counts(isorun, floats, device):
    device = device if isorun.device == "cpu" else isorun.device
    ports = "float16[2, 6, n, 16] q, float16[2, 2, 900, 16] k, float16[2, 2, 900, 16] v, int64[2] filled"
    body = "y = Attention<is_causal = 1, scale = 1.0>(q, k, v, , , , filled)"
    model = isorun.parse(f"g ({ports}) => (float16[?, ?, ?, ?] y) {{ {body} }}", 24)
    for queries, lengths in [(1, [1, 900]), (3, [129, 515]), (70, [70, 333])]:
        q, k, v = (floats(2, *shape, 16).astype(np.float16) / 2 for shape in [(6, queries), (2, 900), (2, 900)])
        want = []
        for sample, length in enumerate(lengths):
            mask = np.triu(np.full((queries, length), -np.inf), length - queries + 1)
            want.append(attend(q[sample], *(x[sample, :, :length].repeat(3, 0) for x in (k, v)), mask))
            k[sample, :, length:] = v[sample, :, length:] = 1000
        (y,) = isorun.run(model, {"q": q, "k": k, "v": v, "filled": np.array(lengths)}, device=device)
        np.testing.assert_allclose(y, want, rtol=4e-3, atol=4e-3)
