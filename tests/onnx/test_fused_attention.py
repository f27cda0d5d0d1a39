"""Attention as one kernel, on the checking interpreter or, with ISORUN_DEVICE=cuda, vulkan or hip, on that device."""

import numpy as np
import pytest

SCORES = "kt = Transpose<perm = [0, 1, 3, 2]>(k) d = MatMul(q, kt) s = Add(d, m)"
PLAIN = f"{SCORES} w = Softmax<axis = -1>(s) y = MatMul(w, v)"
CLEARED = f"""{SCORES} p = Softmax<axis = -1>(s) bad = IsNaN(p) zero = Constant<value_float = 0.0>()
              w = Where(bad, zero, p) y = MatMul(w, v)"""
SIMULATED = {"sim:sm_90a": "cuda", "sim:cooperative": "vulkan", "sim:fragments": "vulkan", "sim:gfx942": "hip"}


def graph(body, shapes, outputs="float[?, ?, ?, ?] y"):
    ports = ", ".join(f"float{list(shape)} {name}".replace("'", "") for name, shape in shapes.items())
    return f"g ({ports}) => ({outputs}) {{ {body} }}"


def attend(q, k, v, m):
    scores = q.astype(np.float64) @ k.swapaxes(-1, -2) + m
    with np.errstate(invalid="ignore"):
        powers = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
        return powers / powers.sum(-1, keepdims=True) @ v


@pytest.fixture
def halves(floats):
    """Makes q, k, v and a mask, whose values f16 holds exactly."""

    def make(batch, heads, queries, keys, key_size, value_size):
        shapes = {
            "q": (batch, heads, queries, key_size),
            "k": (batch, heads, keys, key_size),
            "v": (batch, heads, keys, value_size),
            "m": (batch, 1, queries, keys),
        }
        return {name: np.round(floats(*shape) * 16) / 32 for name, shape in shapes.items()}

    return make


@pytest.fixture(params=SIMULATED, ids=lambda name: f"{SIMULATED[name]}-{name[4:]}")
def run(isorun, tmp_path, request):
    device = isorun.device if isorun.device == SIMULATED[request.param] else request.param

    def run(model, inputs, fused=True, precision="f16"):
        path = isorun.save(model)
        options = ["--precision", precision]
        done = isorun.command("compile", path, "-t", device, "-o", tmp_path / "m", "--dump-ir", tmp_path, *options)
        assert done.returncode == 0, done.stderr
        assert (": attention (" in next(tmp_path.glob("*.groups.txt")).read_text()) == fused
        return isorun.run(tmp_path / "m", inputs, device=device)

    return run


def shapes_of(inputs):
    return {name: x.shape for name, x in inputs.items()}


def assert_close(got, want, tolerance=2e-3):
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "sizes",
    [(1, 2, 32, 128, 64, 64), (2, 3, 19, 37, 24, 40), (1, 2, 1, 300, 32, 32), (1, 1, 70, 9, 13, 11),
     (1, 1, 17, 50, 128, 256), (3, 50, 40, 70, 16, 8)],
    ids=lambda sizes: "x".join(map(str, sizes)),
)  # fmt: skip
def test_sizes_that_fit_no_tile(run, halves, sizes):
    inputs = halves(*sizes)
    assert_close(run(graph(PLAIN, shapes_of(inputs)), inputs)[0], attend(**inputs))


@pytest.mark.parametrize("run", ["sim:sm_90a"], indirect=True)
@pytest.mark.parametrize(
    "sizes",
    [(1, 2, 32, 128, 64, 64), (2, 3, 19, 37, 24, 40), (1, 2, 1, 300, 32, 32), (1, 1, 70, 9, 13, 11),
     (1, 1, 17, 50, 128, 128)],
    ids=lambda sizes: "x".join(map(str, sizes)),
)  # fmt: skip
def test_f32_keeps_its_accuracy(run, halves, floats, sizes):
    inputs = {name: floats(*x.shape) / 2 for name, x in halves(*sizes).items()}
    inputs["m"][..., 0, 1:] = -np.inf
    assert_close(run(graph(PLAIN, shapes_of(inputs)), inputs, precision="model")[0], attend(**inputs), 3e-6)


@pytest.mark.parametrize("keys", [3, 16])
def test_one_block_of_keys_loses_nothing_to_the_rounding_of_its_weights(isorun, run, halves, keys):
    inputs = halves(1, 2, 20, keys, 16, 24)
    inputs["v"][0, 1, 2, 5] = np.inf
    model = graph("y = Attention<scale = 1.0>(q, k, v)", shapes_of({name: inputs[name] for name in "qkv"}))
    given = {name: inputs[name].astype(np.float16) for name in "qkv"}
    (got,) = run(isorun.parse(model.replace("float[", "float16["), 23), given, precision="model")
    want = attend(**inputs | {"m": 0})
    np.testing.assert_allclose(got, want, rtol=2**-11, atol=1e-6)


def test_bf16(run, halves):
    inputs = halves(1, 2, 20, 45, 32, 32)
    assert_close(run(graph(PLAIN, shapes_of(inputs)), inputs, precision="bf16")[0], attend(**inputs), 1.6e-2)


@pytest.mark.parametrize(("batch", "queries", "keys"), [(1, 1, 1), (1, 5, 290), (2, 130, 33), (1, 3, 0), (0, 3, 4)])
def test_open_sizes(run, halves, batch, queries, keys):
    shapes = {"q": ("b", 2, "n", 16), "k": ("b", 2, "t", 16), "v": ("b", 2, "t", 16), "m": ("b", 1, "n", "t")}
    inputs = halves(batch, 2, queries, keys, 16, 16)
    assert_close(run(graph(PLAIN, shapes), inputs)[0], attend(**inputs))


@pytest.mark.parametrize("body", [PLAIN, CLEARED], ids=["plain", "cleared"])
def test_hidden_keys_and_rows_with_no_weights(run, halves, body):
    inputs = halves(1, 1, 8, 300, 16, 16)
    mask = inputs["m"][0, 0]
    mask[0] = -np.inf
    mask[1, :290] = -np.inf
    mask[2, 1:] = -np.inf
    mask[3, 200] = np.nan
    mask[4, 7] = np.inf
    mask[5, :150] = np.finfo(np.float32).min
    mask[6, 299] = 500
    want = attend(**inputs)
    assert_close(run(graph(body, shapes_of(inputs)), inputs)[0], want if body == PLAIN else np.nan_to_num(want))


def test_the_attention_operator_with_shared_keys_and_a_causal_mask(run, isorun, halves):
    inputs = halves(2, 4, 21, 21, 16, 16)
    q, k, v = inputs["q"], inputs["k"][:, :2], inputs["v"][:, :2]
    given = {"q": q, "k": k, "v": v}
    model = isorun.parse(graph("y = Attention<is_causal = 1, scale = 1.0>(q, k, v)", shapes_of(given)), 23)
    mask = np.triu(np.full((21, 21), -np.inf), 1)
    assert_close(run(model, given)[0], attend(q, k.repeat(2, 1), v.repeat(2, 1), mask))


@pytest.mark.parametrize("shown", ["w", "s"])
def test_stays_apart_when_the_scores_or_weights_are_needed(run, halves, shown):
    inputs = halves(1, 2, 16, 16, 16, 16)
    model = graph(PLAIN, shapes_of(inputs), f"float[?, ?, ?, ?] y, float[?, ?, ?, ?] {shown}")
    assert_close(run(model, inputs, fused=False)[0], attend(**inputs))


def test_stays_apart_when_the_softmax_is_not_over_the_keys(run, halves):
    inputs = halves(1, 2, 16, 16, 16, 16)
    powers = np.exp(inputs["q"] @ inputs["k"].swapaxes(-1, -2) + inputs["m"])
    got = run(graph(PLAIN.replace("axis = -1", "axis = -2"), shapes_of(inputs)), inputs, fused=False)[0]
    assert_close(got, powers / powers.sum(-2, keepdims=True) @ inputs["v"])


def test_stays_apart_when_the_weights_are_changed(run, halves):
    inputs = halves(1, 2, 16, 16, 16, 16)
    body = f"{SCORES} p = Softmax<axis = -1>(s) w = Mul(p, p) y = MatMul(w, v)"
    weights = attend(inputs["q"], inputs["k"], np.eye(16), inputs["m"])
    assert_close(run(graph(body, shapes_of(inputs)), inputs, fused=False)[0], weights**2 @ inputs["v"])
